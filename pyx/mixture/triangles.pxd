# Cholesky factors and their inverses on one thread, by panels of columns once they are large.

from libc.string cimport memset

from core.factor cimport cholesky, invert_upper
from core.panels cimport HEIGHT, substitute
from core.vector cimport LINE, ceil_div, line_start, vec
from mixture.model cimport WIDE
from mixture.tile cimport PANEL, multiply_panel


cdef inline Py_ssize_t triangle_doubles(Py_ssize_t d) noexcept nogil:
    """The scratch that the functions here need."""
    return PANEL * (d + HEIGHT) + LINE


cdef inline void mirror(double* a, Py_ssize_t d, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Copy these columns of the upper triangle to the same rows of the lower one."""
    cdef Py_ssize_t top, i, j
    for top in range(0, stop, 32):
        for j in range(max(start, top), stop):
            for i in range(top, min(top + 32, j)):
                a[j * d + i] = a[i * d + j]


cdef inline bint factor_corner(
    double* a, Py_ssize_t d, Py_ssize_t start, Py_ssize_t size
) noexcept nogil:
    """Factor a square on the diagonal, given the factor's rows above it."""
    cdef double corner[PANEL * PANEL]
    cdef vec sums[3 * HEIGHT]
    cdef const double* lines[HEIGHT]
    cdef Py_ssize_t band, i, j, row
    for band in range(ceil_div(size, HEIGHT)):
        for i in range(HEIGHT):
            lines[i] = a + start + band * HEIGHT + i
        multiply_panel(lines, d, a + start, d, start, 3, NULL, sums)
        for i in range(min(size - band * HEIGHT, <Py_ssize_t> HEIGHT)):
            row = band * HEIGHT + i
            for j in range(row, size):
                corner[row * size + j] = (
                    a[(start + row) * d + start + j] - (<double*> sums)[i * PANEL + j]
                )
    if not cholesky(corner, size):
        return False
    for i in range(size):
        for j in range(i, size):
            a[(start + i) * d + start + j] = corner[i * size + j]
    return True


cdef inline bint factor(double* a, Py_ssize_t d, double* scratch) noexcept nogil:
    """Overwrite the upper triangle of A with R, where A = R'R. False if A is not positive."""
    cdef Py_ssize_t start = 0, stop = (d - 1) % PANEL + 1
    if d < WIDE:
        return cholesky(a, d)
    while start < d:  # the lower triangle gets R', whose rows the substitution reads in order
        substitute(a, d, 1, start, a + start, d, stop - start, line_start(scratch))
        if not factor_corner(a, d, start, stop - start):
            return False
        mirror(a, d, start, stop)
        start, stop = stop, stop + PANEL
    return True


cdef inline void invert(const double* r, Py_ssize_t d, double* out, double* scratch) noexcept nogil:
    """Write the inverse of the upper triangle of `r`, with zeros below the diagonal."""
    cdef Py_ssize_t i, last, start = 0, stop = (d - 1) % PANEL + 1
    if d < WIDE:
        invert_upper(r, d, out)
        return
    memset(out, 0, d * d * sizeof(double))
    for i in range(d):
        out[i * d + i] = 1
    while start < d:  # read backward, an upper triangle is a lower one
        last = stop - 1
        substitute(
            r + last * d + last, -d, -1, stop, out + last * d + start, -d, stop - start,
            line_start(scratch),
        )
        start, stop = stop, stop + PANEL
