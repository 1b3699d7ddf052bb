"""Sources that take one part of the data straight to sums, or to order statistics.

Every source can also spell out the rows of a resample, so that the function can be run on it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._graph.nodes import Node, evaluate, value_of
from bootmix.stats._planning.expansion import Factor
from bootmix.stats._planning.parts import Part
from bootmix.stats._reductions.order import OrderStatistics
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, Sums
from bootmix.stats._resampling.block import BlockResampler
from bootmix.stats._resampling.clustered import ClusterResampler, RaoWuResampler
from bootmix.stats._resampling.counted import CountResampler

Known = dict[Node, Any]  # a number, or an array with one for each sample
Draw = Callable[[Seed, int, int, int], Array]  # (seed, start, stop, threads) to (value, replicate)


class Source:
    seconds = 0.0  # a rough guess at one replicate
    least_batch = 0  # units for each thread, below which its time for each grows
    shared = True  # whether it draws the resamples that the Python engine would

    def __init__(self, part: Part) -> None:
        self.part, self.resampler = part, part.resampler

    @cached_property
    def on_data(self) -> Known:
        """The numbers that it gives, for the data itself."""
        return {self.part.size: np.float64(self.resampler.n_observed)}

    def rows(self, seed: Seed, unit: int) -> Array:
        """Unless they are `shared`, the resampler must still arrange them."""
        return self.resampler.rows(seed, np.array([unit]))[0]


class ReducedPart(Source):
    """One whose kernel goes from the rows straight to numbers."""

    def resampled(self, seed: Seed, start: int, stop: int) -> Known:
        raise NotImplementedError

    def left_out(self) -> Iterator[tuple[Known, int]]:
        """Without each of the jackknife's groups in turn, in chunks of these sizes."""
        raise NotImplementedError


def numbered_factors(terms: dict[Node, tuple[Factor, ...]]) -> tuple[list[Factor], Array]:
    """The distinct factors, and for each term the numbers of its own, padded with -1."""
    numbers: dict[Factor, int] = {}
    listed = [[numbers.setdefault(x, len(numbers)) for x in term] for term in terms.values()]
    degree = max(map(len, listed), default=1)
    factors = np.array([term + [-1] * (degree - len(term)) for term in listed], np.int64)
    return list(numbers), factors.reshape(-1, degree)


