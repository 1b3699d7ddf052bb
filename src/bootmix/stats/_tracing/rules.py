"""What each function that the tracer knows means, in terms of sums and sorted columns."""

from collections.abc import Callable
from functools import partial, wraps
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from bootmix._core.arrays import Array
from bootmix.stats._reductions.joint import Reduced
from bootmix.stats._reductions.order import gaps_can_overflow
from bootmix.stats._reductions.ranked import AUC, Quantile, RankReduction, TrimmedMean
from bootmix.stats._tracing.tracer import RULES, Column, StandIn, Value, typed

MEDIAN = np.array(0.5)  # which NumPy finds by a mean of floats, not by a gap between integers


def _of_a_column(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Each rule takes `axis` where its original does. An option that it lacks is a TypeError."""

    @wraps(rule)
    def checked(*args: Any, **options: Any) -> Any:
        if not args:  # SciPy calls its first argument `a`
            args = tuple(options.pop(name) for name in ("a", "x", "y_true") if name in options)
        if not (args and isinstance(args[0], Column)):
            raise TypeError(f"{rule.__name__.strip('_')} of something that is not a sample")
        return rule(*args, **options)

    return checked


def _check(x: Column, axis: Any, *others: Any) -> None:
    if axis not in (None, 0, -1):
        x.tape.refuse(f"it reduces along axis {axis}")
    if not all(isinstance(other, Column) and other.part == x.part for other in others):
        x.tape.refuse("it combines a sample with something that is not paired with it")


@_of_a_column
def _sum(x: Column, axis: Any = None, dtype: Any = None) -> Value:
    _check(x, axis)
    if np.dtype(dtype) != np.float64:
        x.tape.refuse(f"it sums in {np.dtype(dtype)}")
    # A centre would swamp a resample of far smaller values, and spoil a sum that is exactly 0.
    near = x.low >= x.centre / 2 if x.centre > 0 else x.high <= x.centre / 2
    centre = x.centre if near else 0.0
    term = x.reductions.term((x.numbers, centre))
    return x.reduction(lambda r: r.sums[term] + centre * r.count if centre else r.sums[term])


def _mean(x: Column, axis: Any = None, dtype: Any = None) -> Any:
    return _sum(x, axis, dtype) / x.size


def _average(x: Column, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(x, axis)
    return _sum(np.multiply(x.astype(float), weights), axis) / _sum(weights)


def _moment(x: Column, order: int) -> Value:
    """The mean of the `order`-th power of the deviations from the resample's own mean."""
    terms = [x.reductions.term(*[(x.numbers, x.centre)] * power) for power in range(1, order + 1)]

    def formula(r: Reduced) -> Any:
        raw = [1, *(r.sums[term] / r.count for term in terms)]
        variance = raw[2] - raw[1] ** 2
        r.doubtful = r.doubtful | (variance < 1e-4 ** (2 / order) * raw[2])  # four digits are lost
        if order == 2:
            return np.maximum(variance, 0)
        return sum(comb(order, k) * raw[k] * (-raw[1]) ** (order - k) for k in range(order + 1))

    return x.reduction(formula)


@_of_a_column
def _var(x: Column, axis: Any = None, *, ddof: float = 0, correction: float = 0) -> Any:
    _check(x, axis)
    return _moment(x, 2) * (x.size / np.maximum(x.size - (ddof + correction), 0))


def _std(x: Column, axis: Any = None, **options: float) -> Any:
    return np.sqrt(_var(x, axis, **options))


def _covariance(x: Column, y: Column) -> Value:
    factors = [(column.numbers, column.centre) for column in (x, y)]
    a, b, ab = (
        x.reductions.term(factors[0]),
        x.reductions.term(factors[1]),
        x.reductions.term(*factors),
    )
    return x.reduction(lambda r: (r.sums[ab] - r.sums[a] * (r.sums[b] / r.count)) / r.count)


@_of_a_column
def correlation(x: Column, y: Column, axis: Any = 0) -> Any:
    _check(x, axis, y)
    return np.clip(_covariance(x, y) / (_std(x) * _std(y)), -1, 1)


def sem(a: Column, axis: Any = 0, ddof: float = 1) -> Any:
    return _std(a, axis, ddof=ddof) / np.sqrt(a.size)


class _Pearson(NamedTuple):
    statistic: Any
    pvalue: Any


def pearsonr(x: Column, y: Column, *, axis: Any = 0) -> _Pearson:
    r = correlation(x, y, axis)
    return _Pearson(r, np.where(x.size > 2, betainc(x.size / 2 - 1, 0.5, 1 - r * r), 1))


def _corrcoef(x: Column, y: Column, rowvar: bool = True) -> Array:
    r = correlation(x, y)
    return np.array([[_std(x) / _std(x), r], [r, _std(y) / _std(y)]], object)


@_of_a_column
def _cov(x: Column, y: Column, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Array:
    _check(x, 0, y)
    ddof = int(not bias) if ddof is None else ddof
    both = _covariance(x, y) * (x.size / (x.size - ddof))
    return np.array([[_var(x, ddof=ddof), both], [both, _var(y, ddof=ddof)]], object)


@_of_a_column
def skew(x: Column, axis: Any = 0, bias: bool = True) -> Any:
    _check(x, axis)
    n, plain = x.size, _moment(x, 3) / _moment(x, 2) ** 1.5
    return plain if bias else np.where(n > 2, (n * (n - 1)) ** 0.5 / (n - 2) * plain, plain)


@_of_a_column
def kurtosis(x: Column, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Any:
    _check(x, axis)
    n, excess = x.size, _moment(x, 4) / _moment(x, 2) ** 2 - 3
    if not bias:
        excess = np.where(n > 3, ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3)), excess)
    return excess if fisher else excess + 3


def _ranked(x: Column, reduction: RankReduction) -> Value:
    number = x.reductions.add(reduction)
    return x.reduction(lambda r: r.ranked[number])


@_of_a_column
def _quantile(x: Column, q: Any, axis: Any = None, *, method: str = "linear") -> Any:
    _check(x, axis)
    levels = np.array(q, np.float64)
    if method != "linear" or not (levels.size and 0 <= levels.min() <= levels.max() <= 1):
        x.tape.refuse("it takes a quantile by a method other than 'linear', or out of range")
    if q is not MEDIAN and gaps_can_overflow(x.values):
        x.tape.doubt = f"the gaps between its values can overflow {x.values.dtype}"
    values = [_ranked(x, Quantile(x.sorted, level)) for level in levels.flat]
    return np.array(values, object).reshape(levels.shape)[()]


@_of_a_column
def trim_mean(x: Column, proportiontocut: float, axis: Any = 0) -> Any:
    _check(x, axis)
    if not 0 <= proportiontocut < 0.5:
        x.tape.refuse("it cuts half or more from each end")
    return _ranked(x, TrimmedMean(x.sorted, proportiontocut)) if proportiontocut else _mean(x)


@_of_a_column
def auc(y_true: Column, y_score: Column, axis: Any = 0) -> Value:
    _check(y_true, axis, y_score)
    labels = y_true.numbers == y_true.high
    if not (labels | (y_true.numbers == y_true.low)).all():
        y_true.tape.refuse("it takes the AUC of more than two classes")
    return _ranked(y_score, AUC(y_score.sorted, labels))


def _elementwise(function: Callable[..., Any], n_inputs: int, *inputs: Any) -> Any:
    if len(inputs) != n_inputs:
        raise TypeError(f"{function.__name__} with {len(inputs)} arguments")
    return next(x for x in inputs if isinstance(x, StandIn)).apply(function, *inputs)


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in [
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ]:
        x = x if bound is None else limit(x, bound)
    return x


def _dot(x: Any, y: Any) -> Any:
    if isinstance(x, Column) and isinstance(y, Column):
        return typed(lambda x, y: _sum(x * y), np.dot, x, y)
    return np.multiply(x, y)


def _stack(values: Any) -> Array:
    return np.array(values, object)  # which a column refuses


REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.mean: _mean,
    np.average: _average,
    np.var: _var,
    np.std: _std,
    np.corrcoef: _corrcoef,
    np.cov: _cov,
    np.quantile: _quantile,
    np.percentile: lambda x, q, *args, **options: _quantile(x, np.divide(q, 100), *args, **options),
    np.median: lambda x, axis=None: _quantile(x, MEDIAN, axis),
    np.count_nonzero: lambda x, axis=None: _sum(x != 0, axis),
}
RULES.update({original: partial(typed, rule, original) for original, rule in REDUCTIONS.items()})
RULES.update(
    {
        np.dot: _dot,
        np.where: partial(_elementwise, np.where, 3),
        np.clip: _clip,
        np.size: lambda x: x.size,
        np.round: lambda x, decimals=0: x.apply(partial(np.round, decimals=decimals), x),
        np.stack: _stack,
    }
)

# NumPy's protocols do not reach these. They go by (module, name), so that nothing is imported.
LIBRARY_RULES = {
    ("scipy.stats", "skew"): skew,
    ("scipy.stats", "kurtosis"): kurtosis,
    ("scipy.stats", "trim_mean"): trim_mean,
    ("scipy.stats", "sem"): sem,
    ("scipy.stats", "pearsonr"): pearsonr,
    ("sklearn.metrics", "roc_auc_score"): auc,
    ("bootmix.stats", "auc"): auc,
    ("bootmix.stats", "correlation"): correlation,
}
