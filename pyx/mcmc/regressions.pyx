"""The samplers for linear and logistic regression.

Each moves whitened coordinates u, and stores the draw `origin` + u `basis`.
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport log, log1p, sqrt
from libc.string cimport memcpy

from core.elementary cimport exp_nonpositive, log_positive
from core.factor cimport cholesky
from core.products cimport add_cross_products, combine
from core.streams cimport Lanes, Stream, open_lanes
from core.tiles cimport STRIP, STRIP_USED, TILE
from core.variates cimport gamma, normal, uniform
from core.vector cimport VEC, bits_of, ceil_div, from_bits, line_start, splat, total, vec, vmin
from mcmc.chains cimport ByChain, Schedule, kept_as, open_step
from mcmc.devroye cimport SHARES, polya_gamma, tabulate_shares
from mcmc.polya_gamma cimport MOST_ROWS, ROOM, polya_gammas

cdef double shares[SHARES]
tabulate_shares(shares)


cdef struct AffineMap:
    Py_ssize_t p
    const double* origin
    const double* basis


cdef inline void unwhiten(AffineMap affine, const double* u, double* draw) noexcept nogil:
    cdef Py_ssize_t i, j
    memcpy(draw, affine.origin, affine.p * sizeof(double))
    for i in range(affine.p):
        for j in range(affine.p):
            draw[j] += u[i] * affine.basis[i * affine.p + j]


cdef struct Linear:
    # The squared error is leftover + sum (targets - singular u)^2, and u[j] has precision prior[j].
    const double* singular
    const double* targets
    const double* prior
    double leftover, shape, scale  # the noise's conditional is inverse gamma with this shape
    double y_unit


cdef void run_linear(
    Linear model, AffineMap affine, Schedule schedule, Py_ssize_t chain, double* noise_precision,
    double* u, double* draws,
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t step, j, draw, p = affine.p
    cdef double sd, error, squares, precision = noise_precision[0]
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, chain, step)
        squares = model.leftover
        for j in range(p):
            u[j] = normal(&stream)
        for j in range(p):
            sd = 1 / sqrt(model.prior[j] + precision * model.singular[j] * model.singular[j])
            u[j] = sd * (u[j] + sd * precision * model.singular[j] * model.targets[j])
            error = model.targets[j] - model.singular[j] * u[j]
            squares += error * error
        precision = gamma(&stream, model.shape) / (model.scale + 0.5 * squares)
        draw = kept_as(schedule, step)
        if draw >= 0:
            unwhiten(affine, u, draws + draw * (p + 1))
            draws[draw * (p + 1) + p] = 1 / precision * model.y_unit * model.y_unit
    noise_precision[0] = precision


def linear_steps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, const double[::1] origin,
    const double[:, ::1] basis, const double[::1] singular, const double[::1] targets,
    const double[::1] prior, double leftover, double shape, double scale, double y_unit,
    double[:] noise_precision, ByChain whitened,
):
    cdef AffineMap affine = AffineMap(origin.shape[0], &origin[0], &basis[0, 0])
    cdef Linear model = Linear(&singular[0], &targets[0], &prior[0], leftover, shape, scale, y_unit)
    cdef Py_ssize_t c
    for c in prange(draws.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        run_linear(
            model, affine, schedule, c, &noise_precision[c], &whitened[c, 0], &draws[c, 0, 0]
        )


cdef enum:
    AHEAD = 12  # proposals that take turns at each tile, while it is in the nearest cache


cdef struct Logistic:
    # A row's margin, its logit signed by its class, is its p + 1 tiled values times (u, 1).
    const vec* tiles
    Py_ssize_t n, p
    const double* penalty  # minus the log prior is (u, 1)' penalty (u, 1) / 2
    const double* half_sums  # of the first p tiled columns
    double dof  # of the proposal; 0 for Polya-Gamma
    double reflection  # Adler's over-relaxation, from 0 for none up to 1
    int version  # of the Polya-Gamma draws


cdef inline void add_losses(const vec* margins, vec* losses, vec* product) noexcept nogil:
    """Each is log(1 + e^-m) = log(1 + e^-|m|) - min(m, 0). The first term goes into `product`."""
    cdef vec tails[4]
    cdef vec wrong[4]
    cdef vec summed = losses[0], multiplied = product[0]
    cdef Py_ssize_t j, t
    for t in range(STRIP_USED // 4):
        for j in range(4):
            wrong[j] = vmin(margins[4 * t + j], splat(0))
            tails[j] = from_bits(bits_of(margins[4 * t + j]) | 0x8000000000000000ULL)
        summed -= (wrong[0] + wrong[1]) + (wrong[2] + wrong[3])
        exp_nonpositive(tails, 4)
        for j in range(4):
            multiplied += multiplied * tails[j]
    losses[0], product[0] = summed, multiplied


cdef void log_weights(
    Logistic model, const double* points, Py_ssize_t count, vec* margins, double* weights
) noexcept nogil:
    """log posterior - log proposal, up to a constant. Points end with 1 and 0, for `combine`."""
    cdef Py_ssize_t i, j, k, tile, q = model.p + 1, n_tiles = ceil_div(model.n, TILE)
    cdef vec losses[AHEAD]
    cdef vec products[AHEAD]
    cdef const double* u
    cdef double prior, length, row
    for k in range(count):
        losses[k], products[k] = splat(0), splat(1)
    for tile in range(n_tiles):  # the rows that pad it add a constant
        combine(model.tiles + tile * q * STRIP, q, points, count, margins)
        for k in range(count):
            add_losses(margins + k * STRIP, losses + k, products + k)
            if tile % 8 == 7 or tile == n_tiles - 1:  # before the product can overflow
                losses[k], products[k] = losses[k] + log_positive(products[k]), splat(1)
    for k in range(count):
        u, prior, length = points + k * (q + 1), 0, 0
        for i in range(q):
            length += u[i] * u[i] * (i < model.p)
            row = 0.5 * model.penalty[i * q + i] * u[i]
            for j in range(i):
                row += model.penalty[i * q + j] * u[j]
            prior += u[i] * row
        weights[k] = 0.5 * (model.dof + model.p) * log1p(length / model.dof)
        weights[k] -= total(losses[k]) + prior


cdef inline void keep(
    AffineMap affine, Schedule schedule, Py_ssize_t step, const double* u, double* draws
) noexcept nogil:
    if kept_as(schedule, step) >= 0:
        unwhiten(affine, u, draws + kept_as(schedule, step) * affine.p)


cdef void run_independence(
    Logistic model, AffineMap affine, Schedule schedule, Py_ssize_t chain, double* accepted,
    double* u, vec* scratch, double* draws,
) noexcept nogil:
    """No proposal depends on where the chain is, so those of several steps are weighed at once."""
    cdef Stream stream
    cdef Py_ssize_t j, k, count, step = schedule.start, p = model.p
    cdef double* points = <double*> (scratch + AHEAD * STRIP)
    cdef double weights[AHEAD]
    cdef double log_uniforms[AHEAD]
    cdef double weight, scale
    log_weights(model, u, 1, scratch, &weight)
    while step < schedule.stop:
        count = min(schedule.stop - step, <Py_ssize_t> AHEAD)
        for k in range(count):
            open_step(&stream, schedule, chain, step + k)
            scale = sqrt(0.5 * model.dof / gamma(&stream, 0.5 * model.dof))
            for j in range(p):
                points[k * (p + 2) + j] = scale * normal(&stream)
            points[k * (p + 2) + p], points[k * (p + 2) + p + 1] = 1, 0
            log_uniforms[k] = log(uniform(&stream))
        log_weights(model, points, count, scratch, weights)
        for k in range(count):
            if log_uniforms[k] < weights[k] - weight:
                weight = weights[k]
                memcpy(u, points + k * (p + 2), p * sizeof(double))
                accepted[0] += step + k >= schedule.n_warmup
            keep(affine, schedule, step + k, u, draws)
        step += count


cdef void add_precision(
    Logistic model, const double* u, Stream* stream, Lanes* lanes, vec* scratch, double* sums
) noexcept nogil:
    """Draw each row's Polya-Gamma weight, and add the weighted cross-products to `sums`."""
    cdef Py_ssize_t i, j, t, count, start = 0, q = model.p + 1
    cdef const vec* tile = model.tiles
    cdef double* weights = <double*> scratch
    cdef vec* weighted = <vec*> (weights + ROOM)
    while start < model.n:
        count = min(model.n - start, <Py_ssize_t> MOST_ROWS)
        for i in range(ceil_div(count, TILE)):
            combine(tile + i * q * STRIP, q, u, 1, <vec*> (weights + i * TILE))
        if model.version == 1:
            for i in range(count):
                weights[i] = polya_gamma(stream, weights[i], shares)
        else:
            polya_gammas(lanes, weights, count)
        for i in range(ceil_div(count, TILE)):
            for j in range(q):
                for t in range(STRIP_USED):
                    weighted[j * STRIP + t] = tile[j * STRIP + t] * scratch[i * (TILE // VEC) + t]
            add_cross_products(weighted, tile, q, sums)
            tile += q * STRIP
        start += count


cdef bint draw_coefficients(Logistic model, double* sums, Stream* stream, double* u) noexcept nogil:
    """With precision R'R and linear term b, R u is standard normal about inverse(R') b.

    Over-relaxation reflects part of its old deviation from that, and adds the rest as noise.
    """
    cdef Py_ssize_t i, j, p = model.p, q = p + 1
    cdef double deviation, sd = sqrt(1 - model.reflection * model.reflection)
    for i in range(p):
        sums[i * q + p] = model.half_sums[i] - sums[i * q + p]
    sums[q * q - 1] = 1e300  # the corner only has to stay positive
    if not cholesky(sums, q):
        return False
    for i in range(p):
        deviation = -sums[i * q + p]
        for j in range(i, p):
            deviation += sums[i * q + j] * u[j]
        sums[i * q + p] -= model.reflection * deviation
    for i in range(p - 1, -1, -1):
        u[i] = sums[i * q + p] + sd * normal(stream)
        for j in range(i + 1, p):
            u[i] -= sums[i * q + j] * u[j]
        u[i] /= sums[i * q + i]
    return True


cdef void run_polya_gamma(
    Logistic model, AffineMap affine, Schedule schedule, Py_ssize_t chain, double* accepted,
    double* u, vec* scratch, double* draws,
) noexcept nogil:
    cdef Stream stream
    cdef Lanes lanes
    cdef Py_ssize_t step, q = model.p + 1
    cdef double* sums = <double*> (scratch + q * STRIP) + ROOM
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, chain, step)
        open_lanes(&lanes, schedule.seed, schedule.first_chain + chain, step)
        memcpy(sums, model.penalty, q * q * sizeof(double))
        add_precision(model, u, &stream, &lanes, scratch, sums)
        if draw_coefficients(model, sums, &stream, u):
            accepted[0] += step >= schedule.n_warmup
        keep(affine, schedule, step, u, draws)


def logistic_steps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, const double[::1] origin,
    const double[:, ::1] basis, const double[:, :, ::1] tiles, Py_ssize_t n_rows,
    const double[:, ::1] penalty, const double[::1] half_sums, double dof, double reflection,
    int version, double[:] accepted, ByChain whitened,
):
    """Each chain's `whitened` is u, followed by 1 and 0."""
    cdef AffineMap affine = AffineMap(origin.shape[0], &origin[0], &basis[0, 0])
    cdef Logistic model = Logistic(
        <vec*> &tiles[0, 0, 0], n_rows, affine.p, &penalty[0, 0], &half_sums[0], dof, reflection,
        version,
    )
    cdef Py_ssize_t c, q = affine.p + 1
    cdef double[:, ::1] scratch = np.empty((draws.shape[0], (q + AHEAD) * (STRIP * VEC + q) + 512))
    cdef vec* own
    for c in prange(draws.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        own = <vec*> line_start(&scratch[c, 0])
        if dof:
            run_independence(
                model, affine, schedule, c, &accepted[c], &whitened[c, 0], own, &draws[c, 0, 0]
            )
        else:
            run_polya_gamma(
                model, affine, schedule, c, &accepted[c], &whitened[c, 0], own, &draws[c, 0, 0]
            )
