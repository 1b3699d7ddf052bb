"""Gibbs sampling of a Gaussian mixture."""

import numpy as np
from scipy import stats
from scipy.special import softmax

from reference.mcmc.regressions import gaussian


def mixture_sweeps(X, weights, means, covariances, prior, rng):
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
