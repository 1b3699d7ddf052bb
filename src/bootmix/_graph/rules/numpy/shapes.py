"""Joining, splitting, repeating and rearranging arrays, in terms of indexing and concatenation."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from bootmix._graph.graph import BOOL, FLOAT, INTEGER
from bootmix._graph.recorder.calls import METHODS, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, elementwise, resized, shortened
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose, common_type
from bootmix._graph.rules.arrays.axes import at, is_across, require_all, unlabelled, with_method
from bootmix._graph.rules.arrays.creation import (
    along_axis,
    arange,
    array,
    asarray,
    concatenate,
    filled,
    ravel,
    stack,
    transpose,
    whole,
)
from bootmix._graph.rules.arrays.rearranging import moved
from bootmix._graph.rules.arrays.reductions import axes_of


def _at_least(ndim: int, a: Any) -> StandIn:
    a = asarray(a)
    return a if a.ndim >= ndim else a[(*[None] * (ndim - a.ndim), ...)]


def _with_axis(a: Any, axis: Any) -> tuple[StandIn, int]:
    a = asarray(a)
    return (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


def _require_equal(size: Any, other: Any) -> None:
    if whole(size) is not whole(other):
        require(graph().apply(np.equal, whole(size), whole(other)), "arrays differ in length")


rule(np.atleast_1d)(lambda a: _at_least(1, a))
rule(np.atleast_2d)(lambda a: _at_least(2, a))
rule(np.vstack)(lambda tup, *, dtype=None: concatenate([_at_least(2, x) for x in tup], dtype=dtype))


@rule(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> StandIn:
    parts = [_at_least(1, x) for x in tup]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


@rule(np.column_stack)
def _column_stack(tup: Any) -> StandIn:
    parts = [_at_least(1, x) for x in tup]
    return concatenate([x[:, None] if x.ndim == 1 else x for x in parts], 1)


def _listed(key: Any) -> list[StandIn]:
    """What is between the brackets of `np.r_` or `np.c_`, in their common type."""
    items = list(key) if isinstance(key, tuple) else [key]
    for place, item in enumerate(items):
        if isinstance(item, str) or (isinstance(item, slice) and isinstance(item.step, complex)):
            refuse("it gives a directive or a complex step to `np.r_` or `np.c_`")
        if isinstance(item, slice):
            start, step = (0 if item.start is None else item.start), item.step
            items[place] = arange(start, item.stop, 1 if step is None else step)
    dtype = common_type(*map(lift, items))
    return [_at_least(1, asarray(x, dtype)) for x in items]


rule(type(np.r_))(lambda _, key: concatenate(_listed(key)))
rule(type(np.c_))(lambda _, key: _column_stack(_listed(key)))


@rule(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> StandIn:
    return concatenate([arr, values], axis)


@rule(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> StandIn:
    (a, axis), new = _with_axis(arr, axis), asarray(values)
    if lift(obj).ndim or new.ndim > 1 or (a.ndim > 1 and new.ndim and a.ndim != 2):
        refuse("it inserts at several places, or along several axes")
    size = a.shape[axis]
    require_all(np.less_equal(abs(lift(obj)), size), "an index is out of range")
    new = asarray(new, a.dtype)
    if a.ndim > 1:
        new = at(broadcast_to(new, a.shape[:axis] + a.shape[axis + 1 :]), axis, None)
    if not is_computed(obj) and obj == 0:
        return concatenate([_at_least(1, new), a], axis)
    before, after = at(a, axis, slice(obj)), at(a, axis, slice(obj, None))
    return concatenate([before, _at_least(1, new), after], axis)


@rule(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> StandIn:
    a, axis = _with_axis(arr, axis)
    size = a.shape[axis]
    if not is_computed((size, obj)):
        return at(a, axis, np.delete(np.arange(size), unwrap(obj)))
    if not isinstance(obj, slice) and lift(obj).dtype == BOOL:
        return at(a, axis, ~asarray(obj))
    kept = filled(size, True, BOOL)
    kept[obj] = False
    return at(a, axis, kept)


@with_method(np.take)
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> StandIn:
    (a, axis), index = _with_axis(a, axis), lift(indices)
    if index.dtype == BOOL:
        index = astype(index, INTEGER)
    if mode != "raise":
        size = a.shape[axis]
        index = {"wrap": index % size, "clip": np.minimum(np.maximum(index, 0), size - 1)}[mode]
    found = at(a, axis, index if is_computed(index) or index.ndim else int(index))
    return StandIn(found.value) if type(found) is StandIn else found


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> StandIn:
    (a, axis), index = _with_axis(arr, axis), asarray(indices)
    if a.fixed_shape and index.dtype.kind in "iu" and a.ndim == index.ndim:
        grid = np.indices([1 if one == axis else n for one, n in enumerate(a.shape)], sparse=True)
        return a[(*grid[:axis], index, *grid[axis + 1 :])]
    if index.dtype.kind not in "iu" or not a.ndim == index.ndim <= 2:
        refuse("its indices are not integers of one or two dimensions, like the array")
    if a.ndim == 1:
        return a[index]
    _require_equal(a.shape[1 - axis], index.shape[1 - axis])
    if not is_across(a, axis):
        lines = range(a.shape[1 - axis])
        return stack([at(a, 1 - axis, x)[at(index, 1 - axis, x)] for x in lines], 1 - axis)
    table, index = (a, index) if axis else (a.T, index.T)
    rows = arange(table.shape[0])
    return stack([table[rows, index[:, x]] for x in range(index.shape[1])], axis)


@rule(np.compress)
def _compress(condition: Any, a: Any, axis: Any = None) -> StandIn:
    a, axis = _with_axis(a, axis)
    return at(a, axis, asarray(condition, BOOL))


METHODS["compress"] = lambda a, condition, axis=None: _compress(condition, a, axis)
rule(np.extract)(lambda condition, arr: _compress(ravel(condition), arr))
rule(np.argwhere)(lambda a: stack(np.nonzero(asarray(a)), 1))


@with_method(np.squeeze)
def _squeeze(a: Any, axis: Any = None) -> StandIn:
    a = asarray(a)
    axes, sizes = axes_of(a, axis), a.shape
    if axis is None:
        for size in filter(is_computed, sizes):
            require((size != 1).node, "an array has one row")
        axes = tuple(one for one in axes if not is_computed(sizes[one]) and sizes[one] == 1)
    for one in axes:
        _require_equal(sizes[one], 1)
    found = a[tuple(0 if one in axes else slice(None) for one in range(a.ndim))]
    return asarray(found)


@rule(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> StandIn:
    ndim = asarray(a).ndim
    moved = np.moveaxis(np.empty(range(ndim)), source, destination)  # each size names its axis
    return transpose(a, moved.shape)


@rule(np.swapaxes, method="swapaxes")
def _swapaxes(a: Any, axis1: int, axis2: int) -> StandIn:
    return transpose(unlabelled(a), np.empty(range(asarray(a).ndim)).swapaxes(axis1, axis2).shape)


@rule(np.flip)
def _flip(m: Any, axis: Any = None) -> StandIn:
    axes = axes_of(a := unlabelled(m), axis)
    return a[tuple(slice(None, None, -1 if one in axes else None) for one in range(a.ndim))]


rule(np.flipud)(lambda m: _flip(m, 0))
rule(np.fliplr)(lambda m: _flip(m, 1))


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> StandIn:
    g, a = graph(), asarray(a)
    if a.fixed_shape and not is_computed(shift):
        return moved(np.roll, a, shift, axis)
    if lift(shift).ndim or (axis is None and a.ndim != 1):
        refuse("it rolls several axes")
    (axis,) = normalize_axis_tuple(axis or 0, a.ndim)
    size = a.shape[axis]
    if not is_computed((size, shift)):
        return at(a, axis, np.roll(np.arange(size), unwrap(shift)))
    n = whole(size)
    require_rows(n)
    rows = g.subtract(g.arange(n), g.apply(np.remainder, whole(asarray(shift, INTEGER)), n))
    rows = g.where(g.apply(np.less, rows, 0), g.add(rows, n), rows)
    return along_axis(a, axis, lambda x: g.take(x, rows))


@rule(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> StandIn:
    a, frame = asarray(array), filled(shape, True, BOOL)
    found = StandIn(elementwise(lambda _, x: x, frame.value, a.value), np.ndarray)
    for size, wanted in zip(found.shape, frame.shape, strict=True):
        _require_equal(size, wanted)
    return found.as_view_of(a)


@with_method(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> StandIn:
    g, (a, axis), times = graph(), _with_axis(a, axis), asarray(repeats)
    size = a.shape[axis]
    if not is_computed((size, times)):
        return at(a, axis, np.repeat(np.arange(size), unwrap(times)))
    if not np.can_cast(times.dtype, INTEGER):
        refuse("it repeats by counts that are not integers")
    require_all(times >= 0, "a count is negative")
    n, counts = whole(size), g.cast(times.node, FLOAT)
    if not counts.length:
        return along_axis(a, axis, lambda x: g.each_repeated(x, n, counts))
    # Its length has a bound that the interpreter can see only if the largest count is named.
    total = g.apply(np.minimum, g.sum(counts), g.multiply(n, g.max(counts)))
    return along_axis(a, axis, lambda x: g.repeat(x, resized(counts, x.length), total))


@rule(np.tile)
def _tile(A: Any, reps: Any) -> StandIn:
    if asarray(A).fixed_shape and not is_computed(reps):
        return moved(np.tile, asarray(A), reps)
    g, times = graph(), list(reps) if isinstance(reps, tuple | list) else [reps]
    a = StandIn(_at_least(len(times), A).value)
    for axis, count in enumerate(times, a.ndim - len(times)):
        if not is_computed(count) and 0 < count <= SHORT:
            a = concatenate([a] * count, axis)
            continue
        n = whole(count)
        require_rows(n)
        a = along_axis(a, axis, lambda x, n=n: g.tiled(x, n, x.length))
    return a


def _between_arrays(start: Any, stop: Any, num: int, endpoint: bool) -> StandIn:
    if num < 2:
        refuse("an array is too short")
    start, stop = asarray(start, FLOAT), asarray(stop, FLOAT)
    items = np.arange(float(num)).reshape(-1, *[1] * max(start.ndim, stop.ndim))
    values = items * ((stop - start) / (num - endpoint)) + start
    return choose(items == num - 1, stop, values) if endpoint else values


@rule(np.linspace)
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True) -> StandIn:
    g, ends = graph(), [lift(start), lift(stop)]
    if np.result_type(common_type(*ends), 1.0) != FLOAT:
        refuse("its ends are not in float64")
    if any(x.ndim for x in ends):
        return _between_arrays(start, stop, operator.index(num), endpoint)
    if lift(num).kind is not int and lift(num).dtype.kind not in "iu":
        refuse("its number of points is not an integer")
    first, final, n = whole(start), whole(stop), whole(num)
    require_rows(n, 2)
    gaps = g.plus(n, -1) if endpoint else n
    step, items = g.divide(g.subtract(final, first), gaps), g.arange(n)
    values = g.add(g.multiply(items, step), first)
    found = StandIn(g.where(g.apply(np.equal, items, gaps), final, values) if endpoint else values)
    return StandIn(shortened(found.node_array)) if n.constant and n.value <= SHORT else found


@rule(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[StandIn]:
    a, axis = _with_axis(unlabelled(ary), operator.index(axis))
    if lift(indices_or_sections).ndim:
        cuts = list(indices_or_sections)
    else:
        size, parts = a.shape[axis], operator.index(indices_or_sections)
        if parts < 1:
            refuse("it splits an array into no parts")
        cuts = [x * (size // parts) + np.minimum(x, size % parts) for x in range(1, parts)]
    return [at(a, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@rule(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[StandIn]:
    if not lift(indices_or_sections).ndim:
        _require_equal(asarray(ary).shape[axis] % indices_or_sections, 0)
    return _array_split(ary, indices_or_sections, axis)


rule(np.hsplit)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, int(np.ndim(ary) > 1))
)
rule(np.vsplit)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0 if np.ndim(ary) > 1 else -2)
)


def _fixed(a: Any) -> Any:
    """An array of its shape, for a function that needs nothing else of it."""
    if is_computed(shape := asarray(a).shape):
        refuse("it takes a triangle of a table whose size varies")
    return np.ones(shape, bool)


for _function in (np.triu_indices_from, np.tril_indices_from):
    rule(_function)(lambda arr, k=0, *, f=_function: f(_fixed(arr), k))
for _part in (np.triu, np.tril):
    rule(_part)(lambda m, k=0, *, f=_part: choose(f(_fixed(m), k), m, lift(m).dtype.type(0)))


@rule(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **options: Any) -> StandIn:
    a = asarray(arr)
    if a.ndim == 1 and axis in (0, -1):
        return asarray(func1d(a, *args, **options))
    if a.ndim != 2 or axis not in (0, 1, -1, -2):
        refuse("it applies a function along an axis of other than a table")
    if a.node_array.lengths[1 - axis % 2] and a.fixed_shape is None:
        refuse("it applies a function to each row")
    found = [asarray(func1d(x, *args, **options)) for x in (a if axis % 2 else a.T)]
    if any(x.ndim > 1 or x.dtype != found[0].dtype for x in found):
        refuse("its function's results are tables, or differ in type")
    return stack(found, 0 if axis % 2 else -1)


rule(np.fromiter)(lambda iter, dtype: array(iter, dtype))
