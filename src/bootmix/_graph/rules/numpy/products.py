"""Products of vectors and matrices, norms, covariances and correlations."""

from collections import Counter
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.node_arrays import NodeArray, elementwise, shortened
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.creation import asarray, ravel, transpose
from bootmix._graph.rules.arrays.reductions import any_, numbers, sum_
from bootmix._graph.rules.arrays.slices import Slices
from bootmix._graph.rules.arrays.terms import (
    Term,
    as_array,
    centred,
    clipped,
    expect,
    floating,
    paired,
)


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


@rule(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /) -> StandIn:
    a, b = numbers(a), numbers(b)
    if b.ndim == 1:
        return _contracted(a, b, -1)
    return _contracted(a[..., None], b if a.ndim == 1 else b[..., None, :, :], -2)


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
    return _dot(a, transpose(b))


rule(np.vdot)(lambda a, b, /: matmul(ravel(a), ravel(b)))
rule(np.outer)(lambda a, b: _product(ravel(a)[:, None], ravel(b)))


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(a: Any, b: Any, /, *, axis: int = -1) -> StandIn:
    a, b = numbers(a), numbers(b)
    if a.ndim == b.ndim:
        return _contracted(a, b, axis)
    orders = [[*np.delete(range(x.ndim), axis), axis] for x in (a, b)]
    return _contracted(transpose(a, orders[0]), transpose(b, orders[1]), -1)


@rule(np.einsum)
def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> StandIn:
    """With no ellipsis, and no index twice in one operand."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    inputs, counts = given.split(","), Counter(given.replace(",", ""))
    if "." in subscripts or any(len(set(one)) < len(one) for one in (*inputs, output)):
        refuse(f"it takes the `einsum` {subscripts!r}")
    kept = output if arrow else "".join(sorted(x for x in counts if counts[x] == 1))
    order = [*kept, *(x for x in counts if x not in kept)]
    arrays = list(map(numbers, operands))
    dtype, found = np.result_type(*(x.dtype for x in arrays)), None
    if not set(kept) <= set(counts) or list(map(len, inputs)) != [x.ndim for x in arrays]:
        refuse(f"it takes the `einsum` {subscripts!r}")
    for indices, x in zip(inputs, arrays, strict=True):
        x = transpose(
            astype(x, dtype, copy=False), [indices.index(i) for i in order if i in indices]
        )
        x = x[tuple(slice(None) if i in indices else None for i in order)]
        found = x if found is None else _product(found, x)
    assert found is not None
    return _summed(found, tuple(range(len(kept), len(order)))) if order[len(kept) :] else found


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = astype(x := numbers(x), floating(x), copy=False)
    n_axes = x.ndim if axis is None else len(axis) if isinstance(axis, tuple) else 1
    if ord is None or (ord, n_axes) in [(2, 1), ("fro", 2)]:
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if n_axes != 1:
        refuse(f"it takes the matrix norm {ord!r}")
    if ord in (np.inf, -np.inf):
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    if ord in (0, 1):
        return (abs(x) if ord else (x != 0).astype(x.dtype)).sum(axis, keepdims=keepdims)
    return (abs(x) ** float(ord)).sum(axis, keepdims=keepdims) ** (1 / float(ord))


@rule(np.diagonal, method="diagonal")
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> StandIn:
    a = asarray(a)
    nodes = shortened(a.node_array).nodes.diagonal(offset, axis1, axis2)
    return StandIn(NodeArray(nodes, (None,) * nodes.ndim, a.dtype)).as_view_of(a)


@rule(np.trace, method="trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> StandIn:
    return sum_(_diagonal(a, offset, axis1, axis2), -1)


@rule(np.diag)
def _diag(v: Any, k: int = 0) -> StandIn:
    if (v := asarray(v)).ndim == 2:
        return _diagonal(v, k)
    if v.ndim != 1 or any(n and not n.constant for n in v.node_array.lengths):
        refuse("it makes a diagonal matrix of the rows")
    nodes = np.append(shortened(v.node_array).nodes, np.array([graph().constant(0, v.dtype)]))
    return StandIn(
        NodeArray(nodes[np.diag(np.arange(1, len(nodes)), k) - 1], (None, None), v.dtype)
    )


def _variables(m: Any, y: Any, rowvar: bool) -> list[Any]:
    arrays = [numbers(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 or (x.ndim == 2 and x.value.shape[bool(rowvar)] == 1) for x in arrays):
        refuse("it has one observation, or over two dimensions")
    found = [Slices([x], -1 if rowvar else 0, least=2).columns for x in arrays]
    return paired([x.astype() for columns in found for (x,) in columns])


def _symmetric(k: int, entry: Any) -> StandIn:
    lower = {(i, j): entry(i, j) for i in range(k) for j in range(i + 1)}
    entries = [lower[max(i, j), min(i, j)] for i in range(k) for j in range(k)]
    return as_array(entries, [k, k] if k > 1 else [])


@rule(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> StandIn:
    variables, ddof = _variables(m, y, rowvar), int(not bias) if ddof is None else ddof
    if ddof != int(ddof):
        refuse("its `ddof` is not whole")
    given = [Term(numbers(w).node).astype() for w in (fweights, aweights) if w is not None]
    found = paired([*variables, *given])
    variables, given, weights = found[: len(variables)], found[len(variables) :], 1
    for w in given:
        expect(w >= 0, "a weight is negative or NaN")
        weights = weights * w
    if fweights is not None:
        expect(np.rint(given[0]).equals(given[0]), "a frequency is not whole")
    total = weights.sum() if given else variables[0].size  # type: ignore[attr-defined]
    lost = ddof if aweights is None or not ddof else ddof * (weights * given[-1]).sum() / total
    if given or ddof > 1:
        expect(total - lost > 1e-9 * total, "a covariance has no degrees of freedom")
    deviations = [x - (x * weights).sum() / total for x in variables]
    result = _symmetric(
        len(variables),
        lambda i, j: (deviations[j] * deviations[i] * weights).sum() / (total - lost),
    )
    result.kind = np.ndarray
    return result


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> StandIn:
    _, deviations, variances = zip(*map(centred, _variables(x, y, rowvar)), strict=True)

    def entry(i: int, j: int) -> Any:
        if i == j:
            return variances[i] / variances[i]
        covariance = (deviations[j] * deviations[i]).mean()
        return clipped(covariance / np.sqrt(variances[j] * variances[i]), -1, 1)

    return _symmetric(len(variances), entry)
