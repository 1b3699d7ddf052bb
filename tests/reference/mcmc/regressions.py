"""The samplers for linear and logistic regression, one chain at a time."""

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit


def gaussian(precision, linear, rng):
    covariance = np.linalg.inv(precision)
    return rng.multivariate_normal(covariance @ linear, covariance)


def linear_steps(X, y, prior_mean, prior_precision, shape, scale, rng):
    """Yields the coefficients and the noise variance."""
    variance = y.var()
    while True:
        linear = X.T @ y / variance + prior_precision @ prior_mean
        coef = gaussian(X.T @ X / variance + prior_precision, linear, rng)
        variance = (scale + np.square(y - X @ coef).sum() / 2) / rng.gamma(shape + len(y) / 2)
        yield np.append(coef, variance)


def logistic_log_posterior(coef, X, y, prior_mean, prior_precision):
    """Of each row of `coef`."""
    moved = coef - prior_mean
    prior = -0.5 * np.sum(moved @ prior_precision * moved, axis=-1)
    return log_expit(coef @ X.T * (2 * y - 1)).sum(axis=-1) + prior


def polya_gamma(tilts, rng, terms=400):
    """Its definition as a sum of exponentials, with the far terms replaced by their mean."""
    rates = 2 * np.pi**2 * (np.arange(terms) + 0.5) ** 2 + tilts[:, None] ** 2 / 2
    means = np.divide(
        np.tanh(tilts / 2), 2 * tilts, out=np.full(len(tilts), 0.25), where=tilts != 0
    )
    return ((rng.exponential(size=rates.shape) - 1) / rates).sum(axis=1) + means


def laplace_approximation(X, y, prior_mean, prior_precision):
    """The posterior's mode, by Newton's method, and the inverse of its curvature there."""
    mode = np.zeros(X.shape[1])
    for _ in range(50):
        p = expit(X @ mode)
        covariance = np.linalg.inv(X.T * (p * (1 - p)) @ X + prior_precision)
        mode = mode + covariance @ (X.T @ (y - p) - prior_precision @ (mode - prior_mean))
    return mode, covariance


def logistic_steps(X, y, prior_mean, prior_precision, dof, rng, reflection=0.5):
    """Yields the coefficients, by independence Metropolis with Student's proposal.

    With `dof` of 0, it is the Gibbs sampler of Polson, Scott and Windle (2013) instead, with
    the coefficients over-relaxed by `reflection` (Adler 1981).
    """
    problem = X, y, prior_mean, prior_precision
    coef, covariance = laplace_approximation(*problem)
    while dof == 0:
        precision = X.T * polya_gamma(X @ coef, rng, terms=40) @ X + prior_precision
        mean = np.linalg.solve(precision, X.T @ (y - 0.5) + prior_precision @ prior_mean)
        noise = gaussian(precision, np.zeros_like(mean), rng)
        coef = mean - reflection * (coef - mean) + np.sqrt(1 - reflection**2) * noise
        yield coef
    proposal = stats.multivariate_t(coef, covariance, df=dof)
    while True:
        pair = np.array([coef, proposal.rvs(random_state=rng)])
        here, there = logistic_log_posterior(pair, *problem) - proposal.logpdf(pair)
        if np.log(rng.random()) < there - here:
            coef = pair[1]
        yield coef
