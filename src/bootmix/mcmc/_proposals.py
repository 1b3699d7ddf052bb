"""Proposals that are not symmetric, and so need the Hastings ratio."""

from typing import Any

import numpy as np

from bootmix._runtime.arrays import Array

CHUNK = 512


class Asymmetric:
    """From `draw(x, rng)` and `log_density(to, start)`."""

    def __init__(self, draw: Any, log_density: Any, generators: list[np.random.Generator]) -> None:
        self._draw, self._log_density, self.generators = draw, log_density, generators

    def draw(self, chain: int, x: Array) -> Array:
        proposed = np.asarray(self._draw(x.copy(), self.generators[chain]), np.float64)
        if proposed.size != x.size or not np.isfinite(proposed).all():
            raise ValueError(f"`proposal` gave {proposed} for chain {chain} at {x}.")
        return proposed.ravel()

    def log_hastings(self, chain: int, x: Array, proposed: Array) -> float:
        ratio = self._term(chain, x, proposed) - self._term(chain, proposed, x)
        if not ratio < np.inf:
            raise ValueError(
                f"The density of `proposal` is faulty for chain {chain}, from {x} to {proposed}."
            )
        return ratio

    def _term(self, chain: int, to: Array, start: Array) -> float:
        return float(np.sum(self._log_density(to.copy(), start.copy())))


class Independent(Asymmetric):
    """From a frozen SciPy distribution, which is slow unless it is asked for many draws at once."""

    def __init__(self, law: Any, generators: list[np.random.Generator], starts: Array) -> None:
        self.law, self.generators, self.d = law, generators, starts.shape[1]
        self.joint = hasattr(law, "dim") or not hasattr(law, "ppf")  # or else one law for each axis
        if getattr(law, "dim", self.d) != self.d:
            raise ValueError(f"`proposal` has {law.dim} dimensions, but `x0` has {self.d}.")
        self.waiting: list[list[tuple[Array, float]]] = [[] for _ in generators]
        try:
            heights = self._logs(starts)
        except ValueError as error:
            raise ValueError(f"`proposal` cannot score rows of {self.d} values: {error}") from None
        if not np.isfinite(heights).all():
            raise ValueError("`proposal` would never propose `x0`, so no chain could leave it.")
        self.known = [{x.tobytes(): value} for x, value in zip(starts, heights, strict=True)]

    def _logs(self, points: Array) -> Array:
        return np.reshape(self.law.logpdf(points), (len(points), -1)).sum(axis=1)

    def draw(self, chain: int, x: Array) -> Array:
        if not self.waiting[chain]:
            size = CHUNK if self.joint else (CHUNK, self.d)
            points = self.law.rvs(size=size, random_state=self.generators[chain]).reshape(
                CHUNK, self.d
            )
            self.waiting[chain] = list(zip(points, self._logs(points), strict=True))
        point, value = self.waiting[chain].pop()
        self.known[chain] = {x.tobytes(): self.known[chain][x.tobytes()], point.tobytes(): value}
        return point

    def _term(self, chain: int, to: Array, start: Array) -> float:
        return float(self.known[chain][to.tobytes()])
