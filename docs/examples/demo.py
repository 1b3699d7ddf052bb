"""Bootstrap intervals for the breast-cancer data that scikit-learn bundles, timed beside SciPy."""

from time import perf_counter

import numpy as np
from scipy import stats
from sklearn.datasets import load_breast_cancer

import bootmix
from bootmix.stats import bootstrap, correlation


def timed(function, data, statistic):
    """The interval, and the better of two timings in milliseconds."""
    times = []
    for _ in range(2):
        began = perf_counter()
        result = function(data, statistic, paired=True, rng=0)
        times.append(1e3 * (perf_counter() - began))
    return "({:.4g}, {:.4g})".format(*result.confidence_interval), min(times)


def pearson(x, y, axis):
    return stats.pearsonr(x, y, axis=axis).statistic


radius, texture, _, area = load_breast_cancer().data[:, :4].T
bootmix.show_config()
print(f"\n95% BCa intervals from 9,999 resamples of {len(area)} tumours\n")
print(f"{'':<28}{'bootmix':<30}{'SciPy':<30}speed-up")
for name, data, ours, theirs in [
    ("mean area", (area,), np.mean, np.mean),
    ("median area", (area,), np.median, np.median),
    ("standard deviation of area", (area,), np.std, np.std),
    ("radius against texture", (radius, texture), correlation, pearson),
]:
    interval, taken = timed(bootstrap, data, ours)
    their_interval, their_time = timed(stats.bootstrap, data, theirs)
    print(
        f"{name:<28}{interval:<18}{taken:6.1f} ms   {their_interval:<18}{their_time:6.1f} ms   "
        f"{their_time / taken:.0f}x"
    )
