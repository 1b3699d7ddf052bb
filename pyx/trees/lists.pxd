# Sorted lists of rows. An entry has a feature's rank in its high half, and a row in its low half.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef extern from * nogil:
    const uint32_t MISSING "0xffffffffU"  # the rank of NaN
    int leading_zeros "__builtin_clzll"(uint64_t word)


cdef enum:
    DIGIT_BITS = 11  # so that the counts and the ends of the buckets stay in the cache


cdef inline int bit_length(uint64_t word) noexcept nogil:
    return 64 - leading_zeros(word | 1)


cdef inline void radix_sort(
    uint64_t* entries, Py_ssize_t n, int bits, uint64_t* spare
) noexcept nogil:
    """Sort stably by the lowest `bits` of the high halves."""
    cdef uint32_t places[1 << DIGIT_BITS]
    cdef int widest = min(bit_length(n), <int> DIGIT_BITS), passes = (bits + widest - 1) // widest
    cdef int width = (bits + passes - 1) // passes, shift = 32, _
    cdef uint64_t entry, digit, mask = (1 << width) - 1
    cdef uint64_t* source = entries
    cdef uint32_t place
    cdef Py_ssize_t i
    for _ in range(passes):
        memset(places, 0, sizeof(uint32_t) << width)
        for i in range(n):
            places[source[i] >> shift & mask] += 1
        place = 0
        for digit in range(mask + 1):
            places[digit], place = place, place + places[digit]
        for i in range(n):
            entry = source[i]
            digit = entry >> shift & mask
            spare[places[digit]] = entry
            places[digit] += 1
        source, spare, shift = spare, source, shift + width
    if source != entries:
        memcpy(entries, source, n * sizeof(uint64_t))


cdef inline bint list_varies(const uint64_t* entries, Py_ssize_t n) noexcept nogil:
    return entries[0] >> 32 != entries[n - 1] >> 32


cdef inline void partition(
    uint64_t* entries, Py_ssize_t n, const unsigned char* goes_right, uint64_t* spare
) noexcept nogil:
    """Move the rows that go right to the end, and keep the order within each side."""
    cdef Py_ssize_t i, u, n_right = 0
    cdef uint64_t ahead[4]
    cdef Py_ssize_t side[4]
    cdef uint64_t entry
    for i in range(0, n - 3, 4):  # loading ahead keeps the loads from waiting on the stores
        for u in range(4):
            ahead[u] = entries[i + u]
            side[u] = goes_right[<uint32_t> ahead[u]]
        for u in range(4):
            entries[i + u - n_right] = spare[n_right] = ahead[u]
            n_right += side[u]
    for i in range(n & ~3, n):
        entry = entries[i]
        entries[i - n_right] = spare[n_right] = entry
        n_right += goes_right[<uint32_t> entry]
    memcpy(entries + n - n_right, spare, n_right * sizeof(uint64_t))
