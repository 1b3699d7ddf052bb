"""Singular values and vectors that stay accurate for columns in any units."""

import numpy as np
from scipy.linalg import lapack

from bootmix._core.arrays import Array
from bootmix._execution.products import gram, matmul
from bootmix.linear_model._fitting.normal_equations import REFINED_LIMIT, column_squares

QUICK_SVD = 24  # up to this many rows, eigenvectors save little


def graded_svd(root: Array) -> tuple[Array, Array, Array]:
    """The thin SVD, with 0 for a singular value that is only rounding error."""
    size = np.sqrt(column_squares(root))
    if size.max() <= 1e6 * size.min(where=size > 0, initial=np.inf):
        left, singular, right = np.linalg.svd(root, full_matrices=False)
        return left, np.where(singular > 1e-15 * singular[0], singular, 0), right
    tall = len(root) >= root.shape[1]
    values, u, v, scales, *_ = lapack.dgejsv(root if tall else root.T, joba=2)  # Jacobi's method
    left, singular, right = u if tall else v, values * (scales[0] / scales[1]), (v if tall else u).T
    return left, np.where(singular > 1e-14 * (np.abs(right) @ size), singular, 0), right


def svd_by_eigenvectors(root: Array, rank: int) -> tuple[Array, Array, Array] | None:
    """`graded_svd` to eight digits, at a third of its cost, from the smaller of X'X and X X'.

    X has at most this `rank`. On its longer side, a singular value of 0 has a vector of zeros. The
    result is None for a small X, or for columns whose sizes are extreme or over 1e10 apart.
    """
    squares = column_squares(root)
    least = squares.min(where=squares > 0, initial=np.inf)
    if len(root) <= QUICK_SVD or not (rank and 1e-150 < squares.max() < min(1e150, 1e20 * least)):
        return None
    is_wide, size = len(root) < root.shape[1], np.sqrt(squares)
    turn, turned = _orthogonalised(root.T if is_wide else root, rank)
    singular = np.sqrt(column_squares(turned))
    turned /= np.where(singular > 0, singular, 1)
    singular[rank:] = 0
    singular[singular < 1e-14 * (size @ np.abs(turned if is_wide else turn))] = 0
    turned[:, singular == 0] = 0
    return (turn, singular, turned.T) if is_wide else (turned, singular, turn.T)


def _orthogonalised(A: Array, rank: int) -> tuple[Array, Array]:
    """An orthogonal V, and A V, whose first `rank` columns are orthogonal and the longest first.

    The eigenvectors of A'A settle the long columns. The short ones, whose eigenvalues have lost
    their digits, are cleared of those and then solved in the same way, on their own scale.
    """
    values, vectors = np.linalg.eigh(gram(A))
    values, turn = values[::-1], np.ascontiguousarray(vectors[:, ::-1])
    turned, k = matmul(A, turn), np.count_nonzero(values * REFINED_LIMIT > values[0])
    if 0 < k < len(values):
        # These angles are below 1e-8, so their squares are lost in the rounding.
        angles = matmul(turned[:, :k].T, turned[:, k:]) / values[:k, None]
        for matrix in turn, turned:
            long, short = matrix[:, :k], matrix[:, k:]
            toward_short = matmul(short, angles.T)
            short -= matmul(long, angles)
            long += toward_short
    if 0 < k < rank:
        further, turned[:, k:] = _orthogonalised(turned[:, k:], rank - int(k))
        turn[:, k:] = matmul(turn[:, k:], further)
    return turn, turned
