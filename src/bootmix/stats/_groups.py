"""`by=`: draw a bootstrap for each group. A group is one unit of work for the batch runner."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array, precision
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.checkpoints import Checkpoint
from bootmix.stats._drawing import draw
from bootmix.stats._engines.compiled import Engine
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._grouping import Grouping, observed_rows, samples_of, scheme_of
from bootmix.stats._intervals import Distribution, acceleration, restore_ties
from bootmix.stats._left_out import LeftOutValues
from bootmix.stats._pairing import could_be_paired, doubts_about_pairs, is_outside
from bootmix.stats._resampling.base import Resampler, make_resamplers
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._small_strata import widening
from bootmix.stats._stacks import Stacker
from bootmix.stats._studentizing import draw_studentized
from bootmix.stats._warnings import doubts_about_design, doubts_about_values

# Each entry's replicates are followed by any rescaled ones, and then by these numbers.
ESTIMATE, ACCELERATION, WIDENING, FLAGS = range(-4, 0)


class Flag(IntEnum):
    TOO_SMALL = 1
    IN_PYTHON = 2
    DOUBTED = 4


class Drawn(NamedTuple):
    numbers: Array  # (entry, replicates and the four above)
    messages: list[str]
    reason: str | None = None  # why it ran in Python


class GroupNumbers:
    """Takes the units' numbers to their groups' places, with the replicates apart from the rest."""

    def __init__(self, job: "GroupJob", distribution: Array) -> None:
        self.order, self.size = job.order, distribution.shape[-1]
        self.replicates = distribution.reshape(len(job.order), -1, self.size)
        self.rest = np.empty((len(job.order), job.n_entries, job.width - self.size))

    def __getitem__(self, key: Any) -> Array:
        groups = self.order[key[-1]]
        return np.moveaxis(np.dstack([self.replicates[groups], self.rest[groups]]), 0, -1)

    def __setitem__(self, key: Any, values: Array) -> None:
        groups, numbers = self.order[key[-1]], np.moveaxis(values, -1, 0)
        self.replicates[groups], self.rest[groups] = np.split(numbers, [self.size], axis=-1)


@dataclass
class GroupJob:
    """`earlier` holds the replicates to extend, as (group, entry, replicate)."""

    samples: Samples
    grouping: Grouping
    scheme: Any
    choose: Callable[[Samples, list[Resampler]], Engine]
    call: Callable[[Samples, list[Resampler]], PythonEngine]
    is_bca: bool
    n_resamples: int
    seed: Seed
    errors_of: Any  # if the interval is studentized
    earlier: Array | None = None

    def __post_init__(self) -> None:
        """The first group that is large enough shows what the statistic returns."""
        self.scheme = scheme_of(self.scheme, slice(None))
        groups = range(len(self.grouping.labels))
        designs = ((group, design) for group in groups if (design := self._design(group)))
        self.stacker = None
        if found := next(designs, None):
            first = self.choose(*found[1])
            if self.scheme is None and self.n_resamples and not self.errors_of:
                self.stacker = Stacker(first, self.samples, self.grouping.rows(found[0]))
        else:
            first = self.call(self.samples, make_resamplers(None, self.samples))
        self.shape, self.dtype, self.names = first.estimate.shape, first.dtype, _names(first)
        self.n_entries, self.seconds = first.estimate.size, 1e-4 + first.seconds * self.n_resamples
        self.sizes = np.diff(self.grouping.edges)
        self.order = self.sizes.argsort(kind="stable")  # the group of each unit

    @property
    def units(self) -> range:
        start = 0 if self.earlier is None else self.earlier.shape[-1]
        return range(start, start + self.n_resamples)

    @property
    def width(self) -> int:
        return self.units.stop + self.n_resamples * bool(self.errors_of) + 4

    def pace(self) -> Pace:
        return KernelPace(self.seconds, max(1, 2**18 // (self.n_entries * self.units.stop)))

    def compute(self, start: int, stop: int) -> Array:
        numbers = np.empty((stop - start, self.n_entries, self.width))
        groups, done = self.order[start:stop], np.zeros(stop - start, bool)
        for own in self.stacker.runs(self.sizes[groups]) if self.stacker else ():
            # A group that is drawn alone raises the error again, and names itself.
            with suppress(Exception), np.errstate(all="ignore"):
                done[own] = self._together(groups[own], numbers[own])
        for place in np.flatnonzero(~done):
            numbers[place] = self.one(groups[place]).numbers
        return np.moveaxis(numbers, 0, -1)

    def require_engine_of(self, saved: Checkpoint) -> None:
        """The header names no engine, so the flags of the first group that was drawn show it."""
        flags = np.concatenate([[], *(one.values[0, FLAGS] for one in saved.records)]).astype(int)
        for unit in np.flatnonzero(~flags & Flag.TOO_SMALL)[:1]:
            both = flags[unit], int(self.compute(unit, unit + 1)[0, FLAGS, 0])
            was, now = ("python" if one & Flag.IN_PYTHON else "compiled" for one in both)
            if was != now:
                saved.refuse(f"other settings: engine={was!r}, not {now!r}")

    def _together(self, groups: Array, numbers: Array) -> Array:
        """Groups of one size, to the same bits as `one`. Returns which of them need no more."""
        assert self.stacker
        stack, units = self.stacker.stack(self.grouping.rows_of_each(groups)), self.units
        values = stack.resampled(self.grouping.seeds(self.seed, groups), units)
        values = np.ascontiguousarray(values, self.dtype).reshape(-1, len(units))
        restore_ties(values, estimate := stack.estimate.astype(self.dtype).ravel())
        if self.earlier is not None:
            values = np.hstack([self.earlier[groups].reshape(len(values), -1), values])
        drawn, numbers = Distribution(values, estimate), numbers.reshape(len(values), -1)
        numbers[:, :ESTIMATE], numbers[:, ESTIMATE] = drawn.values, drawn.estimate
        numbers[:, ACCELERATION:] = np.nan, 1, 0
        if self.is_bca:
            numbers[:, ACCELERATION] = acceleration(stack.left_out, drawn.least, drawn.greatest)
        errors = drawn.standard_error.reshape(len(groups), -1)
        is_sound = (errors > precision(self.dtype).least_squarable) & (errors < np.inf)
        if could_be_paired(self.samples) and not self.is_bca:
            is_sound &= ~is_outside(drawn).reshape(errors.shape)
        return stack.holds & is_sound.all(axis=1)

    def one(self, group: int) -> Drawn:
        numbers = np.empty((self.n_entries, self.width))
        try:
            if design := self._design(group):
                return self._draw(group, design[0], self.choose(*design), numbers)
            numbers[:], numbers[:, FLAGS] = np.nan, Flag.TOO_SMALL
            numbers[:, ESTIMATE] = self._lone_estimate(group)
            return Drawn(numbers, [])
        except Exception as error:
            error.add_note(f"This happened in the group {self.grouping.name(group)} of `by`.")
            raise

    def _design(self, group: int) -> tuple[Samples, list[Resampler]] | None:
        if len(observed_rows(self.scheme, rows := self.grouping.rows(group))) < 2:
            return None
        samples = samples_of(self.samples, rows)
        try:
            return samples, make_resamplers(scheme_of(self.scheme, rows), samples)
        except ValueError:  # the scheme suits all the data, so the group lacks rows or clusters
            return None

    def _lone_estimate(self, group: int) -> Any:
        samples = samples_of(self.samples, observed_rows(self.scheme, self.grouping.rows(group)))
        try:
            with muted(), np.errstate(all="ignore"):
                engine = self.call(samples, make_resamplers(None, samples))
        except Exception:  # a statistic need not work on so few rows
            return np.nan
        return engine.estimate.ravel() if self._is_alike(engine) else np.nan

    def _is_alike(self, engine: Engine) -> bool:
        return engine.estimate.shape == self.shape and _names(engine) == self.names

    def _draw(self, group: int, samples: Samples, engine: Engine, numbers: Array) -> Drawn:
        if not self._is_alike(engine):
            raise ValueError(
                "`statistic` must return the same shape and names for every group, but gave "
                f"{self.names or self.shape} and then {_names(engine) or engine.estimate.shape}."
                + " If it returns a Series, end it with `.reindex(labels)`."
                * bool(self.names)
            )
        units = self.units
        values = np.empty((*self.shape, units.stop), self.dtype)
        if self.earlier is not None:
            values[..., : units.start] = self.earlier[group].reshape(*self.shape, -1)
        seed = self.grouping.seed(self.seed, group)
        if self.errors_of:
            errors = self.errors_of(engine, samples=samples)
            rescaled = draw_studentized(engine, errors, seed, values, units)
            numbers[:, units.stop : ESTIMATE] = rescaled.reshape(self.n_entries, len(units))
        else:
            draw(engine, seed, values, units, False, None)
        drawn = Distribution(values, engine.estimate.astype(self.dtype))
        left_out = LeftOutValues(engine, ())
        numbers[:, : units.stop], numbers[:, ESTIMATE] = drawn.values, drawn.estimate
        numbers[:, ACCELERATION] = np.nan
        if self.is_bca and drawn.has_bca:
            numbers[:, ACCELERATION] = left_out.acceleration(drawn)
        factor = widening(engine, drawn.standard_error)
        numbers[:, WIDENING] = 1 if factor is None else factor
        messages = doubts_about_values(engine, drawn.standard_error)
        messages += doubts_about_pairs(engine, drawn, self.is_bca)
        if self.scheme is not None:
            messages += doubts_about_design(engine.resamplers) or left_out.doubts(units)
        in_python = engine.name == "python"
        numbers[:, FLAGS] = Flag.IN_PYTHON * in_python + Flag.DOUBTED * bool(messages)
        return Drawn(numbers, messages, engine.reason)

    def warnings(self, flags: Array) -> Iterator[str]:
        """One for the groups that are too small, and one for those whose intervals are in doubt."""
        if len(small := np.flatnonzero(flags & Flag.TOO_SMALL)):
            yield (
                f"{self._some(small)} too small for an interval, which is NaN there. A group needs "
                "two or more rows or clusters, more rows than strata, two or more clusters in "
                "each stratum of `Clustered`, more rows than a block has, and 10 or more rows if "
                "`Block` has no `length`. Merge or drop the small groups in `by`."
            )
        if len(doubted := np.flatnonzero(flags & Flag.DOUBTED)):
            messages = " ".join(self.one(doubted[0]).messages)
            yield f"{self._some(doubted)} in doubt. In the first of these: {messages}"

    def reason(self, flags: Array) -> str | None:
        if not len(groups := np.flatnonzero(flags & Flag.IN_PYTHON)):
            return None
        reason = self.one(groups[0]).reason
        if len(groups) == np.count_nonzero(~flags & Flag.TOO_SMALL):
            return reason
        return f"{self._some(groups)} not compiled. In the first of these: {reason}"

    def _some(self, groups: Array) -> str:
        shown = ", ".join(map(self.grouping.name, groups[:3])) + ", ..." * (len(groups) > 3)
        verb = "is" if len(groups) == 1 else "are"
        return f"Of the {len(self.grouping.labels):,} groups, {len(groups):,} ({shown}) {verb}"


def _names(engine: Engine) -> list[Any] | None:
    return engine.python.naming.names
