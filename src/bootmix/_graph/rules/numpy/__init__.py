"""The rest of NumPy's functions."""

from bootmix._graph.rules.numpy import (  # noqa: F401
    averages,
    counting,
    cumulative,
    elementwise,
    quantiles,
    shapes,
    sorting,
    unordered,
)
