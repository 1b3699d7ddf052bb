"""Take the chains through a range of steps, here or on an executor."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.batches import BATCH_SECONDS, KernelPace, RoundPace, run_batches
from bootmix._execution.checkpoint_format import Record
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import shares
from bootmix._execution.rounding import spread_of_draws
from bootmix._execution.workers import Workers
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import MOST_SEARCHED
from bootmix.mcmc._driver.state import Kept, Sampler, Schedule, load_rows, to_rows
from bootmix.mcmc._numba.threads import turn, usable_threads


@dataclass
class ChainSegment:
    """The `Resumable` work of some steps. Those that `schedule` keeps go into `kept`.

    The last segment's draws are on the user's scale, and those of a warm-up on the free scale.
    """

    sampler: Sampler
    kept: Kept
    steps: range
    first_step: int  # of the whole run
    schedule: Schedule  # a batch narrows its steps, and a worker its chains
    workers: Workers | None
    is_last: bool
    progress: str | None
    done: int = 0  # the step that the chains have reached

    def restore(self, records: list[Record], checkpoint: Checkpoint) -> int:
        sampler, draws, done, end = self.sampler, self.kept.draws, self.steps.start, self.steps.stop
        initial = to_rows(sampler.state)
        for record in records:
            rows = record.state.reshape(len(draws), -1)
            if record.start == self.first_step and record.stop <= end:
                again = self._rehearse(record.start, record.stop)
                checkpoint.confirm(again, rows, _spread(initial, rows))
            if record.stop > end or (record.stop < end and record.stop % sampler.resume_interval):
                break
            stored = Kept(*np.split(record.values, [draws.shape[2]], axis=2))
            self._kept(done, record.stop).fill(stored)
            done, last = record.stop, rows
        if done == self.steps.start:
            return done
        load_rows(sampler.state, last)
        if target := sampler.target:
            again = sampler.state.copy()
            again["log_density"] = target.values(again["x"].copy())
            checkpoint.confirm(to_rows(again), last, _spread(initial, last))
            if not target.supports(self._free_draws(self.steps.start, done)):
                checkpoint.refuse("another function: some of its draws are outside the support")
        return done

    def trial(self) -> tuple[Array, Array]:
        rows = self._rehearse(self.first_step, self._first_stop)
        return rows, _spread(to_rows(self.sampler.state), rows)

    def run(self, steps: range, save: Callable[[Record], None] | None, longest: float) -> None:
        interval, self.done = self.sampler.resume_interval, steps.start
        guess = self.sampler.seconds * len(self.sampler.state)
        seconds = interval * (self._step_seconds if save or self.workers else guess)

        first_step, first_state = steps.start, self._state_to_redo()

        def take(start: int, stop: int) -> None:
            before = self._state_to_redo()
            try:
                self._take(start, stop)
            except NotCompiled as refusal:
                self._fall_back(refusal)
                # The clock cuts the batches, so only going back to the start gives one answer.
                from_start = not (save or refusal.is_mismatch)
                self.sampler.state[...] = first_state if from_start else before
                self._take(first_step if from_start else start, stop)
            if save:
                kept = self._kept(start, stop)
                values = np.concatenate(kept, axis=2) if kept.statistics.shape[2] else kept.draws
                save(Record(0, start, stop, values, to_rows(self.sampler.state)))

        def take_intervals(first: int, last: int) -> None:
            start, stop = starts[first], min(starts.start + last * interval, steps.stop)
            # A longer run would have to resume from the last whole interval.
            if save and start < (whole := stop - stop % interval) < stop:
                take(start, whole)
                start = whole
            take(start, stop)

        if save and steps.start == self.first_step:
            steps = range(self._first_stop, steps.stop)
            take(self.first_step, steps.start)
        starts = steps[::interval]
        pace = RoundPace(seconds, 1, longest) if self.workers else KernelPace(seconds)
        run_batches(take_intervals, range(len(starts)), pace, self.progress)

    def _state_to_redo(self) -> Array | None:
        density = self.sampler.density
        return deepcopy(self.sampler.state) if density and density.engine.compiled else None

    def _take(self, start: int, stop: int) -> None:
        sampler = self.sampler
        if self.workers:
            self._send(start, stop, self.workers)
        else:
            self._advance_here(sampler, start, stop)
        if sampler.density and sampler.density.engine.compiled:
            # The draws of a warm-up only tune the sampler, so its end will do.
            kept = self._free_draws(start, stop).swapaxes(0, 1)
            points = kept if self.is_last and kept.size else sampler.state["x"][None]
            sampler.density.engine.confirm(points)

    def _advance_here(self, sampler: Sampler, start: int, stop: int) -> None:
        _advance(sampler, self.schedule | {"start": start, "stop": stop}, self.kept, self.is_last)

    def _free_draws(self, start: int, stop: int) -> Array:
        """If they must be mapped back to the free scale, some of them will do."""
        draws, parameters = self._kept(start, stop).draws, self.sampler.parameters
        if not (parameters and parameters.constraints):
            return draws
        if not self.is_last:
            return draws[..., : parameters.n_free]
        free = parameters.freed(draws[:, :: 1 + draws[..., 0].size // MOST_SEARCHED])
        return free[:, np.isfinite(free).all(axis=(0, 2))]

    def _fall_back(self, refusal: NotCompiled) -> None:
        assert self.sampler.density
        self.sampler.density.fall_back(refusal)
        self.sampler.time_steps()
        if self.workers:
            self.workers.forget_job()

    @cached_property
    def _step_seconds(self) -> float:
        """The time of a step of all chains, measured where a batch must not run far over."""
        sampler, began = self.sampler, perf_counter()
        if sampler.resume_interval == 1:
            self._rehearse(self.done, self.done + 1)
        sampler.seconds = max(sampler.seconds, (perf_counter() - began - 1e-3) / len(sampler.state))
        return sampler.seconds * len(sampler.state)

    @property
    def _first_stop(self) -> int:
        """The end of the first record, which is short because every resume repeats it."""
        quick = min(self.sampler.checked_steps, BATCH_SECONDS / self._step_seconds)
        return min(self.first_step + max(self.sampler.resume_interval, int(quick)), self.steps.stop)

    def _kept(self, start: int, stop: int) -> Kept:
        return self.kept.part(slice(None), _span(self.schedule | {"start": start, "stop": stop}))

    def _rehearse(self, start: int, stop: int) -> Array:
        """Take these steps on a copy of the chains, and return its state as stored."""
        other = copy(self.sampler)
        other.state = deepcopy(other.state)
        try:
            self._advance_here(other, start, stop)
        except NotCompiled as refusal:
            self._fall_back(refusal)
            return self._rehearse(start, stop)
        return to_rows(other.state)

    def _send(self, start: int, stop: int, workers: Workers) -> None:
        sampler, whole = self.sampler, self.schedule | {"start": start, "stop": stop}
        # A vectorized density is always called on all of the chains at once.
        n_groups = 1 if sampler.target and sampler.target.vectorized else workers.pool.n_workers
        groups = [slice(own.start, own.stop) for own in shares(range(len(sampler.state)), n_groups)]
        calls, span = [], _span(whole)
        for chains in groups:
            schedule = whole | {"first_chain": chains.start, "first_draw": span.start}
            shapes = [array.shape for array in self.kept.part(chains, span)]
            chosen = sampler.state[chains].copy(), sampler.tuning
            calls.append(partial(_advance_on_worker, schedule, shapes, self.is_last, *chosen))
        results = workers.map(calls, last=self.is_last and stop == self.steps.stop)
        for chains, (kept, state) in zip(groups, results, strict=True):
            self.kept.part(chains, span).fill(kept)
            sampler.state[chains] = state


def _span(schedule: Schedule) -> slice:
    """Where the draws go that these steps keep."""
    ends = (max(0, schedule[end] - schedule["n_warmup"]) for end in ("start", "stop"))
    return slice(*(end // schedule["thin"] - schedule["first_draw"] for end in ends))


def _advance(sampler: Sampler, schedule: Schedule, kept: Kept, is_last: bool) -> None:
    n_chains, parameters = len(sampler.state), sampler.parameters
    seconds = sampler.seconds * n_chains * (schedule["stop"] - schedule["start"])
    threads = usable_threads(sampler.parallel, min(n_chains, thread_count(seconds)))
    with turn(sampler.parallel):
        sampler.advance(schedule, kept, threads)
    new = kept.part(slice(None), _span(schedule))
    if is_last and parameters and parameters.constraints and new.draws.size:
        new.draws[...], log_jacobians = parameters.constrained(new.draws[..., : parameters.n_free])
        new.statistics[..., :1] -= log_jacobians[..., None]


def _advance_on_worker(
    schedule: Schedule,
    shapes: list[tuple[int, int, int]],
    is_last: bool,
    state: Array,
    tuning: Any,
    sampler: Sampler,
) -> tuple[Kept, Array]:
    sampler.state, sampler.tuning = state, tuning
    # A kernel takes the address of the first draw.
    kept = Kept(*(np.zeros((chains, max(n, 1), width)) for chains, n, width in shapes))
    _advance(sampler, schedule, kept, is_last)
    return kept.part(slice(None), slice(shapes[0][1])), state


def _spread(before: Array, after: Array) -> Array:
    """How far each value of the chains' state varies, among the chains and over some steps."""
    spread, size = spread_of_draws(np.vstack([after[:128], before[:128]]).T).T, np.abs(after)
    # A value that never moved may still be rounded otherwise elsewhere, and one near zero may be
    # nothing but the rounding error of the others.
    largest = size.max(axis=1, keepdims=True, where=np.isfinite(size), initial=0)
    return np.where(spread > 0, spread, 1e-2 * size) + 1e-8 * largest
