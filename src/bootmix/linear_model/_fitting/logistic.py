"""Fit a logistic or Poisson regression by penalised likelihood, with what its summary needs."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.data import weighted_rows
from bootmix.linear_model._fitting.newton import (
    Likelihood,
    LogisticLikelihood,
    Newton,
    NewtonResult,
)
from bootmix.linear_model._fitting.scatter import reduce_rows
from bootmix.linear_model._fitting.solution import LeastSquaresFit, gram_rank, least_squares

# Separation multiplies a coefficient's standard error by more than this, against the null fit.
DIVERGENT = 20


@dataclass(frozen=True)
class LogisticFit(StoredPart, kind="logistic fit"):
    """What the standard errors and the summary need. The defaults serve 0.1.0's pickles."""

    _stored = "errors log_likelihood n_parameters count rank identified divergent converged root"

    errors: Array  # (row of coef_, feature then intercept)
    log_likelihood: float
    n_parameters: float
    count: float
    rank: int
    identified: Array | None = None  # each feature, then the intercept
    divergent: Array | None = None  # under separation, which of `errors` mean nothing
    converged: bool = True
    root: Array | None = None  # for counts, R with covariance R R'; a row for each of `errors`


Outcome = tuple[Array, LogisticFit, NewtonResult]  # the array holds coefficients, shaped as errors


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
    keeps_root: ClassVar[bool] = False

    def fit(self) -> Outcome:
        rows = self.rows
        if rows.weights is None or 1e-60 < rows.weights.max() < 1e60:
            try:
                newton, optimum = self._solve(rows, np.diag(self.strengths), self.start)
            except scaling.RangeError:
                pass
            else:
                sizes = np.sqrt(optimum.last.curvature.diagonal()[: rows.d])
                if not scaling.is_extreme(sizes + np.abs(newton.likelihood.origin), rows.X):
                    return self._finish(newton, optimum)
        return self._fit_rescaled()

    def _fit_rescaled(self) -> Outcome:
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
        table, fit, optimum = scaled._finish(*scaled._solve(rows, np.diag(strengths), start))
        with np.errstate(over="ignore"):
            table, errors = np.ldexp(table, -units), np.ldexp(fit.errors, -units - shift)
            log_likelihood = float(np.ldexp(fit.log_likelihood, 2 * shift))
        if not np.isfinite(table).all():
            scaling.raise_out_of_range("the coefficients")
        count = self.rows.n if self.rows.weights is None else float(self.rows.weights.sum())
        fit = replace(fit, errors=errors, log_likelihood=log_likelihood, count=count)
        if fit.root is not None:
            fit = replace(fit, root=np.ldexp(fit.root, -units[:, None] - shift))
        if self.strengths.any():  # small columns then stayed small, and the Hessian hides them
            design = least_squares(X, np.zeros(len(X)), weights, self.intercept, 0)
            fit = replace(fit, rank=design.rank)
        return table, fit, optimum

    @property
    def contrasts(self) -> Array:
        """The matrix that takes logits against the first class to the rows of coef_."""
        k = self.n_classes
        return np.ones((1, 1)) if k == 2 else (np.eye(k) - 1 / k)[:, 1:]

    def _likelihood(self, rows: Rows) -> Likelihood:
        return LogisticLikelihood(rows, self.labels, self.n_classes, self.intercept)

    def _solve(
        self, rows: Rows, penalty: Array, start: Array | None
    ) -> tuple[Newton, NewtonResult]:
        likelihood = self._likelihood(rows)
        penalty = np.kron(self.contrasts.T @ self.contrasts, np.pad(penalty, (0, 1)))
        newton = Newton(likelihood, penalty[likelihood.free][:, likelihood.free])
        if start is not None:
            start = np.c_[start[:, :-1], start @ np.append(likelihood.origin, 1)]
            start = start.ravel()[likelihood.free]
        return newton, newton.solve(start, self.tol, self.max_iter)

    def _finish(self, newton: Newton, optimum: NewtonResult) -> Outcome:
        rows, start, d = self.rows, self.start, self.rows.d
        axes, mean, rank, known = None, np.zeros(d), d, np.ones(d + 1, bool)
        if optimum.last.inverse.near_singular:
            # The Hessian squares the condition of X. Orthonormal columns with the same span keep
            # every real direction, and of equal fits they give that of least norm.
            scatter = reduce_rows(rows.X, np.zeros(rows.n), rows.weights, self.intercept)
            design = LeastSquaresFit(replace(scatter, resolution=self.resolution))
            known = design.identified()
            if rank := design.rank:
                axes, mean, root = design.inverse_root, scatter.x_mean, scatter.root
                if start is not None:
                    slopes = start[:, :-1] @ root.T @ (root @ axes)
                    start = np.c_[slopes, start @ np.append(mean, 1)]
                whitened = Rows((rows.X - mean) @ axes, rows.weights)
                newton, optimum = self._solve(whitened, axes.T * self.strengths @ axes, start)
        elif self.strengths.any():
            gram = optimum.last.curvature[: d + self.intercept, : d + self.intercept]
            rank = max(gram_rank(gram, gram.diagonal()) - self.intercept, 0)
        likelihood, last = newton.likelihood, optimum.last

        def to_table(vectors: Array) -> Array:
            tables = np.array([likelihood.table(v) for v in vectors]).reshape(-1, *likelihood.shape)
            coef, level = tables[..., :-1], tables[..., -1] - tables[..., :-1] @ likelihood.origin
            coef = coef if axes is None else coef @ axes.T
            return self.contrasts @ np.dstack([coef, level - coef @ mean])

        table = to_table(optimum.theta[None])[0]

        def errors_from(root: Array) -> Array:
            entries = to_table(root.T).reshape(-1, table.size).T
            return scaling.row_norms(entries).reshape(table.shape)

        root, divergent = last.inverse.root, None
        errors = errors_from(root)
        if optimum.separated:
            null_root = newton.at(likelihood.null()[0]).inverse.root
            at_null = errors_from(null_root)
            divergent = errors > DIVERGENT * at_null
            # A direction whose curvature has vanished altogether is missing from the errors.
            if root.shape[1] < len(root):
                kept, turn = np.linalg.eigh(null_root.T @ last.hessian @ null_root)
                divergent |= errors_from(null_root @ turn * (kept < 1e-9)) > 1e-5 * at_null
        slope = last.gradient - newton.penalty @ last.theta
        loss = float(last.loss + slope @ (optimum.theta - last.theta)) + likelihood.constant
        n_parameters = root.shape[1] - float(np.sum(root * (newton.penalty @ root)))
        fit = LogisticFit(
            errors, -loss, n_parameters, likelihood.count, rank, known, divergent, optimum.converged
        )
        if self.keeps_root:
            fit = replace(fit, root=to_table(root.T)[:, 0].T)
        return table, fit, optimum
