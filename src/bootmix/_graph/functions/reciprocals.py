"""Within a sum, multiply by the reciprocal of a divisor that is one number, or is data.

That may change a quotient's last digit. So it is done only where nothing between the quotient and
the sum could jump, or could meet a pole, because of it: `np.log(1 - x / limit)` is left as it is.
"""

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, Graph, is_number
from bootmix._graph.nodes import Node, in_order, value_of
from bootmix._graph.scheduling import SCATTERS, Condition

SUMS = ops.SUM, ops.SUM_LOG1PS, *SCATTERS
CONTINUOUS = {np.add, np.subtract, np.multiply, np.negative, np.absolute, np.exp}
DEEPEST = 4  # that the reason for a sign may lie
TOO_SMALL = "it divides by a number that is too small to have a reciprocal"


def has_reciprocal(node: Node) -> bool:
    """Whether it divides a column by something whose reciprocal costs nothing for each row."""
    if node.op is not ops.DIVIDE or node.dtype != FLOAT or not node.length or node.constant:
        return False
    if (divisor := node.inputs[1]).constant:
        sizes = np.abs(value_of(divisor), dtype=FLOAT)
        return bool(((sizes > 1e-300) & (sizes < 1e300)).all())
    return not divisor.length


def with_reciprocals(g: Graph, found: dict[Node, Node], op: ops.Operation, summand: Node) -> Node:
    """Of that kind of sum. `found` keeps what has been rewritten, for other sums to share."""
    if op is ops.SUM_LOG1PS and not _is_nonnegative(summand):
        return summand
    stack = [summand]
    while stack:
        node = stack[-1]
        places = _forgiving(node)
        if missing := [node.inputs[k] for k in places if node.inputs[k] not in found]:
            stack += missing
        elif stack.pop() not in found:
            inputs = tuple([found[x] if k in places else x for k, x in enumerate(node.inputs)])
            if has_reciprocal(node):
                found[node] = g.node(ops.MULTIPLY, (inputs[0], g.divide(1, inputs[1])), FLOAT)
            elif inputs != node.inputs:
                found[node] = g.node(node.op, inputs, node.dtype, node.parameter)
            else:
                found[node] = node
    return found[summand]


def overflow_checks(g: Graph, roots: list[Node]) -> list[Condition]:
    """The reciprocal of a subnormal number may overflow, though the quotients would not.

    Only then is its product with that number infinite. For 0 and infinity the product is NaN.
    """
    used = dict.fromkeys(x for node in in_order(roots) if node.length for x in node.inputs)
    return [
        Condition(g.apply(np.not_equal, g.multiply(x, x.inputs[1]), np.inf), TOO_SMALL)
        for x in used
        if x.op is ops.DIVIDE and not (x.length or x.constant) and is_number(x.inputs[0], 1)
    ]


def _forgiving(node: Node) -> range:
    """The places of the inputs in which a tiny change makes only a tiny change in the column."""
    if node.constant or not node.length or node.dtype != FLOAT:
        return range(0)
    if node.op is ops.DIVIDE:
        divisor = node.inputs[1]
        is_offset = divisor.op is ops.ADD and any(map(_is_positive_number, divisor.inputs))
        return range(2 if is_offset and _is_nonnegative(divisor) else 1)
    if node.op is ops.WHERE:
        return range(1, 3)
    return range(len(node.inputs) if node.op.meaning in CONTINUOUS else 0)


def _is_positive_number(x: Node) -> bool:
    return x.constant and not x.length and bool(value_of(x) > 0)


def _is_nonnegative(x: Node, depth: int = DEEPEST) -> bool:
    if x.constant:
        return _is_positive_number(x)
    if x.op.meaning in (np.exp, np.absolute) or (x.op is ops.MULTIPLY and len(set(x.inputs)) == 1):
        return True
    is_closed = x.op in (ops.ADD, ops.MULTIPLY, ops.DIVIDE) and depth > 0
    return is_closed and all(_is_nonnegative(one, depth - 1) for one in x.inputs)
