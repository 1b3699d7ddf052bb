"""Data in other units gives the same answer, or an error that says to scale it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn import linear_model as theirs
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from bootmix.linear_model import (
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianRidge,
    LinearRegression,
    LogisticRegression,
    Ridge,
    bootstrap_regression,
)
from regression_cases import class_data, linear_data

X, Y = linear_data(80, 3, seed=3, noise=0.5)
LABELS = Y + 2 * np.random.default_rng(1).logistic(size=80) > Y.mean()
BAYESIAN = [BayesianRidge(), BayesianLinearRegression(), BayesianLogisticRegression()]
each_estimator = pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(), LogisticRegression(), *BAYESIAN], ids=repr
)
SINGLE = [(1e-30, 1e30, np.float32), (1e30, 1e-30, np.float32), (1e30, 1e30, np.float32)]
each_unit = pytest.mark.parametrize(
    ("x_unit", "y_unit", "dtype"),
    [
        *((size, 1, float) for size in (1e-300, 1e-170, 1e170, np.array([1e-170, 1, 1e170]))),
        *((1, size, float) for size in (1e-170, 1e170)),
        (1e300, 1e300, float),
        *SINGLE,
    ],
)


def target(model):
    return LABELS if is_classifier(model) else Y


def assert_same(found, expected):
    assert_allclose(*(np.concatenate(parts, axis=None) for parts in (found, expected)), 1e-4, 1e-5)


def regression_answers(model, x_unit=1, y_unit=1, dtype=float):
    x, y = (X * x_unit).astype(dtype), (Y * y_unit).astype(dtype)
    model, slope = clone(model).fit(x, y), np.float64(y_unit) / x_unit
    predictions = np.array(model.predict(x, return_std=True), float) / y_unit
    answers = [model.coef_ / slope, predictions, model.score(x, y)]
    if isinstance(model, LinearRegression):
        answers += [model.coef_stderr_ / slope, model.summary().columns["p"]]
        answers += [
            model.log_likelihood_ + 80 * np.log(y_unit),
            model.aic(x, y) - 160 * np.log(y_unit),
        ]
    return answers


@each_unit
def test_least_squares(x_unit, y_unit, dtype):
    model = LinearRegression()
    assert_same(regression_answers(model, x_unit, y_unit, dtype), regression_answers(model))


@each_unit
def test_logistic_regression(x_unit, y_unit, dtype):
    def answers(x, unit):
        model = LogisticRegression(C=np.inf).fit(x, LABELS)
        slopes = np.r_[model.coef_, model.coef_stderr_] * unit
        return slopes, model.predict_proba(x), model.log_likelihood_, model.summary().columns["p"]

    assert_same(answers((X * x_unit).astype(dtype), x_unit), answers(X, 1))


@each_unit
@pytest.mark.parametrize("method", ["pairs", "parametric"])
def test_the_bootstrap(x_unit, y_unit, dtype, method):
    def answers(x, y, slope, unit):
        result = bootstrap_regression(x, y, method=method, n_resamples=50, rng=0)
        slopes = np.vstack([result.coef, result.standard_error, *result.confidence_interval()])
        return slopes / slope, np.divide(result.band(x, simultaneous=True), unit)

    x, y = (X * x_unit).astype(dtype), (Y * y_unit).astype(dtype)
    assert_same(answers(x, y, np.float64(y_unit) / x_unit, y_unit), answers(X, Y, 1, 1))


@pytest.mark.parametrize("model", BAYESIAN[:2], ids=repr)
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "dtype"),
    [(*units, float) for size in (1e-100, 1e-6, 1e6, 1e100) for units in [(size, 1), (1, size)]]
    + SINGLE,
)
def test_bayesian_regressions(model, x_unit, y_unit, dtype):
    assert_same(regression_answers(model, x_unit, y_unit, dtype), regression_answers(model))


@pytest.mark.parametrize("model", BAYESIAN, ids=repr)
@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_precision_out_of_range_is_refused(model, unit):
    with pytest.raises(ValueError, match="Scale X"):
        clone(model).fit(X * unit, target(model))
    if not is_classifier(model):
        with pytest.raises(ValueError, match="Scale X, y"):
            clone(model).fit(X, Y * unit)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_a_coefficient_out_of_range_is_refused(unit):
    with pytest.raises(ValueError, match="the coefficients would overflow or underflow"):
        LinearRegression().fit(X * unit, Y / unit)


@pytest.mark.parametrize("n", [3, 80])
@pytest.mark.parametrize("unit", [1e-300, 1e-170, 1e-20])
def test_a_penalty_on_tiny_columns_leaves_their_covariance_with_y(n, unit):
    centred, labels = X[:n] - X[:n].mean(axis=0), np.arange(n) % 2
    ridge = Ridge(2).fit(X[:n] * unit, Y[:n])
    assert_allclose(ridge.coef_ / unit, centred.T @ Y[:n] / 2)
    assert_allclose(
        ridge.coef_stderr_ / unit, np.linalg.norm(centred, axis=0) * Y[:n].std(ddof=1) / 2
    )
    bayes = BayesianLinearRegression(2, 1).fit(X[:n] * unit, Y[:n])
    assert_allclose(bayes.coef_, ridge.coef_)
    logistic = LogisticRegression().fit(X[:n] * unit, labels)
    assert_allclose(logistic.coef_[0] / unit, centred.T @ labels, rtol=1e-5)
    assert ("rank" in logistic.summary().footer) == ("rank" in ridge.summary().footer) == (n == 3)


@pytest.mark.parametrize(
    "x", [X, X[:3], np.c_[X, X @ [1, 1, 0.3]]], ids=["tall", "wide", "collinear"]
)
@pytest.mark.parametrize("unit", [1e9, 1e20, 1e170])
def test_a_penalty_on_huge_columns_leaves_least_squares(x, unit):
    y = Y[: len(x)]
    assert_allclose(Ridge().fit(x * unit, y).coef_ * unit, LinearRegression().fit(x, y).coef_, 1e-6)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf)], ids=repr)
@pytest.mark.parametrize("size", [1e-310, 1e-170, 1e170, 1e300])
def test_extreme_weights(model, size):
    weights = 1.0 + np.arange(80) % 3
    plain, scaled = (clone(model).fit(X * 1e9, target(model), w) for w in (weights, size * weights))
    assert_allclose(scaled.coef_, plain.coef_, rtol=1e-6)


@pytest.mark.parametrize("model", BAYESIAN, ids=repr)
def test_weights_that_add_up_to_one_row_warn(model):
    with pytest.warns(ConvergenceWarning, match="count as rows") as caught:
        clone(model).fit(X, target(model), np.full(80, 1 / 80))
    assert caught[0].filename == __file__


@each_estimator
def test_an_offset_changes_only_the_intercept(model):
    plain, shifted = (clone(model).fit(x, target(model)) for x in (X, X + 1e9))
    assert_allclose(shifted.coef_, plain.coef_, rtol=1e-5, atol=1e-6)


@each_estimator
@pytest.mark.parametrize(("size", "dtype"), [(1e200, float), (3e38, np.float32)])
def test_predictions_far_from_the_data(model, size, dtype):
    model = clone(model).fit((X / 20).astype(dtype), target(model))
    near, far = ((np.array([[1, -1, 1], [1, 1, 0]]) * s).astype(dtype) for s in (1e12, size))
    if is_classifier(model):
        assert_allclose(model.predict_proba(far), model.predict_proba(near), rtol=1e-4)
        assert np.isfinite(model.predict_log_proba(far)).all()
    else:
        expected = np.array(model.predict(near, return_std=True), float) * (size / 1e12)
        assert_allclose(model.predict(far, return_std=True), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "k"), [(LogisticRegression(C=np.inf), 3), (BayesianLogisticRegression(), 2)]
)
def test_logits_that_overflow_still_give_probabilities(model, k):
    x, y = class_data(200, 3, k)
    model, rows = clone(model).fit(x / 100, y), np.array([[1, -1, 1], [-1, 1, 1], [1, 1, 1]])
    assert_allclose(model.predict_proba(rows * 1e308), model.predict_proba(rows * 1e12), rtol=1e-6)


@each_estimator
def test_masked_values_are_refused_after_the_fit_too(model):
    model = clone(model).fit(X, target(model))
    with pytest.raises(ValueError, match="masked"):
        model.predict(np.ma.masked_greater(X, X.mean()))
    with pytest.raises(ValueError, match="masked"):
        model.score(X, np.ma.array(target(model), mask=np.arange(80) == 0))


@pytest.mark.parametrize(
    "data",
    [
        datasets.load_diabetes(return_X_y=True),
        datasets.load_breast_cancer(return_X_y=True),
        datasets.make_regression(100, 10, noise=10, random_state=0),
        datasets.make_regression(30, 100, random_state=0),
        (X, 300 * Y),
    ],
    ids=["diabetes", "unscaled", "tall", "wide", "hundreds"],
)
def test_bayesian_ridge_keeps_scikit_learns_answer_where_it_is_sound(data):
    ours, peer = BayesianRidge().fit(*data), theirs.BayesianRidge().fit(*data)
    assert ours.n_iter_ == peer.n_iter_
    assert_allclose(ours.coef_, peer.coef_, rtol=1e-5)


def test_bayesian_ridge_keeps_a_given_start_and_warns_if_it_is_poor():
    with pytest.warns(ConvergenceWarning, match="lambda_init") as caught:
        ours = BayesianRidge(lambda_init=1).fit(X, 1e6 * Y)
    assert caught[0].filename == __file__
    assert_allclose(ours.coef_, theirs.BayesianRidge(lambda_init=1).fit(X, 1e6 * Y).coef_)
    ours, peer = (
        kind(lambda_init=1e-12).fit(X, 1e6 * Y) for kind in (BayesianRidge, theirs.BayesianRidge)
    )
    assert_array_equal(ours.n_iter_, peer.n_iter_)


def test_bayesian_ridge_keeps_given_hyperpriors():
    settings = {"alpha_1": 50, "alpha_2": 2, "lambda_1": 1e4, "lambda_2": 1e4}
    for unit in (1e-6, 1e6):
        ours, peer = (
            kind(**settings).fit(X, unit * Y) for kind in (BayesianRidge, theirs.BayesianRidge)
        )
        assert_allclose([ours.alpha_, ours.lambda_], [peer.alpha_, peer.lambda_], rtol=1e-6)
