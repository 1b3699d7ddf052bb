"""Functions that index captured frames by resampled row numbers, recorded and compared."""

import contextlib
import copy
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from bootmix._graph.nodes import evaluate
from bootmix._graph.recorder.recording import Recording, current
from bootmix._graph.rules.pandas.functions import DROP_LABELS
from bootmix._graph.rules.pandas.objects import resampled
from graph_harness import Recorded, assert_compiles, refusal

RNG = np.random.default_rng(0)
N = 200
ROWS = np.arange(N)
DF = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "y": RNG.lognormal(size=N),
        "h": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "k": RNG.integers(4, size=N),
        "b": RNG.random(N) < 0.4,
        "g": RNG.choice(["A", "B", "C"], N),
        "c": pd.Categorical(RNG.choice(["lo", "hi"], N), ["lo", "hi"], ordered=True),
        "t": pd.date_range("2020-01-01", periods=N),
        "rare": [f"s{k}" for k in RNG.geometric(0.1, N)],
        "gap": pd.Series(RNG.choice(["u", "v"], N)).where(RNG.random(N) < 0.9),
        "n": pd.array([None, *RNG.integers(9, size=N - 1)], "Int64"),
        "small": RNG.integers(100, size=N).astype(np.int8),
    }
)
SHUFFLED = DF.set_axis(RNG.permutation(N))
NAMED = DF.set_axis([f"r{row}" for row in ROWS])
WEIGHTS = pd.Series({"C": 0.5, "A": 0.2, "B": 0.3})
NAMES = {"np": np, "pd": pd, "df": DF, "shuffled": SHUFFLED, "named": NAMED, "w": WEIGHTS}

