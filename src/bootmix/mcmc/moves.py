"""The moves of `EnsembleSampler`, with emcee's arguments."""

from bootmix._core.storage import publish as _publish
from bootmix.mcmc._emcee import layout as _layout
from bootmix.mcmc._emcee.moves.bases import MHMove, Move, RedBlueMove
from bootmix.mcmc._emcee.moves.builtin import (
    DEMove,
    DESnookerMove,
    KDEMove,
    StretchMove,
    WalkMove,
)
from bootmix.mcmc._emcee.moves.gaussian import GaussianMove

__all__ = [
    "DEMove",
    "DESnookerMove",
    "GaussianMove",
    "KDEMove",
    "MHMove",
    "Move",
    "RedBlueMove",
    "StretchMove",
    "WalkMove",
]
_publish(globals())


def __getattr__(name: str) -> object:
    return _layout.submodule(__name__, name)
