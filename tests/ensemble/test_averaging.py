"""`AveragingRegressor` and `AveragingClassifier`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import config_context, get_config
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from bootmix import linear_model as linear
from bootmix.ensemble import AveragingClassifier, AveragingRegressor, RandomForestRegressor
from bootmix.ensemble._stacking import least_squares_weights, leave_one_out, log_loss_weights
from bootmix.inference import model_probabilities
from regression_cases import class_data, linear_data

X, Y = linear_data(60, 2)
Y = Y + 0.3 * X[:, 0] ** 2


def polynomials(model):
    return [
        (f"d{d}", make_pipeline(PolynomialFeatures(d, include_bias=False), model))
        for d in (1, 2, 3)
    ]


def assert_best_on_simplex(w, gains):
    """No model gains more than those in use, which all gain alike."""
    assert w.min() >= 0 and w.sum() == pytest.approx(1)
    assert gains.max() - gains @ w < 1e-6 * np.abs(gains).max() + 1e-12


@given(n=st.integers(1, 40), k=st.integers(1, 8), copies=st.booleans(), seed=st.integers(0))
def test_the_stacking_weights_are_optimal(n, k, copies, seed):
    rng = np.random.default_rng(seed)
    chosen = rng.integers(k, size=k) if copies else np.arange(k)
    errors = (rng.normal(size=(n, k)) * rng.lognormal(0, 2, k) + rng.normal(size=(n, 1)))[:, chosen]
    w = least_squares_weights(errors)
    assert_best_on_simplex(w, -errors.T @ (errors @ w))
    chances, counts = (
        (rng.random((n, k)) * (rng.random((n, k)) < 0.8) + 1e-15)[:, chosen],
        rng.random(n),
    )
    w = log_loss_weights(chances, counts)
    assert_best_on_simplex(w, counts / (chances @ w) @ chances)


def test_stacking_by_group():
    members = [*polynomials(linear.LinearRegression()), ("near", KNeighborsRegressor())]
    options = {"cv": GroupKFold(3), "groups": np.arange(60) % 7}
    model = AveragingRegressor(members, cv=options["cv"]).fit(X, Y, groups=options["groups"])
    errors = np.transpose([cross_val_predict(m, X, Y, **options) - Y for _, m in members])
    assert_best_on_simplex(model.weights_, -errors.T @ errors @ model.weights_)
    assert_allclose(model.predict(X), model.weights_ @ [m.predict(X) for m in model.estimators_])


GROUPS, WEIGHTS = np.arange(60) % 6, 1.0 + np.arange(60) % 7
PAIR = [("line", linear.Ridge()), ("mean", DummyRegressor())]


@pytest.mark.parametrize(
    ("cv", "meant"),
    [
        ("loo", splitters.LeaveOneGroupOut()),
        (splitters.LeaveOneOut(), splitters.LeaveOneGroupOut()),
        (10, splitters.LeaveOneGroupOut()),
        (3, GroupKFold(3)),
        (
            splitters.KFold(3, shuffle=True, random_state=0),
            GroupKFold(3, shuffle=True, random_state=0),
        ),
    ],
)
def test_groups_are_held_out_whole(cv, meant):
    found, expected = (AveragingRegressor(PAIR, cv=c).fit(X, Y, groups=GROUPS) for c in (cv, meant))
    assert_allclose(found.cv_losses_, expected.cv_losses_)


def test_a_classifiers_groups_are_stratified():
    found, expected = (
        AveragingClassifier([("nb", GaussianNB())], cv=cv).fit(
            X, np.greater(Y, Y.mean()), groups=GROUPS
        )
        for cv in (3, splitters.StratifiedGroupKFold(3))
    )
    assert_allclose(found.cv_losses_, expected.cv_losses_)


@pytest.mark.parametrize(
    ("settings", "groups"),
    [
        ({"weights": "uniform"}, GROUPS),
        ({"cv": TimeSeriesSplit(2)}, GROUPS),
        ({"cv": [(range(30), range(30, 60))]}, GROUPS),
        ({"cv": "loo"}, np.zeros(60)),
    ],
)
def test_groups_that_are_not_held_out_warn(settings, groups):
    with pytest.warns(UserWarning, match="`groups`") as caught:
        AveragingRegressor(PAIR, **settings).fit(X, Y, groups=groups)
    assert [one.filename for one in caught] == [__file__]


@pytest.mark.parametrize("cv", [4, "loo", "given"])
def test_rows_of_zero_weight_are_absent(cv):
    members = [*PAIR, ("scaled", make_pipeline(StandardScaler(), linear.Ridge(30)))]
    kept, folds = np.arange(60) >= 25, np.arange(60) % 3
    given = [splitters.PredefinedSplit(folds), splitters.PredefinedSplit(folds[kept])]
    first, second = (
        AveragingRegressor(members, cv=c) for c in (given if cv == "given" else [cv] * 2)
    )
    first.fit(np.where(kept[:, None], X, 1e6), np.where(kept, Y, 1e200), kept * WEIGHTS)
    second.fit(X[kept], Y[kept], WEIGHTS[kept])
    assert_allclose(first.cv_losses_, second.cv_losses_)
    assert_allclose(first.predict(X), second.predict(X))


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_stacking_targets_whose_squares_are_out_of_range(scale):
    model = AveragingRegressor([(f"k{k}", KNeighborsRegressor(k)) for k in (1, 9)])
    with pytest.warns(RuntimeWarning, match="`cv_losses_` is lost"):
        scaled = clone(model).fit(X, Y * scale)
    assert_allclose(np.divide(scaled.predict(X, True), scale), model.fit(X, Y).predict(X, True))
    assert scaled.score(X, Y * scale) == pytest.approx(model.score(X, Y))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def test_each_member_chooses_its_weights(routing):
    wishes = {"takes": True, "declines": False, "renames": "other", "unset": None}
    members = [(n, linear.Ridge().set_fit_request(sample_weight=w)) for n, w in wishes.items()]
    model = AveragingRegressor([*members, ("cannot", KNeighborsRegressor())], cv="loo")
    make_pipeline(model).fit(X, Y, sample_weight=WEIGHTS, other=1 / WEIGHTS)
    for i, weights in enumerate([WEIGHTS, None, 1 / WEIGHTS, WEIGHTS]):
        assert_allclose(model.estimators_[i].coef_, linear.Ridge().fit(X, Y, weights).coef_)
    closed = model.cv_losses_
    model.set_params(cv=60).fit(X, Y, WEIGHTS, other=1 / WEIGHTS)
    assert_allclose(closed, model.cv_losses_)


@pytest.fixture
def no_automatic_requests():
    """From 1.10 on, scikit-learn's estimators request weights unless this is turned off."""
    with config_context(
        **dict.fromkeys({"enable_metadata_auto_requests"} & {*get_config()}, False)
    ):
        yield


