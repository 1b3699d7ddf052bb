# The proposals of the ensemble sampler's moves.

from libc.math cimport INFINITY, exp, fabs, log, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from core.enums cimport (
    CORRELATED_GAUSSIAN, DIFFERENTIAL_EVOLUTION, GAUSSIAN, KERNEL_DENSITY, RANDOM_AXIS, SNOOKER,
    STRETCH, WALK,
)
from core.factor cimport cholesky
from core.streams cimport Stream
from core.variates cimport index_below, normal, uniform


cdef struct Move:
    int kind  # a MoveKind
    double cumulative_weight
    Py_ssize_t nsplits
    bint randomize_split
    double a  # of the stretch move
    double gamma0, sigma  # of differential evolution; the snooker move has only the first
    Py_ssize_t n_helpers  # of the walk move, or 0 for all partners
    double bandwidth, power  # a kernel's width is bandwidth * n_partners ** power
    double log_factor  # a Gaussian step is scaled by a log-uniform factor up to this
    Py_ssize_t root  # where in `roots` its standard deviations, or its covariance's root, begin


cdef struct Ensemble:
    Py_ssize_t n, d
    double* coords
    double* log_prob
    int64_t* order  # the walkers, set by set
    Py_ssize_t first, size  # the set that is moving is order[first : first + size]
    double* proposed  # for each walker of that set, as are the next two
    double* log_factors
    double* values
    unsigned char* accepted
    const double* roots
    int64_t* helpers  # scratch for n partners' numbers
    double* weights  # scratch for n numbers
    double* vector  # scratch for d numbers
    # The kernel density estimate, in which x = partner(0) + units * (R' w).
    double* units
    double* triangle  # R
    double* whitened  # w for each partner


cdef inline const double* partner(Ensemble ensemble, Py_ssize_t k) noexcept nogil:
    """The position of the k-th walker outside the set that is moving."""
    return ensemble.coords + ensemble.order[k + ensemble.size * (k >= ensemble.first)] * ensemble.d


# A move writes a proposal for the walker at x, and returns the log of its Hastings factor.