# In each, `d` is `df.iloc[i]`.
COMPILED = """
df.loc[i, "x"].mean(), df["x"].iloc[i].std(), df.x.values[i].std(), df["x"].to_numpy()[i].sum()
df.x[i].sum(), shuffled.x[i].sum(), shuffled.x.loc[i].sum(), shuffled.x.iloc[i].sum()
shuffled.loc[i].y.sum(), df.take(i).y.sum(), df.iloc[i, 1].sum(), df.x.take(i).sum()
df[["x", "k"]].values[i].sum(axis=0)
named.loc[named.index[i], "x"].sum(), named.iloc[i].x.sum(), d.index.to_numpy().sum()
df.iloc[i, :2].mean() + df.loc[i, "x":"y"].sum()
(df.g.values[i] == "A").mean(), (df.c.values[i] > "lo").std(), (df.g.to_numpy()[i] == "B").sum()
d.x.mean() - df.groupby("g").x.mean()["A"] + df.x.rolling(3).mean().iloc[i].mean()
df.apply(lambda r: np.exp(r.x), axis=1).iloc[i].mean(), (df.x - d.x.mean()).abs().mean()
np.log(df.y)[i].mean(), (df.x * 2 + df.y).values[i].mean(), np.asarray(df.x)[i].mean()
len(d[d.b]), *d[d.k > 1].shape, d[d.k > 9].empty, len(d.columns), d.x.size
d.loc[(d.g == "A") & ~d.b, "y"].mean(), d[d.c == "hi"].x.sum(), d[d.x > d.x.mean()].y.mean()
len(d.dropna()), d.dropna(subset=["h"]).x.sum(), d.h.dropna().size, d.gap.count()
(d.reset_index(drop=True).x + pd.Series(df.y.values[i])).std(), d.x.reset_index(drop=True)[3]
d.assign(z=d.x * 2, u=lambda e: e.z + e.y, one=1)[["z", "u", "one"]].mean()
d.sort_values("x").y.iloc[:9].sum(), d.sort_values("h", ascending=False).head(7).x.sum()
d.sort_values("k", kind="stable", ascending=False).x.head().sum(), d.x.sort_values().iloc[-3]
d.nlargest(9, "k").x.sum(), d.h.nsmallest(4).mean(), d.tail(3).x.sum()
[getattr(d.h, f)() for f in "sum mean median min max var std sem skew kurt count".split()]
[getattr(d.k, f)() for f in "sum mean median min max var std skew kurt any all nunique".split()]
d.b.sum(), d.b.mean(), d.b.std(), d.h.mean(skipna=False), d.h.std(ddof=0), d.x.head(1).std()
d[["x", "h", "k"]].std() / d[["x", "h", "k"]].count()
[getattr(d[["x", "h", "k"]], f)(axis=1).mean() for f in "sum mean std max median count".split()]
((d[["x", "h"]] - d[["x", "h"]].mean()) ** 2).sum(axis=1).mean()
d[["x", "y"]].div(d.y + 1, axis=0).mean()
d[["x", "h", "k"]].corr()
d[["x", "h", "k"]].corr(method="spearman").loc["h", "k"], d[["x", "h"]].cov().iloc[0, 1]
d.x.corr(d.h), d.k.corr(d.h, method="spearman"), d.x.cov(d.h), d.h.autocorr(), d.x.autocorr(2)
[(d.k.rank(method=m, ascending=False) * d.x).sum() for m in ("average", "min", "max")]
(d.h.rank(pct=True) * d.x).sum(), d.g.isin(["A", "C"]).mean(), d.x.between(0, 1).mean()
d.h.isna().mean(), d.h.fillna(d.h.mean()).std(), (d.gap.fillna("u") == "u").mean()
d.h.clip(-1, d.x.max() / 2).sum(), d.x.where(d.b).mean(), d.k.mask(d.b, 0.5).sum()
d.g.map({"A": 1, "B": 2}).mean(), d.g.map(w).sum(), d.y.apply(lambda v: v > 1).mean()
(d.x > d.x.mean()).map({True: 2, False: 5}).sum(), d.y.astype(int).sum(), d.b.astype(float).sum()
d.h.cumsum().mean(), (1 + d.h / 99).cumprod().max(), d.h.cummax().sum(), d.b.cumsum().sum()
d.h.diff().std(), d.k.shift(-2).mean(), d.y.pct_change().mean(), (d.k // 2 + d.k % 3).sum()
(d.small * np.int64(1)).sum(), (d.x - d.y.values).std(), (d.x.values - d.y).std()
d.g.str.lower().eq("a").mean(), d.t.dt.month.mean(), d.c.cat.codes.sum(), (d.t > "2020-03").sum()
np.mean(d.h), np.std(d.h), np.var(d.h, ddof=1), np.median(d.h), np.sum(d.h), np.max(d.h)
np.log(d.y).std(), np.maximum(d.x, d.h).std(), np.where(d.b, d.x, 0).std(), np.asarray(d.x).std()
np.mean(d[["x", "h"]]), *np.std(d[["x", "h"]], axis=0), np.cumsum(d.h).sum(), sum(d.x), max(d.y)
np.maximum.accumulate(d.x).std(), np.ptp(d.x), np.clip(d.h, 0, 1).std()
np.average(d.x, weights=d.y), np.percentile(d.x, 20)
[getattr(d.groupby("g").h, f)() for f in "mean sum size count median std var min max".split()]
d.groupby("g")[["x", "h"]].mean()
d[["g", "x"]].groupby("g").sum().loc["B", "x"], d.groupby("b").x.mean()[True]
d.groupby("c", observed=True).x.mean().diff().iloc[-1], d.x.groupby(d.gap).mean()["v"]
d.groupby(["b", "k"]).x.mean()[True, 1], *d.groupby(["g", "b"]).x.mean().unstack()[True]
d[d.g != "B"].groupby("g").size()
(d.groupby("g").x.mean() * w).sum(), d.groupby(d.x > d.x.mean()).y.mean().max()
d.groupby("g").agg(a=("x", "sum"), n=("h", "count")), d.groupby("g").x.agg(["min", "std"])
d.groupby("g").agg({"x": "mean", "y": lambda s: s.max() - s.min()})
(d.x - d.groupby("gap").x.transform("mean")).std(), d.groupby("g").x.transform("size").sum()
d.groupby("g").x.transform(lambda s: s / s.std()).var(), d.g.map(d.groupby("g").x.mean()).std()
d.groupby("g")[["x", "y"]].apply(lambda e: e.x.sum() / e.y.sum())
[part.x.mean() for _, part in d.groupby("g")]
d.g.value_counts(normalize=True)["B"], d.rare.value_counts().get("s1", 0), d.rare.nunique()
(d.rare.value_counts(normalize=True) ** 2).sum(), len(d.rare.value_counts())
d.g.value_counts(), d.g.value_counts().sort_index()
d.query("g == 'A' & 0 < x < 2 or k in [1, 2]").y.mean()
pd.DataFrame({"a": df.x.values[i], "g": df.g.to_numpy()[i]}).groupby("g").a.mean()
d.x.apply(np.exp).sum(), (d.x * d.x.mean() > 0).isin([True]).sum(), d.k.replace({0: 9}).sum()
d.y.groupby(d.k).mean().nlargest(2), d.y.groupby(d.k).mean().sort_values().head(2)
d[["x", "y"]].agg(["mean", "std"]), d[["x", "h"]].quantile([0.2, 0.7]), d[["x", "y"]].cov().T
d.groupby("g").y.mean().idxmax() == "A", d.x.argmax(), *d[["x", "y"]].apply(lambda s: s.max())
df.x.where(df.x > d.x.mean()).mean(), df.assign(z=1).iloc[i].z.sum(), w[d.g].sum()
d[d.b].groupby("g").x.mean() - d[d.g != "A"].groupby("g").x.mean()
pd.Series(df.x.values[i]).add(1).cummax().iloc[-1], d.y.astype("float32").max()
pd.Series({"a": d.x.mean(), "b": d.y.mean()})
pd.isna(d.h).sum(), pd.isna(d.h.values).sum(), pd.notna(d.gap).sum()
pd.crosstab(d.g, d.b), pd.crosstab(df.g.values[i], df.b.values[i], normalize="index")
d.groupby(pd.cut(d.x, [-9, 0, 9]), observed=False).y.mean()
d.n.astype(float).mean(), d[d.n > 3].x.sum(), d.n.isna().sum()
d.h.quantile(0.3), *d.k.quantile([0.1, 0.9]), *d.groupby("g").h.quantile(0.25), d.x.round(1).sum()
d.x @ d.y, d[["x", "y"]].dot([1, 2]).std(), d[["x", "y"]].values[:, 0] @ d.y
d.x.rolling(21).sum().min(), d.h.rolling(5).mean().std(), (d.k.rolling(1).max() * d.x).sum()
d.h.rolling(4, min_periods=1).std().mean(), d.k.rolling(3).var(ddof=0).sum()
d.h.rolling(3).min().sum(), *d.h.describe(), d.k.describe()["75%"]
d.h.expanding().mean().sum(), d.h.expanding(5).max().mean(), d.b.expanding().sum().iloc[-1]
np.diff(d.x).std(), np.where(d.b, d.x, 0).std(), np.sort(d.x).std(), np.nan_to_num(d.h).std()
""".strip().splitlines()

