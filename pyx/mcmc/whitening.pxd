# What fitting a mixture and proposing from it share. Each lane holds a point.
#
# A component has a mean and a lower triangular W, which makes W (x - mean) standard.

from core.elementary cimport exp_nonpositive, log_positive
from core.vector cimport splat, vec, vmax, vmin


cdef inline vec squared_distances(
    const vec* x, Py_ssize_t stride, const double* mean, const double* whitening, Py_ssize_t d,
    vec* whitened,
) noexcept nogil:
    """Coordinate j is at x[j * stride]. It also writes W (x - mean)."""
    cdef Py_ssize_t i, j
    cdef vec one, squares = splat(0)
    for j in range(d):
        whitened[j] = x[j * stride] - mean[j]
    for i in range(d - 1, -1, -1):
        one = splat(0)
        for j in range(i + 1):
            one += whitening[i * d + j] * whitened[j]
        whitened[i] = one
        squares += one * one
    return vmin(squares, splat(1e300))


cdef inline vec to_shares(vec* logs, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """Replace the logs of some terms by their shares of the sum, and return the log of that."""
    cdef vec top = logs[0], summed = splat(0)
    cdef Py_ssize_t k
    if count == 1:
        logs[0] = splat(1)
        return top
    for k in range(1, count):
        top = vmax(logs[k * stride], top)
    for k in range(count):
        logs[k * stride] = vmax(logs[k * stride] - top, splat(-200))  # subnormals are slow
        exp_nonpositive(logs + k * stride, 1)
        summed += logs[k * stride]
    top += log_positive(summed)
    summed = 1 / summed
    for k in range(count):
        logs[k * stride] *= summed
    return top
