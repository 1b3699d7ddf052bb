"""`PoissonRegressor`."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import kl_div, logsumexp
from sklearn import linear_model
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.results import Summary
from bootmix._core.warning import warn
from bootmix._validation import settings as check
from bootmix._validation.arrays import (
    check_weights,
    refuse_masked_or_nat,
)
from bootmix.linear_model._fitting.data import check_offsets, check_signs, new_rows, weighted_rows
from bootmix.linear_model._output.prediction import row_deviations
from bootmix.linear_model._poisson_fit import NO_OFFSET, PoissonFitting, check_counts
from bootmix.linear_model._versions import documents_installed_settings

# Other settings go to scikit-learn, which runs them or says what is wrong with them.
SUPPORTED = {
    "alpha": check.NON_NEGATIVE,
    "solver": check.one_of("auto", "lbfgs", "newton-cholesky"),
    "l1_ratio": check.optional(check.equal_to(0)),  # a setting from scikit-learn 1.10 on
    "tol": check.POSITIVE,
    "max_iter": check.integer(1),
    "fit_intercept": check.BOOLEAN,
    "warm_start": check.BOOLEAN,
    "verbose": check.VERBOSITY,
}


@documents_installed_settings
class PoissonRegressor(PoissonFitting, linear_model.PoissonRegressor):  # type: ignore[misc]
    """Poisson regression with standard errors. A drop-in for scikit-learn's.

    It adds standard errors, `log_likelihood_`, `bic`, `aic`, `summary`, `robust_summary`,
    ``predict(X, return_std=True)``, and an `offset` for exposure. A fit to a sparse X is left to
    scikit-learn, and keeps only the `offset`.

    Standard errors come from the inverse Hessian of the penalised loss, so ``alpha=0`` gives the
    classical ones, and is needed for tests and intervals. They take the variance of y to be its
    mean, which `robust_summary` does not. A model of over 512 coefficients gives its errors through
    ``summary(X=X, y=y)``.

    The settings are those of the installed scikit-learn. Version 1.10 adds `l1_ratio`, and its
    default solver is "auto".

    Parameters
    ----------
    alpha : float, default 1.0
        The penalty adds ``alpha * sum(coef ** 2)`` to the mean deviance of the rows.
    l1_ratio : float, default 0.0
        The share of the penalty that is L1 and not L2. Only scikit-learn's solvers apply it.
    fit_intercept : bool, default True
        Whether to fit an intercept, which is never penalised.
    solver : str, default "lbfgs"
        Both "lbfgs" and "newton-cholesky" are compiled. The second computes the standard errors
        during `fit` at any size. Any other solver is left to scikit-learn.
    max_iter : int, default 100
        The most iterations, as `n_iter_` counts them.
    tol : float, default 1e-4
        The tolerance at which the solver stops.
    warm_start : bool, default False
        Whether `fit` starts from the coefficients of the last fit.
    verbose : int, default 0
        If positive, a compiled fit prints its method and its number of iterations.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients of the log of the mean.
    intercept_ : float
        The intercept, which is 0 without `fit_intercept`.
    coef_stderr_ : ndarray of shape (n_features,)
        The standard errors of `coef_`.
    intercept_stderr_ : float
        The standard error of `intercept_`.
    log_likelihood_ : float
        The log-likelihood of the training data, without the penalty.
    n_iter_ : int
        The number of iterations. A compiled fit counts several steps of L-BFGS as one.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if the fit was left to scikit-learn.
    engine_reason_ : str or None
        The setting or the data for which the fit was left to scikit-learn.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit by penalised maximum likelihood.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The counts. They must not be negative, and need not be whole numbers.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        offset : float or array_like of shape (n_samples,), optional
            The log of each row's exposure, such as its time at risk. It is added to the linear
            predictor.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> PoissonRegressor(alpha=0).fit(X, y).coef_.round(2)
        array([0.69])
        """
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        self._solution, self._totals, self._has_offset = None, None, offset is not None
        if not (reason := self._why_not_compiled(X, SUPPORTED)):
            self._fit(X, y, sample_weight, offset)
            return self
        if offset is None:
            check_signs(sample_weight, takes_negative=True)
            super().fit(X, y, sample_weight)
        else:
            self._fit_rates(X, y, sample_weight, offset)
        self.engine_, self.engine_reason_ = "python", reason
        return self

    def predict(
        self, X: Any, return_std: bool = False, *, include_noise: bool = True, offset: Any = None
    ) -> Any:
        """Predict the expected counts, with a standard deviation if you ask for one.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return a standard deviation for each row too.
        include_noise : bool, default True
            If True, the standard deviation is that of a new Poisson count. If False, it is that of
            the expected count alone, by the delta method.
        offset : float or array_like of shape (n_samples,), optional
            The log of each row's exposure. By default the counts are for one unit of exposure.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            The standard deviations, only with `return_std`.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> PoissonRegressor(alpha=0).fit(X, y).predict([[0], [1]]).round(2)
        array([2., 4.])
        """
        means = self._log_means(X, offset)
        np.exp(means, out=means)
        if not return_std:
            return means
        root = self._own_fit().root
        std = means * row_deviations(new_rows(self, X), lambda rows: rows @ root[:-1] + root[-1])
        return means, np.hypot(std, np.sqrt(means)) if include_noise else std

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Compute D², the share of the deviance that X explains.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        y : array_like of shape (n_samples,)
            Their true counts.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.
        offset : float or array_like of shape (n_samples,), optional
            The log of each row's exposure. The null model keeps it too.

        Returns
        -------
        float
            D², which is 1 for perfect predictions and 0 for a model with only an intercept.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> print(round(PoissonRegressor(alpha=0).fit(X, y).score(X, y), 2))
        0.47
        """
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
            weights, check_counts(y, n), fitted, check_offsets(offset, n)
        )
        weights = np.ones(len(y)) if weights is None else weights
        null = weights @ y * np.exp(offset - logsumexp(offset, b=weights))
        return float(1 - weights @ kl_div(y, np.exp(fitted)) / (weights @ kl_div(y, null)))

    @property
    def coef_stderr_(self) -> Array:
        """The standard errors of `coef_`, if the variance of y equals its mean.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> PoissonRegressor(alpha=0).fit(X, y).coef_stderr_.round(2)
        array([0.61])
        """
        return self._own_fit().errors[0, :-1]

    @property
    def intercept_stderr_(self) -> float:
        """The standard error of `intercept_`, if the variance of y equals its mean.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> print(round(PoissonRegressor(alpha=0).fit(X, y).intercept_stderr_, 2))
        0.5
        """
        return self._own_fit().errors[0, -1]

    def bic(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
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
        offset : float or array_like of shape (n_samples,), optional
            The log of each row's exposure. It is required if the model was fitted with one.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> round(PoissonRegressor(alpha=0).fit(X, y).bic(X, y), 1)
        15.8
        """
        return self._criterion(True, X, y, sample_weight, offset=offset)

    def aic(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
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
        offset : float or array_like of shape (n_samples,), optional
            The log of each row's exposure. It is required if the model was fitted with one.

        Returns
        -------
        float
            The criterion.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> round(PoissonRegressor(alpha=0).fit(X, y).aic(X, y), 1)
        17.0
        """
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
        """Tabulate the coefficients, with Wald tests and intervals.

        Tests and intervals are NaN under a penalty, the default one included, and for a term that
        is not identified or that separation sends to infinity. The footer says why.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The confidence level of the intervals.
        X : array_like of shape (n_samples, n_features), optional
            The rows of the fit. A model of over 512 coefficients needs them to compute its Hessian.
        y : array_like of shape (n_samples,), optional
            The y of the fit, if you pass X.
        sample_weight : array_like of shape (n_samples,), optional
            The weights of the fit, if you pass X.
        offset : float or array_like of shape (n_samples,), optional
            The offset of the fit, if you pass X.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `terms`, `columns` and `to_frame`.

        Raises
        ------
        ValueError
            If the data are not those of the fit.

        Examples
        --------
        >>> from bootmix.linear_model import PoissonRegressor
        >>> X, y = [[0], [0], [1], [1]], [1, 3, 3, 5]
        >>> PoissonRegressor(alpha=0).fit(X, y).summary().columns["p"].round(2)
        array([0.17, 0.26])
        """
        return self._with_errors(X, y, sample_weight, offset=offset)._summary(confidence_level)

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
        """Tabulate the coefficients, with errors that allow for overdispersion or clusters.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows of the fit, which must have no penalty.
        y : array_like
            The y of the fit.
        groups : array_like of shape (n_samples,), optional
            The label of each row's cluster. Tests then use a t distribution on one degree of
            freedom fewer than the clusters.
        cov_type : {"HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3"}, optional
            The estimator of the covariance. Those that begin with "CR" need `groups`. The default
            is "HC3" or, with `groups`, "CR3".
        sample_weight : array_like of shape (n_samples,), optional
            The weights of the fit. If all are whole numbers, they count as rows. Otherwise each row
            is one observation, as with sampling weights.
        offset : float or array_like of shape (n_samples,), optional
            The offset of the fit, if it had one.
        confidence_level : float, default 0.95
            The confidence level of the intervals.

        Returns
        -------
        bootmix.Summary
            A table that prints, and has `to_frame`. A term that cannot be estimated without one of
            the rows or clusters, such as a cluster's fixed effect, has NaN for its test and
            interval.

        Raises
        ------
        ValueError
            If the fit is penalised or was made on other data, or `groups` does not suit `cov_type`.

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

    def _fit_rates(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> None:
        """scikit-learn has no offset, but rates weighted by their exposures have the same fit."""
        check.check_settings(self, {"alpha": SUPPORTED["alpha"]})  # scikit-learn checks the rest
        n = check_array(X, accept_sparse=True, input_name="X").shape[0]
        weights, exposures = check_weights(sample_weight, n), np.exp(check_offsets(offset, n))
        weights = np.ones(n) if weights is None else weights
        other = copy(self)
        other.alpha = self.alpha * weights.sum() / (weights @ exposures)
        linear_model.PoissonRegressor.fit(
            other, X, check_counts(y, n) / exposures, weights * exposures
        )
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(other), alpha=self.alpha)
