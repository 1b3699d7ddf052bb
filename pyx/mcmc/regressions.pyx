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
from core.streams cimport Stream
from core.tiles cimport STRIP, STRIP_USED, TILE
from core.variates cimport gamma, normal, uniform
from core.vector cimport VEC, line_start, splat, total, vec, vmin
from mcmc.chains cimport ByChain, Schedule, kept_as, open_step
from mcmc.polya_gamma cimport SHARES, polya_gamma, tabulate_shares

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


cdef struct Logistic:
    # A row's margin, its logit signed by its class, is its p + 1 tiled values times (u, 1).
    const vec* tiles
    Py_ssize_t n, p
    const double* penalty  # minus the log prior is (u, 1)' penalty (u, 1) / 2
    const double* half_sums  # of the first p tiled columns
    double dof  # of the proposal; 0 for Polya-Gamma


cdef double log_weight(Logistic model, const double* u, vec* margins) noexcept nogil:
    """log posterior - log proposal, up to a constant. `u` ends with 1 and 0, for `combine`."""
    cdef Py_ssize_t i, j, t, tile, q = model.p + 1
    cdef vec tails[4]
    cdef vec product, losses = splat(0)
    cdef double prior = 0, length = 0
    for tile in range((model.n + TILE - 1) // TILE):  # the rows that pad it add a constant
        combine(model.tiles + tile * q * STRIP, q, u, 1, margins)
        product = splat(1)  # of log(1 + e^-m) = log(1 + e^-|m|) - min(m, 0)
        for t in range(STRIP_USED // 4):
            for j in range(4):
                losses -= vmin(margins[4 * t + j], splat(0))
                tails[j] = vmin(margins[4 * t + j], -margins[4 * t + j])
            exp_nonpositive(tails, 4)
            product *= ((1 + tails[0]) * (1 + tails[1])) * ((1 + tails[2]) * (1 + tails[3]))
        losses += log_positive(product)
    for i in range(q):
        length += u[i] * u[i] * (i < model.p)
        for j in range(q):
            prior += u[i] * model.penalty[i * q + j] * u[j]
    return 0.5 * (model.dof + model.p) * log1p(length / model.dof) - total(losses) - 0.5 * prior


cdef bint independence_step(
    Logistic model, double* u, double* weight, Stream* stream, vec* scratch
) noexcept nogil:
    cdef double* proposed = <double*> (scratch + STRIP)
    cdef double scale = sqrt(0.5 * model.dof / gamma(stream, 0.5 * model.dof)), new_weight
    cdef Py_ssize_t j
    for j in range(model.p):
        proposed[j] = scale * normal(stream)
    proposed[model.p], proposed[model.p + 1] = 1, 0
    new_weight = log_weight(model, proposed, scratch)
    if not log(uniform(stream)) < new_weight - weight[0]:
        return False
    weight[0] = new_weight
    memcpy(u, proposed, model.p * sizeof(double))
    return True


cdef bint polya_gamma_step(Logistic model, double* u, Stream* stream, vec* scratch) noexcept nogil:
    cdef Py_ssize_t i, j, t, start = 0, p = model.p, q = p + 1
    cdef const vec* tile = model.tiles
    cdef vec* weighted = scratch + STRIP
    cdef double* sums = <double*> (weighted + q * STRIP)
    memcpy(sums, model.penalty, q * q * sizeof(double))
    while start < model.n:
        combine(tile, q, u, 1, scratch)
        for i in range(min(model.n - start, <Py_ssize_t> TILE)):
            (<double*> scratch)[i] = polya_gamma(stream, (<double*> scratch)[i], shares)
        for j in range(q):
            for t in range(STRIP_USED):
                weighted[j * STRIP + t] = tile[j * STRIP + t] * scratch[t]
        add_cross_products(weighted, tile, q, sums)
        start, tile = start + TILE, tile + q * STRIP
    # With precision R'R and linear term b, the draw solves R u = inverse(R') b + noise.
    for i in range(p):
        sums[i * q + p] = model.half_sums[i] - sums[i * q + p]
    sums[q * q - 1] = 1e300  # the corner only has to stay positive
    if not cholesky(sums, q):
        return False
    for i in range(p - 1, -1, -1):
        u[i] = sums[i * q + p] + normal(stream)
        for j in range(i + 1, p):
            u[i] -= sums[i * q + j] * u[j]
        u[i] /= sums[i * q + i]
    return True


cdef void run_logistic(
    Logistic model, AffineMap affine, Schedule schedule, Py_ssize_t chain, double* accepted,
    double* u, vec* scratch, double* draws,
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t step
    cdef double weight = log_weight(model, u, scratch) if model.dof else 0
    cdef bint moved
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, chain, step)
        if model.dof:
            moved = independence_step(model, u, &weight, &stream, scratch)
        else:
            moved = polya_gamma_step(model, u, &stream, scratch)
        accepted[0] += moved and step >= schedule.n_warmup
        if kept_as(schedule, step) >= 0:
            unwhiten(affine, u, draws + kept_as(schedule, step) * model.p)


def logistic_steps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, const double[::1] origin,
    const double[:, ::1] basis, const double[:, :, ::1] tiles, Py_ssize_t n_rows,
    const double[:, ::1] penalty, const double[::1] half_sums, double dof, double[:] accepted,
    ByChain whitened,
):
    """Each chain's `whitened` is u, followed by 1 and 0."""
    cdef AffineMap affine = AffineMap(origin.shape[0], &origin[0], &basis[0, 0])
    cdef Logistic model = Logistic(
        <vec*> &tiles[0, 0, 0], n_rows, affine.p, &penalty[0, 0], &half_sums[0], dof
    )
    cdef Py_ssize_t c, q = affine.p + 1
    cdef double[:, ::1] scratch = np.empty((draws.shape[0], (q + 1) * STRIP * VEC + q * q + 512))
    for c in prange(draws.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        run_logistic(
            model, affine, schedule, c, &accepted[c], &whitened[c, 0],
            <vec*> line_start(&scratch[c, 0]), &draws[c, 0, 0],
        )
