"""Say a graph in terms of the operations that the interpreter has, all of which work on doubles.

A float32 result is rounded after each operation. An integer result is checked to lie where both its
own type and a double hold it exactly, and a point where it does not is deferred to the function.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER, Graph, is_number
from bootmix._graph.nodes import Node, Untraceable, in_order, value_of

LARGEST_WHOLE = 2**53
MOST_LAG = 8  # that the spare room after a column allows it to be read at
# Their results are among their inputs, or as small, so they need no rounding and no check.
EXACT = {np.minimum, np.maximum, np.fmin, np.fmax, np.positive, np.sign, np.floor, np.ceil}
EXACT |= {np.trunc, np.rint}
SAME_ON_INTEGERS = EXACT | {np.add, np.subtract, np.multiply, np.negative, np.absolute, np.square}
SAME_ON_INTEGERS |= {np.floor_divide, np.remainder, np.fmod, np.power}


def _truth(g: Graph, x: Node) -> Node:
    return x if x.dtype == BOOL else g.apply(np.not_equal, x, 0)


def _doubles(g: Graph, ufunc: np.ufunc, *inputs: Any, dtype: Any = FLOAT) -> Node:
    nodes = tuple([one if type(one) is Node else g.constant(one) for one in inputs])
    return g.node(ops.of_ufunc(ufunc), nodes, dtype)


def _both(g: Graph, a: Node, b: Node) -> Node:
    return _doubles(g, np.multiply, _truth(g, a), _truth(g, b))


def _either(g: Graph, a: Node, b: Node) -> Node:
    return _doubles(g, np.maximum, _truth(g, a), _truth(g, b))


def _ceil(g: Graph, x: Node) -> Node:
    return _doubles(g, np.negative, _doubles(g, np.floor, _doubles(g, np.negative, x)))


def _trunc(g: Graph, x: Node) -> Node:
    inputs = g.apply(np.less, x, 0), _ceil(g, x), _doubles(g, np.floor, x)
    return g.node(ops.WHERE, inputs, FLOAT)


def _power(g: Graph, x: Node, exponent: Node) -> Node | None:
    """A small whole power is a few multiplications."""
    if not (exponent.constant and exponent.length is None and exponent.value in range(1, 9)):
        return None
    result = x
    for bit in bin(int(exponent.value))[3:]:
        result = _doubles(g, np.multiply, result, result)
        result = _doubles(g, np.multiply, result, x) if bit == "1" else result
    return result


Formula = Callable[..., Node | None]
UFUNCS: dict[Any, Formula] = {
    np.greater: lambda g, a, b: _doubles(g, np.less, b, a, dtype=BOOL),
    np.greater_equal: lambda g, a, b: _doubles(g, np.less_equal, b, a, dtype=BOOL),
    np.isnan: lambda g, x: g.apply(np.not_equal, x, x),
    np.isinf: lambda g, x: g.apply(np.equal, _doubles(g, np.absolute, x), np.inf),
    np.isfinite: lambda g, x: g.apply(np.less, _doubles(g, np.absolute, x), np.inf),
    np.logical_and: _both,
    np.logical_or: _either,
    np.logical_xor: lambda g, a, b: g.apply(np.not_equal, _truth(g, a), _truth(g, b)),
    np.logical_not: lambda g, x: g.apply(np.equal, x, 0),
    np.positive: lambda g, x: x,
    np.square: lambda g, x: _doubles(g, np.multiply, x, x),
    np.fabs: lambda g, x: _doubles(g, np.absolute, x),
    np.ceil: _ceil,
    np.trunc: _trunc,
    np.power: _power,
}
ON_TRUTH_VALUES = {
    np.add: np.logical_or,
    np.bitwise_or: np.logical_or,
    np.multiply: np.logical_and,
    np.bitwise_and: np.logical_and,
    np.bitwise_xor: np.logical_xor,
    np.invert: np.logical_not,
}


def _as_type(g: Graph, x: Node, dtype: np.dtype[Any]) -> Node:
    if dtype in (FLOAT, BOOL):
        return x
    if dtype.kind == "f":
        return g.node(ops.SINGLE, (x,), FLOAT)
    limits = np.iinfo(dtype)
    low, high = max(limits.min, 1 - LARGEST_WHOLE), min(limits.max, LARGEST_WHOLE - 1)
    return g.node(ops.WHOLE, (x, g.constant(low), g.constant(high)), FLOAT)


def _ufunc(g: Graph, node: Node, *inputs: Node) -> Node:
    ufunc: Any = node.op.meaning
    ufunc = ON_TRUTH_VALUES.get(ufunc, ufunc) if node.dtype == BOOL else ufunc
    result = UFUNCS[ufunc](g, *inputs) if ufunc in UFUNCS else None
    if result is None:
        has_loop = ufunc in ops.UFUNC_OPCODES or f"{'d' * ufunc.nin}->d" in ufunc.types
        if not has_loop or (node.dtype.kind in "iu" and ufunc not in SAME_ON_INTEGERS):
            raise Untraceable(f"it applies `{ufunc.__name__}` to values of type {node.dtype}")
        result = _doubles(g, ufunc, *inputs, dtype=BOOL if node.dtype == BOOL else FLOAT)
    return result if ufunc in EXACT else _as_type(g, result, node.dtype)


def _cast(g: Graph, node: Node, x: Node) -> Node:
    source, target = node.inputs[0].dtype, node.dtype
    if target == BOOL:
        return _truth(g, x)
    if np.can_cast(source, target):
        return x
    whole = x.op is ops.ARANGE or (x.op is ops.SUM and not x.parameter)
    if source.kind == "f" and target.kind != "f":
        x = x if whole else _trunc(g, x)
    return x if x.op is ops.ARANGE and target == INTEGER else _as_type(g, x, target)


def _take(g: Graph, source: Node, index: Node) -> Node:
    """Consecutive rows need not be gathered, and a column and its lags are gathered once."""
    if source.constant and index.op is ops.SLICE and index.parameter == 1:
        rows, start, length = index.inputs
        is_most = length.op is ops.ADD and length.inputs[0] is rows.length
        if is_most and start.constant and start.value <= MOST_LAG:
            return g.node(ops.SLICE, (g.take(source, rows), start, length), source.dtype, 1)
    if index.constant and index.length and not source.constant:
        at = value_of(index)
        if len(at) > 1 and at[-1] - at[0] == len(at) - 1 and (at[1:] > at[:-1]).all():
            return g.slice(source, float(at[0]), index.length)
    return g.take(source, index)


def _argsort(g: Graph, keys: Node, kind: str | None = None) -> Node:
    return g.node(ops.ARGSORT, (keys,), INTEGER, (FLOAT, kind))


def _sorted(g: Graph, keys: Node, weights: Node) -> tuple[Node, Node]:
    """The keys in order, and the weight before each."""
    if keys.constant and (value_of(keys)[1:] >= value_of(keys)[:-1]).all():
        return keys, g.sums_before(weights)
    order = _argsort(g, keys)
    return g.take(keys, order), g.sums_before(g.take(weights, order))


def _weight_below(g: Graph, node: Node, keys: Node, weights: Node, queries: Node) -> Node:
    if weights.op is ops.FULL and is_number(weights.inputs[0], 1):
        return g.node(ops.SEARCHSORTED, (g.sort(keys), queries), INTEGER, node.parameter)
    ordered, before = _sorted(g, keys, weights)
    places = g.node(ops.SEARCHSORTED, (ordered, queries), INTEGER, node.parameter)
    return _take(g, before, places)


def _order_statistic(g: Graph, node: Node, keys: Node, weights: Node, rank: Node) -> Node:
    if keys.constant:
        ordered, before = _sorted(g, keys, weights)
        return g.take(ordered, g.plus(g.node(ops.SEARCHSORTED, (before, rank), FLOAT, "right"), -1))
    if rank.op is ops.ADD and is_number(rank.inputs[1], 1):  # as a quantile's upper neighbour is
        low = g.node(ops.ORDER_STATISTIC, (keys, weights, rank.inputs[0]), node.dtype)
        return g.node(ops.SUCCESSOR, (keys, weights, rank, low), node.dtype)
    return g.node(ops.ORDER_STATISTIC, (keys, weights, rank), node.dtype)


def _discordant(g: Graph, node: Node, x: Node, y: Node, weights: Node) -> Node:
    by_y = _argsort(g, y, "stable")
    order = g.take(by_y, _argsort(g, g.take(x, by_y), "stable"))
    codes = g.node(ops.SEARCHSORTED, (g.take(y, by_y), g.take(y, order)), INTEGER, "left")
    return g.node(ops.INVERSIONS, (codes, _take(g, weights, order)), FLOAT)


def _where(g: Graph, node: Node, condition: Node, a: Node, b: Node) -> Node:
    """The instruction itself tests for zero."""
    if condition.op.meaning is np.not_equal and is_number(condition.inputs[1], 0):
        condition = condition.inputs[0]
    return g.node(ops.WHERE, (condition, a, b), node.dtype)


def _accumulate(g: Graph, node: Node, x: Node) -> Node:
    result = g.node(ops.ACCUMULATE, (x,), FLOAT, node.parameter)
    return result if node.parameter in EXACT else _as_type(g, result, node.dtype)


FORMULAS: dict[ops.Operation, Callable[..., Node]] = {
    ops.CAST: _cast,
    ops.SHIFT: lambda g, node, x: x,
    ops.WHERE: _where,
    ops.TAKE: lambda g, node, source, index: _take(g, source, index),
    ops.ACCUMULATE: _accumulate,
    ops.WEIGHT_BELOW: _weight_below,
    ops.ORDER_STATISTIC: _order_statistic,
    ops.DISCORDANT: _discordant,
}


def fits_double(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype.char in "fd"


def primitives(graph: Graph, roots: list[Node]) -> list[Node]:
    """The roots again, made only of constants, inputs, and operations that have an opcode."""
    found: dict[Node, Node] = {}
    for node in in_order(roots):
        if node.constant:
            found[node] = node
            continue
        if not fits_double(node.dtype):
            raise Untraceable(f"it computes with values of type {node.dtype}")
        inputs = tuple([found[one] for one in node.inputs])
        if isinstance(node.op.meaning, np.ufunc):
            result = _ufunc(graph, node, *inputs)
        elif node.op in FORMULAS:
            result = FORMULAS[node.op](graph, node, *inputs)
        else:
            result = graph.node(node.op, inputs, node.dtype, node.parameter)
        found[node] = result
    return [found[root] for root in roots]
