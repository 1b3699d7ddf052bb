"""How an adjoint passes back through the operations that pick, move and reduce rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.derivatives.adjoints import Adjoint
from bootmix._graph.derivatives.ledger import Ledger
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.nodes import Node


def _passed_on(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, *_: Node) -> None:
    ledger.add(x, adjoint, node.length)


def _where(ledger: Ledger, node: Node, adjoint: Adjoint, truth: Node, a: Node, b: Node) -> None:
    if a in ledger:
        ledger.add(a, adjoint.only_where(truth), node.length)
    if b in ledger:
        used = ledger.g.where(truth, 0, adjoint.used or 1)
        ledger.add(b, adjoint._replace(used=used), node.length)


def _take(ledger: Ledger, node: Node, adjoint: Adjoint, source: Node, index: Node) -> None:
    ledger.add_at(source, index, adjoint)


def _slice(
    ledger: Ledger, node: Node, adjoint: Adjoint, source: Node, start: Node, n: Node
) -> None:
    g, step = ledger.g, node.parameter
    if step == 1 and start.constant and n.constant and source.length.constant:
        ledger.add_run(source, int(start.value), n, adjoint)
    else:
        ledger.add_at(source, g.add(start, g.multiply(step, g.arange(n))), adjoint)


def _compress(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, mask: Node, n: Node) -> None:
    g = ledger.g
    if not adjoint.is_uniform:
        places = g.slice(g.sums_before(g.cast(mask, FLOAT)), 0, mask.length)
        spare = g.constant(0)  # in case no row is kept
        adjoint = adjoint.moved(n, lambda rows: g.take(g.concatenate([rows, spare]), places), False)
    ledger.add(x, adjoint.only_where(mask))


def _repeat(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, counts: Node, n: Node) -> None:
    ledger.add_at(x, ledger.g.repeat(ledger.g.arange(x.length), counts, n), adjoint)


def _spread(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, width: Node, n: Node) -> None:
    op = ops.SUM_EACH if node.op is ops.EACH else ops.SUM_TILED
    ledger.add(
        x, adjoint.moved(n, lambda rows: ledger.g.node(op, (rows, width, x.length), FLOAT), False)
    )


def _concatenate(ledger: Ledger, node: Node, adjoint: Adjoint, *parts: Node) -> None:
    g, start = ledger.g, ledger.g.constant(0)

    def cut(rows: Node) -> Node:
        return g.slice(rows, start, part.length) if part.length else g.take(rows, start)

    for part in parts[:-1]:
        if part in ledger:
            ledger.add(
                part, adjoint if adjoint.is_uniform else adjoint.moved(node.length, cut, False)
            )
        start = g.plus(start, part.length or 1)


def _put(ledger: Ledger, node: Node, adjoint: Adjoint, base: Node, index: Node, x: Node) -> None:
    """Where a position is given twice, the last value stays."""
    g = ledger.g
    numbers = g.arange(index.length)
    writers = g.put(g.full(-1, base.length), index, numbers)
    if base in ledger:
        ledger.add(base, adjoint.only_where(g.apply(np.less, writers, 0)))
    if x in ledger:
        taken = adjoint.moved(node.length, lambda rows: g.take(rows, index), False)
        ledger.add(x, taken.only_where(g.apply(np.equal, g.take(writers, index), numbers)))


def _sum(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node) -> None:
    ledger.add(x, adjoint)


def _dot(ledger: Ledger, node: Node, adjoint: Adjoint, weights: Node, x: Node) -> None:
    ledger.add(weights, adjoint.times(x, [x]))
    ledger.add(x, adjoint.times(weights, [weights]).only_where(weights))


def _chosen(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, *_: Node) -> None:
    """The rows that tie for the result share its adjoint."""
    g = ledger.g
    ties = g.cast(g.apply(np.equal, x, node), FLOAT)
    ledger.add(x, adjoint.times(g.divide(1, g.sum(ties))).only_where(ties))


def _bincount(ledger: Ledger, node: Node, adjoint: Adjoint, codes: Node, x: Node, n: Node) -> None:
    g = ledger.g
    inside = g.apply(np.logical_and, g.apply(np.less_equal, 0, codes), g.apply(np.less, codes, n))
    ledger.add(x, adjoint.moved(n, lambda rows: g.take(rows, codes), False).only_where(inside))


def _sums_from(g: Graph, x: Node) -> Node:
    """For each row, the sum of it and those after it."""

    def backward(column: Node) -> Node:
        return g.slice(column, g.plus(x.length, -1), x.length, -1)

    return backward(g.accumulate(np.add, backward(x)))


def _running_product(g: Graph, x: Node, products: Node, rows: Node) -> Node:
    """The first zero cannot be divided by, and after it no row has any effect."""
    is_zero = g.apply(np.equal, x, 0)
    n_zeros = g.accumulate(np.add, g.cast(is_zero, FLOAT))
    is_first = g.apply(np.logical_and, is_zero, g.apply(np.equal, n_zeros, 1))
    without = g.accumulate(np.multiply, g.where(is_first, 1, x))
    usual, at_zero = (_sums_from(g, g.multiply(rows, y)) for y in (products, without))
    return g.where(n_zeros, g.where(is_first, at_zero, 0), g.divide(usual, x))


def _accumulate(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node) -> None:
    g, n = ledger.g, node.length
    if node.parameter is np.add:
        ledger.add(x, adjoint.moved(n, lambda rows: _sums_from(g, rows), False))
    elif node.parameter is np.multiply:
        ledger.add(x, adjoint.moved(n, lambda rows: _running_product(g, x, node, rows), False))
    else:
        records = g.where(g.apply(np.equal, x, node), g.arange(n), 0)
        ledger.add_at(x, g.accumulate(np.maximum, records), adjoint)


def _sums_before(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node, n: Node) -> None:
    g = ledger.g
    ledger.add(x, adjoint.moved(n, lambda rows: _sums_from(g, g.slice(rows, 1, x.length)), False))


def _sort(ledger: Ledger, node: Node, adjoint: Adjoint, x: Node) -> None:
    ledger.add_at(x, ledger.g.argsort(x, stable=True), adjoint)


def _weight_below(
    ledger: Ledger, node: Node, adjoint: Adjoint, keys: Node, weights: Node, queries: Node
) -> None:
    g, is_left = ledger.g, node.parameter == "left"

    def above(rows: Node) -> Node:
        others = g.weight_below(queries, rows, keys, "right" if is_left else "left")
        return g.subtract(g.sum(rows), others)

    if queries.length:
        ledger.add(weights, adjoint.moved(node.length, above, True))
    else:
        is_below = g.apply(np.less if is_left else np.less_equal, keys, queries)
        ledger.add(weights, adjoint.only_where(is_below))


# Each rule takes the ledger, the node, its adjoint and its inputs. Beside it are the places of the
# inputs that the result varies smoothly with. The others are lengths, positions, masks and keys.
Rule = tuple[Callable[..., None], Any]
RULES: dict[ops.Operation, Rule] = {
    **dict.fromkeys([ops.CAST, ops.SINGLE, ops.APPROXIMATE, ops.FULL], (_passed_on, [0])),
    **dict.fromkeys([ops.MIN, ops.MAX, ops.ORDER_STATISTIC], (_chosen, [0])),
    **dict.fromkeys([ops.EACH, ops.TILED], (_spread, [0])),
    ops.WHERE: (_where, [1, 2]),
    ops.TAKE: (_take, [0]),
    ops.SLICE: (_slice, [0]),
    ops.COMPRESS: (_compress, [0]),
    ops.REPEAT: (_repeat, [0]),
    ops.CONCATENATE: (_concatenate, None),
    ops.PUT: (_put, [0, 2]),
    ops.SUM: (_sum, [0]),
    ops.DOT: (_dot, [0, 1]),
    ops.BINCOUNT: (_bincount, [1]),
    ops.ACCUMULATE: (_accumulate, [0]),
    ops.SUMS_BEFORE: (_sums_before, [0]),
    ops.SORT: (_sort, [0]),
    ops.WEIGHT_BELOW: (_weight_below, [1]),
}
# These change only in steps, or not at all.
FLAT = {ops.ARANGE, ops.ARGSORT, ops.SEARCHSORTED, ops.DISCORDANT, ops.SHIFT}
