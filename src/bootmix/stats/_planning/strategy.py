"""Choose a source for each part of the data, and rewrite the statistic to take what those give."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import is_number, is_picked
from bootmix._graph.nodes import Node, Untraceable, evaluate, in_order, value_of
from bootmix._graph.paths import Path
from bootmix._graph.primitives import LARGEST_WHOLE, fits_double
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counted import CountedPart
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.expansion import CANCELS, Expansion
from bootmix.stats._planning.parts import Part, Usage, usages
from bootmix.stats._planning.sources import OrderedPart, Source, SummedPart
from bootmix.stats._planning.ties import jumps
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS
from bootmix.stats._resampling.base import WeightingResampler
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.stratified import StratifiedResampler

ROWS_PER_CELL = 32  # from which drawing the cells' counts is quicker than drawing the rows


class Allowed(NamedTuple):
    """The shortcuts on many rows have the bootstrap's distribution, but not Python's resamples."""

    sum_shortcuts: bool = False  # sums by blocks of rows, and order statistics by their spacings
    count_shortcuts: bool = False  # counts of cells drawn directly, or by blocks of rows
    expansion: bool = True


def choose_sources(path: Path, parts: list[Part], allowed: Allowed) -> tuple[Path, list[Source]]:
    g, is_weighted = path.graph, isinstance(parts[0].resampler, WeightingResampler)
    used = usages(parts, path.roots)
    counting = Counting(g, exact_totals=not is_weighted and compares_running_sums(path, used))
    sources: list[Source] = []
    summable: list[CountedPart] = []
    for part, usage in zip(parts, used, strict=True):
        if nodes := order_statistics(part, usage, allowed.sum_shortcuts and not path.has_guards):
            known = {node: g.input(node, dtype=node.dtype) for node in nodes}
            counting.rewritten.update(known)
            sources.append(OrderedPart(part, known))
            continue
        cells, multinomial = _cells(part, usage, allowed.count_shortcuts)
        if isinstance(part.resampler, CountResampler):
            cells = cells.with_counts(part.resampler.counts, part.resampler.proxies)
        counting.add_part(part, cells, list(usage.columns))
        sources.append(source := CountedPart(part, cells, counts_of(g, part, cells), multinomial))
        if usage.only_sums and allowed.expansion and not multinomial:
            summable.append(source)
    path = path.with_roots(counting.rewrite(path.roots))
    path, sources = with_sums(path, sources, summable, allowed.sum_shortcuts)
    if counted := [source for source in sources if isinstance(source, CountedPart)]:
        needed = set(in_order(path.roots))
        if is_weighted:
            refuse_single_rows(parts, needed)
        for source in counted:
            source.choose_draws(source.part.rows in needed, allowed.count_shortcuts)
    return path, sources


def compares_running_sums(path: Path, used: list[Usage]) -> bool:
    if not any(node.op is ops.ACCUMULATE for usage in used for node in usage.consumers):
        return False
    compared = in_order(filter(jumps, in_order(path.roots)))
    return any(node.op is ops.ACCUMULATE for node in compared)


def refuse_single_rows(parts: list[Part], needed: set[Node]) -> None:
    if any(part.rows in needed for part in parts) or any(x.op is ops.REPEAT for x in needed):
        raise Untraceable("it needs the rows one by one, and cannot weight them")


def with_sums(
    path: Path, sources: list[Source], candidates: list[CountedPart], by_blocks: bool
) -> tuple[Path, list[Source]]:
    """Take straight to sums each part of which nothing else is needed."""
    if not candidates:
        return path, sources
    expansion = Expansion(path.graph, {one.counts: one.part.size for one in candidates})
    expanded = expansion.rewrite(path)
    needed = set(in_order(expanded.roots, expansion.terms))
    kept = [one for one in candidates if needed.isdisjoint([one.counts, one.part.rows])]
    if len(kept) < len(candidates):
        return with_sums(path, sources, kept, by_blocks)
    summed = list(sources)
    for one in candidates:
        terms = {
            node: factors
            for node, (counts, factors) in expansion.terms.items()
            if counts is one.counts and node in needed
        }
        summed[one.part.number] = SummedPart(one.part, terms, by_blocks)
    # If the expansion cancels on the data, it would on most resamples.
    if checks := [one.node for one in expanded.conditions if one.reason == CANCELS]:
        on_data = {node: value for source in summed for node, value in source.on_data.items()}
        with suppress(KeyError):  # a check may need what only a program can give
            if not all(evaluate(checks, on_data)):
                return path, sources
    return expanded, summed


def order_statistics(part: Part, usage: Usage, may_space: bool) -> list[Node]:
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
        if not all(x.constant or x is part.size or x.op.length == "rows" for x in in_order([rank])):
            return []
    return usage.consumers if all(map(_is_ordered_as_doubles, usage.columns)) else []


def _is_ordered_as_doubles(column: Node) -> bool:
    if column.dtype.kind in "iu":
        return bool(np.abs(value_of(column), dtype=float).max() < LARGEST_WHOLE)
    return fits_double(column.dtype) and not may_be_nan(column)


def _cells(part: Part, usage: Usage, may_draw_cells: bool) -> tuple[Cells, bool]:
    """The part's cells, and whether to draw their counts instead of its rows."""
    resampler, n, key = part.resampler, part.n, usage.key
    may_draw_cells &= n > SHARED_RESAMPLE_ROWS
    may_draw_cells &= resampler.is_plain or isinstance(resampler, StratifiedResampler)
    if not usage.columns or (usage.only_sums and not may_draw_cells):
        return Cells.of_rows(n), False
    strata = [resampler.strata] if isinstance(resampler, StratifiedResampler) else []

    def columns() -> Iterator[Array]:
        """One at a time, since the first often shows that there are too many cells."""
        return map(value_of, sorted(usage.columns, key=lambda one: one is not key))

    most = n // ROWS_PER_CELL
    if may_draw_cells and (cells := Cells.of_equal_rows(chain(strata, columns()), most)):
        return cells, True
    if usage.only_sums:
        return Cells.of_rows(n), False
    cells = Cells.of_equal_rows(columns(), n // 2)
    return cells or Cells.of_rows(n, value_of(key) if key else None), False
