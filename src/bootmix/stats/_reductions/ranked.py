"""The reductions that need a column in sorted order, each with its closed-form jackknife."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix.stats._reductions.order import quantile_ranks, quantiles_from


class SortedColumn:
    """A column that is sorted when first needed, and only once."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @cached_property
    def order(self) -> Array:
        return np.argsort(self.values).astype(np.uint32)

    @cached_property
    def ordered(self) -> Array:
        return np.sort(self.values)


@dataclass(eq=False)
class RankReduction:
    """Over resamples it is taken by resample/schemes.pyx, whose enum has a member `kind`."""

    kind: ClassVar[str]
    column: SortedColumn
    level: float = 0

    def on(self, rows: Array | slice) -> float:
        """Its value on these rows. A slice stands for all the data."""
        raise NotImplementedError

    def left_out(self) -> Array:
        """Its value without each row in turn."""
        raise NotImplementedError

    def for_kernel(self, positions: Array) -> Any:
        """`positions` says which of the resample's counts belongs to each sorted value."""
        kind = kernels.schemes.RankKind[self.kind]
        ordered = self.column.ordered
        return kernels.schemes.RankReduction(
            kind, self.level, ordered, positions, self._positives()
        )

    def _positives(self) -> Array:
        return np.empty((0, 3), np.uint32)

    def _sorted(self, rows: Array | slice) -> Array:
        return self.column.ordered if isinstance(rows, slice) else np.sort(self.column.values[rows])


class Quantile(RankReduction):
    kind = "QUANTILE"

    def on(self, rows: Array | slice) -> float:
        x = self._sorted(rows)
        return quantiles_from(x[quantile_ranks(self.level, len(x))], self.level, len(x))[0]

    def left_out(self) -> Array:
        # Leaving out a row at or below rank k moves the next value down into that rank.
        x, ordered = self.column.values, self.column.ordered
        ranks = quantile_ranks(self.level, len(x) - 1)[:, None]
        values = np.where(x <= ordered[ranks], ordered[ranks + 1], ordered[ranks])
        return quantiles_from(values, self.level, len(x) - 1)[0]


class TrimmedMean(RankReduction):
    """`level` is the share to cut from each end."""

    kind = "TRIMMED_MEAN"

    def on(self, rows: Array | slice) -> float:
        x = self._sorted(rows)
        cut = int(self.level * len(x))
        return x[cut : len(x) - cut].mean()

    def left_out(self) -> Array:
        # The rest keep these values but one: the row's own or, if it is cut, the nearest.
        x = self.column.values
        kept = self.column.ordered[(cut := int(self.level * (len(x) - 1))) : len(x) - cut]
        return (kept.sum() - np.clip(x, kept[0], kept[-1])) / (len(kept) - 1)


class AUC(RankReduction):
    kind = "AUC"

    def __init__(self, scores: SortedColumn, labels: Array) -> None:
        self.column, self.labels = scores, labels

    def on(self, rows: Array | slice) -> float:
        scores, labels = self.column.values[rows], self.labels[rows]
        return _placements(scores[labels], scores[~labels]).sum() / (labels.sum() * (~labels).sum())

    def left_out(self) -> Array:
        x, labels, wins = self.column.values, self.labels, np.empty(len(self.labels))
        positives, negatives = x[labels], x[~labels]
        wins[labels] = _placements(positives, negatives)
        wins[~labels] = len(positives) - _placements(negatives, positives)
        return (wins[labels].sum() - wins) / (
            (len(positives) - labels) * (len(negatives) - ~labels)
        )

    def _positives(self) -> Array:
        """For each positive row: its place in the order, and the ends of its run of ties."""
        ordered, places = self.column.ordered, np.flatnonzero(self.labels[self.column.order])
        scores = ordered[places]
        ends = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
        return np.column_stack([places, *ends]).astype(np.uint32)


def _placements(scores: Array, others: Array) -> Array:
    """How many of the others each score beats, with ties as halves."""
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2
