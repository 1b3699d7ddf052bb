"""The compiled fit of `PoissonRegressor`, and what its summaries are made from."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammaln
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bootmix._core.arrays import Array, precision
from bootmix._core.blas import serial_blas
from bootmix._core.results import Summary
from bootmix._core.warning import warn
from bootmix._execution.rows import Rows
from bootmix._validation.arrays import (
    check_weights,
    numeric_array,
    refuse_masked_or_nat,
)
from bootmix._validation.estimators import validated
from bootmix.linear_model._fitting.data import (
    FLOATS,
    check_offsets,
    new_rows,
    regression_data,
    weighted_rows,
)
from bootmix.linear_model._fitting.likelihood.newton import warn_if_unsound
from bootmix.linear_model._fitting.likelihood.penalised import MOST_COEFFICIENTS, PenalisedPoisson
from bootmix.linear_model._fitting.sandwich import Residuals
from bootmix.linear_model._fitting.scaling import storage_type
from bootmix.linear_model._output.likelihood import LikelihoodMixin
from bootmix.linear_model._output.prediction import fused_predictor
from bootmix.linear_model._output.robust import predictor_and_rounding
from bootmix.linear_model._output.summary import SummaryNotes, likelihood_notes

SEPARATED = (
    "The counts show separation: X singles out rows whose y are all 0, so the likelihood has no "
    "maximum and some coefficients and standard errors mean nothing. Drop those rows, or add a "
    "penalty."
)
NO_OFFSET = "This model was fitted with an `offset`, so pass the `offset` of these rows too."


class PoissonFitting(LikelihoodMixin, BaseEstimator):  # type: ignore[misc]
    """It comes before scikit-learn's class among the bases of `PoissonRegressor`."""

    alpha: float

    def _summary(self, confidence_level: float) -> Summary:
        solution, notes = self._own_fit(), self._notes()
        footer = f"n = {solution.count:.10g}, log-likelihood {solution.log_likelihood:.6g}"
        notes.add("If y varies more than Poisson counts do, use `robust_summary`.", False)
        return self._table(np.inf, self._outputs(), confidence_level, footer, notes)

    def _outputs(self) -> list[str]:
        return ["y"]

    def _penalty_remedy(self) -> str | None:
        return "alpha=0" if self.alpha else None

    def _notes(self) -> SummaryNotes:
        solution = self._own_fit()
        strength = self.alpha * solution.count
        return likelihood_notes(
            solution,
            self.coef_,
            self.fit_intercept,
            strength,
            "alpha=0",
            "counts",
            self._least_norm,
        )

    def _log_means(self, X: Any, offset: Any) -> Array:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        refuse_masked_or_nat(X, "X")
        options = {"accept_sparse": ["csr", "csc", "coo"], "dtype": FLOATS}
        X = validated(self, X, reset=False, ensure_all_finite=False, **options)
        predictor = None if issparse(X) else fused_predictor(X, self.coef_, self.intercept_)
        if predictor is None:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            predictor = X @ self.coef_ + self.intercept_
        return predictor if offset is None else predictor + check_offsets(offset, len(predictor))

    def _needed_offsets(self, offset: Any, n: int) -> Array:
        if offset is None and self._has_offset:
            raise ValueError(NO_OFFSET)
        return check_offsets(0 if offset is None else offset, n)

    def _log_likelihoods(self, X: Any, y: Any, offset: Any = None) -> Array:
        X = new_rows(self, X)
        logs = X @ self.coef_.astype(float) + self.intercept_ + self._needed_offsets(offset, len(X))
        y = check_counts(y, len(X))
        return y * logs - np.exp(logs) - gammaln(y + 1)

    def _residuals(self, X: Any, y: Any, **extra: Any) -> Residuals:
        X = new_rows(self, X)
        logs, rounding = predictor_and_rounding(X, self.coef_, self.intercept_)
        # A row of weight zero may have any mean.
        means = np.exp(
            np.clip(logs[:, 0] + self._needed_offsets(extra["offset"], len(X)), -700, 700)
        )
        return Residuals(X, (check_counts(y, len(X)) - means)[:, None], means, rounding + 1e-11)

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        X, y = regression_data(self, X, y)
        n, d = X.shape
        start = self._start(d) if self.warm_start and hasattr(self, "coef_") else None
        problem = self._problem(X, y, check_weights(sample_weight, n), offset, start)
        with_errors = d < MOST_COEFFICIENTS or problem.precise or self._has_offset
        with serial_blas():
            outcome = problem.fit(with_errors)
        counts = weighted_rows(problem.rows.weights, problem.labels)[1][:, 0]
        if self.fit_intercept and not (counts[:64].any() or counts.any()):
            message = "Every y is 0, so the intercept has no finite estimate. Check y."
            warn(message, ConvergenceWarning)
        else:
            separation = SEPARATED if outcome.separated else None
            warn_if_unsound(
                outcome.method, outcome.n_iter, outcome.converged, separation, self.solver
            )
        table = outcome.table[0].astype(storage_type(X.dtype, outcome.table))
        self.coef_, self.intercept_ = table[:-1], table[-1] if self.fit_intercept else 0.0
        self.n_iter_ = outcome.n_iter
        if hasattr(self, "l1_ratio"):  # as scikit-learn does from 1.10 on
            self.solver_ = self.solver.replace("auto", "lbfgs")
            self.intercept_ = table.dtype.type(self.intercept_)
        self._keep(problem, outcome)

    def _problem(
        self, X: Array, y: Any, weights: Array | None, offset: Any, start: Array | None
    ) -> PenalisedPoisson:
        n, d = X.shape
        labels = check_counts(y, n)[:, None]
        if offset is not None:
            labels = np.column_stack([labels, check_offsets(offset, n)])
        strengths = np.full(d, float(self.alpha) * (n if weights is None else weights.sum()))
        model = Rows(X, weights), labels, 2, bool(self.fit_intercept), strengths, start
        eps, precise = precision(X.dtype).eps, self.solver == "newton-cholesky"
        return PenalisedPoisson(*model, self.tol, int(self.max_iter), eps, precise)

    def _problem_on(
        self, X: Array, y: Any, weights: Array | None, **extra: Any
    ) -> PenalisedPoisson:
        offset = self._needed_offsets(extra["offset"], len(X))
        return self._problem(X, y, weights, offset, self._start(X.shape[1]))

    def _start(self, d: int) -> Array:
        if self.coef_.shape != (d,):
            raise ValueError(
                f"`warm_start` needs X to have {len(self.coef_)} features, not {d}. "
                "Set warm_start=False to fit other columns."
            )
        return np.append(self.coef_, self.intercept_).astype(np.float64)[None]


def check_counts(y: Any, n: int) -> Array:
    refuse_masked_or_nat(y, "y")
    y = numeric_array(y, "y")
    y = np.require(y if y.ndim == 1 else column_or_1d(y), np.float64, ["C", "A"])
    if len(y) != n or not np.isfinite(y).all():
        raise ValueError(
            f"y must be finite and of shape {(n,)}; its shape is {y.shape}. "
            "Pass a count for each row of X, and drop the rows where it is NaN or "
            "infinite."
        )
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are out of the valid range of the loss 'HalfPoissonLoss'. Counts "
            "must be non-negative."
        )
    return y
