"""Every call of an ensemble's density from Python: here, in a `pool`, or on an executor."""

import sys
from collections.abc import Iterable, Sized
from functools import partial
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._core.warning import warn
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import shares
from bootmix._execution.workers import ThreadWorkers, Workers, workers_for
from bootmix._graph.functions.compiled import CompiledFunction, NotCompiled
from bootmix._graph.recorder.trust import numpy_raises
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._driver.target import IN_PYTHON, Target, code_version, density_engine, is_numba
from bootmix.mcmc._emcee.moves.bases import BLOBS_MISSING
from bootmix.mcmc._emcee.recorded import Form, RecordedBlobs, call_of
from bootmix.mcmc._emcee.state import State

ROUND_TRIP_SECONDS = 0.01  # a cautious guess at sending one set of walkers to the workers
NEEDS_NO_POOL = (
    "The log density is compiled, and runs on this process's own threads, so `pool` is not used. "
    "Leave it out, or pass engine='python' to use it."
)


class Evaluator:
    """The density of one run. `start` decides how the kernel reaches it.

    The kernel runs `compiled` if that has an address. If not, it calls `on_point` for each walker
    or, if that is None, this object for a set of them.
    """

    def __init__(self, sampler: Any, override: Any = None) -> None:
        self.sampler, self.override = sampler, override  # a subclass's `compute_log_prob`
        self.function = sampler.log_prob_fn.f
        self.density: Target = sampler.log_prob_fn.density(sampler.vectorize)
        self.recorded: CompiledFunction | None = None
        self.pool = None if sampler.vectorize else sampler.pool
        self.workers: Workers | None = None
        self.compiled, self.on_point = IN_PYTHON, None

    def start(self, state: State, has_python_moves: bool, n_calls: int) -> None:
        """Give the state its log densities, unless it has those of the density's present code."""
        sampler, density, coords = self.sampler, self.density, state.coords
        is_native = bool(density.compiled["address"]) or is_numba(self.function)
        if not (is_native or self.override or self.pool is not None) and (pool := current_pool()):
            self.workers = workers_for(pool, density)  # until it is known to compile
        density.seconds = 1e-3  # until it has been timed
        is_recompiled = sampler._code_version not in (None, code_version(self.function))
        if state.log_prob is None or is_recompiled:
            began = perf_counter()
            state.log_prob, state.blobs = self(coords.copy())
            density.seconds = (perf_counter() - began) / len(coords)
        values = state.log_prob = np.array(state.log_prob, np.float64)
        state.blobs = None if state.blobs is None else np.asarray(state.blobs)
        if values.shape != (sampler.nwalkers,):
            raise ValueError(
                "incompatible input dimensions: the `log_prob` of `initial_state` has shape "
                f"{values.shape}, and needs one value for each of {sampler.nwalkers} walkers. "
                "Leave it out to have it computed."
            )
        self._check(coords, values, "walker")
        if values.max() == -np.inf:
            raise ValueError(
                "Every walker starts outside the support. Choose an `initial_state` at which "
                "`log_prob_fn` is above -inf."
            )
        self.has_blobs = state.blobs is not None
        if is_native or sampler._engine is None:  # a recording is kept from one run to the next
            sampler._engine = density_engine(sampler._wanted_engine, 0)
        engine = density.engine = sampler._engine
        engine.budget.n_calls += n_calls  # the more there are, the more paths are worth recording
        obstacles = {
            "the sampler's subclass has its own `compute_log_prob`": self.override,
            "the walkers are long doubles": coords.dtype != np.float64,
            "a kernel cannot take its blobs or named parameters": is_native
            and (self.has_blobs or sampler.params_are_named),
            "it has blobs, and a move runs from Python": self.has_blobs and has_python_moves,
        }
        if why := next((text for text, holds in obstacles.items() if holds), ""):
            engine = density.engine = density_engine(sampler._wanted_engine, 0)
            engine.refuse(why)
        else:
            form = Form(sampler.log_prob_fn.names, bool(sampler.vectorize), self.has_blobs)
            density.prepare(coords[values.argmax()], call_of(sampler.log_prob_fn, form, coords))
            if has_python_moves:
                engine.beware_of_other_code(sampler.nwalkers // 2)
        if engine.compiled and self.has_blobs:
            if getattr(sampler._blobs, "density", None) is not engine.compiled:
                sampler._blobs = RecordedBlobs(engine.compiled, state.blobs)
            if sampler.vectorize and not sampler._blobs.compiled:  # they may depend on other rows
                engine.refuse("it is vectorized, and its blobs do not compile")
        if engine.compiled:
            self._take_recording(engine.compiled)
        self._choose_route()
        sampler._code_version = code_version(self.function)

    def _take_recording(self, recorded: CompiledFunction) -> None:
        sampler, self.recorded = self.sampler, recorded
        self.density.engine.watch(sampler.nwalkers)
        self.density.seconds = recorded.seconds - 0.8 * recorded.shared_seconds  # lanes are full
        if self.pool is not None and not sampler._has_told_of_pool:
            sampler._has_told_of_pool = True
            warn(NEEDS_NO_POOL, UserWarning)

    def _choose_route(self) -> None:
        sampler, density = self.sampler, self.density
        self.compiled, self.workers = density.in_kernel, None
        self.pool = None if sampler.vectorize or self.compiled["address"] else sampler.pool
        self._use_executor()
        is_plain = not (self.has_blobs or self.override or density.vectorized)
        self.on_point = density.on_point if is_plain and self.is_local else None
        sampler._engine_used = density.engine.name, density.engine.reason

    def fall_back(self, refusal: NotCompiled) -> None:
        self.recorded = self.sampler._blobs = None
        self.density.fall_back(refusal)
        self._choose_route()

    @property
    def is_local(self) -> bool:
        """Whether the density is called in this thread, or in the kernel's."""
        return self.pool is None and self.workers is None

    def watched(self) -> list[Iterable[Any]]:
        """Live views of what the density consists of, down to the code that Numba made for it."""
        given = self.sampler.log_prob_fn
        code = dict.values(self.function.overloads) if is_numba(self.function) else ()
        return [vars(given).values(), given.args, given.kwargs.values(), code]

    def refresh(self) -> bool:
        """Between two steps of `sample`, replace copies of the density whose data have changed.

        Returns False if it must be started afresh.
        """
        if self.recorded:
            return self.recorded.is_current() and not numpy_raises()
        workers = self.workers
        if workers and workers.packed and cloudpickle.dumps(workers.job) != workers.packed:
            self.workers = workers_for(workers.pool, workers.job)
        return True

    def _use_executor(self) -> None:
        """Send the density to the workers of `use_executor`, or say why it stays here."""
        if (pool := current_pool()) is None:
            return
        density, workers = self.density, workers_for(pool, self.density)
        serial = density.seconds * self.sampler.nwalkers / 2
        gain = serial / thread_count() - serial / pool.n_workers
        if self.override:
            reason = "its subclass has its own `compute_log_prob`"
        elif self.pool is not None:
            reason = "it has a `pool`, which is used instead"
        elif self.compiled["address"] and (
            gain < ROUND_TRIP_SECONDS
            or isinstance(workers, ThreadWorkers)
            or not callable(density.function)  # a LowLevelCallable does not pickle
        ):
            reason = "its density is compiled, and runs best on this process's own threads"
        else:
            self.workers, self.compiled = workers, IN_PYTHON
            return
        message = f"This EnsembleSampler does not use the executor, because {reason}."
        warn(message)

    def __call__(self, points: Array) -> tuple[Array, Array | None]:
        """The log density at each row, and the blobs or None."""
        if self.override:
            values, blobs = self.override(points)
            return np.asarray(values, np.float64), blobs
        if self.workers:
            # A vectorized density may round otherwise on fewer rows, so it gets them all.
            n_parts = 1 if self.density.vectorized else self.workers.pool.n_workers
            rows = shares(range(len(points)), n_parts)
            calls = [partial(_results, points[own.start : own.stop]) for own in rows]
            parts = self.workers.map(calls, last=False)
            results = parts[0] if len(parts) == 1 else [one for part in parts for one in part]
        elif self.pool is not None:
            results = self._from_pool(points)
        else:
            results = _results(points, self.density)
        if type(results) is not np.ndarray and hasattr(results, "__array__"):
            results = numeric_array(results, "A vectorized log density")
        is_sized = isinstance(results, Sized) and getattr(results, "ndim", 1) > 0
        if not is_sized or len(results) != len(points):
            raise ValueError(
                f"log_prob_fn must return a value for each of {len(points)} rows. With "
                "`vectorize=True` it is given a row for each walker, so sum along `axis=1` only."
            )
        return split_blobs(results, self.sampler.blobs_dtype)

    def in_steps(self, points: Array) -> tuple[Array, Array | None]:
        """As a call, but a recorded density gives its compiled values, and no blobs."""
        if not self.recorded:
            return self(points)
        if not self.workers:
            return self.recorded.values(points), None
        rows = shares(range(len(points)), self.workers.pool.n_workers)
        calls = [partial(_recorded_values, points[own.start : own.stop]) for own in rows]
        return np.concatenate(self.workers.map(calls, last=False)), None

    def _from_pool(self, points: Array) -> list[Any]:
        # Only a first call shows whether the density starts Numba's threads, so it goes alone.
        sampler = self.sampler
        alone = "numba" in sys.modules and not sampler._has_called
        parts = [points[:1], points[1:]] if alone else [points]
        results = [value for part in parts for value in sampler.pool.map(sampler.log_prob_fn, part)]
        sampler._has_called = True
        return results

    def checked(self, points: Any) -> tuple[Array, Array | None]:
        """As a call, but it refuses points and values that are not numbers."""
        points = np.array(points)
        if not np.isfinite(points).all():
            fault = "infinite" if np.isinf(points).any() else "NaN"
            raise ValueError(
                f"At least one parameter value was {fault} in the points given to `log_prob_fn`. "
                "Check `coords`, or the move that proposed them. If the walkers have run off, the "
                "density is improper."
            )
        self.density.engine.require_unchanged()
        values, blobs = self.in_steps(points)
        self._check(points, values, "row")
        return values, blobs

    def _check(self, points: Array, values: Array, what: str) -> None:
        if not values.max(initial=0) < np.inf:
            row = np.argmin(values < np.inf)
            self.density.refuse(f"{what} {row}", points[row], values[row])

    def blobs_along(self, chain: Array, before: State) -> Array:
        """The blobs of these steps, which follow `before`. It calls only walkers that moved."""
        n = len(before.coords)
        moved = (chain != np.concatenate([before.coords[None], chain[:-1]])).any(axis=2)
        known = np.empty((n + np.count_nonzero(moved), *before.blobs.shape[1:]), before.blobs.dtype)
        known[:n] = before.blobs
        if len(known) > n:
            found = self.sampler._blobs.at(chain[moved]) if self.recorded else None
            if found is None:
                parts = np.array_split(chain[moved], 1 + (len(known) - n - 1) // n)
                found = np.concatenate([self(part)[1] for part in parts])
                warn_if_rounded(known.dtype, found)
            known[n:] = found
        latest = np.where(moved, n - 1 + moved.cumsum().reshape(moved.shape), np.arange(n))
        return known[np.maximum.accumulate(latest, axis=0)]


def warn_if_rounded(held: np.dtype[Any], offered: Any) -> None:
    if held.kind in "biu" and (offered.astype(held) != offered).any():
        warn("Blobs that began as integers were rounded. Give `blobs_dtype=float`.")


def _recorded_values(points: Array, density: Target) -> Array:
    assert density.engine.compiled
    return density.engine.compiled.values(points)


def _results(points: Array, density: Target) -> Any:
    with density.turn():
        return density(points) if density.vectorized else density.on_rows(points)


def split_blobs(results: Any, dtype: Any) -> tuple[Array, Array | None]:
    """The log densities, and whatever else the function returned, in emcee's shapes."""
    if isinstance(results, np.ndarray) and results.dtype.kind in "fiu":
        if results.size == len(results):
            return results.astype(np.float64).ravel(), None
    elif (kinds := set(map(type, results))) <= {float, np.float64}:
        return np.array(results, np.float64), None
    elif kinds != {tuple}:
        results = [_as_tuple(result) for result in results]
    try:
        firsts = [row[0] for row in results]
        values = np.array([v if isinstance(v, float) else float(_only(v)) for v in firsts])
    except (TypeError, ValueError, IndexError):
        raise ValueError(
            "log_prob_fn should return scalar values: one number for each point, or a tuple that "
            "begins with one. Check that it sums over the data, and that every branch returns a "
            "value."
        ) from None
    rest = [tuple(row[1:]) for row in results]
    if not any(rest):
        return values, None
    if not all(rest):
        raise ValueError(BLOBS_MISSING)
    blobs = _as_found(rest) if dtype is None else np.array(rest, dtype)
    return values, blobs.reshape(len(blobs), *(n for n in blobs.shape[1:] if n != 1))


def _as_tuple(result: Any) -> tuple[Any, ...]:
    if isinstance(result, tuple | list | np.void) or getattr(result, "ndim", 0) > 0:
        return tuple(result)
    return (result,)


def _only(value: Any) -> Any:
    return value if isinstance(value, np.generic | int) else np.asarray(value).item()


def _as_found(rest: list[tuple[Any, ...]]) -> Array:
    """Numbers if the first blobs are numbers, in which case a later None is NaN. Else objects."""
    try:
        first = np.array(rest[0]).dtype
        if first.kind not in "OUS":
            blobs = np.array(rest)
            return blobs.astype(np.promote_types(first, float)) if blobs.dtype == object else blobs
    except (TypeError, ValueError):  # their shapes or kinds differ
        pass
    return np.array(rest, object)
