"""Passes over X and Y for least squares: cross-products, residuals, centring and Householder QR."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport M_PI, copysign, fmod, sqrt
from libc.stdint cimport int64_t

from bootmix._core.kernels.matrix cimport MatrixView
from core.products cimport add_cross_products, add_products, combine, dot
from core.tiles cimport (
    STRIP, STRIP_USED, TILE, Rows, block_end, cell, load_tile, strip_total, subtract, weigh,
)
from core.vector cimport LINE, VEC, ceil_div, line_start, prefetch, splat, total, vec


cdef enum:
    SAMPLE = 27  # rows that choose the origin
    BAND = 64  # columns that are centred together


def typical(MatrixView X not None, const int64_t[::1] counted, double[::1] out):
    """For each column, a median of medians of a few rows, from those `counted` unless it is None.

    It is one of the column's own values, near enough to its mean that sums about it do not cancel.
    """
    cdef Py_ssize_t n = X.rows.n if counted is None else counted.shape[0], i, j, size
    cdef Py_ssize_t[SAMPLE] rows
    cdef double[SAMPLE] values
    cdef double a, b
    if out.shape[0] != X.rows.d or not n:
        raise ValueError("`out` does not match X, or there are no rows.")
    for i in range(SAMPLE):  # at places that no period in the data can match
        rows[i] = <Py_ssize_t> ((i + fmod(sqrt((i + 2) * 1e6 * M_PI), 1)) * n / <double> SAMPLE)
        rows[i] = rows[i] if counted is None else counted[rows[i]]
    for j in range(X.rows.d):
        for i in range(SAMPLE):
            values[i] = cell(&X.rows, rows[i], j)
        for size in (9, 3, 1):
            for i in range(size):
                a, b = values[i], values[i + size]
                values[i] = max(min(a, b), min(max(a, b), values[i + 2 * size]))
        out[j] = values[0]


def add_outer(double[:, :] square, const double[:] vector, double factor, double ridge):
    """Add factor * v v' + ridge * I to the upper triangle of `square`, of contiguous rows."""
    cdef Py_ssize_t i, j, d = vector.shape[0]
    if square.shape[0] != d or square.shape[1] != d or (d > 1 and square.strides[1] != 8):
        raise ValueError("`square` does not match `vector`, or its rows are not contiguous.")
    cdef double[::1] v = np.empty(d)
    cdef double* row
    cdef double step
    with nogil:
        for i in range(d):
            v[i] = vector[i]
        for i in range(d):
            row, step = &square[i, 0], factor * v[i]
            for j in range(i, d if factor else 0):
                row[j] += step * v[j]
            row[i] += ridge


cdef void centre_band(
    const Rows* x, Py_ssize_t first, const double* origin, double share, double* gaps,
    floating* out, double* offset, double* squares,
) noexcept nogil:
    cdef Py_ssize_t i, j, width = min(x.d - first, <Py_ssize_t> BAND)
    cdef Py_ssize_t size = 4 if x.single else 8
    cdef double[BAND] sums, sizes
    cdef double weight
    cdef const char* row
    cdef double* gap
    for j in range(width):
        sums[j] = sizes[j] = 0
    for i in range(x.n):
        row, gap = x.data + i * x.row_stride + first * x.column_stride, gaps + i * BAND
        if x.column_stride != size:
            for j in range(width):
                gap[j] = cell(x, i, first + j)
        elif x.single:
            for j in range(width):
                gap[j] = (<const float*> row)[j]
        else:
            for j in range(width):
                gap[j] = (<const double*> row)[j]
        for j in range(size if x.column_stride == size else 0):
            prefetch(row + 8 * x.row_stride + 64 * j)
        weight = x.weights[i] if x.weights else 1
        for j in range(width):
            gap[j] -= origin[first + j]
            sums[j] += weight * gap[j]
            sizes[j] += weight * gap[j] * gap[j]
    for j in range(width):
        sums[j] *= share
        offset[first + j], squares[first + j] = sums[j], sizes[j]
    for i in range(x.n):
        weight = sqrt(x.weights[i]) if x.weights else 1
        for j in range(width):
            out[i * x.d + first + j] = <floating> ((gaps[i * BAND + j] - sums[j]) * weight)


