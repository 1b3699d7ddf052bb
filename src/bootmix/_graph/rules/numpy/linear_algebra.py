"""Small square systems, solved by arithmetic on numbers: inverses, determinants and factors."""

import math
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.recording import real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.terms import Term, as_array, expect

MOST_UNKNOWNS = 24
MOST_GROWTH = 1e3  # of a multiplier in an elimination
WORST_CONDITION = 1e9
SINGULAR = "a matrix is singular, or nearly so"
Matrix = list[list[Any]]


def solver_type(*arrays: StandIn) -> np.dtype[Any]:
    return arrays[0].dtype if all(x.dtype == np.float32 for x in arrays) else FLOAT


def square(a: StandIn) -> Matrix:
    n, *others = a.value.shape
    is_small = not isinstance(n, int) and n.constant and n.value <= MOST_UNKNOWNS
    if len(others) != 1 or not (is_small or (isinstance(n, int) and n <= MOST_UNKNOWNS)):
        refuse("its matrix is not small, or is a stack")
    if (nodes := shortened(a.node_array).nodes).shape[0] != nodes.shape[1]:
        refuse("its matrix is not square")
    return [[Term(node).astype() for node in row] for row in nodes]


def less_products(start: Any, first: list[Any], second: list[Any]) -> Any:
    """`start` less the sum of the products. None stands for an exact zero."""
    for a, b in zip(first, second, strict=False):
        if b is not None:
            start = -(a * b) if start is None else start - a * b
    return start


def _pivot_order(a: Matrix) -> tuple[list[int], int]:
    """The rows in the order that partial pivoting takes at the real values, and its sign."""
    values = np.array([[real_value(x.node) for x in row] for row in a], float)
    order, sign = list(range(len(a))), 1
    for k in range(len(a) - 1):
        if (best := k + int(np.abs(values[k:, k]).argmax())) != k:
            values[[k, best]] = values[[best, k]]
            order[k], order[best], sign = order[best], order[k], -sign
        values[k + 1 :] -= values[k + 1 :, k, None] / values[k, k] * values[k]
    return order, sign


class Elimination:
    """An LU factorisation with fixed pivots. Where they are unsound, the function takes over."""

    def __init__(self, a: Matrix) -> None:
        self.order, self.sign = _pivot_order(a)
        self.rows = rows = [list(a[row]) for row in self.order]
        n, multipliers = len(a), []
        for k in range(n):
            for row in rows[k + 1 :]:
                row[k] = row[k] / rows[k][k]
                multipliers.append(abs(row[k]))
                row[k + 1 :] = [row[j] - row[k] * rows[k][j] for j in range(k + 1, n)]
        if multipliers:
            expect(reduce(add, multipliers) < MOST_GROWTH, "a pivot is small")
        self.pivots = [rows[k][k] for k in range(n)]
        columns = [self.solve([1.0 if i == j else None for i in range(n)]) for j in range(n)]
        self.inverse = [column[i] for i in range(n) for column in columns]  # row after row
        # The condition number of the determinant, which the scales of rows and columns leave alone.
        terms = [abs(a[i][j] * columns[i][j]) for i in range(n) for j in range(n)]
        expect(reduce(add, terms) < WORST_CONDITION, SINGULAR)

    def solve(self, b: list[Any]) -> list[Any]:
        x: list[Any] = []
        for row, place in zip(self.rows, self.order, strict=True):
            x.append(less_products(b[place], row, x))
        for k, row in reversed(list(enumerate(self.rows))):
            x[k] = less_products(x[k], row[k + 1 :], x[k + 1 :]) / row[k]
        return x


@rule(np.linalg.solve)
def _solve(a: Any, b: Any) -> StandIn:
    a, b = numbers(a), numbers(b)
    matrix = square(a)
    node_array = shortened(b.node_array) if b.node_array.lengths[0] else b.node_array
    if b.ndim > 2 or len(node_array.nodes) != len(matrix):
        refuse("its right-hand side does not fit")
    elimination, sides = Elimination(matrix), node_array.nodes.reshape(len(matrix), -1).T
    found = [elimination.solve([Term(node).astype() for node in side]) for side in sides]
    entries = [x for row in zip(*found, strict=True) for x in row]
    return as_array(entries, node_array.nodes.shape, solver_type(a, b))


@rule(np.linalg.inv)
def _inv(a: Any) -> StandIn:
    matrix = square(a := numbers(a))
    return as_array(Elimination(matrix).inverse, [len(matrix)] * 2, solver_type(a))


def in_double(*arrays: Any) -> list[StandIn]:
    """SciPy solves in single precision if the types allow, and NumPy never does."""
    found = list(map(numbers, arrays))
    if all(np.can_cast(x.dtype, np.float32) for x in found):
        refuse("it solves a system in single precision")
    return found


rule("scipy.linalg.inv")(lambda a, *, check_finite=True: _inv(*in_double(a)))


@rule("scipy.linalg.solve")
def _scipy_solve(a: Any, b: Any, *, check_finite: bool = True, assume_a: Any = None) -> StandIn:
    a, b = in_double(a, b)
    if assume_a in ("pos", "sym", "positive definite", "symmetric"):  # which read the upper half
        matrix = square(a)
        n = len(matrix)
        a = as_array([matrix[min(i, j)][max(i, j)] for i in range(n) for j in range(n)], [n, n])
        if assume_a.startswith("pos"):
            _cholesky(a)
    elif assume_a not in (None, "gen", "general"):
        refuse(f"it assumes that a matrix is {assume_a!r}")
    if check_finite:
        expect(Term(lift(np.isfinite(b).all()).node), "a right-hand side is not finite")
    return _solve(a, b)


@rule(np.linalg.det)
def _det(a: Any) -> StandIn:
    elimination = Elimination(square(a := numbers(a)))
    determinant = reduce(mul, elimination.pivots) * elimination.sign
    expect((abs(determinant) > 1e-300) & (abs(determinant) < math.inf), "a determinant is extreme")
    return as_array([determinant], [], solver_type(a))


rule("scipy.linalg.det")(lambda a, *, check_finite=True: _det(*in_double(a)))


@rule(np.linalg.slogdet)
def _slogdet(a: Any) -> Result:
    elimination, dtype = Elimination(square(a := numbers(a))), solver_type(a)
    sign = reduce(mul, map(np.sign, elimination.pivots)) * elimination.sign
    size = reduce(add, (np.log(abs(x)) for x in elimination.pivots))
    parts = {
        "sign": lambda: as_array([sign], [], dtype),
        "logabsdet": lambda: as_array([size], [], dtype),
    }
    return Result("sign logabsdet", parts)


@rule(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> StandIn:
    a = numbers(a)
    matrix = square(a.T if upper else a)
    factor: Matrix = []
    for i, given in enumerate(matrix):
        row: list[Any] = []
        for j, above in enumerate(factor):
            row.append(less_products(given[j], row, above) / above[j])
        pivot = less_products(given[i], row, row)
        expect(pivot * WORST_CONDITION > abs(given[i]), "a matrix is not positive definite")
        factor.append([*row, np.sqrt(pivot)])
    n = len(matrix)
    entries = [x for row in factor for x in [*row, *[0.0] * (n - len(row))]]
    found = as_array(entries, [n, n], solver_type(a))
    return StandIn(found.T.value) if upper else found
