"""The columns of a regression, factorised by arithmetic on their sums of products.

Normal equations square the condition number. So the columns are first whitened by the QR factor of
the real design, which is a constant, and a resample's Gram matrix is then near the identity.
A density's design may be far from any one value, so its columns are made orthogonal at each point.
"""

import math
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.recording import real_value, refuse
from bootmix._graph.rules.arrays.terms import expect
from bootmix._graph.rules.linear_algebra.layouts import of_parameters
from bootmix._graph.rules.linear_algebra.spelled_out import (
    MOST_UNKNOWNS,
    WORST_CONDITION,
    less_products,
    substituted,
)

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

    def pseudoinverse(self) -> list[Any]:
        return self.solve(self.whitened)[0]


class MovingDesign:
    """As `Design`, by modified Gram-Schmidt: the columns are `orthogonal` times `upper`."""

    def __init__(
        self, columns: list[Any], targets: list[Any], cutoff: Any, equilibrates: bool = False
    ) -> None:
        self.columns, self.targets, p = columns, targets, len(columns)
        if p > MOST_UNKNOWNS:
            refuse("its design has too many columns")
        self.orthogonal: list[Any] = []
        self.squares: list[Any] = []
        shares = []
        for column in columns:
            found, rest = self._projected(column)
            shares.append([*found, 1.0, *[0.0] * (p - len(found) - 1)])
            self.orthogonal.append(rest)
            self.squares.append((rest * rest).sum())
        self.upper = [list(row) for row in zip(*shares, strict=True)]
        self.inverse = [substituted(self.upper, x, False, True) for x in np.eye(p).tolist()]
        # The product of the Frobenius norms of the design and its inverse bounds its condition.
        sizes = [(x * x).sum() for x in columns]
        variances = [self._covariance(j, j) for j in range(p)]
        self.balanced = balanced = p * reduce(add, map(mul, sizes, variances))
        bound = balanced if equilibrates else reduce(add, sizes) * reduce(add, variances)
        is_sound = (bound * (4 * cutoff * cutoff) < 1) & (balanced < WORST_CONDITION**2)
        expect(is_sound & (columns[0].size > p), DEFICIENT)

    def _projected(self, y: Any) -> tuple[list[Any], Any]:
        """Its share of each orthogonal column, and what is left of it."""
        shares = []
        for z, square in zip(self.orthogonal, self.squares, strict=True):
            shares.append((z * y).sum() / square)
            y = y - z * shares[-1]
        return shares, y

    def _covariance(self, i: int, j: int) -> Any:
        pairs = list(zip(self.inverse, self.squares, strict=True))[max(i, j) :]
        return reduce(add, [column[i] * column[j] / square for column, square in pairs])

    def fit(self) -> tuple[list[list[Any]], list[Any]]:
        coefficients, squares = [], []
        for shares, rest in map(self._projected, self.targets):
            expect(np.isfinite(shares[-1]), "a response is not finite")
            coefficients.append(substituted(self.upper, shares, False, True))
            squares.append((rest * rest).sum())
        return [list(row) for row in zip(*coefficients, strict=True)], squares

    def inverse_gram(self) -> list[Any]:
        """The library inverts the Gram matrix itself, and so loses twice the digits."""
        expect(self.balanced < WORST_CONDITION, DEFICIENT)
        p = len(self.columns)
        return [self._covariance(i, j) for i in range(p) for j in range(p)]

    def pseudoinverse(self) -> list[Any]:
        """The projections are undone from the last, which keeps them accurate."""
        rows = []
        for j in range(len(self.columns)):
            row = self.orthogonal[-1] * 0
            for z, square, column in reversed(
                list(zip(self.orthogonal, self.squares, self.inverse, strict=True))
            ):
                row = row + z * ((column[j] - (z * row).sum()) / square)
            rows.append(row)
        return rows


def design_of(*args: Any, **options: Any) -> Design | MovingDesign:
    return (MovingDesign if of_parameters() else Design)(*args, **options)
