"""With the truth drawn from the prior, a posterior interval covers at its level.

The Monte Carlo errors are judged on chains whose mean is known.
"""

import numba
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from bootmix import mcmc
from coverage_harness import assert_covers, assert_covers_or_warns

pytestmark = pytest.mark.slow


def intervals(trace):
    columns = trace.summary().columns
    return columns["95% low"], columns["95% high"]


@numba.njit
def log_rate_posterior(x, counts):
    return counts.sum() * x[0] - len(counts) * np.exp(x[0]) - x[0] ** 2 / 2


@numba.njit
def draw_mean(x, rng, y):
    precision = 1 + len(y) * x[1]
    return rng.normal(x[1] * y.sum() / precision, 1 / np.sqrt(precision))


@numba.njit
def draw_precision(x, rng, y):
    return rng.gamma(2 + len(y) / 2, 1 / (1 + np.sum((y - x[0]) ** 2) / 2))


@pytest.mark.parametrize(("n", "n_chains"), [(1, 4), (7, 1)])
def test_metropolis(n, n_chains):
    def trial(rng):
        truth = rng.normal()
        options = {"args": (rng.poisson(np.exp(truth), n),), "n_chains": n_chains, "rng": rng}
        return intervals(mcmc.metropolis_hastings(log_rate_posterior, 0, 2001, **options)), truth

    assert_covers(trial, most=0.95)


@pytest.mark.parametrize("n", [1, 5])
def test_gibbs(n):
    def trial(rng):
        truth = np.array([rng.normal(), rng.gamma(2)])
        y = rng.normal(truth[0], truth[1] ** -0.5, n)
        trace = mcmc.gibbs([draw_mean, draw_precision], [0, 1], 501, args=(y,), rng=rng)
        return intervals(trace), truth

    assert_covers(trial, most=0.95)


@pytest.mark.parametrize("shape", [(2, 1), (4, 6), (11, 3)])
def test_linear_regression(shape):
    def trial(rng):
        X, coef, variance = rng.normal(size=shape), rng.normal(1, 2, shape[1]), 2 / rng.gamma(3)
        y = X @ coef + 5 + rng.normal(0, np.sqrt(variance), len(X))
        prior = {"prior_mean": 1, "prior_cov": 4, "noise_prior": (3, 2)}
        trace = mcmc.sample_linear_regression(X, y, 701, rng=rng, **prior)
        return intervals(trace), np.r_[coef, 5, variance]

    assert_covers(trial, most=0.95)


@pytest.mark.parametrize(("method", "n"), [("metropolis", 6), ("metropolis", 40), ("gibbs", 9)])
def test_logistic_regression(method, n):
    def trial(rng):
        y = np.zeros(n)
        while not 0 < y.mean() < 1:  # selecting on the data leaves the posterior as it is
            X, coef = rng.normal(size=(n, 2)), rng.normal(0, 1.5, 2)
            y = rng.random(n) < expit(X @ coef)
        options = {"method": method, "fit_intercept": False, "prior_cov": 2.25, "n_warmup": 100}
        return intervals(mcmc.sample_logistic_regression(X, y, 1001, rng=rng, **options)), coef

    assert_covers(trial, most=0.95)


@pytest.mark.parametrize("n", [5, 30])
def test_mixture(n):
    """The means are fixed, so that each component's weight and variance has a true value."""
    means = np.array([-2.0, 2.0])

    def trial(rng):
        weights, variances = rng.dirichlet([2, 2]), 2 / rng.gamma(3, size=2)
        labels = rng.choice(2, n, p=weights)
        x = rng.normal(means[labels], np.sqrt(variances[labels]))
        prior = {"weight_concentration": 2, "covariance_dof": 6, "covariance_scale": 4}
        trace = mcmc.sample_mixture(x, 2, 701, means=means, n_warmup=100, rng=rng, **prior)
        return np.array(intervals(trace))[:, [0, 4, 5]], np.r_[weights[0], variances]

    assert_covers(trial, 600, most=0.95)


def test_mixture_means():
    def trial(rng):
        means = np.sort(rng.normal(0, 4, 2))
        x = rng.normal(rng.choice(means, 15))
        fixed = {"weights": [0.5, 0.5], "covariances": [1, 1], "prior_mean": 0, "prior_cov": 16}
        trace = mcmc.sample_mixture(x, 2, 701, n_warmup=100, rng=rng, **fixed)
        return np.array(intervals(trace))[:, 2:4], means

    assert_covers(trial, 600, most=0.95, most_warned=0.2)


@pytest.mark.parametrize(
    ("method", "rho", "shape"),
    [
        ("ess", 0.0, (1, 101)),
        ("ess", 0.9, (4, 2001)),
        ("ess", -0.5, (3, 333)),
        ("ess", 0.5, (60, 61)),
        ("batch_means", 0.5, (4, 2001)),
        ("ar1", 0.8, (2, 1001)),
        ("iid", 0.0, (1, 101)),
    ],
)
def test_mcse(method, rho, shape):
    def trial(rng):
        noise = rng.normal(size=shape)
        noise[:, 0] /= np.sqrt(1 - rho**2)
        x = lfilter([1], [1, -rho], noise)
        return x.mean() + np.array([-1.96, 1.96]) * mcmc.mcse(x, method), 0

    # The published estimator is 3% low on chains of 61 draws, as the manual says.
    assert_covers(trial, 2000, least=0.94 if shape[1] < 100 else 0.95, most=0.96)


@pytest.mark.parametrize("n_draws", [50, 300, 3001])
def test_an_expectation_is_within_its_error_unless_the_sampler_warned(n_draws):
    density = numba.njit(lambda x: -(x[0] ** 2) / 2)

    def trial(rng):
        trace = mcmc.metropolis_hastings(density, 0, n_draws, rng=rng)
        mean, error = trace.expectation(lambda x: np.c_[x, x**2, x > 1], vectorized=True)
        return (mean - 1.96 * error, mean + 1.96 * error), np.array([0, 1, 0.158655])

    (assert_covers if n_draws > 1000 else assert_covers_or_warns)(trial)
