"""The loss of a logistic or Poisson regression, with its gradient and its Hessian.

Pass `labels` for classes, or else `counts`, whose second column, if any, is the offset. Each row of
`coef` ends with an intercept, and X is measured from `origin`.
"""

import numpy as np

from libc.stdint cimport int32_t

from bootmix._core.kernels.matrix cimport MatrixView
from linear.likelihood.passes cimport (
    HESSIAN, Model, Plan, first_packed_column, model_of, plan_pass, run_pass,
)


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
