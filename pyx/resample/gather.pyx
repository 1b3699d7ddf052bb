"""Explicit resamples, for statistics that run in Python."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from core.streams cimport (
    CHUNK, LANES, ROUND, Bound, Indices, Lanes, Seed, bound_of, copy_state, draw_indices,
    draw_round, is_unbiased, open_lanes,
)
from core.vector cimport VEC, ceil_div, index32, lanes_of, usplat, uvec, vec
from resample.tallies cimport AHEAD, seldom_skips


cdef enum:
    SLICES_PER_TASK = 16  # that share one drawing of the indices


cdef inline void store(char* out, vec x) noexcept nogil:
    memcpy(out, &x, sizeof(x))


cdef inline void copy_items(
    const char* source, const index32* indices, char* out, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    """Two indices come from one load, and doubles go out in vectors, to spare loads and stores."""
    cdef double items[8]
    cdef Py_ssize_t i, k
    cdef uint64_t two
    cdef char* target
    for i in range(count >> 3):
        target = <char*> items if size == 8 else out + 8 * i * size
        for k in range(0, 8, 2):
            memcpy(&two, indices + 8 * i + k, 8)
            memcpy(target + k * size, source + <uint32_t> two * <size_t> size, size)
            memcpy(target + (k + 1) * size, source + (two >> 32) * size, size)
        for k in range(8 // VEC if size == 8 else 0):
            store(out + 64 * i + 8 * k * VEC, lanes_of(items + k * VEC))
    for i in range(count & ~7, count):
        memcpy(out + i * size, source + indices[i] * size, size)


cdef inline bint draw_and_copy(
    Lanes* lanes, Bound bound, Indices* chunk, const char* source, char* out, Py_ssize_t count
) noexcept nogil:
    """`draw_indices` and `copy_items` for doubles, in one loop, so that they overlap.

    It returns False, and leaves the lanes as they were, if a word must be skipped.
    """
    cdef uvec state[2 * LANES]
    cdef uvec least = usplat(~0ULL), n = usplat(bound.n)
    cdef const index32* indices = <index32*> chunk.packed
    cdef Py_ssize_t i, done = (ceil_div(count, ROUND) - AHEAD) * ROUND
    if done <= 0 or not seldom_skips(bound):
        return False
    copy_state(lanes.state, state)
    for i in range(AHEAD):
        draw_round(state, n, chunk.packed + i * LANES, &least)
    for i in range(done // ROUND):
        draw_round(state, n, chunk.packed + (i + AHEAD) * LANES, &least)
        copy_items(source, indices + i * ROUND, out + i * ROUND * 8, ROUND, 8)
    if not is_unbiased(least, bound):
        return False
    copy_state(state, lanes.state)
    copy_items(source, indices + done, out + done * 8, count - done, 8)
    return True


cdef void resample_slices(
    Seed seed, uint64_t unit, uint64_t part, Bound bound, Py_ssize_t item_size,
    const char* source, Py_ssize_t n_slices, char* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Lanes lanes
    cdef Indices chunk
    cdef const index32* indices = <index32*> chunk.packed
    cdef Py_ssize_t s, count, done = 0, n = bound.n
    cdef bint has_first
    cdef const char* row
    cdef char* target
    open_lanes(&lanes, seed, unit, part)
    while done < n:
        count = min(n - done, <Py_ssize_t> CHUNK)
        has_first = item_size == 8 and draw_and_copy(
            &lanes, bound, &chunk, source, out + done * 8, count
        )
        if not has_first:
            count = draw_indices(&lanes, bound, &chunk, n - done)
        for s in range(<Py_ssize_t> has_first, n_slices):
            row = source + s * n * item_size
            target = out + s * out_stride + done * item_size
            # A constant size turns each memcpy into one move.
            if item_size == 8:
                copy_items(row, indices, target, count, 8)
            elif item_size == 4:
                copy_items(row, indices, target, count, 4)
            elif item_size == 2:
                copy_items(row, indices, target, count, 2)
            elif item_size == 1:
                copy_items(row, indices, target, count, 1)
            else:
                copy_items(row, indices, target, count, item_size)
        done += count


def resamples(sample, Seed seed, const int64_t[::1] units, uint64_t part, int n_threads):
    """Resample a (slice, row) array of any numeric type into (slice, unit, row)."""
    cdef Py_ssize_t n_slices = sample.shape[0], n_units = units.shape[0]
    cdef Py_ssize_t item_size = sample.itemsize, task, first
    cdef Bound bound = bound_of(sample.shape[1])
    result = np.empty((n_slices, n_units, bound.n), sample.dtype)
    cdef const unsigned char[:, ::1] source = sample.view(np.uint8)
    cdef unsigned char[:, :, ::1] out = result.view(np.uint8)

    for task in prange(
        ceil_div(n_slices, SLICES_PER_TASK) * n_units,
        nogil=True, num_threads=n_threads, schedule="static",
    ):
        first = task // n_units * SLICES_PER_TASK
        resample_slices(
            seed, units[task % n_units], part, bound, item_size,
            <const char*> &source[first, 0], min(n_slices - first, <Py_ssize_t> SLICES_PER_TASK),
            <char*> &out[first, task % n_units, 0], n_units * out.shape[2],
        )
    return result
