"""How often the intervals from `return_std` and `predict_interval` hold the truth."""

from functools import cache

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from bootmix.ensemble import (
    AveragingRegressor,
    BaggingClassifier,
    BaggingRegressor,
    RandomForestRegressor,
)
from bootmix.linear_model import BayesianLinearRegression, LinearRegression, Ridge
from coverage_harness import assert_covers, assert_covers_or_warns

pytestmark = pytest.mark.slow
POINTS = np.array([[0, 0, 0], [0.3, -0.5, 1], [-0.4, 0.7, -0.5]])


def targets(X, rng):
    return X @ [1, 0.5, 0] + rng.normal(size=len(X))


def bagging_trial(model, n, weigh=None, n_fits=200):
    """The truth is the fit's mean over other data sets."""

    def predict(rng, **options):
        X = rng.normal(size=(n, 3))
        y, weights = targets(X, rng), weigh(rng) if weigh else None
        fit = clone(model).set_params(random_state=int(rng.integers(2**31)))
        if is_classifier(model):
            return np.array(fit.fit(X, y > 0, weights).predict_proba(POINTS, **options))[..., 1]
        return fit.fit(X, y, weights).predict(POINTS, **options)

    @cache
    def truth():
        return np.mean([predict(np.random.default_rng([1, i])) for i in range(n_fits)], axis=0)

    def trial(rng):
        mean, std = predict(rng, return_std=True)
        return (mean - 1.96 * std, mean + 1.96 * std), truth()

    return trial


def some_zero(rng):
    return rng.permutation(np.arange(90) % 3)


# A deep tree's standard error rests on a few rows, as a t statistic with few degrees of freedom
# does. So these are held to the coverage that the manual states, which is under 95%.
@pytest.mark.parametrize(
    ("model", "n", "weigh"),
    [
        (BaggingRegressor(None, 60), 15, None),
        (BaggingRegressor(None, 110), 150, None),
        (BaggingRegressor(None, 100, max_samples=0.3), 60, None),
        (BaggingRegressor(None, 100, max_samples=0.5, bootstrap=False), 60, None),
        (BaggingRegressor(None, 100, max_features=2), 60, None),
        (BaggingRegressor(None, 100), 90, some_zero),
        (RandomForestRegressor(100, max_features=1), 60, None),
        (BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=5), 100), 60, None),
    ],
)
def test_bagged_trees(model, n, weigh):
    assert_covers(bagging_trial(model, n, weigh), 300, least=0.88, most=0.98, most_warned=0)


def test_bagged_classification_trees():
    trial = bagging_trial(BaggingClassifier(None, 100), 60)
    assert_covers(trial, 300, least=0.8, most=0.98, most_warned=0)


def test_bagged_lines():
    trial = bagging_trial(BaggingRegressor(Ridge(1e-3), 35), 60, n_fits=60)
    assert_covers(trial, 150, least=0.93, most_warned=0)


def test_ten_trees_warn():
    assert_covers_or_warns(bagging_trial(BaggingRegressor(), 200, n_fits=50), 100)


BAYESIAN = [
    (f"prior {k}", BayesianLinearRegression(precision)) for k, precision in enumerate([0.1, 3])
]


@pytest.mark.parametrize(
    ("model", "n"),
    [
        (AveragingRegressor([("line", LinearRegression()), ("ridge", Ridge(5))], cv="loo"), 15),
        (AveragingRegressor([("line", LinearRegression()), ("near", KNeighborsRegressor())]), 30),
        (AveragingRegressor([("tree", DecisionTreeRegressor(random_state=0))], cv=3), 40),
        (AveragingRegressor(BAYESIAN, "evidence"), 30),
    ],
)
def test_an_average_covers_new_observations(model, n):
    def trial(rng):
        X = rng.normal(size=(n + 1, 3))
        y = targets(X, rng)
        mean, std = clone(model).fit(X[1:], y[1:]).predict(X[:1], return_std=True)
        return (mean - 1.96 * std, mean + 1.96 * std), y[0]

    assert_covers(trial, 400, least=0.93)


@pytest.mark.parametrize(
    ("model", "n", "noise"),
    [
        (RandomForestRegressor(), 39, lambda X, rng: rng.normal(size=len(X))),
        (RandomForestRegressor(max_features=1), 200, lambda X, rng: rng.lognormal(size=len(X))),
        (
            RandomForestRegressor(max_depth=2),
            200,
            lambda X, rng: X[:, 0] * rng.standard_t(2, len(X)),
        ),
    ],
)
def test_a_forests_prediction_intervals(model, n, noise):
    def trial(rng):
        X = rng.normal(size=(n + 3, 3))
        y = X @ [1, 0.5, 0] + noise(X, rng)
        fit = clone(model).set_params(random_state=int(rng.integers(2**31))).fit(X[:n], y[:n])
        return fit.predict_interval(X[n:]), y[n:]

    assert_covers(trial, least=0.9, most=0.91)
