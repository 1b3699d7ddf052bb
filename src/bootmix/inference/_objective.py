"""A user's log-likelihood or log density, and its derivatives by finite differences.

Parameters come in any units, so every step is sized by how much it changes the function.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array

# A finite difference lowers the function by about this, so it spans 1/20 of a standard error.
DROP = 1e-3


def check_start(x0: Any, name: str, bounds: Any) -> tuple[Array, Array, Array]:
    """The start as a vector, and the lower and upper bounds."""
    start = numeric_array(x0, f"`{name}`").astype(np.float64)
    if start.ndim > 1 or not start.size or not np.isfinite(start).all():
        raise ValueError(
            f"`{name}` must be a finite number, or a vector of them that is not empty."
        )
    start = start.ravel()
    if isinstance(bounds, Bounds):
        bounds = np.c_[np.broadcast_arrays(bounds.lb, bounds.ub, start)[:2]]
    ends = np.array([(None, None)] * len(start) if bounds is None else bounds, float, ndmin=2)
    if ends.shape != (len(start), 2):
        raise ValueError(
            f"`bounds` must hold a pair (low, high) for each of {len(start)} parameters."
        )
    low, high = np.where(np.isnan(ends), [-np.inf, np.inf], ends).T
    if not ((low <= start) & (start <= high)).all():
        raise ValueError(f"`{name}` must lie within `bounds`.")
    return start, low, high


@dataclass(eq=False)
class Objective:
    """A function to maximise. It is minus infinity outside its bounds, and where it is NaN."""

    function: Callable[[Array], float]
    low: Array
    high: Array
    gradient: Callable[[Array], Array] | None = None
    hessian: Callable[[Array], Array] | None = None
    drop: float = DROP

    def __call__(self, x: Array) -> float:
        value = self.function(x) if self._in_bounds(x) else -np.inf
        return value if math.isfinite(value) else -np.inf

    def _in_bounds(self, x: Array) -> Any:
        return ((self.low <= x) & (x <= self.high)).all()

    def catching_errors(self) -> "Objective":
        """A copy that is minus infinity also where the function raises, as `math.log(0)` does."""

        def function(x: Array) -> float:
            try:
                return self.function(x)
            except (ValueError, ArithmeticError):
                return -np.inf

        return Objective(function, self.low, self.high, drop=self.drop)

    def step_length(
        self, x: Array, direction: Array, change: float, both_ways: bool = False
    ) -> float:
        """How far along `direction` the function changes by about `change`; inf if never."""
        height, length, too_far = self(x), 1.0, np.inf
        change = max(change, 1e-11 * abs(height))
        for _ in range(60):
            changes = np.abs([self(x + sign * length * direction) - height for sign in (1, -1)])
            inside = changes[changes < np.inf]
            found = inside.max() if len(inside) > both_ways else np.inf
            if found > 4 * change:
                too_far = length
                length *= max(1e-2, np.sqrt(change / found)) if found < np.inf else 0.25
            elif found > change / 4 or length > too_far / 5:
                return length
            else:
                length = min(length * np.sqrt(change / max(found, 1e-4 * change)), too_far / 2)
                if length > 1e30:
                    break
        return length if too_far < np.inf else np.inf

    def coordinate_steps(self, x: Array, change: float) -> Array:
        """For each parameter, a step that changes the function by about `change`."""
        guesses = np.diag(1e-2 * np.where(x == 0, 1, np.abs(x)))
        return np.array([self._coordinate_step(x, guess, change) for guess in guesses])

    def _coordinate_step(self, x: Array, direction: Array, change: float) -> float:
        """One `step_length` spans 30 powers of ten each way, so extreme units take several."""
        guess = direction.sum()
        length = first = self.step_length(x, direction, change)
        while not 1e-30 < length < np.inf and 1e-260 < direction.sum() < 1e260:
            direction = direction * min(length, 1e30)
            length = self.step_length(x, direction, change)
        if 1e-30 < length < np.inf:
            return direction.sum() * length
        return guess * first if first < np.inf else guess

    def slope(self, function: Callable[[Array], Any], x: Array, step: Array) -> Any:
        """The change in `function` over one `step`, from whichever sides are in its support."""
        ends = {sign: x + sign * step for sign in (1, -1)}
        values = {sign: function(end) for sign, end in ends.items() if self._in_bounds(end)}
        values = {sign: value for sign, value in values.items() if np.isfinite(value).all()}
        if len(values) == 2:
            return (values[1] - values[-1]) / 2
        here = function(x)
        return sum((sign * (value - here) for sign, value in values.items()), 0 * here)

    def quadratic_at(self, x: Array) -> tuple[Array, Array]:
        """Axes along which the curvature at x is 1, or NaN if it is flat, and their slopes."""
        basis = self.principal_axes(x, np.diag(self.coordinate_steps(x, self.drop)))[2]
        curvature = self.curvature(x, basis)
        if not np.linalg.eigvalsh(curvature)[0] > 1e-12 * max(abs(self(x)), 1):
            return np.full_like(basis, np.nan), np.zeros(len(x))
        root = matrix_root(np.linalg.inv(curvature))
        return basis @ root, self.precise_slopes(self, x, basis.T) @ root

    def principal_axes(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The steps resized, their curvature's eigenvectors, and steps along those.

        Strong correlations cost no digits when the curvature is measured along these last.
        """
        axes = self._resized(x, steps)
        turns = np.linalg.eigh(self.curvature(x, axes))[1]
        return axes, turns, self._resized(x, axes @ turns)

    def _resized(self, x: Array, directions: Array) -> Array:
        lengths = [self.step_length(x, step, self.drop, both_ways=True) for step in directions.T]
        return exact_steps(x, directions * np.minimum(lengths, 1e6))

    def precise_slopes(self, function: Callable[[Array], Any], x: Array, steps: Array) -> Array:
        """Richardson's extrapolation of `slope`, for each row of `steps`."""
        slope = partial(self.slope, function, x)
        return np.array([(8 * slope(step / 2) - slope(step)) / 3 for step in steps])

    def curvature(self, x: Array, basis: Array) -> Array:
        """Minus the Hessian, in units of the basis."""
        steps, size = basis.T, basis.shape[1]
        if self.hessian:
            return -steps @ self.hessian(x) @ basis
        if self.gradient and size:
            changes = self.precise_slopes(self.gradient, x, steps / 2) @ basis
            return -(changes + changes.T)
        height = self(x)

        def along(step: Array) -> float:
            near, far = (2 * height - self(x + h * step) - self(x - h * step) for h in (0.25, 0.5))
            value = (64 * near - 4 * far) / 3  # Richardson's extrapolation
            return value if np.isfinite(value) else 0.0

        curvature = np.diag([along(step) for step in steps])
        for i, j in combinations(range(size), 2):
            both = along(steps[i] + steps[j]) - along(steps[i] - steps[j])
            curvature[i, j] = curvature[j, i] = both / 4
        return curvature


def exact_steps(x: Array, steps: Array) -> Array:
    """The columns of `steps`, rounded so that x moves by exactly a quarter of each."""
    exact = 4 * ((x[:, None] + steps / 4) - x[:, None])
    sizes = np.abs(steps).max(axis=1, initial=1e-300, keepdims=True)
    changes = (exact - steps) / sizes
    if not 1e-9 < np.abs(changes).max(initial=0) < np.inf:
        return steps
    # Steps that change by less than half, in terms of each other, stay independent.
    slight = np.abs(np.linalg.pinv(steps / sizes) @ changes).sum(axis=0) < 0.5
    return np.where(slight, exact, steps)


def matrix_root(matrix: Array) -> Array:
    variances, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(variances)
