"""`Bumping`."""

import warnings
from copy import deepcopy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bootmix._core.storage import Stored
from bootmix._validation import settings as check
from bootmix._validation.arrays import refuse_masked_or_nat
from bootmix._validation.limits import require_memory
from bootmix.ensemble._candidates import CandidateFitter, CandidateSearch, call_scorer
from bootmix.ensemble._members import routing, scales
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._trees.grower import float32_rows, why_not_compiled
from bootmix.mixture import GaussianMixture

SETTINGS = {
    "estimator": ("an object with 'fit'", lambda v: hasattr(v, "fit")),
    "n_resamples": check.integer(0),
    "scoring": check.optional(("a str or a callable", lambda v: isinstance(v, str) or callable(v))),
    "random_state": check.SEED,
}
PREDICTIONS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
ROUTED_METHODS = (*PREDICTIONS, "transform", "inverse_transform")


def _delegate(name: str) -> Any:
    @filters_kept()
    def method(self: "Bumping", *args: Any, **options: Any) -> Any:
        check_is_fitted(self)
        if args:
            refuse_masked_or_nat(args[0], "X", readers=[self.estimator])
        keywords: dict[str, Any] = {}
        for key, value in options.items():  # an alias gives way to the estimator's own name
            named = {key: value}
            requested = name in ROUTED_METHODS and routing.routed(self.estimator, name, {}, **named)
            keywords |= requested or named
        return getattr(self.best_estimator_, name)(*args, **keywords)

    method.__name__, method.__doc__ = name, f"`{name}` of the best estimator."
    return available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), name)
    )(method)


