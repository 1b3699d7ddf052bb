"""The kernels of pyx/core/ against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._core.kernels.merge import add_in_order
from reference.core import merge, probe

SEED = {"low": 1, "high": 2}
words = st.integers(0, 2**64 - 1)


@given(n_blocks=st.integers(0, 70), size=st.integers(1, 37), seed=st.integers(0))
def test_blocks_are_added_in_order(n_blocks, size, seed):
    rng = np.random.default_rng(seed)
    totals, blocks = rng.normal(size=size), rng.standard_cauchy((size, n_blocks)).T ** 3
    expected = merge.add_in_order(totals, blocks)
    add_in_order(totals, blocks)
    assert_array_equal(totals, expected)


@given(state=st.lists(words, min_size=4, max_size=4), n=st.integers(1, 2**31))
def test_random_integers(state, n, variants):
    key = {"low": state[0], "high": state[1]}, *state[2:]
    for _ in variants():
        assert kernels.probe.xoshiro(np.array(state, np.uint64), 9) == probe.xoshiro(state, 9)
        assert kernels.probe.stream_words(*key, 9) == probe.stream_words(*key, 9)
        assert_array_equal(kernels.probe.indices(key[0], n, 37), probe.indices(key[0], n, 37))


def test_normals(variants):
    expected = probe.normals(SEED, 20_000)
    assert np.abs(expected).max() > 3.66  # so the ziggurat's tail is among them
    for _ in variants():
        assert_allclose(kernels.probe.normals(SEED, 20_000), expected, rtol=1e-10)


@pytest.mark.parametrize("shape", [0.1, 1, 1.01, 3.5, 5000])
def test_gammas(shape, variants):
    expected = probe.gammas(SEED, shape, 2000)
    for _ in variants():
        assert_allclose(kernels.probe.gammas(SEED, shape, 2000), expected, rtol=1e-9)


@pytest.mark.parametrize(("n", "p"), [(5, 0.3), (2100, 0.9995), (20, 0.5), (60, 0.8), (10**7, 0.2)])
def test_binomials(n, p, variants):
    expected = probe.binomials(SEED, n, p, 500)
    for _ in variants():
        assert_array_equal(kernels.probe.binomials(SEED, n, p, 500), expected)


@pytest.mark.parametrize("tilt", [0, -1, 3, 4, 20, 100])
def test_devroye_draws(tilt, variants):
    expected = probe.devroye_draws(SEED, tilt, 1000)
    for _ in variants():
        assert_allclose(kernels.probe.devroye_draws(SEED, tilt, 1000), expected, rtol=1e-9)


@pytest.mark.parametrize("count", [1, 32, 33, 1024, 2100])
def test_polya_gammas(count, variants):
    tilts = np.random.default_rng(0).normal(size=count) * np.resize([0, 1, 1, 5, 1e4, 1e100], count)
    expected = probe.polya_gammas(SEED, tilts)
    for _ in variants():
        assert_allclose(kernels.probe.polya_gammas(SEED, tilts), expected, rtol=1e-9)


def test_polya_gammas_come_to_an_end_at_any_tilt(variant):
    draws = kernels.probe.polya_gammas(SEED, np.resize([np.nan, np.inf, 1e308, 1e-320, 1], 500))
    assert np.all(draws[3::5] > 0)
    assert np.all(draws[4::5] > 0)


@given(x=st.floats(1e-300, 707))
def test_exp_and_log(x, variants):
    for _ in variants():
        assert_allclose(kernels.probe.exp_and_log(x), probe.exp_and_log(x), rtol=1e-15)
