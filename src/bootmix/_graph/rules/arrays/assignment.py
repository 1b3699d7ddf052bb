"""Writing items of an array, by positions, slices and masks."""

import operator
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.catalogue import code_of
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import (
    NodeArray,
    Value,
    coded,
    elementwise,
    fixed_shape,
    lengthened,
    of_array,
    of_nodes,
    relaid,
    resized,
    shortened,
)
from bootmix._graph.recorder.recording import current, graph, refuse
from bootmix._graph.recorder.shortcuts import double
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import as_type, choose
from bootmix._graph.rules.arrays.creation import ravel, reshape
from bootmix._graph.rules.arrays.indexing import as_mask, known_part, needs_places, pick
from bootmix._graph.rules.arrays.keys import (
    ALL,
    decided,
    is_all,
    is_array,
    key_items,
    positions,
    slice_of,
)
from bootmix._graph.rules.arrays.masks import is_costly, mask_of, uncompressed, unsliced
from bootmix._graph.rules.arrays.places import scattered


def _spread_over(target: NodeArray, new: Value) -> NodeArray:
    """`new`, broadcast to the target's shape and laid out as the target is."""
    found = elementwise(lambda old, value: value, target, new)
    return relaid(found, target.long_axes) if fixed_shape(found) else found


def _assign_along(node_array: NodeArray, axis: int, item: Any, new: Value) -> NodeArray:
    """The array after `new` is assigned to `item` of its long axis."""
    g, length = graph(), node_array.lengths[axis]
    assert length
    if is_all(item):
        return _spread_over(node_array, new)
    target = pick(node_array, axis, item)
    assert isinstance(target, NodeArray)
    values = _spread_over(target, new).nodes.flat
    if type(item) is slice:
        start, span, step = slice_of(item, length)
        index = g.add(g.multiply(g.arange(span), step), start)
    elif (item := as_mask(lift(item), length)).dtype == BOOL:
        mask = resized(item.node, length)
        index = g.compress(g.arange(length), mask)
    else:
        index = positions(item.node, length)

    def assigned(old: Node) -> Node:
        value = next(values)
        if not index.length:
            return g.where(g.apply(np.equal, g.arange(length), index), value, old)
        mask = None if current.get().of_parameters and is_costly(value) else mask_of(index, length)
        if mask and (spread := uncompressed(value, mask)):
            return g.where(mask, spread, old)
        is_run = type(item) is slice and step == 1 and current.get().of_parameters
        if is_run and (spread := unsliced(value, start, length)):
            rows = g.subtract(g.arange(length), start)
            inside = g.multiply(g.apply(np.less_equal, 0, rows), g.apply(np.less, rows, span))
            return g.where(inside, spread, old)
        return g.put(old, index, resized(value, index.length))

    return node_array.map(assigned)


@rule(operator.setitem)
def setitem(x: StandIn, key: Any, values: Any) -> None:
    if not (is_known := not is_computed(key)):
        is_known = not is_computed(key := decided(key))
    if is_known and not is_computed((x, values)):
        known: Any = x.value
        if not known.flags.writeable:
            refuse("it changes an array that is not its own")
        known[unwrap(key)] = unwrap(values)
        return
    shape = x.fixed_shape
    if shape and is_known and _assign_fixed(x, key, values):
        return
    items, new = key_items(key, x.ndim), as_type(lift(values), x.dtype)
    if shape and not is_known and x.ndim > 1 and not any(item is None for item in items):
        x, items = known_part(x, items)
        shape = x.fixed_shape
    is_mask = len(items) == 1 and is_array(items[0]) and items[0].dtype == BOOL
    if shape and is_mask and items[0].fixed_shape == shape:
        if not new.ndim:
            x.overwrite(choose(items[0], StandIn(new), x).value)
            return
        if x.ndim > 1:
            flat = StandIn(ravel(x).node)
            flat[ravel(items[0])] = StandIn(new)
            x.overwrite(reshape(flat, shape).value)
            return
    if is_mask and items[0].ndim > 1 and items[0].ndim == x.ndim:
        if new.ndim and not current.get().of_parameters:
            refuse("it assigns an array through a mask of several dimensions")
        x.overwrite(_masked(x, items[0], new))
        return
    if needs_places(x, items) or _is_intricate(x, items):
        x.overwrite(scattered(x, items, new))
        return
    if any(item is None for item in items):
        items, new = _without_added_axes(items, new)
    if len(items) != x.ndim:
        refuse("it assigns through a mask that covers some of an array's axes")
    node_array = _layout_for(x.value, items, new)
    if not node_array.long_axes:
        nodes, target = node_array.nodes.copy(), unwrap(tuple(items))
        given = new if isinstance(new, NodeArray) else of_array(new, None)
        nodes[target] = shortened(given).nodes if new.ndim else given.nodes.item()
        x.overwrite(node_array._replace(nodes=nodes))
        return
    (axis, *others), item = node_array.long_axes, items[node_array.long_axes[0]]
    if others and not all(map(is_all, items)):
        refuse("it assigns to part of a table of all pairs of rows")
    short = unwrap(tuple(ALL if at == axis else one for at, one in enumerate(items)))
    if is_computed(short) or sum(map(is_array, items)) > 1:
        refuse("it assigns to computed positions on several axes")
    part = StandIn(node_array)[short].node_array
    nodes = node_array.nodes.copy()
    nodes[short] = _assign_along(part, part.long_axes[0], item, new).nodes
    x.overwrite(node_array._replace(nodes=nodes))


