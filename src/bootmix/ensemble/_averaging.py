"""`AveragingRegressor` and `AveragingClassifier`."""

import inspect
import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import Bunch, check_array, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bootmix._runtime import validation as check
from bootmix._runtime.arrays import Array, numeric_array, refuse_masked
from bootmix._runtime.estimators import final_step
from bootmix.ensemble._bagging import BaggingRegressor
from bootmix.ensemble._draws import facing, take_rows, weight_params
from bootmix.ensemble._stacking import (
    least_squares_weights,
    leave_one_out,
    log_loss_weights,
)

METHODS = ("stacking", "uniform", "bic", "evidence")


class _Averaging(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        estimators: Any,
        weights: str = "stacking",
        cv: Any = 5,
        *,
        prior: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights
        self.cv = cv
        self.prior = prior
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit every member to all the rows, and weigh them. `groups` goes to the splitter."""
        check.check_settings(self, {"weights": check.one_of(*METHODS)})
        members, prior = self._checked_members()
        refuse_masked(X, "X")
        refuse_masked(y, "y")
        y = self._targets(column_or_1d(y, warn=True))
        X, y, groups = indexable(X, y, groups)
        row_weights = check.check_weights(sample_weight, len(y))
        fitted = Parallel(self.n_jobs)(
            delayed(_fitted)(member, X, y, row_weights) for member in members.values()
        )
        named, cv_losses = Bunch(**dict(zip(members, fitted, strict=True))), None
        if self.weights == "stacking":
            rows, held_out = self._held_out(fitted, X, y, row_weights, groups)
            counts = np.ones(len(rows)) if row_weights is None else row_weights[rows]
            weights, cv_losses = self._stack(held_out, y[rows], counts)
        elif self.weights == "uniform":
            weights = np.full(len(fitted), 1 / len(fitted))
        else:
            logs = _log_evidences(named, self.weights, X, y, row_weights)
            weights = softmax(
                np.log(prior, out=np.full(len(prior), -np.inf), where=prior > 0) + logs
            )
        self.estimators_, self.named_estimators_ = fitted, named
        self.weights_, self.cv_losses_ = weights, cv_losses
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep=False)
        for name, member in self._named().items() if deep else []:
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named().keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    n_features_in_ = property(lambda self: self.estimators_[0].n_features_in_)
    feature_names_in_ = property(lambda self: self.estimators_[0].feature_names_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(m).input_tags for m in self._named().values() if hasattr(m, "fit")]
        tags.input_tags.sparse = all(one.sparse for one in inputs)
        tags.input_tags.allow_nan = all(one.allow_nan for one in inputs)
        return tags

    def _named(self) -> dict[str, Any]:
        """Nothing, if `estimators` is malformed; `fit` says so."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        sound = all(
            isinstance(p, tuple | list) and len(p) == 2 and isinstance(p[0], str) for p in pairs
        )
        return dict(pairs) if sound else {}

    def _checked_members(self) -> tuple[dict[str, Any], Array]:
        named = self._named()
        kept = np.array([not isinstance(m, str) or m != "drop" for m in named.values()], bool)
        reserved = named.keys() & self.get_params(deep=False).keys() or "__" in " ".join(named)
        if not kept.any() or len(named) < len(self.estimators) or reserved:
            raise ValueError(
                "`estimators` must be a list of (name, estimator), not all 'drop'. The names must "
                "differ from each other and from the parameters, and hold no '__'."
            )
        members = {name: named[name] for name, keep in zip(named, kept, strict=True) if keep}
        for name, member in members.items():
            if is_classifier(self) and not hasattr(member, "predict_proba"):
                raise ValueError(f"{name!r} must be a classifier with `predict_proba`.")
            if is_regressor(self) and not (hasattr(member, "fit") and is_regressor(member)):
                raise ValueError(f"{name!r} must be a regressor.")
        if self.prior is not None and self.weights not in ("bic", "evidence"):
            raise ValueError("`prior` applies only to weights='bic' and weights='evidence'.")
        prior = kept * 1.0 if self.prior is None else numeric_array(self.prior, "`prior`") * 1.0
        if prior.shape != kept.shape or not (prior.min() >= 0 and 0 < prior[kept].sum() < np.inf):
            raise ValueError(f"`prior` must be {len(kept)} non-negative numbers, not all zero.")
        return members, prior[kept]

    def _held_out(
        self, fitted: list[Any], X: Any, y: Array, weights: Array | None, groups: Any
    ) -> tuple[Array, Array]:
        """The rows that were tested, and what each member said of them, as (row, member)."""
        cv = LeaveOneOut() if isinstance(self.cv, str) and self.cv == "loo" else self.cv
        cv, n = check_cv(cv, y, classifier=is_classifier(self)), len(y)
        if type(cv) is LeaveOneOut:  # its training rows are made when needed, since they are n^2
            folds: list[Any] = [(None, test) for test in np.arange(n)[:, None]]
        else:
            folds = [(np.arange(n)[a], np.arange(n)[b]) for a, b in cv.split(X, y, groups)]
        if not folds:
            raise ValueError("`cv` gave no splits. A generator of them can be used only once.")
        rows, columns = np.concatenate([test for _, test in folds]), []
        for model in fitted:
            column = np.full(len(rows), np.nan)
            if type(cv) is LeaveOneOut and is_regressor(self):
                column = leave_one_out(model, X, y, np.ones(n) if weights is None else weights)
            unknown = np.isnan(column)
            needed = [folds[i] for i in np.flatnonzero(unknown)] if folds[0][0] is None else folds
            if needed:
                jobs = (delayed(_tested)(model, X, y, weights, *fold) for fold in needed)
                column[unknown] = np.concatenate(Parallel(self.n_jobs)(jobs))
            if not np.isfinite(column).all():
                raise ValueError(f"{model} predicted NaN or infinity for held-out rows.")
            columns.append(column)
        return rows, np.transpose(columns)

    def _weighted(self) -> list[tuple[Any, Any, float]]:
        check_is_fitted(self)
        return [(i, self.estimators_[i], self.weights_[i]) for i in np.flatnonzero(self.weights_)]


