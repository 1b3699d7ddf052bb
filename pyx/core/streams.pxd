# Random streams keyed by (seed, unit, part): xoshiro256++, alone and in eight lanes.
#
# A unit is a replicate, chain or tree; a part is one of its independent uses, such as a sample.
# These bits are a contract. tests/reference/streams.py defines them and known answers pin them.

from libc.stdint cimport uint32_t, uint64_t

from core.vector cimport (
    VEC, any_bit, halves_below, high_half, high_halves, index32, lesser_halves, low_halves,
    multiply_low_halves, ulanes_of, usplat, uvec,
)


cdef enum:
    LANES = 8
    ROUND = 16  # 32-bit words from one step of every lane
    CHUNK = 512  # the most indices that one call draws


cdef struct Seed:
    uint64_t low
    uint64_t high


cdef struct Stream:
    uint64_t state[4]


cdef struct Lanes:
    uint64_t state[4 * LANES]  # word-major, so that neighbouring lanes load as a vector


cdef extern from "vector.h" nogil:
    """
    /* One step of xoshiro256++ (Blackman and Vigna 2021), for words or for vectors of words. */
    #define ROTATE(x, bits) (((x) << (bits)) | ((x) >> (64 - (bits))))
    #define XOSHIRO(s) ({ \\
        __typeof__(s[0]) result = ROTATE(s[0] + s[3], 23) + s[0], shifted = s[1] << 17; \\
        s[2] ^= s[0], s[3] ^= s[1], s[1] ^= s[2], s[0] ^= s[3]; \\
        s[2] ^= shifted, s[3] = ROTATE(s[3], 45); \\
        result; \\
    })

    /* The same on a vector, where AVX-512 joins three words in one instruction. */
    static inline uvec step_lanes(uvec* s) {
    #if VEC == 8
        #define XOR3(a, b, c) _mm512_ternarylogic_epi64((__m512i) a, (__m512i) b, (__m512i) c, 0x96)
        uvec result = ROTATE(s[0] + s[3], 23) + s[0], shifted = s[1] << 17, last = s[3] ^ s[1];
        s[1] = (uvec) XOR3(s[1], s[2], s[0]), s[2] = (uvec) XOR3(s[2], s[0], shifted);
        s[0] ^= last, s[3] = ROTATE(last, 45);
        return result;
    #else
        return XOSHIRO(s);
    #endif
    }

    /* The folded product of wyrand, in each lane, from the products of the halves. */
    static inline uvec fold_lanes(uvec x, uvec b) {
        uvec y = x ^ b, x_high = x >> 32, y_high = high_half(y), low = multiply_low_halves(x, y);
        uvec middle = multiply_low_halves(x_high, y) + high_half(low);
        uvec other = multiply_low_halves(x, y_high) + (middle & 0xffffffff);
        uvec high = multiply_low_halves(x_high, y_high) + (middle >> 32) + (other >> 32);
        return high ^ low_halves(low, other);
    }

    /* The same for a run of words, at half the cost of `mix`. Cython cannot unroll the loop. */
    static inline void fold_products(uint64_t a, uint64_t b, uint64_t* out, int count) {
        int i = 0;
        #if VEC == 8  /* Eight at a time are quicker. */
        for (; i + 8 <= count; i += 8, a += 8 * 0x9e3779b97f4a7c15ULL) {
            uvec x = a + (uvec){0, 1, 2, 3, 4, 5, 6, 7} * 0x9e3779b97f4a7c15ULL;
            *(uvec*) (out + i) = fold_lanes(x, usplat(b));
        }
        #endif
        #pragma GCC unroll 32
        for (; i < count; i++, a += 0x9e3779b97f4a7c15ULL) {
            unsigned __int128 product = (unsigned __int128) a * (a ^ b);
            out[i] = (uint64_t) (product >> 64) ^ (uint64_t) product;
        }
    }
    """
    uvec fold_lanes(uvec x, uvec b)
    uint64_t step "XOSHIRO"(uint64_t* state)
    uvec step_lanes(uvec* state)
    void fold_products(uint64_t a, uint64_t b, uint64_t* out, int count)


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    """The output function of SplitMix64, a bijection."""
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline void fill_state(
    Seed seed, uint64_t unit, uint64_t part, uint64_t* state, int first, int count
) noexcept nogil:
    """Write words first, first + 1, ... of the sequence that belongs to (seed, unit, part)."""
    cdef uint64_t golden = 0x9e3779b97f4a7c15ULL
    cdef uint64_t a = mix(seed.low + golden * unit)
    cdef uint64_t b = mix(seed.high + a + golden * part)
    fold_products(a + golden * first, b, state, count)


cdef inline void open_stream(
    Stream* stream, Seed seed, uint64_t unit, uint64_t part
) noexcept nogil:
    fill_state(seed, unit, part, stream.state, 0, 4)


cdef inline void open_lanes(Lanes* lanes, Seed seed, uint64_t unit, uint64_t part) noexcept nogil:
    fill_state(seed, unit, part, lanes.state, 4, 4 * LANES)


cdef inline uint64_t next_word(Stream* stream) noexcept nogil:
    return step(stream.state)


