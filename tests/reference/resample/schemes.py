"""Resamples under each scheme. A position stands for a row or for a cluster."""

import math
from itertools import islice, pairwise

import numpy as np

from reference.core.probe import binomial
from reference.streams import LANES, Stream, state_words, xoshiro


def positions(kind, edges, length, seed, unit, part):
    if kind == "STRATA":
        return _within_strata(edges, lane_words(seed, unit, part))
    n, stream, drawn = edges[-1], Stream(seed, unit, part), []
    while len(drawn) < n:
        size = length
        if kind == "STATIONARY":  # geometric, with that mean
            size = 1 + math.log(stream.uniform()) / math.log1p(-1 / length)
        start = stream.below(n - int(size) + 1 if kind == "MOVING" else n)
        drawn += [(start + i) % n for i in range(int(min(size, n)))]
    return np.array(drawn[:n])


def weights(n, seed, unit, part):
    """Dirichlet(1, ..., 1), as exponentials over their sum."""
    words = np.array(list(islice(lane_words(seed, unit, part), n)), np.uint64)
    exponentials = -np.log((words % 2**52 + 0.5) / 2**52)
    return exponentials / exponentials.sum()


def counted_weights(counts, seed, unit, part):
    """Multinomial, as one binomial after another."""
    stream, left, rows, drawn = Stream(seed, unit, part), sum(counts), sum(counts), []
    for count in counts:
        drawn.append(binomial(stream, left, count / rows) if count else 0)
        left, rows = left - drawn[-1], rows - count
    return np.array(drawn)


def rao_wu_weights(edges, seed, unit, part):
    stream, found = Stream(seed, unit, part), []
    for n in np.diff(edges).tolist():
        found += [*np.bincount([stream.below(n) for _ in range(n - 1)], minlength=n) * n / (n - 1)]
    return np.array(found)


def block_sums(terms, kind, length, seed, unit, part):
    return terms[:, positions(kind, [0, terms.shape[1]], length, seed, unit, part)].sum(axis=1)


def counted_sums(terms, kind, edges, length, seed, unit, part):
    if kind == "DIRICHLET":
        return terms @ weights(edges[-1], seed, unit, part) * edges[-1]
    return terms[:, positions(kind, edges, length, seed, unit, part)].sum(axis=1)


def lane_words(seed, unit, part):
    state = state_words(seed, unit, part)[4:]
    for words in zip(*(xoshiro(state[lane::LANES]) for lane in range(LANES)), strict=True):
        yield from words


def below(n, words):
    """From one round of the lanes, whose words give two tries each."""
    halves = [half for w in islice(words, LANES) for half in (w % 2**32, w >> 32)]
    return [half * n >> 32 for half in halves if half * n % 2**32 >= 2**32 % n]


def _within_strata(edges, words):
    """Each stratum starts on a fresh round of the lanes."""
    drawn = []
    for start, stop in pairwise(map(int, edges)):
        n, found = stop - start, []
        while len(found) < n:
            found += below(n, words)
        drawn += [start + index for index in found[:n]]
    return np.array(drawn)
