"""Operators, ufuncs and conversions of type, which follow NumPy's rules or else Python's."""

import operator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, INTEGER, Graph, is_number
from bootmix._graph.nodes import Node
from bootmix._graph.primitives import LARGEST_WHOLE
from bootmix._graph.recorder.calls import (
    RULES,
    WRAPPERS,
    Wrapper,
    call,
    is_computed,
    is_wrapper,
    rule,
    rule_for,
    unwrap,
)
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, Value, elementwise, of_nodes
from bootmix._graph.recorder.recording import current, graph, refuse, require
from bootmix._graph.recorder.shortcuts import double
from bootmix._graph.recorder.stand_in import PYTHON_NUMBERS, StandIn, lift
from bootmix._graph.rules.arrays.complex_parts import COMPLEX, parts

WRAPPERS["numpy.ndarray"] = WRAPPERS["numpy.memmap"] = lambda x: StandIn(np.asarray(x), np.ndarray)

COMPARISONS = {np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal}
ARITHMETIC: dict[np.ufunc, Any] = {np.add: Graph.add, np.subtract: Graph.subtract}
ARITHMETIC |= {np.multiply: Graph.multiply, np.divide: Graph.divide}
_NAMES = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder
    pow:power matmul:matmul lshift:left_shift rshift:right_shift and:bitwise_and or:bitwise_or
    xor:bitwise_xor lt:less le:less_equal eq:equal ne:not_equal gt:greater ge:greater_equal
    neg:negative pos:positive abs:absolute invert:invert"""
UFUNCS, IN_PLACE = {}, {}
for _name, _ufunc in (pair.split(":") for pair in _NAMES.split()):
    UFUNCS[getattr(operator, f"__{_name}__")] = getattr(np, _ufunc)
    if hasattr(operator, f"__i{_name}__"):
        IN_PLACE[getattr(operator, f"__i{_name}__")] = getattr(operator, f"__{_name}__")


def converted(value: Value, dtype: np.dtype[Any]) -> Value:
    if value.dtype == dtype:
        return value
    if not isinstance(value, NodeArray):
        return value.astype(dtype)
    return value.map(lambda node: graph().cast(node, dtype))


def _require_within(node: Node, low: float, high: float) -> None:
    g = graph()
    if high < 2**32 or node.op not in (ops.INPUT, ops.SUM):  # a count of rows fits
        fits = g.apply(np.less_equal, low, node), g.apply(np.less_equal, node, high)
        require(g.multiply(*fits), "an integer is too large")


def as_type(x: StandIn, dtype: np.dtype[Any]) -> Value:
    """As an operand of that type. NumPy refuses a Python int that the type cannot hold."""
    if x.kind is int and dtype.kind in "iu":
        if not is_computed(x):
            return np.array(x.value.item(), dtype)  # type: ignore[union-attr]
        limits = np.iinfo(dtype)
        _require_within(x.node, max(limits.min, -LARGEST_WHOLE), min(limits.max, LARGEST_WHOLE))
    return converted(x.value, dtype)


def array_value(x: StandIn) -> Value:
    """Its value in the type that `np.asarray` would give it."""
    return as_type(x, INTEGER) if x.kind is int else x.value


def common_type(*operands: StandIn) -> np.dtype[Any]:
    """Python's numbers take the type of the NumPy values that they meet."""
    return np.result_type(*(x.kind(1) if x.kind in PYTHON_NUMBERS else x.dtype for x in operands))


@lru_cache(maxsize=1024)
def _loop_types(ufunc: np.ufunc, *types: Any) -> tuple[np.dtype[Any], ...]:
    if ufunc in COMPARISONS and int in types:  # which compare values, even if they do not fit
        types = tuple(INTEGER if one is int else one for one in types)
        if any(getattr(one, "kind", "f") == "f" for one in types):
            types = tuple(float if one is INTEGER else one for one in types)
    return ufunc.resolve_dtypes((*types, None))


def _ufunc_node(ufunc: np.ufunc, *nodes: Node) -> Node:
    g = graph()
    if ufunc in ARITHMETIC:
        return ARITHMETIC[ufunc](g, *nodes)
    if ufunc is np.absolute and nodes[0].dtype.kind == "c":
        return g.apply(np.hypot, *parts(nodes[0]))
    if ufunc is np.power:
        base, exponent = nodes
        if base.dtype.kind != "b" and np.can_cast(exponent.dtype, base.dtype):
            if is_number(exponent, 2):
                return g.multiply(base, base)
            if is_number(exponent, 0.5) and base.length:
                return g.apply(np.sqrt, base)
        if base.dtype.kind in "biu" and exponent.dtype.kind == "i":
            least = g.min(exponent) if exponent.length else exponent
            require(g.apply(np.less_equal, 0, least), "an integer has a negative power")
    return g.apply(ufunc, *nodes)


