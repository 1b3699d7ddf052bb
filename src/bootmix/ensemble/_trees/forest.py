"""Compact trees that share their settings, and their predictions."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix.ensemble._trees.descent import Descent
from bootmix.ensemble._trees.tree import Tree


def template_of(estimator: Any, d: int, width: int) -> Any:
    """A fit to a few rows checks the settings, and sets the attributes that members share."""
    y = np.arange(width).repeat(2) if is_classifier(estimator) else np.ones((1, width))
    return clone(estimator).fit(np.zeros((len(y), d)), y)


class Forest(StoredPart, kind="forest"):
    """Compact trees. They become scikit-learn's only if someone asks for `estimators`."""

    _stored = "trees recipe follows_edits"

    reason = None  # why the members were not grown by the kernel
    follows_edits = False  # whether bagging is to predict from `estimators`, once they are lent
    is_lent = False

    def __init__(self, trees: list[Tree], template: Any, follows_edits: bool = False) -> None:
        self.trees, self.template, self.follows_edits = trees, template, follows_edits
        # A fitted tree of scikit-learn's does not open beside its later versions, but settings do.
        width = int(getattr(template, "n_classes_", template.n_outputs_))
        self.recipe = type(template), template.get_params(), template.n_features_in_, width

    def __len__(self) -> int:
        return len(self.trees)

    def settings(self) -> dict[str, Any]:
        """Those of the trees, as the installed version of scikit-learn names them."""
        kind, stored, _, _ = self.recipe
        return {name: stored.get(name, default) for name, default in kind().get_params().items()}

    @cached_property
    def template(self) -> Any:
        kind, _, d, width = self.recipe
        return template_of(kind(**self.settings()), d, width)

    @cached_property
    def estimators(self) -> list[Any]:
        self.exported = [tree.export(self.template) for tree in self.trees]
        return list(self.exported)

    @cached_property
    def descent(self) -> Descent:
        return Descent([tree.view() for tree in self.trees])

    def is_edited(self) -> bool:
        """Whether the list `estimators` has been changed in place."""
        return "estimators" in vars(self) and self.estimators != self.exported

    def splits(self, n_members: int) -> tuple[Array, Array]:
        """The column of X and the threshold of each split in the first members."""
        trees = self.trees[:n_members]  # a leaf has no threshold, nor has a split on NaN alone
        inner = [(tree, tree.nodes[np.isfinite(tree.nodes["threshold"])]) for tree in trees]
        columns = np.concatenate([tree.columns[nodes["feature"]] for tree, nodes in inner])
        return columns, np.concatenate([nodes["threshold"] for _, nodes in inner])

    def add_predictions(
        self, members: range, X: Any, out: Array, votes: bool, skipped: Array | None = None
    ) -> None:
        """Add the members' values or votes to `out`, except where `skipped[member, row]`.

        `out` is (member, row, target or class). If its length is 1, all the members add to that.
        """
        self.descent.add_predictions(members, X, out, votes, skipped)
