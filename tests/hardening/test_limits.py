"""Sizes past the limits, damaged pickles, and long use."""

import gc
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bootmix.ensemble import BaggingRegressor, LinearBMA
from bootmix.linear_model import LinearRegression
from bootmix.mixture import GaussianMixture
from entry_points import ENTRY_POINTS, X, Y

linux = pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")

TOO_LARGE = [
    "stats.bootstrap((y,), np.mean, n_resamples=10**9)",
    "stats.bootstrap((np.broadcast_to(0.5, 2**32),), np.mean)",
    "stats.bootstrap((np.broadcast_to(np.int8(1), 2**31 + 1),), np.median)",
    "stats.jackknife((np.broadcast_to(0.5, 2**31 + 1),), np.mean)",
    "linear_model.bootstrap_regression(X, y, n_resamples=10**9)",
    "linear_model.BayesianLogisticRegression().fit(wide, y)",
    "linear_model.BayesianRidge().fit(wide, y)",
    "linear_model.BayesianLinearRegression().fit(X, y).sample_y(X, 10**9)",
    "linear_model.BayesianLinearRegression().fit(X, y).predict(tall, return_cov=True)",
    "mixture.GaussianMixture().fit(wide)",
    "mixture.GaussianMixture(n_init=10**9).fit(X)",
    "mcmc.metropolis_hastings(sum, 0, 10**9)",
    "mcmc.metropolis_hastings(sum, np.zeros(30_000), 1)",
    "mcmc.gibbs([sum], 0, 1, n_chains=10**9)",
    "mcmc.sequential_monte_carlo(sum, {'x': norm()}, 10**9)",
    "mcmc.sample_mixture(X, 2, 10**8)",
    "mcmc.sample_linear_regression(wide, y, 1)",
    "mcmc.sample_logistic_regression(wide, y, 1)",
    "mcmc.EnsembleSampler(20, 2, sum).run_mcmc(X, 10**9)",
    "mcmc.MarkovChain([[1]]).simulate(10**9)",
    "ensemble.BaggingRegressor(n_estimators=10**9).fit(X, y)",
    "ensemble.BaggingRegressor(max_samples=2**31).fit(X, y)",
    "ensemble.Bumping(linear_model.Ridge(), 10**9).fit(X, y)",
    "ensemble.LinearBMA(method='enumerate').fit(wide[:, :37], y)",
    "ensemble.LinearBMA('g-prior').fit(wide, y)",
]


@linux
def test_sizes_past_the_limits_are_refused_at_once_under_ulimit(run_python):
    code = f"""
        import resource, numpy as np
        from bootmix import ensemble, linear_model, mcmc, mixture, stats
        from scipy.stats import norm
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        wide = np.random.default_rng(0).normal(size=(20, 30_000))
        X, y, tall = wide[:, :2], np.arange(20) % 2, wide[:2].T
        for call in {TOO_LARGE!r}:
            try:
                eval(call)
            except ValueError as error:
                print(error)
    """
    messages = run_python(code, OMP_NUM_THREADS="2").stdout.splitlines()
    for call, message in zip(TOO_LARGE, messages, strict=True):
        assert any(word in message for word in ("4 GiB", "up to", "below 2**31", "too many")), call


FOREST = pickle.dumps(BaggingRegressor(n_estimators=1, random_state=0).fit(X, Y))


@given(
    data=st.data(),
    field=st.sampled_from(["feature", "right", "leaf", "columns", "values", "counts"]),
)
def test_a_damaged_pickle_of_a_tree_raises(data, field):
    model = pickle.loads(FOREST)
    (tree,) = model._members.trees
    wild = data.draw(st.sampled_from([-(2**31), -7, len(tree.nodes) + 3, 2**31 - 1]))
    if field in ("values", "counts"):
        setattr(tree, field, getattr(tree, field)[:-1])
    elif field == "columns":
        tree.columns = np.full_like(tree.columns, wild)
    else:
        tree.nodes = tree.nodes.copy()
        leaves = np.flatnonzero(tree.nodes["leaf"] >= 0).tolist()
        tree.nodes[field][data.draw(st.sampled_from(leaves + [0] * (field != "leaf")))] = wild
    with pytest.raises(ValueError, match=r"damaged|do not match"):
        pickle.loads(pickle.dumps(model)).predict(X)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@linux
@pytest.mark.slow
@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_no_growth_over_a_thousand_calls(name):
    function, arrays = ENTRY_POINTS[name]

    def after(calls):
        for _ in range(calls):
            function(*arrays)
        gc.collect()
        # Python's cache of attribute names holds a few thousand blocks, and its size wanders.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        return np.array([sys.getallocatedblocks(), resident_bytes()])

    before = after(100)
    blocks, resident = after(1000) - before
    assert blocks < 500 and resident < 2**22  # a leak of one object, or of 4 kB, in each call fails


@pytest.mark.slow
def test_more_than_2_to_the_31_elements():
    """Pages that are never written take no memory. Only the last rows are not zero."""
    n, rng = 2**25 + 1000, np.random.default_rng(0)
    rows, targets = np.zeros((n, 64), np.float32), np.zeros(n, np.float32)
    rows[-1000:] = rng.integers(9, size=(1000, 64))
    targets[-1000:] = rows[-1000:, 0] + rng.normal(size=1000)
    tail = rows[-1000:].astype(float)
    fit = LinearRegression(fit_intercept=False).fit(rows, targets)
    assert_allclose(fit.coef_, np.linalg.lstsq(tail, targets[-1000:])[0], atol=1e-6)
    blob = GaussianMixture(covariance_type="diag").fit(rows)
    assert_allclose(blob.means_[0], tail.sum(axis=0) / n, 1e-5)
    assert_allclose(blob.score_samples(rows)[-1000:], blob.score_samples(rows[-1000:]))


def test_too_many_chains_of_subsets_are_named_and_matter_only_to_the_sampler():
    assert LinearBMA(n_chains=10**12).fit(X, Y).method_ == "enumerate"
    with pytest.raises(ValueError, match="`n_chains=1000000000000`"):
        LinearBMA(method="gibbs", n_chains=10**12).fit(X, Y)
