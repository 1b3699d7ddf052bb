"""Weighted averages, products, and the methods of ufuncs."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from bootmix._graph.graph import BOOL, FLOAT, is_picked
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.primitives import ON_TRUTH_VALUES
from bootmix._graph.recorder.calls import RULES, is_computed, rule, unwrap
from bootmix._graph.recorder.recording import graph, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype, choose
from bootmix._graph.rules.arrays.axes import last, require_all, unlabelled, with_method
from bootmix._graph.rules.arrays.creation import (
    along_axis,
    asarray,
    columns,
    expand_dims,
    ravel,
    whole,
)
from bootmix._graph.rules.arrays.keys import positions
from bootmix._graph.rules.arrays.reductions import axes_of, mean, numbers, reduced, sum_
from bootmix._graph.rules.numpy.cumulative import accumulate
from bootmix._graph.rules.scipy.sums import logsumexp

LARGEST_LOG = 700  # of a float64, and of its reciprocal


def weights_for(a: StandIn, weights: Any, axis: Any) -> StandIn:
    """With as many axes as `a`. They have its shape, or else its size along the one axis."""
    g, weights, axes = graph(), numbers(weights), tuple(range(a.ndim))
    if weights.ndim != a.ndim:
        axes = (normalize_axis_index(axis, a.ndim),)
    elif axis is not None and a.ndim > 1 and len(axes_of(a, axis)) == a.ndim:
        axes = tuple(sorted(axes_of(a, axis)))
    for one, size in zip(axes, weights.shape, strict=True):
        sizes = whole(size), whole(a.shape[one])
        if sizes[0] is not sizes[1]:
            require(g.apply(np.equal, *sizes), "the weights do not fit the values")
    others = tuple(one for one in range(a.ndim) if one not in axes)
    return expand_dims(weights, others) if others else weights


@rule(np.average)
def _average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = numbers(a)
    if weights is None:
        found = mean(a, axis, keepdims=keepdims)
        total = astype(a.size / found.size, found.dtype) if returned else None
    else:
        weights = weights_for(a, weights, axis)
        dtype = np.result_type(a.dtype, weights.dtype, a.dtype if a.dtype.kind == "f" else FLOAT)
        a, weights = (astype(one, dtype, copy=False) for one in (a, weights))
        total = sum_(weights, axis, keepdims=keepdims)
        require_all(total != 0, "the weights sum to zero")
        found = sum_(a * weights, axis, keepdims=keepdims) / total
    return (found, total * np.ones_like(found) if found.ndim else total) if returned else found


def _product(x: Node) -> Node:
    g = graph()
    if x.dtype == FLOAT and is_picked(x):
        logs = g.apply(np.log, x)
        if np.abs(value_of(logs.inputs[0])).sum() < LARGEST_LOG / 2:  # so all are positive
            # Then no partial product can overflow, in whatever order the rows come.
            size = g.sum(g.apply(np.absolute, logs))
            require(g.apply(np.less, size, LARGEST_LOG), "a product may overflow")
            return g.apply(np.exp, g.sum(logs))
    if x.dtype.kind == "f" and x.dtype != FLOAT:
        refuse(f"it takes a long product in {x.dtype}")
    return last(g.accumulate(np.multiply, g.concatenate([g.constant(1, x.dtype), x])))


@with_method(np.prod)
def prod(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> StandIn:
    a = numbers(a)
    a = astype(a, np.multiply.reduce(np.ones(1, a.dtype), dtype=unwrap(dtype)).dtype, copy=False)
    a = a if where is True else choose(where, a, a.dtype.type(1))
    return reduced(a, axis, keepdims, _product, np.multiply)


@rule(np.nanprod)
def _nanprod(a: Any, *args: Any, **options: Any) -> StandIn:
    a = numbers(a)
    return prod(choose(a == a, a, a.dtype.type(1)), *args, **options)


REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


@rule(np.ufunc.reduce)
def _reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, **options: Any) -> StandIn:
    a = unlabelled(array)
    if options.get("dtype", 0) is None:
        del options["dtype"]
    if ufunc is np.logaddexp and options.keys() <= {"keepdims"}:
        return logsumexp(a, axis, **options)
    if a.dtype == BOOL:
        ufunc = ON_TRUTH_VALUES.get(ufunc, ufunc) if ufunc not in REDUCTIONS else ufunc
    if ufunc not in REDUCTIONS:
        refuse(f"it reduces by `{ufunc.__name__}`")
    return RULES[REDUCTIONS[ufunc]](a, axis, **options)


@rule(np.ufunc.accumulate)
def _accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> StandIn:
    return accumulate(ufunc, unlabelled(array), axis, dtype)


@rule(np.ufunc.at)
def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    if ufunc not in (np.add, np.subtract) or type(a) is not StandIn:
        refuse("it is not a sum into an array of its own")
    if shape := a.fixed_shape:  # any key then gives positions among its items
        indices = lift(np.arange(a.size).reshape(shape))[indices]
    elif a.ndim != 1 or isinstance(indices, tuple):
        refuse("it adds along several axes")
    g, index = graph(), asarray(indices)
    if a.dtype != FLOAT or index.dtype.kind not in "iu":
        refuse("it does not add into an array of float64 by positions")
    values = np.broadcast_to(astype(numbers(b), FLOAT), index.shape)
    codes, weights = columns(ravel(index), ravel(values))
    size = whole(a.size)
    sums = StandIn(g.bincount(positions(codes, size), weights, size))
    a[...] = ufunc(a, sums.reshape(shape) if shape else sums)


@rule(np.ufunc.reduceat)
def _reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0) -> StandIn:
    g, a = graph(), unlabelled(array)
    if ufunc is not np.add or a.dtype != FLOAT or is_computed(indices):
        refuse("it is not a sum of float64 between known positions")
    starts, n = np.asarray(unwrap(indices)), int(a.shape[axis])
    if starts.dtype.kind != "i" or starts.min() < 0 or starts.max() >= n:
        refuse("an index is out of range")
    sizes = np.maximum(np.diff(starts, append=n), 1)  # an empty range gives its first item
    codes = np.repeat(np.arange(len(starts)), sizes)
    rows = np.arange(len(codes)) + (starts - sizes.cumsum() + sizes)[codes]
    groups, picks = g.column(codes), g.column(rows)
    return along_axis(a, axis, lambda x: g.bincount(groups, g.take(x, picks), len(starts)))


@rule(np.ufunc.outer)
def _outer(ufunc: np.ufunc, a: Any, b: Any, /) -> StandIn:
    a, b = unlabelled(a), unlabelled(b)
    return ufunc(a[(..., *[None] * b.ndim)], b)
