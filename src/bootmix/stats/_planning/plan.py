"""The plan for one path of a statistic: a source for each part, and a program for what remains."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, run_batches
from bootmix._graph import operations as ops
from bootmix._graph.graph import is_number, is_picked
from bootmix._graph.lowering import Condition, Program
from bootmix._graph.nodes import Node, Untraceable, evaluate, evaluate_in_order, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.primitives import fits_double
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.expansion import CANCELS, Expansion
from bootmix.stats._planning.left_out import NoClosedForm, is_reduction, reductions_without_each
from bootmix.stats._planning.parts import Part, Usage, usages
from bootmix.stats._planning.sources import CountedPart, Known, OrderedPart, SummedPart
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, row_chunks
from bootmix.stats._resampling.bayesian import DirichletWeights
from bootmix.stats._resampling.stratified import StratifiedResampler

PASSED, OTHER_PATH, DEFERRED = range(3)  # as the interpreter's Verdict numbers them
ROWS_PER_CELL = 32  # from which drawing the cells' counts is quicker than drawing the rows
NO_SEED = Seed(low=0, high=0)

Outcome = tuple[Array, Array | None]  # (output, sample), and the verdicts unless all have passed


class Plan:
    """`shortcuts` are the ways to draw, among "sums" and "cells", that may be used on many rows.

    They have exactly the bootstrap's distribution, but not the Python engine's resamples.
    """

    def __init__(
        self, path: Path, parts: list[Part], shortcuts: tuple[str, ...], expands: bool = True
    ) -> None:
        g = self.graph = path.graph
        self.parts, self.conditions = parts, path.conditions
        self.outputs = path.outputs or [g.constant(np.nan)]
        self.sources: list[Any] = [None] * len(parts)
        counting, summable = Counting(g), []
        for part, usage in zip(parts, usages(parts, self.roots), strict=True):
            allowed = shortcuts if part.n > SHARED_RESAMPLE_ROWS else ()
            may_space = "sums" in allowed and not path.has_guards
            if nodes := _order_statistics(part, usage, may_space):
                known = {node: g.input(node, dtype=node.dtype) for node in nodes}
                self.sources[part.number] = OrderedPart(part, known)
                counting.rewritten.update(known)
                continue
            cells, multinomial = _cells(part, usage, "cells" in allowed)
            counting.add_part(part, cells, list(usage.columns))
            source = CountedPart(part, cells, counts_of(g, part, cells), multinomial)
            self.sources[part.number] = source
            summable += [source] * (usage.only_sums and not multinomial)
        self._replace(counting.rewrite(self.roots))
        self._choose_sums(summable if expands else [], "sums" in shortcuts)
        self.program: Program | None = None
        needed = self.order = in_order(self.roots, self._on_data())
        if any(node.length and not node.constant for node in needed):
            self._lower(set(needed), "cells" in shortcuts)
        self.seconds = sum(source.seconds for source in self.sources)
        self.seconds += self.program.seconds if self.program else 1e-9 * len(needed)
        self.n_values = len(self.outputs) + (len(needed) if not self.program else 1)

    @property
    def roots(self) -> list[Node]:
        return [condition.node for condition in self.conditions] + self.outputs

    @property
    def shared(self) -> bool:
        return all(source.shared for source in self.sources)

    def _replace(self, roots: list[Node]) -> None:
        self.outputs = roots[len(self.conditions) :]
        pairs = zip(self.conditions, roots, strict=False)
        self.conditions = [Condition(node, condition.reason) for condition, node in pairs]

    def _choose_sums(self, candidates: list[CountedPart], shortcuts: bool) -> None:
        """Take straight to sums each part of which nothing else is needed."""
        while candidates:
            expansion = Expansion(self.graph, {one.counts: one.part.size for one in candidates})
            outputs, conditions = expansion.rewrite(self.outputs, self.conditions)
            needed = set(in_order([one.node for one in conditions] + outputs, expansion.terms))
            kept = [one for one in candidates if needed.isdisjoint([one.counts, one.part.rows])]
            if len(kept) < len(candidates):
                candidates = kept
                continue
            sources = list(self.sources)
            for one in candidates:
                own = [
                    x for x in expansion.terms.items() if x[1][0] is one.counts and x[0] in needed
                ]
                terms = {node: factors for node, (_, factors) in own}
                sources[one.part.number] = SummedPart(one.part, terms, shortcuts)
            known = {
                k: v
                for one in sources
                if type(one) is not CountedPart
                for k, v in one.on_data.items()
            }
            checks = [one.node for one in conditions if one.reason == CANCELS]
            with suppress(KeyError):  # a check may need what only a program can give
                if not all(evaluate(checks, known)):
                    return
            self.sources, self.outputs, self.conditions = sources, outputs, conditions
            return

    def _on_data(self) -> Known:
        known: Known = {}
        for source in self.sources:
            is_counted = type(source) is CountedPart
            known |= {source.part.size: np.float64(source.part.n)} if is_counted else source.on_data
        return known

    def _lower(self, needed: set[Node], shortcuts: bool) -> None:
        g, bounds, self.inputs = self.graph, {}, {}
        self.counted = [one for one in self.sources if type(one) is CountedPart]
        for source in self.sources:
            room = source.room if source in self.counted else source.resampler.most_rows
            bounds[source.part.size] = room
            if source not in self.counted:
                for node in needed.intersection(source.on_data):
                    self.inputs[node] = node if node.op is ops.INPUT else g.input(node)
                    bounds[self.inputs[node]] = room
                continue
            bounds[source.counts] = room
            in_order_of_rows = source.part.rows in needed
            if isinstance(source.resampler, DirichletWeights) and (
                in_order_of_rows or any(node.op is ops.REPEAT for node in needed)
            ):
                raise Untraceable("it needs the rows one by one, and cannot weight them")
            if in_order_of_rows:
                source.shared, source.seconds = True, 1e-9 * (50 + source.part.n)
            elif shortcuts:
                source.draw_by_blocks()
        self.in_order_of_rows = any(one.part.rows in needed for one in self.counted)
        roots = g.substituted(self.roots, self.inputs)
        conditions = [one._replace(node=x) for one, x in zip(self.conditions, roots, strict=False)]
        self.program = Program(g, roots[len(conditions) :], conditions, bounds)

    def _arithmetic(
        self, roots: list[Node], conditions: list[Condition], known: Known, count: int
    ) -> Outcome:
        """For a statistic that has only arithmetic left to do, on all the samples at once."""
        is_own = conditions is self.conditions
        found = evaluate_in_order(self.order, roots, known) if is_own else evaluate(roots, known)
        values, verdicts = np.empty((len(roots) - len(conditions), count)), None
        for row, value in zip(values, found[len(conditions) :], strict=True):
            row[:] = value
        for condition, holds in zip(conditions[::-1], found[: len(conditions)][::-1], strict=True):
            if not (holds.all() if holds.ndim else holds):  # the first that fails has the last word
                verdicts = np.zeros(count, np.uint8) if verdicts is None else verdicts
                np.copyto(
                    verdicts, np.uint8(DEFERRED if condition.reason else OTHER_PATH), where=~holds
                )
        return values, verdicts

    def _finish(self, known: Known, kinds: list[str], seed: Seed, units: Array) -> Outcome:
        """`kinds` says which sample of each part a program is to get; "" means a resample."""
        if not (program := self.program):
            return self._arithmetic(self.roots, self.conditions, known, len(units))
        inputs = [(x, program.offsets[y]) for x, y in self.inputs.items() if y in program.offsets]
        numbers = np.empty((len(units), len(inputs)))
        for column, (node, _) in zip(numbers.T, inputs, strict=True):
            column[:] = known[node]
        values, verdicts = kernels.statistic.interpret(
            program.kernel,
            [self._draws(one, kinds[one.part.number]) for one in self.counted],
            np.array([offset for _, offset in inputs], np.int64),
            numbers,
            seed,
            units,
            thread_count(self.seconds * len(units)),
        )
        return values.T, verdicts if verdicts.any() else None

    @cached_property
    def _made_draws(self) -> dict[Any, Any]:
        return {}

    def _draws(self, source: CountedPart, kind: str) -> Any:
        if (source, kind) not in self._made_draws:
            self._made_draws[source, kind] = source.draws(kind, self.program)
        return self._made_draws[source, kind]

    def _kinds(self, part: int, kind: str) -> list[str]:
        return [kind if one.number == part else "THE_DATA" for one in self.parts]

    def on_data(self) -> Outcome:
        return self._finish(self._on_data(), self._kinds(-1, ""), NO_SEED, np.zeros(1, np.int64))

    def resampled(self, seed: Seed, units: Array) -> Outcome:
        """The units rise."""
        known, start, stop = self._on_data(), int(units[0]), int(units[-1]) + 1
        for source in self.sources:
            if type(source) is not CountedPart:
                drawn = source.resampled(seed, start, stop)
                known |= drawn if len(units) == stop - start else _some(drawn, units - start)
        return self._finish(known, [""] * len(self.parts), seed, units)

    def replaced(self, part: int, positions: Array) -> Outcome:
        """With the row at each position replaced by the first of its stratum."""
        known, source = self._on_data(), self.sources[part]
        known |= source.replaced(positions) if type(source) is SummedPart else {}
        return self._in_batches(known, self._kinds(part, "REPLACE_ONE"), positions)

    def left_out(self, part: int) -> Iterator[Outcome]:
        """Without each of the jackknife's groups in turn, in chunks."""
        source, kinds, known = self.sources[part], self._kinds(part, "LEAVE_OUT"), self._on_data()
        if type(source) is not CountedPart:
            start = 0
            for own, count in source.left_out():
                yield self._in_batches(known | own, kinds, np.arange(start, start + count))
                start += count
        elif source.resampler.group_of is not None or not self.program or self.in_order_of_rows:
            if source.resampler.group_of is not None:
                known[source.part.size] = (
                    source.part.n - np.bincount(source.resampler.group_of) * 1.0
                )
            else:
                known[source.part.size] = np.float64(source.part.n - 1)
            yield self._in_batches(known, kinds, np.arange(source.resampler.n_groups))
        else:
            cells = source.cells
            rows = np.arange(len(cells)) if cells.rows is None else cells.rows
            values, verdicts = self._closed_form(source, known) or self._in_batches(
                known, kinds, rows
            )
            for chunk in row_chunks(source.part.n, len(values)):
                own = chunk if cells.cell_of is None else cells.cell_of[chunk]
                yield values[:, own], None if verdicts is None else verdicts[own]

    def all_left_out(self, part: int) -> Outcome:
        return _joined(list(self.left_out(part)))

    def _closed_form(self, source: CountedPart, known: Known) -> Outcome | None:
        """For each cell. It is None if there is none, or if the program would be as quick."""
        assert self.program
        n_cells, n_reductions = (
            len(source.cells),
            sum(map(is_reduction, in_order(self.roots, known))),
        )
        if n_cells * self.program.seconds < 3e-4 * (2 + n_reductions):
            return None
        known = known | {one.counts: one.cells.sizes for one in self.counted}
        known[source.part.size] = np.float64(source.part.n - 1)
        expansion = Expansion(self.graph, {one.counts: one.part.size for one in self.counted})
        outputs, conditions = expansion.rewrite(self.outputs, self.conditions)
        roots = [one.node for one in conditions] + outputs
        try:
            numbers = reductions_without_each(self.graph, roots, source.counts, known)
        except NoClosedForm:
            return None
        chunks = [np.arange(n_cells)[rows] for rows in row_chunks(n_cells, len(outputs))]
        found = _joined(
            [self._arithmetic(roots, conditions, _some(numbers, x), len(x)) for x in chunks]
        )
        is_deferred = found[1] is not None and np.count_nonzero(found[1] == DEFERRED) > 8
        return None if is_deferred else found

    def _in_batches(self, known: Known, kinds: list[str], units: Array) -> Outcome:
        """For samples that need no seed."""
        if not self.program:
            return self._finish(known, kinds, NO_SEED, units)
        found: list[Outcome] = []

        def work(start: int, stop: int) -> None:
            some = _some(known, slice(start, stop))
            found.append(self._finish(some, kinds, NO_SEED, units[start:stop]))

        run_batches(work, range(len(units)), KernelPace(self.seconds))
        return _joined(found)


