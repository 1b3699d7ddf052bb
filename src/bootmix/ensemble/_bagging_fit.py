"""What the two bagging estimators share: their settings, their fit and their predictions."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.metadata_routing import UNUSED, process_routing
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix._validation.estimators import validated
from bootmix._validation.limits import require_memory
from bootmix.ensemble._bagged import base, growth, out_of_bag
from bootmix.ensemble._bagged.members import EstimatorList, Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.fitting import is_pairwise, rows_with_weight, take_params
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._members.routing import add_own_requests, check_metadata

COUNT_OR_FRACTION: check.Rule = (
    "an int in the range [1, inf) or a float in the range (0.0, 1.0]",
    lambda v: isinstance(v, Real) and 0 < float(v) <= (np.inf if isinstance(v, Integral) else 1),
)
ESTIMATOR: check.Rule = (
    "an object with 'fit' and 'predict'",
    lambda v: hasattr(v, "fit") and hasattr(v, "predict"),
)
SETTINGS = base.SETTINGS | {
    "estimator": check.optional(ESTIMATOR),
    "max_samples": check.optional(COUNT_OR_FRACTION),
    "max_features": COUNT_OR_FRACTION,
    **dict.fromkeys(["bootstrap_features", "oob_score"], check.BOOLEAN),
}


class Bagging(base.BaggedEnsemble):
    """A subclass supplies `_targets`."""

    estimators_features_: list[Array]

    @filters_kept()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit each member to its own resample of the data.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array_like of shape (n_samples,)
            The targets or the classes. A regressor also takes a column for each of several targets.
        sample_weight : array_like of shape (n_samples,), optional
            Each row's chance of being drawn is proportional to its weight.
        **fit_params : dict
            Metadata for the members' `fit`, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> len(BaggingRegressor(n_estimators=20, random_state=0).fit(X, y))
        20
        """
        check.check_settings(self, SETTINGS)
        check_metadata(self, "fit", fit_params)
        if fit_params:
            fit_params = dict(process_routing(self, "fit", **fit_params).estimator.fit)
        if self.oob_score and not self.bootstrap:
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True. "
                "Set that, or set oob_score=False."
            )
        if self.oob_score and self.warm_start:
            raise ValueError(
                "Out of bag estimate only available if warm_start=False. "
                "Set that, or set oob_score=False."
            )
        earlier = self._members if self.warm_start and hasattr(self, "_members") else None
        refuse_masked_or_nat(X, "X", readers=[self.estimator])
        refuse_masked_or_nat(y, "y")
        X, y = validated(self, X, y, multi_output=True, reset=not earlier, **base.ROWS)
        y = self._targets(y, warm=bool(earlier))
        draws = self._plan_draws(X.shape[0], X.shape[1], sample_weight, warm=bool(earlier))
        size = self.n_estimators
        require_memory(growth.MEMBER_BYTES * size, f"`n_estimators={size}`")
        if not (new := growth.members_to_add(earlier, size)):
            return self

        default = DecisionTreeClassifier() if is_classifier(self) else DecisionTreeRegressor()
        self.estimator_ = default if self.estimator is None else self.estimator
        kept = rows_with_weight(draws.chances, X, y, is_classifier(self))
        if kept is None or is_pairwise(self.estimator_):
            members = growth.fit_members(self, draws, new, X, y, fit_params)
        else:
            data = X[kept], y[kept], take_params(fit_params, kept, len(y))
            members = growth.fit_members(self, draws.restricted_to(kept), new, *data)
        columns = [own.astype(np.int64) for own in draws.columns(new)]
        columns = self.estimators_features_ + columns if earlier else columns
        self._keep(earlier, members, draws, columns)
        self.estimators_features_ = columns
        for name in out_of_bag.ATTRIBUTES:
            self.__dict__.pop(name, None)
        if self.oob_score:
            out_of_bag.set_attributes(self, draws, X, y)
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The list of fitted members.

        Assign a list to change them. Editing one in place may have no effect until you do.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> model = BaggingRegressor(random_state=0).fit(X, y)
        >>> model.estimators_[0].predict([[9]])
        array([5.])
        """
        check_is_fitted(self, "_members")
        if (members := self._members).follows_edits and not members.is_lent:
            self._lend(members.estimators).reason = members.reason
        return self._members.estimators

    @estimators_.setter
    def estimators_(self, estimators: list[Any]) -> None:
        self._lend(estimators)
        self._as_drawn = False

    def _lend(self, estimators: list[Any]) -> EstimatorList:
        columns = vars(self).get("estimators_features_", [])
        self._members = lent = EstimatorList(estimators, columns, is_classifier(self))
        lent.is_lent = True
        return lent

    def get_metadata_routing(self) -> Any:
        """Describe how metadata reaches the members and the ensemble's own methods.

        Returns
        -------
        sklearn.utils.metadata_routing.MetadataRouter
            The routes, which scikit-learn reads when its metadata routing is enabled.

        Examples
        --------
        >>> from bootmix.ensemble import BaggingRegressor
        >>> type(BaggingRegressor().get_metadata_routing()).__name__
        'MetadataRouter'
        """
        own = [(method, "sample_weight") for method in ("fit", "score")]
        own += [(method, "return_std") for method in ("predict", "predict_proba")]
        router = super().get_metadata_routing()
        return add_own_requests(router, self, dict.fromkeys(own, UNUSED))

    def _plan_draws(self, n: int, d: int, sample_weight: Any, warm: bool) -> MemberDraws:
        weights = check_weights(sample_weight, n)
        available = n if weights is None else np.count_nonzero(weights)
        n_draws = self._count_draws(n, weights, int(available))
        if n_draws > (2**31 - 1 if self.bootstrap else available):
            raise ValueError(
                f"Effective max_samples={n_draws} must be below 2**31, and <= n_samples="
                f"{available} to be able to sample without replacement. "
                "Lower `max_samples`."
            )
        require_memory(12 * n_draws, f"`max_samples={self.max_samples}`")
        if weights is not None and not self.bootstrap:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True, got False.",
                stacklevel=4,
            )
        k = self.max_features * (1 if isinstance(self.max_features, Integral) else d)
        if int(k) > d:
            raise ValueError(
                "max_features must be <= n_features. "
                f"It is {self.max_features}, but X has {d} columns."
            )
        seed = self._seed(warm)
        chances = None if weights is None else weights / weights.sum()
        with_replacement = bool(self.bootstrap), bool(self.bootstrap_features)
        return MemberDraws(seed, n, n_draws, d, max(1, int(k)), *with_replacement, chances)

    def _members_and_rows(self, X: Any) -> tuple[Members, Any]:
        if "_members" not in vars(self):
            check_is_fitted(self, "_members")
        if isinstance(self._members, EstimatorList):
            self._members.columns = self.estimators_features_
        return self._members, self._new_rows(X)

    def _routed(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The keywords for the one method of the members that `method` calls."""
        if params and method != "decision_function" and self._votes():
            raise ValueError("Metadata for the members' predictions needs voting='soft'.")
        check_metadata(self, method, params)
        if not params:
            return {}
        (own,) = process_routing(self, method, **params).estimator.values()
        return dict(own)

    def _predictions(
        self, method: str, X: Any, return_std: bool, params: dict[str, Any]
    ) -> tuple[Array, Any]:
        """The members' mean and its standard error or None, each as (row, target or class)."""
        members, X = self._members_and_rows(X)
        if params := self._routed(method, params):
            columns = self.estimators_features_
            members = EstimatorList(members.estimators, columns, is_classifier(self))
        return self._mean(members, X, return_std, params)
