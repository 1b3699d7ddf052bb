"""The moves of `EnsembleSampler`, with emcee's arguments."""

import math as _math
from dataclasses import dataclass as _dataclass

from bootmix._core.kernels.enums import MoveKind as _MoveKind
from bootmix._core.storage import Stored as _Stored

__all__ = ["DEMove", "StretchMove"]


@_dataclass
class StretchMove(_Stored):
    """Move along the line through another walker, by a factor between 1 / `a` and `a`.

    `nsplits` sets of walkers take turns; `randomize_split` deals them afresh at each step; and
    `live_dangerously` allows fewer walkers than twice the dimension.
    """

    a: float = 2.0
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    _n_partners = 1

    def _settings(self, ndim: int) -> dict[str, float]:
        """This move's own fields of the struct `Move` in pyx/mcmc/ensemble.pyx."""
        if not 1 < self.a < _math.inf:
            raise ValueError(f"StretchMove needs `a` above 1, not {self.a}.")
        return {"kind": _MoveKind.STRETCH, "a": self.a}


@_dataclass
class DEMove(_Stored):
    """Add `gamma0` (1 + `sigma` noise) times the gap between two other walkers.

    `gamma0` defaults to 2.38 / sqrt(2 ndim). The other arguments are those of `StretchMove`.
    """

    sigma: float = 1e-5
    gamma0: float | None = None
    nsplits: int = 2
    randomize_split: bool = True
    live_dangerously: bool = False

    _n_partners = 2

    def _settings(self, ndim: int) -> dict[str, float]:
        gamma0 = 2.38 / _math.sqrt(2 * ndim) if self.gamma0 is None else self.gamma0
        if not _math.isfinite(gamma0 + self.sigma):
            raise ValueError("DEMove needs a finite `sigma` and `gamma0`.")
        return {"kind": _MoveKind.DIFFERENTIAL_EVOLUTION, "gamma0": gamma0, "sigma": self.sigma}


_BY_NAME = {"StretchMove": StretchMove, "DEMove": DEMove}


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"bootmix.mcmc.moves has no {name!r}. Use {' or '.join(_BY_NAME)}, `metropolis_hastings` "
        "for a proposal of your own, or emcee itself."
    )
