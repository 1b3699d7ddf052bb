"""Chains that fail say so, and sound ones say nothing."""

import re
import warnings

import emcee
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bootmix import mcmc
from bootmix.mcmc import gibbs, metropolis_hastings
from bootmix.mcmc._driver import convergence as _convergence
from bootmix.mcmc._driver.state import Sampler
from regression_cases import class_data
from sampling_harness import assert_mean

START = np.random.default_rng(0).normal(size=(12, 3))
X, Y = class_data(100, 2)


def normal(x):
    return -np.sum(x * x) / 2


def redraw(x, rng):
    return rng.normal()


def warns(problem):
    return pytest.warns(RuntimeWarning, match=f"^The chains may not have converged.*{problem}")


@pytest.mark.parametrize(
    ("start", "skip", "message"),
    [
        (START * [1, 0, 1] + 0.1, False, r"same value of parameters \[1\]"),
        (START * [1, 0, 1], True, r"same value of parameters \[1\]"),
        (1e170 * (START * [1, 1, 1e-16] + 1), True, r"same value of parameters \[2\]"),
        (1.7e9 + START[:, :2] @ START[:2] / 100, False, "span only 2 of 3"),
        (1e-170 * START[:, :1] @ START[:1], True, "span only 1 of 3"),
    ],
)
def test_walkers_in_a_subspace_warn(start, skip, message):
    sampler = mcmc.EnsembleSampler(12, 3, lambda x: 0.0, rng=0)
    with pytest.warns(RuntimeWarning, match=message) as caught:
        sampler.run_mcmc(start, 2, skip_initial_state_check=skip)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1e-4), (0, 1e-170), (0, 1e170), (1, 1e-12)])
def test_walkers_in_a_small_or_distant_ball_move_as_any_do(offset, scale):
    def coords(offset, scale):
        sampler = mcmc.EnsembleSampler(12, 3, lambda x: normal((x - offset) / scale), rng=0)
        return (sampler.run_mcmc(offset + scale * START, 3).coords - offset) / scale

    assert_allclose(coords(offset, scale), coords(0, 1), atol=0.02)


@pytest.mark.parametrize("kind", [lambda f: f, numba.njit], ids=["python", "numba"])
def test_draws_that_run_off_name_the_cause(kind):
    ignoring, cause = kind(lambda x: -(x[0] ** 2) / 2), r"Parameters \[1\] ran off.*improper"
    sampler = mcmc.EnsembleSampler(12, 2, ignoring, rng=0)
    with pytest.warns(RuntimeWarning, match=r"still spreading out in parameters \[1\]"):
        sampler.run_mcmc(START[:, :2], 1000)
    with pytest.raises(ValueError, match=cause):
        sampler.run_mcmc(None, 100_000)
    assert sampler.iteration > 1000 and np.isfinite(sampler.get_chain()).all()
    with pytest.raises(ValueError, match=cause):
        metropolis_hastings(ignoring, [0, 0], 1000, proposal=[1, 1e308], rng=0)
    with pytest.raises(ValueError, match=cause):
        gibbs([None] * 2, [0, 0], 10, log_density=ignoring, n_warmup=50_000, n_chains=1, rng=0)
    with pytest.raises(ValueError, match="improper"):
        gibbs([kind(lambda x, rng: 3 * float(x[0]) + rng.random())], 0, 1000, rng=0)


def test_a_parameter_frozen_in_every_chain_warns():
    first_only = (lambda x, rng: x + np.array([2 * rng.normal(), 0]), lambda to, start: 0.0)
    for sample in (
        lambda: metropolis_hastings(normal, [0, 1], 2000, proposal=first_only, rng=0),
        lambda: metropolis_hastings(lambda x: normal(x[0]), [0, 1e20], 2000, proposal=2, rng=0),
        lambda: gibbs([redraw, lambda x, rng: x[1]], [0, 0.1], 500, rng=0),
    ):
        with warns(r"x\[1\] is stuck"):
            sample()


def test_constant_and_discrete_parameters_raise_no_alarm():
    rare, coin = (lambda x, rng, p=p: float(rng.random() < p) for p in (0.001, 0.5))
    trace = gibbs([redraw, lambda x, rng: 0.1, rare, coin], np.zeros(4), 500, rng=0)
    assert not trace.draws[..., 2].any(axis=1).all()

    def flip(x, rng):
        return [x[0], 1 - x[1]] if rng.random() < 0.2 else [x[0] + 2 * rng.normal(), x[1]]

    proposal = (flip, lambda to, start: 0.0)
    trace = metropolis_hastings(
        lambda x: normal(x[0]) + 50 * x[1], [0, 1], 2000, proposal=proposal, rng=0
    )
    assert trace.draws[..., 1].all()


