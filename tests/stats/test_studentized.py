"""The bootstrap-t, and the standard errors that it derives from a statistic's graph."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import bootmix
from bootmix._core.seeds import draw_seed
from bootmix.stats import (
    Bayesian,
    Block,
    Clustered,
    Counted,
    Stratified,
    bootstrap,
    correlation,
    jackknife,
)
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._reductions.sums import Sums
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples
from bootmix.stats._studentizing import DerivedErrors

RNG = np.random.default_rng(0)
X = RNG.lognormal(sigma=0.5, size=3000)
Y = X + RNG.normal(size=3000)
K = Y + RNG.normal(size=3000) > 1
T = {"method": "studentized", "n_resamples": 199, "rng": 0}
SEED = {"low": 1, "high": 2}


def derived(data, statistic, scheme=None):
    samples = check_samples(data, 0, True)
    return DerivedErrors(PythonEngine(samples, make_resamplers(scheme, samples), statistic, None))


def sem(x):
    return x.std(ddof=1) / np.sqrt(len(x))


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from([12, 100, 3000]), st.sampled_from([0, 1e6]), st.sampled_from([1e-9, 1]))
def test_the_mean_gets_the_textbook_interval(n, offset, unit):
    x, seen = unit * (X[:n] + offset), []

    def noting(sample):
        seen.append((sample.mean(), sem(sample)))
        return sample.mean()

    bootstrap((x,), noting, **T | {"method": "percentile", "engine": "python"})
    means, errors = np.transpose(seen[1:])
    expected = -sem(x) * np.quantile((means - x.mean()) / errors, [0.975, 0.025])
    for options in {}, {"standard_error": sem}, {"standard_error": stats.sem, "engine": "python"}:
        result = bootstrap((x,), np.mean, **T, **options)
        assert_allclose(result.confidence_interval - x.mean(), expected, rtol=1e-6)


SMOOTH = {
    "masked difference": lambda x, y, k: x[k].mean() - x[~k].mean(),
    "share": lambda x, y, k: k.sum() / len(k),
    "odds": lambda x, y, k: (k & (x > 1)).sum() / (~k).sum(),
    "ratio": lambda x, y, k: y.sum() / x.sum(),
    "sum": lambda x, y, k: x.sum(),
    "sd": lambda x, y, k: y.std(ddof=1),
    "absolute deviation": lambda x, y, k: np.abs(x - x.mean()).mean(),
    "downside": lambda x, y, k: np.sqrt(np.mean(np.minimum(y - y.mean(), 0) ** 2)),
    "missing": lambda x, y, k: np.nanmean(np.where(k, x, np.nan)),
    "skew": lambda x, y, k: stats.skew(y),
    "correlation": lambda x, y, k: correlation(x, y),
    "spearman": lambda x, y, k: stats.spearmanr(x, y).statistic,
    "line": lambda x, y, k: np.polyfit(x, y, 1),
    "lstsq": lambda x, y, k: np.linalg.lstsq(np.c_[x, k], y)[0],
    "f1": lambda x, y, k: metrics.f1_score(k, x > 1, average="macro"),
    "auc": lambda x, y, k: metrics.roc_auc_score(k, x),
    "guarded": lambda x, y, k: y.sum() / x.sum() if x.sum() > 0 else 0.0,
}


@pytest.mark.parametrize("name", SMOOTH)
def test_a_derived_error_is_the_jackknifes_on_many_rows(name):
    errors, statistic = derived((X, Y, K), SMOOTH[name]), SMOOTH[name]
    assert_allclose(
        errors.estimate, jackknife((X, Y, K), statistic, paired=True).standard_error, 0.02
    )
    (rows,) = errors.python.resamplers[0].rows(SEED, np.array([5]))
    again = derived((X[rows], Y[rows], K[rows]), statistic).estimate
    assert_allclose(errors.replicates(SEED, 5, 6)[..., 0], again, rtol=1e-8)


@pytest.mark.parametrize("name", SMOOTH)
def test_under_clusters_it_is_the_bootstraps_own(name):
    scheme = Clustered(np.sort(np.random.default_rng(1).integers(400, size=3000)))
    data = tuple(one[np.argsort(Y + 3 * np.sin(np.arange(3000)))] for one in (X, Y, K))
    options = {"paired": True, "scheme": scheme, "method": "normal", "n_resamples": 2000, "rng": 0}
    expected = bootstrap(data, SMOOTH[name], **options).standard_error
    assert_allclose(derived(data, SMOOTH[name], scheme).estimate, expected, rtol=0.08)


def test_the_errors_of_a_mean_under_strata_and_clusters_are_the_textbook_ones():
    x, labels = X[:200], np.random.default_rng(2).integers(30, size=200)
    errors = derived((x,), np.mean, Stratified(labels))
    (rows,) = errors.python.resamplers[0].rows(SEED, np.array([3]))
    strata = pd.Series(x[rows]).groupby(labels)
    assert_allclose(
        errors.replicates(SEED, 3, 4), np.sqrt((strata.var() * strata.size()).sum()) / 200
    )
    totals = np.bincount(labels, x - x.mean())
    expected = np.sqrt(totals @ totals * 30 / 29) / 200
    assert_allclose(derived((x,), np.mean, Clustered(labels)).estimate, expected)


@pytest.mark.parametrize("name", SMOOTH)
def test_counted_rows_have_the_errors_of_the_rows_spelled_out(name):
    data, counts, statistic = (X[:90], Y[:90], K[:90]), np.arange(90) % 4, SMOOTH[name]
    options = {"paired": True, "scheme": Counted(counts)}
    result = bootstrap(data, statistic, **options, **T)
    samples = check_samples(data, 0, True)
    (resampler,) = make_resamplers(Counted(counts), samples)
    (drawn,) = resampler.weights(draw_seed(0), np.array([5]))
    error, own = (derived([x.repeat(c) for x in data], statistic).estimate for c in (counts, drawn))
    t = (result.bootstrap_distribution[..., 5] - result.estimate) / own
    assert_allclose(result._rescaled[..., 5], result.estimate + error * t, rtol=1e-7)


def test_a_surveys_total_has_the_textbook_error_and_its_resamples_an_unbiased_one():
    x, clusters = X[:120], np.arange(120) // 3
    errors = derived((x,), np.sum, Clustered(clusters, strata=clusters // 4))
    variance = 4 * x.reshape(10, 4, 3).sum(axis=2).var(axis=1, ddof=1).sum()
    assert_allclose(errors.estimate**2, variance)
    assert_allclose(np.mean(errors.replicates(SEED, 0, 4000) ** 2), variance, rtol=0.03)
    with pytest.raises(ValueError, match="two clusters"):
        derived((x,), np.sum, Clustered(clusters, strata=clusters // 2))


def test_independent_samples_get_welchs_error():
    data, difference = (X[:40], Y[:70]), lambda a, b: a.mean() - b.mean()
    welch = bootstrap(data, difference, standard_error=lambda a, b: np.hypot(sem(a), sem(b)), **T)
    assert_allclose(bootstrap(data, difference, **T).confidence_interval, welch.confidence_interval)


@pytest.mark.parametrize(
    ("statistic", "words"),
    [
        (np.median, "not smooth"),
        (np.max, "not smooth"),
        (lambda x: np.mean(x > x.mean()), "not smooth"),
        (lambda x: x[x > x.mean()].mean(), "not smooth"),
        (lambda x: stats.trim_mean(x, 0.1), "not smooth"),
        (lambda x: np.floor(x - x.mean()).mean(), "not smooth"),
        (lambda x: (x - x.mean()).astype(int).mean(), "not smooth"),
        (lambda x: np.diff(x).std(), "their order"),
        (lambda x: x.mean() if x.mean() > X[:100].mean() - 0.01 else x.std(), "another branch"),
        (lambda x: np.where(x.mean() > X[:100].mean(), x.mean() + 1, x.std()), "another branch"),
        (lambda x: np.mean(x % x.mean()), "not smooth"),
        (lambda x: stats.shapiro(x).statistic, "shapiro"),
    ],
)
def test_a_statistic_without_derivatives_asks_for_a_function(statistic, words):
    with pytest.raises(ValueError, match=f"{words}.*`standard_error=`"):
        bootstrap((X[:100],), statistic, **T)


def test_a_run_is_the_same_on_an_executor_extended_resumed_or_stored(tmp_path):
    def run(**options):
        return bootstrap((np.c_[X, Y],), np.std, **T | options)

    for by in None, K:
        expected, path = run(by=by), tmp_path / str(by is None)
        with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
            others = [run(by=by)]
        first = pickle.loads(pickle.dumps(run(by=by, n_resamples=99)))
        others += [run(by=by, n_resamples=100, bootstrap_result=first)]
        others += [run(by=by, checkpoint=path), run(by=by, checkpoint=path)]
        for other in others:
            assert_array_equal(other.confidence_interval, expected.confidence_interval)
        assert_allclose(expected.pvalue(expected.confidence_interval.high), 0.05)
        with pytest.raises(ValueError, match="checkpoint"):
            run(by=by, checkpoint=path, method="BCa")
    errors = derived((X,), np.std)
    assert_array_equal(pickle.loads(pickle.dumps(errors)).estimate, errors.estimate)


def test_a_choice_among_group_means_is_refused_but_a_rare_class_is_not():
    def top(y, group):
        means = np.bincount(group, y) / np.bincount(group)
        return means[means > 1].mean()

    with pytest.raises(ValueError, match="another branch"):
        bootstrap((Y, np.arange(3000) % 50), top, paired=True, **T)
    truth, guess = np.r_[np.arange(58) % 2, 2, 2], np.r_[np.arange(58) % 3 % 2, 2, 1]
    f1 = partial(metrics.f1_score, average="macro", labels=[0, 1, 2], zero_division=0)
    assert np.isfinite(bootstrap((truth, guess), f1, paired=True, **T).confidence_interval).all()


def test_resamples_without_spread_warn():
    with pytest.warns(stats.DegenerateDataWarning, match="endless"):
        bootstrap(([9.99] * 18 + [19.99, 29.99],), np.mean, **T)
    few = bootstrap(([0] * 45 + [1] * 5,), np.std, **T | {"n_resamples": 2000})
    assert few.bootstrap_distribution.min() == 0
    assert np.isfinite(few.confidence_interval).all()
    with pytest.warns(stats.DegenerateDataWarning, match="endless"):
        assert bootstrap(([0] * 9 + [1],), np.mean, **T).confidence_interval.high == np.inf
    with pytest.warns(stats.DegenerateDataWarning, match="standard error is 0"):
        assert np.isnan(bootstrap(([1] * 9,), np.mean, **T).confidence_interval).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"standard_error": 0.1}, "must be a function"),
        ({"standard_error": sem, "method": "BCa"}, "needs method='studentized'"),
        ({"standard_error": lambda x: [1, 2]}, "must return what `statistic` does"),
        ({"standard_error": lambda x: -sem(x)}, "negative"),
        ({"standard_error": sem, "bootstrap_result": bootstrap((X[:100],), np.mean, **T)}, "`sem`"),
        ({"scheme": Block(2)}, "`scheme`.*`standard_error=`"),
        ({"scheme": Bayesian()}, "posterior"),
        ({"bootstrap_result": bootstrap((X[:100],), np.mean, rng=0)}, "Draw a new run"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        bootstrap((X[:100],), np.mean, **T | options)


def test_one_pass_gives_the_replicates_and_their_errors(monkeypatch):
    x, passes, resampled = np.random.default_rng(0).lognormal(size=(2, 90)), [], Sums.resampled
    monkeypatch.setattr(
        Sums, "resampled", lambda *a, **k: passes.append(a[3]) or resampled(*a, **k)
    )
    options = {"paired": True, "method": "studentized", "n_resamples": 500, "rng": 0}
    ours = bootstrap(x, lambda a, b: a.sum() / b.sum(), **options)
    assert passes.count(500) == 1
    python = bootstrap(x, lambda a, b: a.sum() / b.sum(), engine="python", **options)
    np.testing.assert_allclose(ours.bootstrap_distribution, python.bootstrap_distribution, 1e-12)
    np.testing.assert_allclose(ours.confidence_interval, python.confidence_interval, 1e-12)
