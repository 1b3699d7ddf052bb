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
from bootmix.ensemble._delegated_docs import delegated_doc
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

    method.__name__, method.__doc__ = name, delegated_doc(name)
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
        The estimator to fit. The search is compiled for decision trees and for bootmix's
        `GaussianMixture`.
    n_resamples : int, default 100
        The number of resamples. The original data is always fitted too.
    scoring : str or callable, optional
        The name of one of scikit-learn's scorers, or a function ``scoring(estimator, X, y)`` for
        which higher is better. The default is the estimator's own `score`.
    random_state : int or RandomState, optional
        The seed of the resamples.

    Attributes
    ----------
    best_estimator_ : estimator
        The fit that scored best. Of equal scores, the first wins.
    best_index_ : int
        Its position in `scores_`.
    best_score_ : float
        Its score.
    scorer_ : callable
        The scorer that was used.
    classes_ : ndarray of shape (n_classes,)
        The labels, if the estimator is a classifier.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names and all were strings.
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
        """Fit the estimator to the data and to each resample, and keep the best fit.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, in any form that the estimator takes.
        y : array_like, optional
            The targets or the classes, if the estimator needs any.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row. It goes to every fit and every score, unless they decline it.
        **params : dict
            Metadata for the estimator and the scorer, if scikit-learn's metadata routing is
            enabled.

        Returns
        -------
        self
            The fitted model.

        Warns
        -----
        sklearn.exceptions.FitFailedWarning
            If the fits to some resamples failed or scored NaN.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
        >>> model = Bumping(DecisionTreeClassifier(max_depth=1), 10, random_state=0).fit(X, y)
        >>> model.scores_.shape, model.best_score_
        ((11,), 1.0)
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
        """Score the best estimator by `scoring`.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The rows to score.
        y : array_like, optional
            Their targets or classes, if the scorer needs any.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row in the score.
        **params : dict
            Metadata for the scorer, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        float
            The score. Higher is better.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
        >>> model = Bumping(DecisionTreeClassifier(max_depth=1), 10, random_state=0).fit(X, y)
        >>> float(model.score([[2], [7]], [0, 1]))
        1.0
        """
        check_is_fitted(self)
        routing.check_metadata(self, "score", params)
        keywords = routing.score_params(self.scorer_, sample_weight, params)
        return call_scorer(self.scorer_, self.best_estimator_, X, y, keywords)

    def get_metadata_routing(self) -> Any:
        """Describe how metadata reaches the estimator and the scorer.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The routes, which scikit-learn reads when its metadata routing is enabled.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> type(Bumping(DecisionTreeClassifier()).get_metadata_routing()).__name__
        'MetadataRouter'
        """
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

    @property
    def classes_(self) -> Any:
        """The labels of the best estimator, if it is a classifier.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
        >>> model = Bumping(DecisionTreeClassifier(max_depth=1), 10, random_state=0).fit(X, y)
        >>> model.classes_
        array([0, 1])
        """
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, as the best estimator saw it.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> X, y = [[0], [1], [8], [9]] * 10, [0, 0, 1, 1] * 10
        >>> model = Bumping(DecisionTreeClassifier(max_depth=1), 10, random_state=0).fit(X, y)
        >>> model.n_features_in_
        1
        """
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns of X, if the best estimator saw any.

        Examples
        --------
        >>> import pandas as pd
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> from bootmix.ensemble import Bumping
        >>> X, y = pd.DataFrame({"age": [0, 1, 8, 9]}), [0, 0, 1, 1]
        >>> Bumping(DecisionTreeClassifier(), random_state=0).fit(X, y).feature_names_in_.tolist()
        ['age']
        """
        return self.best_estimator_.feature_names_in_

    @available_if(lambda self: hasattr(self.estimator, "transform"))  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Find the best fit, and transform X with it.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, in any form that the estimator takes.
        y : array_like, optional
            The targets or the classes, if the estimator needs any.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row. It goes to every fit and every score, unless they decline it.
        **params : dict
            Metadata for the estimator and the scorer, if scikit-learn's metadata routing is
            enabled.

        Returns
        -------
        array_like of shape (n_samples, n_features_out)
            What the best estimator's `transform` gives for X.

        Examples
        --------
        >>> from sklearn.decomposition import PCA
        >>> from bootmix.ensemble import Bumping
        >>> X = [[0, 1], [1, 3], [2, 4], [3, 8]] * 10
        >>> model = Bumping(PCA(1), 5, random_state=0)
        >>> model.fit_transform(X).shape
        (40, 1)
        """
        return self._fit_then("transform", X, y, sample_weight, params)

    @available_if(lambda self: hasattr(self.estimator, "fit_predict"))  # type: ignore[untyped-decorator]
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        """Find the best fit, and predict X with it.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, in any form that the estimator takes.
        y : array_like, optional
            The targets or the classes, if the estimator needs any.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row. It goes to every fit and every score, unless they decline it.
        **params : dict
            Metadata for the estimator and the scorer, if scikit-learn's metadata routing is
            enabled.

        Returns
        -------
        ndarray of shape (n_samples,)
            What the best estimator's `predict` gives for X.

        Examples
        --------
        >>> from bootmix.ensemble import Bumping
        >>> from bootmix.mixture import GaussianMixture
        >>> X = [[1.0], [1.2], [0.8], [5.0], [5.5], [4.5]] * 10
        >>> labels = Bumping(GaussianMixture(2), 5, random_state=0).fit_predict(X)
        >>> labels[:6] == labels[0]
        array([ True,  True,  True, False, False, False])
        """
        return self._fit_then("predict", X, y, sample_weight, params)

    @available_if(lambda self: hasattr(self.estimator, "set_output"))  # type: ignore[untyped-decorator]
    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` and `fit_transform` return.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            The estimator's own container, or a DataFrame of that library. None changes nothing.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from sklearn.decomposition import PCA
        >>> from bootmix.ensemble import Bumping
        >>> X = [[0, 1], [1, 3], [2, 4], [3, 8]] * 10
        >>> model = Bumping(PCA(1), 5, random_state=0)
        >>> model.set_output(transform="pandas").fit_transform(X).columns.tolist()
        ['pca0']
        """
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
