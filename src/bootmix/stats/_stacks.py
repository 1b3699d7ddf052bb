"""Small groups of one size, taken together so that they share their overhead.

Each group keeps its own seed, and gets the bits that it would get alone. A group that meets
anything unusual, such as another branch or a sum that cancels, is reported and then drawn alone.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix._graph.nodes import Untraceable
from bootmix.stats._engines.builtins import BuiltinFormula, can_wrap_round, unwrap
from bootmix.stats._engines.checks import agree
from bootmix.stats._engines.compiled import CompiledEngine, Engine
from bootmix.stats._engines.recorded import RecordedFormula
from bootmix.stats._planning.pooled import PooledPlan
from bootmix.stats._reductions.sums import CHUNK_VALUES, SHARED_RESAMPLE_ROWS
from bootmix.stats._resampling.base import Resampler, make_resamplers
from bootmix.stats._resampling.samples import Samples


class Stack(Protocol):
    """Its values are (group, entry, sample). `holds` says which groups' values are right so far."""

    estimate: Array  # (group, entry)
    holds: Array

    def resampled(self, seeds: Array, units: range) -> Array: ...

    def left_out(self) -> list[Iterable[Array]]:
        """For each independent part, the jackknife's values in chunks."""


class Stacker:
    """Makes stacks for the statistic that compiled as `first`, on these `rows` of the `samples`."""

    def __init__(self, first: Engine, samples: Samples, rows: Array) -> None:
        self.arguments = first, samples, rows
        self.samples, self.statistic = samples, first.python.statistic
        self.plan: PooledPlan | None = None
        self.n_values = 0  # that the kernels find for each resample, or 0 if there are no stacks
        formula = first.formula if isinstance(first, CompiledEngine) else None
        if isinstance(formula, BuiltinFormula) and samples.whole_axis is None:
            self.n_values = formula.reduction.n_values
        elif isinstance(formula, RecordedFormula):
            try:
                plan = PooledPlan(first.python, samples, rows)
            except (Untraceable, Exception):  # other groups' rows may be any that NumPy refuses
                return
            if formula.has_python_truths or not plan.has_python_truths:
                self.plan, self.n_values, self.eps = plan, plan.n_values, formula.checker.eps

    def __reduce__(self) -> tuple[Any, ...]:
        return Stacker, self.arguments

    def runs(self, sizes: Array) -> Iterator[slice]:
        """Of equal `sizes`. A stack's jackknife fits one chunk, so it rounds as a group's does."""
        edges = np.flatnonzero(np.diff(sizes, prepend=0, append=0)).tolist()
        for start, stop in pairwise(edges if self.n_values else []):
            n = int(sizes[start])
            if 2 < n <= SHARED_RESAMPLE_ROWS and (most := CHUNK_VALUES // (n * self.n_values)):
                yield from (slice(one, min(one + most, stop)) for one in range(start, stop, most))

    def stack(self, rows: Array) -> Stack:
        """`rows` is (group, row)."""
        if self.plan:
            return RecordedStack(self.plan, rows, self.eps)
        return BuiltinStack(self.samples, self.statistic, rows)


class BuiltinStack:
    """For a bare function such as `np.mean`, to which the groups are the slices of one sample."""

    def __init__(self, samples: Samples, statistic: Any, rows: Array) -> None:
        arrays = [np.moveaxis(a.take(rows, axis=-1), -2, 0).copy() for a in samples.arrays]
        stacked = Samples(arrays, samples.paired, arrays)
        self.formula = BuiltinFormula(stacked, make_resamplers(None, stacked), statistic)
        self.n_slices, self.holds = arrays[0][..., 0].size, np.ones(len(rows), bool)
        self.holds &= not can_wrap_round(unwrap(statistic)[0], arrays[0])
        self.estimate = self._by_group(self.formula.python.estimate)[..., 0]

    def _by_group(self, values: Array) -> Array:
        """A quantile's own axis comes before those of the slices."""
        n_groups, n_own = len(self.holds), self.formula.python.estimate.size // self.n_slices
        values = values.reshape(n_own, n_groups, self.n_slices // n_groups, -1).swapaxes(0, 1)
        return values.reshape(n_groups, -1, values.shape[-1])

    def resampled(self, seeds: Array, units: range) -> Array:
        """A value that cannot be computed accurately this way is NaN."""
        reduction = self.formula.reduction
        reduced = reduction.resampled_apart(seeds, self.n_slices, units)
        return self._by_group(self.formula.finish(reduced, reduction.n_rows))

    def left_out(self) -> list[Iterable[Array]]:
        return [[self._by_group(values) for values, _ in self.formula.left_out(0)]]


class RecordedStack:
    """The function itself gives each group's estimate, and checks the most extreme replicates."""

    def __init__(self, plan: PooledPlan, rows: Array, eps: float) -> None:
        self.plan, self.rows, self.eps = plan, rows, eps
        self.sources = [source.of(rows) for source in plan.sources]
        self.holds = np.ones(len(rows), bool)
        self.on_data = {x: value for one in self.sources for x, value in one.on_data().items()}
        self.estimate = self._in_python([rows] * len(self.sources))

    def _in_python(self, rows: list[Array]) -> Array:
        return self.plan.python.on_batch_of_rows(rows).reshape(-1, len(rows[0])).T

    def _finish(self, known: Any, count: int) -> Array:
        values, holds = self.plan.finish(self.on_data | known, (len(self.rows), count))
        self.holds &= holds
        return values

    def resampled(self, seeds: Array, units: range) -> Array:
        drawn = [source.resampled(seeds, units) for source in self.sources]
        values = self._finish({x: value for one in drawn for x, value in one.items()}, len(units))
        low, high = values.min(axis=2), values.max(axis=2)
        spread = np.maximum(high - self.estimate, self.estimate - low)
        self.holds &= agree(self._finish({}, 1)[..., 0], self.estimate, self.eps, spread).all(1)
        if len(groups := np.flatnonzero(self.holds & np.isfinite(spread).all(axis=1))):
            for group, end in (groups[0], np.argmin), (groups[-1], np.argmax):
                place = int(end(values[group, group % values.shape[1]]))
                found = self._redone(group, seeds[group].tolist(), units[place])
                self.holds &= agree(values[group, :, place], found, self.eps, spread[group]).all()
        return values

    def _redone(self, group: int, halves: list[int], unit: int) -> Array:
        rows, parts = self.rows[group], range(len(self.sources))
        seed = Seed(low=halves[0], high=halves[1])
        drawn = [Resampler(part, len(rows)).rows(seed, np.array([unit])) for part in parts]
        with muted():
            return self._in_python([rows[own] for own in drawn])[0]

    def left_out(self) -> list[Iterable[Array]]:
        return [[self._finish(one.left_out(), self.rows.shape[1])] for one in self.sources]
