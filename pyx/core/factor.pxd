# Small factorisations, for use inside kernels, where LAPACK would oversubscribe the threads.

from libc.math cimport INFINITY, sqrt


cdef inline bint cholesky(double* a, Py_ssize_t d) noexcept nogil:
    """Overwrite the upper triangle of A with R, where A = R'R. False if A is not positive."""
    cdef Py_ssize_t i, j, k
    cdef double factor
    for i in range(d):
        for k in range(i):
            factor = a[k * d + i]
            for j in range(i, d):
                a[i * d + j] -= factor * a[k * d + j]
        if not 0 < a[i * d + i] < INFINITY:
            return False
        factor = 1 / sqrt(a[i * d + i])
        for j in range(i, d):
            a[i * d + j] *= factor
    return True


cdef inline void invert_upper(const double* r, Py_ssize_t d, double* out) noexcept nogil:
    """Write the inverse of the upper triangle of `r`, with zeros below the diagonal."""
    cdef Py_ssize_t i, j, k
    cdef double factor
    for i in range(d - 1, -1, -1):
        for j in range(d):
            out[i * d + j] = i == j
        for k in range(i + 1, d):
            factor = r[i * d + k]
            for j in range(k, d):
                out[i * d + j] -= factor * out[k * d + j]
        factor = 1 / r[i * d + i]
        for j in range(i, d):
            out[i * d + j] *= factor
