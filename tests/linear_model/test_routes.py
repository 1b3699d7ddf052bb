"""The methods that least squares chooses by shape, type and conditioning, on data large enough."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model as theirs

from bootmix import linear_model as ours
from bootmix.linear_model import BayesianLinearRegression, BayesianRidge, LinearRegression, Ridge
from bootmix.linear_model._fitting import evidence, scatter, solution


def conditioned(n, d, condition=3, noise=1, dtype=float, targets=()):
    """Columns off centre, whose singular values fall by a factor of `condition`."""
    rng, k = np.random.default_rng(0), min(n, d)
    axes = np.linalg.qr(rng.normal(size=(d, k)))[0].T
    X = (rng.normal(size=(n, k)) * np.geomspace(1, 1 / condition, k) @ axes + 0.2).astype(dtype)
    y = X @ rng.normal(size=(d, *targets)) + noise * rng.normal(size=(n, *targets))
    return X, y.astype(dtype)


def by_svd(X, y, ridge=0, weights=None):
    """The coefficients, the matrix that takes y to them, and the residuals' sum of squares."""
    root = np.sqrt(np.ones(len(X)) if weights is None else weights)
    X, y = ((a - np.average(a.astype(float), 0, weights)).T * root for a in (X, y))
    left, singular, right = np.linalg.svd(X.T, full_matrices=False)
    shrink = (singular > 1e-12 * singular[0]) * singular / (singular**2 + ridge + 1e-300)
    solver = right.T * shrink @ left.T
    return y @ solver.T, solver, np.square(y - y @ solver.T @ X).sum(axis=-1)


def error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.fixture
def no_householder(monkeypatch):
    monkeypatch.setattr(scatter, "_by_householder", None)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "BayesianRidge"])
@pytest.mark.parametrize("shape", [(6000, 30), (900, 200), (120, 400)])
@pytest.mark.parametrize("condition", [3, 100, 10_000])
def test_float32_is_as_accurate_as_scikit_learns(name, shape, condition):
    X, y = conditioned(*shape, condition, 0.01, np.float32)
    settings = {"alpha": 1e-3} if name == "Ridge" else {}
    with warnings.catch_warnings(action="ignore"):
        exact = getattr(theirs, name)(**settings).fit(X.astype(float), y.astype(float)).coef_
        found, peer = (getattr(side, name)(**settings).fit(X, y).coef_ for side in (ours, theirs))
    assert found.dtype == np.float32
    assert error(found, exact) <= max(error(peer, exact), 1e-7)


