"""One call of `run_mcmc` or `sample`: check the start, take steps, and store those that finish."""

import warnings
from time import perf_counter
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from bootmix._core.arrays import Array
from bootmix._core.kernels.ensemble import move_walkers
from bootmix._core.threads import thread_count
from bootmix._validation.arrays import numeric_array
from bootmix._validation.settings import whole_number
from bootmix.mcmc._driver.target import code_version
from bootmix.mcmc._emcee.arguments import move_table, refuse_arguments
from bootmix.mcmc._emcee.backend import MemoryBackend, State, numpy_form
from bootmix.mcmc._emcee.walkers import check_independent, confinement, disagreement, spreading
from bootmix.mcmc._numba.threads import turn, usable_threads

BLOBS_MISSING = "log_prob_fn must return its blobs at every point, even where it is -inf."


def split_blobs(results: Any, dtype: Any) -> tuple[Array, Array | None]:
    """The log densities, and whatever else the function returned, in emcee's shapes."""
    rows = [tuple(result) if np.iterable(result) else (result,) for result in results]
    longer = [row for row in rows if len(row) > 1]
    try:
        log_prob = np.array([float(np.asarray(row[0]).item()) for row in rows])
    except (TypeError, ValueError, IndexError):
        raise ValueError("log_prob_fn should return scalar") from None
    if not longer:
        return log_prob, None
    if len(longer) < len(results):
        raise ValueError(BLOBS_MISSING)
    rest = [row[1:] for row in rows]
    if dtype is None:
        try:
            dtype = np.array(rest).dtype
        except ValueError:
            dtype = object
        dtype = object if np.dtype(dtype).kind in "US" else dtype
    blobs = np.array(rest, dtype)
    return log_prob, blobs.reshape(len(blobs), *(n for n in blobs.shape[1:] if n != 1))


