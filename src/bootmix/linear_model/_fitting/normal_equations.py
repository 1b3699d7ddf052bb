"""Least squares by a Cholesky factor of X'X, refined where squaring has cost digits."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution import products
from bootmix._execution.rows import Rows
from bootmix._execution.triangles import cholesky, solve_upper
from bootmix.linear_model._fitting.data import raise_not_finite
from bootmix.linear_model._fitting.scaling import CONDITION_LIMIT, PENALISED_LIMIT

# Limits on the norm of the inverse of the cross-products, once they have a unit diagonal. Up to
# this one, refinement restores every digit of the solution, and the factor keeps eight.
REFINED_LIMIT = 1e8
# A ridge fit, whose standard errors give no tests, may keep six.
REFINED_RIDGE_LIMIT = 1e10
# In float32 the factor keeps four digits up to the first, and refinement works up to the second.
SINGLE_LIMIT, REFINED_SINGLE_LIMIT = 1e3, 1e5
NARROW = 8  # fewer columns of X and Y than this do not fill the vectors of `products.gram`
QUICK_QR = 32  # up to this many columns, a QR factorisation costs little more than refinement
MANY_TARGETS = 32  # from this many on, large products give the residuals sooner than tiles do


class Factor(NamedTuple):
    """The parts of a `Scatter`. `offset` is the mean of [X Y] less the origin."""

    root: Array
    rotated: Array
    leftover: Array
    offset: Array
    squares: Array  # roughly, of each column of [X Y] about the origin
    independent: Array | None = None


class NormalEquations:
    """The weighted cross-products of [X Y] - origin, in float32 arithmetic if `single`."""

    def __init__(
        self, X: Array, Y: Array, weights: Array | None, origin: Array, count: float, single: bool
    ) -> None:
        self.X, self.Y, self.weights, self.origin = X, Y, weights, origin
        self.count, self.single = count, single
        self.centred: tuple[Array, Array] | None = None  # X'X and X'Y, if `factor` fails
        (n, d), t = X.shape, Y.shape[1]
        if d + t < NARROW and n > 20_000:
            rows = Rows(X, weights)
            kernel = partial(kernels.scatter.block_products, rows, Rows(Y), origin)
            sums = rows.sum(kernel, 1 + (d + t) * (1 + d) + t, 1e-9 * (d + t))[1:]
            self.totals, xx, yx, yy = np.split(sums, np.cumsum([d + t, d * d, t * d]))
            self.xx, self.xy = xx.reshape(d, d), yx.reshape(t, d).T
        elif t <= max(d // 2, 32):
            sums = products.gram(
                X, weights, origin, beside=Y, ones=True, single=single, mirror=False
            )
            self.xx, self.xy, self.totals = sums[:d, :d], sums[:d, d:-1], sums[:-1, -1]
            yy = sums.diagonal()[d:-1]
        else:  # Y'Y would be most of the work
            sums = products.gram(X, weights, origin[:d], ones=True, single=single, mirror=False)
            Y, each = Y - origin[d:], np.ones(n) if weights is None else weights
            self.xx, self.xy = sums[:d, :d], products.cross(Y, X, weights, origin[:d]).T
            self.totals = np.concatenate([sums[:d, d], np.einsum("i,ij->j", each, Y)])
            yy = np.einsum("i,ij,ij->j", each, Y, Y)
        self.squares = np.concatenate([self.xx.diagonal(), yy])

    def factor(self, intercept: bool, ridge: float) -> Factor | None:
        """Factor them in place, or return None if they have lost too many digits."""
        d, squares = len(self.xx), self.squares
        if not np.isfinite(squares).all():
            return None if self.single else raise_not_finite(self.X, self.Y)
        # A penalty that swamps a column leaves too few digits for its standard error.
        swamped = ridge and squares[:d][squares[:d] * PENALISED_LIMIT < ridge].any()
        if self.single and (swamped or self._underflowed()):
            return None
        self.intercept, self.offset = intercept, self.totals * (intercept / self.count)
        xy = self.xy - self.offset[:d, None] * self.totals[d:]
        yy = squares[d:] - self.offset[d:] * self.totals[d:]

        if self.single:
            exact, most = (SINGLE_LIMIT, REFINED_SINGLE_LIMIT) if ridge else (0, SINGLE_LIMIT)
        else:
            exact = PENALISED_LIMIT if ridge else CONDITION_LIMIT
            most = exact if ridge or d <= QUICK_QR else REFINED_LIMIT
        doubtful = swamped or squares[:d].max() > ridge * exact / 2
        may_fail = doubtful and not self.single and d > QUICK_QR
        root = self.xx.copy() if may_fail else self.xx
        kernels.scatter.add_outer(root, self.totals[:d], -intercept / self.count, ridge)
        # Scaling by the sums about the origin makes the test notice a loss in the centring too.
        scale = np.sqrt(squares[:d] + ridge)
        found = not swamped and cholesky(root)
        condition = kernels.blocks.inverse_norm(root, scale) if found else np.inf
        if may_fail and ridge and most <= condition < REFINED_RIDGE_LIMIT:
            # Refinement needs data, and not the penalty alone, to hold every direction.
            held = kernels.blocks.inverse_norm(root, np.full(d, ridge**0.5)) < 1.8
            most = REFINED_RIDGE_LIMIT if held else most
        if not condition < most:
            if may_fail:
                kernels.scatter.add_outer(self.xx, self.totals[:d], -intercept / self.count, 0)
                self.centred = self.xx, xy
            return None

        rotated = solve_upper(root, xy, transposed=True)
        leftover = yy - column_squares(rotated)
        if self.single and condition < exact:
            coef = solve_upper(root, rotated)
            terms = squares[d:] + column_squares(coef * scale[:, None])
            cancelled = (leftover - ridge * column_squares(coef) < 1e-3 * terms).any()
        else:
            cancelled = (leftover < 1e-5 * squares[d:]).any()
        if cancelled or condition >= exact:
            self.refine(root, slice(None), rotated, leftover, ridge)
        return Factor(root, rotated, leftover, self.offset, squares)

    def _underflowed(self) -> bool:
        """Whether float32 was too narrow for some column's squares, or for the weights."""
        faint, d = self.squares < 1e-20 * max(self.count, 1), len(self.xx)
        if self.count < 1e-10 or not faint.any():
            return self.count < 1e-10
        pairs = (self.X, slice(d)), (self.Y, slice(d, None))
        return any(
            (data[:, faint[own]] != self.origin[own][faint[own]]).any() for data, own in pairs
        )

    def refine(
        self, root: Array, columns: Array | slice, rotated: Array, leftover: Array, ridge: float
    ) -> None:
        """Correct `rotated`, `leftover` and Y's mean in place, from the residuals in float64.

        `root` is the factor for these `columns` of X.
        """
        d = len(self.xx)
        mean = self.offset[:d][columns]
        for _ in range(3):
            coef = solve_upper(root, rotated)
            total, squares, slopes = self._residual_sums(columns, coef)
            gradient = slopes - mean[:, None] * total - ridge * coef
            step, shift = solve_upper(root, gradient, True), total * (self.intercept / self.count)
            rotated += step
            self.offset[d:] += shift
            gain = column_squares(step) + shift * total
            leftover[:] = np.maximum(squares + ridge * column_squares(coef) - gain, 0)
            # The gain has the factor's own error, which must not show in what is left.
            if not self.single or (gain <= 10 * leftover + 1e-24 * self.squares[d:]).all():
                break

    def _residual_sums(self, columns: Array | slice, coef: Array) -> tuple[Array, Array, Array]:
        """The weighted sums of the residuals, of their squares, and of X' times them."""
        d, t = len(self.xx), coef.shape[1]
        if t < MANY_TARGETS:
            rows, table = Rows(self.X, self.weights), np.zeros((t, d + 1))
            table[:, :d][:, columns] = coef.T
            table[:, d] = self.offset[d:] - np.einsum("tj,j->t", table[:, :d], self.offset[:d])
            kernel = partial(
                kernels.scatter.block_residuals, rows, Rows(self.Y), self.origin, table
            )
            sums = rows.sum(kernel, t * (d + 2), 1e-9 * (d + 1) * (1 + 0.1 * t))
            return sums[:t], sums[t : 2 * t], sums[2 * t :].reshape(t, d).T[columns]
        total, squares, slopes = np.zeros(t), np.zeros(t), np.zeros(coef.shape)
        for X, weights, residuals in self.residuals(columns, coef):
            weighted = residuals if weights is None else residuals * weights[:, None]
            total += weighted.sum(axis=0)
            squares += np.einsum("it,it->t", weighted, residuals)
            slopes += products.cross(weighted, X, centre=self.origin[:d][columns]).T
        return total, squares, slopes

    def residuals(
        self, columns: Array | slice, coef: Array, targets: Array | slice = slice(None)
    ) -> Iterator[tuple[Array, Array | None, Array]]:
        """By block of rows: these `columns` of X, the weights, and the `targets`' residuals."""
        (n, d), t = self.X.shape, coef.shape[1]
        x_origin, y_origin = self.origin[:d][columns], self.origin[d:][targets]
        level = self.offset[d:][targets] - np.einsum("j,jt->t", self.offset[:d][columns], coef)
        for start in range(0, n, length := max(2**18 // (d + t), min(4 * t, 2048), 256)):
            rows = slice(start, start + length)
            X, residuals = self.X[rows, columns], self.Y[rows, targets] - y_origin
            residuals -= level
            residuals -= products.matmul(X, coef, centre=x_origin)
            yield X, None if self.weights is None else self.weights[rows], residuals

    def add_targets(self, columns: Array) -> None:
        """Put these columns of X in front of Y."""
        d = self.X.shape[1]
        order = np.r_[:d, columns, d : len(self.origin)]
        self.Y = np.hstack([self.X[:, columns], self.Y])
        self.origin, self.offset = self.origin[order], self.offset[order]


def rounding_noise(m: int, d: int, resolution: float) -> float:
    """The error of an m x d factor of X, relative to the size of each column before centring."""
    return 3e-14 * d**0.5 + resolution * (1 + (d / m) ** 0.5)


def column_squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)
