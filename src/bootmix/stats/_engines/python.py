"""Evaluate any callable on explicit resamples."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Real
from time import perf_counter
from typing import Any, Literal, NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import CachePace, Pace
from bootmix._execution.checkpoints import Checkpoint
from bootmix._execution.jobs import fill
from bootmix._validation.arrays import is_numeric
from bootmix.stats._frames import on_frame
from bootmix.stats._names import Naming, reindexed
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.clustered import ClusterResampler
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.samples import Samples
from bootmix.stats._resampling.stratified import StratifiedResampler

CACHE_BYTES = 2**19
LARGEST_BYTES = 2**28
BYTES_PER_SECOND = 1e10  # roughly, for one thread drawing resamples


class EngineJob(NamedTuple):
    """A job whose units each cost an engine about what a resample does."""

    compute: Callable[[int, int], Array]
    seconds: float
    pace: Callable[[], Pace]


class PythonEngine:
    """Calls the statistic on batches of (slices..., replicate, row), or on whole samples."""

    name: Literal["compiled", "python"] = "python"
    reason: str | None = None

    def __init__(
        self,
        samples: Samples,
        resamplers: list[Resampler],
        statistic: Callable[..., Any],
        vectorized: bool | None,
        batch: int | None = None,
        trusted: bool = False,
        weighted: bool = False,
    ) -> None:
        self.samples, self.resamplers = samples, resamplers
        self.statistic = statistic
        self.vectorized = takes(statistic, "axis") if vectorized is None else vectorized
        self.batch = 1 if ClusterResampler in map(type, resamplers) else batch
        self.weighted, self.naming = weighted, Naming(samples.frame is not None)
        began = perf_counter()
        # Copies, since a statistic may sort or centre its arguments in place.
        arrays = samples.arrays if trusted else [array.copy() for array in samples.arrays]
        counted = [one for one in resamplers if isinstance(one, CountResampler) and not weighted]
        if counted:  # only the compiled form can give the estimate, and it is checked on these
            arrays = self._taken([one.spelled_out(one.miniature()) for one in counted])
        try:
            self.estimate = self.first_value = self.call(arrays, is_first=True)
        except TypeError as error:
            for index in (index for index, array in enumerate(arrays) if not is_numeric(array)):
                raise TypeError(
                    f"Sample {index} of `data` has dtype {arrays[index].dtype}, and must be "
                    f"numeric if `statistic` does arithmetic on it. The call failed with: {error}"
                ) from error
            raise
        self.seconds = perf_counter() - began
        self.dtype = self.estimate.dtype

    @property
    def python(self) -> "PythonEngine":
        """Every engine has a Python one, which calls the user's function."""
        return self

    @property
    def weighting(self) -> list[Any]:
        """The resamplers, where they are known to draw weights."""
        return self.resamplers

    def weights_without(self, part: int, group: int) -> list[Array]:
        return [
            one.weights_without(group) if one.part == part else one.data_weights()
            for one in self.weighting
        ]

    def scipys_estimate(self) -> Array:
        """The estimate to SciPy's last bit, which the layout decides and which decides its ties."""
        if self.samples.paired:
            return self.call([_indexed(a, np.arange(a.shape[-1])) for a in self.samples.originals])
        return self.call([a.copy("K") for a in self.samples.originals])

    def pace(self) -> Pace:
        unit_bytes = sum(array.nbytes for array in self.samples.arrays)
        in_one_call = self.vectorized and self.samples.whole_axis is None
        largest = (LARGEST_BYTES if in_one_call else CACHE_BYTES) // unit_bytes
        largest = max(1, min(largest, self.batch or largest))
        # Outgrow the cache at once if one call costs more than filling it does.
        first = max(CACHE_BYTES, int(self.seconds * BYTES_PER_SECOND)) // unit_bytes
        return CachePace(max(1, min(first, largest)), largest)

    def replicates(self, seed: Seed, start: int, stop: int) -> Array:
        return self.replicates_at(seed, np.arange(start, stop))

    def replicates_at(self, seed: Seed, units: Array) -> Array:
        if self.weighted:
            weights = [resampler.weights(seed, units) for resampler in self.weighting]
            arrays = [self._repeated(array, len(units)) for array in self.samples.arrays]
            return self._call_on_batch(arrays, weights)
        resamples = []
        for resampler in self.resamplers:
            arrays = self.samples.in_part(resampler.part)
            if resampler.is_plain:
                resamples += [
                    self._gathered(array, seed, units, resampler.part) for array in arrays
                ]
            else:
                resamples += resampler.resample(arrays, seed, units)
        return self._call_on_batch(resamples)

    def _gathered(self, array: Array, seed: Seed, units: Array, part: int) -> Array:
        if array.dtype.hasobject:  # the kernel copies bytes, which would not count the references
            return array.take(self.resamplers[part].rows(seed, units), axis=-1)
        threads = thread_count(array.nbytes * len(units) / BYTES_PER_SECOND)
        slices = array.reshape(-1, array.shape[-1])
        if self.vectorized and slices.shape[1] <= min(2 * len(slices), 256):
            # NumPy reduces many short rows fastest when the slices lie side by side.
            records = np.ascontiguousarray(slices.T).view(f"V{len(slices) * array.itemsize}")
            drawn = kernels.gather.resamples(records.reshape(1, -1), seed, units, part, threads)
            drawn = np.moveaxis(drawn[0, ..., None].view(array.dtype), -1, 0)
        else:
            drawn = kernels.gather.resamples(slices, seed, units, part, threads)
        return drawn.reshape(*array.shape[:-1], len(units), -1)

    def checked(self, seed: Seed, start: int, values: Array) -> Array:
        return values

    def on_rows(self, rows: list[Array]) -> Array:
        """The statistic on these rows of each part."""
        return self.call(self._taken(rows))

    def on_batch_of_rows(self, rows: list[Array]) -> Array:
        """As `on_rows`, for rows that are (sample, row)."""
        return self._call_on_batch(self._taken(rows))

    def _taken(self, rows: list[Array]) -> list[Array]:
        arrays = enumerate(self.samples.arrays)
        return [_take(a, rows[self.samples.part_of(i)]) for i, a in arrays]

    def without(self, part: int, group: int) -> Array:
        """The statistic with one of the jackknife's groups left out."""
        if self.weighted:
            arrays = [array.copy() for array in self.samples.arrays]
            return self.call(arrays, self.weights_without(part, group))
        others = partial(_indexed, rows=self.resamplers[part].rows_without(group))
        return self.call(self._changed(part, others, np.ndarray.copy))

    def left_out(
        self, part: int, progress: bool = False, checkpoint: Checkpoint | None = None
    ) -> Iterable[Array]:
        work, count = partial(self._without_each, part), self.resamplers[part].n_groups
        return [self._each(work, count, "jackknife" if progress else None, checkpoint, 1 + part)]

    def replaced(self, resampler: StratifiedResampler, positions: Array) -> Array:
        """The statistic with the row at each position replaced by the first of its stratum."""
        return self._each(partial(self._replacing_each, resampler, positions), len(positions), None)

    def _each(self, work: Callable[[int, int], Array], count: int, *options: Any) -> Array:
        values = np.empty((*self.estimate.shape, count), self.estimate.dtype)
        fill(EngineJob(work, self.seconds, self.pace), values, range(count), *options)
        return values

    def _replacing_each(
        self, resampler: StratifiedResampler, positions: Array, start: int, stop: int
    ) -> Array:
        rows = resampler.rows_with_one_replaced(positions[start:stop])
        take = partial(np.take, indices=rows, axis=-1)
        repeat = partial(self._repeated, times=stop - start)
        return self._call_on_batch(self._changed(resampler.part, take, repeat))

    def _without_each(self, part: int, start: int, stop: int) -> Array:
        if self.weighted or self.resamplers[part].group_of is not None:
            return np.stack([self.without(part, group) for group in range(start, stop)], axis=-1)
        drop = partial(_without_each_row, start=start, stop=stop)
        repeat = partial(self._repeated, times=stop - start)
        return self._call_on_batch(self._changed(part, drop, repeat))

    def _changed(self, part: int, inside: Any, outside: Any) -> list[Array]:
        """The samples, with one function applied to those of this part and another to the rest."""
        arrays = enumerate(self.samples.arrays)
        return [(inside if self.samples.part_of(i) == part else outside)(a) for i, a in arrays]

    def _repeated(self, array: Array, times: int) -> Array:
        view = np.broadcast_to(array[..., None, :], (*array.shape[:-1], times, array.shape[-1]))
        return view if self.vectorized else view.copy()

    def _call_on_batch(self, arrays: list[Array], weights: list[Array] | None = None) -> Array:
        values = self.call(arrays, weights)
        expected = (*self.estimate.shape, arrays[0].shape[-2])
        if values.shape != expected:
            raise ValueError(
                f"`statistic` returned shape {self.estimate.shape} for the data, so a batch of "
                f"{expected[-1]} resamples should give {expected}, not {values.shape}. "
                + (
                    "A vectorized statistic must reduce along `axis`, and put its own axes first."
                    if self.vectorized
                    else "It must return the same shape every time, even if a class is not drawn."
                )
            )
        return values

    def call(
        self, arrays: list[Array], weights: list[Array] | None = None, is_first: bool = False
    ) -> Array:
        """Reduce the last axis. The statistic's own axes come first in the result."""
        statistic, shape, axis = self.statistic, arrays[0].shape[:-1], self.samples.whole_axis
        if self.samples.frame is not None:
            statistic = partial(on_frame, statistic, self.samples.frame)
        if axis is not None:  # of the leading axes, only that of a batch is not the sample's own
            shape = shape[self.samples.arrays[0].ndim - 1 :]
        if self.weighted:  # the weights travel as further arrays
            weights = weights or [resampler.data_weights() for resampler in self.weighting]
            statistic = partial(_with_weights, statistic, len(arrays))
            arrays = arrays + [np.broadcast_to(w, (*shape, w.shape[-1])) for w in weights]
        if axis is not None:
            statistic = partial(statistic, axis=axis) if self.vectorized else statistic
            rows = [_as_given(array if shape else array[..., None, :], axis) for array in arrays]
        elif self.vectorized:
            result = statistic(*arrays, axis=-1)
            if is_first:
                self.naming.learn(result, len(shape))
            return _real_array(self.naming.joined(result, shape, _real_array, reindexed))
        else:
            rows = [array.reshape(-1, array.shape[-1]) for array in arrays]
        results = [statistic(*row) for row in zip(*rows, strict=True)]
        if is_first:
            self.naming.learn(results[0], 0)
        if self.samples.frame is not None:  # a Polars Series without rows has the mean None
            results = [np.nan if result is None and not is_first else result for result in results]
        if self.naming.names:
            results = [self.naming.joined(result, (), _real_array, reindexed) for result in results]
        values = _real_array(results)
        return values.transpose(*range(1, values.ndim), 0).reshape(values.shape[1:] + shape)


