"""Forests with categorical columns, which scikit-learn offers from version 1.10."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as theirs

from bootmix import to_sklearn
from bootmix.ensemble import RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.skipif(
    "categorical_features" not in vars(RandomForestRegressor()), reason="new in scikit-learn 1.10"
)
CODES = np.arange(120) % 6
Y = CODES % 2  # one split of the categories finds it, but no threshold does
NUMBERS = pd.DataFrame({"x": np.sin(np.arange(120.0)), "kind": 10 * CODES})
WORDS = NUMBERS.assign(kind=pd.Categorical(np.array(list("abcdef"))[CODES]))


@pytest.mark.parametrize("kind", [RandomForestRegressor, RandomForestClassifier])
@pytest.mark.parametrize(
    ("X", "setting"),
    [
        (WORDS, "from_dtype"),
        (NUMBERS.astype({"kind": "category"}), "from_dtype"),
        (WORDS, ["kind"]),
        (NUMBERS.to_numpy(), [1]),
        (NUMBERS, [False, True]),
    ],
)
def test_categories_are_split_as_sets(kind, X, setting):
    settings = {"max_depth": 1, "max_features": None, "oob_score": True, "random_state": 0}
    model = kind(25, categorical_features=setting, **settings).fit(X, Y)
    assert "categorical_features" in model.engine_reason_
    assert model.is_categorical_.tolist() == [False, True] and model.oob_score_ == 1
    for one in (model, pickle.loads(pickle.dumps(model)), to_sklearn(model)):
        assert_array_equal(one.predict(X[3:7]), Y[3:7])
        assert one.apply(X[:2]).shape == (2, 25)
        assert_allclose(one.feature_importances_, [0, 1])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # from their fit
def test_missing_and_new_categories_go_where_scikit_learn_sends_them():
    X = WORDS.assign(kind=WORDS.kind.where(CODES != 1))
    new = pd.DataFrame({"x": [0.0, 0.0, 0.0], "kind": pd.Categorical(["z", None, "a"])})
    settings = {"n_estimators": 40, "categorical_features": "from_dtype", "random_state": 0}
    model = RandomForestRegressor(**settings).fit(X, Y)
    expected = theirs.RandomForestRegressor(**settings).fit(X, Y).predict(new)
    assert_allclose(model.predict(new), expected)
    assert_allclose(model.predict_interval(new).low, expected)


@pytest.mark.parametrize("setting", [None, "from_dtype"])
def test_a_fit_without_categories_is_compiled(setting):
    model = RandomForestRegressor(3, categorical_features=[1]).fit(NUMBERS, Y)
    model.set_params(categorical_features=setting).fit(NUMBERS, Y)
    assert (model.engine_, model.is_categorical_) == ("compiled", None)
    assert_allclose(to_sklearn(model).predict(NUMBERS), model.predict(NUMBERS))


def test_an_exported_tree_marks_its_leaves_as_scikit_learn_does():
    models = RandomForestRegressor(1), theirs.RandomForestRegressor(1)
    found, expected = (m.fit(Y[:, None], Y).estimators_[0].tree_.__getstate__() for m in models)
    assert_array_equal(found["nodes"]["split_kind"], expected["nodes"]["split_kind"])


def test_what_categories_rule_out():
    model = RandomForestRegressor(2, categorical_features=[1], warm_start=True)
    with pytest.raises(NotImplementedError, match="sparse"):
        model.fit(sparse.csr_array(NUMBERS.to_numpy()), Y)
    model.fit(NUMBERS, Y)
    for setting in ([1], None):
        with pytest.raises(ValueError, match="warm_start"):
            model.set_params(n_estimators=3, categorical_features=setting).fit(NUMBERS, Y)
    with pytest.raises(ValueError, match="categorical_features"):
        RandomForestRegressor(categorical_features="auto").fit(NUMBERS, Y)
