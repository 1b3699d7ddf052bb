"""`Bumping`, `bias_variance`, and scikit-learn's checks of every ensemble."""

import pickle
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import load_iris, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import Lasso
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from bootmix import ensemble, use_executor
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


HOLED = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (Bumping(DecisionTreeRegressor(max_leaf_nodes=4), 2), HOLED, None),
        (Bumping(GaussianMixture(), 2), X, None),
        (Bumping(DecisionTreeRegressor(splitter="random"), 2), X, "`splitter='random'`"),
        (Bumping(DecisionTreeRegressor(), 0), X, "`n_resamples=0`"),
        (Bumping(Ridge(), 2), X, "Ridge"),
        (Bumping(GaussianMixture(), 2, scoring=lambda *_: 0), X, "`scoring`"),
    ],
)
def test_bumping_says_which_engine_searched(model, X, cause):
    model.fit(X, Y)
    assert model.engine_ == ("python" if cause else "compiled")
    assert cause in model.engine_reason_ if cause else model.engine_reason_ is None


@pytest.mark.parametrize("y", [Y, Y > 14], ids=["values", "classes"])
def test_the_kernel_scores_missing_values_as_scikit_learn_does(y):
    kind = DecisionTreeClassifier if y.dtype == bool else DecisionTreeRegressor
    model = Bumping(kind(max_leaf_nodes=5), 20, random_state=0)
    scorer = clone(model).set_params(scoring="accuracy" if y.dtype == bool else "r2")
    assert_allclose(model.fit(HOLED, y).scores_, scorer.fit(HOLED, y).scores_)


@pytest.mark.parametrize("classes", [False, True])
def test_the_kernels_plain_tree_of_large_data_is_scikit_learns(classes):
    X, y = make_friedman1(6000, 10, noise=1, random_state=0)
    X, weights = pd.DataFrame(X).add_prefix("x"), np.arange(6000) % 3
    tree = DecisionTreeRegressor(max_depth=3, random_state=5)
    if classes:
        tree, y = DecisionTreeClassifier(max_depth=3, class_weight="balanced"), y // 10 * 10
    model = Bumping(tree, 1, random_state=0).fit(X, y, weights)
    assert_allclose(model.scores_[0], clone(tree).fit(X, y, weights).score(X, y, weights))
    assert_allclose(model.score(X, y, weights), model.best_score_)
    assert list(model.feature_names_in_) == list(X)
    with pytest.raises(ValueError, match="y contains NaN"), np.errstate(invalid="ignore"):
        model.fit(X, np.append(y[1:], np.nan))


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


@pytest.mark.parametrize("resample", ["rows", "noise"])
def test_bias_variance_has_the_same_bits_on_an_executor(resample):
    def split(estimator):
        options = {"true_function": lambda X: 9 * X[:, 3], "resample": resample, "rng": 0}
        return bias_variance(estimator, X[:99], Y[:99], X[99:], Y[99:], n_resamples=11, **options)

    class CountingPool(ThreadPoolExecutor):
        n_tasks = 0

        def submit(self, *task):
            self.n_tasks += 1
            return super().submit(*task)

    tree, threads = DecisionTreeRegressor(max_features=2), CountingPool(3)
    expected = split(tree)
    for pool in (threads, ProcessPoolExecutor(2, get_context("spawn"))):
        with pool, use_executor(pool):
            found = split(tree)
        for name, value in vars(expected).items():
            assert_array_equal(getattr(found, name), value)
    assert threads.n_tasks >= 3


@pytest.mark.parametrize("scoring", [None, "neg_max_error", get_scorer("neg_mean_squared_error")])
def test_a_pickle_keeps_the_scorer_of_its_fit(scoring):
    model = Bumping(Ridge(), 2, scoring)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "scorer_")
    expected = model.fit(X, Y).score(X, Y)
    again = pickle.loads(pickle.dumps(model.set_params(scoring="neg_median_absolute_error")))
    assert again.score(X, Y) == again.scorer_(again.best_estimator_, X, Y) == expected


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


def test_weights_reach_a_pipeline():
    rows, target = make_friedman1(40, random_state=0)
    weights = np.arange(40.0)
    inner, outer = (
        Bumping(model, 0).fit(rows, target, weights) for model in (Ridge(), make_pipeline(Ridge()))
    )
    assert_allclose(outer.predict(rows), inner.predict(rows))


@pytest.mark.parametrize(
    "estimator", [DecisionTreeRegressor(max_depth=2), make_pipeline(Ridge())], ids=repr
)
def test_rows_of_zero_weight_are_absent(estimator):
    kept, model = np.arange(300) % 5 == 0, Bumping(estimator, 9, random_state=0)
    weighted = clone(model).fit(X, np.where(kept, Y, 1e200), kept)
    assert_allclose(weighted.scores_, model.fit(X[kept], Y[kept]).scores_)


