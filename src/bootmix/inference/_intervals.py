"""Profile a fit's parameters, for their intervals or to check those from standard errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bootmix._core.arrays import Array
from bootmix.inference._coordinates import Coordinates
from bootmix.inference._layout import Layout
from bootmix.inference._objective import Objective
from bootmix.inference._profile import Profile, Spread, spread_of


@dataclass
class Profiler:
    """All of it is on the user's scale."""

    objective: Objective
    layout: Layout
    estimate: Array
    error: Array
    correlation: Array

    def intervals(self, chosen: list[int], z: float) -> tuple[Array, list[str]]:
        """The lower and upper ends where chosen, and a warning for each reason to doubt them."""
        f, best, doubtful = self.objective, self.estimate, set()
        ends = np.full((2, len(best)), np.nan)
        for i in dict.fromkeys(chosen):
            for row in range(2):
                profile, coordinates = self._profile(i, 2 * row - 1)
                ends[row, i], sure = profile.end(z)
                best = max(best, coordinates.point(profile.best), key=f)
                if not sure:
                    doubtful.add(i)
        messages, gain = [], f(best) - f(self.estimate)
        if gain > 1e-2 + 1e-12 * abs(f(best)):
            messages.append(
                f"Profiling found a log-likelihood {gain:.3g} above the fit's, at "
                f"{self.layout.shown(best)}, so the intervals are not measured from the maximum. "
                "Fit again with that as `theta0` or, if the likelihood has no maximum there, "
                "exclude it with `bounds`."
            )
        if doubtful:
            messages.append(
                f"The profile likelihood of parameters {self.layout.labels(sorted(doubtful))} "
                "could not be followed to the cut-off, so their intervals may be too short. The "
                "likelihood jumps, or the other parameters are hard to fit there. Choose "
                "parameters that `bounds` alone constrain."
            )
        return ends, messages

    def check_skew(self, stopped: Array, z: float) -> list[str]:
        """A warning for ends that `stopped` at a bound, unless the other side is quadratic."""
        f, skewed = self.objective, set()
        for row, i in np.argwhere(stopped).tolist():
            side = 1 - 2 * row
            room = (f.high if side > 0 else f.low)[i] - self.estimate[i]
            step = side * min(z * self.error[i], 0.99 * abs(room))
            root = self._profile(i, side)[0].root_deviance(self.estimate[i] + step)
            if not abs(root * self.error[i] / abs(step) - 1) < 0.1:
                skewed.add(i)
        if not skewed:
            return []
        return [
            f"The intervals of parameters {self.layout.labels(sorted(skewed))} stop at `bounds`, "
            "and the likelihood is too skewed there for an interval based on a standard error. Use "
            "method='profile'."
        ]

    def _profile(self, i: int, side: int) -> tuple[Profile, Coordinates]:
        """It runs in coordinates of which item i is one."""
        coordinates = Coordinates(self.layout, self.estimate, ratios=True, lead=i)
        f, u = coordinates.objective(self.objective), coordinates.of(self.estimate)
        spread = self._spread if coordinates.is_plain else spread_of(f, u, *self._in(coordinates))
        return Profile(f, u, spread, coordinates.lead_position, side), coordinates

    @cached_property
    def _spread(self) -> Spread:
        return spread_of(self.objective, self.estimate, self.error, self.correlation)

    def _in(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """The coordinates' standard errors and correlations, well enough to guide a search."""
        variances, axes = np.linalg.eigh(np.nan_to_num(self.correlation))
        steps = 0.01 * (axes * np.sqrt(np.abs(variances))).T * np.nan_to_num(self.error)
        root = 50 * (coordinates.of(self.estimate + steps) - coordinates.of(self.estimate - steps))
        error = np.hypot.reduce(root, axis=0, initial=0.0)
        error[error == 0] = np.nan
        return error, (root / error).T @ (root / error)