def _fitted(member: Any, X: Any, y: Array, weights: Array | None) -> Any:
    model = clone(member)
    model.fit(X, y, **weight_params(model, weights))
    return model


def _tested(member: Any, X: Any, y: Array, weights: Any, train: Any, test: Array) -> Array:
    """Predictions or, from a classifier, the probability that it gives each row's own class."""
    train = np.delete(np.arange(len(y)), test) if train is None else train
    fitting, tested = (facing(member, take_rows(X, rows), train) for rows in (train, test))
    model = _fitted(member, fitting, y[train], take_rows(weights, train))
    if not is_classifier(model):
        return np.ravel(model.predict(tested))
    return np.vecdot(model.predict_proba(tested), y[test, None] == model.classes_)


def _moments(member: Any, X: Any, least: float) -> tuple[Array, Any]:
    """Its mean and variance. A variance that may lack the noise is at least `least`."""
    model, rows = final_step(member, X)
    options = inspect.signature(model.predict).parameters
    ours = "include_noise" in options
    unable = ours and (issparse(rows) or getattr(model, "_solution", True) is None)
    if unable or "return_std" not in options or isinstance(model, BaggingRegressor):
        return model.predict(rows), least
    mean, std = model.predict(rows, return_std=True)
    return mean, np.maximum(std**2, 0 if ours else least)


def _log_evidences(named: Bunch, method: str, X: Any, y: Array, weights: Array | None) -> Array:
    logs, intercepts = [], set()
    for name, member in named.items():
        model, rows = final_step(member, X)
        needed = "bic" if method == "bic" else "log_evidence_"
        if not hasattr(model, needed):
            raise ValueError(
                f"weights={method!r} needs `{needed}`, which {name!r} lacks. bootmix's "
                "LinearRegression, Ridge and LogisticRegression have `bic`, and its "
                "BayesianLinearRegression and BayesianLogisticRegression `log_evidence_`."
            )
        if method == "bic" and getattr(getattr(model, "_solution", None), "residual_dof", 1) < 1e-6:
            raise ValueError(
                f"{name!r} has as many coefficients as rows, so its BIC means nothing."
            )
        arguments = (rows, y) if weights is None else (rows, y, weights)
        logs.append(-model.bic(*arguments) / 2 if method == "bic" else model.log_evidence_)
        intercepts.add(getattr(model, "fit_intercept", None))
    if method == "evidence" and intercepts >= {True, False}:
        warnings.warn(
            "Only some members fit an intercept. Its prior is flat, so their evidences cannot be "
            "compared. Give it a prior, as a column of ones.",
            RuntimeWarning,
            stacklevel=3,
        )
    return np.array(logs)


class AveragingRegressor(RegressorMixin, _Averaging):  # type: ignore[misc]
    """A weighted mean of regressors (Hastie, Tibshirani and Friedman 2009, 8.8).

    Parameters
    ----------
    estimators : list of (name, estimator)
        Pipelines will do, and "drop" leaves one out.
    weights : {"stacking", "uniform", "bic", "evidence"}, default "stacking"
        The non-negative weights with a sum of 1 that minimise the cross-validated squared error;
        equal weights; or posterior model probabilities, from the members' `bic` or `log_evidence_`.
    cv : int, splitter, iterable of splits or "loo", default 5
        For stacking. Leave-one-out needs no refits for bootmix's linear models.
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

    Examples
    --------
    >>> from bootmix.ensemble import AveragingRegressor
    >>> from bootmix.linear_model import Ridge
    >>> members = [("light", Ridge(0.01)), ("heavy", Ridge(100))]
    >>> AveragingRegressor(members, cv="loo").fit([[0], [1], [2], [3]], [0, 1, 2, 3]).weights_
    array([1., 0.])
    """

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The weighted mean and, with `return_std`, the standard deviation of the mixture.

        That adds the spread between the models to each one's own predictive variance, noise
        included. With stacking, a member other than bootmix's linear models adds at least its
        cross-validated squared error.
        """
        weights, means, variances = [], [], []
        for i, model, weight in self._weighted():
            least = 0 if self.cv_losses_ is None else self.cv_losses_[i]
            mean, variance = _moments(model, X, least) if return_std else (model.predict(X), 0)
            weights.append(weight)
            means.append(np.ravel(mean))
            variances.append(np.broadcast_to(np.ravel(variance), len(mean)))
        mean = np.dot(weights, means)
        return (
            (mean, np.sqrt(np.dot(weights, variances + (means - mean) ** 2)))
            if return_std
            else mean
        )

    def _targets(self, y: Array) -> Array:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _stack(self, predictions: Array, y: Array, counts: Array) -> tuple[Array, Array]:
        errors = (predictions - y[:, None]) * np.sqrt(counts / counts.sum())[:, None]
        return least_squares_weights(errors), np.square(errors).sum(axis=0)


class AveragingClassifier(ClassifierMixin, _Averaging):  # type: ignore[misc]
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

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability."""
        return np.sum([weight * m.predict_proba(X) for _, m, weight in self._weighted()], axis=0)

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
        return log_loss_weights(chances, counts), losses
