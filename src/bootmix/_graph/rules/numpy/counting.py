"""Counts by code, by distinct value and by bin."""

import operator
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, INTEGER, is_picked
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, of_nodes
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import last, require_all
from bootmix._graph.rules.arrays.creation import asarray, columns, pooled, ravel, whole
from bootmix._graph.rules.arrays.reductions import as_count, numbers
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values
from bootmix._graph.rules.numpy.shapes import linspace
from bootmix._graph.rules.numpy.sorting import require_sorted

RARE = 0.005  # the share of resamples that may be left to the function for lack of a category
MOST_BINS = 2**22


def _population(x: Node) -> Array | None:
    """The items of the data from which the column is drawn evenly, if that is known."""
    if x.op is ops.CONCATENATE:
        parts: list[Any] = list(map(_population, x.inputs[:-1]))
        return None if any(one is None for one in parts) else np.concatenate(parts)
    if not is_picked(x):
        return None
    (source, rows), kept = x.inputs, True
    while rows.op is ops.COMPRESS:
        rows, mask, _ = rows.inputs
        if not is_picked(mask) or mask.inputs[1] is not rows:
            return None
        if mask.inputs[0].length is not source.length:
            return None
        kept = kept & value_of(mask.inputs[0])
    if rows.op in (ops.SLICE, ops.TAKE) and rows.length is not rows.inputs[0].length:
        return None
    return value_of(source) if kept is True else value_of(source)[kept]


def _are_frequent(counts: Any) -> bool:
    """A resample lacks a category of k rows with a probability of about exp(-k)."""
    return bool(np.exp(-np.asarray(counts, float)).sum() < RARE)


def _bins(totals: Node) -> StandIn:
    """A few bins are numbers, which the rest of the function can use without a loop."""
    assert totals.length
    if not totals.length.constant or (size := int(totals.length.value)) > SHORT:
        return StandIn(totals)
    return StandIn(of_nodes([graph().take(totals, one) for one in range(size)], [size], [None]))


