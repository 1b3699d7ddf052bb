"""Grow the trees that a scikit-learn decision tree's settings describe."""

import math
import sys
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array, gen_batches
from sklearn.utils.class_weight import compute_sample_weight

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Criterion
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace
from bootmix._validation import settings as check
from bootmix._validation.arrays import check_weights
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.scales import safe_unit
from bootmix.ensemble._trees.tree import NODE, Tree

LEAF = np.dtype([("weight", "f8"), ("n_rows", "f8"), ("squares", "f8")])  # as in trees/grow.pyx
COMPILED = {
    "criterion": check.one_of("squared_error", "gini", "entropy", "log_loss"),
    "splitter": check.one_of("best"),
    "min_weight_fraction_leaf": check.equal_to(0),
    "max_leaf_nodes": check.equal_to(None),
    "min_impurity_decrease": check.equal_to(0),
    "ccp_alpha": check.equal_to(0),
    "monotonic_cst": check.equal_to(None),
    "categorical_features": check.equal_to(None),
}


def float32_rows(X: Any) -> Array:
    """As scikit-learn's trees see X."""
    options = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}
    return check_array(X, input_name="X", **options)


def why_not_compiled(estimator: Any, X: Any, y: Any) -> str | None:
    """A sentence that names the setting or the data that the kernel does not cover, if any."""
    if type(estimator) not in (DecisionTreeRegressor, DecisionTreeClassifier):
        return f"The members are fitted by {type(estimator).__name__}, which is not compiled."
    for name, (_, holds) in COMPILED.items():
        if not holds(value := getattr(estimator, name, None)):
            setting = f"{name}={value!r}" if np.isscalar(value) else name
            return f"Trees with `{setting}` are not compiled."
    if issparse(X) or issparse(y):
        return f"Trees are not compiled for a sparse {'X' if issparse(X) else 'y'}."
    if np.isnan(float32_rows(X).min()):
        return "Trees are not compiled for an X with NaN."
    labels = np.atleast_1d(y)
    if is_classifier(estimator) and labels.size > len(labels):
        return "Classification trees are not compiled for a y with several columns."
    return "Trees are not compiled for 2**30 rows or more." if len(labels) >= 2**30 else None


def compiled_rows(estimator: Any, X: Any, y: Any) -> Array | None:
    """X for the kernel, or None if it does not cover this estimator or these data."""
    return None if why_not_compiled(estimator, X, y) else float32_rows(X)


class TreeGrower:
    """The job of growing each member's tree. `template` is a fitted tree with the settings."""

    most_threads = sys.maxsize

    def __init__(
        self, template: Any, X: Array, y: Array, draws: MemberDraws, weights: Array | None = None
    ) -> None:
        self.sorted, self.draws, n = _sorted_entries(X), draws, len(X)
        max_depth = min(template.max_depth or n, n)
        leaf, split = (
            min(int(size), n + 1) if isinstance(size, Integral) else math.ceil(size * n)
            for size in (template.min_samples_leaf, template.min_samples_split)
        )
        self.limits = {"max_depth": max_depth, "max_features": template.max_features_}
        self.limits |= {"min_leaf": leaf, "min_split": max(split, 2 * leaf)}
        depth = min(max_depth, math.log2(draws.n_draws) + 1)
        self.seconds = 1e-9 * draws.n_features * (n + 2 * depth * min(n, draws.n_draws))
        self.scratch = np.empty((0, 0), np.uint64)
        self.two_classes = False
        if is_classifier(template):
            if template.class_weight is not None:
                by_class = compute_sample_weight(template.class_weight, y)
                weights = by_class if weights is None else weights * by_class
            y, self.width = np.searchsorted(template.classes_, y), int(template.n_classes_)
            self.criterion = Criterion.GINI if template.criterion == "gini" else Criterion.ENTROPY
            if self.width == 2 and self.criterion == Criterion.GINI:
                self.two_classes, self.width, self.criterion = True, 1, Criterion.SQUARES
        else:
            self.width = template.n_outputs_
            self.criterion = Criterion.SQUARES if self.width == 1 else Criterion.SEVERAL_SQUARES
        # The kernel works in units where squares neither overflow nor underflow.
        self.targets = np.require(y, np.float64, ["C", "A", "E"])
        self.unit = safe_unit(self.targets)
        if self.unit != 1:
            self.targets = self.targets / self.unit
        self.weights = check_weights(weights, n)
        self.weight_unit = 1.0 if self.weights is None else safe_unit(self.weights)
        if self.weights is not None:
            self.weights = self.weights / self.weight_unit

    def in_own_units(self, tree: Tree) -> Tree:
        """A tree from the kernel, in the units of y and of the weights."""
        if self.unit == self.weight_unit == 1:
            return tree
        with np.errstate(over="ignore", under="ignore"):  # only the impurities can be lost
            squares = tree.squares * self.weight_unit * self.unit * self.unit
        values, weights = tree.values * self.unit, tree.weights * self.weight_unit
        return replace(tree, values=values, weights=weights, squares=squares)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, thread_count() * max(1, 2**19 // self.draws.n_draws))

    def compute(self, start: int, stop: int) -> list[Any]:
        """A tree for each member, or None if its resample drew only rows of zero weight."""
        draws, members, n = self.draws, range(start, stop), len(self.targets)
        threads = min(thread_count(self.seconds * len(members)), len(members), self.most_threads)
        if len(self.scratch) < threads:
            sizes = n, draws.n_draws, draws.n_features, self.width, self.limits["max_depth"]
            self.scratch = np.empty((threads, kernels.grow._scratch_words(*sizes)), np.uint64)
        data = self.sorted, self.targets.reshape(n, -1), self.weights, self.width
        rows, columns, scratch = draws.rows(members), draws.columns(members), self.scratch[:threads]
        grown = kernels.grow.grow_trees(
            *data, self.limits, self.criterion, rows, columns, draws.seed, start, scratch
        )
        return [self._tree(*parts, own) for parts, own in zip(grown, columns, strict=True)]

    def _tree(self, nodes: bytes, leaves: bytes, means: bytes, columns: Array) -> Tree | None:
        if not nodes:
            return None
        values, totals = np.frombuffer(means).reshape(-1, self.width), np.frombuffer(leaves, LEAF)
        values = np.hstack([1 - values, values]) if self.two_classes else values
        weights, squares = totals["weight"].copy(), totals["squares"].copy()
        counts = totals["n_rows"].astype(np.int32)
        return Tree(np.frombuffer(nodes, NODE), columns, values, weights, counts, squares)


def _sorted_entries(X: Array) -> Array:
    """Each column sorted, as 64-bit integers: the value in the high half, its row in the low."""
    entries = np.empty(X.shape[::-1], np.uint64)
    halves = entries.view(np.int32).reshape(*entries.shape, 2)
    halves[..., 0] = np.arange(len(X))
    for rows in gen_batches(len(X), max(1, 2**16 // X.shape[1])):
        bits = (X[rows] + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
        halves[:, rows, 1] = (bits ^ (bits >> 31 | np.int32(-(2**31)))).T
    for column in entries:
        column.sort()
    return entries
