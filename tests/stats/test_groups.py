"""`bootstrap(..., by=labels)`."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bootmix
from bootmix.stats import Block, Clustered, Stratified, _groups, bootstrap, correlation

RNG = np.random.default_rng(0)
X, LABELS = RNG.lognormal(size=400), RNG.integers(5, size=400)
DECILES = partial(np.quantile, q=[0.1, 0.9])
FEW = {"n_resamples": 199, "rng": 0}


def numbers(result):
    summaries = *result.confidence_interval, result.standard_error, result.estimate, result.bias
    return np.concatenate([result.bootstrap_distribution, np.stack(summaries, -1)], -1)


def spread(x):
    return np.abs(x - x.mean()).mean()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sets(st.integers(0, 4), min_size=1),
    st.sampled_from([np.mean, np.median, np.std, spread]),
    st.sampled_from(["BCa", "basic", "normal"]),
    st.booleans(),
)
def test_a_group_does_not_depend_on_the_others(kept, statistic, method, has_strata):
    def run(rows):
        scheme = Stratified(np.arange(400)[rows] % 3) if has_strata else None
        return bootstrap(
            (X[rows],), statistic, by=LABELS[rows], method=method, scheme=scheme, **FEW
        )

    some = run(np.isin(LABELS, list(kept)))
    assert some.groups.tolist() == sorted(kept)
    np.testing.assert_array_equal(numbers(some), numbers(run(slice(None)))[sorted(kept)])


@pytest.mark.parametrize("statistic", [np.mean, np.var, spread])
@pytest.mark.parametrize("method", ["BCa", "percentile", "basic"])
def test_each_interval_is_scipys_for_the_same_replicates(statistic, method):
    result = bootstrap((X,), statistic, by=LABELS, method=method, **FEW)
    assert result.engine == "compiled"
    python = bootstrap((X,), statistic, by=LABELS, method=method, engine="python", **FEW)
    np.testing.assert_allclose(numbers(result), numbers(python), rtol=1e-9, atol=1e-12)
    for group, drawn in enumerate(result.bootstrap_distribution):
        options = {"n_resamples": 0, "method": method}
        earlier = type("Earlier", (), {"bootstrap_distribution": drawn})
        peer = stats.bootstrap(
            (X[group == LABELS],), statistic, bootstrap_result=earlier, **options
        )
        ends = np.array(result.confidence_interval)[:, group]
        np.testing.assert_allclose(ends, peer.confidence_interval, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # some resamples of tiny groups are constant
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize("statistic", [np.mean, np.sum, np.std, correlation, np.median, DECILES])
def test_stacked_groups_get_the_bits_of_groups_alone(statistic, dtype, monkeypatch):
    labels = np.repeat(np.arange(40), [2, 3, 4, 30, 300] * 8)
    data = np.random.default_rng(1).normal(20, 10, (1 + (statistic is correlation), len(labels), 3))
    options = {"by": labels, "paired": True, **FEW}
    together = bootstrap(data.astype(dtype), statistic, **options)
    monkeypatch.setattr(_groups.Stacker, "runs", lambda self, sizes: [])
    alone = bootstrap(data.astype(dtype), statistic, **options)
    np.testing.assert_array_equal(numbers(together), numbers(alone))


def ratio_unless_empty(x, y):
    return x.sum() / y.sum() if y.sum() > 0 else np.nan


def drawn_alone(monkeypatch):
    groups, one = [], _groups.GroupJob.one
    monkeypatch.setattr(_groups.GroupJob, "one", lambda job, g: groups.append(g) or one(job, g))
    return groups


@pytest.mark.filterwarnings("ignore:The BCa acceleration")  # a quantile of tied integers
@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize(
    "statistic",
    [
        lambda x, y, axis: x.std(axis) / y.mean(axis),
        lambda x, y: {"low": x[x < 21].mean(), "share": np.mean(y % 2 > 0.5)},
        lambda x, y: np.percentile(x, [10, 90]) - np.median(y),
        lambda x, y: np.median(x) + np.mean(np.log(y + 100) ** 2) if len(x) else 0,
        ratio_unless_empty,
    ],
)
def test_one_recording_serves_all_groups_to_the_bit(statistic, dtype, paired, monkeypatch):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(12), [60, 61, 300] * 4))
    data = np.random.default_rng(1).normal(20, 10, (2, len(labels)))
    data[1, labels == 3] += 1e6
    options = {"by": labels, "paired": paired, **FEW}
    groups = drawn_alone(monkeypatch)
    together = bootstrap(data.astype(dtype), statistic, **options)
    assert together.engine == "compiled"
    if not paired:  # paired, a median and a mean are of one part, and so need a program
        assert len(groups) <= 1
    monkeypatch.setattr(_groups.Stacker, "runs", lambda self, sizes: [])
    alone = bootstrap(data.astype(dtype), statistic, **options)
    np.testing.assert_array_equal(numbers(together), numbers(alone))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # two groups have no interval
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_only_the_odd_groups_of_a_frame_are_drawn_alone(frame, monkeypatch):
    labels = np.arange(400) % 10
    visits = np.where(labels == 4, 0, 1 + LABELS)
    data = frame({"revenue": np.where(np.arange(400) == 7, np.inf, X), "visits": visits})
    statistic = lambda d: ratio_unless_empty(d["revenue"], d["visits"])  # noqa: E731
    groups = drawn_alone(monkeypatch)
    result = bootstrap(data, statistic, rows=True, by=labels, **FEW)
    assert set(groups) == {4, 7}
    python = bootstrap(data, statistic, rows=True, by=labels, engine="python", **FEW)
    np.testing.assert_allclose(numbers(result), numbers(python), rtol=1e-9, atol=1e-12)


def test_groups_with_the_same_rows_are_resampled_independently():
    result = bootstrap((np.tile(X[:50], 2),), np.mean, by=np.repeat(["a", "b"], 50), rng=0)
    assert abs(np.corrcoef(result.bootstrap_distribution)[0, 1]) < 4 / np.sqrt(9999)
    np.testing.assert_allclose(result.standard_error, stats.sem(X[:50], ddof=0), rtol=0.04)


@pytest.mark.parametrize(
    "held",
    [list, tuple, pd.Series, pd.Categorical, np.float32, lambda x: [x], lambda x: x.astype(object)],
)
def test_the_type_of_the_labels_changes_nothing(held):
    expected = numbers(bootstrap((X,), np.mean, by=LABELS, **FEW))
    np.testing.assert_array_equal(
        numbers(bootstrap((X,), np.mean, by=held(LABELS), **FEW)), expected
    )


def test_dates_draw_alike_in_any_unit_and_categories_keep_their_order():
    days = np.datetime64("2024-01-01") + LABELS
    results = [
        bootstrap((X,), np.mean, by=by, **FEW) for by in (days.astype("M8[ns]"), days.tolist())
    ]
    np.testing.assert_array_equal(*map(numbers, results))
    assert "2024-01-02 " in str(results[0])
    bands = pd.cut(LABELS, [-1, 0, 2, 9], labels=["low", "mid", "high"])
    for by in (
        bands,
        pd.Series(bands),
        pl.Series(list(bands), dtype=pl.Enum(list(bands.categories))),
    ):
        assert bootstrap((X,), np.mean, by=by, **FEW).groups.tolist() == ["low", "mid", "high"]


def test_names_of_columns_and_index_levels_mix_with_labels():
    frame = pd.DataFrame({"x": X, "name": LABELS}).set_index("name")
    result = bootstrap(frame, lambda d: {"m": d.x.mean()}, rows=True, by=["name", X > 1], **FEW)
    assert list(result.to_frame().reset_index())[:3] == ["name", "group_1", "statistic"]
    with pytest.raises(ValueError, match="'nme', which is not a column"):
        bootstrap(frame, len, rows=True, by=["x", "nme"])
    with pytest.warns(stats.DegenerateDataWarning, match="first such group is 3"):
        bootstrap((np.where(LABELS == 3, np.nan, X),), np.mean, by=LABELS, **FEW)


def test_several_columns_may_be_given_in_any_form():
    frame = pd.DataFrame({"x": X, "site": LABELS, "sex": np.tile(["m", "f"], 200)})
    site, sex = frame["site"], frame["sex"]
    result = bootstrap(frame, lambda d: d["x"].mean(), rows=True, by=["site", "sex"], **FEW)
    expected = frame.groupby(["site", "sex"])["x"].mean()
    pd.testing.assert_series_equal(result.to_frame()["estimate"], expected, check_names=False)
    assert pickle.loads(pickle.dumps(result)).to_frame().index.names == ["site", "sex"]
    pairs = list(zip(site, sex, strict=True))
    for by in [site, sex], frame[["site", "sex"]], {"site": site, "sex": sex}, pairs:
        other = bootstrap((X,), np.mean, by=by, **FEW)
        assert other.groups.tolist() == list(expected.index)
        np.testing.assert_allclose(numbers(other), numbers(result), rtol=1e-9, atol=1e-12)


def test_groups_that_are_too_small_get_nan_and_one_warning():
    with pytest.warns(RuntimeWarning, match=r"7 groups, 2 \(-1, 9\) are too small") as caught:
        result = bootstrap((np.r_[X, 3, 4],), np.mean, by=np.r_[LABELS, -1, 9], **FEW)
    assert [one.filename for one in caught] == [__file__]
    assert result.estimate[[0, -1]].tolist() == [3, 4]
    lacking = *result.confidence_interval, result.pvalue(), *result.simultaneous_interval()
    assert (np.isnan(lacking) == [True, *[False] * 5, True]).all()
    np.testing.assert_array_equal(
        numbers(result)[1:-1], numbers(bootstrap((X,), np.mean, by=LABELS, **FEW))
    )
    with pytest.warns(RuntimeWarning, match="too small"):
        assert np.isnan(bootstrap((X[:3],), np.std, by=[1, 2, 3]).standard_error).all()


def test_a_scheme_applies_within_each_group():
    people = np.arange(400) // 2
    x, sides = X[people], people % 2
    result = bootstrap((x,), np.mean, by=sides, scheme=Clustered(people), rng=0)
    expected = [stats.sem(X[side:200:2], ddof=0) for side in (0, 1)]
    np.testing.assert_allclose(result.standard_error, expected, rtol=0.04)
    with pytest.warns(RuntimeWarning) as caught:
        bootstrap((x,), np.mean, by=np.digitize(people, [1, 11]), scheme=Clustered(people), **FEW)
    small, few = (str(one.message) for one in caught)
    assert "1 (0) is too small" in small
    assert "1 (1) is in doubt" in few
    assert "too few clusters" in few
    with pytest.warns(RuntimeWarning, match="too small"):
        bootstrap((X,), np.mean, by=np.arange(400) < 4, scheme=Block(5), **FEW)


def test_a_run_is_the_same_on_an_executor_extended_or_resumed(tmp_path):
    def run(**options):
        return bootstrap((X,), np.mean, by=LABELS, **FEW | options)

    expected = numbers(run())
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        np.testing.assert_array_equal(numbers(run()), expected)
    longer = run(n_resamples=100, bootstrap_result=run(n_resamples=99))
    np.testing.assert_array_equal(numbers(longer), expected)
    np.testing.assert_array_equal(numbers(run(checkpoint=tmp_path / "saved")), expected)
    np.testing.assert_array_equal(numbers(run(checkpoint=tmp_path / "saved", rng=None)), expected)
    merged = run(n_resamples=0, bootstrap_result=[run(), run(rng=1)])
    assert merged.bootstrap_distribution.shape == (5, 398)
    with pytest.raises(ValueError, match="`by`"):
        bootstrap((X,), np.mean, by=LABELS[::-1], checkpoint=tmp_path / "saved", **FEW)
    with pytest.raises(ValueError, match="groups"):
        bootstrap((X,), np.mean, by=LABELS + 1, bootstrap_result=longer)


def test_float32_stays_float32():
    result = bootstrap((X.astype(np.float32),), np.mean, by=LABELS, **FEW)
    assert numbers(result).dtype == np.float32


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": LABELS[1:]}, "one label for each of 400 rows"),
        ({"by": [LABELS, LABELS[1:]]}, "one label for each of 400 rows"),
        ({"by": np.r_[np.nan, LABELS[1:]]}, "missing labels"),
        ({"by": [None, *LABELS[1:]]}, "missing labels"),
        ({"by": "site"}, "not a column"),
        ({"by": {}}, "one or more columns"),
        ({"data": (X, X[1:])}, "Stack the samples"),
        ({"scheme": Clustered([1, 2])}, "`Clustered` must have one label"),
        ({"statistic": lambda x: x[: len(x) // 4] + x.mean(), "method": "basic"}, "same shape"),
        ({"statistic": lambda x: {len(x): x.mean()}, "method": "basic"}, "in the group . of"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        bootstrap(**{"data": (X,), "statistic": np.mean, "by": LABELS} | FEW | options)


def test_one_groups_nan_does_not_hide_the_warning_of_another():
    x = X[:120].copy()
    x[5], x[70] = np.nan, np.inf
    with pytest.warns(stats.DegenerateDataWarning) as caught:
        bootstrap((x,), np.mean, by=np.arange(120) // 30, method="percentile", **FEW)
    assert [str(one.message)[-11:] for one in caught] == ["group is 0.", "group is 2."]