@rule(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> StandIn:
    g, x = graph(), asarray(x)
    if not np.can_cast(x.dtype, INTEGER) or x.ndim != 1:
        refuse("it counts values that are not one row of integers")
    codes, *masses = columns(x) if weights is None else columns(x, asarray(numbers(weights), FLOAT))
    codes, least = g.cast(codes, INTEGER), whole(minlength)
    assert codes.length
    require_rows(least, 0)
    drawn = _population(codes)
    values = possible_values(codes) if drawn is None else drawn
    if values is None or values.min() < 0:
        require(g.apply(np.less_equal, 0, g.min(g.cast(codes, FLOAT))), "a code is negative")
    top = None if values is None else int(values.max())
    if top is not None and top > MOST_BINS:
        refuse(f"it counts into {top:,} bins")
    if masses or not (least.constant and least.value):  # no codes give another type, or no bins
        require_rows(codes.length)
    if top is not None and least.constant and top < least.value:
        length = least
    elif drawn is not None and least.constant and _are_frequent((drawn == top).sum()):
        length = g.constant(drawn.max() + 1.0)
        require(g.apply(np.less, 0, g.sum(g.apply(np.equal, codes, top))), "a code is missing")
    else:
        length = g.apply(np.maximum, g.add(g.max(g.cast(codes, FLOAT)), 1), least)
        if top is not None and least.constant:  # which tells the interpreter how much room to keep
            length = g.apply(np.minimum, length, top + 1)
    found = _bins(g.bincount(codes, masses[0] if masses else 1, length))
    return found if masses else as_count(found, INTEGER)


def _codes(labels: Node, x: Node) -> Node:
    """Each part of a pooled sample is coded apart, which can then be done to the data."""
    g = graph()
    if x.op is ops.CONCATENATE:
        return g.concatenate([_codes(labels, one) for one in x.inputs[:-1]])
    return g.searchsorted(labels, x)


def _distinct_among(x: Node, values: Array, is_population: bool) -> tuple[Any, Node, StandIn]:
    """The distinct values, each row's place among them, and their counts."""
    g, (labels, sizes) = graph(), np.unique(values, return_counts=True)
    table = g.column(labels.copy())
    codes = _codes(table, x)
    totals = g.bincount(codes, 1, len(labels))
    if is_population and _are_frequent(sizes):
        counts = _bins(totals)
        require(g.apply(np.less, 0, counts.min().node), "a category is missing")
        return StandIn(labels), codes, counts
    present = g.apply(np.less, 0, totals)
    distinct = g.take(table, g.compress(g.arange(g.constant(len(labels))), present))
    places = g.take(g.sums_before(present), codes)
    return StandIn(distinct), places, StandIn(g.compress(totals, present))


def _distinct_by_sorting(x: Node) -> tuple[Any, Node, StandIn]:
    g, ordered = graph(), graph().sort(numbers(StandIn(x)).node)
    assert x.length
    if may_be_nan(x):
        require(g.apply(np.equal, g.sum(g.apply(np.isnan, x)), 0), "a computed category is NaN")
    # The last of each run of equal values has the whole run at or below it.
    rows = g.arange(x.length)
    up_to = g.node(ops.SEARCHSORTED, (ordered, ordered), INTEGER, "right")
    distinct = g.compress(ordered, g.apply(np.equal, up_to, g.add(rows, 1)))
    codes = g.searchsorted(distinct, x)
    return StandIn(distinct), codes, StandIn(g.bincount(codes, 1, distinct.length))


@rule(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    g, a = graph(), asarray(ar)
    if (return_inverse and a.ndim != 1) or a.dtype.kind == "c":
        refuse("it codes complex numbers, or an array of several dimensions")
    x = (ravel(a) if return_index else pooled(a)).node
    drawn = _population(x)
    if (values := possible_values(x) if drawn is None else drawn) is None:
        distinct, codes, counts = _distinct_by_sorting(x)
    else:
        distinct, codes, counts = _distinct_among(x, values, drawn is not None)
    found = [distinct]
    if return_index:
        sizes: Any = counts.node
        starts = g.slice(g.sums_before(sizes), 0, sizes.length)
        found.append(StandIn(g.take(g.argsort(codes, True), starts)))
    found += [StandIn(g.cast(codes, INTEGER))] if return_inverse else []
    found += [as_count(counts, INTEGER)] if return_counts else []
    return tuple(found) if len(found) > 1 else distinct


def _named_unique(function: Any, **options: bool) -> None:
    result = type(function([0]))

    @rule(function)
    def recorder(x: Any, /) -> Any:
        x = asarray(x)
        if any(map(may_be_nan, x.node_array.nodes.flat)):
            require_all(x == x, "each NaN is a category of its own")
        return result(*unique(x, **options))


_named_unique(np.unique_counts, return_counts=True)
_named_unique(np.unique_inverse, return_inverse=True)
rule(np.union1d)(lambda ar1, ar2: unique(np.concatenate([pooled(ar1), pooled(ar2)])))


@rule(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any) -> StandIn:
    first, second = numbers(ar1), numbers(ar2)
    distinct = unique(astype(first, np.result_type(first.dtype, second.dtype), copy=False))
    return distinct[np.isin(distinct, second)]


@rule(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any) -> StandIn:
    distinct = unique(ar1)
    return distinct[np.isin(distinct, asarray(ar2), invert=True)]


@rule(np.histogram_bin_edges)
def _edges(a: Any, bins: Any = 10, range: Any = None) -> StandIn:
    a = numbers(a)
    if isinstance(bins, str):
        refuse("it chooses the number of bins from the sample")
    if asarray(bins).ndim:
        require_sorted(edges := StandIn(numbers(bins).value))
        return edges
    if a.dtype.kind == "f" and a.dtype != FLOAT:
        refuse(f"it places bins in {a.dtype}")
    if range is not None and not is_computed(range):
        return StandIn(np.histogram_bin_edges(np.ones(1), operator.index(bins), unwrap(range)))
    ends = list(map(asarray, (a.min(), a.max()) if range is None else range))
    if any(end.dtype.kind == "f" and end.dtype != FLOAT for end in ends):
        refuse("it places bins in float32")
    edges = linspace(astype(ends[0], FLOAT), astype(ends[1], FLOAT), operator.index(bins) + 1)
    require_all(edges[:-1] < edges[1:], "the bins of a histogram have no width")
    return edges


@rule(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, StandIn]:
    g, a, edges = graph(), numbers(a), _edges(a, bins, range)
    if weights is None:
        x, masses, dtype = pooled(a).node, None, INTEGER
    else:
        x, masses = columns(a, weights)
        if (dtype := masses.dtype) not in (FLOAT, INTEGER):
            refuse(f"it adds up weights of type {dtype}")
        require(g.apply(np.isfinite, g.sum(masses)), "a weight is not finite")
    table = edges.node
    assert table.length
    size = g.plus(table.length, -1)
    require_rows(size)
    after = g.cast(g.searchsorted(table, x, "right"), FLOAT)
    # The last bin has its upper edge too. The code `size` is for what lies outside all bins.
    after = g.where(g.apply(np.equal, x, last(table)), size, after)
    codes = g.where(g.apply(np.equal, after, 0), size, g.subtract(after, 1))
    totals = _bins(g.bincount(codes, masses or 1, size))
    if density:
        return totals / astype(np.diff(edges), FLOAT) / totals.sum(), edges
    return as_count(totals, dtype), edges
