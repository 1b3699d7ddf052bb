"""`to_sklearn` gives a model that predicts alike and needs only scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble, linear_model
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bootmix import to_sklearn
from bootmix.ensemble import (
    AveragingClassifier,
    AveragingRegressor,
    BaggingClassifier,
    BaggingRegressor,
    Bumping,
    LinearBMA,
    RandomForestClassifier,
    RandomForestRegressor,
)
from bootmix.linear_model import (
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianRidge,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from bootmix.mixture import BayesianGaussianMixture, GaussianMixture

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(2, 1, (120, 3)), columns=list("abc"))
Y = (X.a - X.b**2 / 4 + RNG.normal(size=120)).to_numpy()
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [0.3, 1.5])]
STUMP, TREE = DecisionTreeClassifier(max_depth=2), DecisionTreeRegressor(max_depth=3)

NAMESAKES = [
    LinearRegression(),
    Ridge(3.0),
    LogisticRegression(C=0.5),
    PoissonRegressor(alpha=0.1),
    BayesianRidge(compute_score=True),
    GaussianMixture(2, random_state=0),
    BayesianGaussianMixture(n_components=2, tol=0.1, random_state=0),
    BaggingRegressor(n_estimators=30, max_features=2, oob_score=True, random_state=0),
    BaggingClassifier(n_estimators=30, oob_score=True, random_state=0),
    BaggingRegressor(Ridge(), 3, random_state=0),
    BaggingClassifier(LogisticRegression(), 3, max_features=2, random_state=0),
    RandomForestRegressor(30, oob_score=True, random_state=0),
    RandomForestClassifier(30, oob_score=True, class_weight="balanced", random_state=0),
]
OTHERS = [
    LinearBMA(),
    BayesianLinearRegression(),
    Bumping(GaussianMixture(2), 2, random_state=0),
    AveragingRegressor([("line", Ridge()), ("out", "drop"), ("tree", TREE)]),
    AveragingClassifier([("line", LogisticRegression()), ("tree", STUMP)]),
    make_pipeline(StandardScaler(), make_pipeline(Bumping(Ridge(), 2))),
    make_pipeline(ColumnTransformer([("best", SelectFromModel(Ridge()), ["a", "c"])]), Ridge()),
    ensemble.VotingRegressor([("line", Ridge()), ("bag", BaggingRegressor())]),
    ensemble.StackingClassifier([("bag", BaggingClassifier())], LogisticRegression(), cv=2),
    GridSearchCV(make_pipeline(Ridge()), {"ridge": [Ridge(9.0), LinearBMA()]}, cv=2),
    OneVsRestClassifier(LogisticRegression()),
    CalibratedClassifierCV(LogisticRegression(), cv=2),
    TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
]


def fitted(model, rows=X):
    if name(model) == "PoissonRegressor":
        return clone(model).fit(rows, np.abs(Y).round())
    return clone(model).fit(rows, LABELS if is_classifier(model) else Y)


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", NAMESAKES + OTHERS, ids=name)
def test_the_copy_predicts_alike_and_can_be_refitted(model):
    ours = fitted(model)
    theirs = to_sklearn(ours)
    assert b"bootmix" not in pickle.dumps(theirs)
    assert_array_equal(theirs.feature_names_in_, X.columns)
    assert theirs.n_features_in_ == 3
    if is_classifier(ours):
        assert_array_equal(theirs.predict(X), ours.predict(X))
    for method in ("predict_proba" if is_classifier(ours) else "predict", "score_samples"):
        if hasattr(ours, method):
            assert_allclose(getattr(theirs, method)(X), getattr(ours, method)(X), atol=1e-12)
    assert len(fitted(theirs).predict(X)) == len(X)


@pytest.mark.parametrize("model", NAMESAKES, ids=name)
def test_a_namesake_has_the_attributes_of_its_own_fit_and_shares_none(model):
    ours = fitted(model)
    before, theirs = set(vars(ours)), to_sklearn(ours)
    assert set(vars(ours)) == before
    assert name(theirs) == name(ours) and isinstance(ours, type(theirs))
    assert {key for key in vars(fitted(theirs)) if key[0] != "_"} - {"solver_"} <= set(vars(theirs))
    for key, value in vars(theirs).items():
        if isinstance(value, np.ndarray):
            assert_array_equal(value, getattr(ours, key))
            assert not np.shares_memory(value, getattr(ours, key))


def test_it_predicts_where_bootmix_cannot_be_imported(tmp_path):
    models = [fitted(model) for model in NAMESAKES + OTHERS[:5]]
    cases = [(to_sklearn(model), X, model.predict(X)) for model in models]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    code = """if True:
        import pickle, sys, numpy
        sys.modules["bootmix"] = None
        for model, X, expected in pickle.load(open("cases", "rb")):
            found = model.predict(X)
            same = numpy.allclose if found.dtype == float else numpy.array_equal
            print(same(found, expected))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"True"] * len(cases), done.stderr


