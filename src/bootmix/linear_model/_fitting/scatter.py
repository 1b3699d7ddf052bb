"""Reduce a least-squares problem to a small one with the same solution, in one or two passes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bootmix._core import kernels
from bootmix._core.arrays import Array, precision
from bootmix._core.blas import serial_blas
from bootmix._core.storage import StoredPart
from bootmix._core.threads import thread_count
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting.collinear import factor_collinear, with_ridge
from bootmix.linear_model._fitting.data import is_wide, raise_not_finite, varies, weighted_rows
from bootmix.linear_model._fitting.normal_equations import Factor, NormalEquations, rounding_noise
from bootmix.linear_model._fitting.scaling import CONDITION_LIMIT, raise_out_of_range
from bootmix.linear_model._fitting.spectrum import graded_svd


@dataclass(frozen=True)
class Scatter(StoredPart, kind="scatter"):
    """|Y - X B|^2 = |rotated - root B|^2 + leftover, for weighted, centred X and Y, by column."""

    _stored = """root rotated leftover x_mean y_mean count intercept resolution regular unpenalised
        independent level single"""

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
    # If X is plainly collinear: columns that span it, in an order that makes `root` triangular.
    independent: Array | None = None
    # If `root` holds X's own rows: the unit vector that centring took out of them, or else zeros.
    level: Array | None = None
    single: bool = False  # whether `root` comes from float32 arithmetic
    sizes: Array | None = None  # roughly, the norms of the columns of [X Y] as they were given

    @property
    def likely_rank(self) -> int:
        if self.independent is not None:
            return len(self.independent)
        return len(self.root) - (self.level is not None and self.intercept)

    @serial_blas()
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

    @serial_blas()
    def penalised(self, ridge: float) -> "Scatter":
        d, t = self.rotated.shape
        root = np.vstack([self.root, self._null_rows(ridge), np.sqrt(ridge) * np.eye(d)])
        rotated = np.vstack([self.rotated, np.zeros((len(root) - len(self.root), t))])
        # QR keeps the digits of a column that the penalty swamps only if it pivots on the penalty.
        weak = np.flatnonzero(np.square(self.root).sum(axis=0) * CONDITION_LIMIT < ridge)
        for rows in (root, rotated):
            rows[weak], rows[weak - d] = rows[weak - d], rows[weak]
        plain = replace(self, independent=None, level=None, unpenalised=self.root)
        return replace(plain, root=root, rotated=rotated).compressed()

    def _null_rows(self, ridge: float) -> Array:
        """A heavy penalty on the null space of X, if rounding would overpower the ridge there.

        That leaves the solution as it is, since a ridge has no component in the null space.
        """
        size, m = np.linalg.norm(self.root, axis=0), len(self.root)
        collinear = np.abs(self.root.diagonal()) < 1e-13 * size[:m]
        if self.independent is not None:
            collinear = ~np.isin(np.arange(m), self.independent)
        if not (collinear & (size[:m] ** 2 > 1e10 * ridge)).any():
            return self.root[:0]
        _, singular, right = graded_svd(self.root)
        null = right[singular == 0]
        return null * (np.abs(null) @ size)[:, None]

    def column_squares(self) -> Array:
        return np.einsum("ij,ij->j", self.root, self.root)

    def total_squares(self) -> Array:
        return np.square(self.rotated).sum(axis=0) + self.leftover

    def require_squares(self, name: str, data: Array, weights: Array | None) -> None:
        """Refuse "X" or "y" if its squares have underflowed, as they can then set no precision."""
        squares = self.column_squares().sum() if name == "X" else self.total_squares()[0]
        if squares < 1e-295 * max(self.count, 1) and varies(data, weights, self.intercept):
            raise_out_of_range(f"the squares of {name}")

    def rounding_error(self) -> tuple[Array, float]:
        """Each column's size before centring, and the error of `root` relative to those sizes."""
        m, d = self.root.shape
        size = np.sqrt(self.column_squares() + self.count * self.x_mean**2)
        size[size == 0] = 1
        return size, rounding_noise(m, d, self.resolution)

    def variance_floor(self) -> Array:
        """The least noise variance that the rounding of Y lets anyone see."""
        size = self.y_mean**2 + self.total_squares() / self.count
        return (30 * 2.0**-52) ** 2 * np.where(size > 0, size, 1)


