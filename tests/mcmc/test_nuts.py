"""The No-U-Turn sampler on posteriors with known answers, and its warnings and errors."""

import math
import signal
import threading
import time
import warnings

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats
from scipy.stats import halfcauchy, norm

from bootmix import mcmc
from bootmix.mcmc import nuts
from sampling_harness import assert_calibrated, assert_follows, assert_mean, short_run

# Rubin (1981).
SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
}
START, POSITIVE = {"mu": 0.0, "tau": 1.0, "z": np.zeros(8)}, {"tau": (0, None)}


def eight_schools(mu, tau, z, y, sigma):
    prior = norm.logpdf(z).sum() + norm.logpdf(mu, 0, 5) + halfcauchy.logpdf(tau, scale=5)
    return prior + norm.logpdf(y, mu + tau * z, sigma).sum()


def gaussian(x, precision):
    return -x @ precision @ x / 2


def in_python(function):
    calls = []

    def counted(*args, **kwargs):
        calls.append(1)
        return function(*args, **kwargs)

    return counted


def messages(*args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        trace = nuts(*args, **options)
    assert {(one.category, one.filename) for one in caught} <= {(RuntimeWarning, __file__)}
    return trace, [str(one.message) for one in caught]


def test_eight_schools_against_quadrature():
    options = {"bounds": POSITIVE, "kwargs": SCHOOLS, "target_acceptance": 0.99}
    trace = nuts(eight_schools, START, 4000, **options, rng=0)
    mu, log_tau = np.meshgrid(np.linspace(-25, 35, 400), np.linspace(-12, 6, 600))
    tau, (y, sigma) = np.exp(log_tau), SCHOOLS.values()
    marginal = norm.pdf(y, mu[..., None], np.hypot(sigma, tau[..., None])).prod(axis=-1)
    weights = marginal * norm.pdf(mu, 0, 5) * halfcauchy.pdf(tau, scale=5) * tau
    assert_mean(trace["mu"], np.average(mu, weights=weights))
    assert_mean(np.log(trace["tau"]), np.average(log_tau, weights=weights))
    assert (trace.engine, trace["z"].shape) == ("compiled", (4, 4000, 8))
    last = {name: trace[name][2, -1] for name in START}
    assert_allclose(trace.log_density[2, -1], eight_schools(**last, **SCHOOLS))


@pytest.mark.parametrize("mass_matrix", ["diagonal", "dense", "low_rank"])
@pytest.mark.parametrize("law", [stats.t(4), stats.laplace(), stats.gumbel_r(1e6, 1e-3)])
def test_known_distributions(law, mass_matrix):
    def log_density(x):
        return law.logpdf(x[0]) + norm.logpdf(x[1], x[0] - law.median(), law.std())

    options = {"mass_matrix": mass_matrix, "target_acceptance": 0.9, "rng": 0}
    assert_follows(nuts(log_density, [law.median(), 0], 10_000, **options).draws[..., 0], law)


@short_run
@pytest.mark.parametrize("is_right", [True, False], ids=["right", "without the Jacobian"])
def test_simulation_based_calibration(is_right):
    """The control moves on the logarithm of the scale, and leaves out the Jacobian."""

    def log_density(mean, sd, y):
        prior = norm.logpdf(mean) + stats.gamma.logpdf(sd, 2)
        return prior + norm.logpdf(y, mean, sd).sum() - (0 if is_right else np.log(sd))

    rng, ranks = np.random.default_rng(0), []
    options = {"bounds": {"sd": (0, None)}, "n_chains": 1, "n_warmup": 150, "thin": 6, "rng": rng}
    for _ in range(300):
        truth = rng.normal(), rng.gamma(2)
        trace = nuts(
            log_density, {"mean": 0, "sd": 1}, 19, kwargs={"y": rng.normal(*truth, 2)}, **options
        )
        ranks.append((trace.draws[0] < truth).sum(axis=0))
    if is_right:
        assert_calibrated(ranks, 19)
    else:
        with pytest.raises(AssertionError, match="the ranks fall"):
            assert_calibrated(ranks, 19)


def test_the_funnel_warns_when_centred_and_is_right_when_not():
    def centred(v, x):
        return norm.logpdf(v, 0, 3) + norm.logpdf(x, 0, np.exp(v / 2)).sum()

    start = {"v": 0.0, "x": np.zeros(9)}
    trace, found = messages(centred, start, 1000, rng=0)
    assert all(text.startswith("The chains may not have converged") for text in found)
    assert any("BFMI" in text and "non-centred" in text for text in found)
    assert any("R-hat" in text or "ESS" in text for text in found)
    trace = nuts(lambda v, x: norm.logpdf(v, 0, 3) + norm.logpdf(x).sum(), start, 5000, rng=0)
    assert_follows(trace["v"], norm(0, 3))
    assert_mean(
        np.log(abs(trace["x"]) * np.exp(trace["v"][..., None] / 2)),
        -(np.euler_gamma + np.log(2)) / 2,
    )


def test_divergences_are_counted_in_the_steps_that_are_thinned_out_too():
    def walled(x):
        return -x[0] if x[0] > 0 else -np.inf

    whole, found = messages(walled, 1.0, 3000, rng=0)
    assert f"{whole.divergences.sum()} divergences" in found[0]
    assert "`bounds`" in found[0]
    assert_array_equal(whole.divergences, whole.sample_stats["diverging"].sum(axis=1))
    assert_array_equal(messages(walled, 1.0, 1000, thin=3, rng=0)[0].divergences, whole.divergences)
    assert_mean(whole.draws, 1)


@pytest.mark.parametrize("d", [5, 60])
def test_a_mass_matrix_learns_correlations(d):
    rng = np.random.default_rng(0)
    axes, scales = np.linalg.qr(rng.normal(size=(d, d)))[0], 10 ** rng.uniform(-3, 3, d)
    root = scales[:, None] * axes * np.r_[300, 0.02, np.ones(d - 2)]
    options = {"args": (np.linalg.inv(root).T @ np.linalg.inv(root),), "max_depth": 6, "rng": 0}
    assert any(
        "tree depth" in text and "low_rank" in text
        for text in messages(gaussian, scales, 200, **options)[1]
    )
    for kind in ("dense", "low_rank"):
        trace = nuts(gaussian, scales, 2000, mass_matrix=kind, **options)
        assert_mean(linalg.solve(root, trace.draws.reshape(-1, d).T).T.reshape(4, -1, d) ** 2, 1)
        assert trace.sample_stats["n_steps"].mean() < (10 if kind == "dense" else 40)


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e6, 1e30])
def test_scales_far_from_one_and_from_each_other(unit):
    sds = np.array([unit, 1, 1 / unit])
    trace = nuts(lambda x: -np.sum((x / sds - 3) ** 2) / 2, np.zeros(3), 1000, rng=0)
    assert_mean((trace.draws / sds - 3) ** 2, 1)
    assert trace.sample_stats["n_steps"].mean() < 8


