"""An array of any shape as nodes, and broadcasting between such arrays.

One axis, such as the rows, may be *long*: it runs along the nodes, which are then columns. The
other axes are *short*, and have a node for each of their items. Two axes are long in an outer
product of columns, and in a large table that depends on parameters. Nodes hold it row after row.

An array is *fixed* if it is part of a function of parameters, and none of its lengths can vary. It
can then move between layouts freely, by way of the codes of its items.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import is_picked
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.catalogue import code_of, column_of, item_of, row_codes
from bootmix._graph.recorder.recording import current, exact, graph, refuse, require

SHORT = 16  # an axis of a known array may be long only if it has more items than this
MOST_SHORT_ITEMS = 64  # of all the short axes of a fixed array together, where that can be helped
MOST_ITEMS = 50_000


class NodeArray(NamedTuple):
    nodes: Array  # of objects, with a size of 1 along a long axis
    lengths: tuple[Node | None, ...]  # of each axis that is long
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def shape(self) -> tuple[Node | int, ...]:
        return tuple([n or size for n, size in zip(self.lengths, self.nodes.shape, strict=True)])

    @property
    def long_axes(self) -> list[int]:
        return [axis for axis, length in enumerate(self.lengths) if length]

    def map(self, function: Callable[[Node], Node]) -> "NodeArray":
        """For a function that keeps each node's length."""
        return of_nodes(list(map(function, self.nodes.flat)), self.nodes.shape, self.lengths)


Value: TypeAlias = NodeArray | Array  # an array is a value that depends on no input


def of_nodes(nodes: list[Node], shape: Sequence[int], lengths: Sequence[Node | None]) -> NodeArray:
    if not nodes:
        refuse("it computes with an array that has no items")
    array = np.empty(shape, object)
    array.flat[:] = nodes
    return NodeArray(array, tuple(lengths), nodes[0].dtype)


def of_node(node: Node) -> NodeArray:
    array = np.empty((1,) if node.length else (), object)
    array.fill(node)
    return NodeArray(array, (node.length,) if node.length else (), node.dtype)


def of_array(array: Array, axis: int | None) -> NodeArray:
    """With that axis long."""
    g = graph()
    if array.size > MOST_ITEMS * (1 if axis is None else array.shape[axis]):
        refuse(f"it computes with an array of shape {array.shape}, which is too wide")
    if axis is None:
        nodes = [g.constant(item, array.dtype) for item in array.flat]
        return of_nodes(nodes, array.shape, [None] * array.ndim)
    array = array.copy() if array.flags.writeable else array
    if array.ndim == 1:
        return of_node(g.column(array))
    nodes = list(map(g.column, np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])))
    lengths = [nodes[0].length if one == axis else None for one in range(array.ndim)]
    return of_nodes(nodes, [*array.shape[:axis], 1, *array.shape[axis + 1 :]], lengths)


def longest_axis(shape: Sequence[int]) -> int | None:
    return shape.index(max(shape)) if max(shape, default=0) > SHORT else None


def as_node_array(value: Value) -> NodeArray:
    return value if isinstance(value, NodeArray) else of_array(value, longest_axis(value.shape))


def fixed_shape(value: Value) -> tuple[int, ...] | None:
    """None unless the array is fixed."""
    if not current.get().of_parameters:
        return None
    if not isinstance(value, NodeArray):
        return value.shape
    if not any(value.lengths):
        return value.nodes.shape
    if not all(length.constant for length in value.lengths if length):
        return None
    return tuple([size if isinstance(size, int) else int(size.value) for size in value.shape])


def best_long_axes(shape: Sequence[int]) -> list[int]:
    """For a fixed array of this shape."""
    if (items := math.prod(shape)) <= SHORT:
        return []
    axes = []
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis])[:2]:
        if shape[axis] > SHORT or items > MOST_SHORT_ITEMS:
            axes.append(axis)
            items //= shape[axis]
    return sorted(axes)


