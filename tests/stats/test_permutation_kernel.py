"""The permutations that the kernel draws: its twin's, and uniform."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

from bootmix._core.seeds import draw_seed
from bootmix.stats import Stratified, permutation_test
from bootmix.stats._resampling.permutations import Permutations
from reference.resample import permutations

SEED = draw_seed(0)


def laid_out(kind, sizes, strata, n_resamples):
    """The kernel's permutations, and the twin's arguments."""
    scheme = Stratified(strata)
    ours = Permutations([np.zeros(n) for n in sizes], kind, scheme, n_resamples)
    homes = np.repeat(range(len(sizes)), sizes)
    if kind == "samples":
        strata = np.tile(range(sizes[0]), len(sizes))
    elif kind == "pairings":
        homes = homes[: sizes[0]]
    blocks = [
        [np.flatnonzero((strata == one) & (homes == s)).tolist() for s in range(homes.max() + 1)]
        for one in dict.fromkeys(strata)
    ]
    return ours, (blocks, len(sizes) * (kind == "pairings"), bool(ours.total), SEED)


@given(
    st.sampled_from(["independent", "samples", "pairings"]),
    st.lists(st.sampled_from([3, 4, 40, 64, 130, 700]), min_size=2, max_size=3),
    st.integers(1, 2),
)
def test_drawn_rows_are_the_twins(variants, kind, sizes, n_strata):
    sizes = sizes if kind == "independent" else sizes[:1] * len(sizes)
    strata = np.arange(sum(sizes) if kind == "independent" else sizes[0]) % n_strata
    expected = [permutations.rows(*laid_out(kind, sizes, strata, 1)[1], unit) for unit in (0, 7)]
    for _ in variants():
        found = laid_out(kind, sizes, strata, 1)[0].rows(SEED, np.array([0, 7]))
        assert_array_equal(np.hstack(found), list(map(np.concatenate, expected)))


def test_a_long_shuffle_rejects_the_words_that_the_twin_does(variant):
    """Of 300,000 steps, about five draw half a word that would bias them."""
    ours = Permutations([np.zeros(300_000)], "pairings", None, 1)
    assert_array_equal(ours.rows(SEED, np.array([0]))[0], long_shuffle())


@cache
def long_shuffle():
    return permutations.rows([[range(300_000)]], 1, False, SEED, 0)


@pytest.mark.parametrize(
    ("kind", "sizes", "strata"),
    [
        ("independent", [2, 3, 2], [0] * 7),
        ("independent", [4, 4], [0, 1, 2, 1, 1, 0, 0, 1]),
        ("samples", [3, 3, 3], [0] * 3),
        ("pairings", [5, 5], [0, 1, 0, 1, 1]),
    ],
)
def test_enumerated_rows_are_the_twins(variant, kind, sizes, strata):
    ours, twins = laid_out(kind, sizes, np.array(strata), np.inf)
    found = np.hstack(ours.rows(SEED, np.arange(ours.total)))
    expected = [np.concatenate(permutations.rows(*twins, unit)) for unit in range(ours.total)]
    assert_array_equal(found, expected)
    assert len(np.unique(found, axis=0)) == ours.total
    with pytest.raises(IndexError):
        permutations.rows(*twins, ours.total)


@pytest.mark.parametrize(
    "statistic", [lambda x, y: np.median(x) + y.sum(), lambda x, y: x[0] + np.diff(y).max()]
)
def test_programs_take_the_twins_counts_and_rows(variant, statistic):
    pool, strata = np.random.default_rng(0).permutation(200) * 1.0, np.arange(200) % 9 // 7
    options = {"scheme": Stratified(strata), "n_resamples": 9, "rng": 0, "engine": "compiled"}
    found = permutation_test((pool[:70], pool[70:]), statistic, **options).null_distribution
    twins = laid_out("independent", [70, 130], strata, 9)[1]
    expected = [
        permutations.interpret(lambda i, j: statistic(pool[i], pool[j]), *twins, unit)
        for unit in range(9)
    ]
    assert_array_equal(found, expected)


@pytest.mark.parametrize("sizes", [[50, 50], [2, 98], [97, 33], [1100, 2], [9, 11], [20, 30, 40]])
def test_splits_are_uniform(sizes):
    n, count = sum(sizes), 4000
    ours = Permutations([np.zeros(size) for size in sizes], "independent", None, count)
    first, *_, last = drawn = ours.rows(SEED, np.arange(count))
    assert_array_equal(np.sort(np.hstack(drawn)), np.tile(np.arange(n), (count, 1)))
    for place in (first[:, 0], first[:, -1], last[:, 0]):
        assert stats.chisquare(np.bincount(place * 10 // n)).pvalue > 1e-4
    # The number of a sample's rows that stay in it is hypergeometric.
    stayed, law = (first < sizes[0]).sum(axis=1), stats.hypergeom(n, sizes[0], sizes[0])
    assert abs(stayed.mean() - law.mean()) < 4 * law.std() / count**0.5
    assert abs(stayed.var() / law.var() - 1) < 4 * ((2 + law.stats("k")) / count) ** 0.5
