"""The evidence lies within one and two of its stated errors as often as those claim."""

import warnings

import numpy as np
import pytest
from scipy import stats

from bootmix.mcmc import sequential_monte_carlo
from bootmix.mcmc._smc import pooling
from evidence_cases import CASES

pytestmark = pytest.mark.slow
N_TRIALS = 200


def assert_honest(log_likelihood, prior, exact):
    with warnings.catch_warnings(record=True, action="always") as caught:
        traces = (sequential_monte_carlo(log_likelihood, prior, rng=k) for k in range(N_TRIALS))
        scores = np.array(
            [abs(one.log_evidence - exact) / one.log_evidence_error for one in traces]
        )
    assert len(caught) < 0.03 * N_TRIALS
    for errors in 1, 2:
        claimed = 2 * stats.norm.cdf(errors) - 1
        assert (scores < errors).sum() >= stats.binom.ppf(1e-4, N_TRIALS, claimed)
    assert np.mean(scores < 1) < 0.9


@pytest.mark.parametrize("name", CASES)
def test_the_error_covers(name):
    assert_honest(*CASES[name])


@pytest.mark.parametrize("name", ["regression 5", "regression 20", "heavy tails"])
def test_the_error_of_tempering_alone_covers(name, monkeypatch):
    monkeypatch.setattr(pooling, "LEAST_OVERLAP", np.inf)
    assert_honest(*CASES[name])
