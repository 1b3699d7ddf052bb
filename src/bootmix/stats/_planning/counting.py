"""Rewrite a statistic of a resample's rows as one of their counts, wherever order plays no part.

A column of the resample becomes a value and a weight for each cell. A mask multiplies the weights,
and sorting only puts the cells in an order, which is known beforehand. What cannot be said so is
left to work on the rows themselves, or on a sorted column that is spelled out from the counts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, INTEGER, Graph, without_casts
from bootmix._graph.nodes import Node, in_order, value_of
from bootmix._graph.primitives import LARGEST_WHOLE
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.parts import Part


@dataclass(eq=False)
class Sequence:
    """Which rows a column holds, and in what order. Columns of one sequence line up."""

    weights: Node
    places: Node | None = None  # of the cells, if the rows are sorted
    columns: tuple[Node, ...] | None = None  # the values of all that the statistic uses
    pieces: tuple[tuple[Node, "Sequence"], ...] = ()  # if it is joined from these, of these lengths


class Counted(NamedTuple):
    """If `averaged`, the copies of a row differ, as positions do, and `values` has their mean.

    The result of `argsort` has no values, but only the sequence that it `permutes`.
    """

    sequence: Sequence
    values: Any
    averaged: bool = False
    permutes: Sequence | None = None


def counts_of(graph: Graph, part: Part, cells: Cells) -> Node:
    return graph.input(("counts", part.number), graph.constant(len(cells)))


class Counting:
    """With `exact_totals`, the last of a running sum keeps the rounding of the others."""

    def __init__(self, graph: Graph, exact_totals: bool = False) -> None:
        self.graph, self.exact_totals = graph, exact_totals
        self.counted: dict[Node, Counted] = {}
        self.rewritten: dict[Node, Node] = {}
        self.sequences: dict[Any, Sequence] = {}

    def add_part(self, part: Part, cells: Cells, columns: list[Node]) -> None:
        g = self.graph
        rows = g.arange(g.constant(part.n)) if cells.rows is None else g.column(cells.rows)
        values = tuple(g.take(column, rows) for column in columns)
        self.counted[part.rows] = Counted(Sequence(counts_of(g, part, cells), None, values), rows)

    def rewrite(self, roots: list[Node]) -> list[Node]:
        g, counted, rewritten = self.graph, self.counted, self.rewritten
        for node in in_order(roots, rewritten):
            if node in rewritten:
                continue
            found: Any = None
            if not node.constant and any(one in counted for one in node.inputs):
                method = _row_by_row if node.op.length == "rows" else FORMS.get(node.op)
                found = method and method(self, node, *node.inputs)
            if type(found) is Counted:
                counted[node] = found
                found = self._spelled_out(node, found)
            if found is None and not node.constant:
                found = g.rebuilt(node, tuple([rewritten[one] for one in node.inputs]))
            rewritten[node] = found or node
        return [rewritten[root] for root in roots]

    def _spelled_out(self, node: Node, found: Counted) -> Node | None:
        """A column that has just been sorted, as copies of its cells' values."""
        sorts = node.op is ops.SORT or (node.op is ops.TAKE and node.inputs[1].op is ops.ARGSORT)
        if not (sorts and found.sequence.places):
            return None
        g = self.graph
        order = g.argsort(found.sequence.places, stable=True)
        order = g.arange(order.length) if without_casts(order.inputs[0]).op is ops.ARANGE else order
        values, counts = g.take(found.values, order), g.take(found.sequence.weights, order)
        return g.repeat(values, counts, self.rewritten[node.length])

    def plain(self, x: Node) -> Counted | None:
        """Its counted form, if every copy of a row has the same value."""
        found = self.counted.get(x)
        return None if not found or found.averaged or found.permutes else found

    def aligned(self, x: Node, sequence: Sequence) -> Counted | None:
        """A number, or a column that goes with the sequence, such as its positions."""
        g = self.graph
        if not x.length or x.op is ops.FULL:
            return Counted(sequence, self.rewritten[x.inputs[0] if x.length else x])
        if found := self.counted.get(x):
            return found if found.sequence is sequence and not found.permutes else None
        if x.op is ops.ARANGE and sequence.places:
            middle = g.multiply(g.subtract(sequence.weights, 1), 0.5)
            return Counted(sequence, g.add(self.before(sequence, sequence.weights), middle), True)
        return self.combined(x, sequence) if x.op.length == "rows" and not x.constant else None

    def combined(self, node: Node, sequence: Sequence) -> Counted | None:
        g, given = self.graph, []
        for one in node.inputs:
            if not (found := self.aligned(one, sequence)):
                return None
            given.append(found)
        values, averaged = tuple([one.values for one in given]), [one.averaged for one in given]
        if not any(averaged):
            found_values = g.make(node.op, values, node.dtype, node.parameter)
            return Counted(sequence, g.full(found_values, sequence.weights.length))
        # Only a linear function of the copies' values can be worked out from their mean.
        if node.op is ops.CAST:
            is_exact = node.dtype == FLOAT or (node.dtype == INTEGER and _is_whole(node.inputs[0]))
            return Counted(sequence, values[0], True) if is_exact else None
        is_linear = node.op in (ops.ADD, ops.SUBTRACT, ops.NEGATIVE)
        is_linear |= node.op is ops.MULTIPLY and not all(averaged)
        is_linear |= node.op is ops.DIVIDE and not averaged[1]
        if not is_linear or node.dtype not in (FLOAT, INTEGER):
            return None
        return Counted(sequence, g.apply(node.op.meaning, *values), True)

    def before(self, sequence: Sequence, weights: Node) -> Node:
        assert sequence.places
        return self.graph.weight_below(sequence.places, weights, sequence.places)

    def weights(self, x: Node, sequence: Sequence) -> Node | None:
        """The sequence's weights times those in `x`."""
        g, found = self.graph, self.aligned(x, sequence)
        if not found or found.averaged:
            return None
        product = g.multiply(sequence.weights, found.values)
        if found.values.dtype.kind != "f" or _is_finite(found.values):
            return product
        return g.where(sequence.weights, product, 0)

    def derived(self, key: Any, make: Callable[[], Sequence]) -> Sequence:
        if key not in self.sequences:
            self.sequences[key] = make()
        return self.sequences[key]

    def sorted_by(self, found: Counted) -> Sequence:
        def make() -> Sequence:
            order = value_of(found.values).argsort(kind="stable")
            places = np.empty(len(order), np.intp)
            places[order] = np.arange(len(order))
            return Sequence(old.weights, self.graph.column(places), old.columns)

        old = found.sequence
        return self.derived((old, found.values), make)


