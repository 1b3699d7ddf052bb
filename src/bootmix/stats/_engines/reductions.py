"""The two reductions that compiled statistics are made of: sums and order statistics.

Each can be taken over resamples, by a kernel, and with each row left out, in closed form.
Both give (value, replicate) or (value, slice, replicate).
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array, scattered
from bootmix._core.seeds import Seed

# Up to this many rows, every reduction sees the resamples that a Python statistic would.
SHARED_RESAMPLE_ROWS = kernels.sums.BLOCK_ROWS


class Reduction(Protocol):
    n_rows: int
    n_values: int
    seconds_per_unit: float  # a rough guess, for choosing threads and batches

    def resampled(self, seed: Seed, start: int, stop: int, threads: int) -> Array: ...

    def left_out(self) -> Iterator[Array]: ...


def _row_chunks(reduction: Reduction) -> list[slice]:
    step = max(128, 2**15 // max(reduction.n_values, 1))
    return [slice(start, start + step) for start in range(0, reduction.n_rows, step)]


def typical_values(columns: Array) -> Array:
    """A member of each: it ignores outliers, and whole numbers differ from it exactly."""
    n = columns.shape[1]
    some = columns.copy() if n <= 256 else columns[:, scattered(n, 256)]
    some.sort()
    middle = some[:, some.shape[1] // 2]
    return np.where(np.isfinite(middle), middle, 0.0)


class Sums:
    """Sums of products of centred columns. `factors[t]` lists term t's columns, padded with -1."""

    def __init__(self, columns: Array, factors: Array, centres: Array | None = None) -> None:
        self.columns, self.factors = columns, factors
        self.n_rows, self.n_values = columns.shape[1], len(factors)
        self.seconds_per_unit = (30 + 0.3 * self.n_rows) * 1e-9 * (1 + self.n_values / 3)
        self.centres = typical_values(columns) if centres is None else centres

    def chunks(self) -> list[slice]:
        return _row_chunks(self)

    def resampled(self, seed: Seed, start: int, stop: int, threads: int, part: int = 0) -> Array:
        return kernels.sums.resampled_sums(
            self.columns, self.centres, self.factors, seed, start, stop - start, part, threads
        )

    def left_out(self) -> Iterator[Array]:
        chunks, sum_of_others = _row_chunks(self), kernels.summaries.sum_of_others
        if len(chunks) == 1:
            yield sum_of_others(self.terms(chunks[0]))
            return
        totals = np.stack([self.terms(rows).sum(axis=1) for rows in chunks], axis=1)
        for rows, elsewhere in zip(chunks, sum_of_others(totals).T, strict=True):
            yield sum_of_others(self.terms(rows)) + elsewhere[:, None]

    def terms(self, rows: Array | slice) -> Array:
        centred = self.columns[:, rows] - self.centres[:, None]
        if self.factors.shape == (1, 1):
            return centred
        terms = centred.take(self.factors[:, 0], axis=0)
        if len(terms) <= 16:  # as for one slice, where masks would cost more than the arithmetic
            for term, factors in zip(terms, self.factors.tolist(), strict=True):
                for factor in factors[1 : len(factors) - factors.count(-1)]:
                    term *= centred[factor]
            return terms
        for column in self.factors.T[1:]:
            terms[column >= 0] *= centred[column[column >= 0]]
        return terms


class OrderStatistics:
    """The values at `ranks(n)`, counted from 0, in each column's n rows. NaN if any row is."""

    def __init__(self, columns: Array, ranks: Callable[[int], Array]) -> None:
        self.columns, self.ranks = columns, ranks
        self.n_rows = n = columns.shape[1]
        self.n_values = len(columns) * len(ranks(n))
        # Slices must share their resamples, which rules out the shortcut for more than one.
        self.counted = n <= SHARED_RESAMPLE_ROWS or len(columns) > 1
        if self.counted:
            self.order = np.argsort(columns, axis=1).astype(np.uint32)
            self.ordered = np.take_along_axis(columns, self.order, axis=1)
            self.seconds_per_unit = (50 + n + 0.3 * columns.size) * 1e-9
        else:
            self.ordered = np.sort(columns, axis=1)
            self.seconds_per_unit = 30e-9 * (1 + self.n_values)
        self.has_nan = bool(np.isnan(self.ordered[:, -1]).any())  # NaN sorts last

    def resampled(self, seed: Seed, start: int, stop: int, threads: int, part: int = 0) -> Array:
        ranks, position = np.unique(self._ranks_and_top(self.n_rows), return_inverse=True)
        request = (ranks, seed, start, stop - start, part, threads)
        if self.counted:
            values = kernels.order.counted_order_statistics(self.ordered, self.order, *request)
        else:
            values = kernels.order.spaced_order_statistics(self.ordered[0], *request)[:, None]
        return self._spread_nan(values[position])

    def left_out(self) -> Iterator[Array]:
        # Leaving out a row at or below rank k moves the next value down into that rank.
        ranks = self._ranks_and_top(self.n_rows - 1)
        at, after = self.ordered.T[ranks, :, None], self.ordered.T[ranks + 1, :, None]
        for rows in _row_chunks(self):
            yield self._spread_nan(np.where(self.columns[:, rows] <= at, after, at))

    def _ranks_and_top(self, n: int) -> Array:
        return np.append(self.ranks(n), n - 1) if self.has_nan else self.ranks(n)

    def _spread_nan(self, values: Array) -> Array:
        return np.where(np.isnan(values[-1]), np.nan, values[:-1]) if self.has_nan else values
