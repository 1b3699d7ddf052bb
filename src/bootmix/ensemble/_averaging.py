"""`AveragingRegressor` and `AveragingClassifier`."""

import inspect
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from bootmix._core.arrays import Array
from bootmix._core.estimators import final_step
from bootmix.ensemble._averaging_fit import Averaging
from bootmix.ensemble._bagged.base import BaggedEnsemble
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._members.scales import r_squared, safe_unit, warn_of_lost_squares
from bootmix.ensemble._stacking import least_squares_weights, log_loss_weights


def _moments(member: Any, X: Any, least: float) -> tuple[Array, Any]:
    """Its mean and standard deviation. One that may lack the noise is at least `least`."""
    model, rows = final_step(member, X)
    options = inspect.signature(model.predict).parameters
    ours = "include_noise" in options
    unable = ours and (issparse(rows) or getattr(model, "_solution", True) is None)
    if unable or "return_std" not in options or isinstance(model, BaggedEnsemble):
        return model.predict(rows), least
    mean, std = model.predict(rows, return_std=True)
    return mean, np.maximum(std, 0 if ours else least)


class AveragingRegressor(RegressorMixin, Averaging):  # type: ignore[misc]
    """A weighted mean of regressors (Hastie, Tibshirani and Friedman 2009, 8.8).

    Parameters
    ----------
    estimators : list of (name, estimator)
        Pipelines will do, and "drop" leaves one out.
    weights : {"stacking", "uniform", "bic", "evidence"}, default "stacking"
        The non-negative weights with a sum of 1 that minimise the cross-validated squared error;
        equal weights; or posterior model probabilities, from the members' `bic` or `log_evidence_`.
    cv : int, splitter, iterable of splits or "loo", default 5
        For stacking. Leave-one-out needs no refits for bootmix's linear models. Given `groups`,
        an int or "loo" holds them out whole.
    prior : array_like, optional
        Each model's prior probability, for "bic" and "evidence".
    n_jobs : int, optional
        For fitting the members, as in scikit-learn.

    Attributes
    ----------
    weights_ : ndarray
    estimators_, named_estimators_ : list, Bunch
        The members that were not dropped, fitted to all the rows.
    cv_losses_ : ndarray or None
        With stacking, each member's own cross-validated loss.
    engine_ : {"compiled", "python"}
        "python" if any member's fit was not compiled.
    engine_reason_ : str or None
        The member, setting or data that caused that.

    Examples
    --------
    >>> from bootmix.ensemble import AveragingRegressor
    >>> from bootmix.linear_model import Ridge
    >>> members = [("light", Ridge(0.01)), ("heavy", Ridge(100))]
    >>> AveragingRegressor(members, cv="loo").fit([[0], [1], [2], [3]], [0, 1, 2, 3]).weights_
    array([1., 0.])
    """

    _unit = 1.0  # of y, for `_unit_losses`

    @filters_kept()
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean and, with `return_std`, the standard deviation of the mixture.

        That adds the spread between the models to each one's own predictive variance, noise
        included. With stacking, a member other than bootmix's linear models adds at least its
        cross-validated squared error.
        """
        weights, means, stds = [], [], []
        for i, model, weight in self._with_weight(X):
            losses: Any = self.cv_losses_ if self._unit == 1 else self._unit_losses
            least = 0 if self.cv_losses_ is None else self._unit * np.sqrt(losses[i])
            mean, std = _moments(model, X, least) if return_std else (model.predict(X), 0)
            weights.append(weight)
            means.append(np.ravel(mean))
            stds.append(np.broadcast_to(np.ravel(std), len(mean)))
        mean = np.dot(weights, means)
        if not return_std:
            return mean
        parts = np.sqrt(weights)[:, None] * np.hypot(stds, means - mean)
        return mean, np.hypot.reduce(parts, axis=0)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return r_squared(y, self.predict(X), sample_weight)

    def _targets(self, y: Array) -> Array:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _stack(self, predictions: Array, y: Array, counts: Array) -> tuple[Array, Array]:
        errors = (predictions - y[:, None]) * np.sqrt(counts / counts.sum())[:, None]
        warn_of_lost_squares(y, "`cv_losses_` is lost, though the weights are right", stacklevel=4)
        self._unit = safe_unit(errors)
        self._unit_losses = np.square(errors / self._unit).sum(axis=0)
        with np.errstate(over="ignore", under="ignore"):
            losses = self._unit_losses * self._unit * self._unit
        return least_squares_weights(errors / self._unit), losses


class AveragingClassifier(ClassifierMixin, Averaging):  # type: ignore[misc]
    """A weighted mean of classifiers' probabilities.

    It has the parameters and attributes of `AveragingRegressor`; stacking minimises the log loss.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from bootmix.ensemble import AveragingClassifier
    >>> from bootmix.linear_model import LogisticRegression
    >>> members = [("logistic", LogisticRegression()), ("guess", DummyClassifier())]
    >>> AveragingClassifier(members).fit(*load_iris(return_X_y=True)).weights_.round(2)
    array([1., 0.])
    """

    @filters_kept()
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability."""
        shares = [weight * model.predict_proba(X) for _, model, weight in self._with_weight(X)]
        return np.sum(shares, axis=0)

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    classes_ = property(lambda self: self.estimators_[0].classes_)

    def _targets(self, y: Array) -> Array:
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        return y

    def _stack(self, chances: Array, y: Array, counts: Array) -> tuple[Array, Array]:
        losses = -np.average(np.log(np.maximum(chances, 1e-15)), axis=0, weights=counts)
        return log_loss_weights(chances, counts / safe_unit(counts)), losses
