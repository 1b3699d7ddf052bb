"""Keep data of any size within floating point's range, by exact changes of its units."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart

# Between the reciprocal of this and itself, squares and the squares of ratios are safe.
LARGE = 2.0**200
# X'X squares the condition number. Up to this it costs two digits more than QR would.
CONDITION_LIMIT = 1e4
# With a penalty the data's own conditioning matters less; this keeps nine digits.
PENALISED_LIMIT = 1e7


class RangeError(ValueError):
    """Finite data, on which the arithmetic overflows or underflows."""


def raise_out_of_range(what: str) -> NoReturn:
    raise RangeError(
        f"On the scale of this data, {what} would overflow or underflow. Scale X, y and any "
        "`sample_weight` to be nearer to 1."
    )


@dataclass(frozen=True)
class Units(StoredPart, kind="units"):
    """The columns of X were divided by 2 ** `x`, and those of y by 2 ** `y`."""

    _stored = "x y"

    x: Any = 0
    y: Any = 0

    def of_coef(self, coef: Array) -> Array:
        """Coefficients or their errors, as (feature, target), in the user's units."""
        return np.ldexp(coef, self.y - np.reshape(self.x, (-1, 1)))


def divided(values: Array, exponents: Any) -> Array:
    """`values` / 2 ** `exponents`, with no copy if they are all zero."""
    return np.ldexp(values, -exponents, dtype=np.float64) if np.any(exponents) else values


def exponent(values: Any) -> Any:
    return np.frexp(values)[1]


def is_extreme(sizes: Array, data: Array) -> bool:
    """Whether a column of `data` needs other units. Its size in `sizes` may have underflowed."""
    return bool((sizes > LARGE).any() or data[:, sizes < 1 / LARGE].any())


def column_exponents(data: Array, name: str) -> Array:
    """Units that bring the columns near 1.

    Columns of similar size share a unit, which keeps their coefficients those of least norm.
    """
    largest = np.maximum(data.max(axis=0), -data.min(axis=0)).astype(np.float64)
    for j in np.flatnonzero(largest > 1e150):
        sizes = np.abs(data[:, j])
        if largest[j] / 1e150 > np.quantile(sizes[sizes > 0], 0.5, method="lower"):
            raise RangeError(
                f"Column {j} of {name} holds {largest[j]:.3g}, so far beyond its other values that "
                "no scale suits the squares of both. Scale or drop such rows."
            )
    own = exponent(largest)
    common = np.sort(own[largest > 0])[np.count_nonzero(largest) // 2] if largest.any() else 0
    return np.where(largest > 0, own - np.clip(own - common, -60, 60), common)


def row_norms(rows: Array) -> Array:
    """The length of each row, even where its square is out of range."""
    with np.errstate(over="ignore", under="ignore"):
        norms = np.sqrt(np.square(rows).sum(axis=1))
    if (again := (norms < 1e-140) | (norms > 1e140)).any():
        unit = exponent(np.abs(rows[again]).max(axis=1, initial=0))
        norms[again] = np.ldexp(np.linalg.norm(np.ldexp(rows[again], -unit[:, None]), axis=1), unit)
    return norms


def storage_type(dtype: np.dtype[Any], *results: Any) -> np.dtype[Any]:
    """`dtype`, or float64 if the results would overflow or underflow in it."""
    if dtype != np.float32:
        return dtype
    sizes, limits = np.abs(np.concatenate(results, axis=None)), np.finfo(dtype)
    if sizes.min() > 1e-37 and sizes.max() < 1e38:
        return dtype
    lost = (sizes > 0) & (sizes < limits.tiny) | (sizes > limits.max) & (sizes < np.inf)
    return np.dtype(np.float64) if lost.any() else dtype