@pytest.mark.parametrize("noise", [1, 1e-3, 0])
@pytest.mark.parametrize(("ridge", "shape"), [(0, (900, 200)), (0.1, (900, 60)), (1, (120, 400))])
def test_float32_arithmetic_keeps_the_uncertainty(variant, noise, ridge, shape):
    X, y = conditioned(*shape, noise=noise, dtype=np.float32)
    weights = np.linspace(0.5, 2, len(X))
    model, exact = (Ridge(ridge).fit(x, y, weights) for x in (X, X.astype(float)))
    assert model._solution.scatter.single
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.coef_stderr_, exact.coef_stderr_, rtol=1e-3)
    assert_allclose(model.intercept_, exact.intercept_, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
@pytest.mark.parametrize("shape", [(900, 60), (120, 400)])
def test_columns_whose_squares_float32_cannot_hold(shape, unit):
    X, y = conditioned(*shape, dtype=np.float32)
    X[:, 3] *= unit
    assert_allclose(Ridge().fit(X, y).coef_, Ridge().fit(X.astype(float), y).coef_, rtol=1e-6)


@pytest.mark.parametrize("ridge", [0.05, 1e8])
def test_float32_rounding_is_not_taken_for_data(ridge):
    X, y = conditioned(900, 60, dtype=np.float32)
    X[:, 0] = X[:, 1] + X[:, 2]
    model, exact = Ridge(ridge).fit(X, y), Ridge(ridge).fit(X.astype(float), y)
    assert model._solution.scatter.single
    assert_allclose(model.coef_stderr_, exact.coef_stderr_, rtol=1e-3)
    assert "rank 59 of 60" in repr(model.summary())


@pytest.mark.parametrize("shape", [(300, 60), (60, 300), (60, 60)])
@pytest.mark.parametrize("targets", [(), (3,), (40,)])
def test_refinement_restores_the_digits(variant, no_householder, shape, targets):
    X, y = conditioned(*shape, 30 if shape[0] == shape[1] else 2000, 1e-4, targets=targets)
    weights = np.linspace(0.5, 2, len(X))
    model = LinearRegression().fit(X, y, weights)
    coef, solver, squares = by_svd(X, y, 0, weights)
    assert error(model.coef_, coef) < 1e-11
    assert model.rank_ == min(len(X) - 1, X.shape[1])
    assert_allclose(model._solution.residual_squares, squares, rtol=1e-7, atol=1e-18)
    root = model._solution.inverse_root
    assert error(root @ root.T, solver @ solver.T) < 1e-7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dummy_and_constant_columns_give_the_least_norm(no_householder, dtype):
    X, y = conditioned(500, 40, dtype=dtype)
    X = np.c_[X[:, 0], np.eye(7)[np.arange(500) % 7], X, np.full(500, 0.3)].astype(dtype)
    X[:, 20] *= 1e4
    model, (_, solver, squares) = LinearRegression().fit(X, y), by_svd(X, y)
    assert model.rank_ == 46
    # The large column can cost the SVD five digits. Scaling it does not change the null space.
    units = np.where(np.arange(49) == 20, 2.0**13, 1)
    assert error(model.coef_, by_svd(X / units, y)[0] / units) < 1e3 * np.finfo(dtype).eps
    variances = squares / (500 - 47) * np.square(solver).sum(axis=1)
    assert_allclose(model.coef_stderr_**2, variances, rtol=1e-7, atol=1e-20)
    assert_array_equal(np.flatnonzero(model._solution.identified()), np.arange(9, 48))
    bayes, peer = BayesianRidge().fit(X, y), theirs.BayesianRidge().fit(X.astype(float), y)
    assert error(bayes.sigma_, peer.sigma_) < 1e-6


@pytest.mark.parametrize("ridge", [0, 1e-8])
@pytest.mark.parametrize("gap", [0, 1e-4, 1e-8])
def test_copies_and_near_copies_of_columns(no_householder, ridge, gap):
    X, y = conditioned(500, 40, targets=(2,))
    X[:, :2], X[:, 9] = X[:, 2:4] + gap * X[:, :2], X[:, 7] - X[:, 8]
    weights = np.linspace(0, 2, 500)
    model, (coef, solver, squares) = Ridge(ridge).fit(X, y, weights), by_svd(X, y, ridge, weights)
    assert model._solution.design_rank() == (39 if gap else 37)
    assert error(model.coef_, coef) < (1e-5 if gap else 1e-11)
    assert_allclose(model._solution.residual_squares, squares, rtol=1e-8)
    spread = model._solution.spread[0]
    assert error(spread @ spread.T, solver @ solver.T) < 1e-6


def test_a_column_that_the_penalty_swamps(no_householder):
    X, y = conditioned(500, 40)
    X[:, 3] *= 1e-7
    model, (coef, solver, _) = Ridge().fit(X, y), by_svd(X, y, 1)
    assert_allclose(model.coef_, coef, rtol=1e-6)
    assert np.ptp(np.log(model.coef_stderr_**2 / np.square(solver).sum(axis=1))) < 1e-6


def test_wide_data_with_repeated_rows(monkeypatch):
    monkeypatch.setattr(solution.LeastSquaresFit, "_solve_by_svd", None)
    X, y = conditioned(60, 300)
    X[:5] = X[5:10]
    model, (coef, _, squares) = LinearRegression().fit(X, y), by_svd(X, y)
    assert model.rank_ == 54
    assert error(model.coef_, coef) < 1e-12
    assert_allclose(model._solution.residual_squares, squares)


@pytest.mark.parametrize("shape", [(300, 60), (60, 300), (60, 60)])
@pytest.mark.parametrize("intercept", [True, False])
def test_eigenvectors_give_scikit_learns_posterior(shape, intercept):
    X, y = conditioned(*shape)
    model, peer = (
        kind(fit_intercept=intercept, compute_score=True).fit(X, y)
        for kind in (BayesianRidge, theirs.BayesianRidge)
    )
    assert model.n_iter_ == peer.n_iter_
    for name in "coef_", "sigma_", "alpha_", "lambda_":
        assert error(getattr(model, name), getattr(peer, name)) < 1e-8
    assert_allclose(model.scores_[:-1], peer.scores_[:-1])


def test_many_rows_of_few_columns(no_householder):
    X, y = conditioned(30_000, 2, noise=0, targets=(2,))
    assert error(LinearRegression().fit(X, y).coef_, by_svd(X, y)[0]) < 1e-13


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, BayesianRidge])
@pytest.mark.parametrize("shape", [(30_000, 3), (1500, 260), (260, 700)])
def test_threads_do_not_change_the_bits(use_threads, kind, shape):
    (X, y), results = conditioned(*shape, noise=0.001, dtype=np.float32), []
    for threads in 1, 3:
        with use_threads(threads):
            results.append(kind().fit(X, y.astype(float)))
    assert pickle.dumps(results[0]) == pickle.dumps(results[1])


