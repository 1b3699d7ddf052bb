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
from sklearn.utils import check_array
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
from bootmix.ensemble._trees.ranks import Workload, rank_columns
from bootmix.ensemble._trees.tree import NODE, Tree

COMPILED = {
    "criterion": check.one_of("squared_error", "gini", "entropy", "log_loss"),
    "splitter": check.one_of("best"),
    "ccp_alpha": check.equal_to(0),
    "monotonic_cst": check.equal_to(None),
    "categorical_features": check.equal_to(None),
}


def float32_rows(X: Any) -> Array:
    """As scikit-learn's trees see X."""
    options = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}
    return check_array(X, input_name="X", **options)


def why_not_compiled(estimator: Any, X: Any, y: Any, in_forest: bool = False) -> str | None:
    """A sentence that names the setting or the data that the kernel does not cover, if any.

    Poisson trees are compiled only `in_forest`, which has checked y for them.
    """
    if type(estimator) not in (DecisionTreeRegressor, DecisionTreeClassifier):
        return f"The members are fitted by {type(estimator).__name__}, which is not compiled."
    for name, (_, holds) in COMPILED.items():
        value = getattr(estimator, name, None)
        if in_forest and name == "criterion" and value == "poisson" and np.ndim(y) == 1:
            continue
        if not holds(value):
            setting = f"{name}={value!r}" if np.isscalar(value) else name
            return f"Trees with `{setting}` are not compiled."
    if issparse(X) or issparse(y):
        return f"Trees are not compiled for a sparse {'X' if issparse(X) else 'y'}."
    labels = np.atleast_1d(y)
    if is_classifier(estimator) and labels.size > len(labels):
        return "Classification trees are not compiled for a y with several columns."
    return "Trees are not compiled for 2**30 rows or more." if len(labels) >= 2**30 else None


class TreeGrower:
    """The job of growing each member's tree. `template` is a fitted tree with the settings.

    With `balanced`, the classes in each resample get equal weights. `n_trees`, the number that will
    be grown, only guides the choice of method.
    """

    most_threads = sys.maxsize

    def __init__(
        self,
        template: Any,
        X: Array,
        y: Array,
        draws: MemberDraws,
        weights: Array | None = None,
        balanced: bool = False,
        n_trees: float = math.inf,
    ) -> None:
        self.draws, n, self.limits = draws, len(X), _limits_of(template, len(X))
        kept = 1 - n * math.expm1(-draws.n_draws / n)  # about how many distinct rows are drawn
        depth = min(self.limits["max_depth"], 2 * (self.limits["max_leaves"] or n).bit_length())
        tried = min(template.max_features_, draws.n_features)
        self.ranked = rank_columns(X, Workload(n, kept, depth, draws.n_features, tried, n_trees))
        self.seconds = 1e-9 * (5 * n + kept * min(depth, math.log2(kept) + 1) * (10 + 2 * tried))
        self.scratch = np.empty((0, 0), np.uint64)
        self.two_classes, self.balanced = False, balanced and is_classifier(template)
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
            if template.criterion == "poisson":
                self.criterion = Criterion.POISSON_DEVIANCE
        # The kernel works in units where squares neither overflow nor underflow.
        self.targets = np.require(y, np.float64, ["C", "A", "E"])
        self.unit = safe_unit(self.targets)
        if self.unit != 1:
            self.targets = self.targets / self.unit
        # An impurity is in the unit of y times this one.
        self.second_unit = 1.0 if self.criterion == Criterion.POISSON_DEVIANCE else self.unit
        self.weights = check_weights(weights, n)
        self.weight_unit = 1.0 if self.weights is None else safe_unit(self.weights)
        if self.weights is not None:
            self.weights = self.weights / self.weight_unit
        # Rounding is forgiven. Gini's index of two classes is twice their variance.
        least = (1 - 1e-12) * self.limits["min_decrease"] / self.unit / self.second_unit
        self.limits["min_decrease"] = least / 2 if self.two_classes else least

    def in_own_units(self, tree: Tree) -> Tree:
        """A tree from the kernel, in the units of y and of the weights."""
        if self.unit == self.weight_unit == 1:
            return tree
        with np.errstate(over="ignore", under="ignore"):  # only the impurities can be lost
            squares = tree.squares * self.weight_unit * self.unit * self.second_unit
        values, weights = tree.values * self.unit, tree.weights * self.weight_unit
        return replace(tree, values=values, weights=weights, squares=squares)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, thread_count() * max(1, 2**19 // self.draws.n_draws))

    def compute(self, start: int, stop: int) -> list[Any]:
        """A tree for each member, or None if its resample drew only rows of zero weight."""
        draws, members = self.draws, range(start, stop)
        threads = min(thread_count(self.seconds * len(members)), len(members), self.most_threads)
        y = self.targets.reshape(len(self.targets), -1), self.weights, self.width, self.two_classes
        rules = self.balanced, self.criterion, self.limits
        columns = draws.columns(members)
        resamples = draws.rows(members), columns, draws.seed, start
        arguments: tuple[Any, ...] = *self.ranked, *y, *rules, *resamples, self._scratch_of, threads
        grown = kernels.grow.grow_trees(*arguments)
        return [
            parts and Tree(parts[0].view(NODE), own, *parts[1:])
            for parts, own in zip(grown, columns, strict=True)
        ]

    def _scratch_of(self, n_threads: int, n_words: int) -> Array:
        if self.scratch.shape[0] < n_threads or self.scratch.shape[1] < n_words:
            self.scratch = np.empty((n_threads, n_words), np.uint64)
        return self.scratch


def _limits_of(template: Any, n: int) -> dict[str, Any]:
    leaf, split = (
        min(int(size), n + 1) if isinstance(size, Integral) else math.ceil(size * n)
        for size in (template.min_samples_leaf, template.min_samples_split)
    )
    return {
        "max_depth": min(template.max_depth or n, n),
        "min_split": max(split, 2 * leaf),
        "min_leaf": leaf,
        "max_features": template.max_features_,
        "max_leaves": min(template.max_leaf_nodes or 0, n),
        "min_weight_fraction": template.min_weight_fraction_leaf,
        "min_decrease": float(template.min_impurity_decrease),
    }
