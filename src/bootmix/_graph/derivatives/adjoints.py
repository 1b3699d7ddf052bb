"""The derivative of the result with respect to one node, kept in a form that is cheap to compute.

Factors that are the same in every row stay outside the rows, so a sum over the rows takes them
once. Rows that the result does not use are marked, and not yet set to zero, because whatever is
computed for them on the way may be NaN.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, Graph, is_number
from bootmix._graph.nodes import Node


class Adjoint(NamedTuple):
    """It is `weight * scale * rows` where `used` is not zero, and zero elsewhere.

    `scale` is a number, and `rows` is a column or else the number 1. It `is_steep` if it may be
    infinite though the result is finite, as beneath a square root of zero.
    """

    g: Graph
    weight: float
    scale: Node
    rows: Node
    used: Node | None = None
    is_steep: bool = False

    def only_where(self, truth: Node) -> "Adjoint":
        if self.used and self.used is not truth:
            truth = self.g.where(self.used, truth, 0)
        return self._replace(used=truth)

    def times(self, partial: Node, computed: Container[Node] = ()) -> "Adjoint":
        """A product is taken apart into its factors, unless it is `computed` anyway."""
        g, weight, scale, rows, *_ = self
        for factor, divides in _factors(g, partial, computed):
            apply = g.divide if divides else g.multiply
            if factor.length:
                rows = apply(rows, factor)
            elif factor.constant and not divides and 1e-30 < abs(weight * factor.value) < 1e30:
                weight *= float(factor.value)
            else:
                scale = apply(scale, factor)
        return Adjoint(g, weight, scale, rows, self.used, self.is_steep)

    def value(self, length: Node | None = None) -> Node:
        """As a number, or a column of that length."""
        g = self.g
        found = g.multiply(g.multiply(self.weight, self.scale), self.rows)
        if self.used and not (self.used is self.rows and self.scale.constant):
            found = g.where(self.used, found, 0)
        return g.full(found, length)

    def moved(self, length: Node, move: Callable[[Node], Node], has_gaps: bool) -> "Adjoint":
        """After a linear function of its rows, which may leave zeros where nothing is used."""
        g, rows, used = self.g, self.rows, self.used
        if used and used.length:
            rows, used, has_gaps = rows if used is rows else g.where(used, rows, 0), None, True
        found = move(g.full(rows, length))
        new = Adjoint(g, self.weight, self.scale, found, used, self.is_steep)
        if not found.length:
            new = new._replace(scale=g.multiply(self.scale, found), rows=g.constant(1))
        return new.only_where(found) if has_gaps else new

    def summed(self, length: Node) -> "Adjoint":
        return self.moved(length, self.g.sum, has_gaps=False)

    @property
    def is_uniform(self) -> bool:
        """Whether it is the same in every row."""
        return not (self.rows.length or (self.used and self.used.length))


def of_value(g: Graph, value: Node, has_gaps: bool, is_steep: bool) -> Adjoint:
    one = g.constant(1)
    parts = (one, value) if value.length else (value, one)
    return Adjoint(g, 1.0, *parts, value if has_gaps else None, is_steep)


def _factors(g: Graph, node: Node, computed: Container[Node]) -> Iterator[tuple[Node, bool]]:
    """Each factor, and whether it divides."""
    op = None if node.constant or node in computed else node.op
    if op is ops.NEGATIVE:
        yield g.constant(-1), False
    if op in (ops.NEGATIVE, ops.MULTIPLY, ops.DIVIDE, ops.FULL):
        yield from _factors(g, node.inputs[0], computed)
        if op is ops.MULTIPLY:
            yield from _factors(g, node.inputs[1], computed)
        elif op is ops.DIVIDE:
            divisor = node.inputs[1]
            yield (g.divide(1, divisor), False) if divisor.constant else (divisor, True)
    elif not is_number(node, 1):
        yield g.cast(node, FLOAT), False


def _combination(g: Graph, terms: Iterable[tuple[float, Node]]) -> tuple[float, Node]:
    """The sum of the weighted nodes, as a weight times one node."""
    weights: defaultdict[Node, float] = defaultdict(float)
    for weight, node in terms:
        weights[node] += weight
    found = max(weights, key=lambda node: abs(weights[node]))
    lead = weights.pop(found)
    for node, weight in weights.items():
        if weight:
            term = g.multiply(abs(weight / lead), node)
            found = g.add(found, term) if (weight > 0) == (lead > 0) else g.subtract(found, term)
    return lead, found


def _sum_alike(g: Graph, adjoints: list[Adjoint]) -> Adjoint:
    """Of adjoints that are used in the same rows."""
    by_rows, by_scale = defaultdict(list), defaultdict(list)
    for one in adjoints:
        by_rows[one.rows].append((one.weight, one.scale))
    for rows, terms in by_rows.items():
        weight, scale = _combination(g, terms)
        by_scale[scale].append((weight, rows))
    sums = {scale: _combination(g, terms) for scale, terms in by_scale.items()}
    if len(sums) == 1:
        ((scale, (weight, rows)),) = sums.items()
    else:
        products = [(weight, g.multiply(scale, rows)) for scale, (weight, rows) in sums.items()]
        scale, (weight, rows) = g.constant(1), _combination(g, products)
    return Adjoint(g, weight, scale, rows, adjoints[0].used, any(x.is_steep for x in adjoints))


def total(adjoints: list[Adjoint]) -> Adjoint:
    if len(adjoints) == 1:
        return adjoints[0]
    g, by_use = adjoints[0].g, defaultdict(list)
    for one in adjoints:
        by_use[one.used].append(one)
    sums = [_sum_alike(g, alike) for alike in by_use.values()]
    if len(sums) == 1:
        return sums[0]
    parts = [
        of_value(g, x._replace(weight=1.0).value(), False, x.is_steep)._replace(weight=x.weight)
        if x.used
        else x
        for x in sums
    ]
    found = _sum_alike(g, parts)
    if None in by_use:
        return found
    return found.only_where(found.rows if found.rows.length else found.scale)


def without_nan(g: Graph, x: Node) -> Node:
    """With zeros in place of all that is not finite, for a product with rows that are unused."""
    return g.where(g.apply(np.isfinite, x), x, 0)
