"""Designs whose plain bootstrap interval is too short are corrected, or get a warning."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix.stats import Block, Clustered, Stratified, auc, bootstrap
from coverage_harness import assert_covers

MONTE_CARLO = 4 / np.sqrt(2 * 9999)  # four standard errors of a standard deviation


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def textbook_error(x, strata, shares=None):
    """Of the stratified mean, from each stratum's unbiased variance."""
    groups = pd.Series(x).groupby(strata)
    shares = groups.size() / len(x) if shares is None else shares
    return np.sqrt((shares**2 * groups.var() / groups.size()).sum())


@pytest.mark.parametrize("size", [2, 3, 10])
@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal"])
def test_equal_strata_keep_their_draws_and_widen_the_rest(size, method):
    strata = np.arange(60).repeat(size)
    x = np.random.default_rng(size).normal(strata)
    result = bootstrap((x,), np.mean, scheme=Stratified(strata), method=method, rng=0)
    factor = np.sqrt(size / (size - 1))
    assert_allclose(result.standard_error, factor * result.bootstrap_distribution.std(ddof=1))
    assert_allclose(result.standard_error, textbook_error(x, strata), MONTE_CARLO)
    assert_allclose(np.ptp(result.confidence_interval), 2 * 1.96 * result.standard_error, 0.04)


@pytest.mark.parametrize("noisy", [2, 12, 150])
@pytest.mark.parametrize(
    ("engine", "method"), [("auto", "basic"), ("python", "basic"), ("python", "BCa")]
)
def test_unequal_strata_count_by_their_share_of_the_variance(noisy, engine, method, rng):
    sizes = np.repeat([2, 12, 150], [40, 8, 1])
    strata = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    x = rng.normal(strata, np.where(sizes[strata] == noisy, 3, 1))
    options = {"scheme": Stratified(strata), "engine": engine, "method": method, "rng": 0}
    result = bootstrap((np.c_[x, x % 1],), np.mean, **options)
    expected = [textbook_error(x, strata), textbook_error(x % 1, strata)]
    assert_allclose(result.standard_error, expected, MONTE_CARLO)


def test_a_mean_of_the_stratas_own_means(rng):
    sizes = np.repeat([2, 8], 25)
    strata = np.arange(50).repeat(sizes)
    x = rng.normal(0, np.sqrt(sizes[strata]))
    result = bootstrap(
        (x, strata),
        lambda x, strata: np.mean(np.bincount(strata, x) / np.bincount(strata)),
        paired=True,
        scheme=Stratified(strata),
        rng=0,
    )
    assert_allclose(result.standard_error, textbook_error(x, strata, 1 / 50), MONTE_CARLO)


def test_a_stratified_sample_beside_a_plain_one(rng):
    strata = np.arange(50).repeat(2)
    a, b = rng.normal(size=100), rng.normal(size=150)
    result = bootstrap(
        (a, b), lambda a, b: a.mean() - b.mean(), scheme=[Stratified(strata), None], rng=0
    )
    expected = np.hypot(textbook_error(a, strata), b.std() / np.sqrt(150))
    assert_allclose(result.standard_error, expected, 1.3 * MONTE_CARLO)


def test_many_rows_in_python_cost_a_bounded_number_of_calls(rng):
    sizes, calls = np.r_[np.tile([2, 3], 800), 3000], []
    strata = np.arange(len(sizes)).repeat(sizes)
    x = rng.normal(0, np.where(sizes[strata] == 2, 4, 1))
    options = {"scheme": Stratified(strata), "method": "basic", "n_resamples": 200, "rng": 0}
    result = bootstrap((x,), lambda x: calls.append(1) or x.mean(), engine="python", **options)
    assert len(calls) <= 1 + 200 + 2048
    assert_allclose(result.standard_error, bootstrap((x,), np.mean, **options).standard_error, 0.02)


def test_a_statistic_that_relies_on_the_rows_places(rng):
    strata = np.arange(20).repeat([2, 4] * 10)
    x, shares = rng.normal(size=60), rng.exponential(size=20)
    weights = (shares / np.bincount(strata))[strata]
    result = bootstrap(
        (x,), lambda x: weights @ x, scheme=Stratified(strata), method="basic", rng=0
    )
    assert_allclose(result.standard_error, textbook_error(x, strata, shares), MONTE_CARLO)


