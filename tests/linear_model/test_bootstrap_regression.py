"""`bootstrap_regression`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core.seeds import draw_seed
from bootmix._execution import batches
from bootmix.linear_model import LinearRegression, Ridge, bootstrap_regression
from reference.linear import with_ones
from reference.linear.refit import refits
from reference.resample import resamples
from regression_cases import linear_data

X, Y = linear_data(400, 3)
Y = Y + np.random.default_rng(1).normal(size=400) * X[:, 0]  # unequal variances
each_method = pytest.mark.parametrize(
    "method", ["pairs", "bayesian", "residual", "wild", "parametric"]
)
MONTE_CARLO = 4 / np.sqrt(2 * 9999)  # four standard errors of a standard deviation


def draws(result):
    return np.vstack([result.coef_distribution, result.intercept_distribution])


def sandwich(x, y, groups):
    design = with_ones(x)
    estimator = np.linalg.pinv(design)
    influence = estimator * (y - design @ estimator @ y)
    return np.sqrt(np.square(influence @ (groups[:, None] == np.unique(groups))).sum(axis=1))


@given(
    n=st.sampled_from([90, 128, 300]),
    d=st.integers(1, 9),
    intercept=st.booleans(),
    alpha=st.sampled_from([0, 9]),
    size=st.sampled_from([1, 3]),
)
def test_against_the_reference(variant, n, d, intercept, alpha, size):
    x, y = linear_data(n, d)
    groups, seed = np.arange(n) // size, draw_seed(5)
    options = {"fit_intercept": intercept, "alpha": alpha, "n_resamples": 3, "rng": 5}
    pairs = bootstrap_regression(x, y, groups=groups if size > 1 else None, **options)
    residual = bootstrap_regression(x, y, method="residual", **options)
    for result, scheme in [(pairs, "pairs"), (residual, "residual")]:
        expected = refits(x, y, groups, scheme, seed, range(3), intercept, alpha)
        assert_allclose(draws(result), expected, atol=1e-10)


@each_method
def test_standard_errors_have_their_closed_forms(method):
    result, model = bootstrap_regression(X, Y, method=method, rng=0), LinearRegression().fit(X, Y)
    assert_allclose(result.coef, model.coef_)
    classical = np.r_[model.coef_stderr_, model.intercept_stderr_]
    expected = classical if method in ("residual", "parametric") else sandwich(X, Y, np.arange(400))
    slack = 0.02 * (method in ("pairs", "bayesian"))  # these match the sandwich only as n grows
    assert_allclose(draws(result).std(axis=1), expected, rtol=MONTE_CARLO + slack)
    assert_allclose(result.standard_error, result.coef_distribution.std(axis=1, ddof=1))
    width = np.diff(result.confidence_interval(0.6827), axis=0)[0]
    assert_allclose(width / 2, result.standard_error, rtol=0.05)


@pytest.mark.parametrize("method", ["residual", "parametric"])
def test_ridge_is_refitted_to_the_fit_plus_noise(method):
    result, model = (
        bootstrap_regression(X, Y, method=method, alpha=300, rng=0),
        Ridge(300).fit(X, Y),
    )
    assert_allclose(result.standard_error, model.coef_stderr_, rtol=MONTE_CARLO)
    shrunk_again = Ridge(300).fit(X, model.predict(X)).coef_
    assert_allclose(
        result.coef_distribution.mean(axis=1), shrunk_again, atol=0.04 * model.coef_stderr_.max()
    )


@pytest.mark.parametrize("method", ["pairs", "bayesian", "wild"])
def test_clusters_that_are_copies_count_once(method):
    labels = np.tile([f"school {i}" for i in range(400)], 3)
    copies = bootstrap_regression(
        np.tile(X, (3, 1)),
        np.tile(Y, 3),
        method=method,
        groups=pd.Categorical(labels),
        n_resamples=50,
        rng=0,
    )
    assert_allclose(
        draws(copies), draws(bootstrap_regression(X, Y, method=method, n_resamples=50, rng=0))
    )


def test_bands():
    result = bootstrap_regression(X, Y, method="parametric", rng=0)
    curves = with_ones(X) @ draws(result)
    for simultaneous in (False, True):
        low, high = result.band(X, 0.9, simultaneous)
        inside = (low[:, None] <= curves) & (curves <= high[:, None])
        assert_allclose(
            inside.all(axis=0).mean() if simultaneous else inside.mean(axis=1), 0.9, atol=1e-3
        )


def test_rank_deficient_resamples_are_counted():
    x = np.c_[X, np.arange(400) == 7]
    with pytest.warns(RuntimeWarning, match=r"\d+ of 300 resamples are rank-deficient") as caught:
        result = bootstrap_regression(x, Y, n_resamples=300, rng=0)
    assert caught[0].filename == __file__
    misses = ~(resamples(np.arange(400), draw_seed(0), range(300)) == 7).any(axis=1)
    assert_array_equal(np.isnan(draws(result)), np.tile(misses, (5, 1)))
    assert result.n_rank_deficient == misses.sum()
    summaries = [
        result.standard_error,
        result.confidence_interval(),
        result.band(x, simultaneous=True),
    ]
    assert np.isfinite(np.concatenate(summaries, axis=None)).all()


def test_collinear_and_distant_columns_keep_their_band():
    plain = bootstrap_regression(X, Y, n_resamples=200, rng=0).band(X)
    x = np.c_[X, X[:, 0]] + 1e6
    assert_allclose(bootstrap_regression(x, Y, n_resamples=200, rng=0).band(x), plain, atol=1e-7)


@each_method
def test_any_threads_and_batches_give_the_same_bits(variant, use_threads, monkeypatch, method):
    with use_threads(1):
        expected = draws(bootstrap_regression(X, Y, method=method, rng=0))
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(draws(bootstrap_regression(X, Y, method=method, rng=0)), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "case"}, "`method`"),
        ({"alpha": -1}, "`alpha`"),
        ({"n_resamples": 1}, "`n_resamples`"),
        ({"n_resamples": 10**14}, "GiB"),
        ({"y": Y * np.nan}, "NaN"),
        ({"X": X[:4], "y": Y[:4]}, "more rows than coefficients"),
        ({"groups": [1, 2]}, "one label for each"),
        ({"groups": [1] * 400}, "two or more"),
        ({"groups": ["a", "b", "c", np.nan] * 100}, "missing labels"),
        ({"groups": pd.array([1, 2, 3, None] * 100)}, "missing labels"),
        ({"groups": range(400), "method": "residual"}, "independent"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap_regression(**{"X": X, "y": Y, **options})


def test_band_checks_the_columns():
    frame = pd.DataFrame(X, columns=list("abc"))
    result = bootstrap_regression(frame, Y, n_resamples=20, rng=0)
    with pytest.raises(ValueError, match="has the columns"):
        result.band(frame[list("cba")])
    with pytest.raises(ValueError, match="2 features"):
        result.band(X[:, :2])


@pytest.mark.parametrize("method", ["bayesian", "wild"])
def test_a_row_that_determines_a_coefficient_alone_is_reported(method):
    with pytest.warns(RuntimeWarning, match="1 rows each determine"):
        bootstrap_regression(np.c_[X, np.arange(400) == 7], Y, method=method, n_resamples=20)