@pytest.mark.parametrize("target", [0.6, 0.8, 0.95])
def test_the_acceptance_rate_is_near_its_target(target):
    trace = nuts(lambda x: -x @ x / 2, np.zeros(30), 1000, target_acceptance=target, rng=0)
    assert -0.02 < trace.acceptance_rate.mean() - target < 0.08
    assert_allclose(trace.acceptance_rate, trace.sample_stats["acceptance_rate"].mean(axis=1))


def test_scattered_starts_reveal_a_second_mode():
    found = messages(lambda x: -60 * (x[0] ** 2 - 1) ** 2, 0.0, 500, n_chains=8, rng=0)[1]
    assert "R-hat" in found[-1]


def test_the_same_bits_on_any_threads(use_threads):
    group, y = np.arange(3000) % 37, np.random.default_rng(0).normal(size=3000)

    def log_density(x):
        prior = -x @ x if x[0] > 0 else -x @ x - x[0] ** 2
        return prior - np.sum((y - x[group]) ** 2) / 2

    def run(threads):
        with use_threads(threads):
            trace = nuts(log_density, np.zeros(37), 40, n_warmup=100, mass_matrix="dense", rng=0)
        return np.dstack([trace.draws, trace.log_density, *trace.sample_stats.values()])

    assert_array_equal(run(1), run(3))


def test_a_density_that_does_not_compile_needs_a_gradient():
    density = in_python(lambda x: -x @ x / 2)
    with pytest.raises(ValueError, match=r"calls\.append\(1\).*pass `gradient`"):
        nuts(density, [0, 0], 10)
    trace = nuts(density, [0, 0], 2000, gradient=np.negative, rng=0)
    assert trace.engine == "python"
    assert_follows(trace.draws[..., 1], norm)
    with pytest.raises(ValueError, match="`gradient` is not the gradient"):
        nuts(density, [0, 0], 10, gradient=lambda x: x)
    with pytest.raises(ValueError, match="`gradient` must return 2 values, not 1"):
        nuts(density, [0, 0], 10, gradient=lambda x: x[0])