class EnsembleRun:
    def __init__(
        self,
        sampler: Any,
        initial_state: Any,
        n_steps: int | None,
        tune: bool = False,
        skip_initial_state_check: bool = False,
        thin_by: int = 1,
        store: bool = True,
        progress: Any = False,
        progress_kwargs: Any = None,
        **retired: Any,
    ) -> None:
        refuse_arguments(retired)
        if n_steps is None and store:
            raise ValueError("'store' must be False when 'iterations' is None")
        self.sampler, self.store = sampler, store
        self.thin = whole_number(thin_by, 1, "Invalid thinning argument.")
        self.moves = move_table(sampler._moves, sampler.nwalkers, sampler.ndim)
        self.function = sampler.log_prob_fn.f
        self.density = sampler.log_prob_fn.density(sampler.vectorize)
        self.state = self._checked(State(initial_state, copy=True), not skip_initial_state_check)
        self.start = self.state.coords.copy()
        sampler.random_state = self.state.random_state
        self.accepted, self.taken, self.warned = np.zeros(sampler.nwalkers), 0, False
        if store:  # emcee's backend fails if asked for less room than an interrupted run left
            spare = len(getattr(sampler.backend, "chain", ())) - sampler.iteration
            sampler.backend.grow(max(n_steps or 0, spare), self.state.blobs)
        total = None if n_steps is None else n_steps * self.thin
        self.bar = tqdm(**{"total": total, "disable": not progress, **(progress_kwargs or {})})

    def _checked(self, state: State, independence: bool) -> State:
        sampler = self.sampler
        given = numeric_array(state.coords, "The initial state")
        coords = state.coords = given.astype(float, order="C")
        if coords.shape != (sampler.nwalkers, sampler.ndim):
            raise ValueError(f"incompatible input dimensions {coords.shape}")
        if not np.isfinite(coords).all():
            raise ValueError("At least one parameter value was NaN or infinite")
        if independence:
            check_independent(coords)
        if problem := confinement(coords):
            warnings.warn(problem, RuntimeWarning, stacklevel=4)
        self._evaluate(state)
        if outside := np.flatnonzero(state.log_prob == -np.inf).tolist():
            problem = f"Walkers {outside} start outside the support."
            warnings.warn(problem, RuntimeWarning, stacklevel=4)
        return state

    def _is_recompiled(self) -> bool:
        return self.sampler._code_version not in (None, code_version(self.function))

    def _evaluate(self, state: State) -> None:
        """Give the state its log densities, unless it has those of the density's present code."""
        sampler, coords = self.sampler, state.coords
        self.density.seconds = 1e-3  # until it has been timed
        if state.log_prob is None or self._is_recompiled():
            began = perf_counter()
            state.log_prob, state.blobs = sampler.compute_log_prob(coords.copy())
            self.density.seconds = (perf_counter() - began) / len(coords)
        values = state.log_prob = np.array(state.log_prob, np.float64)
        if values.shape != (sampler.nwalkers,):
            raise ValueError("incompatible input dimensions")
        for walker in np.flatnonzero(~(values < np.inf)):
            self.density.refuse(f"walker {walker}", coords[walker], values[walker])
        if (values == -np.inf).all():
            raise ValueError("Every walker starts outside the support.")
        if state.blobs is None:
            self.density.prepare(coords[values.argmax()])
        sampler._code_version = code_version(self.function)

    def take_steps(self, count: int) -> None:
        """With blobs, `count` must be 1."""
        if self._is_recompiled():  # between two steps of `sample`
            self.state = State(self.state, copy=True)
            self._evaluate(self.state)
        sampler, density = self.sampler, self.density
        backend, n = sampler.backend, sampler.nwalkers
        if self.store and isinstance(backend, MemoryBackend):
            backend.grow(count, self.state.blobs)  # in case of a reset since this run began
            rows = slice(backend.iteration, backend.iteration + count)
            chain, log_probs = backend.chain[rows], backend.log_prob[rows]
        else:
            chain, log_probs = np.empty((count, *self.state.coords.shape)), np.empty((count, n))
        accepted, done = np.empty((count, n), np.uint8), np.zeros(1, np.int64)
        coords, log_prob = self.state.coords.copy(), self.state.log_prob.copy()
        blobs = None if self.state.blobs is None else self.state.blobs.copy()
        threads = min(n // 2, thread_count(density.seconds * n * 2))
        threads = usable_threads(density.parallel, threads)
        # Each of a pool's threads takes Numba's lock for itself, so this thread must not hold it.
        pooled = sampler.pool is not None and not (density.compiled["address"] or sampler.vectorize)
        by_point = blobs is None and sampler.pool is None and not sampler.vectorize

        def move(first: int, thin: int, finished: Array) -> None:
            inputs = coords, log_prob, self.moves, sampler._seed, sampler._step + first, thin
            callbacks = density.on_point if by_point else None, self._on_set, density.refuse
            outputs = chain, log_probs, accepted, finished
            with turn(False if pooled else density.parallel):
                move_walkers(*inputs, density.compiled, *callbacks, *outputs, threads)

        try:
            if blobs is None:
                move(0, self.thin, done)
            else:
                for step in range(self.thin):
                    self.proposed_blobs = blobs.copy()
                    move(step, 1, done.copy())
                    blobs[accepted[0] > 0] = self.proposed_blobs[accepted[0] > 0]
                done[0] = 1
        finally:
            if finished := int(done[0]):
                self._keep(chain[:finished], log_probs[:finished], accepted[:finished], blobs)

    def warn_of_poor_mixing(self) -> None:
        """Warn, once, of walkers that never moved, keep spreading or, in a long run, never met."""
        if self.warned or self.taken < 100:
            return
        message = ""
        if (stuck := np.flatnonzero(self.accepted == 0)).size:
            message = f"Walkers {stuck.tolist()} are stuck and never moved. "
            message += "Start them near one mode, or run for longer."
        elif self.store and (half := min(self.taken, self.sampler.iteration) // 2) >= 500:
            late = self.sampler.get_chain(discard=self.sampler.iteration - half, thin=half // 100)
            message = disagreement(late, half)
        elif self.store and half:
            middle = self.sampler.get_chain(discard=self.sampler.iteration - half)[0]
            message = spreading(self.start, middle, self.state.coords)
        if message:
            self.warned = True
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _on_set(self, points: Array, walkers: Array) -> Any:
        if self.state.blobs is None and self.sampler.pool is None:
            return self.density.on_rows(points)
        values, blobs = self.sampler.compute_log_prob(points)
        if (blobs is None) != (self.state.blobs is None):
            raise ValueError(BLOBS_MISSING)
        if blobs is not None:
            self.proposed_blobs[walkers] = blobs
        return values

    def _keep(self, chain: Array, log_probs: Array, accepted: Array, blobs: Array | None) -> None:
        sampler, backend = self.sampler, self.sampler.backend
        n_steps, n_accepted, before = len(chain), accepted.sum(axis=0), sampler._step
        # emcee's backends take one step at a time. Otherwise only the last needs a `State`.
        one_by_one = self.store and not isinstance(backend, MemoryBackend)
        for row in range(n_steps) if one_by_one else [n_steps - 1]:
            sampler._step = before + (row + 1) * self.thin
            state = State(chain[row].copy(), log_probs[row].copy(), blobs, sampler.random_state)
            if one_by_one:
                saved = State(state.coords, state.log_prob, blobs, numpy_form(state.random_state))
                backend.save_step(saved, accepted[row] > 0)
            elif self.store:
                backend.record_steps(n_steps, n_accepted, state)
            self.state = sampler._previous_state = state
        self.accepted, self.taken = self.accepted + n_accepted, self.taken + n_steps
        self.bar.update(n_steps * self.thin)