@pytest.mark.skipif("enable_metadata_auto_requests" not in get_config(), reason="new in 1.10")
def test_automatic_requests_take_the_weights_to_the_members(routing):
    model = make_pipeline(AveragingRegressor(PAIR)).fit(X, Y, sample_weight=WEIGHTS)[0]
    assert_allclose(model.cv_losses_, AveragingRegressor(PAIR).fit(X, Y, WEIGHTS).cv_losses_)
    assert_allclose(model.estimators_[1].constant_, np.average(Y, weights=WEIGHTS))


def test_weights_that_no_member_has_chosen(routing, no_automatic_requests):
    model = AveragingRegressor(PAIR)
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(model).fit(X, Y, sample_weight=WEIGHTS)
    make_pipeline(model.set_fit_request(sample_weight=True)).fit(X, Y, sample_weight=WEIGHTS)
    assert_allclose(model.estimators_[1].constant_, np.average(Y, weights=WEIGHTS))


def test_groups_are_routed_to_the_splitter(routing):
    expected = AveragingRegressor(PAIR, cv=GroupKFold(3)).fit(X, Y, groups=GROUPS).cv_losses_
    renamed = GroupKFold(3).set_split_request(groups="sites")
    for cv, name in [(GroupKFold(3), "groups"), (3, "groups"), (renamed, "sites")]:
        pipeline = make_pipeline(AveragingRegressor(PAIR, cv=cv)).fit(X, Y, **{name: GROUPS})
        assert_allclose(pipeline[0].cv_losses_, expected)


def test_other_metadata_is_cut_by_fold(routing):
    class Shifted(DummyRegressor):
        def fit(self, X, y, shift=0):
            return super().fit(X, y + shift)

    with pytest.raises(UnsetMetadataPassedError):
        AveragingRegressor([("m", Shifted())]).fit(X, Y, shift=-Y)
    model = AveragingRegressor([("m", Shifted().set_fit_request(shift=True))])
    assert_allclose(model.fit(X, Y, shift=list(-Y)).cv_losses_, np.mean(Y**2))
    with pytest.raises(TypeError, match="unexpected argument"):
        model.fit(X, Y, unknown=Y)


