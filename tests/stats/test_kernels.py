"""The resampling kernels against their references, and their distributions on many rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix._core import kernels
from reference.resample import gather as gather_twins
from reference.resample import order as order_twins
from reference.resample import sums as sums_twins

pytestmark = pytest.mark.usefixtures("variant")
SEED = {"low": 2**63 + 5, "high": 7}
sizes = st.integers(2, 70) | st.sampled_from([511, 512, 513, 2047, 2048])


@given(n=sizes, n_slices=st.sampled_from([1, 3, 17]), dtype=st.sampled_from("?bhfdD"))
def test_resamples(n, n_slices, dtype):
    sample = np.random.default_rng(n).integers(0, 100, (n_slices, n)).astype(dtype)
    units = np.array([0, 9, 2**40])
    drawn = kernels.gather.resamples(sample, SEED, units, 2, 2)
    assert_array_equal(drawn, gather_twins.resamples(sample, SEED, units, 2), strict=True)


@given(n=sizes, n_terms=st.integers(1, 35))
def test_resampled_sums(n, n_terms):
    rng = np.random.default_rng(n)
    columns, centres = rng.integers(-99, 99, (3, n)).astype(float), np.array([1.0, -2.0, 0.0])
    factors = rng.integers(0, 3, (n_terms, 3))
    factors[np.arange(3) > rng.integers(0, 3, (n_terms, 1))] = -1
    sums = kernels.sums.resampled_sums(columns, centres, factors, SEED, 4, 3, 1, 2)
    assert_array_equal(
        sums, sums_twins.resampled_sums(columns, centres, factors, SEED, [4, 5, 6], 1)
    )


@given(n=sizes, n_slices=st.integers(1, 3), distinct=st.sampled_from([2, 10**6]))
def test_counted_order_statistics(n, n_slices, distinct):
    rng = np.random.default_rng(n)
    columns = rng.integers(0, distinct, (n_slices, n)).astype(float)
    ranks = np.unique([0, n - 1, *rng.integers(0, n, 3)])
    order = np.argsort(columns).astype(np.uint32)
    found = kernels.order.counted_order_statistics(np.sort(columns), order, ranks, SEED, 4, 3, 1, 2)
    assert_array_equal(
        found, order_twins.counted_order_statistics(columns, ranks, SEED, [4, 5, 6], 1)
    )


def counts_by_group(groups, n_units):
    """How often each resample draws from each group of rows."""
    columns = (groups == np.arange(groups.max() + 1)[:, None]).astype(float)
    terms = np.arange(len(columns))[:, None]
    return kernels.sums.resampled_sums(columns, 0 * columns[:, 0], terms, SEED, 0, n_units, 0, 2)


@pytest.mark.parametrize("n", [2049, 4096, 7000])
@pytest.mark.parametrize("layout", ["runs", "interleaved"])
def test_blocked_sums_are_multinomial(n, layout):
    groups = np.arange(n) * 18 // n if layout == "runs" else np.arange(n) % 18
    groups[-1] = 18  # the last row alone
    n_units = 6000
    counts = counts_by_group(groups, n_units)
    assert_array_equal(counts.sum(axis=0), n)
    p = np.bincount(groups) / n
    covariance = n * (np.diag(p) - np.outer(p, p))
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((counts.mean(axis=1) - n * p) / sd).max() < 4.5 / np.sqrt(n_units)
    error = (np.cov(counts) - covariance) / np.outer(sd, sd)
    assert np.abs(error).max() < 4.5 * np.sqrt(3 / n_units)


def test_blocked_sums_reach_every_row_equally():
    n, n_units = 2048 + 77, 200
    counts = counts_by_group(np.arange(n), n_units)
    assert stats.chisquare(counts.sum(axis=1)).pvalue > 1e-3
    assert_allclose(np.mean(counts == 0), (1 - 1 / n) ** n, atol=4 * 0.5 / np.sqrt(counts.size))


@pytest.mark.parametrize(("n", "rank"), [(5, 0), (5, 2), (5, 4), (10_000, 4999), (10_000, 9998)])
def test_spaced_order_statistic_has_the_exact_distribution(n, rank):
    rows = np.arange(n, dtype=float)
    drawn = kernels.order.spaced_order_statistics(rows, np.array([rank]), SEED, 0, 50_000, 0, 2)[0]
    # It is at most row i when more than `rank` draws are.
    cdf = stats.binom.sf(rank, n, (rows + 1) / n)
    observed = np.bincount(drawn.astype(int), minlength=n).cumsum() / len(drawn)
    assert np.abs(observed - cdf).max() < stats.kstwo.isf(1e-3, len(drawn))


def test_spaced_order_statistics_have_the_exact_joint_distribution():
    n, ranks = 5, np.array([1, 2, 4])
    every_resample = np.sort(np.indices((n,) * n).reshape(n, -1), axis=0)[ranks]
    drawn = kernels.order.spaced_order_statistics(np.arange(5.0), ranks, SEED, 0, 100_000, 0, 2)
    exact, observed = (
        np.bincount(np.ravel_multi_index(cells.astype(int), (n,) * 3), minlength=n**3)
        for cells in (every_resample, drawn)
    )
    expected = exact[exact > 0] * drawn.shape[1] / n**n
    assert stats.chisquare(observed[exact > 0], expected).pvalue > 1e-3
