# Matrix products and triangular solves on one thread, for use inside kernels. See panels.h.

from core.single cimport fvec
from core.vector cimport vec


cdef extern from "panels.h" nogil:
    enum: DEPTH, HEIGHT

    ctypedef struct Part:
        const char* data
        bint single
        Py_ssize_t lines, line_stride, step
        const double* line_centre
        const double* step_centre

    ctypedef struct Operand:
        Part parts[3]
        int n_parts
        const double* weights

    ctypedef struct Product:
        Operand left, right
        bint single, upper, fresh
        double sign
        char* out
        bint out_single
        Py_ssize_t out_stride

    ctypedef struct Span:
        Py_ssize_t start, stop

    vec first_doubles(const double* x, Py_ssize_t count)
    fvec first_floats(const float* x, Py_ssize_t count)
    vec half_of(fvec x, int half)
    Py_ssize_t product_scratch(Py_ssize_t height, Py_ssize_t width, Py_ssize_t depth)
    void multiply(const Product* product, Span rows, Span columns, Span steps, double* scratch)
    void substitute(
        const double* lower, Py_ssize_t down, Py_ssize_t across, Py_ssize_t size,
        double* b, Py_ssize_t b_stride, Py_ssize_t width, double* panel,
    )
