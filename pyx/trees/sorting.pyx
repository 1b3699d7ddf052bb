"""Sort and rank the columns of X, once for all the trees."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from core.vector cimport ceil_div, prefetch
from trees.growing.lists cimport MISSING, bit_length, ordered_bits, radix_sort, trailing_zeros


cdef enum:
    TILE = 64  # rows that are transposed together


cdef void write_entries(
    const char* X, const Py_ssize_t* strides, Py_ssize_t n, Py_ssize_t d, Py_ssize_t start,
    uint64_t* lists,
) noexcept nogil:
    """For a tile of rows, each value above the number of its row."""
    cdef Py_ssize_t i, j, stop = min(start + TILE, n), down = strides[0], across = strides[1]
    cdef float value
    for i in range(stop, min(stop + TILE, n) if down > across else 0):
        prefetch(X + i * down)
    for j in range(d):
        for i in range(start, stop):
            memcpy(&value, X + i * down + j * across, 4)
            lists[j * n + i] = ordered_bits(value) << 32 | i


cdef int32_t rank_column(
    uint64_t* entries, Py_ssize_t n, uint64_t* spare, uint32_t* ranks
) noexcept nogil:
    """Sort the entries, replace their values by ranks, and return the number of levels."""
    cdef uint32_t value, last, row, rank = 0, varying = 0
    cdef Py_ssize_t i
    for i in range(n):
        varying |= (entries[i] ^ entries[0]) >> 32
    cdef int lowest = trailing_zeros(varying) if varying else 0
    radix_sort(entries, n, 32 + lowest, bit_length(varying) - lowest, spare)
    last = entries[0] >> 32
    for i in range(n):
        value, row = entries[i] >> 32, <uint32_t> entries[i]
        rank += value != last
        last, value = value, rank | MISSING * (value == MISSING)
        entries[i], ranks[row] = <uint64_t> value << 32 | row, value
    return rank + 1


def rank_columns(
    const float[:, :] X, uint64_t[:, ::1] lists, uint32_t[:, :] ranks, int n_threads
):
    """Fill each column's sorted list and its dense `ranks`, and return its number of levels."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1], tile, i, j
    result = np.empty(d, np.int32)
    cdef int32_t[::1] levels = result
    cdef uint64_t[:, ::1] spare = np.empty((n_threads, n), np.uint64)
    cdef uint32_t[:, ::1] by_column = np.empty((d, n), np.uint32)
    for tile in prange(ceil_div(n, TILE), nogil=True, num_threads=n_threads):
        write_entries(<const char*> &X[0, 0], X.strides, n, d, tile * TILE, &lists[0, 0])
    for j in prange(d, nogil=True, num_threads=n_threads):
        levels[j] = rank_column(&lists[j, 0], n, &spare[threadid(), 0], &by_column[j, 0])
    for tile in prange(ceil_div(n, TILE), nogil=True, num_threads=n_threads):
        for i in range(tile * TILE, min(n, (tile + 1) * TILE)):
            for j in range(d):
                ranks[i, j] = by_column[j, i]
    return result
