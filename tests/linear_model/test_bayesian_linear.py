"""`BayesianRidge` and `BayesianLinearRegression`."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

from bootmix.linear_model import BayesianLinearRegression, BayesianRidge
from reference.linear import with_ones
from regression_cases import linear_data

X, Y = linear_data(40, 4)
each_shape = pytest.mark.parametrize("shape", [(40, 4), (12, 30)], ids=["tall", "wide"])


@each_shape
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False, "alpha_init": 100, "lambda_init": 100},
        {"max_iter": 2, "lambda_1": 3},
    ],
)
def test_bayesian_ridge_equals_scikit_learns(shape, weighted, settings):
    x, y = linear_data(*shape)
    weights = 1 + np.arange(len(y)) % 3 if weighted else None
    ours, peer = (
        kind(compute_score=True, **settings).fit(x, y, weights)
        for kind in (BayesianRidge, theirs.BayesianRidge)
    )
    # scikit-learn's last score mixes in the coefficients of the iteration before.
    ours.scores_, peer.scores_ = ours.scores_[:-1], peer.scores_[:-1]
    for name in (name for name in vars(peer) if name.endswith("_")):
        assert_allclose(
            getattr(ours, name), getattr(peer, name), rtol=1e-7, atol=1e-10, err_msg=name
        )
    compared = 1 if sklearn.__version__.startswith("1.8.") else 2  # its std does not centre X
    found, expected = (model.predict(x + 1, return_std=True)[:compared] for model in (ours, peer))
    assert_allclose(found, expected, rtol=1e-7)


@each_shape
@pytest.mark.parametrize("precisions", [(2.0, 0.5), (None, 0.5), (2.0, None), (None, None)])
@pytest.mark.filterwarnings("ignore:The fit leaves no degrees")
def test_log_evidence_is_the_marginal_density_and_at_its_maximum(shape, precisions):
    x, y = linear_data(*shape, noise=3)

    def density(alpha, beta):
        return stats.multivariate_normal(cov=np.eye(len(y)) / beta + x @ x.T / alpha).logpdf(y)

    model = BayesianLinearRegression(*precisions, fit_intercept=False).fit(x, y)
    alpha, beta = model.weight_precision_, model.noise_precision_
    assert_allclose(model.log_evidence_, density(alpha, beta), rtol=1e-11)
    factors = [[1] if given else [1e-3, 0.99, 1, 1.01, 1e3] for given in precisions]
    assert (
        max(density(alpha * a, beta * b) for a in factors[0] for b in factors[1])
        < model.log_evidence_ + 1e-7
    )


@each_shape
@pytest.mark.parametrize("form", ["number", "vector", "matrix"])
def test_the_conjugate_posterior(shape, form):
    x, y = linear_data(*shape)
    d, beta = shape[1], 0.7
    mean, variances = np.linspace(-1, 1, d), np.linspace(1, 2, d)
    cov = {
        "number": 3 * np.eye(d),
        "vector": np.diag(variances),
        "matrix": np.diag(variances) + 0.5,
    }[form]
    given = {"number": 3, "vector": variances, "matrix": cov}[form]
    model = BayesianLinearRegression(None, beta, mean, given).fit(x, y)

    design, prior = with_ones(x), np.pad(np.linalg.inv(cov), (0, 1))
    posterior = np.linalg.inv(prior + beta * design.T @ design)
    centre = posterior @ (prior @ np.r_[mean, 0] + beta * design.T @ y)
    assert_allclose(np.r_[model.coef_, model.intercept_], centre)
    assert_allclose(model.coef_cov_, posterior[:d, :d], atol=1e-12)
    assert_allclose(model.effective_dof_, beta * np.trace(design @ posterior @ design.T) - 1)
    new = x[:5] ** 2
    curve = with_ones(new) @ posterior @ with_ones(new).T
    assert_allclose(model.predict(new, return_cov=True)[1], curve + np.eye(5) / beta)
    assert_allclose(
        model.predict(new, return_std=True, include_noise=False)[1] ** 2, curve.diagonal()
    )
    draws = model.sample_y(new, 20_000, random_state=0)
    sd = np.sqrt(curve.diagonal())
    assert np.abs((draws.mean(axis=1) - model.predict(new)) / sd).max() < 4 / np.sqrt(20_000)
    assert np.abs((np.cov(draws) - curve) / np.outer(sd, sd)).max() < 4 * np.sqrt(2 / 20_000)

    wide = 1e7  # the variance of a nearly flat prior on the intercept
    marginal = stats.multivariate_normal(x @ mean, np.eye(len(y)) / beta + x @ cov @ x.T + wide)
    assert_allclose(
        model.log_evidence_, marginal.logpdf(y) + 0.5 * np.log(2 * np.pi * wide), atol=1e-4
    )


def test_bayesian_ridges_last_score_is_the_evidence():
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    ridge = BayesianRidge(max_iter=1, compute_score=True, fit_intercept=False, **flat).fit(X, Y)
    cov = np.eye(40) / ridge.alpha_ + X @ X.T / ridge.lambda_
    assert_allclose(ridge.scores_[-1], stats.multivariate_normal(cov=cov).logpdf(Y))


def test_the_equivalent_kernel_gives_the_predictions():
    model = BayesianLinearRegression().fit(X, Y)
    kernel = model.equivalent_kernel(X[:7] + 1, X)
    assert_allclose(kernel @ Y, model.predict(X[:7] + 1))
    assert_allclose(kernel.sum(axis=1), 1)


@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.filterwarnings("ignore:The fit leaves no degrees")
def test_partial_fit_equals_one_fit(shape, fit_intercept):
    x, y = linear_data(*shape, noise=3)
    weights = 1.0 + np.arange(len(y)) % 3 * (shape[0] > shape[1])
    whole = BayesianLinearRegression(fit_intercept=fit_intercept).fit(x, y, weights)
    pieces = BayesianLinearRegression(fit_intercept=fit_intercept)
    for rows in np.split(np.arange(len(y)), [1, 2, 9]):
        pieces.partial_fit(x[rows], y[rows], weights[rows])
        with pytest.raises(ValueError, match="NaN"):  # and loses nothing
            pieces.partial_fit(x[rows] * np.nan, y[rows])
    for name in ("coef_", "intercept_", "coef_cov_", "log_evidence_", "weight_precision_"):
        assert_allclose(getattr(pieces, name), getattr(whole, name), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("kind", [BayesianRidge, BayesianLinearRegression])
@pytest.mark.parametrize(
    "y", [0 * Y, 0 * Y + 0.1, X @ [1, 2, 3, 4]], ids=["zero", "constant", "noise-free"]
)
def test_no_nan_without_noise(kind, y):
    mean, std = kind().fit(X, y).predict(X, return_std=True)
    assert_allclose(mean, y, atol=1e-5)
    assert ((std >= 0) & (std < 1e-3)).all()


def test_constant_columns_explain_nothing():
    model = BayesianLinearRegression().fit(0 * X + 3, Y)
    assert_allclose(model.coef_, 0)
    assert_allclose(1 / model.noise_precision_, Y.var(ddof=1))


def test_units_do_not_matter():
    plain, scaled = (
        BayesianLinearRegression().fit(X, Y),
        BayesianLinearRegression().fit(X * 1e-8, Y * 1e9),
    )
    assert_allclose(scaled.coef_, plain.coef_ * 1e17)


def test_warns_when_nothing_is_left_for_the_noise():
    with pytest.warns(ConvergenceWarning, match="weights count as rows") as caught:
        BayesianLinearRegression().fit(X, Y, np.full(40, 1 / 40))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_precision": 0},
        {"noise_precision": np.inf},
        {"prior_mean": [1, 2]},
        {"prior_cov": -1},
        {"prior_cov": np.ones((4, 4))},
        {"prior_cov": np.tri(4)},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        BayesianLinearRegression(**settings).fit(X, Y)


def test_bayesian_ridges_curve_is_uncertain_at_the_mean():
    x, y = linear_data(40, 2)
    model = BayesianRidge().fit(x, y)
    std = model.predict([x.mean(axis=0)], return_std=True, include_noise=False)[1]
    assert_allclose(std, (40 * model.alpha_) ** -0.5)
