"""Turn what users hold into arrays of numbers, or say why it cannot be done."""

import os
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def numeric_array(values: Any, name: str) -> Array:
    """Return `values` as an array of booleans or numbers, copying only if needed."""
    nested = isinstance(values, list | tuple) and values and isinstance(values[0], np.ndarray)
    if any(map(np.ma.is_masked, values if nested else [values])):
        raise ValueError(
            f"{name} has masked values. Remove them first, for example with `.compressed()`."
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length.") from error
    if array.dtype == object:
        for item in array.flat:
            if isinstance(item, list | tuple | np.ndarray):
                raise ValueError(f"{name} is ragged: its items are sequences, not numbers.")
            if not isinstance(item, Number | np.bool_):
                raise TypeError(f"{name} must be numeric, but holds {item!r:.60}.")
        return array.astype(np.float64)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must be numeric, but has dtype {array.dtype}.")
    return array


def require_memory(n_bytes: int, cause: str) -> None:
    """Refuse at once a result that this machine could never hold."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if n_bytes > installed:
        raise ValueError(
            f"{cause} needs {n_bytes / 2**30:.3g} GiB of memory, "
            f"and this machine has {installed / 2**30:.3g} GiB."
        )
