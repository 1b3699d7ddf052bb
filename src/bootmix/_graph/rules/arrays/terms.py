"""Nodes with operators, so that a long formula reads plainly and is still quick to record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.node_arrays import of_nodes, resized
from bootmix._graph.recorder.recording import graph, require
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.values import may_be_nan


def node_of(x: Any) -> Node:
    return x.node if type(x) is Term else graph().constant(x)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Any:
    def method(self: "Term", other: Any) -> "Term":
        nodes = self.node, node_of(other)
        return Term(graph().apply(ufunc, *(nodes[::-1] if reflected else nodes)))

    return method


class Term:
    """A number or a column. Unlike a stand-in, it takes any plain number for a float64."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __lt__, __gt__ = _operator(np.less), _operator(np.less, True)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.less_equal, True)
    __and__, __or__ = _operator(np.logical_and), _operator(np.logical_or)
    equals = _operator(np.equal)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> "Term":
        return Term(graph().apply(ufunc, *map(node_of, inputs)))

    def __neg__(self) -> Any:
        return Term(graph().apply(np.negative, self.node))

    def __abs__(self) -> Any:
        return Term(graph().apply(np.absolute, self.node))

    def __invert__(self) -> Any:
        return Term(graph().apply(np.logical_not, self.node))

    def __pow__(self, exponent: int) -> Any:
        """By multiplying, so that it stays a polynomial. The exponent is positive."""
        if exponent == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __bool__(self) -> bool:
        raise TypeError("A term has no truth value.")

    def astype(self, dtype: np.dtype[Any] = FLOAT) -> Any:
        return Term(graph().cast(self.node, dtype))

    @property
    def size(self) -> Any:
        assert self.node.length
        return Term(self.node.length)

    def sum(self) -> Any:
        if self.node.op is ops.FULL:
            return Term(self.node.inputs[0]).astype() * self.size
        return Term(graph().sum(self.node))

    def mean(self) -> Any:
        return self.astype().sum() / self.size

    def max(self) -> Any:
        return Term(graph().max(self.node))


def where(condition: Any, a: Any, b: Any) -> Any:
    return Term(graph().where(condition.node, node_of(a), node_of(b)))


def clipped(x: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(x, low), high)


def expect(truth: Any, reason: str) -> None:
    """`require` it of a number, or of every row of a column."""
    require((~truth).sum().equals(0).node if truth.node.length else truth.node, reason)


def paired(terms: Sequence[Any]) -> list[Any]:
    """Columns that must be equally long, under one node for their length."""
    lengths = [x.node.length for x in terms]
    length = next((one for one in lengths if not one.constant), lengths[0])
    return [Term(resized(x.node, length)) for x in terms]


def nan_with(result: Any, *samples: Any) -> Any:
    """The result, or NaN if any of the samples holds one."""
    for x in samples:
        if may_be_nan(x.node):
            result = where(np.isnan(x).sum() > 0, np.nan, result)
    return result


def expect_no_nan(*samples: Any) -> None:
    for x in samples:
        if may_be_nan(x.node):
            expect(np.isnan(x).sum().equals(0), "a sample holds NaN")


def expect_spread(variance: Any, mean: Any, dtype: np.dtype[Any] = FLOAT) -> None:
    """Where a variance is only rounding error, or its square is out of range, libraries differ.

    NaN passes, because it then spreads to the result.
    """
    limits = np.finfo(dtype if dtype.kind == "f" else FLOAT)
    noise, least = max(8 * float(limits.eps), 1e-11), float(limits.tiny) ** 0.5
    is_unsound = (variance <= mean * mean * noise**2 + least) | (variance > 1 / least)
    expect(~is_unsound, "a sample is constant, or its variance is extreme")


def centred(x: Any) -> tuple[Any, Any, Any]:
    """The mean of a sample that must vary, its deviations, and their mean square."""
    mean = x.mean()
    deviations = x.astype() - mean
    variance = (deviations * deviations).mean()
    expect_spread(variance, mean, x.node.dtype)
    return mean, deviations, variance


def floating(*arrays: Any) -> np.dtype[Any]:
    """The type of a result that is not whole."""
    dtype = np.result_type(*(x.dtype for x in arrays))
    return dtype if dtype.kind == "f" else FLOAT


def as_array(
    terms: Sequence[Any], shape: Sequence[int], dtype: np.dtype[Any] = FLOAT, axis: int = -1
) -> StandIn:
    """If the terms are columns, they run along `axis`, whose size in `shape` is 1."""
    g, nodes = graph(), list(map(node_of, terms))
    length = next((node.length for node in nodes if node.length), None)
    lengths = [length if one == axis % len(shape) else None for one in range(len(shape))]
    return StandIn(of_nodes([g.full(g.cast(x, dtype), length) for x in nodes], shape, lengths))
