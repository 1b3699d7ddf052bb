"""What is read off a sample, a bootstrap distribution and the jackknife's values."""

import numpy as np
from scipy.stats import norm


def typical_values(column):
    middle = np.sort(column)[len(column) // 2]
    return middle if np.isfinite(middle) else 0.0


def drop_large_centres(column, centre):
    return centre if 2 * np.abs(column).min() >= abs(centre) else 0.0


def terms(columns, centres, factors):
    centred = columns - centres[:, None]
    return np.array([centred[own[own >= 0]].prod(axis=0) for own in factors])


def restore_ties(replicates, estimate, eps):
    """A replicate that differs from the estimate by rounding alone is a tie."""
    some = np.sort(replicates[:256])
    distances = np.abs(some[[0, len(some) // 10, -1 - len(some) // 10, -1]] - estimate)
    rounding = 8 * eps * abs(estimate)
    distances = distances[np.isfinite(distances)]
    if not (distances > rounding).any():
        distances = np.abs(some[np.isfinite(some)] - estimate).max(initial=0, keepdims=True)
    if not (distances > rounding).any():
        return replicates
    spread = distances[distances > rounding].min()
    tolerance = min(rounding + max(1e-9, 256 * eps) * spread, 0.01 * spread)
    return np.where(np.abs(replicates - estimate) <= tolerance, estimate, replicates)


def describe(replicates, estimate):
    """The standard error, the bias, the share below the estimate with ties as halves, the range."""
    below = (np.mean(replicates < estimate) + np.mean(replicates <= estimate)) / 2
    return (
        replicates.std(ddof=1),
        replicates.mean() - estimate,
        below,
        *np.sort(replicates)[[0, -1]],
    )


def quantiles(replicates, levels):
    return np.quantile(replicates, levels, method="linear")


def bca_levels(bias_correction, accelerated, z_alpha):
    z = bias_correction + np.array([z_alpha, -z_alpha])
    return norm.cdf(bias_correction + z / (1 - accelerated * z))


def acceleration(*parts):
    """From the jackknife values of each independent part."""
    influence = np.concatenate([(1 - 1 / len(part)) * (part.mean() - part) for part in parts])
    return np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)


def sum_of_others(terms):
    return np.array([np.delete(terms, i).sum() for i in range(len(terms))])


def jackknife_values(samples, statistic):
    """For paired samples."""
    rows = range(len(samples[0]))
    values = [statistic(*(np.delete(x, row, axis=0) for x in samples)) for row in rows]
    return np.moveaxis(np.array(values), 0, -1)


def bca_interval(distribution, estimate, accelerated, confidence_level=0.95):
    z0, z_alpha = norm.ppf([describe(distribution, estimate)[2], (1 - confidence_level) / 2])
    return quantiles(distribution, bca_levels(z0, accelerated, z_alpha))
