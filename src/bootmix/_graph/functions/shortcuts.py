"""Say a path's graph in quicker operations, which give the same values to rounding.

Whatever changes the rounding looks only at a node and its inputs, and never at its uses. So a
guard has the same bits in every path that shares it.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.functions.reciprocals import SUMS, has_reciprocal, with_reciprocals
from bootmix._graph.functions.sums import split_sum, sum_of_masked_product
from bootmix._graph.graph import FLOAT, Graph, is_number
from bootmix._graph.nodes import Node, in_order, value_of

IN_VECTORS = {np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, special.gammaln, special.psi}


def exp_of_minus_size(g: Graph, x: Node) -> Node:
    """e^-|x|."""
    if x.op is ops.SUBTRACT and is_number(x.inputs[0], 0) and x.inputs[1].dtype == FLOAT:
        x = x.inputs[1]
    return g.apply(np.exp, g.apply(np.negative, g.apply(np.absolute, x)))


def _softplus_of_minus(g: Graph, x: Node) -> Node:
    return g.apply(np.log1p, exp_of_minus_size(g, x))


def logaddexp_gap(g: Graph, a: Node, b: Node) -> Node:
    gap = a if is_number(b, 0) else g.subtract(a, b)
    if not any(x.constant and np.isfinite(value_of(x)).all() for x in (a, b)):
        gap = g.where(g.apply(np.equal, a, b), 0, gap)  # as both may be infinite
    return gap


def _logaddexp(g: Graph, a: Node, b: Node) -> Node:
    return g.add(g.apply(np.maximum, a, b), _softplus_of_minus(g, logaddexp_gap(g, a, b)))


def _times_log(log: np.ufunc) -> Callable[..., Node]:
    def formula(g: Graph, x: Node, y: Node) -> Node:
        product = g.multiply(x, g.apply(log, y))
        if x.constant and np.all(value_of(x)):
            return product
        zero_or_nan = g.apply(np.minimum, g.apply(np.maximum, y, 0), 0)
        return g.where(g.apply(np.not_equal, x, 0), product, zero_or_nan)

    return formula


def _power(g: Graph, x: Node, exponent: Node) -> Node | None:
    """The error of e^(a log x) is what changing the last digit of the exponent would make."""
    if exponent.constant and not exponent.length and -exponent.value in range(1, 5):
        return g.apply(np.power, g.divide(1, x), -exponent.value)
    if x.constant and x.length and not exponent.length:  # a power law
        logs = value_of(g.apply(np.log, x))
        if np.isfinite(logs).all():  # a base of 1 gives 1 even if the exponent is not finite
            found = g.apply(np.exp, g.multiply(exponent, g.apply(np.log, x)))
            return found if np.all(logs) else g.where(g.apply(np.equal, x, 1), 1, found)
    return None


FORMULAS: dict[Any, Callable[..., Node | None]] = {
    np.square: lambda g, x: g.multiply(x, x),
    np.power: _power,
    np.logaddexp: _logaddexp,
    special.expit: lambda g, x: g.divide(1, g.add(1, g.apply(np.exp, g.apply(np.negative, x)))),
    special.log_expit: lambda g, x: g.subtract(g.apply(np.minimum, x, 0), _softplus_of_minus(g, x)),
    special.xlogy: _times_log(np.log),
    special.xlog1py: _times_log(np.log1p),
}


def _expanded(g: Graph, node: Node, inputs: tuple[Node, ...]) -> Node | None:
    if node.op is ops.SUM:
        if inputs[0].dtype != FLOAT:
            return None
        return sum_of_masked_product(g, inputs[0]) or split_sum(g, inputs[0])
    if formula := FORMULAS.get(node.op.meaning):
        return formula(g, *(g.cast(x, FLOAT) for x in inputs))
    return None


def _multiplied(
    g: Graph, found: dict[Node, Node], node: Node, inputs: tuple[Node, ...]
) -> Node | None:
    if node.op not in SUMS:
        return None
    summand = with_reciprocals(g, found, node.op, inputs[0])
    return g.node(node.op, (summand, *inputs[1:]), FLOAT, node.parameter)


def _fused(g: Graph, uses: Counter[Node], node: Node, inputs: tuple[Node, ...]) -> Node | None:
    """A product that has one use joins the sum that uses it, and is still rounded by itself."""
    op = node.op
    if op.meaning is np.log and node.length and inputs[0].op is ops.in_vectors(np.exp):
        return g.node(ops.LOG_OF_EXP, (inputs[0], *inputs[0].inputs), FLOAT)
    if op.meaning in IN_VECTORS:
        return g.node(ops.in_vectors(op.meaning), inputs, FLOAT)
    if op is ops.DIVIDE and node.length:
        return g.node(ops.QUOTIENT, inputs, FLOAT)
    for place, (old, x) in enumerate(zip(node.inputs, inputs, strict=True)):
        if x.op is ops.MULTIPLY and x.dtype == FLOAT and uses[old] == 1 and not x.constant:
            if op is ops.SUM and all(factor.length for factor in x.inputs):
                return g.node(ops.SUM_PRODUCTS, x.inputs, FLOAT)
            if op in (ops.ADD, ops.SUBTRACT) and old.length is node.length:
                minus = ops.SUBTRACT_PRODUCT if place else ops.MULTIPLY_SUBTRACT
                fused = ops.MULTIPLY_ADD if op is ops.ADD else minus
                return g.node(fused, (*x.inputs, inputs[1 - place]), FLOAT)
    return None


def _rewritten(
    g: Graph, roots: list[Node], order: list[Node], rewrite: Callable[..., Node | None]
) -> list[Node]:
    found: dict[Node, Node] = {}
    for node in order:
        if node.constant:
            continue
        inputs = tuple([found.get(x, x) for x in node.inputs])
        new = rewrite(node, inputs) if node.dtype == FLOAT else None
        if new is not None:
            found[node] = new
        elif inputs != node.inputs:
            found[node] = g.node(node.op, inputs, node.dtype, node.parameter)
    return [found.get(root, root) for root in roots]


@np.errstate(all="ignore")
def with_shortcuts(g: Graph, roots: list[Node]) -> list[Node]:
    roots = _rewritten(g, roots, in_order(roots), lambda *step: _expanded(g, *step))
    if any(map(has_reciprocal, order := in_order(roots))):
        roots = _rewritten(g, roots, order, partial(_multiplied, g, {}))
        order = in_order(roots)
    uses = Counter([*roots, *(x for node in order for x in node.inputs)])
    return _rewritten(g, roots, order, lambda *step: _fused(g, uses, *step))
