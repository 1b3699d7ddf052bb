"""`BaggingRegressor` and `BaggingClassifier`."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import ensemble
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from bootmix._core.arrays import Array
from bootmix._validation import settings as check
from bootmix.ensemble._bagging_fit import Bagging
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._members.scales import r_squared
from bootmix.ensemble._trees.forest import Forest


class BaggingRegressor(Bagging, ensemble.BaggingRegressor):  # type: ignore[misc]
    """The mean of fits to resamples. A drop-in for `sklearn.ensemble.BaggingRegressor`.

    Decision trees, the default, are grown by a compiled kernel on all threads. It adds
    ``predict(X, return_std=True)``.

    Parameters
    ----------
    estimator : regressor, optional
        The estimator to fit to each resample. The default is a `DecisionTreeRegressor`.
    n_estimators : int, default 10
        The number of members.
    max_samples : int or float, optional
        The number of rows in each resample. A float is a fraction of the rows, or of their total
        weight. The default is the number of rows that have any weight.
    max_features : int or float, default 1.0
        The number of columns that each member gets. A float is a fraction of the columns.
    bootstrap : bool, default True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default False
        Whether columns are drawn with replacement.
    oob_score : bool, default False
        Whether to predict and score each row by the members that did not draw it. It needs
        `bootstrap`, and cannot be combined with `warm_start`.
    warm_start : bool, default False
        Whether `fit` keeps the members of the last fit, and adds more up to `n_estimators`.
    n_jobs : int, optional
        The most jobs that fit members. By default trees use all threads, and other estimators one.
    random_state : int or RandomState, optional
        The seed of the resamples and the members. It gives the same fit on any number of threads.
    verbose : int, default 0
        If positive, report on the fit.

    Attributes
    ----------
    estimator_ : estimator
        The estimator of which the members are copies.
    estimators_ : list of estimators
        The fitted members.
    estimators_samples_ : list of ndarray
        The rows that each member drew.
    estimators_features_ : list of ndarray
        The columns that each member drew.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        With `oob_score`, the out-of-bag predictions. A row that every member drew is NaN.
    oob_score_ : float
        With `oob_score`, the R² of those predictions that are not NaN.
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
    >>> from sklearn.datasets import make_friedman1
    >>> from bootmix.ensemble import BaggingRegressor
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> model = BaggingRegressor(n_estimators=50, oob_score=True, random_state=0).fit(X, y)
    >>> round(model.oob_score_, 1)
    0.9
    """

    @filters_kept()
    def predict(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        """Predict y by the mean of the members' predictions.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return the mean's standard error too. That is the sampling error of the
            fitted function, by the jackknife, with the Monte Carlo error of having only so many
            members. It is not prediction error: it leaves out both the noise and the bias.
        **params : dict
            Metadata for the members' predictions, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions.
        std : ndarray
            The standard errors, in the same shape, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> BaggingRegressor(random_state=0).fit(X, y).predict([[0], [9]]).round(2)
        array([1., 5.])
        """
        mean, errors = self._predictions("predict", X, return_std, params)
        return (self._flat(mean), self._flat(errors)) if return_std else self._flat(mean)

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
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> print(round(BaggingRegressor(random_state=0).fit(X, y).score(X, y), 2))
        1.0
        """
        return r_squared(y, self.predict(X), sample_weight)

    def _flat(self, values: Array) -> Array:
        return values[:, 0] if self._width == 1 else values

    def _targets(self, y: Array, warm: bool) -> Array:
        if issparse(y):
            raise TypeError("y must be dense. Use `y.toarray()`.")
        width = y.size // len(y)
        if warm and width != self._width:
            raise ValueError(
                f"A warm start needs the same {self._width} targets, not {width}. "
                "Check y, or set warm_start=False."
            )
        self._width = width
        return column_or_1d(y, warn=True) if width == 1 else y


def _has_decision_function(model: Any) -> bool:
    return hasattr(getattr(model, "estimator_", model.estimator), "decision_function")


