"""A user's log-likelihood or log density, and its derivatives by finite differences.

Parameters come in any units, so every step is sized by how much it changes the function. Points are
evaluated many at a time, which a compiled function shares among threads.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from bootmix._core.arrays import Array

# A finite difference lowers the function by about this, so it spans 1/20 of a standard error.
DROP = 1e-3
FEW_PARAMETERS = 30  # beyond which a search without the gradient takes too long

OnRows = Callable[[Array], Array]
# It yields lengths, is sent the function's change to either side, and returns its choice.
StepSearch = Generator[float, list[float], float]


@dataclass(eq=False)
class Objective:
    """A function to maximise. It is minus infinity outside its bounds, and where it is NaN.

    `gradient` and `hessian` are the user's own. `compiled` takes points as rows, and gives a row
    with the value and then the gradient for each. That gradient is used if `is_exact`.
    """

    function: Callable[[Array], float]
    low: Array
    high: Array
    gradient: Callable[[Array], Array] | None = None
    hessian: Callable[[Array], Array] | None = None
    drop: float = DROP
    compiled: OnRows | None = None
    is_exact: bool = False
    last_steps: tuple[Array, float] | None = None  # and the change that they made
    _recent: dict[bytes, Array] = field(default_factory=dict, init=False)

    def __call__(self, x: Array) -> float:
        if self.is_exact:
            return float(self.outputs(x[None])[0, 0])
        value = self.function(x) if self._in_bounds(x) else -np.inf
        return value if math.isfinite(value) else -np.inf

    def _in_bounds(self, x: Array) -> Any:
        return ((self.low <= x) & (x <= self.high)).all(axis=-1)

    def values(self, points: Array) -> Array:
        if not self.compiled:
            return np.array([self(x) for x in points])
        return (self.outputs if self.is_exact else self.evaluate)(points)[:, 0]

    def around(self, x: Array, steps: Array) -> Array:
        """The values a step up and a step down from x, as (side, row of `steps`)."""
        return self.values(np.concatenate([x + steps, x - steps])).reshape(2, -1)

    def evaluate(self, points: Array) -> Array:
        """What `compiled` gives. Outside the support the gradient is NaN."""
        assert self.compiled
        if (inside := self._in_bounds(points)).all() and len(points):
            found = self.compiled(points)
        else:
            found = np.full((len(points), 1 + len(self.low)), np.nan)
            if inside.any():
                found[inside] = self.compiled(points[inside])
        if (outside := ~np.isfinite(found[:, 0])).any():
            found[outside, 0], found[outside, 1:] = -np.inf, np.nan
        return found

    def outputs(self, points: Array) -> Array:
        """As `evaluate`. The points that sized the steps are kept, and give the curvature too."""
        recent, keys = self._recent, [x.tobytes() for x in points]
        if new := [row for row, key in enumerate(keys) if key not in recent]:
            recent.update(zip([keys[row] for row in new], self.evaluate(points[new]), strict=True))
        found = np.array([recent[key] for key in keys]).reshape(len(keys), 1 + len(self.low))
        for key in list(islice(recent, max(len(recent) - 6 * len(self.low) - 32, 0))):
            del recent[key]
        return found

    @property
    def is_large(self) -> bool:
        """Whether only a search by the exact gradient can end in good time."""
        return self.is_exact and len(self.low) > FEW_PARAMETERS

    def for_rough_ground(self) -> "Objective":
        """Differences of values see across kinks and jumps, where the exact gradient misleads."""
        return self if self.is_large else replace(self, is_exact=False, drop=DROP)

    def catching_errors(self, only_on_bounds: bool = False) -> "Objective":
        """A copy that is minus infinity also where the function raises, as `math.log(0)` does."""

        def is_excused(x: Array) -> bool:
            return not only_on_bounds or ((x == self.low) != (x == self.high)).any()

        def function(x: Array) -> float:
            try:
                return self.function(x)
            except (ValueError, ArithmeticError):
                if is_excused(x):
                    return -np.inf
                raise

        def compiled(points: Array) -> Array:
            try:
                return self.evaluate(points)
            except (ValueError, ArithmeticError):
                if len(points) == 1 and not is_excused(points[0]):
                    raise
                if len(points) == 1:
                    return np.full((1, 1 + points.shape[1]), np.nan)
            return np.concatenate([compiled(x[None]) for x in points])

        safe = compiled if self.compiled else None
        found = replace(self, function=function, compiled=safe)
        return found if only_on_bounds else replace(found, gradient=None, hessian=None)

    def coordinate_steps(self, x: Array, change: float) -> Array:
        """For each parameter, a step that changes the function by about `change`."""
        guesses = 1e-2 * np.where(x == 0, 1, np.abs(x))
        if self.is_exact and self.last_steps:
            last = self.last_steps[0] * math.sqrt(change / self.last_steps[1])
            guesses = np.where((last > 1e-250) & (last < 1e250), last, guesses)
        height, moves = self(x), self.low < self.high
        searches = [_seek_widely(guess, change, height) for guess in guesses[moves].tolist()]
        guesses[moves] = self._run(searches, x, np.eye(len(x))[moves], height)
        self.last_steps = guesses, change
        return guesses

    def _run(self, searches: list[StepSearch], x: Array, directions: Array, height: float) -> Array:
        """Run a search along each row of `directions`, all side by side."""
        lengths = np.array([next(search) for search in searches])
        waiting = list(range(len(searches)))
        while waiting:
            changes = np.abs(self.around(x, lengths[waiting, None] * directions[waiting]) - height)
            asked, waiting = waiting, []
            for row, both in zip(asked, changes.T.tolist(), strict=True):
                try:
                    lengths[row] = searches[row].send(both)
                    waiting.append(row)
                except StopIteration as end:
                    lengths[row] = end.value
        return lengths

    def slopes(self, function: OnRows, x: Array, steps: Array) -> Array:
        """The change in `function` over each row of `steps`, from the sides in its support."""
        ends = np.concatenate([x + steps, x - steps])
        inside = self._in_bounds(ends)
        values = function(np.where(inside[:, None], ends, x))
        if not (finite := np.isfinite(values).reshape(len(ends), -1).all(axis=1)).all():
            values[~finite] = function(x[None])[0]
        changes = values[: len(steps)] - values[len(steps) :]
        changes.T[...] *= np.where((inside & finite).reshape(2, -1).all(axis=0), 0.5, 1)
        return changes

    def precise_slopes(self, function: OnRows, x: Array, steps: Array) -> Array:
        """Richardson's extrapolation of `slopes`."""
        return (8 * self.slopes(function, x, steps / 2) - self.slopes(function, x, steps)) / 3

    def rises(self, x: Array, steps: Array) -> Array:
        """The function's own slope along each row of `steps`."""
        found = self._exact_rises(x[None], steps)[0]
        if (unknown := ~np.isfinite(found)).any():
            found[unknown] = self.precise_slopes(self.values, x, steps[unknown])
        return found

    def _exact_rises(self, points: Array, steps: Array) -> Array:
        """As (point, step), and NaN where there is no exact gradient."""
        if not self.is_exact:
            return np.full((len(points), len(steps)), np.nan)
        moving = steps.any(axis=0)  # the slope of a parameter on its bound may be infinite
        return self.outputs(points)[:, 1:][:, moving] @ steps[:, moving].T

    def quadratic_at(self, x: Array) -> tuple[Array, Array]:
        """Axes along which the curvature at x is 1, or NaN if it is flat, and their slopes."""
        basis = self.principal_axes(x, np.diag(self.coordinate_steps(x, self.drop)))[2]
        curvature = self.curvature(x, basis)
        if not np.linalg.eigvalsh(curvature)[0] > 1e-12 * max(abs(self(x)), 1):
            return np.full_like(basis, np.nan), np.zeros(len(x))
        root = matrix_root(np.linalg.inv(curvature))
        return basis @ root, self.rises(x, basis.T) @ root

    def principal_axes(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The steps resized, their curvature's eigenvectors, and steps along those.

        Strong correlations cost no digits when the curvature is measured along these last. If the
        exact gradient shows that they are weak, the steps are not turned.
        """
        guesses = np.ones(steps.shape[1])
        axes = self._resized(x, steps, guesses)
        rough = self.rough_curvature(x, axes)
        if np.isfinite(rough).all():
            sizes, turns = np.linalg.eigh(rough)
            if (sizes > 0.1 * self.drop).all() and self.is_exact:
                return axes, np.eye(len(sizes)), axes
        if not (np.isfinite(rough).all() and (sizes > 0.01 * self.drop).all()):
            sizes, turns = np.linalg.eigh(self.curvature(x, axes))  # a ridge needs every digit
        if self.is_exact:
            guesses = np.sqrt(2 * self.drop / np.maximum(sizes, 1e-6 * self.drop))
        return axes, turns, self._resized(x, axes @ turns, guesses)

    def _resized(self, x: Array, directions: Array, guesses: Array) -> Array:
        height = self(x)
        searches = [_seek(guess, self.drop, height, both_ways=True) for guess in guesses.tolist()]
        lengths = guesses * self._run(searches, x, directions.T, height)
        return exact_steps(x, directions * np.minimum(lengths, 1e6))

    def rough_curvature(self, x: Array, basis: Array, share: float = 1) -> Array:
        """From the exact gradient at a `share` of each step. It is NaN where there is none."""
        changes = self._slope_changes(x, basis.T, share)
        changes = np.where(np.isfinite(changes), changes, changes.T)
        return (changes + changes.T) / 2

    def _slope_changes(self, x: Array, steps: Array, share: float) -> Array:
        rises = self._exact_rises(np.concatenate([x + share * steps, x - share * steps]), steps)
        return (rises[len(steps) :] - rises[: len(steps)]) / (2 * share)

    def _exact_curvature(self, x: Array, basis: Array) -> Array:
        """Shorter steps are taken until its error is a millionth or less."""
        changes = self._slope_changes(x, basis.T, 1)
        if not (self.is_exact and changes.size):
            return changes
        if np.isfinite(changes).all():
            # The fourth derivatives make it uneven, and make its diagonal differ from the values'.
            drops = 2 * self(x) - self.around(x, basis.T).sum(axis=0)
            error = np.abs(changes - changes.T + np.diag(2 * (changes.diagonal() - drops))).max()
            if error < 1e-6 * np.linalg.eigvalsh(changes)[0]:
                return (changes + changes.T) / 2
        far, near = (self.rough_curvature(x, basis, share) for share in (1, 0.5))
        if not (np.abs(far - near) < 1e-4 * self.drop).all():
            far, near = near, self.rough_curvature(x, basis, 0.25)
        return (4 * near - far) / 3  # Richardson's extrapolation

    def curvature(self, x: Array, basis: Array) -> Array:
        """Minus the Hessian, in units of the basis."""
        steps, gradient = basis.T, self.gradient
        if self.hessian:
            return -steps @ self.hessian(x) @ basis
        if gradient and len(steps):
            changes = self.precise_slopes(on_rows(gradient), x, steps / 2) @ basis
            return -(changes + changes.T)
        curvature = self._exact_curvature(x, basis)
        unknown = ~np.isfinite(curvature)
        for i in np.flatnonzero(unknown.any(axis=1)).tolist():
            if unknown[i, i]:
                curvature[i, i] = self._bends(x, steps[i : i + 1])[0]
            if len(j := np.flatnonzero(unknown[i, :i])):
                both = self._bends(x, steps[j] + steps[i]) - self._bends(x, steps[j] - steps[i])
                curvature[i, j] = curvature[j, i] = both / 4
        return curvature

    def _bends(self, x: Array, steps: Array) -> Array:
        """Minus the second derivative along each row of `steps`, from values alone."""
        up, down = self.around(x, np.r_[0.25 * steps, 0.5 * steps])
        near, far = np.split(2 * self(x) - up - down, 2)
        found = (64 * near - 4 * far) / 3  # Richardson's extrapolation
        return np.where(np.isfinite(found), found, 0.0)


def _seek(guess: float, change: float, height: float, both_ways: bool = False) -> StepSearch:
    """The multiple of `guess` at which the function changes by about `change`; inf if none."""
    length, too_far, change = 1.0, math.inf, max(change, 1e-11 * abs(height))
    for _ in range(60):
        inside = [one for one in (yield length * guess) if one < math.inf]
        found = max(inside) if len(inside) > both_ways else math.inf
        if found > 4 * change:
            too_far = length
            length *= max(1e-2, math.sqrt(change / found)) if found < math.inf else 0.25
        elif found > change / 4 or length > too_far / 5:
            return length
        else:
            length = min(length * math.sqrt(change / max(found, 1e-4 * change)), too_far / 2)
            if length > 1e30:
                break
    return length if too_far < math.inf else math.inf


def _seek_widely(guess: float, change: float, height: float) -> StepSearch:
    """The step itself. `_seek` spans 30 powers of ten each way, so extreme units take several."""
    step = guess
    length = first = yield from _seek(step, change, height)
    while not 1e-30 < length < math.inf and 1e-260 < step < 1e260:
        step *= min(length, 1e30)
        length = yield from _seek(step, change, height)
    if 1e-30 < length < math.inf:
        return step * length
    return guess * first if first < math.inf else guess


def on_rows(function: Callable[[Array], Any]) -> OnRows:
    return lambda points: np.array([function(x) for x in points])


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
