"""Proposals that are not symmetric, and so need the Hastings ratio.

Each can `draw` the field "proposed" of a state whose chains are numbered from `first_chain`, and
give the log densities of a chain's move `back_and_forth`.
"""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed, keyed_generator

CHUNK = 512


class UserProposal:
    """From the user's `draw(x, rng)` and `log_q(to, start)`."""

    def __init__(self, draw: Any, log_q: Any) -> None:
        self._draw, self._log_q = draw, log_q

    def draw(self, state: Array, first_chain: int, step: int) -> None:
        points, proposed = state["x"], state["proposed"]
        for chain, rng in enumerate(state["generator"].tolist()):
            x = points[chain]
            point = np.asarray(self._draw(x.copy(), rng), np.float64)
            if point.size != x.size or not np.isfinite(point).all():
                raise ValueError(
                    f"`proposal` gave {point} for chain {first_chain + chain} at {x}, not {x.size} "
                    "finite values. If the chain has run off, the density is improper or ignores "
                    "a parameter."
                )
            proposed[chain] = point.ravel()

    def back_and_forth(self, state: Array, first_chain: int, chain: int, step: int) -> Any:
        x, proposed = state["x"][chain], state["proposed"][chain]
        back = np.sum(self._log_q(x.copy(), proposed.copy()))
        return back, np.sum(self._log_q(proposed.copy(), x.copy()))

    def steps_by_integers(self, x: Array) -> Array:
        """Which coordinates it offers to change, and only by whole numbers."""
        rng = np.random.default_rng(0)
        moved, whole = np.zeros(len(x), bool), np.ones(len(x), bool)
        for _ in range(100 + 20 * len(x)):
            step = np.ravel(self._draw(x.copy(), rng)) - x
            moved, whole = moved | (step != 0), whole & (step == np.round(step))
        return moved & whole


class IndependenceProposal:
    """From a frozen SciPy distribution, which is slow unless it is asked for many draws at once."""

    def __init__(self, law: Any, seed: Seed, d: int) -> None:
        self.law, self.seed, self.d = law, seed, d
        self.joint = hasattr(law, "dim") or not hasattr(law, "ppf")  # or else one law for each axis
        if getattr(law, "dim", d) != d:
            raise ValueError(
                f"`proposal` has {law.dim} dimensions, but `x0` has {d}. Give a distribution of "
                f"{d} dimensions."
            )
        # For each chain: the number of its latest chunk, with its points and their log densities.
        self.chunks: dict[int, tuple[int, Array, Array]] = {}

    def check_starts(self, starts: Array) -> Array:
        try:
            values = self._log_q(starts)
        except ValueError as error:
            raise ValueError(f"`proposal` cannot score rows of {self.d} values: {error}") from None
        if not np.isfinite(values).all():
            raise ValueError(
                "`proposal` would never propose `x0`, so no chain could leave it. Start where "
                "`proposal` has some density, or widen it."
            )
        return values

    def draw(self, state: Array, first_chain: int, step: int) -> None:
        (chunk, place), proposed = divmod(step, CHUNK), state["proposed"]
        for chain in range(first_chain, first_chain + len(state)):
            if chain not in self.chunks or self.chunks[chain][0] != chunk:
                rng = keyed_generator(self.seed, chain, chunk)
                size = CHUNK if self.joint else (CHUNK, self.d)
                points = self.law.rvs(size=size, random_state=rng).reshape(CHUNK, self.d)
                self.chunks[chain] = chunk, points, self._log_q(points)
            proposed[chain - first_chain] = self.chunks[chain][1][place]

    def back_and_forth(self, state: Array, first_chain: int, chain: int, step: int) -> Any:
        return state["log_q"][chain], self.chunks[first_chain + chain][2][step % CHUNK]

    def _log_q(self, points: Array) -> Array:
        return np.reshape(self.law.logpdf(points), (len(points), -1)).sum(axis=1)
