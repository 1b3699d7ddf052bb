"""The members of a bagged ensemble, compact or not, behind one way of asking them."""

from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.ensemble._members.draws import Draws
from bootmix.ensemble._trees.grower import float32_rows
from bootmix.ensemble._trees.tree import Tree, add_predictions


def template_of(estimator: Any, d: int, width: int) -> Any:
    """A fit to a few rows checks the settings, and sets the attributes that members share."""
    y = np.arange(width).repeat(2) if is_classifier(estimator) else np.zeros((1, width))
    return clone(estimator).fit(np.zeros((len(y), d)), y)


class Forest(StoredPart, kind="forest"):
    """Compact trees. They become scikit-learn's only if someone asks for `estimators`."""

    _stored = "trees recipe"

    def __init__(self, trees: list[Tree], template: Any) -> None:
        self.trees, vars(self)["template"] = trees, template
        # A fitted tree of scikit-learn's does not open beside its later versions, but settings do.
        width = int(getattr(template, "n_classes_", template.n_outputs_))
        self.recipe = type(template), template.get_params(), template.n_features_in_, width

    def __len__(self) -> int:
        return len(self.trees)

    @cached_property
    def template(self) -> Any:
        kind, settings, d, width = self.recipe
        known = {name: settings[name] for name in settings.keys() & kind().get_params()}
        return template_of(kind(**known), d, width)

    @cached_property
    def estimators(self) -> list[Any]:
        return [tree.export(self.template) for tree in self.trees]

    def splits(self, n_members: int) -> tuple[Array, Array]:
        """The column of X and the threshold of each split in the first members."""
        inner = [(tree, tree.nodes[tree.nodes["leaf"] < 0]) for tree in self.trees[:n_members]]
        columns = np.concatenate([tree.columns[nodes["feature"]] for tree, nodes in inner])
        return columns, np.concatenate([nodes["threshold"] for _, nodes in inner])

    def add(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Array | None = None
    ) -> None:
        """Add the members' values or votes to `out`, except where `skipped[member, row]`."""
        trees = self.trees[members.start : members.stop]
        if not issparse(X):
            add_predictions(trees, float32_rows(X), out, votes, skipped)
            return
        X = X.tocsr()
        for rows in gen_batches(X.shape[0], max(1, 2**22 // X.shape[1])):
            add_predictions(trees, float32_rows(X[rows].toarray()), out[rows], votes)

    def add_each(self, X: Any, out: Array, votes: bool) -> None:
        """Add each member's values or votes to `out[member]`."""
        for rows in gen_batches(X.shape[0], max(1, 2**22 // X.shape[1])):
            dense = float32_rows(X[rows].toarray() if issparse(X) else X[rows])
            for tree, own in zip(self.trees, out, strict=True):
                add_predictions([tree], dense, own[rows], votes)


class Committee(StoredPart, kind="committee"):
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

    def add(
        self,
        members: range,
        X: Any,
        out: Array,
        votes: bool,
        skipped: Array | None = None,
        params: dict[str, Any] | None = None,
    ) -> None:
        params = params or {}
        for i, member in enumerate(members):
            rows = np.arange(len(out)) if skipped is None else np.flatnonzero(skipped[i] == 0)
            if not len(rows):
                continue
            estimator, seen = self.estimators[member], X[rows][:, self.columns[member]]
            if not self.classifies:
                out[rows] += np.reshape(estimator.predict(seen, **params), (len(rows), -1))
            elif votes or not hasattr(estimator, "predict_proba"):
                out[rows, estimator.predict(seen, **params)] += 1
            else:
                out[np.ix_(rows, estimator.classes_)] += estimator.predict_proba(seen, **params)

    def add_each(
        self, X: Any, out: Array, votes: bool, params: dict[str, Any] | None = None
    ) -> None:
        for member, own in enumerate(out):
            self.add(range(member, member + 1), X, own, votes, params=params)


Members: TypeAlias = Forest | Committee


def out_of_bag(members: Members, draws: Draws, X: Any, width: int, votes: bool) -> Array:
    """Each row's mean over the members that never saw it; NaN if there are none."""
    totals, n_unseen = np.zeros((draws.n_rows, width)), np.zeros(draws.n_rows)
    for batch in gen_batches(len(members), max(1, 2**22 // max(draws.n_rows, draws.n_draws))):
        numbers = range(batch.start, batch.stop)
        seen = np.zeros((len(numbers), draws.n_rows), np.uint8)
        np.put_along_axis(seen, draws.rows(numbers), 1, axis=1)
        members.add(numbers, X, totals, votes, seen)
        n_unseen += len(numbers) - seen.sum(axis=0)
    return totals / np.where(n_unseen, n_unseen, np.nan)[:, None]