class Bumping(Stored, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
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
    engine_ : {"compiled", "python"}
        Whether a kernel fitted the resamples, or the estimator's own `fit` did.
    engine_reason_ : str or None
        The setting or the data that made `engine_` "python".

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

    _stored = "scoring"

    def __init__(
        self, estimator: Any, n_resamples: int = 100, scoring: Any = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.scoring = scoring
        self.random_state = random_state

    @filters_kept()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Search. `sample_weight` goes to every fit and every score, unless they decline it.

        With metadata routing, `params` go to the estimator and the scorer, as they request.
        """
        check.check_settings(self, SETTINGS)
        routing.check_metadata(self, "fit", params)
        require_memory(8 * self.n_resamples, f"`n_resamples={self.n_resamples}`")
        refuse_masked_or_nat(X, "X", readers=[self.estimator])
        refuse_masked_or_nat(y, "y")
        fitter = CandidateFitter(self, X, y, sample_weight, params)
        X, y = fitter.X, fitter.y
        members, reason = range(1, self.n_resamples + 1), self._why_not_compiled(fitter)
        is_mixture = type(self.estimator) is GaussianMixture
        rows = None if reason or is_mixture else float32_rows(X)
        template = None if rows is None else fitter.tree_template(rows)
        search = CandidateSearch(fitter, self.n_resamples, template)
        scales.warn_of_lost_splits(self.estimator, X, y, compiled=rows is not None, stacklevel=3)
        if y is not None and hasattr(self.estimator, "__sklearn_tags__") and is_regressor(self):
            consequence = "scikit-learn's R² and squared error mean nothing"
            scales.warn_of_lost_squares(y, consequence, stacklevel=3)
        if rows is not None:
            far_weights = fitter.weights is not None and scales.safe_unit(fitter.weights) != 1
            missed = bool(scales.why_sklearn_misses_splits(self.estimator, X, y))
            regrow = template is not None or far_weights or missed
            search.among_trees(members, rows, self.scoring is None, regrow)
        elif reason := reason or search.among_mixtures(members):
            search.among_any(members)
        if n_failed := np.isnan(search.scores[1:]).sum():
            warnings.warn(
                f"{n_failed} of {self.n_resamples} fits failed or scored NaN. {search.failure}",
                FitFailedWarning,
                stacklevel=3,
            )
        if search.best.warned:  # the search is muted, so fit the winner again to show its warnings
            fitter.score(fitter.fitted(search.best_index))
        self.best_estimator_, self.best_index_ = search.best.model, search.best_index
        self.scores_, self.scorer_, self._scoring = search.scores, fitter.scorer, self.scoring
        self.best_score_ = float(self.scores_[self.best_index_])
        self.engine_, self.engine_reason_ = "python" if reason else "compiled", reason
        return self

    def _why_not_compiled(self, fitter: CandidateFitter) -> str | None:
        if not self.n_resamples:
            return "With `n_resamples=0`, the only fit is the estimator's own."
        if type(self.estimator) is GaussianMixture:
            scored = self.scoring is not None
            return "The search among mixtures is not compiled with `scoring`." if scored else None
        reason = why_not_compiled(self.estimator, fitter.X, fitter.y)
        if not reason and (others := sorted(fitter.params.keys() - {"sample_weight"})):
            return f"Trees are not compiled when `fit` passes them `{others[0]}`."
        return reason

    @filters_kept()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """The best estimator's score, by `scoring`."""
        check_is_fitted(self)
        routing.check_metadata(self, "score", params)
        keywords = routing.score_params(self.scorer_, sample_weight, params)
        return call_scorer(self.scorer_, self.best_estimator_, X, y, keywords)

    def get_metadata_routing(self) -> Any:
        """The routes to the estimator and to the scorer."""
        scorer = check_scoring(self.estimator, self.scoring, allow_none=True)
        fits = ("fit", "fit_transform", "fit_predict")
        to_estimator = [(name, "fit") for name in fits] + [(name, name) for name in ROUTED_METHODS]
        to_estimator += [("fit_transform", "transform"), ("fit_predict", "predict")]
        to_scorer = [(name, "score") for name in (*fits, "score")]
        router = MetadataRouter(owner=self)
        router.add(estimator=self.estimator, method_mapping=routing.mapping(to_estimator))
        router.add(scorer=scorer, method_mapping=routing.mapping(to_scorer))
        defaults = {
            (method, "sample_weight"): UNUSED
            for method, child in [("fit", self.estimator), ("score", scorer)]
            if routing.has_chosen(child, method, "sample_weight")
        }
        return routing.add_own_requests(router, self, defaults)

    def _fit_then(self, method: str, X: Any, y: Any, weights: Any, params: dict[str, Any]) -> Any:
        later = {k: v for k, v in params.items() if routing.requests(self.estimator, method, k)}
        only_later = {name for name in later if not routing.requests(self, "fit", name)}
        first = {name: value for name, value in params.items() if name not in only_later}
        return getattr(self.fit(X, y, weights, **first), method)(X, **later)

    predict, predict_proba, predict_log_proba, decision_function = map(_delegate, PREDICTIONS)
    transform, inverse_transform = map(_delegate, ["transform", "inverse_transform"])
    get_feature_names_out = _delegate("get_feature_names_out")
    score_samples, sample, bic, aic = map(_delegate, ["score_samples", "sample", "bic", "aic"])
    classes_ = property(lambda self: self.best_estimator_.classes_)
    n_features_in_ = property(lambda self: self.best_estimator_.n_features_in_)
    feature_names_in_ = property(lambda self: self.best_estimator_.feature_names_in_)

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Search, then transform X."""
        return self._fit_then("transform", X, y, sample_weight, params)

    @available_if(lambda self: hasattr(self.estimator, "fit_predict"))  # type: ignore[untyped-decorator]
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Search, then predict for X."""
        return self._fit_then("predict", X, y, sample_weight, params)

    @available_if(lambda self: hasattr(self.estimator, "set_output"))  # type: ignore[untyped-decorator]
    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that `transform` returns."""
        for model in (self.estimator, getattr(self, "best_estimator_", self.estimator)):
            model.set_output(transform=transform)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A scorer's class is private to scikit-learn, so only the fit's `scoring` is stored."""
        return {name: value for name, value in super().__getstate__().items() if name != "scorer_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "scorer_" in state:  # as 0.1.0 pickled it
            self._scoring = self.scoring
        elif "best_estimator_" in state:
            self.scorer_ = check_scoring(self.best_estimator_, self._scoring)

    def __sklearn_tags__(self) -> Any:
        tags = deepcopy(get_tags(self.estimator))
        tags.array_api_support = False
        return tags
