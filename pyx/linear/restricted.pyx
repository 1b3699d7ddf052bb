"""The restricted wild cluster bootstrap-t, from cluster totals.

Under the null value that gives the data the statistic t, each cluster's score is linear in t. So a
resample's statistic is (a + b t) / sqrt(c + 2 d t + e t ** 2), and five terms serve for every null.
Each lane of a vector holds one resample.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from core.streams cimport Seed, Stream, next_word, open_stream
from core.vector cimport LINE, VEC, line_start, vec


cdef enum:
    WIDTH = 4  # vectors in a block of resamples
    TERMS = 5


cdef void draw_weights(
    Seed seed, uint64_t first_unit, Py_ssize_t n_groups, bint webb, double* out
) noexcept nogil:
    """Signs or Webb's six points, as (cluster, resample) for one block."""
    cdef Stream stream
    cdef Py_ssize_t lane, g
    cdef double points[6]
    cdef uint64_t n_points = 6 if webb else 2
    for g in range(3):
        points[2 * g] = sqrt(1.0 if g == 0 else g - 0.5)
        points[2 * g + 1] = -points[2 * g]
    for lane in range(WIDTH * VEC):
        open_stream(&stream, seed, first_unit + lane, 1)
        for g in range(n_groups):
            out[g * WIDTH * VEC + lane] = points[(next_word(&stream) >> 11) * n_points >> 53]


cdef void block_terms(
    const double* scores, const double* loadings, Py_ssize_t n_groups, Py_ssize_t p,
    const vec* weights, vec* changes, vec* terms,
) noexcept nogil:
    """For one coefficient. Throughout, `level` is the value at t = 0 and `slope` multiplies t."""
    cdef Py_ssize_t g, k, w
    cdef vec level[WIDTH]
    cdef vec slope[WIDTH]
    cdef const double* own = scores + 2 * p * n_groups
    for k in range(p + 1):
        memset(level, 0, sizeof(level))
        memset(slope, 0, sizeof(slope))
        for g in range(n_groups):
            for w in range(WIDTH):
                level[w] += weights[g * WIDTH + w] * scores[2 * (k * n_groups + g)]
                slope[w] += weights[g * WIDTH + w] * scores[2 * (k * n_groups + g) + 1]
        for w in range(WIDTH):
            changes[2 * k * WIDTH + w] = level[w]
            changes[(2 * k + 1) * WIDTH + w] = slope[w]
    memcpy(terms, changes + 2 * p * WIDTH, 2 * WIDTH * sizeof(vec))
    memset(terms + 2 * WIDTH, 0, 3 * WIDTH * sizeof(vec))
    for g in range(n_groups):  # the cluster's score in the refit
        for w in range(WIDTH):
            level[w] = weights[g * WIDTH + w] * own[2 * g]
            slope[w] = weights[g * WIDTH + w] * own[2 * g + 1]
        for k in range(p):
            for w in range(WIDTH):
                level[w] -= changes[2 * k * WIDTH + w] * loadings[g * p + k]
                slope[w] -= changes[(2 * k + 1) * WIDTH + w] * loadings[g * p + k]
        for w in range(WIDTH):
            terms[2 * WIDTH + w] += level[w] * level[w]
            terms[3 * WIDTH + w] += level[w] * slope[w]
            terms[4 * WIDTH + w] += slope[w] * slope[w]


def statistic_terms(
    const double[:, :, :, ::1] scores, const double[:, :, ::1] loadings, bint webb, Seed seed,
    uint64_t first_unit, Py_ssize_t n_units, int n_threads,
):
    """The terms a to e, as (coefficient, term, resample).

    `scores` is (coefficient, p + 1, cluster, level or slope): along each whitened column, and last
    along the coefficient itself. `loadings` is (coefficient, cluster, p): how much a change in each
    whitened coefficient takes from the cluster's score for the coefficient.
    """
    cdef Py_ssize_t block, j, term, first, lanes = WIDTH * VEC
    cdef Py_ssize_t n_coef = loadings.shape[0], n_groups = loadings.shape[1], p = loadings.shape[2]
    cdef vec* weights
    cdef vec* terms
    cdef double[:, ::1] scratch = np.empty(
        (n_threads, (n_groups + TERMS + 2 * (p + 1)) * lanes + 2 * LINE)
    )
    result = np.empty((n_coef, TERMS, n_units))
    cdef double[:, :, ::1] out = result
    for block in prange(
        (n_units + lanes - 1) // lanes, nogil=True, num_threads=n_threads, schedule="guided"
    ):
        first = block * lanes
        weights = <vec*> line_start(&scratch[threadid(), 0])
        terms = weights + n_groups * WIDTH
        draw_weights(seed, first_unit + first, n_groups, webb, <double*> weights)
        for j in range(n_coef):
            block_terms(
                &scores[j, 0, 0, 0], &loadings[j, 0, 0], n_groups, p, weights,
                terms + TERMS * WIDTH, terms,
            )
            for term in range(TERMS):
                memcpy(
                    &out[j, term, first], terms + term * WIDTH,
                    min(lanes, n_units - first) * sizeof(double),
                )
    return result
