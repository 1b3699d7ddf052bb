"""How often the 95% intervals of `robust_summary` hold the truth, where `summary`'s do not.

A test rejects a true null exactly when its interval misses, so this checks the tests' size too.
"""

import numpy as np
import pytest
from scipy.special import expit

from bootmix.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from coverage_harness import assert_covers, simulate
from regression_cases import clustered_data

pytestmark = pytest.mark.slow


def unequal_variances(rng):
    X = rng.normal(size=(100, 1))
    return LinearRegression(), X, X[:, 0] * (1 + rng.normal(size=100)), None, {}


def twelve_clusters(rng):
    return LinearRegression(), *clustered_data(rng, [20] * 12), {}


def fixed_effects(rng):
    """Each cluster has a slope of its own, which the fixed effects do not absorb."""
    groups, x = np.arange(12).repeat(20), rng.normal(size=240)
    level, slope = rng.normal(size=(2, 12))[:, groups]
    y = level + (1 + slope) * x + rng.normal(size=240)
    return LinearRegression(), np.c_[x, np.eye(12)[groups, 1:]], y, groups, {}


def clustered_classes(rng):
    """Half of a cluster's rows share one uniform draw, which leaves each row's chance as it is."""
    groups = np.arange(40).repeat(10)
    x = rng.normal(size=40)[groups]
    draws = np.where(np.arange(400) % 2, rng.random(40)[groups], rng.random(400))
    return LogisticRegression(C=np.inf), x[:, None], draws < expit(x), groups, {}


def counts(rng, frailty=1, groups=None):
    x, exposure = 0.5 * rng.normal(size=300), rng.uniform(1, 5, 300)
    x = x if groups is None else x[groups]
    y = rng.poisson(exposure * frailty * np.exp(x))
    return PoissonRegressor(alpha=0), x[:, None], y, groups, {"offset": np.log(exposure)}


def overdispersed_counts(rng):
    return counts(rng, rng.gamma(2, 0.5, 300))


def clustered_counts(rng):
    groups = np.arange(50).repeat(6)
    return counts(rng, rng.gamma(4, 0.25, 50)[groups], groups)


def trial_of(design, robust=True, cov_type=None):
    def trial(rng):
        model, X, y, groups, extra = design(rng)
        model.fit(X, y, **extra)
        table = model.robust_summary(X, y, groups, cov_type, **extra) if robust else model.summary()
        return (table.columns["95% low"][1], table.columns["95% high"][1]), 1

    return trial


DESIGNS = [
    unequal_variances,
    twelve_clusters,
    fixed_effects,
    clustered_classes,
    overdispersed_counts,
    clustered_counts,
]


@pytest.mark.parametrize("design", DESIGNS)
def test_the_default_covers(design):
    least = 0.93 if design is clustered_counts else 0.945  # skewed scores need more clusters
    assert_covers(trial_of(design), least=least, most=0.96)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_classical_interval_does_not(design):
    assert simulate(trial_of(design, robust=False), 200)[0].mean() < 0.88


def test_the_classical_interval_covers_for_poisson_counts():
    assert_covers(trial_of(counts, robust=False), most=0.95)
