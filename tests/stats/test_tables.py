"""Named statistics, DataFrames as samples, and the tables of results."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bootmix.stats import (
    Bayesian,
    Block,
    Clustered,
    Parametric,
    bootstrap,
    jackknife,
    permutation_test,
)

RNG = np.random.default_rng(0)
COLUMNS = {
    "revenue": RNG.lognormal(size=120),
    "visits": RNG.poisson(3, 120) + 1,
    "arm": RNG.choice(["A", "B"], 120).tolist(),
}
FRAME = pd.DataFrame(COLUMNS)
X, VISITS = COLUMNS["revenue"], COLUMNS["visits"]
FEW = {"n_resamples": 199, "rng": 0}


def per_visit(d):
    return d["revenue"].sum() / d["visits"].sum()


def assert_same(one, other):
    np.testing.assert_allclose(one.bootstrap_distribution, other.bootstrap_distribution, 1e-11)
    np.testing.assert_allclose(one.confidence_interval, other.confidence_interval, 1e-9)


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_a_dict_gives_the_numbers_of_an_array_with_names(engine):
    def named(x):
        return {"mean": x.mean(), "q": np.quantile(x, [0.3, 0.7])}

    result = bootstrap((X,), named, engine=engine, **FEW)
    assert_same(result, bootstrap((X,), lambda x: [x.mean(), *np.quantile(x, [0.3, 0.7])], **FEW))
    table = pickle.loads(pickle.dumps(result)).to_frame()
    assert list(table.index) == result.names == ["mean", "q[0]", "q[1]"]
    assert list(table.columns) == ["estimate", "standard_error", "low", "high"]
    assert table.loc["q[1]", "high"] == result.confidence_interval.high[2]
    assert "q[1]" in str(result)
    assert "q[1]" in str(jackknife((X,), named))


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("vectorized", [True, False])
def test_a_table_is_labelled_by_group_name_and_column(engine, vectorized):
    def named(x, axis=-1):
        return {"mean": x.mean(axis=axis), "sd": x.std(axis=axis, ddof=1)}

    numbers = FRAME[["revenue", "visits"]]
    options = {"engine": engine, "vectorized": vectorized}
    table = bootstrap((numbers,), named, by=FRAME["arm"], **options, **FEW).to_frame()
    assert table.index.names == ["arm", "name", "column"]
    assert len(table) == 8
    for (arm, name, column), estimate in table["estimate"].items():
        own = FRAME.loc[FRAME["arm"] == arm, column]
        assert estimate == pytest.approx(own.mean() if name == "mean" else own.std())


def test_a_statistic_without_names_has_a_table_too():
    assert list(bootstrap((X,), np.mean, **FEW).to_frame().index) == ["statistic"]
    table = bootstrap((FRAME[["revenue", "visits"]],), np.mean, **FEW).to_frame()
    assert table.loc["visits", "estimate"] == VISITS.mean()


def test_a_dict_may_hold_plain_numbers_and_series():
    def counted(d):
        return {"n": len(d), "k": 1.5, "by": d.groupby("arm")["visits"].mean()}

    result = bootstrap(FRAME, counted, rows=True, method="basic", engine="compiled", **FEW)
    assert result.estimate[:2].tolist() == [120, 1.5]


def test_the_order_of_a_dict_may_change_but_not_its_keys():
    def shuffled(x):
        pairs = [("low", x.min() - x.mean()), ("high", x.mean())]
        return dict(pairs if x[0] == X[0] else pairs[::-1])

    result = bootstrap((X,), shuffled, engine="python", **FEW)
    assert (np.sign(result.bootstrap_distribution) == [[-1], [1]]).all()
    with pytest.raises(ValueError, match="same keys"):
        bootstrap((X,), lambda x: {"a" if x[0] == X[0] else "b": x.mean()}, **FEW)


@pytest.mark.parametrize(
    ("statistic", "error", "words"),
    [
        (lambda x: {}, ValueError, "empty dict"),
        (lambda x: {"a": "text"}, TypeError, "real numbers"),
    ],
)
def test_a_dict_must_hold_numbers(statistic, error, words):
    with pytest.raises(error, match=words):
        bootstrap((X,), statistic)


@pytest.mark.parametrize(
    "scheme", [None, Clustered(np.arange(120) // 3), Block(5), Bayesian()], ids=type
)
def test_a_frame_gives_the_numbers_of_its_paired_columns(scheme):
    options = FEW | {"scheme": scheme, "method": "percentile"}
    result = bootstrap(FRAME, per_visit, rows=True, **options)
    assert result.engine == "compiled"
    assert_same(
        result, bootstrap((X, VISITS), lambda a, b: a.sum() / b.sum(), paired=True, **options)
    )


@pytest.mark.parametrize(
    "frame",
    [pl.DataFrame(COLUMNS), FRAME.set_axis(np.arange(120) // 2), FRAME.set_index("arm")],
    ids=["polars", "repeated index", "named index"],
)
def test_any_frame_gives_the_same_numbers(frame):
    expected = bootstrap(FRAME, per_visit, rows=True, engine="python", **FEW)
    assert_same(bootstrap((frame,), per_visit, rows=True, **FEW), expected)


@pytest.mark.parametrize(
    ("statistic", "reason"),
    [
        (per_visit, None),
        (lambda d: d.filter(d["arm"] == "B")["revenue"].mean() - d["revenue"].median(), None),
        (lambda d: len(d.filter((d["visits"] > 3) & ~(d["arm"] != "A"))) / d.height, None),
        (lambda d: (1 - d["revenue"] / d["visits"]).abs().std() + d["visits"].var(ddof=0), None),
        (
            lambda d: (d["revenue"] - d["revenue"].mean()).exp().log().mean() + d["revenue"].sum(),
            None,
        ),
        (lambda d: (d["revenue"].mean() * d["visits"]).sqrt().mean(), None),
        (lambda d: d["revenue"].filter(d["visits"] <= 4).mean() * -d["visits"].min(), None),
        (lambda d: np.polyfit(d["visits"].to_numpy(), d["revenue"].to_numpy(), 1), None),
        (lambda d: d.filter(pl.col("arm") == "B")["revenue"].mean(), "Polars expression"),
        (lambda d: d["revenue"].quantile(0.5), "`.quantile`"),
        (lambda d: d["null"].mean(), "nulls"),
        (lambda d: (d["nan"] > 1).mean(), "NaN"),
        (lambda d: np.log(d["revenue"]).mean(), "Python"),
    ],
)
def test_a_polars_statistic_compiles_to_its_own_values_or_says_why_not(statistic, reason):
    frame = pl.DataFrame(COLUMNS | {"null": [None, *X[1:].tolist()], "nan": np.r_[np.nan, X[1:]]})
    options = FEW | {"rows": True, "method": "percentile"}
    result = bootstrap(frame, statistic, **options)
    assert result.engine_reason is None if reason is None else reason in result.engine_reason
    assert_same(result, bootstrap(frame, statistic, engine="python", **options))


def test_a_polars_selection_without_rows_is_nan():
    frame = pl.DataFrame({"x": X, "rare": np.arange(120) < 2})
    with pytest.warns(RuntimeWarning, match="NaN or infinite on"):
        bootstrap(frame, lambda d: d.filter(d["rare"])["x"].mean(), rows=True, **FEW)


def test_a_series_lends_its_index_and_the_frame_is_left_alone():
    def by_arm(d):
        d["each"] = d["revenue"] / d["visits"]
        return d.groupby("arm")["each"].mean()

    result = bootstrap(FRAME, by_arm, rows=True, **FEW)
    assert result.names == ["A", "B"]
    assert "each" not in FRAME
    assert_same(result, bootstrap(FRAME, by_arm, rows=True, engine="python", **FEW))


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize(
    "statistic",
    [
        lambda d: d["arm"].value_counts(normalize=True),
        lambda d: d.groupby("arm", sort=False)["visits"].mean(),
        lambda d: {"all": d["visits"].mean(), "by": d["arm"].value_counts()},
    ],
)
def test_a_series_is_read_by_its_labels_in_whatever_order_they_come(statistic, engine):
    def as_dict(d):
        found = statistic(d)
        return {"all": found["all"], **found["by"]} if type(found) is dict else dict(found)

    result = bootstrap(FRAME, statistic, rows=True, engine=engine, **FEW)
    assert_same(result, bootstrap(FRAME, as_dict, rows=True, engine="python", **FEW))


def test_a_series_whose_labels_change_is_refused_but_read_in_order_without_rows():
    with pytest.raises(ValueError, match="to_numpy"):
        bootstrap(FRAME, lambda d: d["revenue"].nlargest(2), rows=True, **FEW)
    result = bootstrap((X,), lambda x: pd.Series(x).nlargest(9), method="basic", **FEW)
    assert result.names is None
    assert_same(result, bootstrap((X,), lambda x: np.sort(x)[:-10:-1], method="basic", **FEW))


def test_the_index_goes_with_the_rows():
    frame, weights = FRAME[FRAME["arm"] == "B"], FRAME["visits"]

    def weighted(d):
        return (d["revenue"] * weights.loc[d.index]).mean()

    expected = bootstrap(frame, lambda d: (d["revenue"] * d["visits"]).mean(), rows=True, **FEW)
    assert_same(bootstrap(frame, weighted, rows=True, **FEW), expected)


def test_names_are_matched_in_a_null_an_earlier_result_and_a_permutation_test():
    result = bootstrap((X,), lambda x: {"mean": x.mean(), "sd": x.std()}, by=VISITS > 3, **FEW)
    for null in {"sd": 2, "mean": 1.5}, pd.Series({"sd": 2, "mean": 1.5}):
        np.testing.assert_array_equal(result.pvalue(null), result.pvalue([1.5, 2]))
    with pytest.raises(ValueError, match="names"):
        result.pvalue({"mean": 1})
    with pytest.raises(ValueError, match="names"):
        bootstrap(
            (X,),
            lambda x: {"sd": x.std(), "mean": x.mean()},
            by=VISITS > 3,
            bootstrap_result=result,
        )
    test = permutation_test((X, VISITS), lambda a, b: {"gap": a.mean() - b.mean()}, **FEW)
    assert list(test.to_frame().index) == ["gap"]


def test_a_bare_function_gets_the_frame_and_not_its_row_numbers():
    result = bootstrap(FRAME[["revenue"]], np.mean, rows=True, **FEW)
    assert result.estimate == pytest.approx(X.mean())


def test_an_automatic_block_length_is_found_from_the_columns():
    options = FEW | {"scheme": Block(), "method": "percentile"}
    result = bootstrap(FRAME[["revenue", "arm"]], lambda d: d.revenue.mean(), rows=True, **options)
    assert_same(result, bootstrap((X,), np.mean, **options))


def test_a_checkpoint_knows_the_values_of_its_frame(tmp_path):
    bootstrap(FRAME, per_visit, rows=True, checkpoint=tmp_path / "saved", **FEW)
    with pytest.raises(ValueError, match="`data`"):
        bootstrap(
            FRAME.assign(visits=1), per_visit, rows=True, checkpoint=tmp_path / "saved", **FEW
        )


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ((X,), {}, "DataFrame"),
        ((FRAME, FRAME), {}, "one pandas or Polars"),
        (FRAME[:1], {}, "two or more"),
        (FRAME, {"axis": 1}, "`axis`"),
        (FRAME, {"rows": "yes"}, "`rows`"),
        (FRAME, {"rows": False}, "rows=True"),
        (FRAME[["revenue"]], {"scheme": Parametric(lambda rng, n: rng.random(n))}, "Parametric"),
    ],
)
def test_bad_input_is_named(data, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        bootstrap(data, per_visit, **{"rows": True} | options)
