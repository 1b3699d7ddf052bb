"""EM for a Gaussian mixture, with weights and missing cells."""

import numpy as np
from scipy.special import logsumexp


def full_matrices(covariances, kind, k, d):
    if kind in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return np.reshape(covariances, (k, -1, 1)) * np.eye(d)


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


def m_step(responsibilities, completed, spread, kind, reg_covar):
    counts = responsibilities.sum(axis=0)
    means = np.einsum("nk,nkd->kd", responsibilities, completed) / counts[:, None]
    gaps = completed - means
    scatter = np.einsum(
        "nk,nkij->kij", responsibilities, gaps[..., None] * gaps[:, :, None] + spread
    )
    ridge = reg_covar * np.eye(means.shape[1])
    full = scatter / counts[:, None, None] + ridge
    covariances = {
        "full": full,
        "tied": scatter.sum(axis=0) / counts.sum() + ridge,
        "diag": np.einsum("kii->ki", full),
        "spherical": np.einsum("kii->ki", full).mean(axis=1),
    }
    return counts / counts.sum(), means, covariances[kind]


def em(X, sample_weight, weights, means, covariances, kind, n_iter, reg_covar=1e-6):
    lower_bounds = []
    for _ in range(n_iter):
        matrices = full_matrices(covariances, kind, *means.shape)
        log_density, responsibilities, *moments = e_step(X, weights, means, matrices)
        lower_bounds.append(np.average(log_density, weights=sample_weight))
        responsibilities *= sample_weight[:, None]
        weights, means, covariances = m_step(responsibilities, *moments, kind, reg_covar)
    return weights, means, covariances, lower_bounds
