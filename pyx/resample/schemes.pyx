"""Resamples under any scheme: as positions, as weights, or as reductions of their counts."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport floor, log1p

from core.vector cimport splat, total

include "draws.pxd"


cdef class Design:
    """A scheme for one part of the data. `edges` divides its positions into strata."""

    cdef Scheme scheme
    cdef const int64_t[::1] edges

    def __init__(self, DrawKind kind, uint64_t part, const int64_t[::1] edges, double length):
        cdef Py_ssize_t n_strata = edges.shape[0] - 1
        self.edges = edges
        self.scheme = Scheme(
            kind, Seed(0, 0), part, edges[n_strata], n_strata, &edges[0], length,
            1 / log1p(-1 / length),
        )

    cdef Scheme seeded(self, Seed seed) noexcept:
        cdef Scheme scheme = self.scheme
        scheme.seed = seed
        return scheme


def positions(Design design not None, Seed seed, const int64_t[::1] units, int n_threads):
    cdef Scheme scheme = design.seeded(seed)
    result = np.empty((units.shape[0], scheme.size), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_positions(&scheme, units[r], &out[r, 0])
    return result


def weights(Design design not None, Seed seed, const int64_t[::1] units, int n_threads):
    cdef Scheme scheme = design.seeded(seed)
    result = np.empty((units.shape[0], scheme.size + 8))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_dirichlet(&scheme, units[r], &out[r, 0])
    return result[:, : scheme.size] / scheme.size


cdef void sum_blocks(
    const Scheme* scheme, uint64_t unit, const double* running, Py_ssize_t n_terms, double* out
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t starts[64]
    cdef Py_ssize_t stops[64]
    cdef Py_ssize_t t, b, count, length, n = scheme.size, left = n
    cdef const double* row
    cdef double found
    open_stream(&stream, scheme.seed, unit, scheme.part)
    while left:
        count = 0
        while left and count < 64:
            length = next_block(scheme, &stream, left, starts + count)
            stops[count] = starts[count] + length
            left, count = left - length, count + 1
        for t in range(n_terms):
            row, found = running + t * (n + 1), 0
            for b in range(count):
                found += (row[min(stops[b], n)] - row[starts[b]]) + row[max(stops[b] - n, 0)]
            out[t] += found


def block_sums(
    Design design not None, const double[:, ::1] running, Seed seed, uint64_t first_unit,
    Py_ssize_t n_units, int n_threads,
):
    """From each term's running sums, which start at 0, at a cost that follows the blocks."""
    cdef Scheme scheme = design.seeded(seed)
    result = np.zeros((n_units, running.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        sum_blocks(&scheme, first_unit + r, &running[0, 0], running.shape[0], &out[r, 0])
    return result.T


cpdef enum RankKind:
    QUANTILE, TRIMMED_MEAN, AUC


cdef struct Positive:
    uint32_t place, ties_start, ties_stop  # among the sorted values


cdef struct Ranked:
    RankKind kind
    double level
    const uint32_t* order  # the position of each sorted value
    const double* values
    const Positive* positives
    Py_ssize_t n, n_positives


cdef class RankReduction:
    """A quantile, trimmed mean or AUC. Each row of `positives` is a Positive."""

    cdef Ranked ranks
    cdef tuple arrays  # which keeps them alive

    def __init__(
        self, RankKind kind, double level, const double[::1] ordered, const uint32_t[::1] order,
        const uint32_t[:, ::1] positives,
    ):
        self.arrays = ordered, order, positives
        self.ranks = Ranked(
            kind, level, &order[0], &ordered[0], NULL, order.shape[0], positives.shape[0]
        )
        if positives.shape[0]:
            self.ranks.positives = <const Positive*> &positives[0, 0]


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, u
    cdef double rest = 0
    for u in range(4):
        sums[u] = splat(0)
    for i in range(n // (4 * VEC)):
        for u in range(4):
            sums[u] += (<const vec*> a)[4 * i + u] * (<const vec*> b)[4 * i + u]
    for i in range(n - n % (4 * VEC), n):
        rest += a[i] * b[i]
    return total((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest


cdef inline void accumulate(
    const Ranked* ranks, const double* counts, double* below
) noexcept nogil:
    """below[i] counts the rows before the i-th smallest. Pairs halve the chain of additions."""
    cdef Py_ssize_t i
    cdef double so_far = 0, first
    below[0] = 0
    for i in range(0, ranks.n - 1, 2):
        first = counts[ranks.order[i]]
        below[i + 1] = so_far + first
        so_far += first + counts[ranks.order[i + 1]]
        below[i + 2] = so_far
    below[ranks.n] = below[ranks.n - 1] + counts[ranks.order[ranks.n - 1]]


cdef inline double at_rank(const Ranked* ranks, const double* below, double rank) noexcept nogil:
    cdef Py_ssize_t half, low = 0, span = ranks.n
    while span > 1:
        half = span // 2
        low += half * (below[low + half] <= rank)
        span -= half
    return ranks.values[low]


cdef double rank_statistic(const Ranked* ranks, const double* below, bint whole) noexcept nogil:
    """Unless the counts are `whole`, a quantile or a cut is that of the weighted distribution."""
    cdef double n = below[ranks.n], rank, low, high, weight, found = 0, positives = 0
    cdef const Positive* spot
    cdef Py_ssize_t i
    if ranks.kind == QUANTILE:
        if not whole:
            return at_rank(ranks, below, ranks.level * n)
        rank = floor(ranks.level * (n - 1))
        low, high = at_rank(ranks, below, rank), at_rank(ranks, below, min(rank + 1, n - 1))
        return low + (high - low) * (ranks.level * (n - 1) - rank)
    if ranks.kind == TRIMMED_MEAN:
        low = floor(ranks.level * n) if whole else ranks.level * n
        for i in range(ranks.n):
            found += ranks.values[i] * max(min(below[i + 1], n - low) - max(below[i], low), 0)
        return found / (n - 2 * low)
    for i in range(ranks.n_positives):  # the rank sum of Mann and Whitney
        spot = ranks.positives + i
        weight = below[spot.place + 1] - below[spot.place]
        positives += weight
        found += weight * (below[spot.ties_start] + below[spot.ties_stop])
    return (found - positives * positives) / (2 * positives * (n - positives))


cdef void reduce_unit(
    const Scheme* scheme, uint64_t unit, const double* terms, Py_ssize_t n_terms,
    const Ranked* all_ranks, Py_ssize_t n_ranked, double* counts, double* out,
) noexcept nogil:
    cdef double* below = counts + scheme.size + CHUNK
    cdef Py_ssize_t t
    draw_counts(scheme, unit, <uint32_t*> below, counts)
    for t in range(n_terms):
        out[t] = dot(terms + t * scheme.size, counts, scheme.size)
    for t in range(n_ranked):
        if t == 0 or all_ranks[t].order != all_ranks[t - 1].order:
            accumulate(all_ranks + t, counts, below)
        out[n_terms + t] = rank_statistic(all_ranks + t, below, scheme.kind != DIRICHLET)


def reductions(
    Design design not None, const double[:, ::1] terms, list ranked, Seed seed,
    uint64_t first_unit, Py_ssize_t n_units, int n_threads,
):
    """The sum of each row of `terms`, which has a value for each position, then those `ranked`."""
    cdef Scheme scheme = design.seeded(seed)
    cdef Py_ssize_t r, n = scheme.size, n_ranked = len(ranked)
    cdef unsigned char[::1] memory = np.empty(n_ranked * sizeof(Ranked) + 1, np.uint8)
    cdef Ranked* all_ranks = <Ranked*> &memory[0]
    cdef RankReduction reduction
    for r, reduction in enumerate(ranked):
        all_ranks[r], n = reduction.ranks, reduction.ranks.n
    cdef const double* table = NULL
    if terms.shape[0]:
        table = &terms[0, 0]
    cdef double[:, ::1] scratch = np.empty((n_threads, scheme.size + n + 2 * CHUNK))
    result = np.empty((n_units, terms.shape[0] + n_ranked))
    cdef double[:, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        reduce_unit(
            &scheme, first_unit + r, table, terms.shape[0], all_ranks, n_ranked,
            &scratch[threadid(), 0], &out[r, 0],
        )
    return result.T
