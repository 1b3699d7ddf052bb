"""The passes over the data that k-means++ and Lloyd's algorithm make."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from bootmix._core.kernels.matrix cimport MatrixView
from core.tiles cimport (
    STRIP, STRIP_USED, Rows, block_end, cell, load_tile, row_number, squared_distances,
    strip_total, subtract,
)
from core.vector cimport LINE, VEC, ceil_div, line_start, splat, vec, vmin, where_less
from mixture cimport single_tile, tile as double_tile
from mixture.arguments cimport Centres, Seeds
from mixture.model cimport WIDE


cdef Py_ssize_t scratch_doubles(Py_ssize_t k, Py_ssize_t d) noexcept:
    if d < WIDE:
        return (d + 4) * STRIP * VEC
    return max(double_tile.kmeans_doubles(k, d), single_tile.kmeans_doubles(k, d))


cdef void seed_narrow_block(
    const Rows* rows, Py_ssize_t block, Seeds seeds, double* scratch, double* potentials
) noexcept nogil:
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* distances = weights + STRIP
    cdef vec* tile = weights + 2 * STRIP
    cdef const vec* so_far
    cdef vec* out
    cdef Py_ssize_t s, t, count, start = block * rows.block
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile, weights)
        so_far = <const vec*> (seeds.nearest + start)
        for s in range(seeds.count):
            squared_distances(tile, seeds.points + s * rows.d, NULL, rows.d, distances)
            out = distances
            if seeds.with_each:
                out = <vec*> (seeds.with_each + s * seeds.stride + start)
            for t in range(STRIP_USED):
                out[t] = vmin(distances[t] * weights[t], so_far[t])
            potentials[s] += strip_total(out)
        start += count


cdef void seed_block(
    const Rows* rows, Py_ssize_t block, Seeds seeds, bint single, double* scratch,
    double* potentials,
) noexcept nogil:
    if rows.d < WIDE:
        seed_narrow_block(rows, block, seeds, scratch, potentials)
    elif single and rows.single:
        single_tile.seed_wide_block(rows, block, seeds, scratch, potentials)
    else:
        double_tile.seed_wide_block(rows, block, seeds, scratch, potentials)


def block_potentials(
    MatrixView source not None, const double[:, ::1] points, const double[::1] nearest,
    double[:, ::1] with_each, bint single, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """For each block, the sum of `nearest` if each point were added as a seed. See `Seeds`.

    `nearest` and `with_each`, which may be None, are padded to whole blocks. For one point they
    may be the same memory. `single` allows float32 arithmetic.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, count = points.shape[0]
    cdef Seeds seeds = Seeds(&points[0, 0], count, &nearest[0], NULL, nearest.shape[0])
    if with_each is not None:
        seeds.with_each = &with_each[0, 0]
    cdef double[:, ::1] scratch = np.empty((n_threads, scratch_doubles(count, rows.d)))
    cdef double[:, ::1] out = np.zeros((stop - start, count + LINE))  # no cache line is shared
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="guided"):
        seed_block(&rows, block, seeds, single, &scratch[threadid(), 0], &out[block - start, 0])
    return out.base[:, :count]


cdef inline void draw_rows(
    const Rows* rows, const double* masses, const double* uniforms, Py_ssize_t count,
    double* cumulative, double* points,
) noexcept nogil:
    """Copy rows that are drawn in proportion to their masses."""
    cdef Py_ssize_t i, j, low, high
    cdef double total = 0
    for i in range(rows.n):
        total += masses[i]
        cumulative[i] = total
    for i in range(count):
        low, high = 0, rows.n - 1
        while low < high:
            j = (low + high) // 2
            if cumulative[j] < uniforms[i] * total:
                low = j + 1
            else:
                high = j
        for j in range(rows.d):
            points[i * rows.d + j] = cell(rows, row_number(rows, low), j)


