"""Models whose evidence is known, each as (log-likelihood, prior, log evidence)."""

import numpy as np
from scipy import integrate, special, stats

from bootmix.linear_model import BayesianLinearRegression


def regression(d, n=100, prior_sd=3.0, correlation=0.0):
    rng = np.random.default_rng(d)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = X @ rng.normal(size=d) + rng.normal(size=n)
    exact = BayesianLinearRegression(prior_sd**-2, 1, fit_intercept=False).fit(X, y)

    def log_likelihood(w):
        return stats.norm.logpdf(y, X @ w).sum()

    return log_likelihood, {"w": stats.norm(0, np.full(d, prior_sd))}, exact.log_evidence_


def two_modes(d, narrow, wide):
    """The narrow one is at -5, and has 0.3 of the mass."""

    def log_likelihood(x):
        left, right = stats.norm.logpdf(x, -5, narrow).sum(), stats.norm.logpdf(x, 5, wide).sum()
        return np.logaddexp(np.log(0.3) + left, np.log(0.7) + right)

    return log_likelihood, {"x": stats.uniform(np.full(d, -12), 24)}, -d * np.log(24)


def funnel(d, depth):
    def log_likelihood(v, x):
        return stats.norm.logpdf(x, 0, np.exp(v / 2)).sum()

    law = stats.norm(0, depth)
    area = integrate.quad(lambda v: law.pdf(v) / (1 + np.exp(v) / 400) ** (d / 2), -30, 30)[0]
    prior = {"v": law, "x": stats.norm(0, np.full(d, 20))}
    return log_likelihood, prior, np.log(area) + d * stats.norm.logpdf(0, 0, 20)


def heavy_tails():
    y = np.array([-3.0, 2, 40])
    exact = np.log(special.voigt_profile(y, 0.1, 1)).sum()
    return lambda x: stats.norm.logpdf(y, x, 0.1).sum(), {"x": stats.cauchy(np.zeros(3))}, exact


def banana():
    def log_likelihood(x, y):
        return stats.norm.logpdf(x, 1) + stats.norm.logpdf(y, x * x, 0.05)

    return (
        log_likelihood,
        {"x": stats.uniform(-10, 20), "y": stats.uniform(-10, 110)},
        -np.log(2200),
    )


def ordered():
    """The likelihood is zero on five sixths of the prior."""

    def log_likelihood(x):
        return stats.norm.logpdf(x, 0, 0.2).sum() if x[0] < x[1] < x[2] else -np.inf

    exact = 3 * stats.norm.logpdf(0, 0, np.sqrt(1.04)) - np.log(6)
    return log_likelihood, {"x": stats.norm(np.zeros(3))}, exact


def shares():
    counts, alpha = np.array([30, 0, 5, 100]), np.array([0.5, 0.2, 1, 2])
    exact = stats.dirichlet_multinomial.logpmf(counts, alpha, 135)
    return lambda p: stats.multinomial.logpmf(counts, 135, p), {"p": stats.dirichlet(alpha)}, exact


def vague_rate():
    """Half of this prior's draws underflow to zero."""
    exact = stats.nbinom.logpmf(12, 0.001, 0.001 / 1.001)
    return (
        lambda rate: stats.poisson.logpmf(12, rate),
        {"rate": stats.gamma(0.001, scale=1000)},
        exact,
    )


CASES = {
    "regression 1": regression(1),
    "regression 5": regression(5),
    "regression 20": regression(20),
    "vague and collinear": regression(8, 30, 1000, 0.9999),
    "many rows": regression(3, 5000),
    "two modes": two_modes(3, 0.4, 1),
    "funnel": funnel(2, 1.5),
    "heavy tails": heavy_tails(),
    "banana": banana(),
    "ordered": ordered(),
    "shares": shares(),
    "vague rate": vague_rate(),
}
