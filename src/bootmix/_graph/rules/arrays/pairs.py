"""Sums over a table of all pairs of rows, such as `a[:, None] > b`, found from ranks."""

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, INTEGER, is_number
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.recording import graph, real_value, require
from bootmix._graph.rules.arrays.values import possible_values

# How much each comparison of a with b counts where b is less, equal and greater.
COMPARISONS = {
    np.greater: (1, 0, 0),
    np.greater_equal: (1, 1, 0),
    np.equal: (0, 1, 0),
    np.not_equal: (1, 0, 1),
    np.less_equal: (0, 1, 1),
    np.less: (0, 0, 1),
}


def sums_of_pairs(table: Node, kept: ops.Operation) -> Node | None:
    """Of its rows if `kept` is EACH, or of its columns if TILED. None if ranks do not tell."""
    g, ufunc, inputs = graph(), table.op.meaning, table.inputs
    if table.op is ops.CAST and np.can_cast(inputs[0].dtype, table.dtype):
        return sums_of_pairs(inputs[0], kept)
    if table.op in (ops.ADD, ops.SUBTRACT, ops.MULTIPLY) and table.dtype in (FLOAT, INTEGER):
        if sum(not one.length for one in inputs) != (table.op is ops.MULTIPLY):
            return None
        found = [sums_of_pairs(one, kept) if one.length else one for one in inputs]
        return g.apply(ufunc, *found) if all(found) else None
    is_comparison = ufunc in COMPARISONS
    if ufunc in (np.sign, np.absolute) or (is_comparison and is_number(inputs[1], 0)):
        if inputs[0].op is not ops.SUBTRACT or inputs[0].dtype not in (FLOAT, INTEGER):
            return None
        inputs = inputs[0].inputs
    elif not is_comparison:
        return None
    if {one.op for one in inputs} != {ops.EACH, ops.TILED}:
        return None
    swapped = inputs[0].op is not kept
    a, b = (one.inputs[0] for one in inputs[:: -1 if swapped else 1])
    if not (_is_finite(a) and _is_finite(b)):
        return None
    shares = COMPARISONS.get(ufunc, (1, 0, -1))
    if ufunc is not np.absolute:
        return _counted(a, b, 1, shares[::-1] if swapped else shares)
    centre = float(np.median(real_value(b)[:64]))  # so that the two terms do not cancel
    own, others = (g.subtract(g.cast(x, FLOAT), centre) for x in (a, b))
    return g.subtract(g.multiply(own, _counted(a, b, 1, shares)), _counted(a, b, others, shares))


def _is_finite(x: Node) -> bool:
    g, values = graph(), possible_values(x)
    if x.dtype.kind not in "biuf":
        return False
    if values is not None:
        return bool((np.abs(values, dtype=FLOAT) < 2.0**52).all())
    require(g.apply(np.less, g.max(g.apply(np.absolute, x)), 2.0**52), "a value is not finite")
    return True


def _counted(a: Node, b: Node, weights: Node | int, shares: tuple[int, ...]) -> Node:
    """For each a, the weights of the b that are less, equal and greater, times those shares."""
    g, (less, equal, greater) = graph(), shares
    found = g.multiply(g.sum(g.full(weights, b.length)), greater) if greater else g.constant(0)
    for side, share in [("left", less - equal), ("right", equal - greater)]:
        if share:
            found = g.add(g.multiply(g.weight_below(b, weights, a, side), share), found)
    return found
