"""The Metropolis and Gibbs kernels against their twins, and the stored form of their state."""

from functools import partial

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core.seeds import draw_seed, keyed_generator
from bootmix.mcmc import gibbs, metropolis_hastings
from bootmix.mcmc._driver.state import load_rows, new_state, to_rows
from reference.mcmc.gibbs import gibbs_sweeps
from reference.mcmc.metropolis import hastings_steps, metropolis_steps, warm_up
from sampling_harness import short_run


def correlated(x):
    return -np.sum(x * x) / 2 - (x[0] - 2 * x[-1]) ** 2


def one(x, rng):
    return 0.5 * x[1] + rng.random()


def two(x, rng):
    return rng.random(2) - 0.3 * x[0]


compiled, compiled_one, compiled_two = map(numba.njit, (correlated, one, two))


@pytest.fixture
def threaded(use_threads, monkeypatch):
    """Runs that are short enough for a twin are given threads all the same."""
    monkeypatch.setattr("bootmix.mcmc._driver.segments.thread_count", lambda seconds: 3)
    with use_threads(3):
        yield


@given(d=st.integers(1, 6), n_warmup=st.integers(0, 9), thin=st.integers(1, 4), seed=st.integers(0))
def test_a_fixed_random_walk(d, n_warmup, thin, seed):
    covariance, start = np.eye(d) / 2 + 0.3, np.arange(d) / 3
    options = {"n_warmup": n_warmup, "thin": thin, "proposal": covariance, "n_chains": 2}
    trace = metropolis_hastings(compiled, start, 12, rng=seed, **options)
    for chain in range(2):
        steps = range(n_warmup + 12 * thin)
        twin = metropolis_steps(
            correlated, start, 1.0 + 0 * start, covariance, steps, draw_seed(seed), chain
        )
        path = [start, *(x for x, _ in twin)]
        assert_allclose(trace.draws[chain], path[n_warmup + thin :: thin], atol=1e-12)
        moved = np.diff(path[n_warmup:], axis=0).any(axis=1)
        assert_allclose(trace.acceptance_rate[chain], moved.mean())


@pytest.mark.parametrize("density", [correlated, compiled], ids=["python", "numba"])
@pytest.mark.parametrize(("d", "n_warmup"), [(1, 600), (2, 40), (3, 200)])
def test_a_random_walk_that_adapts(threaded, density, d, n_warmup):
    starts, seed = np.random.default_rng(0).normal(size=(3, d)), draw_seed(1)
    draws = metropolis_hastings(density, starts, 20, n_chains=3, n_warmup=n_warmup, rng=1).draws
    x, scales, covariance = warm_up(correlated, starts, n_warmup, seed)
    for c in range(3):
        steps = range(n_warmup, n_warmup + 20)
        twin = metropolis_steps(correlated, x[c], scales[c], covariance, steps, seed, c)
        assert_allclose(draws[c], [position for position, _ in twin], atol=1e-6)


def test_a_proposal_that_is_not_symmetric():
    def draw(x, rng):
        return rng.normal(x / 2 + 0.3, 0.5)

    def log_q(to, start):
        return -2 * np.sum((to - start / 2 - 0.3) ** 2)

    start, seed = np.zeros(2), draw_seed(1)
    trace = metropolis_hastings(correlated, start, 40, n_warmup=0, proposal=(draw, log_q), rng=1)
    for c, draws in enumerate(trace.draws):
        own = partial(draw, rng=keyed_generator(seed, c))
        twin = hastings_steps(correlated, start, own, log_q, range(40), seed, c)
        assert_array_equal(draws, list(twin))


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.parametrize("in_python", [True, False], ids=["python", "numba"])
@short_run
def test_gibbs_sweeps(threaded, in_python, scan):
    def blocks(first, second):
        return [([0], first), ([4, 1], None), ([3, 2], second)]

    start, seed = np.arange(5) / 4, draw_seed(1)
    given = blocks(one, two) if in_python else blocks(compiled_one, compiled_two)
    density = correlated if in_python else compiled
    trace = gibbs(given, start, 50, log_density=density, scan=scan, n_warmup=40, thin=2, rng=1)
    for c, draws in enumerate(trace.draws):
        rng = keyed_generator(seed, c) if in_python else np.random.RandomState()
        own, reseed = (
            blocks(partial(one, rng=rng), partial(two, rng=rng)),
            getattr(rng, "seed", None),
        )
        twin = gibbs_sweeps(own, correlated, start, 140, 40, scan == "random", seed, c, reseed)
        assert_allclose(draws, list(twin)[41::2], atol=1e-9)


def test_a_stored_state_has_its_fields_in_order_and_its_generators_whole():
    def state_of(seed, x):
        generators = [np.random.default_rng([seed, c]) for c in range(3)]
        return new_state(3, accepted=seed, x=x, generator=generators, proposed=x)

    x = np.arange(6.0).reshape(3, 2)
    state, other = state_of(7, x), state_of(8, -x)
    state["generator"][0].random(dtype=np.float32)  # which keeps half of a word for the next draw
    rows = to_rows(state)
    assert rows.shape == (3, 13)
    assert_array_equal(rows[:, :3], np.c_[[7] * 3, x])
    load_rows(other, rows)
    assert_array_equal(other["x"], x)
    for first, second in zip(state["generator"], other["generator"], strict=True):
        assert_array_equal(first.random(3, np.float32), second.random(3, np.float32))
