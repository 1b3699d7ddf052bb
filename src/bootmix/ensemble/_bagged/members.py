"""The fitted members of a bagged ensemble: compact trees, or a list of any estimators."""

import operator
from typing import Any, TypeAlias

import numpy as np
from sklearn.tree import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.ensemble._trees.descent import Descent
from bootmix.ensemble._trees.forest import Forest
from bootmix.ensemble._trees.tree import view_of_estimator

CLASSIFIERS = DecisionTreeClassifier, ExtraTreeClassifier
REGRESSORS = DecisionTreeRegressor, ExtraTreeRegressor
ROWS_PER_COPY = 1000  # copying a tree costs as much as predicting these, and a row for each node


class EstimatorList(StoredPart, kind="committee"):
    """Any fitted estimators, each with its columns of X. Classifiers know the classes by number."""

    _stored = "estimators columns classifies reason"

    reason: str | None = "The members were fitted outside the kernel, or assigned to `estimators_`."
    follows_edits = True
    is_lent = False  # to the user, who may edit a member at any time, so no copy of it is kept

    def __init__(self, estimators: list[Any], columns: list[Array], classifies: bool) -> None:
        self.estimators, self.columns, self.classifies = estimators, columns, classifies
        self.as_listed = list(estimators)

    @classmethod
    def on_all_columns(cls, estimators: list[Any], classifies: bool) -> "EstimatorList":
        columns = np.arange(estimators[0].n_features_in_ if estimators else 0)
        return cls(estimators, [columns] * len(estimators), classifies)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.as_listed = list(self.estimators)

    def is_edited(self) -> bool:
        """Whether the list `estimators` has been changed in place."""
        return self.estimators != self.as_listed

    def __len__(self) -> int:
        return len(self.estimators)

    def splits(self, n_members: int) -> tuple[Array, Array]:
        """As `Forest.splits`. Only a plain tree has any."""
        columns, thresholds = [np.empty(0, int)], [np.empty(0)]
        for estimator, own in zip(self.estimators[:n_members], self.columns, strict=False):
            is_numeric = getattr(estimator, "categorical_features", None) is None
            if isinstance(estimator, BaseDecisionTree) and is_numeric:
                tree = estimator.tree_
                inner = (tree.feature >= 0) & np.isfinite(tree.threshold)
                columns.append(own[tree.feature[inner]])
                thresholds.append(tree.threshold[inner])
        return np.concatenate(columns), np.concatenate(thresholds)

    def add_predictions(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Any = None, /, **params: Any
    ) -> None:
        """As `Forest.add_predictions`. `params` go to each member's method."""
        if not params and self.is_lent:
            if descent := self._fresh_descent(members, X.shape[0], out.shape[2]):
                return descent.add_predictions(range(len(members)), X, out, votes, skipped)
        elif not params and (descent := self._kept_descent(out.shape[2])):
            return descent.add_predictions(members, X, out, votes, skipped)
        for i, member in enumerate(members):
            rows = np.arange(X.shape[0]) if skipped is None else np.flatnonzero(skipped[i] == 0)
            if not len(rows):
                continue
            estimator, seen = self.estimators[member], X[rows][:, self.columns[member]]
            own = out[i if len(out) > 1 else 0]
            if not self.classifies:
                own[rows] += np.reshape(estimator.predict(seen, **params), (len(rows), -1))
            elif votes or not hasattr(estimator, "predict_proba"):
                own[rows, estimator.predict(seen, **params)] += 1
            else:
                own[np.ix_(rows, estimator.classes_)] += estimator.predict_proba(seen, **params)

    def _kept_descent(self, width: int) -> Descent | None:
        parts = [*self.estimators, *self.columns]
        known, descent = vars(self).get("compact", ([], None))
        if len(parts) != len(known) or not all(map(operator.is_, parts, known)):
            self.compact = parts, (descent := self._fresh_descent(range(len(self)), np.inf, width))
        return descent

    def _fresh_descent(self, members: range, n_rows: float, width: int) -> Descent | None:
        """If the members are scikit-learn's trees, compact copies predict many rows much faster."""
        views = []
        for member in members:
            tree = self.estimators[member]
            if not self._is_plain_tree(tree, width):
                return None
            if n_rows < ROWS_PER_COPY + tree.tree_.node_count:
                return None
            if not (view := view_of_estimator(tree, np.asarray(self.columns[member]))):
                return None
            views.append(view)
        return Descent(views) if views else None

    def _is_plain_tree(self, member: Any, width: int) -> bool:
        kinds = CLASSIFIERS if self.classifies else REGRESSORS
        if type(member) not in kinds or getattr(member, "categorical_features", None) is not None:
            return False
        return member.tree_.value[0].size == width  # or else it never saw some of the classes


Members: TypeAlias = Forest | EstimatorList
