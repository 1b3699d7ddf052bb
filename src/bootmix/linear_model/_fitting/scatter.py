"""Reduce a least-squares problem to a small one with the same solution, in one or two passes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting.data import is_wide, raise_not_finite, varies, weighted_rows
from bootmix.linear_model._fitting.scaling import (
    CONDITION_LIMIT,
    PENALISED_LIMIT,
    raise_out_of_range,
)


@dataclass(frozen=True)
class Scatter(StoredPart, kind="scatter"):
    """|Y - X B|^2 = |rotated - root B|^2 + leftover, for weighted, centred X and Y, by column."""

    _stored = "root rotated leftover x_mean y_mean count intercept resolution regular unpenalised"

    root: Array
    rotated: Array
    leftover: Array
    x_mean: Array  # zero without an intercept, as is y_mean
    y_mean: Array
    count: float  # the total weight
    intercept: bool
    resolution: float  # the relative rounding error of X's type
    regular: bool = False  # whether `root` is known to be triangular and well conditioned
    unpenalised: Array | None = None  # `root` without the ridge rows, where those swamp its digits

    def compressed(self) -> "Scatter":
        """The same, with `root` no taller than it is wide."""
        d = self.root.shape[1]
        if len(self.root) <= d:
            return self
        r = np.asarray(np.linalg.qr(np.hstack([self.root, self.rotated]), mode="r"))
        leftover = self.leftover + np.square(r[d:, d:]).sum(axis=0)
        return replace(self, root=r[:d, :d], rotated=r[:d, d:], leftover=leftover)

    def rescaled(self, exponents: Array) -> "Scatter":
        """That of X with its columns multiplied by 2 ** `exponents`."""
        root, mean = np.ldexp(self.root, exponents), np.ldexp(self.x_mean, exponents)
        return replace(self, root=root, x_mean=mean)

    def merged(self, other: "Scatter") -> "Scatter":
        """The scatter of both sets of rows. One more row carries the gap between their means."""
        count = self.count + other.count
        x_gap, y_gap = other.x_mean - self.x_mean, other.y_mean - self.y_mean
        scale = np.sqrt(self.count / count * other.count)
        return Scatter(
            np.vstack([self.root, other.root, scale * x_gap]),
            np.vstack([self.rotated, other.rotated, scale * y_gap]),
            self.leftover + other.leftover,
            self.x_mean + other.count / count * x_gap,
            self.y_mean + other.count / count * y_gap,
            count,
            self.intercept,
            max(self.resolution, other.resolution),
        ).compressed()

    def penalised(self, ridge: float) -> "Scatter":
        d, t = self.rotated.shape
        root = np.vstack([self.root, self._null_rows(ridge), np.sqrt(ridge) * np.eye(d)])
        rotated = np.vstack([self.rotated, np.zeros((len(root) - len(self.root), t))])
        # QR keeps the digits of a column that the penalty swamps only if it pivots on the penalty.
        weak = np.flatnonzero(np.square(self.root).sum(axis=0) * CONDITION_LIMIT < ridge)
        for rows in (root, rotated):
            rows[weak], rows[weak - d] = rows[weak - d], rows[weak]
        return replace(self, root=root, rotated=rotated, unpenalised=self.root).compressed()

    def _null_rows(self, ridge: float) -> Array:
        """A heavy penalty on the null space of X, if rounding would overpower the ridge there.

        That leaves the solution as it is, since a ridge has no component in the null space.
        """
        size, m = np.linalg.norm(self.root, axis=0), len(self.root)
        collinear = np.abs(self.root.diagonal()) < 1e-13 * size[:m]
        if not (collinear & (size[:m] ** 2 > 1e10 * ridge)).any():
            return self.root[:0]
        _, singular, right = graded_svd(self.root)
        null = right[singular == 0]
        return null * (np.abs(null) @ size)[:, None]

    def total_squares(self) -> Array:
        return np.square(self.rotated).sum(axis=0) + self.leftover

    def require_squares(self, name: str, data: Array, weights: Array | None) -> None:
        """Refuse "X" or "y" if its squares have underflowed, as they can then set no precision."""
        squares = np.square(self.root).sum() if name == "X" else self.total_squares()[0]
        if squares < 1e-295 * max(self.count, 1) and varies(data, weights, self.intercept):
            raise_out_of_range(f"the squares of {name}")

    def rounding_error(self) -> tuple[Array, float]:
        """Each column's size before centring, and the error of `root` relative to those sizes."""
        m, d = self.root.shape
        size = np.sqrt(np.square(self.root).sum(axis=0) + self.count * self.x_mean**2)
        size[size == 0] = 1
        return size, 3e-14 * np.sqrt(d) + self.resolution * (1 + np.sqrt(d / m))

    def variance_floor(self) -> Array:
        """The least noise variance that the rounding of Y lets anyone see."""
        size = self.y_mean**2 + self.total_squares() / self.count
        return (30 * np.finfo(float).eps) ** 2 * np.where(size > 0, size, 1)