class BaggingClassifier(Bagging, ensemble.BaggingClassifier):  # type: ignore[misc]
    """The mean of fits to resamples. A drop-in for `sklearn.ensemble.BaggingClassifier`.

    Decision trees, the default, are grown by a compiled kernel on all threads. It adds the setting
    `voting`, and `return_std` to `predict` and `predict_proba`.

    Parameters
    ----------
    estimator : classifier, optional
        The estimator to fit to each resample. The default is a `DecisionTreeClassifier`.
    n_estimators : int, default 10
        The number of members.
    max_samples : int or float, optional
        The number of rows in each resample. A float is a fraction of the rows, or of their total
        weight. The default is the number of rows that have any weight.
    max_features : int or float, default 1.0
        The number of columns that each member gets. A float is a fraction of the columns.
    bootstrap : bool, default True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default False
        Whether columns are drawn with replacement.
    oob_score : bool, default False
        Whether to predict and score each row by the members that did not draw it. It needs
        `bootstrap`, and cannot be combined with `warm_start`.
    warm_start : bool, default False
        Whether `fit` keeps the members of the last fit, and adds more up to `n_estimators`.
    n_jobs : int, optional
        The most jobs that fit members. By default trees use all threads, and other estimators one.
    random_state : int or RandomState, optional
        The seed of the resamples and the members. It gives the same fit on any number of threads.
    verbose : int, default 0
        If positive, report on the fit.
    voting : {"soft", "hard"}, default "soft"
        Whether to average the members' probabilities or take a majority vote. With "hard",
        `predict_proba` gives the shares of the vote, which do not estimate the classes'
        probabilities.

    Attributes
    ----------
    estimator_ : estimator
        The estimator of which the members are copies.
    estimators_ : list of estimators
        The fitted members.
    estimators_samples_ : list of ndarray
        The rows that each member drew.
    estimators_features_ : list of ndarray
        The columns that each member drew.
    classes_ : ndarray of shape (n_classes,)
        The labels, in order.
    n_classes_ : int
        The number of classes.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        With `oob_score`, the out-of-bag probabilities. A row that every member drew is NaN.
    oob_score_ : float
        With `oob_score`, the accuracy on the rows that are not NaN.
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
    >>> from bootmix.ensemble import BaggingClassifier
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["low"] * 3 + ["high"] * 3
    >>> BaggingClassifier(voting="hard", random_state=0).fit(X, y).predict([[1], [8]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: Any = None,
        max_features: Any = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
    ) -> None:
        ensemble.BaggingClassifier.__init__(
            self,
            estimator,
            n_estimators,
            max_samples=max_samples,
            max_features=max_features,
            bootstrap=bootstrap,
            bootstrap_features=bootstrap_features,
            oob_score=oob_score,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.voting = voting

    def __post_init__(self) -> None:
        self.estimator_params = ()  # all else that scikit-learn's `__init__` sets

    @filters_kept()
    def predict(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        """Predict the likeliest class of each row.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return the standard error of that class's probability too.
        **params : dict
            Metadata for the members' predictions, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each row.
        std : ndarray of shape (n_samples,)
            The standard errors, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 10, ["low", "low", "high", "high"] * 10
        >>> BaggingClassifier(random_state=0).fit(X, y).predict([[0], [9]]).tolist()
        ['low', 'high']
        """
        if not return_std:
            best = self.predict_proba(X, **params).argmax(axis=1)
            return self.classes_[best]
        shares, errors = self._predictions("predict", X, return_std, params)
        best = shares.argmax(axis=1)
        return self.classes_[best], errors[np.arange(len(best)), best]

    @filters_kept()
    def predict_proba(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        """Compute each class's mean probability over the members, or its share of their votes.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        return_std : bool, default False
            Whether to return standard errors too, by the jackknife. They are sampling errors of the
            fitted probabilities, and leave out their bias.
        **params : dict
            Metadata for the members' predictions, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.
        std : ndarray of shape (n_samples, n_classes)
            The standard errors, only with `return_std`.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 10, ["low", "low", "high", "high"] * 10
        >>> BaggingClassifier(random_state=0).fit(X, y).predict_proba([[9]])
        array([[1., 0.]])
        """
        shares, errors = self._predictions("predict_proba", X, return_std, params)
        return (shares, errors) if return_std else shares

    @filters_kept()
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """Compute the log of `predict_proba`.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        **params : dict
            Metadata for the members' predictions, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 10, ["low", "low", "high", "high"] * 10
        >>> BaggingClassifier(random_state=0).fit(X, y).predict_log_proba([[9]])
        array([[  0., -inf]])
        """
        members, rows = self._members_and_rows(X)
        has_logs = hasattr(self.estimator_, "predict_log_proba")
        if isinstance(members, Forest) or self._votes() or not has_logs:
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X, **params))
        params = self._routed("predict_log_proba", params)
        logs = np.full((rows.shape[0], self._width), -np.inf)
        for member, columns in zip(self.estimators_, self.estimators_features_, strict=True):
            own = member.predict_log_proba(rows[:, columns], **params)
            logs[:, member.classes_] = np.logaddexp(logs[:, member.classes_], own)
        return logs - np.log(len(members))

    @available_if(_has_decision_function)  # type: ignore[untyped-decorator]
    @filters_kept()
    def decision_function(self, X: Any, **params: Any) -> Array:
        """Average the members' decision functions, if `estimator` has one.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows to predict.
        **params : dict
            Metadata for the members' predictions, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The mean, in the shape that the members give.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingClassifier
        >>> from bootmix.linear_model import LogisticRegression
        >>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
        >>> model = BaggingClassifier(LogisticRegression(), random_state=0).fit(X, y)
        >>> model.decision_function([[0], [9]]) > 0
        array([False,  True])
        """
        rows, params = self._members_and_rows(X)[1], self._routed("decision_function", params)
        pairs = zip(self.estimators_, self.estimators_features_, strict=True)
        total: Any = sum(m.decision_function(rows[:, columns], **params) for m, columns in pairs)
        return total / len(self)

    def _votes(self) -> bool:
        check.check_settings(self, {"voting": check.one_of("soft", "hard")})
        return self.voting == "hard"

    def _targets(self, y: Array, warm: bool) -> Array:
        self._votes()
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if warm and not np.array_equal(classes, self.classes_):
            raise ValueError(
                f"A warm start needs the same classes, {self.classes_}. "
                "y has others, so set warm_start=False."
            )
        self.classes_: Array = classes
        self.n_classes_ = self._width = len(classes)
        return labels
