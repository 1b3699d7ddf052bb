"""`PoissonRegressor` against scikit-learn, closed forms and hard data."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import config_context
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import cross_val_score

from bootmix.linear_model import PoissonRegressor
from regression_cases import count_data

EXACT = {"solver": "newton-cholesky", "tol": 1e-11}


def table(model):
    return np.append(model.coef_, model.intercept_)


def exposed(n=200, d=3):
    X, rng = count_data(n, d)[0], np.random.default_rng(1)
    offset = rng.normal(size=n)
    return X, rng.poisson(np.exp(offset + X[:, 0] / 2)), offset


@given(
    n=st.sampled_from([40, 700, 25_000]),
    d=st.integers(1, 6),
    alpha=st.sampled_from([0, 0.01, 1]),
    intercept=st.booleans(),
    weighted=st.booleans(),
)
def test_scikit_learns_fit(n, d, alpha, intercept, weighted):
    (X, y), settings = count_data(n, d), {"alpha": alpha, "fit_intercept": intercept}
    weights = np.arange(n) % 3 / 2 if weighted else None
    mine = PoissonRegressor(**settings).fit(X, y, weights)
    peer = theirs.PoissonRegressor(**settings, **EXACT).fit(X, y, weights)
    assert_allclose(table(mine), table(peer), atol=1e-7)
    assert_allclose(mine.predict(X), peer.predict(X), rtol=1e-6)
    assert_allclose(mine.score(X, y, weights), peer.score(X, y, weights), atol=1e-7)


@pytest.mark.parametrize("scale", [1, 1000])
def test_errors_and_criteria(scale):
    X, y, offset = exposed()
    y, weights, Z = y * scale, np.arange(200) % 3, np.c_[X, np.ones(200)]
    model = PoissonRegressor(alpha=0).fit(X, y, weights, offset=offset)
    means = model.predict(X, offset=offset)
    assert_allclose(weights * means @ Z, weights * y @ Z)
    expected = np.sqrt(np.linalg.inv(Z.T * (weights * means) @ Z).diagonal())
    assert_allclose(np.append(model.coef_stderr_, model.intercept_stderr_), expected, rtol=1e-6)
    assert_allclose(model.summary().to_frame()["z"], np.roll(table(model) / expected, 1), 1e-6)
    total = weights @ stats.poisson.logpmf(y, means)
    assert_allclose(model.log_likelihood_, total)
    assert_allclose(model.aic(X, y, weights, offset=offset), 8 - 2 * total)
    assert_allclose(model.bic(X, y, weights, offset=offset), 4 * np.log(weights.sum()) - 2 * total)


@pytest.mark.parametrize("alpha", [0, 0.5])
def test_an_offset_is_a_weighted_rate(alpha):
    X, y, offset = exposed()
    exposure = np.exp(offset)
    peer = theirs.PoissonRegressor(alpha=alpha / exposure.mean(), **EXACT)
    peer.fit(X, y / exposure, exposure)
    for form in (X, sparse.csr_array(X)):
        mine = PoissonRegressor(alpha=alpha, **EXACT).fit(form, y, offset=offset)
        assert mine.alpha == alpha
        assert_allclose(mine.predict(form), peer.predict(X), rtol=1e-7)
        assert_allclose(mine.predict(form, offset=offset), exposure * peer.predict(X), rtol=1e-7)
    deviance = mean_poisson_deviance(y, exposure * peer.predict(X))
    null = mean_poisson_deviance(y, exposure * y.sum() / exposure.sum())
    assert_allclose(mine.score(X, y, offset=offset), 1 - deviance / null)


def test_robust_errors_with_an_offset_are_those_of_weighted_rates():
    X, y, offset = exposed()
    rates, exposure = y / np.exp(offset), np.exp(offset)
    found = PoissonRegressor(alpha=0).fit(X, y, offset=offset).robust_summary(X, y, offset=offset)
    model = PoissonRegressor(alpha=0).fit(X, rates, exposure)
    expected = model.robust_summary(X, rates, sample_weight=exposure)
    assert_allclose(found.to_frame(), expected.to_frame(), rtol=1e-6)


def test_a_forgotten_offset_is_noticed_after_a_pickle_too():
    X, y, offset = exposed()
    model = PoissonRegressor(alpha=0).fit(X, y, offset=offset)
    with pytest.warns(UserWarning, match="fitted with an `offset`"):
        model.score(X, y)
    assert b"_loss" not in pickle.dumps(model)
    again = pickle.loads(pickle.dumps(model))
    assert repr(again.summary()) == repr(model.summary())
    for method in (again.aic, again.bic, again.robust_summary):
        with pytest.raises(ValueError, match="fitted with an `offset`"):
            method(X, y)


def test_the_offset_is_routed_through_cross_validation():
    X, y, offset = exposed()
    with config_context(enable_metadata_routing=True):
        model = PoissonRegressor().set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_val_score(model, X, y, cv=2, params={"offset": offset})
    model.fit(X[100:], y[100:], offset=offset[100:])
    assert scores[0] == model.score(X[:100], y[:100], offset=offset[:100])


@pytest.mark.parametrize("scale", [1e-100, 1e-8, 1e9, 1e15, 1e100])
@pytest.mark.parametrize("n", [200, 30_000])
def test_the_size_of_the_counts_moves_only_the_intercept(scale, n):
    X, y = count_data(n, 3)
    expected = table(PoissonRegressor(alpha=0).fit(X, y))
    found = PoissonRegressor(alpha=0).fit(X, y * scale)
    assert_allclose(table(found) - [0, 0, 0, np.log(scale)], expected, atol=1e-8)
    found = PoissonRegressor(alpha=0).fit(X, y * scale, offset=np.log(scale))
    assert_allclose(table(found), expected, atol=1e-8)


def test_small_counts_beside_large_ones_and_an_exact_fit():
    X, y = np.eye(3)[np.arange(300) % 3, 1:], np.tile([1e9, 1, 50], 100)
    assert_allclose(PoissonRegressor(alpha=0).fit(X, y).predict(X), y, rtol=1e-7)


@pytest.mark.parametrize("scale", [1, 1e4, 1e9])
@pytest.mark.parametrize("empty", [0, 1])
def test_a_group_of_zeros_is_separation(scale, empty):
    (X, y), group = count_data(200, 1), np.arange(200) % 2
    X, y = np.c_[X, group], y * (group != empty) * scale
    with pytest.warns(ConvergenceWarning, match="separation") as caught:
        model = PoissonRegressor(alpha=0).fit(X, y)
    assert caught[0].filename == __file__
    for summary in (model.summary(), model.robust_summary(X, y)):
        assert np.isnan(summary.columns["p"][2])
        assert empty == 0 or np.isfinite(summary.columns["p"][:2]).all()
    assert np.isfinite(PoissonRegressor().fit(X, y).coef_stderr_).all()


@pytest.mark.parametrize("alpha", [0, 1])
def test_nothing_but_zeros(alpha):
    X = count_data(50, 2)[0]
    with pytest.warns(ConvergenceWarning, match="Every y is 0"):
        model = PoissonRegressor(alpha=alpha).fit(X, np.zeros(50))
    assert model.predict(X).max() < 1e-9


def test_collinear_columns_share_their_coefficient():
    X, y = count_data(100, 2)
    single, double = (PoissonRegressor(alpha=0).fit(x, y) for x in (X, X[:, [0, 1, 1]]))
    assert_allclose(double.coef_, single.coef_[[0, 1, 1]] / [1, 2, 2])
    assert_array_equal(np.isnan(double.summary().columns["p"]), [False, False, True, True])


def test_a_row_of_no_weight_may_be_anything():
    (X, y), weights = count_data(100, 2), np.arange(100) > 0
    X[0], y[0] = X[0] * 1e6, 10**12
    found = PoissonRegressor(alpha=0).fit(X, y, weights)
    expected = PoissonRegressor(alpha=0).fit(X[1:], y[1:])
    assert_allclose(
        found.robust_summary(X, y, sample_weight=weights).to_frame(),
        expected.robust_summary(X[1:], y[1:]).to_frame(),
        rtol=1e-6,
    )


def test_penalty_warm_start_and_too_few_iterations():
    X, y = count_data(300, 3)
    model = PoissonRegressor(warm_start=True).fit(X, y)
    assert np.isnan(model.summary().columns["p"]).all() and "alpha=0" in model.summary().footer
    assert model.n_iter_ > 1 and model.fit(X, y).n_iter_ == 1
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, 1:], y)
    with pytest.warns(ConvergenceWarning, match="failed to converge"):
        PoissonRegressor(max_iter=1).fit(X, y)


def test_sparse_rows_run_on_scikit_learns_solver():
    X, y = count_data(100, 3)
    model = PoissonRegressor().fit(sparse.csr_array(X), y)
    assert_array_equal(model.coef_, theirs.PoissonRegressor().fit(sparse.csr_array(X), y).coef_)
    with pytest.raises(AttributeError, match="own solver"):
        model.summary()
    assert model.engine_ == "python" and "sparse" in model.engine_reason_
    assert (model.fit(X, y).engine_, model.engine_reason_) == ("compiled", None)


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({}, {"y": np.arange(20) - 1}, "non-negative"),
        ({}, {"offset": np.zeros(19)}, "`offset` must have shape"),
        ({}, {"offset": np.full(20, np.nan)}, "`offset` contains NaN"),
        ({}, {"offset": np.full(20, -np.inf)}, "exposure is 0"),
        ({"fit_intercept": False}, {"offset": 5000}, "`offset`, would overflow"),
        ({"alpha": -1}, {}, "alpha"),
        ({"solver": "sag"}, {"offset": 0}, "solver"),
    ],
)
def test_bad_input(settings, change, message):
    X, y = count_data(20, 2)
    with pytest.raises(ValueError, match=message):
        PoissonRegressor(**settings).fit(**{"X": X, "y": y} | change)


@pytest.mark.parametrize("unit", [1, 1e170])
@pytest.mark.parametrize("intercept", [True, False])
def test_return_std_is_the_delta_method(unit, intercept):
    X, y, offset = exposed()
    model = PoissonRegressor(alpha=0, fit_intercept=intercept, **EXACT)
    model = pickle.loads(pickle.dumps(model.fit(X * unit, y, offset=offset)))
    mean, curve = model.predict(X * unit, True, include_noise=False, offset=offset)
    Z = np.c_[X, np.ones(len(X))] if intercept else X
    variance = mean**2 * np.sum(Z @ np.linalg.inv(Z.T * mean @ Z) * Z, axis=1)
    assert_allclose(curve**2, variance, rtol=1e-5)
    assert_allclose(model.predict(X * unit, True, offset=offset)[1] ** 2, variance + mean, 1e-5)


def test_the_settings_that_scikit_learn_1_10_adds():
    model = PoissonRegressor()
    vars(model).update(solver="auto", l1_ratio=0.0)
    assert model.fit([[0], [1], [2]], [1, 2, 5]).engine_ == "compiled"
    assert model.solver_ == "lbfgs"
    vars(model).update(solver=PoissonRegressor().solver, l1_ratio=0.5)
    assert "l1_ratio" in model.fit([[0], [1], [2]], [1, 2, 5]).engine_reason_
