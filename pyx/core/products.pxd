# Matrix products on tiles. Constant sizes, once inlined, keep each small block in registers.

from core.tiles cimport STRIP, STRIP_USED
from core.vector cimport add_totals, splat, total, vec


cdef inline void add_rectangle(
    const vec* a, const vec* b, int height, double* out, Py_ssize_t stride
) noexcept nogil:
    """out[i, j] += a[i] . b[j] for i < height and j < 4."""
    cdef vec sums[3][4]
    cdef Py_ssize_t i, j, t
    for i in range(height):
        for j in range(4):
            sums[i][j] = splat(0)
    for t in range(STRIP_USED):
        for j in range(4):
            for i in range(height):
                sums[i][j] += a[i * STRIP + t] * b[j * STRIP + t]
    for i in range(height):
        add_totals(out + i * stride, sums[i][0], sums[i][1], sums[i][2], sums[i][3])


cdef inline double dot(const vec* a, const vec* b) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t t, u
    for u in range(4):
        sums[u] = splat(0)
    for t in range(STRIP_USED // 4):
        for u in range(4):
            sums[u] += a[4 * t + u] * b[4 * t + u]
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef inline void add_four_columns(
    const vec* a, Py_ssize_t height, const vec* b, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i = 0
    while height - i == 3 or height - i > 4:
        add_rectangle(a + i * STRIP, b, 3, out + i * stride, stride)
        i += 3
    while height - i >= 2:
        add_rectangle(a + i * STRIP, b, 2, out + i * stride, stride)
        i += 2
    if i < height:
        add_rectangle(a + i * STRIP, b, 1, out + i * stride, stride)


cdef inline void add_products(
    const vec* a, Py_ssize_t height, const vec* b, Py_ssize_t width, double* out, Py_ssize_t stride
) noexcept nogil:
    """out[i, j] += a[i] . b[j] over the tile's rows."""
    cdef Py_ssize_t i, j
    for j in range(width // 4):
        add_four_columns(a, height, b + 4 * j * STRIP, out + 4 * j, stride)
    for j in range(width & ~3, width):
        for i in range(height):
            out[i * stride + j] += dot(a + i * STRIP, b + j * STRIP)


cdef inline void add_triangle(
    const vec* a, const vec* b, int size, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef vec sums[4][4]
    cdef double[4] middle = [0, 0, 0, 0]
    cdef Py_ssize_t i, j, t
    for j in range(size):
        for i in range(j + 1):
            sums[i][j] = splat(0)
    for t in range(STRIP_USED):
        for j in range(size):
            for i in range(j + 1):
                sums[i][j] += a[i * STRIP + t] * b[j * STRIP + t]
    if size == 4:  # totals cost less by fours
        add_totals(out, sums[0][0], sums[0][1], sums[0][2], sums[0][3])
        add_totals(middle, sums[1][1], sums[1][2], sums[1][3], sums[2][2])
        for j in range(3):
            out[stride + 1 + j] += middle[j]
        out[2 * stride + 2] += middle[3]
        out[2 * stride + 3] += total(sums[2][3])
        out[3 * stride + 3] += total(sums[3][3])
        return
    for j in range(size):
        for i in range(j + 1):
            out[i * stride + j] += total(sums[i][j])


cdef inline void add_cross_products(
    const vec* a, const vec* b, Py_ssize_t d, double* out
) noexcept nogil:
    """out[i, j] += a[i] . b[j] over the tile's rows, on and above the diagonal of a d x d `out`."""
    cdef Py_ssize_t j = d % 4, top = 0, bottom = j + 24
    if j == 1:
        add_triangle(a, b, 1, out, d)
    elif j == 2:
        add_triangle(a, b, 2, out, d)
    elif j == 3:
        add_triangle(a, b, 3, out, d)
    while top < d:  # a panel of `a` stays in the nearest cache, and `out` is walked along its rows
        while j < d:
            add_four_columns(
                a + top * STRIP, min(j, bottom) - top, b + j * STRIP, out + top * d + j, d
            )
            if j < bottom:
                add_triangle(a + j * STRIP, b + j * STRIP, 4, out + j * d + j, d)
            j += 4
        j, top, bottom = bottom, bottom, bottom + 24


cdef inline void combine_some(
    const vec* tile, Py_ssize_t d, const double* coefficients, int height, vec* out
) noexcept nogil:
    cdef vec sums[3][4]
    cdef Py_ssize_t t, i, j, u
    for t in range(STRIP_USED // 4):
        for i in range(height):
            for u in range(4):
                sums[i][u] = splat(coefficients[i * (d + 1) + d])
        for j in range(d):
            for u in range(4):
                for i in range(height):
                    sums[i][u] += tile[j * STRIP + 4 * t + u] * coefficients[i * (d + 1) + j]
        for i in range(height):
            for u in range(4):
                out[i * STRIP + 4 * t + u] = sums[i][u]


cdef inline void combine(
    const vec* tile, Py_ssize_t d, const double* coefficients, Py_ssize_t height, vec* out
) noexcept nogil:
    """`height` linear functions of d strips. Each has d coefficients and then its constant."""
    cdef Py_ssize_t i = 0
    while height - i == 3 or height - i > 4:
        combine_some(tile, d, coefficients + i * (d + 1), 3, out + i * STRIP)
        i += 3
    while height - i >= 2:
        combine_some(tile, d, coefficients + i * (d + 1), 2, out + i * STRIP)
        i += 2
    if i < height:
        combine_some(tile, d, coefficients + i * (d + 1), 1, out + i * STRIP)
