"""Solve a reduced least-squares problem, and work out its uncertainty on demand."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import StoredPart
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.data import is_wide, weighted_rows
from bootmix.linear_model._fitting.scaling import CONDITION_LIMIT, PENALISED_LIMIT
from bootmix.linear_model._fitting.scatter import Scatter, graded_svd, reduce_rows


class LeastSquaresFit(StoredPart, kind="least squares"):
    """The coefficients of least norm, as (feature, target). `scatter` includes the `ridge` rows."""

    _stored = "scatter ridge rank penalised_squares coef intercept inverse_root spread units"

    units = scaling.Units()  # in which the problem is stated

    def __init__(self, scatter: Scatter, ridge: float = 0) -> None:
        self.scatter, self.ridge = scatter, ridge
        self.rank = d = scatter.root.shape[1]
        self.penalised_squares = scatter.leftover
        if scatter.regular or ridge or not self._solve_deficient():
            self.coef = solve_triangular(scatter.root[:d], scatter.rotated, check_finite=False)
        self.intercept = scatter.y_mean - scatter.x_mean @ self.coef

    def _solve_deficient(self) -> bool:
        """Solve the problem and return True, unless X plainly has full rank."""
        scatter = self.scatter
        m, d = scatter.root.shape
        size, noise = scatter.rounding_error()
        if m == d and not np.tril(scatter.root, -1).any():
            # The inverse's norm bounds the least singular value, for far less work than the SVD.
            inverse, failed = lapack.dtrtri(scatter.root / size)
            if not failed and np.abs(inverse).max() < 1e100 and np.linalg.norm(inverse) * noise < 1:
                return False
        if m < d and self._solve_wide(noise * size.max()):
            return True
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

    def _solve_wide(self, noise: float) -> bool:
        """Solve from X X' and return True, if the rows are far enough from collinear."""
        scatter, first = self.scatter, int(self.scatter.intercept)  # centring takes a dimension
        squares, axes = np.linalg.eigh(scatter.root @ scatter.root.T)
        squares, targets = squares[first:], axes.T @ scatter.rotated
        if not (len(squares) and squares[0] > max(squares[-1] / CONDITION_LIMIT, 4 * noise**2)):
            return False
        self.rank, self.inverse_root = len(squares), scatter.root.T @ (axes[:, first:] / squares)
        self.coef = self.inverse_root @ targets[first:]
        self.penalised_squares = scatter.leftover + np.square(targets[:first]).sum(axis=0)
        return True

    @cached_property
    @serial_blas()
    def inverse_root(self) -> Array:
        """L, with L L' the (pseudo-)inverse of X'X + ridge I."""
        return solve_triangular(self.scatter.root, np.eye(self.rank))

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
        kept = np.maximum(1 - shrunk, 0)
        return self.inverse_root @ axes * np.sqrt(kept), kept.sum()

    @serial_blas()
    def design_rank(self) -> int:
        """The rank of X itself, which a penalty hides."""
        scatter = self.scatter
        if not self.ridge:
            return self.rank
        if scatter.unpenalised is not None:
            return _rank_of(scatter, scatter.unpenalised)
        gram = scatter.root.T @ scatter.root
        return gram_rank(gram - self.ridge * np.eye(len(gram)), gram.diagonal())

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

    def __init__(self, scatter: Scatter, ridge: float) -> None:
        self.scatter, self.ridge, self.rank = scatter, ridge, scatter.root.shape[1]
        squares, self.axes = np.linalg.eigh(scatter.root @ scatter.root.T)
        squares[: scatter.intercept] = 0  # centring takes one dimension away
        # The rows of `lifted` are X' times each axis. The SVD finds them without cancellation.
        self.lifted: Array | None = None
        smallest = squares[scatter.intercept :].min(initial=np.inf)
        if squares[-1] > PENALISED_LIMIT * (ridge + smallest):
            self.axes, singular, right = graded_svd(scatter.root)
            squares, self.lifted = singular**2, singular[:, None] * right
        self.squares = np.maximum(squares, 0)
        self.shrink = (self.squares > 0) / (self.squares + ridge)
        targets = self.axes.T @ scatter.rotated
        self.coef = self._coefficients(targets)
        self.intercept = scatter.y_mean - scatter.x_mean @ self.coef
        self.penalised_squares = ridge / (self.squares + ridge) @ targets**2

    @serial_blas()
    def design_rank(self) -> int:
        return _rank_of(self.scatter, self.scatter.root)

    def _coefficients(self, targets: Array) -> Array:
        """Those that fit `targets`, which are measured along the axes."""
        root, dual = self.scatter.root, targets * self.shrink[:, None]
        coef = root.T @ (self.axes @ dual) if self.lifted is None else self.lifted.T @ dual
        # A column too small to show in X X' has the coefficient x' residuals / ridge.
        faint = np.einsum("ij,ij->j", root, root) < 1e-60 * self.ridge
        coef[faint] = root[:, faint].T @ self.axes / (self.squares + self.ridge) @ targets
        return coef

    @cached_property
    @serial_blas()
    def spread(self) -> tuple[Array, float]:
        return self._coefficients(np.eye(len(self.shrink))), float(self.squares @ self.shrink)


