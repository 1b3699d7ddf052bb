"""`BaggingRegressor` and `BaggingClassifier`."""

import zlib

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as theirs
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Perceptron, Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from bootmix._core.kernels.choices import choose, choose_by_chance
from bootmix._execution import batches
from bootmix._validation import limits
from bootmix.ensemble import BaggingClassifier, BaggingRegressor
from bootmix.ensemble._bagged import growth, jackknife
from bootmix.ensemble._members.draws import PCG64_STATE
from reference.trees import choices
from reference.trees.jackknife import jackknife_variance

X, Y = make_friedman1(300, 6, noise=1, random_state=0)
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [12, np.sort(Y)[-1]])]  # one row is "top"
each_member = pytest.mark.parametrize("member", [None, Ridge(), KNeighborsRegressor(2)], ids=repr)


def each_prediction(model, X, method="predict"):
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    return np.array([getattr(member, method)(X[:, columns]) for member, columns in pairs])


def counts_of(model, n=300):
    return np.array([np.bincount(rows, minlength=n) for rows in model.estimators_samples_])


@each_member
@pytest.mark.parametrize("y", [Y, np.c_[Y, X[:, 0]]], ids=["one", "two"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"max_samples": 0.5, "max_features": 3, "bootstrap": False},
        {"max_samples": 500, "max_features": 0.99, "bootstrap_features": True},
    ],
)
def test_the_attributes_describe_the_fit(member, y, settings):
    model = BaggingRegressor(member, 4, random_state=0, **settings).fit(X, y)
    peer = theirs.BaggingRegressor(member, 4, **settings).fit(X, y)
    for name in ("estimators_samples_", "estimators_features_"):
        assert np.shape(getattr(model, name)) == np.shape(getattr(peer, name))
    assert (counts_of(model).max() > 1) == model.bootstrap and len(model) == 4
    assert_allclose(model.predict(X), each_prediction(model, X).mean(axis=0))
    rows, seen = model.estimators_samples_[3], X[:, model.estimators_features_[3]]
    again = clone(model.estimator_).fit(seen[rows], y[rows])
    assert_allclose(model[3].predict(seen[rows]), again.predict(seen[rows]), atol=1e-9)


@pytest.mark.parametrize("tree", [None, DecisionTreeRegressor(max_features=2)])
def test_it_predicts_as_well_as_scikit_learns(tree):
    test = make_friedman1(2000, 6, random_state=1)
    scores = [
        kind(tree, 200, random_state=0).fit(X, Y).score(*test)
        for kind in (BaggingRegressor, theirs.BaggingRegressor)
    ]
    assert abs(scores[0] - scores[1]) < 0.012


@pytest.mark.parametrize("member", [None, KNeighborsClassifier(4)], ids=repr)
def test_probabilities_and_votes_with_a_class_that_resamples_miss(member):
    model = BaggingClassifier(member, 12, random_state=0).fit(X, LABELS)
    assert (counts_of(model)[:, LABELS == "top"] == 0).any()
    expected = np.zeros((300, 3))
    for one in model.estimators_:
        expected[:, one.classes_] += one.predict_proba(X) / 12
    assert_allclose(model.predict_proba(X), expected)
    votes = np.eye(3)[each_prediction(model, X)].mean(axis=0)
    assert_allclose(model.set_params(voting="hard").predict_proba(X), votes)
    assert_allclose(np.exp(model.predict_log_proba(X)), votes)
    assert_array_equal(model.predict(X), model.classes_[votes.argmax(axis=1)])


def test_members_without_probabilities_vote():
    model = BaggingClassifier(Perceptron(), random_state=0).fit(X, Y > 14)
    assert_allclose(model.predict_proba(X)[:, 1], each_prediction(model, X).mean(axis=0))
    assert_allclose(
        model.decision_function(X), each_prediction(model, X, "decision_function").mean(0)
    )


@each_member
def test_out_of_bag_scores_leave_out_rows_that_never_were(member):
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = BaggingRegressor(member, 3, oob_score=True, max_features=5, random_state=0).fit(
            X, Y
        )
    unseen = np.ma.array(each_prediction(model, X), mask=counts_of(model) > 0).mean(axis=0)
    assert_allclose(model.oob_prediction_, unseen.filled(np.nan))
    assert_allclose(model.oob_score_, r2_score(Y[~unseen.mask], unseen.compressed()))


