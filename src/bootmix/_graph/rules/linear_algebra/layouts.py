"""Take a matrix in any layout to one flat column, on which the matrix operations work, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.catalogue import code_of
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, best_long_axes, decoded, of_nodes
from bootmix._graph.recorder.recording import current, exact, graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import astype


def of_parameters() -> bool:
    """Only then are matrix operations used, as the bootstrap's planner needs plain arithmetic."""
    return current.get().of_parameters


def is_fixed(*arrays: StandIn) -> bool:
    """Whether their shapes are the same at every point, and they have items."""
    sizes = [size for x in arrays for size in x.shape]
    return all(type(size) is int and size > 0 for size in sizes)


def sizes_of(a: StandIn) -> list[int]:
    """A size that can vary becomes a guard."""
    return [size if isinstance(size, int) else exact(size) for size in a.value.shape]


def flat(a: StandIn) -> Flat:
    """In float64. A vector is taken for one column."""
    g, value, (m, n) = graph(), a.value, [*sizes_of(a), 1][:2]
    if not isinstance(value, NodeArray):
        if value.flags.f_contiguous and not value.flags.c_contiguous:
            return flat(StandIn(value.T)).T
        items = value.astype(FLOAT, order="C", copy=value.flags.writeable).reshape(-1)
        return Flat(g, g.column(items), m, n)
    nodes = value.nodes.reshape([*value.nodes.shape, 1][:2])
    if value.long_axes == [0]:
        return Flat(g, _joined(list(nodes.flat), m), n, m).T
    if len(value.long_axes) == 2 and _transposes(table := nodes.item(), m, n):
        return Flat(g, g.cast(table.inputs[0], FLOAT), n, m).T
    if not value.long_axes and (source := _source(list(nodes.T.flat), 1)):
        return Flat(g, source, n, m).T
    return Flat(g, _joined(list(nodes.flat), m * n // nodes.size), m, n)


def _transposes(table: Node, m: int, n: int) -> bool:
    """Whether it gathers the transpose of a column, as `.T` does."""
    if table.op is not ops.TAKE or not table.inputs[1].constant:
        return False
    places = np.arange(m * n).reshape(n, m).T.ravel()
    return table.inputs[0].length is table.length and (value_of(table.inputs[1]) == places).all()


def _source(parts: list[Node], size: int) -> Node | None:
    """The column that was cut into just these parts, if there is one."""
    if parts[0].op not in (ops.TAKE, ops.SLICE):
        return None
    source = parts[0].inputs[0]
    if source.dtype != FLOAT or source.length.value != size * len(parts):
        return None
    for k, part in enumerate(parts):
        is_run = part.parameter == 1 if part.length else part.op is ops.TAKE
        if part.op is not parts[0].op or not is_run or part.inputs[0] is not source:
            return None
        if part.inputs[1].length or part.inputs[1].value != k * size:
            return None
    return source


def _joined(parts: list[Node], size: int) -> Node:
    g = graph()
    column = _source(parts, size) or g.concatenate([g.cast(part, FLOAT) for part in parts])
    return g.slice(column, 0, g.constant(size * len(parts)))


def as_vector(column: Node, dtype: np.dtype[Any] = FLOAT) -> StandIn:
    """Of a column of fixed length."""
    g, n = graph(), int(column.length.value)
    column = g.cast(column, dtype)
    if n > SHORT:
        return StandIn(column)
    return StandIn(of_nodes([g.take(column, k) for k in range(n)], [n], [None]))


def as_matrix(a: Flat, dtype: np.dtype[Any] = FLOAT) -> StandIn:
    """In the layout that suits its shape."""
    g, m, n = graph(), a.m, a.n
    long = best_long_axes((m, n))
    lengths = [g.constant(size) if axis in long else None for axis, size in enumerate((m, n))]
    column = g.cast((a.T if long == [0] else a).node, dtype)
    if len(long) == 1:
        size = (m, n)[long[0]]
        nodes = [g.slice(column, start, g.constant(size)) for start in range(0, m * n, size)]
    else:
        nodes = [column] if long else [g.take(column, k) for k in range(m * n)]
    return StandIn(of_nodes(nodes, [1 if lengths[0] else m, 1 if lengths[1] else n], lengths))


def shaped_like(found: Flat, b: StandIn) -> StandIn:
    """A vector if `b` is one, and otherwise a matrix."""
    return as_vector(found.node) if b.ndim == 1 else as_matrix(found)


def transposed(a: StandIn) -> StandIn:
    """Of a matrix, or of each in a stack. It is no view."""
    value = a.value
    if not isinstance(value, NodeArray):
        return StandIn(value.swapaxes(-1, -2))
    if a.ndim == 2 == len(value.long_axes):
        return as_matrix(flat(a).T, a.dtype)
    return StandIn(a.transpose([*range(a.ndim - 2), a.ndim - 1, a.ndim - 2]).value)


def rearranged(arrange: Callable[..., Any], *arrays: StandIn) -> StandIn:
    """Apply a function that only moves items about, and fills other places with zeros."""
    if not is_fixed(*arrays) or not of_parameters():
        refuse("it rearranges a matrix in a statistic, or one whose size varies")
    g, dtype = graph(), np.result_type(*(x.dtype for x in arrays))
    codes = arrange(*(astype(x, dtype, copy=False).codes + 1 for x in arrays)) - 1
    codes[codes < 0] = code_of(g, g.constant(0, dtype))
    return StandIn(decoded(codes))