def _take(array: Array, rows: Array) -> Array:
    """A long sample is taken in pieces, as `take` would first widen all its row numbers."""
    if rows.ndim > 1 or len(rows) <= CACHE_BYTES or not is_numeric(array):
        return array.take(rows, axis=-1)
    out, step = np.empty((*array.shape[:-1], len(rows)), array.dtype), CACHE_BYTES // 32
    for start in range(0, len(rows), step):
        out[..., start : start + step] = array.take(rows[start : start + step], axis=-1)
    return out


def _indexed(array: Array, rows: Array) -> Array:
    """Indexing gives SciPy's layout, but in NumPy 2.1 it corrupts StringDType's long strings."""
    return array.take(rows, axis=-1) if array.dtype.kind == "T" else array[..., rows]


def _as_given(batch: Array, axis: int) -> Array:
    """Copy (slices..., replicate, row) to a sample for each replicate, with rows along `axis`."""
    return np.moveaxis(batch, (-2, -1), (0, 1 + axis % (batch.ndim - 1))).copy()


def _with_weights(statistic: Any, n_samples: int, *arrays: Array, **options: Any) -> Any:
    weights = arrays[n_samples:]
    return statistic(*arrays[:n_samples], weights=weights if weights[1:] else weights[0], **options)


def takes(statistic: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(statistic).parameters
    except ValueError:  # built-ins such as `max` have no signature
        return False


def takes_weights(statistic: Callable[..., Any], n_samples: int) -> bool:
    """Not if they are a sample, or have a value that the bootstrap's would replace."""
    if not takes(statistic, "weights"):
        return False
    parameters = inspect.signature(statistic).parameters
    weights = parameters["weights"]
    is_sample = weights.kind != weights.KEYWORD_ONLY and "weights" in list(parameters)[:n_samples]
    return not is_sample and (weights.default is None or weights.default is weights.empty)


def _real_array(values: Any) -> Array:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            "`statistic` must return the same shape every time. Return NaN for an entry that is "
            "undefined."
        ) from error
    if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        example = next((item for item in array.flat if not isinstance(item, Real)), array)
        raise TypeError(f"`statistic` must return real numbers, but returned {example!r:.60}.")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def _without_each_row(array: Array, start: int, stop: int) -> Array:
    """(slices..., replicate, row), where replicate i lacks row start + i."""
    out = np.empty((*array.shape[:-1], stop - start, array.shape[-1] - 1), array.dtype)
    rows = array[..., None, :]
    out[..., :start] = rows[..., :start]
    out[..., start:] = rows[..., start + 1 :]
    before_gap = np.tri(stop - start, stop - start - 1, -1, dtype=bool)
    np.copyto(out[..., start : stop - 1], rows[..., start : stop - 1], where=before_gap)
    return out
