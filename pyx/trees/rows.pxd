# Copy rows of X, in any layout, into a tile of float32, which is how trees read them.

from cython cimport floating
from libc.math cimport INFINITY, fabsf

from trees.crown cimport PANEL, PANEL_STRIDE


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    HAS_NAN = 1
    HAS_INFINITY = 2


cdef struct Matrix:
    const char* cells
    Py_ssize_t n, d
    Py_ssize_t row_step, column_step  # in bytes
    bint is_double
    const Py_ssize_t* starts  # of each row's cells if the matrix is sparse, or else NULL
    const Py_ssize_t* columns  # of those cells
    const Py_ssize_t* chosen  # the n rows of a dense matrix that are meant, or NULL for all


cdef inline bint is_tile(const Matrix* X) noexcept nogil:
    """Whether its rows can be read where they are."""
    if X.starts or X.chosen or X.is_double:
        return False
    return X.column_step == 4 and X.row_step == 4 * X.d


cdef inline int survey(const float* x, Py_ssize_t count) noexcept nogil:
    """HAS_NAN, HAS_INFINITY, both or neither."""
    cdef int has_nan = 0, has_infinity = 0
    cdef Py_ssize_t i
    for i in range(count):
        has_nan |= x[i] != x[i]
        has_infinity |= fabsf(x[i]) == <float> INFINITY
    return HAS_NAN * has_nan + HAS_INFINITY * has_infinity


cdef inline void copy_dense(
    const Matrix* X, const floating* first, Py_ssize_t n, float* out
) noexcept nogil:
    cdef Py_ssize_t i, j, d = X.d
    cdef const char* cells
    if X.column_step == sizeof(floating):
        for i in range(n):
            cells = <const char*> first + i * X.row_step
            for j in range(d):
                out[i * d + j] = (<const floating*> cells)[j]
        return
    for j in range(d):
        cells = <const char*> first + j * X.column_step
        for i in range(0, n, 8):  # the processor does not foresee a jump to another column
            prefetch(cells + 8 * X.column_step + i * X.row_step)
        for i in range(n):
            out[i * d + j] = (<const floating*> (cells + i * X.row_step))[0]


cdef inline void spread_sparse(
    const Matrix* X, Py_ssize_t start, Py_ssize_t n, bint erase, float* tile
) noexcept nogil:
    """Add the rows' cells to a tile of zeros or, with `erase`, make it zeros again."""
    cdef Py_ssize_t i, k
    cdef float* cell
    for i in range(n):
        for k in range(X.starts[start + i], X.starts[start + i + 1]):
            if 0 <= X.columns[k] < X.d:
                cell = tile + i * X.d + X.columns[k]
                cell[0] = 0 if erase else cell[0] + (<const float*> X.cells)[k]


cdef inline int load_rows(
    const Matrix* X, Py_ssize_t start, Py_ssize_t n, float* tile
) noexcept nogil:
    """Fill the tile with n rows, and return their `survey`."""
    cdef Py_ssize_t count, i = 0, at_once = 1 if X.d > 256 and X.column_step <= 8 else 32
    cdef Py_ssize_t j
    cdef const char* first
    cdef const char* ahead
    cdef int found = 0
    if X.starts:
        spread_sparse(X, start, n, False, tile)
        count = X.starts[start + n] - X.starts[start]
        return survey(<const float*> X.cells + X.starts[start], count)
    while i < n:  # in pieces that are still in cache for the survey
        first, count = X.cells + (start + i) * X.row_step, min(at_once, n - i)
        if X.chosen:
            first, count = X.cells + X.chosen[start + i] * X.row_step, 1
            ahead = X.cells + X.chosen[start + min(i + 4, n - 1)] * X.row_step
            for j in range(0, min(X.d, <Py_ssize_t> 128), 8):
                prefetch(ahead + j * X.column_step)
        if X.is_double:
            copy_dense(X, <const double*> first, count, tile + i * X.d)
        else:
            copy_dense(X, <const float*> first, count, tile + i * X.d)
        found |= survey(tile + i * X.d, count * X.d)
        i += count
    return found


cdef inline int load_panels(
    const Matrix* X, Py_ssize_t start, Py_ssize_t n, float* scratch, float* panels
) noexcept nogil:
    """As `load_rows` for a dense matrix, but into (panel, column, row)."""
    cdef Py_ssize_t i, j, count, d = X.d, done = 0
    cdef float* out
    cdef int found = 0
    while done < n:  # a cache line of each column at a time
        count, out = min(16, n - done), panels + done // PANEL * PANEL_STRIDE * d + done % PANEL
        found |= load_rows(X, start + done, count, scratch)
        for j in range(d):
            for i in range(count):
                out[j * PANEL_STRIDE + i] = scratch[i * d + j]
        done += count
    return found
