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
    ``predict(X, return_std=True)``, and the attributes below.

    Attributes
    ----------
    engine_ : {"compiled", "python"}
        "python" if any member's fit was not compiled.
    engine_reason_ : str or None
        The member, setting or data that caused that.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from bootmix.ensemble import BaggingRegressor
    >>> X, y = make_friedman1(2000, random_state=0)
    >>> round(BaggingRegressor(n_estimators=50, oob_score=True).fit(X, y).oob_score_, 1)
    0.9
    """

    @filters_kept()
    def predict(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        """The members' mean and, with `return_std`, its standard error.

        That is the sampling error of the fitted function, by the jackknife, with the Monte Carlo
        error of having only so many members. It is not prediction error: it leaves out both the
        noise and the bias.
        """
        mean, errors = self._predictions("predict", X, return_std, params)
        return (self._flat(mean), self._flat(errors)) if return_std else self._flat(mean)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R²."""
        return r_squared(y, self.predict(X), sample_weight)

    def _flat(self, values: Array) -> Array:
        return values[:, 0] if self._width == 1 else values

    def _targets(self, y: Array, warm: bool) -> Array:
        if issparse(y):
            raise TypeError("y must be dense. Use `y.toarray()`.")
        width = y.size // len(y)
        if warm and width != self._width:
            raise ValueError(f"A warm start needs the same {self._width} targets, not {width}.")
        self._width = width
        return column_or_1d(y, warn=True) if width == 1 else y


def _has_decision_function(model: Any) -> bool:
    return hasattr(getattr(model, "estimator_", model.estimator), "decision_function")


class BaggingClassifier(Bagging, ensemble.BaggingClassifier):  # type: ignore[misc]
    """The mean of fits to resamples. A drop-in for `sklearn.ensemble.BaggingClassifier`.

    Decision trees, the default, are grown by a compiled kernel on all threads. It adds
    `return_std` to `predict` and `predict_proba`, and the parameter and attributes below.

    Parameters
    ----------
    voting : {"soft", "hard"}, default "soft"
        Average the members' probabilities, or take a majority vote. With "hard", `predict_proba`
        gives the shares of the vote, which are not estimates of the classes' probabilities.

    Attributes
    ----------
    engine_ : {"compiled", "python"}
        "python" if any member's fit was not compiled.
    engine_reason_ : str or None
        The member, setting or data that caused that.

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
        """The likeliest class and, with `return_std`, the sampling error of its probability."""
        if not return_std:
            best = self.predict_proba(X, **params).argmax(axis=1)
            return self.classes_[best]
        shares, errors = self._predictions("predict", X, return_std, params)
        best = shares.argmax(axis=1)
        return self.classes_[best], errors[np.arange(len(best)), best]

    @filters_kept()
    def predict_proba(self, X: Any, return_std: bool = False, **params: Any) -> Any:
        """Each class's probability and, with `return_std`, its standard error.

        That is sampling error, as in `BaggingRegressor.predict`, and not prediction error.
        """
        shares, errors = self._predictions("predict_proba", X, return_std, params)
        return (shares, errors) if return_std else shares

    @filters_kept()
    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        """The log of `predict_proba`."""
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
        """The mean of the members' decision functions."""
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
            raise ValueError(f"A warm start needs the same classes, {self.classes_}.")
        self.classes_: Array = classes
        self.n_classes_ = self._width = len(classes)
        return labels
