"""Piecewise polynomials, which is the form that every spline of one variable takes here."""

import math
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.recorder.calls import is_computed, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.curves.tables import Table, floats, position, replaced, trailing


class Pieces:
    """Each of the `coefficients` has a row for each piece, and the highest power comes first.

    The powers are those of the distance from the piece's left end. The outer pieces go on for ever.
    """

    def __init__(self, breaks: Any, coefficients: list[Any]) -> None:
        self.breaks, self.coefficients = lift(breaks), list(map(lift, coefficients))
        self.n_trailing = self.coefficients[0].ndim - 1
        self._starts, self._tables = Table(self.breaks[:-1]), list(map(Table, coefficients))

    def find(self, x: Any, side: str = "right") -> Any:
        return position(self.breaks[1:-1], x, side)

    def at(self, x: Any, piece: Any = None) -> Any:
        piece = self.find(x) if piece is None else piece
        found, *others = (table[piece] for table in self._tables)
        offset = trailing(x - self._starts[piece], self.n_trailing)
        for coefficient in others:
            found = found * offset + coefficient
        return found if others else np.where(offset == offset, found, np.nan)

    def is_outside(self, x: Any) -> Any:
        return trailing((x < self.breaks[0]) | (x > self.breaks[-1]), self.n_trailing)

    def within(self, x: Any, elsewhere: float) -> Any:
        return replaced(self.at(x), self.is_outside(x), elsewhere)

    def derivative(self, order: int) -> "Pieces":
        if order < 0:
            refuse("it takes a derivative of a negative order")
        powers = range(len(self.coefficients) - 1, order - 1, -1)
        kept = [c * math.perm(n, order) for c, n in zip(self.coefficients, powers, strict=False)]
        return Pieces(self.breaks, kept or [np.zeros(self.coefficients[0].shape)])

    def _areas(self, widths: Any) -> Any:
        """Under each piece, up to that distance from its left end."""
        found, widths = 0.0, trailing(widths, self.n_trailing)
        for place, c in enumerate(self.coefficients):
            found = (found + c / (len(self.coefficients) - place)) * widths
        return found

    def antiderivative(self, order: int) -> "Pieces":
        """It is zero at the first break."""
        if order <= 0:
            return self.derivative(-order)
        totals = np.cumsum(self._areas(np.diff(self.breaks)), axis=0)
        before = np.concatenate([np.zeros((1, *totals.shape[1:])), totals[:-1]])
        raised = [c / (len(self.coefficients) - at) for at, c in enumerate(self.coefficients)]
        return Pieces(self.breaks, [*raised, before]).antiderivative(order - 1)

    def integral(self, a: Any, b: Any) -> Any:
        """Piece by piece, so that an integral over a tail loses no digits to the rest."""
        if np.ndim(a) or np.ndim(b):
            refuse("the limits of an integral are not numbers")
        inner = self.breaks[1:-1]
        lows, highs = np.concatenate([[-np.inf], inner]), np.concatenate([inner, [np.inf]])
        first, final = (np.minimum(np.maximum(x, lows), highs) - self.breaks[:-1] for x in (a, b))
        return (self._areas(final) - self._areas(first)).sum(axis=0)


def hermite(x: Any, y: Any, slopes: Any) -> Pieces:
    """The cubics with these values and slopes at the knots."""
    widths = trailing(np.diff(x), y.ndim - 1)
    secants = np.diff(y, axis=0) / widths
    excess = (slopes[:-1] + slopes[1:] - 2 * secants) / widths
    curvatures = (secants - slopes[:-1]) / widths - excess
    return Pieces(x, [excess / widths, curvatures, slopes[:-1], y[:-1]])


def basis(t: Any, k: int) -> tuple[Pieces, Array]:
    """The k + 1 B-splines that are not zero on each piece, and the number of the first of them."""
    from scipy.interpolate import BSpline

    if is_computed(t):
        refuse("the knots of a B-spline are computed")
    t = unwrap(floats(t))
    n = len(t) - k - 1
    # B-splines that are k + 1 apart never overlap, so k + 1 sums of them show them all.
    combs = BSpline(t, np.eye(k + 1)[np.arange(n) % (k + 1)], k)
    if t[k] == t[k + 1] or t[n - 1] == t[n]:
        refuse("a B-spline's first or last piece has no width")
    firsts = np.flatnonzero(np.diff(t[k : n + 1]))
    starts, local = t[firsts + k], (firsts[:, None] + np.arange(k + 1)) % (k + 1)
    taylor = [combs(starts, order) / math.factorial(order) for order in range(k, -1, -1)]
    coefficients = [np.take_along_axis(one, local, 1) for one in taylor]
    return Pieces(np.append(starts, t[n]), coefficients), firsts


def of_b_spline(t: Any, c: Any, k: int) -> Pieces:
    splines, firsts = basis(t, k)
    if len(c := floats(c)) <= firsts[-1] + k:
        refuse("a B-spline has too few coefficients")
    table = Table(c)
    local = [table[firsts + one] for one in range(k + 1)]
    coefficients = [
        sum(trailing(weights[:, one], c.ndim - 1) * local[one] for one in range(k + 1))
        for weights in splines.coefficients
    ]
    return Pieces(splines.breaks, coefficients)
