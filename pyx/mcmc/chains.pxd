# What the samplers share: which steps to run and keep, and calls of a compiled density.
#
# Step s of chain c draws from the stream (seed, c, s), so a chain's state holds no stream.

from libc.math cimport INFINITY, NAN, fabs

from core.streams cimport Seed, Stream, open_stream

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
    bint by_pointer


ctypedef double (*Returning)(int d, double* x, void* data) noexcept nogil
ctypedef void (*Writing)(double* x, Py_ssize_t d, double* out, void* data) noexcept nogil


cdef inline double evaluate(Compiled density, double* x, Py_ssize_t d) noexcept nogil:
    cdef double value = NAN  # which is what an exception leaves
    if not density.by_pointer:
        return (<Returning> density.address)(d, x, <void*> density.data)
    (<Writing> density.address)(x, d, &value, <void*> density.data)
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
