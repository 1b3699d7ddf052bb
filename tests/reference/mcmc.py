"""The samplers, one chain at a time. Those given a `seed` draw the kernels' own random numbers."""

import numpy as np
from scipy import stats
from scipy.special import log_expit, softmax

from reference.streams import Stream


def accepts(stream, log_ratio):
    return log_ratio >= 0 or np.log(stream.uniform()) < log_ratio


def metropolis(log_density, x, covariance, n_steps, seed, chain):
    for step in range(n_steps):
        stream = Stream(seed, chain, step)
        proposed = x + np.linalg.cholesky(covariance) @ [stream.normal() for _ in x]
        if accepts(stream, log_density(proposed) - log_density(x)):
            x = proposed
        yield x


def ensemble(log_density, walkers, a, n_steps, seed):
    """The stretch move, with the walkers shuffled into two sets at each step."""
    walkers, (n, d) = walkers.copy(), walkers.shape
    for step in range(n_steps):
        stream, order = Stream(seed, 0, step), [*range(0, n, 2), *range(1, n, 2)]
        stream.uniform()  # chooses among moves
        for i in range(1, n):
            j = stream.below(i + 1)
            order[i], order[j] = order[j], order[i]
        first, second = order[: (n + 1) // 2], order[(n + 1) // 2 :]
        for moving, resting in [(first, second), (second, first)]:
            moves = [
                (
                    walkers[resting[stream.below(len(resting))]],
                    (1 + (a - 1) * stream.uniform()) ** 2 / a,
                )
                for _ in moving
            ]
            for i, (partner, z) in zip(moving, moves, strict=True):
                proposed = partner + z * (walkers[i] - partner)
                gain = log_density(proposed) - log_density(walkers[i])
                if accepts(stream, (d - 1) * np.log(z) + gain):
                    walkers[i] = proposed
        yield walkers.copy()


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
