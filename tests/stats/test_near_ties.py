"""On decimal data, rounding decides some comparisons. Those resamples must get Python's values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix.stats import bootstrap

pytestmark = pytest.mark.filterwarnings("ignore::scipy.stats.DegenerateDataWarning")


def weighted_median(x, weights):
    order = np.argsort(x, kind="stable")
    running = np.cumsum(weights[order])
    return x[order][np.searchsorted(running, running[-1] / 2)]


def lorenz_share(x, tenths):
    running = np.cumsum(np.sort(tenths - 0.3))
    return np.mean(running <= 0.5 * running[-1])


STATISTICS = {
    "a weighted median": weighted_median,
    "a running sum": lorenz_share,
    "a mask": lambda x, r: x[r >= r.mean()].mean(),
    "digitize": lambda x, r: np.digitize(r.mean(), [0.2, 0.3, 0.4]) + x.mean(),
    "argsort": lambda x, r: np.argsort([r[:5].mean(), r[5:10].mean()], kind="stable")[0] * 1.0,
    "argmax": lambda x, r: np.argmax([r[:5].mean(), r[5:10].mean()]) * 1.0,
    "a search": lambda x, r: np.sort(r)[np.searchsorted(np.cumsum(np.sort(r)), r.sum() / 2)],
    "ranks": lambda x, r: np.mean(stats.rankdata(np.abs(r - r.mean())) * x),
    "a floor": lambda x, r: np.floor(r.sum() * 2) + r.sum() % 0.5,
    "a fence": lambda x, r: np.mean(np.round(x, 1) > np.percentile(r, 75) + 1.5 * stats.iqr(r)),
    "a divisor": lambda x, r: 1 / np.round(r - 0.3, 1).sum(),
    "the largest score": lambda x, r: np.mean((z := (r - r.mean()) / r.std()) == z.max()),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", STATISTICS)
def test_every_replicate_is_pythons(name, seed):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=20), rng.integers(1, 6, 20) / 10
    options = {"paired": True, "method": "percentile", "n_resamples": 1000, "rng": 0}
    with np.errstate(divide="ignore"):
        ours, plain = (
            bootstrap(data, STATISTICS[name], engine=engine, **options)
            for engine in ("compiled", "python")
        )
    assert ours.engine == "compiled"
    assert_allclose(ours.bootstrap_distribution, plain.bootstrap_distribution, 1e-9, 1e-12)


def test_ties_with_the_estimate_are_found_among_infinite_replicates():
    x = np.array([0.1] * 9 + [0.7])
    with np.errstate(divide="ignore"):
        ours, plain = (
            bootstrap((x,), lambda x: x.mean() / x.std(), engine=engine, rng=0)
            for engine in ("compiled", "python")
        )
    assert_allclose(ours.confidence_interval, plain.confidence_interval)
