"""Sums of products of centred columns over resamples, and the rows that they add up."""

from itertools import islice

import numpy as np

from reference.core.probe import binomial
from reference.resample.gather import resamples
from reference.resample.schemes import below, lane_words
from reference.streams import LANES, Stream

BLOCK = 2048


def resampled_sums(columns, centres, factors, seed, units, part=0):
    """For up to one block of rows."""
    centred = columns - centres[:, None]
    terms = np.array([centred[term[term >= 0]].prod(axis=0) for term in factors])
    return resamples(terms, seed, units, part).sum(axis=-1)


def sums_of_data_sets(columns, centres, factors, seeds, units, part):
    halves = [{"low": low, "high": high} for low, high in seeds.tolist()]
    pairs = zip(factors, halves, strict=True)
    return np.stack(
        [resampled_sums(columns, centres, *pair, units, part) for pair in pairs], axis=1
    )


def summed_rows(n, seed, unit, part):
    """The draws that land in a full block are binomial in number, and a word gives four of them."""
    stream, words, rows, start = Stream(seed, unit, part), lane_words(seed, unit, part), [], 0
    while n - start > BLOCK:
        count, found = binomial(stream, n - len(rows), BLOCK / (n - start)), []
        while len(found) < count:
            found += [(w >> bit) % BLOCK for w in islice(words, LANES) for bit in (0, 16, 32, 48)]
        rows, start = rows + [start + row for row in found[:count]], start + BLOCK
    while len(rows) < n:
        rows += [start + row for row in below(n - start, words)]
    return np.array(rows[:n])
