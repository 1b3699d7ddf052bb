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

#endif
