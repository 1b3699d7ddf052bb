"""`BayesianLinearRegression`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import Stored
from bootmix._execution.mpi import Shards, shards_of
from bootmix._validation import settings as check
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.inference._evidence import Evidence
from bootmix.linear_model._fitting.data import new_rows, shard_data
from bootmix.linear_model._fitting.evidence import (
    MarginalLikelihood,
    regression_evidence,
    require_precisions,
)
from bootmix.linear_model._fitting.prior import Prior
from bootmix.linear_model._fitting.scaling import exponent, raise_out_of_range
from bootmix.linear_model._fitting.scatter import Scatter, reduce_rows
from bootmix.linear_model._output.prediction import (
    RegressorScore,
    careful_predictor,
    fused_predictor,
    row_deviations,
)

SETTINGS = {
    "weight_precision": check.optional(check.POSITIVE),
    "noise_precision": check.optional(check.POSITIVE),
    "fit_intercept": check.BOOLEAN,
}


class BayesianLinearRegression(Stored, RegressorScore, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression with a Gaussian prior, and precisions set by the evidence.

    The coefficients have the prior N(`prior_mean`, `prior_cov` / `weight_precision`), and the
    intercept a flat one (Bishop 2006, 3.3 and 3.5).

    Parameters
    ----------
    weight_precision : float, optional
        The precision of the prior. By default it maximises the evidence, but it is 1 if you give
        `prior_cov`.
    noise_precision : float, optional
        One over the variance of the noise. By default it maximises the evidence.
    prior_mean : float or array_like of shape (n_features,), optional
        The mean of the prior on the coefficients. The default is 0.
    prior_cov : float or array_like, optional
        The covariance of that prior, before it is divided by `weight_precision`. Give one variance,
        a variance for each column, or a matrix. The default is the identity.
    fit_intercept : bool, default True
        Whether to fit an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients.
    intercept_ : float
        The posterior mean of the intercept.
    coef_cov_ : ndarray of shape (n_features, n_features)
        The posterior covariance of the coefficients.
    weight_precision_ : float
        The precision of the prior, whether it was given or estimated.
    noise_precision_ : float
        The precision of the noise, whether it was given or estimated.
    effective_dof_ : float
        How many coefficients the data determine, not counting the intercept.
    log_evidence_ : float
        The log marginal likelihood, with every constant. An intercept's prior has density 1, so
        compare models that all have one, or that all lack one.
    n_iter_ : int
        The number of iterations that it took to maximise the evidence.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : str
        Always "compiled".
    engine_reason_ : None
        Always None, since every setting is compiled.

    Examples
    --------
    >>> from bootmix.linear_model import BayesianLinearRegression
    >>> model = BayesianLinearRegression(5, 1).fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> print(model.coef_.round(2), model.coef_cov_.round(2))
    [1.1] [[0.1]]
    """

    _stored = "scatter spectrum prior"

    def __init__(
        self,
        weight_precision: float | None = None,
        noise_precision: float | None = None,
        prior_mean: Any = None,
        prior_cov: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.weight_precision = weight_precision
        self.noise_precision = noise_precision
        self.prior_mean = prior_mean
        self.prior_cov = prior_cov
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """Find the posterior of the coefficients, and any precision that was not given.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        comm : mpi4py.MPI.Intracomm, optional
            Every rank calls this method on its own rows, and gets the fit to the rows of all ranks.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> BayesianLinearRegression(5, 1).fit(X, y).coef_.round(2)
        array([1.1])
        """
        with shards_of(comm) as shards:
            return self._fit(X, y, sample_weight, None, shards)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """Add rows to the fit.

        The result is that of one `fit` on all the rows so far, precisions included.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The new rows.
        y : array_like of shape (n_samples,)
            The targets.
        sample_weight : array_like of shape (n_samples,), optional
            A row of weight 2 counts as two rows.
        comm : mpi4py.MPI.Intracomm, optional
            Every rank calls this method on its own rows, and gets the fit to the rows of all ranks.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> model = BayesianLinearRegression(5, 1).partial_fit([[0], [1]], [1, 3])
        >>> model.partial_fit([[2], [3]], [4, 8]).coef_.round(2)
        array([1.1])
        """
        with shards_of(comm) as shards:
            return self._fit(X, y, sample_weight, getattr(self, "_scatter", None), shards)

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = True,
    ) -> Any:
        """Predict y, with its standard deviation or covariance if you ask for one.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return a standard deviation for each row too.
        return_cov : bool, default False
            Whether to return the covariance of the rows' predictions instead of those deviations.
        include_noise : bool, default True
            If True, the uncertainty is that of new observations. If False, it is that of the curve.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            The standard deviations, only with `return_std`.
        cov : ndarray of shape (n_samples, n_samples)
            The covariance, only with `return_cov`.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> mean, std = BayesianLinearRegression(5, 1).fit(X, y).predict([[4]], return_std=True)
        >>> print(mean.round(2), std.round(2))
        [6.75] [1.37]
        """
        if return_std and return_cov:
            raise ValueError("At most one of `return_std` and `return_cov` can be requested.")
        X = new_rows(self, X)
        mean, noise = self._mean(X), include_noise / self.noise_precision_
        if return_std:
            return mean, np.hypot(row_deviations(X, self._curve_root), np.sqrt(noise))
        if return_cov:
            require_memory(16 * len(X) ** 2, f"`return_cov` for {len(X)} rows")
            root = self._curve_root(X)
            return mean, root @ root.T + noise * np.eye(len(X))
        return mean

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw curves from the posterior, without noise.

        Parameters
        ----------
        X : array_like of shape (n_rows, n_features)
            The rows at which to evaluate the curves.
        n_samples : int, default 1
            The number of curves.
        random_state : int, RandomState or Generator, optional
            The seed of the draws.

        Returns
        -------
        ndarray of shape (n_rows, n_samples)
            A column for each curve.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> BayesianLinearRegression(5, 1).fit(X, y).sample_y(X, 100, random_state=0).shape
        (4, 100)
        """
        X = new_rows(self, X)
        n_samples = whole_number(n_samples, 1, "`n_samples` must be a positive integer.")
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        require_memory(16 * n_samples * max(X.shape), f"`n_samples={n_samples:.6g}`")
        root = self._curve_root(X)
        return self._mean(X)[:, None] + root @ rng.standard_normal((root.shape[1], n_samples))

    def equivalent_kernel(self, X: Any, X_other: Any = None) -> Array:
        """Compute the weight that each prediction gives to each observation.

        With a prior mean of zero, ``equivalent_kernel(X, X_train) @ y_train`` is ``predict(X)``.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        X_other : array_like of shape (n_other, n_features), optional
            The rows of the observations. The default is X.

        Returns
        -------
        ndarray of shape (n_samples, n_other)
            The weights, with a row for each prediction.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> BayesianLinearRegression(5, 1).fit(X, y).equivalent_kernel([[4]], X).round(3)
        array([[-0.125,  0.125,  0.375,  0.625]])
        """
        root = self._curve_root(new_rows(self, X))
        other = root if X_other is None else self._curve_root(new_rows(self, X_other))
        require_memory(8 * len(root) * len(other), f"A kernel of {len(root)} x {len(other)}")
        return self.noise_precision_ * root @ other.T

    @property
    def coef_cov_(self) -> Array:
        """The posterior covariance of the coefficients, of shape (n_features, n_features).

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLinearRegression
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 4, 8]
        >>> BayesianLinearRegression(5, 1).fit(X, y).coef_cov_.round(2)
        array([[0.1]])
        """
        check_is_fitted(self)
        root = self._coef_root(np.eye(self.n_features_in_))
        return root @ root.T

    @property
    def _evidence(self) -> Evidence:
        return regression_evidence(self.log_evidence_, self._scatter.intercept, self._scatter.count)

    def _hat_diagonal(self, X: Any, weights: Array) -> Array:
        """How much each training row's y moves its own fitted value, at these precisions."""
        curve = row_deviations(new_rows(self, X), self._curve_root)
        return np.square(np.sqrt(weights * self.noise_precision_) * curve)

    def _mean(self, X: Array) -> Array:
        if (mean := fused_predictor(X, self.coef_, self.intercept_)) is not None:
            return mean
        return careful_predictor(self, X, lambda rows: rows @ self.coef_ + self.intercept_)

    def _coef_root(self, X: Array) -> Array:
        """F, with F F' the posterior covariance of X @ coef."""
        axes, alpha = self._spectrum.axes, self.weight_precision_
        whitened = self._prior.whiten(X)
        along = whitened @ axes.T
        root = along / np.sqrt(alpha + self.noise_precision_ * self._spectrum.eigenvalues)
        if len(axes) < X.shape[1]:  # across the axes the data say nothing, and the prior stands
            root = np.hstack([root, (whitened - along @ axes) / np.sqrt(alpha)])
        return root

    def _curve_root(self, X: Array) -> Array:
        level = np.sqrt(self._scatter.intercept / (self.noise_precision_ * self._scatter.count))
        return np.c_[self._coef_root(X - self._scatter.x_mean), np.full(len(X), level)]

    @serial_blas()
    def _fit(
        self, X: Any, y: Any, sample_weight: Any, previous: Scatter | None, shards: Shards
    ) -> Self:
        check.check_settings(self, SETTINGS)
        if previous and previous.intercept != self.fit_intercept:
            raise ValueError(
                "`fit_intercept` cannot change between calls of `partial_fit`. "
                "Set it back, or call `fit` to start again."
            )
        X, y, weights = shard_data(self, X, y, sample_weight, shards, reset=not previous)
        shards.agree({"the rows fitted so far": previous and previous.root})
        prior = Prior(self.weight_precision, self.prior_mean, self.prior_cov, X.shape[1])
        counted = len(X) if weights is None else weights.any()
        own = _reduced(X, y, weights, bool(self.fit_intercept)) if counted else None
        scatter = _merged(previous, shards.combine(own, _merged))
        if prior.precision is None:
            scatter.require_squares("X", X, weights)
        if self.noise_precision is None:
            scatter.require_squares("y", y, weights)

        # Integrating the intercept out uses up one row, and leaves a factor of 1 / sqrt(n).
        rotated = scatter.rotated[:, 0] - scatter.root @ prior.mean
        n = scatter.count - scatter.intercept
        with np.errstate(all="ignore"):
            root = prior.whiten(scatter.root)
            evidence = MarginalLikelihood(root, rotated, scatter, n)
            floor = scatter.variance_floor()[0]
            alpha, beta, n_iter = evidence.maximize(prior.precision, self.noise_precision, floor)
            require_precisions(alpha, beta)
            log_evidence = evidence.log_evidence(alpha, beta)
        if not np.isfinite(log_evidence):
            raise_out_of_range("the evidence")

        self.n_iter_, self.engine_, self.engine_reason_ = n_iter, "compiled", None
        self._scatter, self._spectrum, self._prior = scatter, evidence, prior
        self.weight_precision_, self.noise_precision_ = alpha, beta
        self.coef_ = prior.coefficients(evidence.weights(alpha, beta) @ evidence.axes)
        self.intercept_ = float(scatter.y_mean[0] - scatter.x_mean @ self.coef_)
        self.effective_dof_ = float(evidence.gamma(alpha, beta))
        level = 0.5 * np.log(scatter.count) * scatter.intercept
        self.log_evidence_ = float(log_evidence - level)
        if self.noise_precision is None and n - self.effective_dof_ < 0.01:
            message = (
                "The fit leaves no degrees of freedom for the noise, so its uncertainty is too "
                "small. Set `noise_precision` or add rows; note that weights count as rows."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self


def _reduced(X: Array, y: Array, weights: Array | None, intercept: bool) -> Scatter:
    """`reduce_rows`, done again in a smaller unit of X if its squares have underflowed."""
    scatter = reduce_rows(X, y, weights, intercept)
    if np.abs(scatter.root).max() < 1e-140 and 0 < (size := np.abs(X).max()) < 1e-140:
        unit = exponent(size)
        return reduce_rows(np.ldexp(X, -unit), y, weights, intercept).rescaled(unit)
    return scatter


def _merged(left: Scatter | None, right: Scatter | None) -> Any:
    return left.merged(right) if left and right else left or right
