"""Walk back from a number to the inputs, and make the nodes of its gradient."""

from collections.abc import Container
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.derivatives import columns, matrices, partials
from bootmix._graph.derivatives.adjoints import Adjoint, of_value
from bootmix._graph.derivatives.ledger import Ledger
from bootmix._graph.graph import Graph, is_number
from bootmix._graph.nodes import Node, Untraceable, in_order, value_of
from bootmix._graph.recorder.recording import Recording, current
from bootmix._graph.rules.arrays.terms import Term, node_of

RULES = columns.RULES | matrices.RULES


@np.errstate(all="ignore")
def gradient(g: Graph, result: Node, inputs: list[Node], is_wary: bool = False) -> list[Node]:
    """For each input, a number or a column like it. It must come before the shortcuts.

    If it `is_wary`, any value or slope may be infinite, and zero times that is still zero.
    """
    order, vary, infinite = in_order([result]), set(inputs), set[Node]()
    for node in (node for node in order if node.dtype.kind == "f"):
        sources = () if node.constant else smooth_inputs(node)
        if not vary.isdisjoint(sources):
            vary.add(node)
        if np.isinf(value_of(node)).any() if node.constant else not infinite.isdisjoint(sources):
            infinite.add(node)
    ledger, computed = Ledger(g, vary), set(order)
    ledger.add(result, of_value(g, g.constant(1), False, is_wary))
    token = current.set(Recording(g, lambda node: None))  # on which a Term makes its nodes
    try:
        for node in reversed(order):
            if node.op in (ops.INPUT, ops.INPUT_COLUMN) or not (adjoint := ledger.settle(node)):
                continue
            if node.op in RULES:
                RULES[node.op][0](ledger, node, adjoint, *node.inputs)
            elif isinstance(node.op.meaning, np.ufunc):
                may_be_infinite = (
                    is_wary or node in infinite or node.op.meaning in partials.OVERFLOWING
                )
                _through_ufunc(ledger, node, adjoint, computed, may_be_infinite)
            else:
                raise Untraceable(f"its operation `{node.op.name}` has no derivative")
    finally:
        current.reset(token)
    found = zip(inputs, map(ledger.settle, inputs), strict=True)
    return [adjoint.value(x.length) if adjoint else g.full(0, x.length) for x, adjoint in found]


def smooth_inputs(node: Node) -> Any:
    if node.op in RULES and (places := RULES[node.op][1]):
        return [node.inputs[place] for place in places]
    if formulas := partials.TABLE.get(node.op.meaning):
        return [x for x, formula in zip(node.inputs, formulas, strict=True) if formula != 0]
    return () if node.op in columns.FLAT else node.inputs


def _through_ufunc(
    ledger: Ledger, node: Node, adjoint: Adjoint, computed: Container[Node], may_be_infinite: bool
) -> None:
    """An infinite value has an adjoint of zero if the result is finite, as a `cdf` there is."""
    ufunc = node.op.meaning
    y, *arguments = (Term(one).astype() for one in (node, *node.inputs))
    for place, formula in enumerate(partials.TABLE.get(ufunc, [None] * ufunc.nin)):
        if (x := node.inputs[place]) not in ledger:
            continue
        if formula is None:
            slope = partials.by_differences(ufunc, arguments, place).node
        else:
            slope = node_of(formula(y, *arguments) if callable(formula) else formula)
        if is_number(slope, 0):
            continue
        found = adjoint.times(slope, computed)
        is_fixed = slope.constant and not slope.length
        if (adjoint.is_steep or ufunc in partials.SELECTING) and not is_fixed:
            found = found.only_where(slope)
        if may_be_infinite and not is_fixed:
            for factor in (adjoint.scale, adjoint.rows):
                found = found if factor.constant and not factor.length else found.only_where(factor)
        if not place and _is_steep(node):
            found = found._replace(is_steep=True)
        ledger.add(x, found, node.length)


def _is_steep(node: Node) -> bool:
    if node.op is ops.POWER and (exponent := node.inputs[1]).constant and not exponent.length:
        return bool(0 < exponent.value < 1)
    return node.op.meaning in partials.STEEP
