"""Cholesky factors, triangular solves and inverses in float64, built on `products.py`.

Like the products, they use our own threads, keep their bits, and let Ctrl-C through.
"""

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.products import SECONDS_PER_TERM, subtract_product

BLOCK = 240
SMALL_BLOCK = 48


def cholesky(A: Array, size: int | None = None) -> bool:
    """Overwrite A, whose rows are contiguous, with the upper R of A = R'R; False if none exists.

    Only the upper triangle is read. With `size`, only that many rows are factored: for the blocks
    [A B; . C], the result is [R, R^-T B; 0, C - B' A^-1 B].
    """
    if size is None and len(A) <= 2 * SMALL_BLOCK and A.flags.c_contiguous:
        found = kernels.blocks.small_cholesky(A)
    else:
        found = _factor(A, len(A) if size is None else size)
    kernels.blocks.fill_lower(A, False)
    return found


def _factor(A: Array, size: int) -> bool:
    block = BLOCK if size > BLOCK else size if size <= 2 * SMALL_BLOCK else SMALL_BLOCK
    for start in range(0, size, block or 1):
        stop = min(start + block, size)
        corner = np.ascontiguousarray(A[start:stop, start:stop])
        small = len(corner) <= 2 * SMALL_BLOCK
        if not (kernels.blocks.small_cholesky(corner) if small else _factor(corner, len(corner))):
            return False
        A[start:stop, start:stop] = corner
        if stop < len(A):
            _substitute(corner.T, panel := A[start:stop, stop:])
            subtract_product(A[stop:, stop:], panel.T, panel, upper=True)
    return True


def solve_upper(R: Array, B: Array, transposed: bool = False) -> Array:
    """The solution of R X = B, or of R' X = B, for a vector or a matrix B."""
    X = np.array(B, np.float64, order="C")
    if X.size == len(X) > 0 and R.strides[1] == 8:
        kernels.blocks.solve_vector(R, X.reshape(-1), transposed)
    elif X.size:
        _solve(R, X.reshape(len(X), -1), transposed)
    return X


def invert_upper(R: Array) -> Array:
    inverse = np.eye(len(R))
    _solve(R, inverse, False, triangular=True)
    return inverse


def _solve(R: Array, X: Array, transposed: bool, triangular: bool = False) -> None:
    size = len(R)
    block = BLOCK if X.shape[1] > 8 else size  # a few columns read R only once in any case
    starts = range(0, size, block)
    for start in starts if transposed else reversed(starts):
        own, columns = slice(start, start + block), slice(start * triangular, None)
        if transposed:
            _substitute(R[own, own].T, X[own])
            subtract_product(X[own.stop :], R[own, own.stop :].T, X[own])
        else:  # read backward, an upper triangle is a lower one
            _substitute(R[own, own][::-1, ::-1], X[own, columns][::-1])
            subtract_product(X[:start, columns], R[:start, own], X[own, columns])


def _substitute(lower: Array, B: Array) -> None:
    threads = min(thread_count(SECONDS_PER_TERM * len(B) * B.size), -(-B.shape[1] // 24))
    kernels.blocks.solve_lower(lower, B, threads)
