"""How often the intervals of `bootstrap` and `jackknife` cover, at small and awkward sizes.

The bootstrap is a large-sample method, and on few rows it falls short of 95%, in SciPy too. The
floors here are set by the coverage that docs/bootstrap.md states.
"""

import numpy as np
import pytest
from scipy import signal, stats

from bootmix.stats import (
    Bayesian,
    Block,
    Clustered,
    Parametric,
    Stratified,
    auc,
    bootstrap,
    jackknife,
)
from coverage_harness import assert_covers, assert_covers_or_warns

pytestmark = pytest.mark.slow
each_method = pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal"])


def interval(data, statistic, rng, **options):
    return bootstrap(data, statistic, n_resamples=999, rng=rng, **options).confidence_interval


@each_method
@pytest.mark.parametrize(("n", "least"), [(7, 0.87), (13, 0.91), (31, 0.93), (2049, 0.95)])
def test_the_mean_of_normal_rows(method, n, least):
    assert_covers(
        lambda rng: (interval((rng.normal(size=n),), np.mean, rng, method=method), 0), least=least
    )


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_one_sided_intervals(alternative):
    def trial(rng):
        return interval((rng.exponential(size=61),), np.mean, rng, alternative=alternative), 1

    assert_covers(trial, least=0.93)


@pytest.mark.parametrize(
    ("statistic", "draw", "truth", "least"),
    [
        (np.mean, lambda rng: [rng.lognormal(size=31)], np.exp(0.5), 0.88),
        (np.median, lambda rng: [rng.lognormal(size=31)], 1, 0.93),
        (np.std, lambda rng: [rng.normal(size=31)], 1, 0.9),
        (np.mean, lambda rng: [rng.random(31) < 0.3], 0.3, 0.93),
        (lambda a, b: a.sum() / b.sum(), lambda rng: rng.gamma(4, size=(2, 31)), 1, 0.93),
        (auc, lambda rng: [y := np.arange(31) % 2, rng.normal(y)], stats.norm.cdf(0.5**0.5), 0.93),
    ],
    ids=["skewed mean", "median", "sd", "proportion", "ratio", "auc"],
)
def test_other_statistics_of_31_rows(statistic, draw, truth, least):
    assert_covers(
        lambda rng: (interval(draw(rng), statistic, rng, paired=True), truth), least=least
    )


@each_method
@pytest.mark.parametrize("sizes", [[2] * 50, [3] * 50, [2, 3, 7] * 20, [2] * 40 + [150]], ids=sum)
def test_small_strata(method, sizes):
    strata = np.arange(len(sizes)).repeat(sizes)
    noise = 4 / np.sqrt(sizes)[strata]

    def trial(rng):
        x = rng.normal(strata, noise)
        return interval((x,), np.mean, rng, scheme=Stratified(strata), method=method), strata.mean()

    assert_covers(trial, 600, least=0.94)


def clustered_mean(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)

    def trial(rng):
        x = rng.normal(size=len(sizes))[labels] + rng.normal(size=len(labels))
        return interval((x,), np.mean, rng, scheme=Clustered(labels)), 0

    return trial


@pytest.mark.parametrize("sizes", [[5] * 30, [1, 4, 7] * 11, [3] * 101], ids=len)
def test_enough_clusters(sizes):
    assert_covers(clustered_mean(sizes), least=0.92)


@pytest.mark.parametrize("sizes", [[10] * 2, [10] * 6, [10] * 29, [500] + [2] * 99], ids=len)
def test_few_clusters(sizes):
    assert_covers_or_warns(clustered_mean(sizes), 200)


@pytest.mark.parametrize("kind", ["circular", "moving", "stationary"])
@pytest.mark.parametrize(
    ("n", "length", "least"), [(60, 20, 0.95), (241, 20, 0.86), (999, None, 0.91)]
)
def test_blocks(kind, n, length, least):
    def trial(rng):
        x = signal.lfilter([1], [1, -0.5], rng.normal(size=n + 50))[50:]
        return interval((x,), np.mean, rng, scheme=Block(length, kind)), 0

    assert_covers_or_warns(trial, least=least)


@pytest.mark.parametrize(("n", "least"), [(13, 0.9), (31, 0.93)])
def test_bayesian_and_parametric_schemes(n, least):
    def trial(rng):
        x = rng.normal(size=n)
        schemes = Bayesian(), Parametric(stats.norm(x.mean(), x.std()))
        ends = [interval((x,), np.mean, rng, scheme=s, method="percentile") for s in schemes]
        return np.transpose(ends), 0

    assert_covers(trial, least=least)


@pytest.mark.parametrize("n", [5, 13])
def test_the_jackknifes_error_with_students_t(n):
    def trial(rng):
        result = jackknife((rng.normal(size=n),), np.mean)
        return stats.t.interval(0.95, n - 1, result.estimate, result.standard_error), 0

    assert_covers(trial)


def test_the_harness_fails_rows_that_are_taken_as_independent():
    def trial(rng):
        return interval((rng.normal(size=40).repeat(4),), np.mean, rng), 0

    for check in (assert_covers, assert_covers_or_warns):
        with pytest.raises(AssertionError):
            check(trial, 200)
