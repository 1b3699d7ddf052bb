"""Ranks, and SciPy's statistics that depend on the order of the values."""

import sys
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from bootmix._graph.graph import FLOAT, INTEGER
from bootmix._graph.recorder.calls import call, rule
from bootmix._graph.recorder.node_arrays import picked, sources
from bootmix._graph.recorder.recording import graph, refuse, whole_rows
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.creation import asarray, ravel
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.slices import Parts, Slices, check_alternative, p_value
from bootmix._graph.rules.arrays.terms import Term, as_array, expect, expect_no_nan, nan_with, where
from bootmix._graph.rules.arrays.values import may_be_nan, possible_values


def below(keys: Any, queries: Any, side: str = "left", weights: Any = 1) -> Any:
    return Term(graph().weight_below(keys.node, weights, queries.node, side))


def tie_sizes(x: Any) -> Any:
    """For each row, how many have its value."""
    return below(x, x, "right") - below(x, x)


def mid_count(keys: Any, queries: Any) -> Any:
    """How many keys are below each query, where an equal one counts for half."""
    return (below(keys, queries) + below(keys, queries, "right")) * 0.5


def _ranks(method: str, x: Any) -> Any:
    if method == "average":
        return mid_count(x, x) + 0.5
    if method == "dense":
        return np.rint(below(x, x, "right", (1 / tie_sizes(x)).node))
    if method == "ordinal":
        g = graph()
        places = (Term(g.arange(x.node.length)) + 1).node
        return Term(g.put(places, g.argsort(x.node, True), places))
    return below(x, x) + 1 if method == "min" else below(x, x, "right")


