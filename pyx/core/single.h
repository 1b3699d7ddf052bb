/* Vectors of float32, as wide as those of vector.h, and so with twice the lanes. */
#ifndef BOOTMIX_SINGLE_H
#define BOOTMIX_SINGLE_H

#include "vector.h"

#define FVEC (2 * VEC)

typedef float fvec __attribute__((vector_size(8 * VEC), aligned(4), may_alias));
typedef float half_fvec __attribute__((vector_size(4 * VEC), aligned(4), may_alias));

static inline fvec fsplat(float x) { return x - (fvec){0}; }

/* VEC floats as doubles, and back. */
static inline vec widened(const float *x) {
#if VEC == 8 /* GCC would convert each half apart. */
    return (vec)_mm512_cvtps_pd(_mm256_loadu_ps(x));
#elif VEC == 4
    return (vec)_mm256_cvtps_pd(_mm_loadu_ps(x));
#else
    return __builtin_convertvector(*(const half_fvec *)x, vec);
#endif
}
static inline void store_narrowed(float *out, vec x) {
    *(half_fvec *)out = __builtin_convertvector(x, half_fvec);
}

/* The sum of the lanes, in float64. */
static inline double ftotal(fvec x) {
    return total(widened((const float *)&x) + widened((const float *)&x + VEC));
}

/* Adds the totals of four vectors to four doubles. */
static inline void add_ftotals(double *out, fvec a, fvec b, fvec c, fvec d) {
#if VEC == 8
    __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    __m512 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
#elif VEC == 4
    __m256 half = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
#endif
#if VEC >= 4
    __m128 sums = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + _mm256_cvtps_pd(sums));
#else
    fvec sums = ((fvec){a[0], b[0], c[0], d[0]} + (fvec){a[1], b[1], c[1], d[1]})
              + ((fvec){a[2], b[2], c[2], d[2]} + (fvec){a[3], b[3], c[3], d[3]});
    for (int i = 0; i < 4; i++) out[i] += sums[i];
#endif
}

typedef int32_t single_bits __attribute__((vector_size(8 * VEC), aligned(4), may_alias));

/* Lane by lane, a < b ? x : y. */
static inline fvec single_where_less(fvec a, fvec b, fvec x, fvec y) {
#if VEC == 8
    return _mm512_mask_mov_ps(y, _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), x);
#else
    single_bits less = (single_bits)(a < b);
    return (fvec)(((single_bits)x & less) | ((single_bits)y & ~less));
#endif
}

/* e^x for x up to 88, within two ulp. Results below 1e-26 become 0, so that neither they nor their
   products with ordinary numbers are subnormal, which is slow. */
static inline fvec single_exp(fvec x) {
    /* x = n log 2 + r. Adding 1.5 * 2^23 rounds n, and leaves n + 127 in the lowest bits. */
    const float shift = 12582912.0f + 127;
    fvec shifted = x * 1.44269504f + shift, n = shifted - shift;
    fvec r = (x - n * 0.693359375f) + n * 2.12194440e-4f, square = r * r;
    fvec high = (r * (1.0f / 5040) + 1.0f / 720) * square + (r * (1.0f / 120) + 1.0f / 24);
    fvec power = ((high * square + (r * (1.0f / 6) + 0.5f)) * square + r) + 1.0f;
    power = single_where_less(x, fsplat(-60), fsplat(0), power);
    single_bits exponent = (single_bits)((uvec32)shifted << 23) & ~(single_bits)(x < -60.0f);
    return power * (fvec)exponent;
}

/* log x for positive, normal, finite x, within two ulp. */
static inline fvec single_log(fvec x) {
    /* x = 2^n (1 + f), with 1 + f within a factor of sqrt(2) of 1, and log(1 + f) = 2 atanh s. */
    single_bits exponent = ((single_bits)x - 0x3f3504f3) >> 23;
    fvec n = __builtin_convertvector(exponent, fvec);
    fvec f = (fvec)((uvec32)x - ((uvec32)exponent << 23)) - 1.0f, s = f / (2.0f + f), z = s * s;
    fvec series = ((z * (2.0f / 9) + 2.0f / 7) * z + 2.0f / 5) * z + 2.0f / 3;
    return n * 0.693359375f + (f - (s * (f - z * series) + n * 2.12194440e-4f));
}

#endif
