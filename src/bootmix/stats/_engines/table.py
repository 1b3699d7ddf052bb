"""The reductions that a traced statistic asks of one part's rows, all taken over one resample."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import RankStatistic, Scheme
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.stats._engines.ranked import Query
from bootmix.stats._engines.reductions import SHARED_RESAMPLE_ROWS, OrderStatistics, Sums
from bootmix.stats._resampling.resamplers import Blocks, Clusters, Plan

Draw = Callable[[Seed, int, int, int], Array]  # (seed, start, stop, threads) to (value, replicate)
NO_SEED = Seed(low=0, high=0)  # for resamples that are not random


@dataclass
class Reduced:
    """Each as (value, replicate). A formula marks the replicates whose digits it has lost."""

    sums: Array
    answers: Array
    count: Any
    doubtful: Any = False


class Table:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.factors: dict[tuple[int, float], tuple[int, Array]] = {}
        self.terms: dict[tuple[int, ...], int] = {}
        self.queries: list[Query] = []

    def term(self, *factors: tuple[Array, float]) -> int:
        """The number of the sum of a product of columns, each less its centre."""
        numbers = (
            self.factors.setdefault((id(values), centre), (len(self.factors), values))[0]
            for values, centre in factors
        )
        return self.terms.setdefault(tuple(sorted(numbers)), len(self.terms))

    def ask(self, query: Query) -> int:
        self.queries.append(query)
        return len(self.queries) - 1

    @cached_property
    def sums(self) -> Sums:
        columns = [values for _, values in self.factors.values()]
        degree = max(map(len, self.terms), default=1)
        factors = np.array([term + (-1,) * (degree - len(term)) for term in self.terms], np.int64)
        table = columns[0][None] if len(columns) == 1 else np.reshape(columns, (-1, self.plan.n))
        return Sums(table, factors.reshape(-1, degree), np.array([c for _, c in self.factors]))

    def on(self, resamples: list[Array | slice]) -> Reduced:
        """For explicit resamples, among which `slice(None)` is the data."""
        sums = np.zeros((len(self.terms), len(resamples)))
        for total, rows in zip(sums.T, resamples, strict=True):
            for chunk in self.sums.chunks() if isinstance(rows, slice) else [rows]:
                total += self.sums.terms(chunk).sum(axis=1)
        answers = np.array([[query.on(rows) for rows in resamples] for query in self.queries])
        counts = [self.plan.n if isinstance(rows, slice) else len(rows) for rows in resamples]
        return Reduced(sums, answers.reshape(-1, len(resamples)), np.array(counts, np.float64))

    def prepare(self) -> None:
        """Choose the kernel, and note whether it draws the resamples that Python would get."""
        plan, n_terms = self.plan, len(self.terms)
        self.counted, self.shared = isinstance(plan, Clusters), True
        self.seconds = 0.0
        self.draw: Draw = self._no_reductions
        one_column = len({id(query.column) for query in self.queries}) == 1
        only_quantiles = all(query.question == RankStatistic.QUANTILE for query in self.queries)
        if self.queries and (
            n_terms or type(plan) is not Plan or not (one_column and only_quantiles)
        ):
            self._by_counts()
        elif self.queries:
            self._by_order_statistics()
        elif isinstance(plan, Clusters):
            self._by_sums(self._cluster_sums())
        elif n_terms and type(plan) is Plan:
            self._by_sums(self.sums)
        elif n_terms and isinstance(plan, Blocks) and (running := self._running_sums()) is not None:
            self.seconds = 1e-9 * plan.n / plan.length * (10 + n_terms)
            self.draw = lambda seed, start, stop, threads: kernels.schemes.block_sums(
                plan, running, seed, start, stop - start, threads
            )
        elif n_terms:
            self._by_counts()

    def resampled(self, seed: Seed, start: int, stop: int) -> Reduced:
        values = self.draw(seed, start, stop, thread_count(self.seconds * (stop - start)))
        return self._split(values, None if self.counted else self.plan.n)

    def left_out(self) -> Iterator[Reduced]:
        """Without each of the plan's groups in turn, in chunks."""
        plan = self.plan
        if plan.group_of is None:
            answers, start = [query.left_out() for query in self.queries], 0
            for sums in self.sums.left_out():
                rows = slice(start, start := start + sums.shape[1])
                yield Reduced(
                    sums,
                    np.reshape([a[rows] for a in answers], (len(answers), sums.shape[1])),
                    plan.n - 1,
                )
            return
        sums = kernels.summaries.sum_of_others(self._totals(plan.group_of, counted=True))
        found = np.empty((len(self.queries), plan.n_groups))
        without = Plan(plan.part, plan.n_groups)
        without.kind = Scheme.LEAVE_OUT
        draw = self._counting(without, plan.group_of, np.empty((0, plan.n_groups)))
        seconds = 2e-9 * plan.n * len(self.queries)

        def work(start: int, stop: int) -> None:
            found[:, start:stop] = draw(
                NO_SEED, start, stop, thread_count(seconds * (stop - start))
            )

        if self.queries:
            run_batches(work, range(plan.n_groups), KernelPace(seconds))
        yield Reduced(sums[:-1], found, sums[-1])

    def replaced(self, positions: Array) -> Reduced:
        """With the row at each of these rising positions replaced by the first of its stratum."""
        plan = copy(self.plan)
        plan.kind = Scheme.REPLACE_ONE
        terms = self._totals(np.asarray(plan.position_of), counted=False)
        draw = self._counting(plan, plan.position_of, terms)
        values = np.empty((len(terms) + len(self.queries), len(positions)))

        def work(start: int, stop: int) -> None:
            some = positions[start:stop]
            runs = np.split(some, np.flatnonzero(np.diff(some) > 1) + 1)
            values[:, start:stop] = np.hstack(
                [draw(NO_SEED, r[0], r[-1] + 1, thread_count(self.seconds * len(r))) for r in runs]
            )

        run_batches(work, range(len(positions)), KernelPace(self.seconds + 1e-8))
        return self._split(values, plan.n)

    def _split(self, values: Array, count: int | None) -> Reduced:
        """The values are the sums, the number of rows unless that is `count`, and the answers."""
        n_terms = len(self.terms)
        if count is None:
            return Reduced(values[:n_terms], values[n_terms + 1 :], values[n_terms])
        return Reduced(values[:n_terms], values[n_terms:], count)

    def _totals(self, groups: Array, counted: bool) -> Array:
        """(term, group), and then the number of rows if that is `counted`."""
        totals = [np.bincount(groups, term) for term in self.sums.terms(slice(None))]
        totals += [np.bincount(groups)] * counted
        return np.array(totals, np.float64).reshape(-1, groups.max() + 1)

    def _running_sums(self) -> Array | None:
        """None if an outlier would swamp the differences that give the blocks after it."""
        terms = self.sums.terms(slice(None))
        running = np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)])
        for term, sums in zip(terms, running, strict=True):
            if len(sizes := np.abs(term[term != 0])):
                small = np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]
                if not np.abs(sums).max() <= 1e4 * len(sizes) * small:
                    return None
        return running

    def _cluster_sums(self) -> Sums:
        totals = self._totals(np.asarray(self.plan.group_of), counted=True)
        return Sums(totals, np.arange(len(totals))[:, None], np.zeros(len(totals)))

    def _no_reductions(self, seed: Seed, start: int, stop: int, threads: int) -> Array:
        return np.empty((0, stop - start))

    def _by_sums(self, sums: Sums) -> None:
        self.seconds, self.shared = sums.seconds_per_unit, sums.n_rows <= SHARED_RESAMPLE_ROWS
        self.draw = partial(sums.resampled, part=self.plan.part)

    def _by_order_statistics(self) -> None:
        below, weights = np.divmod([query.level * (self.plan.n - 1) for query in self.queries], 1)
        ranks = np.r_[below, np.minimum(below + 1, self.plan.n - 1)].astype(np.int64)
        statistics = OrderStatistics(self.queries[0].column.values[None], lambda n: ranks)

        def draw(seed: Seed, start: int, stop: int, threads: int) -> Array:
            values = statistics.resampled(seed, start, stop, threads, self.plan.part)
            low, high = values.reshape(2, len(below), -1)
            return low + (high - low) * weights[:, None]

        self.seconds, self.shared, self.draw = statistics.seconds_per_unit, statistics.counted, draw

    def _by_counts(self) -> None:
        plan, positions = self.plan, self.plan.position_of
        terms = (
            self.sums.terms(slice(None))
            if positions is None
            else self._totals(positions, self.counted)
        )
        self.seconds = 1e-9 * (50 + plan.size * (2 + 0.2 * len(terms)) + plan.n * len(self.queries))
        self.draw = self._counting(plan, positions, terms)

    def _counting(self, plan: Plan, positions: Array | None, terms: Array) -> Draw:
        orders = {
            column: column.order if positions is None else positions[column.order].astype(np.uint32)
            for column in {query.column for query in self.queries}
        }
        questions = [(query, orders[query.column]) for query in self.queries]
        return lambda seed, start, stop, threads: kernels.schemes.reductions(
            plan, terms, questions, seed, start, stop - start, threads
        )
