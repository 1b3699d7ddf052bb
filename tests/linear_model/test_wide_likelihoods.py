"""Logistic and Poisson fits of many coefficients, and their standard errors on request."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from bootmix.linear_model import LogisticRegression, PoissonRegressor
from reference.linear import with_ones
from regression_cases import class_data, count_data

LIBRARIES = ThreadpoolController()
COUNTS = 1  # as a number of classes
EXACT = {"solver": "newton-cholesky", "tol": 1e-11}


def problem(n, d, k, **settings):
    if k == COUNTS:
        return PoissonRegressor(**{"alpha": 0.01} | settings), *count_data(n, d)
    return LogisticRegression(**settings), *class_data(n, d, k)


def peer(model, **settings):
    return getattr(theirs, type(model).__name__)(**model.get_params() | settings)


def table(model):
    return np.c_[np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)].astype(float)


def objective(model, X, y):
    predictors, squares = with_ones(X) @ table(model).T, np.square(table(model)[:, :-1]).sum() / 2
    if model.coef_.ndim == 1:
        return np.mean(np.exp(predictors[:, 0]) - y * predictors[:, 0]) + model.alpha * squares
    logits = np.c_[np.zeros(len(X)), predictors][:, -len(model.classes_) :]
    strength = model.alpha if model.C == "deprecated" else 1 / model.C
    return strength * squares - log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()


def reshaped(X, columns):
    rng, d = np.random.default_rng(1), X.shape[1]
    if columns == "unscaled":
        return X * rng.lognormal(0, 1, d)
    if columns == "embedding":
        X = (X - 1.9) / np.arange(1, d + 1) ** 0.6 @ rng.normal(size=(d, d))
        return X / np.linalg.norm(X, axis=1, keepdims=True)
    return X - 2 if columns == "standard" else 1.0 * (rng.uniform(2, 5, d) < X)


@pytest.mark.parametrize("shape", [(900, 520, 2), (40, 700, 4), (900, 60, 12), (900, 520, COUNTS)])
@pytest.mark.parametrize(
    ("columns", "dtype"),
    [
        ("standard", "f4"),
        ("standard", "f8"),
        ("unscaled", "f8"),
        ("embedding", "f4"),
        ("indicators", "f4"),
    ],
)
def test_the_fit_is_closer_than_scikit_learns(shape, columns, dtype):
    model, X, y = problem(*shape)
    X = reshaped(X, columns).astype(dtype)
    with warnings.catch_warnings(action="ignore"), LIBRARIES.limit(limits=1):
        other = peer(model).fit(X, y)
    model.fit(X, y)
    assert (model.engine_, model.coef_.dtype) == ("compiled", dtype)
    assert objective(model, X, y) <= objective(other, X, y)


@pytest.mark.parametrize(
    ("shape", "intercept"),
    [
        ((600, 520, 2), False),
        ((400, 50, 12), True),
        ((600, 520, COUNTS), True),
        ((40, 400, 5), True),
        ((40, 400, 5), False),
    ],
)
def test_a_tight_tolerance_weights_and_a_warm_start(shape, intercept):
    model, X, y = problem(*shape, tol=1e-11, max_iter=900, fit_intercept=intercept, warm_start=True)
    weights = np.arange(len(X)) % 4 / 2
    exact = peer(model, **EXACT).fit(X, y, weights)
    assert_allclose(table(model.fit(X, y, weights)), table(exact), atol=1e-7)
    assert model.set_params(tol=1e-6).fit(X, y, weights).n_iter_ == 0
    single = clone(model).set_params(tol=1e-9).fit(X.astype(np.float32), y, weights)
    assert_allclose(table(single), table(exact), atol=2e-5)


@pytest.mark.parametrize("shape", [(3000, 60, 2), (2000, 20, 6), (3000, 60, COUNTS), (90, 200, 2)])
@pytest.mark.parametrize("nearly_collinear", [False, True])
def test_one_hessian_gives_what_newtons_method_does(shape, nearly_collinear):
    model, X, y = problem(*shape)
    X[:, 0] = X[:, 1] + X[:, 0] * (1e-3 if nearly_collinear else 1)
    X *= 100 if nearly_collinear and shape[0] > 90 else 1
    exact = clone(model).set_params(tol=1e-12).fit(X, y)
    model = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_allclose(table(exact), table(peer(model, **EXACT).fit(X, y)), atol=1e-7)
    assert_allclose(table(model), table(exact), atol=1e-6 if shape[0] > 90 else 1e-4)
    assert_allclose(model.coef_stderr_, exact.coef_stderr_, rtol=2e-5)
    assert_allclose(model.log_likelihood_, exact.log_likelihood_, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((700, 520, 2), "f4"), ((700, 50, 12), "f8"), ((700, 520, COUNTS), "f8")]
)
def test_a_summary_takes_the_data_of_the_fit(shape, dtype):
    model, X, y = problem(*shape, tol=1e-6, max_iter=500)
    X, weights = X.astype(dtype), 1 + np.arange(len(X)) % 3
    exact = clone(model).set_params(**EXACT).fit(X, y, weights)
    stored = pickle.dumps(model.fit(X, y, weights))
    assert len(stored) < X.nbytes / 10
    model = pickle.loads(stored)
    found, expected = model.summary(X=X, y=y, sample_weight=weights), exact.summary()
    assert_allclose(found.columns["std. error"], expected.columns["std. error"], rtol=1e-3)
    assert_allclose(model.aic(X, y, weights), exact.aic(X, y, weights), rtol=1e-4)
    assert_allclose(model.log_likelihood_, exact.log_likelihood_, rtol=1e-4)
    assert repr(exact.summary(X=X, y=y, sample_weight=weights)) == repr(expected)
    assert not hasattr(model, "coef_stderr_")
    with pytest.raises(AttributeError, match=r"summary\(X=..., y=...\)"):
        model.summary()
    with pytest.raises(ValueError, match="both X and y"):
        model.summary(X=X)
    for other in (X, y, None), (X, y[::-1], weights), (X * 1.01, y, weights):
        with pytest.raises(ValueError, match="not the data of the fit"):
            model.summary(X=other[0], y=other[1], sample_weight=other[2])


def test_tests_robust_errors_and_partial_separation_without_a_penalty():
    model, X, y = problem(3000, 260, 3, C=np.inf)
    exact = clone(model).set_params(**EXACT).fit(X, y)
    found = model.fit(X, y).summary(X=X, y=y)
    assert_allclose(found.columns["z"], exact.summary().columns["z"], atol=0.01)
    X[:, 0] = (y == 1) & (np.arange(3000) < 20)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = model.fit(X, y).summary(X=X, y=y)
    assert "separation" in found.footer
    assert np.isnan(found.columns["p"][1]) and np.isfinite(found.columns["p"][2])
    model, X, y = problem(1200, 520, COUNTS, alpha=0)
    found, expected = (
        m.fit(X, y).robust_summary(X, y) for m in (model, clone(model).set_params(**EXACT))
    )
    assert_allclose(found.columns["std. error"], expected.columns["std. error"], rtol=1e-3)


@pytest.mark.parametrize("unit", [1e-170, 1e-20, 1e12, 1e170])
def test_units_do_not_matter_without_a_penalty(unit):
    model, X, y = problem(2500, 50, 12, C=np.inf)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X * unit, y).predict_proba(X * unit), expected, atol=1e-3)


def test_too_few_iterations_and_bad_values():
    model, X, y = problem(200, 600, 2, max_iter=3)
    with pytest.warns(ConvergenceWarning, match="failed to converge in 3") as caught:
        model.fit(X, y)
    assert caught[0].filename == __file__ and model.n_iter_ == 3
    X[7, 599] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y)


@pytest.mark.parametrize("shape", [(3000, 530, 2), (6000, 70, 5), (3000, 530, COUNTS)])
def test_any_thread_count_or_layout_gives_the_same_bits(variant, use_threads, shape):
    (model, X, y), fits = problem(*shape), []
    for count, order in (1, "C"), (2, "F"), (3, "C"):
        with use_threads(count):
            fits.append(table(clone(model).fit(X.astype(np.float32, order=order), y)))
    assert_array_equal(fits[1:], fits[:1] * 2)


@pytest.mark.parametrize(
    "classes", [[False, True], [-1, 1], [3, 7, 9], [0.0, 2.0], np.uint8([1, 255]), [5, 10**6]]
)
def test_the_classes_and_predictions_are_scikit_learns(classes):
    X, labels = class_data(200, 3, len(classes))
    model, y = LogisticRegression(), np.asarray(classes)[labels]
    other = peer(model, **EXACT).fit(X, y)
    assert_array_equal(model.fit(X, y).classes_, other.classes_, strict=True)
    assert_array_equal(model.predict(X), other.predict(X), strict=True)
    assert_allclose(model.predict_proba(X), other.predict_proba(X), rtol=1e-6, strict=True)


def test_outliers_do_not_spoil_the_standard_errors():
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5, (3000, 60))
    y = (X / X.std(axis=0) @ rng.normal(size=(60, 3)) / 3 + rng.gumbel(size=(3000, 3))).argmax(1)
    found, exact = (LogisticRegression(tol=tol).fit(X, y) for tol in (1e-4, 1e-12))
    assert_allclose(found.coef_stderr_, exact.coef_stderr_, rtol=2e-5)


@pytest.mark.parametrize("shape", [(400, 180, 4), (110, 600, 2)])
@pytest.mark.parametrize("tails", ["cells", "rows"])
def test_heavy_tails_converge_without_a_hessian(shape, tails):
    (model, X, y), rng = problem(*shape), np.random.default_rng(0)
    X = rng.standard_t(1.5, X.shape) if tails == "cells" else X - 2
    X *= rng.lognormal(0, 1.5 * (tails == "rows"), (len(X), 1))
    weights = np.arange(len(X)) % 7 > 0
    exact = clone(model).set_params(**EXACT).fit(X[weights], y[weights])
    found = [objective(m, X[weights], y[weights]) for m in (model.fit(X, y, weights), exact)]
    assert_allclose(*found, rtol=2e-3)


@pytest.mark.parametrize("k", [COUNTS, 2, 4])
def test_the_rows_are_weighted_by_their_curvature(k):
    (model, X, y), weights = problem(200, 3, k), np.arange(200) % 3 / 2
    extra = {"offset": np.linspace(-1, 1, 200)} if k == COUNTS else {}
    fitted = model.fit(X, y, weights, **extra)._problem_on(X, y, weights, **extra)
    likelihood, start = fitted._likelihood(fitted.rows), fitted.start
    start[:, -1] += start[:, :-1] @ likelihood.origin
    if k == COUNTS:
        expected = model.predict(X, **extra)
    else:
        expected = 1 - np.square(model.predict_proba(X)).sum(axis=1)
    assert_allclose(likelihood.row_variances(start), weights * expected)


def test_a_rebuilt_preconditioner_keeps_the_bits(use_threads):
    (model, X, y), fits = problem(2000, 200, 4), []
    X = (X - 2) * np.random.default_rng(0).lognormal(0, 1.5, (len(X), 1))
    for count, order in (1, "C"), (3, "F"):
        with use_threads(count):
            fits.append(table(model.fit(X.astype(np.float32, order=order), y)))
    assert model.n_iter_ > 40
    assert_array_equal(*fits)


def test_unscaled_digits_converge_in_100_iterations():
    X, y = load_digits(return_X_y=True)
    found = LogisticRegression(max_iter=np.int8(100)).fit(X, y)
    exact = LogisticRegression(**EXACT).fit(X, y)
    assert_allclose(found.predict_proba(X), exact.predict_proba(X), atol=2e-3)


@pytest.mark.parametrize(
    ("shape", "settings"),
    [((3000, 100, 2), {"C": np.inf}), ((500, 200, 2), {"solver": "newton-cholesky"})],
)
def test_classical_errors_and_newtons_solver_keep_six_digits(shape, settings):
    model, X, y = problem(*shape, **settings)
    X = X.cumsum(axis=1) / 10
    exact = clone(model).set_params(tol=1e-12).fit(X, y)
    assert_allclose(table(model.fit(X, y)), table(exact), atol=1e-9)
    assert_allclose(model.coef_stderr_, exact.coef_stderr_, rtol=1e-6)


@pytest.mark.parametrize(
    ("solver", "words"),
    [
        ("lbfgs", "lbfgs failed to converge"),
        ("newton-cg", "newton-cg failed to converge.* Increase the number of iterations"),
        ("newton-cholesky", "Newton solver did not converge after 1 iterations"),
    ],
)
def test_a_warning_has_the_words_that_scikit_learns_users_look_for(solver, words):
    model, X, y = problem(200, 5, 2, max_iter=1, solver=solver)
    with pytest.warns(ConvergenceWarning, match=f"^Newton's method failed to converge.*{words}"):
        model.fit(X, y)
