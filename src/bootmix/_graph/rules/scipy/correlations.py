"""Pearson's, Spearman's and Kendall's correlations, and the regression on one variable."""

from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT, is_picked
from bootmix._graph.nodes import value_of
from bootmix._graph.recorder.calls import rule
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray, columns, pooled
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.slices import Parts, Slices, check_alternative, p_value
from bootmix._graph.rules.arrays.terms import (
    Term,
    as_array,
    centred,
    clipped,
    expect,
    expect_no_nan,
    nan_with,
    paired,
)
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix._graph.rules.scipy.ranks import expect_whole_rows, mid_count, tie_sizes


def _pearson(x: Any, y: Any) -> Any:
    (_, dx, x_variance), (_, dy, y_variance) = centred(x), centred(y)
    return clipped((dx * dy).mean() / np.sqrt(x_variance * y_variance), -1, 1)


def _p_of_correlation(r: Any, n: Any, alternative: str) -> Any:
    return p_value(r * np.sqrt((n - 2) / ((1 - r) * (1 + r))), alternative, n - 2)


@rule("bootmix.stats.correlation")
def _correlation(x: Any, y: Any, axis: int = 0) -> Any:
    x, y = numbers(x), numbers(y)
    dtype = x.dtype if x.dtype == y.dtype == np.float32 else FLOAT
    slices = Slices([x, y], int(axis), are_paired=True)
    return slices.each(lambda x, y: _pearson(x.astype(), y.astype()), dtype)


@rule("scipy.stats.pearsonr")
def _pearsonr(x: Any, y: Any, *, alternative: str = "two-sided", axis: Any = 0) -> Result:
    check_alternative(alternative)

    def test(x: Any, y: Any) -> Parts:
        r = _pearson(x, y)
        return _parts(r, lambda: _p_of_correlation(r, x.size, alternative))

    return Slices([x, y], axis, are_paired=True, least=3).result(test)


rule("scipy.stats.pointbiserialr")(lambda x, y, *, axis=0: _pearsonr(x, y, axis=axis))


def _parts(r: Any, p: Any) -> Parts:
    return {"statistic": lambda: r, "correlation": lambda: r, "pvalue": p}


@rule("scipy.stats.linregress")
def _linregress(
    x: Any,
    y: Any,
    alternative: str = "two-sided",
    *,
    axis: Any = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)

    def fit(x: Any, y: Any) -> Parts:
        n, (x_mean, dx, x_variance) = x.size, centred(x.astype())
        covariance = (dx * (y.astype() - y.mean())).mean()
        slope = covariance / x_variance

        def r() -> Any:
            return _pearson(x.astype(), y.astype())

        def error() -> Any:
            return np.sqrt((1 - r() ** 2) * centred(y.astype())[2] / x_variance / (n - 2))

        def p() -> Any:
            expect(~(abs(r()) >= 1), "the fit is perfect")
            return _p_of_correlation(r(), n, alternative)

        return {
            "slope": lambda: slope,
            "intercept": lambda: y.mean() - slope * x_mean,
            "rvalue": r,
            "pvalue": p,
            "stderr": error,
            "intercept_stderr": lambda: error() * np.sqrt(x_variance + x_mean**2),
        }

    slices = Slices([x, y], axis, nan_policy, keepdims, are_paired=True, least=3)
    slices.dtype = FLOAT
    return slices.result(fit, "slope intercept rvalue pvalue stderr", "pvalue")


@rule("scipy.stats.theilslopes")
def _theilslopes(y: Any, x: Any, alpha: float = 0.95, method: str = "separate") -> Result:
    x, y = (StandIn(one) for one in columns(*(asarray(numbers(one), FLOAT) for one in (x, y))))
    require_all(np.isfinite(x) & np.isfinite(y), "a value is not finite")
    runs, rises = (pooled(one[:, None] - one) for one in (x, y))
    require_all(np.ptp(x) > 0, "a sample is constant")
    slope = np.median((rises / runs)[runs > 0])
    intercepts = {
        "separate": lambda: np.median(y) - slope * np.median(x),
        "joint": lambda: np.median(y - slope * x),
    }
    end = partial(refuse, "it uses the interval of `theilslopes`, which does not compile")
    parts: Parts = {"slope": lambda: slope, "intercept": intercepts[method]}
    parts |= {"low_slope": end, "high_slope": end}
    return Result(" ".join(parts), parts, "low_slope high_slope")


def _spearman(x: Any, y: Any) -> Any:
    # The mean of the mid-counts is half of the size, whatever the ties and the weights.
    dx, dy = (mid_count(one, one) - one.size * 0.5 for one in (x, y))
    squares = (dx * dx).sum(), (dy * dy).sum()
    expect(np.minimum(*squares) > 1e-20 * x.size**3, "a sample is constant")
    return clipped((dx * dy).sum() / np.sqrt(squares[0] * squares[1]), -1, 1)


