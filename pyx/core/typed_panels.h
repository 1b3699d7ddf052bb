/* The body of panels.h, which includes it once for each type of `real`.

   A panel holds WIDTH lines, step by step, so that one step of all its lines is three vectors. */

#define WIDTH (3 * LANES)
#define quad TYPED(quad)

typedef real quad __attribute__((vector_size(4 * sizeof(real)), aligned(4), may_alias));
#if SINGLE
typedef int32_t quad_index_float __attribute__((vector_size(16)));
#else
typedef int64_t quad_index_double __attribute__((vector_size(32)));
#endif

/* Where a line begins among panels of this depth. */
INLINE real *TYPED(line)(real *panels, ptrdiff_t line, ptrdiff_t depth) {
    return panels + line / WIDTH * WIDTH * depth + line % WIDTH;
}

INLINE reals TYPED(load)(const char *x, ptrdiff_t count, int single) {
#if SINGLE
    if (count == LANES) return *(const fvec *)x;
    return first_floats((const float *)x, count);
#else
    if (single) return half_of(first_floats((const float *)x, count), 0);
    if (count == LANES) return *(const vec *)x;
    return first_doubles((const double *)x, count);
#endif
}

/* Packs lines that are neighbours in memory, and pads the last vector with zeros. */
INLINE void TYPED(pack_across)(
    const char *x, ptrdiff_t step, int single, const double *centre, ptrdiff_t lines,
    ptrdiff_t depth, const real *shift, const real *scale, real *panels
) {
    ptrdiff_t size = single ? 4 : 8, whole = lines / LANES, rest = lines % LANES;
    reals centres[whole + 1];
    centres[whole] = (reals){0};
    for (ptrdiff_t j = 0; j < lines; j++) ((real *)centres)[j] = centre ? centre[j] : 0;
    /* A few steps at a time, so that both the reads and the writes are runs. */
    ptrdiff_t run = whole < 3 ? 32 : 8, ahead = (2 * run + 2048 / (lines * size)) * step;
    for (ptrdiff_t first = 0; first < depth; first += run) {
        ptrdiff_t last = LESSER(first + run, depth);
        for (ptrdiff_t v = 0; v < whole + (rest > 0); v++) {
            const char *from = x + v * LANES * size;
            real *to = TYPED(line)(panels, v * LANES, depth);
            ptrdiff_t count = v < whole ? LANES : rest;
            reals middle = centres[v];
            for (ptrdiff_t k = first; k < last; k++) {
                __builtin_prefetch(from + k * step + ahead, 0, 2);
                reals value = TYPED(load)(from + k * step, count, single);
                *(reals *)(to + k * WIDTH) = (value - middle - shift[k]) * scale[k];
            }
        }
    }
}

/* Packs four lines whose steps are neighbours in memory, to a depth that is a multiple of four. */
INLINE void TYPED(pack_four)(
    const char *x, ptrdiff_t line_stride, int single, const double *centre, ptrdiff_t depth,
    const real *shift, const real *scale, ptrdiff_t ahead, real *to
) {
    real middle[4];
    for (int j = 0; j < 4; j++) middle[j] = centre ? centre[j] : 0;
    for (ptrdiff_t k = 0; k < depth; k += 4) {
        quad q[4];
        UNROLLED for (int j = 0; j < 4; j++) {
            const char *from = x + j * line_stride + k * (single ? 4 : 8);
            const float *f = (const float *)from;
            __builtin_prefetch(from + ahead, 0, 2);
            if (single == SINGLE) q[j] = *(const quad *)from;
            else q[j] = (quad){f[0], f[1], f[2], f[3]};
            q[j] = (q[j] - middle[j] - *(const quad *)(shift + k)) * *(const quad *)(scale + k);
        }
        quad a = SHUFFLE(q[0], q[1], 0, 4, 2, 6), b = SHUFFLE(q[0], q[1], 1, 5, 3, 7);
        quad c = SHUFFLE(q[2], q[3], 0, 4, 2, 6), d = SHUFFLE(q[2], q[3], 1, 5, 3, 7);
        *(quad *)(to + k * WIDTH) = SHUFFLE(a, c, 0, 1, 4, 5);
        *(quad *)(to + (k + 1) * WIDTH) = SHUFFLE(b, d, 0, 1, 4, 5);
        *(quad *)(to + (k + 2) * WIDTH) = SHUFFLE(a, c, 2, 3, 6, 7);
        *(quad *)(to + (k + 3) * WIDTH) = SHUFFLE(b, d, 2, 3, 6, 7);
    }
}

