# Sorted lists of rows. An entry has a feature's rank in its high half, and a row in its low half.

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from core.vector cimport prefetch


cdef extern from "vector.h" nogil:
    """
    /* Bit k is the flag, 0 or 1, of the row in entry k. */
    static inline unsigned flags_of(const uint64_t *four, const unsigned char *flags) {
        unsigned low = flags[(uint32_t)four[0]] + 2 * flags[(uint32_t)four[1]];
        return low + 4 * (flags[(uint32_t)four[2]] + 2 * flags[(uint32_t)four[3]]);
    }

    /* Write the entries whose bits are set, and then anything, up to four in all. */
    static inline int pack(const uint64_t *four, unsigned bits, uint64_t *out) {
        #if VEC == 4
        #define PICK(a, b, c, d) {2 * a, 2 * a + 1, 2 * b, 2 * b + 1, 2 * c, 2 * c + 1, 2 * d, 7}
        static const int32_t picks[16][8] __attribute__((aligned(32))) = {
            PICK(0, 0, 0, 0), PICK(0, 0, 0, 0), PICK(1, 0, 0, 0), PICK(0, 1, 0, 0),
            PICK(2, 0, 0, 0), PICK(0, 2, 0, 0), PICK(1, 2, 0, 0), PICK(0, 1, 2, 0),
            PICK(3, 0, 0, 0), PICK(0, 3, 0, 0), PICK(1, 3, 0, 0), PICK(0, 1, 3, 0),
            PICK(2, 3, 0, 0), PICK(0, 2, 3, 0), PICK(1, 2, 3, 0), PICK(0, 1, 2, 3),
        };
        __m256i all = (__m256i)*(const uvec *)four, order = *(const __m256i *)picks[bits];
        *(uvec *)out = (uvec)_mm256_permutevar8x32_epi32(all, order);
        return __builtin_popcount(bits);
        #else
        int count = 0;
        for (int k = 0; k < 4; k++) out[count] = four[k], count += bits >> k & 1;
        return count;
        #endif
    }
    """
    const uint32_t MISSING "0xffffffffU"  # the rank of NaN
    int leading_zeros "__builtin_clzll"(uint64_t word)
    int trailing_zeros "__builtin_ctzll"(uint64_t word)
    unsigned flags_of(const uint64_t* four, const unsigned char* flags)
    int pack(const uint64_t* four, unsigned bits, uint64_t* out)


cdef enum:
    DIGIT_BITS = 11  # so that the counts and the ends of the buckets stay in the cache


cdef inline int bit_length(uint64_t word) noexcept nogil:
    return 64 - leading_zeros(word | 1)


cdef inline uint64_t ordered_bits(float value) noexcept nogil:
    """An integer that sorts as the value does, with NaN last."""
    cdef uint32_t bits
    value += <float> 0  # turns -0 into 0
    memcpy(&bits, &value, 4)
    return bits ^ (<uint32_t> (<int32_t> bits >> 31) | 0x80000000U) | MISSING * (value != value)


cdef inline void radix_sort(
    uint64_t* entries, Py_ssize_t n, int shift, int bits, uint64_t* spare
) noexcept nogil:
    """Sort stably by `bits` bits, above the lowest `shift`."""
    cdef uint32_t places[1 << DIGIT_BITS]
    cdef int widest = min(bit_length(n), <int> DIGIT_BITS), passes = (bits + widest - 1) // widest
    cdef int width = (bits + passes - 1) // passes, _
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
            place = places[digit]
            spare[place], places[digit] = entry, place + 1
            prefetch(spare + place + 8)
        source, spare, shift = spare, source, shift + width
    if source != entries:
        memcpy(entries, source, n * sizeof(uint64_t))


cdef inline bint list_varies(const uint64_t* entries, Py_ssize_t n) noexcept nogil:
    return entries[0] >> 32 != entries[n - 1] >> 32


cdef inline void select_rows(
    const uint64_t* entries, Py_ssize_t n, const unsigned char* kept, uint64_t* out
) noexcept nogil:
    """Four entries of row 0 follow them, for `partition`."""
    cdef Py_ssize_t i
    for i in range(0, n - 3, 4):
        out += pack(entries + i, flags_of(entries + i, kept), out)
    for i in range(n & ~3, n):
        out[0] = entries[i]
        out += kept[<uint32_t> entries[i]]
    memset(out, 0, 32)


cdef inline void partition(
    uint64_t* entries, Py_ssize_t n, const unsigned char* goes_right, uint64_t* spare
) noexcept nogil:
    """Move the rows that go right to the end, and keep the order within each side.

    It works in fours, so four more entries must follow. They are written over, and put back.
    """
    cdef Py_ssize_t i, count, n_right = 0, last = (n - 1) & ~3
    cdef uint64_t following[4]
    cdef unsigned sides
    memcpy(following, entries + n, 32)
    for i in range(0, last, 4):
        sides = flags_of(entries + i, goes_right)
        count = pack(entries + i, sides, spare + n_right)
        pack(entries + i, sides ^ 15, entries + i - n_right)
        n_right += count
    sides = flags_of(entries + last, goes_right) & (15 >> (last + 4 - n))
    count = pack(entries + last, sides, spare + n_right)
    pack(entries + last, sides ^ 15, entries + last - n_right)
    n_right += count
    memcpy(entries + n - n_right, spare, 32)
    if n_right > 4:
        memcpy(entries + n - n_right + 4, spare + 4, (n_right - 4) * sizeof(uint64_t))
    memcpy(entries + n, following, 32)
