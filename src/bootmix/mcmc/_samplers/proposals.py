"""Proposals that are not symmetric, and so need the Hastings ratio.

Chains are counted among those that the sampler holds, which begin with `first_chain`.
"""

from copy import copy
from typing import Any, Self

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator
from bootmix.mcmc._driver.sampler import generator_rows, generators_from

CHUNK = 512


class _Proposer:
    first_chain = 0

    def log_hastings(self, chain: int, x: Array, proposed: Array) -> float:
        ratio = self._term(chain, x, proposed) - self._term(chain, proposed, x)
        if not ratio < np.inf:
            raise ValueError(
                f"The density of `proposal` is faulty for chain {self.first_chain + chain}, from "
                f"{x} to {proposed}."
            )
        return ratio

    def _term(self, chain: int, to: Array, start: Array) -> float:
        raise NotImplementedError


class Asymmetric(_Proposer):
    """From `draw(x, rng)` and `log_density(to, start)`."""

    def __init__(self, draw: Any, log_density: Any, generators: list[np.random.Generator]) -> None:
        self._draw, self._log_density, self.generators = draw, log_density, generators

    def save(self, x: Array) -> Array:
        return generator_rows(self.generators)

    def loaded(self, rows: Array, x: Array) -> "Asymmetric":
        return Asymmetric(self._draw, self._log_density, generators_from(rows))

    def draw(self, chain: int, x: Array, step: int) -> Array:
        proposed = np.asarray(self._draw(x.copy(), self.generators[chain]), np.float64)
        if proposed.size != x.size or not np.isfinite(proposed).all():
            number = self.first_chain + chain
            raise ValueError(
                f"`proposal` gave {proposed} for chain {number} at {x}, not {x.size} finite "
                "values. If the chain has run off, the density is improper or ignores a parameter."
            )
        return proposed.ravel()

    def steps_by_integers(self, x: Array) -> Array:
        """Which coordinates it offers to change, and only by whole numbers."""
        rng = np.random.default_rng(0)
        moved, whole = np.zeros(len(x), bool), np.ones(len(x), bool)
        for _ in range(100 + 20 * len(x)):
            step = np.ravel(self._draw(x.copy(), rng)) - x
            moved, whole = moved | (step != 0), whole & (step == np.round(step))
        return moved & whole

    def _term(self, chain: int, to: Array, start: Array) -> float:
        return float(np.sum(self._log_density(to.copy(), start.copy())))


class Independent(_Proposer):
    """From a frozen SciPy distribution, which is slow unless it is asked for many draws at once."""

    def __init__(self, law: Any, seed: Seed, starts: Array) -> None:
        self.law, self.seed, self.d = law, seed, starts.shape[1]
        self.joint = hasattr(law, "dim") or not hasattr(law, "ppf")  # or else one law for each axis
        if getattr(law, "dim", self.d) != self.d:
            raise ValueError(f"`proposal` has {law.dim} dimensions, but `x0` has {self.d}.")
        try:
            heights = self._logs(starts)
        except ValueError as error:
            raise ValueError(f"`proposal` cannot score rows of {self.d} values: {error}") from None
        if not np.isfinite(heights).all():
            raise ValueError("`proposal` would never propose `x0`, so no chain could leave it.")
        self._settle(starts, heights)

    def save(self, x: Array) -> Array:
        return np.array([[self._term(chain, own, own)] for chain, own in enumerate(x)])

    def loaded(self, rows: Array, x: Array) -> Self:
        other = copy(self)
        other._settle(x, rows[:, 0])
        return other

    def draw(self, chain: int, x: Array, step: int) -> Array:
        chunk, place = divmod(step, CHUNK)
        if self.chunks[chain][0] != chunk:
            rng = keyed_generator(self.seed, self.first_chain + chain, chunk)
            size = CHUNK if self.joint else (CHUNK, self.d)
            points = self.law.rvs(size=size, random_state=rng)
            points = points.reshape(CHUNK, self.d)
            self.chunks[chain] = chunk, list(zip(points, self._logs(points), strict=True))
        point, value = self.chunks[chain][1][place]
        self.known[chain] = {x.tobytes(): self.known[chain][x.tobytes()], point.tobytes(): value}
        return point

    def _settle(self, points: Array, heights: Array) -> None:
        self.chunks: list[tuple[int, list[tuple[Array, float]]]] = [(-1, []) for _ in points]
        self.known = [{x.tobytes(): value} for x, value in zip(points, heights, strict=True)]

    def _logs(self, points: Array) -> Array:
        return np.reshape(self.law.logpdf(points), (len(points), -1)).sum(axis=1)

    def _term(self, chain: int, to: Array, start: Array) -> float:
        return float(self.known[chain][to.tobytes()])
