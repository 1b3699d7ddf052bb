"""EM for a Gaussian mixture. Without a `kind`, covariances are full, of shape (k, d, d)."""

import numpy as np
from scipy.special import logsumexp

from reference.mixture import incomplete


def full_matrices(covariances, kind, k, d):
    if kind in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return np.reshape(covariances, (k, -1, 1)) * np.eye(d)


def prepare_e_step(weights, covariances):
    """The log of each component's weight times its density at its mean."""
    return np.log(weights) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2


def predict(X, weights, means, covariances):
    """Each row's label, log density and responsibilities."""
    gaps = X - means[:, None]  # (component, row, column)
    squares = np.sum(gaps * np.linalg.solve(covariances, gaps.mT).mT, axis=2)
    joint = prepare_e_step(weights, covariances) - squares.T / 2
    log_density = logsumexp(joint, axis=1)
    return joint.argmax(axis=1), log_density, np.exp(joint - log_density[:, None])


def block_moments(X, sample_weight, weights, means, covariances, centres):
    """The log-likelihood, and each component's count and moments about its centre."""
    _, log_density, responsibilities = predict(X, weights, means, covariances)
    weighted, gaps = responsibilities * sample_weight[:, None], X[:, None] - centres
    first = np.einsum("nk,nkd->kd", weighted, gaps)
    second = add_scatters(X, weighted.T, centres)
    return sample_weight @ log_density, weighted.sum(axis=0), first, second


def add_scatters(X, shares, centres):
    """Each component's scatter about its centre, from `shares` as (component, row)."""
    gaps = X - centres[:, None]
    return (shares[:, :, None] * gaps).mT @ gaps


def m_step(counts, first, second, centres, kind, reg_covar):
    """The weights, means and covariances that maximise the likelihood of these moments."""
    moves = first / counts[:, None]
    scatter = second - first[:, :, None] * moves[:, None]
    ridge = reg_covar * np.eye(centres.shape[1])
    full = scatter / counts[:, None, None] + ridge
    covariances = {
        "full": full,
        "tied": scatter.sum(axis=0) / counts.sum() + ridge,
        "diag": np.einsum("kii->ki", full),
        "spherical": np.einsum("kii->ki", full).mean(axis=1),
    }
    return counts / counts.sum(), centres + moves, covariances[kind]


def run_em(X, sample_weight, weights, means, covariances, kind, n_iter, reg_covar, tol=0):
    """The last parameters, and the mean log-likelihood before each M-step."""
    e_step = incomplete.block_moments if np.isnan(X).any() else block_moments
    lower_bounds = [-np.inf]
    for _ in range(n_iter):
        matrices = full_matrices(covariances, kind, *means.shape)
        log_likelihood, *moments = e_step(X, sample_weight, weights, means, matrices, means)
        lower_bounds.append(log_likelihood / sample_weight.sum())
        weights, means, covariances = m_step(*moments, means, kind, reg_covar)
        if abs(lower_bounds[-1] - lower_bounds[-2]) < tol:
            break
    return weights, means, covariances, lower_bounds[1:]