REFUSED = {
    "d.x.ewm(3).mean().sum()": "Series.ewm",
    "d.pivot_table('x', 'g').x": "DataFrame.pivot_table",
    "d.x.sum(min_count=1)": "Series.sum",
    "(d.x + df.y).sum()": "labels may differ",
    "(d.x[d.b] + d.y).sum()": "labels may differ",
    "(d.x + pd.Series(d.y.values)).sum()": "labels may differ",
    "(d.x + shuffled.y.iloc[i]).sum()": "labels may differ",
    "d.x[0]": "labels of resampled rows",
    "named.x[i].sum()": "not integers",
    "d.n.mean()": "Int64",
    "d.g.astype('category').cat.codes.sum()": "categories",
    "d.groupby('g').x.agg(np.std)": "swap",
    "np.linspace(d.x, 1, 3).std()": "linspace",
    "d.x.rolling(3, center=True).sum()": "center",
    "np.flip(d.x).std()": "flip",
    "df.fillna(0, inplace=True)": "in place",
    "df.T.pop(0)": "not its own",
    "df.to_csv()": "to_csv",
}


def statistic(text):
    return eval(f"lambda i: (lambda d: ({text}))(df.iloc[i])", NAMES)


@pytest.mark.parametrize("text", COMPILED)
def test_agrees_with_pandas(text):
    assert_compiles(statistic(text), ROWS, count=6)


