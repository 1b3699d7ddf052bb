"""Do on all the rows what was done on some of them, so that `where` can replace picking them."""

from collections.abc import Callable

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph


def _widened(column: Node, length: Node, source: Callable[[Node], Node | None]) -> Node | None:
    """The same row-by-row work on whole columns. `source` has that of each column that is picked."""
    g, found, waiting = graph(), dict[Node, Node](), [column]
    while waiting:
        node = waiting.pop()
        if node in found or not node.length:
            continue
        if whole := g.full(node.inputs[0], length) if node.op is ops.FULL else source(node):
            found[node] = whole
            continue
        if node.op.length != "rows" and not is_picked(node):
            return None
        if missing := [x for x in node.inputs[is_picked(node) :] if x.length and x not in found]:
            waiting += [node, *missing]
        else:
            found[node] = g.rebuilt(node, tuple([found.get(x, x) for x in node.inputs]))
    return found.get(column, column)


def uncompressed(column: Node, mask: Node) -> Node | None:
    """The column of which this one holds the rows that the mask keeps, if there is one."""

    def source(node: Node) -> Node | None:
        return node.inputs[0] if node.op is ops.COMPRESS and node.inputs[1] is mask else None

    return _widened(column, mask.length, source)


def unsliced(column: Node, start: Node, length: Node) -> Node | None:
    """The column of that length of which this one holds the rows from `start`, if there is one."""

    def source(node: Node) -> Node | None:
        is_run = node.op is ops.SLICE and node.parameter == 1 and node.inputs[1] is start
        return node.inputs[0] if is_run and node.inputs[0].length is length else None

    return _widened(column, length, source)


def masked_sum(column: Node) -> Node:
    """The sum of a column, without gathering the rows that a computed mask has picked for it."""
    g, length = graph(), column.length
    if length.op is ops.SUM and (mask := length.inputs[0]).dtype == BOOL:
        if column.op is not ops.FULL and (whole := uncompressed(column, mask)):
            return masked_sum(g.where(mask, whole, g.constant(0, whole.dtype)))
    return g.sum(column)
