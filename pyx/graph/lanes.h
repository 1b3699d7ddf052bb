/* The vector operations that only the interpreter needs. A truth value is held as 1.0 or 0.0. */
#ifndef BOOTMIX_LANES_H
#define BOOTMIX_LANES_H

#include "vector.h"

/* A mask has a truth value for each lane. `&`, `|` and `~` work on it. */
#if VEC == 8
typedef __mmask8 mask;
#define is_less(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define is_less_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ)
#define is_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define is_not_equal(a, b) _mm512_cmp_pd_mask(a, b, _CMP_NEQ_UQ)
static inline vec blend(mask m, vec x, vec y) { return _mm512_mask_blend_pd(m, y, x); }
static inline vec only(mask m, vec x) { return _mm512_maskz_mov_pd(m, x); }
static inline int any_lane(mask m) { return m != 0; }
static inline unsigned lane_bits(mask m) { return m; }
#else
typedef uvec mask;
#define is_less(a, b) ((mask)((a) < (b)))
#define is_less_equal(a, b) ((mask)((a) <= (b)))
#define is_equal(a, b) ((mask)((a) == (b)))
#define is_not_equal(a, b) ((mask)((a) != (b)))
static inline vec blend(mask m, vec x, vec y) { return (vec)(((uvec)x & m) | ((uvec)y & ~m)); }
static inline vec only(mask m, vec x) { return (vec)((uvec)x & m); }
static inline int any_lane(mask m) { return any_bit(m); }
#if VEC == 4
static inline unsigned lane_bits(mask m) { return _mm256_movemask_pd((__m256d)m); }
#else
static inline unsigned lane_bits(mask m) { return (m[0] & 1) | (m[1] & 2); }
#endif
#endif

static inline mask no_lane(void) { return (mask){0}; }
static inline vec truth(mask m) { return only(m, splat(1)); }
static inline vec vabs(vec x) { return (vec)((uvec)x & 0x7fffffffffffffff); }
static inline double lane_at(vec x, int lane) { return x[lane]; }
static inline vec lane_numbers(void) {
    static const double numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return *(const vec *)numbers;
}

static inline vec to_single(vec x) {
    typedef float singles __attribute__((vector_size(4 * VEC)));
    return __builtin_convertvector(__builtin_convertvector(x, singles), vec);
}

#if VEC == 8
#define vsqrt(x) ((vec)_mm512_sqrt_pd(x))
#define vfloor(x) ((vec)_mm512_roundscale_pd(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC))
#define vrint(x) ((vec)_mm512_roundscale_pd(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC))
#elif VEC == 4
#define vsqrt(x) ((vec)_mm256_sqrt_pd(x))
#define vfloor(x) ((vec)_mm256_round_pd(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC))
#define vrint(x) ((vec)_mm256_round_pd(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC))
#else
static inline vec vsqrt(vec x) { return (vec){__builtin_sqrt(x[0]), __builtin_sqrt(x[1])}; }
static inline vec vfloor(vec x) { return (vec){__builtin_floor(x[0]), __builtin_floor(x[1])}; }
static inline vec vrint(vec x) { return (vec){__builtin_rint(x[0]), __builtin_rint(x[1])}; }
#endif

/* The product, rounded by itself. The compiler cannot fuse it with an addition that follows. */
static inline vec rounded_product(vec a, vec b) {
    vec product = a * b;
#if defined(__x86_64__)
    __asm__("" : "+v"(product));
#elif defined(__aarch64__)
    __asm__("" : "+w"(product));
#else
    __asm__("" : "+m"(product));
#endif
    return product;
}

/* Division at the speed of multiplication. A guess from the reciprocal is corrected by its exact
   remainder, which gives the rounded quotient, or very rarely its neighbour. */
#if VEC == 8
static inline vec reciprocal(vec b) {
    vec guess = _mm512_rcp14_pd(b), error = _mm512_fnmadd_pd(b, guess, splat(1));
    return guess + guess * (error + error * error);
}

static inline vec quotient(vec a, vec b, vec inverse) {
    enum { subnormal = 0x20, nan_or_infinite = 0x99 };
    vec guess = a * inverse, remainder = _mm512_fnmadd_pd(b, guess, a);
    vec found = _mm512_mask3_fmadd_pd(remainder, inverse, guess, is_not_equal(remainder, splat(0)));
    mask odd = _mm512_fpclass_pd_mask(found, nan_or_infinite);
    mask tiny = _mm512_fpclass_pd_mask(a, subnormal);
    if (__builtin_expect(_kortestz_mask8_u8(odd, tiny), 1)) return found;
    return _mm512_mask_div_pd(found, odd | tiny, a, b);
}
#else /* Narrower vectors divide quickly enough. */
static inline vec reciprocal(vec b) { return b; }
static inline vec quotient(vec a, vec b, vec inverse) { return a / b; }
#endif

