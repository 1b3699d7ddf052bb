"""Metropolis-Hastings, and the warm-up that tunes its random walk."""

from itertools import pairwise

import numpy as np

from reference.streams import Stream


def accepts(stream, log_ratio):
    return log_ratio >= 0 or np.log(stream.uniform()) < log_ratio


def metropolis_steps(log_density, x, scales, covariance, steps, seed, chain, tuning=None):
    """Yields the position and the scales after each step of a Gaussian random walk.

    A `tuning` of "by coordinate" moves and tunes each coordinate in turn, and one of "scaling"
    tunes all of the scales together.
    """
    d, root = len(x), np.linalg.cholesky(covariance)
    for age, step in enumerate(steps):
        stream, axis = Stream(seed, chain, step), np.arange(d) == step % d
        if tuning == "by coordinate":
            proposed = x + axis * scales * stream.normal()
        else:
            proposed = x + root @ (scales * [stream.normal() for _ in x])
        log_ratio = log_density(proposed) - log_density(x)
        if accepts(stream, log_ratio):
            x = proposed
        chance = np.exp(min(log_ratio, 0))
        if tuning == "by coordinate":
            scales = scales * np.exp(axis * 3 * (chance - 0.44) / np.sqrt(1 + 0.2 * (age // d)))
        elif tuning == "scaling":
            scales = scales * np.exp((chance - 0.234 - 0.206 / d) / np.sqrt(10 + age))
        yield x, scales


def hastings_steps(log_density, x, draw, log_q, steps, seed, chain):
    """Yields the position after each step of any other proposal."""
    for step in steps:
        proposed = draw(x)
        log_ratio = log_density(proposed) + log_q(x, proposed) - log_density(x) - log_q(proposed, x)
        if accepts(Stream(seed, chain, step), log_ratio):
            x = proposed
        yield x


def warm_up(log_density, starts, n_warmup, seed):
    """The chains' positions and scales at its end, and the covariance that they share."""
    x, (n_chains, d) = starts.copy(), starts.shape
    scales, covariance, n_moves = np.ones_like(x), np.eye(d), 0
    edges = (n_warmup * np.array([0, 0.15, 0.2, 0.25, 0.35, 0.55, 0.9, 1])).astype(int).tolist()
    for start, stop in pairwise(edges):
        steps, tuning = range(start, stop), "scaling" if start else "by coordinate"
        thin, deviations = max(1, len(steps) // (100 * d)), []
        for c in range(n_chains):
            run = metropolis_steps(log_density, x[c], scales[c], covariance, steps, seed, c, tuning)
            path, history = map(np.array, zip(*run, strict=True))
            n_moves += np.diff([x[c], *path], axis=0).any(axis=1).sum()
            x[c], scales[c], kept = path[-1], history[-1], path[thin - 1 :: thin]
            deviations.extend(kept - kept.mean(axis=0))
        if start == 0:
            covariance = np.diag(np.median(scales, axis=0) ** 2) / 2.38**2
        elif stop < n_warmup and n_moves > 2 * n_chains:
            prior = covariance * min(1, np.median(scales) ** 2 * d / 2.38**2)
            within = np.transpose(deviations) @ deviations / len(deviations)
            covariance = (n_moves * within + 2 * d**2 * prior) / (n_moves + 2 * d**2)
        else:
            continue
        scales, n_moves = np.full_like(x, 2.38 / np.sqrt(d)), 0
    return x, scales, covariance