def test_out_of_bag_classes():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = BaggingClassifier(n_estimators=3, oob_score=True, random_state=0).fit(X, Y > 14)
    each = each_prediction(model, X, "predict_proba")[..., 1]
    unseen = np.ma.array(each, mask=counts_of(model) > 0).mean(axis=0)
    assert_allclose(model.oob_decision_function_[:, 1], unseen.filled(np.nan))
    assert_allclose(model.oob_score_, np.ma.mean((unseen > 0.5) == (Y > 14)))


@each_member
def test_a_warm_start_equals_one_larger_fit(member):
    whole = BaggingRegressor(member, 7, max_features=4, random_state=0).fit(X, Y)
    model = clone(whole).set_params(n_estimators=3, warm_start=True).fit(X, Y)
    model.set_params(n_estimators=7).fit(X, Y)
    assert_array_equal(model.predict(X), whole.predict(X))
    assert_array_equal(model.estimators_samples_, whole.estimators_samples_)
    with pytest.warns(UserWarning, match="without increasing"):
        model.fit(X, Y)
    with pytest.raises(ValueError, match="larger or equal"):
        model.set_params(n_estimators=2).fit(X, Y)


def test_sparse_or_incomplete_rows_and_mixed_members():
    model = BaggingRegressor(n_estimators=2, warm_start=True, random_state=0).fit(X, Y)
    assert_array_equal(model.predict(sparse.csc_array(X)), model.predict(X))
    model.set_params(n_estimators=4).fit(sparse.csr_array(X), Y)
    model.set_params(n_estimators=6).fit(np.where(X > 0.95, np.nan, X), Y)
    assert_allclose(model.predict(X), each_prediction(model, X).mean(axis=0))
    model.estimators_ = model.estimators_[:1]
    assert_array_equal(model.predict(X), model[0].predict(X))


def test_weights_are_chances_of_being_drawn():
    weights = np.arange(300) % 3
    counts = counts_of(BaggingRegressor(n_estimators=50, random_state=0).fit(X, Y, weights))
    assert not counts[:, weights == 0].any()
    assert abs(counts[:, weights == 2].sum() / 10_000 - 2 / 3) < 4 * np.sqrt(2 / 9 / 10_000)


@pytest.mark.parametrize("max_samples", [None, 0.5])
@pytest.mark.parametrize(
    "member", [DecisionTreeRegressor(min_samples_leaf=0.05), KNeighborsRegressor(2)], ids=repr
)
def test_rows_of_zero_weight_are_absent(member, max_samples):
    weights = np.arange(300) % 3 * 1.0
    kept, y = weights > 0, np.where(weights > 0, Y, 1e200)
    model = BaggingRegressor(member, 25, max_samples=max_samples, oob_score=True, random_state=0)
    with_them, without = clone(model).fit(X, y, weights), model.fit(X[kept], y[kept], weights[kept])
    assert with_them.oob_score_ == pytest.approx(without.oob_score_)
    assert_array_equal(
        with_them.estimators_samples_, np.flatnonzero(kept)[without.estimators_samples_]
    )
    with pytest.warns(RuntimeWarning, match="Monte Carlo"):
        assert_allclose(with_them.predict(X, True), without.predict(X, True))


def test_a_class_without_weight_keeps_its_column():
    model = BaggingClassifier(LogisticRegression(), 2, random_state=0)
    model.fit(X, LABELS, LABELS != "top")
    assert model.decision_function(X).shape == model.predict_proba(X).shape == (300, 3)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


@pytest.mark.parametrize(
    ("n", "settings", "weighted", "checksum"),
    [
        (40, {}, False, 3862283409),
        (40, {"max_samples": 25}, False, 2302093972),
        (40, {"max_samples": 25, "bootstrap": False}, False, 1775943020),
        (40, {"bootstrap": False}, False, 2570492929),
        (12000, {"max_samples": 240, "bootstrap": False}, False, 3618422124),
        (12000, {"max_samples": 241, "bootstrap": False}, False, 3158653473),
        (12000, {"bootstrap": False}, False, 2048684978),
        (40, {"max_samples": 40}, True, 2561542846),
        (40, {"max_samples": 25, "bootstrap": False}, True, 418401016),
        (40, {"max_features": 3}, False, 1770107813),
        (40, {"bootstrap_features": True}, False, 1675795648),
    ],
)
@pytest.mark.filterwarnings("ignore:When fitting BaggingRegressor with sample_weight")
def test_the_draws_are_those_of_the_first_release(n, settings, weighted, checksum, monkeypatch):
    monkeypatch.setattr(np.random, "default_rng", None)  # NumPy may change what it gives
    model = BaggingRegressor(ExtraTreeRegressor(max_depth=1), 3, random_state=7, **settings)
    model.fit(np.zeros((n, 5)), np.zeros(n), np.arange(n) % 4 if weighted else None)
    seeds = [member.random_state for member in model]
    drawn = np.c_[model.estimators_samples_, model.estimators_features_, seeds]
    assert zlib.crc32(drawn.astype("<i8").tobytes()) == checksum


