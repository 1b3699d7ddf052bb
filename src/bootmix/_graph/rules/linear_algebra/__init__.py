"""Products, factorisations and solvers, from NumPy and SciPy."""

from bootmix._graph.rules.linear_algebra import (  # noqa: F401
    covariances,
    eigenvalues,
    einsum,
    least_squares,
    patterns,
    powers,
    products,
    sparse,
    systems,
)
