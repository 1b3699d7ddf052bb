"""The rest of NumPy's functions."""

from bootmix._graph.rules.numpy import (  # noqa: F401
    averages,
    counting,
    cumulative,
    eigenvalues,
    elementwise,
    least_squares,
    linear_algebra,
    products,
    quantiles,
    shapes,
    sorting,
    unordered,
)
