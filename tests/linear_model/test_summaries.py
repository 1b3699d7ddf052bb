"""A summary tests a coefficient only where the test holds, and says why elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from bootmix import linear_model
from bootmix.linear_model import LinearRegression, LogisticRegression, Ridge
from regression_cases import class_data, linear_data

X, Y = linear_data(120, 3)
LABELS = Y + 3 * np.random.default_rng(1).logistic(size=120) > Y.mean()
ONE_HOT = np.eye(3)[np.arange(120) % 3]
TESTS = ["p", "95% low", "95% high"]


def table_of(model, x):
    return clone(model).fit(x, (LABELS if is_classifier(model) else Y)[: len(x)]).summary()


@pytest.mark.parametrize("model", [Ridge(), Ridge(100), LogisticRegression()], ids=repr)
def test_a_penalised_fit_has_no_tests(model):
    table = table_of(model, X)
    estimate, error, *tests = table.columns.values()
    assert np.isfinite([estimate, error]).all()
    assert len(tests) == 4 and np.isnan(tests).all()
    assert "penalty biases" in table.footer
    assert "rank" not in table.footer


@pytest.mark.parametrize(
    ("slight", "none"),
    [(Ridge(1e-9), LinearRegression()), (LogisticRegression(C=1e10), LogisticRegression(C=np.inf))],
)
def test_a_negligible_penalty_keeps_the_tests(slight, none):
    assert_allclose(table_of(slight, X).columns["p"], table_of(none, X).columns["p"], rtol=1e-5)


@pytest.mark.parametrize("model", [Ridge(), Ridge(1e-9), Ridge(1e12), LogisticRegression()])
@pytest.mark.parametrize(
    ("x", "note"),
    [
        (ONE_HOT, "rank 2 of 3"),
        (np.c_[X, X[:, 0] - X[:, 1]], "rank 3 of 4"),
        (np.c_[X, X[:, 0] - X[:, 1]].astype(np.float32), "rank 3 of 4"),
        (linear_data(12, 30)[0], "rank 11 of 30"),
    ],
    ids=["one-hot", "difference", "float32", "wide"],
)
def test_a_penalised_fit_reports_the_rank(model, x, note):
    assert note in table_of(model, x).footer


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf)], ids=repr)
@pytest.mark.parametrize(
    ("extra", "basis", "untested"),
    [
        (ONE_HOT, ONE_HOT[:, 1:], [0, 4, 5, 6]),
        (2 * X[:, :1], X[:, :0], [1, 4]),
        (X[:, :1] + 1, X[:, :0], [0, 1, 4]),
        (X[:, :1] + 1e-8 * X[:, 1:2], X[:, :0], [1, 2, 4]),
        (np.zeros((120, 1)), X[:, :0], [4]),
        (np.ones((120, 1)), X[:, :0], [0, 4]),
    ],
    ids=["one-hot", "multiple", "shifted", "faint part", "zeros", "constant"],
)
def test_only_identified_terms_are_tested(model, extra, basis, untested):
    table, reduced = table_of(model, np.c_[X, extra]), table_of(model, np.c_[X, basis])
    tested = np.setdiff1d(range(len(table.terms)), untested)
    for name in TESTS:
        assert_array_equal(np.flatnonzero(np.isnan(table.columns[name])), untested)
        assert_allclose(table.columns[name][tested], reduced.columns[name][tested], rtol=1e-5)


def test_separation_takes_away_the_tests_of_the_terms_that_diverge():
    rare = np.isin(np.arange(120), np.flatnonzero(LABELS)[:4])
    with pytest.warns(ConvergenceWarning, match="separation"):
        table = table_of(LogisticRegression(C=np.inf), np.c_[X, rare])
    others = LogisticRegression(C=np.inf).fit(X[~rare], LABELS[~rare]).summary()
    assert_allclose(table.columns["p"], np.r_[others.columns["p"], np.nan], rtol=1e-4)
    assert "separation" in table.footer
    with pytest.warns(ConvergenceWarning, match="separation"):
        perfect = LogisticRegression(C=np.inf).fit(X, X[:, 0] > X[:, 0].mean())
    assert np.isnan(perfect.summary().columns["p"]).all()


def test_a_fit_that_has_not_converged_has_no_tests():
    with pytest.warns(ConvergenceWarning):
        table = table_of(LogisticRegression(C=np.inf, max_iter=1), X)
    assert np.isnan(table.columns["p"]).all()


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        linear_model.BayesianRidge(),
        linear_model.BayesianLinearRegression(1, 1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("kept", [4, 8, 9, 20])
@pytest.mark.parametrize("outlier", [0, 1e100])
def test_rows_of_weight_zero_are_absent_from_a_regression(model, kept, outlier):
    x, y = linear_data(30, 8)
    x[-1], y[-1], weights = outlier, outlier, 1.0 * (np.arange(30) < kept)
    weighted, fewer = clone(model).fit(x, y, weights), clone(model).fit(x[:kept], y[:kept])
    assert_allclose(weighted.predict(x[:9], True), fewer.predict(x[:9], True), rtol=1e-6)
    assert getattr(weighted, "rank_", None) == getattr(fewer, "rank_", None)
    leverage = np.r_[fewer._hat_diagonal(x[:kept], np.ones(kept)), np.zeros(30 - kept)]
    assert_allclose(weighted._hat_diagonal(x, weights), leverage, rtol=1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 2, 1: 1, 2: 3}], ids=str)
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_keeps_its_column_and_is_never_predicted(class_weight, absent):
    x, y = class_data(150, 2, 3)
    chances = LogisticRegression(class_weight=class_weight).fit(x, y, y != absent).predict_proba(x)
    assert chances.shape == (150, 3) and chances[:, absent].max() < 1e-9


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_does_not_count_against_a_two_class_model(absent):
    (x, y), model = class_data(150, 2, 3), linear_model.BayesianLogisticRegression()
    kept = y != absent
    weighted, fewer = clone(model).fit(x, y, kept), clone(model).fit(x[kept], y[kept])
    assert_array_equal(weighted.classes_, fewer.classes_)
    assert_allclose(weighted.predict_proba(x), fewer.predict_proba(x), rtol=1e-6)


def test_a_single_class_with_weight_is_named_as_the_cause():
    with pytest.warns(ConvergenceWarning, match="A class has no weight") as caught:
        model = LogisticRegression().fit(X, LABELS, LABELS)
    assert caught[0].filename == __file__
    assert model.predict(X).all()
