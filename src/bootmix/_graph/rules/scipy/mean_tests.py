"""SciPy's tests that compare means or variances."""

from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import lift
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.slices import Parts, Slices, check_alternative, p_value
from bootmix._graph.rules.arrays.terms import Term, centred, expect, expect_spread, nan_with
from bootmix._graph.rules.scipy.summaries import variance_of


def _student(t: Any, freedom: Any, alternative: str, *samples: Any) -> Parts:
    return {
        "statistic": lambda: t,
        "pvalue": lambda: p_value(t, alternative, freedom),
        "df": lambda: nan_with(freedom, *samples),
    }


def _one_sample(x: Any, null: Any, alternative: str) -> Parts:
    mean, variance = x.mean(), variance_of(x, 1)
    expect_spread(variance, mean, x.node.dtype)
    return _student((mean - null) / np.sqrt(variance / x.size), x.size - 1, alternative, x)


@rule("scipy.stats.ttest_1samp")
def _ttest_1samp(
    a: Any,
    popmean: Any,
    axis: Any = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    *,
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if lift(popmean).ndim:
        refuse("its `popmean` is an array")
    null = Term(lift(popmean).node).astype()
    expect(~np.isnan(null), "the hypothesised mean is NaN")
    return Slices([a], axis, nan_policy, keepdims).result(
        lambda x: _one_sample(x, null, alternative)
    )


@rule("scipy.stats.ttest_rel")
def _ttest_rel(
    a: Any,
    b: Any,
    axis: Any = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    *,
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if all(
        numbers(x).dtype.kind in "bu" for x in (a, b)
    ):  # whose differences depend on the version
        refuse("it subtracts values that have no sign")
    slices = Slices([a, b], axis, nan_policy, keepdims, are_paired=True)
    return slices.result(lambda x, y: _one_sample(x - y, 0, alternative))


@rule("scipy.stats.ttest_ind")
def _ttest_ind(
    a: Any,
    b: Any,
    *,
    axis: Any = 0,
    equal_var: bool = True,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    slices = Slices([a, b], axis, nan_policy, keepdims)

    def test(x: Any, y: Any) -> Parts:
        m, n, first, second = x.size, y.size, variance_of(x, 1), variance_of(y, 1)
        expect_spread(first + second, abs(x.mean()) + abs(y.mean()), slices.dtype)
        if equal_var:
            freedom = m + n - 2
            variance = ((m - 1) * first + (n - 1) * second) / freedom * (1 / m + 1 / n)
        else:
            variance = first / m + second / n
            freedom = variance**2 / ((first / m) ** 2 / (m - 1) + (second / n) ** 2 / (n - 1))
        return _student((x.mean() - y.mean()) / np.sqrt(variance), freedom, alternative, x, y)

    return slices.result(test)


@rule("scipy.stats.f_oneway")
def _f_oneway(
    *samples: Any, axis: Any = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> Result:
    slices, k = Slices(samples, axis, nan_policy, keepdims), len(samples)
    if k < 2:
        refuse("it has one sample")

    def test(*groups: Any) -> Parts:
        n = sum(x.size for x in groups)
        expect(n > k, "the samples have no degrees of freedom")
        mean = sum(x.astype().sum() for x in groups) / n
        between = sum(x.size * (x.mean() - mean) ** 2 for x in groups) / (k - 1)
        within = sum(((x.astype() - x.mean()) ** 2).sum() for x in groups) / (n - k)
        expect_spread(within, sum(abs(x.mean()) for x in groups), slices.dtype)
        f = between / within
        return {"statistic": lambda: f, "pvalue": lambda: special.fdtrc(k - 1, n - k, f)}

    return slices.result(test)


@rule("scipy.stats.levene")
def _levene(*samples: Any, center: str = "median") -> Result:
    middle: Any = {"median": np.median, "mean": np.mean}[center]
    if any(numbers(x).ndim != 1 for x in samples):
        refuse("its samples have several dimensions")
    return _f_oneway(*(abs(x - middle(x)) for x in map(numbers, samples)))


@rule("scipy.stats.bartlett")
def _bartlett(*samples: Any, axis: Any = 0) -> Result:
    slices, k = Slices(samples, axis, least=2), len(samples)
    if k < 2 or any(numbers(x).dtype.kind != "f" for x in samples):  # some versions fail on those
        refuse("it has one sample, or samples of integers")

    def test(*groups: Any) -> Parts:
        pairs = [(x.size - 1, centred(x)[2] * x.size / (x.size - 1)) for x in groups]
        freedom = sum(m for m, _ in pairs)
        pooled = sum(m * variance for m, variance in pairs) / freedom
        excess = sum(m * np.log(pooled / variance) for m, variance in pairs)
        found = excess / (1 + (sum(1 / m for m, _ in pairs) - 1 / freedom) / (3 * (k - 1)))
        found = np.maximum(found, 0)
        return {"statistic": lambda: found, "pvalue": lambda: special.chdtrc(k - 1, found)}

    return slices.result(test)
