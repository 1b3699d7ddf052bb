"""The steps of sequential Monte Carlo. A mixture is a list of (weight, mean, whitening)."""

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from reference.core.probe import gamma
from reference.streams import Stream


def log_terms(mixture, dof, x):
    return [
        np.log(weight) + stats.multivariate_t.logpdf(x, mean, np.linalg.inv(W.T @ W), dof)
        for weight, mean, W in mixture
    ]


def propose(x, mixture, dof, step_size, seed, particle, sweep):
    """The proposal, log q at x and there, and the rise in the log target that would accept it.

    A t is a Gaussian of random size. A local step draws the component and the size given x, and
    then takes a step of the autoregression that keeps that Gaussian.
    """
    stream = Stream(seed, particle, sweep)
    chances = softmax(log_terms(mixture, dof, x)) if step_size else [one[0] for one in mixture]
    _, mean, W = mixture[np.cumsum(chances).searchsorted(stream.uniform())]
    if step_size:
        step = step_size * min(1, 2 * stream.uniform()) ** 2
        size = (dof + np.sum((W @ (x - mean)) ** 2)) / (2 * gamma(stream, (dof + len(x)) / 2))
    else:
        step, size = 1, dof / (2 * gamma(stream, dof / 2))
    noise = np.linalg.solve(W, [stream.normal() for _ in x])
    y = mean + np.sqrt(1 - step**2) * (x - mean) + step * np.sqrt(size) * noise
    before, after = (logsumexp(log_terms(mixture, dof, point)) for point in (x, y))
    return y, (before, after), after - before + np.log(stream.uniform())


def accept(log_priors, log_likelihoods, new_priors, new_likelihoods, thresholds, power, floor):
    """Which particles move, and which proposals are faults of the likelihood."""
    is_inside, is_sound = np.isfinite(new_priors), new_likelihoods < np.inf
    with np.errstate(invalid="ignore"):
        rises = new_priors - log_priors + power * (new_likelihoods - log_likelihoods)
    return is_inside & is_sound & (rises > thresholds), is_inside & ~is_sound & (
        new_priors >= floor
    )


def next_rise(log_likelihoods, most, share):
    def excess(log_rise):
        weights = softmax(np.exp(log_rise) * log_likelihoods)
        return 1 / (weights @ weights) - share * len(weights)

    return most if excess(np.log(most)) >= 0 else np.exp(brentq(excess, -720, np.log(most)))


def greatest_correlation(before, after):
    found = [0]
    for a, b in zip(before.T, after.T, strict=True):
        low, centre, high = np.sort(b[np.arange(33) * len(b) // 33])[[8, 16, 24]]
        if high > low:
            pair = np.clip((np.array([a, b]) - centre) / (high - low), -2, 2)
            found += [np.corrcoef(pair)[0, 1]] if np.ptp(pair, axis=1).all() else []
    return max(found)
