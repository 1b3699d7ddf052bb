"""Running totals, differences, integrals and moving windows, which need the rows in their order."""

import itertools
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.primitives import ON_TRUTH_VALUES
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import of_nodes
from bootmix._graph.recorder.recording import graph, refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose
from bootmix._graph.rules.arrays.axes import across, at, require_all, with_method
from bootmix._graph.rules.arrays.creation import along_axis, asarray, concatenate, ravel
from bootmix._graph.rules.arrays.reductions import float_type, numbers

WIDEST_WINDOW = 256
AS_EXTREMES: dict[Any, Any] = {np.logical_or: np.maximum, np.logical_and: np.minimum}
HEAD, TAIL = slice(None, -1), slice(1, None)


def accumulate(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> StandIn:
    g, a = graph(), numbers(a)
    a, axis = (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    a = astype(a, ufunc.accumulate(np.ones(1, a.dtype), dtype=unwrap(dtype)).dtype, copy=False)
    if not a.node_array.lengths[axis]:
        step = partial(g.apply, ufunc)
        return across(a, axis, lambda nodes: list(itertools.accumulate(nodes, step)))
    if a.dtype == BOOL:
        ufunc = AS_EXTREMES.get(ON_TRUTH_VALUES.get(ufunc, ufunc), ufunc)
    if ufunc not in (np.add, np.multiply, np.minimum, np.maximum):
        refuse(f"it accumulates by `{ufunc.__name__}`")
    return along_axis(a, axis, partial(g.accumulate, ufunc))


def _past_nan(ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> StandIn:
    a = numbers(a)
    return accumulate(ufunc, choose(a == a, a, a.dtype.type(ufunc.identity)), axis, dtype)


with_method(np.cumsum)(partial(accumulate, np.add))
with_method(np.cumprod)(partial(accumulate, np.multiply))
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


def _along(x: StandIn, axis: int, ndim: int) -> StandIn:
    """Coordinates of one dimension, laid along that axis."""
    return x[(..., *[None] * (ndim - 1 - axis))] if x.ndim == 1 else x


@rule(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None) -> StandIn:
    f = numbers(f)
    if f.dtype == BOOL or (axis is None and f.ndim > 1):
        refuse("it takes a gradient of truth values, or along several axes")
    f, axis = astype(f, float_type(f), copy=False), normalize_axis_index(axis or 0, f.ndim)
    if length := f.node_array.lengths[axis]:
        require_rows(length, 3)
    before, middle, after = (at(f, axis, slice(*ends)) for ends in [(-2,), (1, -1), (2, None)])
    if asarray(spacing).ndim:
        steps = _along(_diff(asarray(spacing, FLOAT)), axis, f.ndim)
        back, on = steps[HEAD], steps[TAIL]
        require_all(steps != 0, "two coordinates of a gradient are equal")
        require_all(np.isfinite(f), "it takes a gradient of values that are not finite")
        inner = (on / back * (middle - before) + back / on * (after - middle)) / (back + on)
        first, final = steps[0], steps[-1]
    else:
        inner, first, final = (after - before) / (2.0 * spacing), spacing, spacing
    start = (at(f, axis, [1]) - at(f, axis, [0])) / first
    end = (at(f, axis, [-1]) - at(f, axis, [-2])) / final
    return concatenate([start, inner, end], axis, dtype=f.dtype)


@rule(np.trapezoid, "numpy.trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> StandIn:
    y = numbers(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = numbers(x)
        dx = _along(_diff(x), axis, y.ndim) if x.ndim == 1 else _diff(x, axis=axis - y.ndim)
    return (dx * (at(y, axis, TAIL) + at(y, axis, HEAD)) / 2.0).sum(axis)


def windows(x: Node, width: int) -> list[Node]:
    """The first item of every window, the second, and so on."""
    g = graph()
    assert x.length
    if not 0 < width <= WIDEST_WINDOW:
        refuse(f"it slides a window of {width} items")
    require_rows(x.length, width)
    return [g.slice(x, start, g.plus(x.length, 1 - width)) for start in range(width)]


@rule(sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> StandIn:
    (width,) = np.atleast_1d(unwrap(window_shape)).tolist()
    normalize_axis_index(axis or 0, 1)
    nodes = windows((x := asarray(x)).node, width)
    return StandIn(of_nodes(nodes, (1, width), (nodes[0].length, None))).as_view_of(x)


@rule(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> StandIn:
    g, a, v = graph(), numbers(a), numbers(v)
    if is_computed(v) and v.node_array.long_axes:
        refuse("its window is as long as a sample")
    dtype, width = np.result_type(a.dtype, v.dtype), len(v)
    x, window = g.cast(a.node, dtype), [g.cast(lift(one).node, dtype) for one in v]
    assert x.length
    require_rows(x.length, width)
    pads = {"valid": (0, 0), "same": (width // 2, (width - 1) // 2), "full": (width - 1,) * 2}[mode]
    if any(pads):
        require_all(np.isfinite(v), "a window is not finite")
        ends = [[g.full(g.constant(0, dtype), g.constant(pad))] * (pad > 0) for pad in pads]
        x = g.concatenate([*ends[0], x, *ends[1]])
    return StandIn(reduce(g.add, map(g.multiply, windows(x, width), window)))


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> StandIn:
    a, v = asarray(a), asarray(v)
    if is_computed(v) and v.node_array.long_axes:
        a, v = v, a
    return _correlate(a, v[::-1], mode)
