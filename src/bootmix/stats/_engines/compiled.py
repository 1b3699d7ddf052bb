"""Run a statistic's formula on the kernels, and redo in Python the values that lose digits."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace, run_batches
from bootmix.stats._engines.python import PythonEngine


class Formula(Protocol):
    """A statistic as reductions that the kernels take, and arithmetic on their results.

    It gives values as (..., replicate). With them comes a mask of those that may have lost their
    digits, which broadcasts against them, or None if there are none.
    """

    python: PythonEngine
    dtype: np.dtype[Any]  # of the result; the work is done in float64
    seconds: float  # a rough guess at one replicate
    largest_batch: int

    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]: ...

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]: ...


class CompiledEngine:
    name: Literal["compiled", "python"] = "compiled"
    reason = None

    def __init__(self, formula: Formula) -> None:
        self.formula, self.python = formula, formula.python
        self.samples, self.resamplers = self.python.samples, self.python.resamplers
        self.estimate, self.dtype, self.seconds = (
            self.python.estimate,
            formula.dtype,
            formula.seconds,
        )

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(64 * thread_count(), self.formula.largest_batch))

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        values, doubtful = self.formula.resampled(seed, start, stop)
        if doubtful is None:
            return values
        columns = np.flatnonzero(doubtful.reshape(-1, stop - start).any(axis=0))

        def redo(first: int, last: int) -> None:
            some = columns[first:last]
            redone = self.python.replicates_at(seed, start + some)
            values[..., some] = np.where(doubtful[..., some], redone, values[..., some])

        with np.errstate(all="ignore"), muted():
            run_batches(redo, range(len(columns)), self.python.pace())
        return values

    def left_out(self, part: int) -> Iterator[Array]:
        start = 0
        for values, doubtful in self.formula.left_out(part):
            for group in () if doubtful is None else np.flatnonzero(doubtful).tolist():
                with muted():
                    values[..., group] = self.python.without(part, start + group)
            start += values.shape[-1]
            yield values


Engine = CompiledEngine | PythonEngine
