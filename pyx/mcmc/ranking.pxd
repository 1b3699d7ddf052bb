# Sort a quantity's draws. A draw that a chain repeats is sorted once, as a run of equal values.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset


cdef enum:
    FEW = 24  # runs, which insertion sorts faster than buckets do
    MOST_BUCKETS = 2048


cdef struct Run:
    double value
    uint64_t span  # its place among the split chains, shifted up by 16 bits, and its length


cdef inline Py_ssize_t length_of(Run run) noexcept nogil:
    return run.span & 0xffff


cdef inline Py_ssize_t place_of(Run run) noexcept nogil:
    return run.span >> 16


cdef inline uint64_t ordinal(double value) noexcept nogil:
    """An integer that rises with the value."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits ^ (<uint64_t> (<int64_t> bits >> 63) | 0x8000000000000000ULL)


cdef inline Py_ssize_t bucket_of(double value, double low, double rate, int shift) noexcept nogil:
    if rate:
        return <Py_ssize_t> ((value - low) * rate)
    return (ordinal(value) - ordinal(low)) >> shift


cdef inline void distribute(Run* runs, Run* spare, Py_ssize_t n, int depth) noexcept nogil:
    """Put the runs in order, but for groups of FEW at most.

    The first two levels have buckets of equal width. Deeper ones go by the values' bits, which
    bounds the depth however the values are spread.
    """
    cdef Py_ssize_t ends[MOST_BUCKETS + 1]
    cdef Py_ssize_t i, b, start = 0, buckets = min(2 * n, <Py_ssize_t> MOST_BUCKETS)
    cdef double low = runs[0].value, high = low, rate
    cdef int shift = 0
    for i in range(n):
        low, high = min(low, runs[i].value), max(high, runs[i].value)
    if low == high:
        return
    rate = (buckets - 1) / (high - low)
    if depth >= 2 or not 0 < rate < INFINITY:
        rate = 0
        while (ordinal(high) - ordinal(low)) >> shift >= <uint64_t> buckets:
            shift += 1
    memset(ends, 0, (buckets + 1) * sizeof(Py_ssize_t))
    for i in range(n):
        ends[bucket_of(runs[i].value, low, rate, shift) + 1] += 1
    for b in range(buckets):
        ends[b + 1] += ends[b]
    for i in range(n):
        b = bucket_of(runs[i].value, low, rate, shift)
        spare[ends[b]] = runs[i]
        ends[b] += 1
    memcpy(runs, spare, n * sizeof(Run))
    for b in range(buckets):
        if ends[b] - start > FEW:
            distribute(runs + start, spare, ends[b] - start, depth + 1)
        start = ends[b]


cdef inline void sort_runs(Run* runs, Run* spare, Py_ssize_t n) noexcept nogil:
    """The values must be finite, and none may be minus zero."""
    cdef Py_ssize_t i, j
    cdef Run run
    distribute(runs, spare, n, 0)
    for i in range(1, n):
        run, j = runs[i], i
        while j and runs[j - 1].value > run.value:
            runs[j] = runs[j - 1]
            j -= 1
        runs[j] = run
