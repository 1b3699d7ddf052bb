"""Every general sampler, through one harness, on laws whose quantiles are known."""

import numba
import numpy as np
import pytest
from scipy import stats

from bootmix import mcmc
from bootmix._core import kernels
from reference.mcmc import regressions as reference
from reference.streams import Stream
from sampling_harness import assert_follows, assert_mean

SEED = {"low": 1, "high": 2}
START = [2.0, 1.0]


def log_density(x):
    """x[0] is Gamma(3), and x[1] given it is N(x[0], 1)."""
    return 2 * np.log(x[0]) - x[0] - (x[1] - x[0]) ** 2 / 2 if x[0] > 0 else -np.inf


def on_rows(x):
    return np.array([log_density(row) for row in x])


def second_given_first(x, rng):
    return rng.normal(x[0], 1.0)


def scale_both(x, rng):
    return np.array([x[0] * rng.lognormal(0, 0.5), x[1] + rng.normal()])


def scaling_density(to, start):
    return -np.log(to[0]) - 2 * np.log(to[0] / start[0]) ** 2


compiled = numba.njit(log_density)


def metropolis(density=compiled, n_draws=40_000, **options):
    return mcmc.metropolis_hastings(density, START, n_draws, rng=0, **options).draws


def gibbs(conditional, density, n_draws, **options):
    return mcmc.gibbs(
        [None, conditional], START, n_draws, log_density=density, rng=0, **options
    ).draws


def ensemble(moves=None, density=compiled, n_steps=20_000, **options):
    sampler = mcmc.EnsembleSampler(9, 2, density, moves=moves, rng=0, **options)
    sampler.run_mcmc(START + np.random.default_rng(0).random((9, 2)), n_steps)
    return sampler.get_chain(discard=200)[None]


SAMPLERS = {
    "adaptive": metropolis,
    "python": lambda: metropolis(log_density, 10_000),
    "vectorized": lambda: metropolis(on_rows, 10_000, vectorized=True),
    "scale": lambda: metropolis(proposal=1.5),
    "covariance": lambda: metropolis(proposal=[[6, 5], [5, 8]], thin=2),
    "independent": lambda: metropolis(n_draws=5000, proposal=stats.t(3, 3, 2)),
    "joint": lambda: metropolis(
        n_draws=5000, proposal=stats.multivariate_t([2, 4], [[4, 3], [3, 5]], df=3)
    ),
    "asymmetric": lambda: metropolis(n_draws=10_000, proposal=(scale_both, scaling_density)),
    "gibbs": lambda: gibbs(second_given_first, log_density, 10_000),
    "gibbs compiled": lambda: gibbs(numba.njit(second_given_first), compiled, 40_000),
    "gibbs random": lambda: gibbs(numba.njit(second_given_first), compiled, 40_000, scan="random"),
    "stretch": ensemble,
    "stretch python": lambda: ensemble(None, log_density, 8000),
    "stretch splits": lambda: ensemble(mcmc.moves.StretchMove(3, nsplits=4, randomize_split=False)),
    "evolution": lambda: ensemble(mcmc.moves.DEMove()),
    "mixed": lambda: ensemble([(mcmc.moves.DEMove(0.1), 0.3), (mcmc.moves.StretchMove(), 0.7)]),
}


def check(draws):
    assert_follows(draws[..., 0], stats.gamma(3))
    assert_follows(draws[..., 1] - draws[..., 0], stats.norm())


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_draws_follow_the_target(name):
    check(SAMPLERS[name]())


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: metropolis(n_draws=10_000, proposal=(scale_both, lambda to, start: 0.0)),
        lambda: gibbs(lambda x, rng: rng.normal(x[0], 1.1), log_density, 10_000),
    ],
    ids=["no Hastings ratio", "a conditional 10% too wide"],
)
def test_the_harness_rejects_a_wrong_sampler(wrong):
    with pytest.raises(AssertionError, match="standard errors"):
        check(wrong())


def test_eight_schools():
    """Rubin's (1981) data, against posteriordb's reference means and their errors."""
    effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    @numba.njit
    def posterior(x, effects, errors):
        z, mu, tau = x[:8], x[8], np.exp(x[9])
        misfit = np.sum(((effects - mu - tau * z) / errors) ** 2)
        return x[9] - np.log1p(tau**2 / 25) - (np.sum(z**2) + mu**2 / 25 + misfit) / 2

    trace = mcmc.metropolis_hastings(posterior, np.zeros(10), 50_000, args=(effects, errors), rng=0)
    mu_and_tau = np.dstack([trace.draws[..., 8], np.exp(trace.draws[..., 9])])
    assert_mean(mu_and_tau, [4.4105, 3.6021], 0.033)


def test_normal_variates(variant):
    draws, stream = kernels.probe.normals(SEED, 2_000_000), Stream(SEED, 0, 0)
    np.testing.assert_allclose(draws[:20_000], [stream.normal() for _ in range(20_000)], 1e-12)
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 200), np.inf]
    expected = np.diff(stats.norm.cdf(edges)) * len(draws)
    assert stats.chisquare(np.histogram(draws, edges)[0], expected).pvalue > 1e-3


@pytest.mark.parametrize("shape", [0.05, 0.5, 0.99])
def test_gamma_variates_of_small_shape(shape):
    assert stats.kstest(kernels.probe.gammas(SEED, shape, 50_000), stats.gamma(shape).cdf)[1] > 1e-3


@pytest.mark.parametrize("tilt", [0, 0.3, -1.5, 3.1, 3.2, 9, 79, 81, 1e4])
@pytest.mark.parametrize("version", [1, 2])
def test_polya_gamma_variates(tilt, version):
    if version == 1:
        draws = kernels.probe.devroye_draws(SEED, tilt, 200_000)[None]
    else:
        draws = kernels.probe.polya_gammas(SEED, np.full(2_000_000, tilt))[None]
    half = tilt / 2
    mean = np.tanh(half) / (2 * tilt) if tilt else 1 / 4
    variance = (np.tanh(half) - half * (1 - np.tanh(half) ** 2)) / (2 * tilt**3) if tilt else 1 / 24
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, variance)
    if abs(tilt) < 100:
        for rate in np.array([0.3, 3, 10]) / mean:  # the Laplace transform weighs the lower tail
            assert_mean(np.exp(-rate * draws), np.cosh(half) / np.cosh(np.sqrt(half**2 + rate / 2)))
        twins = reference.polya_gamma(np.full(10_000, tilt), np.random.default_rng(0))
        assert stats.ks_2samp(draws[0, :200_000], twins).pvalue > 1e-3
