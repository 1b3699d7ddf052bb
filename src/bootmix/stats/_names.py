"""The names of a statistic's entries, and the labels of the rows of a result's table."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from bootmix._core.results import indexed


class Naming:
    """Joins the values of a statistic's dict along one axis, in the order of the first call."""

    def __init__(self) -> None:
        self.keys: list[Any] | None = None
        self.names: list[Any] | None = None  # one for each entry along that axis

    def learn(self, result: Any, n_batch_axes: int) -> None:
        """From the statistic's value on the data. A pandas Series lends its index."""
        if isinstance(result, np.generic | np.ndarray):
            return
        if isinstance(result, Mapping):
            if not result:
                raise ValueError("`statistic` returned an empty dict.")
            self.keys, self.names = list(result), []
            for key, value in result.items():
                own = np.shape(value)[: np.ndim(value) - n_batch_axes]
                if _is_series(value) and own:
                    self.names += [f"{key}[{label}]" for label in value.index]
                else:
                    self.names += indexed(key, own) if own else [key]
        elif _is_series(result) and not n_batch_axes:
            self.names = list(result.index)

    def joined(self, result: Any, batch: tuple[int, ...], as_array: Callable[[Any], Any]) -> Any:
        """`batch` is the shape that a vectorized statistic's values end with."""
        if self.keys is None:
            return result
        if not isinstance(result, Mapping) or result.keys() != set(self.keys):
            found = list(result) if isinstance(result, Mapping) else type(result).__name__
            raise ValueError(
                f"`statistic` must return a dict with the same keys every time. On the data they "
                f"were {self.keys!r:.200}, but on a resample it returned {found!r:.200}."
            )
        values = [as_array(result[key]) for key in self.keys]
        for key, value in zip(self.keys, values, strict=True):
            if value.shape[value.ndim - len(batch) :] != batch:
                raise ValueError(
                    f"`statistic` takes `axis`, so its value for {key!r} must reduce along that "
                    f"axis and end with the shape {batch}, but has the shape {value.shape}."
                )
        return np.concatenate([value.reshape(-1, *batch) for value in values])


def _is_series(value: Any) -> bool:
    return hasattr(value, "iloc") and value.ndim == 1


def column_names(data: Any, slices: tuple[int, ...], axis: int) -> list[Any] | None:
    """Those of the first DataFrame among the samples, if the statistic reduces each column."""
    if len(slices) == 1 and axis in (0, -2):
        for sample in data:
            if hasattr(sample, "columns") and len(sample.columns) == slices[0]:
                return list(sample.columns)
    return None


def entry_labels(result: Any) -> tuple[list[Any], list[tuple[Any, ...]]]:
    """The headings of a `BootstrapResult`'s labels, and those of each entry in NumPy's order."""
    shape, headings, axes = list(result.bootstrap_distribution.shape[:-1]), [], []
    if result.groups is not None:
        headings += result._by
        axes.append([one if len(result._by) > 1 else (one,) for one in result.groups])
    if result.names is not None:
        headings.append("name")
        axes.append([(name,) for name in result.names])
    unnamed = shape[len(axes) : len(shape) - (result.columns is not None)]
    if unnamed or not (axes or result.columns):
        headings.append("entry" if result.names is not None else "name")
        axes.append([(name,) for name in indexed("statistic", tuple(unnamed))])
    if result.columns is not None:
        headings.append("column")
        axes.append([(column,) for column in result.columns])
    return headings, [sum(parts, ()) for parts in product(*axes)]


def entry_names(result: Any) -> list[str]:
    return [", ".join(map(str, labels)) for labels in entry_labels(result)[1]]
