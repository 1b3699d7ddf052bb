"""Formulas for bare functions such as `np.mean`, which are too common to record at each call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix.stats._correlation import correlation, rescaled
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._reductions.order import (
    OrderStatistics,
    gaps_can_overflow,
    quantile_ranks,
    quantiles_from,
)
from bootmix.stats._reductions.sums import SHARED_RESAMPLE_ROWS, Sums
from bootmix.stats._resampling.base import Resampler
from bootmix.stats._resampling.samples import Samples

BATCH_VALUES = 2**18

# A reduction, and `finish(reduced, n)`, which turns its value on n rows into the statistic. That
# gives NaN for a replicate that it cannot compute accurately.
Steps = tuple[Sums | OrderStatistics, Callable[[Array, int], Array]]


class BuiltinFormula:
    trusted = True

    def __init__(self, samples: Samples, resamplers: list[Resampler], statistic: Any) -> None:
        self.arguments = samples, resamplers, statistic
        arrays = [array.astype(np.float64, copy=False) for array in samples.arrays]
        doubles = Samples(arrays, samples.paired, samples.originals, samples.whole_axis)
        # The function itself gives the estimate, and so checks its own keywords.
        self.python = PythonEngine(doubles, resamplers, statistic, vectorized=True, trusted=True)
        function, options = unwrap(statistic)
        slices = [array.reshape(-1, array.shape[-1]) for array in arrays]
        self.reduction, self.finish = BUILTINS[function].steps(*slices, **options)
        self.seconds = self.reduction.seconds_per_unit
        self.least_batch = self.reduction.least_batch
        self.largest_batch = BATCH_VALUES // self.reduction.n_values
        # NumPy keeps float32, unless `q` is an array of float64.
        single = {array.dtype.type for array in samples.arrays} == {np.float32}
        single = single and type(options.get("q", 0)) in (int, float, np.float32)
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if single else np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        return BuiltinFormula, self.arguments

    @np.errstate(all="ignore")
    def resampled(self, seed: Seed, start: int, stop: int) -> tuple[Array, Array | None]:
        n, threads = self.reduction.n_rows, thread_count(self.seconds * (stop - start))
        values = self._values(self.reduction.resampled(seed, start, stop, threads), n)
        if n <= SHARED_RESAMPLE_ROWS and np.count_nonzero(np.isnan(values)):
            return values, np.isnan(values) & ~np.isnan(self.python.estimate)[..., None]
        return values, None

    def in_python(self, seed: Seed, units: Array) -> Array:
        return self.python.replicates_at(seed, units)

    def confirms(self, seed: Seed, start: int, values: Array) -> bool:
        return True

    def left_out(self, part: int) -> Iterator[tuple[Array, Array | None]]:
        n = self.reduction.n_rows
        for reduced in self.reduction.left_out():
            # Of two rows one remains, which lies wholly on one side of the centre.
            yield self._values(reduced, n - 1), np.ones(2, bool) if n == 2 else None

    def _values(self, reduced: Array, n: int) -> Array:
        return self.finish(reduced, n).reshape(*self.python.estimate.shape, -1)


def _factors(n_slices: int, *terms: tuple[int, ...]) -> Array:
    """Each term, given by its samples, for every slice. Columns run by sample, then slice."""
    factors = np.full((len(terms), n_slices, max(map(len, terms))), -1)
    for index, term in enumerate(terms):
        factors[index, :, : len(term)] = np.add.outer(range(n_slices), np.multiply(term, n_slices))
    return factors.reshape(-1, factors.shape[-1])


def _scatter(total: Array, squares: Array, n: int) -> Array:
    """The sum of squares about the mean, or NaN where the subtraction loses four digits.

    That takes a resample that misses one whole side of the centre, as one of many rows never does.
    """
    scatter = squares - total * (total / n)
    if n > SHARED_RESAMPLE_ROWS:
        return np.maximum(scatter, 0)
    return np.where(scatter >= 1e-4 * squares, scatter, np.nan)


def _sum(x: Array) -> Steps:
    sums = Sums(x, np.arange(len(x))[:, None])
    # A small resample may hold only values far smaller than the centre, which would swamp them.
    small = sums.n_rows <= SHARED_RESAMPLE_ROWS
    if not (kernels.summaries.drop_large_centres(x, sums.centres) if small else sums.centres.any()):
        return sums, lambda total, n: total
    return sums, lambda total, n: total + n * sums.centres[:, None]


def _mean(x: Array) -> Steps:
    sums, total = _sum(x)
    return sums, lambda reduced, n: np.divide(found := total(reduced, n), n, out=found)


def _var(x: Array, ddof: float = 0, correction: float = 0) -> Steps:
    def finish(sums: Array, n: int) -> Array:
        total, squares = sums.reshape(2, len(x), -1)
        return _scatter(total, squares, n) / max(n - ddof - correction, 0)

    return Sums(x, _factors(len(x), (0,), (0, 0))), finish


def _std(x: Array, **options: float) -> Steps:
    sums, variance = _var(x, **options)
    return sums, lambda reduced, n: np.sqrt(variance(reduced, n))


def _correlation(x: Array, y: Array) -> Steps:
    def finish(sums: Array, n: int) -> Array:
        sx, sy, sxx, syy, sxy = sums.reshape(5, len(x), -1)
        spread = np.sqrt(_scatter(sx, sxx, n)) * np.sqrt(_scatter(sy, syy, n))
        return np.clip((sxy - sx * (sy / n)) / spread, -1, 1)

    columns = np.concatenate([rescaled(x), rescaled(y)])
    return Sums(columns, _factors(len(x), (0,), (1,), (0, 0), (1, 1), (0, 1))), finish


def _median(x: Array) -> Steps:
    middle = OrderStatistics(x, lambda n: np.arange((n - 1) // 2, n // 2 + 1))
    return middle, lambda values, n: values.mean(axis=0)


def _quantile(x: Array, q: Any) -> Steps:
    levels = np.ravel(q).astype(np.float64)
    neighbours = OrderStatistics(x, partial(quantile_ranks, levels))
    return neighbours, lambda values, n: quantiles_from(values, levels, n, as_numpy=True)


class Builtin(NamedTuple):
    steps: Callable[..., Steps]  # from the samples, as (slice, row), and the keywords
    keywords: tuple[str, ...] = ()
    n_samples: int = 1


BUILTINS: dict[Any, Builtin] = {
    np.mean: Builtin(_mean),
    np.sum: Builtin(_sum),
    np.var: Builtin(_var, ("ddof", "correction")),
    np.std: Builtin(_std, ("ddof", "correction")),
    np.median: Builtin(_median),
    np.quantile: Builtin(_quantile, ("q",)),
    np.percentile: Builtin(lambda x, q: _quantile(x, np.true_divide(q, 100)), ("q",)),
    correlation: Builtin(_correlation, n_samples=2),
}


def unwrap(statistic: Any) -> tuple[Any, dict[str, Any]]:
    """The function inside a `functools.partial`, and the keywords that change its result."""
    if type(statistic) is not partial or statistic.args:
        return statistic, {}
    options = dict(statistic.keywords)
    options.pop("axis", None)  # every call passes its own
    if options.get("method") == "linear":
        del options["method"]
    return statistic.func, options


def is_builtin(statistic: Any, n_samples: int) -> bool:
    function, options = unwrap(statistic)
    if id(function) not in map(id, BUILTINS):  # a user's callable need not hash
        return False
    _, keywords, wanted = BUILTINS[function]
    if n_samples != wanted:
        raise TypeError(
            f"`{function.__name__}` takes {wanted} sample{'s' * (wanted > 1)}, but `data` holds "
            f"{n_samples}. Pass one sample `x` as `(x,)`."
        )
    return not options or all(name in keywords and np.size(v) for name, v in options.items())


def can_wrap_round(function: Any, sample: Array) -> bool:
    """Whether NumPy's own result on some resample could overflow the sample's integer type."""
    if function is np.sum and sample.dtype.kind in "iu":
        largest = max(int(sample.max()), -int(sample.min()))
        return largest * sample.shape[-1] > np.iinfo(f"{sample.dtype.kind}8").max
    return function in (np.quantile, np.percentile) and gaps_can_overflow(sample)
