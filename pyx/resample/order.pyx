"""Order statistics of resamples, without sorting any resample. Ranks count from 0, and rise."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from core.streams cimport Bound, Lanes, Seed, Stream, bound_of, open_lanes, open_stream
from core.variates cimport gamma
from core.vector cimport LINE
from resample.tallies cimport tally_draws


cdef void walk_to_ranks(
    const uint32_t* counts, const double* ordered, const uint32_t* order, Py_ssize_t n,
    const int64_t* ranks, Py_ssize_t n_ranks, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Go up the sorted rows, adding their counts, and note where each rank is passed."""
    cdef Py_ssize_t j, k, ahead, position = 0, below = 0
    for j in range(n_ranks):
        while position + 8 <= n:
            ahead = 0
            for k in range(8):
                ahead += counts[order[position + k]]
            if below + ahead > ranks[j]:
                break
            below += ahead
            position += 8
        while below + counts[order[position]] <= ranks[j]:
            below += counts[order[position]]
            position += 1
        out[j * out_stride] = ordered[position]


cdef void count_and_walk(
    Seed seed, uint64_t unit, uint64_t part, Bound bound, uint32_t* counts,
    const double* ordered, const uint32_t* order, Py_ssize_t n_slices,
    const int64_t* ranks, Py_ssize_t n_ranks, double* out, Py_ssize_t n_units,
) noexcept nogil:
    cdef Lanes lanes
    cdef Py_ssize_t s, n = bound.n
    open_lanes(&lanes, seed, unit, part)
    memset(counts, 0, n * sizeof(uint32_t))
    tally_draws[uint32_t](&lanes, bound, n, NULL, counts)
    for s in range(n_slices):
        walk_to_ranks(
            counts, ordered + s * n, order + s * n, n,
            ranks, n_ranks, out + s * n_units, n_slices * n_units,
        )


def counted_order_statistics(
    const double[:, ::1] ordered, const uint32_t[:, ::1] order, const int64_t[::1] ranks,
    Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part, int n_threads,
):
    """From the resamples of gather.pyx, which all slices share. Returns (rank, slice, unit).

    `ordered` holds each slice sorted, and `order` the row that each value came from.
    """
    cdef Py_ssize_t r, n_slices = ordered.shape[0], n = ordered.shape[1]
    cdef Bound bound = bound_of(n)
    cdef uint32_t[:, ::1] counts = np.empty((n_threads, n + 4 * LINE), np.uint32)
    result = np.empty((ranks.shape[0], n_slices, n_units))
    cdef double[:, :, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        count_and_walk(
            seed, first_unit + r, part, bound, &counts[threadid(), 0], &ordered[0, 0],
            &order[0, 0], n_slices, &ranks[0], ranks.shape[0], &out[0, 0, r], n_units,
        )
    return result


cdef void space_ranks(
    Seed seed, uint64_t unit, uint64_t part, const double* ordered, Py_ssize_t n,
    const int64_t* ranks, Py_ssize_t n_ranks, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t j, previous = -1
    cdef double total = 0
    open_stream(&stream, seed, unit, part)
    for j in range(n_ranks):
        total += gamma(&stream, ranks[j] - previous)
        out[j * out_stride] = total
        previous = ranks[j]
    total += gamma(&stream, n - previous)
    for j in range(n_ranks):
        out[j * out_stride] = ordered[min(<Py_ssize_t> (n * out[j * out_stride] / total), n - 1)]


def spaced_order_statistics(
    const double[::1] ordered, const int64_t[::1] ranks,
    Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part, int n_threads,
):
    """For one sorted slice, at a cost that does not depend on n. Returns (rank, unit).

    A resample is ordered[floor(n U)] for n uniform U. The k-th smallest U is distributed as
    S(k) / S(n + 1), where S(k) sums k exponentials, so one gamma draw spans each gap in the ranks.
    """
    cdef Py_ssize_t r
    result = np.empty((ranks.shape[0], n_units))
    cdef double[:, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        space_ranks(
            seed, first_unit + r, part, &ordered[0], ordered.shape[0],
            &ranks[0], ranks.shape[0], &out[0, r], n_units,
        )
    return result