def coded(value: Value) -> Array:
    """The codes of the items of a fixed array."""
    g, shape = graph(), fixed_shape(value)
    assert shape is not None
    if not math.prod(shape):
        return np.empty(shape, np.int64)
    if not isinstance(value, NodeArray):
        value = of_array(value.ravel(), 0 if value.size > SHORT else None)
        return coded(value).reshape(shape)
    if not (long := value.long_axes):
        return np.array([code_of(g, node) for node in value.nodes.flat], np.int64).reshape(shape)
    order = [*(axis for axis in range(len(shape)) if axis not in long), *long]
    columns = list(value.nodes.flat)
    if len(columns) > SHORT:  # or else a column that runs across them takes a node for each item
        columns = [g.concatenate(columns)]
    codes = np.concatenate([row_codes(g, node) for node in columns])
    return codes.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def decoded(codes: Array, long: list[int] | None = None) -> NodeArray:
    """The array of those items, with those axes long, or else the best."""
    g, shape = graph(), codes.shape
    long = best_long_axes(shape) if long is None else long
    sizes = [1 if axis in long else size for axis, size in enumerate(shape)]
    if math.prod(sizes) > MOST_ITEMS:
        refuse(f"it works on {math.prod(sizes):,} items one by one")
    if not long:
        nodes = [item_of(g, code) for code in codes.ravel().tolist()]
    else:
        order = [*(axis for axis in range(len(shape)) if axis not in long), *long]
        nodes = [column_of(g, x) for x in codes.transpose(order).reshape(math.prod(sizes), -1)]
    lengths = [g.constant(size) if axis in long else None for axis, size in enumerate(shape)]
    return of_nodes(nodes, sizes, lengths)


def relaid(value: Value, long: list[int] | None = None) -> NodeArray:
    """A fixed array with those axes long, or else the best."""
    long = best_long_axes(fixed_shape(value) or ()) if long is None else long
    if isinstance(value, NodeArray):
        return value if value.long_axes == long else decoded(coded(value), long)
    if len(long) < 2:
        return of_array(value, long[0] if long else None)
    g, shape = graph(), value.shape
    tables = np.moveaxis(value, long, [-2, -1]).copy().reshape(-1, shape[long[0]] * shape[long[1]])
    sizes = [1 if axis in long else size for axis, size in enumerate(shape)]
    lengths = [g.constant(size) if axis in long else None for axis, size in enumerate(shape)]
    return of_nodes(list(map(g.column, tables)), sizes, lengths)


def is_fixed_table(value: Value) -> bool:
    """Whether it is fixed, and has two long axes."""
    return isinstance(value, NodeArray) and len(value.long_axes) > 1 and bool(fixed_shape(value))


def shortened(node_array: NodeArray) -> NodeArray:
    """With a node for every item. If the length can vary, it becomes a guard."""
    if not node_array.long_axes:
        return node_array
    if is_fixed_table(node_array):
        return relaid(node_array, [])
    axis = only_long_axis(node_array)
    g, n = graph(), exact(node_array.lengths[axis])  # type: ignore[arg-type]
    if n * node_array.nodes.size > MOST_ITEMS:
        refuse(f"it works on {n:,} rows one by one")
    moved = np.moveaxis(node_array.nodes, axis, -1)
    nodes = [g.take(node, row) for node in moved.flat for row in range(n)]
    found = of_nodes(nodes, (*moved.shape[:-1], n), [None] * node_array.ndim)
    return found._replace(nodes=np.moveaxis(found.nodes, -1, axis))


def only_long_axis(node_array: NodeArray) -> int:
    if len(axes := node_array.long_axes) > 1:
        refuse("it picks from a table of all pairs of rows")
    return axes[0]


def lengthened(value: Value, axis: int) -> NodeArray:
    """With that axis long, and no other."""
    if not isinstance(value, NodeArray):
        return of_array(value, axis)
    if value.long_axes not in ([], [axis % value.ndim]) and fixed_shape(value):
        return relaid(value, [axis % value.ndim])
    if value.lengths[axis]:
        only_long_axis(value)
        return value
    nodes = np.moveaxis(shortened(value).nodes, axis, -1)
    columns = [graph().concatenate(list(row)) for row in nodes.reshape(-1, nodes.shape[-1])]
    shape = [*nodes.shape[:axis], 1, *nodes.shape[axis:-1]]
    lengths = [columns[0].length if one == axis else None for one in range(value.ndim)]
    return of_nodes(columns, shape, lengths)