class SummedPart(ReducedPart):
    """For a part of which the statistic needs only these sums, each a product of factors."""

    def __init__(self, part: Part, terms: dict[Node, tuple[Factor, ...]], shortcuts: bool) -> None:
        super().__init__(part)
        resampler, self.nodes = part.resampler, list(terms)
        numbers, factors = numbered_factors(terms)
        if len(numbers) == 1:
            matrix = np.ascontiguousarray(value_of(numbers[0][0]), np.float64)[None]
        else:
            matrix = np.empty((len(numbers), part.n))
            for row, (column, _) in zip(matrix, numbers, strict=True):
                row[:] = value_of(column, keep=False)
        self.sums = Sums(matrix, factors, np.array([c for _, c in numbers]))
        self.counts_rows = isinstance(resampler, ClusterResampler)
        self.draw: Draw = lambda seed, start, stop, threads: np.empty((0, stop - start))
        by_blocks = shortcuts or resampler.size <= SHARED_RESAMPLE_ROWS
        if self.counts_rows and by_blocks and not isinstance(resampler, RaoWuResampler):
            totals = self._group_totals
            self._by_sums(Sums(totals, np.arange(len(totals))[:, None], np.zeros(len(totals))))
        elif terms and resampler.is_plain and by_blocks:
            self._by_sums(self.sums)
        elif terms and isinstance(resampler, BlockResampler):
            self._by_running_sums()
        elif terms or self.counts_rows:
            self._by_counts()

    def resampled(self, seed: Seed, start: int, stop: int) -> Known:
        values = self.draw(seed, start, stop, thread_count(self.seconds * (stop - start)))
        return self._known(values, values[-1] if self.counts_rows else self.resampler.n_observed)

    @cached_property
    def on_data(self) -> Known:
        if isinstance(resampler := self.resampler, CountResampler):
            terms = self.sums.terms(slice(None)) * resampler.counts
            return self._known(terms.sum(axis=1), resampler.n_observed)
        totals = sum(self.sums.terms(rows).sum(axis=1) for rows in self.sums.chunks())
        return self._known(totals, self.part.n)

    def left_out(self) -> Iterator[tuple[Known, int]]:
        if isinstance(resampler := self.resampler, CountResampler):
            sums = resampler.totals_without_each(self.sums.terms(slice(None)))
            yield self._known(sums, resampler.n_observed - 1), sums.shape[1]
        elif isinstance(resampler, RaoWuResampler):
            sums = resampler.totals_without_each(self._group_totals)
            yield self._known(sums, sums[-1]), sums.shape[1]
        elif resampler.group_of is None:
            for sums in self.sums.left_out():
                yield self._known(sums, self.part.n - 1), sums.shape[1]
        else:
            sums = kernels.summaries.sum_of_others(self._group_totals)
            yield self._known(sums, sums[-1]), sums.shape[1]

    def replaced(self, positions: Array) -> Known:
        """With the row at each of these positions replaced by the first of its stratum."""
        resampler: Any = self.resampler
        firsts = resampler.edges[resampler.edges.searchsorted(positions, "right") - 1]
        others = kernels.summaries.sum_of_others(terms := self.sums.terms(slice(None)))
        sums = others[:, resampler.order[positions]] + terms[:, resampler.order[firsts]]
        return self._known(sums, self.part.n)

    def rows(self, seed: Seed, unit: int) -> Array:
        if self.shared:
            return super().rows(seed, unit)
        return kernels.sums.summed_rows(self.resampler.size, seed, unit, self.part.number)

    def _known(self, sums: Any, size: Any) -> Known:
        return dict(zip(self.nodes, sums, strict=False)) | {self.part.size: np.float64(size)}

    @cached_property
    def _group_totals(self) -> Array:
        return self._totals(self.resampler.group_of, counts_rows=True)

    def _totals(self, groups: Any, counts_rows: bool) -> Array:
        """(term, group), and then the number of rows if `counts_rows`."""
        totals = [np.bincount(groups, term) for term in self.sums.terms(slice(None))]
        totals += [np.bincount(groups)] * counts_rows
        return np.array(totals, np.float64).reshape(-1, groups.max() + 1)

    def _by_sums(self, sums: Sums) -> None:
        self.seconds, self.shared = sums.seconds_per_unit, sums.n_rows <= SHARED_RESAMPLE_ROWS
        self.draw = partial(sums.resampled, part=self.part.number)
        self.least_batch = sums.least_batch

    def _by_running_sums(self) -> None:
        """Unless an outlier would swamp their differences after it."""
        terms, design = self.sums.terms(slice(None)), self.resampler.design()
        running = np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)])
        for term, sums in zip(terms, running, strict=True):
            if len(sizes := np.abs(term[term != 0])):
                small = np.partition(sizes, len(sizes) // 4)[len(sizes) // 4]
                if not np.abs(sums).max() <= 1e4 * len(sizes) * small:
                    return self._by_counts()
        self.seconds = 1e-9 * self.part.n / self.resampler.length * (10 + len(terms))
        self.draw = lambda seed, start, stop, threads: kernels.schemes.block_sums(
            design, running, seed, start, stop - start, threads
        )

    def _by_counts(self) -> None:
        design, positions = self.resampler.design(), self.resampler.position_of
        if positions is None:
            terms = self.sums.terms(slice(None))
        else:
            terms = self._totals(positions, self.counts_rows)
        to_draw = 40 if isinstance(self.resampler, CountResampler) else 2
        self.seconds = 1e-9 * (50 + self.resampler.size * (to_draw + 0.2 * len(terms)))
        self.draw = lambda seed, start, stop, threads: kernels.schemes.counted_sums(
            design, terms, seed, start, stop - start, threads
        )


class Ranks:
    """The columns and the ranks of some order statistics. `nodes` has the input for each."""

    def __init__(self, nodes: dict[Node, Node]) -> None:
        self.columns = columns = list(dict.fromkeys(node.inputs[0].inputs[0] for node in nodes))
        self.ranks = ranks = list(dict.fromkeys(node.inputs[2] for node in nodes))
        self.places = {
            known: (ranks.index(node.inputs[2]), columns.index(node.inputs[0].inputs[0]))
            for node, known in nodes.items()
        }

    def at_sizes(self, size: Node, n: int) -> Callable[[int], Array]:
        """The ranks, as a function of a size that is n or n - 1."""
        sizes = np.array([n - 1, n], np.float64)
        wanted = np.broadcast_arrays(sizes, *evaluate(self.ranks, {size: sizes}))[1:]
        found = np.fmax(np.fmin(wanted, sizes - 1), 0).astype(np.int64)
        return lambda own: found[:, own - n + 1]

    def known(self, values: Array) -> Known:
        """From values that run by (rank, column, ...)."""
        return {node: values[at].astype(node.dtype, copy=False) for node, at in self.places.items()}


class OrderedPart(ReducedPart):
    """For independent rows, of which the statistic needs only order statistics at fixed ranks."""

    def __init__(self, part: Part, nodes: dict[Node, Node]) -> None:
        """`nodes` has the input that stands for each order statistic."""
        super().__init__(part)
        self.ranks = ranks = Ranks(nodes)
        values = [np.ascontiguousarray(value_of(column), np.float64) for column in ranks.columns]
        matrix = values[0][None] if len(values) == 1 else np.array(values)
        self.statistics = OrderStatistics(matrix, ranks.at_sizes(part.size, part.n))
        self.seconds, self.shared = self.statistics.seconds_per_unit, self.statistics.counted

    def resampled(self, seed: Seed, start: int, stop: int) -> Known:
        threads = thread_count(self.seconds * (stop - start))
        values = self.statistics.resampled(seed, start, stop, threads, self.part.number)
        return self._known(values, self.part.n)

    @cached_property
    def on_data(self) -> Known:
        n = self.part.n
        return self._known(self.statistics.ordered.T[self.statistics.ranks(n)], n)

    def left_out(self) -> Iterator[tuple[Known, int]]:
        for values in self.statistics.left_out():
            yield self._known(values, self.part.n - 1), values.shape[-1]

    def rows(self, seed: Seed, unit: int) -> Array:
        """Only the order statistics were drawn, so these are any rows that have them."""
        if self.shared:
            return super().rows(seed, unit)
        statistics, n = self.statistics, self.part.n
        ranks, first = np.unique(statistics.ranks(n), return_index=True)
        values = statistics.resampled(seed, unit, unit + 1, 1, self.part.number)[first, 0, 0]
        rows = np.array([(statistics.columns[0] == value).argmax() for value in values], np.uint32)
        return rows.repeat(np.diff([0, *ranks[1:], n]))

    def _known(self, values: Array, size: int) -> Known:
        return self.ranks.known(values) | {self.part.size: np.float64(size)}
