"""`Bumping`."""

import warnings
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import refuse_masked, require_memory
from bootmix.ensemble._candidates import Problem, Search, scored
from bootmix.ensemble._grower import compiled_rows

SETTINGS = {
    "estimator": ("an object with 'fit'", lambda v: hasattr(v, "fit")),
    "n_resamples": check.integer(0),
    "scoring": check.optional(("a str or a callable", lambda v: isinstance(v, str) or callable(v))),
    "random_state": check.SEED,
}


def _delegate(name: str) -> Any:
    def method(self: "Bumping", *args: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*args, **options)

    method.__name__, method.__doc__ = name, f"`{name}` of the best estimator."
    return available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name)
    )(method)


class Bumping(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fit to the data and to resamples of it, and keep the fit that scores best on the data.

    It helps a method that sticks in poor local optima (Tibshirani and Knight 1999). The score is
    on the training data, so limit the estimator's complexity, as by `max_depth`. Like
    `GridSearchCV`, it has the type and the methods of its estimator.

    Parameters
    ----------
    estimator : object
        The search is compiled for decision trees and for bootmix's `GaussianMixture`.
    n_resamples : int, default 100
    scoring : str or callable, optional
        As in scikit-learn; by default the estimator's `score`.
    random_state : int or RandomState, optional

    Attributes
    ----------
    best_estimator_, best_index_, best_score_
        Of equal scores, the first wins.
    scores_ : ndarray of shape (n_resamples + 1,)
        Higher is better. Index 0 is the fit to the original data, and NaN marks a fit that failed.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from bootmix.ensemble import Bumping
    >>> X = np.random.default_rng(1).uniform(-1, 1, (200, 2))
    >>> tree = DecisionTreeClassifier(max_depth=2)
    >>> model = Bumping(tree, random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    >>> print(model.scores_[0] < 0.7, model.best_score_ > 0.9)
    True True
    """

    def __init__(
        self, estimator: Any, n_resamples: int = 100, scoring: Any = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.scoring = scoring
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Search. `sample_weight` goes to every fit and every score."""
        check.check_settings(self, SETTINGS)
        require_memory(8 * self.n_resamples, f"`n_resamples={self.n_resamples}`")
        refuse_masked(X, "X")
        refuse_masked(y, "y")
        search = Search(Problem(self, X, y, sample_weight), self.n_resamples)
        members = range(1, self.n_resamples + 1)
        if members and (rows := compiled_rows(self.estimator, X, y)) is not None:
            search.among_trees(members, rows, own_score=self.scoring is None)
        elif not (self.scoring is None and search.among_mixtures(members)):
            search.among_any(members)
        if n_failed := np.isnan(search.scores[1:]).sum():
            warnings.warn(
                f"{n_failed} of {self.n_resamples} fits failed or scored NaN. {search.failure}",
                FitFailedWarning,
                stacklevel=2,
            )
        for message in search.best.warned:
            warnings.warn(message, stacklevel=2)
        self.best_estimator_, self.best_index_ = search.best.model, search.best_index
        self.scores_, self.scorer_ = search.scores, search.problem.scorer
        self.best_score_ = float(self.scores_[self.best_index_])
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The best estimator's score, by `scoring`."""
        check_is_fitted(self)
        return scored(self.scorer_, self.best_estimator_, X, y, sample_weight)

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")
    get_feature_names_out = _delegate("get_feature_names_out")
    sample, bic, aic = map(_delegate, ["sample", "bic", "aic"])
    classes_ = property(lambda self: self.best_estimator_.classes_)
    n_features_in_ = property(lambda self: self.best_estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.best_estimator_.feature_names_in_)

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Search, then transform X."""
        return self.fit(X, y, sample_weight).transform(X)

    @available_if(lambda self: hasattr(self.estimator, "fit_predict"))  # type: ignore[untyped-decorator]
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Search, then predict for X."""
        return self.fit(X, y, sample_weight).predict(X)

    @available_if(lambda self: hasattr(self.estimator, "set_output"))  # type: ignore[untyped-decorator]
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` returns."""
        for model in (self.estimator, getattr(self, "best_estimator_", self.estimator)):
            model.set_output(transform=transform)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = deepcopy(get_tags(self.estimator))
        tags.array_api_support = False
        return tags
