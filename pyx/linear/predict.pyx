"""X coef' + intercept in one pass over X. A cell that is not finite shows in its row's results."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid

from bootmix._core.kernels.matrix cimport MatrixView
from core.panels cimport (
    Part, Product, Span, first_doubles, first_floats, half_of, multiply, product_scratch,
)
from core.single cimport FVEC, fvec, widened
from core.vector cimport VEC, add_totals, ceil_div, prefetch, vec

cdef enum:
    FEW_OUTPUTS = 4  # up to this many are computed one by one, while the rows are in the cache
    CACHED_BYTES = 131072
    RUN = 2048  # the most rows at a time

ctypedef fused stored:  # the type of X, where `floating` is that of the arithmetic
    float
    double


cdef inline void add_four_rows(
    const stored** rows, const floating* coef, Py_ssize_t d, Py_ssize_t ahead, double* sums
) noexcept nogil:
    cdef vec wide[4]
    cdef fvec narrow[4]
    cdef Py_ssize_t i, j, lanes = FVEC if floating is float else VEC, last = (d - 1) // lanes
    cdef Py_ssize_t at = last * lanes, rest = d - at
    for i in range(4):
        prefetch(rows[i] + ahead + at)
        if floating is float:
            narrow[i] = first_floats(<float*> rows[i] + at, rest) * first_floats(coef + at, rest)
        elif stored is float:
            wide[i] = half_of(first_floats(rows[i] + at, rest), 0) * first_doubles(coef + at, rest)
        else:
            wide[i] = first_doubles(rows[i] + at, rest) * first_doubles(coef + at, rest)
    for j in range(last):
        for i in range(4):
            prefetch(rows[i] + ahead + j * lanes)
            if floating is float:
                narrow[i] += (<fvec*> rows[i])[j] * (<fvec*> coef)[j]
            elif stored is float:
                wide[i] += widened(rows[i] + j * lanes) * (<vec*> coef)[j]
            else:
                wide[i] += (<vec*> rows[i])[j] * (<vec*> coef)[j]
    if floating is float:
        for i in range(4):
            wide[i] = half_of(narrow[i], 0)
            if d > VEC:
                wide[i] += half_of(narrow[i], 1)
    add_totals(sums, wide[0], wide[1], wide[2], wide[3])


cdef inline void add_rows(
    const stored* x, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t d, const floating* coef,
    double* sums,
) noexcept nogil:
    """For contiguous rows. `sums` has room for a multiple of four."""
    cdef const stored* rows[4]
    cdef Py_ssize_t group, i, ahead = stride * (4 + 2048 // (d * <Py_ssize_t> sizeof(stored)))
    for group in range(ceil_div(n, 4)):
        for i in range(4):
            rows[i] = x + min(4 * group + i, n - 1) * stride
        add_four_rows(rows, coef, d, ahead, sums + 4 * group)


cdef inline void add_some_columns(
    const stored* x, Py_ssize_t stride, Py_ssize_t n, int d, const floating* coef, double* sums
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef floating part
    for i in range(n):
        part = x[i] * coef[0]
        for j in range(1, d):
            part += x[j * stride + i] * coef[j]
        sums[i] += part


cdef inline void add_columns(
    const stored* x, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t d, const floating* coef,
    double* sums,
) noexcept nogil:
    """For contiguous columns."""
    cdef Py_ssize_t j
    for j in range(d // 8):
        add_some_columns(x + 8 * j * stride, stride, n, 8, coef + 8 * j, sums)
    if d & 4:
        add_some_columns(x + (d & ~7) * stride, stride, n, 4, coef + (d & ~7), sums)
    for j in range(d & ~3, d):
        add_some_columns(x + j * stride, stride, n, 1, coef + j, sums)


cdef inline void few_outputs(
    const Product* product, const stored* data, Py_ssize_t d, Span rows, const floating* intercept,
    floating* out,
) noexcept nogil:
    cdef const Part* x = &product.left.parts[0]
    cdef Py_ssize_t size = sizeof(stored), k = product.out_stride, start = rows.start, n, i, c
    cdef bint by_column = x.line_stride == size
    cdef Py_ssize_t run = RUN if k == 1 else min(max(CACHED_BYTES // (d * size), 128), RUN)
    cdef const stored* first
    cdef const floating* coef = <const floating*> product.right.parts[0].data
    cdef double[RUN + 4] sums
    while start < rows.stop:
        n, first = min(run, rows.stop - start), data + start * (x.line_stride // size)
        for c in range(k):
            for i in range(n + 4):
                sums[i] = intercept[c]
            if by_column:
                add_columns(first, x.step // size, n, d, coef + c * d, sums)
            else:
                add_rows(first, x.line_stride // size, n, d, coef + c * d, sums)
            for i in range(n):
                out[(start + i) * k + c] = <floating> sums[i]
        start += n


cdef bint predict_block(
    const Product* product, Py_ssize_t d, Span rows, const floating* intercept, floating limit,
    double* scratch,
) noexcept nogil:
    cdef floating* out = <floating*> product.out
    cdef Py_ssize_t i, c, k = product.out_stride
    cdef int inside = 1
    if scratch:
        multiply(product, rows, Span(0, k), Span(0, d), scratch)
        for i in range(rows.start, rows.stop):
            for c in range(k):
                out[i * k + c] += intercept[c]
    elif floating is float or product.left.parts[0].single:
        few_outputs(product, <const float*> product.left.parts[0].data, d, rows, intercept, out)
    else:
        few_outputs(product, <const double*> product.left.parts[0].data, d, rows, intercept, out)
    for i in range(rows.start * k, rows.stop * k):
        inside &= (out[i] < limit) & (out[i] > -limit)
    return inside


cdef Py_ssize_t predict_all(
    Product* product, Py_ssize_t d, const floating* intercept, floating limit, int n_threads
) except -1:
    cdef Part x = product.left.parts[0]
    cdef Py_ssize_t size = 4 if x.single else 8, k = product.out_stride, block, outside = 0
    cdef bint contiguous = size in (x.step, x.line_stride)
    cdef bint few = k <= FEW_OUTPUTS and contiguous and x.single >= product.single
    # Long runs of a column are read faster, but a few dozen blocks are shared more evenly.
    cdef Py_ssize_t least = 256 if x.line_stride == size or not few else 32
    cdef Py_ssize_t length = 32 * (min(max(x.lines // 16, least), RUN if few else 384) // 32)
    cdef Py_ssize_t room = 0 if few else product_scratch(length, k, d)
    cdef Py_ssize_t n_blocks = ceil_div(x.lines, length)
    cdef double[::1] memory
    cdef double* scratch = NULL
    n_threads = min(n_threads, n_blocks)
    if not few:
        memory = np.empty(n_threads * room)
        scratch = &memory[0]
    for block in prange(n_blocks, nogil=True, num_threads=n_threads, schedule="guided"):
        outside += not predict_block(
            product, d, Span(block * length, min((block + 1) * length, x.lines)), intercept, limit,
            scratch + threadid() * room if scratch else NULL,
        )
    return outside


def linear_predictor(
    MatrixView X not None, const floating[:, ::1] coef, const floating[::1] intercept,
    floating[:, ::1] out, floating limit, int n_threads,
):
    """Write X coef' + intercept to `out`, and say whether all of it is within +-`limit`."""
    cdef Product product
    cdef Py_ssize_t n = X.rows.n, d = X.rows.d, k = coef.shape[0], size = sizeof(floating)
    if (coef.shape[1], intercept.shape[0], out.shape[0], out.shape[1]) != (d, k, n, k):
        raise ValueError("The shapes of X, `coef`, `intercept` and `out` do not match.")
    product.left.parts[0] = Part(
        X.rows.data, X.rows.single, n, X.rows.row_stride, X.rows.column_stride, NULL, NULL
    )
    product.right.parts[0] = Part(<char*> &coef[0, 0], size == 4, k, d * size, size, NULL, NULL)
    product.left.n_parts = product.right.n_parts = 1
    product.left.weights = product.right.weights = NULL
    product.single = product.out_single = size == 4
    product.upper, product.fresh, product.sign = False, True, 1
    product.out, product.out_stride = <char*> &out[0, 0], k
    return not predict_all(&product, d, &intercept[0], limit, n_threads)
