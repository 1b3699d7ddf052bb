"""The loss of a logistic or Poisson regression with its derivatives, and classes from logits.

For the loss, pass `labels` for classes, or else `counts`, whose second column, if any, is the
offset. Each row of `coef` ends with an intercept, and X is measured from `origin`.
"""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t

from bootmix._core.kernels.matrix cimport MatrixView
from core.elementary cimport exp_nonpositive
from core.vector cimport LINE, VEC, ceil_div, line_start, splat, vec, vmax, vmin, where_less
from linear.likelihood.passes cimport (
    HESSIAN, Model, Plan, first_packed_column, model_of, plan_pass, run_pass,
)


cdef enum:
    GROUP = 32  # rows of logits that are transposed together


cdef void mirror(double* block, Py_ssize_t p, Py_ssize_t stride) noexcept nogil:
    """Copy the upper triangle to the lower, a few columns at a time for the cache's sake."""
    cdef Py_ssize_t i, j, strip
    for strip in range((p + 7) // 8):
        for j in range(8 * strip + 1, p):
            for i in range(8 * strip, min(8 * strip + 8, j)):
                block[j * stride + i] = block[i * stride + j]


cdef void unpack(
    const double* packed, Py_ssize_t m, Py_ssize_t p, Py_ssize_t width, double* out
) noexcept nogil:
    """diag(p) - p p' is the sum over pairs of classes of p[a] p[b] (e[a] - e[b])(e[a] - e[b])'."""
    cdef Py_ssize_t i, j, a, b, first, row = 0, size = m * p
    cdef double value
    for i in range(p):
        for a in range(-1, m):  # class 0 has no coefficients
            for b in range(a + 1, m):
                first = first_packed_column(row, m * (m + 1) // 2)
                for j in range(i, p):
                    value = packed[j - first]
                    if a < 0:
                        out[(b * p + i) * size + b * p + j] = value
                    else:
                        out[(a * p + i) * size + a * p + j] += value
                        out[(b * p + i) * size + b * p + j] += value
                        out[(a * p + i) * size + b * p + j] = -value
                        out[(b * p + i) * size + a * p + j] = -value
                packed += width - first
                row += 1
    for a in range(m):
        for b in range(m):
            mirror(out + a * p * size + b * p, p, size)


def derivatives(
    MatrixView X not None, const int32_t[::1] labels, const double[:, ::1] counts,
    const double[::1] origin, const double[:, ::1] coef, bint single, thread_count,
):
    """The loss, the gradient and the Hessian. With `single`, each tile is worked in float32."""
    cdef Py_ssize_t m = coef.shape[0], p = coef.shape[1]
    cdef Model model = model_of(X.rows, labels, counts, origin, m)
    cdef Plan plan = plan_pass(&model, single, HESSIAN)
    sums, hessian = np.empty(plan.size), np.empty((m * p, m * p))
    cdef double[::1] totals = sums
    cdef double[:, ::1] out = hessian
    run_pass(&model, &plan, &coef[0, 0], thread_count, &totals[0])
    with nogil:
        unpack(&totals[plan.extra_at], m, p, plan.width, &out[0, 0])
    gradient = sums[plan.gradient_at : plan.extra_at].reshape(m, -1)[:, :p]
    return totals[0], gradient.flatten(), hessian


cdef inline Py_ssize_t load_logits(
    const floating* logits, Py_ssize_t n, Py_ssize_t k, Py_ssize_t group, vec* out
) noexcept nogil:
    """Transpose a group of rows, and return their number. Two classes have only one logit."""
    cdef Py_ssize_t c, i, count = min(n - group * GROUP, <Py_ssize_t> GROUP), given = k - (k == 2)
    cdef double* strips = <double*> out
    logits += group * GROUP * given
    if k == 2:
        for i in range(GROUP):
            strips[i] = 0
        for i in range(count):
            strips[GROUP + i] = logits[i]
    else:
        for i in range(count):
            for c in range(k):
                strips[c * GROUP + i] = logits[i * k + c]
    return count


cdef inline void group_probabilities(
    const floating* logits, Py_ssize_t n, Py_ssize_t k, Py_ssize_t group, vec* strips, floating* out
) noexcept nogil:
    cdef Py_ssize_t c, i, t, u, pitch = GROUP // VEC
    cdef Py_ssize_t count = load_logits(logits, n, k, group, strips)
    cdef vec peak[4]
    cdef vec sums[4]
    cdef vec odds[4]
    cdef vec* at
    for t in range(pitch // 4):
        at = strips + 4 * t
        for u in range(4):
            peak[u], sums[u] = at[u], splat(0)
        for c in range(1, k):
            for u in range(4):
                peak[u] = vmax(at[c * pitch + u], peak[u])
        for c in range(k):
            for u in range(4):  # a logit may be infinite
                odds[u] = vmin(splat(0), at[c * pitch + u] - vmin(splat(1e308), peak[u]))
            exp_nonpositive(odds, 4)
            for u in range(4):
                at[c * pitch + u] = odds[u]
                sums[u] += odds[u]
        for u in range(4):
            sums[u] = 1 / sums[u]
        for c in range(k):
            for u in range(4):
                at[c * pitch + u] *= sums[u]
    out += group * GROUP * k
    if k == 2:
        for i in range(count):
            out[2 * i], out[2 * i + 1] = (<double*> strips)[i], (<double*> strips)[GROUP + i]
    else:
        for i in range(count):
            for c in range(k):
                out[i * k + c] = (<double*> strips)[c * GROUP + i]


cdef inline void group_likeliest(
    const floating* logits, Py_ssize_t n, Py_ssize_t k, Py_ssize_t group, vec* strips,
    Py_ssize_t* out,
) noexcept nogil:
    cdef Py_ssize_t c, i, t, pitch = GROUP // VEC, count = load_logits(logits, n, k, group, strips)
    cdef vec peak, best
    for t in range(pitch):
        peak, best = strips[t], splat(0)
        for c in range(1, k):
            best = where_less(peak, strips[c * pitch + t], splat(c), best)
            peak = vmax(strips[c * pitch + t], peak)
        strips[t] = best
    for i in range(count):
        out[group * GROUP + i] = <Py_ssize_t> (<double*> strips)[i]


def probabilities(const floating[:, ::1] logits, floating[:, ::1] out, int n_threads):
    """Write the softmax of each row. One column is the second class's logit."""
    cdef Py_ssize_t group, n = len(out), k = out.shape[1]
    cdef double[:, ::1] scratch = np.zeros((n_threads, k * GROUP + 2 * LINE))
    for group in prange(ceil_div(n, GROUP), nogil=True, num_threads=n_threads, schedule="static"):
        group_probabilities(
            &logits[0, 0], n, k, group, <vec*> line_start(&scratch[threadid(), 0]), &out[0, 0]
        )


def likeliest(const floating[:, ::1] logits, Py_ssize_t[::1] out, int n_threads):
    """Write the number of each row's likeliest class, or of the first of those that tie."""
    cdef Py_ssize_t group, n = len(out), k = max(logits.shape[1], 2)
    cdef double[:, ::1] scratch = np.zeros((n_threads, k * GROUP + 2 * LINE))
    for group in prange(ceil_div(n, GROUP), nogil=True, num_threads=n_threads, schedule="static"):
        group_likeliest(
            &logits[0, 0], n, k, group, <vec*> line_start(&scratch[threadid(), 0]), &out[0]
        )
