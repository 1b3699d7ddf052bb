"""All the reductions that a traced statistic takes of one part's rows.

They run in one kernel call, so that they see the same resample.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix.stats._reductions.order import OrderStatistics, quantile_ranks, quantiles_from
from bootmix.stats._reductions.ranked import Quantile, RankReduction
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, Sums
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.block import BlockResampler
from bootmix.stats._resampling.clustered import ClusterResampler

Draw = Callable[[Seed, int, int, int], Array]  # (seed, start, stop, threads) to (value, replicate)
NO_SEED = Seed(low=0, high=0)  # for resamples that are not random


@dataclass
class Reduced:
    """Each is (value, replicate). A rule marks as `doubtful` the replicates that lose digits."""

    sums: Array
    ranked: Array
    count: Any
    doubtful: Any = False


class JointReductions:
    def __init__(self, resampler: Resampler) -> None:
        self.resampler = resampler
        self.factors: dict[tuple[int, float], tuple[int, Array]] = {}
        self.terms: dict[tuple[int, ...], int] = {}
        self.ranked: list[RankReduction] = []

    def term(self, *factors: tuple[Array, float]) -> int:
        """The number of the sum of a product of columns, each less its centre."""
        numbers = (
            self.factors.setdefault((id(values), centre), (len(self.factors), values))[0]
            for values, centre in factors
        )
        return self.terms.setdefault(tuple(sorted(numbers)), len(self.terms))

    def add(self, one: RankReduction) -> int:
        """Returns its number."""
        self.ranked.append(one)
        return len(self.ranked) - 1

    @cached_property
    def sums(self) -> Sums:
        columns = [values for _, values in self.factors.values()]
        degree = max(map(len, self.terms), default=1)
        factors = np.array([term + (-1,) * (degree - len(term)) for term in self.terms], np.int64)
        matrix = (
            columns[0][None] if len(columns) == 1 else np.reshape(columns, (-1, self.resampler.n))
        )
        return Sums(matrix, factors.reshape(-1, degree), np.array([c for _, c in self.factors]))

    def on(self, resamples: list[Array | slice]) -> Reduced:
        """For explicit resamples, among which `slice(None)` is the data."""
        sums = np.zeros((len(self.terms), len(resamples)))
        for total, rows in zip(sums.T, resamples, strict=True):
            for chunk in self.sums.chunks() if isinstance(rows, slice) else [rows]:
                total += self.sums.terms(chunk).sum(axis=1)
        ranked = np.array([[one.on(rows) for rows in resamples] for one in self.ranked])
        counts = [self.resampler.n if isinstance(rows, slice) else len(rows) for rows in resamples]
        return Reduced(sums, ranked.reshape(-1, len(resamples)), np.array(counts, np.float64))

    def prepare(self) -> None:
        """Choose the kernel, and note whether it draws the resamples that Python would get."""
        resampler, n_terms = self.resampler, len(self.terms)
        self.counts_rows, self.shared = isinstance(resampler, ClusterResampler), True
        self.seconds = 0.0
        self.draw: Draw = self._no_reductions
        one_column = len({id(one.column) for one in self.ranked}) == 1
        only_quantiles = all(isinstance(one, Quantile) for one in self.ranked)
        if self.ranked and (
            n_terms or not resampler.is_plain or not (one_column and only_quantiles)
        ):
            self._by_counts()
        elif self.ranked:
            self._by_order_statistics()
        elif isinstance(resampler, ClusterResampler):
            self._by_sums(self._cluster_sums())
        elif n_terms and resampler.is_plain:
            self._by_sums(self.sums)
        elif (
            n_terms
            and isinstance(resampler, BlockResampler)
            and (running := self._running_sums()) is not None
        ):
            self.seconds = 1e-9 * resampler.n / resampler.length * (10 + n_terms)
            self.draw = lambda seed, start, stop, threads: kernels.schemes.block_sums(
                resampler.design(), running, seed, start, stop - start, threads
            )
        elif n_terms:
            self._by_counts()

    def resampled(self, seed: Seed, start: int, stop: int) -> Reduced:
        values = self.draw(seed, start, stop, thread_count(self.seconds * (stop - start)))
        return self._split(values, None if self.counts_rows else self.resampler.n)

    def left_out(self) -> Iterator[Reduced]:
        """Without each of the jackknife's groups in turn, in chunks."""
        resampler = self.resampler
        if resampler.group_of is None:
            ranked, start = [one.left_out() for one in self.ranked], 0
            for sums in self.sums.left_out():
                rows = slice(start, start := start + sums.shape[1])
                yield Reduced(
                    sums,
                    np.reshape([a[rows] for a in ranked], (len(ranked), sums.shape[1])),
                    resampler.n - 1,
                )
            return
        sums = kernels.summaries.sum_of_others(self._totals(resampler.group_of, counts_rows=True))
        found = np.empty((len(self.ranked), resampler.n_groups))
        without = Resampler(resampler.part, resampler.n_groups).design("LEAVE_OUT")
        draw = self._counting(without, resampler.group_of, np.empty((0, resampler.n_groups)))
        seconds = 2e-9 * resampler.n * len(self.ranked)

        def work(start: int, stop: int) -> None:
            found[:, start:stop] = draw(
                NO_SEED, start, stop, thread_count(seconds * (stop - start))
            )

        if self.ranked:
            run_batches(work, range(resampler.n_groups), KernelPace(seconds))
        yield Reduced(sums[:-1], found, sums[-1])

    def replaced(self, positions: Array) -> Reduced:
        """With the row at each of these rising positions replaced by the first of its stratum."""
        resampler = self.resampler
        terms = self._totals(np.asarray(resampler.position_of), counts_rows=False)
        draw = self._counting(resampler.design("REPLACE_ONE"), resampler.position_of, terms)
        values = np.empty((len(terms) + len(self.ranked), len(positions)))

        def work(start: int, stop: int) -> None:
            some = positions[start:stop]
            runs = np.split(some, np.flatnonzero(np.diff(some) > 1) + 1)
            values[:, start:stop] = np.hstack(
                [draw(NO_SEED, r[0], r[-1] + 1, thread_count(self.seconds * len(r))) for r in runs]
            )

        run_batches(work, range(len(positions)), KernelPace(self.seconds + 1e-8))
        return self._split(values, resampler.n)

    def _split(self, values: Array, count: int | None) -> Reduced:
        """They are the sums, the number of rows unless that is `count`, and the rank statistics."""
        n_terms = len(self.terms)
        if count is None:
            return Reduced(values[:n_terms], values[n_terms + 1 :], values[n_terms])
        return Reduced(values[:n_terms], values[n_terms:], count)

    def _totals(self, groups: Array, counts_rows: bool) -> Array:
        """(term, group), and then the number of rows if that is `counts_rows`."""
        totals = [np.bincount(groups, term) for term in self.sums.terms(slice(None))]
        totals += [np.bincount(groups)] * counts_rows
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
        totals = self._totals(np.asarray(self.resampler.group_of), counts_rows=True)
        return Sums(totals, np.arange(len(totals))[:, None], np.zeros(len(totals)))

    def _no_reductions(self, seed: Seed, start: int, stop: int, threads: int) -> Array:
        return np.empty((0, stop - start))

    def _by_sums(self, sums: Sums) -> None:
        self.seconds, self.shared = sums.seconds_per_unit, sums.n_rows <= SHARED_RESAMPLE_ROWS
        self.draw = partial(sums.resampled, part=self.resampler.part)

    def _by_order_statistics(self) -> None:
        levels, n = np.array([one.level for one in self.ranked]), self.resampler.n
        statistics = OrderStatistics(
            self.ranked[0].column.values[None], partial(quantile_ranks, levels)
        )

        def draw(seed: Seed, start: int, stop: int, threads: int) -> Array:
            values = statistics.resampled(seed, start, stop, threads, self.resampler.part)
            return quantiles_from(values[:, 0], levels, n)

        self.seconds, self.shared, self.draw = statistics.seconds_per_unit, statistics.counted, draw

    def _by_counts(self) -> None:
        resampler, positions = self.resampler, self.resampler.position_of
        terms = (
            self.sums.terms(slice(None))
            if positions is None
            else self._totals(positions, self.counts_rows)
        )
        self.seconds = 1e-9 * (
            50 + resampler.size * (2 + 0.2 * len(terms)) + resampler.n * len(self.ranked)
        )
        self.draw = self._counting(resampler.design(), positions, terms)

    def _counting(self, design: Any, positions: Array | None, terms: Array) -> Draw:
        orders = {
            column: column.order if positions is None else positions[column.order].astype(np.uint32)
            for column in {one.column for one in self.ranked}
        }
        ranked = [one.for_kernel(orders[one.column]) for one in self.ranked]
        return lambda seed, start, stop, threads: kernels.schemes.reductions(
            design, terms, ranked, seed, start, stop - start, threads
        )
