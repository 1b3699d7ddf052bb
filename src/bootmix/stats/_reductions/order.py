"""Order statistics over resamples and with each row left out, and the quantiles between them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, row_chunks


def quantile_ranks(levels: Any, n: int) -> Array:
    """The ranks just below these quantiles of n values, and then those just above."""
    below = np.ravel((n - 1) * levels).astype(np.int64)
    return np.concatenate([below, np.minimum(below + 1, n - 1)])


def quantiles_from(values: Array, levels: Any, n: int, as_numpy: bool = False) -> Array:
    """Interpolate between the `values` at `quantile_ranks`, which lie along the first axis.

    NumPy steps from the nearer of the two, which rounds differently.
    """
    low, high = values.reshape(2, -1, *values.shape[1:])
    weight = np.reshape((n - 1) * levels % 1, (-1,) + (1,) * (values.ndim - 1))
    gap = high - low
    from_low = low + gap * weight
    return np.where(weight < 0.5, from_low, high - gap * (1 - weight)) if as_numpy else from_low


def gaps_can_overflow(values: Array) -> bool:
    """Whether NumPy's quantiles can wrap round, as they subtract integers in their own type."""
    if values.dtype.kind != "i":
        return False
    return int(values.max()) - int(values.min()) > np.iinfo(values.dtype).max


class OrderStatistics:
    """The values at `ranks(n)`, counted from 0, in each column's n rows. NaN if any row is."""

    least_batch = 0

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

    def resampled_apart(self, seeds: Array, n_slices: int, units: range, part: int = 0) -> Array:
        """For columns that run by (data set, slice), where each data set has its own seed."""
        ranks, position = np.unique(self._ranks_and_top(self.n_rows), return_inverse=True)
        values, width = np.empty((len(ranks), n_slices, len(units))), n_slices // len(seeds)
        threads = thread_count((50 + self.n_rows) * 1e-9 * len(units))
        for start, (low, high) in zip(range(0, n_slices, width), seeds.tolist(), strict=True):
            own, seed = slice(start, start + width), Seed(low=low, high=high)
            values[:, own] = kernels.order.counted_order_statistics(
                *(self.ordered[own], self.order[own], ranks, seed),
                *(units.start, len(units), part, threads),
            )
        return self._spread_nan(values[position])

    def left_out(self) -> Iterator[Array]:
        # Leaving out a row at or below rank k moves the next value down into that rank.
        ranks = self._ranks_and_top(self.n_rows - 1)
        at, after = self.ordered.T[ranks, :, None], self.ordered.T[ranks + 1, :, None]
        for rows in row_chunks(self.n_rows, self.n_values):
            yield self._spread_nan(np.where(self.columns[:, rows] <= at, after, at))

    def _ranks_and_top(self, n: int) -> Array:
        return np.append(self.ranks(n), n - 1) if self.has_nan else self.ranks(n)

    def _spread_nan(self, values: Array) -> Array:
        return np.where(np.isnan(values[-1]), np.nan, values[:-1]) if self.has_nan else values
