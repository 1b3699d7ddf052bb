"""The names of a statistic's entries, and the labels of the rows of a result's table."""

from collections.abc import Callable, Mapping
from datetime import date
from itertools import product
from typing import Any

import numpy as np

from bootmix._core.results import indexed


class Naming:
    """Joins the values of a statistic's dict along one axis, in the order of the first call.

    A pandas Series in a dict is read by its labels, and so is one alone if `reads_series`.
    """

    def __init__(self, reads_series: bool) -> None:
        self.reads_series = reads_series
        self.keys: list[Any] | None = None
        self.indexes: dict[Any, Any] = {}  # of each Series, by its key
        self.names: list[Any] | None = None  # one for each entry along that axis

    def learn(self, result: Any, n_batch_axes: int) -> None:
        """From the statistic's value on the data."""
        if isinstance(result, np.generic | np.ndarray):
            return
        if isinstance(result, Mapping):
            if not result:
                raise ValueError(
                    "`statistic` returned an empty dict. Return at least one named value."
                )
            self.keys, self.names = list(result), []
            for key, value in result.items():
                own = np.shape(value)[: np.ndim(value) - n_batch_axes]
                if _is_series(value) and own:
                    self.indexes[key] = value.index
                    self.names += [f"{key}[{label}]" for label in value.index]
                else:
                    self.names += indexed(key, own) if own else [key]
        elif self.reads_series and _is_series(result):
            self.indexes[None], self.names = result.index, list(result.index)

    def joined(
        self,
        result: Any,
        batch: tuple[int, ...],
        as_array: Callable[[Any], Any],
        by_labels: Callable[[Any, Any], Any],
    ) -> Any:
        """`batch` is the shape that a vectorized statistic's values end with."""
        if self.keys is None:
            return by_labels(result, self.indexes[None]) if self.indexes else result
        if not isinstance(result, Mapping) or result.keys() != set(self.keys):
            found = list(result) if isinstance(result, Mapping) else type(result).__name__
            raise ValueError(
                "`statistic` must return a dict with the same keys every time. On the data they "
                f"were {self.keys!r:.200}, but on a resample it returned {found!r:.200}. Return "
                "NaN for an entry that is undefined."
            )
        values = []
        for key in self.keys:
            value = (
                by_labels(result[key], self.indexes[key]) if key in self.indexes else result[key]
            )
            values.append(value := as_array(value))
            if value.shape[value.ndim - len(batch) :] != batch:
                raise ValueError(
                    f"`statistic` takes `axis`, so its value for {key!r} must reduce along that "
                    f"axis and end with the shape {batch}, but has the shape {value.shape}."
                )
        return np.concatenate([value.reshape(-1, *batch) for value in values])


def reindexed(series: Any, index: Any) -> Any:
    """In the order of the data's labels. One that a resample lacks is NaN."""
    if series.index.equals(index):
        return series
    if not (series.index.is_unique and series.index.isin(index).all()):
        raise ValueError(
            f"`statistic` returns a Series, which is read by its labels. On the data they were "
            f"{list(index)!r:.200}, but on a resample {list(series.index)!r:.200}. To have its "
            "values read in their order, return `.to_numpy()` of it."
        )
    return series.reindex(index)


def _is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1 and value.index.is_unique


def column_names(data: Any, slices: tuple[int, ...], axis: int) -> list[Any] | None:
    """Those of the first DataFrame among the samples, if the statistic reduces each column."""
    if len(slices) == 1 and axis in (0, -2):
        for sample in data:
            if hasattr(sample, "columns") and len(sample.columns) == slices[0]:
                return list(sample.columns)
    return None


def entry_labels(result: Any) -> tuple[list[Any], list[tuple[Any, ...]]]:
    """The headings of a result's labels, and those of each entry in NumPy's order."""
    shape = list(np.shape(result.estimate if hasattr(result, "estimate") else result.statistic))
    headings: list[Any] = []
    axes: list[list[tuple[Any, ...]]] = []
    if getattr(result, "groups", None) is not None:
        headings += result._by
        axes.append([one if len(result._by) > 1 else (one,) for one in result.groups])
    if result.names is not None:
        headings.append("statistic" if "name" in headings else "name")
        axes.append([(name,) for name in result.names])
    unnamed = shape[len(axes) : len(shape) - (result.columns is not None)]
    if unnamed or not (axes or result.columns):
        headings.append("entry" if result.names is not None or "name" in headings else "name")
        axes.append([(name,) for name in indexed("statistic", tuple(unnamed))])
    if result.columns is not None:
        headings.append("column")
        axes.append([(column,) for column in result.columns])
    return headings, [sum(parts, ()) for parts in product(*axes)]


def entry_names(result: Any) -> list[str]:
    return [", ".join(map(label_text, labels)) for labels in entry_labels(result)[1]]


def label_text(label: Any) -> str:
    """A time is written with no more digits than it needs, whatever type holds it."""
    is_time = isinstance(label, np.datetime64 | date) and not getattr(label, "tzinfo", None)
    return str(np.datetime_as_string(np.datetime64(label), "auto") if is_time else label)


def by_name(values: Any, names: list[Any] | None, n_later_axes: int) -> Any:
    """A dict or a Series is put in the order of the statistic's names. Anything else is kept."""
    if not (isinstance(values, Mapping) or (names and _is_series(values))):
        return values
    if not names:
        raise ValueError(
            "`null` has names, but the statistic has none, since it does not return a dict. Pass a "
            "number or an array."
        )
    if set(values.keys()) != set(names):
        raise ValueError(
            f"`null` has the names {list(values.keys())!r:.200}, but the statistic has "
            f"{names!r:.200}. Pass a value for each name, or an array."
        )
    return np.reshape([values[name] for name in names], (-1, *[1] * n_later_axes))