def test_a_fit_without_y_draws_only_rows_with_weight():
    sizes, kept = [], np.arange(150) < 20

    class Counting(GaussianMixture):
        def fit(self, X, y=None, sample_weight=None):
            sizes.append(sample_weight.sum())
            return super().fit(X, sample_weight=sample_weight)

    compiled, generic = (
        Bumping(kind(), 5, random_state=0).fit(IRIS, sample_weight=kept)
        for kind in (GaussianMixture, Counting)
    )
    assert sizes == [20] * 6
    assert_allclose(compiled.scores_, generic.scores_)


class Noisy(DummyRegressor):
    def fit(self, X, y, sample_weight=None):
        super().fit(X, y, sample_weight)
        warnings.warn(f"{self.constant_.item()}", stacklevel=1)
        return self


@pytest.mark.parametrize("pool", [nullcontext, lambda: ThreadPoolExecutor(3)])
def test_only_the_winners_warnings_are_heard(pool):
    model = Bumping(Noisy(), 30, lambda fit, X, y: fit.constant_.item(), random_state=0)
    with pool() as executor, use_executor(executor), pytest.warns(UserWarning) as caught:
        model.fit(X, Y)
    assert model.best_index_ and [str(one.message) for one in caught] == [f"{model.best_score_}"]


def test_the_winners_warnings_come_back_from_another_process():
    model = Bumping(Lasso(1e-9, max_iter=1), 4, lambda fit, X, y: -fit.score(X, y), random_state=0)
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        use_executor(pool),
        pytest.warns(ConvergenceWarning) as caught,
    ):
        model.fit(X, Y)
    assert model.best_index_ and len(caught) == 1


@pytest.mark.parametrize(
    "model",
    [
        Bumping(DecisionTreeRegressor(max_depth=2), 3),
        Bumping(Lasso(), 3),
        ensemble.BaggingRegressor(DecisionTreeRegressor(splitter="random"), 3, n_jobs=2),
        ensemble.AveragingRegressor([("a", Ridge()), ("b", Lasso())], cv=2),
    ],
    ids=["bumped trees", "bumping", "bagging", "stacking"],
)
def test_calls_from_threads_leave_the_warning_filters_alone(model):
    def call(_):
        return clone(model).fit(X[:30], Y[:30]).predict(X[:3])

    call(0)  # imports may add filters of their own
    before, interval = list(warnings.filters), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(call, range(24)))
    finally:
        sys.setswitchinterval(interval)
    assert warnings.filters == before


@pytest.mark.parametrize("kind", [Ridge, lambda: DecisionTreeRegressor(max_depth=2)])
def test_the_estimator_and_the_scorer_each_choose_their_weights(kind):
    weights = 1.0 + np.arange(300) % 7
    with config_context(enable_metadata_routing=True):
        for fits, scores in [(True, False), (False, True), ("w", "w")]:
            estimator = kind().set_fit_request(sample_weight=fits)
            scorer = clone(get_scorer("r2"), safe=False).set_score_request(sample_weight=scores)
            model = Bumping(estimator, 3, scorer, random_state=0)
            make_pipeline(model).fit(X, Y, **{"w" if fits == "w" else "sample_weight": weights})
            plain = kind().fit(X, Y, weights if fits else None)
            expected = plain.score(X, Y, weights if scores else None)
            assert model.scores_[0] == pytest.approx(expected)
        unset = Bumping(kind(), 0).fit(X, Y, weights)
    assert_allclose(unset.predict(X), kind().fit(X, Y, weights).predict(X))


def test_other_metadata_follows_the_rows():
    class Shifted(DummyRegressor):
        def fit(self, X, y, shift=0):
            return super().fit(X, y + shift)

        def predict(self, X, plus=0):
            return super().predict(X) + plus

    with pytest.raises(ValueError, match="enable_metadata_routing"):
        Bumping(Shifted()).fit(X, Y, shift=-Y)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            Bumping(Shifted()).fit(X, Y, shift=-Y)
        estimator = Shifted().set_fit_request(shift=True).set_predict_request(plus="extra")
        pipeline = make_pipeline(Bumping(estimator, 5)).fit(X, Y, shift=-Y)
        assert not np.ptp(pipeline[0].scores_)
        assert_array_equal(pipeline.predict(X, extra=2), 2)


def test_bias_variance_far_from_zero():
    plain, shifted = (
        bias_variance(Ridge(), X, y, X, y, n_resamples=5, rng=0) for y in (Y, Y + 1e9)
    )
    assert_allclose([shifted.error, shifted.variance], [plain.error, plain.variance], rtol=1e-5)
    with pytest.warns(RuntimeWarning, match="Rescale y"):
        bias_variance(DummyRegressor(), X, Y * 1e-170, X, Y * 1e-170, n_resamples=2)
    with pytest.raises(ValueError, match="X_test has masked"):
        bias_variance(Ridge(), X, Y, np.ma.masked_less(X, 0.1), Y)


def test_the_random_signs_are_those_of_the_first_release():
    rows, y = np.zeros((9, 1)), 2.0 ** np.arange(9)
    options = {"true_function": lambda X: X[:, 0], "resample": "noise", "n_resamples": 4, "rng": 0}
    result = bias_variance(DummyRegressor(), rows, y, rows, y, **options)
    assert result.variance == pytest.approx(1433.6388888888887)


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
