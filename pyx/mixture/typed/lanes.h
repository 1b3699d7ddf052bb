/* What the mixture kernels need of a vector that C lacks, for float64 and for float32. */
#ifndef BOOTMIX_MIXTURE_LANES_H
#define BOOTMIX_MIXTURE_LANES_H

#include "panels.h"

/* Each operation takes either type, and chooses its function by the size of an item. */
#define FOR_TYPE(item, name) __builtin_choose_expr(sizeof(item) == 4, name##_float, name##_double)
#define larger(a, b) FOR_TYPE((a)[0], larger)(a, b)
#define where_below(a, b, x, y) FOR_TYPE((a)[0], where_below)(a, b, x, y)
#define positive_lanes(x) FOR_TYPE((x)[0], positive_lanes)(x)
#define as_doubles(x) FOR_TYPE(*(x), as_doubles)(x)
#define store_doubles(out, x) FOR_TYPE(*(out), store_doubles)(out, x)
#define add_four_totals(out, a, b, c, d) FOR_TYPE((a)[0], add_four_totals)(out, a, b, c, d)
#define add_lanes(out, x, count) FOR_TYPE((x)[0], add_lanes)(out, x, count)
#define transpose_four(from, at, out, step) FOR_TYPE(*(out), transpose_four)(from, at, out, step)
#define fetch_ahead(address) __builtin_prefetch(address, 0, 2)

/* Whether there are 32 vector registers, and for how many vectors of rows four sums then fit. */
#if VEC == 8 || defined(__aarch64__)
enum { MANY_REGISTERS = 1, ABREAST = 4 };
#else
enum { MANY_REGISTERS = 0, ABREAST = 2 };
#endif

typedef uint32_t fbits __attribute__((vector_size(8 * VEC)));
typedef float four_floats __attribute__((vector_size(16), aligned(4), may_alias));

/* Lane by lane, a < b ? x : y. */
#define where_below_double where_less
INLINE fvec where_below_float(fvec a, fvec b, fvec x, fvec y) {
    fbits less = (fbits)(a < b);
    return (fvec)(((fbits)x & less) | ((fbits)y & ~less));
}

/* Both give b where a is NaN. */
INLINE vec larger_double(vec a, vec b) { return vmax(a, b); }
INLINE fvec larger_float(fvec a, fvec b) {
#if VEC == 8
    return (fvec)_mm512_max_ps(a, b);
#elif VEC == 4
    return (fvec)_mm256_max_ps(a, b);
#else
    return where_below_float(b, a, a, b);
#endif
}

/* A bit for each lane that is above zero. */
INLINE unsigned positive_lanes_double(vec x) {
#if VEC == 8
    return _mm512_cmp_pd_mask(x, splat(0), _CMP_GT_OQ);
#elif VEC == 4
    return _mm256_movemask_pd((__m256d)(x > 0));
#else
    return (x[0] > 0) | (x[1] > 0) << 1;
#endif
}

INLINE unsigned positive_lanes_float(fvec x) {
#if VEC == 8
    return _mm512_cmp_ps_mask(x, fsplat(0), _CMP_GT_OQ);
#elif VEC == 4
    return _mm256_movemask_ps((__m256)(x > 0));
#else
    return (x[0] > 0) | (x[1] > 0) << 1 | (x[2] > 0) << 2 | (x[3] > 0) << 3;
#endif
}

/* VEC items, as doubles and back. */
#define store_doubles_float store_narrowed
INLINE void store_doubles_double(double *out, vec x) { *(vec *)out = x; }
#define as_doubles_float widened
INLINE vec as_doubles_double(const double *x) { return *(const vec *)x; }

/* Adds the totals of four vectors to four doubles. */
#define add_four_totals_double add_totals
INLINE void add_four_totals_float(double *out, fvec a, fvec b, fvec c, fvec d) {
#if VEC == 2
    out[0] += ftotal(a), out[1] += ftotal(b), out[2] += ftotal(c), out[3] += ftotal(d);
#else
#if VEC == 8
    __m512 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    __m512 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    __m512 quarters = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    __m256 halves = _mm512_castps512_ps256(quarters) + _mm512_extractf32x8_ps(quarters, 1);
#else
    __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
#endif
    __m128 sums = _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
    _mm256_storeu_pd(out, _mm256_loadu_pd(out) + _mm256_cvtps_pd(sums));
#endif
}

