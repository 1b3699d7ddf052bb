# Tiles: 128 rows of a data matrix, transposed so that arithmetic runs along the rows in vectors.
#
# A strip is one quantity for the rows of a tile, and a tile is strips that lie STRIP vectors apart.

from libc.stdint cimport int64_t

from bootmix._core.kernels.matrix cimport Rows
from core.single cimport widened
from core.vector cimport VEC, prefetch, splat, total, transpose_pairs, vec


cdef extern from *:
    """
    #define TILE 128
    /* Hidden from the compiler, which would unroll whole strips and run out of registers. */
    #define STRIP_USED ({ Py_ssize_t used = TILE / VEC; __asm__("" : "+r"(used)); used; })
    #define STRIP ((TILE + 8) / VEC) /* a spare cache line keeps strips out of each other's sets */
    """
    enum: TILE, STRIP
    const Py_ssize_t STRIP_USED


cdef inline Py_ssize_t block_end(const Rows* rows, Py_ssize_t block) noexcept nogil:
    return min((block + 1) * rows.block, rows.n)


cdef inline Py_ssize_t row_number(const Rows* rows, Py_ssize_t i) noexcept nogil:
    return rows.subset[i] if rows.subset else i


cdef inline double cell(const Rows* rows, Py_ssize_t row, Py_ssize_t j) noexcept nogil:
    cdef const char* address = rows.data + row * rows.row_stride + j * rows.column_stride
    return (<const float*> address)[0] if rows.single else (<const double*> address)[0]


cdef inline Py_ssize_t load_tile(
    const Rows* rows, Py_ssize_t start, vec* tile, vec* weights
) noexcept nogil:
    """Load rows from `start` on, and return how many. The last pads the tile, with weight 0."""
    cdef Py_ssize_t count = min(rows.n - start, <Py_ssize_t> TILE), group, i, j
    cdef const char* source[8]
    cdef double* out
    cdef Py_ssize_t n_pairs = rows.d // 2 * (rows.column_stride == 8 and not rows.single)
    if rows.row_stride == sizeof(double) and not (rows.single or rows.subset or count < TILE):
        for j in range(rows.d):
            for i in range(STRIP_USED):
                tile[j * STRIP + i] = (
                    <vec*> (rows.data + start * sizeof(double) + j * rows.column_stride)
                )[i]
    elif rows.row_stride == sizeof(float) and rows.single and not (rows.subset or count < TILE):
        for j in range(rows.d):
            source[0] = rows.data + start * sizeof(float) + j * rows.column_stride
            for i in range(STRIP_USED):
                tile[j * STRIP + i] = widened(<const float*> source[0] + i * VEC)
    else:
        for group in range(TILE // 8):
            for i in range(8):
                source[i] = rows.data + rows.row_stride * row_number(
                    rows, start + min(8 * group + i, count - 1)
                )
            for j in range(n_pairs):
                out = <double*> (tile + 2 * j * STRIP) + 8 * group
                transpose_pairs(source, 16 * j, out, out + STRIP * VEC)
                transpose_pairs(source + 4, 16 * j, out + 4, out + STRIP * VEC + 4)
                # The hardware does not foresee eight short streams, so fetch 16 rows ahead.
                prefetch(source[0] + 16 * rows.row_stride + 128 * j)
                prefetch(source[0] + 16 * rows.row_stride + 128 * j + 64)
            for j in range(2 * n_pairs, rows.d):
                out = <double*> (tile + j * STRIP) + 8 * group
                if rows.single:
                    for i in range(8):
                        out[i] = (<const float*> (source[i] + j * rows.column_stride))[0]
                else:
                    for i in range(8):
                        out[i] = (<const double*> (source[i] + j * rows.column_stride))[0]

    out = <double*> weights
    for i in range(STRIP_USED):
        weights[i] = splat(1)
    if rows.weights:
        for i in range(count):
            out[i] = rows.weights[row_number(rows, start + i)]
    for i in range(count, TILE):
        out[i] = 0
    return count


cdef inline void subtract(
    const vec* tile, const double* centre, Py_ssize_t d, vec* out
) noexcept nogil:
    cdef Py_ssize_t j, t
    cdef vec value
    for j in range(d):
        value = splat(centre[j])
        for t in range(STRIP_USED):
            out[j * STRIP + t] = tile[j * STRIP + t] - value


cdef inline double strip_total(const vec* strip) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t t, u
    for u in range(4):
        sums[u] = strip[u]
    for t in range(1, STRIP_USED // 4):
        for u in range(4):
            sums[u] += strip[4 * t + u]
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void squared_distances(
    const vec* tile, const double* centre, const double* scales, Py_ssize_t d, vec* out
) noexcept nogil:
    """The sum over j of (scales[j] (x[j] - centre[j]))^2. NULL scales are all 1."""
    cdef vec sums[8]
    cdef vec gap
    cdef Py_ssize_t group, j, u
    for group in range(STRIP_USED // 8):
        for u in range(8):
            sums[u] = splat(0)
        for j in range(d):
            for u in range(8):
                gap = tile[j * STRIP + 8 * group + u] - centre[j]
                if scales:
                    gap = gap * scales[j]
                sums[u] += gap * gap
        for u in range(8):
            out[8 * group + u] = sums[u]


cdef inline void weigh(
    const vec* tile, const double* centre, const vec* weights, Py_ssize_t d,
    vec* centred, vec* weighted, double* totals,
) noexcept nogil:
    """Write x - centre and w (x - centre), and add the latter's totals unless they are NULL."""
    cdef vec sums[4]
    cdef vec value, gap, product
    cdef Py_ssize_t j, t, u, at
    for j in range(d):
        value = splat(centre[j])
        for u in range(4):
            sums[u] = splat(0)
        for t in range(STRIP_USED // 4):
            for u in range(4):
                at = j * STRIP + 4 * t + u
                gap = tile[at] - value
                product = gap * weights[4 * t + u]
                centred[at] = gap
                weighted[at] = product
                sums[u] += product
        if totals:
            totals[j] += total((sums[0] + sums[1]) + (sums[2] + sums[3]))
