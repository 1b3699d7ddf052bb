"""Judge draws against known answers, in Monte Carlo standard errors."""

import numpy as np
import pytest
from scipy import stats

LIMIT = 4.5  # standard errors; a sound sampler passes a hundred such checks 999 times in 1,000

# For a test that compares runs, which need not be long enough to converge.
short_run = pytest.mark.filterwarnings("ignore:The chains may not have converged")


def batch_error(values):
    """From 32 or more long batches of (chain, draw, ...), so it owes nothing to `mcse`."""
    per_chain = -(-32 // len(values))
    size = values.shape[1] // per_chain
    batches = values[:, : size * per_chain].reshape(-1, size, *values.shape[2:]).mean(axis=1)
    return batches.std(axis=0, ddof=1) / np.sqrt(len(batches))


def assert_mean(values, expected, error_of_expected=0):
    error = np.hypot(batch_error(values), error_of_expected)
    z = (values.mean(axis=(0, 1)) - expected) / error
    assert np.abs(z).max() < LIMIT * 1.15, f"off by {z} standard errors"  # Student's t, 31 dof


def assert_follows(draws, law):
    """`draws` is (chain, draw) or, for walkers that depend on each other, (1, step, walker)."""
    levels = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
    below = draws[..., None] <= law.ppf(levels)
    below = below.mean(axis=2) if draws.ndim == 3 else below
    assert batch_error(below).max() < 0.015, "too few draws to tell"
    assert_mean(below, levels)


def assert_same_moments(draws, others):
    """The means and the second moments about them, of two (chain, draw, parameter) arrays."""
    centre = others.mean(axis=(0, 1))
    for power in (1, 2):
        ours, theirs = (draws - centre) ** power, (others - centre) ** power
        assert_mean(ours, theirs.mean(axis=(0, 1)), batch_error(theirs))


def assert_calibrated(ranks, n_draws):
    """With the truth drawn from the prior, its rank among the draws is uniform (Talts et al. 2018).

    `ranks` is (simulation, quantity).
    """
    for column in np.transpose(ranks):
        counts = np.bincount(column * 5 // (n_draws + 1), minlength=5)
        assert stats.chisquare(counts).pvalue > 1e-4, f"the ranks fall as {counts}"
