# Hamiltonian dynamics on a log density: its gradient, the metric, and the leapfrog step.
#
# The momentum lives in whitened coordinates, where it is standard normal. Every vector is padded
# with zeros to a whole number of cache lines.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy

from core.vector cimport splat, total, vec
from graph.function cimport Function, Points, Workspace


cdef struct Density:
    const Function* recorded  # which gives the value and then the gradient, or NULL
    void* in_python  # for the points that it does not settle
    void* failures  # a list of what Python has raised
    bint* has_failed  # which ends the work of every thread
    Py_ssize_t between_signals  # gradients, after which Ctrl-C is looked for


cdef struct Metric:
    # A whitened step w moves the position by scales * (w + the sum of stretch * axis * axis'w).
    Py_ssize_t rank
    const vec* axes  # orthonormal
    const double* stretches


cdef struct Point:
    vec* x  # the force and then the momentum follow it in memory
    vec* force  # the whitened gradient
    vec* momentum
    double log_density, energy


cdef struct System:
    Py_ssize_t d, n_vectors, n_gradients
    Density density
    Metric metric
    vec* scales
    vec* gradient  # the double before it takes the value
    vec* spare
    Workspace workspace


cdef inline void call_python(System* system, const double* x, double floor) noexcept with gil:
    """Without a point, it only lets Python handle signals."""
    cdef double[::1] gradient
    cdef double* out
    cdef Py_ssize_t j
    try:
        PyErr_CheckSignals()
        if x:
            out = <double*> system.gradient - 1
            out[0], gradient = (<object> system.density.in_python)(
                [x[j] for j in range(system.d)], floor
            )
            memcpy(out + 1, &gradient[0], system.d * sizeof(double))
    except BaseException as error:
        (<list> system.density.failures).append(error)
        system.density.has_failed[0] = True


cdef inline bint has_no_nan(const vec* x, Py_ssize_t n_vectors) noexcept nogil:
    cdef vec squares = splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors):
        squares += x[i] * x[i]
    return total(squares) >= 0


cdef inline double dot(const vec* a, const vec* b, Py_ssize_t n_vectors) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors // 2):
        even += a[2 * i] * b[2 * i]
        odd += a[2 * i + 1] * b[2 * i + 1]
    if n_vectors % 2:
        even += a[n_vectors - 1] * b[n_vectors - 1]
    return total(even + odd)


cdef inline void stretch(Metric metric, Py_ssize_t n, const vec* w, vec* out) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double share
    memcpy(out, w, n * sizeof(vec))
    for k in range(metric.rank):
        share = metric.stretches[k] * dot(metric.axes + k * n, w, n)
        for i in range(n):
            out[i] += share * metric.axes[k * n + i]


cdef inline void evaluate(System* system, Point* point, double floor) noexcept nogil:
    """Sets its log density and force. Below `floor` it has diverged, and any force will do."""
    cdef const Function* recorded = system.density.recorded
    cdef Points points = Points(<const double*> point.x, 1, system.d, 1)
    cdef double* value = <double*> system.gradient - 1
    cdef vec* scaled = system.spare if system.metric.rank else point.force
    cdef Py_ssize_t i, n = system.n_vectors
    cdef bint is_settled = False
    system.n_gradients += 1
    if system.n_gradients >= system.density.between_signals:
        system.n_gradients = 0
        call_python(system, NULL, 0)
    if system.density.has_failed[0] or not has_no_nan(point.x, n):
        point.log_density = NAN
        return
    if recorded:
        recorded.evaluate(recorded, &system.workspace, &points, False, value)
        is_settled = value[0] < floor or (value[0] >= floor and has_no_nan(system.gradient, n))
    if not is_settled:
        call_python(system, points.start, floor)
    point.log_density = value[0] if value[0] < INFINITY else NAN
    for i in range(n):
        scaled[i] = system.scales[i] * system.gradient[i]
    if system.metric.rank:
        stretch(system.metric, n, scaled, point.force)


cdef inline void set_energy(Point* point, Py_ssize_t n_vectors) noexcept nogil:
    point.energy = 0.5 * dot(point.momentum, point.momentum, n_vectors) - point.log_density


cdef inline void leapfrog(System* system, Point* point, double step, double floor) noexcept nogil:
    cdef Py_ssize_t i, n = system.n_vectors
    cdef vec* momentum = point.momentum
    cdef const vec* velocity = momentum
    for i in range(n):
        momentum[i] += 0.5 * step * point.force[i]
    if system.metric.rank:
        stretch(system.metric, n, momentum, system.spare)
        velocity = system.spare
    for i in range(n):
        point.x[i] += step * system.scales[i] * velocity[i]
    evaluate(system, point, floor)
    for i in range(n):
        momentum[i] += 0.5 * step * point.force[i]
    set_energy(point, n)


cdef inline void copy_point(Point* to, const Point* point, Py_ssize_t n_vectors) noexcept nogil:
    """The first `n_vectors` of its memory, which may stop before the momentum."""
    cdef Py_ssize_t i
    for i in range(n_vectors):
        to.x[i] = point.x[i]
    to.log_density, to.energy = point.log_density, point.energy
