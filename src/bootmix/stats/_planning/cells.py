"""Cells: the groups of rows that a statistic cannot tell apart, in the order that it sorts them.

A statistic that ignores the order of the rows needs only how many of them fall in each cell. For
labels there are few cells, however many rows there are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array, scattered

SAMPLED_ROWS = 512  # in which to look for a column's distinct values


@dataclass(frozen=True)
class Cells:
    sizes: Array  # how many rows of the data each has, in float64
    rows: Array | None = None  # a row of each, unless every row is the cell of its own number
    cell_of: Array | None = None  # for each row

    @classmethod
    def of_rows(cls, n: int, key: Array | None = None) -> "Cells":
        """A cell for each row."""
        sizes = np.broadcast_to(1.0, n)
        if key is None:
            return cls(sizes)
        order, cell_of = key.argsort(), np.empty(n, np.uint32)
        cell_of[order] = np.arange(n, dtype=np.uint32)
        return cls(sizes, order, cell_of)

    @classmethod
    def of_equal_rows(cls, columns: Iterable[Array], most: int) -> "Cells | None":
        """In the order of the first column, unless there would be more than `most`."""
        codes: Any = 0
        count = 1
        for column in columns:
            if (found := _codes(column, most)) is None:
                return None
            if count > 1 and count * found[1] > 2**16:
                codes, count = _compacted(codes, count)
                if count > most:
                    return None
            codes = codes * np.intp(found[1]) + found[0] if count > 1 else found[0]
            count *= found[1]
        codes, count = _compacted(codes, count)
        if count > most:
            return None
        rows = np.empty(count, np.intp)
        rows[codes] = np.arange(len(codes))
        return cls(np.bincount(codes).astype(np.float64), rows, codes.astype(np.uint32))

    def with_counts(self, counts: Array, proxies: Array) -> "Cells":
        """For counted rows. One whose count is 0 goes in the cell of its proxy."""
        if self.cell_of is None:
            return Cells(counts.astype(np.float64), None, proxies.astype(np.uint32))
        kept, numbers = np.unique(self.cell_of[proxies], return_inverse=True)
        rows = np.empty(len(kept), np.intp)
        rows[numbers] = proxies
        return Cells(np.bincount(numbers, counts), rows, numbers.astype(np.uint32))

    def __len__(self) -> int:
        return len(self.sizes)


def _codes(column: Array, most: int) -> tuple[Array, int] | None:
    """Whole numbers that rise with the values, and a bound on them. None if there are too many."""
    if column.dtype.kind == "b":
        return column.view(np.uint8), 2
    if column.dtype.kind in "iu":
        low, high = int(column.min()), int(column.max())
        if high - low < 4 * len(column) and high < 2**63:
            return np.subtract(column, low, dtype=np.intp), high - low + 1
    elif column.dtype.kind != "f":
        return None
    some = np.sort(column[scattered(len(column), SAMPLED_ROWS)])
    values = some[np.append(True, some[1:] > some[:-1])]  # which leaves out NaN
    if len(values) > min(most, len(some) // 2):
        return None
    codes = values.searchsorted(column).clip(max=len(values) - 1)
    if len(missed := column[values[codes] != column]):
        values = np.union1d(values, missed)
        codes = values.searchsorted(column)
    has_minus_zero = column.dtype.kind == "f" and np.signbit(column[column == 0]).any()
    return (
        (2 * codes + np.signbit(column), 2 * len(values))
        if has_minus_zero
        else (codes, len(values))
    )


def _compacted(codes: Array, count: int) -> tuple[Array, int]:
    """Numbered again, in the same order, so that every number is used."""
    if count > 4 * len(codes):
        values, codes = np.unique(codes, return_inverse=True)
        return codes, len(values)
    numbers = np.cumsum(np.bincount(codes, minlength=count) > 0) - 1
    return codes if numbers[-1] == count - 1 else numbers[codes], int(numbers[-1]) + 1
