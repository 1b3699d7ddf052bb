"""The passes over the data that k-means++ and Lloyd's algorithm make."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from bootmix._core.kernels.matrix cimport MatrixView
from core.tiles cimport (
    STRIP, STRIP_USED, Rows, block_end, load_tile, squared_distances, strip_total, subtract,
)
from core.vector cimport VEC, line_start, splat, vec, vmin, where_less


cdef void seed_block(
    const Rows* rows, Py_ssize_t block, const double* seeds, Py_ssize_t n_seeds, bint keep,
    double* nearest, double* scratch, double* potentials,
) noexcept nogil:
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* distances = weights + STRIP
    cdef vec* tile = weights + 2 * STRIP
    cdef vec* so_far
    cdef Py_ssize_t s, t, count, start = block * rows.block
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile, weights)
        so_far = <vec*> (nearest + start)
        for s in range(n_seeds):
            squared_distances(tile, seeds + s * rows.d, NULL, rows.d, distances)
            for t in range(STRIP_USED):
                distances[t] = vmin(distances[t] * weights[t], so_far[t])
                if keep:
                    so_far[t] = distances[t]
            potentials[s] += strip_total(distances)
        start += count


def block_potentials(
    MatrixView source not None, const double[:, ::1] seeds, double[::1] nearest, bint keep,
    Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """For each block, the sum of `nearest` if each seed were added; with `keep`, add them.

    `nearest` is each row's weight times its squared distance to the nearest seed so far, and is
    padded to whole blocks.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, n_seeds = seeds.shape[0]
    cdef double[:, ::1] scratch = np.zeros((n_threads, (rows.d + 4) * STRIP * VEC))
    cdef double[:, ::1] out = np.zeros((stop - start, n_seeds + 8))  # no cache line is shared
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="guided"):
        seed_block(
            &rows, block, &seeds[0, 0], n_seeds, keep, &nearest[0],
            &scratch[threadid(), 0], &out[block - start, 0],
        )
    return out.base[:, :n_seeds]


cdef inline void nearest_centres(
    const vec* tile, const double* centres, const double* norms, Py_ssize_t k, Py_ssize_t d,
    vec* least, vec* labels,
) noexcept nogil:
    """Minimise |c|^2 - 2 x.c, as scikit-learn does, so that rounding breaks ties the same way."""
    cdef vec dots[8]
    cdef vec score
    cdef Py_ssize_t group, c, j, u, t
    for t in range(STRIP_USED):
        least[t], labels[t] = splat(INFINITY), splat(0)
    for group in range(STRIP_USED // 8):
        for c in range(k):
            for u in range(8):
                dots[u] = splat(0)
            for j in range(d):
                for u in range(8):
                    dots[u] += tile[j * STRIP + 8 * group + u] * centres[c * d + j]
            for u in range(8):
                t = 8 * group + u
                score = norms[c] - 2 * dots[u]
                labels[t] = where_less(score, least[t], splat(c), labels[t])
                least[t] = vmin(score, least[t])


cdef void assign_block(
    const Rows* rows, Py_ssize_t block, const double* origin, const double* centres,
    const double* norms, Py_ssize_t k, int32_t* labels, double* scratch, double* sums,
) noexcept nogil:
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* found = weights + STRIP
    cdef vec* tile = weights + 3 * STRIP
    cdef Py_ssize_t i, j, count, d = rows.d, start = block * rows.block
    cdef double weight
    cdef double* cluster
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile, weights)
        subtract(tile, origin, d, tile)
        nearest_centres(tile, centres, norms, k, d, weights + 2 * STRIP, found)
        for i in range(count):
            labels[start + i] = <int32_t> (<double*> found)[i]
        for i in range(count):
            cluster, weight = sums + labels[start + i] * (d + 1), (<double*> weights)[i]
            for j in range(d):
                cluster[j] += weight * (<double*> (tile + j * STRIP))[i]
            cluster[d] += weight
        start += count


def block_clusters(
    MatrixView source not None, const double[::1] origin, const double[:, ::1] centres,
    const double[::1] norms, int32_t[::1] labels, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """Label the rows, and give each block's sum of rows, then of weights, for each cluster.

    Centres and sums are measured from `origin`; `norms` are the centres' squared lengths.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, k = centres.shape[0], size = k * (rows.d + 1)
    cdef double[:, ::1] scratch = np.zeros((n_threads, (rows.d + 4) * STRIP * VEC))
    cdef double[:, ::1] out = np.zeros((stop - start, size + 8))
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="guided"):
        assign_block(
            &rows, block, &origin[0], &centres[0, 0], &norms[0], k, &labels[0],
            &scratch[threadid(), 0], &out[block - start, 0],
        )
    return out.base[:, :size]