/* Packs some lines of a part, as the lines of the panels from `at` on. */
INLINE void TYPED(pack_part)(
    const Part *part, int single, Span lines, ptrdiff_t start, ptrdiff_t depth,
    const real *scale, real *panels, ptrdiff_t at
) {
    ptrdiff_t count = lines.stop - lines.start, size = single ? 4 : 8;
    ptrdiff_t stride = part->line_stride, step = part->step;
    const char *x = part->data + lines.start * stride + start * step;
    const double *centre = part->line_centre ? part->line_centre + lines.start : NULL;
    int vectors = single || !SINGLE; /* doubles are centred before they are rounded to floats */
    real shift[DEPTH];
    if (part->step_centre) for (ptrdiff_t k = 0; k < depth; k++) shift[k] = part->step_centre[start + k];
    else memset(shift, 0, depth * sizeof(real));

    if (vectors && !at && (stride == size || count == 1)) {
        TYPED(pack_across)(x, step, single, centre, count, depth, shift, scale, panels);
        return;
    }
    for (ptrdiff_t j = 0, fours = 0; j < count; j++) {
        real *to = TYPED(line)(panels, at + j, depth);
        ptrdiff_t k = j < fours ? depth & ~3 : 0;
        if (j >= fours && vectors && step == size && j + 4 <= count && (at + j) % WIDTH + 4 <= WIDTH) {
            ptrdiff_t ahead = count > 32 ? 8 * stride : DEPTH * size;
            k = depth & ~3, fours = j + 4;
            TYPED(pack_four)(
                x + j * stride, stride, single, centre ? centre + j : NULL, k, shift, scale, ahead, to
            );
        }
        const char *from = x + j * stride;
        double middle = centre ? centre[j] : 0;
        if (single) for (; k < depth; k++)
            to[k * WIDTH] = (*(const float *)(from + k * step) - (real)middle - shift[k]) * scale[k];
        else for (; k < depth; k++)
            to[k * WIDTH] = (real)(*(const double *)(from + k * step) - middle - shift[k]) * scale[k];
    }
}

static void TYPED(pack)(
    const Operand *operand, Span lines, ptrdiff_t start, ptrdiff_t depth, real *panels
) {
    real scale[DEPTH];
    if (operand->weights) for (ptrdiff_t k = 0; k < depth; k++) scale[k] = operand->weights[start + k];
    else for (ptrdiff_t k = 0; k < depth; k++) scale[k] = 1;
    ptrdiff_t first = 0;
    for (const Part *part = operand->parts; part < operand->parts + operand->n_parts; part++) {
        Span own = {lines.start > first ? lines.start - first : 0, LESSER(lines.stop - first, part->lines)};
        ptrdiff_t at = first + own.start - lines.start;
        first += part->lines;
        if (own.start >= own.stop) continue;
        if (part->single) TYPED(pack_part)(part, 1, own, start, depth, scale, panels, at);
        else TYPED(pack_part)(part, 0, own, start, depth, scale, panels, at);
    }
}