@pytest.mark.parametrize(
    ("n", "count", "replace"),
    [
        (1, 3, True),
        (3 * 2**29, 99, True),
        (2**31, 5, True),
        (9, 0, False),
        (9, 9, False),
        (10_001, 200, False),
        (10_001, 201, False),
    ],
)
def test_the_kernel_chooses_as_its_definition_does(n, count, replace):
    streams = [np.random.PCG64(seed) for seed in range(5)]
    found = choose(states_of(streams), n, count, replace, 2)
    assert found.tolist() == [choices.choose(bits, n, count, replace) for bits in streams]


@pytest.mark.parametrize("weights", [[1], [0, 1, 0, 0, 1, 0], np.ones(64), 0.8 ** np.arange(200)])
def test_the_kernel_draws_by_chance_as_its_definition_does(weights):
    streams, sums = [np.random.PCG64(seed) for seed in range(3)], np.cumsum(weights)
    found = choose_by_chance(states_of(streams), edges := sums / sums[-1], 600, 2)
    assert found.tolist() == [choices.choose_by_chance(bits, edges, 600) for bits in streams]


def states_of(streams):
    words = [
        [word for name in ("state", "inc") for word in divmod(bits.state["state"][name], 2**64)]
        for bits in streams
    ]
    return np.array(list(map(tuple, words)), PCG64_STATE)


def test_with_many_members_the_jackknife_nears_its_definition():
    model = BaggingRegressor(n_estimators=3000, random_state=0).fit(X[:20, :1], Y[:20])
    each = np.array([tree.tree_.predict(np.float32(X[-9:, :1])).ravel() for tree in model])
    expected = jackknife_variance(counts_of(model, 20), each)
    # The two differ in using the expected or the actual number of members that lack a row.
    assert_allclose(model.predict(X[-9:, :1], True)[1] ** 2, expected, rtol=4 * np.sqrt(2 / 3000))


def test_a_rows_standard_error_does_not_depend_on_the_other_rows():
    model = BaggingRegressor(n_estimators=220, random_state=0).fit(X, Y)
    assert_allclose(model.predict(X[:1] / 2, True)[1], model.predict(X / 2, True)[1][:1])


@pytest.mark.parametrize("n_estimators", [2, 10])
def test_few_members_warn_and_give_zero_only_where_they_agree(n_estimators):
    model = BaggingClassifier(None, n_estimators, random_state=0).fit(X[:200], Y[:200] > 14)
    with pytest.warns(RuntimeWarning, match=r"Use at least \d+ estimators") as caught:
        errors = model.predict_proba(X, return_std=True)[1]
    assert caught[0].filename == __file__
    assert_array_equal(errors > 0, np.ptp(each_prediction(model, X, "predict_proba"), axis=0) > 0)


@pytest.mark.parametrize("settings", [{}, {"bootstrap": False, "max_samples": 0.5}])
def test_the_standard_errors_of_trees_match_their_spread_over_data_sets(settings):
    fits = (
        BaggingRegressor(None, 120, random_state=seed, **settings)
        .fit(*make_friedman1(80, 6, noise=1, random_state=seed + 1))
        .predict(X, return_std=True)
        for seed in range(40)
    )
    means, errors = np.swapaxes(list(fits), 0, 1)
    # Forty data sets give each spread to 11%, and the rows hold a dozen or more unrelated ones.
    assert errors.mean() / means.std(axis=0, ddof=1).mean() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("settings", [{}, {"bootstrap": False, "max_samples": 10}])
def test_the_jackknife_of_a_bagged_mean_is_its_standard_error(settings):
    stump = DecisionTreeRegressor(min_samples_split=100)
    model = BaggingRegressor(stump, 5000, random_state=0, **settings).fit(X[:20], Y[:20])
    assert_allclose(model.predict(X[:1], return_std=True)[1], Y[:20].std() / 20**0.5, rtol=0.06)
    model = BaggingClassifier(n_estimators=5000, random_state=0).fit(
        np.ones((20, 1)), np.arange(20) < 5
    )
    assert_allclose(model.predict([[1]], return_std=True)[1], np.sqrt(3 / 16 / 20), rtol=0.06)


