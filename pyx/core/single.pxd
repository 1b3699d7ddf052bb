# Vectors of float32. Cython takes them for floats, as it takes a `vec` for a double.

from core.vector cimport vec


cdef extern from "single.h" nogil:
    enum: FVEC  # floats in an `fvec`

    ctypedef float fvec

    fvec fsplat(float x)
    vec widened(const float* x)
    void store_narrowed(float* out, vec x)
    double ftotal(fvec x)
    void add_ftotals(double* out, fvec a, fvec b, fvec c, fvec d)
    fvec single_where_less(fvec a, fvec b, fvec x, fvec y)
    fvec single_exp(fvec x)
    fvec single_log(fvec x)
