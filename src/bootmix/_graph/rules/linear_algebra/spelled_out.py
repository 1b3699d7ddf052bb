"""Small square systems, spelled out as arithmetic on their entries.

An entry is a Term, or else a stand-in that holds that entry of every matrix in a stack.
"""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from bootmix._graph.recorder.node_arrays import shortened
from bootmix._graph.recorder.recording import real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.terms import Term, expect, where

MOST_UNKNOWNS = 24
MOST_GROWTH = 1e3  # of a multiplier in an elimination
WORST_CONDITION = 1e9
SINGULAR = "a matrix is singular, or nearly so"
INDEFINITE = "a matrix is not positive definite, or barely so"
Matrix = list[list[Any]]


def square(a: StandIn) -> Matrix:
    n, *others = a.value.shape
    is_small = not isinstance(n, int) and n.constant and n.value <= MOST_UNKNOWNS
    if len(others) != 1 or not (is_small or (isinstance(n, int) and n <= MOST_UNKNOWNS)):
        refuse("its matrix is not small, or is a stack")
    if (nodes := shortened(a.node_array).nodes).shape[0] != nodes.shape[1]:
        refuse("its matrix is not square")
    return [[Term(node).astype() for node in row] for row in nodes]


def expect_of_entry(truth: Any, reason: str) -> None:
    (expect if type(truth) is Term else require_all)(truth, reason)


def _exchanged(condition: Any, a: Any, b: Any) -> tuple[Any, Any]:
    choose: Any = where if type(condition) is Term else np.where
    return choose(condition, b, a), choose(condition, a, b)


def less_products(start: Any, first: list[Any], second: list[Any]) -> Any:
    """`start` less the sum of the products. None stands for an exact zero."""
    for a, b in zip(first, second, strict=False):
        if b is not None:
            start = -(a * b) if start is None else start - a * b
    return start


def substituted(t: Matrix, b: list[Any], is_lower: bool, is_unit: bool = False) -> list[Any]:
    """The solution of a triangular system."""
    x = list(b)
    for k in range(len(t)) if is_lower else reversed(range(len(t))):
        done = slice(k) if is_lower else slice(k + 1, None)
        x[k] = less_products(x[k], t[k][done], x[done])
        x[k] = x[k] if is_unit else x[k] / t[k][k]
    return x


def lower_factor(a: Matrix) -> Matrix:
    """Cholesky's, from the lower triangle. Each row ends at the diagonal."""
    factor: Matrix = []
    for i, given in enumerate(a):
        row = substituted(factor, given[:i], is_lower=True)
        pivot = less_products(given[i], row, row)
        expect_of_entry(pivot * WORST_CONDITION > abs(given[i]), INDEFINITE)
        factor.append([*row, np.sqrt(pivot)])
    return factor


class Elimination:
    """An LU factorisation whose pivots are chosen at each point, by conditional exchanges."""

    def __init__(self, a: Matrix) -> None:
        self.rows = rows = [list(row) for row in a]
        self.exchanges: list[tuple[int, int, Any]] = []
        n, checks = len(a), []
        for k in range(n):
            for i in range(k + 1, n):
                is_greater = abs(rows[i][k]) > abs(rows[k][k])
                self.exchanges.append((k, i, is_greater))
                for j in range(n):
                    rows[k][j], rows[i][j] = _exchanged(is_greater, rows[k][j], rows[i][j])
            for row in rows[k + 1 :]:
                row[k] = row[k] / rows[k][k]
                row[k + 1 :] = [row[j] - row[k] * rows[k][j] for j in range(k + 1, n)]
            # A pivot is sound if it is far above the rounding of the terms that it is the sum of.
            terms = [abs(rows[k][j] * rows[j][k]) for j in range(k)]
            size = abs(rows[k][k])
            checks.append(size * WORST_CONDITION > reduce(add, terms, size))
        expect_of_entry(reduce(lambda x, y: x & y, checks), SINGULAR)
        self.pivots = [rows[k][k] for k in range(n)]

    @property
    def sign(self) -> Any:
        sign = 1.0
        for _, _, is_greater in self.exchanges:
            sign = _exchanged(is_greater, sign, -sign)[0]
        return sign

    def solve(self, b: list[Any]) -> list[Any]:
        b = list(b)
        for k, i, is_greater in self.exchanges:
            b[k], b[i] = _exchanged(is_greater, b[k], b[i])
        return substituted(self.rows, substituted(self.rows, b, True, True), False)

    @property
    def inverse(self) -> list[Any]:
        """Row after row."""
        columns = list(map(self.solve, np.eye(len(self.rows)).tolist()))
        return [x for row in zip(*columns, strict=True) for x in row]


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


class FixedElimination:
    """With the pivots of the data, which suit resamples. Where not, the function takes over."""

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
        forward = substituted(self.rows, [b[place] for place in self.order], True, True)
        return substituted(self.rows, forward, False)