def test_stacking_forwards_in_time():
    model = AveragingRegressor([("line", linear.Ridge())], cv=TimeSeriesSplit(2)).fit(X, Y)
    errors = [
        linear.Ridge().fit(X[:t], Y[:t]).predict(X[t : t + 20]) - Y[t : t + 20] for t in (20, 40)
    ]
    assert_allclose(model.cv_losses_, np.square(errors).mean())


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_stacking_classifiers_with_a_class_that_a_fold_lacks():
    rows, y = class_data(120, 3, 3)
    y = np.array(["a", "b", "c", "rare"])[np.r_[3, y[1:]]]
    members = [
        ("logistic", linear.LogisticRegression()),
        ("near", KNeighborsClassifier()),
        ("nb", GaussianNB()),
    ]
    model = AveragingClassifier(members).fit(rows, y)
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        held_out = [cross_val_predict(m, rows, y, method="predict_proba") for _, m in members]
    chances = np.array(held_out)[:, y[:, None] == model.classes_].T.clip(1e-15)
    assert_best_on_simplex(model.weights_, 1 / (chances @ model.weights_) @ chances)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


@pytest.mark.parametrize("weights", [np.ones(14), 1 + np.arange(14) % 3 / 2])
@pytest.mark.parametrize(
    "model",
    [
        linear.LinearRegression(),
        linear.Ridge(2, fit_intercept=False),
        make_pipeline(PolynomialFeatures(2), linear.LinearRegression()),
        make_pipeline(PolynomialFeatures(5), linear.Ridge(3)),
        linear.BayesianLinearRegression(2, 0.5, prior_mean=1),
    ],
)
def test_leave_one_out_equals_refitting(model, weights):
    splits = [(np.delete(np.arange(14), i), [i]) for i in range(14)]
    closed, refitted = (
        AveragingRegressor([("m", model)], cv=cv).fit(X[:14], Y[:14], weights)
        for cv in ("loo", splits)
    )
    assert np.isfinite(leave_one_out(closed.estimators_[0], X[:14], Y[:14], weights)).all()
    assert_allclose(closed.cv_losses_, refitted.cv_losses_, rtol=1e-6)


def test_leave_one_out_keeps_the_precisions_and_refits_where_it_must():
    def loss(model, X, cv="loo"):
        return AveragingRegressor([("m", model)], cv=cv).fit(X, Y).cv_losses_

    fit = linear.BayesianRidge().fit(X, Y)
    assert_allclose(loss(fit, X), loss(linear.Ridge(fit.lambda_ / fit.alpha_), X))
    alone = np.c_[X, np.arange(60) == 5]
    for model in (linear.LinearRegression(), make_pipeline(StandardScaler(), linear.Ridge(9))):
        assert_allclose(loss(model, alone), loss(model, alone, cv=60))


def test_posterior_weights_and_the_spread_between_models():
    members = polynomials(linear.BayesianLinearRegression())
    model = AveragingRegressor(members, "evidence", prior=[5, 1, 2]).fit(X, Y)
    fits = [clone(member).fit(X, Y) for _, member in members]
    w = softmax(np.log([5, 1, 2]) + [fit[-1].log_evidence_ for fit in fits])
    assert_allclose(model.weights_, w)
    means, stds = np.swapaxes([fit.predict(3 * X, return_std=True) for fit in fits], 0, 1)
    assert_allclose(model.predict(3 * X, True)[1] ** 2, w @ (stds**2 + means**2) - (w @ means) ** 2)

    model = AveragingRegressor(polynomials(linear.LinearRegression()), "bic").fit(X, Y)
    squares = np.square(Y - [member.predict(X) for member in model.estimators_]).sum(axis=1)
    assert_allclose(
        model.weights_, softmax(-30 * np.log(squares) - np.log(60) * np.array([2, 5, 9]) / 2)
    )


