"""`Clustered` with `strata`: the Rao-Wu bootstrap."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

from bootmix.stats import Clustered, bootstrap

RNG = np.random.default_rng(0)
STRATUM = RNG.integers(12, size=600)
UNIT = RNG.integers(2 + STRATUM % 4)
CLUSTER = 10 * STRATUM + UNIT
Y = RNG.normal(STRATUM) + RNG.exponential(size=120)[CLUSTER]
W = RNG.uniform(1, 5, 600)
SURVEY = Clustered(UNIT, strata=STRATUM)


def run(statistic, scheme=SURVEY, data=(Y, W), **options):
    options = {"n_resamples": 200, "rng": 0, "paired": True} | options
    return bootstrap(data, statistic, scheme=scheme, **options)


def mean(y, w):
    return np.average(y, weights=w)


def linearised_error(scores):
    totals = pd.Series(scores).groupby([STRATUM, UNIT]).sum().groupby(level=0)
    return np.sqrt((totals.size() * totals.var()).sum())


def test_errors_are_the_linearised_ones():
    result = run(lambda y, w: {"total": y @ w, "mean": mean(y, w)}, n_resamples=20_000)
    expected = linearised_error(W * Y), linearised_error(W * (Y - mean(Y, W)) / W.sum())
    assert result.engine == "compiled"
    assert_allclose(result.estimate, [Y @ W, mean(Y, W)])
    assert_allclose(result.standard_error, expected, 0.01 + 4 / np.sqrt(40_000))


def test_the_acceleration_of_a_total():
    totals = pd.Series(W * Y).groupby([STRATUM, UNIT]).sum()
    gaps = totals - totals.groupby(level=0).transform("mean")
    assert_allclose(
        run(lambda y, w: y @ w)._settings[-1], (gaps**3).sum() / (gaps**2).sum() ** 1.5 / 6
    )


def test_a_stratum_has_one_draw_fewer_than_clusters():
    seen = []

    def total(y, w, weights):
        seen.append(weights.copy())
        return y @ weights

    run(total, method="percentile", n_resamples=20)
    assert_array_equal(seen[0], 1)
    for weights in seen[1:21]:
        by_cluster = pd.Series(weights).groupby([STRATUM, UNIT])
        assert (by_cluster.nunique() == 1).all()
        n = by_cluster.first().groupby(level=0).transform("size")
        draws = by_cluster.first() * (n - 1) / n
        assert_allclose(draws, draws.round())
        assert_allclose(draws.groupby(level=0).transform("sum"), n - 1)


@pytest.mark.parametrize(
    ("compiled", "by_hand"),
    [
        (mean, lambda y, w, weights: mean(y, w * weights)),
        (lambda y, w: y.sum() + len(y), lambda y, w, weights: (y + 1) @ weights),
        (lambda y, w: y[w > 2].mean(), lambda y, w, weights: mean(y, weights * (w > 2))),
        (lambda y, w: y.var(), lambda y, w, weights: np.cov(y, aweights=weights, ddof=0)),
        (
            lambda y, w: y.max() + y.mean() + np.log(len(y)),
            lambda y, w, weights: y[weights > 0].max() + mean(y, weights) + np.log(weights.sum()),
        ),
        (
            lambda y, w: np.quantile(y, 0.4321, weights=w, method="inverted_cdf") + y.mean(),
            lambda y, w, weights: (
                np.quantile(y, 0.4321, weights=w * weights, method="inverted_cdf")
                + mean(y, weights)
            ),
        ),
        (
            lambda y, w: np.polyfit(w, y, 1),
            lambda y, w, weights: np.polyfit(w, y, 1, w=weights**0.5),
        ),
        (
            lambda y, w: roc_auc_score(y > 6, w),
            lambda y, w, weights: roc_auc_score(y > 6, w, sample_weight=weights),
        ),
        (
            lambda y, w: f1_score(y > 6, w > 3, average="macro"),
            lambda y, w, weights: f1_score(y > 6, w > 3, average="macro", sample_weight=weights),
        ),
    ],
)
def test_compiled_statistics_weight_their_rows(compiled, by_hand):
    ours, theirs = run(compiled, n_resamples=50), run(by_hand, n_resamples=50)
    assert (ours.engine, theirs.engine) == ("compiled", "python")
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)


@pytest.mark.parametrize(
    "statistic",
    [
        np.median,
        stats.iqr,
        stats.skew,
        stats.median_abs_deviation,
        lambda y: stats.trim_mean(y, 0.1),
    ],
)
def test_robust_statistics_compile(statistic):
    result = run(statistic, data=(Y,))
    assert result.engine == "compiled"
    assert result.confidence_interval.low < statistic(Y) < result.confidence_interval.high


def test_labels_may_repeat_across_strata_and_have_any_type():
    named = Clustered([f"unit {one}" for one in CLUSTER], strata=pd.Categorical(-STRATUM))
    assert_array_equal(run(mean, named).bootstrap_distribution, run(mean).bootstrap_distribution)


@pytest.mark.filterwarnings("ignore:Some groups of `by` lack clusters")
def test_groups_of_a_frame():
    frame = pd.DataFrame({"y": Y, "w": W, "half": RNG.random(600) < 0.5})
    scheme = Clustered(np.arange(600) // 4 % 30, strata=np.arange(600) // 200)
    result = run(lambda d: (d.y * d.w).sum() / d.w.sum(), scheme, frame, rows=True, by="half")
    own = frame[frame.half]
    part = Clustered(scheme.labels[frame.half], strata=scheme.strata[frame.half])
    alone = run(lambda d, weights: mean(d.y, d.w * weights), part, own, rows=True, by="half")
    assert (result.engine, alone.engine) == ("compiled", "python")
    assert_allclose(np.array(result.confidence_interval)[:, 1:], alone.confidence_interval)


@pytest.mark.parametrize("statistic", [mean, lambda y, w: np.median(y)])
def test_threads_and_checkpoints_keep_the_bits(statistic, tmp_path):
    with threadpool_limits(1):
        expected = run(statistic, n_resamples=5000).bootstrap_distribution
    run(statistic, checkpoint=tmp_path / "run")
    with threadpool_limits(2):
        found = run(statistic, n_resamples=5000, checkpoint=tmp_path / "run")
    assert_array_equal(found.bootstrap_distribution, expected)
    with pytest.raises(ValueError, match="scheme"):
        run(statistic, Clustered(CLUSTER), checkpoint=tmp_path / "run")


def test_a_pickle_without_strata_opens():
    old = Clustered(CLUSTER)
    del vars(old)["strata"]
    found = run(mean, pickle.loads(pickle.dumps(old))).bootstrap_distribution
    assert_array_equal(found, run(mean, Clustered(CLUSTER)).bootstrap_distribution)


def test_bad_designs():
    with pytest.raises(ValueError, match="stratum 'east' of `Clustered` has only one cluster"):
        run(np.mean, Clustered([1, 2, 1, 1], strata=["west", "west", "east", "east"]), (Y[:4],))
    with pytest.raises(ValueError, match="`strata` of `Clustered` must have one label"):
        run(mean, Clustered(UNIT, strata=STRATUM[1:]))
    with pytest.raises(ValueError, match="`strata` of `Clustered` has missing"):
        run(mean, Clustered(UNIT, strata=np.where(STRATUM, STRATUM, np.nan)))
    with pytest.raises(TypeError, match="With `Clustered` with `strata` it must therefore take"):
        run(lambda y, w: np.diff(y).std())
    with pytest.warns(RuntimeWarning, match="the 6 in 3 strata leave 3 degrees"):
        run(mean, Clustered(UNIT % 2, strata=STRATUM % 3))


def test_groups_that_split_a_stratum_warn():
    strata, units, y = np.arange(480) // 40, np.arange(480) // 5 % 8, np.sin(np.arange(480))
    options = {"scheme": Clustered(units, strata=strata), "n_resamples": 199, "rng": 0}
    assert bootstrap((y,), np.sum, by=np.arange(480) % 2, **options).estimate.shape == (2,)
    with pytest.warns(RuntimeWarning, match="select the subpopulation"):
        bootstrap((y,), np.sum, by=units < 3, **options)
