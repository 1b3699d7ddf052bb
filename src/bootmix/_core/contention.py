"""Notice when other work competes for the cores, so that short kernels can keep to one thread.

A parallel region ends only when all its threads have run. One that has lost its core holds up the
rest for a time slice of several milliseconds, which can be far longer than the work.
"""

from time import perf_counter

from bootmix._core.kernels.machine import shares_of_waiting

LOOK_SECONDS = 2e-3  # between looks, which each take some microseconds
LEAST_WAIT, MOST_SHARE = 1e-3, 0.2  # a thread that waited more than both was competing for a core
SHORTEST_PAUSE, LONGEST_PAUSE = 0.03, 0.5


class Contention:
    """Once a thread has had to wait, threads pause, and for longer each time that it recurs."""

    def __init__(self) -> None:
        self.next_look = self.pause_end = self.pause = 0.0
        _has_waited(1)  # so that the first look covers the time since the import

    def is_high(self, n_threads: int) -> bool:
        if (now := perf_counter()) < self.next_look:
            return now < self.pause_end
        # The calling thread's own wait can show that the machine is still busy, at no risk.
        if _has_waited(1) or _has_waited(n_threads):
            has_recurred = now - self.pause_end < 2 * SHORTEST_PAUSE + self.pause / 4
            self.pause = min(2 * self.pause, LONGEST_PAUSE) if has_recurred else SHORTEST_PAUSE
            self.next_look = self.pause_end = perf_counter() + self.pause
            return True
        self.next_look = now + LOOK_SECONDS
        return False


def _has_waited(n_threads: int) -> bool:
    return max(shares_of_waiting(n_threads, LEAST_WAIT)) > MOST_SHARE
