/* Copy rows of X into strips, less an origin: one strip for each column, of floats or of doubles.

   The strips are the same for every layout of X, and so are the bits of all that follows. */
#ifndef BOOTMIX_LIKELIHOOD_LOAD_H
#define BOOTMIX_LIKELIHOOD_LOAD_H

#include "single.h"

#define SPECIALISED static inline __attribute__((always_inline))

typedef struct {
    char *data;
    long pitch;  /* bytes from one strip to the next */
    long length; /* rows in use, a multiple of four vectors */
    int single;
} Strips;

typedef struct {
    const char *data; /* the first row to load or, with a subset, row 0 */
    long row_stride, column_stride, count, d;
    const int64_t *subset;
    int single;
} Source;

/* A vector from pieces of 16 bytes that lie `step` bytes apart. */
SPECIALISED fvec pieces(const char *at, long step) {
#if VEC == 8
    __m512 x = _mm512_castps128_ps512(_mm_loadu_ps((const float *)at));
    x = _mm512_mask_broadcast_f32x4(x, 0x00f0, _mm_loadu_ps((const float *)(at + step)));
    x = _mm512_mask_broadcast_f32x4(x, 0x0f00, _mm_loadu_ps((const float *)(at + 2 * step)));
    return _mm512_mask_broadcast_f32x4(x, 0xf000, _mm_loadu_ps((const float *)(at + 3 * step)));
#elif VEC == 4
    return _mm256_set_m128(_mm_loadu_ps((const float *)(at + step)), _mm_loadu_ps((const float *)at));
#else
    return *(const fvec *)at;
#endif
}