/* Adds the lanes to as many doubles, or to `count` if that is fewer. */
INLINE void add_lanes_double(double *out, vec x, ptrdiff_t count) {
    if (count >= VEC) *(vec *)out += x;
#if VEC == 8
    else if (count > 0)
        _mm512_mask_storeu_pd(out, (1u << count) - 1, first_doubles(out, count) + x);
#else
    else for (int lane = 0; lane < count; lane++) out[lane] += x[lane];
#endif
}

INLINE void add_lanes_float(double *out, fvec x, ptrdiff_t count) {
    add_lanes_double(out, widened((const float *)&x), count);
    add_lanes_double(out + VEC, widened((const float *)&x + VEC), count - VEC);
}

/* Four items, `at` bytes into each of four lines, become four lines that are `stride` apart. */
INLINE void transpose_four_double(const char **from, long at, double *out, ptrdiff_t stride) {
    transpose_pairs(from, at, out, out + stride);
    transpose_pairs(from, at + 16, out + 2 * stride, out + 3 * stride);
}

INLINE void transpose_four_float(const char **from, long at, float *out, ptrdiff_t stride) {
    four_floats a = *(const four_floats *)(from[0] + at), b = *(const four_floats *)(from[1] + at);
    four_floats c = *(const four_floats *)(from[2] + at), d = *(const four_floats *)(from[3] + at);
#ifdef __x86_64__
    _MM_TRANSPOSE4_PS(a, b, c, d);
    four_floats lines[4] = {a, b, c, d};
#else
    four_floats lines[4];
    for (int i = 0; i < 4; i++) lines[i] = (four_floats){a[i], b[i], c[i], d[i]};
#endif
    for (int i = 0; i < 4; i++) *(four_floats *)(out + i * stride) = lines[i];
}

/* These replace four vectors of x <= 0 by e^x, or by 0 where x < cutoff. They write x as
   n log 2 + r, rounding n by adding a large number. One product is enough for n log 2, because its
   error is less than that which x has from its own rounding. */
INLINE void exponentials_float(fvec *x, float cutoff) {
    /* Taylor's series, with its seventh power economised by a Chebyshev polynomial. */
    static const float series[6] = {8.37504e-3f, 1.0f / 24, 0.16666416f, 0.5f, 1, 1};
    const float shift = 0x1.8p23f + 127;
    fvec shifted[4], r[4], power[4];
    for (int u = 0; u < 4; u++) shifted[u] = x[u] * 1.44269504f + shift;
    for (int u = 0; u < 4; u++) r[u] = x[u] - (shifted[u] - shift) * 0.693147181f;
    for (int u = 0; u < 4; u++) power[u] = fsplat(1.0f / 720);
    UNROLLED for (int k = 0; k < 6; k++)
        for (int u = 0; u < 4; u++) power[u] = power[u] * r[u] + series[k];
    for (int u = 0; u < 4; u++) {
        fbits kept = (fbits)(x[u] >= cutoff);
        x[u] = (fvec)((fbits)(power[u] * (fvec)((fbits)shifted[u] << 23 & kept)) & kept);
    }
}

/* Here n is in sixteenths, which needs a table in registers. Returns 0 where that cannot be. */
INLINE int exponentials_by_table(vec *x, double cutoff) {
#if VEC == 8
    static const double series[6] = {1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1};
    static const double roots_of_two[16] = {
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927,
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    };
    vec shifted[4], n[4], r[4], power[4];
    for (int u = 0; u < 4; u++) shifted[u] = x[u] * 1.4426950408889634 + 0x1.8p48;
    for (int u = 0; u < 4; u++) n[u] = shifted[u] - 0x1.8p48;
    for (int u = 0; u < 4; u++) r[u] = x[u] - n[u] * 0.6931471805599453;
    for (int u = 0; u < 4; u++) power[u] = splat(1.0 / 720);
    UNROLLED for (int k = 0; k < 6; k++)
        for (int u = 0; u < 4; u++) power[u] = power[u] * r[u] + series[k];
    for (int u = 0; u < 4; u++) {
        __mmask8 kept = _mm512_cmp_pd_mask(x[u], splat(cutoff), _CMP_GE_OQ);
        power[u] *= look_up(roots_of_two, 16, bits_of(shifted[u]));
        x[u] = _mm512_maskz_scalef_pd(kept, power[u], n[u]);
    }
#endif
    return VEC == 8;
}

#endif
