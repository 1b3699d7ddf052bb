"""Keep the time that is spent on recording to a share of what Python would take for the whole job.

The times are rough guesses from sizes and never from a clock, so the choice is always the same.
"""

from dataclasses import dataclass

from bootmix._graph.nodes import in_order
from bootmix._graph.paths import Path

SHARE = 0.15
SECONDS_PER_PATH, SECONDS_PER_NODE, SECONDS_PER_ITEM = 4e-4, 2.5e-5, 5e-9  # to record and lower
FREE_PATHS = 8  # so many as costly as the first are always allowed
FREE_SECONDS, SECONDS_FOR_LARGE_DATA = 0.05, 0.02


@dataclass
class Budget:
    n_calls: float  # that the job would make of the function
    spent: float = 0.0  # on the paths of the present recording
    spent_again: float = 0.0  # on starting afresh
    first_seconds: float = 0.0  # of recording the first path
    python_seconds: float = 0.0  # of one call, judging by the first path

    def charge(self, path: Path, has_slow_calls: bool) -> None:
        nodes = in_order(path.roots)
        columns = [node for node in nodes if node.length and node.length.constant]
        rows = [float(node.length.value) for node in columns if not node.constant]
        known = sum(float(node.length.value) for node in columns if node.constant)
        seconds = SECONDS_PER_PATH + SECONDS_PER_NODE * len(nodes) + SECONDS_PER_ITEM * known
        self.spent += seconds
        if not self.first_seconds:
            self.first_seconds = seconds
            self.python_seconds = 1e-5 + 1e-7 * len(nodes)
            self.python_seconds += (1e-4 + 2e-7 * len(nodes)) * has_slow_calls
            self.python_seconds += 1e-6 * len(rows) + 1e-9 * sum(rows)

    @property
    def is_spent(self) -> bool:
        return self.spent > self._allowed + FREE_PATHS * self.first_seconds

    def start_again(self, is_large: bool) -> bool:
        """Whether it pays to record the function afresh. Large data also take long to read."""
        seconds = self.first_seconds + SECONDS_FOR_LARGE_DATA * is_large
        if pays := self.spent_again + seconds <= self._allowed:
            self.spent_again, self.spent = self.spent_again + seconds, 0
        return pays

    @property
    def _allowed(self) -> float:
        return FREE_SECONDS + SHARE * self.n_calls * self.python_seconds
