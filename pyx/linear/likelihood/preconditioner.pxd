# Apply an approximate inverse of the Hessian of a logistic or Poisson loss under a ridge penalty.
#
# The Hessian of a class is taken to be its total variance times the covariance of the columns, plus
# the penalty. Once the columns are scaled, that covariance is known along a few orthonormal axes,
# and taken to be diagonal across the rest.

from core.vector cimport VEC, splat, total, vec


cdef struct Preconditioner:
    Py_ssize_t d, rank
    bint intercept
    const double* mean  # of each column, from the origin
    const double* scales
    const double* strengths  # of the penalty on each column, before it is scaled
    const double* rest  # each scaled column's variance, apart from the axes
    const double* axes  # as (axis, column)
    const double* axis_variances
    const double* axis_strengths
    double* scratch  # for rank + d + 1 numbers


cdef inline double dot(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, u, whole = size // (4 * VEC)
    cdef double tail = 0
    for u in range(4):
        sums[u] = splat(0)
    for i in range(whole):
        for u in range(4):
            sums[u] += (<const vec*> a)[4 * i + u] * (<const vec*> b)[4 * i + u]
    for i in range(4 * whole, size // VEC):
        sums[0] += (<const vec*> a)[i] * (<const vec*> b)[i]
    for i in range(size - size % VEC, size):
        tail += a[i] * b[i]
    return total((sums[0] + sums[1]) + (sums[2] + sums[3])) + tail


cdef inline void add_multiple(
    double* out, double factor, const double* x, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size // VEC):
        (<vec*> out)[i] += (<const vec*> x)[i] * factor
    for i in range(size - size % VEC, size):
        out[i] += x[i] * factor


cdef inline void solve_class(const Preconditioner* by, double variance, double* x) noexcept nogil:
    cdef Py_ssize_t i, j, d = by.d
    cdef double* along = by.scratch
    cdef double level = x[d]
    for j in range(d):
        x[j] = (x[j] - by.mean[j] * level) * by.scales[j]
    for i in range(by.rank):
        along[i] = dot(by.axes + i * d, x, d)
    if by.rank < d:
        for i in range(by.rank):
            add_multiple(x, -along[i], by.axes + i * d, d)
        for j in range(d):
            x[j] /= variance * by.rest[j] + by.strengths[j] * by.scales[j] * by.scales[j]
    for i in range(by.rank):
        along[i] /= variance * by.axis_variances[i] + by.axis_strengths[i]
        if by.rank < d:
            along[i] -= dot(by.axes + i * d, x, d)
    if by.rank == d:
        for j in range(d):
            x[j] = 0
    for i in range(by.rank):
        add_multiple(x, along[i], by.axes + i * d, d)
    for j in range(d):
        x[j] *= by.scales[j]
    x[d] = level / variance - dot(by.mean, x, d) if by.intercept else 0


cdef inline void precondition(
    const Preconditioner* by, const double* variances, Py_ssize_t m, double* x
) noexcept nogil:
    """Replace a gradient by a step. Both have a row for each class after the first."""
    cdef Py_ssize_t c, j, p = by.d + 1
    cdef double* first = by.scratch + by.rank
    if m == 1:
        solve_class(by, variances[0], x)
        return
    # The classes' gradients add up to zero, and each logit is taken against the first class's.
    for j in range(p):
        first[j] = 0
    for c in range(m):
        add_multiple(first, -1, x + c * p, p)
    solve_class(by, variances[0] * (m + 1) / m, first)
    for c in range(m):
        solve_class(by, variances[c + 1] * (m + 1) / m, x + c * p)
        add_multiple(x + c * p, -1, first, p)
