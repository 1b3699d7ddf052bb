"""Expand sums of polynomials, such as that of (x - mean)², into sums of the data alone.

Each column is taken about a typical value, so the expansion seldom cancels. A check leaves a
resample on which it would lose four digits to the function itself.
"""

from functools import reduce
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph, is_number
from bootmix._graph.nodes import MOST_KEPT, NUMBERS, Node, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.scheduling import Condition
from bootmix.stats._reductions.sums import typical_values

CANCELS = "a sum of powers loses its digits"
MOST_TERMS = 300
MOST_DEGREE = 8
LOGARITHMS = "log", "log2", "log10"

Factor = tuple[Node, float]  # a constant column, and the centre to take from it
Polynomial = dict[tuple[int, ...], Node]  # a coefficient for each product of factors, by number


class NotPolynomial(Exception):
    pass


def factors_of(column: Node) -> list[Node]:
    """A long product of two columns is left to the kernel, so that a Gram matrix's are not held."""
    is_product = column.op is ops.MULTIPLY and column.length.value > MOST_KEPT
    if is_product and all(one.length and one.dtype == FLOAT for one in column.inputs):
        return list(column.inputs)
    return [column]


def centre_of(low: Any, typical: Any, high: Any, always: bool) -> Any:
    """A centre would swamp a plain sum of far smaller values, and spoil one that is 0."""
    is_near = (typical > 0) & (low >= typical / 2) | (typical <= 0) & (high <= typical / 2)
    return typical * (is_near | always) + 0.0


class Expansion:
    """For the sums over the parts whose `counts` are given.

    `terms` has, for each sum that is left, its counts and the factors of which it is a product.
    """

    def __init__(self, graph: Graph, counts: dict[Node, Node], kind: Any = None) -> None:
        """`counts` has the size that goes with each, and `kind` is a subclass of `Polynomials`."""
        self.graph, self.sizes, self.kind = graph, counts, kind or Polynomials
        self.terms: dict[Node, tuple[Node, tuple[Factor, ...]]] = {}
        self.rewritten: dict[Node, Node] = {}
        self.masked: dict[tuple[Node, Node | None], Polynomials] = {}
        self.checks: list[Condition] = []

    def rewrite(self, path: Path) -> Path:
        for condition in path.conditions:  # each comes after the checks of the sums that it needs
            (node,) = self._rewrite([condition.node])
            self.checks.append(Condition(node, condition.reason))
        outputs = self._rewrite(path.outputs)
        return Path(self.graph, self.checks, outputs, path.shape)

    def _rewrite(self, roots: list[Node]) -> list[Node]:
        rewritten = self.rewritten
        for node in in_order(roots, rewritten):
            if node not in rewritten:
                found = node
                if not node.constant:
                    found = self.graph.rebuilt(node, tuple([rewritten[x] for x in node.inputs]))
                rewritten[node] = self._sum(found) if found.op is ops.DOT else found
        return [rewritten[root] for root in roots]

    def _sum(self, node: Node) -> Node:
        g, (weights, x), masks = self.graph, node.inputs, []
        while weights.op is ops.MULTIPLY and weights.inputs[1].constant:
            weights, other = weights.inputs
            if other.dtype == BOOL:
                masks.append(other)
            else:
                x = g.multiply(x, other)
        while x.op is ops.WHERE and x.inputs[0].constant and is_number(x.inputs[2], 0):
            if x.constant or not x.inputs[1].length:
                break
            masks.append(x.inputs[0])
            x = x.inputs[1]
        if weights not in self.sizes:
            return node
        mask = None
        for one in masks[::-1]:
            mask = g.multiply(mask, one) if mask else one
        if (weights, mask) not in self.masked:
            self.masked[weights, mask] = self.kind(self, weights, mask)
        try:
            return self.masked[weights, mask].sum(x)
        except NotPolynomial:
            return node


