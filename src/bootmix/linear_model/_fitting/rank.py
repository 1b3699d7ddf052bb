"""Which directions of a design, and which of its coefficients, the data determine."""

import numpy as np
from scipy.linalg import lapack

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix.linear_model._fitting.scatter import Scatter


def rounding_error(scatter: Scatter) -> tuple[Array, float]:
    """Each column's size before centring, and the error of `root` relative to those sizes."""
    m, d = scatter.root.shape
    size = np.sqrt(np.square(scatter.root).sum(axis=0) + scatter.count * scatter.x_mean**2)
    size[size == 0] = 1
    return size, 3e-14 * np.sqrt(d) + scatter.resolution * (1 + np.sqrt(d / m))


@serial_blas()
def identified(scatter: Scatter, rank: int) -> Array:
    """For each coefficient and then the intercept, whether all the best fits agree on it.

    They agree on v' coef if v lies in the span of the rows of X. For the intercept, v is X's mean.
    """
    d = scatter.root.shape[1]
    if rank == d:
        return np.ones(d + 1, bool)
    size, noise = rounding_error(scatter)
    _, singular, right = np.linalg.svd(scatter.root / size, full_matrices=False)
    singular, right = singular[:rank], right[:rank]
    candidates = np.flatnonzero(np.square(right).sum(axis=0) > 0.99)
    vectors = np.vstack(
        [candidates[:, None] == np.arange(d), np.sqrt(scatter.count) * scatter.x_mean / size]
    )
    along = vectors @ right.T
    outside = np.linalg.norm(vectors - along @ right, axis=1)
    # Rounding tilts the span most along its weakest directions.
    tilt = noise * (1 + np.linalg.norm(along / singular, axis=1))
    known = np.zeros(d + 1, bool)
    known[np.append(candidates, d)] = outside <= tilt
    return known


def gram_rank(gram: Array, squares: Array) -> int:
    """The rank of X from X'X, whose rounding errors are relative to its columns' `squares`."""
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    scaled, tolerance = gram / scale / scale[:, None], 1e-12
    if scaled.diagonal().max() <= tolerance:
        return 0
    return int(lapack.dpstrf(scaled, tol=tolerance)[2])
