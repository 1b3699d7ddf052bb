"""`jackknife` and `correlation`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import classic_data as classic
from bootmix.stats import correlation, jackknife
from reference.resample import summaries as summaries_twins

X, Y = np.random.default_rng(0).lognormal(size=(2, 400))


def test_law_school():
    result = jackknife((classic.LAW_LSAT, classic.LAW_GPA), correlation, paired=True)
    assert_allclose([result.estimate, result.standard_error], [0.7763745, 0.1425186], atol=1e-7)


def test_patch():
    result = jackknife(
        (classic.PATCH_Y, classic.PATCH_Z), lambda y, z: y.mean() / z.mean(), paired=True
    )
    assert_allclose([result.estimate, result.standard_error], [-0.0713061, 0.1055278], atol=1e-7)
    assert result.bias == pytest.approx(0.0080, abs=5e-5)


def test_independent_samples_give_welchs_standard_error():
    result = jackknife((X, Y[:50]), lambda x, y, axis: x.mean(axis) - y.mean(axis))
    assert_allclose(result.standard_error, np.hypot(stats.sem(X), stats.sem(Y[:50])))
    assert result.values.shape == (450,)


def test_bias_correction_makes_the_variance_unbiased():
    result = jackknife((X,), np.var)
    assert_allclose(result.estimate - result.bias, X.var(ddof=1), rtol=1e-11)


def test_rows_stay_in_order_across_batches():
    def lagged(x, axis=0):
        return np.abs(np.diff(x, axis=axis)).mean(axis)

    data = [np.c_[X, Y]]
    assert_allclose(jackknife(data, lagged).values, summaries_twins.jackknife_values(data, lagged))


def test_nan_gives_nan():
    result = jackknife(([1, np.nan, 3, 4],), np.median)
    assert np.isnan([result.estimate, result.bias, result.standard_error]).all()
    assert result.values[1] == 3


def test_correlation_equals_scipys():
    x, y = X.reshape(20, 20), Y.reshape(20, 20)
    assert_allclose(correlation(x, y), stats.pearsonr(x, y).statistic)
    assert_allclose(correlation(x, y[0], axis=1), stats.pearsonr(x, y[:1], axis=1).statistic)


def test_correlation_with_a_constant_is_nan():
    with pytest.warns(RuntimeWarning):
        assert np.isnan(correlation([0.1] * 7, range(7)))


def test_correlation_needs_equal_lengths():
    with pytest.raises(ValueError, match="same length"):
        correlation(X, Y[:1])
