"""Number the labels of strata or clusters."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array


def label_array(labels: Any) -> Array:
    """A list's labels stay as they are, where NumPy would turn 1 and "1" into the same text."""
    return np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)


def number_labels(labels: Any, name: str, n: int, allow_missing: bool = False) -> Array:
    """From 0 in order of appearance, so that the labels' type has no effect on the draws.

    With `allow_missing`, each row that has no label gets a number of its own.
    """
    values = label_array(labels)
    if isinstance(labels, str):
        raise ValueError(
            f"{name} must have one label for each of {n} rows. Pass the column itself, and not its "
            f"name {labels!r:.60}."
        )
    if values.shape != (n,):
        raise ValueError(f"{name} must have one label for each of {n} rows, not {values.shape}.")
    if values.dtype.kind in "biuf":
        distinct, first, numbered = np.unique(values, return_index=True, return_inverse=True)
        numbered, missing = first.argsort().argsort()[numbered], np.isnan(distinct).any()
    else:
        numbers: dict[Any, int] = {}
        numbered = np.array([numbers.setdefault(label, len(numbers)) for label in values.tolist()])
        missing = any(map(_is_missing, numbers))
    if missing or np.ma.is_masked(labels):
        if not allow_missing:
            raise ValueError(f"{name} has missing labels. Drop those rows, or give them a label.")
        alone = np.array([_is_missing(label) for label in values.tolist()]) | np.ma.getmask(labels)
        return number_labels(np.where(alone, n + np.arange(n), numbered), name, n)
    return numbered


def _is_missing(label: Any) -> bool:
    """Only a missing label (NaN, NaT, pandas' NA) is not plainly equal to itself."""
    return label is None or str(label == label) != "True"
