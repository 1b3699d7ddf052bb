"""One pass for logistic or Poisson regression: the loss, its gradient and its Hessian.

Class 0 has the logit 0, and each of the m others a row of coefficients, which ends with its
intercept. Binary and Poisson regression are m = 1.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

from bootmix._core.kernels.matrix cimport MatrixView
from core.elementary cimport exp_nonpositive, log_positive
from core.products cimport add_cross_products, add_products, combine
from core.tiles cimport (
    STRIP, STRIP_USED, TILE, Rows, block_end, load_tile, row_number, subtract,
)
from core.vector cimport LINE, VEC, line_start, splat, total, vec, vmax, where_less


cdef struct Response:
    const int32_t* labels  # or NULL, for Poisson regression
    const double* counts  # each followed by its offset, if `width` is 2
    Py_ssize_t width


cdef struct Tile:
    vec* weights
    vec* labels  # or counts
    vec* curvature
    vec* x  # d strips, then one of ones
    vec* weighted  # d + 1
    vec* chances  # m + 1: logits, then probabilities. For counts, the offset and the predictor.
    vec* slopes  # m: weight (probability - indicator)


cdef inline vec if_class(vec labels, Py_ssize_t c, vec yes, vec no) noexcept nogil:
    cdef vec gap = labels - <double> c
    return where_less(gap * gap, splat(0.5), yes, no)


cdef inline double softmax(Tile tile, Py_ssize_t m) noexcept nogil:
    """Fill in the probabilities and the slopes, and return the loss."""
    cdef Py_ssize_t c, t
    cdef vec peak, own, own_logit, others, normaliser, tail, scale, loss = splat(0)
    cdef vec* at
    for t in range(STRIP_USED):
        peak = own = own_logit = others = tile.chances[t] = splat(0)
        for c in range(1, m + 1):
            peak = vmax(tile.chances[c * STRIP + t], peak)
        for c in range(m + 1):
            at = tile.chances + c * STRIP + t
            at[0] -= peak
            own_logit = if_class(tile.labels[t], c, at[0], own_logit)
            exp_nonpositive(at, 1)
            own = if_class(tile.labels[t], c, at[0], own)
            others += if_class(tile.labels[t], c, splat(0), at[0])
        # A well-fitted row has own = 1, and a loss and a slope that 1 + others would round away.
        normaliser = own + others
        tail = (others - (normaliser - own)) / normaliser
        loss += tile.weights[t] * (log_positive(normaliser) + tail - own_logit)
        scale = 1 / normaliser
        for c in range(m + 1):
            tile.chances[c * STRIP + t] *= scale
        for c in range(1, m + 1):
            tile.slopes[(c - 1) * STRIP + t] = tile.weights[t] * if_class(
                tile.labels[t], c, -others * scale, tile.chances[c * STRIP + t]
            )
    return total(loss)


cdef inline double poisson(Tile tile) noexcept nogil:
    """Fill in the slopes and the curvature, and return the loss, mean - y log(mean / y).

    That is half the deviance plus y, so it is positive and as large as its own terms.
    """
    cdef Py_ssize_t t
    cdef vec y, log_mean, mean, loss = splat(0), smallest = splat(1e-300), largest = splat(700)
    for t in range(STRIP_USED):
        y, log_mean = tile.labels[t], tile.chances[STRIP + t] + tile.chances[t]
        # The exponential holds for positive numbers too, until it overflows. NaN passes through.
        mean = log_mean = where_less(largest, log_mean, largest, log_mean)
        exp_nonpositive(&mean, 1)
        loss += tile.weights[t] * (mean - y * (log_mean - log_positive(vmax(y, smallest))))
        tile.slopes[t] = tile.weights[t] * (mean - y)
        tile.curvature[t] = tile.weights[t] * mean
    return total(loss)


cdef inline void add_curvature(Tile tile, Py_ssize_t p, double* out) noexcept nogil:
    """X' diag(curvature) X."""
    cdef Py_ssize_t j, t
    for j in range(p):
        for t in range(STRIP_USED):
            tile.weighted[j * STRIP + t] = tile.x[j * STRIP + t] * tile.curvature[t]
    add_cross_products(tile.weighted, tile.x, p, out)


