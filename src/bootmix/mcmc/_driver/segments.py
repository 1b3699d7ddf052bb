"""Take the chains through a range of steps: here or on an executor, and through a checkpoint."""

import math
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.batches import BATCH_SECONDS, KernelPace, Pace, RoundPace, run_batches
from bootmix._execution.checkpoint_format import Record
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import CHECKED_UNITS, shares
from bootmix._execution.rounding import spread_of_draws
from bootmix._execution.workers import Workers
from bootmix.mcmc._driver.sampler import Sampler, Schedule


def _spread(before: Array, after: Array) -> Array:
    """How far each value of the chains' state varies, among the chains and over some steps."""
    spread, size = spread_of_draws(np.vstack([after[:128], before[:128]]).T).T, np.abs(after)
    # A value that never moved may still be rounded otherwise elsewhere, and one near zero may be
    # nothing but the rounding error of the others.
    largest = size.max(axis=1, keepdims=True, where=np.isfinite(size), initial=0)
    return np.where(spread > 0, spread, 1e-2 * size) + 1e-8 * largest


@dataclass(frozen=True)
class Stage:
    """Of its steps from `n_warmup` on, one in `thin` is kept."""

    steps: range
    n_warmup: int
    thin: int
    final: bool

    def kept(self, start: int, stop: int) -> slice:
        return slice(*(max(0, step - self.n_warmup) // self.thin for step in (start, stop)))

    def advance(
        self, sampler: Sampler, draws: Array, start: int, stop: int, chain: int = 0, draw: int = 0
    ) -> None:
        """`draws` begins with this `chain` and this `draw`."""
        threads = min(len(draws), thread_count(sampler.seconds * len(draws) * (stop - start)))
        schedule = Schedule(
            start=start,
            stop=stop,
            n_warmup=self.n_warmup,
            thin=self.thin,
            first_chain=chain,
            first_draw=draw,
        )
        sampler.advance(schedule, draws, threads)

    def run(
        self,
        sampler: Sampler,
        draws: Array,
        workers: Workers | None,
        checkpoint: Checkpoint | None,
        progress: str | None,
    ) -> None:
        done, end, granule = self.steps.start, self.steps.stop, sampler.granule
        if checkpoint:
            done = self._resume(sampler, draws, checkpoint)
        saving = checkpoint if checkpoint and checkpoint.reached.get(0, 0) < end else None

        if (saving or workers) and granule == 1 and done < end:
            began = perf_counter()
            self._rehearse(sampler, draws, done, done + 1)
            sampler.seconds = max(sampler.seconds, (perf_counter() - began - 1e-3) / len(draws))

        def take(start: int, stop: int) -> None:
            if workers:
                self._send(sampler, draws, start, stop, workers)
            else:
                self.advance(sampler, draws, start, stop)
            if saving:
                saving.add(Record(0, start, stop, draws[:, self.kept(start, stop)], sampler.save()))

        def work(first: int, last: int) -> None:
            start, stop = done + first * granule, min(done + last * granule, end)
            # A longer run would have to resume from the last whole granule.
            if saving and start < (whole := stop - stop % granule) < stop:
                take(start, start := whole)
            take(start, stop)

        if saving and done == 0 < end:  # a short first record, for `_resume` to repeat
            quick = min(CHECKED_UNITS, BATCH_SECONDS / (sampler.seconds * len(draws)))
            done = min(max(granule, int(quick)), end)
            first, again = (self._rehearse(sampler, draws, 0, done) for _ in range(2))
            saving.confirm(again, first, _spread(sampler.save(), first))
            take(0, done)
        seconds = sampler.seconds * len(draws) * granule
        pace: Pace = KernelPace(seconds)
        if workers:
            pace = RoundPace(seconds, 1, checkpoint.interval if checkpoint else math.inf)
        run_batches(work, range(-(-(end - done) // granule)), pace, progress)

    def _rehearse(self, sampler: Sampler, draws: Array, start: int, stop: int) -> Array:
        """The state after these steps, which are then undone."""
        before = sampler.save()
        self.advance(sampler, draws, start, stop)
        after = sampler.save()
        sampler.load(before)
        return after

    def _resume(self, sampler: Sampler, draws: Array, checkpoint: Checkpoint) -> int:
        done, end, initial = self.steps.start, self.steps.stop, sampler.save()
        for record in checkpoint.stored(0, self.steps):
            state = record.state.reshape(len(draws), -1)
            if record.start == 0 and record.stop <= end:
                again = self._rehearse(sampler, draws, 0, record.stop)
                checkpoint.confirm(again, state, _spread(initial, state))
            if record.stop > end or (record.stop < end and record.stop % sampler.granule):
                break
            draws[:, self.kept(done, record.stop)], done, last = record.values, record.stop, state
        if done > self.steps.start:
            sampler.load(last)
            checkpoint.confirm(sampler.recomputed(), last, _spread(initial, last))
            kept = draws[:, self.kept(self.steps.start, done)]
            if kept.size and not sampler.supports(kept):
                checkpoint.refuse("another function: some of its draws are outside the support")
        return done

    def _send(
        self, sampler: Sampler, draws: Array, start: int, stop: int, workers: Workers
    ) -> None:
        rows, kept, tuning = sampler.save(), self.kept(start, stop), sampler.tuning()
        groups = shares(range(len(rows)), 1 if sampler.together else workers.pool.n_workers)
        calls = [
            partial(self._work, rows[chains], chains.start, tuning, start, stop, draws.shape[2])
            for chains in groups
        ]
        results = workers.map(calls, last=self.final and stop == self.steps.stop)
        for chains, (drawn, state) in zip(groups, results, strict=True):
            draws[chains.start : chains.stop, kept], rows[chains] = drawn, state
        sampler.load(rows)

    def _work(
        self,
        rows: Array,
        first_chain: int,
        tuning: dict[str, Any],
        start: int,
        stop: int,
        width: int,
        sampler: Sampler,
    ) -> tuple[Array, Array]:
        vars(sampler).update(tuning)
        sampler.load(rows)
        kept = self.kept(start, stop)
        draws = np.empty((len(rows), max(1, kept.stop - kept.start), width))
        self.advance(sampler, draws, start, stop, first_chain, kept.start)
        return draws[:, : kept.stop - kept.start], sampler.save()
