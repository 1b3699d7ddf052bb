"""Reading items of an array, by positions, slices and masks."""

import math
import operator
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap, wrap
from bootmix._graph.recorder.catalogue import item_of
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import (
    MOST_SHORT_ITEMS,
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
)
from bootmix._graph.recorder.stand_in import Link, StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.creation import of_codes, ravel
from bootmix._graph.rules.arrays.keys import (
    ALL,
    decided,
    is_all,
    is_array,
    key_items,
    positions,
    slice_of,
)
from bootmix._graph.rules.arrays.masks import mask_of
from bootmix._graph.rules.arrays.places import gathered, nonzero

MOST_COLUMNS = 2000  # that are cut one by one, by a computed mask or slice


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
    item = as_mask(lift(item), length)
    if item.dtype == BOOL:
        mask = item.node
        if length.constant:
            return along(node_array, axis, lambda x: g.compress(resized(x, mask.length), mask))
        return along(node_array, axis, lambda x: g.compress(x, resized(mask, length)))
    if item.kind is not int and item.dtype.kind not in "iu":
        refuse("it indexes by values that are not integers")
    index = positions(item.node, length)
    return along(node_array, axis, lambda x: _take(x, index))


def as_mask(item: StandIn, length: Node) -> StandIn:
    """The positions that `np.nonzero` found pick what its mask does, which is cheaper."""
    if current.get().of_parameters and item.ndim == 1 and item.fixed_shape is None:
        return StandIn(mask) if (mask := mask_of(item.node, length)) else item
    return item


def _fixed_items(x: StandIn, key: Any) -> Any:
    """Of a fixed array, by a known key."""
    x.keep_codes()
    codes = draft.codes if (draft := x.draft) else x.codes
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
    others = [item for item in items if not isinstance(item, int | np.integer)]
    # A position that stands apart from an array of them changes the order of the result's axes.
    can_lead = is_array(others[0]) or not any(map(is_array, others))
    for item in items:
        is_known = type(item) is slice and not is_computed(item)
        if is_known or item is None:
            first.append(item)
            rest.append(ALL)
        elif isinstance(item, int | np.integer) and can_lead and not rest:
            first.append(item)
        else:
            first += [ALL] * (item.ndim if is_array(item) and item.dtype == BOOL else 1)
            rest.append(item)
    return (x, items) if all(map(is_all, first)) else (x[(*first, ...)], rest)


def _take(column: Node, index: Node) -> Node:
    g = graph()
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
    rows, columns = (nonzero(one)[0] if one.dtype == BOOL else one for one in (rows, columns))
    if isinstance(value := x.value, NodeArray) and value.long_axes and not x.fixed_shape:
        if value.lengths[1]:
            return _by_two_arrays(x.T, columns, rows)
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


def needs_places(x: StandIn, items: list[Any]) -> bool:
    """Whether a density's key cannot be applied to the nodes one axis at a time, or not cheaply."""
    if not current.get().of_parameters:
        return False
    used = [item for item in items if item is not None and not is_all(item)]
    arrays = list(filter(is_array, used))
    if len(items) == len(arrays) == 1:  # it picks from a vector, or by a mask of all the axes
        return False
    if len(arrays) > 1 or any(item.ndim > 1 for item in arrays) or sum(map(is_computed, used)) > 1:
        return True
    picks = [at for at, item in enumerate(items) if item is not None and type(item) is not slice]
    if arrays and picks[-1] - picks[0] >= len(picks):
        return True
    if (shape := x.fixed_shape) is None:
        long = x.node_array.long_axes
        axes = [item for item in items if item is not None]
        across = [item for axis, item in enumerate(axes) if axis not in long and is_computed(item)]
        return bool(used and long[1:]) or any(type(one) is slice or one.ndim for one in across)
    kept = [size for size, item in zip(shape, items, strict=False) if is_all(item)]
    is_one = not arrays and not any(type(item) is slice for item in used)
    return is_computed(used) and math.prod(kept) > (MOST_SHORT_ITEMS if is_one else MOST_COLUMNS)


@rule(operator.getitem)
def getitem(x: StandIn, key: Any) -> Any:
    if not (is_known := not is_computed(key)):
        is_known = not is_computed(key := decided(key))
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
    # With an ellipsis in the key, even one item is an array, and so a view.
    has_ellipsis = any(item is ... for item in (key if type(key) is tuple else [key]))
    if needs_places(x, items):
        result = StandIn(gathered(x, items), np.ndarray if has_ellipsis else None)
        return result if arrays else result.as_view_of(x, _link(key))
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
    result = StandIn(value, np.ndarray if has_ellipsis else None)
    return result if arrays else result.as_view_of(x, _link(key))


rule(np.nonzero, method="nonzero")(nonzero)
rule(np.flatnonzero)(lambda a: nonzero(ravel(a))[0])