/* Within each piece, the first halves of two vectors in turn, or their second halves. */
#if VEC == 8
#define ZIP_FLOATS(half, a, b) ((fvec)_mm512_unpack##half##_ps(a, b))
#define ZIP_DOUBLES(half, a, b) ((vec)_mm512_unpack##half##_pd((vec)(a), (vec)(b)))
#elif VEC == 4
#define ZIP_FLOATS(half, a, b) ((fvec)_mm256_unpack##half##_ps(a, b))
#define ZIP_DOUBLES(half, a, b) ((vec)_mm256_unpack##half##_pd((vec)(a), (vec)(b)))
#else
enum { HALF_lo, HALF_hi };
#define ZIP_FLOATS(half, a, b) \
    ((fvec){a[2 * HALF_##half], b[2 * HALF_##half], a[2 * HALF_##half + 1], b[2 * HALF_##half + 1]})
#define ZIP_DOUBLES(half, a, b) ((vec){((vec)(a))[HALF_##half], ((vec)(b))[HALF_##half]})
#endif

/* Store a vector of the source's type, less `origin`, from row i of a strip on. */
SPECIALISED void put(char *strip, long i, fvec x, double origin, int from_single, int to_single) {
    if (from_single && to_single) {
        *(fvec *)((float *)strip + i) = x - (float)origin;
    } else if (from_single) {
        *(vec *)((double *)strip + i) = widened((const float *)&x) - origin;
        *(vec *)((double *)strip + i + VEC) = widened((const float *)&x + VEC) - origin;
    } else if (to_single) {
        store_narrowed((float *)strip + i, (vec)x - origin);
    } else {
        *(vec *)((double *)strip + i) = (vec)x - origin;
    }
}

#define FETCH(address) __builtin_prefetch(address, 0, 2)

SPECIALISED void copy_columns(
    Source x, long rows, const double *origin, Strips out, int from_single, int to_single
) {
    long size = from_single ? 4 : 8, ahead = 1 + 2048 / (rows * size);
    for (long j = 0; j < x.d; j++) {
        const char *column = x.data + j * x.column_stride;
        /* The hardware does not foresee short streams. Past the last column comes the next tile. */
        const char *next = column + ahead * x.column_stride;
        if (j + ahead >= x.d) next += rows * size - x.d * x.column_stride;
        double centre = origin[j];
        FETCH(next);
        for (long i = 0; i < rows; i += 8 * VEC / size) {
            FETCH(next + i * size + 8 * VEC - 1);
            fvec values = *(const fvec *)(column + i * size);
            put(out.data + j * out.pitch, i, values, centre, from_single, to_single);
        }
    }
}

SPECIALISED void transpose_rows(
    Source x, long rows, const double *origin, Strips out, int from_single, int to_single
) {
    long size = from_single ? 4 : 8, width = 16 / size, lanes = 8 * VEC / size;
    long step = width * x.row_stride, group = lanes * x.row_stride;
    for (long i = 0; i < rows; i += lanes) {
        const char *first = x.data + i * x.row_stride, *next = first + group + 2048;
        for (long start = 0; start < x.d; start += width, next += 16 * lanes) {
            long j = start + width > x.d ? x.d - width : start;
            if (x.row_stride < 4096) /* the hardware follows one stream in each page, and no more */
                for (long line = 0; line < 16 * lanes; line += 64) FETCH(next + line);
            const char *at = first + j * size;
            fvec columns[4], a = pieces(at, step), b = pieces(at + x.row_stride, step);
            if (from_single) {
                fvec c = pieces(at + 2 * x.row_stride, step), d = pieces(at + 3 * x.row_stride, step);
                fvec ab = ZIP_FLOATS(lo, a, b), cd = ZIP_FLOATS(lo, c, d);
                columns[0] = (fvec)ZIP_DOUBLES(lo, ab, cd), columns[1] = (fvec)ZIP_DOUBLES(hi, ab, cd);
                ab = ZIP_FLOATS(hi, a, b), cd = ZIP_FLOATS(hi, c, d);
                columns[2] = (fvec)ZIP_DOUBLES(lo, ab, cd), columns[3] = (fvec)ZIP_DOUBLES(hi, ab, cd);
            } else {
                columns[0] = (fvec)ZIP_DOUBLES(lo, a, b), columns[1] = (fvec)ZIP_DOUBLES(hi, a, b);
            }
            for (long u = 0; u < width; u++) {
                char *strip = out.data + (j + u) * out.pitch;
                put(strip, i, columns[u], origin[j + u], from_single, to_single);
            }
        }
    }
}

SPECIALISED void load_as(Source x, const double *origin, Strips out, int from_single, int to_single) {
    long size = from_single ? 4 : 8, done = x.subset ? 0 : x.count & -(8 * VEC / size);
    if (done && x.row_stride == size) {
        copy_columns(x, done, origin, out, from_single, to_single);
    } else if (x.column_stride == size && x.d * size >= 16) {
        transpose_rows(x, done, origin, out, from_single, to_single);
    } else {
        done = 0;
    }
    for (long j = 0; j < x.d && done < out.length; j++) {
        char *strip = out.data + j * out.pitch;
        const char *column = x.data + j * x.column_stride;
        double centre = origin[j];
        for (long i = done; i < x.count; i++) {
            const char *at = column + (x.subset ? x.subset[i] : i) * x.row_stride;
            double value = from_single ? *(const float *)at : *(const double *)at;
            if (from_single && to_single) ((float *)strip)[i] = (float)value - (float)centre;
            else if (to_single) ((float *)strip)[i] = value - centre;
            else ((double *)strip)[i] = value - centre;
        }
        long item = to_single ? 4 : 8;
        if (x.count < out.length) __builtin_memset(strip + x.count * item, 0, (out.length - x.count) * item);
    }
}

/* Rows beyond the source's count are zero. */
static void load_strips(Source x, const double *origin, Strips out) {
    if (x.single && out.single) load_as(x, origin, out, 1, 1);
    else if (x.single) load_as(x, origin, out, 1, 0);
    else if (out.single) load_as(x, origin, out, 0, 1);
    else load_as(x, origin, out, 0, 0);
}

#endif
