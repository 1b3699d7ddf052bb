"""Making arrays, and changing their shapes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from bootmix._core.arrays import Array
from bootmix._graph.graph import FLOAT, INTEGER
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import METHODS, PROPERTIES, is_computed, rule, unwrap
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import (
    SHORT,
    NodeArray,
    Value,
    along,
    best_long_axes,
    broadcast,
    column_length,
    decoded,
    lengthened,
    of_array,
    of_nodes,
    resized,
    shortened,
    strides_of,
)
from bootmix._graph.recorder.recording import current, graph, refuse, require, require_rows
from bootmix._graph.recorder.shortcuts import double
from bootmix._graph.recorder.stand_in import Link, StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import array_value, as_type, astype, converted
from bootmix._graph.rules.arrays.masks import side_by_side


def whole(number: Any) -> Node:
    """A size or a position, as a float64 node."""
    return graph().cast(lift(number).node, FLOAT)


def of_codes(codes: Array, dtype: np.dtype[Any]) -> StandIn:
    """A fixed array with memory of its own, as the codes must have."""
    if not codes.size:
        return StandIn(np.empty(codes.shape, dtype))
    return StandIn(Draft(codes, dtype, [0]) if codes.size > SHORT else decoded(codes), np.ndarray)


@rule(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = None, ndmin: int = 0
) -> StandIn:
    if isinstance(object, list | tuple):
        x = stack(object) if is_computed(object) else lift(object)
    elif (x := lift(object)).kind is not np.ndarray or copy:
        x = StandIn(array_value(x) if dtype is None else as_type(x, np.dtype(unwrap(dtype))))
    x = x if dtype is None else astype(x, dtype, copy=False)
    x.kind = np.ndarray
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


@rule(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> StandIn:
    if type(a) is StandIn and a.kind is np.ndarray and dtype is None and not copy:
        return a
    return array(a, dtype, copy=copy)


@rule(np.ascontiguousarray)
def _contiguous(a: Any, dtype: Any = None) -> StandIn:
    a = asarray(a, dtype)
    return ravel(a) if a.ndim < 2 else StandIn(a.value).as_view_of(a)


@rule(np.copy, method="copy")
def _copy(a: Any, order: Any = None) -> StandIn:
    if draft := lift(a).draft:
        return of_codes(draft.codes.copy(), draft.dtype)
    return StandIn(lift(a).value)


def filled(shape: Any, value: Any, dtype: Any) -> StandIn:
    g, value = graph(), lift(value)
    node = astype(value, np.dtype(unwrap(dtype)) if dtype else array_value(value).dtype).node
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    lengths = [whole(size) if is_computed(size) else None for size in sizes]
    if node.length:
        refuse("it fills an array with a column")
    if not any(lengths) and current.get().of_parameters:
        if not math.prod(sizes):
            return StandIn(np.empty(sizes, node.dtype))
        for axis in best_long_axes(sizes):
            lengths[axis] = g.constant(sizes[axis])
    elif not any(lengths) and max(sizes, default=0) > SHORT:
        lengths[sizes.index(max(sizes))] = g.constant(max(sizes))
    for length in filter(None, lengths):
        require_rows(length, 0)
    sizes = [1 if length else size for size, length in zip(sizes, lengths, strict=True)]
    nodes = [g.full(node, column_length(lengths))] * math.prod(sizes)
    return StandIn(of_nodes(nodes, sizes, lengths), np.ndarray)


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> StandIn:
    if (value := lift(fill_value)).ndim and value.fixed_shape and not is_computed(shape):
        value = asarray(value, dtype)
        return of_codes(np.full(shape, value.codes), value.dtype)
    return filled(shape, fill_value, dtype)


@rule(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None) -> StandIn:
    a = asarray(a)
    return _full(a.shape, fill_value, dtype or a.dtype)


for _value, _make, _like in [
    (0, np.zeros, np.zeros_like),
    (0, np.empty, np.empty_like),
    (1, np.ones, np.ones_like),
]:
    rule(_make)(lambda shape, dtype=None, *, v=_value: filled(shape, v, dtype or FLOAT))
    rule(_like)(lambda a, dtype=None, *, v=_value: full_like(a, v, dtype))


@rule(np.arange)
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> StandIn:
    g, (start, stop) = graph(), (0, start) if stop is None else (start, stop)
    is_whole = all(x.kind is int or x.dtype.kind in "iu" for x in map(lift, (start, stop, step)))
    first, last, stride = whole(start), whole(stop), whole(step)
    if is_whole and not is_computed(step) and abs(step) == 1:
        low, high = (first, last) if step == 1 else (last, first)
        length = g.plus(high, -low.value) if low.constant else g.subtract(high, low)
    else:
        length = g.apply(np.ceil, g.divide(g.subtract(last, first), stride))
        stride = g.subtract(g.add(first, stride), first)  # as NumPy rounds it
    require_rows(length, 0)
    values = g.multiply(g.arange(length), stride)
    values = values if first.constant and first.value == 0 else g.add(values, first)
    return astype(StandIn(values), dtype or (INTEGER if is_whole else FLOAT), copy=False)


def _joined(parts: list[Value], axis: int) -> NodeArray:
    """Along an axis that is long in none of them. Their other axes have the same sizes."""
    pieces = [
        cut
        for part in parts
        for cut in (
            [part]
            if part.shape[axis] == 1
            else [_item(part, axis, item) for item in range(part.shape[axis])]  # type: ignore[arg-type]
        )
    ]
    if not any(isinstance(piece, NodeArray) and piece.long_axes for piece in pieces):
        pieces = [x if isinstance(x, NodeArray) else of_array(x, None) for x in pieces]
    arrays, lengths = broadcast(pieces)
    return NodeArray(np.concatenate(arrays, axis), lengths, parts[0].dtype)


def _item(value: Value, axis: int, item: int) -> Value:
    if isinstance(value, NodeArray):
        return value._replace(nodes=value.nodes.take([item], axis))
    return value.take([item], axis)


@rule(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> StandIn:
    arrays = [asarray(x) if axis is not None else ravel(x) for x in arrays]
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    dtype = np.dtype(unwrap(dtype) or np.result_type(*(x.dtype for x in arrays)))
    if all(x.fixed_shape is not None for x in arrays):
        codes = [astype(x, dtype, copy=False).codes for x in arrays]
        return of_codes(np.concatenate(codes, axis), dtype)
    parts = [converted(x.value, dtype) for x in arrays if x.value.shape[axis] != 0]
    computed = [x for x in parts if isinstance(x, NodeArray)]
    is_large = all(not x.long_axes for x in computed) and any(
        x.shape[axis] > SHORT for x in parts if not isinstance(x, NodeArray)
    )
    if not (is_large or any(x.lengths[axis] for x in computed)):
        return StandIn(_joined(parts, axis))
    columns = [lengthened(part, axis) for part in parts]
    nodes = [
        graph().concatenate(list(row)) for row in zip(*(x.nodes.flat for x in columns), strict=True)
    ]
    lengths = [nodes[0].length if one == axis else None for one in range(arrays[0].ndim)]
    return StandIn(of_nodes(nodes, columns[0].nodes.shape, lengths))


@rule(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> StandIn:
    g, arrays = graph(), list(arrays)
    if dtype is None and all(type(x) is StandIn or isinstance(x, float) for x in arrays):
        numbers: Any = [double(g, x) for x in arrays]
        if all(numbers):
            return StandIn(of_nodes(numbers, [len(numbers)], [None]))
    operands = list(map(lift, arrays))
    if operands[0].ndim and all(x.fixed_shape is not None for x in operands):
        dtype = np.dtype(unwrap(dtype) or np.result_type(*{x.dtype for x in operands}))
        codes = [(x if x.dtype == dtype else astype(x, dtype)).codes for x in operands]
        return of_codes(np.stack(codes, axis), dtype)
    if not any(x.ndim for x in operands):  # as for a statistic's list of results
        values = list(map(array_value, operands))
        dtype = np.dtype(unwrap(dtype) or np.result_type(*{value.dtype for value in values}))
        nodes = [graph().cast(StandIn(value).node, dtype) for value in values]
        return StandIn(of_nodes(nodes, [len(nodes)], [None]))
    return concatenate([expand_dims(x, axis) for x in operands], axis, dtype=dtype)


@rule(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> StandIn:
    a = asarray(a)
    ndim = a.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    added = normalize_axis_tuple(axis, ndim)
    return a[tuple(None if one in added else slice(None) for one in range(ndim))]


@rule(np.transpose)
def transpose(a: Any, axes: Any = None) -> StandIn:
    a = asarray(a)
    order = normalize_axis_tuple(range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    found: NodeArray | Draft
    held: Any = a.draft or a.node_array
    if type(held) is Draft:
        found = Draft(held.codes.transpose(order), a.dtype, held.clock)
    elif [axis for axis in order if held.lengths[axis]] == held.long_axes:
        lengths = tuple(held.lengths[axis] for axis in order)
        found = NodeArray(held.nodes.transpose(order), lengths, a.dtype)
    elif a.fixed_shape:
        found = decoded(a.codes.transpose(order))
    else:
        refuse("it transposes a table of all pairs of rows")
    link = Link(
        lambda base: transpose(base, order),
        lambda base, items: base.overwrite(transpose(items, np.argsort(order)).value),
    )
    return StandIn(found).as_view_of(a, link)


def pooled(a: Any) -> StandIn:
    """All its items in one dimension, in no particular order."""
    node_array = asarray(a).node_array
    if not node_array.long_axes:
        return StandIn(NodeArray(node_array.nodes.ravel(), (None,), node_array.dtype))
    return StandIn(graph().concatenate(list(node_array.nodes.flat)))


def _in_c_order(node_array: NodeArray) -> Node:
    g, column = graph(), pooled(StandIn(node_array)).node
    rest, places = g.arange(column.length), g.constant(0)
    for size, stride in list(zip(node_array.shape, strides_of(node_array), strict=True))[::-1]:
        rows = g.apply(np.floor, g.divide(rest, size))
        places = g.add(places, g.multiply(g.subtract(rest, g.multiply(rows, size)), stride))
        rest = rows
    return g.take(column, places)


def _is_by_columns(order: str) -> bool:
    """The other orders depend on how NumPy happens to hold the array."""
    return order == "F" if order in ("C", "F") else refuse(f"it reads in the order {order!r}")


@rule(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> StandIn:
    g, a = graph(), transpose(a) if _is_by_columns(order) else asarray(a)
    if a.ndim == 1:
        # NumPy copies a view whose items are not adjacent, so a change may or may not be shared.
        return StandIn(a.value).as_view_of(a) if a.is_view else a[:]
    if a.fixed_shape and is_computed(a):
        return StandIn(decoded(a.codes.ravel())).as_view_of(a)
    if a.fixed_shape:
        return StandIn(a.value.ravel()).as_view_of(a)
    node_array = a.node_array
    if (
        not node_array.long_axes
        or math.prod(node_array.nodes.shape[node_array.long_axes[0] :]) == 1
    ):
        return pooled(a).as_view_of(a)
    if (
        len(node_array.long_axes) > 1
        or math.prod(node_array.nodes.shape[: node_array.long_axes[0]]) > 1
    ):
        if current.get().of_parameters:
            return StandIn(_in_c_order(node_array)).as_view_of(a)
        return ravel(StandIn(shortened(node_array))).as_view_of(a)
    if current.get().of_parameters and (table := side_by_side(list(node_array.nodes.flat))):
        return StandIn(table).as_view_of(a)
    # Item i is row i // width of column i % width.
    columns, width = pooled(a).node, node_array.nodes.size
    items = g.arange(columns.length)
    rows = g.apply(np.floor, g.divide(items, width))
    starts = g.multiply(
        g.subtract(items, g.multiply(rows, width)), column_length(node_array.lengths)
    )
    return StandIn(g.take(columns, g.add(starts, rows))).as_view_of(a)


@rule(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> StandIn:
    """A long axis may gain or lose axes of one item, or be cut into short rows."""
    g, a = graph(), asarray(a)
    sizes = list(shape) if isinstance(shape, tuple | list) else [shape]
    if _is_by_columns(order):
        return transpose(reshape(transpose(a), sizes[::-1]))
    link = None
    if a.ndim == 1:  # which NumPy never has to copy
        link = Link(
            lambda base: reshape(base, sizes),
            lambda base, items: base.overwrite(ravel(items).value),
        )
    if a.fixed_shape is not None and is_computed(a) and not is_computed(sizes):
        return StandIn(decoded(a.codes.reshape(sizes)), np.ndarray).as_view_of(a, link)
    flat = ravel(a).node_array
    long = [axis for axis, size in enumerate(sizes) if is_computed(size) or size == -1]
    if len(long) != 1 or not flat.long_axes or (math.prod(sizes[: long[0]]) != 1):
        nodes = shortened(flat).nodes.reshape([size.__index__() for size in sizes])
        return StandIn(NodeArray(nodes, (None,) * nodes.ndim, a.dtype), np.ndarray).as_view_of(
            a, link
        )
    (axis,), column = long, flat.nodes.item()
    width, rows = math.prod(sizes[axis + 1 :]), column.length
    if width > 1:
        rows = g.divide(rows, width)
        require(g.apply(np.equal, g.apply(np.floor, rows), rows), "a reshape does not fit")
    if is_computed(sizes[axis]):
        require(g.apply(np.equal, whole(sizes[axis]), rows), "a reshape does not fit")
    found = [g.slice(column, start, rows, width) for start in range(width)]
    lengths = [rows if one == axis else None for one in range(len(sizes))]
    short_sizes = [1 if length else size for size, length in zip(sizes, lengths, strict=True)]
    return StandIn(of_nodes(found, short_sizes, lengths)).as_view_of(a, link)


def along_axis(a: Any, axis: Any, function: Any) -> StandIn:
    """Apply a function of nodes to each column along the axis. With None, `a` is flattened."""
    a = ravel(a) if axis is None and lift(a).ndim != 1 else asarray(a)
    return StandIn(along(a.value, normalize_axis_index(axis or 0, a.ndim), function))


def columns(*arrays: Any) -> list[Node]:
    """The nodes of arrays of one dimension that must be equally long."""
    nodes = [asarray(one).node for one in arrays]
    length = next((x.length for x in nodes if x.length and not x.length.constant), nodes[0].length)
    return [resized(node, length) for node in nodes]


def _one_or_many(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 and not isinstance(arguments[0], int) else arguments


METHODS["reshape"] = lambda a, *shape, order="C": reshape(a, _one_or_many(shape), order)
METHODS["transpose"] = lambda a, *axes: transpose(a, _one_or_many(axes) or None)
METHODS["fill"] = lambda a, value: a.__setitem__(..., value)
METHODS["flatten"] = lambda a, order="C": StandIn(ravel(a, order).value)
METHODS["tolist"] = lambda a: [x.tolist() for x in a] if a.ndim else a.item()
PROPERTIES["T"] = transpose
rule(np.shape)(lambda a: lift(a).shape)
rule(np.ndim)(lambda a: lift(a).ndim)
rule(np.size)(lambda a, axis=None: lift(a).size if axis is None else lift(a).shape[axis])
