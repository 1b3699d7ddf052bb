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

/* In each lane, the high half of a and then the high half of b. */
static inline uvec high_halves(uvec a, uvec b) { return (a >> 32) | (b & 0xffffffff00000000); }

/* Sets each 32-bit half whose product with n, modulo 2^32, is below the limit. */
static inline uvec products_below(uvec halves, uint32_t n, uint32_t limit) {
    typedef uint32_t uvec32 VECTOR_OF(VEC);
    return (uvec)((uvec32)halves * n < limit);
}

static inline int any_bit(uvec a) {
#if VEC == 4
    return !_mm256_testz_si256((__m256i)a, (__m256i)a);
#else
    uint64_t bits = 0;
    for (int lane = 0; lane < VEC; lane++) bits |= a[lane];
    return bits != 0;
#endif
}

#endif
