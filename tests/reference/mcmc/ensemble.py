"""The ensemble sampler and its moves. A move returns a proposal and its log Hastings factor."""

from typing import NamedTuple

import numpy as np

from reference.streams import Stream


def stretch(stream, x, partners, a):
    partner = partners[stream.below(len(partners))]
    z = (1 + (a - 1) * stream.uniform()) ** 2 / a
    return partner + z * (x - partner), (len(x) - 1) * np.log(z)


def differential_evolution(stream, x, partners, gamma0, sigma):
    left = list(partners)
    one, two = (left.pop(stream.below(len(left))) for _ in range(2))
    return x + gamma0 * (1 + sigma * stream.normal()) * (one - two), 0


class Move(NamedTuple):
    propose: object  # from (stream, x, partners)
    weight: float = 1
    nsplits: int = 2
    randomize_split: bool = True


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
            partners = walkers[np.concatenate(sets[:turn] + sets[turn + 1 :])]
            proposals = [move.propose(stream, walkers[i], partners) for i in moving]
            for i, (proposal, log_factor) in zip(moving, proposals, strict=True):
                log_ratio = log_factor + log_density(proposal) - log_density(walkers[i])
                if log_ratio >= 0 or np.log(stream.uniform()) < log_ratio:
                    walkers[i], accepted[i] = proposal, True
        yield walkers.copy(), accepted
