"""Give up a recording that would take more time or memory than running the function would.

The costs are rough guesses from sizes and never from a clock, so the choice is always the same.
"""

from dataclasses import dataclass

from bootmix._graph.nodes import Untraceable
from bootmix._graph.paths import Path
from bootmix._graph.recorder.recording import Recording
from bootmix.stats._planning.expansion import factors_of
from bootmix.stats._planning.parts import Part, usages

TOO_LONG = "it has so many steps that recording it would take longer than running it"
TOO_WIDE = "it takes so many different columns of the rows that holding them would need much memory"
FEWEST_NODES = 2000  # that are always recorded
MOST_BYTES = 2**27  # that are always allowed for the columns which are worked out beforehand
SECONDS_PER_NODE = 5e-5  # to record and plan it, with a margin


@dataclass(frozen=True)
class Budget:
    n_calls: int  # the resamples and jackknife samples that the function would be run on
    n_rows: int
    vectorized: bool

    def more_nodes(self, recording: Recording) -> float:
        """How many the graph may have, judging by the time that Python takes on those so far."""
        nodes = recording.graph.nodes.values()
        n_items = self.n_rows * sum(bool(node.length) and not node.constant for node in nodes)
        if self.vectorized:  # each step takes many resamples, so only the items count
            seconds = 1e-9 * n_items
        elif recording.has_slow_calls:
            seconds = 1e-6 * len(nodes) + 1e-9 * n_items
        else:
            seconds = 1e-5 + 1e-7 * recording.n_users_nodes + 1.5e-10 * n_items
        if (allowed := self.n_calls * seconds / SECONDS_PER_NODE) < 1.25 * len(nodes):
            raise Untraceable(TOO_LONG)
        return allowed

    def check_memory(self, path: Path, parts: list[Part]) -> None:
        if 16 * self.n_rows * len(path.graph.nodes) < MOST_BYTES:
            return
        given = sum(len(alike) for alike in path.graph.columns.values())
        counts = [
            len({one for column in usage.columns for one in factors_of(column)})
            if usage.only_sums
            else len(usage.columns)
            for usage in usages(parts, path.roots)
        ]
        size = sum(16 * part.n * count for part, count in zip(parts, counts, strict=True))
        if sum(counts) > 16 + 3 * given and size > MOST_BYTES:
            raise Untraceable(TOO_WIDE)
