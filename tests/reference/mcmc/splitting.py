"""A mixture of Gaussians for weighted points, grown by splitting its components.

The kernel also merges a point's copies, and drops points that have next to no weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax


class Cloud(NamedTuple):
    x: np.ndarray
    weights: np.ndarray
    squares: np.ndarray


class Gaussian(NamedTuple):
    mass: float
    mean: np.ndarray
    whitening: np.ndarray
    optimism: float

    def whiten(self, x):
        return (x - self.mean) @ self.whitening.T


def sparse_whitening(covariance, n):
    """Regress each coordinate on the whitened ones before it, and shrink the weak slopes."""
    lower = np.linalg.cholesky(covariance)
    inverse, rows, worths = np.linalg.inv(lower), [], []
    for i, row in enumerate(lower):
        shrinkage = np.minimum(1, 2 * row[i] ** 2 / (n - i - 1) / row[:i] ** 2)
        left = np.r_[shrinkage * row[:i], row[i]]
        worths.append(min(i, np.sum(1 + shrinkage[shrinkage < 1])))
        rows.append(left @ inverse[: i + 1] / np.sqrt(left @ left * n / (n - 1 - worths[-1])))
    return np.array(rows), sum(worths)


def estimate(cloud, shares):
    weights, d = cloud.weights * shares, cloud.x.shape[1]
    if not weights.any() or (n := weights.sum() ** 2 / (cloud.squares @ shares)) < 5:
        return None
    covariance = np.atleast_2d(np.cov(cloud.x.T, aweights=weights, ddof=0))
    if n >= 1.5 * d + 4:
        whitening, worth = sparse_whitening(covariance, n)
    else:
        whitening, worth = np.diag((covariance.diagonal() * n / (n - 1)) ** -0.5), 0
    optimism = weights.sum() * (2 * d + 1 + worth) / (n - 3)
    return Gaussian(weights.sum(), weights @ cloud.x / weights.sum(), whitening, optimism)


def maximise(cloud, shares):
    return [one for own in shares if (one := estimate(cloud, own))]


def expect(cloud, mixture):
    logs = [
        np.log(one.mass * one.whitening.diagonal().prod()) - (one.whiten(cloud.x) ** 2).sum(1) / 2
        for one in mixture
    ]
    charge = 1.5 * sum(one.optimism for one in mixture)
    return cloud.weights @ logsumexp(logs, axis=0) - charge, softmax(logs, axis=0)


def cuts(cloud, parent):
    """Between two humps of a coordinate, between the core and the tails, and across the skew."""
    gaps, d = cloud.x - parent.mean, len(parent.mean)
    second, third, fourth = (cloud.weights @ gaps**power / parent.mass for power in (2, 3, 4))
    j = np.argmin(fourth / second**2 - third**2 / second**3)
    z = parent.whiten(cloud.x)
    distances = (z**2).sum(axis=1)
    skew = cloud.weights * distances @ z
    return gaps[:, j] < third[j] / second[j] / 2, distances < d + np.sqrt(2 * d), z @ skew < 0


def best_split(whole, shares):
    own = shares > 0.02
    part = Cloud(whole.x[own], (whole.weights * shares)[own], (whole.squares * shares)[own])
    best, chosen = -np.inf, None
    if not (parent := estimate(part, np.ones(own.sum()))):
        return best, chosen
    for cut in cuts(part, parent):
        shares = [cut * 1.0, ~cut * 1.0]
        for _ in range(3):
            if len(pair := maximise(part, shares)) < 2:
                break
            score, shares = expect(part, pair)
            if score > best:
                best, chosen = score, pair
    return best - expect(part, [parent])[0] - 0.02 * parent.mass, chosen


def fit_mixtures(points, log_weights, most, n_forced):
    """For one part of the points, as a list of (weight, mean, whitening)."""
    weights = softmax(log_weights)
    weights /= weights @ weights
    cloud = Cloud(points, weights, weights**2)
    chosen = mixture = [estimate(cloud, np.ones(len(points)))]
    best, shares = expect(cloud, mixture)
    for turn in range(8):
        mixture = list(mixture)
        for k, own in enumerate(shares):
            gain, pair = best_split(cloud, own)
            if len(mixture) < most and gain > (-np.inf if turn < n_forced else 0):
                mixture[k] = pair[0]
                mixture.append(pair[1])
        if len(mixture) == len(shares):
            break
        score, shares = expect(cloud, mixture)
        for _ in range(6):
            mixture = maximise(cloud, shares)
            score, shares = expect(cloud, mixture)
        if score > best:
            best, chosen = score, mixture
        elif turn > n_forced:
            break
    mass = sum(one.mass for one in chosen)
    return [(one.mass / mass, one.mean, one.whitening) for one in chosen]
