"""Products of vectors and matrices, and norms."""

from functools import reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, elementwise, of_nodes
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.complex_parts import COMPLEX, paired
from bootmix._graph.rules.arrays.creation import asarray, ravel, transpose
from bootmix._graph.rules.arrays.reductions import any_, numbers, sum_
from bootmix._graph.rules.arrays.terms import floating
from bootmix._graph.rules.linear_algebra.layouts import (
    as_matrix,
    as_vector,
    flat,
    is_fixed,
    of_parameters,
    transposed,
)
from bootmix._graph.rules.linear_algebra.quadratic_forms import quadratic_form
from bootmix._graph.rules.linear_algebra.solvers import MOST_IN_STACKS, one_by_one

MOST_SPELLED_OUT = 64  # multiplications of numbers
MOST_FUSED = 2  # multiplications of columns, which join the loop that uses their result
NARROW = 32  # the columns of a known matrix whose rows are too short for vectors to run along


def multiplied(a: StandIn, b: StandIn) -> StandIn:
    """`a * b`, in which x * y and y * x are one node, as they are in a Gram matrix."""
    made: dict[frozenset[Node], Node] = {}

    def multiply(x: Node, y: Node) -> Node:
        if (key := frozenset((x, y))) not in made:
            made[key] = graph().multiply(x, y)
        return made[key]

    return StandIn(elementwise(multiply, a.value, b.value))


def summed(a: StandIn, axis: Any) -> StandIn:
    """In its own type."""
    return any_(a, axis) if a.dtype == BOOL else sum_(a, axis, a.dtype)


def _contracted(a: StandIn, b: StandIn, axis: int) -> StandIn:
    """Along an axis that is counted from the end, and that does not broadcast."""
    if (a.value.shape[axis] == 1) != (b.value.shape[axis] == 1):
        refuse("it multiplies arrays whose sizes do not match")
    return summed(multiplied(a, b), axis)


def _small(x: Any) -> bool:
    if type(x) is not StandIn or x.dtype != FLOAT or not 0 < x.ndim < 3:
        return False
    value = x.value
    if isinstance(value, NodeArray):
        return not any(value.lengths)
    return 0 < value.size <= SHORT


def _of_numbers(a: StandIn, b: StandIn) -> StandIn | None:
    """With a node for each item. Filters and chains make many of these, so it records quickly."""
    g, left, right = graph(), a.node_array.nodes, b.node_array.nodes
    if (k := len(right)) != left.shape[-1] or left.size * right.size > k * MOST_SPELLED_OUT:
        return None
    rows, columns = left.reshape(-1, k).tolist(), right.reshape(k, -1).T.tolist()
    nodes = [reduce(g.add, map(g.multiply, row, column)) for row in rows for column in columns]
    shape = left.shape[:-1] + right.shape[1:]
    return StandIn(of_nodes(nodes, shape, [None] * len(shape)))


def _of_matrices(a: StandIn, b: StandIn) -> StandIn | None:
    """A density's product in float64, or None if it is best made of whole columns."""
    (m, k), (inner, n) = (1, *a.shape)[-2:], (*b.shape, 1)[:2]
    if k != inner:
        refuse("it multiplies arrays whose sizes do not match")
    values = a.value, b.value
    n_long = [len(x.long_axes) if isinstance(x, NodeArray) else 0 for x in values]
    if max(m * k, k * n) <= SHORT and m * k * n <= MOST_SPELLED_OUT:
        return None
    if a.ndim == b.ndim == 1 and all(n_long):
        form = quadratic_form(a.node, b.node) or quadratic_form(b.node, a.node)
        return StandIn(form) if form else None
    # Columns that are computed would first have to be copied side by side.
    has_columns = any(count == 1 < x.ndim for count, x in zip(n_long, values, strict=True))
    n_products, longest = m * k * n // max(m, k, n), max(m, k, n)
    is_narrow = sorted([m, k, n])[1] <= SHORT < longest and 2 not in n_long
    if m == n == 1 or (is_narrow and n_products <= (SHORT if has_columns else MOST_FUSED)):
        return None
    if n == 1 and k < NARROW < m and not isinstance(known := a.value, NodeArray):
        if (by_columns := np.asfortranarray(known)) is not known:
            by_columns.flags.writeable = False  # so that it is not copied again
        a = StandIn(by_columns)
    found = (flat(a).T if a.ndim == 1 else flat(a)) @ flat(b)
    return as_matrix(found) if a.ndim == b.ndim == 2 else as_vector(found.node)


