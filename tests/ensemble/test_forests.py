"""The random forests, against scikit-learn's and against their definitions."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as theirs
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from bootmix import ensemble, to_sklearn, use_executor
from bootmix.ensemble import RandomForestClassifier, RandomForestRegressor
from bootmix.ensemble._bagged import intervals
from bootmix.linear_model import Ridge

X, Y = make_friedman1(300, 6, noise=1, random_state=0)
NEW, NEW_Y = make_friedman1(2000, 6, noise=1, random_state=1)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [13, 21])]
HOLED = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
WEIGHTS = np.arange(300) % 4 * 1.0
OLDEST = sklearn.__version__.startswith("1.8.")
CASES = {
    "one target": (RandomForestRegressor(max_features=2), X, Y, None),
    "two targets": (RandomForestRegressor(max_leaf_nodes=20), HOLED, np.c_[Y, X[:, 0]], None),
    "gini": (RandomForestClassifier(class_weight="balanced_subsample"), HOLED, LABELS, None),
    "entropy": (RandomForestClassifier(criterion="entropy", max_samples=1.5), X, LABELS, None),
    "poisson": (RandomForestRegressor(criterion="poisson", max_leaf_nodes=9), HOLED, Y, None),
    "two counts": (RandomForestRegressor(criterion="poisson"), X, np.c_[Y, Y.round()], "poisson"),
    "pruned": (RandomForestClassifier(ccp_alpha=0.01), X, Y > 14, "ccp_alpha"),
    "monotonic": (RandomForestRegressor(monotonic_cst=[1] * 6), X, Y, "monotonic_cst"),
    "two labels": (RandomForestClassifier(), X, np.c_[LABELS, Y > 14], "several columns"),
}


def excused(_):
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, "A weighted row is drawn whole, and its repeats are not")


@pytest.mark.filterwarnings("ignore:Can't check dok sparse matrix")
@pytest.mark.filterwarnings("ignore:divide by zero encountered in log::sklearn")
@parametrize_with_checks(
    [RandomForestRegressor(5), RandomForestClassifier(5)], expected_failed_checks=excused
)
def test_estimator_checks(estimator, check):
    check(estimator)


def outputs(model, rows):
    found = getattr(model, "predict_proba", model.predict)(rows)
    return np.hstack(found) if isinstance(found, list) else found


@pytest.mark.parametrize("case", CASES)
def test_every_method_agrees_with_scikit_learn_on_the_same_trees(case):
    model, rows, y, cause = CASES[case]
    ours = clone(model).set_params(n_estimators=6, random_state=0).fit(rows, y)
    assert ours.engine_ == ("python" if cause else "compiled")
    assert cause in ours.engine_reason_ if cause else ours.engine_reason_ is None
    ours, copy = pickle.loads(pickle.dumps(ours)), to_sklearn(ours)
    dense = X if OLDEST and case == "monotonic" else HOLED  # 1.8 refuses NaN there
    for new in (dense, sparse.coo_array(X.round())):
        assert_allclose(outputs(ours, new), outputs(copy, new), 1e-14)
        assert_array_equal(ours.predict(new), copy.predict(new), strict=True)
        assert_array_equal(ours.apply(new), copy.apply(new), strict=True)
    assert_allclose(ours.feature_importances_, copy.feature_importances_, atol=1e-12)
    assert (ours.decision_path(X)[0] != copy.decision_path(X)[0]).nnz == 0
    assert len(ours) == len(list(ours)) == 6 and ours[0] is ours.estimators_[0]


@pytest.mark.parametrize("unit", [1, 2.0**200])
@pytest.mark.parametrize("decrease", [0, 0.05])
def test_a_poisson_tree_is_that_of_scikit_learn(unit, decrease):
    counts = unit * np.random.default_rng(0).poisson(np.exp(Y / 3 - 5))
    settings = {"criterion": "poisson", "min_samples_leaf": 12}
    settings["min_impurity_decrease"] = decrease * unit
    rows = X if OLDEST else HOLED  # with NaN, 1.8 stops splitting too soon
    forest = RandomForestRegressor(1, bootstrap=False, random_state=0, **settings)
    peer = DecisionTreeRegressor(random_state=0, **settings).fit(rows, counts, WEIGHTS)
    ours = forest.fit(rows, counts, WEIGHTS)[0]
    for name in "value", "impurity", "weighted_n_node_samples":
        assert_allclose(getattr(ours.tree_, name), getattr(peer.tree_, name))
    assert_allclose(forest.feature_importances_, peer.feature_importances_)
    assert forest.set_params(min_samples_leaf=1).fit(rows, counts / 7).predict(NEW).min() > 0


def test_a_forest_is_as_good_as_that_of_scikit_learn():
    ours, peer = (
        kind(60, max_features=2, random_state=0).fit(HOLED, Y)
        for kind in (RandomForestRegressor, theirs.RandomForestRegressor)
    )
    assert ours.score(NEW, NEW_Y) == pytest.approx(peer.score(NEW, NEW_Y), abs=0.025)
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.03)
    assert_allclose(*(partial_dependence(m, X, [3]).average for m in (ours, to_sklearn(ours))))


@pytest.mark.parametrize("ccp_alpha", [0, 1e-9], ids=["compiled", "python"])
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("class_weight", [None, {"top": 5}, "balanced", "balanced_subsample"])
def test_weights_reach_the_roots_as_in_scikit_learn(class_weight, bootstrap, ccp_alpha):
    settings = {"class_weight": class_weight, "bootstrap": bootstrap, "ccp_alpha": ccp_alpha}
    model = RandomForestClassifier(30, max_depth=1, random_state=0, **settings)
    roots = np.array([tree.tree_.value[0, 0] for tree in model.fit(X, LABELS, WEIGHTS)])
    shares = np.array([WEIGHTS[label == LABELS].sum() for label in model.classes_])
    shares = np.ones(3) if isinstance(class_weight, str) else shares
    shares *= [1, 1, 5] if isinstance(class_weight, dict) else 1
    drawn = bootstrap and class_weight != "balanced_subsample"
    assert_allclose(roots.mean(axis=0), shares / shares.sum(), atol=0.02 if drawn else 1e-12)
    rows = model.estimators_samples_[0]
    assert rows.dtype == np.int32 and len(rows) == 300
    assert WEIGHTS[rows].all() if bootstrap else np.array_equal(rows, np.arange(300))


def out_of_bag(model, rows):
    unseen = np.array([np.bincount(own, minlength=300) == 0 for own in model.estimators_samples_])
    each = np.array([outputs(tree, rows) for tree in model])
    return (np.sum(each.T * unseen.T, axis=-1) / unseen.sum(axis=0)).T


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_out_of_bag_scores_and_intervals_follow_their_definitions(criterion):
    model = RandomForestRegressor(30, criterion=criterion, oob_score=mean_absolute_error)
    expected = out_of_bag(model.set_params(random_state=0).fit(X, Y), X)
    assert_allclose(model.oob_prediction_, expected)
    assert model.oob_score_ == pytest.approx(np.abs(Y - expected).mean())
    errors, interval = np.sort(Y - expected), model.predict_interval(NEW)
    assert_allclose(interval - model.predict(NEW), np.outer(errors[[14, -15]], np.ones(2000)))
    assert_array_equal(model.set_params(oob_score=False).fit(X, Y).predict_interval(NEW), interval)
    assert not hasattr(model, "oob_score_")
    assert np.mean((interval.low < NEW_Y) & (interval.high > NEW_Y)) == pytest.approx(0.9, abs=0.05)


def test_out_of_bag_scores_of_several_labels():
    y = np.c_[Y > 14, X[:, 0] > 0.5]
    model = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    expected = out_of_bag(model, X)
    assert_allclose(model.oob_decision_function_[:, 1], expected[:, [1, 3]])
    assert model.oob_score_ == np.all((expected[:, 1::2] > expected[:, ::2]) == y, axis=1).mean()
    with pytest.raises(ValueError, match="cannot be used to compute OOB"):
        model.fit(X, np.c_[LABELS, LABELS])


def test_intervals_follow_the_weights_the_targets_and_a_share_of_the_rows(monkeypatch):
    monkeypatch.setattr(intervals, "MOST_ROWS", 1000)
    noisy = np.arange(2000) % 2
    y = np.random.default_rng(0).normal(size=(2000, 2)) * (1 + 9 * noisy[:, None]) * [1, 100]
    model = RandomForestRegressor(20, min_samples_leaf=200, random_state=0)
    low, high = model.fit(NEW, y, 1 - 0.999 * noisy).predict_interval(X[:3], 0.68)
    assert_allclose(high - low, [[2, 200]] * 3, 0.2)
    assert len(model._errors.targets) == 1000


def test_intervals_say_when_they_cannot_be_had():
    with pytest.raises(ValueError, match="bootstrap=True"):
        RandomForestRegressor(2, bootstrap=False).fit(X, Y).predict_interval(X)
    model = RandomForestRegressor(30, warm_start=True, random_state=0).fit(X[:19], Y[:19])
    assert np.isfinite(model.predict_interval(X)).all()
    with pytest.warns(RuntimeWarning, match="19 rows are too few"):
        assert np.isinf(model.predict_interval(X, 0.91)).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="one set of rows"):
        model.set_params(n_estimators=31).fit(X[19:38], Y[19:38]).predict_interval(X)


def test_a_warm_start_gives_the_forest_of_one_fit():
    whole = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y)
    model = RandomForestRegressor(9, warm_start=True, random_state=0).fit(X, Y)
    model = pickle.loads(pickle.dumps(model)).set_params(n_estimators=30).fit(X, Y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(oob_score=True).fit(X, Y)
    assert_array_equal(model.predict_interval(NEW), whole.predict_interval(NEW))
    assert_array_equal(model.estimators_samples_, whole.estimators_samples_)
    assert model.oob_score_ == whole.oob_score_
    with pytest.warns(UserWarning, match="leave out 30 estimators"):
        model.set_params(n_estimators=60).fit(X[:50], Y[:50])


def test_standard_errors_are_those_of_bagging_and_have_the_shapes_of_the_predictions():
    forest, bag = (
        kind(n_estimators=150, random_state=0).fit(HOLED[:60], Y[:60])
        for kind in (RandomForestRegressor, ensemble.BaggingRegressor)
    )
    assert_array_equal(forest.predict(X, return_std=True), bag.predict(X, return_std=True))
    model = RandomForestClassifier(40, random_state=0).fit(X, np.c_[Y > 14, LABELS])
    with pytest.warns(RuntimeWarning, match="Use at least") as caught:
        (shares, errors), (_, chosen) = model.predict_proba(X, True), model.predict(X, True)
    assert caught[0].filename == __file__ and [e.shape for e in errors] == [(300, 2), (300, 3)]
    assert_array_equal(chosen[:, 1], errors[1][np.arange(300), shares[1].argmax(axis=1)])


def test_the_list_of_trees_can_be_changed():
    model, other = (RandomForestRegressor(3, random_state=seed).fit(X, Y) for seed in (0, 1))
    both = (model.predict(X) + other.predict(X)) / 2
    model.estimators_.extend(other.estimators_)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), both)
    del model.estimators_[:3]
    assert_array_equal(model.predict(X), other.predict(X))
    model.estimators_ = model.estimators_[:1]
    assert_array_equal(model.predict(X), other[0].predict(X))
    assert not hasattr(model, "estimators_samples_")
    assert len(model.set_params(warm_start=True).fit(X, Y)) == 3


def test_a_sparse_x_is_compiled_unless_it_is_large_and_nearly_empty():
    model = RandomForestRegressor(3, random_state=0)
    dense = model.fit(X.round(), Y).predict(X)
    assert_array_equal(model.fit(sparse.csr_array(X.round()), Y).predict(X), dense)
    wide = sparse.random_array((300, 5000), density=0.01, rng=0)
    assert "sparse" in model.fit(wide, Y).engine_reason_
    assert_allclose(model.predict(wide), to_sklearn(model).predict(wide))
    for call in (lambda A: model.fit(A, Y), model.fit(X, Y).predict):
        with pytest.raises(ValueError, match="contains NaN"):
            call(sparse.csr_array(HOLED))


def test_the_columns_of_a_frame_are_checked():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = RandomForestRegressor(3, random_state=0).fit(frame, pd.Series(Y))
    assert_array_equal(model.predict(frame), clone(model).fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


def test_threads_executors_and_a_chosen_backend_give_one_forest(use_threads):
    model = RandomForestRegressor(8, n_jobs=3, random_state=0)
    with use_threads(1):
        expected = model.fit(NEW, NEW_Y).predict_interval(X)
    with use_threads(3):
        assert_array_equal(model.fit(NEW, NEW_Y).predict_interval(X), expected)
    with ThreadPoolExecutor(2) as pool, use_executor(pool):
        assert_array_equal(model.fit(NEW, NEW_Y).predict_interval(X), expected)

    class Remote(joblib.parallel.BACKENDS["threading"]):
        uses_threads, n_calls = False, 0

        def start_call(self):
            Remote.n_calls += 1

    with joblib.parallel_config(Remote()):
        assert_array_equal(model.fit(NEW, NEW_Y).predict_interval(X), expected)
    assert Remote.n_calls == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"criterion": "gini"},
        {"max_features": 0},
        {"max_features": "auto"},
        {"min_samples_leaf": 1.0},
        {"min_samples_split": 1},
        {"min_weight_fraction_leaf": 0.6},
        {"max_samples": 0.0},
        {"oob_score": "yes"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"'{next(iter(setting))}' parameter of RandomForestReg"):
        RandomForestRegressor(**setting).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ensemble.BaggingRegressor(), None),
        (ensemble.BaggingRegressor(Ridge(), 2), None),
        (ensemble.BaggingRegressor(DecisionTreeRegressor(splitter="random"), 2), "splitter"),
        (ensemble.BaggingClassifier(theirs.ExtraTreesClassifier(1), 2), "ExtraTreesClassifier"),
        (ensemble.AveragingRegressor([("a", make_pipeline(StandardScaler(), Ridge()))]), None),
        (ensemble.AveragingRegressor([("a", Ridge()), ("b", DecisionTreeRegressor())]), "Decision"),
        (ensemble.AveragingClassifier([("a", RandomForestClassifier(1, ccp_alpha=1))]), "ccp_"),
        (ensemble.LinearBMA(), None),
    ],
)
def test_every_ensemble_shows_its_engine(model, cause):
    with pytest.raises(NotFittedError):
        _ = model.engine_
    model = pickle.loads(pickle.dumps(clone(model).fit(X, 1 * (Y > 14))))
    assert model.engine_ == ("python" if cause else "compiled")
    assert cause in model.engine_reason_ if cause else model.engine_reason_ is None
