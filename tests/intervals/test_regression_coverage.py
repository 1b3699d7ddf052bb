"""How often the 95% intervals of the regressions hold the truth.

A floor below 0.95 is the measured rate of a textbook method that is exact only as n grows.
"""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bootmix.linear_model import (
    BayesianLinearRegression,
    BayesianLogisticRegression,
    BayesianRidge,
    LinearRegression,
    LogisticRegression,
    Ridge,
    bootstrap_regression,
)
from coverage_harness import assert_covers, assert_covers_or_warns
from regression_cases import clustered_data

pytestmark = pytest.mark.slow

Z = stats.norm.isf(0.025)
SLOPES = np.array([1, -0.5])
NEW = np.array([[0, 0], [1.5, -1], [-1, -1]])


def around(centre, sd, multiple=Z):
    return centre - multiple * sd, centre + multiple * sd


def interval_of(model, terms=slice(None)):
    columns = model.summary().columns
    return columns["95% low"][terms], columns["95% high"][terms]


def line(rng, n, unequal=False):
    X = rng.normal(size=(n, 2))
    spread = np.sqrt(0.5 + 0.5 * X[:, 0] ** 2) if unequal else 1
    return X, X @ SLOPES + spread * rng.normal(size=n)


@pytest.mark.parametrize(("n", "collinear"), [(4, False), (11, False), (11, True)])
def test_least_squares_summary(n, collinear):
    def trial(rng):
        X, y = line(rng, n)
        X = np.c_[X, np.eye(3)[np.arange(n) % 3]] if collinear else X
        terms = slice(int(collinear), 3)
        return interval_of(LinearRegression().fit(X, y), terms), np.r_[0, SLOPES][terms]

    assert_covers(trial, most=0.95)


@pytest.mark.parametrize(("n", "k"), [(30, 2), (150, 2), (90, 3)])
def test_logistic_summary(n, k):
    table = np.array(
        [[0.3, 1, -0.5]] if k == 2 else [[0, 0.5, 0], [0.3, 0, -0.5], [-0.3, -0.5, 0.5]]
    )

    def trial(rng):
        X = rng.normal(size=(n, 2))
        logits = np.c_[np.zeros(n), table[:, 0] + X @ table[:, 1:].T][:, -k:]
        y = np.argmax(logits + rng.gumbel(size=(n, k)), axis=1)
        return interval_of(LogisticRegression(C=np.inf).fit(X, y)), table.ravel()

    assert_covers(trial, 600, most=0.98)


@pytest.mark.parametrize("noise", [True, False], ids=["observation", "curve"])
@pytest.mark.parametrize(
    ("kind", "n", "least"),
    [
        (LinearRegression, 6, 0.95),
        (Ridge, 30, 0.93),
        (BayesianRidge, 30, 0.90),
        (BayesianLinearRegression, 30, 0.90),
    ],
)
def test_return_std(kind, n, least, noise):
    """Least squares is exact with Student's multiple. The others get the normal one."""
    multiple = stats.t(n - 3).isf(0.025) if kind is LinearRegression else Z
    unit = 1e5  # where scikit-learn's BayesianRidge stops at slopes of zero

    def trial(rng):
        X, y = line(rng, n)
        mean, sd = kind().fit(X, unit * y).predict(NEW, return_std=True, include_noise=noise)
        return around(mean, sd, multiple), unit * (NEW @ SLOPES + noise * rng.normal(size=3))

    assert_covers(trial, 600, least, most=0.96)


@pytest.mark.parametrize(("n", "d", "known", "least"), [(3, 6, True, 0.95), (40, 8, False, 0.90)])
def test_linear_posterior_with_the_truth_from_the_prior(n, d, known, least):
    def trial(rng):
        X, coef = rng.normal(size=(n + 1, d)), rng.normal(size=d) / 2
        y = 3 + X @ coef + rng.normal(size=n + 1)
        model = BayesianLinearRegression(*((4, 1) if known else ())).fit(X[:n], y[:n])
        mean, sd = model.predict(X[n:], return_std=True)
        spreads = np.r_[np.sqrt(model.coef_cov_.diagonal()), sd]
        low, high = around(np.r_[model.coef_, mean], spreads)
        curves = np.quantile(model.sample_y(X[n:], 999, rng), [0.025, 0.975])
        return (np.r_[low, curves[0]], np.r_[high, curves[1]]), np.r_[coef, y[n], 3 + X[n] @ coef]

    assert_covers(trial, 600, least, most=0.95)


