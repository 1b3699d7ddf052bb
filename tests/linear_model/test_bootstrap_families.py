"""The logistic and Poisson families of `bootstrap_regression`."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from bootmix._core.seeds import draw_seed
from bootmix._execution import batches
from bootmix.linear_model import LogisticRegression, bootstrap_regression
from reference.linear.refit import group_weights, likelihood_fit, likelihood_refits

each_family = pytest.mark.parametrize("family", ["logistic", "poisson"])
MEANS = {"logistic": expit, "poisson": np.exp}
QUICK = {"n_resamples": 200, "rng": 5}


def family_data(family, n=300, d=3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, d))
    mean = MEANS[family](0.3 + x.sum(axis=1) / d)
    return x + 1, rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)


def draws(result):
    return np.vstack([result.coef_distribution, result.intercept_distribution])


@each_family
@given(
    method=st.sampled_from(["pairs", "bayesian"]),
    n=st.sampled_from([200, 256]),
    d=st.integers(1, 7),
    intercept=st.booleans(),
    alpha=st.sampled_from([0, 9]),
    size=st.sampled_from([1, 3]),
    weighted=st.booleans(),
)
def test_against_the_reference(variant, family, method, n, d, intercept, alpha, size, weighted):
    (x, y), groups = family_data(family, n, d), np.arange(n) // size
    weights = np.linspace(1, 3, n) if weighted else np.ones(n)
    options = {"fit_intercept": intercept, "alpha": alpha, "method": method, "family": family}
    options |= {"groups": groups if size > 1 else None, "sample_weight": weights}
    result = bootstrap_regression(x, y, n_resamples=3, rng=5, **options)
    model = family, intercept, alpha
    fit = likelihood_fit(x, y, weights, *model)
    assert_allclose(np.r_[result.coef, result.intercept], fit, atol=1e-8)
    expected = likelihood_refits(x, y, weights, groups, method, draw_seed(5), range(3), *model)
    assert_allclose(draws(result), expected, atol=1e-8)


def test_labels_and_the_penalty_are_those_of_logistic_regression():
    x, y = family_data("logistic")
    labels = np.array(["yes", "no"], object)[y]
    result = bootstrap_regression(x, labels, family="logistic", alpha=4, **QUICK)
    model = LogisticRegression(C=1 / 4, tol=1e-10).fit(x, labels)
    assert_allclose(result.coef, model.coef_[0], rtol=1e-6)


@each_family
def test_separated_and_rank_deficient_resamples_are_told_apart(family):
    """Three rows have the rare column, and only the first of them has a y above 0."""
    x, y = family_data(family)
    x, y[:3] = np.c_[x, np.arange(300) < 3], [1, 0, 0]
    with pytest.warns(RuntimeWarning, match=r"\d+ of 200 resamples are separated") as caught:
        result = bootstrap_regression(x, y, family=family, **QUICK)
    assert [warning.filename for warning in caught] == [__file__]
    seen = np.array([group_weights(300, "pairs", draw_seed(5), u)[:3] for u in range(200)]) > 0
    finite = seen[:, 0] & (seen[:, 1:].any(axis=1) | (family == "poisson"))
    assert_array_equal(np.isfinite(draws(result)), np.tile(finite, (5, 1)))
    assert result.n_rank_deficient == np.sum(~seen.any(axis=1))
    assert result.n_separated == np.sum(seen.any(axis=1) & ~finite)
    assert f"{result.n_separated} separated" in str(pickle.loads(pickle.dumps(result)))
    assert np.isfinite(result.summary().to_frame()).all(axis=None)


@each_family
def test_a_band_is_on_the_scale_of_y(family):
    x, y = family_data(family)
    result = bootstrap_regression(x, y, family=family, **QUICK)
    predictors = x[:9] @ result.coef_distribution + result.intercept_distribution
    expected = MEANS[family](np.quantile(predictors, [0.025, 0.975], axis=1))
    assert_allclose(result.band(x[:9]), expected)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e170, 1), (1e-170, 1e12), (1, 1e-12)])
def test_any_units_and_collinear_columns(x_unit, y_unit):
    x, y = family_data("poisson")
    plain = bootstrap_regression(x, y, family="poisson", **QUICK)
    wide = np.c_[x, x[:, 0]] * x_unit
    result = bootstrap_regression(wide, y * y_unit, family="poisson", **QUICK)
    assert_allclose(result.band(wide), np.multiply(plain.band(x), y_unit), rtol=1e-7)


@each_family
def test_any_threads_and_batches_give_the_same_bits(variant, use_threads, monkeypatch, family):
    x, y = family_data(family)
    with use_threads(1):
        expected = draws(bootstrap_regression(x, y, family=family, n_resamples=999, rng=0))
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        result = bootstrap_regression(x, y, family=family, n_resamples=999, rng=0)
    assert_array_equal(draws(result), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gamma"}, "`family`"),
        ({"method": "wild"}, "'pairs' or 'bayesian'"),
        ({"y": np.arange(40) % 3}, "2 classes, not 3"),
        ({"y": np.ones(40)}, "2 classes, not 1"),
        ({"y": np.arange(40) > 20}, "separate the classes"),
        ({"family": "poisson", "y": np.arange(40) - 1}, "non-negative"),
        ({"family": "poisson", "y": np.zeros(40)}, "not all zero"),
        ({"family": "poisson", "y": np.arange(40) == 0}, "counts of zero"),
    ],
)
def test_bad_input(options, message):
    arguments = {"X": np.arange(40)[:, None], "y": np.arange(40) % 2, "family": "logistic"}
    with pytest.raises(ValueError, match=message):
        bootstrap_regression(**arguments | options)
