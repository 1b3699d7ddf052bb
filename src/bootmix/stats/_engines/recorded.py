"""The formula of a user's own statistic: a plan for each path that it takes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.muting import muted
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._graph.nodes import Untraceable
from bootmix.stats._engines.checks import Checker
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._engines.weighted import NeedsWeightsError, beyond_the_formula, on_miniature
from bootmix.stats._planning.budget import Budget
from bootmix.stats._planning.plan import (
    DEFERRED,
    NO_SEED,
    OTHER_PATH,
    PASSED,
    Outcome,
    Plan,
    joined,
)
from bootmix.stats._planning.recording import Recorded, record_statistic
from bootmix.stats._planning.strategy import Allowed
from bootmix.stats._resampling.base import WeightingResampler
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.stratified import StratifiedResampler

# Checkpoints and results record the version of their draws, so that they go on as they began.
SHORTCUTS = {1: Allowed(sum_shortcuts=True), 2: Allowed(sum_shortcuts=True, count_shortcuts=True)}
DRAWS = max(SHORTCUTS)
NO_SHORTCUTS = 0  # for two functions that must see the same resamples
SHORTCUTS[NO_SHORTCUTS] = Allowed()
TRIALS = 64  # resamples that show how many paths the statistic takes
MOST_TRIAL_PATHS, MOST_KEPT_PATHS = 8, 32
MANY_ROWS = 2**16  # from which the function is checked at one extreme, and not at both
DIFFERS = (
    "its compiled form gave another answer, as it would if the function is random, has hidden "
    "state, or loses digits to rounding"
)


class Points(NamedTuple):
    """Samples of one kind, by their numbers, and the means to take them down any path."""

    numbers: Array
    run: Callable[[Plan, Array], Outcome]
    sample_at: Callable[[int], list[Array]] | None  # unless other paths would draw other samples


class RecordedFormula:
    """If the statistic cannot run this way, `refusal` says why."""

    def __init__(
        self,
        python: PythonEngine,
        draws: int = DRAWS,
        trusted: bool = True,
        budget: Budget | None = None,
    ) -> None:
        self.python, self.draws, self.trusted = python, draws, trusted
        self.resamplers, self.estimate = python.resamplers, python.estimate
        self.dtype = python.dtype
        self.is_weighted = isinstance(self.resamplers[0], WeightingResampler)
        self.is_large = sum(python.samples.sizes) > MANY_ROWS
        self.last_deferred: dict[int, Array | None] = {}  # by the first unit of the batch
        self.refusal, self.has_python_truths, self.last_refusal = "", False, ""
        try:
            with np.errstate(all="ignore"):
                self._plan(budget)
        except Untraceable as error:
            self.refusal = str(error)
        except NeedsWeightsError:
            raise
        except Exception as error:  # NumPy may fail on rows of the data that the function skips
            self.refusal = f"working out its constants raised {error!r:.120}"

    def __reduce__(self) -> tuple[Any, ...]:
        return _recorded_again, (type(self), self.python, self.draws, self.trusted)

    def _record(self, sample: list[Array] | None = None, budget: Budget | None = None) -> Recorded:
        return record_statistic(self.python, sample, budget=budget)

    def _plan(self, budget: Budget | None) -> None:
        first = self._record(budget=budget)
        self.has_python_truths, self.has_guards = first.has_python_truths, first.path.has_guards
        if first.path.refusal:
            raise Untraceable(first.path.refusal)
        self.plans = [first.plan(SHORTCUTS[self.draws])]
        if self.has_guards:
            self._try_paths(first)
        plan = self.plans[0]
        self.seconds, self.largest_batch = plan.seconds, 2**20 // plan.n_values
        self.least_batch = plan.least_batch
        is_single = self.dtype == np.float32 or first.path.graph.has_type(np.dtype(np.float32))
        eps = 2.0**-23 if is_single else 2.0**-52
        if isinstance(self.resamplers[0], CountResampler):
            self._estimate_from_counts()
            found, expected = on_miniature(self.python), self.python.first_value
        else:
            found, expected = first.estimate(plan), self.estimate
        self.checker = Checker(expected, eps, partial(_some_resamples, plan))
        if not self.checker.agree(found, expected.reshape(-1, 1)):
            raise Untraceable(DIFFERS)

    def _try_paths(self, first: Recorded) -> None:
        """A fixed seed makes the choice of engine depend on the data alone."""
        units = np.arange(TRIALS)
        if (outcome := self.plans[0].resampled(NO_SEED, units))[1] is None:
            return
        if not self.plans[0].shared:
            self.plans = [first.plan(Allowed())]
            outcome = self.plans[0].resampled(NO_SEED, units)
        _, verdicts = self._follow(outcome, self._resamples(NO_SEED, units), MOST_TRIAL_PATHS)
        n_deferred = 0 if verdicts is None else np.count_nonzero(verdicts)
        if self.last_refusal and n_deferred > (0 if self.is_weighted else TRIALS // 2):
            raise Untraceable(self.last_refusal)

    def _resamples(self, seed: Seed, units: Array) -> Points:
        def sample_at(unit: int) -> list[Array]:
            return [
                one.copies(seed, unit)
                if isinstance(one, WeightingResampler)
                else one.rows(seed, np.array([unit]))[0]
                for one in self.resamplers
            ]

        def run(plan: Plan, some: Array) -> Outcome:
            return plan.resampled(seed, some)

        return Points(units, run, sample_at if self.plans[0].shared else None)

    def _follow(self, outcome: Outcome, points: Points, most_paths: float = np.inf) -> Outcome:
        """Take the samples that left the first path down their own, which may need recording."""
        (values, verdicts), plans = outcome, self.plans[1:]
        while verdicts is not None and points.sample_at:
            if not len(pending := np.flatnonzero(verdicts == OTHER_PATH)):
                break
            if not (is_known := bool(plans)):
                if len(self.plans) >= most_paths:
                    raise Untraceable(f"it branches in over {most_paths} ways on computed values")
                plans.append(self._plan_at(points.sample_at(int(points.numbers[pending[0]]))))
                self.plans += plans[: len(self.plans) < MOST_KEPT_PATHS]
            found, own = points.run(plans.pop(0), points.numbers[pending])
            values[:, pending], verdicts[pending] = found, PASSED if own is None else own
            if not is_known and verdicts[pending[0]] == OTHER_PATH:  # rounding decided its branch
                verdicts[pending[0]] = DEFERRED
        return values, verdicts if verdicts is not None and verdicts.any() else None

    def _plan_at(self, sample: list[Array], expansion: bool = True) -> Plan:
        recorded = self._record(sample)
        try:
            if recorded.path.refusal:
                raise Untraceable(recorded.path.refusal)
            return recorded.plan(Allowed(expansion=expansion))
        except (Untraceable, Exception) as error:
            self.last_refusal = str(error)
            return recorded.plan_to_defer()

    def _settled(self, outcome: Outcome, points: Points) -> tuple[Array, Array | None]:
        """The values, as (..., sample), and which samples are left to the function."""
        values, verdicts = self._follow(outcome, points)
        if verdicts is not None and self.is_weighted:
            self._weight_again(values, np.flatnonzero(verdicts), points)
            verdicts = None
        return values.reshape(*self.estimate.shape, -1), None if verdicts is None else verdicts > 0

    def _weight_again(self, values: Array, places: Array, points: Points) -> None:
        """The function cannot take weights, so sums that cancelled are taken again, unexpanded."""
        assert points.sample_at
        while len(places):
            numbers, self.last_refusal = points.numbers[places], ""
            plan = self._plan_at(points.sample_at(int(numbers[0])), expansion=False)
            values[:, places], verdicts = points.run(plan, numbers)
            if verdicts is None:
                return
            elsewhere = (verdicts == OTHER_PATH) & (places != places[0])
            for place in places[(verdicts != PASSED) & ~elsewhere]:
                weights = points.sample_at(int(points.numbers[place]))
                values[:, place] = beyond_the_formula(self.python, weights, self.last_refusal)
            places = places[elsewhere]

    def _estimate_from_counts(self) -> None:
        """The function has seen only a miniature of the data."""
        counts = [one.data_weights() for one in self.python.weighting]
        data = Points(np.zeros(1, np.int64), lambda plan, _: plan.on_data(), lambda _: counts)
        values, _ = self._settled(self.plans[0].on_data(), data)
        self.estimate = self.python.estimate = values[..., 0].astype(self.dtype)

    def _all_deferred(self, count: int) -> tuple[Array, Array]:
        return np.empty((*self.estimate.shape, count)), np.ones(count, bool)

    @np.errstate(all="ignore")
    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]:
        if not self.trusted:
            return self._all_deferred(stop - start)
        points = self._resamples(seed, np.arange(start, stop))
        values, deferred = self._settled(points.run(self.plans[0], points.numbers), points)
        self.last_deferred = {start: deferred}
        return values, deferred

    @np.errstate(all="ignore")
    def confirms(self, seed: Seed, start: int, values: Array) -> bool:
        """Whether a batch can be trusted, once its extremes have been run through the function."""
        if self.trusted and not self.is_weighted:
            self.trusted = self.checker.batch_passes(
                values,
                self.last_deferred.pop(start, None),
                lambda places: self.in_python(seed, start + places),
                n_ends=1 if self.is_large else 2,
            )
        return self.trusted

    def in_python(self, seed: Seed, units: Array) -> Array:
        """The function's own values on the resamples that the kernels drew."""
        # A shortcut's rows may be right only in what the compiled form reads of them.
        if self.trusted and not self.plans[0].shared:
            found = [self.python.on_rows(self._drawn_rows(seed, unit)) for unit in units.tolist()]
            return np.stack(found, axis=-1)
        step = self.python.batch or len(units)
        batches = [units[start : start + step] for start in range(0, len(units), step)]
        return np.concatenate([self.python.replicates_at(seed, one) for one in batches], axis=-1)

    def _drawn_rows(self, seed: Seed, unit: int) -> list[Array]:
        found = []
        for source in self.plans[0].sources:
            rows = source.rows(seed, unit)
            if not source.shared:  # another path may depend on their order, which must be random
                key = len(self.resamplers) + source.part.number, unit
                rng = keyed_generator(seed, *key) if self.has_guards else None
                rows = source.resampler.arranged(rows, rng)
            found.append(rows)
        return found

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]:
        resampler, start, chunks = self.resamplers[part], 0, self.plans[0].left_out(part)
        whole: dict[Plan, Outcome] = {}

        def run(plan: Plan, groups: Array) -> Outcome:
            if plan not in whole:
                whole[plan] = joined(list(plan.left_out(part)))
            values, verdicts = whole[plan]
            return values[:, groups], None if verdicts is None else verdicts[groups]

        def sample_at(group: int) -> list[Array]:
            if self.is_weighted:
                return self.python.weights_without(part, group)
            return self._with_rows(part, resampler.rows_without(group))

        def real(groups: Array) -> Array:
            return np.array([self.python.without(part, group).ravel() for group in groups]).T

        while self.trusted and start < resampler.n_groups:
            with np.errstate(all="ignore"):
                outcome = next(chunks)
                groups = np.arange(start, start + outcome[0].shape[1])
                values, deferred = self._settled(outcome, Points(groups, run, sample_at))
                is_alone = not (start or self.checker.has_seen_resamples)
                if is_alone and not self.is_weighted:
                    self.trusted = self.checker.passes(values, deferred, real, n_ends=1)
            if self.trusted:
                yield values, deferred
                start += len(groups)
        if start < resampler.n_groups:
            yield self._all_deferred(resampler.n_groups - start)

    @np.errstate(all="ignore")
    def replaced(self, resampler: StratifiedResampler, positions: Array) -> Array:
        """As `PythonEngine.replaced`."""

        def run(plan: Plan, some: Array) -> Outcome:
            return plan.replaced(resampler.part, some)

        def sample_at(position: int) -> list[Array]:
            (rows,) = resampler.rows_with_one_replaced(np.array([position]))
            return self._with_rows(resampler.part, rows)

        if not self.trusted:
            return self.python.replaced(resampler, positions)
        points = Points(positions, run, sample_at)
        values, deferred = self._settled(run(self.plans[0], positions), points)
        if deferred is not None:
            with muted():
                values[..., deferred] = self.python.replaced(resampler, positions[deferred])
        return values

    def _with_rows(self, part: int, rows: Array) -> list[Array]:
        return [rows if one.part == part else np.arange(one.n) for one in self.resamplers]


def _some_resamples(plan: Plan) -> Array:
    values, verdicts = plan.resampled(NO_SEED, np.arange(8))
    return values if verdicts is None else values[:, verdicts == PASSED]


def _recorded_again(
    kind: type[RecordedFormula], python: PythonEngine, draws: int, trusted: bool
) -> RecordedFormula:
    formula = kind(python, draws, trusted)
    if formula.refusal:
        raise RuntimeError(
            f"The statistic is not the same here: {formula.refusal}. Check that the workers have "
            "the same code and libraries as the caller, or pass engine='python'."
        )
    return formula
