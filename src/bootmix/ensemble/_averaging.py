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
from bootmix._core.warning import warn
from bootmix.ensemble._averaging_fit import Averaging
from bootmix.ensemble._bagged.base import BaggedEnsemble
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._members.scales import r_squared, safe_unit, warn_of_lost_squares
from bootmix.ensemble._stacking import least_squares_weights, log_loss_weights


def _moments(member: Any, X: Any, least: float | None) -> tuple[Array, Any]:
    """Its mean and standard deviation. One that may lack the noise is at least `least`."""
    model, rows = final_step(member, X)
    options = inspect.signature(model.predict).parameters
    ours = "include_noise" in options
    unable = ours and (issparse(rows) or getattr(model, "_solution", True) is None)
    if unable or "return_std" not in options or isinstance(model, BaggedEnsemble):
        mean, std = model.predict(rows), 0
    else:
        mean, std = model.predict(rows, return_std=True)
        if ours:
            return mean, std
    if least is None and not np.any(std):
        warn(
            f"The standard deviation is too small, because this {type(model).__name__} gives no "
            "variance for a new observation. Use weights='stacking', which measures it."
        )
    return mean, np.maximum(std, least or 0)


class AveragingRegressor(RegressorMixin, Averaging):  # type: ignore[misc]
    """A weighted mean of regressors (Hastie, Tibshirani and Friedman 2009, 8.8).

    Parameters
    ----------
    estimators : list of (str, regressor)
        The members and their names. A member may be a pipeline, or "drop" to leave it out.
    weights : {"stacking", "uniform", "bic", "evidence"}, default "stacking"
        How to weigh the members. "stacking" finds the non-negative weights with a sum of 1 that
        minimise the cross-validated squared error, and "uniform" makes them equal. "bic" and
        "evidence" give posterior model probabilities, from the members' `bic` or evidence.
    cv : int, splitter, iterable of splits or "loo", default 5
        The folds for stacking. Leave-one-out, "loo", needs no refits for bootmix's linear models.
        If `fit` is given `groups`, an int or "loo" holds them out whole.
    prior : array_like of shape (n_estimators,), optional
        Each model's prior probability, for "bic" and "evidence". By default they are equal.
    n_jobs : int, optional
        The number of jobs that fit the members. The default is one, and -1 means all processors.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The weight of each member that was not dropped. The weights add up to 1.
    estimators_ : list of estimators
        Those members, fitted to all the rows.
    named_estimators_ : sklearn.utils.Bunch
        The same members, by name.
    cv_losses_ : ndarray of shape (n_members,) or None
        With stacking, each member's own cross-validated mean squared error.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if any member's fit was not compiled.
    engine_reason_ : str or None
        The member, setting or data that was not compiled.

    Examples
    --------
    >>> from bootmix.ensemble import AveragingRegressor
    >>> from bootmix.linear_model import Ridge
    >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
    >>> model.fit(X, y).weights_
    array([1., 0.])
    """

    _unit = 1.0  # of y, for `_unit_losses`

    @filters_kept()
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y by the weighted mean of the members' predictions.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return the standard deviation of the mixture of the members too. That adds
            the spread between them to each one's own predictive variance, noise included. With
            stacking, a member other than bootmix's linear models adds at least its cross-validated
            squared error. Without stacking, a member that gives no such variance causes a warning.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            The standard deviations, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> model.fit(X, y).predict([[4]]).round(1)
        array([4.])
        """
        weights, means, stds = [], [], []
        for i, model, weight in self._with_weight(X):
            losses: Any = self.cv_losses_ if self._unit == 1 else self._unit_losses
            least = None if self.cv_losses_ is None else self._unit * np.sqrt(losses[i])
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
        """Compute the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to predict.
        y : array_like
            Their true targets, in the shape of the predictions.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.

        Returns
        -------
        float
            R², which is 1 for perfect predictions and 0 for the mean of y. With several targets, it
            is the mean over them.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> print(round(model.fit(X, y).score(X, y), 2))
        1.0
        """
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

    Parameters
    ----------
    estimators : list of (str, classifier)
        The members and their names. Each needs `predict_proba`. A member may be a pipeline, or
        "drop" to leave it out.
    weights : {"stacking", "uniform", "bic", "evidence"}, default "stacking"
        How to weigh the members. "stacking" finds the non-negative weights with a sum of 1 that
        minimise the cross-validated log loss, and "uniform" makes them equal. "bic" and "evidence"
        give posterior model probabilities, from the members' `bic` or `log_evidence_`.
    cv : int, splitter, iterable of splits or "loo", default 5
        The folds for stacking. "loo" leaves out one row at a time. If `fit` is given `groups`, an
        int or "loo" holds them out whole.
    prior : array_like of shape (n_estimators,), optional
        Each model's prior probability, for "bic" and "evidence". By default they are equal.
    n_jobs : int, optional
        The number of jobs that fit the members. The default is one, and -1 means all processors.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The weight of each member that was not dropped. The weights add up to 1.
    estimators_ : list of estimators
        Those members, fitted to all the rows.
    named_estimators_ : sklearn.utils.Bunch
        The same members, by name.
    cv_losses_ : ndarray of shape (n_members,) or None
        With stacking, each member's own cross-validated log loss.
    classes_ : ndarray of shape (n_classes,)
        The labels, in order.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
    engine_ : {"compiled", "python"}
        It is "python" if any member's fit was not compiled.
    engine_reason_ : str or None
        The member, setting or data that was not compiled.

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
        """Compute the weighted mean of the members' probabilities.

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
        >>> from bootmix.ensemble import AveragingClassifier
        >>> from bootmix.linear_model import LogisticRegression
        >>> members = [("light", LogisticRegression(C=10)), ("heavy", LogisticRegression(C=0.1))]
        >>> model = AveragingClassifier(members, "uniform").fit([[-1], [1]], ["no", "yes"])
        >>> model.predict_proba([[1]]).round(1)
        array([[0.3, 0.7]])
        """
        shares = [weight * model.predict_proba(X) for _, model, weight in self._with_weight(X)]
        return np.sum(shares, axis=0)

    def predict(self, X: Any) -> Array:
        """Predict the class with the greatest mean probability.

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
        >>> from bootmix.ensemble import AveragingClassifier
        >>> from bootmix.linear_model import LogisticRegression
        >>> members = [("light", LogisticRegression(C=10)), ("heavy", LogisticRegression(C=0.1))]
        >>> model = AveragingClassifier(members, "uniform").fit([[-1], [1]], ["no", "yes"])
        >>> model.predict([[2]]).tolist()
        ['yes']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def classes_(self) -> Any:
        """The labels, in the order of the columns of `predict_proba`.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingClassifier
        >>> from bootmix.linear_model import LogisticRegression
        >>> members = [("light", LogisticRegression(C=10)), ("heavy", LogisticRegression(C=0.1))]
        >>> model = AveragingClassifier(members, "uniform").fit([[-1], [1]], ["no", "yes"])
        >>> model.classes_.tolist()
        ['no', 'yes']
        """
        return self.estimators_[0].classes_

    def _targets(self, y: Array) -> Array:
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        return y

    def _stack(self, chances: Array, y: Array, counts: Array) -> tuple[Array, Array]:
        losses = -np.average(np.log(np.maximum(chances, 1e-15)), axis=0, weights=counts)
        return log_loss_weights(chances, counts / safe_unit(counts)), losses
