"""Run a statistic's formula on the kernels, and leave to Python the samples that it cannot do."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace, run_batches
from bootmix._execution.executors import current_pool
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.recorded import DIFFERS


class Formula(Protocol):
    """A statistic as reductions that the kernels take, and arithmetic on their results.

    It gives values as (..., replicate). With them comes a mask of those that only the function
    itself can give, which broadcasts against them, or None if there are none.
    """

    python: PythonEngine
    dtype: np.dtype[Any]  # of the result; the work is done in float64
    seconds: float  # a rough guess at one replicate
    least_batch: int  # for each thread
    largest_batch: int
    trusted: bool  # until it has been seen to differ from the function

    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]: ...

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]: ...

    def in_python(self, seed: Seed, units: Array) -> Array: ...

    def confirms(self, seed: Seed, start: int, values: Array) -> bool: ...


class FlooredPace(KernelPace):
    """Batches of at least `least` units, for a kernel that looks for Ctrl-C itself."""

    def __init__(self, seconds_per_unit: float, largest: int, least: int) -> None:
        super().__init__(seconds_per_unit, largest)
        self.least, self.size = least, max(self.size, least)

    def record(self, seconds: float) -> None:
        super().record(seconds)
        self.size = max(self.size, self.least)


class CompiledEngine:
    def __init__(self, formula: Formula) -> None:
        self.formula, self.python = formula, formula.python
        self.samples, self.resamplers = self.python.samples, self.python.resamplers
        self.estimate, self.dtype, self.seconds = (
            self.python.estimate,
            formula.dtype,
            formula.seconds,
        )

    @property
    def name(self) -> Literal["compiled", "python"]:
        return "compiled" if self.formula.trusted else "python"

    @property
    def reason(self) -> str | None:
        return None if self.formula.trusted else f"The statistic runs in Python because {DIFFERS}."

    def checked(self, seed: Seed, start: int, values: Array) -> Array:
        """A batch as it is, or as Python gives it if the formula cannot be trusted."""
        was_trusted = self.formula.trusted
        if self.formula.confirms(seed, start, values) or not (was_trusted or current_pool()):
            return values
        return self.replicates(seed, start, start + values.shape[-1])

    def pace(self) -> Pace:
        largest = max(64 * thread_count(), self.formula.largest_batch)
        return FlooredPace(self.seconds, largest, self.formula.least_batch * thread_count())

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        values, doubtful = self.formula.resampled(seed, start, stop)
        if doubtful is None:
            return values
        columns = np.flatnonzero(doubtful.reshape(-1, stop - start).any(axis=0))

        def redo(first: int, last: int) -> None:
            some = columns[first:last]
            redone = self.formula.in_python(seed, start + some)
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
