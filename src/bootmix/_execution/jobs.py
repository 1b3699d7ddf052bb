"""Run a job's independent units: here or on an executor, and from or into a checkpoint."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.batches import BATCH_SECONDS, Pace, RoundPace, run_batches
from bootmix._execution.checkpoint_format import Record
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.executors import current_pool
from bootmix._execution.rounding import spread_of_draws
from bootmix._execution.workers import workers_for

CHECKED_UNITS = 16  # the most that are done again to notice a changed function


class Job(Protocol):
    """It must pickle, and shallow copies of it must be able to run at once."""

    @property
    def seconds(self) -> float:
        """A rough guess at one unit, or infinity."""

    @property
    def pace(self) -> Callable[[], Pace]: ...

    @property
    def compute(self) -> Callable[[int, int], Any]:
        """From (start, stop) to the result of those units."""


def run_job(
    job: Job,
    units: range,
    keep: Callable[[int, int, Any], object],
    progress: str | None = None,
    longest: float = math.inf,
) -> None:
    """Call `keep(start, stop, result)` in order, and at least every `longest` seconds or so."""
    if (pool := current_pool()) is None:
        pace = job.pace()
        if longest < math.inf:
            pace.size = max(1, min(pace.size, int(BATCH_SECONDS / job.seconds)))
        run_batches(
            lambda start, stop: keep(start, stop, job.compute(start, stop)), units, pace, progress
        )
        return

    workers = workers_for(pool, job)

    def work(start: int, stop: int) -> None:
        calls = [partial(_compute_all, own) for own in shares(range(start, stop), pool.n_workers)]
        for batches in workers.map(calls, last=stop == units.stop):
            for batch in batches:
                keep(*batch)

    run_batches(work, units, RoundPace(job.seconds, pool.n_workers, longest), progress)


def collect(job: Job, units: range) -> list[Any]:
    """For a job that gives a list, with an item for each unit."""
    items: list[Any] = []
    run_job(job, units, lambda start, stop, found: items.extend(found))
    return items


def shares(units: range, n_workers: int) -> list[range]:
    count = min(n_workers, len(units))
    edges = [units.start + len(units) * worker // count for worker in range(count + 1)]
    return [range(*ends) for ends in pairwise(edges)]


def _compute_all(units: range, job: Job) -> list[tuple[int, int, Any]]:
    batches: list[tuple[int, int, Any]] = []
    run_job(job, units, lambda *batch: batches.append(batch))
    return batches


class Resumable(Protocol):
    """Work that a checkpoint can hold: independent units, or the steps of some chains."""

    def restore(self, records: list[Record], checkpoint: Checkpoint) -> int:
        """Take over the records, confirm some by redoing them, and return the next unit."""

    def trial(self) -> tuple[Array, Array]:
        """The numbers that the first units give, and how far such numbers vary."""

    def run(self, units: range, save: Callable[[Record], None] | None, longest: float) -> None:
        """Do these units, and pass a record to `save` at least every `longest` seconds or so."""


def run_resumable(
    work: Resumable, units: range, checkpoint: Checkpoint | None, is_first: bool, series: int = 0
) -> None:
    """Restore what the checkpoint holds and do the rest. `is_first` says that no work precedes."""
    done, save = units.start, None
    if checkpoint:
        done = work.restore(checkpoint.stored(series, units), checkpoint)
        if checkpoint.reached.get(series, 0) < units.stop:  # a longer run's records stay whole
            save = checkpoint.add
            if is_first and done == units.start < units.stop:  # find out now, not after the kill
                checkpoint.confirm(work.trial()[0], *work.trial())
    if done < units.stop:
        work.run(range(done, units.stop), save, checkpoint.interval if checkpoint else math.inf)


class Destination(Protocol):
    """An array with the units along its last axis, or what takes `[..., units]` as one does."""

    def __getitem__(self, key: Any, /) -> Any: ...

    def __setitem__(self, key: Any, values: Any, /) -> None: ...


def fill(
    job: Job,
    out: Destination,
    units: range,
    progress: str | None,
    checkpoint: Checkpoint | None = None,
    series: int = 0,
    checked: Callable[[int, Array], Array] = lambda start, values: values,
) -> None:
    """Set `out[..., unit]` for each unit. Every batch goes through `checked`, in this process."""
    dtype = checkpoint.header["dtype"] if checkpoint else None
    work = _IndependentUnits(job, out, units, progress, series, dtype, checked)
    run_resumable(work, units, checkpoint, series == 0, series)
    if checkpoint:
        checkpoint.save()  # a save holds one series


@dataclass
class _IndependentUnits:
    job: Job
    out: Destination
    units: range
    progress: str | None
    series: int
    stored_dtype: Any
    checked: Callable[[int, Array], Array]

    def restore(self, records: list[Record], checkpoint: Checkpoint) -> int:
        out, first, done = self.out, self.units.start, self.units.start
        for record in records:
            done = min(record.stop, self.units.stop)
            out[..., record.start : done] = record.values[..., : done - record.start]
        if self.series == 0:
            began, spread = perf_counter(), spread_of_draws(out[..., first:done])
            for unit in range(first, min(done, first + CHECKED_UNITS)):
                again = self.checked(unit, self.job.compute(unit, unit + 1))
                checkpoint.confirm(again, out[..., unit : unit + 1], spread)
                if perf_counter() - began > 0.1:
                    break
        return done

    def trial(self) -> tuple[Array, Array]:
        values = self.job.compute(self.units.start, self.units.start + 1)
        return values, np.abs(values) / 100  # their spread is not yet known

    def run(self, units: range, save: Callable[[Record], None] | None, longest: float) -> None:
        def keep(start: int, stop: int, values: Array) -> None:
            self.out[..., start:stop] = values = self.checked(start, values)
            if save:
                save(Record(self.series, start, stop, np.array(values, self.stored_dtype)))

        run_job(self.job, units, keep, self.progress, longest)
