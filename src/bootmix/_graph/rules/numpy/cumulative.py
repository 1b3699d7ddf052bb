"""Running totals, differences and moving windows, which need the rows in their order."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.primitives import ON_TRUTH_VALUES
from bootmix._graph.recorder.calls import rule, unwrap
from bootmix._graph.recorder.node_arrays import of_nodes, relaid
from bootmix._graph.recorder.recording import graph, refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import astype, choose
from bootmix._graph.rules.arrays.axes import across, at, with_method
from bootmix._graph.rules.arrays.creation import along_axis, asarray, concatenate, filled, ravel
from bootmix._graph.rules.arrays.rearranging import moved
from bootmix._graph.rules.arrays.reductions import numbers

WIDEST_WINDOW = 256
AS_EXTREMES: dict[Any, Any] = {np.logical_or: np.maximum, np.logical_and: np.minimum}
RUNNING = np.add, np.multiply, np.minimum, np.maximum  # that the interpreter can accumulate
HEAD, TAIL = slice(None, -1), slice(1, None)


def accumulate(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> StandIn:
    g, a = graph(), numbers(a)
    a, axis = (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    a = astype(a, ufunc.accumulate(np.ones(1, a.dtype), dtype=unwrap(dtype)).dtype, copy=False)
    if a.fixed_shape and a.dtype != BOOL and ufunc not in RUNNING:  # so it goes item by item
        a = StandIn(relaid(a.value, [one for one in a.node_array.long_axes if one != axis]))
    if not a.node_array.lengths[axis]:
        step = partial(g.apply, ufunc)
        return across(a, axis, lambda nodes: list(itertools.accumulate(nodes, step)))
    if a.dtype == BOOL:
        ufunc = AS_EXTREMES.get(ON_TRUTH_VALUES.get(ufunc, ufunc), ufunc)
    if ufunc not in RUNNING:
        refuse(f"it accumulates by `{ufunc.__name__}`")
    return along_axis(a, axis, partial(g.accumulate, ufunc))


def _past_nan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> StandIn:
    a = numbers(a)
    return accumulate(ufunc, choose(a == a, a, a.dtype.type(ufunc.identity)), axis, dtype)


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, include_initial: bool = False
) -> StandIn:
    if axis is None and numbers(x).ndim > 1:
        refuse("it names no axis")
    found = accumulate(ufunc, x, axis)
    if not include_initial:
        return found
    axis = normalize_axis_index(axis or 0, found.ndim)
    edge = [1 if one == axis else size for one, size in enumerate(found.shape)]
    return concatenate([filled(edge, ufunc.identity, found.dtype), found], axis)


with_method(np.cumsum)(partial(accumulate, np.add))
with_method(np.cumprod)(partial(accumulate, np.multiply))
rule(np.cumulative_sum)(partial(_cumulative, np.add))
rule(np.cumulative_prod)(partial(_cumulative, np.multiply))
rule(np.nancumsum)(partial(_past_nan, np.add))
rule(np.nancumprod)(partial(_past_nan, np.multiply))


@rule(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> StandIn:
    a = asarray(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n < 1:
        refuse("it takes differences of an order below 1")
    if prepend is not None or append is not None:
        edge = tuple(1 if one == axis else size for one, size in enumerate(a.shape))
        parts = [asarray(one) for one in (prepend, a, append) if one is not None]
        a = concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == BOOL else np.subtract)(at(a, axis, TAIL), at(a, axis, HEAD))
    return a


@rule(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> StandIn:
    a = ravel(ary)
    parts = [ravel(one) for one in (to_begin, a[TAIL] - a[HEAD], to_end) if one is not None]
    if not all(np.can_cast(one.dtype, a.dtype, "same_kind") for one in parts):
        refuse("its ends do not have the type of the differences")
    return concatenate(parts, dtype=a.dtype)


@rule(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> StandIn:
    if (p := numbers(p)).dtype != FLOAT:
        refuse("it unwraps values that are not in float64")
    axis, half = normalize_axis_index(axis, p.ndim), period / 2
    steps = _diff(p, axis=axis)
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0.0, wrapped - steps)
    return concatenate([at(p, axis, slice(1)), at(p, axis, TAIL) + np.cumsum(jumps, axis)], axis)


def windows(x: Node, width: int, widest: int = WIDEST_WINDOW) -> list[Node]:
    """The first item of every window, the second, and so on."""
    g = graph()
    assert x.length
    if not 0 < width <= widest:
        refuse(f"it slides a window of {width} items")
    require_rows(x.length, width)
    return [g.slice(x, start, g.plus(x.length, 1 - width)) for start in range(width)]


@rule(sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> StandIn:
    if (x := asarray(x)).fixed_shape and x.ndim > 1:
        return StandIn(moved(sliding_window_view, x, window_shape, axis).value).as_view_of(x)
    (width,) = np.atleast_1d(unwrap(window_shape)).tolist()
    normalize_axis_index(axis or 0, 1)
    nodes = windows(x.node, width)
    return StandIn(of_nodes(nodes, (1, width), (nodes[0].length, None))).as_view_of(x)
