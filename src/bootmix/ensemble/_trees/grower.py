"""Grow the trees that a scikit-learn decision tree's settings describe."""

import math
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
from bootmix.ensemble._members.draws import Draws
from bootmix.ensemble._members.scales import safe_unit
from bootmix.ensemble._trees.tree import NODE, Tree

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
    return check_array(
        X, dtype=np.float32, order="C", ensure_all_finite="allow-nan", input_name="X"
    )


def compiled_rows(estimator: Any, X: Any, y: Any) -> Array | None:
    """X for the kernel, or None if it does not cover this estimator or these data."""
    is_tree = type(estimator) in (DecisionTreeRegressor, DecisionTreeClassifier)
    if not is_tree or not check.all_hold(estimator, COMPILED) or issparse(X) or issparse(y):
        return None
    rows = float32_rows(X)
    several_labels = is_classifier(estimator) and np.asarray(y).size > len(rows)
    return None if several_labels or np.isnan(rows.min()) or len(rows) >= 2**30 else rows


class Grower:
    """The problem as trees/grow.pyx reads it. `template` is a fitted tree with the settings."""

    def __init__(self, template: Any, X: Array, y: Array, weights: Array | None = None) -> None:
        self.sorted, n = _sorted_entries(X), len(X)
        self.d, self.max_features = template.n_features_in_, template.max_features_
        self.max_depth = min(template.max_depth or n, n)
        leaf, split = (
            min(int(size), n + 1) if isinstance(size, Integral) else math.ceil(size * n)
            for size in (template.min_samples_leaf, template.min_samples_split)
        )
        self.min_leaf, self.min_split = leaf, max(split, 2 * leaf)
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

    def tree(self, nodes: bytes, leaves: bytes, columns: Array) -> Tree | None:
        """None if the resample drew only rows of zero weight."""
        if not nodes:
            return None
        table = np.frombuffer(leaves).reshape(-1, self.width + 3)
        values, (weights, counts, squares) = table[:, :-3], table[:, -3:].T
        values = np.hstack([1 - values, values]) if self.two_classes else values.copy()
        return Tree(
            np.frombuffer(nodes, NODE),
            columns,
            values,
            weights.copy(),
            counts.astype(np.int32),
            squares.copy(),
        )


class Growing:
    """The job of growing each member's tree."""

    def __init__(self, grower: Grower, draws: Draws, most_threads: float = math.inf) -> None:
        self.grower, self.draws, self.most_threads = grower, draws, most_threads
        n, depth = draws.n_rows, min(grower.max_depth, math.log2(draws.n_draws) + 1)
        self.seconds = 1e-9 * grower.d * (n + 2 * depth * min(n, draws.n_draws))
        self.scratch = np.empty((0, 0), np.uint64)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, thread_count() * max(1, 2**19 // self.draws.n_draws))

    def compute(self, start: int, stop: int) -> list[Any]:
        grower, draws, members = self.grower, self.draws, range(start, stop)
        threads = int(
            min(thread_count(self.seconds * len(members)), len(members), self.most_threads)
        )
        if len(self.scratch) < threads:
            words = kernels.grow.scratch_words(grower, draws.n_draws)
            self.scratch = np.empty((threads, words), np.uint64)
        columns, scratch = draws.columns(members), self.scratch[:threads]
        grown = kernels.grow.grow(grower, draws.rows(members), columns, draws.seed, start, scratch)
        return [grower.tree(*parts, own) for parts, own in zip(grown, columns, strict=True)]


def _sorted_entries(X: Array) -> Array:
    """(feature, row): a value's bits, made to sort as it does, above the number of its row."""
    entries = np.empty(X.shape[::-1], np.uint64)
    halves = entries.view(np.int32).reshape(*entries.shape, 2)
    halves[..., 0] = np.arange(len(X))
    for rows in gen_batches(len(X), max(1, 2**16 // X.shape[1])):
        bits = (X[rows] + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
        halves[:, rows, 1] = (bits ^ (bits >> 31 | np.int32(-(2**31)))).T
    for column in entries:
        column.sort()
    return entries
