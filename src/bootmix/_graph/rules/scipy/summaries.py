"""SciPy's summaries of one sample: moments, other means, and robust and circular statistics."""

import math
import sys
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, INTEGER
from bootmix._graph.recorder.calls import call, rule, unwrap
from bootmix._graph.recorder.recording import graph, refuse, whole_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import astype
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray, stack
from bootmix._graph.rules.arrays.reductions import as_count, numbers
from bootmix._graph.rules.arrays.results import Masked, Result
from bootmix._graph.rules.arrays.slices import Parts, Slices
from bootmix._graph.rules.arrays.terms import (
    Term,
    centred,
    clipped,
    expect,
    expect_no_nan,
    nan_with,
    where,
)
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix._graph.rules.numpy.unordered import Unordered

QUARTILE = float(special.ndtri(0.75))  # of the standard normal


def variance_of(x: Any, ddof: float) -> Any:
    if ddof:
        expect(x.size > ddof, "a sample has no degrees of freedom")
    return ((x.astype() - x.mean()) ** 2).sum() / (x.size - ddof if ddof else x.size)


def _skewness(bias: bool, x: Any) -> Any:
    n, (_, deviations, variance) = x.size, centred(x)
    plain = (deviations**3).mean() / (variance * np.sqrt(variance))
    return plain if bias else where(n > 2, np.sqrt(n * (n - 1)) / (n - 2) * plain, plain)


def _kurtosis(fisher: bool, bias: bool, x: Any) -> Any:
    n, (_, deviations, variance) = x.size, centred(x)
    excess = (deviations**4).mean() / variance**2 - 3
    if not bias:
        excess = where(n > 3, ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3)), excess)
    return excess if fisher else excess + 3


