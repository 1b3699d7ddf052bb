"""Choose integers with equal or given chances, from the bits of PCG64.

Pickled ensembles draw their resamples again, so these results are a contract. They are those of
`Generator.choice` in NumPy 2.1 to 2.4, which NumPy is free to change.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef enum:
    AT_ONCE = 256  # draws whose cache misses overlap


cdef struct Start:
    uint64_t state_high, state_low, increment_high, increment_low


cdef struct Bits:
    uint128 state, increment
    uint32_t spare  # the high half of the last word
    bint has_spare


cdef inline uint128 joined(uint64_t high, uint64_t low) noexcept nogil:
    return <uint128> high << 64 | low


cdef inline Bits open_bits(Start start) noexcept nogil:
    cdef uint128 increment = joined(start.increment_high, start.increment_low)
    return Bits(joined(start.state_high, start.state_low), increment, 0, False)


cdef inline uint64_t next_word(Bits* bits) noexcept nogil:
    """PCG XSL RR 128/64 (O'Neill 2014)."""
    bits.state = bits.state * joined(0x2360ed051fc65da4ULL, 0x4385df649fccf645ULL) + bits.increment
    cdef uint64_t word = <uint64_t> (bits.state >> 64) ^ <uint64_t> bits.state
    cdef uint64_t turn = <uint64_t> (bits.state >> 122)
    return word >> turn | word << (-turn & 63)


cdef inline uint32_t next_half(Bits* bits) noexcept nogil:
    """Half a word, the low half first."""
    bits.has_spare = not bits.has_spare
    if not bits.has_spare:
        return bits.spare
    cdef uint64_t word = next_word(bits)
    bits.spare = word >> 32
    return <uint32_t> word


cdef inline int32_t below(Bits* bits, uint64_t n) noexcept nogil:
    """Uniform below n <= 2^31 (Lemire 2019). If n is 1, no bits are used."""
    cdef uint64_t product
    if n == 1:
        return 0
    while True:
        product = next_half(bits) * n
        if <uint32_t> product >= n or <uint32_t> product >= (1ULL << 32) % n:
            return product >> 32


cdef inline void shuffle_tail(
    Bits* bits, int32_t* items, Py_ssize_t n, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(n - 1, n - 1 - count, -1):
        j = below(bits, i + 1)
        items[i], items[j] = items[j], items[i]


cdef void choose_one(
    Start start, Py_ssize_t n, Py_ssize_t count, bint replace, int32_t* work, int32_t* out
) noexcept nogil:
    cdef Bits bits = open_bits(start)
    cdef Py_ssize_t i, item
    if replace:
        for i in range(count):
            out[i] = below(&bits, n)
    elif n > 10000 and count > n // 50:
        for i in range(n):
            work[i] = i
        shuffle_tail(&bits, work, n, count)
        for i in range(count):
            out[i] = work[n - count + i]
    else:  # Floyd's method, where `work` marks the items that are taken
        for i in range(count):
            item = below(&bits, n - count + i + 1)
            out[i] = n - count + i if work[item] else item
            work[out[i]] = True
        for i in range(count):
            work[out[i]] = False
        shuffle_tail(&bits, out, count, count)


def choose(const Start[::1] states, Py_ssize_t n, Py_ssize_t count, bint replace, int n_threads):
    """From each state of a PCG64, `count` integers below n. Without `replace`, count <= n."""
    result = np.empty((states.shape[0], count), np.int32)
    cdef int32_t[:, ::1] out = result
    cdef int32_t[:, ::1] work = np.zeros((n_threads, 1 if replace else n), np.int32)
    cdef Py_ssize_t unit
    for unit in prange(out.shape[0] if count else 0, nogil=True, num_threads=n_threads):
        choose_one(states[unit], n, count, replace, &work[threadid(), 0], &out[unit, 0])
    return result


cdef void invert_uniforms(
    Start start, const double* edges, Py_ssize_t n, const int32_t* guide, double n_parts,
    Py_ssize_t count, int32_t* out,
) noexcept nogil:
    cdef Bits bits = open_bits(start)
    cdef double uniforms[AT_ONCE]
    cdef Py_ssize_t i, item, size
    while count:
        size = min(count, <Py_ssize_t> AT_ONCE)
        for i in range(size):
            uniforms[i] = <Py_ssize_t> (next_word(&bits) >> 11) / <double> (1ULL << 53)
            out[i] = guide[<Py_ssize_t> (uniforms[i] * n_parts)]
        for i in range(size):
            out[i] += (edges[out[i]] <= uniforms[i]) & (out[i] < n - 1)
        for i in range(size):
            item = out[i]
            while edges[item] <= uniforms[i] and item < n - 1:
                item += 1
            out[i] = item
        out, count = out + size, count - size


def choose_by_chance(
    const Start[::1] states, const double[::1] edges, Py_ssize_t count, int n_threads
):
    """From each state, `count` integers whose chances have the running sums `edges`, up to 1.

    A guide table (Chen and Asau 1974) says where the search starts in each equal part of [0, 1).
    The number of parts is a power of two, so that no product with it is rounded.
    """
    cdef Py_ssize_t i, unit, n = edges.shape[0], n_parts = 1
    while n_parts < n:
        n_parts *= 2
    result = np.empty((states.shape[0], count), np.int32)
    cdef int32_t[:, ::1] out = result
    cdef int32_t[::1] guide = np.zeros(n_parts + 1, np.int32)
    with nogil:
        for i in range(n - 1):
            guide[<Py_ssize_t> (edges[i] * n_parts) + 1 if 0 <= edges[i] < 1 else n_parts] += 1
        for i in range(1, n_parts):
            guide[i] += guide[i - 1]
    for unit in prange(out.shape[0] if count else 0, nogil=True, num_threads=n_threads):
        invert_uniforms(states[unit], &edges[0], n, &guide[0], n_parts, count, &out[unit, 0])
    return result
