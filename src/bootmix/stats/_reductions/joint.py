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


@dataclass
class Reduced:
    """Each is (value, replicate). A rule marks as `doubtful` the replicates that lose digits."""

    sums: Array
    ranked: Array
    count: Any
    doubtful: Any = False


class JointReductions:
    def __init__(self, resampler: Resampler) -> None:
        self.resampler, self.n = resampler, resampler.n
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

    def add(self, reduction: RankReduction) -> int:
        """Returns its number."""
        self.ranked.append(reduction)
        return len(self.ranked) - 1

    @cached_property
    def sums(self) -> Sums:
        columns = [values for _, values in self.factors.values()]
        degree = max(map(len, self.terms), default=1)
        factors = np.array([term + (-1,) * (degree - len(term)) for term in self.terms], np.int64)
        matrix = columns[0][None] if len(columns) == 1 else np.reshape(columns, (-1, self.n))
        return Sums(matrix, factors.reshape(-1, degree), np.array([c for _, c in self.factors]))

    def on(self, resamples: list[Array | slice]) -> Reduced:
        """For explicit resamples, among which `slice(None)` is the data."""
        sums = np.zeros((len(self.terms), len(resamples)))
        for total, rows in zip(sums.T, resamples, strict=True):
            for chunk in self.sums.chunks() if isinstance(rows, slice) else [rows]:
                total += self.sums.terms(chunk).sum(axis=1)
        ranked = np.array([[one.on(rows) for rows in resamples] for one in self.ranked])
        counts = [self.n if isinstance(rows, slice) else len(rows) for rows in resamples]
        return Reduced(sums, ranked.reshape(-1, len(resamples)), np.array(counts, np.float64))

    def prepare(self) -> None:
        """Choose the kernel, and note whether it draws the resamples that Python would get."""
        resampler = self.resampler
        self.counts_rows, self.shared = isinstance(resampler, ClusterResampler), True
        self.seconds = 0.0
        self.draw: Draw = lambda seed, start, stop, threads: np.empty((0, stop - start))
        if self.ranked:
            one_column = len({one.column for one in self.ranked}) == 1
            only_quantiles = all(isinstance(one, Quantile) for one in self.ranked)
            simple = resampler.is_plain and one_column and only_quantiles and not self.terms
            self._by_order_statistics() if simple else self._by_counts()
        elif self.counts_rows:
            totals = self._totals(resampler.group_of, counts_rows=True)
            self._by_sums(Sums(totals, np.arange(len(totals))[:, None], np.zeros(len(totals))))
        elif self.terms and resampler.is_plain:
            self._by_sums(self.sums)
        elif self.terms:
            self._by_blocks() if isinstance(resampler, BlockResampler) else self._by_counts()

    def resampled(self, seed: Seed, start: int, stop: int) -> Reduced:
        values = self.draw(seed, start, stop, thread_count(self.seconds * (stop - start)))
        return self._split(values)

    def left_out(self) -> Iterator[Reduced]:
        """Without each of the jackknife's groups in turn, in chunks."""
        groups, n_groups = self.resampler.group_of, self.resampler.n_groups
        if groups is None:
            ranked, start = np.reshape([one.left_out() for one in self.ranked], (-1, self.n)), 0
            for sums in self.sums.left_out():
                yield Reduced(sums, ranked[:, start : start + sums.shape[1]], self.n - 1)
                start += sums.shape[1]
            return
        sums = kernels.summaries.sum_of_others(self._totals(groups, counts_rows=True))
        ranked = np.empty((0, n_groups))
        if self.ranked:
            without = Resampler(self.resampler.part, n_groups).design("LEAVE_OUT")
            draw = self._counting(without, groups, np.empty((0, n_groups)))
            ranked = _at_each(draw, np.arange(n_groups), 2e-9 * self.n * len(self.ranked))
        yield Reduced(sums[:-1], ranked, sums[-1])

    def replaced(self, positions: Array) -> Reduced:
        """With the row at each of these rising positions replaced by the first of its stratum."""
        design, position_of = self.resampler.design("REPLACE_ONE"), self.resampler.position_of
        draw = self._counting(design, position_of, self._totals(position_of, counts_rows=False))
        return self._split(_at_each(draw, positions, self.seconds + 1e-8))

    def _split(self, values: Array) -> Reduced:
        """They are the sums, the number of rows if that varies, and the rank statistics."""
        n_terms = len(self.terms)
        count = values[n_terms] if self.counts_rows else self.n
        return Reduced(values[:n_terms], values[n_terms + self.counts_rows :], count)

    def _totals(self, groups: Any, counts_rows: bool) -> Array:
        """(term, group), and then the number of rows if `counts_rows`."""
        totals = [np.bincount(groups, term) for term in self.sums.terms(slice(None))]
        totals += [np.bincount(groups)] * counts_rows
        return np.array(totals, np.float64).reshape(-1, groups.max() + 1)

    def _by_blocks(self) -> None:
        """From running sums, unless an outlier would swamp their differences after it."""
        terms, design = self.sums.terms(slice(None)), self.resampler.design()
        running = np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)])
        for term, sums in zip(terms, running, strict=True):
            if len(sizes := np.abs(term[term != 0])):
                small = np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]
                if not np.abs(sums).max() <= 1e4 * len(sizes) * small:
                    return self._by_counts()
        self.seconds = 1e-9 * self.n / self.resampler.length * (10 + len(terms))
        self.draw = lambda seed, start, stop, threads: kernels.schemes.block_sums(
            design, running, seed, start, stop - start, threads
        )

    def _by_sums(self, sums: Sums) -> None:
        self.seconds, self.shared = sums.seconds_per_unit, sums.n_rows <= SHARED_RESAMPLE_ROWS
        self.draw = partial(sums.resampled, part=self.resampler.part)

    def _by_order_statistics(self) -> None:
        levels, column = np.array([one.level for one in self.ranked]), self.ranked[0].column
        statistics = OrderStatistics(column.values[None], partial(quantile_ranks, levels))

        def draw(seed: Seed, start: int, stop: int, threads: int) -> Array:
            values = statistics.resampled(seed, start, stop, threads, self.resampler.part)
            return quantiles_from(values[:, 0], levels, self.n)

        self.seconds, self.shared, self.draw = statistics.seconds_per_unit, statistics.counted, draw

    def _by_counts(self) -> None:
        size, positions = self.resampler.size, self.resampler.position_of
        if positions is None:
            terms = self.sums.terms(slice(None))
        else:
            terms = self._totals(positions, self.counts_rows)
        self.seconds = 1e-9 * (50 + size * (2 + 0.2 * len(terms)) + self.n * len(self.ranked))
        self.draw = self._counting(self.resampler.design(), positions, terms)

    def _counting(self, design: Any, positions: Array | None, terms: Array) -> Draw:
        orders = {
            column: column.order if positions is None else positions[column.order].astype(np.uint32)
            for column in {one.column for one in self.ranked}
        }
        ranked = [one.for_kernel(orders[one.column]) for one in self.ranked]
        return lambda seed, start, stop, threads: kernels.schemes.reductions(
            design, terms, ranked, seed, start, stop - start, threads
        )


def _at_each(draw: Draw, units: Array, seconds: float) -> Array:
    """For jackknife samples, which need no seed. The kernel takes runs of consecutive units."""
    found = []

    def work(start: int, stop: int) -> None:
        for run in np.split(units[start:stop], np.flatnonzero(np.diff(units[start:stop]) > 1) + 1):
            threads = thread_count(seconds * len(run))
            found.append(draw(Seed(low=0, high=0), run[0], run[-1] + 1, threads))

    run_batches(work, range(len(units)), KernelPace(seconds))
    return np.hstack(found)
