"""The size of p-values, and the coverage of grouped, studentized and simultaneous intervals."""

import numpy as np
import pytest

from bootmix.stats import Clustered, Stratified, bootstrap

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal"])
def test_groups_cover_and_their_tests_have_their_size(method):
    x, labels = np.random.default_rng(0).normal(size=400_000), np.arange(400_000) % 2000
    result = bootstrap((x,), np.mean, by=labels, method=method, n_resamples=1999, rng=0)
    low, high = result.confidence_interval
    margin = 3.5 * np.sqrt(0.05 * 0.95 / 2000)
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=margin)
    for alternative in "two-sided", "less", "greater":
        assert np.mean(result.pvalue(0, alternative) < 0.05) == pytest.approx(0.05, abs=margin)


@pytest.mark.parametrize("shared", [0, 2])
@pytest.mark.parametrize(("law", "truth"), [("standard_normal", 0), ("standard_exponential", 1)])
def test_simultaneous_intervals_cover_all_the_entries(shared, law, truth):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        x = getattr(rng, law)((300, 10)) + shared * rng.normal(size=(300, 1))
        low, high = bootstrap((x,), np.mean, n_resamples=1999, rng=rng).simultaneous_interval()
        covered.append(all(low < truth) and all(high > truth))
    print(f"{np.mean(covered):.3f}")
    assert np.mean(covered) == pytest.approx(0.95, abs=3.5 * np.sqrt(0.05 * 0.95 / 1000))


@pytest.mark.filterwarnings("ignore:There are too few clusters")
@pytest.mark.parametrize("design", ["skewed", "strata", "clusters"])
def test_the_studentized_interval_covers(design):
    rng, covered, labels = np.random.default_rng(0), [], np.arange(60) // 5
    scheme = {"strata": Stratified(labels), "clusters": Clustered(labels)}.get(design)
    for _ in range(1000):
        x = rng.exponential(size=30) - 1 if design == "skewed" else rng.normal(size=60)
        if scheme:
            x += labels - 5.5 if design == "strata" else rng.normal(size=12)[labels]
        options = {"method": "studentized", "scheme": scheme, "n_resamples": 999, "rng": rng}
        low, high = bootstrap((x,), np.mean, **options).confidence_interval
        covered.append(low < 0 < high)
    assert np.mean(covered) == pytest.approx(0.95, abs=3.5 * np.sqrt(0.05 * 0.95 / 1000))
