"""A trace's names and labels, its cuts, and its conversions for pandas and ArviZ."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm, t

from bootmix.mcmc import Trace, nuts, sample_linear_regression, sample_logistic_regression

pytestmark = pytest.mark.filterwarnings(
    "ignore:The chains may not have converged",
    "ignore::DeprecationWarning:arviz.*",  # about its own use of pandas and Matplotlib
    "ignore:The inplace keyword",
)
IS_ARVIZ_0 = arviz.__version__.startswith("0.")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(80, 3)), columns=["age", "bmi", "dose"])
Y = 2 * FRAME["bmi"].to_numpy() + RNG.normal(size=80)


def funnel(v, z):
    return norm.logpdf(v, 0, 3) + norm.logpdf(z, 0, np.exp(v / 2)).sum()


def sample_funnel(x0, n_draws, **options):
    return nuts(funnel, x0, n_draws, target_acceptance=0.5, rng=0, **options)


@pytest.fixture(scope="module")
def diverging():
    with pytest.warns(RuntimeWarning, match="The chains may not have converged"):
        trace = sample_funnel({"v": 0, "z": np.zeros((2, 2))}, 300, n_warmup=200)
    assert trace.divergences.sum() > 5
    return trace


def test_items_by_name(diverging):
    for j, name in enumerate(diverging.names):
        assert name in diverging
        assert_array_equal(diverging[name], diverging.draws[..., j])
    assert_array_equal(diverging["z[1,0]"], diverging["z"][..., 1, 0])
    for name in ("z[2, 0]", "w", 0):
        assert name not in diverging
        with pytest.raises(KeyError, match="has the blocks"):
            diverging[name]


@pytest.mark.parametrize(
    ("cut", "kept"),
    [
        (lambda trace: trace.discard(100), slice(100, None)),
        (lambda trace: trace.thin(7), slice(None, None, 7)),
        (lambda trace: trace.discard(5).thin(2), slice(5, None, 2)),
    ],
)
def test_a_cut_takes_every_field_alike_and_can_be_continued(diverging, cut, kept):
    short = cut(diverging)
    assert_array_equal(short.draws, diverging.draws[:, kept])
    assert_array_equal(short.log_density, diverging.log_density[:, kept])
    for name, values in diverging.sample_stats.items():
        assert_array_equal(short.sample_stats[name], values[:, kept], strict=True)
    assert_array_equal(short.divergences, diverging.sample_stats["diverging"][:, kept].sum(axis=1))
    assert_array_equal(sample_funnel(short, 10).draws, sample_funnel(diverging, 10).draws)


def test_a_cut_must_leave_something(diverging):
    with pytest.raises(ValueError, match="`n=300` leaves none of the 300 draws"):
        diverging.discard(300)
    with pytest.raises(ValueError, match="`n` must be a non-negative integer"):
        diverging.discard(-1)
    with pytest.raises(ValueError, match="`k` must be a positive integer"):
        diverging.thin(0.5)


def test_a_summary_tells_of_divergences_and_evidence(diverging):
    assert diverging.summary().footer.endswith(f", {diverging.divergences.sum()} divergences")
    trace = Trace(diverging.draws, np.ones(4), diverging.blocks)
    assert trace.summary().footer == "acceptance rate 1.00"
    trace = replace(trace, log_evidence=-1234.5678, log_evidence_error=0.031).thin(2)
    for text in (repr(trace), str(trace.summary())):
        assert "log evidence -1234.568 +/- 0.031" in text


def test_frames(diverging):
    frame = diverging.to_frame()
    assert (list(frame.columns), frame.index.names) == (diverging.names, ["chain", "draw"])
    assert_array_equal(frame.loc[(2, 17)], diverging.draws[2, 17])
    assert not np.shares_memory(frame.to_numpy(), diverging.draws)
    table = diverging.summary().to_frame()
    assert list(table.columns) == list(diverging.summary().columns)
    assert_allclose(table["mean"], frame.mean()[table.index])


@pytest.mark.parametrize(
    ("sampler", "y"), [(sample_linear_regression, Y), (sample_logistic_regression, Y > 0)]
)
def test_columns_become_labels(sampler, y):
    plain = sampler(FRAME.to_numpy(), y, 40, rng=0)
    trace = pickle.loads(pickle.dumps(sampler(FRAME, y, 40, rng=0))).discard(0)
    assert plain.labels is None is sampler(pd.DataFrame(FRAME.to_numpy()), y, 4).labels
    assert trace.names == trace.summary().terms == plain.names
    for name in ("bmi", "coef[bmi]", "coef[1]"):
        assert_allclose(trace[name], plain["coef"][..., 1])
    assert "\ncoef[1] bmi " in str(trace.summary())
    labels = trace.summary().to_frame()["label"]
    assert (labels["coef[2]"], labels["intercept"]) == ("dose", "intercept")
    assert list(trace.to_frame())[:4] == ["coef[age]", "coef[bmi]", "coef[dose]", "intercept"]
    data = trace.to_arviz()
    assert list(data.posterior["coef_label"]) == list(FRAME)
    if IS_ARVIZ_0:
        assert data.posterior["coef"].sel(coef_dim_0=1)["coef_label"] == "bmi"
    assert list(arviz.summary(data).index) == plain.names


class OtherFrame:
    """Like one of Polars, whose columns are a list."""

    def __init__(self):
        self.columns = list(FRAME)

    def __array__(self, dtype=None, copy=None):
        return FRAME.to_numpy(dtype)


def test_any_frame_gives_labels():
    assert sample_linear_regression(OtherFrame(), Y, 4).labels == {"coef": ["age", "bmi", "dose"]}


def test_a_label_never_hides_a_name():
    labels, blocks = {"coef": [1, "sd", "a", "a", "intercept"]}, {"coef": (5,), "sd": ()}
    trace = Trace(np.arange(6.0).reshape(1, 1, 6), [1], blocks, labels=labels)
    shown = ["coef['1']", "coef[sd]", "coef[2]", "coef[3]", "coef[intercept]", "sd"]
    assert list(trace.to_frame()) == shown
    assert [trace[name].item() for name in (*shown, "coef[1]", "1")] == [0, 1, 2, 3, 4, 5, 1, 0]
    assert "intercept" not in trace
    longer = replace(trace, draws=np.random.default_rng(0).normal(size=(1, 50, 6)))
    assert list(arviz.summary(longer.to_arviz(), kind="stats").index) == trace.names
    with pytest.raises(KeyError, match="and the labels"):
        trace["a"]
    with pytest.raises(ValueError, match=r"`labels` has 1 for 'coef'"):
        replace(trace, labels={"coef": ["a"]})


def test_arviz_gets_the_statistics(diverging):
    data = diverging.to_arviz()
    assert_array_equal(data.sample_stats["lp"], diverging.log_density)
    assert_array_equal(data.sample_stats["diverging"].sum("draw"), diverging.divergences)
    energy = diverging.sample_stats["energy"]
    bfmi = arviz.bfmi(data) if IS_ARVIZ_0 else arviz.bfmi(data)["energy"]
    assert_allclose(bfmi, np.mean(np.diff(energy) ** 2, 1) / energy.var(1), 0.01)
    picture = arviz.plot_energy(data)
    assert picture.get_legend() if IS_ARVIZ_0 else picture.viz["figure"].item().legends


def terms(X, coef, intercept, noise_variance, y):
    return norm.logpdf(y, X @ coef + intercept, np.sqrt(noise_variance))


def test_loo_is_that_of_exact_refits_and_picks_the_true_model():
    models = {}
    for name in ("age", "bmi"):
        trace = sample_linear_regression(FRAME[[name]], Y, 1000, rng=0)
        models[name] = trace.to_arviz(log_likelihood=terms, args=[FRAME[[name]]], kwargs={"y": Y})
    assert list(arviz.compare(models).index) == ["bmi", "age"]
    # Under a vague prior, a row that is left out has Student's distribution.
    design = np.c_[np.ones(80), FRAME["bmi"]]
    hat = design @ np.linalg.pinv(design)
    residuals, slack = Y - hat @ Y, 1 - np.diag(hat)
    variances = (residuals @ residuals - residuals**2 / slack) / 77
    exact = t.logpdf(residuals / slack, 77, scale=np.sqrt(variances / slack)).sum()
    loo = arviz.loo(models["bmi"])
    assert (
        abs((loo.elpd_loo if IS_ARVIZ_0 else loo.elpd) - exact) < 5 * 0.07
    )  # its Monte Carlo error


def test_other_forms_of_the_pointwise_terms(diverging):
    data = diverging.to_arviz(log_likelihood=lambda z: {"a": z[0], "b": z[1]})
    assert_array_equal(data.log_likelihood["b"], diverging["z"][:, :, 1])
    data = diverging.to_arviz(log_likelihood=diverging["z"])
    assert_array_equal(data.log_likelihood["y"], diverging["z"])
    with pytest.raises(ValueError, match="a term for each observation"):
        diverging.to_arviz(log_likelihood=funnel)
    with pytest.raises(ValueError, match="shape begins with the trace's chains and draws"):
        diverging.to_arviz(log_likelihood=np.zeros((1200, 5)))


def test_the_converter_of_arviz_1_takes_one_dict_and_gives_a_tree(monkeypatch):
    def from_dict(data):
        return xarray.DataTree.from_dict({k: arviz.dict_to_dataset(v) for k, v in data.items()})

    trace = sample_linear_regression(FRAME, Y, 10, rng=0)
    monkeypatch.setitem(sys.modules, "arviz", SimpleNamespace(from_dict=from_dict))
    tree = trace.to_arviz(log_likelihood=terms, args=(FRAME,), kwargs={"y": Y})
    assert set(tree.children) == {"posterior", "log_likelihood"}
    assert list(tree["posterior"]["coef_label"]) == list(FRAME)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_released_pickles_can_do_all_this():
    things = pickle.loads((Path(__file__).parents[1] / "stored/0.1.0/objects.pickle").read_bytes())
    by_type = {type(thing).__name__: thing for thing in things}
    assert list(by_type["Summary"].to_frame().index) == by_type["Summary"].terms
    for trace in (by_type["Trace"], by_type["SavedDraws"].to_trace()):
        short = trace.discard(2).thin(2)
        assert (short.log_density, short.divergences, short.labels) == (None, None, None)
        assert_array_equal(short.map(lambda x: x[0]), trace["x[0]"][:, 2::2])
        assert_array_equal(short.to_frame(), short.draws.reshape(-1, 1))
        assert list(short.to_arviz()) == ["posterior"]
        assert short.summary().terms == ["x[0]"]
