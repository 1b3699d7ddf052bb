"""Sums of products of centred columns over resamples of up to 2,048 rows."""

import numpy as np

from reference.resample.gather import resamples


def resampled_sums(columns, centres, factors, seed, units, part=0):
    centred = columns - centres[:, None]
    terms = np.array([centred[term[term >= 0]].prod(axis=0) for term in factors])
    return resamples(terms, seed, units, part).sum(axis=-1)
