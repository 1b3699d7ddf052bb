"""Reduce an array with two long axes. Sums of such as `a[:, None] > b` are found from ranks."""

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, INTEGER, is_number
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.node_arrays import NodeArray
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


def reduced_table(table: NodeArray, axis: int, pair: np.ufunc) -> NodeArray:
    """Along one of two long axes whose lengths are constant. A sum is in float64."""
    g, is_second = graph(), axis == table.long_axes[1]
    rows, columns = (length for length in table.lengths if length)
    size, kept = (columns, rows) if is_second else (rows, columns)
    lengths = tuple(None if one == axis else n for one, n in enumerate(table.lengths))
    if pair is np.add:
        return table.map(lambda x: _summed(x, rows, columns, is_second))._replace(lengths=lengths)
    if is_second:
        order = np.arange(int(rows.value * columns.value)).reshape(int(rows.value), -1).T.ravel()
        table = table.map(lambda x: g.take(x, g.column(order)))
    found = table.map(lambda x: _halved(x, int(size.value), int(kept.value), pair))
    return found._replace(lengths=lengths)


def _summed(x: Node, rows: Node, columns: Node, is_second: bool) -> Node:
    """As a product with ones, or with the weights that the table was multiplied by."""
    g, m, n = graph(), int(rows.value), int(columns.value)
    weights = g.column(np.ones(n if is_second else m))
    for factor, other in (x.inputs, x.inputs[::-1]) if x.op is ops.MULTIPLY else ():
        is_along = (
            factor.op is (ops.TILED if is_second else ops.EACH) and factor.inputs[1] is columns
        )
        if is_along and other.length and x.dtype == FLOAT:
            x, weights = other, g.cast(factor.inputs[0], FLOAT)
            break
    table = Flat(g, g.cast(x, FLOAT), m, n)
    return (table @ Flat(g, weights, n, 1) if is_second else Flat(g, weights, 1, m) @ table).node


def _halved(x: Node, rows: int, width: int, pair: np.ufunc) -> Node:
    """Combine the rows of a table, one half with the other, until one is left."""
    g, odd = graph(), []
    while rows > 1:
        if rows % 2:
            odd.append(g.slice(x, (rows - 1) * width, g.constant(width)))
        rows //= 2
        half = g.constant(rows * width)
        x = g.apply(pair, g.slice(x, 0, half), g.slice(x, half, half))
    for row in odd:
        x = g.apply(pair, x, row)
    return x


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
