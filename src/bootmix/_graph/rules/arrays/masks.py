"""Do on all the rows what was done on some of them, so that `where` can replace picking them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, INTEGER, is_picked
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph

SLOW_FUNCTIONS = {np.arccos, np.arcsin, np.arctan2, special.ellipe, special.ellipk, special.hyp2f1}
SLOW_FUNCTIONS |= {special.hyp1f1, special.gammainc, special.gammaincc, special.betainc, special.kv}


def _widened(column: Node, length: Node, source: Callable[[Node], Node | None]) -> Node | None:
    """The same row-by-row work on whole columns. `source` gives that of one that is picked."""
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


def mask_of(index: Node, length: Node) -> Node | None:
    """The mask of that length whose true rows these positions are, if there is one."""
    index = index.inputs[0] if index.op is ops.CAST and index.dtype == INTEGER else index
    is_mask = index.op is ops.COMPRESS and index.inputs[0] is graph().arange(length)
    return index.inputs[1] if is_mask else None


def masked_sum(column: Node) -> Node:
    """The sum of a column, without gathering the rows that a computed mask has picked for it."""
    g, length = graph(), column.length
    is_masked = length.op is ops.SUM and length.inputs[0].dtype == BOOL
    if is_masked and (whole := uncompressed(column, mask := length.inputs[0])):
        return masked_sum(g.where(mask, whole, g.constant(0, whole.dtype)))
    return g.sum(column)


def side_by_side(columns: list[Node], depth: int = 8) -> Node | None:
    """The table of these columns, row after row, if it can be made without gathering them.

    That is so where they all come by the same row-by-row work from numbers and shared columns.
    """
    g, first, width = graph(), columns[0], graph().constant(len(columns))
    rows = first.length
    if all(x is first for x in columns):
        return g.each_repeated(first, rows, width)
    if any(
        (x.op, x.dtype, x.parameter) != (first.op, first.dtype, first.parameter) for x in columns
    ):
        return None
    if first.op is ops.FULL:
        return g.tiled(g.concatenate([x.inputs[0] for x in columns]), rows, width)
    if first.op is ops.SLICE and first.parameter == len(columns):
        table = first.inputs[0]
        are_cut = all(x.inputs == (table, g.constant(k), rows) for k, x in enumerate(columns))
        return table if are_cut and table.length is g.multiply(rows, width) else None
    if first.op.length != "rows" or not depth:
        return None
    inputs = []
    for group in zip(*(x.inputs for x in columns), strict=True):
        if len({x.dtype for x in group}) > 1:
            return None
        if not group[0].length and all(x is group[0] for x in group):
            inputs.append(group[0])
        elif spread := side_by_side([g.full(x, rows) for x in group], depth - 1):
            inputs.append(spread)
        else:
            return None
    return g.rebuilt(first, tuple(inputs))


def is_costly(column: Node) -> bool:
    """Whether its rows call a slow function, which is better kept to those that a mask picks."""
    waiting, seen = [column], {column}
    while waiting:
        node = waiting.pop()
        if node.op.meaning in SLOW_FUNCTIONS:
            return True
        if node.op.length == "rows":
            waiting += (found := {x for x in node.inputs if x.length} - seen)
            seen |= found
    return False