def _is_whole(x: Node) -> bool:
    if x.op in (ops.ADD, ops.SUBTRACT, ops.MULTIPLY):
        return all(map(_is_whole, x.inputs))
    is_constant = x.constant and not x.length and x.value % 1 == 0
    return is_constant or x.op in (ops.ARANGE, ops.INPUT) or x.dtype.kind in "iu"


def _is_finite(x: Node) -> bool:
    return x.constant and bool(np.isfinite(value_of(x)).all())


def _row_by_row(self: Counting, node: Node, *inputs: Node) -> Counted | None:
    return self.combined(node, next(self.counted[x] for x in inputs if x in self.counted).sequence)


def _take(self: Counting, node: Node, source: Node, index: Node) -> Counted | Node | None:
    g, rows, found = self.graph, self.counted.get(index), self.counted.get(source)
    if rows and rows.permutes:
        lines_up = found and found.sequence is rows.permutes and not found.averaged
        return Counted(rows.sequence, found.values) if found and lines_up else None
    if rows:
        table = self.rewritten[source]
        return None if rows.averaged else Counted(rows.sequence, g.take(table, rows.values))
    if not found or index.length or not found.sequence.places or found.permutes:
        return None
    weights, places = found.sequence.weights, found.sequence.places
    if source.op is ops.ACCUMULATE:
        is_total = index is g.plus(source.length, -1) and not self.exact_totals
        summed = self.plain(source.inputs[0]) if is_total else None
        return summed and g.dot(weights, summed.values)
    if found.averaged:
        return None
    place = g.order_statistic(places, weights, g.cast(self.rewritten[index], FLOAT))
    return g.take(g.take(found.values, g.argsort(places, stable=True)), place)


def _compress(self: Counting, node: Node, source: Node, mask: Node, length: Node) -> Counted | None:
    old = (self.counted.get(source) or self.counted[mask]).sequence
    found, weights = self.aligned(source, old), self.weights(mask, old)
    if not (found and weights):
        return None
    new = self.derived((old, mask), lambda: Sequence(weights, old.places, old.columns))
    return found._replace(sequence=new)


def _slice(self: Counting, node: Node, source: Node, start: Node, length: Node) -> Counted | None:
    g, found, step = self.graph, self.counted[source], node.parameter
    old, first, size = found.sequence, self.rewritten[start], self.rewritten[length]
    if found.averaged or abs(step) > 1:
        return None
    if not (places := old.places):
        return _piece(self, found, start, length) if step == 1 and not found.permutes else None

    def make() -> Sequence:
        new, low = Sequence(old.weights, old.places, old.columns), first
        if step < 0:
            new.places = g.column(len(value_of(places)) - 1 - value_of(places))
            low = g.subtract(g.plus(self.rewritten[source.length], -1), first)
        if length is not source.length:
            before = self.before(new, new.weights)
            stop = g.apply(np.minimum, g.add(before, new.weights), g.add(low, size))
            new.weights = g.apply(np.maximum, g.subtract(stop, g.apply(np.maximum, before, low)), 0)
        return new

    return found._replace(sequence=self.derived((old, start, length, step), make))


def _piece(self: Counting, found: Counted, start: Node, length: Node) -> Counted | None:
    """One of the samples that were joined, as in `ranks[: len(a)]`."""
    g, offset, cell = self.graph, self.graph.constant(0), 0.0
    for size, sequence in found.sequence.pieces:
        n_cells: Any = sequence.weights.length
        if offset is start and size is length:
            return Counted(sequence, g.slice(found.values, cell, n_cells))
        offset, cell = g.plus(offset, size), cell + n_cells.value
    return None


