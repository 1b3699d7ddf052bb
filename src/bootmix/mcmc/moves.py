"""The moves of `EnsembleSampler`, with emcee's arguments."""

import math as _math
from dataclasses import dataclass as _dataclass

from bootmix._core.storage import Stored

__all__ = ["DEMove", "StretchMove"]


@_dataclass
class StretchMove(Stored):
    """Move along the line through another walker, by a factor between 1 / `a` and `a`.

    `nsplits` sets of walkers take turns; `randomize_split` deals them afresh at each step; and
    `live_dangerously` allows fewer walkers than twice the dimension.
    """

    a: float = 2.0
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    def _row(self, ndim: int) -> list[float]:
        if not 1 < self.a < _math.inf:
            raise ValueError(f"StretchMove needs `a` above 1, not {self.a}.")
        return [True, self.a, 0, int(self.nsplits), self.randomize_split]


@_dataclass
class DEMove(Stored):
    """Add `gamma0` (1 + `sigma` noise) times the gap between two other walkers.

    `gamma0` defaults to 2.38 / sqrt(2 ndim). The other arguments are those of `StretchMove`.
    """

    sigma: float = 1e-5
    gamma0: float | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    def _row(self, ndim: int) -> list[float]:
        size = 2.38 / _math.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0
        if not _math.isfinite(size + self.sigma):
            raise ValueError("DEMove needs a finite `sigma` and `gamma0`.")
        return [False, size, self.sigma, int(self.nsplits), self.randomize_split]


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"bootmix.mcmc.moves has no {name!r}. Use StretchMove or DEMove, `metropolis_hastings` for "
        "a proposal of your own, or emcee itself."
    )
