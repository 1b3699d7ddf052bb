"""p-values and simultaneous intervals agree with the intervals that they come from."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bootmix.stats import Stratified, bootstrap

X = np.random.default_rng(0).lognormal(size=(60, 3))
METHODS = ["BCa", "percentile", "basic", "normal"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(METHODS),
    st.sampled_from(["two-sided", "less", "greater"]),
    st.floats(0.6, 0.98),
    st.sampled_from([None, Stratified(np.arange(60) // 10)]),
)
def test_the_end_of_an_interval_has_the_p_value_of_its_level(method, alternative, level, scheme):
    options = {"method": method, "alternative": alternative, "scheme": scheme}
    result = bootstrap((X,), np.mean, confidence_level=level, rng=0, **options)
    for end in result.confidence_interval:
        if np.isfinite(end).all():
            np.testing.assert_allclose(result.pvalue(end, alternative), 1 - level, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_on_tied_replicates_a_null_is_rejected_just_when_it_is_outside(method):
    result = bootstrap(([0] * 21 + [1] * 11,), np.mean, method=method, rng=0)
    low, high = result.confidence_interval
    for null in np.arange(65) / 64:
        assert (result.pvalue(null) < 0.05) == (not low <= null <= high)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_a_large_normal_sample_gives_the_t_test(alternative):
    x = np.random.default_rng(1).normal(size=2000)
    null = x.mean() - 1.3 * stats.sem(x)
    expected = stats.ttest_1samp(x, null, alternative=alternative).pvalue
    assert bootstrap((x,), np.mean, rng=0).pvalue(null, alternative) == pytest.approx(
        expected, abs=0.02
    )


def test_a_null_beyond_every_resample_gets_the_least_value_that_they_resolve():
    result = bootstrap((X[:, 0],), np.mean, method="percentile", n_resamples=999, rng=0)
    assert result.pvalue(-5) == pytest.approx(2 / 1000)
    assert (result.pvalue(-5, "greater"), result.pvalue(-5, "less")) == (1 / 1000, 1)
    assert bootstrap(([1] * 29 + [30],), np.mean, n_resamples=999, rng=0).pvalue(0) == 2 / 1000


@pytest.mark.parametrize("method", METHODS)
def test_an_entry_without_an_interval_has_no_p_value(method):
    with pytest.warns(stats.DegenerateDataWarning):
        result = bootstrap((np.c_[X[:, 0], np.r_[np.nan, X[1:, 1]]],), np.mean, method=method)
    assert np.isnan(result.pvalue(1)).tolist() == [False, True]
    np.testing.assert_array_equal(result.simultaneous_interval(), result.confidence_interval)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((np.nan,), "finite"), (([1, 2],), "shape"), ((0, "both"), "`alternative`")],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        bootstrap((X,), np.mean, rng=0).pvalue(*arguments)


def test_a_stored_result_keeps_its_p_values_and_one_without_settings_says_what_to_do():
    result = bootstrap((X,), np.mean, rng=0)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(result)).pvalue(1.5), result.pvalue(1.5)
    )
    old = replace(result, _settings=None)
    with pytest.raises(ValueError, match="n_resamples=0"):
        old.pvalue()
    again = bootstrap((X,), np.mean, n_resamples=0, bootstrap_result=old)
    np.testing.assert_array_equal(again.pvalue(1.5), result.pvalue(1.5))


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_independent_entries_get_sidaks_critical_value(alternative):
    x = np.random.default_rng(2).normal(size=(2000, 20))
    result = bootstrap((x,), np.mean, method="normal", alternative=alternative, rng=0)
    low, high = result.simultaneous_interval()
    end, tails = high if alternative == "less" else low, 1 + (alternative == "two-sided")
    expected = stats.norm.isf((1 - 0.95 ** (1 / 20)) / tails)
    found = abs(end - result.estimate) / result.standard_error
    assert found.mean() == pytest.approx(expected, abs=0.06)


def test_copies_of_one_entry_need_no_lengthening():
    result = bootstrap((X[:, [0, 0, 0]],), np.mean, rng=0)
    np.testing.assert_allclose(result.simultaneous_interval(), result.confidence_interval)
