"""`LogisticRegression` and `BayesianLogisticRegression`."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from scipy.special import expit, log_expit
from sklearn import datasets
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from bootmix._execution.rows import Rows
from bootmix.linear_model import BayesianLogisticRegression, LogisticRegression
from bootmix.linear_model._fitting.likelihood.families import LogisticLikelihood
from reference.linear import with_ones
from reference.linear.logistic import logistic_derivatives
from regression_cases import class_data

X, Y = class_data(300, 3)


def exact_peer(**settings):
    return theirs.LogisticRegression(solver="newton-cholesky", tol=1e-12, **settings)


@given(
    n=st.sampled_from([5, 128, 700]),
    d=st.integers(1, 10),
    k=st.integers(2, 6),
    size=st.sampled_from([1, 300]),
    weighted=st.booleans(),
)
def test_derivatives_against_the_reference(variant, n, d, k, size, weighted):
    rng = np.random.default_rng(n + d)
    x, labels = class_data(n, d, k)
    weights, table = rng.random(n) if weighted else None, size * rng.normal(size=(k - 1, d + 1))
    likelihood = LogisticLikelihood(Rows(x, weights), labels.astype(np.int32), k, intercept=True)
    expected = logistic_derivatives(
        x - likelihood.origin, labels, weights if weighted else np.ones(n), table
    )
    for found, truth in zip(likelihood(table.ravel()), expected, strict=True):
        assert_allclose(found, truth, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize(
    "settings",
    [{}, {"C": 0.01, "fit_intercept": False}, {"C": np.inf}, {"class_weight": "balanced"}],
)
def test_equals_scikit_learn(k, n, settings):
    x, y = class_data(n, 3, k)
    y, weights = np.array(list("dbca"))[y], 1 + np.arange(n) % 3
    ours, peer = (
        model.fit(x, y, weights)
        for model in (LogisticRegression(**settings), exact_peer(**settings))
    )
    assert_array_equal(ours.classes_, peer.classes_)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-7)
    own = peer.predict_log_proba(x)[y[:, None] == peer.classes_]
    if "class_weight" not in settings:
        assert_allclose(ours.log_likelihood_, weights @ own, rtol=1e-8)


@pytest.mark.parametrize(
    "load", [datasets.load_breast_cancer, datasets.load_wine, datasets.load_iris]
)
@pytest.mark.parametrize("C", [1, 1e4])
def test_unscaled_columns_converge(load, C):
    x, y = load(return_X_y=True)
    ours = LogisticRegression(C=C).fit(x, y)
    slopes = (ours.predict_proba(x) - (y[:, None] == ours.classes_))[:, -len(ours.coef_) :]
    assert_allclose(C * slopes.T @ (x - x.mean(axis=0)), -ours.coef_, rtol=1e-4, atol=1e-5)


def test_extreme_units():
    scales = np.array([1e-9, 1, 1e9])
    plain, far = (LogisticRegression(C=np.inf).fit(x, Y) for x in (X, (X + 1e6) * scales))
    assert_allclose(far.coef_ * scales, plain.coef_, rtol=1e-7)


def test_two_by_two_table_has_woolfs_standard_error():
    counts = np.array([30, 12, 9, 41])
    x, y = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1])
    model = LogisticRegression(C=np.inf).fit(x, y, counts)
    assert_allclose(model.coef_, np.log(30 * 41 / (12 * 9)))
    assert_allclose(model.coef_stderr_, np.sqrt(np.sum(1 / counts)))
    assert_allclose(model.intercept_stderr_, np.sqrt(1 / 30 + 1 / 12))
    rows = np.repeat(x, counts, axis=0), np.repeat(y, counts)
    assert_allclose(model.bic(*rows), 2 * np.log(92) - 2 * model.log_likelihood_)
    assert_allclose(model.aic(*rows), 4 - 2 * model.log_likelihood_)
    assert_allclose(
        model.summary().columns["p"][1], 2 * stats.norm.sf(model.coef_ / model.coef_stderr_)
    )


def test_multinomial_standard_errors():
    x, y = class_data(500, 2, 3)
    model = LogisticRegression(C=np.inf).fit(x, y)
    table = np.c_[model.coef_, model.intercept_]
    hessian = logistic_derivatives(x, y, np.ones(500), table[1:] - table[0])[2]
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    variances = (centring @ np.linalg.inv(hessian) @ centring.T).diagonal()
    assert_allclose(
        model.summary().columns["std. error"] ** 2,
        np.roll(variances.reshape(3, 3), 1, 1).ravel(),
        rtol=1e-6,
    )
    assert_allclose(model.aic(x, y), 12 - 2 * model.log_likelihood_)


@pytest.mark.parametrize("n", [20, 300, 50_000])
@pytest.mark.parametrize("case", ["perfect", "rare dummy", "tied boundary", "one class of three"])
def test_separation_warns(n, case):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n, 2)), np.arange(n) % 2
    if case == "perfect":
        y = x @ [1, 2] > 0
    elif case == "rare dummy":
        x[:, 0] = np.isin(np.arange(n), [1, 3])
    elif case == "tied boundary":
        x = np.c_[np.arange(n) % 3, x[:, 1]]
        y = np.where(x[:, 0] == 1, y, x[:, 0] > 1)
    else:
        y = np.where(x[:, 0] > 0.5, 2, y)
    with pytest.warns(ConvergenceWarning, match="separation") as caught:
        model = LogisticRegression(C=np.inf).fit(x, y)
    assert caught[0].filename == __file__
    assert np.isfinite(model.predict_proba(x)).all()
    LogisticRegression().fit(x, y)  # and a penalty mends it


def test_overlap_by_one_row_or_a_far_outlier_is_no_separation():
    x = np.linspace(-1, 1, 1000)
    y = x > 0
    y[498] = True
    assert LogisticRegression(C=np.inf).fit(x[:, None], y).coef_ > 100
    plain = LogisticRegression(C=np.inf).fit(X, Y)
    with_outlier = LogisticRegression(C=np.inf).fit(np.r_[X, 1e6 * plain.coef_], np.r_[Y, 1])
    assert_allclose(with_outlier.coef_, plain.coef_, rtol=1e-6)


def test_collinear_columns_give_the_least_norm():
    plain = LogisticRegression(C=np.inf).fit(X, Y)
    model = LogisticRegression(C=np.inf).fit(np.c_[X, 2 * X[:, 0], np.ones(300)], Y)
    a, b, c = plain.coef_[0]
    assert_allclose(model.coef_[0], [a / 5, b, c, 2 * a / 5, 0], atol=1e-8)


def test_warm_start_and_max_iter():
    x, y = class_data(300, 3, 3)
    with pytest.warns(ConvergenceWarning, match="failed to converge in 1"):
        model = LogisticRegression(max_iter=1, warm_start=True).fit(x, y)
    model.set_params(max_iter=100).fit(x, y)
    assert model.fit(x, y).n_iter_ == 1


@pytest.mark.skipif("alpha" not in vars(LogisticRegression()), reason="new in scikit-learn 1.10")
@pytest.mark.parametrize(("alpha", "C"), [(0, np.inf), (4, 0.25)])
def test_alpha_is_one_over_c(alpha, C):
    new, old = LogisticRegression(alpha=alpha).fit(X, Y), LogisticRegression(C=C).fit(X, Y)
    assert_array_equal(new.coef_stderr_, old.coef_stderr_)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(alpha=alpha, C=C).fit(X, Y)


@pytest.mark.skipif("penalty" not in vars(LogisticRegression()), reason="gone in scikit-learn 1.10")
def test_the_deprecated_penalty_still_works():
    with pytest.warns(FutureWarning, match="'penalty' was deprecated"):
        model = LogisticRegression(penalty=None).fit(X, Y)
    assert_array_equal(model.coef_stderr_, LogisticRegression(C=np.inf).fit(X, Y).coef_stderr_)


@pytest.mark.parametrize(
    ("settings", "x"),
    [
        ({"solver": "saga", "l1_ratio": 1, "random_state": 0, "tol": 0.1}, X),
        ({}, sparse.csr_array(X)),
    ],
)
def test_rare_options_run_on_scikit_learn(settings, x):
    model = LogisticRegression(**settings).fit(x, Y)
    assert_array_equal(model.coef_, theirs.LogisticRegression(**settings).fit(x, Y).coef_)
    assert not hasattr(model, "coef_stderr_")
    assert model.engine_ == "python" and re.search("solver=|sparse", model.engine_reason_)
    model.set_params(solver="lbfgs", l1_ratio=0).fit(X, Y)
    assert (model.engine_, model.engine_reason_) == ("compiled", None)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_laplace_posterior(fit_intercept):
    mean, cov = np.array([0.5, 0, -1]), np.eye(3) + 0.4
    model = BayesianLogisticRegression(2, mean, cov, fit_intercept).fit(X, Y)
    theta, p = np.r_[model.coef_[0], model.intercept_], 3 + fit_intercept
    loss, gradient, hessian = logistic_derivatives(X, Y, np.ones(300), theta[None])
    prior = np.pad(2 * np.linalg.inv(cov), (0, 1))
    assert_allclose((gradient + prior @ (theta - np.r_[mean, 0]))[:p], 0, atol=1e-9)
    posterior = np.linalg.inv((hessian + prior)[:p, :p])
    assert_allclose(model.coef_cov_, posterior[:3, :3], rtol=1e-6)
    joint = stats.multivariate_normal(mean, cov / 2).logpdf(theta[:3]) - loss
    assert_allclose(model.log_evidence_, joint + 0.5 * np.linalg.slogdet(2 * np.pi * posterior)[1])
    design = with_ones(X * 3)[:, :p]
    moderated = design @ theta[:p] / np.sqrt(1 + np.pi * np.vecdot(design @ posterior, design) / 8)
    assert_allclose(model.predict_proba(X * 3)[:, 1], expit(moderated), rtol=1e-6)


def test_log_evidence_is_near_the_integral():
    x = X[:, 0] - 2
    model = BayesianLogisticRegression(0.5, fit_intercept=False).fit(x[:, None], Y)

    def joint(w):
        log = log_expit((2 * Y - 1) * w * x).sum() + stats.norm.logpdf(w, 0, 2**0.5)
        return np.exp(log - model.log_evidence_)

    assert integrate.quad(joint, -3, 3)[0] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        (X * 1e5, Y),
        (X, X[:, 0] > 2),
        class_data(20, 50),
        (X, np.arange(300) % 2),
        datasets.load_breast_cancer(return_X_y=True),
    ],
    ids=["plain", "large units", "separated", "wide", "no signal", "unscaled"],
)
def test_the_precision_is_mackays_fixed_point(data):
    model = BayesianLogisticRegression().fit(*data)
    alpha, d = model.weight_precision_, model.n_features_in_
    gamma = d - alpha * model.coef_cov_.trace()
    assert_allclose(alpha * np.square(model.coef_).sum(), gamma, rtol=1e-6, atol=1e-4)


def test_the_precision_is_near_the_evidences_maximum():
    model = BayesianLogisticRegression().fit(X, Y)
    for factor in (0.01, 0.8, 1.25, 100):
        other = BayesianLogisticRegression(model.weight_precision_ * factor).fit(X, Y)
        assert other.log_evidence_ < model.log_evidence_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_cubic_in_calendar_years_keeps_every_direction(n_classes):
    rng = np.random.default_rng(0)
    t = rng.uniform(-1, 1, 2000)
    y = (np.outer(3 * t**3 - 2 * t, range(n_classes)) + rng.gumbel(size=(2000, n_classes))).argmax(
        1
    )
    plain, years = (np.vander(v, 4)[:, :3] for v in (t, 2010 + 2 * t))
    expected, model = (LogisticRegression(C=np.inf).fit(v, y) for v in (plain, years))
    assert_allclose(model.log_likelihood_, expected.log_likelihood_, rtol=1e-6)
    assert_allclose(8 * model.coef_[:, 0], expected.coef_[:, 0], atol=1e-4)
    assert_allclose(8 * model.coef_stderr_[:, 0], expected.coef_stderr_[:, 0], rtol=1e-4)


def test_separation_warns_without_a_hessian_too():
    wide, labels = class_data(40, 600)
    unpenalised = {"alpha": 0} if "alpha" in vars(LogisticRegression()) else {"C": np.inf}
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = LogisticRegression(**unpenalised).fit(wide, labels)
    with pytest.raises(AttributeError, match="newton-cholesky"):
        model.summary()
