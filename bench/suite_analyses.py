"""Users' own statistics and dependent data: BCa where the peer has it, and 9,999 resamples."""

from functools import partial

import numpy as np
import rapidstats
from arch.bootstrap import IIDBootstrap, StationaryBootstrap
from harness import Case, Peer, Seconds, seconds, size, with_peers
from scipy import stats
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score
from suite_bootstrap import lognormal, scipy_peers

from bootmix.stats import Block, Clustered, bootstrap


def recorded(name, statistic, samples, target=None):
    data = lognormal(10_000, samples)
    return Case(
        name, partial(bootstrap, data, statistic, rng=0), scipy_peers(data, statistic, target)
    )


def ratio(name):
    data, options = lognormal(10_000_000, 2), {"n_resamples": 1000, "rng": 0}
    ours = partial(bootstrap, data, lambda a, b: a.sum() / b.sum(), paired=True, **options)
    return Case(
        name,
        ours,
        [Peer("bootmix, np.mean", partial(bootstrap, data[:1], np.mean, **options), 0.4)],
    )


def area(name):
    rng = np.random.default_rng(0)
    score = rng.normal(size=size(10_000))
    y = score + rng.normal(size=len(score)) > 0.5
    options = {"data": (y, score), "statistic": roc_auc_score, "paired": True, "rng": 0}
    # With 9,999 resamples its engine overflows a stack.
    rapid = partial(rapidstats.Bootstrap(500, method="percentile", seed=0).roc_auc, y, score)
    return Case(
        name,
        partial(bootstrap, **options),
        [
            Peer("SciPy", partial(stats.bootstrap, batch=50, **options), 100),
            Peer("rapidstats, percentile, scaled from 500", lambda: Seconds(seconds(rapid) * 20)),
        ],
    )


def blocks(name):
    x = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=size(10_000)))
    ours = partial(bootstrap, (x,), np.mean, scheme=Block(30, "stationary"), method="percentile")
    theirs = partial(StationaryBootstrap(30, x, seed=0).conf_int, np.mean, 9999, "percentile")
    return Case(name, ours, [Peer("arch", theirs, 30)])


def clusters(name):
    def call(n, n_resamples):
        labels = np.random.default_rng(0).integers(1000, size=size(n))
        return partial(
            bootstrap, lognormal(n), np.mean, scheme=Clustered(labels), n_resamples=n_resamples
        )

    peers = [
        Peer("bootmix, 999 resamples", call(1_000_000, 999)),
        Peer("bootmix, 10,000 rows", call(10_000, 99_999)),
    ]
    return Case(name, call(1_000_000, 99_999), peers)


def many_calls(name, statistic, target=None):
    samples = np.random.default_rng(0).lognormal(size=(10_000, size(20)))

    def run(function):
        rng = np.random.default_rng(0)
        for x in samples:
            function((x,), statistic, n_resamples=1000, rng=rng)

    return Case(
        name, partial(run, bootstrap), [Peer("SciPy", partial(run, stats.bootstrap), target)]
    )


def studentized(name):
    (x,) = lognormal(1000)
    ours = partial(bootstrap, (x,), np.mean, method="studentized", rng=0)

    def theirs():
        options = {
            "method": "studentized",
            "std_err_func": lambda _, x: x.std(ddof=1) / len(x) ** 0.5,
        }
        return IIDBootstrap(x, seed=0).conf_int(np.mean, 9999, **options)

    return Case(name, ours, [Peer("arch, given the standard error", theirs, 100)])


def by_groups(name, statistic, n_groups, target=None):
    labels = np.random.default_rng(0).integers(size(n_groups), size=50 * size(n_groups))
    (x,), options = lognormal(50 * n_groups), {"n_resamples": 2000, "rng": 0}
    x = np.resize(x, len(labels))
    groups = np.split(x[labels.argsort(kind="stable")], np.bincount(labels).cumsum()[:-1])

    def loop():
        return [stats.bootstrap((group,), statistic, **options) for group in groups]

    ours = partial(bootstrap, (x,), statistic, by=labels, **options)
    return Case(name, ours, [Peer("SciPy, in a loop", loop, target)])


def difference(a, b, axis):
    return np.mean(a, axis=axis) - np.mean(b, axis=axis)


def cases():
    yield (
        "difference of means, 2 x 10,000",
        partial(recorded, statistic=difference, samples=2, target=50),
    )
    yield (
        "mean less median, n = 10,000",
        partial(recorded, statistic=lambda x, axis: x.mean(axis) - np.median(x, axis), samples=1),
    )
    yield "ratio, 10 million pairs, 1,000 resamples", ratio
    yield "AUC, n = 10,000", area
    yield "stationary block mean, n = 10,000", blocks
    yield "clustered mean, 1M rows in 1,000, 99,999 resamples", clusters
    yield "studentized mean, n = 1,000", studentized
    groups = "groups of about 50 rows, 2,000 resamples"
    yield (
        f"np.mean by 2,000 {groups}",
        partial(by_groups, statistic=np.mean, n_groups=2000, target=25),
    )
    yield f"np.median by 500 {groups}", partial(by_groups, statistic=np.median, n_groups=500)
    yield (
        f"a lambda by 500 {groups}",
        partial(by_groups, statistic=lambda x, axis: x.std(axis) / x.mean(axis), n_groups=500),
    )
    if not with_peers():  # the rest time Python, not a kernel
        return
    calls = "10,000 calls, n = 20, 1,000 resamples"
    yield f"{calls}: np.mean", partial(many_calls, statistic=np.mean, target=5)
    yield (
        f"{calls}: lambda",
        partial(many_calls, statistic=lambda x, axis: x.std(axis) / x.mean(axis)),
    )
