"""`ess`, `rhat`, `mcse` and `MarkovChain`."""

import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from bootmix._core import kernels
from bootmix._core.seeds import draw_seed
from bootmix._execution import batches
from bootmix.mcmc import MarkovChain, Trace, autocorr, ess, mcse, rhat
from reference.mcmc import diagnostics as reference
from reference.mcmc.finite import simulate_path
from sampling_harness import assert_mean


def autoregression(rho, shape, seed=0):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape), axis=1)


@given(
    chains=st.integers(2, 5),
    n=st.sampled_from([4, 5, 8, 11, 50, 301]),
    rho=st.sampled_from([-0.9, -0.3, 0, 0.6, 0.99]),
    ties=st.booleans(),
    seed=st.integers(0),
)
def test_they_equal_arviz(chains, n, rho, ties, seed):
    x = autoregression(rho, (chains, n), seed).round(1 if ties else 12)
    assert_allclose(ess(x), arviz.ess(x, method="bulk"))
    assert_allclose(ess(x, "tail"), arviz.ess(x, method="tail", prob=(0.05, 0.95)))
    assert_allclose(ess(x, "mean"), arviz.ess(x, method="mean"))
    assert_allclose(rhat(x), arviz.rhat(x, method="rank"))
    assert_allclose(mcse(x), arviz.mcse(x, method="mean"))


def table(draws):
    return Trace(draws, np.ones(len(draws)), {"x": draws.shape[2:]}).summary().columns


def awkward(chains, n):
    """Quantities with short and long memory, ties, repeats, wide ranges and signed zeros."""
    x = autoregression(0.5, (chains, n))
    slow, repeated = autoregression(0.999, (chains, n)), x.repeat(5, axis=1)[:, :n]
    wide = np.sign(x) * np.exp(np.clip(60 * x, -300, 300))
    return np.stack([x, slow, repeated, x.round(), x > 1, wide, slow**9, 0 * x + 0], axis=2)


@pytest.mark.parametrize("shape", [(1, 5), (2, 17), (3, 300), (70, 9), (4, 4001), (1, 140_000)])
def test_the_kernel_equals_the_reference(variants, shape):
    draws = awkward(*shape)
    expected = [reference.diagnose(quantity) for quantity in np.moveaxis(draws, 2, 0)]
    for _ in variants():
        for name, values in table(draws).items():
            assert_allclose(values, [row[name] for row in expected], 1e-9, 1e-14, err_msg=name)


@pytest.mark.parametrize("memory", [-0.5, 0, 0.9, 0.999])
def test_the_size_from_autocovariances_equals_the_reference(variant, memory):
    chains = autoregression(memory, (6, 901))
    given = reference.autocovariance(chains).mean(axis=0), 6, chains.mean(axis=1).var(ddof=1)
    expected = reference.ess_from_autocovariances(*given)
    assert_allclose(kernels.diagnostics.ess_from_autocovariances(*given), expected, rtol=1e-10)


def test_threads_batches_and_layout_change_no_bit(use_threads, monkeypatch):
    draws = awkward(4, 5000)
    with use_threads(1):
        expected = table(draws)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        np.testing.assert_equal(table(np.asfortranarray(draws)), expected)
    assert_array_equal(rhat(draws), expected["rhat"])
    assert_array_equal(ess(draws, "tail"), expected["tail ess"])


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-170), (0, 1e170), (0, 1e307)])
def test_they_follow_a_shift_or_a_change_of_units(offset, scale):
    x = autoregression(0.7, (4, 1001, 2))
    moved = offset + scale * x
    for name, values in table(moved).items():
        values = values - offset if name.endswith(("mean", "low", "high")) else values
        values = values if name.endswith(("ess", "rhat")) else values / scale
        assert_allclose(values, table(x)[name], rtol=1e-5, atol=1e-6, err_msg=name)
    for method in ("ess", "batch_means", "ar1", "iid"):
        assert_allclose(mcse(moved, method) / scale, mcse(x, method), rtol=1e-5)
    times = [autocorr.integrated_time(draws.swapaxes(0, 1)) for draws in (moved, x)]
    assert_allclose(*times, rtol=1e-5)


