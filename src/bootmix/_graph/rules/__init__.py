"""Libraries' functions, said in terms of operations. Importing a module registers its rules."""

from bootmix._graph.rules import (
    arithmetic,
    creation,
    indexing,
    python,
    reductions,
    sklearn_clusters,
    sklearn_curves,
    sklearn_labels,
    sklearn_precision,
    sklearn_probabilities,
    sklearn_ranking,
    sklearn_regression,
    sorting,
)

__all__ = [
    "arithmetic",
    "creation",
    "indexing",
    "python",
    "reductions",
    "sklearn_clusters",
    "sklearn_curves",
    "sklearn_labels",
    "sklearn_precision",
    "sklearn_probabilities",
    "sklearn_ranking",
    "sklearn_regression",
    "sorting",
]