@rule("scipy.stats.spearmanr")
def _spearmanr(
    a: Any,
    b: Any = None,
    axis: Any = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
) -> Result:
    check_alternative(alternative)
    arrays = [numbers(x) for x in (a, b) if x is not None]
    ndim = max(x.ndim for x in arrays)
    if ndim > 2 or axis not in (0, 1, -1, None) or (axis == -1 and ndim > 1):
        refuse("its `axis` is not supported")
    found = [Slices([x], axis if x.ndim > 1 else 0).columns for x in arrays]
    variables = paired([x for group in found for (x,) in group])
    if len(variables) != 2:
        return _spearman_matrix(variables, alternative)
    pair = [as_array([x], [1], x.node.dtype) for x in variables]
    slices = Slices(pair, 0, nan_policy, are_paired=True, least=3)
    slices.dtype = FLOAT

    def test(x: Any, y: Any) -> Parts:
        if nan_policy == "omit" and any(may_be_nan(one.node) for one in variables):
            expect(np.isfinite(x) & np.isfinite(y), "a value is infinite")  # SciPy omits it too
        r = _spearman(x, y)
        r = nan_with(r, x, y) if nan_policy == "propagate" else r
        return _parts(r, lambda: _p_of_correlation(r, x.size, alternative))

    return slices.result(test)


def _spearman_matrix(variables: list[Any], alternative: str) -> Result:
    if (k := len(variables)) < 2:
        refuse("it has one variable")
    expect_no_nan(*variables)
    expect((n := variables[0].size) > 2, "an array is too short")
    pairs = [(max(i, j), min(i, j)) for i in range(k) for j in range(k)]
    found = {(i, j): _spearman(variables[i], variables[j]) for i, j in pairs if i >= j}
    entries = [found[pair] for pair in pairs]

    def p() -> Any:
        return as_array([_p_of_correlation(r, n, alternative) for r in entries], [k, k])

    return Result("statistic pvalue", _parts(as_array(entries, [k, k]), p))


def _is_distinct(x: Any) -> bool:
    ordered = np.sort(value_of(x.node.inputs[0]))
    return bool((ordered[1:] > ordered[:-1]).all())


def _tie_keys(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Columns that are tied where `x` is, where `y` is, and where both are, if that is known."""
    if not (is_picked(x.node) and is_picked(y.node)):
        return x, y, None
    (first, rows), (second, other_rows) = x.node.inputs, y.node.inputs
    if rows is not other_rows or first.length is not second.length:
        return x, y, None
    if _is_distinct(x):  # then only the copies of a row are tied
        return x, x if _is_distinct(y) else y, x
    if _is_distinct(y):
        return x, y, y
    g, (i, j) = (
        graph(),
        (np.unique(value_of(one), return_inverse=True)[1] for one in (first, second)),
    )
    return x, y, Term(g.take(g.column(i * (j.max() + 1) + j), rows))


@rule("scipy.stats.kendalltau")
def _kendalltau(
    x: Any,
    y: Any,
    *,
    nan_policy: str = "propagate",
    method: str = "auto",
    variant: str = "b",
    alternative: str = "two-sided",
    axis: Any = None,
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if method not in ("auto", "asymptotic") or variant not in ("b", "c"):
        refuse("its `method` or its `variant` is not supported")

    def test(x: Any, y: Any) -> Parts:
        g, n, (*keys, joint) = graph(), x.size, _tie_keys(x, y)
        sizes = list(map(tie_sizes, keys))
        untied = [(n * n - one.sum()) * 0.5 for one in sizes]  # pairs of rows
        expect(np.minimum(*untied) > 1e-12 * n * n, "a sample is constant")
        discordant: Any = Term(g.discordant(x.node, y.node))
        if joint is None:
            flipped = -y.astype()
            excess = Term(g.discordant(x.node, flipped.node)) - discordant
        else:
            excess = untied[0] + untied[1] - (n * n - tie_sizes(joint).sum()) * 0.5 - 2 * discordant
        if nan_policy == "propagate":
            excess = nan_with(excess, x, y)
        if variant == "b":
            tau = excess / np.sqrt(untied[0] * untied[1])
        else:
            classes = np.rint(np.minimum(*((1 / one).sum() for one in sizes)))
            tau = 2 * excess * classes / (n * n * (classes - 1))

        def p() -> Any:
            expect_whole_rows()
            m = n * (n - 1)
            tied = [m / 2 - one for one in untied]
            if method == "auto":
                is_large = (n > 33) & (np.minimum(discordant, m / 2 - discordant) > 1)
                expect(is_large | (tied[0] + tied[1] > 0), "the p-value is exact")
            lost = sum(((t - 1) * (2 * t + 5)).sum() for t in sizes)
            triples = [((t - 1) * (t - 2)).sum() for t in sizes]
            variance = (m * (2 * n + 5) - lost) / 18 + 2 * tied[0] * tied[1] / m
            variance = variance + triples[0] * triples[1] / (9 * m * (n - 2))
            return p_value(excess / np.sqrt(variance), alternative)

        return _parts(clipped(tau, -1, 1), p)

    slices = Slices([x, y], axis, nan_policy, keepdims, are_paired=True, least=3)
    slices.dtype = FLOAT
    return slices.result(test, costly="pvalue")
