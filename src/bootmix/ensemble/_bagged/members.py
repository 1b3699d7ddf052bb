"""The fitted members of a bagged ensemble: compact trees, or a list of any estimators."""

from typing import Any, TypeAlias

import numpy as np
from sklearn.tree import BaseDecisionTree

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.ensemble._trees.forest import Forest


class EstimatorList(StoredPart, kind="committee"):
    """Any fitted estimators, each with its columns of X. Classifiers know the classes by number."""

    _stored = "estimators columns classifies"

    def __init__(self, estimators: list[Any], columns: list[Array], classifies: bool) -> None:
        self.estimators, self.columns, self.classifies = estimators, columns, classifies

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


Members: TypeAlias = Forest | EstimatorList
