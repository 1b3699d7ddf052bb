"""Libraries' functions, said in terms of operations. Importing a module registers its rules."""

from bootmix._graph.rules import (
    arithmetic,
    averages,
    containers,
    counting,
    creation,
    cumulative,
    elementwise,
    indexing,
    python,
    quantiles,
    reductions,
    shapes,
    sorting,
)

__all__ = ["arithmetic", "averages", "containers", "counting", "creation", "cumulative"]
__all__ += ["elementwise", "indexing", "python", "quantiles", "reductions", "shapes", "sorting"]
