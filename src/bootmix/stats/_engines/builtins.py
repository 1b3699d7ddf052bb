"""The statistics that run compiled, each as a reduction and a final NumPy step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix.stats._correlation import correlation, rescaled
from bootmix.stats._engines.ranked import gaps_can_overflow
from bootmix.stats._engines.reductions import SHARED_RESAMPLE_ROWS, OrderStatistics, Reduction, Sums


@dataclass(frozen=True)
class Formula:
    """`finish(reduced, n)` turns the reduction of n rows into the statistic.

    It gives NaN for a replicate that it cannot compute accurately.
    """

    reduction: Reduction
    finish: Callable[[Array, int], Array]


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


def _sum(x: Array) -> Formula:
    sums = Sums(x, np.arange(len(x))[:, None])
    if sums.n_rows <= SHARED_RESAMPLE_ROWS:
        # A small resample may hold only values far smaller than the centre, which would swamp them.
        sums.centres *= 2 * np.minimum.reduce(np.abs(x), axis=1) >= np.abs(sums.centres)
    if not np.count_nonzero(sums.centres):
        return Formula(sums, lambda total, n: total)
    return Formula(sums, lambda total, n: total + n * sums.centres[:, None])


def _mean(x: Array) -> Formula:
    total = _sum(x)
    return Formula(total.reduction, lambda reduced, n: total.finish(reduced, n) / n)


def _var(x: Array, ddof: float = 0, correction: float = 0) -> Formula:
    def finish(sums: Array, n: int) -> Array:
        total, squares = sums.reshape(2, len(x), -1)
        return _scatter(total, squares, n) / max(n - ddof - correction, 0)

    return Formula(Sums(x, _factors(len(x), (0,), (0, 0))), finish)


def _std(x: Array, **options: float) -> Formula:
    variance = _var(x, **options)
    return Formula(variance.reduction, lambda sums, n: np.sqrt(variance.finish(sums, n)))


def _correlation(x: Array, y: Array) -> Formula:
    def finish(sums: Array, n: int) -> Array:
        sx, sy, sxx, syy, sxy = sums.reshape(5, len(x), -1)
        spread = np.sqrt(_scatter(sx, sxx, n)) * np.sqrt(_scatter(sy, syy, n))
        return np.clip((sxy - sx * (sy / n)) / spread, -1, 1)

    columns = np.concatenate([rescaled(x), rescaled(y)])
    return Formula(Sums(columns, _factors(len(x), (0,), (1,), (0, 0), (1, 1), (0, 1))), finish)


def _median(x: Array) -> Formula:
    middle = OrderStatistics(x, lambda n: np.arange((n - 1) // 2, n // 2 + 1))
    return Formula(middle, lambda values, n: values.mean(axis=0))


def _quantile(x: Array, q: Any) -> Formula:
    levels = np.ravel(q).astype(np.float64)

    def ranks(n: int) -> Array:
        below = ((n - 1) * levels).astype(np.int64)
        return np.concatenate([below, np.minimum(below + 1, n - 1)])

    def finish(values: Array, n: int) -> Array:
        low, high = values[: len(levels)], values[len(levels) :]
        weight = ((n - 1) * levels % 1)[:, None, None]
        gap = high - low  # step from the nearer end, as NumPy does, to get the same bits
        return np.where(weight < 0.5, low + gap * weight, high - gap * (1 - weight))

    return Formula(OrderStatistics(x, ranks), finish)


def _percentile(x: Array, q: Any) -> Formula:
    return _quantile(x, np.true_divide(q, 100))


# (function, number of samples, its formula, the keywords that the formula takes)
_KNOWN: list[tuple[Any, int, Callable[..., Formula], set[str]]] = [
    (np.mean, 1, _mean, set()),
    (np.sum, 1, _sum, set()),
    (np.var, 1, _var, {"ddof", "correction"}),
    (np.std, 1, _std, {"ddof", "correction"}),
    (np.median, 1, _median, set()),
    (np.quantile, 1, _quantile, {"q"}),
    (np.percentile, 1, _percentile, {"q"}),
    (correlation, 2, _correlation, set()),
]


def unwrap(statistic: Any) -> tuple[Any, dict[str, Any]]:
    """The function inside a `functools.partial`, and the keywords that change its result."""
    if type(statistic) is not partial or statistic.args:
        return statistic, {}
    options = dict(statistic.keywords)
    options.pop("axis", None)  # every call passes its own
    if options.get("method") == "linear":
        del options["method"]
    return statistic.func, options


def check_sample_count(statistic: Any, n_samples: int) -> None:
    function = unwrap(statistic)[0]
    for known, arity, _, _ in _KNOWN:
        if function is known and n_samples != arity:
            raise TypeError(
                f"`{known.__name__}` takes {arity} sample{'s' * (arity > 1)}, but `data` holds "
                f"{n_samples}. Pass one sample `x` as `(x,)`."
            )


def can_wrap_round(function: Any, sample: Array) -> bool:
    """Whether NumPy's own result on some resample could overflow the sample's integer type."""
    if function is np.sum and sample.dtype.kind in "iu":
        largest = max(int(sample.max()), -int(sample.min()))
        return largest * sample.shape[-1] > np.iinfo(f"{sample.dtype.kind}8").max
    return function in (np.quantile, np.percentile) and gaps_can_overflow(sample)


def formula_for(statistic: Any) -> Callable[..., Formula] | None:
    """A function from (slice, row) arrays to the statistic's formula, if it has one."""
    function, options = unwrap(statistic)
    for known, _, build, keywords in _KNOWN:
        plain = options.keys() <= keywords and all(np.size(value) for value in options.values())
        if function is known and plain:
            return partial(build, **options)
    return None