def _some(known: Known, which: Any) -> Known:
    return {node: value[which] if np.ndim(value) else value for node, value in known.items()}


def _joined(outcomes: list[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    verdicts = np.concatenate(
        [np.zeros(x.shape[1], np.uint8) if y is None else y for x, y in outcomes]
    )
    return np.hstack([values for values, _ in outcomes]), verdicts if verdicts.any() else None


def _order_statistics(part: Part, usage: Usage, may_space: bool) -> list[Node]:
    """All that the statistic takes of the part, if that is order statistics at fixed ranks."""
    is_spaced = part.n > SHARED_RESAMPLE_ROWS and len(usage.columns) == 1
    if not part.resampler.is_plain or (is_spaced and not may_space):
        return []
    for node in usage.consumers:
        if node.op is not ops.ORDER_STATISTIC:
            return []
        keys, weights, rank = node.inputs
        is_whole_column = is_picked(keys) and keys.inputs[1] is part.rows
        if not (is_whole_column and weights.op is ops.FULL and is_number(weights.inputs[0], 1)):
            return []
        if any(
            not (x.constant or x is part.size or x.op.length == "rows") for x in in_order([rank])
        ):
            return []
    for column in usage.columns:
        values = value_of(column)
        is_wide = column.dtype.kind in "iu" and np.abs(values, dtype=float).max() >= 2**53
        if not fits_double(column.dtype) or is_wide or may_be_nan(column):
            return []
    return usage.consumers


def _cells(part: Part, usage: Usage, may_draw_cells: bool) -> tuple[Cells, bool]:
    """The part's cells, and whether to draw their counts instead of its rows."""
    resampler, n, key = part.resampler, part.n, usage.key
    columns = [value_of(one) for one in sorted(usage.columns, key=lambda one: one is not key)]
    is_stratified = isinstance(resampler, StratifiedResampler)
    if columns and may_draw_cells and (resampler.is_plain or is_stratified):
        strata = [resampler.strata] if isinstance(resampler, StratifiedResampler) else []
        if cells := Cells.of_equal_rows(strata + columns, n // ROWS_PER_CELL):
            return cells, True
    if not columns or usage.only_sums:
        return Cells.of_rows(n), False
    cells = Cells.of_equal_rows(columns, n // 2)
    return cells or Cells.of_rows(n, value_of(key) if key else None), False