@rule(np.ufunc)
def apply_ufunc(
    ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None
) -> Any:
    if ufunc.signature or ufunc.nout > 1:
        refuse(f"it calls `{ufunc.__name__}`, which does not compile")
    inputs, (out,) = inputs[: ufunc.nin], inputs[ufunc.nin :] or (out,)
    if any(isinstance(x, Wrapper) and x._outranks_arrays for x in inputs):
        first: Any = next(x for x in inputs if isinstance(x, Wrapper) and x._outranks_arrays)
        options = {"out": out} if out is not None else {}
        options |= {"where": where} if where is not True else {}
        return first.__array_ufunc__(ufunc, "__call__", *inputs, **options, dtype=dtype)
    operands = list(map(lift, inputs))
    if dtype is not None:
        # It is the type of the result, which need not be that of the operands.
        given = [x.kind if x.kind in (int, float) else x.dtype for x in operands]
        signature = (*[None] * ufunc.nin, np.dtype(unwrap(dtype)))
        types = ufunc.resolve_dtypes((*given, None), signature=signature)
        values = [as_type(x, one) for x, one in zip(operands, types, strict=False)]
    elif any(x.kind in (int, float) for x in operands):
        types = _loop_types(
            ufunc, *[x.kind if x.kind in (int, float) else x.dtype for x in operands]
        )
        values = [
            as_type(x, one) if x.kind in (int, float) else x.value
            for x, one in zip(operands, types, strict=False)
        ]
    else:
        values = [x.value for x in operands]
    result = StandIn(elementwise(partial(_ufunc_node, ufunc), *values))
    (target,) = out if isinstance(out, tuple) else (out,)
    if target is None:
        if where is not True:
            refuse("it passes `where` without `out`, which leaves some items undefined")
        return result
    if type(target) is not StandIn:
        refuse("it stores computed values in an array that is not followed")
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        refuse(f"it stores values of type {result.dtype} in an array of {target.dtype}")
    target[...] = result if where is True else choose(where, result.astype(target.dtype), target)
    return target


@rule(operator)
def apply_operator(function: Any, *operands: Any) -> Any:
    first = operands[0]
    if function in IN_PLACE:
        function = IN_PLACE[function]
        if first.kind is np.ndarray:
            other = lift(operands[1]) if isinstance(operands[1], Wrapper) else operands[1]
            return call(UFUNCS[function], (first, other), {"out": (first,)})
    kinds = [x.kind if type(x) is StandIn else type(x) for x in operands]
    if function is not operator.matmul:
        ufunc = UFUNCS[function]
        if nodes := _doubles(operands, kinds):
            return StandIn(_ufunc_node(ufunc, *nodes))
        if rows := _short_doubles(operands):
            nodes = [_ufunc_node(ufunc, *row) for row in rows]
            return StandIn(of_nodes(nodes, [len(nodes)], [None]))
    if all(kind in PYTHON_NUMBERS for kind in kinds):
        return _python_operator(function, list(map(lift, operands)))
    if any(isinstance(x, Wrapper) and x._outranks_arrays for x in operands):
        return NotImplemented
    if not is_computed(operands):
        return call(function, operands, {})
    if (
        function in (operator.matmul, operator.mul)
        and (found := _by_method(function, *operands)) is not None
    ):
        return found
    is_sequence = [kind in (list, tuple, str) for kind in kinds]
    if any(is_sequence) and (ufunc := UFUNCS[function]) and np.ndarray not in kinds:
        if ufunc is not np.multiply and kinds[is_sequence[0]] is np.generic:
            return apply_ufunc(ufunc, *operands)
        if ufunc is not np.multiply:
            refuse("it combines a computed Python number with a sequence")
        return operator.index(operands[is_sequence[0]]) * operands[is_sequence[1]]
    if function is operator.matmul:
        return call(np.matmul, operands, {})
    return apply_ufunc(UFUNCS[function], *operands)


def _by_method(function: Any, left: Any, right: Any) -> Any:
    """The result, if an operand is a library's object whose own method for this has a rule."""
    for thing, other, prefix in [(left, right, ""), (right, left, "r")]:
        if type(thing) is not StandIn and is_wrapper(thing) and not is_computed(thing):
            method = getattr(unwrap(thing), f"__{prefix}{function.__name__}__", None)
            if method and rule_for(method):
                return call(method, (other,), {})
    return None


