"""Sums, means, variances and extremes, along any axes, with masks, and past NaN."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.primitives import LARGEST_WHOLE, fits_double
from bootmix._graph.recorder.calls import rule, unwrap
from bootmix._graph.recorder.node_arrays import (
    SHORT,
    NodeArray,
    elementwise,
    of_nodes,
    picked,
    relaid,
    sources,
)
from bootmix._graph.recorder.recording import (
    current,
    graph,
    refuse,
    require,
    require_rows,
    whole_rows,
)
from bootmix._graph.recorder.stand_in import StandIn, count, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose
from bootmix._graph.rules.arrays.complex_parts import paired, parts
from bootmix._graph.rules.arrays.creation import asarray, expand_dims
from bootmix._graph.rules.arrays.masks import masked_sum
from bootmix._graph.rules.arrays.pairs import reduced_table, sums_of_pairs
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values

Reducer = Callable[[Node], Node]


def numbers(a: Any) -> StandIn:
    """As an array whose values the kernels can hold."""
    if not fits_double((a := asarray(a)).dtype):
        refuse(f"it reduces values of type {a.dtype}")
    return a


def axes_of(a: StandIn, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _tidied(a: StandIn) -> StandIn:
    """A fixed array that has many nodes is first made into a few columns."""
    if a.fixed_shape and isinstance(a.value, NodeArray) and a.value.nodes.size > SHORT:
        return StandIn(relaid(a.value))
    return a


def _column_sum(x: Node) -> Node:
    return masked_sum(x) if current.get().of_parameters else graph().sum(x)


def reduced(a: StandIn, axis: Any, keepdims: bool, column: Reducer, pair: np.ufunc) -> StandIn:
    """By `column` along a long axis, and by the ufunc `pair` along short ones."""
    g, axes, node_array = graph(), axes_of(a, axis), _tidied(a).node_array
    is_fixed = a.fixed_shape is not None
    long = [one for one in node_array.long_axes if one in axes]
    if not long and (found := sources(node_array)):  # so NumPy can do it, with its own rounding
        array, rows_axis, rows = found
        node_array = picked(pair.reduce(array, axes, keepdims=True), rows_axis, rows)
    elif len(long) == 1 < len(node_array.long_axes) and is_fixed:
        node_array = reduced_table(node_array, long[0], pair)
    elif len(long) == 1 < len(node_array.long_axes):
        node_array = _reduced_pairs(node_array, long[0], pair)
    elif long:
        column = (
            partial(_sum_of_table, column)
            if long[1:] and pair is np.add and not is_fixed
            else column
        )
        node_array = node_array.map(column)._replace(lengths=(None,) * a.ndim)
    kept = [one for one in range(a.ndim) if one not in axes]
    shape = [node_array.nodes.shape[one] for one in kept]
    groups = node_array.nodes.transpose([*kept, *axes]).reshape(
        int(np.prod(shape)) if kept else 1, -1
    )
    nodes = [reduce(partial(g.apply, pair), group) for group in groups]
    result = StandIn(of_nodes(nodes, shape, [node_array.lengths[one] for one in kept]))
    return expand_dims(result, axes) if keepdims else result


def _reduced_pairs(node_array: NodeArray, axis: int, pair: np.ufunc) -> NodeArray:
    """Along one axis of a table of all pairs of rows."""
    if pair is not np.add:
        refuse("it takes extremes along one axis of a table of all pairs of rows")
    g, second = graph(), node_array.long_axes[1]
    rows, columns = (length for length in node_array.lengths if length)
    spread, length = (g.each_repeated, rows) if axis == second else (g.tiled, columns)
    codes = spread(g.arange(length), rows, columns)
    lengths = tuple(None if one == axis else n for one, n in enumerate(node_array.lengths))
    sums = node_array.map(lambda x: sums_of_pairs(x, codes.op) or g.bincount(codes, x, length))
    return sums._replace(lengths=lengths)


def _sum_of_table(plain: Reducer, x: Node) -> Node:
    if not (rows := sums_of_pairs(x, ops.EACH)):
        return plain(x)
    return graph().node(ops.SUM, (rows,), FLOAT, float(np.finfo(FLOAT).eps) * (x.dtype.kind == "f"))


def _exact_sum(x: Node) -> Node:
    """Of integers, where float64 holds every partial sum."""
    g, values = graph(), possible_values(x)
    if values is not None and max(int(values.max()), -int(values.min())) < 2**20:
        return g.sum(x)
    size = g.sum(g.apply(np.absolute, g.cast(x, FLOAT)))
    require(g.apply(np.less, size, LARGEST_WHOLE), "a sum of integers is too large for float64")
    return g.sum(x)


def _total(a: StandIn, axis: Any, keepdims: bool, where: Any, exact: bool = False) -> StandIn:
    """In float64."""
    if x := _only_column(a := _tidied(a), axis, keepdims, where):
        return StandIn(_exact_sum(x) if exact else _column_sum(x))
    if where is not True:
        a = choose(where, a, a.dtype.type(0))
    if not set(a.node_array.long_axes) & set(axes_of(a, axis)):
        a = astype(a, FLOAT, copy=False)
    return reduced(a, axis, keepdims, _exact_sum if exact else _column_sum, np.add)


def _size(a: StandIn, axis: Any, keepdims: bool, where: Any) -> Any:
    """How many items each result is taken over."""
    if where is not True:
        mask = StandIn(elementwise(lambda x, kept: kept, a.value, lift(where).value))
        return _total(mask, axis, keepdims, True)
    shape = a.shape
    return reduce(lambda size, one: shape[one] * size, axes_of(a, axis), 1)


def _masked(a: StandIn, axis: Any, where: Any) -> tuple[StandIn, Any]:
    """On one dimension, a mask can pick the rows, which keeps them a sample."""
    is_mask_of_rows = where is not True and a.ndim == 1 == lift(where).ndim
    if is_mask_of_rows and axis != () and a.node_array.long_axes and a.fixed_shape is None:
        return a[where], True
    return a, where


def _only_column(a: StandIn, axis: Any, keepdims: bool, where: Any) -> Node | None:
    """In the usual case, that of one whole column, a rule can work on nodes, which is quicker."""
    value = a.value
    is_column = type(value) is NodeArray and len(value.lengths) == 1 and value.lengths[0]
    is_whole = where is True and not keepdims and axis in (None, 0, -1)
    return value.nodes.item() if is_column and is_whole else None  # type: ignore[union-attr]


def as_count(total: StandIn, dtype: Any) -> StandIn:
    """A float64 sum in its own type, unless that is an integer and the rows have weights."""
    is_weight = np.dtype(dtype).kind != "f" and not whole_rows()
    return total if is_weight else astype(total, dtype, copy=False)


def _by_parts(reduction: Any, z: StandIn, *args: Any, **options: Any) -> StandIn:
    halves = [StandIn(z.node_array.map(lambda x, k=k: parts(x)[k])) for k in (0, 1)]  # type: ignore[misc]
    return StandIn(elementwise(paired, *(reduction(x, *args, **options).value for x in halves)))


@rule(np.sum, method="sum")
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> StandIn:
    if initial is not None:
        total = sum_(a, axis, dtype, keepdims=keepdims, where=where)
        return total + astype(initial, total.dtype)
    if (a := asarray(a)).dtype.kind == "c" and dtype is None:
        return _by_parts(sum_, a, axis, keepdims=keepdims, where=where)
    a = numbers(a) if dtype is None else astype(numbers(a), dtype, copy=False)
    dtype = a.dtype if dtype or a.dtype.kind == "f" else np.zeros(1, a.dtype).sum().dtype
    a, where = _masked(_tidied(a), axis, where)
    exact = a.dtype.kind in "iu"
    if exact and not set(a.node_array.long_axes) & set(axes_of(a, axis)) and where is True:
        total = reduced(astype(a, dtype), axis, keepdims, graph().sum, np.add)
        return astype(total, dtype, copy=False)
    return as_count(_total(a, axis, keepdims, where, exact), dtype)


def float_type(a: StandIn, dtype: Any = None) -> np.dtype[Any]:
    """That of a mean."""
    found = np.dtype(unwrap(dtype) or (a.dtype if a.dtype.kind == "f" else FLOAT))
    return found if found.kind == "f" else refuse(f"it takes a mean in {found}")


@rule(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> StandIn:
    if (a := asarray(a)).dtype.kind == "c" and dtype is None:
        return _by_parts(mean, a, axis, keepdims=keepdims, where=where)
    a, where = _masked(numbers(a), axis, where)
    if x := _only_column(a, axis, keepdims, where):
        g = graph()
        return StandIn(g.cast(g.divide(_column_sum(x), x.length), float_type(a, dtype)))
    found = _total(a, axis, keepdims, where) / _size(a, axis, keepdims, where)
    return astype(found, float_type(a, dtype), copy=False)


def _variance(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = 0,
) -> tuple[StandIn, np.dtype[Any]]:
    a, where = _masked(numbers(a), axis, where)
    g, freedom = graph(), float(unwrap(ddof) + unwrap(correction))
    if column := _only_column(a, axis, keepdims, where):
        column, rows = g.cast(column, FLOAT), column.length
        gaps = g.subtract(column, g.divide(g.sum(column), rows))
        rows = g.apply(np.maximum, g.subtract(rows, freedom), 0) if freedom else rows
        return StandIn(g.divide(g.sum(g.multiply(gaps, gaps)), rows)), float_type(a, dtype)
    x, size = astype(a, FLOAT, copy=False), _size(a, axis, keepdims, where)
    deviations = x - mean(x, axis, keepdims=x.ndim > 1, where=where)
    if freedom:
        size = np.maximum(lift(size) - freedom, 0.0)
    return _total(deviations * deviations, axis, keepdims, where) / size, float_type(a, dtype)


@rule(np.var, method="var")
def var(*args: Any, **options: Any) -> StandIn:
    return astype(*_variance(*args, **options), copy=False)


@rule(np.std, method="std")
def std(*args: Any, **options: Any) -> StandIn:
    variance, dtype = _variance(*args, **options)
    g = graph()
    return StandIn(variance.node_array.map(lambda x: g.cast(g.apply(np.sqrt, x), dtype)))


def _extreme(
    pair: np.ufunc,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> StandIn:
    g, a = graph(), numbers(a)
    if initial is not None:
        initial = astype(initial, a.dtype)
        a = a if where is True else choose(where, a, initial)

    def column(x: Node) -> Node:
        assert x.length
        if initial is None or x.dtype.kind != "f":
            require_rows(x.length)
        return g.min(x) if pair is np.minimum else g.max(x)

    x = _only_column(a, axis, keepdims, True)
    found = StandIn(column(x)) if x else reduced(a, axis, keepdims, column, pair)
    return found if initial is None else pair(found, initial)


min_ = rule(np.min, np.amin, method="min")(partial(_extreme, np.minimum))
max_ = rule(np.max, np.amax, method="max")(partial(_extreme, np.maximum))


@rule(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> StandIn:
    return max_(a, axis, keepdims=keepdims) - min_(a, axis, keepdims=keepdims)


@rule(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    found = sum_(astype(asarray(a), BOOL, copy=False), axis, keepdims=keepdims)
    is_python_int = not hasattr(np.count_nonzero([1]), "dtype") and axis is None and not keepdims
    return count(graph().cast(found.node, FLOAT)) if is_python_int else found


def _are_few(a: StandIn) -> bool:
    """Whether it is a few numbers that depend on parameters, as tests of their bounds are."""
    shape = a.fixed_shape
    return shape is not None and 0 < math.prod(shape) <= SHORT and not a.node_array.long_axes


@rule(np.any, method="any")
def any_(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> StandIn:
    if where is True and _are_few(asarray(a)):
        return reduced(asarray(a, BOOL), axis, keepdims, graph().max, np.logical_or)
    return _total(astype(asarray(a), BOOL, copy=False), axis, keepdims, where) > 0


@rule(np.all, method="all")
def all_(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> StandIn:
    if where is True and _are_few(asarray(a)):
        return reduced(asarray(a, BOOL), axis, keepdims, graph().min, np.logical_and)
    return _total(np.logical_not(asarray(a)), axis, keepdims, where) == 0  # type: ignore[arg-type]


def _past_nan(reduction: Any) -> Any:
    def recorder(a: Any, *args: Any, where: Any = True, **options: Any) -> StandIn:
        a = numbers(a)
        if any(map(may_be_nan, a.node_array.nodes.flat)):
            where = (a == a) if where is True else (a == a) & where
        found = reduction(a, *args, where=where, **options)
        ddof = options.get("ddof") or options.get("correction")
        if reduction in (var, std) and ddof:  # too few items give NaN, where `np.var` is infinite
            axis, keepdims = (*args, options.get("axis"))[0], options.get("keepdims", False)
            a, where = _masked(a, axis, where)
            return choose(lift(_size(a, axis, keepdims, where)) > ddof, found, np.nan)
        return found

    return recorder


def _extreme_past_nan(pair: np.ufunc, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not any(map(may_be_nan, (a := numbers(a)).node_array.nodes.flat)):
        return _extreme(pair, a, axis, keepdims=keepdims)
    filled = choose(a == a, a, np.inf if pair is np.minimum else -np.inf)
    found = _extreme(pair, filled, axis, keepdims=keepdims)
    return choose(any_(a == a, axis, keepdims=keepdims), found, np.nan)


for _function, _reduction in {np.nansum: sum_, np.nanmean: mean, np.nanvar: var}.items():
    rule(_function)(_past_nan(_reduction))
rule(np.nanstd)(_past_nan(std))
rule(np.nanmin)(partial(_extreme_past_nan, np.minimum))
rule(np.nanmax)(partial(_extreme_past_nan, np.maximum))
