/* Vector types at the native width of the CPU variant, and the operations that C lacks for them. */
#ifndef BOOTMIX_VECTOR_H
#define BOOTMIX_VECTOR_H

#include <stdint.h>

#if defined(__AVX512F__)
#define VEC 8
#elif defined(__AVX2__)
#define VEC 4
#else
#define VEC 2
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#endif

/* Any array of 8-byte items may be read through these, whatever its alignment. */
#define VECTOR_OF(items) __attribute__((vector_size(8 * (items)), aligned(8), may_alias))
typedef double vec VECTOR_OF(VEC);
typedef double pair VECTOR_OF(2);
typedef uint64_t uvec VECTOR_OF(VEC);

/* The same memory is written as 64-bit words and read as smaller integers. */
typedef uint32_t index32 __attribute__((may_alias));
typedef uint16_t index16 __attribute__((may_alias));

static inline vec splat(double x) { return x - (vec){0}; }

/* From scalars that stay in registers; a vector load of fresh scalar stores would stall. */
#if VEC == 8
#define LANES_OF(a) {a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]}
#elif VEC == 4
#define LANES_OF(a) {a[0], a[1], a[2], a[3]}
#else
#define LANES_OF(a) {a[0], a[1]}
#endif
static inline vec lanes_of(const double *a) { return (vec)LANES_OF(a); }
static inline uvec ulanes_of(const uint64_t *a) { return (uvec)LANES_OF(a); }

static inline uvec bits_of(vec x) { return (uvec)x; }
static inline vec from_bits(uvec x) { return (vec)x; }

/* Lane by lane, a < b ? x : y. */
static inline vec where_less(vec a, vec b, vec x, vec y) {
    uvec less = (uvec)(a < b);
    return (vec)(((uvec)x & less) | ((uvec)y & ~less));
}

/* Both give b where a is NaN. */
#if VEC == 8
#define vmin(a, b) ((vec)_mm512_min_pd(a, b))
#define vmax(a, b) ((vec)_mm512_max_pd(a, b))
#elif VEC == 4
#define vmin(a, b) ((vec)_mm256_min_pd(a, b))
#define vmax(a, b) ((vec)_mm256_max_pd(a, b))
#else
static inline vec vmin(vec a, vec b) { return where_less(a, b, a, b); }
static inline vec vmax(vec a, vec b) { return where_less(b, a, a, b); }
#endif

static inline double total(vec x) {
    pair sum = {x[0], x[1]};
    for (int lane = 2; lane < VEC; lane += 2) sum += (pair){x[lane], x[lane + 1]};
    return sum[0] + sum[1];
}

/* Adds the totals of four vectors to four doubles. */
static inline void add_totals(double *out, vec a, vec b, vec c, vec d) {
#if VEC == 8
    vec ab = _mm512_unpacklo_pd(a, b) + _mm512_unpackhi_pd(a, b);
    vec cd = _mm512_unpacklo_pd(c, d) + _mm512_unpackhi_pd(c, d);
    vec halves = _mm512_shuffle_f64x2(ab, cd, 0x88) + _mm512_shuffle_f64x2(ab, cd, 0xdd);
    halves = _mm512_shuffle_f64x2(halves, halves, 0xd8);
    __m256d sums = _mm512_castpd512_pd256(halves) + _mm512_extractf64x4_pd(halves, 1);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + sums);
#elif VEC == 4
    vec ab = _mm256_hadd_pd(a, b), cd = _mm256_hadd_pd(c, d);
    *(vec *)out += _mm256_permute2f128_pd(ab, cd, 0x21) + _mm256_blend_pd(ab, cd, 12);
#else
    out[0] += total(a), out[1] += total(b), out[2] += total(c), out[3] += total(d);
#endif
}

/* Two neighbouring doubles from each of four rows become four from each of two strips. */
static inline void transpose_pairs(const char *const *rows, long at, double *first, double *second) {
    pair a = *(const pair *)(rows[0] + at), b = *(const pair *)(rows[1] + at);
    pair c = *(const pair *)(rows[2] + at), d = *(const pair *)(rows[3] + at);
#if VEC >= 4
    __m256d ac = _mm256_set_m128d(c, a), bd = _mm256_set_m128d(d, b);
    _mm256_storeu_pd(first, _mm256_unpacklo_pd(ac, bd));
    _mm256_storeu_pd(second, _mm256_unpackhi_pd(ac, bd));
#else
    ((pair *)first)[0] = (pair){a[0], b[0]}, ((pair *)first)[1] = (pair){c[0], d[0]};
    ((pair *)second)[0] = (pair){a[1], b[1]}, ((pair *)second)[1] = (pair){c[1], d[1]};
#endif
}

