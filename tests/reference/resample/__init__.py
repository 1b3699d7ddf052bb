"""The resampling kernels, the jackknife and the BCa interval, by their definitions."""

from itertools import islice

import numpy as np
from scipy.stats import norm

from reference.streams import indices


def resamples(sample, seed, units, part=0):
    n = sample.shape[-1]
    return sample[..., [list(islice(indices(seed, int(unit), part, n), n)) for unit in units]]


def resampled_sums(columns, centres, factors, seed, units, part=0):
    centred = columns - centres[:, None]
    terms = np.array([centred[term[term >= 0]].prod(axis=0) for term in factors])
    return resamples(terms, seed, units, part).sum(axis=-1)


def order_statistics(columns, ranks, seed, units, part=0):
    return np.moveaxis(np.sort(resamples(columns, seed, units, part))[..., ranks], -1, 0)


def jackknife_values(samples, statistic):
    """For paired samples."""
    rows = range(len(samples[0]))
    values = [statistic(*(np.delete(x, row, axis=0) for x in samples)) for row in rows]
    return np.moveaxis(np.array(values), 0, -1)


def acceleration(*parts):
    """From the jackknife values of each independent part."""
    influence = np.concatenate([(1 - 1 / len(part)) * (part.mean() - part) for part in parts])
    return np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)


def bca_interval(distribution, estimate, accelerated, confidence_level=0.95):
    z0 = norm.ppf((np.mean(distribution < estimate) + np.mean(distribution <= estimate)) / 2)
    z = z0 + np.array(norm.interval(confidence_level))
    return np.quantile(distribution, norm.cdf(z0 + z / (1 - accelerated * z)))
