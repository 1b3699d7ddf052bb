"""Least-squares, logistic and Poisson refits on bootstrap samples.

The design Z has been whitened, so its normal equations are well conditioned. For least squares the
response is the residual, so a refit gives the change in the coefficients.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, fabs, isnan
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from core.elementary cimport exp_nonpositive, logs_of_positive
from core.enums cimport BAYESIAN, PAIRS, PARAMETRIC, RESIDUAL, WILD, RegressionScheme
from core.factor cimport cholesky
from core.products cimport add_cross_products, add_products, combine
from core.streams cimport (
    Bound, Indices, Lanes, Seed, Stream, bound_of, draw_indices, next_word, open_lanes, open_stream,
)
from core.tiles cimport STRIP, STRIP_USED, TILE
from core.variates cimport gamma, normal
from core.vector cimport LINE, VEC, index32, line_start, splat, total, vec, vmax, where_less


cdef struct Whitened:
    const vec* tiles  # p strips of Z, then one of residuals
    const int64_t* groups  # of each row, or NULL
    const double* penalty  # what the ridge adds to the cross-products of those p + 1 strips
    Py_ssize_t n, n_groups, p


cdef inline double residual(const Whitened* design, Py_ssize_t row) noexcept nogil:
    return (<const double*> (design.tiles + (row // TILE * (design.p + 1) + design.p) * STRIP))[
        row % TILE
    ]


cdef void draw(
    const Whitened* design, RegressionScheme scheme, Seed seed, uint64_t unit, double* out
) noexcept nogil:
    """For each group: its weight, its residual's multiplier, or (RESIDUAL) its new residual."""
    cdef Lanes lanes
    cdef Stream stream
    cdef Indices chunk
    cdef Py_ssize_t i, count, done = 0, n = design.n_groups
    cdef Bound bound = bound_of(n)
    cdef double scale = 0
    if scheme == PAIRS or scheme == RESIDUAL:
        open_lanes(&lanes, seed, unit, 0)
        memset(out, 0, n * sizeof(double))
        while done < n:
            count = draw_indices(&lanes, bound, &chunk, n - done)
            for i in range(count):
                if scheme == PAIRS:
                    out[(<index32*> chunk.packed)[i]] += 1
                else:
                    out[done + i] = residual(design, (<index32*> chunk.packed)[i])
            done += count
        return
    open_stream(&stream, seed, unit, 0)
    for i in range(n):
        if scheme == WILD:
            out[i] = 1.0 - 2.0 * <int> (next_word(&stream) >> 63)
        elif scheme == PARAMETRIC:
            out[i] = normal(&stream)
        else:
            out[i] = gamma(&stream, 1)
            scale += out[i] / n
    if scheme == BAYESIAN:  # Dirichlet weights with a mean of 1
        for i in range(n):
            out[i] /= scale


cdef void solve(double* a, Py_ssize_t p, double* out, Py_ssize_t stride) noexcept nogil:
    """Solve the normal equations [Z'WZ, Z'We] in `a`, or give NaN if they are singular."""
    cdef Py_ssize_t i, j, q = p + 1
    cdef double value
    a[q * q - 1] = 1e300  # the corner only has to stay positive
    # In the whole sample every pivot is 1.
    cdef bint regular = cholesky(a, q)
    for i in range(p):
        regular = regular and a[i * q + i] > 1e-5
    for i in range(p - 1, -1, -1):
        value = a[i * q + p]
        for j in range(i + 1, p):
            value -= a[i * q + j] * out[j * stride]
        out[i * stride] = value / a[i * q + i] if regular else NAN