def reduce_rows(
    X: Array, y: Array, weights: Array | None, intercept: bool, ridge: float = 0
) -> Scatter:
    """With a `ridge` penalty, the result includes the rows sqrt(ridge) I that express it."""
    if weights is not None and is_wide(X, weights):
        if not np.isfinite(X).all():
            raise_not_finite(X, y)
        weights, X, y = weighted_rows(weights, X, y)
    x_rows, y_rows = Rows(X, weights), Rows(y.reshape(len(y), -1))
    (n, d), t = X.shape, y_rows.d
    origin = np.r_[x_rows.typical(), Rows(y_rows.X, weights).typical()] * intercept
    count = n if weights is None else float(weights.sum())

    def assemble(root: Array, rotated: Array, leftover: Array, offset: Array) -> Scatter:
        if not (np.isfinite(leftover).all() and np.isfinite(np.square(root).sum())):
            raise_not_finite(X, y)
        mean, resolution = origin + offset, float(np.finfo(X.dtype).eps)
        return Scatter(root, rotated, leftover, mean[:d], mean[d:], count, intercept, resolution)

    with np.errstate(all="ignore"):
        if n <= d and not ridge:
            data = np.hstack([X, y_rows.X]) - origin
            offset = np.average(data, axis=0, weights=weights) * intercept
            data = (data - offset) * (1 if weights is None else np.sqrt(weights)[:, None])
            return assemble(data[:, :d], data[:, d:], 0 * np.square(data[:, d:]).sum(0), offset)
        kernel = partial(kernels.scatter.block_products, x_rows, y_rows, origin)
        sums = x_rows.sum(kernel, 1 + (d + t) * (1 + d) + t, 1e-9 * (d + t) * (1 + 0.03 * d))
        if not np.isfinite(sums).all():
            raise_not_finite(X, y)
        if parts := _by_cholesky(sums, d, t, intercept, ridge):
            scatter = assemble(*parts)
            # A column that varies only in its last bits is well conditioned, yet constant.
            rounding = 1e3 * scatter.resolution * np.sqrt(count) * np.abs(scatter.x_mean)
            return replace(scatter, regular=bool((scatter.root.diagonal() > rounding).all()))
        scatter = assemble(*_by_householder(x_rows, y_rows, origin, intercept))
        return scatter.penalised(ridge) if ridge else scatter


Parts = tuple[Array, Array, Array, Array]  # root, rotated, leftover, and the mean less the origin


def _by_cholesky(sums: Array, d: int, t: int, intercept: bool, ridge: float) -> Parts | None:
    """Factor the cross-products, or return None if they have lost too many digits."""
    (count,), totals, xx, yx, yy = np.split(sums, np.cumsum([1, d + t, d * d, t * d]))
    offset = totals / count * intercept
    # Scaling by the sums about the origin makes the test notice a loss in the centring too.
    scale = np.sqrt(xx[:: d + 1] + ridge)
    if ((xx[:: d + 1] > 0) & (xx[:: d + 1] * PENALISED_LIMIT < ridge)).any():
        return None
    xx = xx.reshape(d, d) - np.outer(offset[:d], totals[:d]) + ridge * np.eye(d)
    scaled, failed = lapack.dpotrf(xx / np.outer(scale, scale))
    if failed or not scale.all():
        return None
    # With a norm of 1, this estimates the reciprocal of the inverse's norm.
    if not lapack.dpocon(scaled, 1.0)[0] * (PENALISED_LIMIT if ridge else CONDITION_LIMIT) > 1:
        return None
    root = scaled * scale
    xy = yx.reshape(t, d).T - np.outer(offset[:d], totals[d:])
    rotated = solve_triangular(root, xy, trans="T", check_finite=False)
    leftover = yy - offset[d:] * totals[d:] - np.square(rotated).sum(axis=0)
    return (root, rotated, leftover, offset) if (leftover >= 1e-5 * yy).all() else None


def _by_householder(x: Rows, y: Rows, origin: Array, intercept: bool) -> Parts:
    d, first = intercept + x.d, int(intercept)
    root, rotated, leftover = np.zeros((d, d)), np.zeros((d, y.d)), np.zeros(y.d)

    def work(start: int, stop: int, threads: int) -> None:
        nonlocal root, rotated, leftover
        for block in kernels.scatter.block_factors(x, y, origin, intercept, start, stop, threads):
            root, reflectors, coupling, _ = lapack.dtpqrt(d, min(d, 32), root, block[:d, :d])
            rotated, rest, _ = lapack.dtpmqrt(
                d, reflectors, coupling, rotated, block[:d, d:], trans="T"
            )
            leftover = leftover + block[d, d:] + np.square(rest).sum(axis=0)

    x.sweep(work, 1e-9 * (d + y.d) * (1 + 0.15 * d), 8 * d * (d + y.d))
    # The first row of R, which belongs to the column of ones, holds the means.
    offset = np.r_[root[0, 1:], rotated[0]] / root[0, 0] if intercept else np.zeros(x.d + y.d)
    return root[first:, first:], rotated[first:], leftover, offset


def graded_svd(root: Array) -> tuple[Array, Array, Array]:
    """The thin SVD, accurate for columns in any units, with 0 for what is only rounding error."""
    size = np.linalg.norm(root, axis=0)
    if size.max() <= 1e6 * size.min(where=size > 0, initial=np.inf):
        left, singular, right = np.linalg.svd(root, full_matrices=False)
        return left, np.where(singular > 1e-15 * singular[0], singular, 0), right
    tall = len(root) >= root.shape[1]
    values, u, v, scales, *_ = lapack.dgejsv(root if tall else root.T, joba=2)  # Jacobi's method
    left, singular, right = u if tall else v, values * (scales[0] / scales[1]), (v if tall else u).T
    return left, np.where(singular > 1e-14 * (np.abs(right) @ size), singular, 0), right
