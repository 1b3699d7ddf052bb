"""The batch runner, which drives all work that is made of independent units.

A kernel cannot be interrupted, so the gap between batches is where Ctrl-C, progress and checkpoints
happen. A unit's result never depends on its batch, so the runner is free to size them by the clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

from bootmix._core.threads import thread_count

BATCH_SECONDS = 0.2
ROUND_SECONDS = 4


class Pace(Protocol):
    """Chooses the size of each batch."""

    size: int

    def record(self, seconds: float) -> None:
        """Learn from the time that a batch of `size` units took."""


class KernelPace:
    """Batches that last a fraction of a second and give every thread the same number of units."""

    def __init__(self, seconds_per_unit: float, largest: float = math.inf) -> None:
        self.largest = largest
        self.threads = thread_count()
        # The guess may be several times too low, so the first batch is a short one.
        self._resize(BATCH_SECONDS / 4 * self.threads / seconds_per_unit)

    def record(self, seconds: float) -> None:
        self._resize(self.size * BATCH_SECONDS / max(seconds, BATCH_SECONDS / 8))

    def _resize(self, units: float) -> None:
        self.size = int(min(math.ceil(units / self.threads) * self.threads, self.largest))


@dataclass
class CachePace:
    """Batches for a user's function: small enough for the cache, unless larger ones prove faster.

    Larger ones are faster if each call has a high fixed cost. Ctrl-C interrupts such a batch.
    """

    size: int
    largest: int
    best_size: int = 0
    best_rate: float = 0.0

    def record(self, seconds: float) -> None:
        if self.size == self.best_size:
            return
        rate = self.size / max(seconds, 1e-9)
        if rate > 1.15 * self.best_rate:
            self.best_size, self.best_rate = self.size, rate
            self.size = min(4 * self.size, self.largest)
        else:
            self.size = self.best_size


class RoundPace:
    """Rounds of one task for each worker, long enough that the sending costs little."""

    def __init__(self, seconds_per_unit: float, n_workers: int, longest: float) -> None:
        self.n_workers, self.seconds = n_workers, max(min(ROUND_SECONDS, longest), BATCH_SECONDS)
        self.size = n_workers * max(1, int(self.seconds / 2 / max(seconds_per_unit, 1e-9)))

    def record(self, seconds: float) -> None:
        growth = self.seconds / max(seconds, self.seconds / 64)
        self.size = self.n_workers * max(1, round(self.size * growth / self.n_workers))


def run_batches(
    work: Callable[[int, int], object], units: range, pace: Pace, progress: str | None = None
) -> None:
    """Call `work(start, stop)` until `units` is covered; `progress` labels a progress bar."""
    bar = None
    if progress:
        from tqdm.auto import tqdm

        bar = tqdm(total=len(units), desc=progress)
    try:
        start = units.start
        while start < units.stop:
            stop = min(start + pace.size, units.stop)
            began = perf_counter()
            work(start, stop)
            pace.record(perf_counter() - began)
            if bar is not None:
                bar.update(stop - start)
            start = stop
    finally:
        if bar is not None:
            bar.close()
