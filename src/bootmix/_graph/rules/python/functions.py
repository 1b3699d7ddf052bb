"""Python's built-in functions and its `math` module."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import (
    METHODS,
    Wrapper,
    is_computed,
    is_wrapper,
    rule,
    unwrap,
)
from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.recording import current, graph, require
from bootmix._graph.recorder.shortcuts import double
from bootmix._graph.recorder.stand_in import PYTHON_NUMBERS, StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose, common_type, python_number
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix._graph.rules.linear_algebra.dominant import Spectrum
from bootmix._graph.rules.numpy.unordered import in_any_order
from bootmix._graph.rules.python.counters import sum_over_counter


def _is_number(x: Any) -> bool:
    return type(x) is StandIn and is_computed(x)


def _number(x: Any) -> Node:
    """The one item of a number or of an array."""
    return shortened(
        numbers(x).node_array if lift(x).kind is not int else lift(x).node_array
    ).nodes.item()


def _finite(node: Node, name: str) -> Node:
    require(graph().apply(np.isfinite, node), f"`{name}` meets a value that is not finite")
    return node


def _rounded(ufunc: np.ufunc, x: Any) -> StandIn:
    g, x = graph(), lift(x)
    node = g.cast(_number(x), FLOAT)
    if x.kind is int or x.dtype.kind != "f":
        return StandIn(node, int)
    return StandIn(g.add(g.apply(ufunc, _finite(node, "int")), 0), int)  # adding 0 mends -0.0


rule(float)(lambda x=0: python_number(_number(x), float) if _is_number(x) else float(unwrap(x)))
rule(int)(lambda *x: _rounded(np.trunc, *x) if x and _is_number(x[0]) else int(*unwrap(x)))
rule(bool)(lambda x=False: python_number(_number(x), bool) if _is_number(x) else bool(x))
METHODS["item"] = lambda x: python_number(_number(x), type(x._example().item()))


@rule(round)
def _round(x: StandIn, digits: Any = None) -> Any:
    if digits is None:
        return _rounded(np.rint, x)
    if x.kind is float:  # Python rounds the exact decimal value, where NumPy scales it first
        scaled = x * 10.0**digits
        require((abs(abs(scaled - np.rint(scaled)) - 0.5) > 1e-6).node, "it rounds a tie")
        return python_number(lift(np.round(x, digits)).node, float)
    return np.round(x, digits)


@rule(len)
def _len(x: Any) -> Any:
    return x.shape[0] if is_wrapper(x) and is_computed(x) else len(x)


def _example(thing: Any) -> Any:
    return type(thing)._example(thing) if is_wrapper(thing) else thing


rule(isinstance)(lambda x, kinds: isinstance(_example(x), unwrap(kinds)))
rule(hasattr)(lambda x, name: hasattr(_example(x), name))
rule(np.isscalar)(lambda x: np.isscalar(_example(x)))


@rule(getattr)
def _getattr(x: Any, name: str, *default: Any) -> Any:
    return getattr(x, name) if hasattr(_example(x), name) else getattr(_example(x), name, *default)


def _is_column(x: Any) -> bool:
    return isinstance(x, Wrapper) and is_computed(x) and lift(x).ndim == 1


@rule(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    if (total := sum_over_counter(items := in_any_order(items), start)) is not None:
        return total
    if _is_column(items) and (x := lift(items)).dtype.char in "?dl":
        return start + x.sum()
    return sum(items, start)


def _better(function: Callable[..., Any], best: Node, x: Node) -> Node:
    g = graph()
    return g.where(g.apply(np.less if function is min else np.greater, x, best), x, best)


def _extreme(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A later item wins only if it is beyond the best so far, so a NaN is not passed on."""
    if function is max and not options and len(args) == 1 and isinstance(args[0], Spectrum):
        return args[0].max()
    args = args if options or args[1:] else tuple(map(in_any_order, args))
    if (
        not options
        and len(args) == 1
        and _is_column(args[0])
        and lift(args[0]).node_array.long_axes
    ):
        x = lift(args[0])
        if may_be_nan(x.node):
            require((x == x).all().node, f"`{function.__name__}` meets NaN")
        return x.min() if function is min else x.max()
    items = list(args[0]) if len(args) == 1 else list(args)
    if options or not is_computed(items) or any(isinstance(x, tuple | list) for x in items):
        return function(items, **options)
    g = graph()
    if all(doubles := [double(g, x) for x in items]) and any(
        type(x) is StandIn and x.kind is np.generic for x in items
    ):
        return StandIn(reduce(partial(_better, function), doubles))  # type: ignore[arg-type]
    operands = list(map(lift, items))
    dtype, kinds = common_type(*operands), {x.kind for x in operands}
    # The result keeps the winner's type, so without a guard they must all act as one type.
    are_wide = all(x.dtype in (FLOAT, np.int64) for x in operands)
    if not (len({(x.kind, x.dtype) for x in operands}) == 1 or are_wide):
        return function(items)
    best = operands[0]
    for x in operands[1:]:
        best = choose(x < best if function is min else x > best, x, best)
    if kinds.isdisjoint(PYTHON_NUMBERS):
        return best
    return (
        python_number(best.node, {"b": bool, "f": float}.get(dtype.kind, int))
        if (kinds <= set(PYTHON_NUMBERS))
        else best
    )


rule(min)(partial(_extreme, min))
rule(max)(partial(_extreme, max))


def _truth(function: Callable[..., Any], items: Any) -> Any:
    """A list of tests has been worked out already, so one truth value can stand for them all."""
    is_list = type(items) in (list, tuple) and current.get().of_parameters and is_computed(items)
    if is_list and all(type(x) in (StandIn, bool, np.bool_) and not lift(x).ndim for x in items):
        items = lift(items)
    if not _is_column(items):
        return function(items)
    return python_number(getattr(lift(items), function.__name__)().node, bool)


rule(any)(partial(_truth, any))
rule(all)(partial(_truth, all))


def _math(name: str, ufunc: np.ufunc, *args: Any) -> StandIn:
    """Where `math` would raise an error, NumPy gives NaN or infinity."""
    g = graph()
    node = g.apply(ufunc, *(g.cast(_number(x), FLOAT) for x in args))
    if node.dtype != FLOAT:
        return python_number(node, bool)
    return python_number(_finite(node, f"math.{name}"), float)


_SAME = "sqrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs hypot copysign cbrt"
_OTHER = {"pow": "power", "fmod": "fmod", "atan2": "arctan2"}
_OTHER |= {name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")}
for _name in [*_SAME.split(), *_OTHER, "degrees", "radians", "isnan", "isinf", "isfinite"]:
    rule(getattr(math, _name))(partial(_math, _name, getattr(np, _OTHER.get(_name, _name))))
for _name in ("floor", "ceil", "trunc"):
    rule(getattr(math, _name))(partial(_rounded, getattr(np, _name)))


def _special(name: str, x: Any) -> StandIn:
    from scipy import special

    return _math(name, getattr(special, "gammaln" if name == "lgamma" else name), x)


for _name in ("gamma", "lgamma", "erf", "erfc"):
    rule(getattr(math, _name))(partial(_special, _name))


@rule(math.log)
def _log(x: Any, *base: Any) -> Any:
    return _math("log", np.log, x) / math.log(*base) if base else _math("log", np.log, x)


@rule(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    return reduce(operator.mul, items, start)


@rule(math.fsum)
def _fsum(items: Any, /) -> StandIn:
    return python_number(_finite(numbers(items).astype(FLOAT).sum().node, "math.fsum"), float)
