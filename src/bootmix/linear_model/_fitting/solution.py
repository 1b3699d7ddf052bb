"""Solve a reduced least-squares problem, and work out its uncertainty on demand."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import StoredPart
from bootmix._execution.products import row_gram
from bootmix._execution.triangles import invert_upper, solve_upper
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.collinear import null_space, solve_collinear_rows
from bootmix.linear_model._fitting.data import is_wide, weighted_rows
from bootmix.linear_model._fitting.dual import solve_dual
from bootmix.linear_model._fitting.normal_equations import QUICK_QR
from bootmix.linear_model._fitting.scaling import PENALISED_LIMIT
from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows
from bootmix.linear_model._fitting.spectrum import graded_svd, svd_by_eigenvectors

# The errors of cross-products in float32 and float64, relative to their diagonal.
SINGLE_ROUNDING, DOUBLE_ROUNDING = 1e-6, 4e-15


class LeastSquaresFit(StoredPart, kind="least squares"):
    """The coefficients of least norm, as (feature, target). `scatter` includes the `ridge` rows."""

    _stored = "scatter ridge rank penalised_squares coef intercept inverse_root spread units"

    units = scaling.Units()  # in which the problem is stated

    def __init__(self, scatter: Scatter, ridge: float = 0) -> None:
        self.scatter, self.ridge = scatter, ridge
        self.rank = d = scatter.root.shape[1]
        self.penalised_squares = scatter.leftover
        if scatter.regular or ridge or not self._solve_deficient():
            self.coef = solve_upper(scatter.root[:d], scatter.rotated)
        self.intercept = scatter.y_mean - np.einsum("j,jt->t", scatter.x_mean, self.coef)

    def _solve_deficient(self) -> bool:
        """Solve the problem and return True, unless X plainly has full rank."""
        scatter, rank = self.scatter, self.scatter.likely_rank
        if scatter.independent is not None:
            self.rank, self.coef = rank, self._least_norm(scatter.rotated[:rank])
            return True
        if scatter.level is not None and rank:
            size, noise = scatter.rounding_error()
            floor = 4 * (noise * size.max()) ** 2
            if found := solve_dual(scatter.root, scatter.rotated, scatter.level, 0, floor):
                self.rank, self.coef = rank, found[0]
                return True
            if rank > QUICK_QR and (
                fit := solve_collinear_rows(scatter.root, scatter.rotated, size, noise)
            ):
                self.rank, self.coef, self.penalised_squares = fit
                return True
        return self._solve_by_svd()

    @serial_blas()
    def _least_norm(self, targets: Array) -> Array:
        """The shortest solution, if the columns that are not `independent` depend on those."""
        kept = np.asarray(self.scatter.independent)
        dropped, links = null_space(self.scatter.root, kept)
        basic = solve_upper(self.scatter.root[: len(kept)].take(kept, axis=1), targets)
        coef = np.zeros((self.scatter.root.shape[1], targets.shape[1]))
        if len(dropped) > len(kept) and np.abs(links).max() < 1e3:
            # The shortest solution lies in the span of the rows of [I links].
            q, r = np.linalg.qr(np.vstack([np.eye(len(kept)), links.T]))
            coef[np.r_[kept, dropped]] = q @ solve_upper(r, basic, transposed=True)
            return coef
        # Whatever the dropped coefficients, those of `basic - links @ dropped` fit equally well.
        q, r = np.linalg.qr(np.vstack([links, np.eye(len(dropped))]))
        coef[dropped] = solve_upper(r, q[: len(kept)].T @ basic)
        coef[kept] = basic - links @ coef[dropped]
        return coef

    @serial_blas()
    def _solve_by_svd(self) -> bool:
        scatter = self.scatter
        m, d = scatter.root.shape
        size, noise = scatter.rounding_error()
        if m == d and not np.tril(scatter.root, -1).any():
            # The inverse's norm bounds the least singular value, for far less work than the SVD.
            inverse, failed = lapack.dtrtri(scatter.root / size)
            if not failed and np.abs(inverse).max() < 1e100 and np.linalg.norm(inverse) * noise < 1:
                return False
        left, singular, right = np.linalg.svd(scatter.root / size, full_matrices=False)
        self.rank = rank = int(np.sum(singular > noise))
        # Every solution has (size * right) b = targets. Householder QR keeps the rows of small
        # size accurate if they come last.
        order = np.argsort(-size, kind="stable")
        q, r, pivots = qr((right[:rank] * size).T[order], mode="economic", pivoting=True)
        self.inverse_root = np.empty((d, rank))
        self.inverse_root[order] = solve_triangular(r, q.T).T / singular[pivots]
        targets = left.T @ scatter.rotated
        self.coef = self.inverse_root @ targets[pivots]
        self.penalised_squares = scatter.leftover + np.square(targets[rank:]).sum(axis=0)
        return True

    @cached_property
    @serial_blas()
    def inverse_root(self) -> Array:
        """L, with L L' the (pseudo-)inverse of X'X + ridge I."""
        if self.scatter.independent is not None:
            return self._least_norm(np.eye(self.rank))
        if self.scatter.level is None:
            return invert_upper(self.scatter.root)
        right, singular, _ = np.linalg.svd(self.scatter.root.T, full_matrices=False)
        return right[:, : self.rank] / singular[: self.rank]

    @cached_property
    @serial_blas()
    def spread(self) -> tuple[Array, float]:
        """C, with the coefficients' covariance noise * C C', and the trace of the hat matrix."""
        if not self.ridge:
            return self.inverse_root, self.rank
        if self.scatter.unpenalised is not None:
            whitened = self.scatter.unpenalised @ self.inverse_root
            return self.inverse_root @ whitened.T, float(np.square(whitened).sum())
        # The sandwich L L' X'X L L' is L (I - ridge L'L) L'.
        shrunk, axes = np.linalg.eigh(self.ridge * self.inverse_root.T @ self.inverse_root)
        kept, directions = np.maximum(1 - shrunk, 0), self.inverse_root @ axes
        # Where X is collinear or constant, the rounding of X'X would pass for data.
        squares = self.scatter.column_squares()
        rounding = DOUBLE_ROUNDING * squares
        rounding += self.scatter.single * SINGLE_ROUNDING * (squares - self.ridge)
        kept[kept < rounding @ directions**2] = 0
        return directions * np.sqrt(kept), kept.sum()

    @serial_blas()
    def design_rank(self) -> int:
        """The rank of X itself, which a penalty hides."""
        scatter = self.scatter
        if not self.ridge:
            return self.rank
        if scatter.unpenalised is not None:
            return _rank_of(scatter, scatter.unpenalised)
        gram = scatter.root.T @ scatter.root - self.ridge * np.eye(len(scatter.root))
        if scatter.single:  # the penalty was added in float64
            return gram_rank(gram, gram.diagonal() + 1e-7 * self.ridge, 10 * SINGLE_ROUNDING)
        return gram_rank(gram, gram.diagonal() + self.ridge)

    @serial_blas()
    def identified(self) -> Array:
        """For each coefficient and then the intercept, whether all the best fits agree on it.

        They agree on v' coef if v lies in the span of X's rows. For the intercept, v is X's mean.
        """
        scatter, rank, d = self.scatter, self.rank, len(self.coef)
        if rank == d:
            return np.ones(d + 1, bool)
        size, noise = scatter.rounding_error()
        _, singular, right = np.linalg.svd(scatter.root / size, full_matrices=False)
        singular, right = singular[:rank], right[:rank]
        candidates = np.flatnonzero(np.square(right).sum(axis=0) > 0.99)
        mean = np.sqrt(scatter.count) * scatter.x_mean / size
        vectors = np.vstack([candidates[:, None] == np.arange(d), mean])
        along = vectors @ right.T
        outside = np.linalg.norm(vectors - along @ right, axis=1)
        # Rounding tilts the span most along its weakest directions.
        tilt = noise * (1 + np.linalg.norm(along / singular, axis=1))
        known = np.zeros(d + 1, bool)
        known[np.append(candidates, d)] = outside <= tilt
        return known

    @property
    def residual_squares(self) -> Array:
        return np.maximum(self.penalised_squares - self.ridge * np.square(self.coef).sum(axis=0), 0)

    @property
    def n_parameters(self) -> float:
        return self.spread[1] + self.scatter.intercept

    @property
    def residual_dof(self) -> float:
        return max(self.scatter.count - self.n_parameters, 0)

    @property
    def noise_variance(self) -> Array:
        """The unbiased estimate, which is infinite if no degrees of freedom remain."""
        if self.residual_dof < 1e-9:
            return np.full_like(self.residual_squares, np.inf)
        return self.residual_squares / self.residual_dof

    @property
    def likeliest_variance(self) -> Array:
        return np.maximum(self.residual_squares / self.scatter.count, self.scatter.variance_floor())


class WideRidgeFit(LeastSquaresFit, kind="wide ridge"):
    """Ridge with no more rows than columns, solved without any d x d matrix."""

    _stored = f"{LeastSquaresFit._stored} axes lifted squares shrink"

    def __init__(self, scatter: Scatter, ridge: float, found: tuple[Array, Array] | None) -> None:
        """`found` is the result of `solve_dual`. Without one, this works along X's axes."""
        self.scatter, self.ridge, self.rank = scatter, ridge, scatter.root.shape[1]
        self.coef, self.penalised_squares = found or self._solve_along_axes()
        self.intercept = scatter.y_mean - np.einsum("j,jt->t", scatter.x_mean, self.coef)

    @serial_blas()
    def _solve_along_axes(self) -> tuple[Array, Array]:
        targets = self.principal_axes()[0].T @ self.scatter.rotated
        return self._coefficients(targets), self.ridge / (self.squares + self.ridge) @ targets**2

    @serial_blas()
    def principal_axes(self) -> tuple[Array, Array]:
        """The eigenvectors of X X' and the hat matrix's eigenvalues, found when first needed."""
        if "shrink" not in vars(self):
            root, first = self.scatter.root, int(self.scatter.intercept)
            squares, axes = np.linalg.eigh(row_gram(root, single=False))
            squares[:first] = 0  # centring takes one dimension away
            # The rows of `lifted` are X' times each axis. The SVD finds them without cancellation.
            lifted: Array | None = None
            if squares[-1] > PENALISED_LIMIT * (self.ridge + squares[first:].min(initial=np.inf)):
                root, rank = root.astype(float, copy=False), self.scatter.likely_rank
                found = svd_by_eigenvectors(root, rank) if len(root) < root.shape[1] else None
                axes, singular, right = found or graded_svd(root)
                singular[len(singular) - (first and self.scatter.single) :] = 0
                squares, lifted = singular**2, singular[:, None] * right
            self.axes, self.lifted, self.squares = axes, lifted, np.maximum(squares, 0)
            self.shrink = (self.squares > 0) / (self.squares + self.ridge)
        return self.axes, self.squares * self.shrink

    @serial_blas()
    def design_rank(self) -> int:
        return _rank_of(self.scatter, self.scatter.root.astype(float, copy=False))

    def _coefficients(self, targets: Array) -> Array:
        """Those that fit `targets`, which are measured along the axes."""
        root, dual = self.scatter.root.astype(float, copy=False), targets * self.shrink[:, None]
        coef = root.T @ (self.axes @ dual) if self.lifted is None else self.lifted.T @ dual
        # A column too small to show in X X' has the coefficient x' residuals / ridge.
        faint = np.einsum("ij,ij->j", root, root) < 1e-60 * self.ridge
        coef[faint] = root[:, faint].T @ self.axes / (self.squares + self.ridge) @ targets
        return coef

    @cached_property
    @serial_blas()
    def spread(self) -> tuple[Array, float]:
        hat = self.principal_axes()[1]
        return self._coefficients(np.eye(len(hat))), float(hat.sum())


