"""Sorting, and the quantiles that come from it."""

from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import METHODS, rule
from bootmix._graph.recorder.recording import graph, whole_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arithmetic import astype
from bootmix._graph.rules.creation import along_axis, require_rows
from bootmix._graph.rules.reductions import float_type, may_be_nan, numbers


@rule(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> StandIn:
    return along_axis(numbers(a), axis, graph().sort)


METHODS["sort"] = lambda a, *args, **options: a.overwrite(sort(a, *args, **options).value)


@rule(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> StandIn:
    is_stable = bool(stable) or kind in ("stable", "mergesort")
    return along_axis(numbers(a), axis, lambda x: graph().argsort(x, is_stable))


def nan_if_any(x: Node, result: Node) -> Node:
    g = graph()
    if not may_be_nan(x):
        return result
    return g.where(g.sum(g.apply(np.isnan, x)), g.constant(np.nan, result.dtype), result)


def neighbours(x: Node, rank: Node) -> tuple[Node, Node]:
    """The value at a whole rank and the next, which at the top is the same one, in float64."""
    g = graph()
    assert x.length
    low, high = (g.cast(g.order_statistic(x, 1, at), FLOAT) for at in (rank, g.plus(rank, 1)))
    return low, g.where(g.apply(np.less, g.plus(rank, 1), x.length), high, low)


def _median(x: Node) -> Node:
    g = graph()
    assert x.length
    require_rows(x.length)
    if not whole_rows():
        return nan_if_any(x, g.cast(g.order_statistic(x, 1, g.multiply(x.length, 0.5)), FLOAT))
    middle = g.multiply(g.plus(x.length, -1), 0.5)
    rank = g.apply(np.floor, middle)
    low, high = neighbours(x, rank)
    between = g.multiply(g.add(low, high), 0.5)
    return nan_if_any(x, g.where(g.apply(np.equal, rank, middle), low, between))


@rule(np.median)
def median(a: Any, axis: Any = None) -> StandIn:
    a = numbers(a)
    return astype(along_axis(a, axis, _median), float_type(a), copy=False)
