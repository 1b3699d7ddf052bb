"""The formula of a user's own statistic: its recorded paths, and checks against the function."""

from collections.abc import Callable, Iterator
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._graph.nodes import Untraceable
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._planning.plan import DEFERRED, NO_SEED, OTHER_PATH, PASSED, Outcome, Plan
from bootmix.stats._planning.recording import Recorded, record_statistic
from bootmix.stats._resampling.bayesian import DirichletWeights
from bootmix.stats._resampling.stratified import StratifiedResampler

SHORTCUTS = {1: ("sums",), 2: ("sums", "cells")}  # by the version of the draws
DRAWS = max(SHORTCUTS)
TRIALS = 64  # resamples that show how many paths the statistic takes
MOST_TRIAL_PATHS, MOST_KEPT_PATHS = 8, 32
MANY_ROWS = 2**16  # from which the function is checked at one extreme, and not at both
DIFFERS = (
    "its compiled form gave another answer, as it would if the function is random, has hidden "
    "state, or loses digits to rounding"
)


class RecordedFormula:
    """If the statistic cannot run this way, `refusal` says why."""

    def __init__(self, python: PythonEngine, draws: int = DRAWS, trusted: bool = True) -> None:
        self.python, self.draws, self.trusted = python, draws, trusted
        self.samples, self.resamplers = python.samples, python.resamplers
        self.estimate, self.dtype = python.estimate, python.dtype
        self.is_weighted = isinstance(self.resamplers[0], DirichletWeights)
        self.checked_reach, self.checking_seconds, self.began = 0.0, 0.0, perf_counter()
        self.centre = np.where(np.isfinite(self.estimate), self.estimate, 0).reshape(-1, 1)
        self.scales: Array | None = None  # of each output's gaps from the estimate
        is_single = any(a.dtype == np.float32 for a in (self.estimate, *self.samples.arrays))
        self.eps = 2.0**-23 if is_single else 2.0**-52
        self.plans: list[Plan] = []
        self.refusal, self.has_python_truths = "", False
        try:
            with np.errstate(all="ignore"):
                self._plan()
        except Untraceable as error:
            self.refusal = str(error)

    def __reduce__(self) -> tuple[Any, ...]:
        return _recorded_again, (self.python, self.draws, self.trusted)

    def _plan(self) -> None:
        first = record_statistic(self.python)
        self.has_python_truths = first.has_python_truths
        if first.path.refusal:
            raise Untraceable(first.path.refusal)
        if first.path.shape != self.estimate.shape:
            raise Untraceable("its recorded result has another shape than its real one")
        self.plans = [first.plan(SHORTCUTS[self.draws])]
        self.has_guards = first.path.has_guards
        if self.has_guards:
            self._try_paths(first)
        self.seconds = self.plans[0].seconds
        self.largest_batch = 2**20 // self.plans[0].n_values
        values = first.on_data(self.plans[0])
        if not self._agree(values, self.estimate.ravel()):
            raise Untraceable(DIFFERS)

    def _try_paths(self, first: Recorded) -> None:
        """A fixed seed makes the choice of engine depend on the data alone."""
        units = np.arange(TRIALS)
        if (outcome := self.plans[0].resampled(NO_SEED, units))[1] is None:
            return
        if not self.plans[0].shared:
            self.plans = [first.plan(())]
            outcome = self.plans[0].resampled(NO_SEED, units)
        self._settle(outcome, units, *self._resamples(NO_SEED), most_paths=MOST_TRIAL_PATHS)

    def _resamples(self, seed: Seed) -> tuple[Any, Any]:
        return (
            lambda plan, units: plan.resampled(seed, units),
            lambda unit: [
                one.weights(seed, np.array([unit]))[0] * one.n
                if isinstance(one, DirichletWeights)
                else one.rows(seed, np.array([unit]))[0]
                for one in self.resamplers
            ],
        )

    def _settle(
        self,
        outcome: Outcome,
        units: Array,
        run: Callable[[Plan, Array], Outcome],
        sample_at: Callable[[int], list[Array]],
        most_paths: float = np.inf,
        any_draws: bool = False,
    ) -> tuple[Array, Array | None]:
        """Take the samples that left the first path down their own, which may need recording.

        Returns the values, as (..., sample), and which samples are left to the function.
        """
        values, verdicts = outcome
        plans = self.plans[1:]
        while verdicts is not None and (any_draws or self.plans[0].shared):
            if not len(pending := np.flatnonzero(verdicts == OTHER_PATH)):
                break
            if not (is_known := bool(plans)):
                if len(self.plans) >= most_paths:
                    raise Untraceable(f"it branches in over {most_paths} ways on computed values")
                plans.append(self._plan_at(sample_at(int(units[pending[0]]))))
                self.plans += plans[: len(self.plans) < MOST_KEPT_PATHS]
            found, own = run(plans.pop(0), units[pending])
            values[:, pending], verdicts[pending] = found, PASSED if own is None else own
            if not is_known and verdicts[pending[0]] == OTHER_PATH:  # rounding decided its branch
                verdicts[pending[0]] = DEFERRED
        deferred = None if verdicts is None or not verdicts.any() else verdicts != PASSED
        if deferred is not None and self.is_weighted:
            # The function cannot take weights, so sums that cancelled are taken again, unexpanded.
            for at in np.flatnonzero(deferred)[:, None]:
                found, own = run(self._plan_at(sample_at(units[at].item()), False), units[at])
                values[:, at] = found if own is None else np.nan
            deferred = None
        return values.reshape(*self.estimate.shape, -1), deferred

    def _plan_at(self, sample: list[Array], expands: bool = True) -> Plan:
        recorded = record_statistic(self.python, sample)
        if not recorded.path.refusal and recorded.path.shape == self.estimate.shape:
            try:
                return recorded.plan((), expands)
            except Untraceable:
                pass
        return recorded.plan_to_defer()

    def _all_deferred(self, count: int) -> tuple[Array, Array]:
        return np.empty((*self.estimate.shape, count)), np.ones(count, bool)

    @np.errstate(all="ignore")
    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]:
        if not self.trusted:
            return self._all_deferred(stop - start)
        units = np.arange(start, stop)
        return self._settle(self.plans[0].resampled(seed, units), units, *self._resamples(seed))

    def in_python(self, seed: Seed, units: Array) -> Array:
        """The function's own values on the resamples that the kernels drew."""
        # A shortcut's rows may be right only in what the compiled form reads of them.
        if self.plans[0].shared or not self.trusted:
            batches = np.split(units, len(units)) if self.python.batch == 1 else [units]
            return np.concatenate([self.python.replicates_at(seed, one) for one in batches], -1)
        found = []
        for unit in units.tolist():
            rows = []
            for source in self.plans[0].sources:
                rows.append(own := source.rows(seed, unit))
                if not source.shared:
                    rng = keyed_generator(seed, len(self.resamplers) + source.part.number, unit)
                    shuffles = self.has_guards
                    rows[-1] = source.resampler.arranged(own, rng if shuffles else None)
            found.append(self.python.on_rows(rows))
        return np.stack(found, axis=-1)

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]:
        resampler, start = self.resamplers[part], 0
        whole: dict[Plan, Outcome] = {}

        def run(plan: Plan, groups: Array) -> Outcome:
            if plan not in whole:
                whole[plan] = plan.all_left_out(part)
            values, verdicts = whole[plan]
            return values[:, groups], None if verdicts is None else verdicts[groups]

        def sample_at(group: int) -> list[Array]:
            return self._with_rows(part, resampler.rows_without(group))

        chunks = self.plans[0].left_out(part)
        while self.trusted and start < resampler.n_groups:
            with np.errstate(all="ignore"):
                outcome = next(chunks)
                groups = np.arange(start, start + outcome[0].shape[1])
                values, deferred = self._settle(outcome, groups, run, sample_at, any_draws=True)
                if not start and (sum(self.samples.sizes) <= MANY_ROWS or not self.checked_reach):
                    self._check(values, deferred, lambda at: self.python.without(part, at[0]), 1)
            if self.trusted:
                yield values, deferred
                start += len(groups)
        if start < resampler.n_groups:
            yield self._all_deferred(resampler.n_groups - start)

    @np.errstate(all="ignore")
    def replaced(self, resampler: StratifiedResampler, positions: Array) -> Array:
        """As `PythonEngine.replaced`."""
        part = resampler.part
        values, deferred = self._settle(
            self.plans[0].replaced(part, positions),
            positions,
            lambda plan, some: plan.replaced(part, some),
            lambda at: self._with_rows(part, resampler.rows_with_one_replaced(np.array([at]))[0]),
            any_draws=True,
        )
        deferred = deferred if self.trusted else np.ones(len(positions), bool)
        if deferred is not None:
            with muted():
                values[..., deferred] = self.python.replaced(resampler, positions[deferred])
        return values

    def _with_rows(self, part: int, rows: Array) -> list[Array]:
        return [rows if one.part == part else np.arange(one.n) for one in self.resamplers]

    def confirms(self, seed: Seed, start: int, values: Array) -> bool:
        """Whether a batch can be trusted, once its extremes have been run through the function."""
        if self.trusted and not self.is_weighted:
            with np.errstate(all="ignore"):
                count = 1 if sum(self.samples.sizes) > MANY_ROWS else 2
                self._check(values, None, lambda at: self.in_python(seed, start + at), count, True)
        return self.trusted

    def _check(
        self,
        values: Array,
        deferred: Array | None,
        real: Callable[[Array], Array],
        count: int,
        is_batch: bool = False,
    ) -> None:
        """At the `count` farthest samples, one on each side. A NaN is the farthest of all."""
        flat = values.reshape(self.estimate.size, -1)
        gaps = flat - self.centre
        if deferred is not None:
            gaps[:, deferred] = 0
        if len(gaps) > 1:
            if self.scales is None:
                self.scales = np.fmax(np.fmax.reduce(np.abs(gaps), axis=1), 1e-300)[:, None]
            gaps /= self.scales
        ends = int(gaps.argmin()), int(gaps.argmax())
        ends = ends if -gaps.item(ends[0]) > gaps.item(ends[1]) else ends[::-1]
        reach, began = abs(gaps.item(ends[0])), perf_counter()
        # Where the function is slow, a batch is checked only if it reaches farther than the others.
        is_costly = self.checking_seconds > (began - self.began) / 20
        if is_batch and is_costly and not reach > self.checked_reach:
            return
        at = np.array(sorted({end % flat.shape[1] for end in ends[:count]}))
        if deferred is None or not deferred[at].any():
            with muted():
                self.trusted = self._agree(flat[:, at], real(at).reshape(len(flat), -1))
        if is_batch:
            self.checked_reach = max(self.checked_reach, reach)
            self.checking_seconds += perf_counter() - began

    def _agree(self, ours: Array, theirs: Array) -> bool:
        """To rounding, which near zero is measured against the spread of some resamples."""
        eps, gaps = self.eps, np.abs(ours - theirs)
        if (gaps < 256 * eps * np.abs(ours)).all() or (ours == theirs).all():
            return True
        spread = self._spread.reshape(-1, *[1] * (ours.ndim - 1))
        agree = gaps <= 256 * eps * np.abs(ours) + max(1e-6, 1e4 * eps) * spread
        agree = (agree & np.isfinite(gaps)) | (ours == theirs)
        return bool((agree | (np.isnan(ours) & np.isnan(theirs))).all())

    @cached_property
    def _spread(self) -> Array:
        values, verdicts = self.plans[0].resampled(NO_SEED, np.arange(8))
        values = values if verdicts is None else values[:, verdicts == PASSED]
        gaps = np.abs(values - self.estimate.reshape(-1, 1))
        return gaps.max(axis=1, where=np.isfinite(gaps), initial=0)


def _recorded_again(python: PythonEngine, draws: int, trusted: bool) -> RecordedFormula:
    formula = RecordedFormula(python, draws, trusted)
    if formula.refusal:
        raise RuntimeError(f"The statistic is not the same here: {formula.refusal}.")
    return formula
