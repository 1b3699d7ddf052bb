"""The jackknife's values that a bootstrap needs: for BCa, and to see which clusters matter."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._intervals import Distribution, acceleration
from bootmix.stats._pairing import advising_pairs
from bootmix.stats._resampling.base import Repeated
from bootmix.stats._resampling.clustered import ClusterResampler

MOST_FROM_TWO_CLUSTERS = 0.95  # as a share of the jackknife's variance


class LeftOutValues:
    """`options` go to the engine's `left_out`."""

    def __init__(self, engine: Engine, options: Any) -> None:
        self.engine, self.options = engine, options
        self.clustered: dict[int, list[Array]] = {}

    def acceleration(self, drawn: Distribution) -> Array:
        with advising_pairs(self.engine.samples):
            return acceleration(self.independent_parts, drawn.least, drawn.greatest)

    def independent_parts(self) -> list[Iterable[Array | Repeated]]:
        parts = []
        for resampler in self.engine.resamplers:
            values = self.engine.left_out(resampler.part, *self.options)
            if isinstance(resampler, ClusterResampler):
                values = self.clustered[resampler.part] = list(values)
            parts += resampler.independent(values)
        return parts

    def doubts(self, units: range) -> list[str]:
        """A message if two clusters give nearly all the variance, where that is cheap to see."""
        resamplers = self.engine.resamplers
        if not all(isinstance(resampler, ClusterResampler) for resampler in resamplers):
            return []
        cheap = sum(one.n_groups for one in resamplers) <= max(100, len(units) // 10)
        if cheap and not self.clustered:
            # Only BCa requires the statistic to work without a cluster.
            with suppress(Exception), muted(), np.errstate(all="ignore"):
                self.clustered = {p.part: list(self.engine.left_out(p.part)) for p in resamplers}
        parts = [np.concatenate(own, axis=-1, dtype=np.float64) for own in self.clustered.values()]
        # Among a statistic's many entries, a few are unlucky.
        if not parts or np.mean(_share_of_largest_two(parts) > MOST_FROM_TWO_CLUSTERS) <= 0.1:
            return []
        return [
            "One or two clusters in effect decide the statistic: they give over "
            f"{MOST_FROM_TWO_CLUSTERS:.0%} of its jackknife variance, so the interval tends to be "
            "too short. Look at the largest weights and values, and analyse those clusters apart."
        ]


@np.errstate(all="ignore")
def _share_of_largest_two(parts: list[Array]) -> Array:
    changes = np.concatenate([own - np.median(own, -1, keepdims=True) for own in parts], -1)
    squares = np.sort(np.square(changes / np.abs(changes).max(axis=-1, keepdims=True)))
    return squares[..., -2:].sum(axis=-1) / squares.sum(axis=-1)
