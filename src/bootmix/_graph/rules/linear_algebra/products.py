"""Products of vectors and matrices, and norms."""

import math
import string
from collections import Counter
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import SHORT, NodeArray, elementwise, of_nodes
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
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
from bootmix._graph.rules.linear_algebra.patterns import diagonal
from bootmix._graph.rules.linear_algebra.solvers import MOST_IN_STACKS, one_by_one

MOST_SPELLED_OUT = 64  # multiplications of numbers
MOST_FUSED = 4  # multiplications of columns, which join the loop that uses their result
NARROW = 32  # the columns of a known matrix whose rows are too short for vectors to run along


def _product(a: StandIn, b: StandIn) -> StandIn:
    """`a * b`, in which x * y and y * x are one node, as they are in a Gram matrix."""
    made: dict[frozenset[Node], Node] = {}

    def multiply(x: Node, y: Node) -> Node:
        if (key := frozenset((x, y))) not in made:
            made[key] = graph().multiply(x, y)
        return made[key]

    return StandIn(elementwise(multiply, a.value, b.value))


def _summed(a: StandIn, axis: Any) -> StandIn:
    """In its own type."""
    return any_(a, axis) if a.dtype == BOOL else sum_(a, axis, a.dtype)


def _contracted(a: StandIn, b: StandIn, axis: int) -> StandIn:
    """Along an axis that is counted from the end, and that does not broadcast."""
    if (a.value.shape[axis] == 1) != (b.value.shape[axis] == 1):
        refuse("it multiplies arrays whose sizes do not match")
    return _summed(_product(a, b), axis)


def _of_numbers(a: StandIn, b: StandIn) -> StandIn:
    """With a node for each item. Filters and chains make many of these, so it records quickly."""
    g, (left, right) = graph(), (astype(x, FLOAT, copy=False).node_array.nodes for x in (a, b))
    rows, columns = left.reshape(-1, len(right)).tolist(), right.reshape(len(right), -1).T.tolist()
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
    if not any(n_long) and max(m, k, n) <= SHORT and m * k * n <= MOST_SPELLED_OUT:
        return _of_numbers(a, b)
    # Columns that are computed would first have to be copied side by side.
    has_columns = any(count == 1 < x.ndim for count, x in zip(n_long, values, strict=True))
    n_products, longest = m * k * n // max(m, k, n), max(m, k, n)
    is_narrow = sorted([m, k, n])[1] <= SHORT < longest and 2 not in n_long
    if m == n == 1 or (is_narrow and n_products <= (SHORT if has_columns else MOST_FUSED)):
        return None
    if n == 1 and k < NARROW < m and not isinstance(known := a.value, NodeArray):
        a = StandIn(np.asfortranarray(known))
    found = (flat(a).T if a.ndim == 1 else flat(a)) @ flat(b)
    return as_matrix(found) if a.ndim == b.ndim == 2 else as_vector(found.node)


@rule(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, *, out: Any = None) -> StandIn:
    a, b = numbers(a), numbers(b)
    if out is not None:
        (target,) = out if isinstance(out, tuple) else (out,)
        found = matmul(a, b)
        if found.shape != target.shape or not np.can_cast(found.dtype, target.dtype, "same_kind"):
            refuse("it stores a product in an array that does not fit")
        target[...] = found
        return target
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
    a, b = numbers(a), numbers(b)
    if b.ndim > 2 and a.ndim > 1:
        refuse("it takes `dot` with an array of over two dimensions")
    return matmul(a, b) if a.ndim and b.ndim else a * b


@rule(np.inner)
def _inner(a: Any, b: Any, /) -> StandIn:
    if asarray(b).ndim > 2:
        refuse("it takes `inner` with an array of over two dimensions")
    return _dot(a, transposed(b) if (b := asarray(b)).ndim == 2 else b)


rule(np.vdot)(lambda a, b, /: matmul(ravel(a), ravel(b)))
rule(np.outer, np.linalg.outer)(lambda a, b: _product(ravel(a)[:, None], ravel(b)))


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, /, *, axis: int = -1) -> StandIn:
    a, b = numbers(a), numbers(b)
    if a.ndim == b.ndim:
        return _contracted(a, b, axis)
    orders = [[*np.delete(range(x.ndim), axis), axis] for x in (a, b)]
    return _contracted(transpose(a, orders[0]), transpose(b, orders[1]), -1)


Indexed = tuple[str, StandIn]  # an array, and a letter for each of its axes


