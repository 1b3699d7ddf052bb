"""Medians and quantiles, by each of NumPy's methods and with its own order of roundings."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import (
    is_fixed_table,
    lengthened,
    of_nodes,
    picked,
    resized,
    shortened,
    sources,
)
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows, whole_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.reductions import axes_of, float_type, numbers
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values
from bootmix._graph.rules.numpy.averages import weights_for
from bootmix._graph.rules.numpy.sorting import sorted_across

# Hyndman and Fan's alpha and beta, which are equal but for the first.
PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
DISCRETE = {*ROUNDINGS, "inverted_cdf", "closest_observation"}
METHODS = {*DISCRETE, *PLOTTING_POSITIONS, "linear", "midpoint", "averaged_inverted_cdf"}
Neighbours = Callable[[Node], tuple[Node, Node]]


def nan_if_any(x: Node, result: Node) -> Node:
    return _nan_if_any(x, [result])[0]


def _nan_if_any(x: Node, results: list[Node]) -> list[Node]:
    g = graph()
    if not may_be_nan(x):
        return results
    holes = g.sum(g.apply(np.isnan, x))
    return [g.where(holes, g.constant(np.nan, one.dtype), one) for one in results]


def neighbours(x: Node, rank: Node) -> tuple[Node, Node]:
    """The value at a whole rank and the next, which at the top is the same one, in float64."""
    g = graph()
    assert x.length
    low, high = (g.cast(g.order_statistic(x, 1, at), FLOAT) for at in (rank, g.plus(rank, 1)))
    return low, g.where(g.apply(np.less, g.plus(rank, 1), x.length), high, low)


def _neighbours_across(ordered: list[Node], rank: Node) -> tuple[Node, Node]:
    if not rank.constant:
        refuse("it takes a quantile of each row at a computed level")
    low, high = (ordered[min(int(rank.value) + step, len(ordered) - 1)] for step in (0, 1))
    return graph().cast(low, FLOAT), graph().cast(high, FLOAT)


def _index(n: Node, q: Node, method: str) -> Node:
    """The quantile's place among the sorted values, counted from 0."""
    g = graph()
    if method in PLOTTING_POSITIONS:
        alpha, beta = PLOTTING_POSITIONS[method]
        shift = g.add(alpha, g.multiply(q, 1 - alpha - beta))
        return g.subtract(g.add(g.multiply(n, q), shift), 1)
    if method in ("inverted_cdf", "averaged_inverted_cdf", "closest_observation"):
        index = g.subtract(g.multiply(n, q), 1)
        if method == "averaged_inverted_cdf":
            return index
        if method == "closest_observation":  # a tie goes to the even rank, counted from 1
            index = g.subtract(index, 0.5)
            is_even = g.apply(np.equal, g.apply(np.remainder, index, 2), 0)
            index = g.where(is_even, g.add(index, 1), index)
        return g.apply(np.maximum, g.apply(np.ceil, index), 0)
    index = g.multiply(g.plus(n, -1), q)
    if method == "midpoint":
        return g.multiply(g.add(g.apply(np.floor, index), g.apply(np.ceil, index)), 0.5)
    return g.apply(ROUNDINGS[method], index) if method in ROUNDINGS else index


def _estimate(
    around: Neighbours, n: Node, q: Node, method: str, own: np.dtype[Any], dtype: np.dtype[Any]
) -> Node:
    """`own` is the type of the values, and `dtype` that of the result."""
    g = graph()
    index = _index(n, q, "linear" if method == "median" else method)
    if method in DISCRETE:
        return around(index)[0]
    rank = g.apply(np.floor, index)
    if method == "median":
        low, high = around(rank)
        return g.where(g.apply(np.equal, rank, index), low, g.multiply(g.add(low, high), 0.5))
    share = g.subtract(index, rank)
    if method in ("linear", "midpoint"):
        low, high = around(rank)
    else:
        low, high = around(g.apply(np.minimum, g.apply(np.maximum, rank, 0), g.plus(n, -1)))
        high = g.where(g.apply(np.less, index, 0), low, high)
    if method == "averaged_inverted_cdf":
        share = g.where(g.apply(np.equal, share, 0), 0.5, 1)
    is_upper, rest = g.apply(np.less_equal, 0.5, share), g.subtract(1, share)
    if own.kind == "f" and own != FLOAT:
        low, high, share, rest = (
            g.cast(x, one)
            for x, one in zip((low, high, share, rest), (own, own, dtype, dtype), strict=True)
        )
    gap = g.subtract(high, low)
    return g.where(
        is_upper, g.subtract(high, g.multiply(gap, rest)), g.add(low, g.multiply(gap, share))
    )


