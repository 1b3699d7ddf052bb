"""`BayesianLogisticRegression`."""

import warnings
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.storage import Stored
from bootmix._execution.mpi import Shards, shards_of
from bootmix._execution.rows import Rows
from bootmix._validation import settings as check
from bootmix.inference._evidence import Evidence
from bootmix.linear_model._fitting.data import encode_classes, new_rows, shard_data, varies
from bootmix.linear_model._fitting.evidence import regression_evidence
from bootmix.linear_model._fitting.likelihood.families import LogisticLikelihood
from bootmix.linear_model._fitting.likelihood.newton import (
    SEPARATED,
    Newton,
    NewtonResult,
    warn_if_unsound,
)
from bootmix.linear_model._fitting.prior import Prior
from bootmix.linear_model._fitting.scaling import raise_out_of_range, row_norms
from bootmix.linear_model._output.prediction import ClassifierScore, row_deviations, unit_rows

SETTINGS = {"weight_precision": check.optional(check.POSITIVE), "fit_intercept": check.BOOLEAN}


class BayesianLogisticRegression(Stored, ClassifierScore, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Two-class logistic regression with a Gaussian prior and a Laplace posterior.

    The coefficients have the prior N(`prior_mean`, `prior_cov` / `weight_precision`), and the
    intercept a flat one (Bishop 2006, 4.5).

    Parameters
    ----------
    weight_precision : float, optional
        The precision of the prior. By default the evidence sets it, at MacKay's fixed point, but it
        is 1 if you give `prior_cov`.
    prior_mean : float or array_like of shape (n_features,), optional
        The mean of the prior on the coefficients. The default is 0.
    prior_cov : float or array_like, optional
        The covariance of that prior, before it is divided by `weight_precision`. Give one variance,
        a variance for each column, or a matrix. The default is the identity.
    fit_intercept : bool, default True
        Whether to fit an intercept.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
        The posterior mode of the coefficients.
    intercept_ : ndarray of shape (1,)
        The posterior mode of the intercept.
    coef_cov_ : ndarray of shape (n_features, n_features)
        The posterior covariance of the coefficients.
    weight_precision_ : float
        The precision of the prior, whether it was given or estimated.
    log_evidence_ : float
        Laplace's approximation of the log marginal likelihood. An intercept's prior has density 1.
    classes_ : ndarray of shape (2,)
        The labels, in order. The coefficients are for the log-odds of the second.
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
    >>> from bootmix.linear_model import BayesianLogisticRegression
    >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
    >>> model.predict_proba([[0], [3]])[:, 1].round(2)
    array([0.5 , 0.84])
    """

    _stored = "origin root count"

    def __init__(
        self,
        weight_precision: float | None = None,
        prior_mean: Any = None,
        prior_cov: Any = None,
        fit_intercept: bool = True,
    ) -> None:
        self.weight_precision = weight_precision
        self.prior_mean = prior_mean
        self.prior_cov = prior_cov
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """Find the posterior mode, and the Gaussian approximation around it.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The class of each row. There must be two classes.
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
        >>> from bootmix.linear_model import BayesianLogisticRegression
        >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
        >>> model.coef_.round(1)
        array([[1.]])
        """
        with shards_of(comm) as shards, serial_blas():
            return self._fit(X, y, sample_weight, shards)

    def _fit(self, X: Any, y: Any, sample_weight: Any, shards: Shards) -> Self:
        check.check_settings(self, SETTINGS)
        X, y, weights = shard_data(self, X, y, sample_weight, shards)
        (classes, labels), d = encode_classes(y, shards, weights), X.shape[1]
        if np.count_nonzero(shards.sum(np.bincount(labels, weights, len(classes)))) < 2:
            raise ValueError(
                "Only one class has any `sample_weight`; two need some. "
                "Give rows of both classes a positive weight."
            )
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes. Wrap "
                "the estimator in OneVsRestClassifier."
            )
        prior = Prior(self.weight_precision, self.prior_mean, self.prior_cov, d)
        rows = Rows(X, weights)
        likelihood = LogisticLikelihood(rows, labels, 2, bool(self.fit_intercept), shards)
        laplace = Laplace(likelihood, prior)
        self.weight_precision_ = prior.precision or laplace.best_precision()
        optimum, self.log_evidence_ = laplace.fit(self.weight_precision_)
        separation = SEPARATED if optimum.separated else None
        warn_if_unsound("Newton's method", optimum.n_iter, optimum.converged, separation)
        if prior.precision is None and likelihood.count < 1.01:
            message = (
                "`sample_weight` adds up to one row or less, which is too little to set "
                "`weight_precision`. Weights count as rows: scale them to a mean of 1."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        table = likelihood.table(optimum.theta)
        self.classes_, self.coef_ = classes, table[:, :d]
        self.intercept_ = table[:, d] - self.coef_ @ likelihood.origin
        self._origin, self._root = likelihood.origin, optimum.last.inverse.root
        self._count = float(likelihood.count)
        self.engine_, self.engine_reason_ = "compiled", None
        self.coef_cov_ = self._root[:d] @ self._root[:d].T
        return self

    def decision_function(self, X: Any) -> Array:
        """Compute the log-odds of the second class, shrunk for the posterior's uncertainty.

        The result is ``mean / sqrt(1 + pi * variance / 8)``, from the posterior mean and variance
        of the linear predictor.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            The log-odds.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLogisticRegression
        >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
        >>> model.decision_function([[-3], [3]]).round(1)
        array([-1.7,  1.7])
        """
        X = new_rows(self, X)
        root, d = self._root, X.shape[1]
        slopes, level, factor = root[:d], root[d:].sum(axis=0), np.sqrt(np.pi / 8)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = X @ self.coef_[0] + self.intercept_
            sd = row_deviations(X, lambda rows: (rows - self._origin) @ slopes + level)
            result = mean / np.hypot(1, factor * sd)
        if (far := ~(np.isfinite(mean) & np.isfinite(sd))).any():
            # The mean and the deviation both grow with the row, and their ratio stays finite.
            rows, unit = unit_rows(X[far])
            shrink = np.ldexp(1.0, -unit)
            sd = row_norms((rows - shrink * self._origin) @ slopes + shrink * level)
            mean = rows @ self.coef_[0] + shrink[:, 0] * self.intercept_
            result[far] = mean / np.hypot(shrink[:, 0], factor * sd)
        return result

    def predict_proba(self, X: Any) -> Array:
        """Approximate each class's probability, averaged over the posterior.

        The approximation is the sigmoid of `decision_function`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLogisticRegression
        >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
        >>> model.predict_proba([[3]]).round(2)
        array([[0.16, 0.84]])
        """
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the log of `predict_proba`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLogisticRegression
        >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
        >>> model.predict_log_proba([[0]]).round(2)
        array([[-0.69, -0.69]])
        """
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> Array:
        """Predict the likelier class of each row.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_samples,)
            A label from `classes_` for each row.

        Examples
        --------
        >>> from bootmix.linear_model import BayesianLogisticRegression
        >>> model = BayesianLogisticRegression(1).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1])
        >>> model.predict([[-3], [3]])
        array([0, 1])
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    @property
    def _evidence(self) -> Evidence:
        has_intercept = len(self._root) > self.coef_.shape[1]
        count = getattr(self, "_count", None)  # which the pickles of 0.1.0 lack
        return regression_evidence(self.log_evidence_, has_intercept, count, is_logistic=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class Laplace:
    """Laplace's posterior and evidence at any precision. Each fit starts from the one before."""

    def __init__(self, likelihood: LogisticLikelihood, prior: Prior) -> None:
        likelihood.require_hessian()
        self.likelihood, self.d = likelihood, likelihood.rows.d
        root, extra = prior.whiten(np.eye(self.d)), int(likelihood.intercept)
        inverse = np.linalg.inv(root)
        self.penalty = np.pad(inverse.T @ inverse, (0, extra))
        self.centre = np.pad(prior.mean, (0, extra))
        self.constant = 0.5 * extra * np.log(2 * np.pi) - np.log(root.diagonal()).sum()
        self.theta: Array | None = None

    def fit(self, precision: float) -> tuple[NewtonResult, float]:
        newton = Newton(self.likelihood, precision * self.penalty, self.centre)
        optimum = newton.solve(self.theta, tol=1e-11, max_iter=200)
        self.theta, root = optimum.theta, optimum.last.inverse.root
        if root.shape[1] < len(root):
            raise ValueError(
                "X has collinear columns or separates the classes, and on its scale the prior is "
                "too weak to settle the coefficients. Drop columns, scale X, or narrow the prior."
            )
        volume = np.linalg.slogdet(root)[1] + 0.5 * self.d * np.log(precision)
        return optimum, float(volume + self.constant - optimum.last.objective)

    def best_precision(self) -> float:
        """Solve precision |w|^2 = gamma (MacKay 1992), under the identity prior covariance.

        That is the evidence's maximum with the curvature held still. Letting the curvature move
        too would, for separable classes, reward ever larger weights.
        """
        at_zero = Newton(self.likelihood, 0 * self.penalty).first_iterate(None, 0)
        curvature = at_zero.hessian.diagonal()[: self.d]
        curvature = curvature[curvature > 0]
        rows, count = self.likelihood.rows, self.likelihood.count
        if not curvature.size and not varies(rows.X, rows.weights, self.likelihood.intercept):
            return 1.0
        if not 1e-290 * max(count, 1) < curvature.max(initial=0) < 1e300:
            raise_out_of_range("`weight_precision_`")

        @cache
        def log_ratio(log_precision: float) -> float:
            precision = np.exp(log_precision)
            optimum, _ = self.fit(precision)
            gamma = self.d - precision * np.square(optimum.last.inverse.root[: self.d]).sum()
            squares = np.square(optimum.theta - self.centre)[: self.d].sum()
            return np.log(max(gamma, 1e-200) / max(precision * squares, 1e-300))

        # Start where a typical column moves the logit by about 1, and walk until the sign changes.
        top = np.log(curvature.max())
        here = max(np.log(np.median(curvature) / count), top - 24)
        limits, stride = (here - 30, top + 12), np.sign(log_ratio(here))
        while (ahead := np.clip(here + stride, *limits)) != here:
            if log_ratio(ahead) * stride <= 0:
                return float(np.exp(brentq(log_ratio, here, ahead, xtol=1e-10)))
            here, stride = ahead, 1.3 * stride
        return float(np.exp(here))
