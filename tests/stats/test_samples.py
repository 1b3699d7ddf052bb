"""Samples of text and times, and paired samples of different shapes."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bootmix
from bootmix.stats import (
    Bayesian,
    Block,
    Clustered,
    Parametric,
    Stratified,
    bootstrap,
    correlation,
    jackknife,
)

N = 60
RNG = np.random.default_rng(0)
CODES, Y, X = RNG.integers(3, size=N), RNG.normal(size=N), RNG.normal(size=(N, 3))
WORDS = np.array(["cat", "a word too long to be stored in place", ""])[CODES]
LABELS = {
    "str": WORDS,
    "big-endian": WORDS.astype(">U40"),
    "bytes": WORDS.astype("S"),
    "StringDType": WORDS.astype(np.dtypes.StringDType()),
    "list": WORDS.tolist(),
    "None": np.array(["cat", None, "dog"], object)[CODES],
    "NaN": np.array(["cat", np.nan, "dog"], object)[CODES],
    "pandas string": pd.Series(WORDS, dtype="string"),
    "categorical": pd.Series(WORDS, dtype="category"),
    "intervals": pd.cut(pd.Series(CODES), 3),
    "dates": CODES.astype("M8[D]"),
    "dates with a zone": pd.Series(CODES.astype("M8[s]")).dt.tz_localize("UTC"),
    "durations": CODES.astype("m8[s]"),
}
SCHEMES = {
    "rows": None,
    "strata": Stratified(np.minimum(np.arange(N) // 7, 3)),
    "clusters": Clustered(np.arange(N) % 40),
    "blocks": Block(3),
}
each_kind = pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
each_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
run = partial(bootstrap, paired=True, n_resamples=99, rng=0, engine="python")


def share_above(label, labels, y, axis=None):
    return np.mean((labels == label) & (y > 0), axis=axis)


def first_of(labels):
    return np.asarray(labels)[np.argmin(CODES)]


def fit(X, y):
    return np.linalg.lstsq(X, y)[0]


def fit_of_cats(X, words):
    return fit(X, 1.0 * (words == "cat"))


def assert_same(one, other):
    assert_array_equal(one.bootstrap_distribution, other.bootstrap_distribution)
    assert_allclose(one.confidence_interval, other.confidence_interval, rtol=1e-12)


@each_kind
@each_scheme
@pytest.mark.parametrize("vectorized", [True, False])
def test_labels_get_the_resamples_of_numbers(labels, scheme, vectorized):
    options = {"scheme": scheme, "vectorized": vectorized}
    found = run((labels, Y), partial(share_above, first_of(labels)), **options)
    assert_same(found, run((CODES, Y), partial(share_above, 0), **options))


@each_kind
def test_jackknife_of_labels(labels):
    found = jackknife((labels, Y), partial(share_above, first_of(labels)), paired=True)
    assert_allclose(
        found.values, jackknife((CODES, Y), partial(share_above, 0), paired=True).values
    )


@each_kind
def test_columns_of_labels(labels):
    label, rows = first_of(labels), np.arange(N).reshape(10, 6)
    found = run((np.asarray(labels)[rows], Y[rows]), partial(share_above, label), method="basic")
    assert_same(found, run((CODES[rows], Y[rows]), partial(share_above, 0), method="basic"))


@each_kind
@pytest.mark.parametrize(
    "function", [np.mean, np.sum, np.std, np.median, partial(np.quantile, q=1)]
)
def test_numeric_function_of_labels_names_the_sample(labels, function):
    with pytest.raises(TypeError, match=r"Sample 0 of `data` has dtype .* must be numeric"):
        bootstrap((labels,), function)


@pytest.mark.parametrize("name", ["str", "StringDType", "None", "categorical", "dates"])
def test_scipys_distribution_of_labels_gives_scipys_interval(name):
    statistic = partial(share_above, first_of(LABELS[name]))
    theirs = stats.bootstrap(
        (CODES, Y), partial(share_above, 0), paired=True, n_resamples=99, rng=0
    )
    ours = run((LABELS[name], Y), statistic, n_resamples=0, bootstrap_result=theirs)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)


def test_automatic_block_length_ignores_labels():
    series = np.convolve(Y, np.ones(3), "same")
    statistic, length = partial(share_above, "cat"), Block().length_for(series)
    assert length > 1
    assert_same(*(run((WORDS, series), statistic, scheme=s) for s in (Block(), Block(length))))
    with pytest.raises(ValueError, match="needs its `length`"):
        run((WORDS,), lambda words: np.mean(words == "cat"), scheme=Block())


def test_parametric_draws_labels(tmp_path):
    def draw(values, **options):
        scheme = Parametric(lambda rng, n: rng.choice(values, n))
        statistic = lambda x: np.mean(x == values[0])  # noqa: E731
        return run((values,), statistic, scheme=scheme, method="basic", **options)

    assert_same(draw(WORDS, checkpoint=tmp_path / "run"), draw(CODES))


@pytest.mark.parametrize("data", [(X, Y), (WORDS, Y)])
def test_parametric_refuses_unlike_samples(data):
    with pytest.raises(ValueError, match="`Parametric` needs paired samples of one shape"):
        run(data, fit, scheme=Parametric(stats.norm()), method="basic")


def test_overflow_is_reported_beside_labels():
    with pytest.warns(RuntimeWarning, match="underflow"):
        run((WORDS, Y * 1e-160), lambda words, y: y[words == "cat"].std(), method="basic")


@pytest.mark.parametrize("name", ["str", "StringDType", "None", "intervals", "dates with a zone"])
def test_other_labels_are_other_data(name, tmp_path):
    labels, statistic = np.asarray(LABELS[name]), lambda labels, y: y.mean()
    first = run((labels, Y), statistic, checkpoint=tmp_path / "run")
    assert_same(first, run((labels.copy(), Y), statistic, checkpoint=tmp_path / "run"))
    with pytest.raises(ValueError, match="`data` differs"):
        run((labels[::-1], Y), statistic, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="different data"):
        run((labels[::-1], Y), statistic, n_resamples=0, bootstrap_result=[first])


@each_scheme
@pytest.mark.parametrize("batch", [None, 7])
def test_matrix_and_vector_get_the_resamples_of_row_numbers(scheme, batch):
    by_number = run((np.arange(N),), lambda i: fit(X[i], Y[i]), scheme=scheme)
    assert_same(run((X, Y), fit, scheme=scheme, batch=batch), by_number)


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ([(9,), (9, 3)], 0),
        ([(9, 9), (9,)], 0),
        ([(9, 1), (9,)], 0),
        ([(9, 3), (9, 2)], 0),
        ([(9, 3), (9,)], -2),
        ([(3, 9), (2, 9), (9,)], 1),
        ([(2, 9, 3), (9,), (4, 9)], 1),
        ([(2, 9, 3), (9, 2)], -2),
    ],
)
def test_whole_samples_keep_their_layout_and_the_axis(shapes, axis):
    rng = np.random.default_rng(1)
    data = [rng.normal(size=shape) for shape in shapes]

    def by_number(rows):
        return statistic(*(x.take(rows, axis if x.ndim > 1 else 0) for x in data), axis=axis)

    def statistic(*samples, axis):
        assert all(x.flags.c_contiguous for x in samples)
        seen.add(axis)
        return sum(x.ravel() @ np.sqrt(np.arange(x.size)) for x in samples)

    seen = set()
    assert_same(run(data, statistic, axis=axis), run((np.arange(9),), by_number))
    assert seen == {axis}


@pytest.mark.parametrize(("data", "axis"), [((X, X[:, :1]), 0), ((X.T, Y), 1), ((X, X), 0)])
def test_samples_that_broadcast_are_reduced_by_slice(data, axis):
    assert run(data, lambda x, y: np.mean(x * y), axis=axis).estimate.shape == (3,)


@pytest.mark.parametrize(("data", "paired"), [((X, Y), False), ((X, Y[1:]), True)])
def test_whole_samples_must_share_their_rows(data, paired):
    with pytest.raises(ValueError, match=r"pass `paired=True`, and give them the same length"):
        run(data, fit, paired=paired)


def test_a_bare_function_checks_whole_samples_itself():
    with pytest.raises(ValueError, match="same length along `axis`"):
        bootstrap((X, Y), correlation, paired=True)


def test_whole_samples_may_be_changed_in_place():
    def spoiling(X, y):
        value = fit(X, y)
        X[:], y[:] = 0, 0
        return value

    assert_same(run((X, Y), spoiling), run((X, Y), fit))


def test_bayesian_weights_for_whole_samples_and_labels():
    def statistic(X, words, weights):
        return (weights * (words == "cat")) @ X

    options = {"scheme": Bayesian(), "method": "percentile"}
    by_number = run((np.arange(N),), lambda i, weights: statistic(X, WORDS, weights), **options)
    assert_same(run((X, WORDS), statistic, **options), by_number)


def test_jackknife_of_whole_samples():
    expected = [fit(np.delete(X, row, 0), np.delete(Y, row)) for row in range(N)]
    assert_allclose(jackknife((X, Y), fit, paired=True).values.T, expected)


def test_whole_samples_and_labels_resume_extend_and_travel(tmp_path, sent_by_value):
    call = partial(run, (X, LABELS["StringDType"]), fit_of_cats)
    whole, part = call(), call(n_resamples=40, checkpoint=tmp_path / "run")
    assert_same(call(checkpoint=tmp_path / "run"), whole)
    assert_same(call(n_resamples=59, bootstrap_result=part), whole)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, bootmix.use_executor(pool):
        assert_same(call(), whole)
