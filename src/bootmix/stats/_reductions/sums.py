"""Sums over resamples, by a kernel, and with each row left out, in closed form."""

from collections.abc import Iterator

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array, scattered
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count

# Up to this many rows, every reduction sees the resamples that a Python statistic would.
SHARED_RESAMPLE_ROWS = kernels.sums.BLOCK_ROWS
CHUNK_VALUES = 2**15
CACHED_ROWS = 2**17
KERNEL_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def fits_float64(values: Array) -> bool:
    return values.dtype.kind in "biu" or values.dtype in KERNEL_FLOATS


def row_chunks(n_rows: int, n_values: int) -> list[slice]:
    """Runs of rows whose `n_values` results fit in cache."""
    step = max(128, CHUNK_VALUES // max(n_values, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def typical_values(columns: Array) -> Array:
    """A member of each: it ignores outliers, and whole numbers differ from it exactly."""
    n = columns.shape[1]
    return kernels.summaries.typical_values(columns if n <= 256 else columns[:, scattered(n, 256)])


class Sums:
    """Sums of products of centred columns. `factors[t]` lists term t's columns, padded with -1."""

    def __init__(self, columns: Array, factors: Array, centres: Array | None = None) -> None:
        self.columns, self.factors = columns, factors
        self.n_rows, self.n_values = columns.shape[1], len(factors)
        self.seconds_per_unit = (30 + 0.3 * self.n_rows) * 1e-9 * (1 + self.n_values / 3)
        # Units in one call share each reading of the rows, which from memory costs several draws.
        self.least_batch = kernels.sums.GROUP_UNITS // 2 * (self.n_rows > CACHED_ROWS)
        self.centres = typical_values(columns) if centres is None else centres

    def chunks(self) -> list[slice]:
        return row_chunks(self.n_rows, self.n_values)

    def resampled(self, seed: Seed, start: int, stop: int, threads: int, part: int = 0) -> Array:
        return kernels.sums.resampled_sums(
            self.columns, self.centres, self.factors, seed, start, stop - start, part, threads
        )

    def resampled_apart(self, seeds: Array, n_slices: int, units: range, part: int = 0) -> Array:
        """For terms that run by (kind, data set, slice), where each data set has its own seed."""
        n_kinds, n_sets = self.n_values // n_slices, len(seeds)
        by_set = self.factors.reshape(n_kinds, n_sets, -1, self.factors.shape[1]).swapaxes(0, 1)
        factors = np.ascontiguousarray(by_set).reshape(n_sets, -1, self.factors.shape[1])
        threads = thread_count((30e-9 * n_sets + self.seconds_per_unit) * len(units))
        sums = kernels.sums.sums_of_data_sets(
            self.columns, self.centres, factors, seeds, units.start, len(units), part, threads
        )
        by_kind = sums.reshape(n_kinds, n_slices // n_sets, n_sets, len(units))
        return by_kind.swapaxes(1, 2).reshape(self.n_values, len(units))

    def left_out(self) -> Iterator[Array]:
        chunks, sum_of_others = self.chunks(), kernels.summaries.sum_of_others
        if len(chunks) == 1:
            yield sum_of_others(self.terms(chunks[0]))
            return
        totals = np.stack([self.terms(rows).sum(axis=1) for rows in chunks], axis=1)
        for rows, elsewhere in zip(chunks, sum_of_others(totals).T, strict=True):
            yield sum_of_others(self.terms(rows), elsewhere)

    def terms(self, rows: Array | slice) -> Array:
        return kernels.summaries.terms(self.columns[:, rows], self.centres, self.factors)
