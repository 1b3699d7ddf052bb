"""The reductions that need a column in sorted order, each with its closed-form jackknife."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import RankStatistic


def gaps_can_overflow(values: Array) -> bool:
    """Whether NumPy's quantiles can wrap round, as they subtract integers in their own type."""
    if values.dtype.kind != "i":
        return False
    return int(values.max()) - int(values.min()) > np.iinfo(values.dtype).max


class Sorted:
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
class Query:
    """As resample/schemes.pyx reads it."""

    question: RankStatistic
    column: Sorted
    level: float = 0  # the quantile, or the share to cut from each end
    labels: Array = field(default_factory=lambda: np.empty(0, bool))  # for AUC

    @property
    def ordered(self) -> Array:
        return self.column.ordered

    @cached_property
    def positives(self) -> Array:
        """For each: its place in the order, and the ends of its run of ties. One more pads it."""
        places = np.flatnonzero(self.labels[self.column.order] if len(self.labels) else [])
        ends = [self.ordered.searchsorted(self.ordered[places], side) for side in SIDES]
        return np.append(np.transpose([places, *ends]), 0).astype(np.uint32)

    def on(self, rows: Array | slice) -> float:
        """The answer for these rows."""
        x = self.ordered if isinstance(rows, slice) else np.sort(self.column.values[rows])
        if self.question == RankStatistic.QUANTILE:
            below, weight = divmod(self.level * (len(x) - 1), 1)
            low, high = x[int(below)], x[min(int(below) + 1, len(x) - 1)]
            return low + (high - low) * weight
        if self.question == RankStatistic.TRIMMED_MEAN:
            cut = int(self.level * len(x))
            return x[cut : len(x) - cut].mean()
        scores, labels = self.column.values[rows], self.labels[rows]
        return _placements(scores[labels], scores[~labels]).sum() / (labels.sum() * (~labels).sum())

    def left_out(self) -> Array:
        """The answer without each row in turn."""
        x, ordered, m = self.column.values, self.ordered, len(self.ordered) - 1
        if self.question == RankStatistic.QUANTILE:
            # Leaving out a row at or below rank k moves the next value down into that rank.
            below, weight = divmod(self.level * (m - 1), 1)
            ranks = int(below), min(int(below) + 1, m - 1)
            low, high = (np.where(x <= ordered[k], ordered[k + 1], ordered[k]) for k in ranks)
            return low + (high - low) * weight
        if self.question == RankStatistic.TRIMMED_MEAN:
            # The rest keep these values but one: the row's own or, if it is cut, the nearest.
            kept = ordered[(cut := int(self.level * m)) : m + 1 - cut]
            return (kept.sum() - np.clip(x, kept[0], kept[-1])) / (len(kept) - 1)
        labels, wins = self.labels, np.empty(len(x))
        positives, negatives = x[labels], x[~labels]
        wins[labels] = _placements(positives, negatives)
        wins[~labels] = len(positives) - _placements(negatives, positives)
        return (wins[labels].sum() - wins) / (
            (len(positives) - labels) * (len(negatives) - ~labels)
        )


SIDES: tuple[Literal["left"], Literal["right"]] = "left", "right"


def _placements(scores: Array, others: Array) -> Array:
    """How many of the others each score beats, with ties as halves."""
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / 2
