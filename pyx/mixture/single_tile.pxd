# The passes over the rows in float32, with the sums of each tile added up in float64. See tile.pxd.

from core.single cimport fvec

ctypedef float real
ctypedef fvec lanes


cdef extern from "../mixture/typed/lanes.h" nogil:
    enum: LANES "FVEC"
    enum: ROWS "(2 * TILE)"
    const real LOWEST "(-1e37f)"
    const real UNDERFLOW "(-87.0f)"
    const real NEGLIGIBLE "(-30.0f)"

    lanes broadcast "fsplat"(real x)
    double lanes_total "ftotal"(lanes x)
    void exponentials "exponentials_float"(lanes* x, real cutoff)


include "typed/passes.pxi"


cdef inline void deal_columns(const float* cells, int d, float* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(ROWS):
        for j in range(d):
            out[j * STRIP * LANES + i] = cells[i * d + j]


cdef inline Py_ssize_t load_strips(const Rows* rows, Py_ssize_t start, Tile tile) noexcept nogil:
    """As `load_tile` does, for float32 rows. A tile ends with its block."""
    cdef Py_ssize_t i, j, group, d = rows.d, count = load_weights(rows, start, tile)
    cdef const char* first = rows.data + start * rows.row_stride
    cdef const char* source[4]
    cdef float* out = <float*> tile.x
    cdef bint whole = count == ROWS and not rows.subset
    cdef bint packed = whole and rows.column_stride == 4 and rows.row_stride == 4 * d
    if whole and rows.row_stride == 4:
        for j in range(d):
            for i in range(STRIP_USED):
                tile.x[j * STRIP + i] = (<const lanes*> (first + j * rows.column_stride))[i]
    elif packed and d == 2:
        deal_columns(<const float*> first, 2, out)
    elif packed and d == 3:
        deal_columns(<const float*> first, 3, out)
    else:
        for group in range(0, ROWS, 4):
            for i in range(4):
                j = row_number(rows, start + min(group + i, count - 1))
                source[i] = rows.data + j * rows.row_stride
            if rows.column_stride == 4 and d >= 4:
                for i in range(0, d, 4):
                    j = min(i, d - 4)
                    transpose_four(source, 4 * j, out + j * STRIP * LANES + group, STRIP * LANES)
                continue
            for j in range(d):
                for i in range(4):
                    out[j * STRIP * LANES + group + i] = (
                        <const float*> (source[i] + j * rows.column_stride)
                    )[0]
    return count