def _of_complex(a: StandIn, b: StandIn) -> StandIn:
    real, imaginary = a.real @ b.real - a.imag @ b.imag, a.real @ b.imag + a.imag @ b.real
    return StandIn(elementwise(paired, real.value, imaginary.value))


def _stored_in(target: StandIn, found: StandIn) -> StandIn:
    if found.shape != target.shape or not np.can_cast(found.dtype, target.dtype, "same_kind"):
        refuse("it stores a product in an array that does not fit")
    target[...] = found
    return target


@rule(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, *, out: Any = None) -> StandIn:
    if out is not None:
        return _stored_in(out[0] if isinstance(out, tuple) else out, matmul(a, b))
    if of_parameters() and _small(a) and _small(b) and (found := _of_numbers(a, b)) is not None:
        return found
    a, b = asarray(a), asarray(b)
    if COMPLEX in (a.dtype, b.dtype) and of_parameters():
        return _of_complex(a, b)
    a, b = numbers(a), numbers(b)
    if not (a.ndim and b.ndim):
        refuse("it takes the matrix product of a number")
    if not is_computed((a, b)):
        return lift(unwrap(a) @ unwrap(b))
    if of_parameters() and np.result_type(a.dtype, b.dtype) == FLOAT and is_fixed(a, b):
        if max(a.ndim, b.ndim) > 2:
            if a.shape[-1] > MOST_IN_STACKS:
                return one_by_one(matmul, a, b)
        elif (product := _of_matrices(a, b)) is not None:
            return product
    if b.ndim == 1:
        return _contracted(a, b, -1)
    return _contracted(a[..., None], b if a.ndim == 1 else b[..., None, :, :], -2)


@rule(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> StandIn:
    """From the end that is narrower."""
    first, *others = arrays = list(map(numbers, arrays))
    if not others or any(x.ndim != 2 for x in others[:-1]) or max(first.ndim, others[-1].ndim) > 2:
        refuse("its arguments are not matrices")
    if others[-1].ndim == 1:
        return reduce(lambda right, left: matmul(left, right), arrays[::-1])
    return reduce(matmul, arrays)


@rule(np.dot, method="dot")
def _dot(a: Any, b: Any) -> StandIn:
    a, b = (x if x.dtype == COMPLEX else numbers(x) for x in map(asarray, (a, b)))
    if b.ndim > 2 and a.ndim > 1:
        refuse("it takes `dot` with an array of over two dimensions")
    return matmul(a, b) if a.ndim and b.ndim else a * b


@rule(np.inner)
def _inner(a: Any, b: Any, /) -> StandIn:
    if asarray(b).ndim > 2:
        refuse("it takes `inner` with an array of over two dimensions")
    return _dot(a, transposed(b) if (b := asarray(b)).ndim == 2 else b)


rule(np.vdot)(lambda a, b, /: matmul(ravel(numbers(a)), ravel(b)))
rule(np.outer, np.linalg.outer)(lambda a, b: multiplied(ravel(a)[:, None], ravel(b)))


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, /, *, axis: int = -1) -> StandIn:
    a, b = numbers(a), numbers(b)
    if a.ndim == b.ndim:
        return _contracted(a, b, axis)
    orders = [[*np.delete(range(x.ndim), axis), axis] for x in (a, b)]
    return _contracted(transpose(a, orders[0]), transpose(b, orders[1]), -1)


@rule(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any) -> StandIn:
    a, b = numbers(a), numbers(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        refuse("its vectors do not have three items")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = astype(x := numbers(x), floating(x), copy=False)
    n_axes = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if ord is None or (ord, n_axes) in [(2, 1), ("fro", 2)]:
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if n_axes == 2 == x.ndim and ord in (1, -1, np.inf, -np.inf) and not (axis or keepdims):
        sums = abs(x).sum(0 if abs(ord) == 1 else 1)
        return sums.max() if ord > 0 else sums.min()
    if n_axes != 1:
        refuse(f"it takes the matrix norm {ord!r}")
    if ord in (np.inf, -np.inf):
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (abs(x) if ord else (x != 0).astype(x.dtype)).sum(axis, keepdims=keepdims)
    return (abs(x) ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


@rule(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: int | None = None, ord: Any = 2) -> Any:
    return _norm(ravel(x) if axis is None else x, ord, axis)
