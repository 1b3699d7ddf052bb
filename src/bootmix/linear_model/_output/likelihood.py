"""What `LogisticRegression` and `PoissonRegressor` report, and where its Hessian comes from."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array, precision
from bootmix._core.blas import serial_blas
from bootmix._core.results import Summary
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights
from bootmix.linear_model._fitting.data import new_rows
from bootmix.linear_model._fitting.likelihood.fit import LogisticFit, PendingFit
from bootmix.linear_model._fitting.likelihood.penalised import (
    MOST_COEFFICIENTS,
    Outcome,
    PenalisedLogistic,
)
from bootmix.linear_model._output.robust import RobustMixin

DATA_OF_THE_FIT = "the X and y of the fit, with any `sample_weight` and `offset` that it had"


class LikelihoodMixin(RobustMixin):
    """For an estimator that keeps its standard errors only if it has few coefficients."""

    _stored = "solution totals"

    engine_: str
    engine_reason_: str | None
    verbose: Any
    _solution: LogisticFit | PendingFit | None
    # Without a `_solution`, a compiled fit keeps its count, log-likelihood and convergence.
    _totals: tuple[float, float, bool] | None = None
    _least_norm = True  # whether collinear columns have the coefficients of least norm

    @property
    def log_likelihood_(self) -> float:
        """The log-likelihood of the training data, without the penalty.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> print(round(model.log_likelihood_, 1))
        -4.5
        """
        return self._totals[1] if self._totals else self._own_fit().log_likelihood

    def bic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the Bayesian information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus log(n) for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. A model of over 512 coefficients takes only the data of its fit.
        y : array_like of shape (n_samples,)
            Their classes or counts.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> round(model.bic(X, y), 1)
        13.2
        """
        return self._criterion(True, X, y, sample_weight)

    def aic(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Akaike's information criterion on these rows. Lower is better.

        It is -2 times the log-likelihood of the fitted model, plus 2 for each parameter.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows. A model of over 512 coefficients takes only the data of its fit.
        y : array_like of shape (n_samples,)
            Their classes or counts.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
        >>> model = LogisticRegression(C=float("inf")).fit(X, y)
        >>> round(model.aic(X, y), 1)
        13.0
        """
        return self._criterion(False, X, y, sample_weight)

    def _problem_on(
        self, X: Array, y: Any, weights: Array | None, **extra: Any
    ) -> PenalisedLogistic:
        """The problem that these settings pose on this data, starting from the coefficients."""
        raise NotImplementedError

    def _why_not_compiled(self, X: Any, rules: dict[str, check.Rule]) -> str | None:
        if issparse(X):
            return "X is sparse, which only scikit-learn's solvers take."
        if name := check.first_unmet(self, rules):
            value = getattr(self, name, None)
            return f"The setting {name}={value!r} runs only on scikit-learn's solvers."
        return None

    def _keep(self, problem: PenalisedLogistic, outcome: Outcome) -> None:
        self._solution, self.engine_, self.engine_reason_ = outcome.fit, "compiled", None
        if outcome.fit is None:
            weights = problem.rows.weights
            count = problem.rows.n if weights is None else float(weights.sum())
            self._totals = count, float(outcome.log_likelihood), bool(outcome.converged)
        if self.verbose:
            print(f"{outcome.method} took {outcome.n_iter} iterations.")

    def _own_fit(self) -> Any:
        if self._totals:
            raise AttributeError(
                f"A model of over {MOST_COEFFICIENTS} coefficients computes its Hessian only when "
                f"it is asked. Call summary(X=..., y=...) with {DATA_OF_THE_FIT}, or fit with "
                "solver='newton-cholesky'."
            )
        fit = super()._own_fit()
        return fit.result() if isinstance(fit, PendingFit) else fit

    def _criterion(self, bayesian: bool, X: Any, y: Any, sample_weight: Any, **extra: Any) -> float:
        log_likelihood, n = self._log_likelihood_on(X, y, sample_weight, **extra)
        model = self._with_errors(X, y, sample_weight, **extra) if self._totals else self
        return float(-2 * log_likelihood + model._n_parameters() * (np.log(n) if bayesian else 2))

    def _robust(
        self, X: Any, y: Any, groups: Any, kind: Any, sample_weight: Any, level: float, **extra: Any
    ) -> Summary:
        model = self._with_errors(X, y, sample_weight, **extra) if self._totals else self
        return RobustMixin._robust(model, X, y, groups, kind, sample_weight, level, **extra)

    def _with_errors(self, X: Any, y: Any, sample_weight: Any, **extra: Any) -> Self:
        """This model or, if it lacks standard errors, a copy that has them from this data."""
        check_is_fitted(self)
        if X is None and y is None and all(v is None for v in (sample_weight, *extra.values())):
            return self
        if X is None or y is None:
            raise ValueError(f"`summary` needs both X and y, or no data. Pass {DATA_OF_THE_FIT}.")
        rows = new_rows(self, X)
        problem = self._problem_on(rows, y, check_weights(sample_weight, len(rows)), **extra)
        self._check_data(problem, X, y, **extra)
        if not self._totals:
            return self
        # Without a penalty, only the steps that follow can show whether there is separation.
        problem = replace(problem, max_iter=0 if problem.strengths.any() else 100)
        with serial_blas():
            fit = problem.by_newton()
        model, (_, log_likelihood, converged) = copy(self), self._totals
        model._solution = replace(fit, log_likelihood=log_likelihood, converged=converged)
        model._totals, model._least_norm = None, False
        return model

    def _check_data(self, problem: PenalisedLogistic, X: Any, y: Any, **extra: Any) -> None:
        """Other rows, responses, weights or offsets would give another log-likelihood."""
        count = self._totals[0] if self._totals else self._own_fit().count
        found, weight = self._log_likelihood_on(X, y, problem.rows.weights, **extra)
        expected = self.log_likelihood_
        # The coefficients have been rounded, and the fit's loss has terms as large as the counts.
        typical = problem.labels[:, 0].mean() if problem.labels.ndim > 1 else 0.0
        size = abs(expected) + count * (1e-3 + typical)
        eps = precision(self.coef_.dtype).eps
        allowed = size * (
            max(20 * eps, 2e-8) + (4 * eps * float(np.abs(self.intercept_).max())) ** 2
        )
        if not (np.isclose(weight, count, 1e-6, 0) and abs(found - expected) <= allowed):
            raise ValueError(
                f"These are not the data of the fit: they have n = {weight:.10g} and the "
                f"log-likelihood {found:.10g}, and the fit had {count:.10g} and {expected:.10g}. "
                f"Pass {DATA_OF_THE_FIT}."
            )
