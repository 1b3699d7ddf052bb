"""Simulate how often an interval holds the truth."""

import warnings

import numpy as np

LIMIT = 3.5  # Monte Carlo standard errors; a sound interval fails one check in 4,000


def simulate(trial, n_trials):
    """For each trial, whether each of its intervals held the truth, and whether it warned.

    `trial(rng)` makes new data, and returns `(low, high), truth`. These may be arrays.
    """
    covered, warned = [], []
    for number in range(n_trials):
        with warnings.catch_warnings(record=True, action="always") as caught:
            (low, high), truth = trial(np.random.default_rng([2026, number]))
        covered.append(np.ravel((low <= truth) & (truth <= high)))
        warned.append(bool(caught))
    return np.array(covered), np.array(warned)


def assert_covers(trial, n_trials=1000, least=0.95, most=0.99, most_warned=0.1):
    """The intervals that come with no warning cover at a rate between `least` and `most`."""
    covered, warned = simulate(trial, n_trials)
    assert warned.mean() <= most_warned, f"{warned.mean():.0%} of the trials warned"
    rates, count = covered[~warned].mean(axis=0), np.sum(~warned)
    assert rates.min() >= least - LIMIT * np.sqrt(least * (1 - least) / count), rates
    assert rates.max() <= most + LIMIT * np.sqrt(most * (1 - most) / count), rates


def assert_covers_or_warns(trial, n_trials=1000, least=0.95):
    """An interval misses with no warning in at most 1 - `least` of the trials."""
    covered, warned = simulate(trial, n_trials)
    rates = (covered | warned[:, None]).mean(axis=0)
    assert rates.min() >= least - LIMIT * np.sqrt(least * (1 - least) / n_trials), rates
