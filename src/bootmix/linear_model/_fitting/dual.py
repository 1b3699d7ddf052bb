"""Least squares and ridge with no more rows than columns, by a Cholesky factor of X X'."""

from dataclasses import dataclass

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._execution.products import matmul, row_gram
from bootmix._execution.triangles import cholesky, solve_upper
from bootmix.linear_model._fitting.normal_equations import (
    REFINED_LIMIT,
    REFINED_SINGLE_LIMIT,
    SINGLE_LIMIT,
    column_squares,
    rounding_noise,
)
from bootmix.linear_model._fitting.scaling import CONDITION_LIMIT

# Up to this condition number, each step of refinement gains a digit or more.
ITERATED_LIMIT = 1e13


@dataclass(frozen=True)
class RowFactor:
    """The Cholesky factor of X X' + `ridge` I. Its `condition` is infinite if there is none."""

    root: Array
    scale: Array  # the roots of that matrix's diagonal
    ridge: float
    condition: float

    @classmethod
    def of(cls, rows: Array, level: Array, ridge: float) -> "RowFactor":
        root = row_gram(rows, mirror=False)
        # The direction that centring emptied gets a typical eigenvalue, which changes no solution.
        kernels.scatter.add_outer(root, level, root.trace() / len(root), ridge)
        scale = np.sqrt(root.diagonal())
        condition = kernels.blocks.inverse_norm(root, scale) if cholesky(root) else np.inf
        return cls(root, scale, ridge, condition)

    def solve(self, values: Array) -> Array:
        return solve_upper(self.root, solve_upper(self.root, values, transposed=True))


def solve_dual(
    rows: Array, targets: Array, level: Array, ridge: float, floor: float = 0
) -> tuple[Array, Array] | None:
    """The coefficients of least norm and the penalised squares.

    Centring has taken the unit vector `level` out of the columns of `rows` and `targets`. The
    result is None if the rows are near collinear, or an eigenvalue of X X' may be below `floor`.
    """
    factor, single = RowFactor.of(rows, level, ridge), rows.dtype == np.float32
    if floor and not factor.scale.min() ** 2 > floor * factor.condition:
        return None
    if factor.condition < (REFINED_SINGLE_LIMIT if single else REFINED_LIMIT):
        dual = factor.solve(targets)
        coef = matmul(rows.T, dual)
        if factor.condition > (SINGLE_LIMIT if single else CONDITION_LIMIT):
            step = factor.solve(targets - matmul(rows, coef) - ridge * dual)
            dual, coef = dual + step, coef + matmul(rows.T, step)
        return coef, ridge * column_squares(coef) + column_squares(ridge * dual)
    if ridge and not (single or factor.condition < ITERATED_LIMIT):
        # A larger penalty gives a factor that serves for refinement, if rows merely repeat.
        factor = RowFactor.of(rows, level, ridge + 10 * factor.scale.max() ** 2 / ITERATED_LIMIT)
    if single or not factor.condition < ITERATED_LIMIT:
        return None
    return _iterate(factor, rows, targets, ridge)


@serial_blas()
def _iterate(
    factor: RowFactor, rows: Array, targets: Array, ridge: float
) -> tuple[Array, Array] | None:
    """Refine until the coefficients settle; None if they do not, or if X' dual cancels."""
    size = np.sqrt(column_squares(rows))
    typical = len(size) * np.median(size[size > 0]) ** 2  # |X|^2, but for a few large columns
    null = _vanishing_sums(factor, rows, size) if 0 < 1e7 * ridge < typical else rows[:, :0]
    if factor.ridge > ridge and not null.size:
        return None
    dual, coef = np.zeros(targets.shape), np.zeros((len(size), targets.shape[1]))
    residuals = targets
    for _ in range(10):
        gap = residuals - ridge * dual
        step = factor.solve(gap - null @ (null.T @ gap))
        step -= null @ (null.T @ step)
        dual += step
        coef += (change := matmul(rows.T, step))
        squares, residuals = column_squares(coef), targets - matmul(rows, coef)
        if (column_squares(change) <= 1e-20 * squares).all():
            cancelled = (typical * column_squares(dual) > 1e14 * squares).any()
            # Where the rows are independent, the dual gives the residuals without cancellation.
            misfit = column_squares(residuals if null.size else ridge * dual)
            return None if cancelled else (coef, ridge * squares + misfit)
    return None


def _vanishing_sums(factor: RowFactor, rows: Array, size: Array) -> Array:
    """Orthonormal weights on the rows whose sums are zero; or none, if those are not plain.

    Along these the dual is the targets over the penalty, whose rounding would swamp X' dual.
    """
    pivots = factor.root.diagonal() ** 2
    dependent = np.flatnonzero(pivots < np.minimum(1e3 * factor.ridge, 1e-3 * pivots.max()))
    if not len(dependent):
        return rows[:, :0]
    null = np.equal.outer(np.arange(len(rows)), dependent).astype(float)
    for _ in range(2):  # inverse iteration
        null = np.linalg.qr(factor.solve(null))[0]
    noise = rounding_noise(len(rows), len(size), 0) * np.sqrt(len(dependent))
    for _ in range(6):  # the same from the data, so that the factor's errors drop out
        sums = matmul(rows.T, null)
        if np.linalg.norm(sums[size > 0] / size[size > 0, None]) < noise:
            return np.linalg.qr(null)[0]
        null = null - factor.solve(matmul(rows, sums))
        if column_squares(null).min() < 0.5:
            break
    return rows[:, :0]
