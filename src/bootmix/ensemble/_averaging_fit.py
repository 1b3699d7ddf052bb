"""What the two averaging estimators share: their settings, and fitting and weighing the members."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import Bunch, get_tags, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bootmix._core.arrays import Array
from bootmix._core.estimators import final_step
from bootmix._core.storage import Stored
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, numeric_array, refuse_masked_or_nat
from bootmix.ensemble._folds import has_grouped_form, make_folds
from bootmix.ensemble._members import routing
from bootmix.ensemble._members.engines import ReportsEngine, why_python
from bootmix.ensemble._members.fitting import is_pairwise, rows_with_weight, take_params, take_rows
from bootmix.ensemble._members.parallel import call_each, filters_kept
from bootmix.ensemble._members.scales import warn_of_lost_splits
from bootmix.ensemble._stacking import fitted_clone, held_out
from bootmix.inference._evidence import Evidence

SETTINGS = {"weights": check.one_of("stacking", "uniform", "bic", "evidence")}


class Averaging(Stored, ReportsEngine, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    _stored = "unit unit_losses"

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

    @filters_kept()
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, **params: Any
    ) -> Self:
        """Fit every member to all the rows, and find the members' weights.

        Parameters
        ----------
        X : array_like of shape (n_samples, n_features)
            The training rows, in any form that the members take.
        y : array_like of shape (n_samples,)
            The targets or the classes.
        sample_weight : array_like of shape (n_samples,), optional
            The weight of each row, in the members' fits and in the loss that stacking minimises.
        groups : array_like of shape (n_samples,), optional
            The label of each row's group. Stacking holds each group out whole.
        **params : dict
            Metadata for the members and the splitter, if scikit-learn's metadata routing is
            enabled.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> model.fit(X, y).weights_
        array([1., 0.])
        """
        check.check_settings(self, SETTINGS)
        members, prior = self._checked_members()
        routing.check_metadata(self, "fit", params)
        refuse_masked_or_nat(X, "X", readers=members.values())
        refuse_masked_or_nat(y, "y")
        y = self._targets(column_or_1d(y, warn=True))
        X, y, groups = indexable(X, y, groups)
        row_weights = check_weights(sample_weight, len(y))
        keywords = self._member_params(members, row_weights, groups, params)
        kept = None
        if all(routing.weights_in(own) is row_weights for own in keywords):
            kept = rows_with_weight(row_weights, X, y, is_classifier(self))
            kept = None if any(map(is_pairwise, members.values())) else kept
        whole = X, y
        if kept is not None:
            keywords = [take_params(own, kept, len(y)) for own in keywords]
            X, y, row_weights = take_rows(X, kept), y[kept], take_rows(row_weights, kept)
        pairs = zip(members.values(), keywords, strict=True)
        fitted = call_each((partial(fitted_clone, m, X, y, own) for m, own in pairs), self.n_jobs)
        for member in fitted:
            warn_of_lost_splits(member, X, y, compiled=False, stacklevel=3)
        named, cv_losses = Bunch(**dict(zip(members, fitted, strict=True))), None
        if self.weights == "stacking":
            for_splitter = {"groups": groups} | routing.routed(self.cv, "split", params)
            folds = make_folds(self.cv, *whole, is_classifier(self), kept, for_splitter)
            rows = np.concatenate([test for _, test in folds])
            pairs = zip(fitted, keywords, strict=True)
            predictions = [held_out(m, X, y, own, folds, self.n_jobs) for m, own in pairs]
            counts = np.ones(len(rows)) if row_weights is None else row_weights[rows]
            weights, cv_losses = self._stack(np.transpose(predictions), y[rows], counts)
        elif self.weights == "uniform":
            weights = np.full(len(fitted), 1 / len(fitted))
        else:
            log_prior = np.log(prior, out=np.full(len(prior), -np.inf), where=prior > 0)
            weights = softmax(log_prior + _log_evidences(named, self.weights, X, y, row_weights))
        self.estimators_, self.named_estimators_ = fitted, named
        self.weights_, self.cv_losses_ = weights, cv_losses
        return self

    def get_metadata_routing(self) -> Any:
        """Describe how metadata reaches the members and the splitter.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The routes, which scikit-learn reads when its metadata routing is enabled.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> type(model.get_metadata_routing()).__name__
        'MetadataRouter'
        """
        members = [member for member in self._named().values() if hasattr(member, "fit")]
        router, to_member = MetadataRouter(owner=self), routing.mapping([("fit", "fit")])
        router.add(method_mapping=to_member, **{f"member_{i}": m for i, m in enumerate(members)})
        stacks = self.weights == "stacking"
        if stacks:
            router.add(splitter=self.cv, method_mapping=routing.mapping([("fit", "split")]))
        defaults = {("fit", "groups"): True if stacks and has_grouped_form(self.cv) else UNUSED}
        if any(routing.has_chosen(member, "fit", "sample_weight") for member in members):
            defaults["fit", "sample_weight"] = UNUSED
        return routing.add_own_requests(router, self, defaults)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the settings of the average, and those of its members.

        Parameters
        ----------
        deep : bool, default True
            Whether to include each member under its name, and its settings as ``name__setting``.

        Returns
        -------
        dict
            The value of each setting.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> model.get_params()["heavy__alpha"]
        100
        """
        params: dict[str, Any] = super().get_params(deep=False)
        for name, member in self._named().items() if deep else []:
            inner = member.get_params() if hasattr(member, "get_params") else {}
            params |= {name: member} | {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change the settings of the average, or replace or change its members.

        Parameters
        ----------
        **params : dict
            The new values, under the names that `get_params` gives. A member that is set to "drop"
            is left out.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> model.set_params(light="drop", heavy__alpha=10).estimators
        [('light', 'drop'), ('heavy', Ridge(alpha=10))]
        """
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named().keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X, as the first member saw it.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> model.fit(X, y).n_features_in_
        1
        """
        return self.estimators_[0].n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns of X, if the first member saw any.

        Examples
        --------
        >>> import pandas as pd
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> model.fit(pd.DataFrame({"age": [0, 1, 2, 3]}), [0, 1, 2, 3]).feature_names_in_.tolist()
        ['age']
        """
        return self.estimators_[0].feature_names_in_

    @property
    def engine_reason_(self) -> str | None:
        """The reason why `engine_` is "python", or None if every member's fit was compiled.

        Examples
        --------
        >>> from bootmix.ensemble import AveragingRegressor
        >>> from bootmix.linear_model import Ridge
        >>> model = AveragingRegressor([("light", Ridge(0.01)), ("heavy", Ridge(100))], cv="loo")
        >>> X, y = [[0], [1], [2], [3]], [0, 1, 2, 3]
        >>> print(model.fit(X, y).engine_reason_)
        None
        """
        check_is_fitted(self)
        return next(filter(None, map(why_python, self.estimators_)), None)

    def __getstate__(self) -> dict[str, Any]:
        """A pickled `Bunch` would name scikit-learn's private attributes, so a dict is stored."""
        state = super().__getstate__()
        if "named_estimators_" in state:
            state["named_estimators_"] = dict(self.named_estimators_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "named_estimators_" in state:
            self.named_estimators_ = Bunch(**state["named_estimators_"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(m).input_tags for m in self._named().values() if hasattr(m, "fit")]
        tags.input_tags.sparse = all(one.sparse for one in inputs)
        tags.input_tags.allow_nan = all(one.allow_nan for one in inputs)
        return tags

    def _named(self) -> dict[str, Any]:
        """Nothing, if `estimators` is malformed; `fit` says so."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        paired = all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs)
        return dict(pairs) if paired and all(isinstance(name, str) for name, _ in pairs) else {}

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
                raise ValueError(
                    f"{name!r} must be a classifier with `predict_proba`. "
                    "Replace it in `estimators`, or wrap it in CalibratedClassifierCV."
                )
            if is_regressor(self) and not (hasattr(member, "fit") and is_regressor(member)):
                raise ValueError(
                    f"{name!r} must be a regressor. "
                    "Replace it in `estimators`, or use AveragingClassifier for classifiers."
                )
        if self.prior is not None and self.weights not in ("bic", "evidence"):
            raise ValueError(
                "`prior` applies only to weights='bic' and weights='evidence'. "
                "Choose one of those, or leave `prior` out."
            )
        prior = kept * 1.0 if self.prior is None else numeric_array(self.prior, "`prior`") * 1.0
        if prior.shape != kept.shape or not (prior.min() >= 0 and 0 < prior[kept].sum() < np.inf):
            raise ValueError(f"`prior` must be {len(kept)} non-negative numbers, not all zero.")
        return members, prior[kept]

    def _member_params(
        self, members: dict[str, Any], weights: Array | None, groups: Any, params: dict[str, Any]
    ) -> list[dict[str, Any]]:
        keywords = [routing.fit_params(m, weights, params, groups=groups) for m in members.values()]
        chosen = any(routing.has_chosen(m, "fit", "sample_weight") for m in members.values())
        if weights is not None and not chosen:  # then every member must take them
            pairs = zip(members.values(), keywords, strict=True)
            keywords = [own | routing.weight_params(member, weights) for member, own in pairs]
        taken = any(value is groups for own in keywords for value in own.values())
        if groups is not None and self.weights != "stacking" and not taken:
            warnings.warn(
                f"`groups` is unused with weights={self.weights!r}, which takes the rows for "
                "independent. Use weights='stacking' to hold groups out, or leave `groups` out.",
                stacklevel=4,
            )
        return keywords

    def _with_weight(self, X: Any) -> list[tuple[Any, Any, float]]:
        """Check X, and give the number, estimator and weight of each member that has any."""
        check_is_fitted(self)
        refuse_masked_or_nat(X, "X", readers=self.estimators_)
        return [(i, self.estimators_[i], self.weights_[i]) for i in np.flatnonzero(self.weights_)]


def _log_evidences(named: Bunch, method: str, X: Any, y: Array, weights: Array | None) -> Array:
    logs, intercepts = [], set()
    for name, member in named.items():
        model, rows = final_step(member, X)
        needed = "bic" if method == "bic" else "log_evidence_"
        own = getattr(model, "_evidence", None) if method == "evidence" else None
        if not (isinstance(own, Evidence) or hasattr(model, needed)):
            raise ValueError(
                f"weights={method!r} needs `{needed}`, which {name!r} lacks. bootmix's "
                "LinearRegression, Ridge and LogisticRegression have `bic`, and its BayesianRidge, "
                "BayesianLinearRegression and BayesianLogisticRegression have an evidence."
            )
        if method == "bic" and getattr(getattr(model, "_solution", None), "residual_dof", 1) < 1e-6:
            raise ValueError(
                f"{name!r} has as many coefficients as rows, so its BIC means nothing. "
                "Drop it from `estimators`, or use weights='stacking'."
            )
        arguments = (rows, y) if weights is None else (rows, y, weights)
        if method == "bic":
            logs.append(-model.bic(*arguments) / 2)
        else:
            logs.append(own.log_evidence if isinstance(own, Evidence) else model.log_evidence_)
        intercepts.add(getattr(model, "fit_intercept", None))
    if method == "evidence" and intercepts >= {True, False}:
        warnings.warn(
            "Only some members fit an intercept. Its prior is flat, so their evidences cannot be "
            "compared. Give it a prior, as a column of ones.",
            RuntimeWarning,
            stacklevel=4,
        )
    return np.array(logs)
