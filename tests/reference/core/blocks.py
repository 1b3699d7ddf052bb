"""Large products and triangular solves."""

import numpy as np
from scipy.linalg import solve_triangular


def _stacked(parts):
    return np.vstack(
        [
            matrix.astype(float)
            - (0 if by_row is None else by_row[:, None])
            - (0 if by_column is None else by_column)
            for matrix, by_row, by_column in parts
        ]
    )


def add_product(left, right, weights, out, sign, fresh):
    product = _stacked(left) * (1 if weights is None else weights) @ _stacked(right).T
    out[:] = sign * product + (0 if fresh else out)


def fill_lower(square, mirror):
    square[:] = np.triu(square) + mirror * np.triu(square, 1).T


def solve_lower(lower, b):
    b[:] = solve_triangular(lower, b, lower=True)


def solve_vector(upper, b, transposed):
    b[:] = solve_triangular(upper, b, trans=int(transposed))


def inverse_norm(upper, scale):
    """The norm itself, of which the kernel gives at most twice."""
    return np.linalg.svdvals(np.triu(upper) / scale)[-1] ** -2


def small_cholesky(square):
    try:
        square[:] = np.linalg.cholesky(square, upper=True) + np.tril(square, -1)
    except np.linalg.LinAlgError:
        return False
    return True