@pytest.mark.parametrize("kind", [LinearRegression, Ridge, BayesianRidge, BayesianLinearRegression])
def test_the_engine_is_compiled(kind):
    model = kind().fit(*conditioned(20, 2))
    assert (model.engine_, model.engine_reason_) == ("compiled", None)


def test_the_engine_names_what_was_left_to_scikit_learn():
    X, y = conditioned(20, 2)
    model = Ridge(solver="lsqr").fit(X, y)
    assert model.engine_ == "python"
    assert model.engine_reason_ == "`solver='lsqr'` is not compiled, so scikit-learn made the fit."
    assert "X is sparse" in LinearRegression().fit(sparse.csr_array(X), y).engine_reason_
    assert model.set_params(solver="auto").fit(X, y).engine_reason_ is None


def test_a_constant_column_has_no_sampling_error():
    X, y = conditioned(500, 5)
    X[:, 1] = 3.7
    for ridge in np.geomspace(1e-10, 1e-6, 9):
        assert Ridge(ridge).fit(X, y).coef_stderr_[1] < 1e-9


@pytest.mark.parametrize("ridge", [0, 1e-3])
@pytest.mark.parametrize("noise", [1, 1e-5])
def test_columns_that_are_all_nearly_alike(monkeypatch, ridge, noise):
    if noise == 1:
        monkeypatch.setattr(scatter, "_by_householder", None)
    X, _ = conditioned(600, 60)
    X += 3e3 * np.cos(np.arange(600))[:, None]
    y = X @ np.sin(np.arange(120).reshape(60, 2)) + noise * conditioned(600, 2)[0]
    weights = np.linspace(0, 2, 600)
    model, (coef, solver, squares) = Ridge(ridge).fit(X, y, weights), by_svd(X, y, ridge, weights)
    assert error(model.coef_, coef) < 1e-9
    assert_allclose(model._solution.residual_squares, squares, rtol=1e-4 if noise < 1 else 1e-8)
    spread = model._solution.spread[0]
    assert error(spread @ spread.T, solver @ solver.T) < (1e-5 if ridge else 1e-7)


def test_many_columns_of_low_rank(no_householder):
    X, y = conditioned(500, 6)
    X = X @ conditioned(6, 80)[0]
    model, (coef, solver, _) = LinearRegression().fit(X, y), by_svd(X, y)
    assert model.rank_ == 6
    assert error(model.coef_, coef) < 1e-12
    root = model._solution.inverse_root
    assert error(root @ root.T, solver @ solver.T) < 1e-10


