"""Check a user's `data` and lay it out for resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._validation.arrays import is_numeric, numeric_array, sample_array
from bootmix._validation.limits import require_memory
from bootmix._validation.settings import whole_number
from bootmix.stats._frames import columns_of, rows_of, the_frame

MAX_ROWS = 2**32 - 1  # the kernels draw 32-bit indices


@dataclass(frozen=True)
class Samples:
    """C-contiguous arrays with their rows on the last axis.

    Before it they have one shape of slices, and the statistic reduces each slice. Paired samples
    that do not broadcast keep their own shapes instead, and the statistic gets them whole, with
    their rows along `whole_axis`, or along the only axis of a vector.
    """

    arrays: list[Array]
    paired: bool
    originals: list[Array]  # the same, in the layout and type that the user holds
    whole_axis: int | None = None  # the user's `axis`, which may be negative
    frame: Any = None  # a DataFrame that the statistic gets; the one array then numbers its rows

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker needs no originals.
        return Samples, (self.arrays, self.paired, self.arrays, self.whole_axis, self.frame)

    @property
    def sizes(self) -> list[int]:
        """The rows in each part. Parts are resampled independently; paired samples form one."""
        return [array.shape[-1] for array in (self.arrays[:1] if self.paired else self.arrays)]

    def part_of(self, sample: int) -> int:
        return 0 if self.paired else sample

    def in_part(self, part: int) -> list[Array]:
        return self.arrays if self.paired else [self.arrays[part]]

    def identity(self) -> list[Any]:
        """What must be the same for two runs to have the same data."""
        arrays = self.arrays if self.frame is None else columns_of(self.frame)
        held = [[a.shape, _spelled(a)] if a.dtype.hasobject else a for a in arrays]
        return held if self.whole_axis is None else [*held, self.whole_axis]


def check_frame(data: Any, is_counted: bool) -> Samples:
    frame = the_frame(data)
    samples = frame_samples(frame, np.arange(len(frame)))
    _check_sizes(samples.arrays, True, is_counted)
    return samples


def frame_samples(frame: Any, rows: Array) -> Samples:
    numbers = [np.arange(len(rows))]
    return Samples(numbers, True, numbers, frame=rows_of(frame, rows))


def check_samples(data: Any, axis: Any, paired: Any, is_counted: bool = False) -> Samples:
    axis = whole_number(axis, -np.inf, "`axis` must be an integer.")
    if paired not in (True, False):
        raise ValueError("`paired` must be `True` or `False`.")
    if hasattr(data, "columns") or not hasattr(data, "__len__"):
        raise ValueError(
            f"`data` must be a sequence of samples, such as `(x,)`, not a {type(data).__name__}."
            + " To resample its rows in `bootstrap`, pass `rows=True`." * hasattr(data, "columns")
        )
    if len(data) == 0:
        raise ValueError("`data` must contain at least one sample.")

    arrays = []
    for index, sample in enumerate(data):
        arrays.append(array := sample_array(sample, f"Sample {index} of `data`"))
        if array.ndim == 0:
            raise ValueError(
                f"`data` must be a sequence of samples, but its item {index} is a single "
                f"{'number' if is_numeric(array) else 'label'}. Pass one sample `x` as `(x,)`."
            )
    ndim, whole_axis = max([array.ndim for array in arrays]), None
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    if ndim > 1:
        aligned = [np.moveaxis(a[(None,) * (ndim - a.ndim)], axis, -1) for a in arrays]
        if paired and not _pair_by_slices(aligned) and _share_rows(arrays, axis):
            arrays = [np.moveaxis(a, axis, -1) if a.ndim > 1 else a for a in arrays]
            whole_axis = axis
        else:
            arrays = _broadcast_slices(aligned, [array.shape for array in arrays])
    _check_sizes(arrays, paired, is_counted)
    require_memory(8 * sum([array.size for array in arrays]), "`data`, as float64,")
    return Samples([_contiguous(array) for array in arrays], bool(paired), arrays, whole_axis)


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


def _spelled(labels: Array) -> str:
    """An object with no `repr` of its own counts by its type, since its address varies."""
    items = labels.ravel().tolist()
    default: Any = object.__repr__
    return repr([type(item).__name__ if type(item).__repr__ is default else item for item in items])


def _contiguous(array: Array) -> Array:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.array(array, dtype, order="C", copy=not array.flags.aligned or None)


def _pair_by_slices(aligned: list[Array]) -> bool:
    """Whether they have the same number of rows, and slices that broadcast."""
    *slices, rows = map(set, zip(*(array.shape for array in aligned), strict=True))
    return len(rows) == 1 and all(len(sizes - {1}) <= 1 for sizes in slices)


def _share_rows(arrays: list[Array], axis: int) -> bool:
    """Whether each has the same length along its own `axis`, or along its only one."""
    if not all(a.ndim == 1 or -a.ndim <= axis < a.ndim for a in arrays):
        return False
    return len({a.shape[axis if a.ndim > 1 else 0] for a in arrays}) == 1


def _broadcast_slices(arrays: list[Array], given: list[tuple[int, ...]]) -> list[Array]:
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    except ValueError:
        raise ValueError(
            f"Array shapes are incompatible for broadcasting. They are {given}. To resample the "
            "rows of a matrix X together with a vector y, pass `paired=True`, and give them the "
            "same length along `axis`."
        ) from None
    return [np.broadcast_to(array, shape + array.shape[-1:]) for array in arrays]


def _check_sizes(arrays: list[Array], paired: bool, is_counted: bool) -> None:
    """One row is enough if it has a count, which is checked with the scheme."""
    sizes = [array.shape[-1] for array in arrays]
    for index, array in enumerate(arrays):
        if sizes[index] < 2 - is_counted or array.size == 0:
            found = "is empty" if array.size == 0 else "has one"
            raise ValueError(
                "each sample in `data` must contain two or more observations along `axis`. "
                f"Sample {index} {found}."
            )
    if max(sizes) > MAX_ROWS:
        raise ValueError(
            f"A sample may have up to {MAX_ROWS:,} rows, not {max(sizes):,}. If rows of `data` "
            "repeat, give `bootstrap` each once, with `scheme=Counted(counts)`."
        )
    if paired and len(set(sizes)) > 1:
        raise ValueError(
            "When `paired is True`, all samples must have the same length along `axis`. "
            f"Got {sizes}."
        )
