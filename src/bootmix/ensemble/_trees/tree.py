"""Compact trees: how they predict, and how they become scikit-learn's."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels import descend
from bootmix._core.storage import StoredPart
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches

NODE = np.dtype([("feature", "i4"), ("threshold", "f4"), ("right", "i4"), ("leaf", "i4")])


@dataclass(eq=False)
class Tree(StoredPart, kind="tree"):
    """trees/nodes.pxd describes `nodes`. Its features are the `columns` of X."""

    _stored = "nodes columns values weights counts squares"

    nodes: Array
    columns: Array
    values: Array  # (leaf, target or class), and then one number for each leaf
    weights: Array
    counts: Array
    squares: Array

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
        leaves = np.array_equal(nodes["leaf"][~inner], np.arange(len(self.values)))
        leaves &= all(
            np.shape(a) == self.values.shape[:1] for a in (self.weights, self.counts, self.squares)
        )
        if not (len(nodes) and sound.all() and leaves and self.values.ndim == 2):
            raise ValueError("This tree's pickle is damaged: its nodes do not form a tree.")

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def export(self, template: Any) -> Any:
        """A copy of a fitted scikit-learn tree that holds this one, made as pickle does it."""
        nodes, leaf, width = self.nodes, self.nodes["leaf"] >= 0, self.values.shape[1]
        table = np.zeros((len(nodes), width + 4))
        table[leaf, :-1] = np.c_[self.values, self.weights, self.counts, self.squares]
        descend.pool_leaves(nodes, table)
        values, (weights, counts, squares, heights) = table[:, :width], table[:, width:].T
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
        values = np.ascontiguousarray(values).reshape(-1, *state["values"].shape[1:])
        member = deepcopy(template)
        member.tree_ = kind(*arguments)
        member.tree_.__setstate__(
            {
                "max_depth": heights[0].astype(int),
                "node_count": len(nodes),
                "nodes": theirs,
                "values": values,
            }
        )
        return member


def add_predictions(
    trees: list[Tree], X: Array, out: Array, votes: bool = False, skipped: Array | None = None
) -> None:
    """Add up the trees' values or votes for float32 X, except where `skipped[tree, row]`."""
    for tree in trees:
        if tree.values.shape[1] != out.shape[1] or tree.columns.view("u4").max() >= X.shape[1]:
            raise ValueError("The trees do not match the shape of X and of the targets.")
    in_order = np.arange(X.shape[1], dtype=np.int32).tobytes()
    plain = all(tree.columns.tobytes() == in_order for tree in trees) and not np.isnan(X.min())
    seconds = 2e-8 * len(trees)

    def work(start: int, stop: int) -> None:
        skips = None if skipped is None else np.ascontiguousarray(skipped[:, start:stop])
        threads = thread_count(seconds * (stop - start))
        descend.add_predictions(trees, X[start:stop], plain, votes, skips, out[start:stop], threads)

    # A thread's rows share the cache with the tree that they are going down.
    rows = max(256, min(2**14, 2**18 // X.shape[1])) * thread_count()
    run_batches(work, range(len(X)), KernelPace(seconds, rows))