@pytest.mark.parametrize(("n_chains", "n_draws"), [(1, 300), (4, 50), (4, 1001), (100, 300)])
def test_the_warning_follows_the_summary(n_chains, n_draws):
    for rho in (0, 0.5, 0.7, 0.8, 0.9, 0.99):
        conditional = lambda x, rng, rho=rho: rho * x[0] + rng.normal()  # noqa: E731
        with warnings.catch_warnings(record=True, action="always") as caught:
            trace = gibbs([conditional], 0, n_draws, n_chains=n_chains, n_warmup=50, rng=0)
        table = {name: values[0] for name, values in trace.summary().columns.items()}
        least, said = min(table["bulk ess"], table["tail ess"]), [str(w.message) for w in caught]
        if table["rhat"] > 1.01:
            assert_allclose(float(re.search("R-hat (.*?),", said[0])[1]), table["rhat"], 5e-4)
            assert caught[0].filename == __file__
        elif least < min(100 * n_chains, 1000):
            assert f"ESS is {least:.4g}" in said[0]
        else:
            assert not said


def test_a_long_run_is_judged_as_on_all_its_draws(monkeypatch):
    def verdict(draws):
        return _convergence.find_problem(mcmc.Trace(draws, np.ones(4), {"x": (1,)}), Sampler(), 1)

    noise = np.random.default_rng(0).normal(size=(4, 40_000, 1))
    runs = [lfilter([1], [1, -rho], noise, axis=1) for rho in (0, 0.9, 0.99, 0.995, 0.999)]
    runs += [noise + shift * np.arange(4)[:, None, None] for shift in (0.1, 0.13)]
    verdicts = list(map(verdict, runs))
    monkeypatch.setattr(_convergence, "_passes_by_far", lambda *args: False)
    assert verdicts == list(map(verdict, runs)) and any(verdicts) and not all(verdicts)


def test_a_trial_run_is_not_judged():
    assert mcmc.rhat(metropolis_hastings(normal, 0, 49, proposal=0.01, rng=0).draws) > 1.5


@pytest.mark.parametrize("blocks", [{"a": (), "b": (2,)}, {"a": (7,)}, {}])
def test_blocks_must_cover_the_parameters(blocks):
    with pytest.raises(ValueError, match="`blocks` describes"):
        mcmc.Trace(np.zeros((4, 10, 6)), np.ones(4), blocks)


@pytest.mark.parametrize(
    "sample",
    [
        lambda *size, **options: metropolis_hastings(normal, [0] * 50, *size, **options),
        lambda *size, **options: mcmc.sample_logistic_regression(X, Y, *size, **options),
        lambda *size, **options: mcmc.sample_mixture(X, 2, *size, **options),
    ],
)
def test_an_absurd_size_is_blamed_on_its_argument(sample):
    with pytest.raises(ValueError, match=r"^`n_chains=1e\+06`"):
        sample(10**6, n_chains=10**6)
    with pytest.raises(ValueError, match=r"^`n_draws=1e\+14`"):
        sample(10**14)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-170), (0, 1e170), (1e61, 1e60)])
def test_metropolis_finds_any_scale(offset, scale):
    offsets, scales = np.array([offset, 0]), np.array([scale, 1])

    def density(x):
        return normal(np.clip((x - offsets) / scales, -1e100, 1e100))

    draws = metropolis_hastings(density, offsets, 3000, rng=0).draws
    assert_mean(((draws - offsets) / scales) ** 2, 1)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scales", [[1e-170, 1], [1e170, 1e-170], [1e100, 1e55]])
@pytest.mark.parametrize("sample", [mcmc.sample_linear_regression, mcmc.sample_logistic_regression])
def test_regressions_follow_the_units_of_x(sample, scales, intercept):
    expected = sample(X, Y, 2000, fit_intercept=intercept, rng=0)["coef"]
    coef = sample(X * scales, Y, 2000, fit_intercept=intercept, rng=0)["coef"] * scales
    assert_allclose(coef.mean(axis=(0, 1)), expected.mean(axis=(0, 1)), atol=0.1 * expected.std())
    assert_allclose(coef.std(axis=(0, 1)), expected.std(axis=(0, 1)), rtol=0.1)


