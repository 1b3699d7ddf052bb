"""SciPy's statistics, recorded and compared with SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, linalg, special, stats
from scipy.spatial import distance

from bootmix.stats import Bayesian, bootstrap, correlation
from graph_harness import assert_compiles, refusal

RNG = np.random.default_rng(0)
N = 70
X = RNG.lognormal(size=N)
Y = X + RNG.lognormal(size=N)
TABLE = RNG.lognormal(size=(N, 3))
HOLED = np.where(np.arange(N) == 3, np.nan, X)
# With each pair of samples go the tolerance, and the share of resamples that must be answered.
DATA = {
    "plain": (X, Y, 1e-9, 0.9),
    "tied": (np.ceil(X).astype(int), np.ceil(Y).astype(int), 1e-9, 0.9),
    "single": (X.astype(np.float32), Y.astype(np.float32), 2e-3, 0.9),
    "holed": (HOLED, Y, 1e-9, 0),
    "infinite": (np.where(np.arange(N) == 3, np.inf, X), Y, 1e-9, 0),
    "tiny": (np.array([0.1, 0.1, 0.1, 0.7]), np.array([0.3, 1.1, 0.3, 0.3]), 1e-6, 0),
}
FROZEN = stats.t(5, scale=2)


def unpacked(x, y):
    slope, intercept, r, _, error = stats.linregress(x, y)
    d, _ = stats.ks_2samp(x, y)
    tau, p = stats.kendalltau(x, y)
    return slope, intercept, r, error, d, tau, 1 - p, np.sqrt(p)


def fitted(x, y):
    model = stats.norm(loc=x.mean(), scale=y.std() + 1)
    return model.cdf(2), model.logpdf(y).sum(), *model.interval(0.9), FROZEN.sf(x.mean())


CASES = {
    "skew": lambda x, y: [stats.skew(x), stats.skew(x, bias=False, nan_policy="omit")],
    "kurtosis": lambda x, y: [stats.kurtosis(x), stats.kurtosis(x, -1, False, False)],
    "sem": lambda x, y: [stats.sem(x), stats.sem(x, ddof=0, nan_policy="omit")],
    "variation": lambda x, y: [stats.variation(x), stats.variation(x, ddof=1)],
    "moment": lambda x, y: [*stats.moment(x, [1, 2, 5]), stats.moment(x, 3, center=1)],
    "describe": lambda x, y: [*stats.describe(x)[2:], stats.describe(x).nobs],
    "zscore": lambda x, y: (stats.zscore(x, ddof=1) * y).mean(),
    "means": lambda x, y: [stats.gmean(x), stats.hmean(x), stats.gmean(x, weights=y)],
    "gstd": lambda x, y: stats.gstd(y),
    "tmean": lambda x, y: stats.tmean(x, (0.05, 3), (True, False)),
    "trim_mean": lambda x, y: [stats.trim_mean(x, 0.1), stats.trim_mean(x, 0.3, axis=-1)],
    "winsorize": lambda x, y: [
        stats.mstats.winsorize(x, 0.1).mean(),
        np.std(stats.mstats.winsorize(x, (None, 0.25), (False, False))),
        np.log(stats.mstats.winsorize(y, [0.2, 0])).mean(),
    ],
    "iqr": lambda x, y: [
        stats.iqr(x),
        stats.iqr(x, rng=(90, 10), scale="normal", nan_policy="omit"),
    ],
    "mad": lambda x, y: [
        stats.median_abs_deviation(x),
        stats.median_abs_deviation(x, center=np.mean, scale="normal"),
    ],
    "circular": lambda x, y: [stats.circmean(x, 24), stats.circstd(x, 9, 1), stats.circvar(x)],
    "mode": lambda x, y: stats.mode(x),
    "percentile": lambda x, y: [
        stats.percentileofscore(x, 2),
        stats.percentileofscore(x, y, "weak").mean(),
    ],
    "correlation": lambda x, y: correlation(x, y),
    "pearsonr": lambda x, y: [*stats.pearsonr(x, y), stats.pearsonr(x, y, alternative="less")[1]],
    "biserial": lambda x, y: stats.pointbiserialr(x > 1, y).correlation,
    "spearmanr": lambda x, y: [*stats.spearmanr(x, y), *stats.spearmanr(x, y, nan_policy="omit")],
    "kendalltau": lambda x, y: [*stats.kendalltau(x, y), stats.kendalltau(x, y, variant="c")[0]],
    "computed tau": lambda x, y: stats.kendalltau(x, y - y.max(), nan_policy="omit").statistic,
    "linregress": lambda x, y: [*stats.linregress(x, y), stats.linregress(x, y).intercept_stderr],
    "unpacked": unpacked,
    "ttest_ind": lambda x, y: [*stats.ttest_ind(x, y), stats.ttest_ind(x, y[y > 0.2]).df],
    "welch": lambda x, y: stats.ttest_ind(x, y, equal_var=False, nan_policy="omit"),
    "ttest_rel": lambda x, y: stats.ttest_rel(x, y, nan_policy="omit", alternative="greater"),
    "ttest_1samp": lambda x, y: stats.ttest_1samp(x, 1.5),
    "f_oneway": lambda x, y: stats.f_oneway(x, y, 2 * y),
    "kruskal": lambda x, y: stats.kruskal(x, y, 2 * y),
    "wilcoxon": lambda x, y: [
        *stats.wilcoxon(2 * x, y),
        *stats.wilcoxon(x - 2, None, "wilcox", True, "less"),
    ],
    "mannwhitneyu": lambda x, y: [
        *stats.mannwhitneyu(x, y),
        *stats.mannwhitneyu(x, y, False, "less"),
    ],
    "ks_2samp": lambda x, y: [stats.ks_2samp(x, y, side)[0] for side in ("less", "greater")],
    "wasserstein": lambda x, y: [
        stats.wasserstein_distance(x, y),
        stats.energy_distance(x, y / y.max()),
    ],
    "entropy": lambda x, y: [stats.entropy(x), stats.entropy(x, y, base=2)],
    "softmax": lambda x, y: [
        special.logsumexp(x),
        special.softmax(x) @ y,
        special.log_softmax(x)[0],
    ],
    "trapezoid": lambda x, y: integrate.trapezoid(y, x),
    "cosine": lambda x, y: distance.cosine(x, y),
    "frozen": fitted,
    "tvar": lambda x, y: [stats.tvar(x, (0.05, 3)), stats.tstd(x, ddof=0), stats.tsem(x)],
    "trimboth": lambda x, y: [stats.trimboth(y, 0.1).std(), np.mean(stats.trimboth(y, 0.2))],
    "score": lambda x, y: stats.scoreatpercentile(x, [10, 75]),
    "levene": lambda x, y: [*stats.levene(x, y), *stats.levene(x, y, 2 * y, center="mean")],
    "bartlett": lambda x, y: stats.bartlett(1.0 * x, 1.0 * y, 2.0 * y),
    "jarque_bera": lambda x, y: stats.jarque_bera(x),
    "ranksums": lambda x, y: stats.ranksums(x, y, "less"),
    "ecdf": lambda x, y: [stats.ecdf(x).cdf.evaluate(1), stats.ecdf(x).sf.evaluate(y).mean()],
    "distances": lambda x, y: [
        *[f(x, y) for f in (distance.euclidean, distance.sqeuclidean, distance.cityblock)],
        *[f(x, y) for f in (distance.chebyshev, distance.braycurtis, distance.canberra)],
        *[f(x, y) for f in (distance.correlation, distance.hamming, distance.jensenshannon)],
        distance.minkowski(x, y, p=3),
        distance.jaccard(x > 1, y > 2),
    ],
    "theilslopes": lambda x, y: [
        *stats.theilslopes(y, x)[:2],
        stats.theilslopes(y, x, method="joint")[1],
    ],
    "kstest": lambda x, y: [
        stats.kstest(x, "norm")[0],
        stats.kstest(x, "logistic", (y.mean(), 2))[0],
        stats.kstest(x, stats.norm.cdf, (y.mean(), 2))[0],
        stats.kstest(x, FROZEN.cdf)[0],
        stats.kstest(x, y)[0],
    ],
    "boxcox": lambda x, y: [stats.boxcox(np.asarray(x), 0.5).mean(), linalg.norm(x, 1)],
    "comb": lambda x, y: [special.comb(y, 2).sum(), special.comb((x > 1).sum(), 3)],
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("name", CASES)
def test_statistic(name, data):
    x, y, tolerance, share = DATA[data]
    assert_compiles(CASES[name], x, y, rtol=tolerance, atol=tolerance / 100, least_share=share)


@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
@pytest.mark.parametrize("data", ["plain", "tied", "holed", "infinite"])
@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
def test_ranks(method, data, nan_policy):
    def statistic(x, y):
        return np.nansum(stats.rankdata(x, method, nan_policy=nan_policy) * y)

    assert_compiles(statistic, *DATA[data][:2])


@pytest.mark.parametrize("name", ["skew", "sem", "means", "pearsonr", "spearmanr", "welch", "iqr"])
def test_nan_is_computed_and_not_left_to_the_function(name):
    assert_compiles(CASES[name], HOLED, Y)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: stats.skew(t.T, axis=-1, keepdims=True),
        lambda t: stats.trim_mean(t, 0.2),
        lambda t: stats.iqr(t, keepdims=True),
        lambda t: stats.zscore(t).max(axis=0),
        lambda t: stats.ttest_ind(t, t[:, :1] * 2),
        lambda t: stats.pearsonr(t.T, t[:, 0] ** 2, axis=-1).statistic,
        lambda t: stats.spearmanr(t).statistic,
        lambda t: stats.rankdata(t, axis=1).mean(axis=0),
        lambda t: (stats.rankdata(t, axis=0) * t).mean(axis=0),
        lambda t: special.softmax(t - t.mean(), axis=1).mean(axis=0),
        lambda t: stats.entropy(t.mean(axis=0)),
    ],
)
def test_tables(function):
    assert_compiles(function, TABLE)


@pytest.mark.parametrize("name", ["welch", "mannwhitneyu", "ks_2samp", "wasserstein", "kruskal"])
def test_independent_samples(name):
    assert_compiles(CASES[name], X, Y[:40], paired=False)


@pytest.mark.parametrize("method", ["cdf", "sf", "ppf", "isf", "pdf", "logpdf"])
@pytest.mark.parametrize(
    ("family", "n_shapes"),
    [("norm", 0), ("expon", 0), ("f", 2)]
    + [(name, 1) for name in ("t", "chi2", "gamma", "lognorm", "weibull_min")],
)
def test_distributions(family, n_shapes, method):
    function = getattr(getattr(stats, family), method)
    points = np.array([-np.inf, -1, 0, 0.01, 0.6, 1, 7, np.nan])

    def statistic(x):
        shapes = [3 * x.mean(), x.max()][:n_shapes]
        return function(points, *shapes, scale=x.std())

    assert_compiles(statistic, X)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, y: stats.ks_2samp(x, y).pvalue, "p-value"),
        (lambda x, y: [2 * one for one in stats.ks_2samp(x, y)], "p-value"),
        (lambda x, y: stats.ttest_ind(x, y, trim=0.1)[0], "trim"),
        (lambda x, y: stats.pearsonr(x, y).confidence_interval()[0], "confidence_interval"),
        (lambda x, y: stats.levy.cdf(x.mean()), "`scipy.stats.levy.cdf` does not compile"),
        (lambda x, y: stats.genextreme.fit(x), "`scipy.stats.genextreme.fit`"),
        (lambda x, y: distance.yule(x, y), "`scipy.spatial.distance.yule`"),
        (lambda x, y: stats.mstats.mquantiles(x), "`scipy.stats.mstats.mquantiles`"),
        (lambda x, y: stats.trimboth(x, 0.1)[0], "undefined"),
        (lambda x, y: stats.fisher_exact(counts(x > 1, y > 2)).pvalue, "p-value"),
    ],
)
def test_refusals(function, reason):
    assert reason in refusal(function, X, Y)


def counts(a, b):
    return stats.contingency.crosstab(a, b).count


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: [
            *stats.norm.fit(x),
            *stats.norm.fit(x, floc=1),
            *stats.lognorm.fit(x, floc=0),
        ],
        lambda x, y: [*stats.expon.fit(x), *stats.expon.fit(x, floc=0)],
        lambda x, y: stats.gumbel_r.interval(0.9, x.mean(), y.std()),
        lambda x, y: [
            (d := stats.gamma(2, x.mean(), y.std())).mean(),
            d.var(),
            d.std(),
            d.median(),
        ],
        lambda x, y: [d(x.std(), scale=2).mean() for d in (stats.lognorm, stats.weibull_min)],
        lambda x, y: [stats.cauchy.logpdf(x, 1, 2).sum(), stats.binom(9, 0.2).cdf(y).mean()],
        lambda x, y: [stats.poisson.pmf(2, x.mean()), stats.beta.ppf(0.1, x.sum(), y.sum())],
        lambda x, y: [d.cdf(x.mean()) for d in (stats.logistic, stats.gumbel_r)],
        lambda x, y: [stats.norm.logcdf(x.mean()), stats.norm.logsf(x.mean())],
        lambda x, y: [
            d.ppf(0.9, sign * x.mean(), 1, y.std())
            for d in (stats.genextreme, stats.genpareto, stats.pearson3)
            for sign in (1, -1)
        ],
        lambda x, y: stats.chi2_contingency(counts(x > 1, y > 2))[:3],
        lambda x, y: stats.chi2_contingency(counts(np.digitize(x, [0.6, 1.5]), y > 2), False)[3],
        lambda x, y: [
            stats.contingency.association(counts(np.digitize(x, [0.6, 1.5]), y > 2), method)
            for method in ("cramer", "tschuprow", "pearson")
        ],
        lambda x, y: stats.chisquare(np.bincount(x > 1)),
        lambda x, y: stats.chisquare(np.bincount(x > 1), np.array([0.3, 0.7]) * len(x)),
        lambda x, y: stats.fisher_exact(counts(x > 1, y > 2))[0],
        lambda x, y: stats.contingency.odds_ratio(counts(x > 1, y > 2), kind="sample").statistic,
        lambda x, y: (
            stats.contingency.relative_risk((x > 1).sum(), 99, (y > 2).sum(), 90).relative_risk
        ),
        lambda x, y: distance.mahalanobis(
            [x.mean(), y.mean()], [0, 1], np.linalg.inv(np.cov(x, y))
        ),
    ],
)
def test_distributions_and_tables_of_counts(function):
    assert_compiles(function, X, Y)


@pytest.mark.parametrize("name", sorted(set(CASES) - {"zscore", "softmax"}))
def test_series(name):
    if name in ("winsorize", "theilslopes") and pd.__version__.startswith("2."):
        assert "in place" in refusal(lambda x, y: CASES[name](pd.Series(x), pd.Series(y)), X, Y)
        return
    assert_compiles(lambda x, y: CASES[name](pd.Series(x), pd.Series(y)), X, Y, count=3)


@pytest.mark.parametrize(
    "function", [stats.zscore, stats.rankdata, special.softmax, stats.norm.cdf]
)
def test_an_array_never_takes_the_place_of_a_series(function):
    def spread(x):
        return function(pd.Series(x)).std()

    if isinstance(function(pd.Series(X)), pd.Series):
        assert "labels" in refusal(spread, X)
    else:
        assert_compiles(spread, X)


def moment(x, w, power):
    return w @ (x - w @ x) ** power


def weighted_r(x, y, w):
    return w @ ((x - w @ x) * (y - w @ y)) / np.sqrt(moment(x, w, 2) * moment(y, w, 2))


def signs(x):
    return np.sign(x[:, None] - x)


def trimmed(x, w):
    ends = np.clip(np.r_[0, w[x.argsort()].cumsum()], 0.1, 0.9)
    return np.diff(ends) @ np.sort(x) / 0.8


WEIGHTED = [
    (lambda x, y: stats.skew(x), lambda x, y, w: moment(x, w, 3) / moment(x, w, 2) ** 1.5),
    (lambda x, y: stats.kurtosis(x), lambda x, y, w: moment(x, w, 4) / moment(x, w, 2) ** 2 - 3),
    (lambda x, y: stats.sem(x), lambda x, y, w: np.sqrt(moment(x, w, 2) / (N - 1))),
    (lambda x, y: stats.gmean(x), lambda x, y, w: stats.gmean(x, weights=w)),
    (lambda x, y: stats.trim_mean(x, 0.1), lambda x, y, w: trimmed(x, w)),
    (lambda x, y: stats.trimboth(x, 0.1).mean(), lambda x, y, w: trimmed(x, w)),
    (lambda x, y: stats.norm.fit(x)[1], lambda x, y, w: moment(x, w, 2) ** 0.5),
    (lambda x, y: stats.ecdf(x).cdf.evaluate(1), lambda x, y, w: w @ (x <= 1)),
    (lambda x, y: stats.percentileofscore(x, 1), lambda x, y, w: 100 * w @ (x < 1)),
    (lambda x, y: stats.pearsonr(x, y)[0], weighted_r),
    (lambda x, y: stats.linregress(x, y)[0], lambda x, y, w: np.polyfit(x, y, 1, w=w**0.5)[0]),
    (
        lambda x, y: stats.spearmanr(x, y)[0],
        lambda x, y, w: weighted_r(signs(x) @ w, signs(y) @ w, w),
    ),
    (
        lambda x, y: stats.kendalltau(x, y)[0],
        lambda x, y, w: w @ (signs(x) * signs(y)) @ w / (1 - w @ w),
    ),
    (lambda x, y: stats.mannwhitneyu(x, y)[0], lambda x, y, w: N * N * w @ (x[:, None] > y) @ w),
    (
        lambda x, y: stats.wasserstein_distance(x, y),
        lambda x, y, w: stats.wasserstein_distance(x, y, w, w),
    ),
    (lambda x, y: distance.correlation(x, y), distance.correlation),
    (
        lambda x, y: stats.contingency.association(counts(x > 1, y > 2)),
        lambda x, y, w: abs(weighted_r(x > 1, y > 2, w)),
    ),
]
BAYESIAN = {
    "scheme": Bayesian(),
    "paired": True,
    "method": "percentile",
    "n_resamples": 50,
    "rng": 0,
}


@pytest.mark.parametrize(("function", "formula"), WEIGHTED)
def test_weighted_rows(function, formula):
    found = bootstrap((X, Y), function, **BAYESIAN)
    expected = bootstrap(
        (X, Y), lambda x, y, weights: formula(x, y, weights), engine="python", **BAYESIAN
    )
    np.testing.assert_allclose(found.bootstrap_distribution, expected.bootstrap_distribution, 1e-9)


@pytest.mark.parametrize("test", [stats.mannwhitneyu, stats.wilcoxon, stats.kendalltau])
def test_a_rank_test_has_no_weighted_p_value(test):
    with pytest.raises((TypeError, ValueError), match="no meaning for weighted rows"):
        bootstrap((X, Y), lambda x, y: test(x, y).pvalue, **BAYESIAN)


def test_kstest_of_a_shifted_normal_compiles_only_if_scipy_takes_it():
    def distance(x, y):
        return stats.kstest(x, "norm", (y.mean(), 2))[0]

    try:
        distance(X, Y)
    except TypeError:  # as in SciPy 1.18
        assert "this version of SciPy rejects" in refusal(distance, X, Y)
    else:
        assert_compiles(distance, X, Y)
