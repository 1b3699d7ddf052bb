"""The tree kernel, against the definition and against scikit-learn."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as theirs
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text

from bootmix.ensemble import (
    AveragingRegressor,
    BaggingClassifier,
    BaggingRegressor,
    Bumping,
    bias_variance,
)
from bootmix.ensemble._trees.forest import Forest
from reference.trees import grow as reference
from regression_cases import class_data

X, Y = make_friedman1(600, 7, noise=1, random_state=0)
HOLED = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
HOLED[:, 5] = np.where(Y > 19, np.nan, X[:, 5])  # being missing tells the most


def bag(tree, X, y, n_estimators=1, **options):
    kind = BaggingRegressor if isinstance(tree, DecisionTreeRegressor) else BaggingClassifier
    model = kind(tree, n_estimators, **{"random_state": 0, **options}).fit(X, y)
    assert isinstance(model._members, Forest)
    return model


@given(
    n=st.integers(2, 40),
    d=st.integers(1, 10),
    levels=st.sampled_from([1, 2, 5, 1000]),
    width=st.integers(1, 4),
    criterion=st.sampled_from(["squared_error", "gini", "entropy"]),
    limits=st.tuples(st.integers(1, 9), st.integers(2, 6), st.integers(1, 3)),
    missing=st.sampled_from([0, 0, 0.1, 0.6]),
    seed=st.integers(0, 1000),
)
def test_every_split_is_a_best_one_and_every_leaf_had_to_be(
    variant, n, d, levels, width, criterion, limits, missing, seed
):
    rng = np.random.default_rng(seed)
    X = np.float32(rng.integers(levels, size=(n, d)) - levels // 2) / 7
    X[rng.random(X.shape) < missing] = np.nan
    settings = dict(
        zip(["max_depth", "min_samples_split", "min_samples_leaf"], limits, strict=True)
    )
    if criterion == "squared_error":
        targets = rng.integers(4, size=(n, width)) / 3
        tree, y, by_row = DecisionTreeRegressor(**settings), targets.squeeze(), 1
    else:
        y = np.unique(rng.integers(width, size=n), return_inverse=True)[1]
        by_class = rng.uniform(0.2, 3, y.max() + 1)
        tree = DecisionTreeClassifier(criterion=criterion, class_weight=dict(enumerate(by_class)))
        tree, targets, by_row = tree.set_params(**settings), np.eye(len(by_class))[y], by_class[y]
    model = bag(tree, X, y, random_state=seed)
    weights = np.bincount(model.estimators_samples_[0], minlength=n) * by_row
    grown = model.estimators_[0].tree_

    def visit(node, rows, depth):
        part = X[rows], targets[rows], weights[rows]
        assert_allclose(grown.value[node].ravel(), np.average(part[1], 0, part[2]), atol=1e-12)
        options = reference.splits(*part, criterion, limits[2])
        must_stop = (
            depth == limits[0] or rows.sum() < limits[1] or not np.ptp(part[1], axis=0).any()
        )
        assert (grown.feature[node] < 0) == (must_stop or not options)
        if (j := grown.feature[node]) >= 0:
            missing_left = bool(grown.missing_go_to_left[node]) and np.isnan(X[rows, j]).any()
            left = reference.goes_left(X[:, j], grown.threshold[node], missing_left)
            chosen = j, np.nanmax(X[rows & left, j]), missing_left
            assert options[chosen] <= min(options.values()) + 1e-9
            visit(grown.children_left[node], rows & left, depth + 1)
            visit(grown.children_right[node], rows & ~left, depth + 1)

    visit(0, weights > 0, 0)


@pytest.mark.parametrize(
    ("tree", "y"),
    [
        (DecisionTreeRegressor(min_samples_leaf=8), Y),
        (
            DecisionTreeRegressor(min_samples_split=0.1, min_samples_leaf=0.02),
            np.c_[Y, 9 * X[:, 6]],
        ),
        (DecisionTreeClassifier(max_depth=3, class_weight="balanced"), Y > 16),
        (DecisionTreeClassifier(max_depth=3), Y // 8),
        (DecisionTreeClassifier(max_depth=3, criterion="entropy"), Y // 8),
        (DecisionTreeRegressor(min_impurity_decrease=0.2), Y),
        (DecisionTreeRegressor(min_impurity_decrease=0.2), np.c_[Y, 9 * X[:, 6]]),
        (DecisionTreeClassifier(min_impurity_decrease=0.01), Y > 16),
        (DecisionTreeClassifier(min_impurity_decrease=0.015), Y // 8),
        (DecisionTreeClassifier(min_impurity_decrease=0.03, criterion="entropy"), Y // 8),
        (DecisionTreeRegressor(min_weight_fraction_leaf=0.03), Y),
        (DecisionTreeClassifier(min_weight_fraction_leaf=0.1, class_weight="balanced"), Y // 8),
    ],
)
@pytest.mark.parametrize("X", [X, HOLED], ids=["complete", "missing"])
def test_it_grows_scikit_learns_tree(variant, tree, X, y):
    model = bag(tree, X, y)
    counts = np.bincount(model.estimators_samples_[0], minlength=len(X))
    ours, expected = model.estimators_[0], clone(tree).set_params(random_state=0).fit(X, y, counts)
    for name in ["feature", "children_left", "children_right", "n_node_samples", "max_depth"]:
        assert_array_equal(getattr(ours.tree_, name), getattr(expected.tree_, name))
    for name in ["threshold", "value", "impurity", "weighted_n_node_samples"]:
        assert_allclose(getattr(ours.tree_, name), getattr(expected.tree_, name), 2e-7, 1e-12)
    assert_allclose(ours.feature_importances_, expected.feature_importances_, atol=1e-12)
    new = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X[::-1] + 0.01)
    assert_allclose(model.predict(new), expected.predict(new))
    assert type(ours) is type(tree) and "feature_" in export_text(ours)


@pytest.mark.parametrize("X", [X, HOLED], ids=["complete", "missing"])
@pytest.mark.parametrize(
    ("tree", "y"),
    [
        (DecisionTreeRegressor(max_leaf_nodes=2), Y),
        (DecisionTreeRegressor(max_leaf_nodes=23, max_depth=5), Y),
        (DecisionTreeRegressor(max_leaf_nodes=10**4, min_impurity_decrease=0.3), Y),
        (DecisionTreeRegressor(max_leaf_nodes=15), np.c_[Y, 9 * X[:, 6]]),
        (DecisionTreeClassifier(max_leaf_nodes=7), Y > 16),
        (DecisionTreeClassifier(max_leaf_nodes=9), Y // 8),
        (DecisionTreeClassifier(max_leaf_nodes=9, criterion="entropy"), Y // 8),
    ],
)
def test_it_chooses_scikit_learns_leaves_best_first(variant, tree, X, y):
    model = bag(tree, X, y)
    counts = np.bincount(model.estimators_samples_[0], minlength=len(X))
    ours, expected = model.estimators_[0], clone(tree).set_params(random_state=0).fit(X, y, counts)
    assert ours.get_n_leaves() == expected.get_n_leaves()
    assert_allclose(ours.feature_importances_, expected.feature_importances_, atol=1e-12)
    assert_allclose(model.predict(X), expected.predict(X))


def test_known_splits_of_missing_rows():
    x, stump = [[1], [2], [4], [np.nan], [np.nan]], DecisionTreeRegressor(max_depth=1)
    for y in [0, 0, 9, 0, 0], [0, 9, 9, 9, 9], [0, 0, 0, 9, 9], [9, 0, 0, 9, 9]:
        assert_array_equal(bag(stump, x, y, bootstrap=False).predict(x), y)
    apart = bag(stump, x, [0, 0, 0, 9, 9], bootstrap=False)
    assert apart.estimators_[0].tree_.threshold[0] == np.inf and apart.predict([[3e38]]) == 0


def test_a_decrease_that_is_just_reached_is_enough():
    for least, n_leaves in (1, 2), (1.001, 1):
        tree = DecisionTreeRegressor(min_impurity_decrease=least)
        model = bag(tree, [[0], [1]], [0, 2], bootstrap=False)
        assert model.estimators_[0].get_n_leaves() == n_leaves


def test_a_known_tree():
    model = bag(
        DecisionTreeRegressor(max_depth=1), [[1], [2], [4], [8]], [0, 2, 10, 12], bootstrap=False
    )
    assert_array_equal(model.predict([[3], [3.001]]), [1, 11])


def test_ties_and_max_features_pick_features_evenly():
    copies = np.c_[X[:60, [0, 0, 0]], np.ones(60)]
    for data, settings in [(copies, {}), (np.c_[X[:60, :3], np.ones(60)], {"max_features": 1})]:
        model = bag(DecisionTreeRegressor(max_depth=1, **settings), data, Y[:60], 600)
        roots = np.bincount(
            [tree.nodes["feature"][0] for tree in model._members.trees], minlength=4
        )
        assert np.abs(roots - [200, 200, 200, 0]).max() < 4 * np.sqrt(600 * 2 / 9)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    rows, tree = np.round(X * 64), DecisionTreeRegressor(min_samples_leaf=8)
    scaled = bag(tree, rows * 2.0 ** np.round(np.log2(scale)), (Y + 1e6) * scale)
    assert_array_equal(*(m.estimators_[0].tree_.feature for m in (scaled, bag(tree, rows, Y))))


@pytest.mark.parametrize("scale", [2.0**-565, 2.0**565], ids=["1e-170", "1e170"])
def test_targets_whose_squares_are_out_of_range(scale):
    plain, scaled = (
        bag(DecisionTreeRegressor(), X[:60], y, 80, oob_score=True)
        for y in (Y[:60], Y[:60] * scale)
    )
    assert_allclose(np.divide(scaled.predict(X, True), scale), plain.predict(X, True))
    assert_allclose(scaled.estimators_[0].predict(X) / scale, plain.estimators_[0].predict(X))
    assert_allclose(
        [scaled.oob_score_, scaled.score(X, Y * scale)], [plain.oob_score_, plain.score(X, Y)]
    )
    bumping = Bumping(DecisionTreeRegressor(max_depth=2), 9, random_state=0)
    with pytest.warns(RuntimeWarning, match="Rescale y"):
        assert_allclose(clone(bumping).fit(X, Y * scale).scores_, bumping.fit(X, Y).scores_)
    assert_allclose(clone(bumping).fit(X, Y, np.full(600, scale)).scores_, bumping.scores_)


@pytest.mark.parametrize(
    ("rows", "y"), [(X, Y + 1e10), (X, Y * 1e-10), (X * 2.0**-40, Y)], ids=["offset", "y", "X"]
)
def test_bumping_grows_its_own_plain_tree_where_scikit_learns_would_fail(rows, y):
    model = Bumping(DecisionTreeRegressor(max_depth=3), 2, random_state=0)
    assert_allclose(clone(model).fit(rows, y).scores_, model.fit(X, Y).scores_, rtol=1e-5)


USES_OF_TREES = {
    "bagging": lambda tree, X, y: BaggingRegressor(tree, 2).fit(X, y),
    "bumping": lambda tree, X, y: Bumping(tree, 2).fit(X, y),
    "stacking": lambda tree, X, y: AveragingRegressor([("tree", tree)], cv=2).fit(X, y),
    "bias_variance": lambda tree, X, y: bias_variance(tree, X, y, X, y, n_resamples=2),
}


@pytest.mark.parametrize("use", USES_OF_TREES)
@pytest.mark.parametrize(
    ("splitter", "rows", "y", "message"),
    [
        ("best", 1.7e9 + 600 * X, Y, "float32"),
        ("best", np.where(X < 0.1, 0, 1.7e9 + 600 * X), Y, "float32"),
        ("best", X * 1e-170, Y, "float32|Rescale X"),
        ("random", X * 1e-10, Y, "Rescale X"),
        ("random", X, Y * 1e-10, "rescale y"),
        ("random", X, Y + 1e12, "rescale y"),
    ],
    ids=["timestamps", "some zeros", "flushed", "small X", "small y", "offset y"],
)
def test_splits_that_are_lost_warn_with_the_cause(use, splitter, rows, y, message):
    with pytest.warns(RuntimeWarning, match=message) as caught:
        USES_OF_TREES[use](DecisionTreeRegressor(splitter=splitter, max_depth=2), rows, y)
    assert {one.filename for one in caught} == {__file__}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("use", USES_OF_TREES)
def test_rounding_noise_and_timestamps_over_years_do_not_warn(use):
    steps, tenths = np.diff(np.linspace(0, 7, 601)), np.round(X[:, 0] * 3) * 0.1 + X[:, 1] - X[:, 1]
    rows = np.c_[X, steps, tenths, 1.7e9 + 1e8 * X[:, 2]]
    assert USES_OF_TREES[use](DecisionTreeRegressor(max_depth=2), rows, Y + 2000) is not None


def test_neighbouring_floats_and_signed_zeros():
    one = np.float32(1)
    x = np.float32([-3e38, -0.0, 0.0, 1e-45, one, np.nextafter(one, 2 * one), 3e38])[:, None]
    model = bag(DecisionTreeRegressor(), x, range(7), bootstrap=False)
    assert_array_equal(model.predict(x), [0, 1.5, 1.5, 3, 4, 5, 6])


def test_a_very_deep_tree():
    x, y = np.arange(6000.0)[:, None], np.arange(6000) % 2
    model = pickle.loads(pickle.dumps(bag(DecisionTreeClassifier(), x, y, bootstrap=False)))
    assert model.estimators_[0].get_depth() > 3000
    assert_array_equal(model.predict(x), y)


@pytest.mark.parametrize("n_classes", [0, 2, 10])
def test_a_pickle_is_under_half_of_scikit_learns(n_classes):
    name = "BaggingClassifier" if n_classes else "BaggingRegressor"
    data = class_data(3000, 5, n_classes) if n_classes else (X, Y)
    ours = bag(DecisionTreeClassifier() if n_classes else DecisionTreeRegressor(), *data, 10)
    assert ours.estimators_
    assert len(pickle.dumps(ours)) < len(pickle.dumps(getattr(theirs, name)().fit(*data))) / 2


@pytest.mark.parametrize(
    ("field", "value"), [("right", 10**6), ("right", 0), ("feature", 7), ("leaf", 10**6)]
)
def test_a_damaged_pickle_raises(field, value):
    model = bag(DecisionTreeRegressor(), X, Y)
    tree = model._members.trees[0]
    tree.nodes = tree.nodes.copy()
    tree.nodes[field][0] = value
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(model))


def test_a_pickle_whose_nodes_share_children_raises():
    tree = bag(DecisionTreeRegressor(max_depth=2), X, Y)._members.trees[0]
    rows = [(0, 0.0, 3, -1), (0, 0.0, 3, -1), (0, np.nan, 2, 0), (0, np.nan, 3, 1)]
    tree.nodes = np.array(rows, tree.nodes.dtype)
    for name in "values", "weights", "counts", "squares":
        setattr(tree, name, getattr(tree, name)[:2])
    with pytest.raises(ValueError, match="damaged"):
        pickle.loads(pickle.dumps(tree))


def test_an_unpickled_forest_needs_no_template_to_predict_or_to_grow():
    model = pickle.loads(pickle.dumps(bag(DecisionTreeRegressor(), X[:20], Y[:20], 60)))
    forest = model._members
    model.predict(X, return_std=True)
    pickle.dumps(model)
    model.set_params(warm_start=True, n_estimators=61).fit(X[:20], Y[:20])
    assert "template" not in vars(forest) and isinstance(model._members, Forest)
