"""The source for a part of the data whose rows, or counts of cells, go to a program."""

from functools import cached_property
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import DrawKind
from bootmix._core.seeds import Seed, keyed_generator
from bootmix._graph.nodes import Node
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.parts import Part
from bootmix.stats._planning.sources import Source
from bootmix.stats._resampling.base import WeightingResampler
from bootmix.stats._resampling.clustered import ClusterResampler, RaoWuResampler
from bootmix.stats._resampling.stratified import StratifiedResampler

MOST_IN_CACHE = 2**15  # rows, whose counts can be drawn in any order at little cost


class CountedPart(Source):
    def __init__(self, part: Part, cells: Cells, counts: Node, multinomial: bool) -> None:
        super().__init__(part)
        self.cells, self.counts, self.shortcut = cells, counts, "MULTINOMIAL" * multinomial
        self.room = part.n  # the most rows that the program takes; a longer resample is deferred
        if isinstance(resampler := part.resampler, RaoWuResampler):
            self.room = resampler.most_rows
        elif isinstance(resampler, ClusterResampler):
            spread = np.sqrt(resampler.size) * resampler.sizes.std()
            self.room = min(resampler.most_rows, part.n + int(8 * spread) + resampler.sizes.max())

    def choose_draws(self, takes_rows: bool, may_take_shortcuts: bool) -> None:
        """A program that takes the rows in their order needs Python's own resamples."""
        self.takes_rows, n = takes_rows, self.part.n
        if takes_rows:
            self.shortcut = ""
        elif (
            may_take_shortcuts and self.resampler.is_plain and len(self.cells) == n > MOST_IN_CACHE
        ):
            self.shortcut = "BY_BLOCKS"
        self.shared = not self.shortcut
        n_binomials = len(self.cells) if self.shortcut == "MULTINOMIAL" else 0
        n_binomials += n if self.resampler.kind == "COUNTED" else 0
        self.seconds = 1e-9 * (40 * n_binomials or 50 + n / 2)

    def draws(self, kind: str, offsets: dict[Node, int]) -> Any:
        """What the kernel needs for resamples or, if there is a `kind`, for those samples."""
        resampler, part, cells = self.resampler, self.part, self.cells
        kind = resampler.left_out_kind if kind == "LEAVE_OUT" else kind
        design, kind = resampler.design(kind), kind or self.shortcut
        members = starts = position_of = position_of_cell = None
        cell_of, groups = cells.cell_of, resampler.group_of
        draws_groups = kind in ("", "RAO_WU_LEAVE_OUT") and isinstance(resampler, ClusterResampler)
        if kind == "MULTINOMIAL":  # the cells are in the order of their strata
            edges = np.append(0, cells.sizes.cumsum()).searchsorted(resampler.edges)
            design = kernels.schemes.Design(DrawKind[kind], part.number, edges, 1)
        elif kind == "BY_BLOCKS":
            design = resampler.design(kind)
        elif groups is not None and (draws_groups or kind == "LEAVE_OUT"):
            members, position_of = resampler.members, groups.astype(np.int64, copy=False)
            starts = np.append(0, np.bincount(groups).cumsum())
        elif isinstance(resampler, StratifiedResampler) and kind in ("", "REPLACE_ONE"):
            members, position_of = resampler.order, resampler.position_of
            cell_of = members.astype(np.uint32) if cell_of is None else cell_of[members]
        if len(cells) == part.n and (draws_groups or isinstance(resampler, WeightingResampler)):
            positions = np.arange(part.n) if groups is None else groups
            position_of_cell = positions[self._rows_of_cells].astype(np.uint32)
        return kernels.statistic.Draws(
            design,
            part.n,
            members,
            starts,
            position_of,
            cell_of,
            position_of_cell,
            np.ascontiguousarray(cells.sizes),
            rows_at=offsets.get(part.rows, -1),
            room=self.room,
            counts_at=offsets.get(self.counts, -1),
            size_at=offsets.get(part.size, -1),
        )

    @cached_property
    def _rows_of_cells(self) -> Array:
        """All the rows, cell by cell."""
        cells = self.cells
        if cells.cell_of is None or len(cells) == self.part.n:
            return np.arange(self.part.n) if cells.rows is None else cells.rows
        return cells.cell_of.astype(np.min_scalar_type(len(cells))).argsort(kind="stable")

    def rows(self, seed: Seed, unit: int) -> Array:
        """Given the counts, the rows of a cell are drawn alike."""
        if self.shared:
            return super().rows(seed, unit)
        counts = kernels.statistic.cell_counts(self.draws("", {}), seed, unit).astype(np.intp)
        if self.shortcut == "BY_BLOCKS":
            return self._rows_of_cells.repeat(counts)
        sizes, rng = self.cells.sizes.astype(np.intp), keyed_generator(seed, self.part.number, unit)
        ends = zip(sizes.cumsum() - sizes, sizes.cumsum(), counts, strict=True)
        return self._rows_of_cells[np.concatenate([rng.integers(*one) for one in ends])]
