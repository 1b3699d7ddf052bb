"""Follow the profile likelihood of one parameter to the end of its interval.

Maximising over the other parameters can only fall short. So a value that the likelihood-ratio test
accepts is certainly inside the interval, while one that it rejects may be the optimiser's failure.
A quick search finds each end, and a thorough one then tries to get past it.
"""

from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from bootmix._core.arrays import Array
from bootmix.inference._objective import Objective
from bootmix.inference._search import (
    climb,
    climb_within_bounds,
    find_maximum,
    gradient_search,
    is_level,
    simplex_search,
)

TOLERANCE = 2e-3  # of the root of the deviance at an end
ROUNDS = 6  # of finding an end and trying to get past it


class Spread(NamedTuple):
    """`units` are the standard errors or, where there are none, steps of a like effect."""

    error: Array
    correlation: Array
    units: Array


def spread_of(f: Objective, estimate: Array, error: Array, correlation: Array) -> Spread:
    if (known := (error > 0) & (error < np.inf)).all():
        return Spread(error, correlation, error)
    steps = f.catching_errors().coordinate_steps(estimate, 0.5)
    return Spread(error, correlation, np.where(known, error, steps))


class Profile:
    """The profile of parameter `i`, on the `side` (-1 or 1) of the estimate.

    `best` is the highest point that it has met.
    """

    def __init__(self, f: Objective, estimate: Array, spread: Spread, i: int, side: int) -> None:
        self.objective = replace(f.catching_errors(), is_exact=False)
        self.estimate, self.i, self.side = estimate, i, side
        self.others = (np.arange(len(estimate)) != i) & (f.low < f.high)
        self.error, self.correlation, self.units = spread
        self.path = np.nan_to_num(spread.correlation[i]) * self.units  # the others, for one unit
        self.best, self.top = estimate, f(estimate)
        self.best_height, self.thorough = self.top, False
        self.limit = (f.low if side < 0 else f.high)[i]
        self.evaluations_left = 4000 * len(estimate) * (1 + len(estimate))
        # For each value tried: the root of the deviance, and the point that attains it.
        self.tried: dict[float, tuple[float, Array]] = {estimate[i]: (0.0, estimate)}

    def end(self, z: float) -> tuple[float, bool]:
        """Where the deviance reaches z^2 or the support ends, and whether that is sure."""
        for _ in range(ROUNDS):
            if not self._find_bracket(z):
                return self.limit, True
            inner, outer = self._narrow(z)
            if self._has_asymptote(z):
                return self.limit, True
            if self.evaluations_left < 0:
                return inner, False
            slack = TOLERANCE + min(16 * np.spacing(abs(inner)) / self.units[self.i], 0.2)
            at_cut = z - self.root_deviance(inner) < slack
            if not self.others.any():
                return inner, True
            beyond = outer + self.side * 1e-5 * abs(outer - self.estimate[self.i]) * at_cut
            beyond = min(beyond, self.limit) if self.side > 0 else max(beyond, self.limit)
            root, point = self._maximise(beyond, thorough=True)
            if root > z - slack * at_cut:
                return inner, at_cut or root == np.inf
            self.tried = {value: found for value, found in self.tried.items() if found[0] <= z}
            self.tried[beyond], self.thorough = (root, point), True
        return beyond, False

    def root_deviance(self, value: float) -> float:
        if value not in self.tried:
            self.tried[value] = self._maximise(value, self.thorough)
        return self.tried[value][0]

    def _current_bracket(self, z: float) -> tuple[float, float]:
        """The farthest value accepted, and the next one out, or the same if there is none."""
        values = sorted(self.tried, reverse=self.side < 0)
        last = max(k for k, value in enumerate(values) if self.tried[value][0] <= z)
        return values[last], values[min(last + 1, len(values) - 1)]

    def _find_bracket(self, z: float) -> bool:
        """Step outwards until a value is rejected, and return whether one was."""
        near, limit = self._current_bracket(z)[0], self.limit
        stride = z * self.units[self.i]
        # Without a standard error, the first strides may be far too short to show any fall.
        horizon = 1e3 * max(abs(near), not self.error[self.i] > 0)
        for step in range(250):
            far = min(near + stride, limit) if self.side > 0 else max(near - stride, limit)
            if self.root_deviance(far) > z:
                return True
            levelled = step >= 19 and self.root_deviance(far) < self.root_deviance(near) + 1e-4
            if far == limit or (levelled and abs(far) > horizon) or self._has_asymptote(z):
                break
            near, stride = far, stride * (2 if step < 19 else 16)
        return False

    def _has_asymptote(self, z: float) -> bool:
        """Whether the profile levels off below the cut while other parameters run away.

        They then follow an ever narrower ridge, on which any optimiser must fail in the end.
        """
        last = self._current_bracket(z)[0]
        root, point = self.tried[last]
        if not (np.abs(point - self.estimate) > 100 * self.units)[self.others].any():
            return False
        distance = abs(last - self.estimate[self.i])
        span = min(abs(self.limit - last), distance / 4)
        behind = [value for value in self.tried if self.side * (last - value) >= span > 0]
        if not behind:
            return False
        before = min(behind, key=lambda value: abs(last - value))
        slight = 0.01 * root * min(abs(last - before) / span, 3)
        return abs(root - self.root_deviance(before)) < min(slight, (z - root) / 10)

    def _narrow(self, z: float) -> tuple[float, float]:
        """Close the bracket, more tightly if the profile is steep or jumps there."""

        def excess(value: float) -> float:
            finished = self.evaluations_left < 0 or self._has_asymptote(z)
            return 0.0 if finished else min(self.root_deviance(value), 10 * z) - z

        previous = np.inf
        for _ in range(6):
            inner, outer = self._current_bracket(z)
            width = abs(outer - inner)
            if z - self.root_deviance(inner) > 1e-9 * z:
                brentq(excess, inner, outer, xtol=max(1e-9 * width, 1e-320), disp=False)
            inner, outer = self._current_bracket(z)
            gap = z - self.root_deviance(inner)
            if gap < 1e-5 or previous - gap < 1e-6:
                break
            previous = gap
        return inner, inner if gap < 1e-5 else outer

    def _maximise(self, value: float, thorough: bool) -> tuple[float, Array]:
        starts = self._starts(value)
        point = max(starts, key=self.objective)
        if self.others.any():
            section = self._section(value)
            moved = abs(value - self.estimate[self.i]) / self.units[self.i]
            units = self.units[self.others] * max(moved, 1)
            found = self._search(section, point[self.others], units, thorough)
            if thorough:
                # The path so far may have led to a lower local maximum, or a plateau.
                afresh = self._search(section, self.estimate[self.others], units, False)
                found = afresh if section(afresh) > section(found) + 1e-6 else found
                found = self._refine(section, found)
            point[self.others] = found
        height = self.objective(point)
        if height > self.best_height:
            self.best, self.best_height = point, height
        return np.sqrt(max(2 * (self.top - height), 0)), point

    def _search(self, section: Objective, start: Array, units: Array, thorough: bool) -> Array:
        """With the exact gradient, the covariance leads to the top in a few steps, as a rule."""
        if section.is_exact:
            found, is_top = climb(section, start, self._axes, units)
            if section.is_large and not is_top and section(found) > -np.inf:
                found, is_top = climb_within_bounds(section, found, self.units[self.others])
            if is_top:
                return found
        return _search_from(section.for_rough_ground(), start, units, thorough)

    @cached_property
    def _axes(self) -> Array:
        """A root of the others' covariance given parameter i. Those without one stay still."""
        known = np.isfinite(self.correlation.diagonal()) & np.isfinite(self.error) & self.others
        follow = np.nan_to_num(self.correlation[self.i, known])
        given = self.correlation[np.ix_(known, known)] - np.outer(follow, follow)
        variances, axes = np.linalg.eigh(given)
        root = np.zeros((len(known), len(axes)))
        root[known] = axes * np.sqrt(np.abs(variances)) * self.error[known, None]
        return root[self.others]

    def _starts(self, value: float) -> Array:
        """The nearest points solved, and where the covariance and their own trend lead."""
        solved = [other for other, (root, _) in self.tried.items() if root < np.inf]
        solved.sort(key=lambda other: abs(other - value))
        behind = next(other for other in solved if self.side * (value - other) >= 0)
        point = self.tried[behind][1]
        starts = [point, point + self.path * ((value - behind) / self.units[self.i])]
        # A point farther out may lie on a lower hill, so those farther in have their own trend.
        inner = [other for other in solved if self.side * (value - other) > 0]
        for pair in (solved[:2], inner[:2]):
            if len(pair) == 2:
                first, second = (self.tried[other][1] for other in pair)
                share = (value - pair[0]) / (pair[1] - pair[0])
                starts += [first, first + share * (second - first)]
        clipped = np.clip(starts, self.objective.low, self.objective.high)
        clipped[:, self.i] = value
        return clipped

    def _section(self, value: float) -> Objective:
        """The likelihood as a function of the other parameters."""
        point, others = self.estimate.copy(), self.others
        point[self.i] = value
        centre, radius = self.estimate[others], 1e6 * self.units[others]
        columns = np.r_[True, others]

        def height(rest: Array) -> float:
            point[others] = rest
            self.evaluations_left -= 1
            value = self.objective(point)
            # Far out, as where a t law turns normal, terms that cancel can leave peaks of noise.
            if value > -np.inf and (remote := np.abs(rest - centre) > radius).any():
                for k in range(1, 5):
                    point[others] = rest * (1 - 1e-12 * k * remote)
                    if abs(self.objective(point) - value) > 1e-4:
                        return -np.inf
            return value

        def compiled(rests: Array) -> Array:
            points = np.tile(point, (len(rests), 1))
            points[:, others] = rests
            self.evaluations_left -= len(rests)
            found = self.objective.evaluate(points)[:, columns]
            for row in np.flatnonzero((np.abs(rests - centre) > radius).any(axis=1)):
                found[row, 0] = height(rests[row])
            return found

        section = Objective(height, self.objective.low[others], self.objective.high[others])
        if self.objective.compiled:
            section.compiled, section.is_exact = compiled, True
        return section

    def _refine(self, section: Objective, x: Array) -> Array:
        """Go on with Newton's method and the simplex, unless x is plainly the maximum."""
        for _ in range(5):
            height = section(x)
            if height == -np.inf or self._is_stationary(section, x):
                break
            x = max(x, find_maximum(section.for_rough_ground(), x).x, key=section)
            x = simplex_search(section.for_rough_ground(), x)
            if section(x) < height + 1e-6:
                break
        return x

    def _is_stationary(self, section: Objective, x: Array) -> bool:
        """Whether x is a smooth maximum along each axis of the covariance given parameter i."""
        if section.is_large:
            return is_level(section, x, self.units[self.others], 1e-3)
        if self._axes.shape[1] < len(x) or not np.isfinite(self.error[self.i]):
            return False
        up, down = section(x) - section.around(x, 0.02 * self._axes.T)
        # A quadratic falls by 2e-4, and this leaves it less than 1e-5 to gain.
        fall = up + down
        return bool(((fall > 0) & (fall < 2e-3) & ((up - down) ** 2 < 8e-5 * fall)).all())


def _search_from(section: Objective, start: Array, units: Array, thorough: bool) -> Array:
    """Search from `start` or, if that is outside the support, from a point that is inside.

    That is sought ever farther away: along each axis and, if `thorough`, in between.
    """
    if section(start) > -np.inf:
        return gradient_search(section, start)
    directions = np.eye(len(start))
    if thorough and len(start) > 1:
        directions = np.r_[directions, np.random.default_rng(0).normal(size=(16, len(start)))]
    for length in 4.0 ** (np.arange(-8, 9) if thorough else np.arange(-1, 4)):
        for step, sign in product(length * directions * units, (1, -1)):
            if section(start + sign * step) > -np.inf:
                return gradient_search(section, start + sign * step)
    return start
