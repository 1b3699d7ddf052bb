/* Matrix products on one thread, from operands that are copied into panels for the caches.

   A product is out[i, j] = the sum over k of left[i, k] * right[j, k]. So each operand has *lines*
   (i or j) and a *depth* (k). Every entry is summed in order over DEPTH steps at a time, and those
   sums are added in order. Its bits therefore do not depend on how `out` is cut into pieces. */
#ifndef BOOTMIX_PANELS_H
#define BOOTMIX_PANELS_H

#include <stddef.h>
#include <string.h>

#include "single.h"

#define DEPTH 256
/* The sums for HEIGHT lines by three vectors stay in registers. */
#if VEC == 8
#define HEIGHT 8
#elif VEC == 4
#define HEIGHT 4
#elif defined(__aarch64__)
#define HEIGHT 6
#else
#define HEIGHT 3
#endif
#define CACHED_PANELS 8 /* of the right operand, which the second cache holds */

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (TYPED(quad_index)){__VA_ARGS__})
#endif

/* Lines of an operand, less a centre for each line and one for each step. Either may be NULL. */
typedef struct {
    const char *data;
    int single;
    ptrdiff_t lines, line_stride, step; /* the strides are in bytes */
    const double *line_centre, *step_centre;
} Part;

/* The lines of its parts, one after another, with a weight for each step unless that is NULL. */
typedef struct {
    Part parts[3];
    int n_parts;
    const double *weights;
} Operand;

/* out += sign * product, or out = that if `fresh`. If `upper`, the operands have the same lines,
   and entries below the diagonal may be skipped. `single` is the type of the arithmetic. */
typedef struct {
    Operand left, right;
    int single, upper, fresh;
    double sign;
    char *out;
    int out_single;
    ptrdiff_t out_stride; /* in items */
} Product;

typedef struct {
    ptrdiff_t start, stop;
} Span;

/* The next DEPTH steps of an operand, which are fetched from memory during the arithmetic on these.
   Each small product fetches one share: a cache line at each of the `offsets` from `next`. */
typedef struct {
    const char *next;
    ptrdiff_t advance, remaining, offsets[DEPTH];
} Upcoming;

/* Returns the number of shares, which is 0 if they would crowd the second cache. */
static inline ptrdiff_t plan_fetching(const Part *part, Span lines, Span steps, Upcoming *upcoming) {
    ptrdiff_t size = part->single ? 4 : 8, bits = part->single ? 4 : 5; /* 2^bits cache lines in a line */
    ptrdiff_t bytes = (LESSER(lines.stop, part->lines) - lines.start) * size;
    if (bytes <= 0 || bytes > 1600 || steps.stop - steps.start <= DEPTH) return 0;
    int is_run = part->step == bytes, by_line = part->step == size;
    upcoming->advance = is_run ? 64 * DEPTH : by_line ? 64 / size * part->line_stride : 64;
    for (ptrdiff_t k = 0; k < DEPTH; k++)
        upcoming->offsets[k] = is_run ? 64 * k
            : by_line ? (k >> bits) * part->line_stride + (k & ((1 << bits) - 1)) * 64
            : k * part->step;
    return (bytes + 63) / 64;
}

/* The first `count` items, and then zeros. Nothing beyond them is read. */
INLINE vec first_doubles(const double *x, ptrdiff_t count) {
#if VEC == 8
    return (vec)_mm512_maskz_loadu_pd((1u << count) - 1, x);
#elif VEC == 4
    return (vec)_mm256_maskload_pd(x, (__m256i){0, 1, 2, 3} < count);
#else
    return (vec){x[0], count > 1 ? x[1] : 0};
#endif
}

INLINE fvec first_floats(const float *x, ptrdiff_t count) {
#if VEC == 8
    return (fvec)_mm512_maskz_loadu_ps((1u << count) - 1, x);
#elif VEC == 4
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return (fvec)_mm256_maskload_ps(x, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
#else
    return (fvec){x[0], count > 1 ? x[1] : 0, count > 2 ? x[2] : 0, count > 3 ? x[3] : 0};
#endif
}

/* VEC doubles from a vector of either type: its first half or its second, if it is of floats. */
INLINE vec half_of(fvec x, int half) { return widened((const float *)&x + half * VEC); }

#define real double
#define reals vec
#define LANES VEC
#define SINGLE 0
#define TYPED(name) name##_double
#include "typed_panels.h"

#define real float
#define reals fvec
#define LANES FVEC
#define SINGLE 1
#define TYPED(name) name##_float
#include "typed_panels.h"

/* The doubles of scratch that `multiply` needs for a piece of this size. */
static inline ptrdiff_t product_scratch(ptrdiff_t height, ptrdiff_t width, ptrdiff_t depth) {
    return (height + width + 6 * FVEC) * LESSER(depth, DEPTH) + 8;
}

/* One piece of a product. If `upper`, the rows and columns are the same or do not overlap. */
static inline void multiply(const Product *p, Span rows, Span columns, Span steps, double *scratch) {
    void *aligned = (void *)(((size_t)scratch + 63) & ~(size_t)63);
    if (p->single) multiply_float(p, rows, columns, steps, aligned);
    else multiply_double(p, rows, columns, steps, aligned);
}

/* Solves L X = B in place for up to 3 * VEC columns of B, with L lower triangular. Strides are in
   items, and may be negative. `panel` has room for 3 * VEC * (size + HEIGHT) doubles. */
static inline void substitute(
    const double *lower, ptrdiff_t down, ptrdiff_t across, ptrdiff_t size,
    double *b, ptrdiff_t b_stride, ptrdiff_t width, double *panel
) {
    vec *x = (vec *)panel;
    for (ptrdiff_t top = 0; top < size; top += HEIGHT) {
        const double *lines[HEIGHT];
        vec sums[HEIGHT][3];
        for (int i = 0; i < HEIGHT; i++) lines[i] = lower + LESSER(top + i, size - 1) * down;
        accumulate_double(lines, across, panel, top, 3, NULL, sums);
        for (ptrdiff_t i = 0; i < LESSER(HEIGHT, size - top); i++) {
            double *row = b + (top + i) * b_stride;
            double reciprocal = 1 / lines[i][(top + i) * across];
            for (int v = 0; v < 3; v++) {
                ptrdiff_t count = LESSER(width - v * VEC, VEC);
                vec rest = splat(0);
                if (count > 0) rest = first_doubles(row + v * VEC, count) - sums[i][v];
                for (ptrdiff_t k = top; k < top + i; k++) rest -= lines[i][k * across] * x[3 * k + v];
                x[3 * (top + i) + v] = rest * reciprocal;
            }
            if (width == 3 * VEC) memcpy(row, x + 3 * (top + i), 3 * sizeof(vec));
            else memcpy(row, x + 3 * (top + i), width * sizeof(double));
        }
    }
}

#endif
