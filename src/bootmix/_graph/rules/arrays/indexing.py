"""Reading items of an array, by positions, slices and masks."""

import math
import operator
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER, is_picked, without_casts
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap, wrap
from bootmix._graph.recorder.catalogue import item_of
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import (
    NodeArray,
    Value,
    along,
    decoded,
    fixed_shape,
    is_fixed_table,
    lengthened,
    resized,
)
from bootmix._graph.recorder.recording import (
    current,
    exact,
    graph,
    refuse,
    require,
    require_rows,
)
from bootmix._graph.recorder.stand_in import Link, StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.creation import asarray, of_codes, ravel, whole

ALL = slice(None)
OUT_OF_RANGE = "an index is out of range"


def is_array(item: Any) -> bool:
    return type(item) is StandIn and item.ndim > 0


def is_all(item: Any) -> bool:
    return type(item) is slice and item.start is item.stop is item.step is None


def key_items(key: Any, ndim: int) -> list[Any]:
    """The key with an item for each axis, and None for each that is added. Arrays are lifted."""
    items = []
    for item in key if type(key) is tuple else [key]:
        is_plain = item is None or item is ... or isinstance(item, slice | int | np.integer)
        items.append(item if is_plain else lift(item))
        if isinstance(item, bool) or (type(items[-1]) is StandIn and _is_truth(items[-1])):
            refuse("it indexes by one truth value")
    used = sum(
        x.ndim if is_array(x) and x.dtype == BOOL else x is not None and x is not ... for x in items
    )
    at = next((place for place, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *[ALL] * (ndim - used), *items[at + 1 :]]


def _is_truth(x: StandIn) -> bool:
    return x.dtype == BOOL and not x.ndim


def _range_of(index: Node) -> tuple[Node, Node]:
    """Its least and greatest values."""
    g = graph()
    return (g.min(index), g.max(index)) if index.length else (index, index)


def positions(index: Node, length: Node) -> Node:
    """Counted from the start. A point at which one is out of range is left to the function."""
    g, bare = graph(), without_casts(index)
    every = bare  # of which it may be a selection
    while every.op in (ops.COMPRESS, ops.SLICE):
        every = without_casts(every.inputs[0])
    if every.op in (ops.ARANGE, ops.ARGSORT) and every.length is length:
        return bare
    # Rows of a constant, such as resampled row numbers, lie within its range.
    for bounded in (bare.inputs[0], bare) if is_picked(bare) else (bare,):
        low, high = (g.cast(end, FLOAT) for end in _range_of(bounded))
        if bounded.constant and length.constant and 0 <= low.value <= high.value < length.value:
            return index
    if bare.constant and not bare.length:
        require_rows(length, max(low.value + 1, -low.value))
        return g.plus(length, low) if low.value < 0 else low
    require(g.apply(np.less, high, length), OUT_OF_RANGE)
    if every.op in (ops.ARANGE, ops.ARGSORT):  # so none is negative
        return bare
    require(g.apply(np.less_equal, 0, g.add(low, length)), OUT_OF_RANGE)
    index = g.cast(index, FLOAT)
    return g.where(g.apply(np.less, index, 0), g.add(index, length), index)


def _other_length(total: Node, length: Node) -> Node | None:
    """If the total is that of two samples that were joined, and this is one's, the other's."""
    if total.op is not ops.ADD or not all(one.op in (ops.INPUT, ops.SUM) for one in total.inputs):
        return None
    if length not in total.inputs or any(
        one.op is ops.SUM and one.inputs[0].dtype != BOOL for one in total.inputs
    ):
        return None
    return total.inputs[total.inputs[0] is length]


def _end(bound: Any, length: Node, lowest: int) -> Node:
    """An end of a slice, counted from the start and moved into range, as Python does."""
    g, node, highest = graph(), whole(bound), graph().plus(length, lowest)
    if not lowest and (node is length or _other_length(length, node)):
        return node
    if node.constant and not length.constant and abs(node.value) <= 2:  # nearly always in range
        require_rows(length, abs(node.value) - lowest * (node.value >= 0))
        return g.plus(length, node) if node.value < 0 else node
    node = g.where(g.apply(np.less, node, 0), g.add(node, length), node)
    return g.apply(np.minimum, g.apply(np.maximum, node, lowest), highest)


def slice_of(item: slice, length: Node) -> tuple[Node, Node, int]:
    """Its start, length and step."""
    g, step = graph(), 1 if item.step is None else operator.index(item.step)
    lowest = -(step < 0)
    ends = [g.constant(lowest), g.plus(length, lowest)][:: 1 if step > 0 else -1]
    start, stop = (
        default if bound is None else _end(bound, length, lowest)
        for bound, default in zip((item.start, item.stop), ends, strict=True)
    )
    low, high = (start, stop) if step > 0 else (stop, start)
    span = g.plus(high, -low.value) if low.constant else g.subtract(high, low)
    span = _other_length(high, low) or span
    if item.start is not None and item.stop is not None:
        span = g.apply(np.maximum, span, 0)
    return start, span if abs(step) == 1 else g.apply(np.ceil, g.divide(span, abs(step))), step


def _unless_empty(node_array: NodeArray) -> Value:
    """An array with no items has no nodes to carry its lengths, so it becomes a known one."""
    if node_array.nodes.size:
        return node_array
    shape = [size if isinstance(size, int) else exact(size) for size in node_array.shape]
    return np.empty(shape, node_array.dtype)


def _link(key: Any) -> Link:
    return Link(lambda base: base[key], lambda base, items: operator.setitem(base, key, items))


def pick(value: Value, axis: int, item: Any) -> Value:
    """Index one axis. An array of positions has one dimension."""
    g = graph()
    is_long = isinstance(value, NodeArray) and value.lengths[axis]
    if not (is_long or is_computed(item)):
        key = (*[ALL] * axis, unwrap(item), ...)
        if not isinstance(value, NodeArray):
            return value[key]
        nodes, lengths = value.nodes[key], list(value.lengths)
        if nodes.ndim < value.ndim:
            del lengths[axis]
        return _unless_empty(NodeArray(nodes, tuple(lengths), value.dtype))
    has_columns = isinstance(value, NodeArray) and value.long_axes and not is_long
    if has_columns and type(item) is StandIn and not item.ndim:
        return _chosen_column(value, axis, item).value
    node_array = lengthened(value, axis)
    length: Any = node_array.lengths[axis]
    if type(item) is slice:
        start, span, step = slice_of(item, length)
        return along(node_array, axis, lambda x: g.slice(x, start, span, step))
    item = lift(item)
    if item.dtype == BOOL:
        mask = item.node
        if length.constant:
            return along(node_array, axis, lambda x: g.compress(resized(x, mask.length), mask))
        return along(node_array, axis, lambda x: g.compress(x, resized(mask, length)))
    if item.kind is not int and item.dtype.kind not in "iu":
        refuse("it indexes by values that are not integers")
    index = positions(item.node, length)
    return along(node_array, axis, lambda x: _take(x, index))


def mask_of(index: Node, length: Node) -> Node | None:
    """The mask of that length whose true rows these positions are, if there is one."""
    index = without_casts(index)
    is_mask = index.op is ops.COMPRESS and index.inputs[0] is graph().arange(length)
    return index.inputs[1] if is_mask else None


def decided(key: Any) -> Any:
    """The key with a guard for each computed mask of one item, as `vectorize=True` makes them."""
    if type(key) is tuple:
        return tuple(map(decided, key))
    if type(key) is StandIn and key.dtype == BOOL and is_computed(key):
        if (shape := key.fixed_shape) is not None and math.prod(shape) == 1:
            return np.full(shape, bool(key))
    return key


def _fixed_items(x: StandIn, key: Any) -> Any:
    """Of a fixed array, by a known key."""
    draft, codes = x.draft, x.codes
    found = codes[unwrap(key)]
    if type(found) is not np.ndarray:
        return StandIn(item_of(graph(), int(found)))
    if not (found.size and np.may_share_memory(found, codes)):
        return of_codes(found, x.dtype)
    view = Draft(found, x.dtype, draft.clock) if draft else decoded(found)
    return StandIn(view, np.ndarray).as_view_of(x, _link(key))


def known_part(x: StandIn, items: list[Any]) -> tuple[StandIn, list[Any]]:
    """The view that a key's known slices and leading positions give, and the rest of the key."""
    first, rest = [], []
    for item in items:
        is_known = type(item) is slice and not is_computed(item)
        if is_known or item is None:
            first.append(item)
            rest.append(ALL)
        elif isinstance(item, int | np.integer) and not rest:
            first.append(item)
        else:
            first += [ALL] * (item.ndim if is_array(item) and item.dtype == BOOL else 1)
            rest.append(item)
    return (x, items) if all(map(is_all, first)) else (x[(*first, ...)], rest)


def _take(column: Node, index: Node) -> Node:
    g = graph()
    if current.get().of_parameters and (mask := mask_of(index, column.length)):
        return g.compress(column, mask)
    if column.op is ops.SORT and not index.length:
        return g.order_statistic(column.inputs[0], 1, g.cast(index, FLOAT))
    return g.take(column, index)


def _chosen_column(value: Value, axis: int, index: StandIn) -> StandIn:
    """For each row, the item of a short axis that `index` names."""
    g, width = graph(), value.shape[axis]
    place = StandIn(positions(index.node, g.constant(width)))
    found = StandIn(pick(value, axis, 0))
    for item in range(1, width):  # type: ignore[arg-type]
        found = choose(place == item, StandIn(pick(value, axis, item)), found)
    return found


def _by_two_arrays(x: StandIn, rows: StandIn, columns: StandIn) -> StandIn:
    if rows.ndim != 1 or columns.ndim != 1 or x.ndim != 2:
        refuse("it indexes by arrays of several dimensions")
    rows, columns = (_nonzero(one)[0] if one.dtype == BOOL else one for one in (rows, columns))
    value = x.value
    if isinstance(value, NodeArray) and value.lengths[1]:
        return _by_two_arrays(x.T, columns, rows)
    if isinstance(value, NodeArray) and value.lengths[0]:
        return _chosen_column(pick(value, 0, rows), 1, columns)
    g, (height, width) = graph(), x.shape
    first, second = (
        StandIn(g.cast(positions(index.node, g.constant(size)), INTEGER))
        for index, size in [(rows, height), (columns, width)]
    )
    return ravel(x)[first * width + second]


def _is_simple(value: Any, key: Any) -> bool:
    """Whether the key holds no arrays, and so picks from the nodes as they are laid out."""
    for item in key if type(key) is tuple else [key]:
        if not (type(item) in (slice, int, np.intp) or item is None or item is ...):
            return False
    if is_fixed_table(value):
        return False
    # An empty slice of a column must give a known array.
    return not value.long_axes or np.broadcast_to(0, fixed_shape(value) or ())[key].size > 0


@rule(operator.getitem)
def getitem(x: StandIn, key: Any) -> Any:
    is_known = not (is_computed(key) and is_computed(key := decided(key)))
    if is_known and not is_computed(x):
        found = wrap(x.value[unwrap(key)])
        is_view = type(found) is StandIn and np.may_share_memory(found.value, x.value)
        return found.as_view_of(x, _link(key)) if is_view else found
    is_fixed = x.fixed_shape is not None
    if is_known and is_fixed and (x.draft or not _is_simple(x.value, key)):
        return _fixed_items(x, key)
    items = key_items(key, x.ndim)
    if is_fixed and not is_known and x.ndim > 1:
        x, items = known_part(x, items)
        key = tuple(items)
    arrays = [place for place, item in enumerate(items) if is_array(item)]
    value = x.value
    if arrays and isinstance(value, NodeArray) and not value.long_axes and is_known:
        nodes = value.nodes[unwrap(key)]
        return StandIn(_unless_empty(NodeArray(nodes, (None,) * nodes.ndim, x.dtype)))
    if len(arrays) == len(items) == 2:
        return _by_two_arrays(x, *items)
    if len(items) == 1 and arrays and items[0].ndim > 1:
        (index,) = items
        if index.dtype == BOOL:
            return ravel(x)[ravel(index)]
        column = x.node
        length: Any = column.length
        return StandIn(
            index.node_array.map(lambda one: graph().take(column, positions(one, length)))
        )
    advanced = [at for at, item in enumerate(items) if item is not None and type(item) is not slice]
    if arrays and (arrays[1:] or advanced[-1] - advanced[0] >= len(advanced)):
        refuse("it indexes several axes by arrays")
    axes = np.cumsum([item is not None for item in items]).tolist()
    # Cheap picks come first. They go from the last axis, so that those before keep their numbers.
    order = sorted(range(len(items)), key=lambda at: (is_computed(items[at]), -at))
    dropped: list[int] = []
    for at in order:
        if items[at] is not None and not is_all(items[at]):
            ndim = value.ndim
            value = pick(value, axes[at] - 1 - sum(one < at for one in dropped), items[at])
            dropped += [at] * (value.ndim < ndim)
    kept = [item for at, item in enumerate(items) if at not in dropped]
    if any(item is None for item in kept):
        added = tuple(None if item is None else ALL for item in kept)
        if isinstance(value, NodeArray):
            old = iter(value.lengths)
            lengths = tuple(None if item is None else next(old) for item in kept)
            value = NodeArray(value.nodes[added], lengths, x.dtype)
        else:
            value = value[added]
    # With an ellipsis in the key, even one item is an array, and so a view.
    has_ellipsis = any(item is ... for item in (key if type(key) is tuple else [key]))
    result = StandIn(value, np.ndarray if has_ellipsis else None)
    return result if arrays else result.as_view_of(x, _link(key))


@rule(np.nonzero, method="nonzero")
def _nonzero(a: Any) -> tuple[StandIn]:
    if type(known := decided(asarray(a, BOOL))) is np.ndarray:
        return wrap(known.nonzero())
    g, mask = graph(), graph().cast(asarray(a).node, BOOL)
    return (StandIn(g.cast(g.compress(g.arange(mask.length), mask), INTEGER)),)


rule(np.flatnonzero)(lambda a: _nonzero(ravel(a))[0])
