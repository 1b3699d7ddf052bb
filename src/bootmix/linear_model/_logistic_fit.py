"""Fit a logistic regression by penalised likelihood, and work out what its summary needs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.linear_model._data import weighted_rows
from bootmix.linear_model._newton import Likelihood, Newton, Optimum
from bootmix.linear_model._rank import gram_rank, identified
from bootmix.linear_model._scatter import reduce_rows
from bootmix.linear_model._solution import Solution, least_squares
from bootmix.linear_model._units import (
    RangeError,
    column_exponents,
    divided,
    exponent,
    is_extreme,
    raise_out_of_range,
    row_norms,
)

# Separation multiplies a coefficient's standard error by more than this, against a fit of zeros.
DIVERGENT = 20


class Fit(NamedTuple):
    """Tables are (row of coef_, feature then intercept)."""

    table: Array
    errors: Array
    log_likelihood: float
    n_parameters: float
    rank: int
    identified: Array
    divergent: Array | None  # under separation, the table's entries that have no finite estimate
    optimum: Optimum


@dataclass(frozen=True)
class Problem:
    rows: Rows
    labels: Array
    n_classes: int
    intercept: bool
    strengths: Array  # of the penalty on each column
    start: Array | None  # the logits against the first class: coefficients, then the intercept
    tol: float
    max_iter: int
    resolution: float  # the relative rounding error of the user's X

    def fit(self) -> Fit:
        rows = self.rows
        if rows.weights is None or 1e-60 < rows.weights.max() < 1e60:
            try:
                newton, optimum = self._solve(rows, np.diag(self.strengths), self.start)
            except RangeError:
                pass
            else:
                sizes = np.sqrt(optimum.last.curvature.diagonal()[: rows.d])
                if not is_extreme(sizes + np.abs(newton.likelihood.origin), rows.X):
                    return self._finish(newton, optimum)
        return self._fit_rescaled()

    def _fit_rescaled(self) -> Fit:
        weights, X, labels = weighted_rows(self.rows.weights, self.rows.X, self.labels)
        heavy = 0 if weights is None else int(exponent(weights.max())) // 2
        units = column_exponents(X, "X")
        if self.strengths.any():  # a small column's penalty grows as the column does
            units = np.maximum(units, exponent(self.strengths) // 2 - heavy)
        rows = Rows(divided(X, units), None if weights is None else np.ldexp(weights, -2 * heavy))
        strengths, units = np.ldexp(self.strengths, -2 * (units + heavy)), np.append(units, 0)
        with np.errstate(over="ignore"):
            start = None if self.start is None else np.ldexp(self.start, units)
        scaled = replace(self, rows=rows, labels=labels, strengths=strengths, start=start)
        fit = scaled._finish(*scaled._solve(rows, np.diag(strengths), start))
        with np.errstate(over="ignore"):
            fit = fit._replace(
                table=np.ldexp(fit.table, -units),
                errors=np.ldexp(fit.errors, -units - heavy),
                log_likelihood=float(np.ldexp(fit.log_likelihood, 2 * heavy)),
            )
        if not np.isfinite(fit.table).all():
            raise_out_of_range("the coefficients")
        if self.strengths.any():  # so small columns stayed small, and the Hessian hides them
            design = least_squares(X, np.zeros(len(X)), weights, self.intercept, 0)
            fit = fit._replace(rank=design.rank)
        return fit

    @property
    def contrasts(self) -> Array:
        """From logits against the first class, to the rows of coef_."""
        k = self.n_classes
        return np.ones((1, 1)) if k == 2 else (np.eye(k) - 1 / k)[:, 1:]

    def _solve(self, rows: Rows, penalty: Array, start: Array | None) -> tuple[Newton, Optimum]:
        likelihood = Likelihood(rows, self.labels, self.n_classes, self.intercept)
        penalty = np.kron(self.contrasts.T @ self.contrasts, np.pad(penalty, (0, 1)))
        newton = Newton(likelihood, penalty[likelihood.free][:, likelihood.free])
        if start is not None:
            start = np.c_[start[:, :-1], start @ np.append(likelihood.origin, 1)]
            start = start.ravel()[likelihood.free]
        return newton, newton.solve(start, self.tol, self.max_iter)

    def _finish(self, newton: Newton, optimum: Optimum) -> Fit:
        rows, start, d = self.rows, self.start, self.rows.d
        axes, mean, rank, known = None, np.zeros(d), d, np.ones(d + 1, bool)
        if optimum.last.inverse[1]:
            # The Hessian squares the condition of X. Orthonormal columns with the same span keep
            # every real direction, and of equal fits they give that of least norm.
            scatter = reduce_rows(rows.X, np.zeros(rows.n), rows.weights, self.intercept)
            design = Solution(replace(scatter, resolution=self.resolution))
            known = identified(design.scatter, design.rank)
            if rank := design.rank:
                axes, mean, root = design.inverse_root, scatter.x_mean, scatter.root
                if start is not None:
                    start = np.c_[
                        start[:, :-1] @ root.T @ (root @ axes), start @ np.append(mean, 1)
                    ]
                whitened = Rows((rows.X - mean) @ axes, rows.weights)
                newton, optimum = self._solve(whitened, axes.T * self.strengths @ axes, start)
        elif self.strengths.any():
            gram = optimum.last.curvature[: d + self.intercept, : d + self.intercept]
            rank = max(gram_rank(gram, gram.diagonal()) - self.intercept, 0)
        likelihood, last = newton.likelihood, optimum.last

        def reported(vectors: Array) -> Array:
            tables = np.array([likelihood.table(v) for v in vectors]).reshape(-1, *likelihood.shape)
            coef, level = tables[..., :-1], tables[..., -1] - tables[..., :-1] @ likelihood.origin
            coef = coef if axes is None else coef @ axes.T
            return self.contrasts @ np.dstack([coef, level - coef @ mean])

        table = reported(optimum.theta[None])[0]

        def errors_from(root: Array) -> Array:
            return row_norms(reported(root.T).reshape(-1, table.size).T).reshape(table.shape)

        root, divergent = last.inverse[0], None
        errors = errors_from(root)
        if optimum.separated:
            at_zero = errors_from(newton.at(0 * optimum.theta).inverse[0])
            # A direction whose curvature has vanished altogether is missing from the errors.
            divergent = (errors > DIVERGENT * at_zero) | (root.shape[1] < len(root))
        slope = last.gradient - newton.penalty @ last.theta
        return Fit(
            table,
            errors,
            -float(last.loss + slope @ (optimum.theta - last.theta)),
            root.shape[1] - float(np.sum(root * (newton.penalty @ root))),
            rank,
            known,
            divergent,
            optimum,
        )