@pytest.mark.parametrize(("text", "reason"), REFUSED.items())
def test_refuses_with_a_reason(text, reason):
    assert reason in refusal(statistic(text), ROWS)


def test_a_function_may_change_its_own_frame():
    def changed(i):
        d = DF.iloc[i].copy()
        d["z"] = d.x * d.y
        d["x"] -= d["x"].mean()
        d.loc[d.k > 1, "z"] = 0
        s = d.y * 2
        s[s > 3] = 3
        return d.z.sum(), (d.x * s).sum()

    assert_compiles(changed, ROWS)


def test_a_change_through_a_column_is_refused():
    def changed(i):
        d = DF.iloc[i]
        column = d["x"]
        column += 1
        return d.x.sum()

    assert "since changed" in refusal(changed, ROWS)


@pytest.mark.parametrize(
    "change", ["a['x'] = 0", "a.iloc[0, 0] = 0", "a.x.values[0] = 0", "np.asarray(a.x)[0] = 0"]
)
def test_recording_never_changes_a_captured_frame(change):
    names = {"df": DF.copy(), "np": np}
    exec(f"def f(i):\n a = df\n {change}\n return a.x.iloc[i].sum()", names)
    refusal(names["f"], ROWS)
    pd.testing.assert_frame_equal(names["df"], DF)


def test_a_resample_without_a_group_is_left_to_the_function():
    recorded = assert_compiles(statistic("d.groupby('g').x.mean().mean()"), ROWS)
    assert recorded.by_program([np.flatnonzero(DF.g != "B")]) is None


@pytest.mark.parametrize("real", [SHUFFLED, SHUFFLED.x])
def test_resampled_rows_are_made_from_a_node(real):
    recorded = Recorded(lambda i: i.sum(), [ROWS])
    graph, (rows,) = recorded.path.graph, recorded.rows
    token = current.set(Recording(graph, lambda node: None))
    made = resampled(real, rows)
    column = made if real.ndim == 1 else made.x
    nodes = [column.values.node, column.index.to_numpy().node]
    current.reset(token)
    values, labels = evaluate(nodes, {rows: np.array([5, 5, 2])})
    assert pd.Series(values, labels).equals(SHUFFLED.x.iloc[[5, 5, 2]])


def test_the_rules_do_not_import_pandas():
    code = "import sys, bootmix._graph.rules; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", sorted(name for name in DROP_LABELS if hasattr(np, name)))
def test_the_functions_said_to_drop_labels_do(name):
    x, frame, results = DF.x.abs(), DF[["x", "y"]], []
    calls = [(x,), (DF.k,), (frame, 1), (x, x), (x, 2), (x, [0.1, 0.2]), ([x, x],), (x, x, 1)]
    for args in (*calls, (x, x, x), ([DF.b], [x]), (x, float), (3,), ("i->i", x)):
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            results.append(getattr(np, name)(*copy.deepcopy(args)))
    assert results
    assert not any(isinstance(one, pd.Series | pd.DataFrame) for one in results)