def along(value: Value, axis: int, function: Callable[[Node], Node]) -> NodeArray:
    """Apply a function to each column along the axis. If it gives numbers, the axis goes."""
    node_array = lengthened(value, axis)
    nodes, shape = list(map(function, node_array.nodes.flat)), list(node_array.nodes.shape)
    lengths = [nodes[0].length if one == axis else None for one in range(node_array.ndim)]
    if not nodes[0].length:
        del shape[axis], lengths[axis]
    return of_nodes([resized(node, nodes[0].length) for node in nodes], shape, lengths)


def resized(node: Node, length: Node | None) -> Node:
    """The same column under another node for its length, where the two are equal."""
    if node.length is length or not node.length or not length:
        return node
    g = graph()
    require(g.apply(np.equal, node.length, length), "arrays that it combines differ in length")
    if node.op is ops.CAST and node.inputs[0].op is ops.ARANGE:
        return g.cast(g.arange(length), node.dtype)
    return g.slice(node, 0, length)


def sources(value: Value) -> tuple[Array, int, Node] | None:
    """If these are just rows of known columns: the array of those, its axis of rows, and the rows.

    Any function that treats each row apart can then be applied to that array, by NumPy itself.
    """
    if not isinstance(value, NodeArray) or len(value.long_axes) != 1:
        return None
    nodes, (axis,) = list(value.nodes.flat), value.long_axes
    if not all(map(is_picked, nodes)):
        return None
    if len({(node.inputs[0].length, node.inputs[1]) for node in nodes}) > 1:
        return None
    if value.ndim == 1:
        return value_of(nodes[0].inputs[0]), 0, nodes[0].inputs[1]
    array = np.array([value_of(node.inputs[0]) for node in nodes])
    shape = [size for one, size in enumerate(value.nodes.shape) if one != axis]
    return np.moveaxis(array.reshape(*shape, -1), -1, axis), axis, nodes[0].inputs[1]


def picked(array: Array, axis: int, rows: Node) -> NodeArray:
    """The inverse of `sources`."""
    if array.ndim == 1:
        return of_node(graph().take(of_array(array, 0).nodes.item(), rows))
    return along(array, axis, lambda column: graph().take(column, rows))


def with_ndim(value: Any, ndim: int) -> Any:
    if not (extra := ndim - value.ndim):
        return value
    if not isinstance(value, NodeArray):
        return value[(None,) * extra]
    return NodeArray(value.nodes[(None,) * extra], (None,) * extra + value.lengths, value.dtype)


def _common_lengths(values: list[Value], ndim: int) -> list[Node | None]:
    """The axes that are to be long. One of fixed length gives way if that avoids having two."""
    lengths: list[Node | None] = [None] * ndim
    for node_array in values:
        for axis, length in enumerate(
            node_array.lengths if isinstance(node_array, NodeArray) else ()
        ):
            held = lengths[axis]
            # A column that only counts rows takes the length of one that holds data.
            if length and (not held or held.constant or _counts_rows(values, axis, held)):
                lengths[axis] = length
    long = [(length, axis) for axis, length in enumerate(lengths) if length]
    fixed = sorted((int(length.value), axis) for length, axis in long if length.constant)
    for _, axis in fixed[: len(long) - 1]:
        lengths[axis] = None
    if sum(map(bool, lengths)) > 2:
        refuse("it combines three sets of rows")
    known = [value.shape for value in values if not isinstance(value, NodeArray)]
    if known and not long and (axis := longest_axis(np.broadcast_shapes(*known))) is not None:  # type: ignore[assignment]
        lengths[axis] = graph().constant(max(shape[axis] for shape in known))
    return lengths


def _counts_rows(values: list[Value], axis: int, length: Node) -> bool:
    held = [
        x.nodes.flat[0] for x in values if isinstance(x, NodeArray) and x.lengths[axis] is length
    ]
    return not any(node.op is ops.TAKE for node in held)