def test_a_given_gradient_is_taken_through_every_kind_of_bound():
    start = {"a": [1.0, -1, 0.5, 2, 0], "w": np.full((2, 3), 1 / 3), "cuts": [0.0, 1, 2]}
    pairs = [(0, None), (None, 0), (0, 3), (2, 2), (None, None)]
    options = {"bounds": {"a": pairs, "w": "simplex", "cuts": "ordered"}, "n_warmup": 5, "rng": 0}

    def density(a, w, cuts):
        return -a @ a + np.sum(np.log(w) * [1, 2, 3]) - np.sum(cuts**4)

    def gradient(a, w, cuts):
        return {"cuts": -4 * cuts**3, "a": -2 * a, "w": [1, 2, 3] / w}

    given = nuts(density, start, 5, gradient=gradient, engine="python", **options)
    assert_allclose(given.draws, nuts(density, start, 5, **options).draws, atol=1e-6)


@pytest.mark.parametrize(
    ("density", "options"),
    [
        (numba.njit(lambda x: -np.sum(x * x) / 2), {}),
        (lambda x: -np.sum(x * x, axis=1) / 2, {"vectorized": True}),
        (
            in_python(lambda x: -np.sum(x * x, axis=1) / 2),
            {"vectorized": True, "gradient": lambda x: -x[:, :]},
        ),
    ],
    ids=["numba", "vectorized", "vectorized in python"],
)
def test_other_kinds_of_density(density, options):
    plain = nuts(lambda x: -np.sum(x * x) / 2, [0, 0], 5, n_warmup=5, rng=0)
    assert_allclose(nuts(density, [0, 0], 5, n_warmup=5, rng=0, **options).draws, plain.draws)


def test_a_branch_that_does_not_compile_takes_differences():
    def density(x):
        same = special.lambertw(x[0] * np.exp(x[0])).real if x[0] > 1.5 else x[0]
        return -(same**2) / 2

    assert_follows(nuts(density, 0.0, 3000, rng=0).draws[..., 0], norm)
    with pytest.warns(RuntimeWarning, match="slow to make"):
        nuts(lambda x: density(x + 4) + 8 * x[0], np.full((4, 1), -3.0), 1000, rng=0)


def test_failed_arithmetic_is_a_divergence_and_the_users_own_error_is_raised():
    trace, found = messages(lambda x: 0.5 * math.log(x[0]) - x[0], 1.0, 2000, rng=0)
    assert "raised ValueError(" in found[0]
    assert_mean(trace.draws, 1.5)

    def strict(x):
        if x[0] > 2:
            raise ValueError("too far")
        return -(x[0] ** 2) / 2

    with pytest.raises(ValueError, match="too far") as caught:
        nuts(strict, 0.0, 1000, rng=0)
    assert "In the log density" in caught.value.__notes__[0]


def test_ctrl_c_ends_a_long_trajectory():
    t = np.linspace(0, 1, 200_000)
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    began = time.monotonic()
    timer.start()
    with pytest.raises(KeyboardInterrupt):  # nothing turns a trajectory in a flat direction
        nuts(lambda x: -np.sum(np.sin(t * (x[0] - x[1])) ** 2), [0, 0], 1000, max_depth=25, rng=0)
    assert time.monotonic() - began < 30  # where one step would take hours


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"target_acceptance": 1}, ValueError, "`target_acceptance` must be between"),
        ({"target_acceptance": "high"}, ValueError, "`target_acceptance` must be between"),
        ({"max_depth": 0}, ValueError, "`max_depth` must be"),
        ({"max_depth": 31}, ValueError, "`max_depth` must be"),
        ({"mass_matrix": np.eye(2)}, ValueError, "`mass_matrix` must be one of"),
        ({"gradient": 3}, TypeError, "`gradient` must be callable"),
        ({"kwargs": [1]}, TypeError, "`kwargs` must be a dict"),
        ({"engine": "python"}, ValueError, "pass `gradient`"),
        ({"n_draws": 10**12}, ValueError, "GiB of memory"),
        ({"log_density": lambda x: np.log(x[0])}, ValueError, "outside the support"),
        ({"log_density": lambda x: -x}, ValueError, "one number"),
        (
            {"log_density": lambda x: np.sqrt(x[0]), "x0": np.zeros((4, 1))},
            ValueError,
            "not finite",
        ),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        mcmc.nuts(**{"log_density": lambda x: -x @ x, "x0": [0, 0], "n_draws": 10} | options)


def test_a_density_that_errstate_decorates():
    assert nuts(np.errstate(all="ignore")(lambda x: -x @ x), [0, 0], 10).engine == "compiled"
    with pytest.raises(ValueError, match="a wrapper that is not followed"):
        nuts(np.errstate(over="raise")(lambda x: -x @ x), [0, 0], 10)
