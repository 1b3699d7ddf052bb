"""Fit the members of a bagged ensemble, as memory allows, and add to them on a warm start."""

import warnings
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import chain
from pickle import PickleBuffer, PicklingError
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import collect, run_job, shares
from bootmix._validation.arrays import finite_array
from bootmix._validation.limits import require_memory
from bootmix.ensemble._bagged.members import EstimatorList, Members
from bootmix.ensemble._members.draws import MemberDraws
from bootmix.ensemble._members.engines import why_python
from bootmix.ensemble._members.fitting import fit_on_rows
from bootmix.ensemble._members.parallel import FittingJob, call_each, processes_for
from bootmix.ensemble._members.scales import warn_of_lost_splits
from bootmix.ensemble._trees.forest import Forest, template_of
from bootmix.ensemble._trees.grower import TreeGrower, float32_rows, why_not_compiled
from bootmix.ensemble._trees.tree import Tree

MEMBER_BYTES = 1000  # the Python objects of even the smallest member
THREADED_CELLS = 2000  # a smaller fit of scikit-learn's is mostly Python, where threads collide
MANY_MEMBERS = 200  # enough that fitting one ahead of the others costs little


def members_to_add(earlier: Members | None, n_estimators: int) -> range:
    """The numbers of the members that are still to be fitted. It warns if there are none."""
    new = range(len(earlier or []), n_estimators)
    if new.start > new.stop:
        raise ValueError(
            f"n_estimators={new.stop} must be larger or equal to len(estimators_)={new.start} "
            "when warm_start==True. "
            "Raise `n_estimators`, or set warm_start=False."
        )
    if not new:
        message = (
            "Warm-start fitting without increasing n_estimators does not fit new trees. "
            "Raise `n_estimators`, or set warm_start=False to fit again."
        )
        warnings.warn(message, stacklevel=4)
    return new


def joined(old: Members, new: Members, columns: list[Array], classifies: bool) -> Members:
    """Both sets of members, with the `columns` of all. Trees stay compact if their settings do."""
    if isinstance(old, Forest) and isinstance(new, Forest) and old.settings() == new.settings():
        return Forest(old.trees + new.trees, new.template, old.follows_edits or new.follows_edits)
    both = EstimatorList([*old.estimators, *new.estimators], columns, classifies)
    both.reason, both.is_lent = new.reason or old.reason, old.is_lent
    return both


class Weighting(NamedTuple):
    """What multiplies the count of a row in a random forest's tree."""

    by_row: Array | None = None
    balanced: bool = False  # whether the classes in each resample get equal total weights

    def of_resample(self, rows: Array, y: Array) -> Array:
        weights = np.bincount(rows, minlength=len(y)) * (1 if self.by_row is None else self.by_row)
        if self.balanced:
            return weights * compute_sample_weight("balanced", y, indices=rows)
        return weights


def fit_members(
    ensemble: Any,
    draws: MemberDraws,
    new: range,
    X: Any,
    y: Array,
    params: dict[str, Any],
    weighting: Weighting | None = None,
) -> Members:
    """Fit the members with the numbers `new`, by the kernel if it covers them.

    Only a random forest has a `weighting`.
    """
    estimator, classifies = ensemble.estimator_, is_classifier(ensemble)
    reason = why_not_compiled(estimator, X, y, in_forest=weighting is not None)
    if not reason and params:
        reason = f"Trees are not compiled when `fit` passes them `{next(iter(params))}`."
    if not reason and is_classifier(estimator) != classifies:
        reason = f"{type(estimator).__name__} is not compiled in a {type(ensemble).__name__}."
    members: Members
    if not reason:
        targets = y if classifies else finite_array(y, "y")
        members = _grow(ensemble, draws, new, float32_rows(X), targets, weighting or Weighting())
    elif weighting:
        fit = partial(_fit_tree, estimator, draws, *_checked_once(X), y, weighting)
        members = EstimatorList.on_all_columns(_fit_each(ensemble, draws, new, X, fit), classifies)
        members.reason = reason
    else:
        fit = partial(_fit_member, estimator, draws, X, y, params)
        fitted = _fit_each(ensemble, draws, new, X, fit)
        members = EstimatorList(fitted, list(draws.columns(new)), classifies)
        own = next(filter(None, map(why_python, fitted)), None)
        members.reason = reason if isinstance(estimator, BaseDecisionTree) else own
    warn_of_lost_splits(estimator, X, y, compiled=not reason, stacklevel=4)
    return members