def test_bayesian_ridge_posterior_with_the_truth_from_the_prior():
    def trial(rng):
        X, coef = rng.normal(size=(40, 8)), rng.normal(size=8) / 2
        model = BayesianRidge().fit(X, X @ coef + rng.normal(size=40))
        return around(model.coef_, np.sqrt(model.sigma_.diagonal())), coef

    assert_covers(trial, 600, 0.90, most=0.95)


@pytest.mark.parametrize(("n", "precision", "least"), [(12, 1, 0.95), (100, None, 0.90)])
def test_logistic_posterior_with_the_truth_from_the_prior(n, precision, least):
    def trial(rng):
        X, coef = rng.normal(size=(n, 5)), rng.normal(size=5)
        y = rng.random(n) < expit(X @ coef)
        if y.all() or not y.any():
            return trial(rng)
        model = BayesianLogisticRegression(precision, fit_intercept=False).fit(X, y)
        return around(model.coef_[0], np.sqrt(model.coef_cov_.diagonal())), coef

    assert_covers(trial, 500, least, most=0.96)


def bootstrap_trial(rng, X, y, slopes, **options):
    """The slopes' intervals, the band at each new row, and the whole simultaneous band."""
    result = bootstrap_regression(X, y, n_resamples=499, rng=rng, **options)
    low, high = result.band(NEW, simultaneous=True)
    whole = [np.max(low - NEW @ slopes)], [np.min(high - NEW @ slopes)]
    ends = np.hstack([result.confidence_interval(), result.band(NEW), whole])
    return ends, np.r_[slopes, NEW @ slopes, 0]


@pytest.mark.parametrize(
    ("method", "n", "least"),
    [
        ("pairs", 25, 0.89),
        ("bayesian", 40, 0.86),
        ("wild", 40, 0.86),
        ("residual", 25, 0.92),
        ("parametric", 25, 0.92),
        ("pairs", 129, 0.92),
        ("bayesian", 129, 0.91),
        ("wild", 129, 0.92),
        ("residual", 129, 0.95),
        ("parametric", 129, 0.95),
    ],
)
def test_bootstrap(method, n, least):
    unequal = method not in ("residual", "parametric")
    assert_covers(
        lambda rng: bootstrap_trial(rng, *line(rng, n, unequal), SLOPES, method=method),
        600,
        least,
        most=0.96,
    )


@pytest.mark.parametrize(("method", "least"), [("pairs", 0.92), ("bayesian", 0.91), ("wild", 0.90)])
def test_bootstrap_of_fifty_unequal_clusters(method, least):
    def trial(rng):
        X, y, groups = clustered_data(rng, rng.integers(2, 9, 50))
        return bootstrap_trial(rng, X, y, np.ones(2), method=method, groups=groups)

    assert_covers(trial, 600, least, most=0.96, most_warned=0.01)


@pytest.mark.parametrize("method", ["pairs", "bayesian", "wild"])
@pytest.mark.parametrize("case", ["six clusters", "twenty clusters", "two treated", "one dominant"])
def test_bootstrap_of_awkward_clusters_covers_or_warns(method, case):
    sizes = {"six clusters": [5] * 6, "twenty clusters": [5] * 20, "one dominant": [300] + [3] * 59}

    def trial(rng):
        X, y, groups = clustered_data(rng, sizes.get(case, [3] * 60))
        if case == "two treated":
            X, y = np.c_[groups < 2, X[:, 1]], y - X[:, 0] + (groups < 2)
        return bootstrap_trial(rng, X, y, np.ones(2), method=method, groups=groups)

    assert_covers_or_warns(trial, 100)


@pytest.mark.parametrize("method", ["pairs", "bayesian"])
@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_bootstrap_of_other_families(family, method):
    """The counts vary more than Poisson's, which the bootstrap allows for."""

    def trial(rng):
        X = rng.normal(size=(300, 2))
        predictor = X @ SLOPES / 2
        counts = rng.poisson(np.exp(predictor) * rng.gamma(2, 0.5, 300))
        y = counts if family == "poisson" else rng.random(300) < expit(predictor)
        result = bootstrap_regression(X, y, family=family, method=method, n_resamples=299, rng=rng)
        return result.confidence_interval(), SLOPES / 2

    assert_covers(trial, 600, 0.92, most=0.96)
