"""Factorise and solve in float64, spelled out or by matrix operations, whichever suits the size."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from operator import add, mul
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.node_arrays import NodeArray, shortened
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.creation import stack
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.terms import Term, as_array, expect
from bootmix._graph.rules.linear_algebra.layouts import (
    as_matrix,
    flat,
    of_parameters,
    shaped_like,
    sizes_of,
    transposed,
)
from bootmix._graph.rules.linear_algebra.spelled_out import (
    INDEFINITE,
    SINGULAR,
    WORST_CONDITION,
    Elimination,
    FixedElimination,
    Matrix,
    expect_of_entry,
    lower_factor,
    square,
    substituted,
)

TINY = 4  # the most unknowns of a density's system that is spelled out
MOST_IN_STACKS = 8  # and the most where one formula serves a whole stack
MOST_MATRICES = 200  # in a stack whose matrices are taken one by one


def in_double(*arrays: Any) -> list[StandIn]:
    """SciPy solves in single precision if the types allow, and NumPy never does."""
    found = list(map(numbers, arrays))
    if all(np.can_cast(x.dtype, np.float32) for x in found):
        refuse("it solves a system in single precision")
    return found


def solver_type(*arrays: StandIn) -> np.dtype[Any]:
    return arrays[0].dtype if all(x.dtype == np.float32 for x in arrays) else FLOAT


def n_unknowns(a: StandIn, b: StandIn | None = None) -> int:
    shape = a.shape
    if len(shape) < 2 or not isinstance(n := shape[-1], int) or shape[-2] != n:
        refuse("its matrix is not square, or its size varies")
    if b is not None and (not b.ndim or b.shape[-min(b.ndim, 2)] != n):
        refuse("its right-hand side does not fit")
    return n


def is_whole(a: StandIn, b: StandIn | None = None) -> bool:
    """Whether matrix operations do the work."""
    is_stack = a.ndim > 2 or (b is not None and b.ndim > 2)
    return n_unknowns(a, b) > (MOST_IN_STACKS if is_stack else TINY) and of_parameters()


def one_by_one(function: Callable[..., StandIn], *arrays: StandIn) -> StandIn:
    """Apply a function to each item along the first axis of these stacks, which broadcast."""
    ndim = max(x.ndim for x in arrays)
    counts = [len(x) if x.ndim == ndim else 1 for x in arrays]
    (count,) = np.broadcast_shapes(*counts)
    if count > MOST_MATRICES:
        refuse(f"it works on a stack of over {MOST_MATRICES} matrices that are not small")
    parts = [[lift(x[k % len(x)]) if x.ndim == ndim else x for x in arrays] for k in range(count)]
    return stack([function(*one) for one in parts])


def _on_stacks(function: Callable[..., StandIn]) -> Callable[..., StandIn]:
    """For a function of a matrix, and perhaps a right-hand side, whose options are keywords."""

    @wraps(function)
    def general(*arrays: StandIn, **options: Any) -> StandIn:
        if is_whole(*arrays) and any(x.ndim > 2 for x in arrays):
            return one_by_one(lambda *parts: general(*parts, **options), *arrays)
        return function(*arrays, **options)

    return general


def _entries(a: StandIn, as_stack: bool = False) -> Matrix:
    if a.ndim == 2 and not as_stack:
        return square(a)
    if not of_parameters():
        refuse("its matrix is not small, or is a stack")
    a, (m, n) = astype(a, FLOAT, copy=False), a.shape[-2:]
    return [[lift(a[..., i, j]) for j in range(n)] for i in range(m)]


def _assembled(rows: Matrix) -> StandIn:
    """The inverse of `_entries`. Zeros may be Python's."""
    if type(rows[0][0]) is Term:
        return as_array([x for row in rows for x in row], [len(rows), len(rows[0])])
    entries = [lift(x) for row in rows for x in row]
    shape = np.broadcast_shapes(*map(sizes_of, entries))
    ones = np.ones(shape)
    whole = iter([x if x.shape == shape else x * ones for x in entries])
    return stack([stack([next(whole) for _ in row], -1) for row in rows], -2)


def _solved(solver: Callable[[Matrix], Any], a: StandIn, b: StandIn) -> StandIn:
    """`solver` takes the entries of `a`, and gives a function of one right-hand side's."""
    n = n_unknowns(a, b)
    if a.ndim > 2 or b.ndim > 2:
        solve, sides = solver(_entries(a, True)), lift(b[:, None]) if b.ndim == 1 else b
        columns = [[lift(sides[..., i, j]) for i in range(n)] for j in range(sides.shape[-1])]
        found = list(map(solve, columns))
        whole = _assembled([list(row) for row in zip(*found, strict=True)])
        return StandIn(whole[..., 0].value) if b.ndim == 1 else whole
    node_array = shortened(b.node_array) if b.node_array.lengths[0] else b.node_array
    solve, entries = solver(square(a)), node_array.nodes.reshape(n, -1).T
    found = [solve([Term(node).astype() for node in side]) for side in entries]
    return as_array([x for row in zip(*found, strict=True) for x in row], node_array.nodes.shape)


def expect_finite(*arrays: StandIn) -> None:
    """As SciPy's `check_finite` does. A sum is finite only if all its terms are."""
    for x in arrays:
        if not isinstance(value := x.value, NodeArray):
            if not np.isfinite(value).all():
                refuse("a matrix or a right-hand side is not finite")
            continue
        is_flat = x.ndim == 2 and of_parameters() and min(sizes_of(x)) > TINY
        terms = map(Term, [flat(x).stored()[0]] if is_flat else value.nodes.flat)
        total = reduce(add, [one.sum() if one.node.length else one.astype() for one in terms])
        expect(np.isfinite(total), "a matrix or a right-hand side is not finite")


