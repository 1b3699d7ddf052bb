"""`Bumping`."""

import warnings
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.utils import gen_batches, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array, refuse_masked, require_memory
from bootmix._runtime.kernels.descend import losses
from bootmix._runtime.seeds import draw_seed
from bootmix._runtime.threads import thread_count
from bootmix.ensemble._draws import Draws, fit_on_rows
from bootmix.ensemble._grower import Grower, compiled_rows
from bootmix.ensemble._trees import Tree
from bootmix.mixture import GaussianMixture
from bootmix.mixture._candidates import candidate_scores

SETTINGS = {
    "estimator": ("an object with 'fit'", lambda v: hasattr(v, "fit")),
    "n_resamples": check.integer(0),
    "scoring": check.optional(("a str or a callable", lambda v: isinstance(v, str) or callable(v))),
    "random_state": check.SEED,
}


def _delegate(name: str) -> Any:
    def method(self: "Bumping", X: Any, *args: Any, **options: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, *args, **options)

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
        search = _Search(self, X, y, sample_weight)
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
        for caught in search.caught:
            warnings.warn(caught.message, stacklevel=2)
        self.best_estimator_, self.best_index_ = search.best, search.best_index
        self.scores_, self.scorer_ = search.scores, search.scorer
        self.best_score_ = float(self.scores_[self.best_index_])
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The best estimator's score, by `scoring`."""
        check_is_fitted(self)
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.scorer_(self.best_estimator_, X, y, **params)

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")
    classes_ = property(lambda self: self.best_estimator_.classes_)
    n_features_in_ = property(lambda self: self.best_estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.best_estimator_.feature_names_in_)

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Search, then transform X."""
        return self.fit(X, y, sample_weight).transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = deepcopy(get_tags(self.estimator))
        tags.array_api_support = False
        return tags


class _Search:
    """Holds the scores, and the best fit with the warnings that it gave."""

    def __init__(self, settings: Bumping, X: Any, y: Any, sample_weight: Any) -> None:
        self.estimator, (self.X, self.y) = settings.estimator, indexable(X, y)
        self.scorer = check_scoring(self.estimator, settings.scoring)
        n = self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)
        self.weights = check.check_weights(sample_weight, n)
        self.params = {} if self.weights is None else {"sample_weight": self.weights}
        self.draws = Draws(draw_seed(None, settings.random_state), n, n)
        self.scores, self.failure = np.full(settings.n_resamples + 1, np.nan), ""

        self.best, self.best_index = self.draws.seeded(self.estimator, 0, keep_given=True), 0
        with warnings.catch_warnings(record=True, action="always") as self.caught:
            self.best.fit(self.X, self.y, **self.params)
        self.scores[0] = self._score(self.best)

    def among_any(self, members: range) -> None:
        for member in members:
            rows = self.draws.rows(range(member, member + 1))[0]
            candidate = self.draws.seeded(self.estimator, member)
            with warnings.catch_warnings(record=True, action="always") as caught:
                try:
                    fit_on_rows(candidate, self.X, self.y, rows, self.params)
                    self.scores[member] = self._score(candidate)
                except ValueError as error:  # as when a resample has one class
                    self.failure = f"The last said: {error}"
            if self._wins(member):
                self.best, self.best_index, self.caught = candidate, member, caught

    def among_trees(self, members: range, X: Array, own_score: bool) -> None:
        plain, classifies = self.best, is_classifier(self.best)
        y = np.asarray(self.y).ravel() if classifies else np.asarray(self.y, np.float64)
        grower = Grower(plain, X, y, self.weights)
        targets, total = grower.targets, len(X) if self.weights is None else self.weights.sum()
        if not classifies:  # the loss that scores 0
            centred = targets - np.average(targets, axis=0, weights=self.weights)
            total = total * np.average(centred**2, axis=0, weights=self.weights)
        numbers = iter(members)

        def keep(trees: list[Tree]) -> None:
            if own_score:
                threads = thread_count(1e-8 * len(X) * len(trees))
                lost = losses(trees, X, targets, self.weights, classifies, threads)
                scores = 1 - np.divide(lost, total, out=np.sign(lost), where=total > 0).mean(axis=1)
            else:
                scores = np.array([self._score(tree.export(plain)) for tree in trees])
            for tree, score, member in zip(trees, scores, numbers, strict=False):
                self.scores[member] = score
                if self._wins(member):
                    self.best, self.best_index = tree, member

        draws = Draws(self.draws.seed, len(X), len(X), grower.d, grower.d)
        grower.grow(draws, members, keep, np.inf)
        self.best = self.best.export(plain) if self.best_index else plain

    def among_mixtures(self, members: range) -> bool:
        """False if the kernel does not cover the estimator."""
        if type(self.best) is not GaussianMixture or self.best.verbose or not self.best.max_iter:
            return False
        data = self.best._training_data(self.X, self.weights, self.best.n_features_in_)
        if data.incomplete:
            return False
        weights = 1 if self.weights is None else self.weights
        size = thread_count() * min(16, max(1, 2**18 // len(data.X)))
        for batch in gen_batches(len(members), size) if members else []:
            self.scores[1:][batch] = candidate_scores(
                data,
                (
                    (self.draws.seeded(self.estimator, member), self.draws.counts(member) * weights)
                    for member in members[batch]
                ),
            )
        best = self.best_index
        for member in members:
            self.best_index = member if self._wins(member) else self.best_index
        if self.best_index:  # fit it again as an estimator, with all its attributes and warnings
            winner, self.best_index = self.best_index, best
            self.among_any(range(winner, winner + 1))
        return True

    def _score(self, candidate: Any) -> float:
        return float(self.scorer(candidate, self.X, self.y, **self.params))

    def _wins(self, member: int) -> bool:
        """By more than rounding, so that the kernel's sums decide as the scorer's would."""
        score, best = self.scores[member], self.scores[self.best_index]
        margin = 1e-12 * abs(best) if np.isfinite(best) else 0
        return bool(score > best + margin or (np.isnan(best) and not np.isnan(score)))