def test_members_are_parameters():
    model = AveragingRegressor([("a", linear.Ridge()), ("b", KNeighborsRegressor())], "uniform")
    search = GridSearchCV(model, {"a__alpha": [1e6, 0.1], "b": ["drop"]}).fit(pd.DataFrame(X), Y)
    assert search.best_estimator_.named_estimators_.a.alpha == 0.1
    assert search.best_estimator_.weights_.tolist() == [1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimators": [linear.Ridge()]}, "list of"),
        ({"estimators": [("a", linear.Ridge())] * 2}, "must differ"),
        ({"estimators": [("a", GaussianNB())]}, "must be a regressor"),
        ({"weights": "evidence"}, "needs `log_evidence_`"),
        ({"weights": "best"}, "'weights'"),
        ({"prior": [1]}, "applies only"),
        ({"weights": "bic", "prior": [1, 2]}, "must be 1 non-negative"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        AveragingRegressor(**{"estimators": [("a", linear.Ridge())], **settings}).fit(X, Y)


def test_a_pickle_keeps_its_members_by_name():
    model = AveragingRegressor([("a", linear.Ridge())], "uniform").fit(X, Y)
    again = pickle.loads(pickle.dumps(model))
    assert again.named_estimators_.a is again.estimators_[0]


def test_bic_refuses_a_member_that_interpolates():
    x = np.linspace(-1, 1, 6)[:, None]
    members = [
        (f"d{k}", make_pipeline(PolynomialFeatures(k), linear.LinearRegression())) for k in (1, 5)
    ]
    with pytest.raises(ValueError, match="'d5' has as many coefficients as rows"):
        AveragingRegressor(members, "bic").fit(x, np.sin(9 * x[:, 0]))


@pytest.mark.parametrize("member", [DummyRegressor(), linear.LinearRegression(positive=True)])
def test_a_member_that_cannot_give_its_noise_adds_its_error(member):
    rows, noise = np.hsplit(np.random.default_rng(0).normal(size=(80, 3)), [2])
    model = AveragingRegressor([("only", member)]).fit(rows, noise[:, 0])
    assert_allclose(model.predict(rows[:2], return_std=True)[1] ** 2, model.cv_losses_[0])


def test_precomputed_distances_and_members_that_pass_weights_on():
    rows, target = np.hsplit(np.random.default_rng(0).normal(size=(40, 3)), [2])
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    direct, given = (
        AveragingRegressor([("k", KNeighborsRegressor(metric=metric))]).fit(data, target[:, 0])
        for metric, data in [("euclidean", rows), ("precomputed", distances)]
    )
    assert_allclose(given.cv_losses_, direct.cv_losses_)
    searched, plain = (
        AveragingRegressor([("r", member)], "uniform").fit(rows, target[:, 0], np.arange(40.0))
        for member in (GridSearchCV(linear.Ridge(), {"alpha": [1.0]}), linear.Ridge())
    )
    assert_allclose(searched.predict(rows), plain.predict(rows))


@pytest.mark.parametrize("cv", [3, "loo", splitters.KFold(3, shuffle=True, random_state=0)])
@pytest.mark.parametrize("classes", [np.arange(60) // 6 == 5, np.arange(60) // 6 % 9 // 4])
def test_groups_that_hold_a_whole_class_give_way_to_ungrouped_folds(cv, classes):
    groups = np.where(classes == classes.max(), -1, np.arange(60) // 6)
    model = AveragingClassifier([("a", linear.LogisticRegression()), ("b", GaussianNB())], cv=cv)
    with pytest.warns(UserWarning, match="`groups` is ignored.*out of a training set") as caught:
        losses = model.fit(X, classes, groups=groups).cv_losses_
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(losses, model.fit(X, classes).cv_losses_)


@pytest.mark.parametrize("cv", [3, "loo"])
@pytest.mark.parametrize("dtype", [float, object, "Int64", "string", "category"])
def test_a_row_with_no_group_is_a_group_of_its_own(cv, dtype):
    rows, model = np.arange(60), AveragingRegressor(polynomials(linear.Ridge()), cv=cv)
    groups = pd.Series(rows // 6).astype(dtype).mask(rows % 7 == 0)
    # In order of first appearance, since `GroupKFold` places groups of one size by their labels.
    numbers = pd.factorize(np.where(rows % 7, rows // 6, 100 + rows))[0]
    expected = model.fit(X, Y, groups=numbers).cv_losses_
    assert_array_equal(model.fit(X, Y, groups=groups).cv_losses_, expected)


def test_the_steps_of_a_routed_pipeline_must_say_whether_they_want_weights(no_automatic_requests):
    weights, member = np.arange(1.0, 61), make_pipeline(StandardScaler(), linear.Ridge())
    model = AveragingRegressor([("a", member)])
    expected = model.fit(X, Y, weights).predict(X)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            model.fit(X, Y, weights)
        member[0].set_fit_request(sample_weight=False)
        member[1].set_fit_request(sample_weight=True)
        assert_allclose(model.fit(X, Y, weights).predict(X), expected)


def test_bayesian_ridge_is_weighed_as_model_probabilities_weighs_it():
    members = [("a", linear.BayesianRidge()), ("b", linear.BayesianLinearRegression())]
    model = AveragingRegressor(members, "evidence").fit(X, Y)
    assert_allclose(model.weights_, list(model_probabilities(model.named_estimators_).values()))


@pytest.mark.parametrize("member", [DummyRegressor(), RandomForestRegressor(5, random_state=0)])
def test_a_member_whose_noise_is_unknown_warns(member):
    model = AveragingRegressor([("only", member)], "uniform").fit(X, Y)
    with pytest.warns(RuntimeWarning, match="too small.*stacking"):
        model.predict(X, return_std=True)
