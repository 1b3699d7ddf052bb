"""Evaluate one path of a statistic on resamples and on the jackknife's samples."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import Verdict
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._graph import operations as ops
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import Evaluation, Node
from bootmix._graph.paths import Path
from bootmix.stats._planning.counted import CountedPart
from bootmix.stats._planning.expansion import Expansion
from bootmix.stats._planning.left_out import NoClosedForm, is_reduction, reductions_without_each
from bootmix.stats._planning.parts import Part
from bootmix.stats._planning.sources import Known, ReducedPart, Source, SummedPart
from bootmix.stats._planning.strategy import Allowed, choose_sources
from bootmix.stats._reductions.sums import row_chunks
from bootmix.stats._resampling.clustered import RaoWuResampler

PASSED, OTHER_PATH, DEFERRED = map(int, Verdict)
NO_SEED = Seed(low=0, high=0)
CLOSED_FORM_SECONDS = 3e-4  # roughly, for each reduction on a few thousand rows

Outcome = tuple[Array, Array | None]  # (output, sample), and the verdicts unless all have passed


class Plan:
    """The parts that are reduced by kernels of their own give numbers that are then `known`.

    If only arithmetic on those is left, NumPy does it for all the samples at once. Otherwise the
    interpreter runs a program on each.
    """

    def __init__(self, path: Path, parts: list[Part], allowed: Allowed) -> None:
        self.path, self.sources = self._sources(path, parts, allowed)
        self.counted = [source for source in self.sources if isinstance(source, CountedPart)]
        self.shared = all(source.shared for source in self.sources)
        self.known_on_data = {x: value for one in self.sources for x, value in one.on_data.items()}
        self.arithmetic = Evaluation(self.path.roots, self.known_on_data)
        self.order = self.arithmetic.order
        self.seconds = sum(source.seconds for source in self.sources)
        self.program: Program | None = None
        if any(node.length and not node.constant for node in self.order):
            self.program = self._lowered()
        self.seconds += self.program.seconds if self.program else 1e-9 * len(self.order)
        self.n_values = len(self.path.outputs) + (1 if self.program else self.arithmetic.most_alive)
        # Only the kernel for sums can be interrupted, however many units it is given.
        slowest = max([0, *(one.seconds for one in self.sources if not one.least_batch)])
        is_quick = not self.program and slowest < 1e-3
        self.least_batch = max(one.least_batch for one in self.sources) * is_quick
        self.draws: dict[tuple[CountedPart, str], Any] = {}

    def _sources(
        self, path: Path, parts: list[Part], allowed: Allowed
    ) -> tuple[Path, list[Source]]:
        return choose_sources(path, parts, allowed)

    def _lowered(self) -> Program:
        g, needed, bounds = self.path.graph, set(self.order), dict[Node, int]()
        self.inputs: dict[Node, Node] = {}  # the program's input for each number that is known
        for source in self.sources:
            if isinstance(source, CountedPart):
                bounds[source.part.size] = bounds[source.counts] = source.room
                continue
            bounds[source.part.size] = source.resampler.most_rows
            for node in filter(needed.__contains__, source.on_data):
                self.inputs[node] = node if node.op is ops.INPUT else g.input(node)
                bounds[self.inputs[node]] = source.resampler.most_rows
        path = self.path.with_roots(g.substituted(self.path.roots, self.inputs))
        return Program(g, path.outputs, path.conditions, bounds)

    def on_data(self) -> Outcome:
        kinds = ["THE_DATA"] * len(self.sources)
        return self._finish(self.known_on_data, kinds, NO_SEED, np.zeros(1, np.int64))

    def resampled(self, seed: Seed, units: Array) -> Outcome:
        """The units rise."""
        known, start, stop = dict(self.known_on_data), int(units[0]), int(units[-1]) + 1
        for source in self.sources:
            if isinstance(source, ReducedPart):
                drawn = source.resampled(seed, start, stop)
                known |= drawn if len(units) == stop - start else _some(drawn, units - start)
        return self._finish(known, [""] * len(self.sources), seed, units)

    def replaced(self, part: int, positions: Array) -> Outcome:
        """With the row at each position replaced by the first of its stratum."""
        source = self.sources[part]
        own = source.replaced(positions) if isinstance(source, SummedPart) else {}
        return self._changed(part, "REPLACE_ONE", own, positions)

    def left_out(self, part: int) -> Iterator[Outcome]:
        """Without each of the jackknife's groups in turn, in chunks."""
        source, start = self.sources[part], 0
        if isinstance(source, ReducedPart):
            for own, count in source.left_out():
                yield self._changed(part, "LEAVE_OUT", own, np.arange(start, start + count))
                start += count
            return
        assert isinstance(source, CountedPart)
        n, cells, groups = source.part.n, source.cells, source.resampler.group_of
        n_left_out = np.float64(1 if groups is None else np.bincount(groups))
        own = {source.part.size: source.resampler.n_observed - n_left_out}
        if isinstance(source.resampler, RaoWuResampler):
            own[source.part.size] = source.resampler.totals_without_each(np.array([n_left_out]))[0]
        if groups is not None or source.takes_rows or not self.program:
            yield self._changed(part, "LEAVE_OUT", own, np.arange(source.resampler.n_groups))
            return
        # Leaving out any row of a cell gives the same value.
        rows = np.arange(n) if cells.rows is None else cells.rows
        found = self._closed_form(source, own) or self._changed(part, "LEAVE_OUT", own, rows)
        values, verdicts = found
        for chunk in row_chunks(n, len(values)):
            at = chunk if cells.cell_of is None else cells.cell_of[chunk]
            yield values[:, at], None if verdicts is None else verdicts[at]

    def _closed_form(self, source: CountedPart, own: Known) -> Outcome | None:
        """For each cell. It is None if there is none, or if the program would be as quick."""
        g, n_cells = self.path.graph, len(source.cells)
        seconds = CLOSED_FORM_SECONDS * (2 + sum(map(is_reduction, self.order)))
        if not self.program or n_cells * self.program.seconds < seconds:
            return None
        if any(one.takes_rows for one in self.counted):
            return None
        known = self.known_on_data | own | {one.counts: one.cells.sizes for one in self.counted}
        path = Expansion(g, {one.counts: one.part.size for one in self.counted}).rewrite(self.path)
        try:
            numbers = reductions_without_each(g, path.roots, source.counts, known)
        except NoClosedForm:
            return None
        rest, cells = Evaluation(path.roots, numbers), range(n_cells)
        chunks = row_chunks(n_cells, len(path.outputs))
        found = joined([arithmetic(path, rest, _some(numbers, x), len(cells[x])) for x in chunks])
        cancels = found[1] is not None and np.count_nonzero(found[1] == DEFERRED) > 8
        return None if cancels else found

    def _changed(self, part: int, kind: str, own: Known, units: Array) -> Outcome:
        """For samples of that `kind` of one part, with the others as they are."""
        kinds = [kind if one.part.number == part else "THE_DATA" for one in self.sources]
        known = self.known_on_data | own
        if not self.program:
            return self._finish(known, kinds, NO_SEED, units)
        found: list[Outcome] = []

        def work(start: int, stop: int) -> None:
            some = _some(known, slice(start, stop))
            found.append(self._finish(some, kinds, NO_SEED, units[start:stop]))

        run_batches(work, range(len(units)), KernelPace(self.seconds))
        return joined(found)

    def _finish(self, known: Known, kinds: list[str], seed: Seed, units: Array) -> Outcome:
        """`kinds` has the DrawKind of each part's sample, or "" for a resample."""
        if not (program := self.program):
            return arithmetic(self.path, self.arithmetic, known, len(units))
        offsets = {x: program.offsets[y] for x, y in self.inputs.items() if y in program.offsets}
        numbers = np.empty((len(units), len(offsets)))
        for column, node in enumerate(offsets):
            numbers[:, column] = known[node]
        wanted = [(source, kinds[source.part.number]) for source in self.counted]
        for source, kind in wanted:
            if (source, kind) not in self.draws:
                self.draws[source, kind] = source.draws(kind, program.offsets)
        values, verdicts = kernels.statistic.interpret(
            program.kernel,
            [self.draws[key] for key in wanted],
            np.array(list(offsets.values()), np.int64),
            numbers,
            seed,
            units,
            thread_count(self.seconds * len(units)),
        )
        return values.T, verdicts if np.count_nonzero(verdicts) else None


def arithmetic(path: Path, evaluation: Evaluation, known: Known, *shape: int) -> Outcome:
    """For samples that lie in an array of this shape."""
    values, verdicts = np.empty((len(path.outputs), *shape)), None
    found = evaluation(known)
    for row, value in enumerate(found[len(path.conditions) :]):
        values[row] = value
    # Backward, so that the first to fail gives the verdict.
    for (_, reason), holds in reversed(list(zip(path.conditions, found, strict=False))):
        if np.count_nonzero(holds) < holds.size:
            verdicts = np.zeros(shape, np.uint8) if verdicts is None else verdicts
            np.copyto(verdicts, np.uint8(DEFERRED if reason else OTHER_PATH), where=~holds)
    return values, verdicts


def _some(known: Known, which: Any) -> Known:
    return {node: value[which] if np.ndim(value) else value for node, value in known.items()}


def joined(outcomes: list[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    each = [np.zeros(x.shape[1], np.uint8) if own is None else own for x, own in outcomes]
    verdicts = np.concatenate(each)
    return np.hstack([values for values, _ in outcomes]), verdicts if verdicts.any() else None
