"""Gibbs sampling of a Gaussian mixture: allocations, then weights, means and covariances."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from bootmix._core.kernels.matrix cimport MatrixView
from core.elementary cimport exp_nonpositive
from core.enums cimport FULL
from core.factor cimport cholesky, invert_upper
from core.streams cimport LANES, Lanes, Stream, draw_words, open_lanes
from core.tiles cimport STRIP, STRIP_USED, TILE, Rows, load_tile
from core.variates cimport gamma, normal
from core.vector cimport from_bits, splat, uvec, vec, where_less
from graph.lanes cimport blend, is_less, only, vabs
from mcmc.chains cimport ByChain, Schedule, kept_as, open_step
from mixture.model cimport Model, Moments, derive, moments_size, recentre, view_moments
from mixture.tile cimport Tile, add_moments, exponentiate, log_densities, tile_doubles, view_tile


cdef struct Prior:
    double concentration, dof
    const double* mean
    const double* mean_precision
    const double* scale
    bint draw_weights, draw_means, draw_covariances


cdef inline void allocate(const Model* model, Tile tile, Lanes* lanes) noexcept nogil:
    """Replace each row's shares by a 1 for the component that it draws."""
    cdef uint64_t words[TILE]
    cdef Py_ssize_t c, t
    cdef vec left, unplaced, placed
    draw_words(lanes, 0x000fffffffffffffULL, words, TILE // LANES)
    for t in range(STRIP_USED):
        left = (from_bits((<uvec*> words)[t] | 0x3ff0000000000000ULL) - 1) * tile.normaliser[t]
        unplaced = tile.weights[t]
        for c in range(model.k - 1):
            left -= tile.shares[c * STRIP + t]
            placed = where_less(left, splat(0), unplaced, splat(0))
            tile.shares[c * STRIP + t] = placed
            unplaced -= placed
        tile.shares[(model.k - 1) * STRIP + t] = unplaced


cdef inline void allocate_between_two(Tile tile, Lanes* lanes) noexcept nogil:
    """As `exponentiate` and then `allocate`. The larger share is 1, so one exponential will do."""
    cdef uint64_t words[TILE]
    cdef vec smaller[4]
    cdef vec* first = tile.shares
    cdef vec* second = tile.shares + STRIP
    cdef vec level, share
    cdef Py_ssize_t t, u, at
    draw_words(lanes, 0x000fffffffffffffULL, words, TILE // LANES)
    for t in range(STRIP_USED // 4):
        for u in range(4):
            smaller[u] = -vabs(first[4 * t + u] - second[4 * t + u])
        exp_nonpositive(smaller, 4)
        for u in range(4):
            at = 4 * t + u
            level = (from_bits((<uvec*> words)[at] | 0x3ff0000000000000ULL) - 1) * (1 + smaller[u])
            share = blend(is_less(first[at], second[at]), smaller[u], splat(1))
            share = only(is_less(level, share), tile.weights[at])
            first[at], second[at] = share, tile.weights[at] - share


cdef bint draw_mean(
    Model* model, Prior prior, Moments sums, Py_ssize_t c, Stream* stream, double* a
) noexcept nogil:
    """Its precision is the prior's plus the count times the component's."""
    cdef Py_ssize_t i, j, m, d = model.d, q = d + 1
    cdef const double* factor = model.factors + c * d * d
    cdef double* mean = model.means + c * d
    cdef double precision
    for i in range(d):
        a[i * q + d] = 0
        for j in range(d):
            precision = 0
            for m in range(max(i, j), d):
                precision += factor[i * d + m] * factor[j * d + m]
            a[i * q + j] = prior.mean_precision[i * d + j] + sums.counts[c] * precision
            a[i * q + d] += precision * sums.first[c * d + j]
            a[i * q + d] += prior.mean_precision[i * d + j] * (prior.mean[j] - mean[j])
    a[q * q - 1] = 1e300  # the corner only has to stay positive
    if not cholesky(a, q):
        return False
    for i in range(d - 1, -1, -1):  # the last column becomes the move from the old mean
        a[i * q + d] += normal(stream)
        for j in range(i + 1, d):
            a[i * q + d] -= a[i * q + j] * a[j * q + d]
        a[i * q + d] /= a[i * q + i]
        mean[i] += a[i * q + d]
    return True


cdef bint draw_covariance(
    Model* model, Prior prior, Moments sums, Py_ssize_t c, Stream* stream, double* inverse
) noexcept nogil:
    """Inverse Wishart with scale R'R: the precision's factor is inverse(R) times Bartlett's."""
    cdef Py_ssize_t i, j, m, d = model.d
    cdef double* scatter = sums.second + c * d * d
    cdef double* factor = model.factors + c * d * d
    cdef double* covariance = model.covariances + c * d * d
    cdef double entry
    recentre(model, sums, c, model.means + c * d, scatter)
    for i in range(d * d):
        scatter[i] += prior.scale[i]
        factor[i] = covariance[i] = 0
    if not cholesky(scatter, d):
        return False
    invert_upper(scatter, d, inverse)
    for m in range(d):
        for j in range(m, d):
            if j == m:
                entry = sqrt(2 * gamma(stream, 0.5 * (prior.dof + sums.counts[c] - d + 1 + m)))
            else:
                entry = normal(stream)
            for i in range(m + 1):
                factor[i * d + j] += inverse[i * d + m] * entry
    invert_upper(factor, d, inverse)
    for m in range(d):
        for i in range(m, d):
            for j in range(m, d):
                covariance[i * d + j] += inverse[m * d + i] * inverse[m * d + j]
    return True


cdef bint sweep(
    const Rows* rows, Model* model, Prior prior, Lanes* lanes, Stream* stream, double* scratch
) noexcept nogil:
    cdef Tile tile = view_tile(model, scratch)
    cdef double* totals = scratch + tile_doubles(model)
    cdef double* work = totals + moments_size(model)
    cdef Moments sums = view_moments(model, totals)
    cdef Py_ssize_t c, start = 0
    cdef double all_weights = 0
    memset(totals, 0, moments_size(model) * sizeof(double))
    while start < rows.n:
        start += load_tile(rows, start, tile.x, tile.weights)
        log_densities(model, tile)
        if model.k == 2:
            allocate_between_two(tile, lanes)
        else:
            exponentiate(model, tile)
            allocate(model, tile, lanes)
        add_moments(model, tile, sums)
    for c in range(model.k):
        if prior.draw_weights:
            model.weights[c] = gamma(stream, prior.concentration + sums.counts[c])
            all_weights += model.weights[c]
        if prior.draw_means and not draw_mean(model, prior, sums, c, stream, work):
            return False
        if prior.draw_covariances and not draw_covariance(model, prior, sums, c, stream, work):
            return False
    for c in range(model.k * prior.draw_weights):
        model.weights[c] /= all_weights
    derive(model)
    return True


cdef bint run_chain(
    const Rows* rows, Model* model, Prior prior, Schedule schedule, Py_ssize_t chain,
    double* scratch, double* draws,
) noexcept nogil:
    cdef Lanes lanes
    cdef Stream stream
    cdef Py_ssize_t step, k = model.k, d = model.d
    cdef double* draw
    for step in range(schedule.start, schedule.stop):
        open_lanes(&lanes, schedule.seed, schedule.first_chain + chain, step)
        open_step(&stream, schedule, chain, step)
        if not sweep(rows, model, prior, &lanes, &stream, scratch):
            return False
        if kept_as(schedule, step) >= 0:
            draw = draws + kept_as(schedule, step) * k * (1 + d + d * d)
            memcpy(draw, model.weights, k * sizeof(double))
            memcpy(draw + k, model.means, k * d * sizeof(double))
            memcpy(draw + k + k * d, model.covariances, k * d * d * sizeof(double))
    return True


def mixture_sweeps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, MatrixView data not None,
    double concentration,
    const double[::1] prior_mean, const double[:, ::1] prior_precision, double dof,
    const double[:, ::1] scale, bint draw_weights, bint draw_means, bint draw_covariances,
    ByChain weights, ByChain means, ByChain covariances, ByChain factors, ByChain centres,
    ByChain derived,
):
    """Returns whether every covariance stayed positive. The state is as mixture/model.pxd says."""
    cdef Rows rows = data.rows
    cdef Prior prior = Prior(
        concentration, dof, &prior_mean[0], &prior_precision[0, 0], &scale[0, 0], draw_weights,
        draw_means, draw_covariances,
    )
    cdef Py_ssize_t c, failures = 0, n_chains = draws.shape[0], k = weights.shape[1]
    cdef unsigned char[::1] memory = np.empty(n_chains * sizeof(Model), np.uint8)
    cdef Model* models = <Model*> &memory[0]
    for c in range(n_chains):
        models[c] = Model(
            kind=FULL, k=k, d=rows.d, weights=&weights[c, 0], means=&means[c, 0],
            covariances=&covariances[c, 0], factors=&factors[c, 0], centres=&centres[c, 0],
            offsets=&derived[c, 0], anchored=False, coefficients=&derived[c, k],
        )
    cdef Py_ssize_t size = tile_doubles(models) + moments_size(models) + (rows.d + 1) * (rows.d + 1)
    # A page apart, or else one thread's prefetching takes the lines that the next is writing.
    cdef double[:, ::1] scratch = np.empty((n_chains, size + 512))
    for c in prange(n_chains, nogil=True, num_threads=n_threads, schedule="dynamic"):
        failures += not run_chain(
            &rows, models + c, prior, schedule, c, &scratch[c, 0], &draws[c, 0, 0]
        )
    return failures == 0
