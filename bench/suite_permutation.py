"""Permutation tests with 9,999 resamples, against SciPy's with a vectorised statistic."""

from functools import partial

import numpy as np
from harness import Case, Peer, size
from scipy import stats

from bootmix.stats import permutation_test


def means(x, y, axis):
    return np.mean(x, axis=axis) - np.mean(y, axis=axis)


def medians(x, y, axis):
    return np.median(x, axis=axis) - np.median(y, axis=axis)


def spearman(x, y, axis):
    ranks = stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis)
    return stats.pearsonr(*ranks, axis=axis).statistic


def permuted(name, statistic, n, kind="independent", target=25):
    data = tuple(np.random.default_rng(0).normal(size=(2, size(n))))
    options = {"data": data, "statistic": statistic, "permutation_type": kind, "rng": 0}
    # Batches that stay in the cache are quicker than SciPy's default of one.
    theirs = partial(stats.permutation_test, batch=max(1, 100_000 // size(n)), **options)
    return Case(name, partial(permutation_test, **options), [Peer("SciPy", theirs, target)])


def cases():
    yield "permuted means, 2 x 5,000", partial(permuted, statistic=means, n=5000)
    yield "permuted medians, 2 x 1,000", partial(permuted, statistic=medians, n=1000)
    yield (
        "permuted Spearman's rho, n = 1,000",
        partial(permuted, statistic=spearman, n=1000, kind="pairings"),
    )
    yield (
        "permuted paired means, n = 1,000",
        partial(permuted, statistic=means, n=1000, kind="samples", target=None),
    )
