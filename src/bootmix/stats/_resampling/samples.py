"""Check a user's `data` and lay it out for resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import numeric_array
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number

MAX_ROWS = 2**32 - 1  # the kernels draw 32-bit indices


@dataclass(frozen=True)
class Samples:
    """C-contiguous arrays with their rows on the last axis and one shape of slices before it."""

    arrays: list[Array]
    paired: bool
    originals: list[Array]  # the same, in the layout and type that the user holds

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self.arrays, self.paired, self.arrays)  # a worker needs no originals

    @property
    def sizes(self) -> list[int]:
        """The rows in each part. Parts are resampled independently; paired samples form one."""
        return [array.shape[-1] for array in (self.arrays[:1] if self.paired else self.arrays)]

    def part_of(self, sample: int) -> int:
        return 0 if self.paired else sample

    def in_part(self, part: int) -> list[Array]:
        return self.arrays if self.paired else [self.arrays[part]]


def check_samples(data: Any, axis: Any, paired: Any) -> Samples:
    axis = whole_number(axis, -np.inf, "`axis` must be an integer.")
    if paired not in (True, False):
        raise ValueError("`paired` must be `True` or `False`.")
    if hasattr(data, "columns") or not hasattr(data, "__len__"):
        raise ValueError(
            f"`data` must be a sequence of samples, such as `(x,)`, not a {type(data).__name__}."
        )
    if len(data) == 0:
        raise ValueError("`data` must contain at least one sample.")

    arrays = []
    for index, sample in enumerate(data):
        arrays.append(numeric_array(sample, f"Sample {index} of `data`", allow_complex=True))
        if arrays[-1].ndim == 0:
            raise ValueError(
                "`data` must be a sequence of samples, but holds a single number. "
                "Pass one sample `x` as `(x,)`."
            )
    ndim = max(array.ndim for array in arrays)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    if ndim > 1:
        arrays = [np.moveaxis(a[(None,) * (ndim - a.ndim)], axis, -1) for a in arrays]
        arrays = _broadcast_slices(arrays)
    _check_sizes(arrays, paired)
    require_memory(sum(8 * array.size for array in arrays), "`data`, as float64,")
    clean = [
        np.array(a, a.dtype.newbyteorder("="), order="C", copy=not a.flags.aligned or None)
        for a in arrays
    ]
    return Samples(clean, bool(paired), arrays)


def aligned_pair(axis: int, **pair: Any) -> list[Array]:
    """The two named arguments of a statistic, with their rows on the last axis."""
    arrays = [numeric_array(values, f"`{name}`") for name, values in pair.items()]
    ndim = max(array.ndim for array in arrays)
    x, y = (np.moveaxis(a[(None,) * (ndim - a.ndim)], axis, -1) for a in arrays)
    if x.shape[-1] != y.shape[-1] or x.shape[-1] == 0:
        raise ValueError(
            f"`{'` and `'.join(pair)}` must be non-empty and of the same length along `axis`, "
            f"not {x.shape[-1]} and {y.shape[-1]}."
        )
    return [x, y]


def _broadcast_slices(arrays: list[Array]) -> list[Array]:
    shapes = [array.shape[:-1] for array in arrays]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"Array shapes are incompatible for broadcasting. Apart from `axis` they are {shapes}. "
            "To resample the rows of a matrix X together with a vector y, pass `(np.arange(n),)` "
            "and index both inside the statistic, or use `bootstrap_regression`."
        ) from None
    return [np.broadcast_to(array, shape + array.shape[-1:]) for array in arrays]


def _check_sizes(arrays: list[Array], paired: bool) -> None:
    sizes = [array.shape[-1] for array in arrays]
    for index, array in enumerate(arrays):
        if sizes[index] < 2 or array.size == 0:
            found = "is empty" if array.size == 0 else "has one"
            raise ValueError(
                "each sample in `data` must contain two or more observations along `axis`. "
                f"Sample {index} {found}."
            )
    if max(sizes) > MAX_ROWS:
        raise ValueError(f"A sample may have up to {MAX_ROWS:,} rows, not {max(sizes):,}.")
    if paired and len(set(sizes)) > 1:
        raise ValueError(
            "When `paired is True`, all samples must have the same length along `axis`. "
            f"Got {sizes}."
        )
