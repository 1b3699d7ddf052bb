"""Every call of an ensemble's density from Python: here, in a `pool`, or on an executor."""

import sys
import warnings
from collections.abc import Iterable, Sized
from functools import partial
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution.executors import current_pool
from bootmix._execution.jobs import shares
from bootmix._execution.workers import ThreadWorkers, Workers, workers_for
from bootmix._validation.arrays import numeric_array
from bootmix.mcmc._driver.target import IN_PYTHON, Target, code_version, is_numba
from bootmix.mcmc._emcee.move_bases import BLOBS_MISSING
from bootmix.mcmc._emcee.state import State

ROUND_TRIP_SECONDS = 0.01  # a cautious guess at sending one set of walkers to the workers


class Evaluator:
    """The density of one run. `start` decides how the kernel reaches it.

    The kernel runs `compiled` if that has an address. If not, it calls `on_point` for each walker
    or, if that is None, this object for a set of them.
    """

    def __init__(self, sampler: Any, override: Any = None) -> None:
        self.sampler, self.override = sampler, override  # a subclass's `compute_log_prob`
        self.function = sampler.log_prob_fn.f
        self.density: Target = sampler.log_prob_fn.density(sampler.vectorize)
        self.pool = None if sampler.vectorize else sampler.pool
        self.workers: Workers | None = None
        self.compiled, self.on_point = IN_PYTHON, None

    def start(self, state: State) -> None:
        """Give the state its log densities, unless it has those of the density's present code."""
        sampler, density, coords = self.sampler, self.density, state.coords
        may_compile = bool(density.compiled["address"]) or is_numba(density.function)
        if not may_compile:
            self._use_executor()
        density.seconds = 1e-3  # until it has been timed
        is_recompiled = sampler._code_version not in (None, code_version(self.function))
        if state.log_prob is None or is_recompiled:
            began = perf_counter()
            state.log_prob, state.blobs = self(coords.copy())
            density.seconds = (perf_counter() - began) / len(coords)
        values = state.log_prob = np.array(state.log_prob, np.float64)
        state.blobs = None if state.blobs is None else np.asarray(state.blobs)
        if values.shape != (sampler.nwalkers,):
            raise ValueError("incompatible input dimensions")
        self._check(coords, values, "walker")
        if values.max() == -np.inf:
            raise ValueError("Every walker starts outside the support.")
        is_plain = state.blobs is None and self.override is None
        if is_plain and coords.dtype == np.float64:
            density.prepare(coords[values.argmax()])
            self.compiled = density.compiled
        if self.compiled["address"]:
            self.pool = None
        if may_compile:
            self._use_executor()
        if is_plain and self.is_local and not density.vectorized:
            self.on_point = density.on_point
        sampler._code_version = code_version(self.function)

    @property
    def is_local(self) -> bool:
        """Whether the density is called in this thread, or in the kernel's."""
        return self.pool is None and self.workers is None

    def watched(self) -> list[Iterable[Any]]:
        """Live views of what the density consists of, down to the code that Numba made for it."""
        given = self.sampler.log_prob_fn
        code = dict.values(self.function.overloads) if is_numba(self.function) else ()
        return [vars(given).values(), given.args, given.kwargs.values(), code]

    def refresh(self) -> None:
        """Between two steps of `sample`, replace copies of the density whose data have changed."""
        workers = self.workers
        if workers and workers.packed and cloudpickle.dumps(workers.job) != workers.packed:
            self.workers = workers_for(workers.pool, workers.job)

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
        elif density.compiled["address"] and (
            gain < ROUND_TRIP_SECONDS
            or isinstance(workers, ThreadWorkers)
            or not callable(density.function)  # a LowLevelCallable does not pickle
        ):
            reason = "its density is compiled, and runs best on this process's own threads"
        else:
            self.workers, self.compiled = workers, IN_PYTHON
            return
        message = f"This EnsembleSampler does not use the executor, because {reason}."
        warnings.warn(message, RuntimeWarning, stacklevel=6)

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
            raise ValueError(f"log_prob_fn must return a value for each of {len(points)} rows.")
        return split_blobs(results, self.sampler.blobs_dtype)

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
            raise ValueError(f"At least one parameter value was {fault}")
        values, blobs = self(points)
        self._check(points, values, "row")
        return values, blobs

    def _check(self, points: Array, values: Array, what: str) -> None:
        if not values.max(initial=0) < np.inf:
            row = np.argmin(values < np.inf)
            self.density.refuse(f"{what} {row}", points[row], values[row])

    def blobs_along(self, chain: Array, before: State) -> Array:
        """The blobs of these steps, which follow `before`. It calls only walkers that moved."""
        blobs = np.empty((len(chain), *before.blobs.shape), before.blobs.dtype)
        for row, coords in enumerate(chain):
            blobs[row] = blobs[row - 1] if row else before.blobs
            moved = (coords != (chain[row - 1] if row else before.coords)).any(axis=1)
            if moved.any():
                blobs[row, moved] = self(coords[moved])[1]
        return blobs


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
        raise ValueError("log_prob_fn should return scalar") from None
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