def _doubles(operands: tuple[Any, ...], kinds: list[type]) -> list[Node] | None:
    """The usual operands, which need no conversion: float64 numbers, and columns of one length."""
    nodes, length, is_numpy = [], None, False
    for x, kind in zip(operands, kinds, strict=True):
        if type(x) is not StandIn:
            if (
                kind is not float
                and kind is not np.float64
                and not (kind is int and abs(x) < 2**53)
            ):
                return None
            nodes.append(graph().constant(x))
            continue
        if x._number and kind is np.generic:
            nodes.append(x._number)
            is_numpy = True
            continue
        value = x.value
        if type(value) is not NodeArray or value.dtype is not FLOAT or len(value.lengths) > 1:
            return None
        if (
            value.lengths
            and not (length := length or value.lengths[0]) is value.lengths[0] is not None
        ):
            return None
        nodes.append(value.nodes.item())
        is_numpy = is_numpy or kind not in PYTHON_NUMBERS
    return nodes if is_numpy else None


def _short_doubles(operands: tuple[Any, ...]) -> list[tuple[Node, ...]] | None:
    """The operands for each item, if they are float64 numbers and short vectors, as a state is."""
    g, lists, size = graph(), [], 0
    for x in operands:
        if number := double(g, x):
            lists.append([number] * SHORT)
            continue
        if type(x) is not StandIn or x.ndim != 1 or x.dtype is not FLOAT:
            return None
        if type(value := x.value) is not NodeArray or value.lengths[0]:
            return None
        if not (size := size or value.nodes.size) == value.nodes.size <= SHORT:
            return None
        lists.append(value.nodes.tolist())
    return list(zip(*lists, strict=False)) if size else None


def _python_operator(function: Any, operands: list[StandIn]) -> StandIn:
    """Where Python would raise an error or give a complex number, the point is left to it."""
    g, ufunc = graph(), UFUNCS[function]
    kind = type(function(*(x.kind(1) for x in operands)))
    if kind is bool and ufunc not in COMPARISONS:
        return python_number(g.apply(ufunc, *(x.node for x in operands)), bool)
    nodes = [g.cast(x.node, FLOAT) for x in operands]
    if kind is int and ufunc is np.add:
        return StandIn(g.plus(*nodes), int)
    if kind is int and ufunc is np.subtract and nodes[1].constant:
        return StandIn(g.plus(nodes[0], -nodes[1].value), int)
    is_size = nodes[-1].op is ops.INPUT and operands[-1].kind is int  # of a sample, so not zero
    if ufunc in (np.divide, np.floor_divide, np.remainder) and not is_size:
        require(g.apply(np.not_equal, nodes[1], 0), "it divides a Python number by zero")
    if kind is int and ufunc is np.power:
        if nodes[1].constant and nodes[1].value < 0:
            kind = float
        else:
            require(g.apply(np.less_equal, 0, nodes[1]), "an integer has a negative power")
    is_bitwise = "d" * ufunc.nin not in "".join(ufunc.types)
    if kind is int and (is_bitwise or ufunc in (np.floor_divide, np.remainder)):
        for node in nodes:
            _require_within(node, -LARGEST_WHOLE, LARGEST_WHOLE)
        if ufunc is np.left_shift:
            refuse("it shifts the bits of a computed integer")
    if is_bitwise:
        return StandIn(g.cast(g.apply(ufunc, *(g.cast(x, INTEGER) for x in nodes)), FLOAT), int)
    result = _ufunc_node(ufunc, *nodes)
    if ufunc is np.power:
        require(g.apply(np.isfinite, result), "a power of a Python number is not finite")
    return python_number(result, kind)


def python_number(node: Node, kind: type) -> StandIn:
    current.get().has_python_truths |= kind is bool
    return StandIn(graph().cast(node, BOOL if kind is bool else FLOAT), kind)


def choose(condition: Any, a: Any, b: Any) -> StandIn:
    """`np.where`, but a number stays a number."""
    a, b = lift(a), lift(b)
    dtype = common_type(a, b)
    values = lift(condition).value, as_type(a, dtype), as_type(b, dtype)
    return StandIn(elementwise(graph().where, *values))


@rule(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return RULES[np.nonzero](condition)
    return StandIn(choose(condition, *choices).value, np.ndarray)


@rule(np.astype, method="astype")
def astype(x: Any, dtype: Any, *, copy: bool = True) -> StandIn:
    x, dtype = lift(x), np.dtype(unwrap(dtype))
    if dtype == x.dtype and not copy:
        return x
    if dtype.kind not in "biufO" and not (dtype == COMPLEX and current.get().of_parameters):
        refuse(f"it converts computed values to {dtype.name}")
    value = as_type(x, dtype) if x.kind is int else converted(x.value, dtype)
    return StandIn(value.copy() if value is x.value and not is_computed(x) else value)


for _type in {np.dtype(code).type for code in "?bhilqBHILQfd"}:
    rule(_type)(partial(astype, dtype=_type))