class Polynomials:
    """In the columns of one part, on the rows that a mask keeps."""

    def __init__(self, expansion: Expansion, counts: Node, mask: Node | None) -> None:
        self.expansion, self.graph, self.counts, self.mask = (
            expansion,
            expansion.graph,
            counts,
            mask,
        )
        self.factors: dict[Factor, int] = {}
        self.found: dict[Node, Polynomial] = {}
        self.ranges: dict[Node, tuple[float, float, float]] = {}
        self.terms: dict[tuple[int, ...], Node] = {}
        self.checked: set[tuple[Node, int]] = set()

    def sum(self, x: Node) -> Node:
        g = self.graph
        if x.constant:
            if len(factors := self._factors(x)) == 1:
                return self._total(self._column(x, always_centred=False))
            for one in factors:
                self._range(one)  # which must be finite
            return self._total(self._product(*(self._about(one, 0.0) for one in factors)))
        multiplied: list[Node] = []
        for node in in_order([x], NUMBERS):
            is_product = node.op is ops.MULTIPLY and all(one.length for one in node.inputs)
            if is_product or node.op is ops.POWER or node.op.meaning is np.square:
                multiplied += [one for one in node.inputs if one.length and not one.constant]
            if node not in self.found:
                self.found[node] = self._polynomial(node)
        total, degree = self._total(self.found[x]), max(map(len, self.found[x]))
        for node in multiplied:
            self._check(node, degree)
        self.expansion.checks.append(Condition(g.apply(np.isfinite, total), CANCELS))
        return total

    def _factors(self, column: Node) -> list[Node]:
        return factors_of(column)

    def _check(self, node: Node, degree: int) -> None:
        """That the squares of a linear factor are not far smaller than those of its terms."""
        g, linear = self.graph, self.found[node]
        if max(map(len, linear)) > 1 and node.op in (ops.MULTIPLY, ops.POWER):
            return  # its own factors are checked
        if len(linear) == 1 or (node, degree) in self.checked:
            return
        self.checked.add((node, degree))
        apart = {tuple(sorted(key * 2)): g.multiply(c, c) for key, c in linear.items() if key}
        least = g.multiply(self._total(apart), 1e-4 ** (2 / max(degree, 2)))
        enough = g.apply(np.less_equal, least, self._total(self._product(linear, linear)))
        self.expansion.checks.append(Condition(enough, CANCELS))

    def _polynomial(self, node: Node) -> Polynomial:
        g, op = self.graph, node.op
        if not node.length:
            return {(): g.cast(node, FLOAT)}
        if node.constant:
            return self._column(node, always_centred=True)
        if found_scaled := self._of_scaled_column(node):
            return found_scaled
        given = [self.found[one] for one in node.inputs]
        if op is ops.FULL or (op is ops.CAST and node.dtype.kind == "f"):
            return given[0]
        if node.dtype.kind != "f":
            raise NotPolynomial
        if op is ops.NEGATIVE:
            return {key: g.apply(np.negative, c) for key, c in given[0].items()}
        if op is ops.ADD or op is ops.SUBTRACT:
            found = dict(given[0])
            for key, c in given[1].items():
                alone = c if op is ops.ADD else g.apply(np.negative, c)
                found[key] = g.apply(op.meaning, found[key], c) if key in found else alone
            return found
        if op is ops.MULTIPLY or op.meaning is np.square:
            return self._product(given[0], given[-1])
        if op is ops.DIVIDE and not node.inputs[1].length:
            return {key: g.divide(c, given[1][()]) for key, c in given[0].items()}
        if op is ops.DIVIDE and node.inputs[1].constant:
            return self._product(given[0], self._column(g.divide(1, node.inputs[1]), True))
        exponent = node.inputs[-1]
        if op is ops.POWER and not exponent.length and exponent.value in range(1, MOST_DEGREE + 1):
            return reduce(self._product, [given[0]] * int(exponent.value))
        raise NotPolynomial

    def _of_scaled_column(self, node: Node) -> Polynomial | None:
        """A log or a power of a positive column times a number, as in `np.log(x / x.mean())`."""
        g, name = self.graph, node.op.name
        if name not in (*LOGARITHMS, "xlogy", "sqrt", "power") or node.dtype != FLOAT:
            return None
        x = node.inputs[name == "xlogy"]
        if x.op not in (ops.MULTIPLY, ops.DIVIDE) or (name == "power" and node.inputs[1].length):
            return None
        columns = [one for one in x.inputs if one.length]
        if len(columns) != 1 or not columns[0].constant or self._range(columns[0])[0] <= 0:
            return None
        # Both factors are made near 1, so that their logs do not cancel.
        column, typical = columns[0], g.constant(self._range(columns[0])[1])
        relative = (
            g.divide(column, typical)
            if x.inputs[0] is column or x.op is ops.MULTIPLY
            else g.divide(typical, column)
        )
        scale = g.apply(x.op.meaning, *(typical if one is column else one for one in x.inputs))
        ufunc, others = (np.log, ()) if name == "xlogy" else (node.op.meaning, node.inputs[1:])
        found = self._column(g.apply(ufunc, relative, *others), always_centred=True)
        scale = g.apply(ufunc, scale, *others)
        if name in ("sqrt", "power"):
            return {key: g.multiply(c, scale) for key, c in found.items()}
        found[()] = g.add(found[()], scale) if () in found else scale
        return self._product(self.found[node.inputs[0]], found) if name == "xlogy" else found

    def _column(self, column: Node, always_centred: bool) -> Polynomial:
        centre = 0.0
        if column.dtype != BOOL or always_centred:
            centre = centre_of(*self._range(column), always_centred)
        return self._about(column, centre)

    def _about(self, column: Node, centre: float) -> Polynomial:
        g = self.graph
        if self.mask and column.dtype == BOOL and not centre:
            column = g.multiply(self.mask, column)
        elif self.mask:
            column = g.where(self.mask, column, centre)
        key = (self.factors.setdefault((column, centre), len(self.factors)),)
        return {key: g.constant(1), (): g.constant(centre)} if centre else {key: g.constant(1)}

    def _range(self, column: Node) -> tuple[float, float, float]:
        if column not in self.ranges:
            values = value_of(column, keep=False)
            if values.dtype.kind not in "biuf":
                raise NotPolynomial
            values = values[value_of(self.mask)] if self.mask else values
            values = values.astype(np.float64, copy=False) if len(values) else np.zeros(1)
            low, high = float(values.min()), float(values.max())
            if not -np.inf < low <= high < np.inf:
                raise NotPolynomial
            self.ranges[column] = low, float(typical_values(values[None])[0]), high
        return self.ranges[column]

    def _product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        g, found = self.graph, Polynomial()
        if len(a) * len(b) > 2 * MOST_TERMS:
            raise NotPolynomial
        for one, c in a.items():
            for other, d in b.items():
                if len(key := tuple(sorted(one + other))) > MOST_DEGREE:
                    raise NotPolynomial
                product = g.multiply(*((c, d) if one <= other else (d, c)))
                found[key] = g.add(found[key], product) if key in found else product
        return found

    def _total(self, polynomial: Polynomial) -> Node:
        g, total = self.graph, None
        for key, coefficient in polynomial.items():
            if key not in self.terms:
                self.terms[key] = self._term(key)
            own = g.multiply(self.terms[key], coefficient)
            total = g.add(total, own) if total else own
        assert total
        return total

    def _term(self, key: tuple[int, ...]) -> Node:
        g, known = self.graph, list(self.factors)
        if not (key or self.mask):
            return self.expansion.sizes[self.counts]
        factors: Any = tuple(known[number] for number in key) or ((self.mask, 0.0),)
        product = None
        for column, centre in factors:
            centred = g.subtract(column, centre) if centre or len(factors) > 1 else column
            product = g.multiply(product, centred) if product else centred
        assert product
        self.expansion.terms[term := g.dot(self.counts, product)] = self.counts, factors
        return term
