"""`Bumping`, `bias_variance`, and scikit-learn's checks of every ensemble."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_iris, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from bootmix import ensemble
from bootmix.ensemble import Bumping, bias_variance
from bootmix.linear_model import (
    BayesianLogisticRegression,
    LinearRegression,
    LogisticRegression,
    Ridge,
)
from bootmix.mixture import GaussianMixture

X, Y = make_friedman1(300, 6, noise=1, random_state=0)
IRIS = load_iris().data


def excused(estimator):
    reason = "A weighted row is drawn or held out whole, and its repeats are not"
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    resamples = hasattr(estimator, "bootstrap") or getattr(estimator, "weights", "") == "stacking"
    return dict.fromkeys(checks, reason) if resamples else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
@pytest.mark.filterwarnings("ignore:The columns fit y almost exactly")
@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.filterwarnings("ignore:divide by zero encountered in log::sklearn")
@parametrize_with_checks(
    [
        ensemble.BaggingRegressor(),
        ensemble.BaggingClassifier(),
        Bumping(DecisionTreeRegressor(max_depth=4), 3),
        Bumping(DecisionTreeClassifier(max_depth=4), 3),
        Bumping(GaussianMixture(), 3),
        Bumping(LinearRegression(), 3),
        ensemble.AveragingRegressor([("a", LinearRegression()), ("b", Ridge())], cv=2),
        ensemble.AveragingRegressor([("a", LinearRegression()), ("b", Ridge())], "uniform"),
        ensemble.AveragingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], cv=2),
        ensemble.LinearBMA(),
    ],
    expected_failed_checks=excused,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_bumping_finds_the_chequerboard_that_a_greedy_tree_misses():
    plain, bumped = [], []
    for seed in range(40):
        points = np.random.default_rng(seed).uniform(-1, 1, (200, 2))
        classes, tree = points.prod(axis=1) > 0, DecisionTreeClassifier(max_depth=2, random_state=0)
        model = Bumping(tree, random_state=seed).fit(points, classes)
        plain.append(tree.fit(points, classes).score(points, classes))
        bumped.append(model.score(points, classes))
        assert model.scores_[0] == plain[-1] <= bumped[-1] == pytest.approx(model.scores_.max())
    assert np.mean(np.less(plain, 0.9)) > 0.7 and np.mean(np.greater(bumped, 0.9)) > 0.9


@pytest.mark.parametrize("weights", [None, 1.0 + np.arange(300) % 3], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("estimator", "data", "scoring"),
    [
        (DecisionTreeRegressor(max_depth=3, min_samples_leaf=9), (X, Y), None),
        (DecisionTreeRegressor(max_depth=2), (X, np.c_[Y, 9 * X[:, 5]]), None),
        (DecisionTreeRegressor(max_depth=2), (X, Y), "neg_mean_absolute_error"),
        (DecisionTreeClassifier(max_depth=1), (X, np.where(Y > 14, "yes", "no")), None),
        (DecisionTreeClassifier(max_depth=1, criterion="entropy"), (X, Y // 10), None),
        (GaussianMixture(4, n_init=2), (IRIS.repeat(2, axis=0),), None),
    ],
)
def test_the_compiled_search_equals_the_generic_one(estimator, data, scoring, weights):
    unknown = type("Unknown", (type(estimator),), {})(**estimator.get_params())
    compiled, generic = (
        Bumping(model, 20, scoring, random_state=0).fit(*data, sample_weight=weights)
        for model in (estimator, unknown)
    )
    assert_allclose(compiled.scores_, generic.scores_, rtol=1e-9)
    assert compiled.best_index_ == generic.best_index_
    assert_allclose(compiled.score(*data, sample_weight=weights), compiled.best_score_)
    assert type(compiled.best_estimator_) is type(estimator)


def test_it_takes_on_its_estimator():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = Bumping(DecisionTreeRegressor(max_depth=2), random_state=0).fit(frame, Y)
    assert model.best_index_ > 0 and list(model.feature_names_in_) == list("abcdef")
    assert is_regressor(model) and not hasattr(model, "predict_proba")
    assert is_classifier(Bumping(GaussianNB())) and hasattr(Bumping(GaussianNB()), "predict_proba")
    assert_array_equal(model.predict(frame), model.best_estimator_.predict(frame))


def test_failed_fits_are_counted():
    with pytest.warns(FitFailedWarning, match="Only one class"):
        model = Bumping(BayesianLogisticRegression(1.0), 20, random_state=0)
        model.fit(X, np.arange(300) == 0)
    assert 0 < np.isnan(model.scores_).sum() < 20 and np.isfinite(model.best_score_)


def test_the_bias_and_variance_of_a_mean():
    result = bias_variance(DummyRegressor(), X, Y, X, Y, n_resamples=1000, rng=0)
    assert_allclose(result.variance, Y.var() / 300, rtol=4 * np.sqrt(2 / 1000))
    assert_allclose(result.squared_bias, Y.var(), rtol=1e-4)
    assert_allclose(result.error, result.squared_bias + result.variance)
    assert result.noise is None
    result = bias_variance(DummyRegressor(), X, Y, X, Y, true_function=lambda X: 0 * X[:, 0], rng=0)
    assert_allclose([result.squared_bias, result.noise], [Y.mean() ** 2, np.mean(Y**2)], rtol=0.01)
    with pytest.raises(ValueError, match="must be a regressor"):
        bias_variance(GaussianNB(), X, Y, X, Y)
    with pytest.raises(ValueError, match="`true_function` has shape"):
        bias_variance(Ridge(), X, Y, X, Y, true_function=Y[1:])


def test_every_candidate_knows_every_class():
    rows, labels = load_iris(return_X_y=True)
    labels = np.where(np.arange(150) == 0, 7, labels)

    def prefers_few_classes(model, X, y):
        return -len(model.classes_)

    pipeline = make_pipeline(DecisionTreeClassifier(max_depth=2))
    model = Bumping(pipeline, 20, prefers_few_classes, random_state=0).fit(rows, labels)
    assert_array_equal(model.scores_, -4)


def test_a_mixtures_own_methods_and_a_scorer_without_y():
    rows = load_iris().data
    model = Bumping(GaussianMixture(2), 3, lambda fit, X: -fit.bic(X), random_state=0)
    assert model.fit_predict(rows).shape == (150,) and model.sample(4)[0].shape == (4, 4)
    assert model.best_score_ == -model.bic(rows) == model.score(rows)


def test_weights_reach_a_pipeline_and_a_resample_without_any_only_fails():
    rows, target = make_friedman1(40, random_state=0)
    weights = np.arange(40.0)
    inner, outer = (
        Bumping(model, 0).fit(rows, target, weights) for model in (Ridge(), make_pipeline(Ridge()))
    )
    assert_allclose(outer.predict(rows), inner.predict(rows))
    with pytest.warns(FitFailedWarning, match="zero weight"):
        Bumping(DecisionTreeRegressor(), 30, random_state=0).fit(rows, target, weights < 2)


def test_precomputed_distances_are_resampled_both_ways_or_refused():
    rows, target = make_friedman1(40, random_state=0)
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    direct, given = (
        bias_variance(
            KNeighborsRegressor(1, metric=metric), data, target, data, target, n_resamples=5, rng=0
        )
        for metric, data in [("euclidean", rows), ("precomputed", distances)]
    )
    assert given.error == pytest.approx(direct.error)
    with pytest.raises(ValueError, match="precomputed"):
        Bumping(KNeighborsRegressor(metric="precomputed")).fit(distances, target)


def test_new_noise_shows_that_least_squares_has_no_bias():
    rng = np.random.default_rng(0)
    rows, tests = rng.normal(size=(2, 400, 20))
    data = [item for X in (rows, tests) for item in (X, X[:, 0] + rng.normal(size=400))]
    result = bias_variance(
        LinearRegression(), *data, true_function=lambda X: X[:, 0], resample="noise", rng=0
    )
    assert result.variance == pytest.approx(21 / 380, rel=0.2)
    assert result.squared_bias < result.variance / 50
