"""scikit-learn's metrics."""

from bootmix._graph.rules.sklearn import (  # noqa: F401
    classes,
    clusters,
    curves,
    inputs,
    labels,
    models,
    precision,
    probabilities,
    ranking,
    regression,
)