@pytest.mark.parametrize(
    ("ridge", "repeats", "unit"), [(1e-9, 5, 1), (1e-20, 5, 1), (1e-6, 5, 1e3), (1, 0, 1e5)]
)
def test_wide_ridge_with_repeated_rows_or_a_large_column(monkeypatch, ridge, repeats, unit):
    monkeypatch.setattr(solution.WideRidgeFit, "_solve_along_axes", None)
    X, y = conditioned(60, 300, targets=(2,))
    X[:repeats], X[:, 3] = X[10 : 10 + repeats], unit * X[:, 3]
    weights = np.linspace(0.5, 2, 60)
    model, (coef, _, squares) = Ridge(ridge).fit(X, y, weights), by_svd(X, y, ridge, weights)
    assert error(model.coef_, coef) < 1e-10
    assert_allclose(model._solution.residual_squares, squares, rtol=1e-8)


@pytest.mark.parametrize("shape", [(300, 60), (40, 60), (60, 60)])
@pytest.mark.parametrize("flaw", ["units", "near copy", "repeats"])
def test_eigenvectors_give_the_posterior_of_awkward_data(monkeypatch, shape, flaw):
    X, y = conditioned(*shape)
    if flaw == "units":
        X *= np.geomspace(1e-4, 1e4, 60)[np.arange(60) * 7 % 60]
    elif flaw == "near copy":
        X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    else:
        X[:5] = X[5:10]
    with monkeypatch.context() as patch:
        patch.setattr(evidence, "graded_svd", None)
        model = BayesianLinearRegression(1e-3, 1).fit(X, y)
    monkeypatch.setattr(evidence, "svd_by_eigenvectors", lambda *_: None)
    exact, size = BayesianLinearRegression(1e-3, 1).fit(X, y), X.std(axis=0)
    assert error(model.coef_ * size, exact.coef_ * size) < 1e-6
    assert_allclose(model.log_evidence_, exact.log_evidence_, rtol=1e-8)
    assert_allclose(model.coef_cov_.diagonal(), exact.coef_cov_.diagonal(), rtol=1e-6)


@pytest.mark.parametrize("gap", [1, 0.01])
def test_wide_ridge_of_low_rank_that_fits_almost_exactly(gap):
    X, noise = conditioned(60, 20)[0], np.sin(np.arange(60) ** 2)
    X[19] = X[18] + gap * X[19]
    X, y = np.tile(X, 10) * 1e3, X.sum(axis=1) + 1e-9 * noise
    assert_allclose(Ridge(1e-8).fit(X, y)._solution.residual_squares, by_svd(X, y)[2], rtol=1e-4)


def test_the_posterior_of_a_huge_column_in_wide_data():
    X, y = conditioned(30, 40)
    X[:, 3] *= 1e9
    model, X = BayesianRidge().fit(X, y), X - X.mean(axis=0)
    size = np.outer(X.std(axis=0), X.std(axis=0))
    exact = np.linalg.inv((model.alpha_ * X.T @ X + model.lambda_ * np.eye(40)) / size)
    assert error(model.sigma_ * size, exact) < 1e-6
    assert_array_equal(model.sigma_, model.sigma_.T)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-9), BayesianRidge()], ids=str)
@pytest.mark.parametrize("shape", [(1500, 200), (200, 700)])
def test_threads_do_not_change_the_bits_of_ill_conditioned_fits(use_threads, model, shape):
    (X, y), results = conditioned(*shape), []
    X[:, :90] += 1e4 * np.cos(np.arange(len(X)))[:, None]
    X[:5] = X[5:10]
    for threads in 1, 3:
        with use_threads(threads):
            results.append(pickle.dumps(model.fit(X, y)))
    assert results[0] == results[1]
