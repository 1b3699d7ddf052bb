"""The kernels of sequential Monte Carlo against their twins, and against known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix._core import kernels
from bootmix._core.seeds import draw_seed
from reference.mcmc import particles, splitting

seeds = st.integers(0, 2**32)


def random_mixtures(rng, k, d):
    whitenings = np.tril(rng.normal(0, 0.2, (2, k, d, d)), -1) + np.eye(d) * rng.uniform(0.5, 2)
    return rng.dirichlet(np.ones(k), 2), rng.normal(size=(2, k, d)), whitenings


def proposed(x, boundary, mixtures, step_size, seed, sweep, threads=1):
    n = len(x)
    out = np.empty_like(x), np.empty(n), np.empty(n), np.empty((n, 2)), np.empty(n)
    kernels.particles.propose(
        x, boundary, *mixtures, 9, step_size, seed, sweep, 0, 0, *out, threads
    )
    return out[0], *out[3:]


@given(
    st.integers(1, 19), st.integers(1, 9), st.integers(1, 4), st.sampled_from([0, 0.3, 1]), seeds
)
def test_proposals(variants, n, d, k, step_size, seed):
    rng, seed = np.random.default_rng(seed), draw_seed(seed)
    x, mixtures, boundary = rng.normal(size=(n, d)), random_mixtures(rng, k, d), rng.integers(n + 1)
    parts = [list(zip(*own, strict=True)) for own in zip(*mixtures, strict=True)]
    expected = [
        particles.propose(x[i], parts[int(i < boundary)], 9, step_size, seed, i, 5)
        for i in range(n)
    ]
    for _ in variants():
        found = proposed(x, boundary, mixtures, step_size, seed, 5, threads=3)
        for ours, theirs in zip(found, zip(*expected, strict=True), strict=True):
            assert_allclose(ours, theirs, 1e-9, 1e-9)


@pytest.mark.parametrize("step_size", [0, 0.4, 1])
@pytest.mark.parametrize("is_corrected", [True, False])
def test_moves_keep_their_target_unless_the_ratio_is_left_out(step_size, is_corrected):
    rng, n = np.random.default_rng(0), 20_000
    x, mixtures = rng.exponential(size=(n, 2)), random_mixtures(rng, 3, 2)
    log_priors, values = np.zeros(n), -2 * x.sum(axis=1)
    for sweep in range(10):
        y, log_q, thresholds = proposed(x, n // 3, mixtures, step_size, draw_seed(0), sweep)
        thresholds += (log_q[:, 0] - log_q[:, 1]) * (not is_corrected)
        new = y, np.where(y.min(axis=1) > 0, 0, -np.inf), -2 * y.sum(axis=1)
        kernels.particles.accept(x, log_priors, values, *new, thresholds, 0.5, 0)
    assert (stats.kstest(x.sum(axis=1), stats.gamma(2).cdf).pvalue > 1e-4) == is_corrected


@given(st.integers(1, 30), seeds)
def test_acceptances(variants, n, seed):
    rng = np.random.default_rng(seed)
    x, y, (*old, thresholds) = *rng.normal(size=(2, n, 3)), rng.normal(size=(3, n))
    new = np.where(
        rng.random((2, n)) < 0.3, rng.choice([np.nan, np.inf, -np.inf], (2, n)), old[::-1]
    )
    moves, faults = particles.accept(*old, *new, thresholds, 0.3, 0)
    for _ in variants():
        state = [array.copy() for array in (x, *old)]
        count, faulty = kernels.particles.accept(*state, y, *new, thresholds, 0.3, 0)
        assert (count, faulty) == (moves.sum(), faults.argmax() if faults.any() else -1)
        for ours, before, after in zip(state, (x, *old), (y, *new), strict=True):
            assert_array_equal(ours.T, np.where(moves, after.T, before.T))


@given(st.integers(4, 100), st.sampled_from([0, 0.01, 5, 1e8, 1e250]), seeds)
def test_rises(variants, n, scale, seed):
    values = -scale * np.random.default_rng(seed).exponential(size=n)
    expected = particles.next_rise(values, 0.7, 0.55)
    for _ in variants():
        assert kernels.particles.next_rise(values, 0.7, 0.55) == pytest.approx(expected, 0.012, 0)


@given(st.integers(3, 200), st.integers(1, 4), seeds)
def test_correlations(variants, n, d, seed):
    before, noise = np.random.default_rng(seed).standard_cauchy((2, n, d))
    after = (before + noise) * (np.arange(d) != 1)
    for _ in variants():
        found = kernels.particles.greatest_correlation(before, after)
        assert found == pytest.approx(particles.greatest_correlation(before, after), abs=1e-9)


def fitted(x, log_weights=None, most=8, n_forced=0):
    log_weights = np.zeros(len(x)) if log_weights is None else log_weights
    found = kernels.splitting.fit_mixtures(x, log_weights, np.array([0, len(x)]), most, n_forced, 1)
    return [array[0, found[0][0] > 0] for array in found]


@given(st.integers(20, 300), st.integers(1, 6), st.integers(1, 6), st.integers(0, 2), seeds)
def test_mixtures(variants, n, d, most, n_forced, seed):
    rng = np.random.default_rng(seed)
    x = (
        rng.normal(size=(n, d)) @ rng.normal(size=(d, d))
        + rng.normal(0, 8, (3, d))[np.arange(n) % 3]
    )
    log_weights = rng.uniform(-1, 0, n)
    expected = list(zip(*splitting.fit_mixtures(x, log_weights, most, n_forced), strict=True))
    for _ in variants():
        weights, means, whitenings = fitted(x, log_weights, most, n_forced)
        # Two ways of cutting can reach the same pair in either order.
        order, theirs = means[:, 0].argsort(), np.array(expected[1])[:, 0].argsort()
        for ours, other in zip((weights, means, whitenings), expected, strict=True):
            assert_allclose(ours[order], np.array(other)[theirs], 1e-5, 1e-5)


def test_a_small_tight_mode_gets_a_component_and_one_gaussian_does_not_split(variant):
    x = np.random.default_rng(0).normal(size=(1000, 4))
    assert len(fitted(x, n_forced=2)[0]) == 1
    x[::50] = 6 + x[::50] / 100
    weights, means, _ = fitted(x)
    assert_allclose(np.sort(weights), [0.02, 0.98], 1e-3)
    assert_allclose(means[weights.argmin()], 6, atol=0.01)


def test_copies_count_as_weight_and_a_single_point_still_gives_a_proposal(variant):
    x, counts = np.random.default_rng(0).normal(size=(90, 2)), np.arange(90) % 3 + 1
    for ours, other in zip(fitted(x.repeat(counts, 0)), fitted(x, np.log(counts)), strict=True):
        assert_allclose(ours, other, 1e-10, 1e-12)
    _, means, whitenings = fitted(np.tile([0.0, 7], (20, 1)))
    assert_array_equal(means, [[0, 7]])
    assert 0 < np.linalg.det(whitenings[0]) < np.inf