def test_one_seed_gives_one_answer(use_threads, monkeypatch):
    def fit():
        model = BaggingRegressor(n_estimators=40, oob_score=True, random_state=0).fit(X, Y)
        return np.r_[model.predict(X + 0.01), model.oob_prediction_]

    with use_threads(1):
        expected = fit()
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(fit(), expected)


def test_data_as_users_hold_it():
    rows, y = np.round(X * 50), np.round(Y)
    expected = BaggingRegressor(random_state=0).fit(rows, y).predict(rows)
    forms = [
        rows.tolist(),
        pd.DataFrame(rows).astype("Int64"),
        np.asfortranarray(rows),
        rows.astype(">f4"),
    ]
    for form in forms:
        model = BaggingRegressor(random_state=0).fit(form, pd.Series(y.astype(int)))
        assert_array_equal(model.predict(form), expected)


def test_metadata_is_routed():
    class Shifted(DummyRegressor):
        def fit(self, X, y, shift=0):
            return super().fit(X, y + shift)

    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Shifted()).fit(X, Y, shift=-Y)
    with sklearn.config_context(enable_metadata_routing=True):
        model = BaggingRegressor(Shifted().set_fit_request(shift=True)).fit(X, Y, shift=-Y)
    assert not model.predict(X).any()


def test_return_std_and_weights_are_routed_through_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        regressor = BaggingRegressor(n_estimators=99).set_predict_request(return_std=True)
        found = make_pipeline(regressor).fit(X[:40], Y[:40]).predict(X, return_std=True)
        assert_array_equal(found, regressor.predict(X, return_std=True))
        classifier = BaggingClassifier(n_estimators=99).set_predict_proba_request(return_std="sd")
        found = make_pipeline(classifier).fit(X[:40], Y[:40] > 14).predict_proba(X, sd=True)
        assert_array_equal(found, classifier.predict_proba(X, return_std=True))
        nearest = BaggingRegressor(KNeighborsRegressor()).set_fit_request(sample_weight=True)
        for model in (nearest, BaggingRegressor(BayesianRidge())):
            make_pipeline(model).fit(X, Y, sample_weight=np.arange(300) < 50)
            assert np.max(model.estimators_samples_) < 50


def test_metadata_for_predictions_reaches_the_standard_errors():
    class Scaled(Ridge):
        def predict(self, X, factor=1):
            return super().predict(X) * factor

    with sklearn.config_context(enable_metadata_routing=True):
        model = BaggingRegressor(Scaled().set_predict_request(factor=True), 30).fit(X[:20], Y[:20])
        assert_allclose(model.predict(X, True, factor=3), 3 * np.array(model.predict(X, True)))


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, ExtraTreeRegressor])
def test_an_ensemble_is_refused_by_the_size_of_its_members(kind, monkeypatch):
    def with_little_memory(n_bytes, cause):
        limits.require_memory(2**60 * (n_bytes > 10**6), cause)

    monkeypatch.setattr(growth, "require_memory", with_little_memory)
    with pytest.raises(ValueError, match="`n_estimators=200`, at"):
        BaggingRegressor(kind(), 200).fit(X, Y)
    assert len(BaggingRegressor(kind(max_depth=1), 200).fit(X, Y)) == 200
    assert len(BaggingRegressor(kind(), 200).fit(X > 0.5, X[:, 0] > 0.5)) == 200


def test_the_counts_for_return_std_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(
        jackknife, "require_memory", lambda size, cause: limits.require_memory(size << 40, cause)
    )
    with pytest.raises(ValueError, match="`return_std`, with `n_estimators=99`"):
        BaggingRegressor(n_estimators=99).fit(X[:20], Y[:20]).predict(X, return_std=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 0}, "'n_estimators'"),
        ({"max_samples": 1.5}, "'max_samples'"),
        ({"max_samples": 301, "bootstrap": False}, "without replacement"),
        ({"max_features": 7}, "<= n_features"),
        ({"oob_score": True, "bootstrap": False}, "bootstrap=True"),
        ({"estimator": DecisionTreeRegressor(max_depth=0)}, "'max_depth'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        BaggingRegressor(**settings).fit(X, Y)


def test_the_jackknife_refuses_members_that_have_left_their_resamples():
    rows = np.arange(20.0)[:, None]
    model = BaggingRegressor(random_state=0).fit(rows, rows[:, 0])
    model.estimators_ = model.estimators_[::-1]
    with pytest.raises(ValueError, match="as `fit` made them"):
        model.predict(rows, return_std=True)