@rule("scipy.stats.skew")
def skew(
    a: Any,
    axis: Any = 0,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Any:
    return Slices([a], axis, nan_policy, keepdims).each(partial(_skewness, bias))


@rule("scipy.stats.kurtosis")
def kurtosis(
    a: Any,
    axis: Any = 0,
    fisher: bool = True,
    bias: bool = True,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Any:
    return Slices([a], axis, nan_policy, keepdims).each(partial(_kurtosis, fisher, bias))


@rule("scipy.stats.sem")
def _sem(
    a: Any, axis: Any = 0, ddof: float = 1, nan_policy: str = "propagate", *, keepdims: bool = False
) -> Any:
    slices = Slices([a], axis, nan_policy, keepdims, least=2)
    return slices.each(lambda x: np.sqrt(variance_of(x, ddof) / x.size))


@rule("scipy.stats.variation")
def _variation(
    a: Any, axis: Any = 0, nan_policy: str = "propagate", ddof: float = 0, *, keepdims: bool = False
) -> Any:
    slices = Slices([a], axis, nan_policy, keepdims)
    if numbers(a).dtype.itemsize < 4:  # SciPy counts the rows in the data's own type
        refuse(f"it takes the variation of values of type {numbers(a).dtype}")
    return slices.each(lambda x: np.sqrt(variance_of(x, ddof)) / x.mean())


@rule("scipy.stats.moment")
def _moment(
    a: Any,
    order: Any = 1,
    axis: Any = 0,
    nan_policy: str = "propagate",
    *,
    center: Any = None,
    keepdims: bool = False,
) -> Any:
    slices, orders = Slices([a], axis, nan_policy, keepdims), np.asarray(unwrap(order))
    if (orders % 1).any() or orders.min() < 1 or orders.shape == (1,) or orders.ndim > 1:
        refuse("it takes moments of these orders")
    if center is not None and lift(center).ndim:
        refuse("it takes moments about an array")

    def moment(power: int, x: Any) -> Any:
        if center is None and power == 1:
            return nan_with(0.0, x)
        about = x.mean() if center is None else Term(lift(center).node).astype()
        return ((x.astype() - about) ** power).mean()

    found = [slices.each(partial(moment, int(power))) for power in orders.flat]
    return stack(found) if orders.ndim else found[0]


@rule("scipy.stats.describe")
def _describe(
    a: Any, axis: Any = 0, ddof: float = 1, bias: bool = True, nan_policy: str = "propagate"
) -> Result:
    a = numbers(a)
    slices = Slices([a], axis, "raise" if nan_policy == "omit" else nan_policy)
    size, extremes = StandIn(slices.columns[0][0].size.node), (a.min(axis), a.max(axis))
    parts = {
        "nobs": lambda: as_count(size, INTEGER),
        "minmax": lambda: extremes,
        "mean": lambda: slices.each(Term.mean),
        "variance": lambda: slices.each(lambda x: variance_of(x, ddof)),
        "skewness": lambda: slices.each(partial(_skewness, bias)),
        "kurtosis": lambda: slices.each(partial(_kurtosis, True, bias)),
    }
    return Result(" ".join(parts), parts)


@rule("scipy.stats.zscore")
def _zscore(a: Any, axis: Any = 0, ddof: float = 0, nan_policy: str = "propagate") -> Any:
    slices = Slices([a := numbers(a)], axis, nan_policy, True)
    means = slices.each(lambda x: centred(x)[0], FLOAT)
    scales = slices.each(lambda x: np.sqrt(variance_of(x, ddof)), FLOAT)
    return astype((a - means) / scales, slices.dtype, copy=False)


def _transformed_mean(
    forward: Any,
    inverse: Any,
    a: Any,
    axis: Any = 0,
    *,
    weights: Any = None,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    if (a := numbers(a)).dtype.itemsize < 4:  # whose logarithms NumPy takes in low precision
        refuse(f"it takes this mean of values of type {a.dtype}")

    def mean(x: Any, w: Any = None) -> Any:
        values = forward(x.astype())
        return inverse(values.mean() if w is None else (values * w).sum() / w.astype().sum())

    samples = [a] if weights is None else [a, weights]
    return Slices(samples, axis, nan_policy, keepdims, are_paired=True).each(mean)


rule("scipy.stats.gmean")(partial(_transformed_mean, np.log, np.exp))
rule("scipy.stats.hmean")(
    partial(_transformed_mean, lambda x: where(x < 0, np.nan, 1 / x), lambda x: 1 / x)
)


@rule("scipy.stats.gstd")
def _gstd(
    a: Any, axis: Any = 0, ddof: float = 1, *, keepdims: bool = False, nan_policy: str = "propagate"
) -> Any:
    slices = Slices([a], axis, nan_policy, keepdims)
    return slices.each(lambda x: np.exp(np.sqrt(variance_of(np.log(x.astype()), ddof))))


def _within_limits(
    summary: Any,
    a: Any,
    limits: Any = None,
    inclusive: Any = (True, True),
    axis: Any = 0,
    ddof: float = 1,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    def trimmed(x: Any) -> Any:
        values, (low, high) = StandIn(x.node), limits or (None, None)
        if low is not None:
            values = values[~(values < low if inclusive[0] else values <= low)]
        if high is not None:
            values = values[~(values > high if inclusive[1] else values >= high)]
        expect(~np.isinf(Term(values.node)), "a value is infinite")
        expect(Term(values.node).size > 0, "no value is within the limits")
        return summary(Term(values.node), ddof)

    return Slices([a], axis, nan_policy, keepdims).each(trimmed)


@rule("scipy.stats.tmean")
def _tmean(
    a: Any, limits: Any = None, inclusive: Any = (True, True), axis: Any = None, **options: Any
) -> Any:
    return _within_limits(lambda x, _: x.mean(), a, limits, inclusive, axis, **options)


rule("scipy.stats.tvar")(partial(_within_limits, variance_of))
rule("scipy.stats.tstd")(partial(_within_limits, lambda *x: np.sqrt(variance_of(*x))))
rule("scipy.stats.tsem")(
    partial(_within_limits, lambda x, ddof: np.sqrt(variance_of(x, ddof) / x.size))
)


@cache
def _trims_nan() -> bool:
    """Older versions of SciPy sort NaN last, and may cut it off."""
    return not math.isnan(sys.modules["scipy.stats"].trim_mean([1, 2, 3, np.nan], 0.25))


def _middle(x: Any, proportion: float) -> Any:
    if not 0 <= proportion < 0.5:
        refuse("it cuts half or more from each end")
    g, cut = graph(), np.floor(x.size * proportion) if whole_rows() else x.size * proportion
    return Term(g.slice(g.sort(x.node), cut.node, (x.size - 2 * cut).node))


@rule("scipy.stats.trimboth")
def _trimboth(a: Any, proportiontocut: float) -> Unordered:
    kept = StandIn(_middle(Term(numbers(a).node), float(proportiontocut)).node)
    return Unordered(lambda: kept)


@rule("scipy.stats.scoreatpercentile")
def _scoreatpercentile(a: Any, per: Any) -> Any:
    require_all(np.isfinite(a := asarray(numbers(a), FLOAT)), "a value is not finite")
    return np.percentile(a, per)


@rule("scipy.stats.jarque_bera")
def _jarque_bera(x: Any, *, axis: Any = None) -> Result:
    def test(x: Any) -> Parts:
        found = x.size / 6 * (_skewness(True, x) ** 2 + _kurtosis(True, True, x) ** 2 / 4)
        return {"statistic": lambda: found, "pvalue": lambda: np.exp(-found / 2)}

    return Slices([x], axis).result(test)


@rule("scipy.stats.trim_mean")
def _trim_mean(
    a: Any,
    proportiontocut: float,
    axis: Any = 0,
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Any:
    proportion = float(proportiontocut)

    def mean(x: Any) -> Any:
        found = _middle(x, proportion).mean()
        return nan_with(found, x) if may_be_nan(x.node) and not _trims_nan() else found

    return Slices([a], axis, nan_policy, keepdims).each(mean if proportion else Term.mean)


@rule("scipy.stats.mstats.winsorize")
def _winsorize(
    a: Any, limits: Any = None, inclusive: Any = (True, True), *, axis: Any = None
) -> Masked:
    g, a = graph(), numbers(a)
    shares = [float(x or 0) for x in ((limits,) * 2 if isinstance(limits, float) else limits)]
    if min(shares) < 0 or sum(shares) >= 1 or len(shares) != 2:
        refuse("its limits are out of range")

    def bound(end: int, x: Any) -> Any:
        expect_no_nan(x)
        cuts = [x.size * share for share in shares]
        if whole_rows():
            cuts = [
                np.floor(n) if down else np.rint(n) for n, down in zip(cuts, inclusive, strict=True)
            ]
            expect(cuts[0] + cuts[1] < x.size, "the limits overlap")
        if end and not shares[1]:
            return x.max()
        rank = x.size - cuts[1] - int(whole_rows()) if end else cuts[0]
        return Term(g.order_statistic(x.node, 1, rank.node))

    slices = Slices([a], axis, keepdims=True)
    found = clipped(a, *(slices.each(partial(bound, end), a.dtype) for end in (0, 1)))
    return Masked(lambda: found)


def _scale(scale: Any, normal: float) -> float:
    return {"normal": normal}[scale.lower()] if isinstance(scale, str) else float(scale)


@rule("scipy.stats.iqr")
def _iqr(
    x: Any,
    axis: Any = None,
    rng: Any = (25, 75),
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    low, high = sorted(map(float, rng))
    is_exact = interpolation in ("lower", "higher", "midpoint") and not (low % 25 or high % 25)
    if not (interpolation == "linear" or is_exact):  # versions round the rank differently
        refuse(f"it takes these percentiles by the method {interpolation!r}")

    def width(column: Any) -> Any:
        values = StandIn(column.astype().node)
        ends = np.percentile(values, [low, high], method=interpolation)  # type: ignore[call-overload]
        # SciPy's releases interpolate by different formulas.
        lower, upper = (graph().node(ops.APPROXIMATE, (x.node,), x.dtype) for x in ends)
        found = Term(upper) - Term(lower)
        expect(
            np.isfinite(found) | np.isnan(nan_with(column.size, column)), "a percentile is infinite"
        )
        return found / _scale(scale, 2 * QUARTILE)

    return Slices([x], axis, nan_policy, keepdims).each(width)


@rule("scipy.stats.median_abs_deviation")
def _median_abs_deviation(
    x: Any,
    axis: Any = 0,
    center: Any = np.median,
    scale: Any = 1.0,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
) -> Any:
    if (center := unwrap(center) or np.median) not in (np.median, np.mean):
        refuse("it takes deviations from a centre other than the median or the mean")

    def deviation(column: Any) -> Any:
        values = StandIn(column.node)
        found = np.median(abs(values - call(center, (values,), {})))
        return Term(found.node) / _scale(scale, QUARTILE)

    return Slices([x], axis, nan_policy, keepdims).each(deviation)


def _circular(
    name: str,
    samples: Any,
    high: Any = 2 * math.pi,
    low: Any = 0,
    axis: Any = None,
    nan_policy: str = "propagate",
    *,
    keepdims: bool = False,
    normalize: bool = False,
) -> Any:
    low, period = float(low), float(high) - float(low)

    def summary(x: Any) -> Any:
        angles = x.astype() * (2 * math.pi / period)
        sine, cosine = np.sin(angles).mean(), np.cos(angles).mean()
        length = np.sqrt(sine * sine + cosine * cosine)
        if name == "circvar":
            return 1 - np.minimum(length, 1)
        expect(~((length < 1e-7) | (length > 1 - 1e-12)), "the angles cancel or are all equal")
        if name == "circstd":
            return np.sqrt(-2 * np.log(length)) * (1 if normalize else period / (2 * math.pi))
        turned = np.remainder(np.arctan2(sine, cosine) * (period / (2 * math.pi)) - low, period)
        # There rounding decides between the two ends of the range.
        expect(~(abs(turned / period - 0.5) > 0.5 - 1e-9), "the mean angle is at the boundary")
        return turned + low

    return Slices([samples], axis, nan_policy, keepdims).each(summary)


for _name in ("circmean", "circstd", "circvar"):
    rule(f"scipy.stats.{_name}")(partial(_circular, _name))
