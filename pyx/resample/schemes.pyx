"""Resamples under any scheme: as positions, as weights, or as reductions of their counts."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport floor
from libc.stdint cimport int64_t, uint32_t, uint64_t

from core.enums cimport DIRICHLET, QUANTILE, TRIMMED_MEAN, RankStatistic
from core.streams cimport CHUNK, Seed, Stream, open_stream
from core.tiles cimport doubles
from core.vector cimport VEC, splat, total, vec
from resample.plans cimport (
    Plan, draw_counts, draw_dirichlet, draw_positions, next_block, view_plan,
)


def positions(scheme, Seed seed, const int64_t[::1] units, int n_threads):
    cdef Plan plan = view_plan(scheme, seed)
    result = np.empty((units.shape[0], plan.size), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_positions(&plan, units[r], &out[r, 0])
    return result


def weights(scheme, Seed seed, const int64_t[::1] units, int n_threads):
    cdef Plan plan = view_plan(scheme, seed)
    result = np.empty((units.shape[0], plan.size + 8))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_dirichlet(&plan, units[r], &out[r, 0])
    return result[:, : plan.size] / plan.size


cdef void sum_blocks(
    const Plan* plan, uint64_t unit, const double* running, Py_ssize_t n_terms, double* out
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t starts[64]
    cdef Py_ssize_t stops[64]
    cdef Py_ssize_t t, b, count, length, n = plan.size, left = n
    cdef const double* row
    cdef double found
    open_stream(&stream, plan.seed, unit, plan.part)
    while left:
        count = 0
        while left and count < 64:
            length = next_block(plan, &stream, left, starts + count)
            stops[count] = starts[count] + length
            left, count = left - length, count + 1
        for t in range(n_terms):
            row, found = running + t * (n + 1), 0
            for b in range(count):
                found += (row[min(stops[b], n)] - row[starts[b]]) + row[max(stops[b] - n, 0)]
            out[t] += found


def block_sums(
    scheme, const double[:, ::1] running, Seed seed, uint64_t first_unit, Py_ssize_t n_units,
    int n_threads,
):
    """From each term's running sums, which start at 0, at a cost that follows the blocks."""
    cdef Plan plan = view_plan(scheme, seed)
    result = np.zeros((n_units, running.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        sum_blocks(&plan, first_unit + r, &running[0, 0], running.shape[0], &out[r, 0])
    return result.T


cdef struct Query:
    RankStatistic question
    double level
    const uint32_t* order  # the position of each sorted value
    const double* values
    const uint32_t* positives  # for each: its place, and the ends of its run of ties
    Py_ssize_t n, n_positives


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


cdef inline void accumulate(const Query* query, const double* counts, double* below) noexcept nogil:
    """below[i] counts the rows before the i-th smallest. Pairs halve the chain of additions."""
    cdef Py_ssize_t i
    cdef double so_far = 0, first
    below[0] = 0
    for i in range(0, query.n - 1, 2):
        first = counts[query.order[i]]
        below[i + 1] = so_far + first
        so_far += first + counts[query.order[i + 1]]
        below[i + 2] = so_far
    below[query.n] = below[query.n - 1] + counts[query.order[query.n - 1]]


cdef inline double at_rank(const Query* query, const double* below, double rank) noexcept nogil:
    cdef Py_ssize_t half, low = 0, span = query.n
    while span > 1:
        half = span // 2
        low += half * (below[low + half] <= rank)
        span -= half
    return query.values[low]


cdef double answer(const Query* query, const double* below, bint whole) noexcept nogil:
    """Unless the counts are `whole`, a quantile or a cut is that of the weighted distribution."""
    cdef double n = below[query.n], rank, low, high, weight, found = 0, positives = 0
    cdef const uint32_t* spot
    cdef Py_ssize_t i
    if query.question == QUANTILE:
        if not whole:
            return at_rank(query, below, query.level * n)
        rank = floor(query.level * (n - 1))
        low, high = at_rank(query, below, rank), at_rank(query, below, min(rank + 1, n - 1))
        return low + (high - low) * (query.level * (n - 1) - rank)
    if query.question == TRIMMED_MEAN:
        low = floor(query.level * n) if whole else query.level * n
        for i in range(query.n):
            found += query.values[i] * max(min(below[i + 1], n - low) - max(below[i], low), 0)
        return found / (n - 2 * low)
    for i in range(query.n_positives):  # the rank sum of Mann and Whitney
        spot = query.positives + 3 * i
        weight = below[spot[0] + 1] - below[spot[0]]
        positives += weight
        found += weight * (below[spot[1]] + below[spot[2]])
    return (found - positives * positives) / (2 * positives * (n - positives))


cdef void reduce_unit(
    const Plan* plan, uint64_t unit, const double* terms, Py_ssize_t n_terms, const Query* queries,
    Py_ssize_t n_queries, double* counts, double* out,
) noexcept nogil:
    cdef double* below = counts + plan.size + CHUNK
    cdef Py_ssize_t t
    draw_counts(plan, unit, <uint32_t*> below, counts)
    for t in range(n_terms):
        out[t] = dot(terms + t * plan.size, counts, plan.size)
    for t in range(n_queries):
        if t == 0 or queries[t].order != queries[t - 1].order:
            accumulate(queries + t, counts, below)
        out[n_terms + t] = answer(queries + t, below, plan.kind != DIRICHLET)


def reductions(
    scheme, const double[:, ::1] terms, questions, Seed seed, uint64_t first_unit,
    Py_ssize_t n_units, int n_threads,
):
    """The sum of each row of `terms`, which has a value for each position, then each answer."""
    cdef Plan plan = view_plan(scheme, seed)
    cdef Py_ssize_t r, n = plan.size, n_queries = len(questions)
    cdef unsigned char[::1] memory = np.empty(n_queries * sizeof(Query) + 1, np.uint8)
    cdef Query* queries = <Query*> &memory[0]
    cdef const uint32_t[::1] order, positives
    for r, (query, positions) in enumerate(questions):
        order, positives, n = positions, query.positives, len(positions)
        queries[r] = Query(
            <RankStatistic> <int> query.question, query.level, &order[0], doubles(query.ordered),
            &positives[0], n, positives.shape[0] // 3,
        )
    cdef const double* table = doubles(np.asarray(terms)) if terms.shape[0] else NULL
    cdef double[:, ::1] scratch = np.empty((n_threads, plan.size + n + 2 * CHUNK))
    result = np.empty((n_units, terms.shape[0] + n_queries))
    cdef double[:, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        reduce_unit(
            &plan, first_unit + r, table, terms.shape[0], queries, n_queries,
            &scratch[threadid(), 0], &out[r, 0],
        )
    return result.T
