"""`bootstrap` against SciPy and against published answers."""

import inspect
import pickle
from functools import partial

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import classic_data as classic
from bootmix.stats import bootstrap, correlation
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._intervals import acceleration
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples
from reference.resample import summaries as summaries_twins

X, Y = np.random.default_rng(0).lognormal(size=(2, 40))
CUBE = np.random.default_rng(1).lognormal(size=(3, 20, 4))


def difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def two_moments(x, axis):
    return x.mean(axis), x.std(axis)


CALLS = {
    "mean": ((X,), np.mean, {}),
    "std": ((X,), partial(np.std, ddof=1), {}),
    "median": ((X,), np.median, {}),
    "quantiles": ((X,), partial(np.quantile, q=[0.2, 0.7]), {}),
    "0/1 data": (((X > 1) * 1.0,), np.mean, {}),
    "0/1 columns": (((CUBE[0] > 1.5) * 1.0,), np.var, {}),
    "paired 0/1 columns": ((*(CUBE[:2] > 1) * 0.1,), difference, {"paired": True}),
    "correlation": ((X, Y), correlation, {"paired": True}),
    "two samples": ((X, Y[:25]), difference, {}),
    "no axis": ((X, Y[:25]), lambda x, y: x.mean() / y.mean(), {}),
    "no axis, vector": ((CUBE,), lambda x: np.array([x.mean(), x.std()]), {"axis": 1}),
    "N-D": ((CUBE,), np.var, {"axis": -2}),
    "broadcast": ((CUBE, CUBE[0, :9, :1]), difference, {"axis": 1}),
    "vector": ((CUBE,), lambda x, axis: np.stack(two_moments(x, axis)), {"axis": 1}),
}


def test_signature_extends_scipys():
    ours, theirs = (inspect.signature(f).parameters for f in (bootstrap, stats.bootstrap))
    for name, parameter in theirs.items():
        assert (ours[name].kind, ours[name].default) == (parameter.kind, parameter.default)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_scipys_distribution_gives_scipys_interval(call, method, alternative):
    if call is CALLS["broadcast"] and scipy.__version__.startswith("1.15."):
        pytest.skip("SciPy broadcasts the samples from 1.16")
    data, statistic, options = call
    options = {**options, "method": method, "alternative": alternative, "confidence_level": 0.9}
    theirs = stats.bootstrap(data, statistic, n_resamples=200, rng=0, **options)
    ours = bootstrap(data, statistic, n_resamples=0, bootstrap_result=theirs, **options)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval, 1e-10, 1e-16, strict=True)
    assert_allclose(ours.standard_error, theirs.standard_error, rtol=1e-12, strict=True)
    assert type(ours.confidence_interval.low) is type(theirs.standard_error)
    fresh = bootstrap(data, statistic, n_resamples=200, rng=0, **options)
    assert fresh.bootstrap_distribution.shape == theirs.bootstrap_distribution.shape


@pytest.mark.parametrize("method", ["percentile", "basic", "BCa"])
def test_coverage_matches_scipys(method):
    samples = np.random.default_rng(5).exponential(size=(300, 25))
    covered = []
    for function in (bootstrap, stats.bootstrap):
        call = partial(function, n_resamples=500, method=method, confidence_level=0.9)
        results = (call((x,), np.mean, rng=seed) for seed, x in enumerate(samples))
        low, high = np.transpose([result.confidence_interval for result in results])
        covered.append((low < 1) & (high > 1))
    disagreements = np.sum(covered[0] != covered[1])
    assert abs(covered[0].sum() - covered[1].sum()) <= 3 * np.sqrt(disagreements)  # McNemar
    assert disagreements < 15
    assert 0.8 < covered[0].mean() < 0.94


def test_normal_interval_estimate_and_bias():
    result = bootstrap((X,), np.var, method="normal", rng=0)
    assert result.estimate == X.var()
    assert_allclose(result.bias, result.bootstrap_distribution.mean() - X.var())
    assert result.bias == pytest.approx(-X.var() / len(X), abs=4 * result.standard_error / 100)
    assert_allclose(
        result.confidence_interval, stats.norm.interval(0.95, X.var(), result.standard_error)
    )


def test_law_school_standard_error():
    data = (classic.LAW_LSAT, classic.LAW_GPA)
    result = bootstrap(data, correlation, paired=True, n_resamples=100_000, rng=0)
    assert result.estimate == pytest.approx(0.7763745, abs=1e-7)
    assert result.standard_error == pytest.approx(0.134, abs=0.002)  # 4 Monte Carlo errors


