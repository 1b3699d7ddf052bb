"""Choose between the compiled and the Python engine, and run a formula in the compiled one."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bootmix._runtime.arrays import Array
from bootmix._runtime.batches import KernelPace, Pace, run_batches
from bootmix._runtime.seeds import Seed
from bootmix._runtime.threads import thread_count
from bootmix.stats._correlation import correlation
from bootmix.stats._known import Formula, check_sample_count, formula_for, unwrap
from bootmix.stats._python_engine import PythonEngine
from bootmix.stats._reductions import SHARED_RESAMPLE_ROWS
from bootmix.stats._samples import Samples

BATCH_VALUES = 2**18


class CompiledEngine:
    """Runs a formula in float64, whatever the type of the data and of the result."""

    name: Literal["compiled", "python"] = "compiled"

    def __init__(
        self, samples: Samples, statistic: Callable[..., Any], build: Callable[..., Formula]
    ) -> None:
        arrays = [array.astype(np.float64, copy=False) for array in samples.arrays]
        self.samples = replace(samples, arrays=arrays)
        # The function itself gives the estimate, and so checks its own keywords.
        self.plain = PythonEngine(self.samples, statistic, vectorized=True, trusted=True)
        self.formula = build(*(array.reshape(-1, array.shape[-1]) for array in arrays))
        self.reduction = self.formula.reduction
        # NumPy keeps float32, unless `q` is an array of float64.
        single = all(array.dtype == np.float32 for array in samples.arrays)
        single &= type(unwrap(statistic)[1].get("q", 0)) in (int, float, np.float32)
        self.dtype = np.dtype(np.float32 if single else np.float64)
        self.estimate = self.plain.estimate

    def scipys_estimate(self) -> Array:
        return self.plain.scipys_estimate()

    def pace(self) -> Pace:
        largest = max(64 * thread_count(), BATCH_VALUES // self.reduction.n_values)
        return KernelPace(self.reduction.seconds_per_unit, largest)

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        threads = thread_count(self.reduction.seconds_per_unit * (stop - start))
        n = self.reduction.n_rows
        with np.errstate(all="ignore"):
            values = self._finish(self.reduction.resampled(seed, start, stop, threads), n)
            if n <= SHARED_RESAMPLE_ROWS and np.isnan(values).any():
                self._redo_nan(values, seed, start)
        return values

    def left_out(self, part: int, progress: bool = False) -> Iterator[Array]:
        n = self.reduction.n_rows
        if n == 2:  # one row remains, which is one side of the centre
            yield from self.plain.left_out(part)
            return
        for reduced in self.reduction.left_out():
            yield self._finish(reduced, n - 1)

    def _finish(self, reduced: Array, n: int) -> Array:
        return self.formula.finish(reduced, n).reshape(*self.estimate.shape, -1)

    def _redo_nan(self, values: Array, seed: Seed, first_unit: int) -> None:
        doubtful = np.isnan(values) & ~np.isnan(self.estimate)[..., None]
        columns = np.flatnonzero(doubtful.reshape(-1, values.shape[-1]).any(axis=0))

        def work(start: int, stop: int) -> None:
            some = columns[start:stop]
            redone = self.plain.replicates_at(seed, first_unit + some)
            values[..., some] = np.where(doubtful[..., some], redone, values[..., some])

        run_batches(work, range(len(columns)), self.plain.pace())


Engine = CompiledEngine | PythonEngine


def choose_engine(
    samples: Samples, statistic: Any, vectorized: Any, batch: int | None, stacklevel: int
) -> Engine:
    """`stacklevel` is what the caller would give a warning of its own."""
    if not callable(statistic):
        raise TypeError(f"`statistic` must be callable, not {statistic!r:.60}.")
    check_sample_count(statistic, len(samples.arrays))
    if len(samples.sizes) > 1 and unwrap(statistic)[0] is correlation:
        warnings.warn(
            "Without `paired=True` the samples are resampled apart, which destroys their "
            "correlation.",
            stacklevel=stacklevel + 1,
        )
    build = formula_for(statistic)
    fits_float64 = all(
        array.dtype.kind in "biu" or array.dtype in (np.float32, np.float64)
        for array in samples.arrays
    )
    if build and fits_float64 and len(samples.sizes) == 1:
        return CompiledEngine(samples, statistic, build)
    return PythonEngine(samples, statistic, vectorized, batch)
