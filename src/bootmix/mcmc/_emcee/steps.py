"""Compute an ensemble's steps into arrays. Nothing is kept here, so a batch can be done again."""

from functools import cached_property
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.ensemble import move_walkers
from bootmix._core.seeds import Seed
from bootmix._core.threads import SECONDS_PER_THREAD, thread_count
from bootmix._graph.functions.compiled import NotCompiled
from bootmix.mcmc._emcee.backends.memory import Batch
from bootmix.mcmc._emcee.evaluation import Evaluator, warn_if_rounded
from bootmix.mcmc._emcee.moves.bases import BLOBS_MISSING, Model
from bootmix.mcmc._emcee.moves.table import MoveTable
from bootmix.mcmc._emcee.state import State, numpy_form
from bootmix.mcmc._numba.threads import runs_alone, turn


class Stepper:
    """Drives the kernel, and answers its calls for the density, the blobs and users' moves."""

    def __init__(self, evaluator: Evaluator, moves: MoveTable, dtype: Any, tune: bool) -> None:
        self.evaluator, self.moves, self.dtype, self.tune = evaluator, moves, dtype, tune
        self.is_wide = dtype != np.float64  # the kernel then only chooses each step's move
        self.offers: list[tuple[Array, Array]] = []  # each set's walkers and proposed blobs

    def seconds(self, nwalkers: int) -> float:
        """A guess at one step."""
        return self.evaluator.density.seconds * nwalkers + self.moves.seconds

    def compute(
        self, state: State, seed: Seed, first_step: int, count: int, thin: int, room: Any = None
    ) -> Batch:
        """Take `count` times `thin` steps from `state`, which is left as it is.

        After an exception, the batch holds that and the steps that finished. It is short too if the
        density has had to go back to Python. `room` may give the arrays for its chain and log
        densities. It has blobs if `state` has.
        """
        evaluator, schedule = self.evaluator, (seed, first_step, count, thin, room)
        if not evaluator.recorded:
            return self._steps(state, *schedule)
        batch = self._steps(State(state.coords, state.log_prob), *schedule)
        refusal = batch.error if isinstance(batch.error, NotCompiled) else None
        try:
            evaluator.density.engine.confirm(batch.chain, batch.log_prob)
        except NotCompiled as mismatch:
            batch, refusal = batch.rows(0, 0), mismatch
        if state.blobs is not None and len(batch.chain):
            batch.blobs = evaluator.blobs_along(batch.chain, state)
        if refusal:
            evaluator.fall_back(refusal)
            batch.error = None if batch.error is refusal else batch.error
        return batch

    def _steps(
        self, state: State, seed: Seed, first_step: int, count: int, thin: int, room: Any
    ) -> Batch:
        evaluator, work = self.evaluator, self.moves.workspace
        density, self.seed = evaluator.density, seed
        coords = self.coords = np.array(state.coords, self.dtype, order="C")
        log_prob = self.log_prob = np.array(state.log_prob, np.float64)
        blobs = self.blobs = None if state.blobs is None else state.blobs.copy()
        n, d = coords.shape
        chain, log_probs = room or (np.empty((count, n, d), self.dtype), np.empty((count, n)))
        accepted = np.empty((count, n), bool)
        batch = self.batch = Batch(first_step, thin, chain, log_probs, accepted)
        if blobs is not None:
            batch.blobs, self.offers = np.empty((count, *blobs.shape), blobs.dtype), []
        if self.is_wide:
            coords, chain = np.zeros((n, d)), np.empty((count, n, d))
        after_step = self._after_step if self.is_wide or blobs is not None else None
        # Each thread of a pool takes Numba's lock for itself, so this one must not hold it.
        alone = evaluator.is_local and runs_alone(density.parallel)
        threads, seconds = 1, n * density.seconds
        if seconds >= SECONDS_PER_THREAD and evaluator.compiled["address"] and not alone:
            threads = min(n // 2 or 1, thread_count(2 * seconds))
        arguments = (
            work, coords, log_prob, seed, first_step, thin, evaluator.compiled,
            evaluator.on_point, self._on_set, self._on_move, after_step, density.refuse,
            chain, log_probs, accepted, threads,
        )  # fmt: skip
        work.n_done = 0
        try:
            if alone:
                with turn(True):
                    move_walkers(*arguments)
            else:
                move_walkers(*arguments)
        except BaseException as error:
            batch = batch.rows(0, work.n_done)
            batch.error = error
        return batch

    def _on_set(self, points: Array, walkers: Array) -> Array:
        values, blobs = self.evaluator.in_steps(points)
        if (blobs is None) != (self.blobs is None):
            raise ValueError(BLOBS_MISSING)
        if blobs is not None:
            self.offers.append((walkers, blobs))
        return values

    def _after_step(self, row: int) -> None:
        """Follow what the kernel does not hold: the blobs, and long doubles."""
        batch, held = self.batch, self.blobs
        if self.is_wide:
            batch.chain[row] = self.coords
        if held is None or batch.blobs is None:
            return
        while self.offers:
            walkers, offered = self.offers.pop()
            taken = batch.accepted[row][walkers]
            walkers, offered = walkers[taken], offered[taken]
            if len(walkers):
                held[walkers] = offered
                warn_if_rounded(held.dtype, offered)
        batch.blobs[row] = held

    @cached_property
    def _model(self) -> Model:
        evaluator, sampler = self.evaluator, self.evaluator.sampler
        mapper = map if evaluator.pool is None else evaluator.pool.map
        return Model(sampler.log_prob_fn, evaluator.checked, mapper, sampler._moves_generator)

    def _on_move(self, number: int, step: int, row: int) -> None:
        move, model = self.moves.moves[number], self._model
        random_state = numpy_form(self.seed, step + 1)
        model.random.seed(random_state[1][2:8])  # the words of the seed and the step
        state = State(self.coords, self.log_prob, self.blobs, random_state)
        state, accepted = move.propose(model, state)
        if self.tune:
            move.tune(state, accepted)
        self.evaluator.density.engine.require_unchanged()
        if (state.blobs is None) != (self.blobs is None):
            raise ValueError(BLOBS_MISSING)
        if np.shape(state.coords) != self.coords.shape:
            raise ValueError(
                f"{move} returned walkers of shape {np.shape(state.coords)}. Its `propose` must "
                f"return a `State` of all the walkers, with shape {self.coords.shape}."
            )
        self.coords[:], self.log_prob[:] = state.coords, state.log_prob
        self.batch.accepted[row] = accepted
        if self.blobs is not None:
            self.blobs[:] = state.blobs
