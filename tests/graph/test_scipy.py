"""SciPy's statistics, recorded and compared with SciPy."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.spatial import distance

from bootmix.stats import correlation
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
@pytest.mark.parametrize(("family", "n_shapes"), [("norm", 0), ("t", 1), ("chi2", 1), ("f", 2)])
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
        (lambda x, y: stats.cauchy.cdf(x.mean()), "does not compile"),
    ],
)
def test_refusals(function, reason):
    assert reason in refusal(function, X, Y)