def reduce_rows(
    X: Array,
    y: Array,
    weights: Array | None,
    intercept: bool,
    ridge: float = 0,
    single: bool = False,
) -> Scatter:
    """With a `ridge` penalty, the result includes the rows sqrt(ridge) I that express it.

    `single` allows float32 arithmetic on float32 data, where that pays and keeps enough digits.
    With no more rows than columns and no penalty, `root` is then float32 too.
    """
    if weights is not None and is_wide(X, weights):
        if not np.isfinite(X).all():
            raise_not_finite(X, y)
        weights, X, y = weighted_rows(weights, X, y)
    x_rows, y_rows = Rows(X, weights), Rows(y.reshape(len(y), -1), weights)
    (n, d), origin = X.shape, np.zeros(x_rows.d + y_rows.d)
    if intercept:
        counted = None if weights is None or weights.all() else np.flatnonzero(weights)
        kernels.scatter.typical(x_rows, counted, origin[:d])
        kernels.scatter.typical(y_rows, counted, origin[d:])
    count = n if weights is None else float(weights.sum())
    resolution, level, unpenalised, regular = precision(X.dtype).eps, None, None, False
    single = single and X.dtype == np.float32 and _single_pays(n, d, y_rows.d, ridge)

    with np.errstate(all="ignore"):
        if n <= d and not ridge:
            factor = _by_centring(x_rows, y_rows, origin, intercept / count, single)
            level = np.sqrt(np.full(n, intercept / count) * (1 if weights is None else weights))
            single = factor.root.dtype == np.float32
        else:
            sums = NormalEquations(x_rows.X, y_rows.X, weights, origin, count, single)
            found = sums.factor(intercept, ridge)
            if single and not found:
                sums = NormalEquations(x_rows.X, y_rows.X, weights, origin, count, single := False)
                found = sums.factor(intercept, ridge)
            regular = found is not None
            # A penalty resolves differences between columns that the rounding of X would hide.
            found = found or factor_collinear(sums, 0 if ridge else resolution)
            factor = found or _by_householder(x_rows, y_rows, origin, intercept)
            if found and ridge and not regular and (found := with_ridge(factor, ridge)):
                factor, unpenalised, regular = found, factor.root, True
        if not np.isfinite(factor.squares.sum() + factor.leftover.sum()):
            raise_not_finite(X, y)
        mean = origin + factor.offset
        levels = count**0.5 * np.abs(mean)
        scatter = Scatter(
            *factor[:3],
            mean[:d],
            mean[d:],
            count,
            intercept,
            resolution,
            # A column that varies only in its last bits is well conditioned, yet constant.
            regular and bool((factor.root.diagonal() > 1e3 * resolution * levels[:d]).all()),
            unpenalised=unpenalised,
            independent=factor.independent,
            level=level,
            single=single,
            sizes=np.sqrt(factor.squares) + levels,
        )
        return scatter.penalised(ridge) if ridge and not regular else scatter


def _single_pays(n: int, d: int, n_targets: int, ridge: float) -> bool:
    """Float32 may need refining, in a further pass that costs more with each target.

    Without a penalty it always does, and few rows would leave it too ill conditioned.
    """
    if n > d and 16 * n_targets > d:
        return False
    if ridge or n <= d:
        return min(n, d) >= 24 and n * d * min(n, d) > 2e6
    return d >= 192 and n >= 4 * d


def _by_centring(x: Rows, y: Rows, origin: Array, share: float, single: bool) -> Factor:
    order: Any = "F" if x.X.strides[0] == x.X.itemsize else "C"
    root = np.empty((x.n, x.d), np.float32 if single else float, order)
    rotated = np.empty((y.n, y.d))
    offset, squares = np.empty((2, x.d + y.d))
    for rows, own, out in (x, slice(x.d), root), (y, slice(x.d, None), rotated):
        threads = min(thread_count(1e-9 * out.size), -(-rows.d // 64))
        kernels.scatter.centre_rows(
            rows, origin[own], share, out, offset[own], squares[own], threads
        )
    x_squares = squares[: x.d]
    if single and not (x_squares.sum() < 1e30 and (x_squares[x_squares < 1e-20] == 0).all()):
        return _by_centring(x, y, origin, share, False)
    return Factor(root, rotated, np.zeros(y.d), offset, squares)


@serial_blas()
def _by_householder(x: Rows, y: Rows, origin: Array, intercept: bool) -> Factor:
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
    root, rotated = root[first:, first:], rotated[first:]
    squares = np.r_[np.square(root).sum(axis=0), np.square(rotated).sum(axis=0) + leftover]
    return Factor(root, rotated, leftover, offset, squares)