@pytest.mark.parametrize(
    "model",
    [*NAMESAKES, *OTHERS[:4], AveragingClassifier([("a", LogisticRegression()), ("b", STUMP)])],
    ids=name,
)
def test_onnx(model):
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    rows = X.to_numpy(np.float32)
    ours = fitted(model, rows)
    graph = skl2onnx.to_onnx(to_sklearn(ours), rows[:1]).SerializeToString()
    found = runtime.InferenceSession(graph).run(None, {"X": rows})[0].ravel()
    if is_classifier(ours):
        assert_array_equal(found, ours.predict(rows))
    else:
        assert_allclose(found, ours.predict(rows), atol=1e-4)


def test_return_std_and_metadata_requests_carry_over():
    with config_context(enable_metadata_routing=True):
        last = BayesianRidge().set_fit_request(sample_weight="mass")
        last.set_predict_request(return_std=True, include_noise=True)
        ours = make_pipeline(FunctionTransformer(lambda rows: 2 * rows), last)
        ours.fit(X, Y, mass=X.c**2)
    theirs = to_sklearn(ours)
    with config_context(enable_metadata_routing=True):
        found, refitted = theirs.predict(X, return_std=True), clone(theirs).fit(X, Y, mass=X.c**2)
        assert_allclose(found, refitted.predict(X, return_std=True))
        assert_allclose(refitted.predict(X), ours.predict(X))
        if not sklearn.__version__.startswith("1.8."):  # whose deviations do not centre X
            assert_allclose(found, ours.predict(X, return_std=True))


def test_the_copy_of_a_poisson_fit_with_an_offset_predicts_rates():
    counts, exposure = np.abs(Y).round(), np.linspace(1, 4, len(Y))
    ours = PoissonRegressor(alpha=0).fit(X, counts, offset=np.log(exposure))
    theirs = to_sklearn(ours)
    assert_allclose(theirs.predict(X) * exposure, ours.predict(X, offset=np.log(exposure)))
    assert np.isfinite(theirs.score(X, counts / exposure, exposure))


def test_settings_that_scikit_learn_lacks_are_not_dropped_in_silence():
    voters = fitted(BaggingClassifier(STUMP, voting="hard", random_state=0))
    with pytest.raises(ValueError, match="voting='hard'"):
        to_sklearn(make_pipeline(voters))
    voters = fitted(BaggingClassifier(linear_model.RidgeClassifier(), voting="hard"))
    assert_allclose(to_sklearn(voters).predict_proba(X), voters.predict_proba(X))
    with pytest.warns(UserWarning, match="marginalize") as caught:
        to_sklearn(fitted(GaussianMixture(missing="marginalize")))
    assert caught[0].filename == __file__


def test_what_has_no_equivalent_is_named():
    class Doubled(Ridge):
        def predict(self, X):
            return 2 * super().predict(X)

    with pytest.raises(TypeError, match="BayesianLogisticRegression"):
        to_sklearn(make_pipeline(BayesianLogisticRegression()).fit(X, Y > 1))
    with pytest.raises(TypeError, match="Doubled: its own methods"):
        to_sklearn(Doubled().fit(X, Y))
    with pytest.raises(TypeError, match="must be an estimator"):
        to_sklearn(Ridge)


@pytest.mark.parametrize("model", NAMESAKES, ids=name)
def test_an_unfitted_estimator_gives_an_unfitted_namesake(model):
    theirs = to_sklearn(model)
    assert repr(theirs) == repr(model) and type(theirs) is not type(model)
    with pytest.raises(NotFittedError):
        theirs.predict(X)


@pytest.mark.parametrize("model", OTHERS[:6], ids=name)
def test_an_unfitted_estimator_without_a_namesake_is_refused(model):
    with pytest.raises(NotFittedError):
        to_sklearn(model)
