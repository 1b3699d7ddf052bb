"""`PoissonRegressor`."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import gammaln, kl_div, logsumexp
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bootmix._core.arrays import Array, precision
from bootmix._core.blas import serial_blas
from bootmix._core.results import Summary
from bootmix._core.warning import warn
from bootmix._execution.rows import Rows
from bootmix._validation import settings as check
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
from bootmix.linear_model._output.prediction import fused_predictor, row_deviations
from bootmix.linear_model._output.robust import predictor_and_rounding
from bootmix.linear_model._output.summary import SummaryNotes, likelihood_notes

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
SUPPORTED = {
    "alpha": check.NON_NEGATIVE,
    "solver": check.one_of("lbfgs", "newton-cholesky"),
    "tol": check.POSITIVE,
    "max_iter": check.integer(1),
    "fit_intercept": check.BOOLEAN,
    "warm_start": check.BOOLEAN,
    "verbose": check.VERBOSITY,
}
SEPARATED = (
    "The counts show separation: X singles out rows whose y are all 0, so the likelihood has no "
    "maximum and some coefficients and standard errors mean nothing. Drop those rows, or add a "
    "penalty."
)
NO_OFFSET = "This model was fitted with an `offset`, so pass the `offset` of these rows too."


class PoissonRegressor(LikelihoodMixin, linear_model.PoissonRegressor):  # type: ignore[misc]
    """Poisson regression with standard errors. A drop-in for scikit-learn's.

    It adds `coef_stderr_`, `intercept_stderr_`, `log_likelihood_`, `bic`, `aic`, `summary`,
    `robust_summary`, `predict(X, return_std=True)`, and an `offset` for exposure.

    Standard errors come from the inverse Hessian of the penalised loss, so ``alpha=0`` gives the
    classical ones, and is needed for tests and intervals. They take the variance of y to be its
    mean, which `robust_summary` does not. Weights count as rows. A model of over 512 coefficients
    gives its errors through ``summary(X=X, y=y)``.

    Attributes
    ----------
    engine_ : str
        "compiled", or "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which it was left to scikit-learn.

    Warns
    -----
    sklearn.exceptions.ConvergenceWarning
        If it has not converged, or the likelihood has no maximum because some counts are all zero.

    Examples
    --------
    >>> import numpy as np
    >>> from bootmix.linear_model import PoissonRegressor
    >>> X, claims, years = [[0], [0], [1], [1]], [2, 6, 3, 5], [1, 3, 1, 1]
    >>> model = PoissonRegressor(alpha=0).fit(X, claims, offset=np.log(years))
    >>> print(np.exp(model.coef_).round(3), model.coef_stderr_.round(3))
    [2.] [0.5]
    """

    _stored = "solution totals has_offset"

    alpha: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit by penalised maximum likelihood. `offset` is the log of each row's exposure."""
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        self._solution, self._totals, self._has_offset = None, None, offset is not None
        if not (reason := self._why_not_compiled(X, SUPPORTED)):
            self._fit(X, y, sample_weight, offset)
            return self
        if offset is None:
            super().fit(X, y, sample_weight)
        else:
            self._fit_rates(X, y, sample_weight, offset)
        self.engine_, self.engine_reason_ = "python", reason
        return self

    def predict(
        self, X: Any, return_std: bool = False, *, include_noise: bool = True, offset: Any = None
    ) -> Any:
        """The expected counts. Without an `offset`, they are those for one unit of exposure.

        `return_std` adds the standard deviation of a new Poisson count or, without
        `include_noise`, that of the expected count alone, by the delta method.
        """
        means = self._log_means(X, offset)
        np.exp(means, out=means)
        if not return_std:
            return means
        root = self._own_fit().root
        std = means * row_deviations(new_rows(self, X), lambda rows: rows @ root[:-1] + root[-1])
        return means, np.hypot(std, np.sqrt(means)) if include_noise else std

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the deviance that X explains. The null model keeps the `offset`."""
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        if offset is None:
            score = super().score(X, y, sample_weight)
            if getattr(self, "_has_offset", False):
                warn(f"{NO_OFFSET} This score takes every exposure to be 1.", UserWarning)
            return score
        fitted = self._log_means(X, offset)
        n, weights = len(fitted), check_weights(sample_weight, len(fitted))
        weights, y, fitted, offset = weighted_rows(
            weights, _counts(y, n), fitted, check_offsets(offset, n)
        )
        weights = np.ones(len(y)) if weights is None else weights
        null = weights @ y * np.exp(offset - logsumexp(offset, b=weights))
        return float(1 - weights @ kl_div(y, np.exp(fitted)) / (weights @ kl_div(y, null)))

    @property
    def coef_stderr_(self) -> Array:
        return self._own_fit().errors[0, :-1]

    @property
    def intercept_stderr_(self) -> float:
        return self._own_fit().errors[0, -1]

    def bic(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus log(n) for each parameter."""
        return self._criterion(True, X, y, sample_weight, offset=offset)

    def aic(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """-2 log-likelihood of the fitted model on (X, y), plus 2 for each parameter."""
        return self._criterion(False, X, y, sample_weight, offset=offset)

    def summary(
        self,
        confidence_level: float = 0.95,
        *,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Summary:
        """A printable table of the coefficients, with Wald tests and intervals.

        Those are NaN under a penalty, the default one included, and for a term that is not
        identified or that separation sends to infinity. The footer says why.

        Parameters
        ----------
        confidence_level : float, default 0.95
            That of the intervals.
        X, y, sample_weight, offset : array_like, optional
            The data of the fit. A model of over 512 coefficients needs them for its Hessian.

        Returns
        -------
        bootmix.Summary
            It prints, and has `to_frame`.

        Raises
        ------
        ValueError
            If the data are not those of the fit.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
        >>> PoissonRegressor().fit(X, y).summary(X=X, y=y).terms
        ['intercept', 'x0']
        """
        return self._with_errors(X, y, sample_weight, offset=offset)._summary(confidence_level)

    def _summary(self, confidence_level: float) -> Summary:
        solution, notes = self._own_fit(), self._notes()
        footer = f"n = {solution.count:.10g}, log-likelihood {solution.log_likelihood:.6g}"
        notes.add("If y varies more than Poisson counts do, use `robust_summary`.", False)
        return self._table(np.inf, self._outputs(), confidence_level, footer, notes)

    def robust_summary(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        cov_type: str | None = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        confidence_level: float = 0.95,
    ) -> Summary:
        """A table like `summary`'s, with errors that allow for overdispersion or for clusters.

        The arguments are those of `LinearRegression.robust_summary`, and the `offset` of the fit.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [0], [1], [1], [1]], [0, 1, 8, 2, 20, 5]
        >>> table = PoissonRegressor(alpha=0).fit(X, y).robust_summary(X, y)
        >>> print(table.footer)
        n = 6, HC3 standard errors
        """
        return self._robust(X, y, groups, cov_type, sample_weight, confidence_level, offset=offset)

    @cached_property
    def _base_loss(self) -> Any:
        """What scikit-learn's `score` reads. As a cache, it stays out of pickles."""
        check_is_fitted(self)
        return self._get_loss()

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
        y = _counts(y, len(X))
        return y * logs - np.exp(logs) - gammaln(y + 1)

    def _residuals(self, X: Any, y: Any, **extra: Any) -> Residuals:
        X = new_rows(self, X)
        logs, rounding = predictor_and_rounding(X, self.coef_, self.intercept_)
        # A row of weight zero may have any mean.
        means = np.exp(
            np.clip(logs[:, 0] + self._needed_offsets(extra["offset"], len(X)), -700, 700)
        )
        return Residuals(X, (_counts(y, len(X)) - means)[:, None], means, rounding + 1e-11)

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
        self._keep(problem, outcome)

    def _problem(
        self, X: Array, y: Any, weights: Array | None, offset: Any, start: Array | None
    ) -> PenalisedPoisson:
        n, d = X.shape
        labels = _counts(y, n)[:, None]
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
            raise ValueError(f"`warm_start` needs X to have {len(self.coef_)} features, not {d}.")
        return np.append(self.coef_, self.intercept_).astype(np.float64)[None]

    def _fit_rates(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        """scikit-learn has no offset, but rates weighted by their exposures have the same fit."""
        check.check_settings(self, SUPPORTED)
        n = check_array(X, accept_sparse=True, input_name="X").shape[0]
        weights, exposures = check_weights(sample_weight, n), np.exp(check_offsets(offset, n))
        weights = np.ones(n) if weights is None else weights
        other = copy(self)
        other.alpha = self.alpha * weights.sum() / (weights @ exposures)
        linear_model.PoissonRegressor.fit(other, X, _counts(y, n) / exposures, weights * exposures)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(other), alpha=self.alpha)


def _counts(y: Any, n: int) -> Array:
    refuse_masked_or_nat(y, "y")
    y = numeric_array(y, "y")
    y = np.require(y if y.ndim == 1 else column_or_1d(y), np.float64, ["C", "A"])
    if len(y) != n or not np.isfinite(y).all():
        raise ValueError(f"y must be finite and of shape {(n,)}; its shape is {y.shape}.")
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are out of the valid range of the loss 'HalfPoissonLoss'. Counts "
            "must be non-negative."
        )
    return y
