"""Least-squares refits on bootstrap samples.

The design Z has been whitened, so its normal equations are well conditioned, and the response is
the residual, so a refit gives the change in the coefficients.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from core.enums cimport BAYESIAN, PAIRS, PARAMETRIC, RESIDUAL, WILD, RegressionScheme
from core.factor cimport cholesky
from core.products cimport add_cross_products, add_products
from core.streams cimport (
    Bound, Indices, Lanes, Seed, Stream, bound_of, draw_indices, next_word, open_lanes, open_stream,
)
from core.tiles cimport STRIP, STRIP_USED, TILE
from core.variates cimport gamma, normal
from core.vector cimport LINE, VEC, index32, line_start, vec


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
