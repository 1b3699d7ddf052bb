"""Coverage of the intervals of `bootmix.inference` and of `LinearBMA`."""

import numpy as np
import pytest
from scipy import special, stats

from bootmix.ensemble import LinearBMA
from bootmix.inference import beta_binomial, laplace_approximation, maximum_likelihood
from coverage_harness import assert_covers, assert_covers_or_warns

pytestmark = pytest.mark.slow
Z = special.ndtri(0.975)
FREE, POSITIVE = (None, None), (0, None)


def around(centre, sd):
    return centre - Z * sd, centre + Z * sd


def exponential(rate, x):
    return np.log(rate) - rate * x


def normal(t, x):
    return -np.log(t[1]) - ((x - t[0]) / t[1]) ** 2 / 2


@pytest.mark.parametrize(
    ("method", "n", "least"),
    [("wald", 5, 0.95), ("profile", 5, 0.94), ("sandwich", 5, 0.82), ("sandwich", 60, 0.92)],
)
def test_an_exponential_rate(method, n, least):
    def trial(rng):
        fit = maximum_likelihood(exponential, 1, rng.exponential(0.5, n), bounds=[POSITIVE])
        return fit.confidence_interval(method=method), 2

    assert_covers(trial, 600, least, most_warned=0.15)


@pytest.mark.parametrize(
    ("method", "n", "least"),
    [("wald", 10, 0.84), ("sandwich", 10, 0.74), ("profile", 10, 0.92), ("wald", 60, 0.93)],
)
def test_a_normal_law_far_from_zero(method, n, least):
    def trial(rng):
        x = rng.normal(1.7e9, 2, n)
        fit = maximum_likelihood(normal, [x[0], 1], x, bounds=[FREE, POSITIVE])
        return fit.confidence_interval(method=method), np.array([1.7e9, 2])

    assert_covers(trial, 150 if method == "profile" else 300, least)


def test_the_sandwich_under_a_wrong_model():
    def trial(rng):
        counts = rng.negative_binomial(2, 0.25, 40)
        fit = maximum_likelihood(lambda t, k: k * t - np.exp(t), 1, counts)
        return fit.confidence_interval(method="sandwich"), np.log(6)

    assert_covers(trial, 600, 0.94)


@pytest.mark.parametrize("method", ["wald", "sandwich", "profile"])
def test_a_rare_event(method):
    def trial(rng):
        chance = rng.uniform(0.02, 0.15)
        fit = maximum_likelihood(
            lambda p, k: np.log(np.where(k, p, 1 - p)),
            0.5,
            rng.random(25) < chance,
            bounds=[(0, 1)],
        )
        return fit.confidence_interval(method=method), chance

    assert_covers_or_warns(trial, 300)


def test_the_profile_of_a_pareto_tail():
    def pareto(t, x):
        return -np.log(t[1]) - (1 + 1 / t[0]) * np.log1p(t[0] * x / t[1])

    def trial(rng):
        x = stats.genpareto.rvs(-0.2, size=30, random_state=rng)
        fit = maximum_likelihood(pareto, [0.1, 1], x, bounds=[(-1, None), POSITIVE])
        return fit.confidence_interval(method="profile"), np.array([-0.2, 1])

    assert_covers(trial, 100, 0.9)


@pytest.mark.parametrize("method", ["wald", "profile"])
def test_the_shares_of_a_simplex(method):
    shares = np.array([0.2, 0.3, 0.5])

    def trial(rng):
        counts = rng.multinomial(150, shares)
        fit = maximum_likelihood(lambda p: counts @ np.log(p), np.full(3, 1 / 3), bounds="simplex")
        return fit.confidence_interval(method=method), shares

    assert_covers(trial, 200, 0.94)


def test_laplace_for_a_logistic_model_drawn_from_its_prior():
    def trial(rng):
        X, truth = rng.normal(size=(8, 2)), rng.normal(size=2)
        signs = np.where(rng.logistic(size=8) < X @ truth, 1, -1)
        fit = laplace_approximation(
            lambda b: special.log_expit(signs * (X @ b)).sum() - b @ b / 2, [0, 0]
        )
        return around(fit.mode, np.sqrt(fit.covariance.diagonal())), truth

    assert_covers(trial, 400, 0.94)


@pytest.mark.parametrize("prior", [(1, 1), (0.5, 0.5), (0.2, 30)])
@pytest.mark.parametrize("n", [1, 7])
def test_a_proportion_drawn_from_its_prior(n, prior):
    def trial(rng):
        chance = rng.beta(*prior)
        result = beta_binomial(rng.binomial(n, chance), n, prior)
        return result.posterior.interval(0.95), chance

    assert_covers(trial, 600, most=0.95)


@pytest.mark.parametrize(
    ("criterion", "method", "n", "least"),
    [
        ("bic", "enumerate", 12, 0.89),
        ("bic", "enumerate", 50, 0.93),
        ("bic", "gibbs", 50, 0.93),
        ("g-prior", "enumerate", 6, 0.93),
        ("g-prior", "gibbs", 12, 0.93),
    ],
)
def test_model_averaging_with_the_truth_drawn_from_the_g_prior(criterion, method, n, least):
    def trial(rng):
        X, coef = rng.normal(size=(n + 1, 5)) + rng.normal(size=(n + 1, 1)), np.zeros(5)
        subset = rng.random(5) < 0.5
        root = np.linalg.qr((X[:n] - X[:n].mean(axis=0))[:, subset], mode="r")
        coef[subset] = np.sqrt(n) * np.linalg.solve(root, rng.normal(size=subset.sum()))
        y = X @ coef + rng.normal(size=n + 1)
        model = LinearBMA(criterion, method=method, n_draws=500, random_state=0).fit(X[:n], y[:n])
        mean, sd = model.predict(X[n:], return_std=True)
        curve_sd = model.predict(X[n:], return_std=True, include_noise=False)[1]
        interval = around(np.r_[mean, mean, model.coef_], np.r_[sd, curve_sd, model.coef_sd_])
        return interval, np.r_[y[n], X[n] @ coef, coef]

    assert_covers(trial, 600, least)


def test_model_averaging_of_a_cubic_in_the_year():
    year = np.r_[np.linspace(1990, 2020, 30), 2022]
    X, curve = year[:, None] ** np.arange(1, 4), ((year - 2005) / 9) ** 3

    def trial(rng):
        y = curve + 0.3 * rng.normal(size=31)
        model = LinearBMA().fit(X[:-1], y[:-1])
        mean, sd = model.predict(X[-1:], return_std=True)
        return around(np.r_[mean, model.coef_[2]], np.r_[sd, model.coef_sd_[2]]), np.r_[
            y[-1], 9.0**-3
        ]

    assert_covers(trial, 1000, 0.94)
