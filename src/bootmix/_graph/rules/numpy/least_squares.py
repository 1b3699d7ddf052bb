"""Least squares, and fits of polynomials.

Normal equations square the condition number. So the columns are first whitened by the QR factor of
the real design, which is a constant, and a resample's Gram matrix is then near the identity.
"""

import math
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import unavailable
from bootmix._graph.rules.arrays.slices import Slices
from bootmix._graph.rules.arrays.terms import Term, as_array, expect, floating, paired
from bootmix._graph.rules.numpy.linear_algebra import (
    MOST_UNKNOWNS,
    Elimination,
    in_double,
    less_products,
    solver_type,
    square,
)

EPSILON = float(np.finfo(float).eps)
LEAST_ROUNDNESS = 1e-6
DEFICIENT = "a design is rank-deficient, or nearly so"


def _combination(terms: list[Any], weights: Array) -> Any:
    return reduce(add, [x * weight for x, weight in zip(terms, weights.tolist(), strict=False)])


class Design:
    """The columns of a regression, and the `targets` that are regressed on them.

    The library drops singular values below `cutoff` times the greatest, so none may come near that.
    If it `equilibrates`, it first scales each column to unit length.
    """

    def __init__(
        self, columns: list[Any], targets: list[Any], cutoff: Any, equilibrates: bool = False
    ) -> None:
        self.columns, self.targets, p = columns, targets, len(columns)
        real = np.array([real_value(x.node) for x in (*columns, *targets)]).T
        if p > MOST_UNKNOWNS or len(real) <= p:
            refuse("its design has too many columns")
        factor: Any = np.linalg.qr(real, "r")
        if not (np.isfinite(factor).all() and factor.diagonal()[:p].all()):
            refuse("its design is rank-deficient, or its data are not finite")
        triangle = factor[:p, :p]
        self.whitener = np.linalg.inv(triangle)
        self.starts = self.whitener @ factor[:p, p:]
        scales = np.sqrt((triangle * triangle).sum(axis=0)) if equilibrates else np.ones(p)
        condition = np.linalg.norm(triangle / scales) * np.linalg.norm(self.whitener.T * scales)
        self.whitened = [_combination(columns, self.whitener[: j + 1, j]) for j in range(p)]
        trace = self._factorise()
        # The Gram matrix's condition number is at most e p over this ratio of its eigenvalues'
        # means, and equilibrating again can cost a factor of p.
        roundness = reduce(mul, [pivot * p / trace for pivot in self.pivots])
        least = 2 * math.e * p * (p if equilibrates else 1) * (cutoff * float(condition)) ** 2
        expect((roundness > LEAST_ROUNDNESS + least) & (columns[0].size > p), DEFICIENT)

    def _factorise(self) -> Any:
        """The Gram matrix as L D L', and its trace."""
        self.lower: list[list[Any]] = []
        self.pivots: list[Any] = []
        diagonal = []
        for z in self.whitened:
            scaled: list[Any] = []
            for other, above in zip(self.whitened, self.lower, strict=False):
                scaled.append(less_products((other * z).sum(), scaled, above))
            self.lower.append([x / pivot for x, pivot in zip(scaled, self.pivots, strict=True)])
            diagonal.append((z * z).sum())
            self.pivots.append(less_products(diagonal[-1], scaled, self.lower[-1]))
        return reduce(add, diagonal)

    def solve(self, moments: list[Any]) -> tuple[list[Any], Any]:
        """The coefficients for these products with the whitened columns, and what they explain."""
        forward: list[Any] = []
        for moment, row in zip(moments, self.lower, strict=True):
            forward.append(less_products(moment, row, forward))
        x = [one / pivot for one, pivot in zip(forward, self.pivots, strict=True)]
        explained = reduce(add, map(mul, forward, x))
        for k in reversed(range(len(x))):
            x[k] = less_products(x[k], [row[k] for row in self.lower[k + 1 :]], x[k + 1 :])
        return [_combination(x[k:], self.whitener[k, k:]) for k in range(len(x))], explained

    def fit(self) -> tuple[list[list[Any]], list[Any]]:
        """The coefficients as (column, target), and each target's residual sum of squares."""
        coefficients, squares = [], []
        for y, start in zip(self.targets, self.starts.T, strict=True):
            residuals = y - _combination(self.columns, start)
            steps, explained = self.solve([(z * residuals).sum() for z in self.whitened])
            expect(np.isfinite(steps[-1]), "a response is not finite")
            coefficients.append(list(map(add, steps, start.tolist())))
            squares.append(np.maximum((residuals * residuals).sum() - explained, 0))
        return [list(row) for row in zip(*coefficients, strict=True)], squares

    def inverse_gram(self) -> list[Any]:
        """Of the columns as they were given, row after row."""
        return [x for row in self.whitener.tolist() for x in self.solve(row)[0]]


