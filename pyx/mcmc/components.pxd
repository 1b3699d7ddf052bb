# EM for a mixture of Gaussians on weighted points, scored by how well it would fit new ones.

from libc.math cimport INFINITY, log, sqrt
from libc.string cimport memcpy, memset

from core.factor cimport cholesky, invert_upper
from core.vector cimport splat, total, vec
from mcmc.whitening cimport squared_distances, to_shares


cdef enum:
    FEWEST_POINTS = 5  # effective ones, in a component


cdef struct Cloud:
    # Each row has room for `stride` vectors and uses `n`. The weights are 0 beyond the last point.
    vec* x  # a row for each coordinate
    vec* weights
    vec* squares  # of the weights
    vec* shares  # a row for each component: its responsibilities
    Py_ssize_t n, stride, d


cdef struct Gaussian:
    double mass, log_height
    double optimism  # by how much it fits its own points better than it would fit others
    double* mean
    double* whitening


cdef struct Scratch:
    vec* gaps  # d of them
    vec* products  # d (d + 1) / 2
    double* root  # d x d, as is `inverse`
    double* inverse
    double* variances


cdef inline void copy_gaussian(Gaussian* to, const Gaussian* source, Py_ssize_t d) noexcept nogil:
    to.mass, to.log_height, to.optimism = source.mass, source.log_height, source.optimism
    memcpy(to.mean, source.mean, d * sizeof(double))
    memcpy(to.whitening, source.whitening, d * d * sizeof(double))


cdef inline double sparse_whitening(
    Scratch scratch, Py_ssize_t d, double n, double* whitening
) noexcept nogil:
    """From the Cholesky factor of the covariance of n points. Returns the slopes' worth.

    Row i regresses coordinate i on the whitened ones before it. A slope with the statistic t is
    shrunk by 2 / t^2 of itself, at most to 0, and is then worth 1 + 2 / t^2 parameters.
    """
    cdef Py_ssize_t i, j, k
    cdef double residual, noise, removed, worth, all_worth = 0
    cdef double* row
    invert_upper(scratch.root, d, scratch.inverse)
    for i in range(d):
        row, residual, worth = whitening + i * d, scratch.root[i * d + i] ** 2, 0
        noise = 2 * residual / (n - i - 1)
        for k in range(i + 1):
            row[k] = scratch.root[i * d + i] * scratch.inverse[k * d + i]
        for j in range(i):
            removed = scratch.root[j * d + i]
            if removed * removed > noise:
                worth += 1 + noise / (removed * removed)
                removed = noise / removed
            residual += removed * removed
            for k in range(j + 1):
                row[k] += removed * scratch.inverse[k * d + j]
        worth = min(worth, <double> i)
        residual = sqrt((n - 1 - worth) / (n * residual))
        for k in range(i + 1):
            row[k] *= residual
        all_worth += worth
    return all_worth


cdef inline bint estimate(
    Cloud cloud, const vec* shares, Scratch scratch, Gaussian* out
) noexcept nogil:
    """The M-step of one component. False if it has too few points, or they have no spread."""
    cdef Py_ssize_t v, i, j, at, d = cloud.d
    cdef vec weight, one, mass = splat(0), squares = splat(0)
    cdef double n, n_parameters = 2 * d + 1
    memset(scratch.gaps, 0, d * sizeof(vec))
    for v in range(cloud.n):
        weight = cloud.weights[v] * shares[v]
        mass += weight
        squares += cloud.squares[v] * shares[v]
        for j in range(d):
            scratch.gaps[j] += weight * cloud.x[j * cloud.stride + v]
    out.mass = total(mass)
    n = out.mass * out.mass / total(squares)
    if not n >= <double> FEWEST_POINTS:
        return False
    for j in range(d):
        out.mean[j] = total(scratch.gaps[j]) / out.mass

    memset(scratch.products, 0, d * (d + 1) // 2 * sizeof(vec))
    for v in range(cloud.n):
        weight, at = cloud.weights[v] * shares[v], 0
        for i in range(d):
            scratch.gaps[i] = cloud.x[i * cloud.stride + v] - out.mean[i]
            one = weight * scratch.gaps[i]
            for j in range(i + 1):
                scratch.products[at + j] += one * scratch.gaps[j]
            at += i + 1
    at = 0
    for i in range(d):
        for j in range(i + 1):
            scratch.root[j * d + i] = total(scratch.products[at + j]) / out.mass
        at += i + 1
        scratch.root[i * d + i] *= 1 + 1e-13
        scratch.variances[i] = scratch.root[i * d + i]
        if not 1e-26 < scratch.variances[i] < INFINITY:
            return False

    memset(out.whitening, 0, d * d * sizeof(double))
    if n >= 1.5 * d + 4 and cholesky(scratch.root, d):
        n_parameters += sparse_whitening(scratch, d, n, out.whitening)
    else:
        for i in range(d):
            out.whitening[i * d + i] = sqrt((n - 1) / (n * scratch.variances[i]))
    out.log_height = log(out.mass)
    for i in range(d):
        out.log_height += log(out.whitening[i * d + i])
    out.optimism = out.mass * n_parameters / (n - 3)
    return True


cdef inline Py_ssize_t maximise(
    Cloud cloud, Py_ssize_t count, Scratch scratch, Gaussian* mixture
) noexcept nogil:
    """Returns how many components are left."""
    cdef Py_ssize_t k, kept = 0
    for k in range(count):
        kept += estimate(cloud, cloud.shares + k * cloud.stride, scratch, mixture + kept)
    return kept


cdef inline double expect(
    Cloud cloud, Py_ssize_t count, Scratch scratch, const Gaussian* mixture
) noexcept nogil:
    """Set the shares. Returns the log-likelihood, up to a constant, less a charge for overfitting.

    The charge is half as much again as the optimism, because the best of several fits is chosen.
    """
    cdef Py_ssize_t k, v
    cdef vec summed = splat(0)
    cdef double charge = 0
    for k in range(count):
        charge += 1.5 * mixture[k].optimism
        for v in range(cloud.n):
            cloud.shares[k * cloud.stride + v] = mixture[k].log_height - 0.5 * squared_distances(
                cloud.x + v, cloud.stride, mixture[k].mean, mixture[k].whitening, cloud.d,
                scratch.gaps,
            )
    for v in range(cloud.n):
        summed += cloud.weights[v] * to_shares(cloud.shares + v, cloud.stride, count)
    return total(summed) - charge