def _concatenate(self: Counting, node: Node, *inputs: Node) -> Counted | None:
    g, found = self.graph, list(filter(None, map(self.plain, inputs[:-1])))
    if len(found) < len(inputs) - 1:
        return None
    pieces = tuple((x.length, one.sequence) for x, one in zip(inputs, found, strict=False))
    weights = [one.sequence.weights for one in found]
    joined = self.derived(pieces, lambda: Sequence(g.concatenate(weights), pieces=pieces))
    return Counted(joined, g.concatenate([one.values for one in found]))


def _sort(self: Counting, node: Node, x: Node) -> Counted | None:
    found = self.plain(x)
    return Counted(self.sorted_by(found), found.values) if found and found.values.constant else None


def _argsort(self: Counting, node: Node, x: Node) -> Counted | None:
    """Ties are left in an order that depends on the draw, so they must not matter."""
    found = self.plain(x)
    if not (found and found.values.constant and found.sequence.columns):
        return None
    keys = value_of(found.values)
    order = keys.argsort(kind="stable")
    if len(tied := np.flatnonzero(_are_equal(keys[order[1:]], keys[order[:-1]]))):
        for column in map(value_of, found.sequence.columns):
            if not _are_equal(column[order[tied]], column[order[tied + 1]]).all():
                return None
    return Counted(self.sorted_by(found), None, permutes=found.sequence)


def _are_equal(a: Array, b: Array) -> Array:
    return (a == b) | ((a != a) & (b != b))


def _accumulate(self: Counting, node: Node, x: Node) -> Counted | None:
    g, found = self.graph, self.plain(x)
    if not (found and found.sequence.places and node.parameter is np.add and node.dtype == FLOAT):
        return None
    if not _is_finite(found.values):
        return None
    weights = found.sequence.weights
    own = g.multiply(g.multiply(g.add(weights, 1), 0.5), found.values)
    before = self.before(found.sequence, g.multiply(weights, found.values))
    return Counted(found.sequence, g.add(before, own), True)


def _sum(self: Counting, node: Node, x: Node) -> Node | None:
    found = self.counted[x]
    return None if found.permutes else self.graph.dot(found.sequence.weights, found.values)


def _dot(self: Counting, node: Node, weights: Node, x: Node) -> Node | None:
    sequence = (self.counted.get(x) or self.counted[weights]).sequence
    found, product = self.aligned(x, sequence), self.weights(weights, sequence)
    if not (found and product):
        return None
    return self.graph.dot(product, self.graph.full(found.values, product.length))


def _extreme(self: Counting, node: Node, x: Node) -> Node | None:
    g, found = self.graph, self.plain(x)
    if not found or (found.values.dtype.kind in "iu" and not _fits(found.values)):
        return None
    missing = np.inf if node.op is ops.MIN else -np.inf
    present = g.where(found.sequence.weights, found.values, missing)
    return g.cast(g.node(node.op, (present,), FLOAT), node.dtype)


def _fits(x: Node) -> bool:
    return not x.constant or np.abs(value_of(x), dtype=FLOAT).max() < LARGEST_WHOLE


def _weighted(self: Counting, node: Node, keys: Node, weights: Node, last: Node) -> Any:
    """For an order statistic, a `bincount`, and the weight below some queries."""
    g, found = self.graph, self.plain(keys)
    if found and (product := self.weights(weights, found.sequence)):
        inputs = found.values, product
    elif node.op is ops.WEIGHT_BELOW:
        inputs = self.rewritten[keys], self.rewritten[weights]
    else:
        return None
    if queries := self.plain(last):
        values = g.node(node.op, (*inputs, queries.values), node.dtype, node.parameter)
        return Counted(queries.sequence, values)
    return g.node(node.op, (*inputs, self.rewritten[last]), node.dtype, node.parameter)


def _discordant(self: Counting, node: Node, x: Node, y: Node, weights: Node) -> Node | None:
    first, second = self.plain(x), self.plain(y)
    if not (first and second and first.sequence is second.sequence):
        return None
    product = self.weights(weights, first.sequence)
    return product and self.graph.discordant(first.values, second.values, product)


FORMS: dict[ops.Operation, Callable[..., Any]] = {
    ops.TAKE: _take,
    ops.COMPRESS: _compress,
    ops.SLICE: _slice,
    ops.CONCATENATE: _concatenate,
    ops.SORT: _sort,
    ops.ARGSORT: _argsort,
    ops.ACCUMULATE: _accumulate,
    ops.SUM: _sum,
    ops.DOT: _dot,
    ops.MIN: _extreme,
    ops.MAX: _extreme,
    ops.ORDER_STATISTIC: _weighted,
    ops.BINCOUNT: _weighted,
    ops.WEIGHT_BELOW: _weighted,
    ops.DISCORDANT: _discordant,
}
