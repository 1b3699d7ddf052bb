"""Members that the user edits in place."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from bootmix.ensemble import BaggingRegressor, RandomForestRegressor

X, Y = make_friedman1(2000, 5, noise=1, random_state=0)
WITH_NAN = np.where(X > 0.97, np.nan, X)


def double_values(trees):
    trees[0].tree_.value[:] *= 2


def move_threshold(trees):
    trees[0].tree_.threshold[0] = 0.1


def prune(trees):
    tree = trees[0].tree_
    tree.children_left[1] = tree.children_right[1] = -1


def swap_children(trees):
    left, right = trees[0].tree_.children_left, trees[0].tree_.children_right
    left[0], right[0] = right[0], left[0]


def share_a_child(trees):
    tree = trees[0].tree_
    tree.children_left[tree.children_right[0]] = 1


def refit(trees):
    trees[0].fit(X[:50], -Y[:50])


EDITS = [double_values, move_threshold, prune, swap_children, share_a_child, refit, list.pop]


def mean_of(trees, rows):
    return np.mean([tree.predict(rows) for tree in trees], axis=0)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    ("estimator", "rows", "engine"),
    [
        (ExtraTreeRegressor(max_leaf_nodes=30), X, "python"),
        (DecisionTreeRegressor(max_leaf_nodes=30), X, "compiled"),
        (DecisionTreeRegressor(max_depth=4), WITH_NAN, "compiled"),
    ],
)
def test_bagging_follows_the_edits_that_the_release_follows(estimator, rows, engine, edit):
    model = BaggingRegressor(estimator, 3, random_state=0).fit(rows[:300], Y[:300])
    model = pickle.loads(pickle.dumps(model))
    before, trees = model.predict(rows), model.estimators_
    assert_array_equal(model.predict(rows), before)
    edit(trees)
    assert not np.allclose(model.predict(rows), before) and model.engine_ == engine
    for some in rows, rows[:20]:
        assert_allclose(model.predict(some), mean_of(trees, some))


def test_plain_compiled_trees_follow_edits_once_they_are_assigned():
    model = BaggingRegressor(n_estimators=3, random_state=0).fit(X[:300], Y[:300])
    before = model.predict(X)
    double_values(trees := model.estimators_)
    assert_array_equal(model.predict(X), before)
    model.estimators_ = trees
    model.predict(X)
    prune(trees)
    assert_allclose(model.predict(X), mean_of(trees, X))


@pytest.mark.parametrize("edit", EDITS)
def test_a_forest_takes_edited_trees(edit):
    forest = RandomForestRegressor(3, max_depth=5, random_state=0).fit(X[:300], Y[:300])
    edit(trees := forest.estimators_)
    forest.estimators_ = trees
    assert_allclose(forest.predict(X), mean_of(trees, X))


@given(edits=st.lists(st.tuples(st.integers(0, 14), st.none() | st.integers(0, 62)), max_size=3))
def test_any_branch_may_be_cut_off_or_led_to_a_later_one(variants, edits):
    forest = RandomForestRegressor(8, max_depth=5, random_state=0).fit(X[:900], Y[:900])
    tree = (trees := forest.estimators_)[0].tree_
    for node, target in edits:
        if target is None:
            tree.children_left[node] = tree.children_right[node] = -1
        elif tree.children_left[node] >= 0 and node + 1 < target < tree.node_count:
            tree.children_right[node] = target
    for _ in variants():
        forest.estimators_ = trees
        assert_allclose(forest.predict(X), mean_of(trees, X))