def _of_distribution(x: Node, q: Node) -> Node:
    """For rows that stand for any weight, and so have no ranks to interpolate between."""
    g = graph()
    inner = g.order_statistic(x, 1, g.multiply(x.length, q))
    if q.constant:
        return inner if q.value < 1 else g.max(x)
    return g.where(g.apply(np.less, q, 1), inner, g.max(x))


def _weighted(x: Node, weights: Node, levels: list[Node]) -> list[Node]:
    """The least values at which the share of the weight reaches each level."""
    g, known = graph(), possible_values(weights)
    # Sums of multiples of a power of two are exact, so a level can be met exactly.
    is_exact = known is not None and known.max() < 2**16 and not (known * 256.0 % 1).any()
    weights = g.multiply(g.cast(weights, FLOAT), 256 if is_exact else 1)
    total, found = g.sum(weights), []
    require(g.multiply(g.apply(np.less, 0, total), g.apply(np.isfinite, total)), "it has no weight")
    for q in levels:
        rank = g.multiply(total, q)
        if is_exact and whole_rows():
            rank = g.subtract(g.apply(np.rint, rank), 1)
            is_short = g.apply(np.less, g.divide(g.add(rank, 1), total), q)
            found.append(
                g.order_statistic(x, weights, g.apply(np.maximum, g.add(rank, is_short), 0))
            )
            continue
        low, high = (
            g.order_statistic(x, weights, g.multiply(rank, 1 + e)) for e in (-1e-11, 1e-11)
        )
        if q.constant and q.value == 1:
            high = g.max(g.compress(x, g.apply(np.less, 0, weights)))
        if whole_rows():
            require(g.apply(np.equal, low, high), "rounding decides a weighted quantile")
        found.append(low)
    return found


def _check_gaps(x: Node) -> None:
    """NumPy subtracts neighbours in their own type, where the difference can wrap around."""
    g, values, most = graph(), possible_values(x), np.iinfo(x.dtype).max
    reason = f"the gaps between its values can overflow {x.dtype}"
    if values is not None:
        if int(values.max()) - int(values.min()) > most:
            refuse(reason)
    elif x.dtype.itemsize < 8:  # a wider computed integer is held to what float64 can hold
        spread = g.subtract(g.cast(g.max(x), FLOAT), g.cast(g.min(x), FLOAT))
        require(g.apply(np.less_equal, spread, most), reason)


def _of_column(
    x: Node, weights: Node | None, levels: list[Node], method: str, dtype: Any, skips_nan: bool
) -> list[Node]:
    g = graph()
    if skips_nan and may_be_nan(x):
        kept = g.apply(np.equal, x, x)
        x, weights = g.compress(x, kept), weights and g.compress(weights, kept)
    assert x.length
    require_rows(x.length)
    if x.dtype.kind == "i" and method not in DISCRETE and method != "median":
        _check_gaps(x)
    if weights:
        found = _weighted(x, weights, levels)
    elif x.length.constant or whole_rows():
        around = partial(neighbours, x)
        found = [_estimate(around, x.length, q, method, x.dtype, dtype) for q in levels]
    else:
        found = [_of_distribution(x, q) for q in levels]
    found = [g.cast(one, dtype) for one in found]
    return found if skips_nan else _nan_if_any(x, found)


def _of_rows(
    group: list[Node], levels: list[Node], method: str, dtype: Any, skips_nan: bool
) -> list[Node]:
    g, ordered = graph(), sorted_across(group)
    if (own := group[0].dtype).kind == "i" and own.itemsize < 8:
        refuse(f"the gaps between its values can overflow {own}")
    if skips_nan:
        holes = g.sum(g.apply(np.isnan, ordered[0]))
        require(g.apply(np.equal, holes, 0), "a row of computed values holds NaN")
    around, n = partial(_neighbours_across, ordered), g.constant(len(group))
    return [g.cast(_estimate(around, n, q, method, own, dtype), dtype) for q in levels]


