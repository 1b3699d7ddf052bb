"""Trace a user's statistic, check the trace against the function, and run it on the kernels."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace, run_batches
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.table import Reduced, Table
from bootmix.stats._resampling.resamplers import Dirichlet, Strata
from bootmix.stats._tracing.bytecode import IS_TRUE, RANDOM, hidden_behaviour
from bootmix.stats._tracing.leftovers import settle
from bootmix.stats._tracing.rebind import rebound
from bootmix.stats._tracing.tracer import Column, Tape, Untraceable, slots

CHECKED_ROWS = 4096  # the most in a resample that checks the trace
STORES = "it stores what it is given, or works out"


class TracedEngine:
    name: Literal["compiled", "python"] = "compiled"
    reason = None

    def __init__(self, plain: PythonEngine, may_store: bool = False) -> None:
        """If the statistic cannot or should not run this way, the tape says why."""
        self.plain, self.samples, self.plans = plain, plain.samples, plain.plans
        self.estimate, self.dtype = plain.estimate, plain.dtype
        self.tables = [Table(plan) for plan in self.plans]
        self.tape = Tape(self.tables)
        with np.errstate(all="ignore"), muted():
            self._attempt(self._trace)
            if not may_store:
                self._settle_leftovers()
            if not self.tape.refusal:
                self._attempt(self._check)
        for table in [] if self.tape.refusal else self.tables:
            table.prepare()

    def __reduce__(self) -> tuple[Any, ...]:
        return _traced_again, (self.plain,)

    @property
    def seconds(self) -> float:
        return 1e-8 + sum(table.seconds for table in self.tables)

    def scipys_estimate(self) -> Array:
        return self.plain.scipys_estimate()

    def pace(self) -> Pace:
        largest = max(64 * thread_count(), 2**20 // (1 + len(self.tape.steps)))
        return KernelPace(self.seconds, largest)

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        parts = [table.resampled(seed, start, stop) for table in self.tables]
        values, doubtful = self._finish(parts, stop - start)
        # Python can redo a replicate if it gets the same resample of each part that is in doubt.
        for part, table in zip(parts, self.tables, strict=True):
            if len(doubtful) and not table.shared:
                doubtful = doubtful[~np.broadcast_to(part.doubtful, stop - start)[doubtful]]
        if len(doubtful) and not isinstance(self.plans[0], Dirichlet):

            def work(first: int, last: int) -> None:
                some = doubtful[first:last]
                values[..., some] = self.plain.replicates_at(seed, start + some)

            with np.errstate(all="ignore"), muted():
                run_batches(work, range(len(doubtful)), self.plain.pace())
        return values

    def left_out(self, part: int) -> Iterator[Array]:
        start = 0
        for reduced in self.tables[part].left_out():
            parts = [reduced if other == part else own for other, own in enumerate(self.on_data)]
            values, doubtful = self._finish(parts, reduced.sums.shape[1])
            for group in doubtful if np.any(reduced.doubtful) else []:
                with muted():
                    values[..., group] = self.plain.without(part, start + group)
            start += values.shape[-1]
            yield values

    def replaced(self, plan: Strata, positions: Array) -> Array:
        """As `PythonEngine.replaced`."""
        parts = list(self.on_data)
        parts[plan.part] = self.tables[plan.part].replaced(positions)
        return self._finish(parts, len(positions))[0]

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (Exception, Untraceable) as error:
            self.tape.refusal = self.tape.refusal or f"tracing it raised {error!r:.120}"

    def _trace(self) -> None:
        self.tape.doubt = hidden_behaviour(self.plain.statistic)
        if self.tape.doubt == RANDOM:  # tracing it would use up the generator's numbers
            self.tape.refuse(RANDOM)
        columns = [
            Column(self.tape, self.samples.part_of(i), array)
            for i, array in enumerate(self.samples.arrays)
        ]
        options = {"axis": -1} if self.plain.vectorized else {}
        result = np.array(rebound(self.plain.statistic)(*columns, **options), object)
        self.outputs = slots(result.flat)
        if self.tape.doubt == IS_TRUE and not self.tape.has_python_truths:
            self.tape.doubt = ""
        if not all(isinstance(item, Real) for item in self.outputs):
            self.tape.refuse("it does not reduce its samples to numbers")
        if result.shape != self.estimate.shape or not self.tape.steps:
            self.tape.refuse("its result is not made of reductions of the samples")

    def _settle_leftovers(self) -> None:
        for stored in [item for made in self.tape.issued if (item := made()) is not None]:
            self.tape.refusal = self.tape.refusal or STORES
            if isinstance(stored, Column):
                settle(stored, stored.values.copy())
            else:
                on_data = [table.on([slice(None)]) for table in self.tables]
                value = np.nan
                with suppress(Exception, Untraceable):
                    value = np.ravel(self.tape.play(on_data, [stored.slot]))[0]
                settle(stored, value)

    def _trials(self, most_rows: int) -> tuple[list[Any], list[Array]]:
        """Each part's rows in a few resamples, and what the function gives for them."""
        trials = [_some_rows(n, part, most_rows) for part, n in enumerate(self.samples.sizes)]
        by_sample = [
            [array[rows] for rows in trials[self.samples.part_of(index)]]
            for index, array in enumerate(self.samples.arrays)
        ]
        return trials, [self.plain.call(list(arrays)) for arrays in zip(*by_sample, strict=True)]

    def _check(self) -> None:
        """Refuse a trace that differs from the function on the data or on a few resamples."""
        if not np.isfinite(self.estimate).all():
            self.tape.refuse("it is NaN or infinite on the data")
        try:
            trials, expected = self._trials(CHECKED_ROWS)
        except Exception:  # short resamples may lack a rare kind of row
            trials, expected = self._trials(max(self.samples.sizes))
        expected = [self.estimate, *expected]
        parts = [t.on([slice(None), *rows]) for t, rows in zip(self.tables, trials, strict=True)]
        self.on_data = [Reduced(p.sums[:, :1], p.answers[:, :1], p.count[0]) for p in parts]
        values, doubtful = self._finish(parts, len(expected))
        if any(value.shape != self.estimate.shape for value in expected):
            self.tape.refuse("the shape of its result changes")
        checked = [trial for trial in range(len(expected)) if not trial or trial not in doubtful]
        ours = values.reshape(-1, len(expected)).T[checked]
        theirs = np.array(expected, np.float64).reshape(len(expected), -1)[checked]
        eps = max(
            np.finfo(a.dtype if a.dtype.kind == "f" else float).eps
            for a in [self.estimate, *self.samples.arrays]
        )
        # A total over all the rows says nothing of the spread of totals over a few.
        peers = theirs[1:] if max(self.samples.sizes) > CHECKED_ROWS else theirs
        spread = np.abs(peers - peers[:1]).max(
            axis=0, where=np.isfinite(peers - peers[:1]), initial=0
        )
        near = np.abs(ours - theirs) <= 256 * eps * np.abs(theirs) + max(1e-6, 1e4 * eps) * spread
        alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if not (alike | (near & np.isfinite(theirs))).all():
            self.tape.refuse(
                "its compiled form gave another answer, as it would if the function is random, "
                "has hidden state, or loses digits to rounding"
            )

    def _finish(self, parts: list[Reduced], size: int) -> tuple[Array, Array]:
        """The statistic, as (..., replicate), and the replicates whose digits are in doubt."""
        values, doubtful = np.empty((len(self.outputs), size)), np.zeros(size, bool)
        with np.errstate(all="ignore"):
            for row, result in zip(values, self.tape.play(parts, self.outputs), strict=True):
                row[:] = result
        for part in parts:
            if part.doubtful is not False:
                doubtful |= part.doubtful
        return values.reshape(*self.estimate.shape, size), np.flatnonzero(doubtful)


def trace(plain: PythonEngine) -> TracedEngine:
    """A sampling profiler, such as Dask's, can hold a stand-in by chance, but not every time."""
    for _ in range(4):
        if (engine := TracedEngine(plain)).tape.refusal != STORES:
            break
    return engine


def _traced_again(plain: PythonEngine) -> TracedEngine:
    engine = TracedEngine(plain, may_store=True)
    if engine.tape.refusal:
        raise RuntimeError(f"The statistic is not the same here: {engine.tape.refusal}.")
    return engine


def _some_rows(n: int, part: int, most: int) -> list[Array]:
    """Three resamples. The last is shorter, as a jackknife's samples are."""
    draw = _few_rows if most <= CHECKED_ROWS else _few_rows.__wrapped__
    return [draw(n, min(n, most) - (trial == 2 and n > 3), trial, part) for trial in range(3)]


@lru_cache(maxsize=192)
def _few_rows(n: int, size: int, *key: int) -> Array:
    return np.random.default_rng(key).integers(n, size=size)
