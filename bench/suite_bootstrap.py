"""`bootstrap` against SciPy and foostrap: lognormal data, BCa, 9,999 resamples, the whole call."""

from functools import partial

import numpy as np
from foostrap import foostrap
from harness import Case, Peer, Seconds, on_one_thread, seconds, size, with_peers
from scipy import stats

from bootmix.stats import bootstrap, correlation


def lognormal(n, samples=1):
    x = np.random.default_rng(0).lognormal(size=(samples, size(n)))
    return tuple(np.cumsum(x, axis=0))  # several samples are correlated


def scipy_peers(data, statistic, target, **options):
    """SciPy at its defaults, and at the fastest of several batch sizes."""
    if not with_peers():
        return []
    call = partial(stats.bootstrap, data, statistic, rng=0, **options)
    batches = [max(1, 2**power // data[0].size) for power in (14, 16, 18, 20, 22)]
    trial = partial(call, method="percentile", n_resamples=min(9999, 2 * batches[-1]))
    best = min(batches, key=lambda batch: min(seconds(partial(trial, batch=batch)) for _ in "ab"))
    return [Peer("SciPy", call, target), Peer(f"SciPy, batch={best}", partial(call, batch=best))]


def compiled(name, statistic, n, their_name, scipy_target=None, foostrap_target=None):
    paired = statistic is correlation
    data = lognormal(n, 1 + paired)
    ours = partial(bootstrap, data, statistic, paired=paired, rng=0)
    for_scipy = (lambda x, y, axis: stats.pearsonr(x, y, axis=axis)[0]) if paired else statistic
    rows = np.column_stack(data) if paired else data[0]
    theirs = partial(foostrap, rows, statistic=their_name, boot_samples=9999, random_state=0)
    if with_peers():
        theirs()  # Numba compiles it, and a first call that slow would be the only one timed
    peers = scipy_peers(data, for_scipy, scipy_target, paired=paired)
    return Case(name, ours, [*peers, Peer("foostrap", theirs, foostrap_target)])


def ten_million_rows(name):
    (x,) = lognormal(10_000_000)
    theirs = partial(foostrap, x, statistic="mean", boot_samples=200, random_state=0)
    ours = partial(bootstrap, (x,), np.mean, n_resamples=200, rng=0)
    return Case(name, ours, [Peer("foostrap", theirs, 15)], x.nbytes, memory_target=3)


def hundred_million_rows(name):
    """At most 12 times as long as a tenth of the rows take."""
    (x,) = lognormal(100_000_000)
    whole, tenth = (
        partial(bootstrap, (rows,), np.mean, n_resamples=200, rng=0)
        for rows in (x, x[: len(x) // 10])
    )
    twelve = Peer("bootmix, 10 million rows, 12 times", lambda: Seconds(12 * seconds(tenth)), 1)
    return Case(name, whole, [twelve], x.nbytes, memory_target=3)


def in_python(name, statistic, n, target=1, samples=1, columns=None):
    data = lognormal(n, samples) if columns is None else (np.column_stack(lognormal(n, columns)),)
    ours = partial(bootstrap, data, statistic, rng=0, engine="python")
    return Case(name, ours, scipy_peers(data, statistic, target))


def scaling(name, statistic, n, samples=1):
    ours = partial(bootstrap, lognormal(n, samples), statistic, paired=True, rng=0)
    return Case(name, ours, [Peer("bootmix, one thread", on_one_thread(ours), 1.8)])


def cheap(x, axis):
    return x.max(axis=axis) - x.mean(axis=axis)


def welch(x, y, axis):
    return stats.ttest_ind(x, y, axis=axis, equal_var=False).statistic


def smoothed(x, axis):
    """A Python loop over the rows, so that each call costs much, however few the resamples."""
    level = 0.0
    for row in np.moveaxis(x, axis, 0):
        level = 0.99 * level + 0.01 * row
    return level


def cases():
    def case(name, make, **arguments):
        return name, partial(make, **arguments)

    big = {"n": 10_000}
    targets = {"scipy_target": 50, "foostrap_target": 5}
    return [
        case("mean, n = 10,000", compiled, statistic=np.mean, their_name="mean", **big, **targets),
        case("std, n = 10,000", compiled, statistic=np.std, their_name="std", **big, **targets),
        case(
            "median, n = 10,000",
            compiled,
            statistic=np.median,
            their_name="quantile",
            scipy_target=1000,
            **big,
        ),
        case("median, n = 2,000", compiled, statistic=np.median, their_name="quantile", n=2000),
        case(
            "correlation, n = 10,000",
            compiled,
            statistic=correlation,
            their_name="pearson",
            foostrap_target=2.5,
            **big,
        ),
        case(
            "mean, n = 100", compiled, statistic=np.mean, their_name="mean", n=100, scipy_target=10
        ),
        case("mean, n = 10 million, 200 resamples", ten_million_rows),
        *[case("mean, n = 100 million, 200 resamples", hundred_million_rows)] * with_peers(),
        case("callable: max - mean, n = 10,000", in_python, statistic=cheap, target=3, **big),
        case("callable: max - mean, n = 1,000", in_python, statistic=cheap, n=1000, target=3),
        case("callable: max - mean, n = 100", in_python, statistic=cheap, n=100, target=3),
        case("callable: max - mean, 30 x 200", in_python, statistic=cheap, n=30, columns=200),
        case("callable: Welch's t, n = 20", in_python, statistic=welch, n=20, samples=2),
        case("callable: Welch's t, n = 1,000", in_python, statistic=welch, n=1000, samples=2),
        case("callable: loop over rows, n = 2,000", in_python, statistic=smoothed, n=2000),
        case(
            "callable: no axis, n = 100", in_python, statistic=lambda x: x.max() - x.mean(), n=100
        ),
        case("threads: mean, n = 10,000", scaling, statistic=np.mean, **big),
        case("threads: correlation, n = 10,000", scaling, statistic=correlation, samples=2, **big),
    ]
