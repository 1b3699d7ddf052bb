"""How often the restricted wild cluster bootstrap's 95% intervals hold the truth."""

import numpy as np
import pytest

from bootmix.linear_model import bootstrap_regression
from coverage_harness import simulate
from regression_cases import clustered_data

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("fixed_effects", [False, True])
@pytest.mark.parametrize("count", [6, 12, 30])
def test_clusters_of_like_size(count, fixed_effects):
    """Over 2,000 data sets, 0.93 and 0.97 are each four standard errors from 0.95."""

    def trial(rng):
        X, y, groups = clustered_data(rng, rng.integers(8, 13, count))
        if fixed_effects:  # the slope varies between clusters, which they cannot absorb
            y += rng.normal(size=count)[groups] * X[:, 1]
            X = np.c_[X[:, 1], np.eye(count)[groups, 1:]]
        result = bootstrap_regression(X, y, method="wild", groups=groups, n_resamples=399, rng=rng)
        return np.array(result.confidence_interval())[:, : 2 - fixed_effects], 1

    covered, warned = simulate(trial, 2000)
    rates = covered.mean(axis=0)
    print(rates, warned.mean())
    assert ((rates >= 0.93) & (rates <= 0.97)).all(), rates
    assert fixed_effects or warned.mean() < 0.02  # the fixed effects themselves have no test
