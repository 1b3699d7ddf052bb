"""The E-step for rows that may have missing cells. Covariances are full, of shape (k, d, d)."""

import numpy as np
from scipy.special import logsumexp


def e_step(X, weights, means, covariances):
    """Log densities, responsibilities, and each row's mean and covariance under each component."""
    (n, d), k, means, covariances = X.shape, len(weights), np.array(means), np.array(covariances)
    joint = np.tile(np.log(weights), (n, 1))
    completed, spread = np.repeat(X[:, None], k, axis=1), np.zeros((n, k, d, d))
    for lost in np.unique(np.isnan(X), axis=0):
        rows, seen = np.flatnonzero((np.isnan(X) == lost).all(axis=1)), ~lost
        known, cross = covariances[:, seen][:, :, seen], covariances[:, seen][:, :, lost]
        gaps = X[rows][:, seen] - means[:, None, seen]  # (component, row, column)
        squares = np.sum(gaps * np.linalg.solve(known, gaps.mT).mT, axis=2)
        joint[rows] -= (squares.T + np.linalg.slogdet(2 * np.pi * known)[1]) / 2
        slopes = np.linalg.solve(known, cross)
        completed[np.ix_(rows, range(k), lost)] = (gaps @ slopes).swapaxes(0, 1) + means[:, lost]
        residual = covariances[:, lost][:, :, lost] - cross.mT @ slopes
        spread[np.ix_(rows, range(k), lost, lost)] = residual
    log_density = logsumexp(joint, axis=1)
    return log_density, np.exp(joint - log_density[:, None]), completed, spread


def block_moments(X, sample_weight, weights, means, covariances, centres):
    """The log-likelihood, and each component's expected count and moments about its centre."""
    log_density, responsibilities, completed, spread = e_step(X, weights, means, covariances)
    weighted, gaps = responsibilities * sample_weight[:, None], completed - centres
    first = np.einsum("nk,nkd->kd", weighted, gaps)
    second = np.einsum("nk,nkij->kij", weighted, gaps[..., None] * gaps[:, :, None] + spread)
    return sample_weight @ log_density, weighted.sum(axis=0), first, second


def predict(X, weights, means, covariances):
    """Log densities, the rows with each NaN replaced by its expectation, and responsibilities."""
    log_density, responsibilities, completed, _ = e_step(X, weights, means, covariances)
    return log_density, np.einsum("nk,nkd->nd", responsibilities, completed), responsibilities
