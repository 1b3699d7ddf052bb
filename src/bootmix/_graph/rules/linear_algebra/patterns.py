"""Diagonals, and matrices that are made by placing items: diagonal, block, Toeplitz, Kronecker."""

from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, shortened
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.creation import asarray
from bootmix._graph.rules.arrays.reductions import numbers, sum_
from bootmix._graph.rules.linear_algebra.layouts import (
    as_matrix,
    as_vector,
    flat,
    is_fixed,
    of_parameters,
    rearranged,
    sizes_of,
)


def _is_large(a: StandIn) -> bool:
    """Whether it is a density's matrix that is best taken as one column."""
    return of_parameters() and a.ndim == 2 and is_fixed(a) and min(a.shape) > SHORT


@rule(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> StandIn:
    g, a = graph(), asarray(a)
    if _is_large(a) and {axis1 % 2, axis2 % 2} == {0, 1}:
        matrix = flat(a) if axis2 % 2 else flat(a).T
        if matrix.stored()[1]:
            matrix, offset = matrix.T, -offset
        row, column = max(-offset, 0), max(offset, 0)
        length = g.constant(max(min(matrix.m - row, matrix.n - column), 0))
        items = g.slice(matrix.node, row * matrix.n + column, length, matrix.n + 1)
        return as_vector(items, a.dtype).as_view_of(a)
    if of_parameters() and is_fixed(a):
        return rearranged(lambda codes: codes.diagonal(offset, axis1, axis2), a).as_view_of(a)
    node_array = a.node_array
    if any(node_array.lengths[axis] for axis in (axis1, axis2)):
        node_array = shortened(node_array)
    nodes = node_array.nodes.diagonal(offset, axis1, axis2)
    lengths = np.delete(np.array(node_array.lengths, object), [axis1, axis2])
    return StandIn(NodeArray(nodes, (*lengths, None), a.dtype)).as_view_of(a)


@rule(np.trace, method="trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> StandIn:
    return sum_(diagonal(a, offset, axis1, axis2), -1)


rule(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
rule(np.linalg.trace)(lambda x, /, *, offset=0: _trace(x, offset, -2, -1))
rule(np.diag_indices_from)(lambda arr: np.diag_indices_from(np.empty(sizes_of(lift(arr)), "V0")))


def _with_diagonal(base: StandIn, values: StandIn, offset: int = 0) -> StandIn:
    """A copy of a matrix. `values` is one number, or has one for each place."""
    g, matrix = graph(), flat(base)
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(matrix.m - row, matrix.n - column), dtype=FLOAT)
    places = g.column((row + steps) * matrix.n + column + steps)
    items = flat(values).node if values.ndim else g.cast(values.node, FLOAT)
    return as_matrix(matrix.like(g.put(matrix.node, places, items)), base.dtype)


@rule(np.diag)
def _diag(v: Any, k: int = 0) -> StandIn:
    if (v := asarray(v)).ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1 or any(n and not n.constant for n in v.node_array.lengths):
        refuse("it makes a diagonal matrix of the rows")
    if of_parameters() and len(v) > SHORT:  # which copies zeros, where a gather would be slower
        g, n = graph(), graph().constant(len(v) + abs(k))
        zeros = np.full((1, 1), g.full(g.constant(0, v.dtype), g.multiply(n, n)))
        return _with_diagonal(StandIn(NodeArray(zeros, (n, n), v.dtype)), numbers(v), k)
    nodes = np.append(shortened(v.node_array).nodes, np.array([graph().constant(0, v.dtype)]))
    return StandIn(
        NodeArray(nodes[np.diag(np.arange(1, len(nodes)), k) - 1], (None, None), v.dtype)
    )


@rule(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    if type(a) is not StandIn or a.ndim != 2:
        refuse("it fills the diagonal of something other than a matrix of its own")
    values, n = astype(numbers(val), a.dtype), min(sizes_of(a))
    if values.ndim and sizes_of(values) != [n]:  # NumPy repeats them, or leaves some out
        values = lift(values.ravel()[np.arange(n) % values.size])
    if _is_large(a):
        a.overwrite(_with_diagonal(a, values).value)
        return
    a[np.arange(n), np.arange(n)] = values


@rule("scipy.linalg.block_diag")
def _block_diag(*arrs: Any) -> StandIn:
    from scipy.linalg import block_diag

    return rearranged(block_diag, *map(numbers, arrs))


@rule("scipy.linalg.toeplitz")
def _toeplitz(c: Any, r: Any = None) -> StandIn:
    from scipy.linalg import toeplitz

    arrays = [numbers(x) for x in (c, r) if x is not None]
    if any(x.ndim > 1 for x in arrays):
        refuse("it builds a stack of matrices")
    return rearranged(toeplitz, *arrays)


@rule(np.kron)
def _kron(a: Any, b: Any) -> Any:
    a, b = numbers(a), numbers(b)
    if not (a.ndim and b.ndim):
        return a * b
    ones = [np.ones(sizes_of(x), int) for x in (a, b)]
    left = rearranged(lambda codes: np.kron(codes, ones[1]), a)
    return left * rearranged(lambda codes: np.kron(ones[0], codes), b)
