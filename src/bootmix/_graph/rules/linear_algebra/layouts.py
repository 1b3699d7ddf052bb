"""Take a matrix in any layout to one flat column, on which the matrix operations work, and back."""

from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, of_nodes
from bootmix._graph.recorder.recording import current, exact, graph
from bootmix._graph.recorder.stand_in import StandIn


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
    if not value.long_axes and (source := _source(list(nodes.T.flat), 1)):
        return Flat(g, source, n, m).T
    return Flat(g, _joined(list(nodes.flat), m * n // nodes.size), m, n)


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
    """Each axis is long if it has many items."""
    g, m, n = graph(), a.m, a.n
    if m > SHORT >= n:
        return StandIn(as_matrix(a.T, dtype).T.value)
    column = g.cast(a.node, dtype)
    if m > SHORT:
        return StandIn(of_nodes([column], [1, 1], [g.constant(m), g.constant(n)]))
    if n > SHORT:
        rows = [g.slice(column, i * n, g.constant(n)) for i in range(m)]
        return StandIn(of_nodes(rows, [m, 1], [None, g.constant(n)]))
    return StandIn(of_nodes([g.take(column, k) for k in range(m * n)], [m, n], [None, None]))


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


def gathered(items: Node, places: Any, dtype: np.dtype[Any]) -> StandIn:
    """The matrix that has the items at these known places."""
    g = graph()
    if max(places.shape) > SHORT:
        column = g.take(items, g.column(places.astype(FLOAT).ravel()))
        return as_matrix(Flat(g, column, *places.shape), dtype)
    nodes = [g.cast(g.take(items, place), dtype) for place in places.flat]
    return StandIn(of_nodes(nodes, places.shape, [None, None]))
