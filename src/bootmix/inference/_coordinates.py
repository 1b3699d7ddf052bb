"""Coordinates in which a simplex or an ordered vector needs only a pair of bounds for each item.

Unlike the samplers' free scale, they reach the boundary, where a maximum may lie. An ordered vector
becomes one of its items and the gaps. A simplex loses its largest item, the pivot.
"""

from dataclasses import replace

import numpy as np

from bootmix._core.arrays import Array
from bootmix.inference._layout import Layout
from bootmix.inference._objective import Objective


class Coordinates:
    """They are linear, with a Jacobian of 1: the pivot is what the other items leave over.

    In `ratios`, the others are multiples of the pivot, so that no search can run it below zero.
    Then item `lead`, if there is one, is itself a coordinate, as its profile needs. Points and
    slopes lie along the last axis.
    """

    def __init__(self, layout: Layout, x: Array, ratios: bool = False, lead: int = -1) -> None:
        self.ratios, self.lead, self.size = ratios, lead, len(x)
        self.simplexes, self.ordered = layout.rows("simplex"), layout.rows("ordered")
        self.is_plain = not layout.kinds
        self.pivots = []
        for rows in self.simplexes:
            largest = np.where(rows == lead, -1, x[rows]).argmax(axis=1)
            self.pivots.append(rows[np.arange(len(rows)), largest])
        self.kept = np.ones(len(x), bool)  # the items that give their place to a coordinate
        for pivots in self.pivots:
            self.kept[pivots] = False

    @property
    def lead_position(self) -> int:
        """Among the coordinates. The item that anchors an ordered vector takes the first place."""
        firsts = [row[0] for rows in self.ordered for row in rows if self.lead in row]
        return int(self.kept[: firsts[0] if firsts else self.lead].sum())

    def objective(self, f: Objective) -> Objective:
        """The function in these coordinates. The user's Hessian goes only into linear ones."""
        if self.is_plain:
            return f
        low, high, gradient, hessian = f.low.copy(), f.high.copy(), f.gradient, f.hessian
        for rows in self.ordered:
            low[rows[:, 1:]] = 0
        for rows in self.simplexes * self.ratios:
            high[rows[rows != self.lead]] = np.inf
        by_values = replace(f, is_exact=False)

        def compiled(u: Array) -> Array:
            found = f.evaluate(self.point(u))
            return np.column_stack([found[:, 0], self.pulled(u, found[:, 1:])])

        found = Objective(lambda u: by_values(self.point(u)), low[self.kept], high[self.kept])
        if f.compiled:
            found.compiled, found.is_exact = compiled, f.is_exact
        if gradient:
            found.gradient = lambda u: self.pulled(u, gradient(self.point(u)))
        if hessian and not self.ratios:
            found.hessian = lambda u: self.pulled(u, self.pulled(u, hessian(self.point(u))).T)
        return found

    def of(self, x: Array) -> Array:
        """The coordinates of a point."""
        u = x.copy()
        for rows in self.ordered:
            anchors = rows[np.arange(len(rows)), (rows == self.lead).argmax(axis=1)]
            u[..., rows[:, 0]], u[..., rows[:, 1:]] = x[..., anchors], np.diff(x[..., rows])
        for rows, pivots in zip(self.simplexes, self.pivots, strict=True) if self.ratios else ():
            ratios = x[..., rows] / np.maximum(x[..., pivots, None], 1e-300)
            u[..., rows] = np.where(rows == self.lead, x[..., rows], ratios)
        return u[..., self.kept]

    def point(self, u: Array, total: float = 1) -> Array:
        """The point with these coordinates. With a `total` of 0, it maps linear ones' steps."""
        if self.is_plain:
            return u
        x = self._spread(u, self.ratios)
        for rows in self.ordered:
            sums = np.cumsum(np.where(rows == rows[:, :1], 0, x[..., rows]), axis=-1)
            at_anchor = np.where(rows == self.lead, sums, 0).sum(axis=-1, keepdims=True)
            x[..., rows] = x[..., rows[:, :1]] + (sums - at_anchor)
        for rows, pivots in zip(self.simplexes, self.pivots, strict=True):
            if self.ratios:
                weights, scale = self._weights(x, rows)
                x[..., rows] = np.where(rows == self.lead, x[..., rows], weights * scale)
            else:
                x[..., pivots] = total - x[..., rows].sum(axis=-1)
        return x

    def pushed(self, steps: Array) -> Array:
        """Columns that are steps in linear coordinates, as steps of the items."""
        return steps if self.is_plain else self.point(steps.T, total=0).T

    def pulled(self, u: Array, slopes: Array) -> Array:
        """Slopes along the coordinates at u, from those along the items."""
        if self.is_plain:
            return slopes
        found = slopes.copy()
        for rows in self.ordered:
            tails = np.cumsum(slopes[..., rows[:, ::-1]], axis=-1)[..., ::-1]
            is_below = (rows > rows[:, :1]) & (rows <= self.lead) & (rows[:, -1:] >= self.lead)
            found[..., rows] = tails - is_below * tails[..., :1]
        for rows, pivots in zip(self.simplexes, self.pivots, strict=True):
            if self.ratios:
                weights, scale = self._weights(self._spread(u, 1), rows)
                shares = weights / weights.sum(axis=-1, keepdims=True)
                mean = (shares * slopes[..., rows]).sum(axis=-1, keepdims=True, where=shares > 0)
                found[..., rows] = (slopes[..., rows] - mean) * np.where(
                    rows == self.lead, 1, scale
                )
            else:
                found[..., rows] -= slopes[..., pivots, None]
        return found[..., self.kept]

    def lifted(self, x: Array, slopes: Array) -> Array:
        """Slopes along the items at x, from those along linear coordinates.

        They are those of a function that divides each simplex by its sum, and so are zero at a
        maximum, whatever the function itself does away from the simplex.
        """
        found = self._spread(slopes, 0)
        for rows in self.ordered:
            found[..., rows[:, :-1]] -= found[..., rows[:, 1:]]
        for rows in self.simplexes:
            terms = x[rows] * found[..., rows]
            found[..., rows] -= terms.sum(axis=-1, keepdims=True, where=x[rows] > 0)
        return found

    def items(self, marked: Array) -> Array:
        """The items that these coordinates stand for: both ends, in the case of a gap."""
        found = self._spread(marked, False)
        for rows in self.ordered:
            found[rows[:, :-1]] |= found[rows[:, 1:]]
        return found

    def _spread(self, u: Array, pivot: float) -> Array:
        found = np.full((*u.shape[:-1], self.size), pivot, u.dtype)
        found[..., self.kept] = u
        return found

    def _weights(self, spread: Array, rows: Array) -> tuple[Array, Array]:
        """The ratios, and the factor that makes them add up to what the lead leaves over."""
        weights = np.where(rows == self.lead, 0, spread[..., rows])
        rest = 1 - np.where(rows == self.lead, spread[..., rows], 0).sum(axis=-1, keepdims=True)
        return weights, rest / weights.sum(axis=-1, keepdims=True)
