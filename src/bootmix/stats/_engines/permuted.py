"""The engines of a permutation test, which are the bootstrap's with other rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.recorded import Points, RecordedFormula
from bootmix.stats._planning.budget import Budget
from bootmix.stats._planning.permuted import record_permuted
from bootmix.stats._planning.recording import Recorded
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.permutations import Permutations
from bootmix.stats._resampling.samples import Samples


class PermutedEngine(PythonEngine):
    """Its `samples` are the pools from which the statistic's arguments take their rows."""

    def __init__(
        self,
        permutations: Permutations,
        statistic: Callable[..., Any],
        vectorized: bool | None,
        batch: int | None,
    ) -> None:
        pools, self.permutations = permutations.pools, permutations
        data = [
            x.take(rows, axis=-1) for x, rows in zip(pools, permutations.data_rows, strict=True)
        ]
        parts = [Resampler(part, permutations.n_rows) for part in range(len(pools))]
        batch = 1 if permutations.ragged else batch
        super().__init__(Samples(data, False, data), parts, statistic, vectorized, batch)
        self.samples = Samples(pools, False, pools)

    def replicates_at(self, seed: Seed, units: Array) -> Array:
        drawn = zip(self.samples.arrays, self.permutations.rows(seed, units), strict=True)
        return self._call_on_batch([pool.take(rows, axis=-1) for pool, rows in drawn])


class PermutedFormula(RecordedFormula):
    python: PermutedEngine

    def _record(self, sample: list[Array] | None = None, budget: Budget | None = None) -> Recorded:
        return record_permuted(self.python, self.python.permutations, sample, budget)

    def _resamples(self, seed: Seed, units: Array) -> Points:
        def sample_at(unit: int) -> list[Array]:
            return [rows[0] for rows in self.python.permutations.rows(seed, np.array([unit]))]

        return Points(units, lambda plan, some: plan.resampled(seed, some), sample_at)

    @np.errstate(all="ignore")
    def observed(self) -> Array:
        """The statistic on the data, by the arithmetic that gives it on the permutations."""
        values, verdicts = self.plans[0].on_data()
        is_own = self.trusted and verdicts is None
        return values.reshape(self.estimate.shape) if is_own else self.estimate
