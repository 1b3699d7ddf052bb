"""The samplers, one chain at a time, and the diagnostics, one quantity at a time.

Samplers given a `seed` draw the kernels' own random numbers.
"""

import numpy as np
from scipy import fft, stats
from scipy.special import log_expit, ndtri, softmax

from reference.streams import Stream


def finite_chain(P, state, n_steps, seed):
    for step in range(1, n_steps + 1):
        yield state
        state = np.searchsorted(P[state].cumsum(), Stream(seed, 0, step).uniform(), "right")


def gaussian(precision, linear, rng):
    covariance = np.linalg.inv(precision)
    return rng.multivariate_normal(covariance @ linear, covariance)


def linear_gibbs(X, y, prior_mean, prior_precision, shape, scale, rng):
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


def polya_gamma(tilt, size, rng, terms=400):
    """Its definition as a sum of exponentials, with the far terms replaced by their mean."""
    rates = 2 * np.pi**2 * (np.arange(terms) + 0.5) ** 2 + tilt**2 / 2
    mean = np.tanh(tilt / 2) / (2 * tilt) if tilt else 0.25
    return (rng.exponential(size=(size, terms)) - 1) @ (1 / rates) + mean


def mixture_gibbs(X, weights, means, covariances, prior, rng):
    """`prior` is the Dirichlet concentration, a mean's mean and covariance, dof and scale."""
    concentration, centre, spread, dof, scale = prior
    means, covariances, k = means.copy(), covariances.copy(), len(weights)
    while True:
        logs = [stats.multivariate_normal.logpdf(X, means[c], covariances[c]) for c in range(k)]
        shares = softmax(np.transpose(logs) + np.log(weights), axis=1)
        labels = (shares.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
        weights = rng.dirichlet(concentration + np.bincount(labels, minlength=k))
        for c in range(k):
            rows, own, vague = X[labels == c], np.linalg.inv(covariances[c]), np.linalg.inv(spread)
            means[c] = gaussian(vague + len(rows) * own, vague @ centre + own @ rows.sum(0), rng)
            scatter = (rows - means[c]).T @ (rows - means[c])
            covariances[c] = stats.invwishart.rvs(dof + len(rows), scale + scatter, 1, rng)
        yield np.r_[weights, means.ravel(), covariances.ravel()]


def autocovariance(chains):
    n = chains.shape[-1]
    spectrum = fft.rfft(chains - chains.mean(axis=-1, keepdims=True), 2 * n)
    return fft.irfft(spectrum.real**2 + spectrum.imag**2, 2 * n)[..., :n] / n


def plain_rhat(chains):
    n = chains.shape[1]
    between, within = chains.mean(axis=1).var(ddof=1), chains.var(axis=1, ddof=1).mean()
    return np.sqrt(between / within + (n - 1) / n)


def split(chains):
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, -half:]])


def normal_scores(x):
    return ndtri((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))


def effective_size(chains):
    """Geyer's rule: add the autocorrelations in pairs while those are positive, never rising."""
    if not np.ptp(chains):
        return chains.size
    n = chains.shape[1]
    covariances = autocovariance(chains).mean(axis=0)
    within = covariances[0] * n / (n - 1)
    rho = 1 - (within - covariances) / (covariances[0] + chains.mean(axis=1).var(ddof=1))
    rho[0] = 1
    pairs = rho[: 2 * max(1, (n - 1) // 2)].reshape(-1, 2).sum(axis=1)
    last = np.append(np.flatnonzero(pairs <= 0), len(pairs) - 1)[0]
    tail = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + tail
    return chains.size / max(time, 1 / np.log10(chains.size))


@np.errstate(all="ignore")
def diagnose(x):
    """The columns of `Trace.summary()`, for the (chain, draw) draws of one quantity."""
    halves = split(x)
    folded = np.abs(halves - np.median(halves))
    return {
        "mean": x.mean(),
        "sd": x.std(ddof=1),
        "95% low": np.quantile(x, 0.025),
        "95% high": np.quantile(x, 0.975),
        "mcse": x.std(ddof=1) / np.sqrt(effective_size(halves)),
        "bulk ess": effective_size(normal_scores(halves)),
        "tail ess": min(effective_size(1.0 * (halves <= q)) for q in np.quantile(x, [0.05, 0.95])),
        "rhat": np.fmax(plain_rhat(normal_scores(halves)), plain_rhat(normal_scores(folded))),
    }