def _summed_product(operands: list[Indexed], kept: str) -> StandIn:
    """Broadcast them all, multiply, and sum over the indices that are not kept."""
    order = list(dict.fromkeys(kept + "".join(indices for indices, _ in operands)))
    found = None
    for indices, x in operands:
        axes = [indices.index(i) for i in order if i in indices]
        if axes != sorted(axes):
            is_known = of_parameters() and not is_computed(x)
            x = lift(x.transpose(axes)) if is_known else transpose(x, axes)
        x = lift(x[(*(slice(None) if i in indices else None for i in order), ...)])
        found = x if found is None else _product(found, x)
    assert found is not None
    return _summed(found, tuple(range(len(kept), len(order)))) if order[len(kept) :] else found


def _as_product(first: Indexed, second: Indexed, kept: str) -> StandIn | None:
    """If their sum of products is a product of matrices. A known array may have more axes."""
    (left, a), (right, b) = first, second
    shared = [i for i in left if i in right]
    rows, columns = ([i for i in one if i not in shared] for one in (left, right))
    if not shared or set(rows + columns) != set(kept):
        return None
    if list(kept) != rows + columns:
        return _as_product(second, first, kept) if list(kept) == columns + rows else None
    sizes = dict(zip(left, a.shape, strict=True))
    if any(sizes.setdefault(i, size) != size for i, size in zip(right, b.shape, strict=True)):
        return None
    factors = []
    for indices, x, groups in [(left, a, (rows, shared)), (right, b, (shared, columns))]:
        axes = [indices.index(i) for group in groups for i in group]
        shape = [math.prod(sizes[i] for i in group) for group in groups if group]
        if not is_computed(x):
            factors.append(lift(unwrap(x).transpose(axes).reshape(shape)))
        elif len(shape) == x.ndim:
            factors.append(x if axes == sorted(axes) else transposed(x))
        else:
            return None
    found = matmul(*factors)
    return found if found.ndim == len(kept) else lift(found.reshape([sizes[i] for i in kept]))


def _contraction(operands: list[Indexed], kept: str) -> StandIn:
    dtype = np.result_type(*(x.dtype for _, x in operands))
    operands = [(indices, astype(x, dtype, copy=False)) for indices, x in operands]
    if len(operands) == 1 or not (of_parameters() and is_fixed(*(x for _, x in operands))):
        return _summed_product(operands, kept)
    first, *others = operands
    while others:  # in pairs, so that each index is summed over as soon as it can be
        second = others.pop(next((k for k, x in enumerate(others) if set(x[0]) & set(first[0])), 0))
        needed = kept + "".join(indices for indices, _ in others)
        left = "".join(i for i in dict.fromkeys(first[0] + second[0]) if i in needed)
        left = left if others else kept
        found = _as_product(first, second, left)
        first = left, _summed_product([first, second], left) if found is None else found
    return first[1]


def _without_repeats(indices: str, x: StandIn) -> Indexed:
    """An index that is given twice picks a diagonal."""
    for index, count in Counter(indices).items():
        for _ in range(count - 1):
            first, second = indices.index(index), indices.rindex(index)
            if x.shape[first] != x.shape[second]:
                refuse("it takes the diagonal of axes whose sizes differ")
            x = diagonal(x, 0, first, second)
            indices = indices[:first] + indices[first + 1 : second] + indices[second + 1 :] + index
    return indices, x


@rule(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> StandIn:
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays, counts = list(map(numbers, operands)), Counter(filter(str.isalpha, given))
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    inputs = [  # the axes of an ellipsis broadcast, so they are named from the last
        one.replace("...", spare[: max(x.ndim - len(one) + 3, 0)][::-1])
        for one, x in zip(given.split(","), arrays, strict=True)
    ]
    used = set("".join(inputs))
    broadcast = "".join(letter for letter in spare[::-1] if letter in used)
    output = output if arrow else "..." + "".join(sorted(x for x in counts if counts[x] == 1))
    kept = output.replace("...", broadcast)
    is_valid = len(set(kept)) == len(kept) and set(broadcast) <= set(kept) <= used
    if not is_valid or "." in used or list(map(len, inputs)) != [x.ndim for x in arrays]:
        refuse(f"it takes the `einsum` {subscripts!r}")
    return _contraction(list(map(_without_repeats, inputs, arrays)), kept)


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> StandIn:
    a, b, axes = numbers(a), numbers(b), unwrap(axes)
    own, other = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    pairs = normalize_axis_tuple(own, a.ndim), normalize_axis_tuple(other, b.ndim)
    for i, j in zip(*pairs, strict=True):
        if (a.value.shape[i] == 1) != (b.value.shape[j] == 1):
            refuse("it multiplies arrays whose sizes do not match")
        right[j] = left[i]
    kept = "".join(i for i in [*left, *right] if (i in left) != (i in right))
    return StandIn(_contraction([(left, a), ("".join(right), b)], kept).value, np.ndarray)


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
