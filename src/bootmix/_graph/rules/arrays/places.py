"""Read and write by any key in any layout, by computing where each item lies in one column."""

import math
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, unwrap, wrap
from bootmix._graph.recorder.node_arrays import (
    NodeArray,
    Value,
    as_node_array,
    column_length,
    elementwise,
    fixed_shape,
    of_nodes,
    relaid,
    strides_of,
)
from bootmix._graph.recorder.recording import exact, graph, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import asarray, pooled, ravel, whole
from bootmix._graph.rules.arrays.keys import ALL, decided, is_array, positions, slice_of


def nonzero(a: Any) -> tuple[StandIn, ...]:
    if type(known := decided(a := asarray(a, BOOL))) is np.ndarray or not is_computed(a):
        return wrap(unwrap(known).nonzero())
    g, mask = graph(), (ravel(a) if a.ndim > 1 else a).node
    rest, found = g.compress(g.arange(mask.length), mask), []
    for size in map(whole, a.shape[:0:-1]):
        rows = g.apply(np.floor, g.divide(rest, size))
        found.append(g.subtract(rest, g.multiply(rows, size)))
        rest = rows
    return tuple([StandIn(g.cast(x, INTEGER)) for x in [rest, *found[::-1]]])


def _base_of(x: Node) -> Node:
    """Without the constants that were added to it."""
    while x.op is ops.CAST or (x.op in (ops.ADD, ops.SUBTRACT) and x.inputs[1].constant):
        x = x.inputs[0]
    return x


def _run(item: slice, size: Any) -> Any:
    """The positions in a slice. A window such as `i : i + 2` has a guard on its length."""
    if not is_computed((item, size)):
        ends = [None if end is None else int(end) for end in (item.start, item.stop, item.step)]
        return lift(np.arange(float(size))[slice(*ends)])
    g, (start, span, step) = graph(), slice_of(item, whole(size))
    bases = [end is not None and _base_of(whole(end)) for end in (item.start, item.stop)]
    if bases[0] and bases[0] is bases[1]:
        return StandIn(start) + np.arange(float(exact(span))) * step
    return StandIn(g.add(g.multiply(g.arange(span), step), start))


def _checked(index: Any, size: Any) -> Any:
    g, index = graph(), lift(index)
    if index.kind is not int and index.dtype.kind not in "iu":
        refuse("it indexes by values that are not integers")
    return StandIn(index.node_array.map(lambda x: g.cast(positions(x, whole(size)), FLOAT)))


def _without_masks(items: list[Any], shape: tuple[Any, ...]) -> list[Any]:
    found: list[Any] = []
    for item in items:
        if is_array(item) and item.dtype == BOOL:
            axis = sum(one is not None for one in found)
            for sizes in zip(item.shape, shape[axis : axis + item.ndim], strict=True):
                if whole(sizes[0]) is not whole(sizes[1]):
                    require(graph().apply(np.equal, *map(whole, sizes)), "a mask does not fit")
            found += nonzero(item)
        else:
            found.append(item)
    return found


def _places(items: list[Any], shape: tuple[Any, ...], strides: list[Any]) -> Any:
    """In the shape that the key gives. Arrays of positions come first if they stand apart."""
    items = _without_masks(items, shape)
    if sum(item is not None for item in items) != len(shape):
        refuse("it gives an array too many indices")
    picks = [at for at, item in enumerate(items) if item is not None and type(item) is not slice]
    first = picks[0] if picks and picks[-1] - picks[0] < len(picks) else 0
    axes, block, runs = zip(shape, strides, strict=True), lift(np.float64(0)), []
    for item in items:
        size, stride = (1, 0.0) if item is None else next(axes)
        if item is None or type(item) is slice:
            runs.append(_run(item or ALL, size) * stride)
        else:
            block = block + _checked(item, size) * stride
    places: Any = lift(np.float64(0))
    for part in [*runs[:first], block, *runs[first:]]:
        places = (places[(..., *[None] * part.ndim)] if places.ndim else places) + part
    return places


def _in_one_column(value: Value) -> tuple[Node, list[Any]]:
    """All its items as they are laid out, and the distance between neighbours along each axis."""
    if not isinstance(value, NodeArray):
        steps = [float(math.prod(value.shape[axis + 1 :])) for axis in range(value.ndim)]
        return StandIn(value.flatten() if value.flags.writeable else value.ravel()).node, steps
    strides = [float(x.value) if x.constant else StandIn(x) for x in strides_of(value)]
    return graph().concatenate(list(value.nodes.flat)), strides


def gathered(x: StandIn, items: list[Any]) -> Value:
    g, (column, strides) = graph(), _in_one_column(x.value)
    places = _places(items, x.shape, strides)
    if places.fixed_shape is not None and 0 in places.fixed_shape:
        return np.empty(places.fixed_shape, x.dtype)
    return places.node_array.map(lambda place: g.take(column, place))


def scattered(x: StandIn, items: list[Any], new: Value) -> NodeArray:
    """The array after `new` is assigned to those items. Of two for one place, the last stays."""
    g, old = graph(), relaid(x.value) if fixed_shape(x.value) else as_node_array(x.value)
    column, strides = _in_one_column(old)
    places = _places(items, x.shape, strides)
    if places.fixed_shape is not None and 0 in places.fixed_shape:
        return old
    while new.ndim > places.ndim and new.shape[0] == 1:
        new = asarray(StandIn(new)[0]).value
    may_repeat = any(is_array(item) and item.dtype != BOOL for item in items)
    both = [elementwise(lambda *pair, k=k: pair[k], places.value, new) for k in (0, 1)]
    index, values = ((ravel if may_repeat else pooled)(StandIn(one)).node for one in both)
    column, length = g.put(column, index, values), column_length(old.lengths)
    nodes = [
        g.slice(column, g.multiply(length, k) if k else 0, length) if length else g.take(column, k)
        for k in range(old.nodes.size)
    ]
    return of_nodes(nodes, old.nodes.shape, old.lengths)
