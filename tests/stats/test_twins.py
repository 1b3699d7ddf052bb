"""The kernels for schemes and summaries against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix._core import kernels
from bootmix._core.kernels.enums import DrawKind
from bootmix._graph.graph import Graph
from bootmix._graph.lowering import Program
from bootmix.stats._intervals import acceleration, restore_ties
from reference.resample import order, schemes, statistic, summaries, sums

pytestmark = pytest.mark.usefixtures("variant")
SEED, UNITS, PART = {"low": 2**63 + 5, "high": 7}, np.arange(4, 7), 1
BLOCKS = ["CIRCULAR", "MOVING", "STATIONARY"]
sizes = st.integers(8, 70) | st.sampled_from([511, 513, 1300])


def design(kind, edges, length=1):
    return kernels.schemes.Design(DrawKind[kind], PART, np.array(edges), length)


@given(sizes=st.lists(st.integers(1, 40) | st.just(1300), min_size=1, max_size=4))
def test_positions_within_strata(sizes):
    edges = np.cumsum([0, *sizes])
    found = kernels.schemes.positions(design("STRATA", edges), SEED, UNITS, 2)
    expected = [schemes.positions("STRATA", edges, 1, SEED, int(u), PART) for u in UNITS]
    assert_array_equal(found, expected)


@given(n=sizes, kind=st.sampled_from(BLOCKS), length=st.integers(2, 7))
def test_blocks_and_their_sums(n, kind, length):
    blocks, units = design(kind, [0, n], length), UNITS.tolist()
    expected = [schemes.positions(kind, [0, n], length, SEED, unit, PART) for unit in units]
    assert_array_equal(kernels.schemes.positions(blocks, SEED, UNITS, 2), expected)
    terms = np.random.default_rng(n).integers(-99, 99, (3, n)).astype(float)
    running = np.pad(terms.cumsum(axis=1), [(0, 0), (1, 0)])
    expected = [schemes.block_sums(terms, kind, length, SEED, unit, PART) for unit in units]
    assert_array_equal(kernels.schemes.block_sums(blocks, running, SEED, 4, 3, 2).T, expected)


@given(n=st.integers(2, 70), n_terms=st.sampled_from([1, 2, 5, 17]))
def test_sums_of_data_sets(n, n_terms):
    rng = np.random.default_rng(n)
    columns, centres = rng.integers(-99, 99, (4, n)).astype(float), np.arange(4.0)
    factors, seeds = rng.integers(4, size=(3, n_terms, 2)), rng.integers(2**64, None, (3, 2), "u8")
    found = kernels.sums.sums_of_data_sets(columns, centres, factors, seeds, 4, 66, 1, 2)
    expected = sums.sums_of_data_sets(columns, centres, factors, seeds, [4, 5, 69], 1)
    assert_array_equal(found[..., [0, 1, 65]], expected)


@given(n=sizes)
def test_dirichlet_weights(n):
    found = kernels.schemes.weights(design("DIRICHLET", [0, n]), SEED, UNITS, 2)
    assert_allclose(found, [schemes.weights(n, SEED, int(unit), PART) for unit in UNITS], 1e-11)


@given(counts=st.lists(st.integers(0, 40) | st.just(10**10), min_size=1, max_size=20))
def test_counted_weights(counts):
    edges, running = np.array([0, len(counts)]), np.cumsum([0, *counts])
    counted = kernels.schemes.Design(DrawKind["COUNTED"], PART, edges, 1, running)
    expected = [schemes.counted_weights(counts, SEED, unit, PART) for unit in UNITS.tolist()]
    assert_array_equal(kernels.schemes.weights(counted, SEED, UNITS, 2), expected)


@given(sizes=st.lists(st.integers(2, 40), min_size=1, max_size=5))
def test_rao_wu_weights(sizes):
    edges = np.cumsum([0, *sizes])
    expected = [schemes.rao_wu_weights(edges, SEED, unit, PART) for unit in UNITS.tolist()]
    assert_allclose(kernels.schemes.weights(design("RAO_WU", edges), SEED, UNITS, 2), expected)


@given(n=sizes, kind=st.sampled_from(["STRATA", "DIRICHLET", *BLOCKS]))
def test_counted_sums(n, kind):
    terms = np.random.default_rng(n).normal(size=(2, n))
    edges = [0, 5, n] if kind == "STRATA" else [0, n]
    found = kernels.schemes.counted_sums(design(kind, edges, 3), terms, SEED, 4, 3, 2)
    expected = [schemes.counted_sums(terms, kind, edges, 3, SEED, int(u), PART) for u in UNITS]
    assert_allclose(found.T, expected, 1e-10, 1e-10)


@pytest.mark.parametrize("n", [1, 100, 2048, 2049, 4096, 7000])
def test_the_rows_that_are_summed(n):
    rows = kernels.sums.summed_rows(n, SEED, 4, PART)
    assert_array_equal(rows, sums.summed_rows(n, SEED, 4, PART))
    x, factors = np.arange(n)[None] ** 2.0, np.zeros((1, 1), np.int64)
    found = kernels.sums.resampled_sums(x, np.zeros(1), factors, SEED, 4, 1, PART, 1)
    assert found == x[0, rows].sum()


@given(n=sizes, kind=st.sampled_from(["STRATA", *BLOCKS, "LEAVE_OUT", "REPLACE_ONE", "THE_DATA"]))
def test_the_samples_that_a_program_gets(n, kind):
    g, cell_of, worth = Graph(), np.arange(n, dtype=np.uint32) % 3, np.array([1, 1e4, 1e8])
    size, counts = g.input("size"), g.input("counts", g.constant(3))
    rows, known = g.input("rows", size), g.input("known")
    outputs = [size, g.dot(rows, g.arange(size)), g.add(g.dot(counts, g.column(worth)), known)]
    program, edges = Program(g, outputs, [], {size: n}), [0, n] if kind in BLOCKS else [0, 5, n]
    at, order = program.offsets, np.arange(n)
    draws = kernels.statistic.Draws(
        design(kind, edges, 3), n, order, None, order, cell_of, None, np.bincount(cell_of) * 1.0,
        at[rows], n, at[counts], at[size],
    )  # fmt: skip
    found, verdicts = kernels.statistic.interpret(
        program.kernel, [draws], np.array([at[known]]), UNITS[:, None] / 8, SEED, UNITS, 2
    )

    def summary(rows):
        return [len(rows), rows @ np.arange(len(rows)), worth[rows % 3].sum()]

    expected = [statistic.interpret(summary, kind, edges, 3, SEED, int(u), PART) for u in UNITS]
    assert_array_equal(found, expected + np.outer(UNITS, [0, 0, 1 / 8]))
    assert not verdicts.any()


@given(st.lists(st.lists(st.integers(1, 3000), min_size=1, max_size=5), min_size=1, max_size=3))
def test_multinomial_counts(strata):
    cells, edges = np.concatenate(strata), np.cumsum([0, *map(len, strata)])
    draws = kernels.statistic.Draws(
        design("MULTINOMIAL", edges), cells.sum(), *[None] * 5, cells * 1.0, -1, 0, -1, -1
    )
    expected = statistic.cell_counts(cells.tolist(), edges, SEED, 4, PART)
    assert_array_equal(kernels.statistic.cell_counts(draws, SEED, 4), expected)


@pytest.mark.parametrize("n", [100, 4096, 4097, 9000])
def test_counts_by_blocks(n):
    draws = kernels.statistic.Draws(
        design("BY_BLOCKS", [0, n]), n, *[None] * 5, np.ones(n), -1, 0, -1, -1
    )
    expected = statistic.counts_by_blocks(n, SEED, 4, PART)
    assert_array_equal(kernels.statistic.cell_counts(draws, SEED, 4), expected)


def test_spaced_order_statistics_have_the_distribution_of_sorted_resamples():
    rng, ranks = np.random.default_rng(0), np.array([3, 100, 101])
    x = np.sort(rng.normal(size=200))
    ours = kernels.order.spaced_order_statistics(x, ranks, SEED, 0, 5000, 0, 2)
    theirs = order.spaced_order_statistics(x, ranks, 5000, rng)
    for combination in ([1, 0, 0], [0, 1, 0], [0, -1, 1]):
        assert stats.ks_2samp(combination @ ours, combination @ theirs).pvalue > 1e-3


@given(n=sizes, n_slices=st.integers(1, 3))
def test_summaries_of_a_distribution(n, n_slices):
    rng = np.random.default_rng(n)
    exact, estimates = rng.integers(-3, 4, (n_slices, n)) / 10, np.full(n_slices, 0.1)
    rounded = exact * (1 + 2e-16 * rng.integers(-2, 3, exact.shape))
    values, levels = rounded.copy(), rng.random((2, n_slices))
    restore_ties(values, estimates)
    described = kernels.summaries.describe(values, estimates, 2)
    ends = kernels.summaries.quantiles(values, levels, 2)
    others = kernels.summaries.sum_of_others(values)
    for s, own in enumerate(values):
        assert_array_equal(own, summaries.restore_ties(rounded[s], 0.1, 2.0**-52))
        assert_array_equal(own == 0.1, exact[s] == 0.1)
        assert_allclose(described[:, s], summaries.describe(own, 0.1), atol=1e-13)
        assert_allclose(ends[:, s], summaries.quantiles(own, levels[:, s]), atol=1e-13)
        assert_allclose(others[s], summaries.sum_of_others(own), atol=1e-11)


def awkward_values(n, distinct, layout, special):
    """With ties, in an order that may defeat a pivot, and with a few values that are not finite."""
    rng = np.random.default_rng(n)
    x = rng.integers(-distinct, distinct + 1, n) / 7
    x[rng.integers(n, size=len(special))] = special
    return {"random": x, "rising": np.sort(x), "falling": np.sort(x)[::-1].copy()}[layout]


def awkward(most):
    return st.builds(
        awkward_values,
        st.integers(1, 40) | st.integers(1, most),
        st.sampled_from([0, 1, 5, 10**6]),
        st.sampled_from(["random", "rising", "falling"]),
        st.lists(st.sampled_from([np.inf, -np.inf, np.nan]), max_size=2),
    )


@pytest.mark.parametrize("decimals", [1, 9])
def test_quantiles_between_every_pair_of_neighbours(decimals):
    for n in range(2, 300):
        x, levels = np.random.default_rng(n).normal(size=n).round(decimals), np.arange(0.5, n) / n
        found = kernels.summaries.quantiles(x[None], levels[:, None], 1)[:, 0]
        assert_allclose(found, summaries.quantiles(x, levels), atol=1e-13)


@given(x=awkward(600))
def test_quantiles_at_every_rank(x):
    levels = np.linspace(0, 1, 2 * len(x) + 1)
    found = kernels.summaries.quantiles(x[None], levels[:, None], 1)[:, 0]
    ordered, places = np.sort(x), (len(x) - 1) * levels
    low, high = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    with np.errstate(invalid="ignore"):
        expected = np.where(low == high, low, (1 - places % 1) * low + places % 1 * high)
    assert_array_equal(found, np.nan if np.isnan(x).any() else expected)
    extremes = kernels.summaries.describe(x[None], np.zeros(1), 1)[3:, 0]
    assert_array_equal(extremes, [x.min(), x.max()])


@given(x=awkward(256))
def test_centres_and_terms(x):
    columns, factors = np.stack([x, x[::-1] + 9]), np.array([[1, -1, -1], [0, 1, -1], [0, 0, 1]])
    centres = kernels.summaries.typical_values(np.asfortranarray(columns))
    assert_array_equal(centres, [summaries.typical_values(column) for column in columns])
    with np.errstate(invalid="ignore"):
        expected = summaries.terms(columns, centres, factors)
    assert_array_equal(kernels.summaries.terms(columns, centres, factors), expected)
    expected = list(map(summaries.drop_large_centres, columns, centres))
    assert kernels.summaries.drop_large_centres(columns, centres) == any(expected)
    assert_array_equal(centres, expected)


@given(sizes=st.lists(sizes, min_size=1, max_size=3), bias_correction=st.floats(-1, 1))
def test_the_acceleration_and_the_levels_of_bca(sizes, bias_correction):
    parts = [np.random.default_rng(n).lognormal(size=n) for n in sizes]
    found = acceleration(
        lambda: [np.array_split(part, 2) for part in parts], np.zeros(1), np.full(1, 3.0)
    )
    assert_allclose(found, summaries.acceleration(*parts), 1e-8)
    levels = kernels.summaries.bca_levels(np.array([bias_correction]), found, -1.96)
    assert_allclose(levels[:, 0], summaries.bca_levels(bias_correction, found[0], -1.96))


@pytest.mark.parametrize("n", [2, 15, 16, 17, 32, 33, 63, 64, 65])
def test_a_unit_of_few_rows_has_the_same_sums_alone_as_among_others(n):
    columns, seed = np.random.default_rng(n).normal(size=(2, n)), {"low": 3, "high": 4}
    given = columns, np.array([0.5, 0]), np.array([[0, -1], [0, 1]]), seed
    together = kernels.sums.resampled_sums(*given, 5, 27, 1, 2)
    alone = [kernels.sums.resampled_sums(*given, unit, 1, 1, 1) for unit in range(5, 32)]
    np.testing.assert_array_equal(together, np.hstack(alone))


@pytest.mark.parametrize("n", [2**19, 2**19 + 1, 2**20 + 5000])
def test_sums_that_pause_to_look_for_ctrl_c(n):
    """Two panels of terms, and more groups of units than threads."""
    x, factors = np.arange(n)[None] % 1009.0, np.zeros((17, 1), np.int64)
    found = kernels.sums.resampled_sums(x, np.zeros(1), factors, SEED, 4, 3, PART, 2)
    expected = [x[0, kernels.sums.summed_rows(n, SEED, u, PART)].sum() for u in UNITS.tolist()]
    assert_array_equal(found, np.tile(expected, (17, 1)))


@pytest.mark.parametrize("n_terms", [1, 2, 3, 9])
def test_sums_of_resamples_in_which_a_word_is_skipped(n_terms):
    """With 2,000 rows that happens to one resample in 1,700."""
    x, units = np.arange(2000.0)[None] ** 2, np.arange(8000)
    factors = np.zeros((n_terms, 1), np.int64)
    found = kernels.sums.resampled_sums(x, np.zeros(1), factors, SEED, 0, len(units), PART, 2)
    drawn = (kernels.gather.resamples(x, SEED, some, PART, 1) for some in np.split(units, 100))
    assert (found == np.hstack([one.sum(axis=-1) for one in drawn])).all()


@pytest.mark.parametrize("largest", [1, 1000], ids=["small cells", "a byte overflows"])
def test_counts_of_many_cells(largest):
    """The kernel is told that every cell is small, so it must notice an overflow by itself."""
    cell_of, n = (
        np.r_[np.zeros(largest - 1), np.arange(5000)[::-1]].astype(np.uint32),
        4999 + largest,
    )
    plain = design("STRATA", [0, n])
    draws = kernels.statistic.Draws(
        plain, n, *[None] * 3, cell_of, None, np.ones(5000), -1, 0, -1, -1
    )
    rows = kernels.schemes.positions(plain, SEED, UNITS[:1], 1)[0]
    expected = np.bincount(cell_of[rows], minlength=5000)
    assert_array_equal(kernels.statistic.cell_counts(draws, SEED, 4), expected)


@pytest.mark.parametrize("n", [256, 257, 263, 1000])
def test_the_sum_of_others_does_not_cancel_at_an_outlier(n):
    for place in (0, 100, n - 1):
        x = np.where(np.arange(n) == place, 1e30, np.arange(n))
        found = kernels.summaries.sum_of_others(x[None], np.array([7.0]))[0]
        assert_allclose(found, summaries.sum_of_others(x) + 7, 1e-15)


def test_counts_and_copies_of_resamples_in_which_words_are_skipped():
    """With this many rows, a chunk in fifty has such a word."""
    n, plain = 200_000, design("STRATA", [0, 200_000])
    rows = kernels.schemes.positions(plain, SEED, UNITS[:1], 1)[0]
    for cell_of in (None, np.arange(n, dtype=np.uint32) % 50):
        cells = np.arange(n) if cell_of is None else cell_of
        draws = kernels.statistic.Draws(
            plain, n, *[None] * 3, cell_of, None, np.bincount(cells) * 1.0, -1, 0, -1, -1
        )
        expected = np.bincount(cells[rows], minlength=cells.max() + 1)
        assert_array_equal(kernels.statistic.cell_counts(draws, SEED, 4), expected)
    x = np.arange(2.0 * n).reshape(2, n)
    assert_array_equal(kernels.gather.resamples(x, SEED, UNITS[:1], PART, 1)[:, 0], x[:, rows])
