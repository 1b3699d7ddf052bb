"""Record a statistic on the samples of a permutation test, and plan its runs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._graph import operations as ops
from bootmix._graph.graph import Graph, is_number, is_picked
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import Node, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.recorder.recording import Recording
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._planning.budget import Budget
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.parts import Part, usages
from bootmix.stats._planning.plan import NO_SEED, Outcome, Plan
from bootmix.stats._planning.recording import Recorded, on_rows, record_path
from bootmix.stats._planning.strategy import Allowed, compares_running_sums
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.permutations import Permutations

MOST_COUNTED_SAMPLES = 8  # each of which needs a count for every row of the pool


class PermutedPart(Part):
    """One sample, as rows of a pool of `n`. Samples of one fixed size share its node."""

    def __init__(self, graph: Graph, resampler: Resampler, permutations: Permutations) -> None:
        super().__init__(graph, resampler)
        number = self.number
        n_own = len(permutations.data_rows[number])
        self.room = self.n if permutations.ragged else n_own
        self.size = graph.input(("size", number) if permutations.ragged else ("fixed size", n_own))
        self.rows = graph.input(("rows", number), self.size)


@dataclass
class PermutedRecord(Recorded):
    permutations: Permutations = field(kw_only=True)

    def _planned(self, path: Path, allowed: Allowed) -> Plan:
        return PermutedPlan(path, self.parts, self.permutations)


def record_permuted(
    python: PythonEngine,
    permutations: Permutations,
    sample: list[Array] | None,
    budget: Budget | None,
) -> Recorded:
    """As `record_statistic`."""
    graph = Graph()
    parts: list[Part] = [PermutedPart(graph, one, permutations) for one in python.resamplers]
    on_data = on_rows(parts, permutations.data_rows)
    recording = Recording(graph, on_rows(parts, sample) if sample else on_data, True)
    recording.typical_value = on_data
    path = record_path(recording, python, parts, budget)
    return PermutedRecord(
        path, parts, on_data, recording.has_python_truths, permutations=permutations
    )


class PermutedPlan(Plan):
    """One kernel draws all the samples, as counts if their order plays no part, or else as rows."""

    def __init__(self, path: Path, parts: list[Any], permutations: Permutations) -> None:
        g, self.permutations, self.shared = path.graph, permutations, True
        self.position_of_cell: Array | None = None
        path, rows = _Invariants(g, parts, permutations).rewrite(path)
        counts = [counts_of(g, part, Cells.of_rows(part.n)) for part in parts]
        if not permutations.reorders and len(parts) <= MOST_COUNTED_SAMPLES:
            path = self._counted(path, parts)
        bounds = {
            x: part.room for part, own in zip(parts, counts, strict=True) for x in (part.size, own)
        }
        conditions = [one for one in path.conditions if not (one.node.constant and one.node.value)]
        program = Program(g, path.outputs, conditions, bounds)
        self.path, self.kernel, self.n_values = path, program.kernel, len(path.outputs) + 1
        self.offsets = [
            np.array([program.offsets.get(node, -1) for node in nodes], np.int64)
            for nodes in (rows, counts, [part.size for part in parts])
        ]
        self.least_batch = 0
        self.seconds = program.seconds + 1e-9 * (50 + sum(part.room for part in parts))

    def _counted(self, path: Path, parts: list[Part]) -> Path:
        """The path on counts, if it then needs no rows."""
        used, permutations = usages(parts, path.roots), self.permutations
        key = next((usage.key for usage in used if usage.key), None)
        cells = Cells.of_rows(permutations.n_rows, value_of(key) if key else None)
        counting = Counting(path.graph, compares_running_sums(path, used))
        for part, usage in zip(parts, used, strict=True):
            counting.add_part(part, cells, list(usage.columns))
        roots = counting.rewrite(path.roots)
        if not set(in_order(roots)).isdisjoint(part.rows for part in parts):
            return path
        positions = permutations.position_of[slice(None) if cells.rows is None else cells.rows]
        if not np.array_equal(positions, np.arange(len(positions))):
            self.position_of_cell = positions.astype(np.int32)
        return path.with_roots(roots)

    def on_data(self) -> Outcome:
        return self.resampled(NO_SEED, np.array([-1]))

    def resampled(self, seed: Seed, units: Array) -> Outcome:
        rows_at, counts_at, sizes_at = self.offsets
        values, verdicts = kernels.permutations.interpret(
            self.kernel,
            self.permutations.design,
            rows_at,
            counts_at,
            sizes_at,
            self.position_of_cell,
            seed,
            units,
            thread_count(self.seconds * len(units)),
        )
        return values.T, verdicts if np.count_nonzero(verdicts) else None


class _Invariants:
    """Work out once what no permutation changes, such as a reordered sample's mean and ranks.

    The same goes for the ranks and sums of all the samples of a split, once they are joined again.
    """

    def __init__(self, graph: Graph, parts: list[Part], permutations: Permutations) -> None:
        self.graph, self.n_rows, self.rewritten = graph, permutations.n_rows, dict[Node, Node]()
        self.rows = [part.rows for part in parts]
        self.whole: list[list[Node]] = []  # sets of samples that hold each row of a pool once
        if permutations.reorders:
            size = self.rewritten[parts[0].size] = graph.constant(permutations.n_rows)
            self.rows = [graph.input(("rows", part.number), size) for part in parts]
            self.rewritten |= {part.rows: self.rows[part.number] for part in parts}
            self.whole = [[rows] for rows in self.rows if permutations.keeps_rows]
        elif permutations.swaps_pairs:  # so that work on a pair, such as x - y, is done once
            partners = graph.column(np.roll(np.arange(self.n_rows), self.n_rows // 2))
            self.rewritten[parts[1].rows] = graph.take(partners, parts[0].rows)
        elif permutations.n_labels == len(parts):
            self.whole = [self.rows]

    def rewrite(self, path: Path) -> tuple[Path, list[Node]]:
        """With the input for each sample's rows."""
        found = self.rewritten
        for node in in_order(path.roots, found):
            if not node.constant and node not in found:
                own = self.graph.rebuilt(node, tuple([found.get(x, x) for x in node.inputs]))
                found[node] = self._folded(own)
        return path.with_roots([found.get(root, root) for root in path.roots]), self.rows

    def _folded(self, node: Node) -> Node:
        g, op = self.graph, node.op
        if op in (ops.SUM, ops.MIN, ops.MAX, ops.SORT):
            pool = self._pool(node.inputs[0])
            is_free = pool and (op is not ops.SORT or pool.length is node.length)
            return g.node(op, (pool,), node.dtype, node.parameter) if pool and is_free else node
        if op not in (ops.WEIGHT_BELOW, ops.ORDER_STATISTIC):
            return node
        keys, weights, last = node.inputs
        if not (pool := self._pool(keys)):
            return node
        if weights.op is not ops.FULL or not is_number(weights.inputs[0], 1):
            return node

        def at(queries: Node) -> Node:
            if is_picked(queries):
                return g.take(at(queries.inputs[0]), queries.inputs[1])
            return g.node(op, (pool, g.full(1, pool.length), queries), node.dtype, node.parameter)

        pieces = _pieces(last)
        if last.length and all(map(is_picked, pieces)):
            return g.concatenate([at(piece) for piece in pieces])
        return at(last) if last.constant else node

    def _pool(self, x: Node) -> Node | None:
        """The constant column of which it is a permutation."""
        pieces = _pieces(x)
        if not all(map(is_picked, pieces)) or len({piece.inputs[0] for piece in pieces}) > 1:
            return None
        rows = [piece.inputs[1] for piece in pieces]
        is_whole = any(len(rows) == len(own) and set(rows) == set(own) for own in self.whole)
        pool = pieces[0].inputs[0]
        return pool if is_whole and is_number(pool.length, self.n_rows) else None


def _pieces(x: Node) -> tuple[Node, ...]:
    return x.inputs[:-1] if x.op is ops.CONCATENATE else (x,)
