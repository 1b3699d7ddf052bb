"""Work on stacks of triangular factors, which is most of a call on few rows of many columns."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.string cimport memset

from core.panels cimport HEIGHT
from core.vector cimport VEC, ceil_div, line_start, vec
from mixture.tile cimport PANEL, multiply_panel
from mixture.triangles cimport triangle_doubles


cdef void precision_columns(
    const double* factor, Py_ssize_t d, Py_ssize_t first, double* panel, floating* out
) noexcept nogil:
    """A panel of columns of U U' down to the diagonal, and their mirror image."""
    cdef vec sums[3 * HEIGHT]
    cdef const double* lines[HEIGHT]
    cdef Py_ssize_t i, j, height, top = 0, width = min(d - first, <Py_ssize_t> PANEL)
    memset(panel, 0, (d - first) * PANEL * sizeof(double))
    for i in range(d - first):
        for j in range(width):
            panel[i * PANEL + j] = factor[(first + j) * d + first + i]
    while top < first + width:
        height = min(d - top, <Py_ssize_t> HEIGHT)
        for i in range(HEIGHT):
            lines[i] = factor + (top + min(i, height - 1)) * d + first
        multiply_panel(lines, 1, panel, PANEL, d - first, ceil_div(width, VEC), NULL, sums)
        for i in range(height):
            for j in range(width):
                out[(top + i) * d + first + j] = (<double*> sums)[i * PANEL + j]
        for j in range(width):
            for i in range(height):
                out[(first + j) * d + top + i] = (<double*> sums)[i * PANEL + j]
        top += HEIGHT


def precisions(
    const double[:, :, ::1] factors, floating[:, :, ::1] out, Py_ssize_t start, Py_ssize_t stop,
    int n_threads,
):
    """Write U U' for these upper-triangular factors."""
    cdef Py_ssize_t task, c, d = factors.shape[1], n_panels = ceil_div(d, PANEL)
    cdef Py_ssize_t chunk = max(1, min(n_panels, (stop - start) * n_panels // (8 * n_threads)))
    cdef double[:, ::1] scratch = np.empty((n_threads, triangle_doubles(d)))
    for task in prange(
        start * n_panels, stop * n_panels, nogil=True, num_threads=n_threads, schedule="dynamic",
        chunksize=chunk,
    ):
        c = task // n_panels
        precision_columns(
            &factors[c, 0, 0], d, task % n_panels * PANEL, line_start(&scratch[threadid(), 0]),
            &out[c, 0, 0],
        )


cdef inline Py_ssize_t count_nonzero(const floating* values, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j
    cdef int count = 0
    for j in range(size):
        count += values[j] != 0
    return count


def are_upper(const floating[:, :, ::1] factors, int n_threads):
    """Whether all the entries below their diagonals are zero."""
    cdef Py_ssize_t row, count = 0, d = factors.shape[1]
    for row in prange(factors.shape[0] * d, nogil=True, num_threads=n_threads, schedule="static"):
        count += count_nonzero(&factors[row // d, row % d, 0], row % d)
    return count == 0