/* Whole numbers as integers, moved into [0, last]. Adding 2^52 leaves them in the lowest bits. */
static inline uvec clamped_indices(vec x, vec last) {
    return (uvec)(vmin(vmax(x, splat(0)), last) + 0x1p52) & 0x000fffffffffffff;
}

/* table[index] for as many of `count` vectors as is quick, which it returns. That takes a small
   table, or indices that mostly rise by little, as those of sorted groups and of ties do. The table
   has 16 values to spare. */
static inline long take_nearby(const double *table, long size, const uvec *at, long count, vec *out) {
    long i = 0;
#if VEC == 8
    for (; i < count && size <= 16; i++) out[i] = look_up(table, 16, at[i]);
    for (; i < count && size <= 32; i++) out[i] = look_up(table, 32, at[i]);
    for (long misses = 0; i < count; i++) {
        const uint64_t *index = (const uint64_t *)(at + i);
        uvec ahead = at[i] - index[0];
        if (any_bit(ahead & ~15ULL)) {
            double found[VEC];
            if (4 * ++misses > 2 + i) break;
            for (int lane = 0; lane < VEC; lane++) found[lane] = table[index[lane]];
            out[i] = lanes_of(found);
        } else
            out[i] = look_up(table + index[0], 16, ahead);
    }
#endif
    return i;
}

/* In each lane, the lane whose number differs from its own in this one `bit`. */
static inline vec across(vec x, int bit) {
#if VEC == 8
    if (bit == 4) return _mm512_shuffle_f64x2(x, x, 0x4e);
    if (bit == 2) return _mm512_permutex_pd(x, 0x4e);
    return _mm512_permute_pd(x, 0x55);
#elif VEC == 4
    if (bit == 2) return _mm256_permute2f128_pd(x, x, 1);
    return _mm256_permute_pd(x, 5);
#else
    return (vec){x[1], x[0]};
#endif
}

/* The last lane, in every lane. */
static inline vec last_lane(vec x) {
#if VEC == 8
    return _mm512_permutexvar_pd(_mm512_set1_epi64(7), x);
#elif VEC == 4
    return _mm256_permute4x64_pd(x, 0xff);
#else
    return splat(x[1]);
#endif
}

/* Writes each of these lanes at its own place, and touches no other. */
static inline void store_lanes(double *out, unsigned lanes, vec x) {
#if VEC == 8
    _mm512_mask_storeu_pd(out, lanes, x);
#else
    for (int lane = 0; lane < VEC; lane++)
        if (lanes >> lane & 1) out[lane] = x[lane];
#endif
}

/* Writes the chosen lanes side by side, and returns how many. It may write a whole vector. */
static inline int store_chosen(double *out, mask m, vec x) {
#if VEC == 8
    _mm512_storeu_pd(out, _mm512_mask_compress_pd(x, m, x));
    return __builtin_popcount(m);
#elif VEC == 4
    /* For each mask, a byte for each 32-bit half that says where it comes from. */
    static const uint64_t sources[16] = {
        0, 0x0100, 0x0302, 0x03020100, 0x0504, 0x05040100, 0x05040302, 0x050403020100,
        0x0706, 0x07060100, 0x07060302, 0x070603020100, 0x07060504, 0x070605040100,
        0x070605040302, 0x0706050403020100,
    };
    int chosen = _mm256_movemask_pd((__m256d)m);
    __m256i halves = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(sources[chosen]));
    _mm256_storeu_ps((float *)out, _mm256_permutevar8x32_ps((__m256)x, halves));
    return __builtin_popcount(chosen);
#else
    out[0] = x[0];
    out[m[0] & 1] = x[1];
    return (m[0] & 1) + (m[1] & 1);
#endif
}

/* In each lane, the sum of the lanes before it. */
static inline vec lanes_before(vec x) {
#if VEC == 8
#define MOVED_UP(x, lanes) ((vec)_mm512_alignr_epi64((__m512i)x, (__m512i){0}, 8 - lanes))
    x = MOVED_UP(x, 1) + MOVED_UP(x, 2);
    x += MOVED_UP(x, 2);
    return x + MOVED_UP(x, 4);
#elif VEC == 4
    x = (vec){0, x[0], x[1], x[2]} + (vec){0, 0, x[0], x[1]};
    return x + (vec){0, 0, 0, x[1]};
#else
    return (vec){0, x[0]};
#endif
}

#endif