cdef inline double stretch(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Goodman and Weare (2010). z has a density proportional to z^(-1/2) on [1 / a, a]."""
    cdef const double* other = partner(ensemble, index_below(stream, ensemble.n - ensemble.size))
    cdef double z = (move.a - 1) * uniform(stream) + 1
    cdef Py_ssize_t j
    z = z * z / move.a
    for j in range(ensemble.d):
        proposal[j] = other[j] + z * (x[j] - other[j])
    return (ensemble.d - 1) * log(z)


cdef inline double differential_evolution(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Ter Braak (2006): add a multiple of the gap between two different partners."""
    cdef Py_ssize_t j, k = index_below(stream, ensemble.n - ensemble.size)
    cdef Py_ssize_t m = index_below(stream, ensemble.n - ensemble.size - 1)
    cdef const double* one = partner(ensemble, k)
    cdef const double* two = partner(ensemble, m + (m >= k))
    cdef double gamma = move.gamma0 * (1 + move.sigma * normal(stream))
    for j in range(ensemble.d):
        proposal[j] = x[j] + gamma * (one[j] - two[j])
    return 0


cdef inline double snooker(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Ter Braak and Vrugt (2008): along the line to one partner, by the projected gap of two more.

    The step along the line is symmetric, so the factor is the ratio of the two spheres' areas.
    """
    cdef Py_ssize_t j, d = ensemble.d, n_partners = ensemble.n - ensemble.size
    cdef Py_ssize_t k = index_below(stream, n_partners), m = index_below(stream, n_partners - 1)
    cdef Py_ssize_t third = index_below(stream, n_partners - 2)
    m += m >= k
    third += third >= min(k, m)
    third += third >= max(k, m)
    cdef const double* anchor = partner(ensemble, k)
    cdef const double* one = partner(ensemble, m)
    cdef const double* two = partner(ensemble, third)
    cdef double along, size = 0, squares = 0, projection = 0
    for j in range(d):
        size = max(size, fabs(x[j] - anchor[j]))
    if size == 0:  # there is no line
        memcpy(proposal, x, d * sizeof(double))
        return -INFINITY
    size = 1 / size  # in this unit the squares stay in range
    for j in range(d):
        along = (x[j] - anchor[j]) * size
        squares += along * along
        projection += along * (one[j] - two[j])
    along = move.gamma0 * projection * size / squares
    for j in range(d):
        proposal[j] = x[j] + along * (x[j] - anchor[j])
    return (d - 1) * log(fabs(1 + along)) if d > 1 else 0


cdef inline double walk(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Goodman and Weare (2010): a normal step with the covariance of some partners.

    That is sum z (c - mean c) / sqrt(s - 1), in which z may be centred instead of c.
    """
    cdef Py_ssize_t j, k, m, n_partners = ensemble.n - ensemble.size
    cdef Py_ssize_t s = move.n_helpers if move.n_helpers else n_partners
    cdef int64_t* helpers = ensemble.helpers
    cdef double weight, mean = 0, scale = 1 / sqrt(s - 1)
    for k in range(s):
        if s < n_partners:
            m = k + index_below(stream, n_partners - k)
            helpers[k], helpers[m] = helpers[m], helpers[k]
        ensemble.weights[k] = normal(stream)
        mean += ensemble.weights[k]
    mean /= s
    cdef const double* origin = partner(ensemble, helpers[0])
    cdef const double* other
    memset(proposal, 0, ensemble.d * sizeof(double))
    for k in range(1, s):
        other, weight = partner(ensemble, helpers[k]), ensemble.weights[k] - mean
        for j in range(ensemble.d):
            proposal[j] += weight * (other[j] - origin[j])
    for j in range(ensemble.d):
        proposal[j] = x[j] + scale * proposal[j]
    return 0


cdef inline void whiten(Ensemble ensemble, const double* x, double* w) noexcept nogil:
    cdef Py_ssize_t j, k, d = ensemble.d
    cdef const double* origin = partner(ensemble, 0)
    for j in range(d):
        w[j] = (x[j] - origin[j]) / ensemble.units[j]
    for k in range(d):
        w[k] /= ensemble.triangle[k * d + k]
        for j in range(k + 1, d):
            w[j] -= w[k] * ensemble.triangle[k * d + j]


cdef inline bint fit_kernel_density(Ensemble ensemble, const Move* move) noexcept nogil:
    """Factor the kernels' covariance and whiten the partners. False if it is singular."""
    cdef Py_ssize_t i, j, k, d = ensemble.d, n_partners = ensemble.n - ensemble.size
    cdef const double* origin = partner(ensemble, 0)
    cdef double* w = ensemble.whitened
    cdef double mean, unit, width = move.bandwidth * pow(n_partners, move.power)
    for j in range(d):
        mean = unit = 0
        for k in range(n_partners):
            w[k * d + j] = partner(ensemble, k)[j] - origin[j]
            mean += w[k * d + j]
            unit = max(unit, fabs(w[k * d + j]))
        ensemble.units[j] = unit * width / sqrt(n_partners - 1)
        for k in range(n_partners):
            w[k * d + j] = (w[k * d + j] - mean / n_partners) / unit
    memset(ensemble.triangle, 0, d * d * sizeof(double))
    for k in range(n_partners):
        for i in range(d):
            for j in range(i, d):
                ensemble.triangle[i * d + j] += w[k * d + i] * w[k * d + j]
    if not cholesky(ensemble.triangle, d):
        return False
    for k in range(n_partners):
        whiten(ensemble, partner(ensemble, k), w + k * d)
    return True


cdef inline double log_kernel_density(Ensemble ensemble, const double* w) noexcept nogil:
    """Up to a constant, at a whitened point."""
    cdef Py_ssize_t j, k, d = ensemble.d, n_partners = ensemble.n - ensemble.size
    cdef double gap, squares, least = INFINITY, total = 0
    for k in range(n_partners):
        squares = 0
        for j in range(d):
            gap = w[j] - ensemble.whitened[k * d + j]
            squares += gap * gap
        ensemble.weights[k], least = squares, min(least, squares)
    for k in range(n_partners):
        if ensemble.weights[k] - least < 100:  # the rest are lost in the rounding of the total
            total += exp((least - ensemble.weights[k]) / 2)
    return log(total) - least / 2


cdef inline double kernel_density(
    Ensemble ensemble, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """A draw from a Gaussian kernel density estimate of the partners, wherever x is."""
    cdef Py_ssize_t i, j, d = ensemble.d, k = index_below(stream, ensemble.n - ensemble.size)
    cdef double* w = ensemble.vector
    cdef double z, forward
    memset(proposal, 0, d * sizeof(double))
    for i in range(d):
        z = normal(stream)
        w[i] = ensemble.whitened[k * d + i] + z
        for j in range(i, d):
            proposal[j] += z * ensemble.triangle[i * d + j]
    for j in range(d):
        proposal[j] = partner(ensemble, k)[j] + ensemble.units[j] * proposal[j]
    forward = log_kernel_density(ensemble, w)
    whiten(ensemble, x, w)
    return log_kernel_density(ensemble, w) - forward


cdef inline double gaussian(
    Ensemble ensemble, const Move* move, Stream* stream, uint64_t step, double scale,
    const double* x, double* proposal,
) noexcept nogil:
    """A normal step in all parameters or in one, which needs no partners."""
    cdef Py_ssize_t i, j, d = ensemble.d
    cdef const double* root = ensemble.roots + move.root
    cdef double z
    memcpy(proposal, x, d * sizeof(double))
    if move.kind == GAUSSIAN:
        for j in range(d):
            proposal[j] += scale * root[j] * normal(stream)
    elif move.kind == CORRELATED_GAUSSIAN:
        for i in range(d):
            z = scale * normal(stream)
            for j in range(d):
                proposal[j] += z * root[i * d + j]
    else:
        j = index_below(stream, d) if move.kind == RANDOM_AXIS else <Py_ssize_t> (step % d)
        proposal[j] += scale * root[j] * normal(stream)
    return 0


cdef inline bint propose(
    Ensemble ensemble, const Move* move, Stream* stream, uint64_t step
) noexcept nogil:
    """Make the proposals of the set that is moving. False if its partners allow none."""
    cdef Py_ssize_t i
    cdef double* x
    cdef double* proposal
    cdef double log_factor, scale = 1
    if move.kind == KERNEL_DENSITY and not fit_kernel_density(ensemble, move):
        return False
    if move.kind == WALK:
        for i in range(ensemble.n):
            ensemble.helpers[i] = i
    if move.log_factor:
        scale = exp(move.log_factor * (2 * uniform(stream) - 1))
    for i in range(ensemble.size):
        x = ensemble.coords + ensemble.order[ensemble.first + i] * ensemble.d
        proposal = ensemble.proposed + i * ensemble.d
        if move.kind == STRETCH:
            log_factor = stretch(ensemble, move, stream, x, proposal)
        elif move.kind == DIFFERENTIAL_EVOLUTION:
            log_factor = differential_evolution(ensemble, move, stream, x, proposal)
        elif move.kind == SNOOKER:
            log_factor = snooker(ensemble, move, stream, x, proposal)
        elif move.kind == WALK:
            log_factor = walk(ensemble, move, stream, x, proposal)
        elif move.kind == KERNEL_DENSITY:
            log_factor = kernel_density(ensemble, stream, x, proposal)
        else:
            log_factor = gaussian(ensemble, move, stream, step, scale, x, proposal)
        ensemble.log_factors[i] = log_factor
    return True
