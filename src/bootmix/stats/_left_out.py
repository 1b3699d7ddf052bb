"""The jackknife's values that a bootstrap needs: for BCa, and to see which clusters matter."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._resampling.clustered import ClusterResampler


class LeftOutValues:
    """`options` go to the engine's `left_out`."""

    def __init__(self, engine: Engine, options: Any) -> None:
        self.engine, self.options = engine, options
        self.clustered: dict[int, list[Array]] = {}

    def independent_parts(self) -> list[Iterable[Array]]:
        parts = []
        for resampler in self.engine.resamplers:
            values = self.engine.left_out(resampler.part, *self.options)
            if isinstance(resampler, ClusterResampler):
                values = self.clustered[resampler.part] = list(values)
            parts += resampler.independent(values)
        return parts

    def by_cluster(self, n_resamples: int) -> list[Array]:
        """(entry, cluster) for each sample, if all are clustered and the cost is slight."""
        resamplers = self.engine.resamplers
        if not all(isinstance(resampler, ClusterResampler) for resampler in resamplers):
            return []
        cheap = sum(one.n_groups for one in resamplers) <= max(100, n_resamples // 10)
        if cheap and not self.clustered:
            # Only BCa requires the statistic to work without a cluster.
            with suppress(Exception), muted(), np.errstate(all="ignore"):
                self.clustered = {p.part: list(self.engine.left_out(p.part)) for p in resamplers}
        whole = [np.concatenate(own, axis=-1, dtype=np.float64) for own in self.clustered.values()]
        return [values.reshape(-1, values.shape[-1]) for values in whole]
