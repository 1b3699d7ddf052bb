"""Quick ways to record what loops do most: arithmetic on numbers, and reading and writing items.

They take the place of methods of `StandIn`, and leave every other case to those.
"""

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph, result_type
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import NAMED_RULES, RULES
from bootmix._graph.recorder.catalogue import code_of, item_of
from bootmix._graph.recorder.drafts import Draft
from bootmix._graph.recorder.node_arrays import NodeArray, fixed_shape
from bootmix._graph.recorder.recording import current, graph
from bootmix._graph.recorder.stand_in import StandIn

POSITIONS = {int, np.intp}


def double(g: Graph, x: Any) -> Node | None:
    """The node of a number that acts as a float64 beside one. None for anything else."""
    kind = type(x)
    if kind is StandIn:
        return x._number if x.kind is np.generic or x.kind is float else None
    if kind is float or kind is np.float64 or (kind is int and -(2**53) < x < 2**53):
        return g.constant(x)
    return None


def _quick_operator(name: str, ufunc: np.ufunc, reflected: bool) -> Any:
    """Most operations in a loop are on float64 numbers, which need no rule."""
    general, op = getattr(StandIn, name), ops.of_ufunc(ufunc)
    dtype = result_type(ufunc, FLOAT, FLOAT)

    def method(self: StandIn, other: Any) -> Any:
        a, kind = self._number, self.kind
        if a is None or not (kind is np.generic or kind is float):
            return general(self, other)
        if (b := double(g := current.get().graph, other)) is None:
            return general(self, other)
        if reflected:
            a, b = b, a
        if kind is float:
            if type(other) is np.float64 or (type(other) is StandIn and other.kind is np.generic):
                kind = np.generic
            elif dtype is BOOL or (op is ops.DIVIDE and not b.value):  # where Python differs
                return general(self, other)
        return StandIn(g.multiply(a, b) if op is ops.MULTIPLY else g.node(op, (a, b), dtype), kind)

    return method


for _name, _ufunc in {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
}.items():
    for _method in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(StandIn, _method, _quick_operator(_method, _ufunc, _method[2] == "r"))
for _name, _ufunc in {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}.items():
    setattr(StandIn, f"__{_name}__", _quick_operator(f"__{_name}__", _ufunc, False))


@cache
def _is_on_doubles(ufunc: np.ufunc) -> bool:
    """Whether it has a loop for float64, and no rule of its own."""
    is_plain = ufunc not in RULES and ufunc.__name__ not in NAMED_RULES and ufunc is not np.power
    return is_plain and not ufunc.signature and f"{'d' * ufunc.nin}->d" in ufunc.types


def of_numbers(ufunc: np.ufunc, inputs: Sequence[Any]) -> StandIn | None:
    """The quick way to record a ufunc of float64 numbers that depend on parameters."""
    recording = current.get()
    if not (recording.of_parameters and len(inputs) == ufunc.nin and _is_on_doubles(ufunc)):
        return None
    if not any(type(x) is StandIn and x._number for x in inputs):
        return None
    g = recording.graph
    nodes: Any = [double(g, x) for x in inputs]
    return None if None in nodes else StandIn(g.apply(ufunc, *nodes))


def _array_ufunc(x: StandIn, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    found = of_numbers(ufunc, inputs) if method == "__call__" and not options else None
    return _any_ufunc(x, ufunc, method, *inputs, **options) if found is None else found


def _is_item(key: Any, ndim: int) -> bool:
    if type(key) is tuple:
        return len(key) == ndim and set(map(type, key)) <= POSITIONS
    return ndim == 1 and type(key) in POSITIONS


def _getitem(x: StandIn, key: Any) -> Any:
    if type(held := x._current()) is Node or not _is_item(key, held.ndim):
        return RULES[operator.getitem](x, key)
    if type(held) is Draft:
        return StandIn(item_of(graph(), held.codes.item(key)))
    if type(held) is not NodeArray:
        return held[key] if held.dtype.kind in "biuf" else RULES[operator.getitem](x, key)
    if not any(held.lengths):
        return StandIn(held.nodes[key])
    shape = fixed_shape(held) if type(key) is not tuple else None
    if shape and (column := held.nodes.item()).op is not ops.SORT:  # which its rule does better
        return StandIn(graph().take(column, range(shape[0])[key]))
    return RULES[operator.getitem](x, key)


def _setitem(x: StandIn, key: Any, value: Any) -> None:
    is_item = type(held := x._value) is Draft and held.dtype is FLOAT and _is_item(key, held.ndim)
    if is_item and (number := double(g := graph(), value)):
        held.write(key, code_of(g, number))
    else:
        RULES[operator.setitem](x, key, value)


_any_ufunc = StandIn.__array_ufunc__
for _name, _shortcut in {
    "array_ufunc": _array_ufunc,
    "getitem": _getitem,
    "setitem": _setitem,
}.items():
    setattr(StandIn, f"__{_name}__", _shortcut)
