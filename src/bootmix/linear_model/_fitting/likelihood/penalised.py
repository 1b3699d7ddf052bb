"""Fit a logistic or Poisson regression by penalised likelihood, with the method that suits it.

L-BFGS does most of the work. A model with standard errors ends with a step of Newton's method, and
falls back on that method where the Hessian is near singular or the descent is slow.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.data import weighted_rows
from bootmix.linear_model._fitting.likelihood.descent import FIRST_STAGE, Descent, Goals
from bootmix.linear_model._fitting.likelihood.families import (
    Likelihood,
    LogisticLikelihood,
    PoissonLikelihood,
)
from bootmix.linear_model._fitting.likelihood.finish import (
    STEPS_PER_ITERATION,
    Curvature,
    design_rank,
    find_optimum,
)
from bootmix.linear_model._fitting.likelihood.fit import (
    Coordinates,
    LogisticFit,
    PendingFit,
    penalty_matrix,
)
from bootmix.linear_model._fitting.likelihood.newton import Newton, NewtonResult
from bootmix.linear_model._fitting.scatter import reduce_rows
from bootmix.linear_model._fitting.solution import LeastSquaresFit, least_squares

# Beyond this many coefficients, one Hessian would cost more than the rest of the fit.
MOST_COEFFICIENTS = 512
# Separation multiplies a coefficient's standard error by more than this, against the null fit.
DIVERGENT = 20
# After the first stage of a descent, this many steps count as an iteration. They cost about as much
# as one of scikit-learn's, and so a fit that it finishes within `max_iter` has room to finish here.
LATE_STEPS_PER_ITERATION = 4


class Outcome(NamedTuple):
    table: Array  # (row of coef_, feature then intercept)
    fit: LogisticFit | PendingFit | None
    log_likelihood: float
    n_iter: int
    converged: bool = True
    separated: bool = False

    @property
    def method(self) -> str:
        return "lbfgs" if self.fit is None else "Newton's method"


@dataclass(frozen=True)
class PenalisedLogistic:
    rows: Rows
    labels: Array
    n_classes: int
    intercept: bool
    strengths: Array  # of the penalty on each column
    start: Array | None  # the logits against the first class: coefficients, then the intercept
    tol: float
    max_iter: int
    resolution: float  # the relative rounding error of the user's X
    precise: bool = False  # whether to end with a float64 step of Newton's method at any cost
    descends: bool = True
    keeps_root: ClassVar[bool] = False

    def fit(self, with_errors: bool) -> Outcome:
        weights = self.rows.weights
        if weights is None or 1e-60 < weights.max() < 1e60:
            try:
                return self._fit_in_these_units(with_errors)
            except scaling.RangeError:
                pass
        return self._fit_rescaled(with_errors)

    def by_newton(self) -> LogisticFit:
        """What Newton's method alone finds from `start`."""
        fit = replace(self, descends=False).fit(with_errors=True).fit
        assert isinstance(fit, LogisticFit)
        return fit

    def _fit_in_these_units(self, with_errors: bool) -> Outcome:
        likelihood = self._likelihood(self.rows)
        if with_errors:
            likelihood.require_hessian()
        descent = Descent(likelihood, self.strengths, _from_origin(self.start, likelihood))
        if descent.is_extreme():
            raise scaling.RangeError
        if not with_errors:
            return self._descend(descent)
        start, n_iter = self.start, 0
        # A few iterations go furthest if they are all Newton's.
        if self.descends and self.max_iter >= STEPS_PER_ITERATION and not likelihood.is_degenerate:
            optimum = find_optimum(descent, self.tol, self.max_iter, self.precise)
            coordinates = Coordinates(likelihood.origin, likelihood.free)
            if optimum.hessian is not None:
                log_likelihood = -float(optimum.loss + likelihood.constant)
                parts = optimum.hessian, optimum.single, coordinates, self.strengths, log_likelihood
                fit = PendingFit(Curvature(*parts, likelihood.count, self.keeps_root).fit)
                table = coordinates.tables(optimum.theta[None])[0]
                return Outcome(table, fit, log_likelihood, optimum.n_iter)
            if self.strengths.any():  # separation shows only in the whole course of the steps
                start, n_iter = likelihood.table(optimum.theta), optimum.n_iter
                start[:, -1] -= start[:, :-1] @ likelihood.origin
        outcome = self._by_newton(start)
        return outcome._replace(n_iter=max(n_iter, outcome.n_iter))

    def _descend(self, descent: Descent) -> Outcome:
        """Go beyond scikit-learn's test of the gradient, and add one that no units can fool."""
        likelihood, tol = descent.likelihood, self.tol
        # At the same largest entry, a gradient with more entries leaves more to gain.
        shift = tol * max(30, (likelihood.shape[0] * len(likelihood.free) / 500) ** 0.5)
        decrement, slope = likelihood.information * shift**2, likelihood.count * tol
        if not self.strengths.any():  # tests need the optimum to a small part of a standard error
            decrement = min(decrement, likelihood.information / self.rows.n * tol / 10)
        early = min(self.max_iter, FIRST_STAGE)
        max_steps = early + LATE_STEPS_PER_ITERATION * (self.max_iter - early)
        found = descent.run(Goals(decrement, slope=slope / 4), max_steps)
        n_iter = min(found.n_steps, early - (early - found.n_steps) // LATE_STEPS_PER_ITERATION)
        rounding = max(descent.rounding, likelihood.resolution * found.loss)
        converged = found.slope <= slope or found.decrement <= max(decrement / 1000, rounding)
        theta = found.table.ravel()[likelihood.free]
        table = Coordinates(likelihood.origin, likelihood.free).tables(theta[None])[0]
        return Outcome(table, None, -(found.loss + likelihood.constant), n_iter, converged)

    def _fit_rescaled(self, with_errors: bool) -> Outcome:
        weights, X, labels = weighted_rows(self.rows.weights, self.rows.X, self.labels)
        shift = 0 if weights is None else int(scaling.exponent(weights.max())) // 2
        units = scaling.column_exponents(X, "X")
        if self.strengths.any():  # a small column's penalty grows as the column does
            units = np.maximum(units, scaling.exponent(self.strengths) // 2 - shift)
        weights_near_one = None if weights is None else np.ldexp(weights, -2 * shift)
        rows = Rows(scaling.divided(X, units), weights_near_one)
        strengths, units = np.ldexp(self.strengths, -2 * (units + shift)), np.append(units, 0)
        with np.errstate(over="ignore"):
            start = None if self.start is None else np.ldexp(self.start, units)
        scaled = replace(self, rows=rows, labels=labels, strengths=strengths, start=start)
        if with_errors:
            outcome = scaled._by_newton(start)
        else:
            likelihood = scaled._likelihood(rows)
            outcome = scaled._descend(
                Descent(likelihood, strengths, _from_origin(start, likelihood))
            )
        with np.errstate(over="ignore"):
            table = np.ldexp(outcome.table, -units)
            log_likelihood = float(np.ldexp(outcome.log_likelihood, 2 * shift))
        if not np.isfinite(table).all():
            scaling.raise_out_of_range("the coefficients")
        if isinstance(fit := outcome.fit, LogisticFit):
            with np.errstate(over="ignore"):
                errors = np.ldexp(fit.errors, -units - shift)
            count = self.rows.n if self.rows.weights is None else float(self.rows.weights.sum())
            fit = replace(fit, errors=errors, log_likelihood=log_likelihood, count=count)
            if fit.root is not None:
                fit = replace(fit, root=np.ldexp(fit.root, -units[:, None] - shift))
            if self.strengths.any():  # small columns then stayed small, and the Hessian hides them
                design = least_squares(X, np.zeros(len(X)), weights, self.intercept, 0)
                fit = replace(fit, rank=design.rank)
        return outcome._replace(table=table, fit=fit, log_likelihood=log_likelihood)

    def _likelihood(self, rows: Rows) -> Likelihood:
        return LogisticLikelihood(rows, self.labels, self.n_classes, self.intercept)

    def _solve(
        self, rows: Rows, penalty: Array, start: Array | None
    ) -> tuple[Newton, NewtonResult]:
        likelihood = self._likelihood(rows)
        newton = Newton(likelihood, penalty_matrix(penalty, likelihood.free))
        if (table := _from_origin(start, likelihood)) is not None:
            start = table.ravel()[likelihood.free]
        # The last Hessian gives the standard errors. On few rows another step costs nothing.
        n = rows.n if rows.weights is None else np.count_nonzero(rows.weights)
        return newton, newton.solve(start, self.tol * min(0.1, n / 1e6), self.max_iter)

    def _by_newton(self, start: Array | None) -> Outcome:
        rows, d = self.rows, self.rows.d
        newton, optimum = self._solve(rows, np.diag(self.strengths), start)
        axes, mean, rank, known = None, None, d, np.ones(d + 1, bool)
        if optimum.last.inverse.near_singular:
            # The Hessian squares the condition of X. Orthonormal columns with the same span keep
            # every real direction, and of equal fits they give that of least norm.
            scatter = reduce_rows(rows.X, np.zeros(rows.n), rows.weights, self.intercept)
            design = LeastSquaresFit(replace(scatter, resolution=self.resolution))
            known = design.identified()
            if rank := design.rank:
                axes, mean, root = design.inverse_root, scatter.x_mean, scatter.root
                if (start := self.start) is not None:
                    slopes = start[:, :-1] @ root.T @ (root @ axes)
                    start = np.c_[slopes, start @ np.append(mean, 1)]
                whitened = Rows((rows.X - mean) @ axes, rows.weights)
                newton, optimum = self._solve(whitened, axes.T * self.strengths @ axes, start)
        elif self.strengths.any():
            rank = design_rank(optimum.last.curvature, d, self.intercept)
        likelihood, last = newton.likelihood, optimum.last
        coordinates = Coordinates(likelihood.origin, likelihood.free, axes, mean)
        root, divergent = last.inverse.root, None
        errors = coordinates.errors(root)
        if optimum.separated:
            null_root = newton.at(likelihood.null()[0]).inverse.root
            at_null = coordinates.errors(null_root)
            divergent = errors > DIVERGENT * at_null
            # A direction whose curvature has vanished altogether is missing from the errors.
            if root.shape[1] < len(root):
                kept, turn = np.linalg.eigh(null_root.T @ last.hessian @ null_root)
                divergent |= coordinates.errors(null_root @ turn * (kept < 1e-9)) > 1e-5 * at_null
        slope = last.gradient - newton.penalty @ last.theta
        loss = float(last.loss + slope @ (optimum.theta - last.theta)) + likelihood.constant
        n_parameters = root.shape[1] - float(np.sum(root * (newton.penalty @ root)))
        fit = LogisticFit(
            errors, -loss, n_parameters, likelihood.count, rank, known, divergent, optimum.converged
        )
        if self.keeps_root:
            fit = replace(fit, root=coordinates.tables(root.T)[:, 0].T)
        table = coordinates.tables(optimum.theta[None])[0]
        return Outcome(table, fit, -loss, optimum.n_iter, optimum.converged, optimum.separated)


class PenalisedPoisson(PenalisedLogistic):
    """Like two classes, counts have one linear predictor, so `n_classes` is 2."""

    keeps_root = True

    def _likelihood(self, rows: Rows) -> Likelihood:
        return PoissonLikelihood(rows, self.labels, self.intercept)

    def _solve(
        self, rows: Rows, penalty: Array, start: Array | None
    ) -> tuple[Newton, NewtonResult]:
        newton, optimum = super()._solve(rows, penalty, start)
        if optimum.last.inverse.near_singular and not penalty.any():
            # Beside large counts, a mean that falls to zero is lost in the rounding of the Hessian
            # before its slow descent can show.
            at_null = newton.at(newton.likelihood.null()[0])
            optimum.separated |= not at_null.inverse.near_singular
        return newton, optimum


def _from_origin(start: Array | None, likelihood: Likelihood) -> Array | None:
    """The same predictors, for X measured from the likelihood's origin."""
    if start is None:
        return None
    table = np.array(start, order="C")
    table[:, -1] = start @ np.append(likelihood.origin, 1) if likelihood.intercept else 0
    return table