def _laid_out(value: Value, lengths: list[Node | None]) -> Array:
    """Its nodes, which are numbers or else columns of the common length."""
    g, wanted = graph(), [axis for axis, length in enumerate(lengths) if length]
    if (shape := fixed_shape(value)) and isinstance(value, NodeArray):
        value = relaid(value, [axis for axis in wanted if shape[axis] != 1])
    elif isinstance(value, NodeArray) and any(not lengths[axis] for axis in value.long_axes):
        value = shortened(value)
    own = [axis for axis in wanted if value.shape[axis] != 1]
    if not own:
        return (value if isinstance(value, NodeArray) else of_array(value, None)).nodes
    if len(own) == 2:
        value = relaid(value, own) if shape else value
        if not isinstance(value, NodeArray) or value.lengths != tuple(lengths):
            refuse("it combines tables of all pairs of rows that differ in shape")
        return value.nodes
    node_array = lengthened(value, own[0]).map(lambda node: resized(node, lengths[own[0]]))
    if len(wanted) == 2:
        rows, columns = (length for length in lengths if length)
        spread = g.each_repeated if own[0] == wanted[0] else g.tiled
        node_array = node_array.map(lambda node: spread(node, rows, columns))
    return node_array.nodes


def _common_shape(values: Sequence[Value]) -> tuple[int, ...] | None:
    """None unless they are all fixed."""
    shapes: list[Any] = list(map(fixed_shape, values))
    return None if None in shapes else np.broadcast_shapes(*shapes)


def broadcast(values: list[Value]) -> tuple[list[Array], tuple[Node | None, ...]]:
    """Arrays of nodes of one shape, and the lengths of their long axes."""
    ndim = max(value.ndim for value in values)
    values = [with_ndim(value, ndim) for value in values]
    if (shape := _common_shape(values)) is None:
        lengths = _common_lengths(values, ndim)
    else:
        long = best_long_axes(shape)
        lengths = [graph().constant(n) if axis in long else None for axis, n in enumerate(shape)]
    return list(np.broadcast_arrays(*(_laid_out(x, lengths) for x in values))), tuple(lengths)


def elementwise(function: Callable[..., Node], *values: Value) -> NodeArray:
    """Apply a function of nodes to each item of the broadcast values."""
    first, nodes = None, []
    for value in values:  # the usual case, of numbers and single columns of one length, is quick
        if not isinstance(value, NodeArray):
            if value.ndim:
                break
            nodes.append(graph().constant(value[()], value.dtype))
        elif value.ndim == 0 or (value.ndim == 1 and value.lengths[0]):
            nodes.append(value.nodes.item())
            if value.ndim and (first := first or value.lengths[0]) is not value.lengths[0]:
                break
        else:
            break
    else:
        return of_node(graph().full(function(*nodes), first))
    is_empty = any(type(value) is np.ndarray and not value.size for value in values)
    if is_empty and (shape := _common_shape(values)) is not None:  # so it depends on nothing
        nodes = [graph().constant(1, value.dtype) for value in values]
        return np.empty(shape, function(*nodes).dtype)  # type: ignore[return-value]
    arrays, lengths = broadcast(list(values))
    length = column_length(lengths)
    found = [graph().full(x, length) for x in map(function, *(array.flat for array in arrays))]
    return of_nodes(found, arrays[0].shape, lengths)


def column_length(lengths: Sequence[Node | None]) -> Node | None:
    long = [length for length in lengths if length]
    return graph().multiply(*long) if len(long) == 2 else next(iter(long), None)


def strides_of(node_array: NodeArray) -> list[Node]:
    """The distance between neighbours along each axis, once its nodes are joined end to end."""
    g, lengths, strides = graph(), node_array.lengths, {}
    step = g.constant(1)
    for axis in sorted(range(len(lengths)), key=lambda axis: (not lengths[axis], -axis)):
        strides[axis], step = step, g.multiply(step, node_array.shape[axis])
    return [strides[axis] for axis in range(len(lengths))]