@pytest.mark.parametrize(
    ("x", "statistic", "level", "expected"),
    [
        (classic.SPATIAL_A, np.var, 0.9, (116.0, 260.7)),
        (classic.AIRCONDIT_HOURS, np.mean, 0.95, (57.1, 226.5)),
    ],
)
def test_bca_interval_of_r_boot(x, statistic, level, expected):
    result = bootstrap((x,), statistic, confidence_level=level, n_resamples=500_000, rng=0)
    assert_allclose(result.confidence_interval, expected, rtol=0.01)  # R's are random too


@pytest.mark.parametrize(
    ("data", "statistic", "expected"),
    [
        ((classic.SPATIAL_A,), np.var, pytest.approx(0.061, abs=5e-4)),
        (
            (classic.MOUSE_TREATED, classic.MOUSE_CONTROL),
            difference,
            pytest.approx(0.0110082283440267, rel=1e-12),
        ),
    ],
)
def test_published_acceleration(data, statistic, expected):
    samples = check_samples(data, 0, False)
    engine = choose_engine(
        samples, make_resamplers(None, samples), statistic, None, None, "auto", 1
    )
    left_out = map(engine.left_out, range(len(data)))
    assert acceleration(lambda: left_out, np.zeros(1), np.ones(1))[0] == expected


def test_acceleration_over_many_chunks():
    x = np.sort(np.random.default_rng(0).pareto(1.5, 100_000))
    result = bootstrap((x,), np.mean, n_resamples=500, rng=0)
    accelerated = summaries_twins.acceleration((x.sum() - x) / (len(x) - 1))
    expected = summaries_twins.bca_interval(result.bootstrap_distribution, x.mean(), accelerated)
    assert_allclose(result.confidence_interval, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("x", "statistic"),
    [([1, 2, 2, 2, 3], np.median), ([0.1, 0.7] * 10, lambda x: np.mean(np.abs(x - 0.4)) + x.var())],
)
def test_undefined_acceleration_is_zero_with_a_warning(x, statistic):
    with pytest.warns(stats.DegenerateDataWarning, match="acceleration is undefined") as caught:
        result = bootstrap((x,), statistic, rng=0)
    assert caught[0].filename == __file__
    expected = summaries_twins.bca_interval(result.bootstrap_distribution, result.estimate, 0)
    assert_allclose(result.confidence_interval, expected)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("statistic", [np.mean, partial(np.quantile, q=0.3)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scipys_float32_distribution_gives_scipys_interval(seed, statistic):
    x = (
        np.random.default_rng(seed).integers(0, 3 if statistic is np.mean else 999, 20) / 10
    ).astype("f4")
    theirs = stats.bootstrap((x,), statistic, n_resamples=500, rng=0)
    ours = bootstrap((x,), statistic, n_resamples=0, bootstrap_result=theirs)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-4)


def test_bca_beyond_its_pole_gives_no_number():
    with pytest.warns(stats.DegenerateDataWarning, match="too skewed"):
        result = bootstrap(([0] * 29 + [1],), np.mean, confidence_level=1 - 1e-10, rng=0)
    assert np.isnan(result.confidence_interval.high)


@pytest.mark.parametrize("value", [10_000.0, 0.1])
def test_constant_data(value):
    with pytest.warns(
        stats.DegenerateDataWarning, match="BCa confidence interval cannot"
    ) as caught:
        result = bootstrap(([value] * 35,), np.mean)
    assert caught[0].filename == __file__
    assert np.isnan(result.confidence_interval).all()
    assert result.standard_error == 0
    interval = bootstrap(([value] * 35,), np.mean, method="percentile").confidence_interval
    assert_allclose(interval, value, rtol=1e-15)


@pytest.mark.parametrize("statistic", [np.sum, sum, lambda x: int((x > 3).sum()), np.count_nonzero])
def test_integer_valued_statistic(statistic):
    counts = np.random.default_rng(0).poisson(2, 30)
    whole, real = (bootstrap((x,), statistic, rng=0) for x in (counts, counts.astype(float)))
    assert np.isfinite(whole.confidence_interval).all()
    assert whole.confidence_interval == real.confidence_interval


@pytest.mark.parametrize("statistic", [np.mean, np.median, np.ptp])
def test_one_seed_extends_a_run(statistic):
    run = partial(bootstrap, (X,), statistic, rng=3, method="basic")
    extended = run(n_resamples=300, bootstrap_result=run(n_resamples=400))
    assert_array_equal(extended.bootstrap_distribution, run(n_resamples=700).bootstrap_distribution)


def test_result_pickles_and_prints():
    result = bootstrap((X,), np.mean, rng=0)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert f"estimate={result.estimate}," in repr(result)
