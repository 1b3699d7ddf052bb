"""Common slips in a call of `bootstrap` get advice that names the remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from bootmix import read_checkpoint
from bootmix.stats import Block, bootstrap, correlation, jackknife, permutation_test

X, NOISE = np.random.default_rng(0).normal(size=(2, 300))
Y, BY = X + NOISE / 2, np.repeat([0, 1, 2], [110, 90, 100])
FEW = {"n_resamples": 99, "rng": 0}


def covariance(x, y):
    return np.mean(x * y) - x.mean() * y.mean()


@pytest.mark.parametrize("by", [None, BY])
@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize("method", ["percentile", "normal", "BCa"])
def test_forgotten_pairs_get_one_warning(method, engine, by):
    with pytest.warns(RuntimeWarning, match="paired=True") as caught:
        bootstrap((X, Y), covariance, method=method, engine=engine, by=by, **FEW)
    assert len(caught) == 1


@pytest.mark.parametrize("method", ["percentile", "BCa"])
def test_heavy_tails_do_not_hide_forgotten_pairs(method):
    rng = np.random.default_rng(0)
    score = (truth := rng.random(1200) < 0.2) / 2 + rng.random(1200)
    with pytest.warns(RuntimeWarning, match="paired=True"):
        bootstrap(
            (truth, score), lambda x, y: np.mean(x / y), method=method, n_resamples=999, rng=0
        )


def test_a_known_statistic_of_pairs_is_not_warned_of_twice():
    with pytest.warns(UserWarning, match="paired=True") as caught:
        bootstrap((X, Y), correlation, method="percentile", **FEW)
    assert len(caught) == 1


@pytest.mark.parametrize("n_resamples", [2, 20, 99])
@pytest.mark.parametrize(
    "statistic",
    [
        stats.wasserstein_distance,
        lambda x, y: stats.ks_2samp(x, y, method="asymp").statistic,
        lambda x, y: len(np.intersect1d(x, y)),
        lambda x, y: np.diff(x).std() + np.diff(y).std(),
    ],
)
def test_other_statistics_far_from_their_replicates_do_not_warn(statistic, n_resamples):
    data = np.sort(X), np.sort(X)
    bootstrap(data, statistic, method="percentile", n_resamples=n_resamples, rng=0)


@pytest.mark.parametrize("call", [jackknife, lambda *given: bootstrap(*given, **FEW)])
def test_a_jackknife_that_needs_pairs_says_so(call):
    with pytest.raises(ValueError, match="paired=True"):
        call((X, NOISE), lambda x, y: np.mean(x * y))


def test_messages_name_the_remedy(tmp_path):
    with pytest.raises(TypeError, match=r"not of Series\. .*Clustered\(labels\)"):
        bootstrap((X,), np.mean, scheme=pd.Series(BY))
    with pytest.raises(TypeError, match=r"Clustered\(labels\)"):
        permutation_test((X, Y), covariance, scheme=pd.Series(BY))
    with pytest.raises(TypeError, match=r"Call it: `Block\("):
        bootstrap((X,), np.mean, scheme=Block)
    with pytest.raises(ValueError, match="item 0 is a single number"):
        bootstrap(X, np.mean)
    with pytest.raises(ValueError, match="the statistic has none"):
        bootstrap((X,), np.mean, **FEW).pvalue({"lift": 0})
    with pytest.raises(FileNotFoundError, match="folder of `checkpoint`"):
        bootstrap((X,), np.mean, checkpoint=tmp_path / "missing" / "run")
    with pytest.warns(RuntimeWarning, match="10 or more rows"):
        bootstrap((X,), np.mean, by=np.arange(300) < 9, scheme=Block(), method="basic", **FEW)


@pytest.mark.parametrize("by", [None, BY])
@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"engine": "python"}, "engine='compiled', not 'python'"),
        ({"engine": "python"}, {"engine": "compiled"}, "engine='python', not 'compiled'"),
        ({}, {"method": "studentized"}, "`method`"),
        ({"method": "studentized"}, {}, "`method`"),
    ],
)
def test_a_changed_setting_is_named_on_resuming(tmp_path, by, first, second, message):
    bootstrap((X,), np.mean, by=by, checkpoint=tmp_path / "run", **FEW, **first)
    with pytest.raises(ValueError, match=f"{message}.* repeat the call"):
        bootstrap((X,), np.mean, by=by, checkpoint=tmp_path / "run", **FEW, **second)


@pytest.mark.parametrize("method", ["BCa", "studentized"])
@pytest.mark.parametrize("sample", [X, np.c_[X, Y]])
def test_saved_groups_are_read_as_replicates_from_the_smallest_group_up(tmp_path, sample, method):
    result = bootstrap((sample,), np.mean, by=BY, method=method, checkpoint=tmp_path / "run", **FEW)
    draws = read_checkpoint(tmp_path / "run").draws
    assert_array_equal(draws, result.bootstrap_distribution[[1, 2, 0]], strict=True)
