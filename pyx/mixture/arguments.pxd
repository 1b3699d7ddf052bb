# What a pass over a block of rows is given, in whichever type it computes.

from libc.stdint cimport int32_t, int64_t


cdef struct Responsibilities:
    # Either of the first two stands in for the E-step, for the rows from `start` on.
    const int32_t* labels
    const double* shares
    Py_ssize_t start
    double* kept  # unless NULL, each component's shares go here, and its scatter matrix is left out


cdef struct Output:
    # One of the three is not NULL.
    int64_t* labels
    float* floats
    double* doubles
    bint by_component  # responsibilities, rather than log densities
    double floor


cdef struct Seeds:
    # Candidates for the next centre of k-means++.
    const double* points
    Py_ssize_t count
    const double* nearest  # each row's weight times its squared distance to the nearest centre
    double* with_each  # unless NULL, what that would become with each candidate
    Py_ssize_t stride


cdef struct Centres:
    # Those of Lloyd's algorithm, measured from `origin`, and their squared lengths.
    const double* origin
    const double* points
    const double* norms
    Py_ssize_t k
    bint changes  # the sums of rows are wanted only as changes since the labels were last set
