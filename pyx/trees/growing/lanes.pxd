# Vectors with a feature in each lane: VEC doubles, or GROUP ranks of 32 bits.

from libc.stdint cimport uint32_t

from core.vector cimport uvec, vec


cdef extern from "vector.h" nogil:
    """
    #define GROUP (2 * VEC)
    typedef uint32_t half_group __attribute__((vector_size(4 * VEC), aligned(4), may_alias));
    typedef uint32_t whole_group __attribute__((vector_size(8 * VEC), aligned(4), may_alias));

    static inline double lane_of(vec x, int lane) { return x[lane]; }
    static inline uvec where_below(vec a, vec b) { return (uvec)(a < b); }
    static inline uvec where_equal(vec a, vec b) { return (uvec)(a == b); }
    static inline uvec32 where_zero(uvec32 a) { return (uvec32)(a == 0); }
    static inline uvec32 load_group(const uint32_t *at) { return *(const whole_group *)at; }

    static inline uvec32 gather_group(const uint32_t *at, const Py_ssize_t *places) {
        uvec32 found = {0};
        _Pragma("GCC unroll 16")
        for (int lane = 0; lane < GROUP; lane++) found[lane] = at[places[lane]];
        return found;
    }

    static inline uvec32 lanes_of_group(const uint32_t *values) {
        uvec32 found = {0};
        _Pragma("GCC unroll 16")
        for (int lane = 0; lane < GROUP; lane++) found[lane] = values[lane];
        return found;
    }

    static inline uvec32 first_lanes(uint32_t count) {
        static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        return (uvec32)(load_group(numbers) < count);
    }

    static inline vec half_as_numbers(uvec32 counts, int half) {
        vec numbers = {0};
        for (int lane = 0; lane < VEC; lane++) numbers[lane] = (int32_t)counts[half * VEC + lane];
        return numbers;
    }

    static inline uvec widen(const void *at) {
        #if VEC == 4
        return (uvec)_mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)at));
        #else
        return __builtin_convertvector(*(const half_group *)at, uvec);
        #endif
    }

    /* A mask of GROUP lanes becomes two masks of VEC lanes. */
    static inline void widen_mask(uvec32 mask, uvec *halves) {
        #if VEC == 4
        halves[0] = (uvec)_mm256_cvtepi32_epi64(_mm256_castsi256_si128((__m256i)mask));
        halves[1] = (uvec)_mm256_cvtepi32_epi64(_mm256_extracti128_si256((__m256i)mask, 1));
        #else
        uvec low = {0}, high = {0};
        for (int lane = 0; lane < VEC; lane++) {
            low[lane] = -(uint64_t)(mask[lane] & 1), high[lane] = -(uint64_t)(mask[VEC + lane] & 1);
        }
        halves[0] = low, halves[1] = high;
        #endif
    }

    /* The first and the second of the two 8-byte items at each lane's address. */
    static inline void unzip(const void **at, vec *first, vec *second) {
        #if VEC == 4
        __m256d ac = _mm256_set_m128d(*(const pair *)at[2], *(const pair *)at[0]);
        __m256d bd = _mm256_set_m128d(*(const pair *)at[3], *(const pair *)at[1]);
        *first = _mm256_unpacklo_pd(ac, bd), *second = _mm256_unpackhi_pd(ac, bd);
        #else
        for (int lane = 0; lane < VEC; lane++) {
            pair both = *(const pair *)at[lane];
            (*first)[lane] = both[0], (*second)[lane] = both[1];
        }
        #endif
    }

    static inline double greatest(vec x) {
        #if VEC == 4
        __m128d half = _mm_max_pd(_mm256_castpd256_pd128(x), _mm256_extractf128_pd(x, 1));
        return _mm_max_sd(half, _mm_unpackhi_pd(half, half))[0];
        #else
        double top = x[0];
        for (int lane = 1; lane < VEC; lane++) top = x[lane] > top ? x[lane] : top;
        return top;
        #endif
    }
    """
    enum: GROUP

    ctypedef uint32_t uvec32
    # Returned by a function that is always inlined, so that its constant arguments shape its loops.
    ctypedef void inlined "__attribute__((always_inline)) void"

    double lane_of(vec x, int lane)
    uvec where_below(vec a, vec b)
    uvec where_equal(vec a, vec b)
    uvec32 where_zero(uvec32 a)
    uvec32 load_group(const uint32_t* at)
    uvec32 gather_group(const uint32_t* at, const Py_ssize_t* places)
    uvec32 lanes_of_group(const uint32_t* values)
    uvec32 first_lanes(uint32_t count)
    vec half_as_numbers(uvec32 counts, int half)
    uvec widen(const void* at)
    void widen_mask(uvec32 mask, uvec* halves)
    void unzip(const void** at, vec* first, vec* second)
    double greatest(vec x)


cdef extern from "trees/growing/network.h" nogil:
    void sort_lanes(uvec32* keys, Py_ssize_t n)