@cache
def _rank_type(method: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """It depends on SciPy's version."""
    return sys.modules["scipy.stats"].rankdata(np.zeros(1, dtype), method).dtype


@rule("scipy.stats.rankdata")
def _rankdata(
    a: Any, method: str = "average", *, axis: Any = None, nan_policy: str = "propagate"
) -> StandIn:
    a = numbers(a)
    a, axis = (ravel(a), 0) if axis is None else (a, axis)
    if a.ndim > 1 and nan_policy != "raise" and (found := sources(a.value)):
        array, rows_axis, rows = found
        if rows_axis != axis % a.ndim:
            rank = sys.modules["scipy.stats"].rankdata
            return StandIn(
                picked(rank(array, method, axis=axis, nan_policy=nan_policy), rows_axis, rows)
            )
    dtype = _rank_type(method, a.dtype)
    slices = Slices([a], axis, "propagate" if nan_policy == "omit" else nan_policy, True)
    holed = [x for (x,) in slices.columns if may_be_nan(x.node)]
    if holed and dtype.kind != "f" and all(possible_values(x.node) is None for x in holed):
        expect_no_nan(*holed)  # with which the ranks would be floats
    elif holed or not (dtype.kind == "f" or whole_rows()):
        dtype = dtype if dtype.kind == "f" else FLOAT

    def ranks(x: Any) -> Any:
        found = _ranks(method, x)
        if dtype.kind != "f" or not may_be_nan(x.node):
            return found
        return where(np.isnan(x), np.nan, found) if nan_policy == "omit" else nan_with(found, x)

    return slices.each(ranks, dtype)


def _comparable(*samples: Any) -> list[Any]:
    dtype = np.result_type(*(x.node.dtype for x in samples))
    return [x.astype(dtype) for x in samples]


def _pooled(*samples: Any) -> Any:
    return Term(graph().concatenate([x.node for x in samples]))


def expect_whole_rows() -> None:
    """A rank test's p-value counts arrangements of rows, and would take a row's weight for ties."""
    if not whole_rows():
        refuse("it uses the p-value of a rank test, which has no meaning for weighted rows")


def _tie_factor(x: Any) -> Any:
    """The share of the variance of the ranks that ties leave."""
    factor = 1 - (tie_sizes(x) ** 2 - 1).mean() / (x.size**2 - 1)
    expect(factor > 1e-12, "all values are equal")
    return factor


@rule("scipy.stats.percentileofscore")
def _percentileofscore(
    a: Any, score: Any, kind: str = "rank", nan_policy: str = "propagate"
) -> Any:
    ((x,),), score = Slices([a], 0, nan_policy).columns, numbers(score)
    if asarray(a).ndim != 1 or kind not in ("rank", "strict", "weak", "mean"):
        refuse("its sample or its `kind` is not valid")

    def percentile(node: Any) -> Any:
        keys, query = _comparable(x, Term(node))
        if node.length:
            left, right = below(keys, query), below(keys, query, "right")
        else:
            left, right = (keys < query).sum(), (keys <= query).sum()
        counts = {"strict": left, "weak": right}.get(kind, (left + right) * 0.5)
        if kind == "rank" and whole_rows():
            counts = counts + (left < right) * 0.5
        if nan_policy == "raise":
            expect(~np.isnan(query), "a score is NaN")
        found = nan_with(counts * (100 / x.size), x)
        return (where(np.isnan(query), np.nan, found) if may_be_nan(node) else found).node

    return StandIn(score.node_array.map(percentile))


@rule("scipy.stats.mannwhitneyu")
def _mannwhitneyu(
    x: Any,
    y: Any,
    use_continuity: bool = True,
    alternative: str = "two-sided",
    axis: Any = 0,
    method: str = "auto",
    *,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if method not in ("auto", "asymptotic", "exact") or type(use_continuity) is not bool:
        refuse("its `method` is not supported")

    def test(x: Any, y: Any) -> Parts:
        x, y = _comparable(x, y)
        u = nan_with(mid_count(y, x).sum(), x, y)

        def p() -> Any:
            expect_whole_rows()
            pairs, ties = x.size * y.size, _tie_factor(_pooled(x, y))
            if method == "exact":
                refuse("it uses the exact p-value of `mannwhitneyu`")
            if method == "auto":
                expect(((x.size > 8) & (y.size > 8)) | (ties < 1), "the p-value is exact")
            excess = u - pairs / 2
            excess = {"greater": excess, "less": -excess}.get(alternative, abs(excess))
            z = (excess - 0.5 * use_continuity) / np.sqrt(pairs * (x.size + y.size + 1) * ties / 12)
            return np.minimum(special.ndtr(-z) * (2 if alternative == "two-sided" else 1), 1)

        return {"statistic": lambda: u, "pvalue": p}

    return Slices([x, y], axis, nan_policy, keepdims).result(test, costly="pvalue")


@rule("scipy.stats.kruskal")
def _kruskal(
    *samples: Any, nan_policy: str = "propagate", axis: Any = 0, keepdims: bool = False
) -> Result:
    def test(first: Any, second: Any, *others: Any) -> Parts:
        groups = _comparable(first, second, *others)
        n = (pool := _pooled(*groups)).size
        between = sum((mid_count(pool, x).mean() - n / 2) ** 2 * x.size for x in groups)
        h = nan_with(12 * between / (n * (n + 1) * _tie_factor(pool)), *groups)
        return {"statistic": lambda: h, "pvalue": lambda: special.chdtrc(len(groups) - 1, h)}

    return Slices(samples, axis, nan_policy, keepdims).result(test)


@rule("scipy.stats.ranksums")
def _ranksums(x: Any, y: Any, alternative: str = "two-sided", *, axis: Any = 0) -> Result:
    check_alternative(alternative)

    def test(x: Any, y: Any) -> Parts:
        (x, y), pairs = _comparable(x, y), x.size * y.size
        excess = nan_with(mid_count(y, x).sum(), x, y) - pairs / 2
        z = excess / np.sqrt(pairs * (x.size + y.size + 1) / 12)
        return {"statistic": lambda: z, "pvalue": lambda: p_value(z, alternative)}

    slices = Slices([x, y], axis)
    slices.dtype = FLOAT
    return slices.result(test)


@rule("scipy.stats.wilcoxon")
def _wilcoxon(
    x: Any,
    y: Any = None,
    zero_method: str = "wilcox",
    correction: bool = False,
    alternative: str = "two-sided",
    *,
    axis: Any = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if zero_method != "wilcox":
        refuse(f"its `zero_method` is {zero_method!r}")

    def test(x: Any, y: Any = None) -> Parts:
        if any(one.node.dtype.kind in "bu" for one in (x, x if y is None else y)):
            refuse("it takes the signed ranks of values that have no sign")
        d = (x if y is None else x - y).astype()
        if y is not None and may_be_nan(d.node):
            expect(np.isnan(d).sum().equals((np.isnan(x) | np.isnan(y)).sum()), "infinities cancel")
        d = Term(graph().compress(d.node, (~d.equals(0)).node))
        expect((n := d.size) > 0, "all differences are zero")
        plus = nan_with((_ranks("average", abs(d)) * (d > 0)).sum(), d)
        total = n * (n + 1) / 2

        def p() -> Any:
            expect_whole_rows()
            expect(x.size > 50, "the p-value is exact")
            variance = (total * (2 * n + 1) - (tie_sizes(abs(d)) ** 2 - 1).sum() / 4) / 12
            excess = plus - total / 2
            if correction:
                excess = excess - 0.5 * {"greater": 1, "less": -1}.get(alternative, np.sign(excess))
            return p_value(excess / np.sqrt(variance), alternative)

        statistic = np.minimum(plus, total - plus) if alternative == "two-sided" else plus
        return {"statistic": lambda: statistic, "pvalue": p}

    slices = Slices([x] if y is None else [x, y], axis, nan_policy, keepdims, are_paired=True)
    return slices.result(test, costly="pvalue")


def _ecdf(x: Any, queries: Any) -> Any:
    return below(x, queries, "right") / x.size


@rule("scipy.stats.ecdf")
def _empirical(sample: Any) -> Result:
    ((x,),) = Slices([sample], 0).columns
    expect(np.isfinite(x), "a value is not finite")

    def evaluate(points: Any) -> Any:
        def share(node: Any) -> Any:
            keys, query = x.astype(), Term(node).astype()
            expect(~np.isnan(query), "a point is NaN")
            return (_ecdf(keys, query) if node.length else (keys <= query).mean()).node

        return asarray(StandIn(numbers(points).node_array.map(share)))

    cdf = Result("", {"evaluate": lambda: evaluate})
    sf = Result("", {"evaluate": lambda: lambda points: asarray(1 - evaluate(points))})
    return Result("", {"cdf": lambda: cdf, "sf": lambda: sf})


@rule("scipy.stats.ks_2samp")
def _ks_2samp(
    data1: Any,
    data2: Any,
    alternative: str = "two-sided",
    method: str = "auto",
    *,
    axis: Any = 0,
    nan_policy: str = "propagate",
    keepdims: bool = False,
) -> Result:
    check_alternative(alternative)
    if method not in ("auto", "exact", "asymp"):
        refuse("its `method` is not valid")

    def test(x: Any, y: Any) -> Parts:
        x, y = _comparable(x, y)
        # One distribution function is furthest above the other at one of its own steps.
        above, under = ((_ecdf(a, a) - _ecdf(b, a)).max() for a, b in [(x, y), (y, x)])
        gap = {"greater": above, "less": under}.get(alternative, np.maximum(above, under))
        p = partial(refuse, "it uses the p-value of `ks_2samp`, which does not compile")
        return {"statistic": lambda: nan_with(gap, x, y), "pvalue": p}

    slices = Slices([data1, data2], axis, nan_policy, keepdims)
    slices.dtype = FLOAT
    return slices.result(test, costly="pvalue")


@cache
def _kstest_shifts_a_normal() -> bool:
    """SciPy 1.18 takes "norm" for `special.ndtr`, which has no location or scale."""
    try:
        sys.modules["scipy.stats"].kstest([0.0, 1.0], "norm", (0.0, 1.0))
    except TypeError:
        return False
    return True


@rule("scipy.stats.kstest")
def _kstest(rvs: Any, cdf: Any, args: Any = ()) -> Result:
    if isinstance(cdf, str):
        if cdf == "norm" and len(args) and not _kstest_shifts_a_normal():
            refuse('it gives `kstest` "norm" with `args`, which this version of SciPy rejects')
        cdf = partial(_by_rule, getattr(sys.modules["scipy.stats"], cdf).cdf)
    elif not callable(cdf):
        return _ks_2samp(rvs, cdf)
    x = Term(numbers(rvs).node)
    expect_no_nan(x, model := Term(numbers(cdf(StandIn(x.node), *args)).node).astype())
    gaps = np.maximum(_ecdf(x, x) - model, model - below(x, x) / x.size)
    p = partial(refuse, "it uses the p-value of `kstest`, which does not compile")
    parts: Parts = {"statistic": lambda: as_array([gaps.max()], []), "pvalue": p}
    return Result("statistic pvalue", parts, "pvalue")


def _by_rule(function: Any, *args: Any) -> Any:
    return call(function, args, {})


def _distance_between_ecdfs(power: int, u_values: Any, v_values: Any) -> StandIn:
    g, slices = graph(), Slices([u_values, v_values], 0)
    if slices.shape:
        refuse("its samples have several dimensions")
    u, v = (x.astype() for x in slices.columns[0])
    known = [possible_values(x.node) for x in (u, v)]
    is_known = all(x is not None and np.isfinite(x).all() for x in known)
    if is_known and len(grid := np.unique(np.concatenate(known))) > 1:
        # Both functions are flat at a value that was not drawn, so one grid serves every resample.
        starts, widths = Term(g.column(grid[:-1])), Term(g.column(np.diff(grid)))
    else:
        expect_no_nan(u, v)
        ordered = g.sort(_pooled(u, v).node)
        starts, ends = (Term(g.slice(ordered, at, (Term(ordered).size - 1).node)) for at in (0, 1))
        widths = ends - starts
    area = (abs(_ecdf(u, starts) - _ecdf(v, starts)) ** power * widths).sum()
    return as_array([area if power == 1 else np.sqrt(2 * area)], [])


rule("scipy.stats.wasserstein_distance")(partial(_distance_between_ecdfs, 1))
rule("scipy.stats.energy_distance")(partial(_distance_between_ecdfs, 2))


@rule("scipy.stats.mode")
def _mode(a: Any, axis: Any = 0, nan_policy: str = "propagate", keepdims: bool = False) -> Result:
    slices, dtype = Slices([a], axis, nan_policy, keepdims), numbers(a).dtype
    if dtype.kind == "b":
        refuse("it takes the mode of truth values")
    if nan_policy == "propagate":
        expect_no_nan(*(x for (x,) in slices.columns))

    def mode(x: Any) -> Any:
        sizes = tie_sizes(x)
        return -where(sizes.equals(sizes.max()), -x.astype(), -np.inf).max()

    parts = {
        "mode": lambda: slices.each(mode, dtype),
        "count": lambda: slices.each(
            lambda x: tie_sizes(x).max(), INTEGER if whole_rows() else FLOAT
        ),
    }
    return Result("mode count", parts)
