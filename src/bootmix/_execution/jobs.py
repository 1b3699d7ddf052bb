"""Run a job's independent units: here or on an executor, and from or into a checkpoint."""

import math
from collections.abc import Callable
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

    def pace(self) -> Pace: ...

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


def fill(
    job: Job,
    out: Array,
    units: range,
    progress: str | None,
    checkpoint: Checkpoint | None = None,
    series: int = 0,
) -> None:
    """Set `out[..., unit]` for each unit."""

    def keep(start: int, stop: int, values: Array) -> None:
        out[..., start:stop] = values
        if checkpoint:
            checkpoint.add(
                Record(series, start, stop, np.array(values, checkpoint.header["dtype"]))
            )

    done = units.start
    for record in checkpoint.stored(series, units) if checkpoint else []:
        done = min(record.stop, units.stop)
        out[..., record.start : done] = record.values[..., : done - record.start]
    if checkpoint and not series:
        began, spread = perf_counter(), spread_of_draws(out[..., units.start : done])
        for unit in range(units.start, min(done, units.start + CHECKED_UNITS)):
            checkpoint.confirm(job.compute(unit, unit + 1), out[..., unit : unit + 1], spread)
            if perf_counter() - began > 0.1:
                break
        if done == units.start:  # find out now, not after the kill
            first, again = (job.compute(done, done + 1) for _ in range(2))
            checkpoint.confirm(again, first, np.abs(first) / 100)  # their spread is not yet known
    if done < units.stop:
        longest = checkpoint.interval if checkpoint else math.inf
        run_job(job, range(done, units.stop), keep, progress, longest)
    if checkpoint:
        checkpoint.save()  # a save holds one series