def _is_intricate(x: StandIn, items: list[Any]) -> bool:
    """Whether a density writes by a key that it can read one axis at a time, but not write so."""
    if not current.get().of_parameters:
        return False
    used = [item for item in items if not is_all(item)]
    arrays = list(filter(is_array, used))
    if arrays and (used[1:] or arrays[0].ndim > 1):
        return True
    if x.fixed_shape is not None:
        return not is_computed(used) or bool(used[1:])
    axes = zip(x.node_array.lengths, [item for item in items if item is not None], strict=False)
    return any(is_computed(item) for length, item in axes if not length)


def _masked(x: StandIn, mask: StandIn, new: Value) -> Value:
    """The array after an assignment through a mask of all its axes."""
    if not new.ndim:
        return choose(mask, StandIn(new), x).value
    g, old = graph(), x.node_array
    if old.long_axes != [0] or mask.value.shape != old.shape:
        return scattered(x, [mask], new)
    flat, width = StandIn(ravel(x).node), old.nodes.size
    flat[ravel(mask)] = StandIn(new)
    columns = [g.slice(flat.node, k, old.nodes.flat[0].length, width) for k in range(width)]
    return of_nodes(columns, old.nodes.shape, old.lengths)


def _assign_fixed(x: StandIn, key: Any, values: Any) -> bool:
    """By a known key. False if the values are not fixed, though the array is."""
    g, draft = graph(), x.draft
    if x.dtype is FLOAT and (number := double(g, values)):
        codes: Any = code_of(g, number)
    elif (values := lift(values)).fixed_shape is None:
        return False
    elif (
        values.fixed_shape == x.fixed_shape
        and is_computed(values)
        and not values.draft
        and (key is ... or is_all(key))
    ):
        x.overwrite(as_type(values, x.dtype))
        return True
    else:
        is_ready = values.dtype == x.dtype and values.kind is not int
        codes = values.codes if is_ready else coded(as_type(values, x.dtype))
    if draft:
        draft.write(unwrap(key), codes)
    elif (draft := Draft(x.codes, x.dtype, [0])).codes[unwrap(key)].size:
        draft.write(unwrap(key), codes)
        x.overwrite(draft)
    return True


def _without_added_axes(items: list[Any], new: Value) -> tuple[list[Any], Value]:
    """The same assignment, by a key that has no None in it."""
    if any(map(is_array, items)):
        refuse("it assigns to an array through a key that adds axes")
    axes = [item for item in items if item is None or type(item) is slice]
    key = [0 if item is None else ALL for item in axes[max(len(axes) - new.ndim, 0) :]]
    return [item for item in items if item is not None], lift(StandIn(new)[..., *key]).value


def _layout_for(value: Value, items: list[Any], new: Value) -> NodeArray:
    """The array that is assigned to, with the axis long that needs to be."""
    computed = [axis for axis, item in enumerate(items) if is_computed(item)]
    if len(computed) == 1 and fixed_shape(value):
        return lengthened(value, computed[0])
    if isinstance(value, NodeArray) and (value.long_axes or not computed):
        return value
    if computed:
        axis = computed[0]
    elif isinstance(value, np.ndarray) and isinstance(new, NodeArray) and new.long_axes:
        kept = [at for at, item in enumerate(items) if type(item) is slice or is_array(item)]
        axis = kept[new.long_axes[0] - new.ndim]
    else:
        return of_array(value, None)  # type: ignore[arg-type]
    return lengthened(value, axis)
