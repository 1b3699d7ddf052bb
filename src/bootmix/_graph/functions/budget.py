"""Keep the time that is spent on recording to a share of what Python would take for the whole job.

The times are rough guesses from sizes and never from a clock, so the choice is always the same.
"""

from dataclasses import dataclass

from bootmix._graph.nodes import in_order
from bootmix._graph.paths import Path

SHARE = 0.15
SECONDS_PER_PATH, SECONDS_PER_NODE, SECONDS_PER_ITEM = 4e-4, 2.5e-5, 1e-9  # to record and lower
FREE_PATHS = 8  # so many as costly as the first are always allowed
FREE_SECONDS = 0.05


@dataclass
class Budget:
    n_calls: float  # that the job would make of the function
    spent: float = 0.0
    first_seconds: float = 0.0  # of recording the first path
    python_seconds: float = 0.0  # of one call, judging by the first path

    def charge(self, path: Path, has_slow_calls: bool) -> None:
        nodes = in_order(path.roots)
        rows = [float(node.length.value) for node in nodes if node.length and node.length.constant]
        seconds = SECONDS_PER_PATH + SECONDS_PER_NODE * len(nodes) + SECONDS_PER_ITEM * sum(rows)
        self.spent += seconds
        if not self.first_seconds:
            self.first_seconds = seconds
            self.python_seconds = 1e-5 + 1e-7 * len(nodes)
            self.python_seconds += (1e-4 + 2e-7 * len(nodes)) * has_slow_calls
            self.python_seconds += 1e-6 * len(rows) + 1e-9 * sum(rows)

    @property
    def is_spent(self) -> bool:
        free = FREE_SECONDS + FREE_PATHS * self.first_seconds
        return self.spent > free + SHARE * self.n_calls * self.python_seconds
