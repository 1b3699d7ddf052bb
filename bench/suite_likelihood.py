"""`maximum_likelihood` and `laplace_approximation` against statsmodels, recording included."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from harness import Case, Peer, size, with_peers
from scipy import stats

from bootmix.inference import laplace_approximation, maximum_likelihood


def by_scipy(beta, X, y):
    return stats.poisson.logpmf(y, np.exp(X @ beta))


def by_numpy(beta, X, y):
    eta = X @ beta
    return y * eta - np.exp(eta)


def counts(n, d):
    """A design with an intercept, and counts whose log mean varies by about a half."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(size(n)), rng.normal(size=(size(n), d - 1))]
    return X, rng.poisson(np.exp(X @ rng.normal(0, 0.5 / np.sqrt(d), d)))


def poisson(name, terms, n, d, target=None):
    X, y = counts(n, d)
    ours = partial(maximum_likelihood, terms, np.zeros(d), args=(X, y))

    def theirs():
        fit = sm.GLM(y, X, family=sm.families.Poisson()).fit()
        return fit.params, fit.bse

    if with_peers():
        fit, (estimate, error) = ours(), theirs()
        assert np.allclose(fit.estimate, estimate, rtol=0, atol=1e-4 * error.min())
        assert np.allclose(fit.standard_error, error, rtol=1e-4, atol=0)
    return Case(name, ours, [Peer("statsmodels' GLM", theirs, target)], X.nbytes)


def profile(name):
    fit = maximum_likelihood(by_numpy, np.zeros(300), args=counts(10_000, 300))
    return Case(name, partial(fit.confidence_interval, method="profile", parameters=1))


def laplace(name):
    def log_posterior(X, y, beta):
        return by_numpy(beta, X, y).sum() + stats.norm.logpdf(beta).sum()

    start, data = {"beta": np.zeros(300)}, counts(10_000, 300)
    return Case(name, partial(laplace_approximation, log_posterior, start, args=data))


def cases():
    for spelling, terms in [("scipy.stats", by_scipy), ("NumPy", by_numpy)]:
        case = partial(poisson, terms=terms, n=10_000, d=10, target=1)
        yield f"Poisson regression in {spelling}, 10,000 x 10", case
    yield "Poisson regression, 10,000 x 300", partial(poisson, terms=by_numpy, n=10_000, d=300)
    yield "a profile interval for one of those 300", profile
    yield "Laplace's approximation, 10,000 x 300", laplace
