# This stands here, and not in pyx/, because Cython imports a class from its declaration's path.

from libc.stdint cimport int64_t


cdef struct Rows:
    const char* data
    bint single  # float32
    Py_ssize_t n, d, row_stride, column_stride, block
    const double* weights  # or NULL for all 1
    const int64_t* subset  # or NULL for all rows


cdef class MatrixView:
    cdef Rows rows
    cdef tuple arrays  # which keeps them alive
