"""The restricted wild cluster bootstrap-t of `bootstrap_regression`."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._core.seeds import draw_seed
from bootmix._execution import batches
from bootmix.linear_model import bootstrap_regression
from reference.linear import with_ones
from reference.linear.refit import refits
from reference.linear.restricted import statistic_terms, t_statistics
from regression_cases import clustered_data

X, Y, GROUPS = clustered_data(np.random.default_rng(0), [10] * 8)


def wild(x=X, y=Y, groups=GROUPS, **options):
    options = {"n_resamples": 999, "rng": 5} | options
    return bootstrap_regression(x, y, method="wild", groups=groups, **options)


def percentiles(result):
    return np.quantile(result.coef_distribution, [0.025, 0.975], axis=1)


@given(count=st.sampled_from([2, 12, 40]), p=st.integers(1, 6), n_units=st.integers(1, 70))
def test_the_kernel(variant, count, p, n_units):
    rng, seed = np.random.default_rng(0), draw_seed(5)
    scores, loadings = rng.normal(size=(3, p + 1, count, 2)), rng.normal(size=(3, count, p))
    terms = kernels.restricted.statistic_terms(scores, loadings, count <= 12, seed, 7, n_units, 3)
    expected = statistic_terms(scores, loadings, seed, range(7, 7 + n_units))
    assert_allclose(terms, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:No test is possible", "ignore:Fewer than 3")
@given(
    count=st.sampled_from([6, 12, 13]),
    model=st.sampled_from(["origin", "intercept", "fixed effects", "collinear fixed effects"]),
    null=st.sampled_from([0, 0.8, 1.1]),
    largest=st.sampled_from([4, 25]),
)
def test_against_the_reference(variant, count, model, null, largest):
    rng = np.random.default_rng(count)
    x, y, groups = clustered_data(rng, np.r_[1, rng.integers(2, largest + 1, count - 1)])
    x[:, 0] += rng.normal(size=len(x))
    mixed = np.r_[np.unique(groups, return_index=True)[1], rng.permutation(len(x))]
    x, y, groups = x[mixed], y[mixed] + rng.normal(size=len(mixed)), groups[mixed]
    if "fixed" in model:
        x = np.c_[x, np.eye(count)[groups, int(model == "fixed effects") :]]
    result = wild(x, y, groups, fit_intercept=model != "origin", n_resamples=39)
    design = x if model == "origin" else with_ones(x)
    for j in range(2):
        t, draws = t_statistics(design, y, groups, j, null, draw_seed(5), range(39))
        a, b, c, d, e = result._test.terms[j]
        assert_allclose((a + b * t) / np.sqrt(c + 2 * d * t + e * t * t), draws, atol=1e-7)
        extreme = {"two-sided": abs(draws) >= abs(t), "less": draws <= t, "greater": draws >= t}
        for alternative, hits in extreme.items():
            assert result.pvalue(null, alternative)[j] == (1 + hits.sum()) / 40
    assert np.isnan([result.pvalue()[2:], *np.array(result.confidence_interval())[:, 2:]]).all()


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95, 0.99])
def test_the_interval_ends_where_the_test_starts_to_reject(level):
    result, size = wild(), round(1 - level, 2)
    low, high = result.confidence_interval(level)
    for end, outwards in [(low, low - high), (high, high - low)]:
        assert (result.pvalue(end - 1e-8 * outwards) > size).all()
        for step in (1e-8, 0.1, 1, 100):
            assert (result.pvalue(end + step * outwards) <= size).all()


def test_too_few_resamples_reject_nothing():
    assert_array_equal(wild(n_resamples=18).confidence_interval(), [[-np.inf] * 2, [np.inf] * 2])


def test_the_distribution_is_that_of_the_unrestricted_draws():
    expected = refits(X, Y, GROUPS, "wild", draw_seed(5), range(20), True, 0)
    assert_allclose(wild(n_resamples=20).coef_distribution, expected[:2])


def test_a_ridge_keeps_percentile_intervals():
    with pytest.warns(RuntimeWarning, match="only 8 clusters"):
        result = wild(alpha=1)
    assert_allclose(result.confidence_interval(), percentiles(result))


def test_a_pickle_keeps_the_test_and_one_without_it_gives_percentiles():
    result = wild()
    stored = pickle.dumps(result)
    assert_array_equal(pickle.loads(stored).confidence_interval(), result.confidence_interval())
    state, earlier = result.__getstate__(), object.__new__(type(result))
    del state["bootmix_workings"]["test"]
    earlier.__setstate__(state)
    assert_allclose(earlier.confidence_interval(), percentiles(result))


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-170, 1e-100), (1e170, 1), (1e-5, 1e170)])
def test_any_units(x_unit, y_unit):
    ends = np.array(wild(X * x_unit, Y * y_unit).confidence_interval())
    assert_allclose(ends * x_unit / y_unit, wild().confidence_interval(), rtol=1e-8)


@pytest.mark.parametrize("slopes", [[0, 0], [2, -1]])
def test_an_exact_fit(slopes):
    result = wild(y=X @ slopes)
    assert_allclose(result.confidence_interval(), [slopes, slopes], atol=1e-10)
    assert_array_equal(result.pvalue(result.coef), 1)
    assert (result.pvalue(5) < 0.01).all()


def test_any_threads_and_batches_give_the_same_bits(variant, use_threads, monkeypatch):
    with use_threads(1):
        expected = wild(n_resamples=9999)._test.terms
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(wild(n_resamples=9999)._test.terms, expected)
