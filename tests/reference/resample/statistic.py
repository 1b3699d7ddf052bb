"""The samples that a recorded statistic is run on: as rows, or as counts of cells."""

from itertools import pairwise

import numpy as np

from reference.core.probe import binomial
from reference.resample.schemes import below, lane_words, positions
from reference.streams import Stream

BLOCK = 4096


def interpret(statistic, kind, edges, length, seed, unit, part):
    """The statistic of one sample's rows. The strata are runs of rows, between the `edges`."""
    rows = np.arange(edges[-1])
    if kind == "LEAVE_OUT":
        rows = np.delete(rows, unit)
    elif kind == "REPLACE_ONE":  # by the first row of its stratum
        rows[unit] = max(edge for edge in edges if edge <= unit)
    elif kind != "THE_DATA":
        rows = positions(kind, edges, length, seed, unit, part)
    return statistic(rows)


def cell_counts(sizes, edges, seed, unit, part):
    """Multinomial within each stratum of cells, as one binomial after another."""
    stream, counts = Stream(seed, unit, part), []
    for start, stop in pairwise(edges):
        for cell in range(start, stop):
            draws = sum(sizes[start:stop]) - sum(counts[start:])
            counts.append(binomial(stream, draws, sizes[cell] / sum(sizes[cell:stop])))
    return np.array(counts)


def counts_by_blocks(n, seed, unit, part):
    """Where each row is a cell. The draws that land in a block are binomial in number."""
    stream, words, rows = Stream(seed, unit, part), lane_words(seed, unit, part), []
    for start in range(0, n, BLOCK):
        size, found = min(BLOCK, n - start), []
        count = binomial(stream, n - len(rows), size / (n - start))
        while len(found) < count:
            found += below(size, words)
        rows += [start + row for row in found[:count]]
    return np.bincount(rows, minlength=n)