cdef inline void draw_words(
    Lanes* lanes, uint64_t mask, uint64_t* out, Py_ssize_t rounds
) noexcept nogil:
    """Step every lane `rounds` times, and write the words, masked, round by round."""
    cdef uvec s[4]
    cdef uvec* state = <uvec*> lanes.state
    cdef Py_ssize_t group, k, r, groups = LANES // VEC
    for group in range(groups):
        for k in range(4):
            s[k] = state[k * groups + group]
        for r in range(rounds):
            (<uvec*> out)[r * groups + group] = step_lanes(s) & mask
        for k in range(4):
            state[k * groups + group] = s[k]


cdef struct Bound:
    uint32_t n
    uint32_t reject_below


cdef inline Bound bound_of(uint32_t n) noexcept nogil:
    cdef Bound bound
    bound.n = n
    bound.reject_below = (1ULL << 32) % n
    return bound


cdef struct Indices:
    uint64_t packed[CHUNK >> 1]  # read as index32


cdef inline void draw_round(uvec* state, uvec n, uint64_t* out, uvec* least) noexcept nogil:
    """ROUND indices below n, with none skipped, from a copy of the lanes' state in registers.

    `least` keeps what `is_unbiased` needs.
    """
    cdef uvec s[4]
    cdef uvec both, even, odd
    cdef Py_ssize_t group, k, groups = LANES // VEC
    for group in range(groups):
        for k in range(4):
            s[k] = state[k * groups + group]
        both = step_lanes(s)
        for k in range(4):
            state[k * groups + group] = s[k]
        even, odd = multiply_low_halves(both, n), multiply_low_halves(high_half(both), n)
        (<uvec*> out)[group] = high_halves(even, odd)
        least[0] = lesser_halves(least[0], lesser_halves(even, odd))


cdef inline bint is_unbiased(uvec least, Bound bound) noexcept nogil:
    """Whether no word had to be skipped."""
    return not any_bit(halves_below(least, bound.reject_below) & 0xffffffffULL)


cdef inline void copy_state(const void* state, void* copy) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(4 * LANES // VEC):
        (<uvec*> copy)[k] = (<const uvec*> state)[k]


cdef inline Py_ssize_t draw_indices(
    Lanes* lanes, Bound bound, Indices* out, Py_ssize_t wanted
) noexcept nogil:
    """Draw up to `wanted` uniform integers below `bound.n`, and return how many.

    A 32-bit word w gives floor(w n / 2^32). It is skipped if w n mod 2^32 < 2^32 mod n, which
    leaves every result the same number of words (Lemire 2019).
    """
    cdef Py_ssize_t i, kept = 0, rounds = (min(wanted, <Py_ssize_t> CHUNK) + ROUND - 1) // ROUND
    cdef uvec state[2 * LANES]
    cdef uvec least = usplat(~0ULL), n = usplat(bound.n)
    cdef uint64_t product

    copy_state(lanes.state, state)
    for i in range(rounds):
        draw_round(state, n, out.packed + i * LANES, &least)
    if is_unbiased(least, bound):
        copy_state(state, lanes.state)
        return min(rounds * ROUND, wanted)

    draw_words(lanes, ~0ULL, out.packed, rounds)
    for i in range(rounds * ROUND):
        product = <uint64_t> (<index32*> out.packed)[i] * bound.n
        (<index32*> out.packed)[kept] = product >> 32
        kept += <uint32_t> product >= bound.reject_below
    return min(kept, wanted)


cdef inline uvec mix_lanes(uvec z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL
    return z ^ (z >> 31)


cdef inline bint draw_across_units(
    Seed seed, uint64_t first_unit, uint64_t part, Bound bound, uvec* out
) noexcept nogil:
    """The first `bound.n` indices that `draw_indices` gives each of VEC units, one in each lane.

    `out` has room for whole rounds. Returns False if a word must be skipped, which is very rare.
    """
    cdef uint64_t golden = 0x9e3779b97f4a7c15ULL
    cdef uint64_t units[VEC]
    cdef Py_ssize_t i, k, lane
    cdef uvec s[4]
    cdef uvec both, even, odd, n = usplat(bound.n), least = usplat(~0ULL)
    for k in range(VEC):
        units[k] = first_unit + k
    cdef uvec a = mix_lanes(ulanes_of(units) * golden + seed.low)
    cdef uvec b = mix_lanes(a + (seed.high + golden * part))
    for lane in range(min((bound.n + 1) >> 1, <uint32_t> LANES)):
        i = 2 * lane
        for k in range(4):  # word 1 first bears on the second step, and word 2 on the third
            s[k] = a
            if k == 3 or i + k * ROUND < bound.n:
                s[k] = fold_lanes(a + golden * (4 + k * LANES + lane), b)
        while i < bound.n:
            both = step_lanes(s)
            even, odd = multiply_low_halves(both, n), multiply_low_halves(high_half(both), n)
            out[i], out[i + 1] = high_half(even), high_half(odd)
            least = lesser_halves(least, low_halves(even, odd))
            i += ROUND
    return not any_bit(halves_below(least, bound.reject_below))
