"""Fit the members of a bagged ensemble, unless the first few show that all would not fit."""

from contextlib import suppress
from functools import partial
from pickle import PickleBuffer, PicklingError
from typing import Any

import cloudpickle
import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import collect, run_job
from bootmix._validation.arrays import finite_array
from bootmix._validation.limits import require_memory
from bootmix.ensemble._members.draws import Draws
from bootmix.ensemble._members.fitting import fit_on_rows
from bootmix.ensemble._members.parallel import OneByOne, call_each
from bootmix.ensemble._members.scales import warn_of_lost_splits
from bootmix.ensemble._trees.forest import Committee, Forest, Members, template_of
from bootmix.ensemble._trees.grower import Grower, Growing, compiled_rows
from bootmix.ensemble._trees.tree import Tree

MEMBER_BYTES = 1000  # the Python objects of even the smallest member
MANY_MEMBERS = 200  # enough that fitting one ahead of the others costs little


def add_members(
    bagging: Any,
    earlier: Members | None,
    draws: Draws,
    new: range,
    X: Any,
    y: Array,
    params: dict[str, Any],
) -> Members:
    """The `earlier` members and the `new` ones, for the settings of `bagging`."""
    estimator, classifies = bagging.estimator_, is_classifier(bagging)
    suits = not params and is_classifier(estimator) == classifies
    rows = compiled_rows(estimator, X, y) if suits else None
    if rows is None:
        fitted = _fit_each(bagging, draws, new, X, y, params)
    else:
        forest = _grow(bagging, draws, new, rows, y if classifies else finite_array(y, "y"))
    warn_of_lost_splits(estimator, X, y, compiled=rows is not None, stacklevel=4)
    if rows is not None:
        if not earlier:
            return forest
        settings = forest.template.get_params()
        if isinstance(earlier, Forest) and earlier.template.get_params() == settings:
            return Forest(earlier.trees + forest.trees, forest.template)
        fitted = forest.estimators
    columns = (bagging.estimators_features_ if earlier else []) + list(draws.columns(new))
    return Committee([*(earlier.estimators if earlier else []), *fitted], columns, classifies)


def _require_room(member_bytes: float, draws: Draws, size: int) -> None:
    each = member_bytes + MEMBER_BYTES + 12 * draws.n_features
    require_memory(int(each * size), f"`n_estimators={size}`, at {each / 1000:,.0f} kB a member,")


def _grow(bagging: Any, draws: Draws, new: range, X: Array, y: Array) -> Forest:
    template = template_of(bagging.estimator_, draws.n_features, bagging._width)
    grower, trees, n_bytes = Grower(template, X, y), list[Tree](), 0

    def keep(start: int, stop: int, grown: list[Tree]) -> None:
        nonlocal n_bytes
        if None in grown:
            raise ValueError("A resample drew only rows of zero weight. Leave those rows out.")
        trees.extend(map(grower.in_own_units, grown))
        n_bytes += sum(tree.nbytes for tree in grown)
        _require_room(n_bytes / len(trees), draws, new.stop)

    most_threads = bagging.n_jobs if bagging.n_jobs and bagging.n_jobs > 0 else np.inf
    run_job(Growing(grower, draws, most_threads), new, keep)
    if bagging.verbose:
        print(f"Grew {len(new)} trees.")
    return Forest(trees, template)


def _fit_each(
    bagging: Any, draws: Draws, new: range, X: Any, y: Array, params: dict[str, Any]
) -> list[Any]:
    fit, first = partial(_fit_member, bagging.estimator_, draws, X, y, params), []
    if len(new) >= MANY_MEMBERS:
        first, new = [fit(new.start)], new[1:]
        with suppress(PicklingError, TypeError):  # a member need not pickle
            _require_room(_own_bytes(first[0], X.data if issparse(X) else X), draws, new.stop)
    if current_pool():
        return first + collect(OneByOne(fit), new)
    # Some estimators share a global generator, so only trees are given threads unasked.
    is_tree = isinstance(bagging.estimator_, DecisionTreeClassifier | DecisionTreeRegressor)
    jobs = thread_count() if is_tree and bagging.n_jobs is None else bagging.n_jobs
    calls = (partial(fit, member) for member in new)
    return first + call_each(calls, jobs, is_tree, bagging.verbose)


def _fit_member(estimator: Any, draws: Draws, X: Any, y: Array, params: Any, member: int) -> Any:
    one = range(member, member + 1)
    if draws.replace_columns or draws.n_features < draws.n_columns:
        X = X[:, draws.columns(one)[0]]
    return fit_on_rows(draws.seeded(estimator, member), X, y, draws.rows(one)[0], params)


def _own_bytes(member: Any, shared: Array) -> int:
    """The size of a member's arrays, apart from any view of `shared`."""
    buffers: list[PickleBuffer] = []
    cloudpickle.dumps(member, protocol=5, buffer_callback=buffers.append)
    arrays = (np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)
    return sum(array.nbytes for array in arrays if not np.may_share_memory(array, shared))