cdef inline void add_hessian(Tile tile, Py_ssize_t m, Py_ssize_t p, double* out) noexcept nogil:
    """X' diag(w p[a] p[b]) X for each pair of classes a < b. Their sums make up the Hessian."""
    cdef Py_ssize_t a, b, t
    for a in range(m + 1):
        for b in range(a + 1, m + 1):
            for t in range(STRIP_USED):
                tile.curvature[t] = (
                    tile.weights[t] * tile.chances[a * STRIP + t] * tile.chances[b * STRIP + t]
                )
            add_curvature(tile, p, out)
            out += p * p


cdef inline void load_response(
    const Rows* rows, Response y, Py_ssize_t start, Py_ssize_t count, Tile tile
) noexcept nogil:
    cdef Py_ssize_t i, row
    for i in range(TILE):
        row = row_number(rows, start + min(i, count - 1))
        if y.labels:
            (<double*> tile.labels)[i] = y.labels[row]
        else:
            (<double*> tile.labels)[i] = y.counts[row * y.width]
            (<double*> tile.chances)[i] = y.counts[row * y.width + 1] if y.width > 1 else 0


cdef void sum_block(
    const Rows* rows, Response y, const double* origin, const double* coef,
    Py_ssize_t m, Py_ssize_t block, double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, count, d = rows.d, p = d + 1, start = block * rows.block
    cdef vec* strips = <vec*> line_start(scratch)
    cdef Tile tile = Tile(
        strips, strips + STRIP, strips + 2 * STRIP, strips + 3 * STRIP, strips + (3 + p) * STRIP,
        strips + (3 + 2 * p) * STRIP, strips + (4 + 2 * p + m) * STRIP,
    )
    for i in range(STRIP_USED):
        tile.x[d * STRIP + i] = splat(1)
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile.x, tile.weights)
        load_response(rows, y, start, count, tile)
        subtract(tile.x, origin, d, tile.x)
        combine(tile.x, d, coef, m, tile.chances + STRIP)
        if y.labels:
            out[0] += softmax(tile, m)
            add_hessian(tile, m, p, out + 1 + m * p)
        else:
            out[0] += poisson(tile)
            add_curvature(tile, p, out + 1 + p)
        add_products(tile.slopes, m, tile.x, p, out + 1, p)
        start += count


cdef sum_blocks(
    Rows rows, Response y, const double[::1] origin, const double[:, ::1] coef,
    Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    cdef Py_ssize_t block, m = coef.shape[0], p = rows.d + 1
    cdef Py_ssize_t size = 1 + m * p + m * (m + 1) // 2 * p * p
    cdef double[:, ::1] scratch = np.empty((n_threads, (5 + 2 * p + 2 * m) * STRIP * VEC))
    result = np.zeros((stop - start, size + LINE))
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(
            &rows, y, &origin[0], &coef[0, 0], m, block,
            &scratch[threadid(), 0], &out[block - start, 0],
        )
    return result[:, :size]


def block_derivatives(
    MatrixView X not None, const int32_t[::1] labels, const double[::1] origin,
    const double[:, ::1] coef, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """For each block, with X measured from `origin`: the loss, the gradient, and the upper
    triangle of each matrix of `add_hessian`."""
    return sum_blocks(X.rows, Response(&labels[0], NULL, 0), origin, coef, start, stop, n_threads)


def block_poisson_derivatives(
    MatrixView X not None, const double[:, ::1] counts, const double[::1] origin,
    const double[:, ::1] coef, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """The same for Poisson regression. Any second column of `counts` is the offset."""
    cdef Response y = Response(NULL, &counts[0, 0], counts.shape[1])
    return sum_blocks(X.rows, y, origin, coef, start, stop, n_threads)
