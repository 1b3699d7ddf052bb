"""A compact decision tree, and how it becomes one of scikit-learn's."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order

from bootmix._core.arrays import Array
from bootmix._core.kernels import descend
from bootmix._core.storage import StoredPart
from bootmix.ensemble._members.scales import safe_unit

NODE = np.dtype([("feature", "i4"), ("threshold", "f4"), ("right", "i4"), ("leaf", "i4")])


@dataclass(eq=False)
class Tree(StoredPart, kind="tree"):
    """trees/nodes.pxd describes `nodes`. Its features are the `columns` of X."""

    _stored = "nodes columns values weights counts squares"

    nodes: Array
    columns: Array
    values: Array  # (leaf, target or class)
    weights: Array  # each leaf's total weight
    counts: Array  # each leaf's number of distinct rows
    squares: Array  # each leaf's sum of squared deviations or, for Poisson, half its deviance

    def __setstate__(self, state: dict[str, Array]) -> None:
        """The kernels trust a tree, so one that comes from outside is checked."""
        super().__setstate__(state)
        self.nodes = nodes = np.require(self.nodes, NODE, ["C", "A"])
        self.values = np.require(self.values, np.float64, ["C", "A"])
        place, inner = np.arange(len(nodes)), nodes["leaf"] < 0
        sound = np.where(
            inner,
            (place + 1 < nodes["right"]) & (nodes["right"] < len(nodes)),
            (nodes["right"] == place) & np.isnan(nodes["threshold"]),
        )
        sound &= (nodes["feature"] >= 0) & (nodes["feature"] < len(self.columns))
        n_open = 1 + np.cumsum(np.where(inner, 1, -1))  # the children that are still to come
        sound &= (n_open == 0) == (place == len(nodes) - 1)
        leaves = np.array_equal(nodes["leaf"][~inner], np.arange(len(self.values)))
        by_leaf = self.weights, self.counts, self.squares
        leaves &= all(np.shape(array) == self.values.shape[:1] for array in by_leaf)
        if not (len(nodes) and sound.all() and leaves and self.values.ndim == 2):
            raise ValueError(
                "This tree's pickle is damaged: its nodes do not form a tree. "
                "Load another copy, or fit again."
            )

    def view(self) -> descend.TreeView:
        """For the kernels, which number the features as X does."""
        nodes = self.nodes
        if self.columns.tobytes() != np.arange(len(self.columns), dtype=np.int32).tobytes():
            nodes = nodes.copy()
            nodes["feature"] = self.columns[nodes["feature"]]
        return descend.TreeView(nodes, self.values, self.counts)

    def importances(self, entropy: bool) -> Array:
        """Each feature's share of the fall in impurity, or zeros if there is none."""
        falls, unit = np.zeros(len(self.columns)), safe_unit(self.values)
        values = self.values if unit == 1 else self.values / unit
        weights = self.weights / self.weights.max()
        descend.impurity_decreases(self.nodes, values, weights, entropy, falls)
        return falls / (falls.sum() or 1)

    def export(self, template: Any) -> Any:
        """A copy of a fitted scikit-learn tree that holds this one, made as pickle does it."""
        nodes, leaf, width = self.nodes, self.nodes["leaf"] >= 0, self.values.shape[1]
        by_leaf = self.values, self.weights, self.counts, self.squares
        values, weights, counts, squares = (array[nodes["leaf"].clip(0)] for array in by_leaf)
        poisson = template.criterion == "poisson"
        depth = descend.pool_leaves(nodes, values, weights, counts, squares, poisson)
        impurity = squares / weights / width
        if hasattr(template, "classes_"):
            logs = np.log2(values, out=np.zeros_like(values), where=values > 0)
            impurity = np.vecdot(values, 1 - values if template.criterion == "gini" else -logs)

        kind, arguments, state = template.tree_.__reduce__()
        theirs = np.zeros(len(nodes), state["nodes"].dtype)
        theirs["left_child"] = np.where(leaf, -1, np.arange(len(nodes)) + 1)
        theirs["right_child"] = np.where(leaf, -1, nodes["right"])
        theirs["feature"] = np.where(leaf, -2, nodes["feature"])
        theirs["threshold"] = np.where(leaf, -2, nodes["threshold"])
        theirs["impurity"], theirs["missing_go_to_left"] = impurity, nodes["leaf"] == -1
        theirs["n_node_samples"], theirs["weighted_n_node_samples"] = counts, weights
        if "split_kind" in theirs.dtype.names:  # from scikit-learn 1.10 on
            theirs["split_kind"] = np.where(leaf, -1, 0)  # none, or by a threshold
        values = values.reshape(-1, *state["values"].shape[1:])
        state = {"max_depth": depth, "node_count": len(nodes), "nodes": theirs, "values": values}
        member = deepcopy(template)
        member.tree_ = kind(*arguments)
        member.tree_.__setstate__(state)
        return member


def view_of_estimator(estimator: Any, columns: Array) -> descend.TreeView | None:
    """A compact copy of a tree that scikit-learn fitted to these columns of X.

    With several outputs, a leaf's values for them all are in one row. The user may have cut
    branches off. If the user has made branches meet, there is no copy.
    """
    theirs = estimator.tree_
    left, right = theirs.children_left, theirs.children_right
    order = _preorder(left, right)
    own, place = np.arange(len(order)), np.zeros(len(left), np.intp)
    inner, exact, place[order] = left[order] >= 0, theirs.threshold[order], own
    rights = place[np.where(inner, right[order], order)]
    if (inner & ((place[left[order]] != own + 1) | (rights <= own))).any():
        return None
    with np.errstate(over="ignore", under="ignore"):
        near = exact.astype(np.float32)
        below = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
    nodes, leaves = np.empty(len(order), NODE), order[~inner]
    nodes["feature"] = columns[np.where(inner, theirs.feature[order], 0)]
    nodes["threshold"], nodes["right"] = np.where(inner, below, np.nan), rights
    nodes["leaf"] = np.where(theirs.missing_go_to_left[order], -1, -2)
    nodes["leaf"][~inner] = np.arange(len(leaves))
    values = theirs.value[leaves].reshape(len(leaves), -1)
    return descend.TreeView(nodes, values, theirs.n_node_samples[leaves])


def _preorder(left: Array, right: Array) -> Array:
    """The nodes of a tree with these children, each followed by its left and its right subtree."""
    inner, numbers = left >= 0, np.arange(len(left))
    unpruned = len(left) == 2 * inner.sum() + 1
    if unpruned and (~inner | ((left == numbers + 1) & (right > numbers))).all():  # depth first
        return numbers
    children = np.column_stack([left[inner], right[inner]]).ravel()
    starts = np.r_[0, 2 * np.cumsum(inner)]
    edges = csr_array((np.ones(len(children)), children, starts), shape=(len(left),) * 2)
    edges.check_format()
    return depth_first_order(edges, 0, return_predecessors=False)
