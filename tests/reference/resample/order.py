"""Order statistics of resamples."""

import numpy as np

from reference.resample.gather import resamples


def counted_order_statistics(columns, ranks, seed, units, part=0):
    return np.moveaxis(np.sort(resamples(columns, seed, units, part))[..., ranks], -1, 0)


def spaced_order_statistics(ordered, ranks, n_units, rng):
    """The kernel takes a shortcut that draws other numbers, with this distribution."""
    return np.sort(rng.choice(ordered, (n_units, len(ordered))))[:, ranks].T