def _quantiles(
    a: StandIn,
    levels: list[Node],
    shape: tuple[int, ...],
    axis: Any,
    keepdims: bool,
    weights: StandIn | None,
    *how: Any,
) -> StandIn:
    """`shape` is that of the levels. `how` is the method, the result's type, and `skips_nan`."""
    g, axes = graph(), axes_of(a, axis)
    node_array = lengthened(a.value, axes[0]) if is_fixed_table(a.value) and axes else a.node_array
    kept = [one for one in range(a.ndim) if one not in axes]
    long = [one in axes for one in node_array.long_axes]
    if any(long) != all(long) and long:
        refuse("it takes quantiles along one axis of a table of all pairs of rows")
    size = math.prod(node_array.nodes.shape[one] for one in kept)
    groups = node_array.nodes.transpose([*kept, *axes]).reshape(size, -1).tolist()
    if long and not any(long):
        if weights is not None:
            refuse("it takes a weighted quantile of each row")
        found = [_of_rows(group, levels, *how) for group in groups]
    else:
        columns, masses = list(map(g.concatenate, groups)), [None] * size
        if weights is not None:
            spread = np.broadcast_to(weights, a.shape).node_array  # type: ignore[attr-defined, call-overload, unused-ignore]
            rows = spread.nodes.transpose([*kept, *axes]).reshape(size, -1).tolist()
            masses = [resized(g.concatenate(row), columns[0].length) for row in rows]  # type: ignore[misc]
        found = [_of_column(x, w, levels, *how) for x, w in zip(columns, masses, strict=True)]
    left = range(a.ndim) if keepdims else kept
    sizes = [*shape, *(node_array.nodes.shape[one] if one in kept else 1 for one in left)]
    lengths = [
        *[None] * len(shape),
        *(node_array.lengths[one] if one in kept else None for one in left),
    ]
    return StandIn(of_nodes([x for row in zip(*found, strict=True) for x in row], sizes, lengths))


def _by_numpy(function: Any, a: StandIn, axis: Any, keepdims: bool) -> StandIn | None:
    """Within each row of the data, NumPy's own function does it, once."""
    axes = axes_of(a, axis)
    if set(a.node_array.long_axes) & set(axes) or not (found := sources(a.value)):
        return None
    array, rows_axis, rows = found
    result = function(array, axis=axis, keepdims=keepdims)
    after = sum(keepdims or one not in axes for one in range(rows_axis, a.ndim))
    return StandIn(picked(result, result.ndim - after, rows))


def _median(function: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> StandIn:
    a = numbers(a)
    if (found := _by_numpy(function, a, axis, keepdims)) is not None:
        return found
    how = "median", float_type(a), function is np.nanmedian
    return _quantiles(a, [graph().constant(0.5)], (), axis, keepdims, None, *how)


@cache
def _result_type(function: Any, own: Any, method: str, kind: type, levels: Any) -> np.dtype[Any]:
    """NumPy is asked, because its releases differ for float32."""
    level: Any = (
        kind(1) if kind in (int, float) else np.ones(1 if kind is np.ndarray else (), levels)[()]
    )
    if own.kind == "f" and kind is not np.ndarray and levels.kind == "f":
        above_half = type(level)(0.5 + 1e-12) * (100 if "percentile" in function.__name__ else 1)
        if function(np.arange(3, dtype=own), above_half, method="higher") != 2:
            refuse(f"this release of NumPy finds the place of a quantile in {own}")
    elif own.kind == "f" and kind is int and "percentile" in function.__name__:
        return _result_type(function, own, method, float, FLOAT)
    return function(np.ones(2, own), level, method=method).dtype


def _quantile(
    function: Any,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    weights: Any = None,
) -> StandIn:
    g, a, given, name = graph(), numbers(a), lift(q), function.__name__
    if method not in METHODS or (weights is not None and method != "inverted_cdf"):
        refuse(f"NumPy has no method {method!r} for these arguments")
    if (given.dtype != FLOAT and given.dtype.kind != "i") or given.ndim > 1:
        refuse("its levels are not one row of float64 or integers")
    if weights is not None:
        weights = weights_for(a, weights, axis)
        require_all(weights >= 0, "a weight is negative")
    elif a.ndim > 1 and not is_computed(q):
        real = partial(function, q=unwrap(q), method=method)
        if (found := _by_numpy(real, a, axis, keepdims)) is not None:
            return found
    dtype = a.dtype
    if dtype != FLOAT:
        dtype = _result_type(function, dtype, method, given.kind, given.dtype)
    scale, value = 100 if "percentile" in name else 1, given.value
    if isinstance(value, np.ndarray):
        shape, levels = value.shape, [g.constant(one / scale) for one in value.ravel().tolist()]
    else:
        nodes = shortened(value).nodes
        shape, levels = nodes.shape, [g.divide(g.cast(one, FLOAT), scale) for one in nodes.flat]
    for level in levels:
        if not (level.constant and 0 <= level.value <= 1):
            inside = g.apply(np.less_equal, 0, level), g.apply(np.less_equal, level, 1)
            require(g.multiply(*inside), "the level of a quantile is out of range")
    found = _quantiles(a, levels, shape, axis, keepdims, weights, method, dtype, "nan" in name)
    if scale == 1 and (given.kind is int or given.dtype.kind == "i") and dtype.kind == "f":
        # At a whole level, some releases interpolate and some do not.
        require_all(np.isfinite(found), "a quantile is not finite")
    return found


for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    rule(_function)(partial(_quantile, _function))
median = rule(np.median)(partial(_median, np.median))
rule(np.nanmedian)(partial(_median, np.nanmedian))
