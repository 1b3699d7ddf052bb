"""The random streams and the samplers on them."""

from itertools import islice

import numpy as np
import pytest
from scipy import stats

from bootmix._core import kernels
from bootmix._core.seeds import draw_seed
from reference import streams

pytestmark = pytest.mark.usefixtures("variant")
SEED = {"low": 1, "high": 2}


def drawn_indices(n, units, part=0, seed=SEED):
    rows = np.arange(n, dtype=np.int32)[None]
    return kernels.gather.resamples(rows, seed, np.asarray(units), part, 1)[0]


def test_xoshiro_gives_its_authors_sequence():
    # The reference implementation's output from this state, as the rand_xoshiro crate records it.
    expected = [41943041, 58720359, 3588806011781223, 3591011842654386, 9228616714210784205]
    assert kernels.probe.xoshiro(np.uint64([1, 2, 3, 4]), 5) == expected


def test_mix_is_splitmix64():
    assert streams.mix(streams.GOLDEN) == 0xE220A8397B1DCDAF  # its first output from seed 0


def test_streams_are_stable():
    assert draw_seed(0) == {"low": 11749869230777074271, "high": 4976686463289251617}
    assert kernels.probe.stream_words(SEED, 3, 4, 2) == [14277145768975771230, 4550458709824082170]
    assert drawn_indices(10, [3], 4).tolist() == [[0, 3, 6, 8, 7, 0, 2, 6, 4, 9]]
    assert kernels.probe.binomials(SEED, 10**7, 2e-4, 3).tolist() == [1918, 1913, 1951]


def test_rejected_words_are_skipped():
    n = 300_000  # rejects about 12 words of each resample
    assert n * (2**32 % n) / 2**32 > 10
    expected = list(islice(streams.indices(SEED, 5, 0, n), n))
    np.testing.assert_array_equal(drawn_indices(n, [5]), [expected])


def test_indices_are_unbiased_where_a_plain_multiply_is_not():
    # Below 3 * 2^30, a multiply without rejection gives multiples of three half of the time.
    drawn = kernels.probe.indices(SEED, 3 * 2**30, 30_000)
    assert stats.chisquare(np.bincount(drawn % 3)).pvalue > 1e-3


@pytest.mark.parametrize("neighbour", ["unit", "part", "low", "high", "position"])
def test_neighbouring_streams_are_independent(neighbour):
    units = np.arange(0, 40_000, 2)
    first = drawn_indices(8, units)
    second = {
        "unit": drawn_indices(8, units + 1),
        "part": drawn_indices(8, units, part=1),
        "low": drawn_indices(8, units, seed={"low": 2, "high": 2}),
        "high": drawn_indices(8, units, seed={"low": 1, "high": 3}),
        "position": np.roll(first, 1, axis=1),
    }[neighbour]
    assert stats.chisquare(np.bincount((8 * first + second).ravel(), minlength=64)).pvalue > 1e-3


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (5, 0.3),
        (1000, 0.005),
        (20, 0.5),
        (60, 0.2),
        (10_000, 0.2048),
        (2100, 0.9995),
        (4 * 10**9, 5e-7),
    ],
)
def test_binomial_distribution(n, p):
    drawn = kernels.probe.binomials(SEED, n, p, 200_000)
    law = stats.binom(n, p)
    edges = np.unique(law.ppf(np.linspace(0.0005, 0.9995, 200)))
    edges = edges[edges < n]
    observed = np.bincount(np.searchsorted(edges, drawn), minlength=len(edges) + 1)
    expected = len(drawn) * np.diff(law.cdf(edges), prepend=0, append=1)
    assert stats.chisquare(observed, expected).pvalue > 1e-3


@pytest.mark.parametrize(("n", "p", "only"), [(0, 0.5, 0), (7, 0.0, 0), (7, 1.0, 7)])
def test_binomial_without_chance(n, p, only):
    assert set(kernels.probe.binomials(SEED, n, p, 50)) == {only}


@pytest.mark.parametrize("shape", [1, 2, 3.5, 5000, 4e9])
def test_gamma_distribution(shape):
    drawn = kernels.probe.gammas(SEED, shape, 100_000)
    assert stats.kstest(drawn, stats.gamma(shape).cdf).pvalue > 1e-3
