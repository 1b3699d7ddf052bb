"""Writing items of an array, by positions, slices and masks."""

import operator
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import (
    NodeArray,
    Value,
    elementwise,
    lengthened,
    of_array,
    resized,
    shortened,
)
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import as_type, choose
from bootmix._graph.rules.arrays.indexing import (
    ALL,
    is_all,
    is_array,
    key_items,
    pick,
    positions,
    slice_of,
)


def _uncompressed(node: Node, mask: Node) -> Node | None:
    """The column of which this one holds the rows that the mask keeps, if there is one."""
    g = graph()
    if not node.length:
        return node
    if node.op is ops.COMPRESS and node.inputs[1] is mask:
        return node.inputs[0]
    if node.op is ops.FULL:
        return g.full(node.inputs[0], mask.length)
    if node.op.length != "rows" and not is_picked(node):
        return None
    inputs = [x if is_picked(node) and x.constant else _uncompressed(x, mask) for x in node.inputs]
    return None if None in inputs else g.rebuilt(node, tuple(inputs))  # type: ignore[arg-type]


def _assign_along(node_array: NodeArray, axis: int, item: Any, new: Value) -> NodeArray:
    """The array after `new` is assigned to `item` of its long axis."""
    g, length = graph(), node_array.lengths[axis]
    assert length
    if is_all(item):
        return elementwise(lambda old, value: value, node_array, new)
    target = pick(node_array, axis, item)
    assert isinstance(target, NodeArray)
    values = elementwise(lambda old, value: value, target, new).nodes.flat
    if type(item) is slice:
        start, span, step = slice_of(item, length)
        index = g.add(g.multiply(g.arange(span), step), start)
    elif (item := lift(item)).dtype == BOOL:
        mask = resized(item.node, length)
        index = g.compress(g.arange(length), mask)
    else:
        index = positions(item.node, length)

    def assigned(old: Node) -> Node:
        value = next(values)
        if not index.length:
            return g.where(g.apply(np.equal, g.arange(length), index), value, old)
        is_mask = index.op is ops.COMPRESS and index.inputs[0] is g.arange(length)
        if is_mask and (spread := _uncompressed(value, index.inputs[1])):
            return g.where(index.inputs[1], spread, old)
        return g.put(old, index, resized(value, index.length))

    return node_array.map(assigned)


@rule(operator.setitem)
def setitem(x: StandIn, key: Any, values: Any) -> None:
    if not is_computed((x, key, values)):
        known: Any = x.value
        if not known.flags.writeable:
            refuse("it changes an array that is not its own")
        known[unwrap(key)] = unwrap(values)
        return
    items, new = key_items(key, x.ndim), as_type(lift(values), x.dtype)
    if len(items) == 1 and is_array(items[0]) and items[0].ndim > 1 and items[0].dtype == BOOL:
        if new.ndim:
            refuse("it assigns an array through a mask of several dimensions")
        x.overwrite(choose(items[0], StandIn(new), x).value)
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
