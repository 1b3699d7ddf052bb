"""What the two random forests share: their settings, their fit and their views of the trees."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, check_X_y
from sklearn.utils.validation import check_is_fitted

from bootmix._core.arrays import Array
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights, refuse_masked_or_nat
from bootmix._validation.estimators import validated
from bootmix._validation.limits import require_memory
from bootmix.ensemble._bagged import base, categories, growth, out_of_bag
from bootmix.ensemble._bagged.members import EstimatorList, Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.parallel import filters_kept
from bootmix.ensemble._trees.forest import Forest


def _count_or_fraction(least: int, closed: bool) -> check.Rule:
    def holds(value: Any) -> bool:
        if isinstance(value, Integral):
            return int(value) >= least
        return isinstance(value, Real) and (0 < float(value) < 1 or (closed and value == 1))

    floats = f"a float in the range (0.0, 1.0{']' if closed else ')'}"
    return f"an int in the range [{least}, inf) or {floats}", holds


def either(first: check.Rule, second: check.Rule) -> check.Rule:
    return f"{first[0]} or {second[0]}", lambda v: first[1](v) or second[1](v)


def criterion_among(*names: str) -> check.Rule:
    """scikit-learn also takes an object of its private class `Criterion`."""
    description, holds = check.one_of(*names)
    return description, lambda v: holds(v) or "Criterion" in [c.__name__ for c in type(v).__mro__]


ARRAY_LIKE: check.Rule = "an array-like", lambda v: hasattr(v, "__len__") and not isinstance(v, str)
CATEGORIES = check.optional(either(check.one_of("from_dtype"), ARRAY_LIKE))
SETTINGS = base.SETTINGS | {
    "oob_score": either(check.BOOLEAN, ("a callable", callable)),
    "max_samples": check.optional(either(check.integer(1), check.POSITIVE)),
    "max_depth": check.optional(check.integer(1)),
    "min_samples_split": _count_or_fraction(2, closed=True),
    "min_samples_leaf": _count_or_fraction(1, closed=False),
    "min_weight_fraction_leaf": (
        "a float in the range [0.0, 0.5]",
        lambda v: check.NON_NEGATIVE[1](v) and v <= 0.5,
    ),
    "max_features": check.optional(
        either(check.one_of("sqrt", "log2"), _count_or_fraction(1, closed=True))
    ),
    "max_leaf_nodes": check.optional(check.integer(2)),
    "min_impurity_decrease": check.NON_NEGATIVE,
    "ccp_alpha": check.NON_NEGATIVE,
    "monotonic_cst": check.optional(ARRAY_LIKE),
}
# The kernel takes a sparse X in dense form if that has so few cells in all, or for each entry.
SMALL_MATRIX, CELLS_PER_ENTRY = 2**16, 16


class RandomForest(base.BaggedEnsemble):
    """A subclass supplies `_settings`, `_targets` and `_weights`."""

    _stored = f"{base.BaggedEnsemble._stored} preprocessor"
    _settings: ClassVar[dict[str, check.Rule]]

    @filters_kept()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow a tree on each resample of the rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The training rows. They are read as float32, and may hold NaN unless X is sparse.
        y : array_like of shape (n_samples,) or (n_samples, n_outputs)
            The targets or the classes.
        sample_weight : array_like of shape (n_samples,), optional
            The rows' chances of being drawn or, with ``bootstrap=False``, their weights.

        Returns
        -------
        self
            The fitted forest.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> RandomForestRegressor(random_state=0).fit(X, y).engine_
        'compiled'
        """
        self._check_settings()
        earlier = self._current_members() if self.warm_start and hasattr(self, "_members") else None
        size = self.n_estimators
        require_memory(growth.MEMBER_BYTES * size, f"`n_estimators={size}`")
        new = growth.members_to_add(earlier, size)
        if not new and (not self.oob_score or hasattr(self, "oob_score_")):
            return self
        X, y = self._training_data(X, y, warm=bool(earlier))
        y = self._targets(y, warm=bool(earlier))
        weights = self._weights(y, check_weights(sample_weight, len(y)))
        draws = self._plan_draws(X.shape[0], X.shape[1], weights, warm=bool(earlier))
        if new:
            self.estimator_ = self._unfitted_tree()
            balanced = self.bootstrap and self.class_weight == "balanced_subsample"
            weighting = growth.Weighting(None if self.bootstrap else weights, balanced)
            members = growth.fit_members(self, draws, new, X, y, {}, weighting)
            self._keep(earlier, members, draws, [np.arange(X.shape[1])] * size)
            self._record_errors(X, y)
            for name in out_of_bag.ATTRIBUTES:
                self.__dict__.pop(name, None)
        if self.oob_score:
            out_of_bag.set_attributes(self, draws, X, y)
        return self

    @property
    def estimators_(self) -> list[Any]:
        """The list of fitted trees, which are scikit-learn's.

        Change the list, or assign another, to change the forest.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> RandomForestRegressor(random_state=0).fit(X, y).estimators_[0].predict([[9]])
        array([5.])
        """
        return self._current_members().estimators

    @estimators_.setter
    def estimators_(self, estimators: list[Any]) -> None:
        if len(estimators) and not hasattr(self, "_width"):  # a forest that is built by hand
            self._width = estimators[0].tree_.value[0].size
        estimators = estimators if isinstance(estimators, list) else list(estimators)
        self._members = EstimatorList.on_all_columns(estimators, is_classifier(self))
        self._draws, self._as_drawn = [], False

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, as a list of arrays.

        They are not stored, so each reading draws them again from the same seed.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> RandomForestRegressor(random_state=0).fit(X, y).estimators_samples_[0].shape
        (40,)
        """
        self._current_members()
        if not self._as_drawn:
            raise AttributeError(
                "`estimators_samples_` is unknown once `estimators_` is changed. "
                "Read it before the change, or fit again."
            )
        return super().estimators_samples_

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity, averaged over the trees that split.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0, 7], [1, 7]] * 10, [1, 5] * 10
        >>> RandomForestRegressor(random_state=0).fit(X, y).feature_importances_
        array([1., 0.])
        """
        if not isinstance(members := self._current_members(), Forest):
            return super().feature_importances_
        entropy = members.settings()["criterion"] in ("entropy", "log_loss", "poisson")
        total = np.sum([tree.importances(entropy) for tree in members.trees], axis=0)
        return total / (total.sum() or 1)

    @filters_kept()
    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            The numbers of the nodes, as the trees in `estimators_` have them.

        Examples
        --------
        >>> from bootmix.ensemble import RandomForestRegressor
        >>> X, y = [[0], [1], [8], [9]] * 10, [1, 1, 5, 5] * 10
        >>> RandomForestRegressor(3, random_state=0).fit(X, y).apply([[0], [9]])
        array([[1, 1, 1],
               [2, 2, 2]])
        """
        if isinstance(members := self._current_members(), Forest):
            return members.descent.leaves(self._new_rows(X))
        refuse_masked_or_nat(X, "X")
        return super().apply(X)

    def __len__(self) -> int:
        return len(self._current_members())

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_members"):
            self._current_members()
        return super().__getstate__()

    def _unfitted_tree(self) -> Any:
        tree = type(self.estimator)()
        known = tree.get_params()  # a pickle may list those of another version of scikit-learn
        settings = {name: getattr(self, name) for name in self.estimator_params if name in known}
        if "categorical_features" in known:  # the trees see neither names nor types
            settings["categorical_features"] = categories.mask_of(self)
        return tree.set_params(**settings | {"random_state": None})

    def _as_samples(self, rows: Array) -> Array:
        return rows if self.bootstrap else np.sort(rows)

    def _record_errors(self, X: Any, y: Array) -> None:
        """Keep what prediction intervals need of the trees that were just added."""

    def _current_members(self) -> Members:
        """The members, after any change that the user has made to the list `estimators_`."""
        if "_members" not in vars(self):
            check_is_fitted(self, "_members")
        if self._members.is_edited():
            self.estimators_ = self._members.estimators
        return self._members

    def _check_settings(self) -> None:
        check.check_settings(self, self._settings)
        if hasattr(self, "categorical_features"):
            check.check_settings(self, {"categorical_features": CATEGORIES})
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if self.oob_score and not self.bootstrap:
            raise ValueError(
                "Out of bag estimation only available if bootstrap=True. "
                "Set that, or set oob_score=False."
            )

    def _training_data(self, X: Any, y: Any, warm: bool) -> tuple[Any, Array]:
        """y has two dimensions only if it has several columns."""
        if issparse(y):
            raise ValueError(
                "sparse multilabel-indicator for y is not supported. Pass `y.toarray()`."
            )
        refuse_masked_or_nat(X, "X")
        refuse_masked_or_nat(y, "y")
        if categories.find(self, X, warm):
            X = categories.numbered(self, X, reset=True)
            X, y = check_X_y(X, y, multi_output=True, estimator=self, **base.ROWS)
        else:
            X, y = validated(self, X, y, multi_output=True, reset=not warm, **base.ROWS)
        if issparse(X):
            assert_all_finite(X, input_name="X")
            if X.shape[0] * X.shape[1] <= max(SMALL_MATRIX, CELLS_PER_ENTRY * X.nnz):
                X = X.astype(np.float32).toarray()
        if y.ndim == 2 and y.shape[1] == 1:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=4,
            )
            y = y[:, 0]
        if warm and y.size // len(y) != self.n_outputs_:
            raise ValueError(
                f"A warm start needs a y with the same {self.n_outputs_} columns. "
                "Check y, or set warm_start=False."
            )
        self.n_outputs_: int = y.size // len(y)
        return X, y

    def _plan_draws(self, n: int, d: int, weights: Array | None, warm: bool) -> MemberDraws:
        n_draws = self._count_draws(n, weights, n)
        if n_draws >= 2**31:
            raise ValueError(
                f"Effective max_samples={n_draws} must be below 2**31. Lower `max_samples`."
            )
        require_memory(12 * n_draws, f"`max_samples={self.max_samples}`")
        chances = weights / weights.sum() if weights is not None and self.bootstrap else None
        return MemberDraws(self._seed(warm), n, n_draws, d, d, bool(self.bootstrap), False, chances)

    def _new_rows(self, X: Any) -> Any:
        if categories.mask_of(self) is not None:
            refuse_masked_or_nat(X, "X")
            return categories.numbered(self, X, reset=False)
        if issparse(X := super()._new_rows(X)):  # as in scikit-learn, it may not hold NaN
            assert_all_finite(X, input_name="X")
        return X

    @filters_kept()
    def _predictions(self, X: Any, return_std: bool) -> tuple[Array, Any]:
        return self._mean(self._current_members(), self._new_rows(X), return_std, {})
