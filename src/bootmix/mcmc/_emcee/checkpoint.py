"""An ensemble's checkpoint: the steps that it holds are replayed, and further ones are added."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution.batches import BATCH_SECONDS
from bootmix._execution.checkpoint_format import Record, stored_settings
from bootmix._execution.checkpoints import Checkpoint, open_checkpoint
from bootmix._execution.fingerprints import fingerprint
from bootmix._execution.jobs import CHECKED_UNITS
from bootmix.mcmc._emcee.backends.memory import Batch
from bootmix.mcmc._emcee.moves.table import MoveTable
from bootmix.mcmc._emcee.state import State
from bootmix.mcmc._emcee.steps import Stepper


@contextmanager
def saved_steps(
    path: Any, sampler: Any, stepper: Stepper, state: State, thin: int
) -> Iterator["SavedSteps"]:
    """Open the checkpoint, and give the sampler the seed and the step that `state` has in it."""
    if stepper.tune and stepper.moves.python_moves:
        raise ValueError(
            "A checkpoint cannot hold what moves learn with `tune=True`. Tune them in a run "
            "without one."
        )
    function, blobs = sampler.log_prob_fn, state.blobs
    origin = {"first_step": sampler._step, "start": fingerprint(state.coords)}
    origin |= {name: value for name, value in stored_settings(path).items() if name in origin}
    settings = {"nwalkers": sampler.nwalkers, "ndim": sampler.ndim, "thin_by": thin, **origin}
    settings["blobs"] = None if blobs is None else f"{blobs.dtype} {blobs.shape[1:]}"
    data = {"args": function.args, "kwargs": function.kwargs, "parameter_names": function.names}
    data["moves"] = stepper.moves.description
    header: dict[str, Any] = {"data": data, "settings": settings}
    header |= {"shape": (sampler.nwalkers, -1, sampler.ndim), "dtype": state.coords.dtype}
    header |= {"seed": sampler._seed, "own_seed": sampler._has_own_seed}
    with open_checkpoint(path, "EnsembleSampler", **header) as checkpoint:
        saved = SavedSteps(checkpoint, state)
        sampler._seed, sampler._step = checkpoint.seed, saved.join(sampler, stepper, state)
        yield saved


class SavedSteps:
    """A record's values are the chain, and its state the log densities, acceptances and blobs."""

    def __init__(self, checkpoint: Checkpoint, state: State) -> None:
        self.checkpoint, settings = checkpoint, checkpoint.header["settings"]
        self.first_step, self.thin = settings["first_step"], settings["thin_by"]
        self.start = settings["start"]
        fields: list[Any] = [("log_prob", "<f8"), ("accepted", "?")]
        if state.blobs is not None and not state.blobs.dtype.hasobject:
            fields.append(("blobs", state.blobs.dtype, state.blobs.shape[1:]))
        self.layout, self.has_blobs = np.dtype(fields), len(fields) > 2
        self.waiting = deque(map(self._as_batch, checkpoint.stored(0, range(2**63 - 1))))
        self.next_step = self.waiting[-1].next_step if self.waiting else self.first_step

    def _as_batch(self, record: Record) -> Batch:
        chain = record.values.swapaxes(0, 1)
        rest = np.ndarray(chain.shape[:2], self.layout, record.state)
        arrays = chain, rest["log_prob"], rest["accepted"]
        blobs = rest["blobs"] if self.has_blobs else None
        return Batch(self.first_step + record.start, self.thin, *arrays, blobs)

    def join(self, sampler: Any, stepper: Stepper, state: State) -> int:
        """Check that the run belongs here, and return the number of its next step."""
        checkpoint, step = self.checkpoint, sampler._step
        if not self.waiting:  # find out before the kill whether it could be resumed
            trials = [self._rehearse(sampler, stepper, state, 1) for _ in range(2)]
            self._confirm(*trials)
            return self.first_step
        self._confirm_density(stepper)
        if sampler._seed == checkpoint.seed and self._holds(step, state.coords):
            while self.waiting and (done := step - self.waiting[0].first_step) > 0:
                self._take(done // self.thin)
            return step
        if fingerprint(state.coords) != self.start:
            checkpoint.refuse("another start: `initial_state` is not where it began or went")
        steps = min(CHECKED_UNITS, BATCH_SECONDS / stepper.seconds(sampler.nwalkers))
        first = self.waiting[0].rows(0, max(1, int(steps // self.thin)))
        self._confirm(self._rehearse(sampler, stepper, state, len(first.chain)), first)
        return self.first_step

    def _holds(self, step: int, coords: Array) -> bool:
        """Whether the walkers were at `coords` before that step."""
        for batch in self.waiting:
            rows, between = divmod(step - batch.first_step, self.thin)
            if 0 < rows <= len(batch.chain):
                return not between and np.array_equal(batch.chain[rows - 1], coords)
        return False

    def _rehearse(self, sampler: Any, stepper: Stepper, state: State, count: int) -> Batch:
        """The first steps, taken with copies of the moves, which may count their calls."""
        shape = state.coords.shape
        moves = MoveTable(deepcopy(sampler._moves), shape[0], shape[1], stepper.is_wide)
        other = Stepper(stepper.evaluator, moves, stepper.dtype, tune=False)
        batch = other.compute(state, self.checkpoint.seed, self.first_step, count, self.thin)
        if batch.error:
            raise batch.error
        return (
            batch if len(batch.chain) == count else self._rehearse(sampler, stepper, state, count)
        )

    def _confirm(self, again: Batch, stored: Batch) -> None:
        self.checkpoint.confirm(again.chain, stored.chain, np.ptp(stored.chain, axis=(0, 1)))
        self._confirm_values(again.log_prob, stored.log_prob)

    def _confirm_values(self, again: Array, stored: Array) -> None:
        finite = stored[np.isfinite(stored)]
        self.checkpoint.confirm(again, stored, np.ptp(finite) + 1 if finite.size else np.ones(1))

    def _confirm_density(self, stepper: Stepper) -> None:
        """Evaluate it where the walkers stopped, and at their extremes, where a bound may be."""
        points, values = [], []
        for batch in self.waiting:
            points.append(batch.chain.reshape(-1, batch.chain.shape[2]))
            values.append(batch.log_prob.ravel())
        chain, stored = np.concatenate(points), np.concatenate(values)
        last = np.arange(-self.waiting[-1].chain.shape[1], 0)
        rows = np.hstack([last, chain.argmin(axis=0)[:32], chain.argmax(axis=0)[:32]])
        self._confirm_values(stepper.evaluator(chain[rows])[0], stored[rows])

    def _take(self, count: int) -> Batch:
        batch = self.waiting.popleft()
        if count < len(batch.chain):
            self.waiting.appendleft(batch.rows(count))
        return batch.rows(0, count)

    def replay(self, count: int, stepper: Stepper, state: State) -> Batch:
        """Up to `count` of the steps in `waiting`, which follow `state`."""
        batch = self._take(count)
        if state.blobs is not None and batch.blobs is None:  # objects, which are not stored
            batch.blobs = stepper.evaluator.blobs_along(batch.chain, state)
        return batch

    def add(self, batch: Batch) -> None:
        if batch.first_step != self.next_step:
            raise ValueError(
                "`random_state` cannot be set during a run with a checkpoint. The file holds one "
                "unbroken chain, so seed the sampler before the run, with `rng`."
            )
        padded = np.zeros(-(-batch.accepted.size * self.layout.itemsize // 8), "<f8")
        rest = np.ndarray(batch.accepted.shape, self.layout, padded)
        rest["log_prob"], rest["accepted"] = batch.log_prob, batch.accepted
        if self.has_blobs:
            rest["blobs"] = batch.blobs
        start, stop = batch.first_step - self.first_step, batch.next_step - self.first_step
        self.checkpoint.add(Record(0, start, stop, batch.chain.swapaxes(0, 1).copy(), padded))
        self.next_step = batch.next_step
