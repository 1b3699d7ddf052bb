"""Sample subsets: a Gibbs step for each predictor in turn, then Metropolis swaps."""

import numpy as np
from scipy.special import expit

from reference.streams import Stream
from reference.subsets.enumeration import fit_subset


def without(members, j):
    """The last member takes the place of j. The order decides which one a swap picks."""
    return [members[-1] if member == j else member for member in members[:-1]]


def run_sweeps(gram, members, n_sweeps, n_warmup, seed, chain, **score_terms):
    """One chain's subsets and scores, and its sums of moments, inclusions and variance."""

    def score(members):
        return fit_subset(gram, members, **score_terms)[0]

    p, subsets, scores = len(gram) - 1, [], []
    moments, inclusions, variance = np.zeros_like(gram), np.zeros(p), 0
    for sweep in range(n_sweeps):
        stream, kept = Stream(seed, chain, sweep), sweep >= n_warmup
        if sweep % 32 == 0:
            members = sorted(members)
        for j in range(1, p + 1):
            flipped = without(members, j) if j in members else [*members, j]
            chance = expit(score(flipped) - score(members))
            inclusions[j - 1] += kept * (1 - chance if j in members else chance)
            if stream.uniform() < chance:
                members = flipped
        for _ in range(p + 1 if members else 0):
            leaving, joining = members[stream.below(len(members))], 1 + stream.below(p)
            if joining not in members:
                swapped = [*without(members, leaving), joining]
                gain = score(swapped) - score(members)
                if gain > -37 and np.log(stream.uniform()) < gain:  # no uniform is below exp(-37)
                    members = swapped
        log_posterior, second_moments, noise = fit_subset(gram, members, **score_terms)
        subsets.append(np.isin(np.arange(1, p + 1), members))
        scores.append(log_posterior)
        moments, variance = moments + kept * second_moments, variance + kept * noise
    return np.array(subsets), np.array(scores), moments, inclusions, variance