def test_a_walker_that_never_moved_has_no_autocorrelation_time():
    x = autoregression(0, (500, 4, 2))
    x[:, 0, 1] = 0.1
    with pytest.warns(RuntimeWarning, match=r"Parameters \[1\].*never moved"):
        assert np.isnan(autocorr.integrated_time(x)).tolist() == [False, True]


@pytest.mark.parametrize("method", ["ess", "batch_means", "ar1"])
def test_the_error_of_an_autoregression(method):
    x = autoregression(0.8, (4, 50_000))
    assert_allclose(mcse(x, method), 5 / np.sqrt(x.size), rtol=0.1)
    assert_allclose(mcse(x, "iid"), 1 / 0.6 / np.sqrt(x.size), rtol=0.02)


def test_shapes_constants_and_bad_input():
    x = autoregression(0.5, (2, 100, 3, 2))
    x[0, 0, 1, 1], x[..., 2, 0] = np.nan, 7
    for function in (ess, rhat, mcse):
        assert function(x)[0, 1] == function(x[..., 0, 1].tolist())
        assert np.isnan(function(x)[1, 1])
        with pytest.raises(ValueError, match="4 or more"):
            function([1, 2, 3])
    assert (ess(x)[2, 0], mcse(x)[2, 0]) == (200, 0)
    with pytest.raises(ValueError, match="`method`"):
        ess(x, "spectral")


@pytest.mark.parametrize(
    ("P", "irreducible", "period", "stationary"),
    [
        ([[1]], True, 1, [[1]]),
        ([[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], True, 2, [[0.25, 0.5, 0.25]]),
        (np.roll(np.eye(3), 1, axis=1), True, 3, [[1 / 3] * 3]),
        ([[0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]], True, 1, [[0.2, 0.4, 0.4]]),
        ([[1, 0, 0], [0.3, 0.4, 0.3], [0, 0, 1]], False, 1, [[1, 0, 0], [0, 0, 1]]),
        ([[1, 1e-30], [3e-30, 1]], True, 1, [[0.75, 0.25]]),
    ],
)
def test_finite_chains(P, irreducible, period, stationary):
    chain = MarkovChain(P)
    assert (chain.is_irreducible, chain.period) == (irreducible, period)
    assert chain.is_ergodic == (irreducible and period == 1)
    assert_allclose(chain.stationary_distributions, stationary, rtol=1e-14)


@given(n=st.integers(1, 9), seed=st.integers(0))
def test_simulation_equals_the_reference_and_takes_only_possible_steps(n, seed):
    rng = np.random.default_rng(seed)
    P = rng.random((n, n)) * (rng.random((n, n)) < 0.4) + np.eye(n)[rng.permutation(n)]
    P /= P.sum(axis=1, keepdims=True)
    chain = MarkovChain(P * (1 - 1e-9))
    path = chain.simulate(100, start=n - 1, rng=seed)
    assert_array_equal(path, list(simulate_path(P, n - 1, 100, draw_seed(seed))))
    assert P[path[:-1], path[1:]].all()
    assert_allclose(chain.stationary_distributions @ P, chain.stationary_distributions)


def test_a_long_path_has_the_stationary_shares():
    path = MarkovChain([[0.9, 0.1], [0.3, 0.7]]).simulate(200_000, rng=0)
    assert_mean(path[None], 0.25)


@pytest.mark.parametrize("P", [[[0.5, 0.6], [0, 1]], [[2, -1], [0, 1]], [[np.nan]], [[1, 0]], []])
def test_a_bad_transition_matrix_is_refused(P):
    with pytest.raises(ValueError, match="`P`"):
        MarkovChain(P)
