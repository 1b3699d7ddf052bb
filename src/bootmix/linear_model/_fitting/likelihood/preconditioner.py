"""Approximate the covariance of the columns, so that L-BFGS need not learn it a step at a time.

Each column's scale is exact. The correlations come from a sample of the rows: all of them if the
columns are few, and otherwise those along the leading principal axes.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bootmix._core.arrays import Array, scattered
from bootmix._execution import products
from bootmix._execution.rows import Rows

RUN = 8  # neighbouring rows that are sampled together, since they share cache lines


class Preconditioner(NamedTuple):
    """The arrays of pyx/linear/likelihood/preconditioner.pxd."""

    mean: Array
    scales: Array
    rest: Array
    axes: Array
    axis_variances: Array
    axis_strengths: Array


def build_preconditioner(
    rows: Rows,
    origin: Array,
    mean: Array,
    variances: Array,
    strengths: Array,
    curvature: float,
    m: int,
    single: bool,
    correlations: bool,
    thorough: bool,
) -> Preconditioner:
    """`curvature` is a class's total variance, by which the Hessian multiplies the covariance.

    `mean` is measured from `origin`. `single` says that float32 can hold the columns' squares.
    `thorough` is for a descent that has proved slow, and so repays more work here.
    """
    n, d = rows.n, rows.d
    diagonal = curvature * variances + strengths
    idle = diagonal == 0
    scales = ~idle / np.sqrt(diagonal + idle)
    # In scaled columns the Hessian's diagonal is 1, from the data and from the penalty.
    shares, ridges = curvature * variances * scales * scales, strengths * scales * scales
    if not correlations:
        none = np.empty(0)
        return Preconditioner(
            mean, scales, (shares + idle) / curvature, np.empty((0, d)), none, none
        )

    # Rough nanoseconds, to keep this work to that of a few passes.
    size = min(n, max(2048, 40 * d))
    budget = n * d * (0.75 + 0.06 * m) * (10 if thorough else 1)
    whole = d <= 48 or 0.25 * d**3 + (100 + 0.02 * size) * d * d < budget
    if thorough:  # a few rows may have most of the weight
        size = min(n, max(size if whole else 0, 2**22 // d, 2048))
    elif not whole:
        size = min(n, max(256, min(n * (4 + m) // 40, max(4 * d, 1024))))
    sample, weights = _sample(rows, size)
    weights *= curvature
    if whole:
        matrix = products.gram(sample, weights, origin + mean, single=False)
        matrix *= scales
        matrix *= scales[:, None]
        values, axes = _all_axes(matrix, shares, ridges, exact=size == n)
    else:
        sample = sample if single else sample.astype(np.float64, copy=False)
        rank = max(n // 16, 24) if thorough else min(max(n // 64, 6), 8 * m + 8)
        rank = min(rank, 64, d // 2, len(sample))
        centre = origin + mean
        values, axes = _leading_axes(sample, weights, centre, scales, rank, float(shares.sum()))
        shares *= max(1 - values.sum() / (shares.sum() or 1), 0.01)
    rest = (shares + idle) / curvature
    return Preconditioner(mean, scales, rest, axes, values / curvature, np.square(axes) @ ridges)


def _sample(rows: Rows, size: int) -> tuple[Array, Array]:
    """About `size` of the rows that count, and their weights, which add up to 1."""
    X, weights = rows.X, rows.weights
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    n, some = rows.n if counted is None else len(counted), counted
    if size < n:
        some = (RUN * scattered(n // RUN, size // RUN)[:, None] + np.arange(RUN)).ravel()
        some = some if counted is None else counted[some]
    if some is not None:
        X = X.T.take(some, axis=1).T if X.flags.f_contiguous else X[some]
        weights = None if weights is None else weights[some]
    return X, np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()


def _all_axes(matrix: Array, shares: Array, ridges: Array, exact: bool) -> tuple[Array, Array]:
    """The eigenvectors of `matrix` plus the penalty, and the part of their values from `matrix`."""
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    if not exact:  # the sample may have missed the few rows in which a column is large
        np.copyto(diagonal, shares, where=diagonal < shares / 2)
    diagonal += ridges
    values, axes = _eigenvectors(matrix)
    # Along an axis with next to no curvature, the gradient is rounding error.
    return np.where(values < 1e-10, 1, np.maximum(values - np.square(axes) @ ridges, 0)), axes


def _leading_axes(
    sample: Array, weights: Array, centre: Array, scales: Array, rank: int, trace: float
) -> tuple[Array, Array]:
    """The scaled covariance's leading values and axes, if they stand out from the rest.

    They come from two rounds of subspace iteration, or from one if that finds nothing.
    """
    size, d = sample.shape
    axes = (sample[scattered(len(sample), rank)] - centre) * scales
    values = np.square(axes).sum(axis=1)
    for is_last in False, True:
        if not values.any():
            return values[:0], axes[:0]
        factors = (axes * (scales * np.sqrt(weights.sum() / values.max()))).astype(sample.dtype)
        scores = products.matmul(sample, factors.T, centre=centre)
        # Scores that are orthonormal under the weights give the eigenvalues as squared lengths.
        lengths, turn = _eigenvectors(products.gram(scores, weights, single=False))
        kept = lengths > 1e-11 * lengths[-1]
        if not kept.any():
            return values[:0], axes[:0]
        axes = products.cross(scores, sample, weights, centre) * scales
        axes = (turn[kept] / np.sqrt(lengths[kept, None])) @ axes
        values, turn = _eigenvectors(axes @ axes.T)
        # Sampling alone spreads equal eigenvalues up to the edge of Marchenko and Pastur's law.
        edge = max(trace - values.sum(), 0) / (d - rank) * (1 + np.sqrt(d / size)) ** 2
        kept = values > max(1e-8 * values[-1], 1.2 * edge * is_last)
        kept &= values[-1] > edge
        values, axes = values[kept], turn[kept] @ axes
    return values, axes / np.sqrt(values[:, None])


def _eigenvectors(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and their vectors as rows."""
    values, vectors, _ = lapack.dsyevd(matrix.T, overwrite_a=True)
    return values, vectors.T
