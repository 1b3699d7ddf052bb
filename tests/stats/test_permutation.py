"""`permutation_test`: SciPy's answers, both engines alike, its schemes, and its size."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix import use_executor
from bootmix.stats import Block, Clustered, Stratified, permutation_test
from bootmix.stats._engines.permuted import PermutedEngine, PermutedFormula
from bootmix.stats._resampling.permutations import Permutations

X, Y = np.random.default_rng(0).normal(size=(2, 72))
ROWS = np.arange(72)
UNEQUAL = np.sqrt(ROWS).astype(int)


def difference(x, y, axis=-1):
    return x.mean(axis) - y.mean(axis)


def branching(x, y):
    if x.mean() > y.mean():
        return x.max()
    return np.median(y)


OF_ANY_SIZES = {
    "means": difference,
    "medians": lambda x, y: np.median(x) - np.median(y),
    "Welch": lambda x, y: stats.ttest_ind(x, y, equal_var=False).statistic,
    "Mann-Whitney": lambda x, y: stats.mannwhitneyu(x, y).statistic,
    "Kolmogorov-Smirnov": lambda x, y: stats.ks_2samp(x, y).statistic,
    "Kruskal": lambda x, y: stats.kruskal(x, y).statistic,
    "pooled": lambda x, y: (x > np.median(np.r_[x, y])).mean() / np.concatenate([x, y]).std(),
    "tails": lambda x, y: np.array([np.sort(x)[-3:].sum(), y[y > 0].sum(), len(x)]),
    "ordered": lambda x, y: np.cumsum(x).max() - y[0],
    "branching": branching,
}
OF_PAIRS = {
    "Pearson": lambda x, y: np.corrcoef(x, y)[0, 1],
    "Spearman": lambda x, y: stats.spearmanr(x, y).statistic,
    "Kendall": lambda x, y: stats.kendalltau(x, y).statistic,
    "signed ranks": lambda x, y: (stats.rankdata(abs(x - y)) * np.sign(x - y)).sum(),
    "Wilcoxon": lambda x, y: stats.wilcoxon(x, y).statistic,
    "masked": lambda x, y: np.median(y[x > 0]) + np.diff(y[1:] - x[:-1]).max(),
    "slope": lambda x, y: np.polyfit(x, y, 1)[0] + (x * Y).sum(),
}
DESIGNS = {
    "independent": ("independent", None, (X, Y[:50])),
    "independent, tied": ("independent", None, (X.round(), Y.round())),
    "independent, strata": ("independent", Stratified(np.arange(144) % 5), (X, Y)),
    "independent, clusters": ("independent", Clustered(np.arange(144) // 4), (X, Y)),
    "independent, unequal": ("independent", [Clustered(UNEQUAL), Clustered(ROWS // 5 + 9)], (X, Y)),
    "samples": ("samples", None, (X, Y)),
    "samples, clusters": ("samples", Clustered(UNEQUAL), (X, Y)),
    "pairings": ("pairings", None, (X.round(1), Y)),
    "pairings, strata": ("pairings", Stratified(UNEQUAL), (X, Y)),
    "pairings, clusters": ("pairings", Clustered(ROWS % 12), (X, Y)),
    "pairings, unequal": ("pairings", Clustered(UNEQUAL), (X[UNEQUAL], Y)),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_both_engines_give_the_same_distribution(design):
    kind, scheme, data = DESIGNS[design]
    options = {"permutation_type": kind, "scheme": scheme, "n_resamples": 20, "rng": 1}
    for name, statistic in (OF_ANY_SIZES | ({} if kind == "independent" else OF_PAIRS)).items():
        if (kind, name) == ("pairings", "Kruskal"):  # it never varies, so SciPy's rounding shows
            continue
        ours = permutation_test(data, statistic, engine="compiled", **options)
        python = permutation_test(data, statistic, engine="python", **options)
        assert (ours.engine, python.engine) == ("compiled", "python"), name
        assert_allclose(ours.null_distribution, python.null_distribution, 1e-10, 1e-12, True, name)
        assert_array_equal(ours.pvalue, python.pvalue, name)


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize(
    ("kind", "data", "statistic"),
    [
        ("independent", (X[:5], Y[:4]), difference),
        ("independent", (X[:12].reshape(4, 3), Y[:5, None]), difference),
        ("independent", ([1, 2, 2], [2, 5], [3, 1]), lambda a, b, c: a.mean() - b.max() * c.sum()),
        ("samples", (X[:7],), np.median),
        ("samples", (X[:3], Y[:3], X[3:6]), lambda a, b, c: (a * b - c).sum()),
        ("pairings", (X[:5],), lambda x: x @ Y[:5]),
        ("pairings", (X[:4], Y[:4]), lambda x, y: (x * y).sum()),
    ],
)
def test_exact_tests_are_scipys(kind, data, statistic, engine, alternative):
    options = {"permutation_type": kind, "alternative": alternative}
    ours = permutation_test(data, statistic, engine=engine, **options)
    theirs = stats.permutation_test(data, statistic, **options)
    assert ours.exact
    assert_allclose(ours.statistic, theirs.statistic, 1e-14)
    assert_allclose(ours.null_distribution, theirs.null_distribution, 1e-13, 1e-14)
    assert_allclose(ours.pvalue, theirs.pvalue, 1e-14)


def test_the_data_count_as_one_more_random_permutation():
    call = partial(permutation_test, (X[:5] + 9, Y[:5]), difference, alternative="greater", rng=0)
    assert call(n_resamples=252).pvalue == call(n_resamples=np.inf).pvalue == 1 / 252
    drawn = call(n_resamples=251)
    assert not drawn.exact
    assert drawn.pvalue == (1 + np.sum(drawn.null_distribution >= drawn.statistic)) / 252


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("alternative", ["less", "greater"])
@pytest.mark.parametrize("y", [[1, 4, 2, 3, 5, 3], [1, 4, 2, 3, 5, 4]], ids=["zero", "small"])
def test_rounding_breaks_no_ties(engine, alternative, y):
    x, y = np.array([3, 3, 1, 2, 7, 2]), np.array(y)
    whole = stats.permutation_test((x, y), lambda a, b: a.sum() - b.sum(), alternative=alternative)
    tenths = 100 + x / 10, 100 + y / 10
    found = permutation_test(tenths, difference, alternative=alternative, engine=engine)
    assert found.pvalue == whole.pvalue


def test_a_statistic_of_many_magnitudes_gets_no_false_ties():
    data, options = (X[:6] - 1, Y[:6]), {"alternative": "less"}
    steep = permutation_test(data, lambda x, y: np.exp(40 * difference(x, y)), **options)
    assert steep.pvalue == permutation_test(data, difference, **options).pvalue


def test_strata_keep_their_rows_and_places():
    strata = np.r_[ROWS % 3, ROWS // 30]
    call = partial(permutation_test, (strata[:72], strata[72:]), lambda x, y: np.r_[x, y], rng=0)
    found = call(scheme=Stratified(strata), n_resamples=9).null_distribution
    assert_array_equal(found, np.tile(strata, (9, 1)))
    listed = [Stratified(strata[:72].tolist()), Stratified(strata[72:])]
    assert_array_equal(call(scheme=listed, n_resamples=9).null_distribution, found)


@pytest.mark.parametrize("labels", [ROWS % 6, UNEQUAL], ids=["equal", "unequal"])
def test_a_test_of_clusters_is_that_of_their_totals(labels):
    totals, treated = np.bincount(labels, X), labels < 3

    def same(ours, *args, **options):
        theirs = stats.permutation_test(*args, **options)
        assert_allclose(np.sort(ours.null_distribution), np.sort(theirs.null_distribution), 0, 1e-9)

    scheme = Clustered(np.r_[labels[treated], labels[~treated]])
    ours = permutation_test((X[treated], X[~treated]), lambda x, y: x.sum(), scheme=scheme)
    same(ours, (totals[:3], totals[3:]), lambda x, y: x.sum())
    flips = {"permutation_type": "samples"}
    same(
        permutation_test((X,), np.sum, scheme=Clustered(labels), **flips),
        (totals,),
        np.sum,
        **flips,
    )
    few, pairings = labels < 5, {"permutation_type": "pairings"}
    scheme, outcome = Clustered(labels[few]), X[few]
    ours = permutation_test(
        (treated[few],), lambda t: (t * outcome).sum(), scheme=scheme, **pairings
    )
    same(ours, ([1, 1, 1, 0, 0],), lambda t: t @ totals[:5], **pairings)


@pytest.mark.parametrize(
    "design",
    [
        "independent",
        "independent, strata",
        "independent, unequal",
        "samples, clusters",
        "pairings, strata",
        "pairings, unequal",
    ],
)
def test_size(design):
    """The data have strong effects of their strata or clusters, and no others."""
    kind, scheme, (x, y) = DESIGNS[design]
    rng, count = np.random.default_rng(2), 600
    labels = np.arange(len(x) + len(y))
    if scheme:
        labels = np.concatenate([one.labels for one in np.ravel(scheme)])
        labels = (
            labels
            if kind == "independent"
            else np.r_[labels, labels + 99 * ("strata" not in design)]
        )
    rejected = 0
    for _ in range(count):
        values = rng.exponential(size=len(labels)) + 3 * rng.normal(size=200)[labels]
        a, b = values[: len(x)], values[len(x) :]
        a = rng.normal(size=9)[UNEQUAL] if design == "pairings, unequal" else a
        statistic = (lambda a, b, axis: (a * b).sum(axis)) if kind == "pairings" else difference
        options = {"n_resamples": 9, "alternative": "less", "engine": "python", "rng": rng}
        found = permutation_test((a, b), statistic, permutation_type=kind, scheme=scheme, **options)
        rejected += found.pvalue <= 0.1
    assert abs(rejected / count - 0.1) < 3.5 * (0.09 / count) ** 0.5


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("design", ["independent, unequal", "samples", "pairings, strata"])
def test_one_seed_gives_one_answer(use_threads, engine, design):
    kind, scheme, data = DESIGNS[design]
    options = {"permutation_type": kind, "scheme": scheme, "engine": engine, "n_resamples": 150}
    call = partial(permutation_test, data, lambda x, y: np.diff(x).std() - y.mean(), **options)
    expected = call(rng=0).null_distribution
    assert not np.array_equal(call(rng=1).null_distribution, expected)
    assert_array_equal(call(rng=0, batch=7).null_distribution, expected)
    with ThreadPoolExecutor(2) as pool, use_executor(pool):
        assert_array_equal(call(rng=0).null_distribution, expected)
    for count in (1, 3):
        with use_threads(count):
            assert_array_equal(call(rng=0).null_distribution, expected)


def test_a_worker_can_be_sent_the_formula():
    python = PermutedEngine(Permutations([X, Y], "independent", None, 9), difference, None, None)
    formula, seed = PermutedFormula(python), {"low": 1, "high": 2}
    sent = cloudpickle.loads(cloudpickle.dumps(formula))
    assert_array_equal(sent.resampled(seed, 0, 9)[0], formula.resampled(seed, 0, 9)[0])


def test_python_says_why():
    def noisy(x, y):
        print(end="")
        return x.mean()

    found = permutation_test((X[:3], Y[:3]), noisy)
    assert found.engine == "python"
    assert "print" in found.engine_reason
    with pytest.warns(RuntimeWarning, match="`engine` is 'compiled', but"):
        permutation_test((X[:3], Y[:3]), noisy, engine="compiled")
    with pytest.raises(ValueError, match="cannot be"):
        permutation_test((X, Y), lambda x, y: abs(np.fft.rfft(x)[1]), engine="compiled")


def test_kinds_of_data():
    x, y = np.array([3, 1, 4, 1, 5]), np.array([9, 2, 6, 5])
    expected = permutation_test((x * 1.0, y * 1.0), difference).pvalue
    for form in (list, pd.Series, np.uint8, np.float32):
        assert_allclose(permutation_test((form(x), form(y)), difference).pvalue, expected, 1e-6)
    assert permutation_test((np.uint8(x),), np.mean, permutation_type="samples").pvalue == 2 / 32
    words = permutation_test((["a"] * 3, ["bb"] * 3), lambda x, y: (x == "a").mean())
    assert words.pvalue == 2 / 20


def test_nan_warns():
    with pytest.warns(RuntimeWarning, match="NaN on the data"):
        assert np.isnan(permutation_test(([1, np.nan], [2, 3]), difference).pvalue)
    with pytest.warns(RuntimeWarning, match="NaN on 3 of 6 permutations"):
        permutation_test(([1, 2], [np.nan, 3]), lambda x, y: x.mean())


def test_the_result_prints_and_pickles():
    found = permutation_test((X[:8].reshape(4, 2), Y[:8].reshape(4, 2)), difference)
    again = pickle.loads(pickle.dumps(found))
    assert "all 70 permutations, two-sided" in str(again)
    assert_array_equal(again.to_frame()["p-value"], found.pvalue)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": (X,)}, "at least two samples"),
        ({"data": (X, Y[:9]), "permutation_type": "samples"}, "same length"),
        ({"data": (X, ["a", "b"])}, "all numeric, all text"),
        ({"data": (["a", "b"],), "permutation_type": "samples"}, "must be numeric"),
        ({"n_resamples": 0}, "positive integer"),
        ({"n_resamples": np.inf}, "too many permutations"),
        ({"n_resamples": 1e15}, "GiB of memory"),
        ({"scheme": Block(3)}, "Stratified or a Clustered"),
        ({"scheme": [Stratified(ROWS)] * 3}, "has 3 schemes"),
        ({"scheme": Stratified(ROWS)}, "each of 144 rows"),
        ({"scheme": [Stratified(ROWS), Stratified([None] * 72)]}, "sample 1 has missing labels"),
        ({"scheme": Stratified(np.arange(144) // 72)}, "Nothing can be permuted"),
        ({"scheme": [Clustered(UNEQUAL)] * 2}, "rows in several samples"),
        ({"scheme": Clustered(UNEQUAL), "permutation_type": "pairings"}, "vary within clusters"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        permutation_test(**{"data": (X, Y), "statistic": difference} | options)