def draw_seeds(
    MatrixView source not None, const double[::1] masses, const double[::1] uniforms,
    Py_ssize_t k, Py_ssize_t n_trials, bint single,
):
    """All of greedy k-means++ on one thread, or None if the squares overflow.

    The first seed takes one of the `uniforms`, and each of the others takes `n_trials`.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t c, s, block, best, d = rows.d, n_blocks = ceil_div(rows.n, rows.block)
    cdef double[:, ::1] out = np.empty((k, d)), trials = np.empty((n_trials, d))
    cdef double[:, ::1] distances = np.full((n_trials + 1, n_blocks * rows.block), INFINITY)
    cdef double[::1] potentials = np.empty(n_trials)
    cdef double[::1] scratch = np.empty(scratch_doubles(n_trials, d))
    cdef double* nearest = &distances[n_trials, 0]
    cdef Seeds seeds = Seeds(&trials[0, 0], 1, nearest, &distances[0, 0], distances.shape[1])
    cdef Py_ssize_t used = 0
    cdef bint finite = True
    with nogil:
        for c in range(k):
            draw_rows(
                &rows, nearest if c else <double*> &masses[0], &uniforms[used], seeds.count,
                seeds.with_each, &trials[0, 0],
            )
            memset(&potentials[0], 0, n_trials * sizeof(double))
            for block in range(n_blocks):
                seed_block(&rows, block, seeds, single, &scratch[0], &potentials[0])
            best = 0
            for s in range(seeds.count):
                best = s if potentials[s] < potentials[best] else best
            finite = finite and (potentials[best] < INFINITY or k == 1)
            memcpy(&out[c, 0], &trials[best, 0], d * sizeof(double))
            memcpy(nearest, &distances[best, 0], rows.n * sizeof(double))
            used, seeds.count = used + seeds.count, n_trials
    return out.base if finite else None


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


cdef void assign_narrow_block(
    const Rows* rows, Py_ssize_t block, Centres centres, int32_t* labels, double* scratch,
    double* sums,
) noexcept nogil:
    cdef vec* weights = <vec*> line_start(scratch)
    cdef vec* found = weights + STRIP
    cdef vec* tile = weights + 3 * STRIP
    cdef Py_ssize_t i, j, count, d = rows.d, start = block * rows.block
    cdef double weight
    cdef double* cluster
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile, weights)
        subtract(tile, centres.origin, d, tile)
        nearest_centres(
            tile, centres.points, centres.norms, centres.k, d, weights + 2 * STRIP, found
        )
        for i in range(count):
            labels[start + i] = <int32_t> (<double*> found)[i]
        for i in range(count):
            cluster, weight = sums + labels[start + i] * (d + 1), (<double*> weights)[i]
            for j in range(d):
                cluster[j] += weight * (<double*> (tile + j * STRIP))[i]
            cluster[d] += weight
        start += count


cdef void assign_block(
    const Rows* rows, Py_ssize_t block, Centres centres, bint single, int32_t* labels,
    double* scratch, double* sums,
) noexcept nogil:
    memset(sums, 0, centres.k * (rows.d + 1) * sizeof(double))
    if rows.d < WIDE:
        assign_narrow_block(rows, block, centres, labels, scratch, sums)
    elif single and rows.single:
        single_tile.assign_wide_block(rows, block, centres, labels, scratch, sums)
    else:
        double_tile.assign_wide_block(rows, block, centres, labels, scratch, sums)


def block_clusters(
    MatrixView source not None, const double[::1] origin, const double[:, ::1] points,
    const double[::1] norms, int32_t[::1] labels, bint single, bint changes, Py_ssize_t start,
    Py_ssize_t stop, int n_threads,
):
    """Label the rows, and give each block's sum of rows, then of weights, for each cluster.

    The sums are measured from `origin`. See `Centres`; only wide rows may ask for `changes`.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, k = points.shape[0], size = k * (rows.d + 1)
    cdef Centres centres = Centres(&origin[0], &points[0, 0], &norms[0], k, changes)
    cdef double[:, ::1] scratch = np.empty((n_threads, scratch_doubles(k, rows.d)))
    cdef double[:, ::1] out = np.empty((stop - start, size + LINE))
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="guided"):
        assign_block(
            &rows, block, centres, single, &labels[0], &scratch[threadid(), 0],
            &out[block - start, 0],
        )
    return out.base[:, :size]


cdef inline double move_centres(
    const double* sums, Py_ssize_t k, Py_ssize_t d, double* points, double* norms
) noexcept nogil:
    """Returns the sum of their squared moves, or -1 without moving any if a cluster is empty."""
    cdef Py_ssize_t c, j
    cdef double moved, shift = 0
    for c in range(k):
        if not sums[c * (d + 1) + d]:
            return -1
    for c in range(k):
        norms[c] = 0
        for j in range(d):
            moved = sums[c * (d + 1) + j] * (1 / sums[c * (d + 1) + d])
            shift += (moved - points[c * d + j]) * (moved - points[c * d + j])
            points[c * d + j] = moved
            norms[c] += moved * moved
    return shift


def run_lloyd(
    MatrixView source not None, const double[::1] origin, double[:, ::1] points,
    double[:, ::1] sums, int32_t[::1] labels, bint single, double tolerance, Py_ssize_t max_iter,
):
    """Lloyd's algorithm on one thread, in place, from the total `sums` of `block_clusters`.

    Returns how many iterations are left when a cluster empties, and otherwise 0.
    """
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, j, k = points.shape[0], size = k * (rows.d + 1)
    cdef double[::1] norms = np.empty(k), own = np.empty(size)
    cdef double[::1] scratch = np.empty(scratch_doubles(k, rows.d))
    cdef Centres centres = Centres(&origin[0], &points[0, 0], &norms[0], k, False)
    cdef double* totals = &sums[0, 0]
    cdef double shift
    with nogil:
        while max_iter:
            shift = move_centres(totals, k, rows.d, &points[0, 0], &norms[0])
            if shift < 0:
                break
            if shift > 0:
                memset(totals, 0, size * sizeof(double))
                for block in range(ceil_div(rows.n, rows.block)):
                    assign_block(&rows, block, centres, single, &labels[0], &scratch[0], &own[0])
                    for j in range(size):
                        totals[j] += own[j]
            max_iter = max_iter - 1 if shift > tolerance else 0
    return max_iter
