"""Turn what users hold into arrays of numbers, or say why it cannot be done."""

from collections.abc import Collection
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from bootmix._core.arrays import Array

TIMES = np.datetime64, np.timedelta64


def numeric_array(values: Any, name: str, allow_complex: bool = False) -> Array:
    """Return `values` as an array of booleans or numbers, copying only if needed."""
    return _as_numbers(_rectangular(values, name), values, name, allow_complex)


def sample_array(values: Any, name: str) -> Array:
    """As `numeric_array`, but text, times and other labels stay as NumPy holds them."""
    array = _rectangular(values, name)
    if array.dtype.kind in "biufcSUTmM" or _holds_labels(array):
        return array
    return _as_numbers(array, values, name, allow_complex=True)


def is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biufc"


def _rectangular(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"{name} is ragged: its rows differ in length. Give every row the same length."
        ) from error
    _refuse_mask(values, name, array.ndim)
    return array


def _holds_labels(array: Array) -> bool:
    """Whether its objects are single values, of which some are neither numbers nor missing."""
    if array.dtype != object or array.ndim == 0:
        return False
    kinds = {kind for kind in set(map(type, array.flat)) if kind.__name__ != "NAType"}
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return False
    return not all(issubclass(kind, Number | np.bool_ | NoneType) for kind in kinds)


def _as_numbers(array: Array, values: Any, name: str, allow_complex: bool) -> Array:
    if array.dtype == object:
        if hasattr(values, "isna"):  # pandas' missing values, as it converts a float column's
            array = np.where(values.isna(), np.nan, array)
        for item in array.flat:
            if isinstance(item, list | tuple | np.ndarray):
                raise ValueError(
                    f"{name} is ragged: its items are sequences, not numbers. Pass a rectangular "
                    "array of numbers."
                )
            if not isinstance(item, Number | np.bool_):
                raise TypeError(f"{name} must be numeric, but holds {item!r:.60}.")
        array = np.array(array.tolist())  # finds the type, unless that is Decimal or Fraction
        array = array.astype(np.float64) if array.dtype == object else array
    if not is_numeric(array):
        raise TypeError(f"{name} must be numeric, but has dtype {array.dtype}.")
    if array.dtype.kind == "c" and not allow_complex:
        raise TypeError(f"{name} must be real, not complex.")
    return array


def finite_array(values: Any, name: str, *shapes: tuple[int, ...]) -> Array:
    """A float64 copy, which has one of the `shapes` if any are given."""
    array = numeric_array(values, name).astype(np.float64, order="C")
    if shapes and array.shape not in shapes:
        allowed = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{name} must have shape {allowed}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity. Remove or replace those values.")
    return array


def refuse_masked_or_nat(
    values: Any, name: str, ndim: int = 1, readers: Collection[Any] = ()
) -> None:
    """Refuse the missing values that NumPy and scikit-learn would turn into numbers in silence.

    They drop a mask, and read NaT as -9.2e18. Lists are searched down to `ndim` - 1. NaT passes if
    the values go to `readers`, estimators that may all have their own way with it.
    """
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return
    _refuse_mask(values, name, ndim)
    if _has_nat(values) and not (readers and all(map(_may_handle_times, readers))):
        raise ValueError(
            f"{name} has a missing date or duration (NaT). Drop those rows, or convert the times "
            "to floats, as dividing durations by a unit does, so that it becomes NaN."
        )


def _may_handle_times(reader: Any) -> bool:
    """A pipeline or a user's own code may. Any other estimator makes a number of every cell."""
    if type(reader).__module__.split(".")[0] not in ("sklearn", "bootmix"):
        return reader is not None
    return any("__" in name for name in reader.get_params())


def _refuse_mask(values: Any, name: str, ndim: int) -> None:
    if _has_masked(values, ndim):
        raise ValueError(
            f"{name} has masked values. Remove them first, for example with `.compressed()`."
        )


def _has_nat(values: Any) -> bool:
    if hasattr(values, "columns") and hasattr(values, "dtypes"):
        columns = zip(values.columns, values.dtypes, strict=True)
        suspects = [name for name, dtype in columns if getattr(dtype, "kind", "O") in "mMO"]
        return any(_has_nat(np.asarray(values[name])) for name in suspects)
    if isinstance(values, list | tuple):
        return _begins_with_times(values) and any(map(_has_nat, values))
    if not hasattr(values, "__array__"):
        return False
    if (array := np.asarray(values)).dtype != object:
        return array.dtype.kind in "mM" and bool(np.isnat(array).any())
    if not any(kind in TIMES or kind.__name__ == "NaTType" for kind in set(map(type, array.flat))):
        return False
    return any(str(item) == "NaT" for item in array.flat)  # NumPy's or pandas'


def _begins_with_times(rows: Any) -> bool:
    """A long list is slow to search, so its first row must show a time."""
    cells = rows[0] if rows and isinstance(rows[0], list | tuple) else rows[:1]
    return any(hasattr(cell, "dtype") and np.asarray(cell).dtype.kind in "mM" for cell in cells)


def _has_masked(values: Any, ndim: int) -> bool:
    if ndim > 1 and isinstance(values, list | tuple):
        return any(_has_masked(row, ndim - 1) for row in values)
    return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)


def check_weights(sample_weight: Any, n_rows: int, shard: bool = False) -> Array | None:
    """One non-negative float64 for each row, or None. Only a `shard` may have no weight."""
    if sample_weight is None:
        return None
    weights = numeric_array(sample_weight, "`sample_weight`")
    if weights.shape not in [(), (n_rows,)]:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    weights = np.require(np.broadcast_to(weights, n_rows), np.float64, ["C", "A"])
    if not (weights.min(initial=0) >= 0 and weights.sum() < np.inf):
        raise ValueError("`sample_weight` must be finite and non-negative.")
    if not (shard or weights.max() > 0):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights
