"""The formula of a user's own statistic: trace it, and check the trace against the function."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._reductions.joint import JointReductions, Reduced
from bootmix.stats._resampling.bayesian import DirichletWeights
from bootmix.stats._resampling.stratified import StratifiedResampler
from bootmix.stats._tracing.bytecode import IS_TRUE, RANDOM, hidden_behaviour
from bootmix.stats._tracing.rebind import rebound
from bootmix.stats._tracing.tracer import Column, Tape, Untraceable, slots

CHECKED_ROWS = 4096  # the most in a resample that checks the trace
STORES = "it stores what it is given, or works out"


class TracedFormula:
    def __init__(self, python: PythonEngine, may_store: bool = False) -> None:
        """If the statistic cannot or should not run this way, the tape says why."""
        self.python, self.samples, self.resamplers = python, python.samples, python.resamplers
        self.estimate, self.dtype = python.estimate, python.dtype
        self.by_part = [JointReductions(resampler) for resampler in self.resamplers]
        self.tape = Tape(self.by_part)
        with np.errstate(all="ignore"), muted():
            self._attempt(self._trace)
            if not may_store:
                self._settle_stored_stand_ins()
            if not self.tape.refusal:
                self._attempt(self._check)
        if not self.tape.refusal:
            for reductions in self.by_part:
                reductions.prepare()
            self.seconds = 1e-8 + sum(reductions.seconds for reductions in self.by_part)
            self.largest_batch = 2**20 // (1 + len(self.tape.steps))

    def __reduce__(self) -> tuple[Any, ...]:
        return _traced_again, (self.python,)

    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]:
        parts = [reductions.resampled(seed, start, stop) for reductions in self.by_part]
        values, doubtful = self._finish(parts, stop - start)
        if not doubtful.any() or isinstance(self.resamplers[0], DirichletWeights):
            return values, None
        # Python can redo a replicate if it gets the same resample of each part that is in doubt.
        for part, reductions in zip(parts, self.by_part, strict=True):
            if not reductions.shared:
                doubtful &= np.logical_not(part.doubtful)
        return values, doubtful

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]:
        for reduced in self.by_part[part].left_out():
            parts = [reduced if other == part else own for other, own in enumerate(self.on_data)]
            values, doubtful = self._finish(parts, reduced.sums.shape[1])
            yield values, doubtful if np.any(reduced.doubtful) else None

    def replaced(self, resampler: StratifiedResampler, positions: Array) -> Array:
        """As `PythonEngine.replaced`."""
        parts = list(self.on_data)
        parts[resampler.part] = self.by_part[resampler.part].replaced(positions)
        return self._finish(parts, len(positions))[0]

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except (Exception, Untraceable) as error:
            self.tape.refusal = self.tape.refusal or f"tracing it raised {error!r:.120}"

    def _trace(self) -> None:
        self.tape.doubt = hidden_behaviour(self.python.statistic)
        if self.tape.doubt == RANDOM:  # tracing it would use up the generator's numbers
            self.tape.refuse(RANDOM)
        columns = [
            Column(self.tape, self.samples.part_of(i), array)
            for i, array in enumerate(self.samples.arrays)
        ]
        options = {"axis": -1} if self.python.vectorized else {}
        result = np.array(rebound(self.python.statistic)(*columns, **options), object)
        self.outputs = slots(result.flat)
        if self.tape.doubt == IS_TRUE and not self.tape.has_python_truths:
            self.tape.doubt = ""
        if not all(isinstance(item, Real) for item in self.outputs):
            self.tape.refuse("it does not reduce its samples to numbers")
        if result.shape != self.estimate.shape or not self.tape.steps:
            self.tape.refuse("its result is not made of reductions of the samples")

    def _settle_stored_stand_ins(self) -> None:
        for stored in [item for made in self.tape.issued if (item := made()) is not None]:
            self.tape.refusal = self.tape.refusal or STORES
            if isinstance(stored, Column):
                stored.settle(stored.values.copy())
            else:
                on_data = [reductions.on([slice(None)]) for reductions in self.by_part]
                value = np.nan
                with suppress(Exception, Untraceable):
                    value = np.ravel(self.tape.play(on_data, [stored.slot]))[0]
                stored.settle(value)

    def _trials(self, most_rows: int) -> tuple[list[Any], list[Array]]:
        """Each part's rows in a few resamples, and what the function gives for them."""
        trials = [_some_rows(n, part, most_rows) for part, n in enumerate(self.samples.sizes)]
        by_sample = [
            [array[rows] for rows in trials[self.samples.part_of(index)]]
            for index, array in enumerate(self.samples.arrays)
        ]
        return trials, [self.python.call(list(arrays)) for arrays in zip(*by_sample, strict=True)]

    def _check(self) -> None:
        """Refuse a trace that differs from the function on the data or on a few resamples."""
        if not np.isfinite(self.estimate).all():
            self.tape.refuse("it is NaN or infinite on the data")
        try:
            trials, expected = self._trials(CHECKED_ROWS)
        except Exception:  # short resamples may lack a rare kind of row
            trials, expected = self._trials(max(self.samples.sizes))
        expected = [self.estimate, *expected]
        parts = [t.on([slice(None), *rows]) for t, rows in zip(self.by_part, trials, strict=True)]
        self.on_data = [Reduced(p.sums[:, :1], p.ranked[:, :1], p.count[0]) for p in parts]
        values, doubtful = self._finish(parts, len(expected))
        if any(value.shape != self.estimate.shape for value in expected):
            self.tape.refuse("the shape of its result changes")
        checked = [trial for trial in range(len(expected)) if not trial or not doubtful[trial]]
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
        """The statistic, as (..., replicate), and which replicates' digits are in doubt."""
        values, doubtful = np.empty((len(self.outputs), size)), np.zeros(size, bool)
        with np.errstate(all="ignore"):
            for row, result in zip(values, self.tape.play(parts, self.outputs), strict=True):
                row[:] = result
        for part in parts:
            if part.doubtful is not False:
                doubtful |= part.doubtful
        return values.reshape(*self.estimate.shape, size), doubtful


def trace(python: PythonEngine) -> TracedFormula:
    """A sampling profiler, such as Dask's, can hold a stand-in by chance, but not every time."""
    for _ in range(4):
        if (formula := TracedFormula(python)).tape.refusal != STORES:
            break
    return formula


def _traced_again(python: PythonEngine) -> TracedFormula:
    formula = TracedFormula(python, may_store=True)
    if formula.tape.refusal:
        raise RuntimeError(f"The statistic is not the same here: {formula.tape.refusal}.")
    return formula


def _some_rows(n: int, part: int, most: int) -> list[Array]:
    """Three resamples. The last is shorter, as a jackknife's samples are."""
    draw = _few_rows if most <= CHECKED_ROWS else _few_rows.__wrapped__
    return [draw(n, min(n, most) - (trial == 2 and n > 3), trial, part) for trial in range(3)]


@lru_cache(maxsize=192)
def _few_rows(n: int, size: int, *key: int) -> Array:
    return np.random.default_rng(key).integers(n, size=size)
