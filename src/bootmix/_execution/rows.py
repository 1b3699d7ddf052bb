"""Passes over the rows of a data matrix, in blocks whose sums merge in a fixed order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import Array, scattered
from bootmix._core.kernels.matrix import MatrixView
from bootmix._core.kernels.merge import add_in_order
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches

TILE = 128  # as in core/tiles.pxd


def pack_tiles(columns: Array) -> Array:
    """Lay out (column, row) as tiles, padded with zeros, for a kernel that reads it many times."""
    width, (whole, rest) = len(columns), divmod(columns.shape[1], TILE)
    room = np.zeros((whole + (rest > 0)) * width * (TILE + 8) + 8)
    # They start on a cache line, since a vector that straddles two takes two loads.
    tiles = room[-room.ctypes.data % 64 // 8 :][: len(room) - 8].reshape(-1, width, TILE + 8)
    tiles[:whole, :, :TILE] = columns[:, : whole * TILE].reshape(width, whole, TILE).swapaxes(0, 1)
    tiles[whole:, :, :rest] = columns[:, whole * TILE :]
    return tiles


class Rows(MatrixView):
    """Rows of a float32 or float64 matrix in any layout: all of them, or those in `subset`."""

    def __init__(
        self,
        X: Array,
        weights: Array | None = None,
        subset: Array | None = None,
        longest: int = 64 * TILE,
    ) -> None:
        self.X = X if X.flags.aligned else X.copy()
        self.weights, self.subset = weights, subset
        self.n, self.d = len(X if subset is None else subset), X.shape[1]
        # There are about 64 blocks to share among threads, whatever the number of threads.
        # Kernels that load tiles need whole tiles, so only the others may ask for short blocks.
        # A block's sums can take d^2 numbers, so it has more rows than columns, if two blocks can.
        fewest = max(4, -(-min(self.d, self.n // 2) // TILE))
        self.block = min(TILE * min(max(-(-self.n // (64 * TILE)), fewest), 64), longest)
        self.n_blocks = -(-self.n // self.block)
        self.view(self.X, weights, subset, self.block)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.X, self.weights, self.subset, self.block)

    def typical(self) -> Array:
        """A median of each column, from a few rows with weight. Sums about it do not cancel."""
        counted = (
            None if self.weights is None or self.weights.all() else np.flatnonzero(self.weights)
        )
        some = (
            scattered(len(self.X), 63) if counted is None else counted[scattered(len(counted), 63)]
        )
        return np.sort(self.X[some], axis=0)[len(some) // 2].astype(np.float64)

    def span(self, start: int, stop: int) -> slice:
        """The rows of these blocks."""
        return slice(start * self.block, min(stop * self.block, self.n))

    def sweep(
        self, work: Callable[[int, int, int], object], seconds_per_row: float, block_bytes: int = 1
    ) -> None:
        """Call `work(start, stop, threads)` on batches of blocks, each needing `block_bytes`."""
        seconds = seconds_per_row * min(self.block, self.n)
        largest = max(2 * thread_count(), max(self.X.nbytes // 16, 2**17) // block_bytes)

        def batch(start: int, stop: int) -> None:
            work(start, stop, min(stop - start, thread_count(seconds * (stop - start))))

        if self.n:
            run_batches(batch, range(self.n_blocks), KernelPace(seconds, largest))

    def sum(
        self,
        kernel: Callable[[int, int, int], Array],
        size: int,
        seconds_per_row: float,
        bytes_per_row: int = 0,
    ) -> Array:
        """Add up, in order, the `size` sums that `kernel(start, stop, threads)` gives a block."""
        totals = np.zeros(size)

        def work(start: int, stop: int, threads: int) -> None:
            add_in_order(totals, kernel(start, stop, threads))

        self.sweep(work, seconds_per_row, 8 * size + bytes_per_row * self.block)
        return totals