cdef void centre_columns(
    const Rows* x, Py_ssize_t first, const double* origin, double share, double* gaps,
    floating* out, double* offset, double* squares,
) noexcept nogil:
    """As `centre_band`, where the columns of X and of `out` are contiguous."""
    cdef Py_ssize_t i, j, n = x.n, padded = ceil_div(n, VEC) * VEC
    cdef double* weights = gaps + padded
    cdef double* roots = weights + padded
    cdef const char* column
    cdef double middle
    cdef vec sums, sizes, term
    for i in range(padded):
        weights[i] = 0 if i >= n else x.weights[i] if x.weights else 1
        gaps[i], roots[i] = 0, sqrt(weights[i])
    for j in range(first, min(first + BAND, x.d)):
        column, middle = x.data + j * x.column_stride, origin[j]
        for i in range(n):
            gaps[i] = ((<const float*> column)[i] if x.single else (<double*> column)[i]) - middle
        sums = sizes = splat(0)
        for i in range(padded // VEC):
            term = (<vec*> weights)[i] * (<vec*> gaps)[i]
            sums += term
            sizes += term * (<vec*> gaps)[i]
        middle = share * total(sums)
        offset[j], squares[j] = middle, total(sizes)
        for i in range(n):
            out[j * n + i] = <floating> ((gaps[i] - middle) * roots[i])


def centre_rows(
    MatrixView X not None, const double[::1] origin, double share, floating[:, :] out,
    double[::1] offset, double[::1] squares, int n_threads,
):
    """Write sqrt(w) (X - origin - offset) to `out`, with `offset` = `share` * w'(X - origin).

    `squares` gets the weighted sums of squares about the origin. `out` is in C order, or else in
    Fortran order like X.
    """
    cdef Rows x = X.rows
    cdef Py_ssize_t first, d = x.d
    cdef double* scratch
    if (out.shape[0], out.shape[1], offset.shape[0], squares.shape[0]) != (x.n, d, d, d):
        raise ValueError("The results do not match X.")
    cdef bint by_column = not np.asarray(out).flags.c_contiguous
    if by_column and not (np.isfortran(np.asarray(out)) and x.row_stride == (4 if x.single else 8)):
        raise ValueError("`out` must be in C order, or in Fortran order like X.")
    cdef double[:, ::1] gaps = np.empty((n_threads, (x.n + VEC) * (3 if by_column else BAND)))
    for first in prange(0, d, BAND, nogil=True, num_threads=n_threads, schedule="guided"):
        scratch = &gaps[threadid(), 0]
        if by_column:
            centre_columns(
                &x, first, &origin[0], share, scratch, &out[0, 0], &offset[0], &squares[0]
            )
        else:
            centre_band(&x, first, &origin[0], share, scratch, &out[0, 0], &offset[0], &squares[0])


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


cdef void residual_block(
    const Rows* x, const Rows* y, const double* origin, const double* coefficients,
    Py_ssize_t block, double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j, d = x.d, t = y.d, start = block * x.block
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* tile = weights + STRIP
    cdef vec* residuals = tile + d * STRIP
    cdef vec* weighted = residuals + t * STRIP
    while start < block_end(x, block):
        load_tile(y, start, residuals, weights)
        start += load_tile(x, start, tile, weights)
        subtract(tile, origin, d + t, tile)
        combine(tile, d, coefficients, t, weighted)
        for j in range(t):
            for i in range(j * STRIP, j * STRIP + STRIP_USED):
                residuals[i] -= weighted[i]
                weighted[i] = residuals[i] * weights[i - j * STRIP]
            out[j] += strip_total(weighted + j * STRIP)
            out[t + j] += dot(weighted + j * STRIP, residuals + j * STRIP)
        add_products(weighted, t, tile, d, out + 2 * t, d)


def block_residuals(
    MatrixView X not None, MatrixView Y not None, const double[::1] origin,
    const double[:, ::1] coefficients, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """For each block, the weighted sums of the residuals E, of their squares, and of E'X.

    X and Y are measured from `origin`. Each target has a row of coefficients, then its constant.
    """
    cdef Rows x = X.rows, y = Y.rows
    cdef Py_ssize_t block, size = y.d * (x.d + 2)
    cdef double[:, ::1] scratch = np.empty((n_threads, (x.d + 2 * y.d + 2) * STRIP * VEC))
    result = np.zeros((stop - start, size + LINE))
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        residual_block(
            &x, &y, &origin[0], &coefficients[0, 0], block, &scratch[threadid(), 0],
            &out[block - start, 0],
        )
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
