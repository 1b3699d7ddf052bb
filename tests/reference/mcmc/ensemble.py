"""The ensemble sampler and its moves. A move returns a proposal and its log Hastings factor."""

from typing import NamedTuple

import numpy as np
from scipy.stats import gaussian_kde

from reference.streams import Stream


def stretch(stream, x, partners, a):
    partner = partners[stream.below(len(partners))]
    z = (1 + (a - 1) * stream.uniform()) ** 2 / a
    return partner + z * (x - partner), (len(x) - 1) * np.log(z)


def differential_evolution(stream, x, partners, gamma0, sigma):
    left = list(partners)
    one, two = (left.pop(stream.below(len(left))) for _ in range(2))
    return x + gamma0 * (1 + sigma * stream.normal()) * (one - two), 0


def snooker(stream, x, partners, gamma):
    left = list(partners)
    anchor, one, two = (left.pop(stream.below(len(left))) for _ in range(3))
    direction = (x - anchor) / np.linalg.norm(x - anchor)
    proposal = x + gamma * (direction @ (one - two)) * direction
    radii = np.linalg.norm([proposal - anchor, x - anchor], axis=1)
    return proposal, (len(x) - 1) * np.log(radii[0] / radii[1])


def walk(stream, x, partners, s):
    """The helpers are the first `s` partners after a shuffle, which the next walker continues."""
    s, z = s or len(partners), []
    for k in range(s):
        if s < len(partners):
            m = k + stream.below(len(partners) - k)
            partners[[k, m]] = partners[[m, k]]
        z.append(stream.normal())
    return x + z @ (partners[:s] - partners[:s].mean(axis=0)) / np.sqrt(s - 1), 0


def kernel_density(stream, x, partners, bw_method):
    estimate, centre = gaussian_kde(partners.T, bw_method), partners[stream.below(len(partners))]
    proposal = centre + np.linalg.cholesky(estimate.covariance) @ [stream.normal() for _ in x]
    return proposal, (estimate.logpdf(x) - estimate.logpdf(proposal)).item()


def gaussian(stream, x, partners, cov, mode, scale, step):
    if mode == "vector":
        return x + scale * np.linalg.cholesky(cov) @ [stream.normal() for _ in x], 0
    j = stream.below(len(x)) if mode == "random" else step % len(x)
    return x + scale * np.sqrt(cov[j, j]) * stream.normal() * (np.arange(len(x)) == j), 0


class Move(NamedTuple):
    propose: object  # from (stream, x, partners)
    weight: float = 1
    nsplits: int = 2
    randomize_split: bool = True
    factor: float = 1  # of a Gaussian move, which has one set


def deal(stream, n, move):
    """Walker i goes to set i mod `nsplits`; or else sets of those sizes are dealt at random."""
    sets = [np.arange(first, n, move.nsplits) for first in range(move.nsplits)]
    order = np.concatenate(sets)
    if move.randomize_split:
        for i in range(1, n):
            j = stream.below(i + 1)
            order[i], order[j] = order[j], order[i]
    return np.split(order, np.cumsum([len(members) for members in sets])[:-1])


def move_walkers(log_density, walkers, moves, n_steps, seed):
    """The walkers after each step, and which of them moved in it."""
    walkers, weights = walkers.copy(), np.cumsum([move.weight for move in moves])
    for step in range(n_steps):
        stream, accepted = Stream(seed, 0, step), np.zeros(len(walkers), bool)
        move = moves[np.searchsorted(weights / weights[-1], stream.uniform())]
        sets = deal(stream, len(walkers), move)
        for turn, moving in enumerate(sets):
            if move.nsplits == 1:
                scale = move.factor ** (2 * stream.uniform() - 1) if move.factor > 1 else 1
                partners, shared = None, {"scale": scale, "step": step}
            else:
                partners, shared = walkers[np.concatenate(sets[:turn] + sets[turn + 1 :])], {}
            proposals = [move.propose(stream, walkers[i], partners, **shared) for i in moving]
            for i, (proposal, log_factor) in zip(moving, proposals, strict=True):
                log_ratio = log_factor + log_density(proposal) - log_density(walkers[i])
                if log_ratio >= 0 or np.log(stream.uniform()) < log_ratio:
                    walkers[i], accepted[i] = proposal, True
        yield walkers.copy(), accepted
