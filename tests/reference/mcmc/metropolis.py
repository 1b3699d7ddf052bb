"""Metropolis-Hastings."""

import numpy as np

from reference.streams import Stream


def accepts(stream, log_ratio):
    return log_ratio >= 0 or np.log(stream.uniform()) < log_ratio


def metropolis(log_density, x, covariance, n_steps, seed, chain):
    for step in range(n_steps):
        stream = Stream(seed, chain, step)
        proposed = x + np.linalg.cholesky(covariance) @ [stream.normal() for _ in x]
        if accepts(stream, log_density(proposed) - log_density(x)):
            x = proposed
        yield x
