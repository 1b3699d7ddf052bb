# A compiled function of a vector, as the samplers' kernels see it.

from libc.stdlib cimport free


cdef struct Workspace:
    # The scratch of one thread. It starts empty, grows as paths need, and is then closed.
    double* memory
    Py_ssize_t size


cdef struct Points:
    const double* start
    Py_ssize_t count, point_stride, item_stride  # the strides count doubles


cdef struct Function:
    # It writes each point's value, or NaN for an error. For a point that no known path settles it
    # takes the GIL and asks Python, or without `may_ask` it writes NaN.
    void (*evaluate)(
        const Function*, Workspace*, const Points*, bint may_ask, double* out
    ) noexcept nogil
    const void* root
    void* resolve
    Py_ssize_t d, width


cdef inline void close_workspace(Workspace* workspace) noexcept nogil:
    free(workspace.memory)
    workspace[0] = Workspace(NULL, 0)