cdef void refit(
    const Whitened* design, RegressionScheme scheme, Seed seed, uint64_t unit, double* scratch,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, j, t, start = 0, p = design.p, q = p + 1
    cdef vec* gathered = <vec*> line_start(scratch)
    cdef vec* weighted = gathered + STRIP
    cdef double* sums = <double*> (weighted + q * STRIP)
    cdef double* drawn = sums + q * q
    cdef const vec* tile = design.tiles
    cdef vec* values
    cdef bint reweights = scheme == PAIRS or scheme == BAYESIAN  # the others replace the residuals
    draw(design, scheme, seed, unit, drawn)
    memset(drawn + design.n_groups, 0, TILE * sizeof(double))
    if reweights:
        memcpy(sums, design.penalty, q * q * sizeof(double))
    else:
        for j in range(p):
            sums[j] = design.penalty[j * q + p]

    while start < design.n:
        values = gathered if design.groups else <vec*> (drawn + start)
        if design.groups:
            for i in range(TILE):  # the rows that pad a tile are zero
                (<double*> gathered)[i] = drawn[design.groups[min(start + i, design.n - 1)]]
        if reweights:
            for j in range(q):
                for t in range(STRIP_USED):
                    weighted[j * STRIP + t] = tile[j * STRIP + t] * values[t]
            add_cross_products(weighted, tile, q, sums)
        else:
            if scheme != RESIDUAL:
                for t in range(STRIP_USED):
                    values[t] *= tile[p * STRIP + t]
            add_products(values, 1, tile, p, sums, p)
        start += TILE
        tile += q * STRIP

    if reweights:
        solve(sums, p, out, stride)
    else:  # the design is unchanged, so the matrix to invert is the identity
        for j in range(p):
            out[j * stride] = sums[j]


def refits(
    const double[:, :, ::1] tiles, Py_ssize_t n, const int64_t[::1] groups, Py_ssize_t n_groups,
    const double[:, ::1] penalty, RegressionScheme scheme, Seed seed, uint64_t first_unit,
    Py_ssize_t n_units, int n_threads,
):
    """Each resample's change in the whitened coefficients, as (coefficient, resample)."""
    cdef Py_ssize_t r, q = tiles.shape[1]
    cdef Whitened design = Whitened(
        tiles=<vec*> &tiles[0, 0, 0], groups=NULL, penalty=&penalty[0, 0], n=n, n_groups=n_groups,
        p=q - 1,
    )
    if groups is not None:
        design.groups = &groups[0]
    cdef double[:, ::1] scratch = np.empty(
        (n_threads, (q + 1) * STRIP * VEC + q * q + n_groups + TILE + 2 * LINE)
    )
    result = np.empty((q - 1, n_units))
    cdef double[:, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        refit(&design, scheme, seed, first_unit + r, &scratch[threadid(), 0], &out[0, r], n_units)
    return result


cdef inline double likelihood_terms(
    bint poisson, const vec* y, const vec* weights, vec* predictor, vec* curvature
) noexcept nogil:
    """Return a tile's loss. `predictor` becomes the weighted residuals."""
    cdef Py_ssize_t group, t, u
    cdef vec decay[4]
    cdef vec logs[4]
    cdef vec eta, mean, larger, sign, loss = splat(0)
    for group in range(STRIP_USED // 4):
        for u in range(4):  # the limit keeps rows of no weight finite
            eta = predictor[4 * group + u]
            decay[u] = vmax(-vmax(eta, -eta), splat(-300))
        exp_nonpositive(decay, 4)
        if not poisson:
            for u in range(4):
                logs[u] = 1 + decay[u]
            logs_of_positive(logs, 4)
        for u in range(4):
            t = 4 * group + u
            eta = predictor[t]
            if poisson:
                mean = where_less(eta, splat(0), decay[u], 1 / decay[u])
                loss += weights[t] * (mean - y[t] * eta)
                curvature[t] = weights[t] * mean
                predictor[t] = weights[t] * (y[t] - mean)
            else:  # in terms of the chance of the other class, which keeps its digits near 0
                larger, sign = 1 / (1 + decay[u]), 2 * y[t] - 1
                loss += weights[t] * (logs[u] + vmax(-sign * eta, splat(0)))
                curvature[t] = weights[t] * decay[u] * larger * larger
                predictor[t] = weights[t] * sign * larger * where_less(
                    sign * eta, splat(0), splat(1), decay[u]
                )
    return total(loss)


cdef double newton_system(
    const Whitened* design, bint poisson, const double* coef, const vec* weights, vec* work,
    double* system,
) noexcept nogil:
    """Return the loss at `coef`, and write the equations of Newton's step as `solve` takes them."""
    cdef Py_ssize_t i, j, t, number, p = design.p, q = p + 1
    cdef vec* curvature = work + STRIP
    cdef vec* weighted = curvature + STRIP
    cdef double* hessian = system + q * q
    cdef double* gradient = hessian + p * p
    cdef const vec* tile = design.tiles
    cdef double loss = 0
    memcpy(hessian, design.penalty, p * p * sizeof(double))
    for i in range(p):
        gradient[i] = 0
        for j in range(p):
            gradient[i] -= design.penalty[i * p + j] * coef[j]
        loss -= gradient[i] * coef[i] / 2
    for number in range((design.n + TILE - 1) // TILE):
        combine(tile, p, coef, 1, work)
        loss += likelihood_terms(
            poisson, tile + p * STRIP, weights + number * STRIP_USED, work, curvature
        )
        for j in range(p):
            for t in range(STRIP_USED):
                weighted[j * STRIP + t] = tile[j * STRIP + t] * curvature[t]
        add_cross_products(weighted, tile, p, hessian)
        add_products(work, 1, tile, p, gradient, p)
        tile += (p + 2) * STRIP
    for i in range(p):
        memcpy(system + i * q, hessian + i * p, p * sizeof(double))
        system[i * q + p] = gradient[i]
    return loss


cdef void maximise(
    const Whitened* design, bint poisson, const double* start, const double* drawn, vec* weights,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    """Newton's method. `drawn` multiplies each group's weights, and scratch follows `weights`.

    Convergence is judged by the step. Where there is no finite maximum the loss settles, but the
    steps keep their size until the Hessian is singular.
    """
    cdef Py_ssize_t i, t, row, iteration, p = design.p, n_tiles = (design.n + TILE - 1) // TILE
    cdef vec* work = weights + n_tiles * STRIP_USED
    cdef double* coef = <double*> (work + (p + 2) * STRIP)
    cdef double* step = coef + p + 1
    cdef double* system = step + p
    cdef double loss, size, best = INFINITY, failure = INFINITY
    memset(weights, 0, n_tiles * TILE * sizeof(double))
    for row in range(design.n):
        (<double*> weights)[row] = drawn[design.groups[row] if design.groups else row]
    for i in range(n_tiles):
        for t in range(STRIP_USED):
            weights[i * STRIP_USED + t] *= design.tiles[(i * (p + 2) + p + 1) * STRIP + t]
    memcpy(coef, start, p * sizeof(double))
    memset(coef + p, 0, (p + 1) * sizeof(double))
    for iteration in range(300):
        loss = newton_system(design, poisson, coef, weights, work, system)
        if not loss <= best + 1e-11 * (fabs(best) + design.n):
            for i in range(p):
                step[i] /= 2
                coef[i] -= step[i]
            continue
        best, size = loss, 0
        solve(system, p, step, 1)
        if isnan(step[0]):
            failure = INFINITY if iteration else NAN
            break
        for i in range(p):
            coef[i] += step[i]
            size += step[i] * step[i]
        if size < 1e-9:
            for i in range(p):
                out[i * stride] = coef[i]
            return
    for i in range(p):
        out[i * stride] = failure


def likelihood_refits(
    const double[:, :, ::1] tiles, Py_ssize_t n, const int64_t[::1] groups, Py_ssize_t n_groups,
    const double[:, ::1] penalty, bint poisson, const double[::1] start, bint resampled,
    RegressionScheme scheme, Seed seed, uint64_t first_unit, Py_ssize_t n_units, int n_threads,
):
    """The whitened coefficients, as (coefficient, resample); of the data itself unless `resampled`.

    A tile is p strips of Z, one of y and one of weights, and `penalty` is p x p. A rank-deficient
    resample gives NaN, and a separated one infinity.
    """
    cdef Py_ssize_t r, p = tiles.shape[1] - 2
    cdef Whitened design = Whitened(
        tiles=<vec*> &tiles[0, 0, 0], groups=NULL, penalty=&penalty[0, 0], n=n, n_groups=n_groups,
        p=p,
    )
    if groups is not None:
        design.groups = &groups[0]
    cdef double[:, ::1] drawn = np.ones((n_threads, n_groups + LINE))
    cdef double[:, ::1] scratch = np.zeros(
        (n_threads, n + TILE + (p + 2) * STRIP * VEC + 2 * (p + 2) * (p + 2) + 2 * LINE)
    )
    result = np.empty((p, n_units))
    cdef double[:, ::1] out = result
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        if resampled:
            draw(&design, scheme, seed, first_unit + r, &drawn[threadid(), 0])
        maximise(
            &design, poisson, &start[0], &drawn[threadid(), 0],
            <vec*> line_start(&scratch[threadid(), 0]), &out[0, r], n_units,
        )
    return result
