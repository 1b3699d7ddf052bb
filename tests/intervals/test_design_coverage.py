"""How often the intervals under a survey's design, and for counted rows, hold the truth."""

import numpy as np
import pytest

from bootmix.stats import Clustered, Counted, bootstrap
from coverage_harness import assert_covers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("per_stratum", [2, 5])
def test_a_survey(per_stratum):
    cluster = np.arange(80).repeat(5)
    stratum = cluster // per_stratum
    scheme, effect = Clustered(cluster % per_stratum, strata=stratum), np.sin(stratum)
    w = 1.0 + stratum % 3

    def trial(rng):
        y = effect + rng.normal(size=80)[cluster] + rng.normal(size=400)
        options = {"paired": True, "scheme": scheme, "n_resamples": 999, "rng": rng}
        result = bootstrap((y, w), lambda y, w: np.average(y, weights=w), **options)
        return result.confidence_interval, np.average(effect, weights=w)

    assert_covers(trial, least=0.94, most=0.95)


def test_counted_rows():
    values, shares = np.array([0, 1, 2, 5, 20]), np.array([0.5, 0.25, 0.15, 0.07, 0.03])

    def trial(rng):
        scheme = Counted(rng.multinomial(400, shares))
        result = bootstrap((values,), np.mean, scheme=scheme, n_resamples=999, rng=rng)
        return result.confidence_interval, values @ shares

    assert_covers(trial, least=0.95, most=0.95)