def paired_columns(*arrays: StandIn) -> list[list[Any]]:
    """Of each array, all equally long."""
    if any(x.ndim > 2 for x in arrays):
        refuse("it fits arrays of over two dimensions")
    groups = [[x.astype() for (x,) in Slices([array], 0).columns] for array in arrays]
    found = iter(paired([x for group in groups for x in group]))
    return [[next(found) for _ in group] for group in groups]


def _coefficients(rows: list[list[Any]], y: StandIn, dtype: np.dtype[Any]) -> StandIn:
    return as_array([x for row in rows for x in row], [len(rows), len(rows[0])][: y.ndim], dtype)


@rule(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = numbers(a), numbers(b)
    if a.ndim != 2:
        refuse("its design is not a matrix")
    (columns, targets), dtype = paired_columns(a, b), solver_type(a, b)
    cutoff = columns[0].size * EPSILON if rcond is None else max(float(rcond), EPSILON)
    rows, squares = Design(columns, targets, cutoff).fit()
    squares = as_array(squares, [len(squares)], dtype)  # type: ignore[assignment]
    rank = np.int32(len(rows))
    return _coefficients(rows, b, dtype), squares, rank, unavailable("a design's singular values")


@rule("scipy.linalg.lstsq")
def _scipy_lstsq(a: Any, b: Any, cond: Any = None, *, check_finite: bool = True) -> tuple[Any, ...]:
    a, b = in_double(a, b)
    coefficients, squares, rank, values = _lstsq(a, b, cond or EPSILON)
    return coefficients, squares if b.ndim == 2 else squares[0], int(rank), values


@rule(np.linalg.pinv)
def _pinv(a: Any, rcond: Any = None) -> StandIn:
    (a,), cutoff = in_double(a), 1e-15 if rcond is None else float(rcond)
    if a.ndim != 2:
        refuse("it inverts a stack of matrices")
    if a.value.shape[0] == a.value.shape[1]:
        matrix = square(a)
        inverse = Elimination(matrix).inverse
        sizes = [sum(x * x for x in one) for one in (inverse, [x for row in matrix for x in row])]
        expect(sizes[0] * sizes[1] * (2 * cutoff) ** 2 < 1, DEFICIENT)
        return as_array(inverse, [len(matrix)] * 2)
    design = Design(paired_columns(a)[0], [], cutoff)
    return as_array(design.solve(design.whitened)[0], [len(design.columns), 1])


def _polynomial_design(x: StandIn, y: StandIn, deg: Any, rcond: Any, w: Any) -> Design:
    """With the powers in rising order, which keeps the whitened columns' cancellation least."""
    weights = [] if w is None else [numbers(w)]
    if any(one.ndim != 1 for one in (x, *weights)) or deg < 0:
        refuse("its arguments are not valid")
    (values,), targets, *found = paired_columns(x, y, *weights)
    columns = [found[0][0] if found else Term(graph().full(1, values.node.length))]
    for _ in range(int(deg)):
        columns.append(columns[-1] * values)
    targets = [one * columns[0] for one in targets] if found else targets
    cutoff = values.size * float(np.finfo(floating(x)).eps) if rcond is None else float(rcond)
    return Design(columns, targets, cutoff, equilibrates=True)


@rule(np.polyfit)
def _polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y = numbers(x), numbers(y)
    design = _polynomial_design(x, y, deg, rcond, w)
    (rows, squares), n = design.fit(), design.columns[0].size
    coefficients, p = _coefficients(rows[::-1], y, FLOAT), len(rows)
    if full:
        others = map(unavailable, ["a design's singular values", "the cutoff of `polyfit`"])
        return coefficients, as_array(squares, [len(squares)]), np.int32(p), *others
    if not cov:
        return coefficients
    if y.ndim > 1:
        refuse("it takes the covariances of several fits")
    variance = 1 if cov == "unscaled" else squares[0] / (n - p)
    return coefficients, as_array([one * variance for one in design.inverse_gram()[::-1]], [p, p])


@rule("numpy.polynomial.polynomial.polyfit")
def _rising_polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, *, w: Any = None) -> StandIn:
    x, y = numbers(x), numbers(y)
    rows, _ = _polynomial_design(x, y, deg.__index__(), rcond, w).fit()
    return _coefficients(rows, y, solver_type(x, y))
