"""`by=`: which rows form each group, and each group's own samples, scheme and seed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._validation.labels import label_array, number_labels
from bootmix.stats._frames import is_pandas
from bootmix.stats._names import label_text
from bootmix.stats._resampling.clustered import Clustered
from bootmix.stats._resampling.counted import Counted
from bootmix.stats._resampling.samples import Samples, frame_samples
from bootmix.stats._resampling.stratified import Stratified


class Grouping:
    """`labels` are sorted where they can be, and `headings` name the columns that they are from."""

    def __init__(self, by: Any, samples: Samples) -> None:
        if len(set(samples.sizes)) > 1:
            raise ValueError(
                f"`by` labels the rows of every sample, but they have {samples.sizes} rows. Stack "
                "the samples beside a column that tells them apart, and pass `paired=True`."
            )
        self.headings, columns = _label_columns(by, samples.frame)
        if not columns:
            raise ValueError("`by` must hold one or more columns of labels.")
        n = samples.sizes[0]
        ranks = np.array([_ranks(column, n) for column in columns])
        self.order = np.lexsort(ranks[::-1].astype(np.min_scalar_type(ranks.max())))
        starts = np.flatnonzero(np.diff(ranks[:, self.order], prepend=-1).any(axis=0))
        self.edges = np.append(starts, n)
        own = [_plain(label_array(column)[self.order[starts]]) for column in columns]
        self.labels = own[0] if len(own) == 1 else np.fromiter(zip(*map(_items, own)), object)  # noqa: B905
        self.keys = [repr(key).encode() for key in zip(*map(_canonical, own), strict=True)]

    def identity(self) -> list[Any]:
        return [b"\n".join(self.keys), self.order, self.edges.tolist()]

    def rows(self, group: int) -> Array:
        return self.order[self.edges[group] : self.edges[group + 1]]

    def rows_of_each(self, groups: Array) -> Array:
        """(group, row), for groups of one size."""
        size = self.edges[groups[0] + 1] - self.edges[groups[0]]
        return self.order[self.edges[groups, None] + np.arange(size)]

    def of_rows(self) -> Array:
        return np.arange(len(self.labels)).repeat(np.diff(self.edges))[self.order.argsort()]

    def name(self, group: int) -> str:
        label = _items(self.labels[group : group + 1])[0]
        return f"{label!r:.60}" if isinstance(label, str | tuple) else label_text(label)

    def seeds(self, seed: Seed, groups: Array) -> Array:
        """(group, half). Each follows from its group's label, whatever the other groups are."""
        start = b"%d %d " % (seed["low"], seed["high"])
        found = [
            blake2b(start + self.keys[one], digest_size=16).digest() for one in groups.tolist()
        ]
        return np.frombuffer(b"".join(found), "<u8").reshape(-1, 2)

    def seed(self, seed: Seed, group: int) -> Seed:
        ((low, high),) = self.seeds(seed, np.array([group])).tolist()
        return Seed(low=low, high=high)


def samples_of(samples: Samples, rows: Array) -> Samples:
    if samples.frame is not None:
        return frame_samples(samples.frame, rows)
    arrays = [array.take(rows, axis=-1) for array in samples.arrays]
    return Samples(arrays, samples.paired, arrays, samples.whole_axis)


def scheme_of(scheme: Any, rows: Array | slice) -> Any:
    """The scheme for these rows. For a slice of all, it holds its labels as an array."""
    if isinstance(scheme, list | tuple):
        return [scheme_of(one, rows) for one in scheme]
    if isinstance(scheme, Counted):
        return Counted(np.asarray(scheme.counts).astype(np.int64, copy=False)[rows])
    if not isinstance(scheme, Clustered | Stratified):
        return scheme
    given = {one.name: getattr(scheme, one.name) for one in fields(scheme)}
    own: Any = {name: label_array(x)[rows] for name, x in given.items() if x is not None}
    return replace(scheme, **own)


def observed_rows(scheme: Any, rows: Array) -> Array:
    """The rows or, if they are counted, up to two of the copies that each stands for."""
    if isinstance(scheme, list | tuple):
        return min((observed_rows(one, rows) for one in scheme), key=len)
    return rows.repeat(scheme.counts[rows].clip(max=2)) if isinstance(scheme, Counted) else rows


def _label_columns(by: Any, frame: Any) -> tuple[list[Any], list[Any]]:
    is_short = isinstance(by, list | tuple) and frame is not None and len(by) != len(frame)
    if np.isscalar(by) or (is_short and any(map(np.isscalar, by))):
        own = [_named_column(one, frame) if np.isscalar(one) else one for one in _listed(by)]
        return _headings(own), own
    if isinstance(by, Mapping):
        return list(by), list(by.values())
    if hasattr(by, "columns"):
        return list(by.columns), [by[name] for name in by.columns]
    if isinstance(by, list | tuple) and by and all(map(_is_column, by)):
        columns = list(by)
    else:
        columns = list(table.T) if (table := label_array(by)).ndim == 2 else [by]
    return _headings(columns), columns


def _listed(by: Any) -> list[Any]:
    return list(by) if isinstance(by, list | tuple) else [by]


def _named_column(name: Any, frame: Any) -> Any:
    if frame is not None and name in frame.columns:
        return frame[name]
    if is_pandas(frame) and name in frame.index.names:
        return frame.index.get_level_values(name)
    remedy = " Pass the labels themselves, or a DataFrame with `rows=True`." * (frame is None)
    raise ValueError(f"`by` names {name!r:.60}, which is not a column of the data.{remedy}")


def _headings(columns: list[Any]) -> list[Any]:
    names = [getattr(column, "name", None) for column in columns]
    defaults = ["group"] if len(columns) == 1 else [f"group_{j}" for j in range(len(columns))]
    return [
        default if name in (None, "") else name
        for name, default in zip(names, defaults, strict=True)
    ]


def _is_column(item: Any) -> bool:
    """A tuple is one row's labels."""
    return not isinstance(item, tuple) and np.ndim(item) == 1


def _ranks(column: Any, n: int) -> Array:
    """Rising with the labels, though not always by one."""
    if type(column) is np.ndarray and column.dtype.kind == "i" and column.shape == (n,):
        least, greatest = int(column.min()), int(column.max())
        if greatest - least < 2**31:
            return column.astype(np.int64) - least
    numbers = number_labels(column, "`by`", n)
    if hasattr(getattr(column, "dtype", None), "categories"):  # which have an order of their own
        is_polars = hasattr(column, "to_physical")
        if not is_polars or str(column.dtype).startswith("Enum"):
            return np.asarray(column.to_physical() if is_polars else _codes(column), np.intp)
    distinct = label_array(column)[np.unique(numbers, return_index=True)[1]]
    with suppress(TypeError):  # labels of mixed types keep the order of their first rows
        return distinct.argsort().argsort()[numbers]
    return numbers


def _codes(categorical: Any) -> Any:
    return getattr(categorical, "cat", categorical).codes


def _plain(labels: Array) -> Array:
    """Numbers from a list become an array of numbers."""
    kinds = set(map(type, labels)) if labels.dtype.hasobject else set()
    return np.array(labels.tolist()) if kinds in ({int}, {float}, {bool}) else labels


def _items(labels: Array) -> list[Any]:
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _canonical(labels: Array) -> list[Any]:
    """One form for each label, whatever type holds it, so that 1 and 1.0 draw alike."""
    items = [x.item() if isinstance(x, np.number | np.bool) else x for x in _items(labels)]
    return [int(x) if isinstance(x, int | float) and x % 1 == 0 else label_text(x) for x in items]
