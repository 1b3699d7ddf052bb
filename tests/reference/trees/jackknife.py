"""The variance of a bagged prediction (Wager, Hastie and Efron 2014)."""

import numpy as np


def jackknife_variance(counts, predictions):
    """From (member, training row) and (member, test row), for very many bootstrap samples.

    It is the mean of the infinitesimal jackknife and the jackknife-after-bootstrap, each less its
    Monte Carlo bias, plus the Monte Carlo variance of the ensemble.
    """
    (size, n), gaps = counts.shape, predictions - predictions.mean(axis=0)
    monte_carlo = predictions.var(axis=0) / size
    infinitesimal = np.square(counts.T @ gaps / size).sum(axis=0) - (n - 1) * monte_carlo
    without_row = np.array([gaps[column == 0].mean(axis=0) for column in counts.T])
    odds = (1 - 1 / n) ** -n - 1
    after_bootstrap = (n - 1) * (np.square(without_row).mean(axis=0) - odds * monte_carlo)
    return (infinitesimal + after_bootstrap) / 2 + monte_carlo
