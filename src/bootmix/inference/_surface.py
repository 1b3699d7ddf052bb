"""Climb a user's log-likelihood or log density, and measure its curvature at the top.

Parameters come in any units, so every step is sized by how much it changes the function.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array
from bootmix.inference._peak import Peak

# A finite difference lowers the function by about this: a twentieth of a standard error.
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


class Surface:
    """A function to maximise. It is minus infinity outside its bounds, and where it is NaN."""

    def __init__(
        self,
        function: Callable[[Array], float],
        low: Array,
        high: Array,
        gradient: Callable[[Array], Array] | None = None,
        hessian: Callable[[Array], Array] | None = None,
    ) -> None:
        self.function, self.low, self.high = function, low, high
        self.gradient, self.hessian = gradient, hessian
        self.drop = DROP

    def __call__(self, x: Array) -> float:
        if not ((self.low <= x) & (x <= self.high)).all():
            return -np.inf
        value = self.function(x)
        return value if np.isfinite(value) else -np.inf

    def forgiving(self) -> "Surface":
        """The same, but minus infinity also where the function fails, as `math.log` does at 0."""

        def function(x: Array) -> float:
            try:
                return self.function(x)
            except (ValueError, ArithmeticError):
                return -np.inf

        surface = Surface(function, self.low, self.high)
        surface.drop = self.drop
        return surface

    def reach(self, x: Array, direction: Array, change: float, both_ways: bool = False) -> float:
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

    def scales(self, x: Array, change: float) -> Array:
        guess = 1e-2 * np.where(x == 0, 1, np.abs(x))
        return np.array([self._scale(x, direction, change) for direction in np.diag(guess)])

    def _scale(self, x: Array, direction: Array, change: float) -> float:
        """One `reach` spans 30 powers of ten each way, so extreme units take several."""
        guess = direction.sum()
        length = first = self.reach(x, direction, change)
        while not 1e-30 < length < np.inf and 1e-260 < direction.sum() < 1e260:
            direction = direction * min(length, 1e30)
            length = self.reach(x, direction, change)
        if 1e-30 < length < np.inf:
            return direction.sum() * length
        return guess * first if first < np.inf else guess

    def climb(self, x: Array) -> Array:
        """SciPy's optimisers, restarted in fresh units until they gain nothing."""
        for _ in range(15):
            height = self(x)
            x = self._optimise(x, "L-BFGS-B")
            if self(x) - height < 1e-9 + 1e-14 * abs(height):
                break
        return x

    def simplex_search(self, x: Array) -> Array:
        """Nelder-Mead, which needs no slopes, and then a climb."""
        return self.climb(self._optimise(x, "Nelder-Mead"))

    def _optimise(self, x: Array, method: str) -> Array:
        scale, height = self.scales(x, 0.5), self(x)
        worst = 1e3 + abs(height)  # a finite wall, from which a line search can back away

        def point(u: Array) -> Array:
            return np.clip(x + scale * u, self.low, self.high)

        def depth(u: Array) -> float:
            value = self(point(u))
            return height - value if value > -np.inf else worst

        def slope(u: Array) -> Array:
            if self(point(u)) == -np.inf:
                return np.zeros_like(u)
            if self.gradient:
                return -self.gradient(point(u)) * scale
            steps = np.maximum(1e-3 * scale, np.spacing(np.abs(x)))
            changes = [self.slope(self, point(u), step) for step in np.diag(steps)]
            return -np.array(changes) * (scale / steps)

        bounds = Bounds((self.low - x) / scale, (self.high - x) / scale)
        options: dict[str, Any] = {
            "jac": slope,
            "options": {"ftol": 1e-14, "gtol": 1e-7, "maxiter": 500, "maxcor": 30},
        }
        if method == "Nelder-Mead":
            simplex = np.vstack([np.zeros(len(x)), np.eye(len(x))])
            settings = {"xatol": 1e-7, "fatol": 1e-10, "adaptive": len(x) > 2}
            options = {"options": {"initial_simplex": simplex, **settings}}
        found = point(minimize(depth, np.zeros(len(x)), method=method, bounds=bounds, **options).x)
        return found if self(found) >= height else x

    def slope(self, function: Callable[[Array], Any], x: Array, step: Array) -> Any:
        """The change in `function` over one `step`, from whichever sides lie on the surface."""
        ends = [(sign, x + sign * step) for sign in (1, -1)]
        values = {
            sign: function(end)
            for sign, end in ends
            if ((self.low <= end) & (end <= self.high)).all()
        }
        values = {sign: value for sign, value in values.items() if np.isfinite(value).all()}
        if len(values) == 2:
            return (values[1] - values[-1]) / 2
        here = function(x)
        return sum((sign * (value - here) for sign, value in values.items()), 0 * here)

    def peak(self, start: Array) -> Peak:
        peak = self._polish(self.climb(start))
        # A search without slopes copes with edges that no bound declares. Its simplex can go flat
        # against one, so the second try keeps clear of the point where the first stuck.
        for x in (peak.x, start):
            if peak.converged and not peak.walled.any():
                break
            other = self._polish(self.simplex_search(x))
            peak = other if other.height >= peak.height - 1e-6 else peak
        return peak

    def disagrees(self, peak: Peak) -> bool:
        """Whether the given derivatives have another curvature than the function."""
        given = self._curvature(peak.x, peak.basis)
        measured = Surface(self.function, self.low, self.high)._curvature(peak.x, peak.basis)
        return not np.allclose(given, measured, rtol=0, atol=0.05 * self.drop)

    def _polish(self, x: Array) -> Peak:
        """Newton steps, which also show whether x is a maximum."""
        # Terms that cancel, as in a Poisson law with a huge mean, leave noise that must be outrun.
        step = 1e-4 * self.scales(x, DROP)
        noise = np.median(np.abs(np.diff([self(x + i * step) for i in range(12)], 3)))
        self.drop = float(np.clip(1e5 * noise, DROP, 0.3)) if noise < np.inf else DROP
        for _ in range(8):
            peak, step = self._examine(x)
            if not step.any() or self(x + step) < peak.height - 1e-13 * abs(peak.height):
                break
            x = x + step
        return peak

    def _examine(self, x: Array) -> tuple[Peak, Array]:
        scale = np.diag(self.scales(x, self.drop))
        free = np.array(
            [min(self(x + 1e-3 * step), self(x - 1e-3 * step)) > -np.inf for step in scale]
        ) & (self.low < self.high)
        axes, turns, basis = self._principal_axes(x, scale[:, free])
        inverse = np.linalg.inv(basis[free])
        curvature = self._curvature(x, basis)
        # Along a curved ridge a step loses height, but not as its square.
        drops = np.array([2 * self(x) - self(x + step) - self(x - step) for step in basis.T])
        stretch = np.linalg.norm(np.linalg.solve(axes[free], basis[free]), axis=0)
        flat = (curvature.diagonal() <= 0.05 * np.abs(drops)) | (stretch > 1e5)
        kept = np.ix_(~flat, ~flat)

        slopes = np.array([self.precise_slope(self, x, step) for step in basis.T[~flat]])
        spread = np.linalg.pinv(curvature[kept], hermitian=True)
        distance = float(slopes @ spread @ slopes)  # squared, in standard errors
        information, covariance = np.full((2, len(x), len(x)), np.nan)
        information[np.ix_(free, free)] = inverse.T @ curvature @ inverse
        known = free.copy()
        known[free] = np.abs(turns[:, flat]).max(axis=1, initial=0) < 1e-3
        covariance[np.ix_(known, known)] = (basis[:, ~flat] @ spread @ basis[:, ~flat].T)[
            np.ix_(known, known)
        ]
        height = self(x)
        neighbours = [self(x + sign * step) for step in (*scale, *basis.T) for sign in (1, -1)]
        walled = ~free & (np.minimum(x - self.low, self.high - x) > 1e-3 * scale.diagonal())
        # An edge that stops several parameters may be slanted, with higher ground along it.
        converged = bool(
            0 <= distance < 1e-3 * self.drop
            and max(neighbours) < height + self.drop / 10
            and walled.sum() < 2
        )
        errors = basis.T[~flat] / np.sqrt(curvature.diagonal()[~flat, None])
        falls = [[height - self(x + step), height - self(x - step)] for step in errors]
        coarse = (scale.diagonal() < 16 * np.spacing(np.abs(x))) & free
        root = basis[:, ~flat] @ _square_root(spread)
        peak = Peak(
            x,
            height,
            free,
            basis,
            information,
            covariance,
            root,
            known,
            bool(flat.any()),
            np.reshape(falls, (-1, 2)),
            walled,
            coarse,
            converged,
        )
        return peak, basis[:, ~flat] @ spread @ slopes * (distance > 1e-15)

    def quadratic_at(self, x: Array) -> tuple[Array, Array]:
        """Axes along which the curvature at x is 1, or NaN if it is flat, and their slopes."""
        basis = self._principal_axes(x, np.diag(self.scales(x, self.drop)))[2]
        curvature = self._curvature(x, basis)
        if not np.linalg.eigvalsh(curvature)[0] > 1e-12 * max(abs(self(x)), 1):
            return np.full_like(basis, np.nan), np.zeros(len(x))
        root = _square_root(np.linalg.inv(curvature))
        return basis @ root, np.array(
            [self.precise_slope(self, x, step) for step in basis.T]
        ) @ root

    def _principal_axes(self, x: Array, steps: Array) -> tuple[Array, Array, Array]:
        """The steps resized, their curvature's eigenvectors, and steps along those.

        Strong correlations cost no digits when the curvature is measured along these last.
        """
        axes = self._sized(x, steps)
        turns = np.linalg.eigh(self._curvature(x, axes))[1]
        return axes, turns, self._sized(x, axes @ turns)

    def _sized(self, x: Array, directions: Array) -> Array:
        lengths = np.array(
            [self.reach(x, direction, self.drop, both_ways=True) for direction in directions.T]
        )
        return exact_steps(x, directions * np.minimum(lengths, 1e6))

    def precise_slope(self, function: Callable[[Array], Any], x: Array, step: Array) -> Any:
        """Richardson's extrapolation of `slope`."""
        return (8 * self.slope(function, x, step / 2) - self.slope(function, x, step)) / 3

    def _curvature(self, x: Array, basis: Array) -> Array:
        """Minus the Hessian, in units of the basis."""
        steps, size = basis.T, basis.shape[1]
        if self.hessian:
            return -steps @ self.hessian(x) @ basis
        if self.gradient and size:
            changes = (
                np.array([self.precise_slope(self.gradient, x, step / 2) for step in steps]) @ basis
            )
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


def _square_root(matrix: Array) -> Array:
    variances, axes = np.linalg.eigh(matrix)
    return axes * np.sqrt(variances)