@pytest.mark.parametrize("sample", [mcmc.sample_linear_regression, mcmc.sample_logistic_regression])
def test_a_given_prior_meets_columns_of_any_scale(sample):
    def coef(scale, **prior):
        return sample(X * [scale, 1], Y, 2000, rng=0, **prior)["coef"][..., 0]

    assert_mean((coef(1e-170, prior_cov=4, prior_mean=1) - 1) ** 2, 4)
    flat = coef(1, prior_cov=[1e12, 1])
    assert abs(coef(1e170, prior_cov=1).mean() * 1e170 - flat.mean()) < 0.1 * flat.std()


@pytest.mark.parametrize("scale", [1e-130, 1e130])
def test_variances_follow_the_units_while_floats_can_hold_them(scale):
    def linear(scale):
        return mcmc.sample_linear_regression(X, Y * scale, 500, rng=0).draws

    def mixture(scale):
        return mcmc.sample_mixture((X[:, 0] + 9 * Y) * scale, 2, 500, rng=0).draws

    assert_allclose(linear(scale) / scale ** np.array([1, 1, 1, 2]), linear(1), atol=1e-9)
    assert_allclose(mixture(scale) / scale ** np.repeat([0, 1, 2], 2), mixture(1), atol=1e-9)
    for sample in (linear, mixture):
        with pytest.raises(ValueError, match=r"is on a scale of .* Rescale"):
            sample(scale**1.3)


def test_models_follow_an_offset():
    for sample, block in [
        (lambda at: mcmc.sample_linear_regression(X + at, Y + at, 500, rng=0), "coef"),
        (lambda at: mcmc.sample_logistic_regression(X + at, Y, 1000, rng=0), "coef"),
        (lambda at: mcmc.sample_mixture(X + at + 9 * Y[:, None], 2, 500, rng=0), "covariances"),
    ]:
        assert_allclose(sample(1.7e9)[block], sample(0)[block], atol=1e-4)


@pytest.mark.parametrize("sequence", [list, tuple])
def test_a_density_may_return_a_sequence_of_one_number(sequence):
    start = np.random.default_rng(0).normal(size=(8, 2))
    plain, wrapped = (
        mcmc.EnsembleSampler(8, 2, density, rng=0).run_mcmc(start, 9).coords
        for density in (lambda x: -x @ x, lambda x: sequence([-x @ x]))
    )
    assert (plain == wrapped).all()


def test_emcee_resumes_a_file_of_ours_with_its_own_numbers_for_each_seed(tmp_path):
    start, ends = np.random.default_rng(0).normal(size=(8, 2)), []
    for seed in range(2):
        backend = emcee.backends.HDFBackend(tmp_path / f"{seed}.h5")
        mcmc.EnsembleSampler(8, 2, lambda x: -x @ x, backend=backend, rng=seed).run_mcmc(start, 5)
        theirs = emcee.EnsembleSampler(8, 2, lambda x: -x @ x, backend=backend)
        theirs.run_mcmc(None, 5)
        assert theirs.get_chain().shape == (10, 8, 2)
        ends.append(theirs.random_state[1])
    assert (ends[0] != ends[1]).any()


def test_a_mixtures_chains_start_from_the_right_bands_and_resume_there(tmp_path):
    X = np.random.default_rng(0).normal(size=(600, 2)) * [10, 0.3]
    X[300:, 1] += 3
    X = X @ [[1, 1], [-1, 1]]
    options = {"n_warmup": 30, "covariance_scale": 0.1, "rng": 0, "checkpoint": tmp_path / "saved"}
    means = mcmc.sample_mixture(X, 2, 20, **options)["means"] @ [-0.5, 0.5]
    assert np.abs(np.sort(means) - [0, 3]).max() < 0.2
    assert (mcmc.sample_mixture(X, 2, 30, **options)["means"][:, :20] @ [-0.5, 0.5] == means).all()


def test_a_short_run_that_diverges_warns():
    sampler = mcmc.EnsembleSampler(12, 2, lambda x: -(x[0] ** 2) / 2, rng=0)
    with pytest.warns(RuntimeWarning, match=r"still spreading out in parameters \[1\]"):
        sampler.run_mcmc(START[:, :2], 300)


@pytest.mark.parametrize("n_steps", [100, 200, 300, 600])
@pytest.mark.parametrize("widths", [[1, 1], [1, 1e5]])
def test_a_short_run_from_a_tiny_ball_is_silent(widths, n_steps):
    sampler = mcmc.EnsembleSampler(12, 2, lambda x: normal(x / widths), rng=0)
    with warnings.catch_warnings(action="error"):
        last = sampler.run_mcmc(1e-8 * START[:, :2], n_steps)
    assert last.coords.std(axis=0).min() > 1e-6
