# What the samplers share: which steps to run and keep, and calls of a compiled density.
#
# Step s of chain c draws from the stream (seed, c, s), so a chain's state holds no stream.

from libc.math cimport INFINITY, NAN, fabs

from core.enums cimport RECORDED, RETURNING
from core.streams cimport Seed, Stream, open_stream
from graph.function cimport Function, Points, Workspace

# A field of the chains' state that has a vector for each chain. Each vector is contiguous, which
# Cython 3.1.0 cannot declare when its memoryview code is shared.
ctypedef double[:, :] ByChain


cdef struct Schedule:
    Seed seed
    Py_ssize_t start, stop, n_warmup, thin
    Py_ssize_t first_chain, first_draw  # of those that the caller holds


cdef inline void open_step(
    Stream* stream, Schedule schedule, Py_ssize_t chain, Py_ssize_t step
) noexcept nogil:
    open_stream(stream, schedule.seed, schedule.first_chain + chain, step)


cdef inline Py_ssize_t kept_as(Schedule schedule, Py_ssize_t step) noexcept nogil:
    """The draw that this step becomes, or -1."""
    cdef Py_ssize_t since = step - schedule.n_warmup + 1
    if since <= 0 or schedule.thin == 1:
        return max(since - 1 - schedule.first_draw, -1)
    return since // schedule.thin - 1 - schedule.first_draw if since % schedule.thin == 0 else -1


cdef struct Compiled:
    # As bootmix.mcmc._driver.target.Compiled. A zero address means that Python must be called.
    size_t address
    size_t data
    int kind  # a DensityKind


ctypedef double (*Returning)(int d, double* x, void* data) noexcept nogil
ctypedef void (*Writing)(double* x, Py_ssize_t d, double* out, void* data) noexcept nogil


cdef inline void evaluate_rows(
    Compiled density, Workspace* workspace, const double* points, Py_ssize_t count, Py_ssize_t d,
    double* argument, double* out,
) noexcept nogil:
    """An exception leaves NaN. A density that may write to its point gets a copy, in `argument`."""
    cdef const Function* recorded = <const Function*> density.address
    cdef Points rows = Points(points, count, d, 1)
    cdef Py_ssize_t i, j
    if density.kind == RECORDED:
        recorded.evaluate(recorded, workspace, &rows, True, out)
        return
    for i in range(count):
        for j in range(d):
            argument[j] = points[i * d + j]
        if density.kind == RETURNING:
            out[i] = (<Returning> density.address)(d, argument, <void*> density.data)
        else:
            out[i] = NAN
            (<Writing> density.address)(argument, d, out + i, <void*> density.data)


cdef inline double evaluate(
    Compiled density, Workspace* workspace, const double* x, Py_ssize_t d, double* argument
) noexcept nogil:
    cdef double value
    evaluate_rows(density, workspace, x, 1, d, argument, &value)
    return value


cdef inline bint is_faulty(double log_density) noexcept nogil:
    return not log_density < INFINITY


cdef inline bint all_finite(const double* x, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        if not fabs(x[j]) < INFINITY:
            return False
    return True


cdef inline double as_number(value) except? -1:
    if not isinstance(value, float):
        if isinstance(value, (list, tuple)) and len(value) == 1:
            value = value[0]
        if getattr(value, "size", 0) == 1:
            value = value.item()
    try:
        return value
    except TypeError:
        raise TypeError(f"A log density must be one number, not {value!r:.80}.") from None
