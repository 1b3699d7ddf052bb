"""Turn what users hold into arrays of numbers, or say why it cannot be done."""

import os
import resource
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def numeric_array(values: Any, name: str, allow_complex: bool = False) -> Array:
    """Return `values` as an array of booleans or numbers, copying only if needed."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged: its rows differ in length.") from error
    refuse_masked(values, name, array.ndim)
    if array.dtype == object:
        if hasattr(values, "isna"):  # pandas' missing values, as it converts a float column's
            array = np.where(values.isna(), np.nan, array)
        for item in array.flat:
            if isinstance(item, list | tuple | np.ndarray):
                raise ValueError(f"{name} is ragged: its items are sequences, not numbers.")
            if not isinstance(item, Number | np.bool_):
                raise TypeError(f"{name} must be numeric, but holds {item!r:.60}.")
        array = np.array(array.tolist())  # finds the type, unless that is Decimal or Fraction
        array = array.astype(np.float64) if array.dtype == object else array
    if array.dtype.kind not in "biufc":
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
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def spread(columns: Array, centred: bool = True) -> Array:
    """Each column's standard deviation, or else its root mean square; 1 where that is zero."""
    if centred:
        sizes = np.subtract(columns, columns[0], dtype=float).std(axis=0)
    else:
        sizes = np.sqrt(np.square(columns, dtype=float).mean(axis=0))
    return np.where(sizes > 0, sizes, 1)


def refuse_masked(values: Any, name: str, ndim: int = 1) -> None:
    """NumPy and scikit-learn drop a mask in silence. Lists are searched down to `ndim` - 1."""
    if _has_masked(values, ndim):
        raise ValueError(
            f"{name} has masked values. Remove them first, for example with `.compressed()`."
        )


def _has_masked(values: Any, ndim: int) -> bool:
    if ndim > 1 and isinstance(values, list | tuple):
        return any(_has_masked(row, ndim - 1) for row in values)
    return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)


def require_memory(n_bytes: int, cause: str) -> None:
    """Refuse at once a result that this process could never hold."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]  # `ulimit -v`, or -1
    if n_bytes > (most := allowed if 0 < allowed < installed else installed):
        raise ValueError(
            f"{cause} needs {n_bytes / 2**30:.3g} GiB of memory, "
            f"and this process can have {most / 2**30:.3g} GiB."
        )


def whole_number(value: Any, least: float, message: str) -> int:
    """Return `value` as an int if it is one, as 1e4 is; otherwise raise with `message`."""
    try:
        if value == int(value) and value >= least:
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{message} Got {value!r}.")


def check_confidence_level(value: Any) -> float:
    try:
        level = float(value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`confidence_level` must be a number: {error}") from None
    if not 0 < level < 1:
        raise ValueError(f"`confidence_level` must be between 0 and 1, such as 0.95, not {level}.")
    return level


def scattered(n: int, count: int) -> Array:
    """A row from each of `count` stretches of n, at places that no period in the data can match."""
    stretches = np.arange(min(n, count))
    return ((stretches + np.sqrt((stretches + 2) * 1e6 * np.pi) % 1) * (n / len(stretches))).astype(
        np.int64
    )