def _expect_above(sizes: Any, floors: Any, reason: str) -> None:
    """Of columns. The least of them is NaN if any is."""
    expect(Term(graph().min((sizes * WORST_CONDITION - floors).node)) > 0, reason)


@_on_stacks
def cholesky(a: StandIn, *, is_lower: bool, is_clean: bool = True) -> StandIn:
    """From the same triangle of `a`. The other holds zeros if it `is_clean`, or else a's items."""
    if is_whole(a):
        matrix = flat(a).T if is_lower else flat(a)
        factor = matrix.cholesky(is_clean)
        _expect_above(Term(factor.diagonal()) ** 2, Term(matrix.diagonal()), INDEFINITE)
        return as_matrix(factor.T if is_lower else factor)
    entries = _entries(a if is_lower else transposed(a))
    rows = [
        [*row, *(0.0 if is_clean else x for x in given[len(row) :])]
        for row, given in zip(lower_factor(entries), entries, strict=True)
    ]
    return _assembled(rows if is_lower else [list(row) for row in zip(*rows, strict=True)])


@_on_stacks
def solve_triangular(
    t: StandIn, b: StandIn, *, steps: list[tuple[bool, bool, bool]], checks: bool = False
) -> StandIn:
    """Solve with one triangle of `t` after another.

    A step says whether to transpose `t`, whether its lower triangle is then used, and whether its
    diagonal is taken for ones. If it `checks`, a zero on the diagonal is left to the function.
    """
    if is_whole(t, b):
        matrix, x = flat(t), flat(b)
        if checks:
            expect(~Term(matrix.diagonal()).equals(0), SINGULAR)
        for transposes, is_lower, is_unit in steps:
            x = (matrix.T if transposes else matrix).solve_triangular(x, is_lower, is_unit)
        return shaped_like(x, b)

    def solver(rows: Matrix) -> Any:
        columns = [list(column) for column in zip(*rows, strict=True)]
        for k in range(len(rows) * checks):
            expect_of_entry(abs(rows[k][k]) > 0, SINGULAR)
        return lambda side: reduce(
            lambda x, step: substituted(columns if step[0] else rows, x, *step[1:]), steps, side
        )

    return _solved(solver, t, b)


def cholesky_solve(factor: StandIn, b: StandIn, is_lower: bool) -> StandIn:
    return solve_triangular(
        factor, b, steps=[(not is_lower, True, False), (is_lower, False, False)]
    )


def lu(a: Flat) -> tuple[Flat, Node, Node]:
    """As `Flat.lu`, where each pivot is far above the rounding of its column."""
    g, (factors, order, sign) = graph(), a.lu()
    node, is_transposed = a.stored()
    sizes, ones = a.like(g.apply(np.absolute, node)), flat(lift(np.ones((1, a.n))))
    sums = ones @ (sizes.T if is_transposed else sizes)
    _expect_above(abs(Term(factors.diagonal())), Term(sums.node), SINGULAR)
    return factors, order, sign


def solve_factored(factors: Flat, order: Node, b: Flat) -> Flat:
    return factors.solve_triangular(factors.solve_triangular(b.rows(order), True, True), False)


def _elimination(entries: Matrix) -> Elimination | FixedElimination:
    is_fixed = type(entries[0][0]) is Term and not of_parameters()
    return FixedElimination(entries) if is_fixed else Elimination(entries)


@_on_stacks
def solve(a: StandIn, b: StandIn) -> StandIn:
    if is_whole(a, b):
        return shaped_like(solve_factored(*lu(flat(a))[:2], flat(b)), b)
    return _solved(lambda entries: _elimination(entries).solve, a, b)


@_on_stacks
def inverse(a: StandIn) -> StandIn:
    n = n_unknowns(a)
    if is_whole(a):
        return as_matrix(solve_factored(*lu(flat(a))[:2], flat(lift(np.eye(n)))))
    items = _elimination(_entries(a)).inverse
    return _assembled([items[i * n : (i + 1) * n] for i in range(n)])


def _as_stand_in(entry: Any) -> StandIn:
    return StandIn(entry.node) if type(entry) is Term else lift(entry)


def _sign_and_logarithm(a: StandIn) -> tuple[Any, Any]:
    if is_whole(a):
        factors, _, sign = lu(flat(a))
        pivots = Term(factors.diagonal())
        half = (pivots < 0).sum() * 0.5
        return (1 - 4 * (half - np.floor(half))) * Term(sign), np.log(abs(pivots)).sum()
    elimination = _elimination(_entries(a))
    sign = reduce(mul, map(np.sign, elimination.pivots)) * elimination.sign
    return sign, reduce(add, (np.log(abs(x)) for x in elimination.pivots))


def log_determinant(a: StandIn) -> list[StandIn]:
    """Its sign, and the logarithm of its size."""
    if is_whole(a) and a.ndim > 2:
        both = one_by_one(lambda x: stack(log_determinant(x), -1), a)
        return [StandIn(both[..., k].value) for k in (0, 1)]
    return list(map(_as_stand_in, _sign_and_logarithm(a)))


@_on_stacks
def determinant(a: StandIn) -> StandIn:
    if is_whole(a):
        sign, logarithm = _sign_and_logarithm(a)
        return _as_stand_in(sign * np.exp(logarithm))
    elimination = _elimination(_entries(a))
    found = reduce(mul, elimination.pivots) * elimination.sign
    expect_of_entry((abs(found) > 1e-300) & (abs(found) < math.inf), "a determinant is extreme")
    return _as_stand_in(found)