def _solve_wide_ridge(scatter: Scatter, ridge: float) -> tuple[Array, Array] | None:
    with np.errstate(all="ignore"):
        return solve_dual(scatter.root, scatter.rotated, np.asarray(scatter.level), ridge)


def _rank_of(scatter: Scatter, root: Array) -> int:
    unit = scaling.exponent(np.maximum(np.abs(root).max(axis=0), np.abs(scatter.x_mean)))
    scaled = replace(scatter, root=root).rescaled(-unit)
    size, noise = scaled.rounding_error()
    return int(np.sum(np.linalg.svdvals(scaled.root / size) > noise))


def gram_rank(gram: Array, squares: Array, tolerance: float = 1e-12) -> int:
    """The rank of X from X'X, whose rounding errors are relative to its columns' `squares`."""
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    scaled = gram / scale / scale[:, None]
    if scaled.diagonal().max() <= tolerance:
        return 0
    return int(lapack.dpstrf(scaled, tol=tolerance)[2])


def least_squares(
    X: Array,
    y: Array,
    weights: Array | None,
    intercept: bool,
    ridge: float,
    dual: bool = True,
    single: bool = False,
) -> LeastSquaresFit:
    """Solve in the data's own units or, if they are extreme, in the `units` of the result.

    `dual` allows a `WideRidgeFit`, and `single` float32 arithmetic on float32 data.
    """
    y = y.reshape(len(y), -1)
    wide = is_wide(X, weights)
    dual = dual and ridge > 0 and wide
    with suppress(scaling.RangeError):
        single = single and (dual or not wide)
        scatter = reduce_rows(X, y, weights, intercept, 0 if dual else ridge, single)
        if not _needs_units(scatter, X, y):
            if not dual:
                return LeastSquaresFit(scatter, ridge)
            if (found := _solve_wide_ridge(scatter, ridge)) or not scatter.single:
                return WideRidgeFit(scatter, ridge, found)
            return least_squares(X, y, weights, intercept, ridge)

    weights, X, y = weighted_rows(weights, X, y)
    # Extreme weights leave the squares and the weighted squares equally far from 1.
    shift = 0 if weights is None else int(scaling.exponent(weights.max())) // 4
    x_units, y_units = scaling.column_exponents(X, "X"), scaling.column_exponents(y, "y")
    units = scaling.Units(x_units + shift, y_units + shift)
    scaled_X, scaled_y = scaling.divided(X, units.x), scaling.divided(y, units.y)
    scatter = reduce_rows(scaled_X, scaled_y, weights, intercept)
    scatter = replace(scatter, resolution=float(np.finfo(X.dtype).eps), regular=False)
    if ridge:
        # All columns take the unit that brings the penalty near 1, except those that would then
        # be over 2 ** 70 times as large. The penalty has no effect on them in either unit.
        common = int(scaling.exponent(ridge)) // 2 - shift
        x_units = np.maximum(common, units.x - 130)
        scatter = scatter.rescaled(units.x - x_units)
        units, ridge = scaling.Units(x_units, units.y), float(np.ldexp(ridge, -2 * common))
        scatter = scatter if dual else scatter.penalised(ridge)
    solution = WideRidgeFit(scatter, ridge, None) if dual else LeastSquaresFit(scatter, ridge)
    solution.units = units
    with np.errstate(over="ignore"):
        coef, level = units.of_coef(solution.coef), np.ldexp(solution.intercept, units.y)
    root = scatter.root if scatter.unpenalised is None else scatter.unpenalised
    effects = np.abs(solution.coef) * scaling.row_norms(root.T)[:, None]
    lost = (np.abs(coef) < 1e-310) & (effects > 1e-10 * np.sqrt(scatter.total_squares()))
    if not (np.isfinite(coef).all() and np.isfinite(level).all()) or lost.any():
        scaling.raise_out_of_range("the coefficients")
    return solution


def _needs_units(scatter: Scatter, X: Array, y: Array) -> bool:
    sizes, d = np.asarray(scatter.sizes), X.shape[1]
    if not 1e-60 < scatter.count < 1e60:
        return True
    if sizes.min() > 1 / scaling.LARGE and sizes.max() < scaling.LARGE:
        return False
    return scaling.is_extreme(sizes[:d], X) or scaling.is_extreme(sizes[d:], y)
