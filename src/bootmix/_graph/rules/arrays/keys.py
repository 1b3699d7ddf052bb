"""The parts of an index: positions and ends of slices, counted from the start and in range."""

import math
import operator
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, is_picked, without_casts
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed
from bootmix._graph.recorder.recording import (
    graph,
    refuse,
    require,
    require_rows,
)
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import whole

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
    if used == ndim and 0 < at < len(items) - 1 and any(map(is_array, items)):
        is_pick = [item is not None and type(item) is not slice for item in items]
        if is_pick[at - 1] and is_pick[at + 1] and not is_pick[0]:  # NumPy reorders the axes
            refuse("an ellipsis that stands for no axis parts its positions")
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


def decided(key: Any) -> Any:
    """The key with a guard for each computed mask of one item, as `vectorize=True` makes them."""
    if type(key) is tuple:
        return tuple(map(decided, key))
    is_mask = type(key) is StandIn and key.dtype == BOOL and is_computed(key)
    if is_mask and (shape := key.fixed_shape) is not None and math.prod(shape) == 1:
        return np.full(shape, bool(key))
    return key