def test_strata_count_by_their_rows_where_no_one_row_moves_the_statistic():
    strata, x = np.arange(20).repeat([2, 4] * 10), np.tile([0, 1, 1, 1, 2, 2], 10)
    result = bootstrap((x,), np.median, scheme=Stratified(strata), method="basic", rng=0)
    factor = result.standard_error / result.bootstrap_distribution.std(ddof=1)
    assert_allclose(factor**2, 1 + (20 / 1 + 40 / 3) / 60)


def test_a_widened_interval_stays_among_possible_values():
    ill = np.arange(40) < 2
    risk = np.r_[3, 1.2, np.linspace(-2, 2, 38)]
    result = bootstrap(
        (ill, risk), auc, paired=True, scheme=Stratified(ill), method="percentile", rng=0
    )
    assert result.confidence_interval.high == 1


def test_large_strata_are_left_alone(rng):
    x = rng.normal(size=200)
    result = bootstrap(
        (x,), np.mean, scheme=Stratified(np.arange(200) % 2), method="percentile", rng=0
    )
    assert_allclose(result.standard_error, result.bootstrap_distribution.std(ddof=1))


def test_pairs_cover():
    scheme = Stratified(np.arange(50).repeat(2))

    def trial(rng):
        result = bootstrap(
            (rng.normal(size=100),), np.mean, scheme=scheme, n_resamples=999, rng=rng
        )
        return result.confidence_interval, 0

    assert_covers(trial, 300)


X = np.random.default_rng(0).normal(size=600)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (Clustered(np.arange(600) % 12), "too few clusters: `scheme` has 12"),
        (Clustered(np.minimum(np.arange(600), 300)), "too few clusters in effect: the 301"),
        (Block(100), "too few blocks"),
        (Stratified(np.minimum(np.arange(600), 200)), "200 strata in `scheme` have one row"),
    ],
)
def test_too_few_units_warn_at_the_callers_line(scheme, message):
    with pytest.warns(RuntimeWarning, match=message) as caught:
        bootstrap((X,), np.mean, scheme=scheme, n_resamples=200, rng=0)
    assert [one.filename for one in caught] == [__file__]


@pytest.mark.parametrize("hold", [np.array, list, lambda a: pd.Series(a).astype(str)])
def test_independent_samples_that_share_cluster_labels_warn(hold):
    def run(shift):
        schemes = [Clustered(hold(np.arange(600) // 10 + offset)) for offset in (0, shift)]
        return bootstrap((X, X[::-1]), lambda a, b: a.mean() - b.mean(), scheme=schemes, rng=0)

    with pytest.warns(RuntimeWarning, match=r"share 45 cluster labels.*paired=True"):
        shared = run(15)
    assert_array_equal(shared.bootstrap_distribution, run(60).bootstrap_distribution)


def test_a_result_used_again_keeps_its_widening(rng):
    data, options = (rng.normal(size=120),), {"method": "percentile", "rng": 0}
    first = bootstrap(data, np.mean, scheme=Stratified(np.arange(120) // 2), **options)
    again = bootstrap(data, np.mean, n_resamples=0, bootstrap_result=first, **options)
    assert again.standard_error == first.standard_error
    assert again.confidence_interval == first.confidence_interval
    with pytest.warns(RuntimeWarning, match="Pass the same `scheme` again"):
        bootstrap(data, np.mean, n_resamples=9, bootstrap_result=again, **options)


@pytest.mark.parametrize("method", ["BCa", "percentile"])
@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_a_statistic_that_two_clusters_decide_warns(method, engine, rng):
    clusters = np.arange(120) // 3
    values = (-1.0) ** clusters + rng.normal(size=120) / 3
    options = {"paired": True, "method": method, "engine": engine, "n_resamples": 199, "rng": 0}

    def run(weights):
        statistic = lambda v, w: np.average(v, weights=w)  # noqa: E731
        return bootstrap((values, weights), statistic, scheme=Clustered(clusters), **options)

    run(np.ones(120))
    with pytest.warns(RuntimeWarning, match="One or two clusters in effect decide"):
        run(np.where(clusters < 2, 200.0, 1))


def test_a_few_small_strata_warn(rng):
    with pytest.warns(RuntimeWarning, match="5 degrees of freedom"):
        bootstrap((rng.normal(size=10),), np.mean, scheme=Stratified(np.arange(10) // 2), rng=0)
