/* The three products of a likelihood on strips: predictors, gradient and Hessian.

   This file includes itself twice, to define each for floats and for doubles. Sums over the rows of
   one tile are in the strips' own type, and are added to doubles. */
#ifndef REAL
#ifndef BOOTMIX_LIKELIHOOD_PRODUCTS_H
#define BOOTMIX_LIKELIHOOD_PRODUCTS_H

#include "load.h"

#define HEIGHT (VEC == 8 ? 6 : 3) /* a block of this many by four sums fits in the registers */
#define PANEL 6                   /* rows of the Hessian that are weighted together */
#define STRIP_AT(strips, i) ((strips).data + (i) * (strips).pitch)

/* Without this the compiler loads a value again for each product, and loads become the limit. */
#if VEC >= 4
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value)
#endif

/* Calls `block` with its height as a constant, so that its sums stay in registers. */
#define WITH_HEIGHT(height, block, ...)                                \
    switch (height) {                                                  \
        case 1: block(1, __VA_ARGS__); break;                          \
        case 2: block(2, __VA_ARGS__); break;                          \
        case 3: block(3, __VA_ARGS__); break;                          \
        case 4: if (HEIGHT > 3) block(4, __VA_ARGS__); break;          \
        case 5: if (HEIGHT > 3) block(5, __VA_ARGS__); break;          \
        default: if (HEIGHT > 3) block(6, __VA_ARGS__);                \
    }

/* The next block's height, when `left` rows remain. The last two blocks share them evenly. */
static inline long next_height(long left) {
    return left <= HEIGHT ? left : left < 2 * HEIGHT ? (left + 1) / 2 : HEIGHT;
}

/* The Hessian is packed by panels. Its row (i, pair) is number i * pairs + pair, and holds the
   columns from this one, which is at most i, up to p rounded up to a multiple of four. */
static inline long first_packed_column(long row, long pairs) {
    return (row - row % PANEL) / pairs & ~3L;
}

#define REAL float
#define LANES fvec
#define ADD_TOTALS add_ftotals
#define TYPED(name) name##_of_floats
#include "products.h"

#define REAL double
#define LANES vec
#define ADD_TOTALS add_totals
#define TYPED(name) name##_of_doubles
#include "products.h"

#define FOR_TYPE_OF(x, name, ...) \
    ((x).single ? name##_of_floats(x, __VA_ARGS__) : name##_of_doubles(x, __VA_ARGS__))
#define predict_strips(x, ...) FOR_TYPE_OF(x, predict, __VA_ARGS__)
#define add_dots(x, ...) FOR_TYPE_OF(x, add_dots, __VA_ARGS__)
#define add_packed_hessian(x, ...) FOR_TYPE_OF(x, add_hessian, __VA_ARGS__)

#endif
#else

SPECIALISED void TYPED(predict_block)(
    int height, const char *x, long pitch, long start, long stop, const REAL *coef, long d, char *out
) {
    LANES sums[6][4];
    for (int c = 0; c < height; c++)
        for (int u = 0; u < 4; u++) {
            if (start) sums[c][u] = ((LANES *)(out + c * pitch))[u];
            else sums[c][u] = coef[c * (d + 1) + d] - (LANES){0};
        }
    long j = start;
    do {
        const LANES *column = (const LANES *)(x + j * pitch);
        for (int u = 0; u < 4; u++)
            for (int c = 0; c < height; c++) sums[c][u] += column[u] * coef[c * (d + 1) + j];
    } while (++j < stop);
    for (int c = 0; c < height; c++)
        for (int u = 0; u < 4; u++) ((LANES *)(out + c * pitch))[u] = sums[c][u];
}

/* m linear functions of d strips. Each has d coefficients and then its constant. */
static void TYPED(predict)(Strips x, long d, const void *coef, long m, char *out) {
    for (long start = 0; start < d; start += 96) { /* these columns stay in the nearest cache */
        long stop = start + 96 < d ? start + 96 : d;
        for (long at = 0; at < x.length * (long)sizeof(REAL); at += 4 * sizeof(LANES))
            for (long c = 0, height; c < m; c += height) {
                height = next_height(m - c);
                WITH_HEIGHT(
                    height, TYPED(predict_block), x.data + at, x.pitch, start, stop,
                    (const REAL *)coef + c * (d + 1), d, out + c * x.pitch + at
                )
            }
    }
}

SPECIALISED void TYPED(dot_block)(
    int height, const char *a, const char *b, long pitch, long bytes, double *out, long stride
) {
    LANES sums[6][4];
    for (int i = 0; i < height; i++)
        for (int j = 0; j < 4; j++) sums[i][j] = (LANES){0};
    const char *end = a + bytes;
    do {
        LANES left[6];
        for (int i = 0; i < height; i++) {
            left[i] = *(const LANES *)(a + i * pitch);
            IN_REGISTER(left[i]);
        }
        for (int j = 0; j < 4; j++) {
            LANES right = *(const LANES *)(b + j * pitch);
            IN_REGISTER(right);
            for (int i = 0; i < height; i++) sums[i][j] += left[i] * right;
        }
        b += sizeof(LANES);
    } while ((a += sizeof(LANES)) < end);
    _Pragma("GCC unroll 6") for (int i = 0; i < height; i++)
        ADD_TOTALS(out + i * stride, sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
}

/* out[i, j] += a[i] . x[j] for i < m and start <= j < stop. Both are multiples of four. */
static __attribute__((noinline)) void TYPED(add_dots)(
    Strips x, long start, long stop, const char *a, long m, double *out, long stride
) {
    for (long j = start; j < stop; j += 4)
        for (long i = 0, height; i < m; i += height) {
            height = next_height(m - i);
            WITH_HEIGHT(
                height, TYPED(dot_block), a + i * x.pitch, STRIP_AT(x, j), x.pitch,
                x.length * sizeof(REAL), out + i * stride + j, stride
            )
        }
}

/* X' diag(weights chances[a] chances[b]) X for each pair of the k classes a < b, in packed form. */
static void TYPED(add_hessian)(
    Strips x, long p, const char *weights, const char *chances, long k, char *panel, double *packed
) {
    long width = (p + 3) & ~3L, count = x.length * sizeof(REAL) / sizeof(LANES);
    long chunk = (600000 / x.pitch) & ~3L; /* columns that stay in the second cache */
    for (long left = 0; left < width; left += chunk) {
        long right = left + chunk < width ? left + chunk : width, i = 0, a = 0, b = 1;
        double *out = packed;
        while (i < p && (i & ~3L) < right) {
            long first = i & ~3L, height = 0;
            for (; height < PANEL && i < p; height++) {
                const LANES *one = (const LANES *)(chances + a * x.pitch);
                const LANES *other = (const LANES *)(chances + b * x.pitch);
                const LANES *column = (const LANES *)STRIP_AT(x, i);
                LANES *row = (LANES *)(panel + height * x.pitch);
                for (long t = 0; t < count; t++)
                    row[t] = ((const LANES *)weights)[t] * one[t] * other[t] * column[t];
                if (++b == k) b = ++a + 1;
                if (b == k) a = 0, b = 1, i++;
            }
            TYPED(add_dots)(x, first > left ? first : left, right, panel, height, out - first, width - first);
            out += height * (width - first);
        }
    }
}

#undef REAL
#undef LANES
#undef ADD_TOTALS
#undef TYPED
#endif