/* sums[i][v] = the sum over k of lines[i][k * step] * (vector v of the panel's step k). */
INLINE void TYPED(accumulate)(
    const real *const *lines, ptrdiff_t step, const real *panel, ptrdiff_t depth, int vectors,
    const Upcoming *upcoming, reals sums[HEIGHT][3]
) {
    reals held[HEIGHT][3];
    UNROLLED for (int i = 0; i < HEIGHT; i++)
        UNROLLED for (int v = 0; v < vectors; v++) held[i][v] = (reals){0};
    _Pragma("GCC unroll 1") for (ptrdiff_t k = 0; k < depth; k++) {
        reals right[3];
        if (upcoming) __builtin_prefetch(upcoming->next + upcoming->offsets[k], 0, 2);
        if (step != 1 && VEC == 8) __builtin_prefetch(lines[0] + (k + 16) * step);
        UNROLLED for (int v = 0; v < vectors; v++) {
            right[v] = ((const reals *)panel)[3 * k + v];
            if (VEC == 8) __builtin_prefetch((const reals *)panel + 3 * k + v + 192 / VEC);
        }
        UNROLLED for (int i = 0; i < HEIGHT; i++) {
            real left = lines[i][k * step];
            UNROLLED for (int v = 0; v < vectors; v++) held[i][v] += left * right[v];
        }
    }
    UNROLLED for (int i = 0; i < HEIGHT; i++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = held[i][v];
}

/* The same, for contiguous lines that lie `line_stride` apart, or in a panel if that is 0. */
static __attribute__((noinline)) void TYPED(small_product)(
    const real *left, ptrdiff_t line_stride, ptrdiff_t height, const real *panel, ptrdiff_t depth,
    ptrdiff_t width, Upcoming *upcoming, reals sums[HEIGHT][3]
) {
    const real *lines[HEIGHT];
#define BY_WIDTH(step, upcoming) \
    if (width > 2 * LANES) TYPED(accumulate)(lines, step, panel, depth, 3, upcoming, sums); \
    else if (width > LANES) TYPED(accumulate)(lines, step, panel, depth, 2, upcoming, sums); \
    else TYPED(accumulate)(lines, step, panel, depth, 1, upcoming, sums);
    if (line_stride) {
        for (int i = 0; i < HEIGHT; i++) lines[i] = left + LESSER(i, height - 1) * line_stride;
        BY_WIDTH(1, NULL)
    } else if (upcoming->remaining) {
        for (int i = 0; i < HEIGHT; i++) lines[i] = left + i;
        BY_WIDTH(WIDTH, upcoming)
        upcoming->next += upcoming->advance, upcoming->remaining--;
    } else {
        for (int i = 0; i < HEIGHT; i++) lines[i] = left + i;
        BY_WIDTH(WIDTH, NULL)
    }
#undef BY_WIDTH
}

INLINE void TYPED(store)(
    const Product *p, reals sums[HEIGHT][3], ptrdiff_t at, ptrdiff_t height, ptrdiff_t width, int fresh
) {
    double sign = p->sign;
    for (ptrdiff_t i = 0; i < height; i++, at += p->out_stride) {
        const real *row = (const real *)sums[i];
        ptrdiff_t j = 0;
#if SINGLE
#define DOUBLES(j) widened(row + j)
#else
#define DOUBLES(j) *(const vec *)(row + j)
#endif
        if (p->out_single) {
            float *out = (float *)p->out + at;
            if (fresh) for (; j + VEC <= width; j += VEC) store_narrowed(out + j, sign * DOUBLES(j));
            for (; j + VEC <= width; j += VEC) store_narrowed(out + j, sign * DOUBLES(j) + widened(out + j));
            for (; j < width; j++) out[j] = sign * row[j] + (fresh ? -0.0 : out[j]);
        } else {
            double *out = (double *)p->out + at;
            if (fresh) for (; j + VEC <= width; j += VEC) *(vec *)(out + j) = sign * DOUBLES(j);
            for (; j + VEC <= width; j += VEC) *(vec *)(out + j) += sign * DOUBLES(j);
            for (; j < width; j++) out[j] = sign * row[j] + (fresh ? -0.0 : out[j]);
        }
#undef DOUBLES
    }
}

static void TYPED(multiply)(const Product *p, Span rows, Span columns, Span steps, real *scratch) {
    const Part *part = p->left.parts;
    ptrdiff_t height = rows.stop - rows.start, width = columns.stop - columns.start;
    ptrdiff_t size = p->out_single ? 4 : 8, padded = (width + WIDTH - 1) / WIDTH * WIDTH;
    int diagonal = p->upper && rows.start == columns.start;
    int shared = diagonal && !p->left.weights;
    int in_place = !shared && p->left.n_parts == 1 && part->single == SINGLE && part->line_stride
        && part->step == sizeof(real) && !(p->left.weights || part->line_centre || part->step_centre);
    /* Lanes beyond the last line are computed too, and would be slow if they held subnormals. */
    ptrdiff_t deepest = LESSER(DEPTH, steps.stop - steps.start);
    real *right = scratch, *left = shared ? right : right + padded * deepest;
    if (width % WIDTH) memset(right + (padded - WIDTH) * deepest, 0, WIDTH * deepest * sizeof(real));
    if (height % HEIGHT && !shared && !in_place)
        memset(left + height / WIDTH * WIDTH * deepest, 0, WIDTH * deepest * sizeof(real));

    Upcoming upcoming;
    const Part *fetched = p->right.parts;
    ptrdiff_t shares = plan_fetching(fetched, columns, steps, &upcoming);

    for (ptrdiff_t start = steps.start; start < steps.stop; start += DEPTH) {
        ptrdiff_t depth = LESSER(DEPTH, steps.stop - start);
        upcoming.next = fetched->data + columns.start * fetched->line_stride + (start + DEPTH) * fetched->step;
        upcoming.remaining = start + DEPTH < steps.stop ? shares : 0;
        TYPED(pack)(&p->right, columns, start, depth, right);
        if (!shared && !in_place) TYPED(pack)(&p->left, rows, start, depth, left);
        for (ptrdiff_t first = 0; first < width; first += CACHED_PANELS * WIDTH) {
            ptrdiff_t last = LESSER(first + CACHED_PANELS * WIDTH, width);
            for (ptrdiff_t i = 0; i < (diagonal ? last : height); i += HEIGHT) {
                ptrdiff_t tall = LESSER(HEIGHT, height - i);
                ptrdiff_t stride = in_place ? part->line_stride / (ptrdiff_t)sizeof(real) : 0;
                const real *lines = in_place
                    ? (const real *)part->data + (rows.start + i) * stride + start
                    : TYPED(line)(left, i, depth);
                ptrdiff_t j = diagonal && i > first ? i / LANES * LANES : first;
                while (j < last) {
                    ptrdiff_t wide = LESSER(WIDTH - j % WIDTH, last - j);
                    ptrdiff_t at = (rows.start + i) * p->out_stride + columns.start + j;
                    reals sums[HEIGHT][3];
                    for (ptrdiff_t r = 0; r < tall; r++)
                        for (ptrdiff_t byte = 0; byte < wide * size; byte += 64)
                            __builtin_prefetch(p->out + (at + r * p->out_stride) * size + byte, 1, 2);
                    const real *panel = TYPED(line)(right, j, depth);
                    TYPED(small_product)(lines, stride, tall, panel, depth, wide, &upcoming, sums);
                    TYPED(store)(p, sums, at, tall, wide, p->fresh && start == steps.start);
                    j += wide;
                }
            }
        }
    }
}

#undef quad
#undef WIDTH
#undef real
#undef reals
#undef LANES
#undef SINGLE
#undef TYPED
