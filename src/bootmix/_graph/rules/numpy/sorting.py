"""Sorting, searching what is sorted, and the positions of extremes."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from bootmix._graph import operations as ops
from bootmix._graph.graph import INTEGER
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import METHODS, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import (
    across,
    at,
    is_across,
    on_data,
    require_all,
    with_method,
)
from bootmix._graph.rules.arrays.creation import along_axis, asarray, columns, expand_dims, ravel
from bootmix._graph.rules.arrays.reductions import as_count, numbers
from bootmix._graph.rules.arrays.values import may_be_nan


def sorted_across(nodes: list[Node]) -> list[Node]:
    """Each row's few items in order, by exchanges of neighbours. One NaN makes them all NaN."""
    g, nodes = graph(), list(nodes)
    if len(nodes) > 2 * SHORT:
        refuse(f"it sorts {len(nodes)} computed values in each row")
    for end in range(1, len(nodes)):
        for place in range(end, 0, -1):
            pair = nodes[place - 1 : place + 1]
            nodes[place - 1 : place + 1] = g.apply(np.minimum, *pair), g.apply(np.maximum, *pair)
    return nodes


@rule(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> StandIn:
    a = numbers(a)
    if axis is None or not is_across(a, axis):
        return along_axis(a, axis, graph().sort)
    if (found := on_data(np.sort, a, axis)) is None:
        found = across(a, axis, sorted_across)
        require_all(found == found, "it sorts rows that hold NaN")
    return found


METHODS["sort"] = lambda a, *args, **options: a.overwrite(sort(a, *args, **options).value)


@rule(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> StandIn:
    a, is_stable = numbers(a), bool(stable) or kind in ("stable", "mergesort")
    is_short = axis is not None and is_across(a, axis)
    if is_short and (found := on_data(np.argsort, a, axis, kind, stable=stable)) is not None:
        return found
    return along_axis(a, axis, lambda x: graph().argsort(x, is_stable))


@rule(np.lexsort)
def _lexsort(keys: Any) -> StandIn:
    g, (first, *others) = graph(), columns(*map(numbers, keys))
    order = g.argsort(first, True)
    for key in others:
        order = g.take(order, g.argsort(g.take(key, order), True))
    return StandIn(order)


def require_sorted(table: StandIn) -> None:
    """What a search of an unsorted table finds depends on how it goes about it."""
    g, node_array, reason = graph(), table.node_array, "it searches values that are not in order"
    if not node_array.long_axes:
        for pair in zip(
            node_array.nodes, [*node_array.nodes[1:], node_array.nodes[-1]], strict=True
        ):
            require(g.apply(np.less_equal, *pair), reason)
    elif (x := table.node).op is not ops.SORT:
        assert x.length
        require_rows(x.length)
        gaps = g.plus(x.length, -1)
        rises = g.apply(np.less_equal, g.slice(x, 0, gaps), g.slice(x, 1, gaps))
        require(g.apply(np.equal, g.sum(g.apply(np.logical_not, rises)), 0), reason)


@with_method(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> StandIn:
    g, table, queries = graph(), asarray(a), asarray(v)
    table = table if sorter is None else table[asarray(sorter)]
    beyond = {"left": np.less_equal, "right": np.less}[side]
    if (x := table.node).op is ops.SORT and not x.constant:
        below = queries.node_array.map(lambda query: g.weight_below(x.inputs[0], 1, query, side))
        return as_count(StandIn(below), INTEGER)
    require_sorted(table)
    cuts = table.value

    def place(query: Node) -> Node:
        if not isinstance(cuts, NodeArray) or cuts.long_axes or len(cuts.nodes) > SHORT:
            return g.searchsorted(x, query, side)
        found = g.constant(len(cuts.nodes))
        for cut in cuts.nodes:  # counted down, so that NaN comes last
            found = g.subtract(found, g.apply(beyond, query, cut))
        return g.cast(found, INTEGER)

    return StandIn(queries.node_array.map(place))


@rule(np.digitize)
def _digitize(x: Any, bins: Any, right: bool = False) -> StandIn:
    x, bins, side = numbers(x), numbers(bins), "left" if right else "right"
    if not is_computed(bins) and unwrap(bins)[0] > unwrap(bins)[-1]:
        return bins.size - searchsorted(bins[::-1], x, side)
    return searchsorted(bins, x, side)


def _first_extreme(pair: np.ufunc, x: Node) -> Node:
    g = graph()
    assert x.length
    require_rows(x.length)
    wins = g.apply(np.equal, x, g.max(x) if pair is np.maximum else g.min(x))
    if may_be_nan(x):
        wins = g.apply(np.logical_or, wins, g.apply(np.isnan, x))
    return g.cast(g.min(g.where(wins, g.arange(x.length), np.inf)), INTEGER)


def _first_extreme_across(pair: np.ufunc, nodes: list[Node]) -> list[Node]:
    g, best, place = graph(), nodes[0], graph().full(0, nodes[0].length)
    for item, node in enumerate(nodes[1:], 1):
        held, best = best, g.apply(pair, best, node)
        wins = g.multiply(g.apply(np.not_equal, best, held), g.apply(np.equal, held, held))
        place = g.where(wins, item, place)
    return [g.cast(place, INTEGER)]


def _arg_extreme(pair: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False) -> StandIn:
    a = numbers(a)
    axes = tuple(range(a.ndim)) if axis is None else (normalize_axis_index(axis, a.ndim),)
    if axis is None or not is_across(a, axis):
        found = along_axis(ravel(a) if axis is None else a, axis, partial(_first_extreme, pair))
        return expand_dims(found, axes) if keepdims else found
    kept = on_data(np.argmax if pair is np.maximum else np.argmin, a, axis, keepdims=True)
    kept = across(a, axis, partial(_first_extreme_across, pair)) if kept is None else kept
    return kept if keepdims else at(kept, axes[0], 0)


def _arg_extreme_past_nan(pair: np.ufunc, a: Any, axis: Any = None, **options: Any) -> StandIn:
    if any(map(may_be_nan, (a := numbers(a)).node_array.nodes.flat)):
        require_all((a == a).any(axis), "all the values are NaN")
        a = choose(a == a, a, -np.inf if pair is np.maximum else np.inf)
    return _arg_extreme(pair, a, axis, **options)


with_method(np.argmax)(partial(_arg_extreme, np.maximum))
with_method(np.argmin)(partial(_arg_extreme, np.minimum))
rule(np.nanargmax)(partial(_arg_extreme_past_nan, np.maximum))
rule(np.nanargmin)(partial(_arg_extreme_past_nan, np.minimum))
