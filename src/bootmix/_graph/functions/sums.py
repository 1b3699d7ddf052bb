"""Take out of a sum over rows the terms that need no work for each row, or less.

A sum of logs is the log of a product, and a sum of the data is known. Only terms of moderate size
are taken out, since large ones that cancel within each row would lose digits if summed apart.
"""

import math
from typing import NamedTuple

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph, is_number
from bootmix._graph.nodes import Node, value_of

MODERATE = 1e4
LARGEST_LOG = 745
DEEPEST = 12  # that a term may lie within the summand
SUMS_OF = {np.log: ops.SUM_LOGS, np.log1p: ops.SUM_LOG1PS}


class Split(NamedTuple):
    """A sum is `factor` times the sum of the `rest`, plus what was `taken` out. None is zero."""

    factor: float
    rest: Node | None
    taken: Node | None


def split_sum(g: Graph, x: Node) -> Node | None:
    """The sum of the column, unless nothing can be taken out of it."""
    factor, rest, taken = _split(g, x, x.length, DEEPEST)
    if rest is x:
        return None
    found = rest and g.multiply(factor, g.sum(g.full(rest, x.length)))
    return g.add(found, taken) if found and taken else found or taken


def sum_of_masked_product(g: Graph, x: Node) -> Node | None:
    """For `where(used, rows * data, 0)`. The mask goes on the rows, which other sums may share."""
    if x.op is not ops.WHERE or not is_number(x.inputs[2], 0):
        return None
    used, product, _ = x.inputs
    if product.op is not ops.MULTIPLY or product.constant or product.dtype != FLOAT:
        return None
    for rows, data in (product.inputs, product.inputs[::-1]):
        if rows.length and data.length and data.constant and np.isfinite(value_of(data)).all():
            is_own_mask = used is g.cast(rows, BOOL)
            return g.sum(g.multiply(rows if is_own_mask else g.where(used, rows, 0), data))
    return None


def _size(x: Node, depth: int) -> float:
    """The most that its magnitude can be, where it is finite."""
    if x.constant:
        return float(np.max(np.abs(value_of(x)), initial=0, where=np.isfinite(value_of(x))))
    if x.op.meaning in SUMS_OF:
        return LARGEST_LOG
    if not depth or x.op not in (ops.ADD, ops.SUBTRACT, ops.NEGATIVE, ops.MULTIPLY, ops.WHERE):
        return math.inf
    sizes = [_size(one, depth - 1) for one in x.inputs[x.op is ops.WHERE :]]
    return math.prod(sizes) if x.op is ops.MULTIPLY else sum(sizes)


def _split(g: Graph, x: Node, length: Node, depth: int) -> Split:
    op = x.op
    if x.dtype != FLOAT or not depth:
        return Split(1, x, None)
    if x.constant or not x.length:
        if not (length.constant and length.value and _size(x, 6) <= MODERATE):
            return Split(1, x, None)
        return Split(1, None, g.sum(x) if x.length else g.multiply(x, length))
    if op.meaning in SUMS_OF:
        return Split(1, None, g.node(SUMS_OF[op.meaning], x.inputs, FLOAT))
    if op is ops.NEGATIVE:
        return _scaled(g, _split(g, x.inputs[0], length, depth - 1), -1)
    if op in (ops.MULTIPLY, ops.DIVIDE):
        for column, number in [x.inputs, x.inputs[::-1]][: 1 + (op is ops.MULTIPLY)]:
            if number.constant and not number.length and 0.1 <= abs(float(number.value)) <= 10:
                factor = float(number.value) ** (1 if op is ops.MULTIPLY else -1)
                return _scaled(g, _split(g, column, length, depth - 1), factor)
    if op in (ops.ADD, ops.SUBTRACT):
        a, b = (_split(g, one, length, depth - 1) for one in x.inputs)
        if a.taken or b.taken:
            return _added(g, a, _scaled(g, b, 1 if op is ops.ADD else -1))
    return Split(1, x, None)


def _scaled(g: Graph, split: Split, factor: float) -> Split:
    return Split(split.factor * factor, split.rest, split.taken and g.multiply(split.taken, factor))


def _added(g: Graph, a: Split, b: Split) -> Split:
    taken = g.add(a.taken, b.taken) if a.taken and b.taken else a.taken or b.taken
    if not (a.rest and b.rest):
        return (a if a.rest else b)._replace(taken=taken)
    rests = [g.cast(one, FLOAT) for one in (a.rest, b.rest)]
    return Split(a.factor, g.add(rests[0], g.multiply(b.factor / a.factor, rests[1])), taken)
