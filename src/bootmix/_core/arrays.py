"""The type of an array, and small NumPy routines that several families use."""

import math
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Precision(NamedTuple):
    eps: float
    least_squarable: float  # the square of anything smaller underflows


@cache
def precision(dtype: np.dtype[Any]) -> Precision:
    limits = np.finfo(dtype)
    return Precision(float(limits.eps), math.sqrt(limits.tiny))


def power_of_two_near(sizes: Array) -> Array:
    """Units that keep squares of such sizes in range. Dividing by one changes no digit."""
    return np.ldexp(1.0, np.clip(np.frexp(sizes)[1], -1000, 1000))


def standard_deviation(values: Array, axis: int) -> Array:
    """As `values.std(axis)`, even where the squares would underflow or overflow."""
    unit = power_of_two_near(np.abs(values).max(axis=axis, keepdims=True))
    return (values / unit).std(axis=axis) * unit.squeeze(axis)


def spread(columns: Array, centred: bool = True) -> Array:
    """Each column's standard deviation, or else its root mean square; 1 where that is zero."""
    if centred:
        sizes = standard_deviation(np.subtract(columns, columns[0], dtype=float), axis=0)
    else:
        unit = power_of_two_near(np.abs(columns, dtype=float).max(axis=0))
        sizes = np.sqrt(np.square(columns / unit).mean(axis=0)) * unit
    return np.where(sizes > 0, sizes, 1)


def scattered(n: int, count: int) -> Array:
    """A row from each of `count` stretches of n, at places that no period in the data can match."""
    stretches = np.arange(min(n, count))
    offsets = np.sqrt((stretches + 2) * 1e6 * np.pi) % 1
    return ((stretches + offsets) * (n / len(stretches))).astype(np.int64)
