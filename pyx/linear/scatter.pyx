"""One pass over X and Y for least squares: their cross-products, or else a Householder QR."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport copysign, sqrt

from bootmix._core.kernels.matrix cimport MatrixView
from core.products cimport add_cross_products, add_products, dot
from core.tiles cimport (
    STRIP, STRIP_USED, TILE, Rows, block_end, load_tile, strip_total, subtract, weigh,
)
from core.vector cimport LINE, VEC, line_start, splat, total, vec


cdef void multiply_block(
    const Rows* x, const Rows* y, const double* origin, Py_ssize_t block,
    double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t j, count, d = x.d, p = x.d + y.d, start = block * x.block
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* tile = weights + STRIP
    cdef vec* weighted
    cdef double* xx = out + 1 + p
    cdef double* yx = xx + d * d
    cdef double* yy = yx + y.d * d
    while start < block_end(x, block):
        load_tile(y, start, tile + d * STRIP, weights)
        count = load_tile(x, start, tile, weights)
        out[0] += strip_total(weights)
        # With unit weights both factors are one tile, which halves the traffic to the cache.
        weighted = tile + p * STRIP if x.weights or count < TILE else tile
        weigh(tile, origin, weights, p, tile, weighted, out + 1)
        add_cross_products(weighted, tile, d, xx)
        add_products(weighted + d * STRIP, y.d, tile, d, yx, d)
        for j in range(d, p):
            yy[j - d] += dot(weighted + j * STRIP, tile + j * STRIP)
        start += count


def block_products(
    MatrixView X not None, MatrixView Y not None,
    const double[::1] origin, Py_ssize_t start, Py_ssize_t stop, int n_threads
):
    """For each block, measured from `origin` and weighted by X's weights: the total weight, the
    sums of [X Y], the upper triangle of X'X, Y'X, and the diagonal of Y'Y."""
    cdef Rows x = X.rows, y = Y.rows
    cdef Py_ssize_t block, p = x.d + y.d, size = 1 + p + p * x.d + y.d
    cdef double[:, ::1] scratch = np.empty((n_threads, (2 * p + 2) * STRIP * VEC))
    result = np.zeros((stop - start, size + LINE))
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        multiply_block(&x, &y, &origin[0], block, &scratch[threadid(), 0], &out[block - start, 0])
    return result[:, :size]


cdef inline void reflect_columns(
    const vec* v, double head, double scale, vec* columns, double* row, int width
) noexcept nogil:
    """Apply I - scale (head, v)(head, v)' to columns made of one entry of `row` and a strip."""
    cdef vec sums[4][2]
    cdef vec steps[4]
    cdef double step
    cdef Py_ssize_t j, t, u
    for j in range(width):
        sums[j][0] = sums[j][1] = splat(0)
    for t in range(STRIP_USED // 2):
        for j in range(width):
            for u in range(2):
                sums[j][u] += v[2 * t + u] * columns[j * STRIP + 2 * t + u]
    for j in range(width):
        step = (head * row[j] + total(sums[j][0] + sums[j][1])) * scale
        row[j] -= step * head
        steps[j] = splat(step)
    for t in range(STRIP_USED):
        for j in range(width):
            columns[j * STRIP + t] -= steps[j] * v[t]


cdef void absorb_tile(vec* tile, Py_ssize_t d, Py_ssize_t p, double* r) noexcept nogil:
    """Fold a tile of p columns into the d x p trapezoid `r`, by zeroing its first d columns."""
    cdef Py_ssize_t i, j
    cdef double squares, norm, head, scale
    cdef double* row
    for i in range(d):
        row = r + i * p
        squares = dot(tile + i * STRIP, tile + i * STRIP)
        if squares < 1e-300:
            continue
        norm = copysign(sqrt(row[i] * row[i] + squares), row[i])
        head = row[i] + norm
        scale = 1 / (norm * head)
        row[i] = -norm
        j = i + 1
        while j + 4 <= p:
            reflect_columns(tile + i * STRIP, head, scale, tile + j * STRIP, row + j, 4)
            j += 4
        while j < p:
            reflect_columns(tile + i * STRIP, head, scale, tile + j * STRIP, row + j, 1)
            j += 1


cdef void factor_block(
    const Rows* x, const Rows* y, const double* origin, bint intercept, Py_ssize_t block,
    double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j, count, d = intercept + x.d, p = d + y.d, start = block * x.block
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* data = weights + STRIP
    cdef vec* tile = weights if intercept else data  # the roots of the weights are its column
    while start < block_end(x, block):
        load_tile(y, start, data + x.d * STRIP, weights)
        count = load_tile(x, start, data, weights)
        subtract(data, origin, x.d + y.d, data)
        if x.weights or count < TILE:
            for i in range(TILE):
                (<double*> weights)[i] = sqrt((<double*> weights)[i])
            for j in range(x.d + y.d):
                for i in range(STRIP_USED):
                    data[j * STRIP + i] *= weights[i]
        absorb_tile(tile, d, p, out)
        for j in range(d, p):
            out[d * p + j] += dot(tile + j * STRIP, tile + j * STRIP)
        start += count


def block_factors(
    MatrixView X not None, MatrixView Y not None,
    const double[::1] origin, bint intercept, Py_ssize_t start, Py_ssize_t stop,
    int n_threads,
):
    """For each block, [R Q'Y] from the QR of X, with a first column of ones if `intercept`.

    A further row holds, under Y, the sums of squares that Q'Y leaves out.
    """
    cdef Rows x = X.rows, y = Y.rows
    cdef Py_ssize_t block, d = intercept + x.d, p = d + y.d
    cdef double[:, ::1] scratch = np.empty((n_threads, (p + 2) * STRIP * VEC))
    result = np.zeros((stop - start, d + 1, p))
    cdef double[:, :, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        factor_block(
            &x, &y, &origin[0], intercept, block, &scratch[threadid(), 0], &out[block - start, 0, 0]
        )
    return result
