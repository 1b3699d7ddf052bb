"""Gibbs sampling, with Metropolis steps for the blocks that have no conditional."""

import numpy as np

from reference.streams import Stream


def gibbs_sweeps(blocks, log_density, x, n_sweeps, n_warmup, random_scan, seed, chain, reseed=None):
    """Yields the position after each sweep. A block is (indices, conditional or None).

    Compiled conditionals draw from a generator that `reseed(value)` seeds every 64 sweeps.
    """
    x, scales = x.copy(), np.ones(len(x))
    for sweep in range(n_sweeps):
        stream = Stream(seed, chain, sweep)
        if reseed and sweep % 64 == 0:
            reseed(next(stream.words) >> 32)
        for turn in range(len(blocks)):
            indices, conditional = blocks[stream.below(len(blocks)) if random_scan else turn]
            if conditional is not None:
                x[indices] = conditional(x)
                continue
            for j in indices:
                proposed = x.copy()
                proposed[j] += scales[j] * stream.normal()
                log_ratio = log_density(proposed) - log_density(x)
                if sweep < n_warmup:
                    scales[j] *= np.exp(3 * (np.exp(min(log_ratio, 0)) - 0.44) / np.sqrt(1 + sweep))
                if np.log(stream.uniform()) < log_ratio:
                    x = proposed
        yield x.copy()
