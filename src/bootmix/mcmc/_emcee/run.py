"""One call of `run_mcmc` or `sample`: check the start, compute batches of steps, and keep them."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from operator import is_
from typing import Any

import numpy as np

from bootmix._execution.batches import BATCH_SECONDS, KernelPace, run_batches
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._emcee.backends.hdf import HDFBackend, save_in_file
from bootmix.mcmc._emcee.backends.memory import Backend, Batch, save_in_memory
from bootmix.mcmc._emcee.checkpoint import SavedSteps, saved_steps
from bootmix.mcmc._emcee.evaluation import Evaluator
from bootmix.mcmc._emcee.moves.table import MoveTable
from bootmix.mcmc._emcee.progress import get_progress_bar
from bootmix.mcmc._emcee.state import State, numpy_form, seed_and_step
from bootmix.mcmc._emcee.steps import Stepper
from bootmix.mcmc._emcee.walkers import (
    DEPENDENT,
    confinement,
    disagreement,
    spreading,
    walkers_independent,
)

BATCH_BYTES = 2**25
EMCEE_SAVERS = {
    ("emcee.backends.backend", "Backend"): save_in_memory,
    ("emcee.backends.hdf", "HDFBackend"): save_in_file,
}


class EnsembleRun:
    """The arguments after `initial_state` are the options of `EnsembleSampler.sample`."""

    def __init__(
        self,
        sampler: Any,
        iterations: int | None,
        initial_state: Any,
        log_prob0: Any = None,
        rstate0: Any = None,
        blobs0: Any = None,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        thin: int | None = None,
        store: bool = True,
        progress: Any = False,
        progress_kwargs: Any = None,
        checkpoint: Any = None,
    ) -> None:
        self.sampler, self.tune, self.store = sampler, tune, store
        self.progress, self.progress_kwargs = progress, progress_kwargs or {}
        self.path = sampler.checkpoint if checkpoint is None else checkpoint
        self.saved: SavedSteps | None = None
        self.stored_until = 0  # the backend has the steps before this one already
        state = self.state = State(initial_state)
        older = {"log_prob0": log_prob0, "rstate0": rstate0, "blobs0": blobs0, "thin": thin}
        for name in [name for name, value in older.items() if value is not None]:
            instead = "'thin_by'" if name == "thin" else "a 'State'"
            message = f"The '{name}' argument is deprecated. Use {instead} instead."
            warnings.warn(message, DeprecationWarning, stacklevel=3)
        state.log_prob = state.log_prob if log_prob0 is None else log_prob0
        state.blobs = state.blobs if blobs0 is None else blobs0
        # With the older `thin`, an iteration is one step, and only some iterations are stored.
        self.thin, self.stored_every = (int(thin_by), 1) if thin is None else (1, int(thin))
        if min(self.thin, self.stored_every) < 1:
            raise ValueError(
                f"Invalid thinning argument: `{'thin_by' if thin is None else 'thin'}` must be a "
                f"positive integer, not {thin_by if thin is None else thin!r}."
            )
        goes_on = state.coords.tobytes() == sampler._last_coords  # so it was checked in its time
        self._check_start(not (skip_initial_state_check or goes_on))
        sampler.random_state = state.random_state if rstate0 is None else rstate0
        self.iterations = iterations
        self._prepare(1000 if iterations is None else iterations)
        problems = []
        if self.stepper.moves.keeps_to_span and not goes_on:
            problems.append(confinement(state.coords))
        if outside := np.flatnonzero(state.log_prob == -np.inf).tolist():
            problems.append(
                f"Walkers {outside} start outside the support. `log_prob_fn` is -inf there, so "
                "start them nearer to the others in `initial_state`."
            )
        for problem in filter(None, problems):
            warnings.warn(problem, RuntimeWarning, stacklevel=3)
        self.start, self.taken, self.warned = state.coords.copy(), 0, False
        self.stuck = np.arange(sampler.nwalkers)  # the walkers that have yet to move

    def _check_start(self, independence: bool) -> None:
        sampler, coords = self.sampler, self.state.coords
        if coords.dtype.kind != "f" or type(coords) is not np.ndarray:
            coords = numeric_array(coords, "The initial state")
        is_wide = coords.dtype == np.longdouble
        coords = self.state.coords = coords.astype(np.longdouble if is_wide else float, order="C")
        if coords.shape != (sampler.nwalkers, sampler.ndim):
            raise ValueError(
                f"incompatible input dimensions {coords.shape}: `initial_state` must have a row "
                "for each walker and a column for each parameter, which is shape "
                f"{(sampler.nwalkers, sampler.ndim)}."
            )
        if not np.isfinite(coords).all():
            raise ValueError(
                "At least one parameter value was NaN or infinite in `initial_state`. Start every "
                "walker at a finite point."
            )
        if independence and not walkers_independent(coords):
            raise ValueError(DEPENDENT)

    def _prepare(self, iterations: int = 0) -> None:
        """Make the stepper from the sampler's density and moves, and note what they were."""
        sampler, dtype = self.sampler, self.state.coords.dtype
        moves = MoveTable(sampler._moves, sampler.nwalkers, sampler.ndim, dtype != np.float64)
        evaluator = Evaluator(sampler, sampler._overridden("compute_log_prob"))
        n_calls = iterations * self.thin * sampler.nwalkers
        evaluator.start(self.state, bool(moves.python_moves), n_calls)
        self.stepper = Stepper(evaluator, moves, dtype, self.tune)
        self.watched = evaluator.watched() + moves.watched
        self.settings = self._settings()

    def _settings(self) -> list[Any]:
        sampler = self.sampler
        found = [sampler._function, sampler._moves, sampler.pool]
        for view in self.watched:
            found += view
        return found

    @contextmanager
    def begin(self) -> Iterator[None]:
        """Open the checkpoint and the progress bar, and make room in the backend."""
        sampler, backend, iterations = self.sampler, self.sampler.backend, self.iterations
        if iterations is None and self.store:
            raise ValueError(
                "'store' must be False when 'iterations' is None, because an endless run cannot be "
                "stored. Pass `store=False`, or a number of `iterations`."
            )
        with ExitStack() as stack:
            n_stored = (iterations or 0) // self.stored_every
            if self.path is not None:
                opening = saved_steps(self.path, sampler, self.stepper, self.state, self.thin)
                self.saved = stack.enter_context(opening)
                if self.store and backend.iteration and backend.random_state is not None:
                    seed, step = seed_and_step(backend.random_state)
                    self.stored_until = step if seed == sampler._seed else 0
                    held = (self.stored_until - sampler._step) // (self.thin * self.stored_every)
                    n_stored -= min(max(held, 0), n_stored)
            if self.store:  # emcee's backend fails if asked for less room than it has
                spare = len(backend.chain) - backend.iteration if hasattr(backend, "chain") else 0
                backend.grow(max(n_stored, spare), self.state.blobs)
            self.backend, self.save = backend, _batch_saver(backend)
            total = None if iterations is None else iterations * self.thin
            bar = get_progress_bar(self.progress, total, **self.progress_kwargs)
            self.bar = stack.enter_context(bar)
            yield

    def finish(self, iterations: int) -> None:
        """Take all the steps, in batches that last a fraction of a second."""
        state = self.state
        size = state.coords.nbytes + state.log_prob.nbytes + getattr(state.blobs, "nbytes", 0)
        seconds = self.stepper.seconds(len(state.coords)) * self.thin
        pace = KernelPace(seconds, max(1, BATCH_BYTES // size))
        pace.threads = 1  # steps follow each other, so any number of them suits the threads
        pace.size = int(max(1, min(BATCH_SECONDS / 4 / seconds, pace.largest)))
        run_batches(lambda start, stop: self.take_steps(stop - start), range(iterations), pace)

    def take_next(self) -> None:
        """One iteration of `sample`, whose caller may have changed the density or the moves."""
        if self.sampler._lent:
            self.sampler.random_state = None  # which takes back the generator
        settings = self._settings()
        is_same = len(settings) == len(self.settings) and all(map(is_, settings, self.settings))
        if self.iterations is None:
            self.stepper.evaluator.density.engine.budget.n_calls += (
                self.thin * self.sampler.nwalkers
            )
        if not (is_same and self.stepper.evaluator.refresh()):
            self.state = State(self.state)
            self._prepare()
        self.take_steps(1)

    def take_steps(self, count: int) -> None:
        """Take and keep `count` iterations. After an exception, the finished ones are kept."""
        saved = self.saved
        while count:
            if saved and saved.waiting:
                batch = saved.replay(count, self.stepper, self.state)
            else:
                batch = self.compute(count)
                if saved and len(batch.chain):
                    saved.add(batch)
            if len(batch.chain):
                self.keep(batch)
            if batch.error:
                raise batch.error
            count -= len(batch.chain)

    def compute(self, count: int) -> Batch:
        """The next `count` iterations. Until they are kept, this can be called again."""
        sampler, backend, room = self.sampler, self.backend, None
        if count > 1 and self.store and self.save is save_in_memory and not self.saved:
            rows = slice(backend.iteration, backend.iteration + count)
            room = backend.chain[rows], backend.log_prob[rows]
            fits = all(len(a) == count and a.dtype == float and a.flags.carray for a in room)
            room = room if fits and self.stored_every == 1 and not self.stepper.is_wide else None
        seed, step = sampler._seed, sampler._step
        return self.stepper.compute(self.state, seed, step, count, self.thin, room)

    def keep(self, batch: Batch) -> None:
        """Store a batch with its blobs, and move the sampler on to the end of it."""
        sampler, count, step = self.sampler, len(batch.chain), batch.next_step
        state = batch.state(-1, numpy_form(sampler._seed, step))
        if self.store:
            if self.stored_every == 1 and batch.first_step >= self.stored_until and self.save:
                self.save(self.backend, batch, state.random_state)
            else:
                self._store_some(batch)
        sampler._step, sampler._previous_state, self.state = step, state, state
        self.taken += count
        if len(self.stuck):
            self.stuck = self.stuck[~batch.accepted[:, self.stuck].any(axis=0)]
        self.bar.update(count * self.thin)

    def _store_some(self, batch: Batch) -> None:
        """For the older `thin`, a backend that has some of them, or one that takes single steps."""
        sampler, every = self.sampler, self.stored_every
        rows = range(len(batch.chain))[(-self.taken - 1) % every :: every]
        n_held = (self.stored_until - batch.first_step) // self.thin
        rows = rows[len(range(rows.start, n_held, every)) :]
        if rows and self.save:
            random_state = numpy_form(sampler._seed, batch.first_step + (rows[-1] + 1) * self.thin)
            self.save(self.backend, batch.rows(rows.start, every=every), random_state)
            return
        for row in rows:
            step = batch.first_step + (row + 1) * self.thin
            state = batch.state(row, numpy_form(sampler._seed, step))
            self.backend.save_step(state, batch.accepted[row].copy())
            sampler._step, sampler._previous_state = step, state  # the next one may raise

    def warn_of_poor_mixing(self) -> None:
        """Warn, once, of walkers that never moved, keep spreading or, in a long run, never met."""
        if self.warned or self.taken < 100:
            return
        sampler, message = self.sampler, ""
        stored = sampler.iteration if self.store else 0
        half = min(self.taken // self.stored_every, stored) // 2
        if len(self.stuck):
            message = f"Walkers {self.stuck.tolist()} are stuck and never moved. "
            message += "Start them near one mode, or run for longer."
        elif half >= 500:
            late = sampler.get_chain(discard=stored - half, thin=half // 100)
            message = disagreement(late, half)
        elif half:
            middle = sampler.get_chain(discard=stored - half)[0]
            message = spreading(self.start, middle, self.state.coords)
        if message:
            self.warned = True
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def _batch_saver(backend: Any) -> Any:
    """The function that adds many steps to this backend, or None if it must see each one."""
    method = getattr(backend.save_step, "__func__", None)
    if method is Backend.save_step:
        return save_in_memory
    if method is HDFBackend.save_step:
        return save_in_file
    kind = type(backend)
    return method and EMCEE_SAVERS.get((kind.__module__, kind.__name__))