def _require_room(member_bytes: float, draws: MemberDraws, size: int) -> None:
    each = member_bytes + MEMBER_BYTES + 12 * draws.n_features
    require_memory(int(each * size), f"`n_estimators={size}`, at {each / 1000:,.0f} kB a member,")


def _grow(
    ensemble: Any, draws: MemberDraws, new: range, X: Array, y: Array, weighting: Weighting
) -> Forest:
    template = template_of(ensemble.estimator_, draws.n_features, ensemble._width)
    grower = TreeGrower(template, X, y, draws, *weighting, n_trees=len(new))
    trees, n_bytes = list[Tree](), 0

    def keep(start: int, stop: int, grown: list[Tree]) -> None:
        nonlocal n_bytes
        if None in grown:
            raise ValueError("A resample drew only rows of zero weight. Leave those rows out.")
        trees.extend(map(grower.in_own_units, grown))
        n_bytes += sum(array.nbytes for tree in grown for array in vars(tree).values())
        _require_room(n_bytes / len(trees), draws, new.stop)

    if ensemble.n_jobs and ensemble.n_jobs > 0:
        grower.most_threads = ensemble.n_jobs
    if current_pool() or not (n_workers := processes_for(ensemble.n_jobs, threads=True)):
        run_job(grower, new, keep)
    else:  # the user has chosen a backend of joblib's, where each call needs its own scratch
        calls = (partial(collect, copy(grower), own) for own in shares(new, n_workers))
        keep(new.start, new.stop, [*chain(*call_each(calls, ensemble.n_jobs, threads=True))])
    if ensemble.verbose:
        print(f"Grew {len(new)} trees.")
    # Programs for 0.1.0 can edit such trees in place, since it leaves them to scikit-learn.
    limits = template.max_leaf_nodes, template.min_impurity_decrease
    follows_edits = grower.ranked.any_missing or any([*limits, template.min_weight_fraction_leaf])
    return Forest(trees, template, follows_edits)


def _fit_each(ensemble: Any, draws: MemberDraws, new: range, X: Any, fit: Any) -> list[Any]:
    first = []
    if len(new) >= MANY_MEMBERS:
        first, new = [fit(new.start)], new[1:]
        with suppress(PicklingError, TypeError):  # a member need not pickle
            _require_room(_own_bytes(first[0], X.data if issparse(X) else X), draws, new.stop)
    if current_pool():
        return first + collect(FittingJob(fit), new)
    # Some estimators share a global generator, so only trees are given threads unasked.
    is_tree = isinstance(ensemble.estimator_, DecisionTreeClassifier | DecisionTreeRegressor)
    jobs = ensemble.n_jobs
    if is_tree and jobs is None:
        jobs = thread_count() if draws.n_draws * draws.n_features**0.5 > THREADED_CELLS else 1
    calls = (partial(fit, member) for member in new)
    return first + call_each(calls, jobs, is_tree, ensemble.verbose)


def _fit_member(
    estimator: Any, draws: MemberDraws, X: Any, y: Array, params: Any, member: int
) -> Any:
    if draws.replace_columns or draws.n_features < draws.n_columns:
        X = X[:, draws.columns(range(member, member + 1))[0]]
    return fit_on_rows(draws.seeded_clone(estimator, member), X, y, draws.rows_of(member), params)


def _checked_once(X: Any) -> tuple[Any, bool]:
    """X as scikit-learn's trees read it, and whether each must still search it for NaN."""
    if not issparse(X):
        X = float32_rows(X)
        return X, bool(np.isnan(X.min()))
    options = {"dtype": np.float32, "accept_large_sparse": False, "input_name": "X"}
    X = check_array(X, "csc", **options)
    return (X if X.has_sorted_indices else X.sorted_indices()), False


def _fit_tree(
    tree: Any, draws: MemberDraws, X: Any, has_nan: bool, y: Array, by: Weighting, member: int
) -> Any:
    tree, weights = copy(tree), by.of_resample(draws.rows_of(member), y)
    (tree.random_state,) = draws.seeds(member, 1)
    with config_context(skip_parameter_validation=True):
        return tree.fit(X, y, weights, check_input=has_nan)


def _own_bytes(member: Any, shared: Array) -> int:
    """The size of a member's arrays, apart from any view of `shared`."""
    buffers: list[PickleBuffer] = []
    cloudpickle.dumps(member, protocol=5, buffer_callback=buffers.append)
    arrays = (np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)
    return sum(array.nbytes for array in arrays if not np.may_share_memory(array, shared))