def _rank_of(scatter: Scatter, root: Array) -> int:
    unit = scaling.exponent(np.maximum(np.abs(root).max(axis=0), np.abs(scatter.x_mean)))
    scaled = replace(scatter, root=root).rescaled(-unit)
    size, noise = scaled.rounding_error()
    return int(np.sum(np.linalg.svdvals(scaled.root / size) > noise))


def gram_rank(gram: Array, squares: Array) -> int:
    """The rank of X from X'X, whose rounding errors are relative to its columns' `squares`."""
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    scaled, tolerance = gram / scale / scale[:, None], 1e-12
    if scaled.diagonal().max() <= tolerance:
        return 0
    return int(lapack.dpstrf(scaled, tol=tolerance)[2])


def least_squares(
    X: Array, y: Array, weights: Array | None, intercept: bool, ridge: float, dual: bool = True
) -> LeastSquaresFit:
    """Solve in the data's own units or, if they are extreme, in the `units` of the result.

    `dual` allows a `WideRidgeFit`.
    """
    y = y.reshape(len(y), -1)
    dual = dual and ridge > 0 and is_wide(X, weights)
    kind = WideRidgeFit if dual else LeastSquaresFit
    with suppress(scaling.RangeError):
        scatter = reduce_rows(X, y, weights, intercept, 0 if dual else ridge)
        if not _needs_units(scatter, X, y, 0 if dual else ridge):
            return kind(scatter, ridge)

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
    solution = kind(scatter, ridge)
    solution.units = units
    with np.errstate(over="ignore"):
        coef, level = units.of_coef(solution.coef), np.ldexp(solution.intercept, units.y)
    root = scatter.root if scatter.unpenalised is None else scatter.unpenalised
    effects = np.abs(solution.coef) * scaling.row_norms(root.T)[:, None]
    lost = (np.abs(coef) < 1e-310) & (effects > 1e-10 * np.sqrt(scatter.total_squares()))
    if not (np.isfinite(coef).all() and np.isfinite(level).all()) or lost.any():
        scaling.raise_out_of_range("the coefficients")
    return solution


def _needs_units(scatter: Scatter, X: Array, y: Array, ridge: float) -> bool:
    root = scatter.root if scatter.unpenalised is None else scatter.unpenalised
    level = np.sqrt(scatter.count)
    with np.errstate(over="ignore"):
        x_sizes = np.abs(root).max(axis=0)
        if scatter.unpenalised is None:  # the penalty is all that is left of a vanished column
            x_sizes[np.abs(x_sizes - np.sqrt(ridge)) < 1e-12 * x_sizes] = 0
        x_sizes += level * np.abs(scatter.x_mean)
        y_sizes = np.abs(scatter.rotated).max(axis=0) + np.sqrt(scatter.leftover)
        y_sizes += level * np.abs(scatter.y_mean)
    extreme_weights = not 1e-60 < scatter.count < 1e60
    return scaling.is_extreme(x_sizes, X) or scaling.is_extreme(y_sizes, y) or extreme_weights
