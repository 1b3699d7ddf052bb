"""`Counted` against the same rows spelled out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

from bootmix.stats import Counted, bootstrap, permutation_test
from bootmix.stats._engines.choice import choose_engine
from bootmix.stats._resampling.base import make_resamplers
from bootmix.stats._resampling.samples import check_samples

RNG, SEED = np.random.default_rng(0), {"low": 1, "high": 2}
X, Y = RNG.lognormal(size=40), RNG.normal(size=40)
COUNTS = RNG.integers(1, 30, 40) * (np.arange(40) % 9 > 0)
STATISTICS = {
    "mean": lambda x, y: x.mean(),
    "sum and size": lambda x, y: np.array([x.sum(), len(x), (y > 0).sum()]),
    "variance": lambda x, y: x.var(ddof=1),
    "quantiles": lambda x, y: np.quantile(x, [0.1, 0.5, 0.77]),
    "trimmed": lambda x, y: stats.trim_mean(x, 0.1) / len(x),
    "largest": lambda x, y: x.max(),
    "shortfall": lambda x, y: x[x <= np.median(x)].mean(),
    "gini": lambda x, y: np.arange(1, len(x) + 1) @ np.sort(x) / x.sum() / len(x),
    "spearman": lambda x, y: stats.spearmanr(x, y).statistic,
    "slope": lambda x, y: np.polyfit(x, y, 1),
    "auc": lambda x, y: roc_auc_score(y > 0, x),
    "f1": lambda x, y: f1_score(y > 0, x > 1),
    "rare class": lambda x, y: f1_score(
        np.sign(y) + 5 * (x == X[RARE]), np.sign(x - 1), average="macro"
    ),
    "branch": lambda x, y: x.std() if y.mean() > np.average(Y, weights=COUNTS) + 0.01 else y.max(),
}
RARE = np.where(COUNTS, COUNTS, 99).argmin()


def run(statistic=np.mean, counts=COUNTS, data=(X,), **options):
    options = {"n_resamples": 300, "rng": 0, "paired": True} | options
    return bootstrap(data, statistic, scheme=Counted(counts), **options)


def mean(x, weights):
    return x @ weights / weights.sum()


@pytest.mark.parametrize("name", STATISTICS)
def test_each_value_is_that_of_the_rows_spelled_out(name):
    statistic, samples = STATISTICS[name], check_samples((np.where(COUNTS, X, np.nan), Y), 0, True)
    (resampler,) = make_resamplers(Counted(COUNTS), samples)
    engine = choose_engine(samples, [resampler], statistic, None, None, "compiled", 1)

    def expected(many):
        return np.array([statistic(X.repeat(counts), Y.repeat(counts)) for counts in many]).T

    drawn = resampler.weights(SEED, np.arange(20))
    assert_array_equal(drawn.sum(axis=1), COUNTS.sum())
    assert_allclose(engine.estimate, expected([COUNTS])[..., 0])
    assert_allclose(engine.replicates(SEED, 0, 20), expected(drawn))
    left_out = np.concatenate(list(engine.left_out(0)), axis=-1)[..., COUNTS > 0]
    assert_allclose(left_out, expected((COUNTS - np.eye(40, dtype=int))[COUNTS > 0]))


@pytest.mark.parametrize("statistic", [np.mean, np.std, lambda x: stats.trim_mean(x, 0.1)])
def test_the_interval_is_that_of_the_rows_spelled_out(statistic):
    ours = run(statistic, n_resamples=20_000)
    theirs = bootstrap((X.repeat(COUNTS),), statistic, n_resamples=20_000, rng=1)
    assert_allclose(ours._settings[-1], theirs._settings[-1], 1e-7)  # BCa's acceleration
    assert_allclose(ours.standard_error, theirs.standard_error, 4 / np.sqrt(20_000))
    assert_allclose(
        ours.confidence_interval, theirs.confidence_interval, atol=0.15 * ours.standard_error
    )


def test_a_statistic_in_python_takes_the_counts():
    ours, theirs = run(), run(lambda x, weights: np.repeat(x, weights).mean())
    assert (ours.engine, theirs.engine) == ("compiled", "python")
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval)
    assert_allclose(run(np.average).confidence_interval, ours.confidence_interval)


@pytest.mark.parametrize("name", STATISTICS)
def test_billions_of_rows(name):
    options = {"data": (X, Y), "method": "percentile"}
    many = run(STATISTICS[name], COUNTS * 10**8, **options)
    assert many.engine == "compiled"
    if name not in ("sum and size", "trimmed"):
        few = STATISTICS[name](X.repeat(COUNTS * 20), Y.repeat(COUNTS * 20))
        assert_allclose(many.estimate, few, 1e-3)


def test_a_proportion_of_billions():
    result = run(np.mean, [7 * 10**9, 3 * 10**9], ([0, 1],), n_resamples=5000)
    error = np.sqrt(0.21e-10)
    assert_allclose(result.estimate, 0.3)
    assert_allclose(result.standard_error, error, 4 / np.sqrt(10_000))
    assert_allclose(result._settings[-1], 0.4 / np.sqrt(0.21e10) / 6, 1e-3)


def test_independent_samples_and_slices():
    schemes = [Counted([900, 100]), Counted([1700, 300])]
    lift = bootstrap(([0, 1], [0, 1]), lambda a, b: b.mean() - a.mean(), scheme=schemes, rng=0)
    assert_allclose(lift.estimate, 0.05)
    assert_allclose(lift.standard_error, np.sqrt(0.09 / 1000 + 0.1275 / 2000), 0.03)
    assert_allclose(run(data=(np.c_[X, Y],)).standard_error[0], run().standard_error)


def test_groups_of_a_frame():
    frame = pd.DataFrame({"x": X, "group": np.r_[2, 2, np.arange(38) % 2]})
    counts = pd.Series(np.r_[0, 1, COUNTS[2:]])
    with pytest.warns(RuntimeWarning, match="too small"):
        result = run(lambda d: d["x"].sum(), counts, frame, rows=True, by="group")
    assert_allclose(result.estimate, np.bincount(frame["group"], X * counts))
    assert_array_equal(np.isnan(result.standard_error), [False, False, True])
    assert result.engine == "compiled"


@pytest.mark.parametrize("statistic", [np.std, lambda x: stats.trim_mean(x, 0.1), mean])
def test_threads_and_checkpoints_keep_the_bits(statistic, tmp_path):
    with threadpool_limits(1):
        expected = run(statistic, n_resamples=2000).bootstrap_distribution
    run(statistic, checkpoint=tmp_path / "run")
    with threadpool_limits(2):
        found = run(statistic, list(COUNTS * 1.0), n_resamples=2000, checkpoint=tmp_path / "run")
    assert_array_equal(found.bootstrap_distribution, expected)
    with pytest.raises(ValueError, match="scheme"):
        run(statistic, COUNTS + 1, checkpoint=tmp_path / "run")


def test_an_engine_reaches_a_worker():
    samples = check_samples((X,), 0, True)
    resamplers = make_resamplers(pickle.loads(pickle.dumps(Counted(COUNTS * 1000))), samples)
    engine = choose_engine(samples, resamplers, np.sum, None, None, "auto", 1)
    copy = pickle.loads(pickle.dumps(engine))
    assert_array_equal(copy.replicates(SEED, 0, 5), engine.replicates(SEED, 0, 5))


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, -2, 3], "not be negative, but row 1"),
        ([1, 2.5, 3], "whole numbers, but row 1"),
        ([1, 2], "one count for each of 3 rows"),
        ([1, np.nan, 3], "missing"),
        ([0, 1, 0], "at least 2"),
        ([1, 2**60, 3], r"under 2\*\*53"),
    ],
)
def test_bad_counts(counts, message):
    with pytest.raises(ValueError, match=message):
        run(counts=counts, data=([1, 2, 3],))


def test_what_cannot_be_counted():
    with pytest.raises(TypeError, match="With `Counted` it must therefore take `weights`"):
        run(lambda x: np.diff(x).std())
    with pytest.raises(ValueError, match="`Counted` cannot be combined"):
        bootstrap((X, Y), lambda x, y: x.mean() - y.mean(), scheme=[Counted(COUNTS), None])
    with pytest.raises(TypeError, match="must be a Stratified or a Clustered"):
        permutation_test((X,), np.mean, permutation_type="samples", scheme=Counted(COUNTS))


def test_an_arm_may_be_one_counted_row():
    arms = [Counted([90]), Counted([80, 20])]
    result = bootstrap(([0], [0, 1]), lambda a, b: b.mean() - a.mean(), scheme=arms, rng=0)
    assert result.standard_error == pytest.approx(np.sqrt(0.2 * 0.8 / 100), rel=0.03)


@pytest.mark.parametrize("other", [None, Counted([100, 900])])
def test_a_result_is_only_reused_with_its_own_counts(other):
    result = bootstrap(([0, 1],), np.mean, scheme=Counted([900, 100]), rng=0)
    options = {"bootstrap_result": result, "n_resamples": 0, "method": "normal"}
    assert bootstrap(([0, 1],), np.mean, scheme=Counted([900, 100]), **options).estimate == 0.1
    with pytest.raises(ValueError, match="same data and scheme"):
        bootstrap(([0, 1],), np.mean, scheme=other, **options)


def test_a_total_that_overflows_asks_for_floats():
    with pytest.raises(TypeError, match=r"^The statistic cannot.*to float"):
        bootstrap(([10**9, 3 * 10**9],), np.sum, scheme=Counted([10**10] * 2))