static inline uvec usplat(uint64_t x) { return (uvec){0} + x; }

/* The full product of the low 32 bits of each lane. */
static inline uvec multiply_low_halves(uvec a, uvec b) {
#if defined(__AVX512F__)
    return (uvec)_mm512_mul_epu32((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
    return (uvec)_mm256_mul_epu32((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
    return (uvec)_mm_mul_epu32((__m128i)a, (__m128i)b);
#else
    return (a & 0xffffffff) * (b & 0xffffffff);
#endif
}

/* In each lane: the high half of a; that and then the high half of b; the two low halves. Shuffles
   do it beside the multiplier, with which shifts would share a port. */
#if VEC == 8
#define SWAP_INTO(a, mask, b) (uvec) _mm512_mask_shuffle_epi32((__m512i)(a), mask, (__m512i)(b), 0xb1)
static inline uvec high_half(uvec a) { return SWAP_INTO(usplat(0), 0x5555, a); }
static inline uvec high_halves(uvec a, uvec b) { return SWAP_INTO(b, 0x5555, a); }
static inline uvec low_halves(uvec a, uvec b) { return SWAP_INTO(a, 0xaaaa, b); }
#elif VEC == 4
#define SWAP_INTO(a, mask, b) \
    (uvec) _mm256_blend_epi32((__m256i)(a), _mm256_shuffle_epi32((__m256i)(b), 0xb1), mask)
static inline uvec high_half(uvec a) { return a >> 32; }
static inline uvec high_halves(uvec a, uvec b) { return SWAP_INTO(b, 0x55, a); }
static inline uvec low_halves(uvec a, uvec b) { return SWAP_INTO(a, 0xaa, b); }
#else
static inline uvec high_half(uvec a) { return a >> 32; }
static inline uvec high_halves(uvec a, uvec b) { return (a >> 32) | (b & 0xffffffff00000000); }
static inline uvec low_halves(uvec a, uvec b) { return (a & 0xffffffff) | (b << 32); }
#endif

/* Of each pair of 32-bit halves, the lesser. */
typedef uint32_t uvec32 VECTOR_OF(VEC);
static inline uvec lesser_halves(uvec a, uvec b) {
#if VEC == 8
    return (uvec)_mm512_min_epu32((__m512i)a, (__m512i)b);
#elif VEC == 4
    return (uvec)_mm256_min_epu32((__m256i)a, (__m256i)b);
#else
    uvec less = (uvec)((uvec32)a < (uvec32)b);
    return (a & less) | (b & ~less);
#endif
}

/* Sets each 32-bit half that is below the limit. */
static inline uvec halves_below(uvec halves, uint32_t limit) {
    return (uvec)((uvec32)halves < limit);
}

/* table[index] in each lane. The table has `size` values: 16, 32 or 64. */
static inline vec look_up(const double *table, int size, uvec index) {
#if VEC == 8 /* Permutations are quick on every CPU, which gathers are not. */
    const vec *t = (const vec *)table;
    __m512i i = (__m512i)index;
    vec first = _mm512_permutex2var_pd(t[0], i, t[1]);
    if (size == 16) return first;
    __mmask8 odd = _mm512_test_epi64_mask(i, _mm512_set1_epi64(16));
    first = _mm512_mask_mov_pd(first, odd, _mm512_permutex2var_pd(t[2], i, t[3]));
    if (size == 32) return first;
    vec second = _mm512_permutex2var_pd(t[4], i, t[5]);
    second = _mm512_mask_mov_pd(second, odd, _mm512_permutex2var_pd(t[6], i, t[7]));
    return _mm512_mask_mov_pd(first, _mm512_test_epi64_mask(i, _mm512_set1_epi64(32)), second);
#else
    double found[VEC];
    for (int lane = 0; lane < VEC; lane++) found[lane] = table[index[lane]];
    return lanes_of(found);
#endif
}

static inline int any_bit(uvec a) {
#if VEC == 8
    return _mm512_test_epi64_mask((__m512i)a, (__m512i)a) != 0;
#elif VEC == 4
    return !_mm256_testz_si256((__m256i)a, (__m256i)a);
#else
    uint64_t bits = 0;
    for (int lane = 0; lane < VEC; lane++) bits |= a[lane];
    return bits != 0;
#endif
}

#endif
