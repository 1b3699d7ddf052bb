"""The E-step for rows with missing cells. Rows differ in pattern, so vectors span components.

With precision P and missing cells M, those cells have conditional covariance C = inverse(P[M, M])
and mean mu[M] - C P[M, seen] (x - mu)[seen]. The density of the cells that were seen is that of
the row so completed, times sqrt(det(2 pi C)).
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport M_PI, isnan, log
from libc.string cimport memset

from core.elementary cimport exp_nonpositive, log_positive
from core.tiles cimport Rows, block_end, cell, doubles, row_number, view_rows
from core.vector cimport LINE, VEC, line_start, splat, total, vec, vmax

LANES = VEC


cdef struct Mixture:
    # A view of a bootmix.mixture._incomplete.ByLane: (group of VEC components, entries..., lane).
    Py_ssize_t groups, d, square  # square is d * d, or d if the matrices are diagonal
    bint diagonal
    const vec* offsets
    const vec* means
    const vec* centres
    const vec* factors
    const vec* precisions


cdef struct Row:
    Py_ssize_t n_missing
    Py_ssize_t* missing
    vec* shares  # by group
    vec* gaps  # (group, d): the completed row less the mean
    vec* covariances  # (group, square): C, or its diagonal
    vec* work  # d


cdef Mixture view_mixture(source) except *:
    cdef Mixture mixture
    mixture.groups, mixture.d = source.means.shape[:2]
    mixture.diagonal = source.diagonal
    mixture.square = source.factors.shape[1]
    mixture.offsets = <vec*> doubles(source.offsets)
    mixture.means = <vec*> doubles(source.means)
    mixture.centres = <vec*> doubles(source.centres)
    mixture.factors = <vec*> doubles(source.factors)
    mixture.precisions = <vec*> doubles(source.precisions)
    return mixture


cdef row_scratch(Mixture mixture, int n_threads):
    cdef Py_ssize_t vectors = mixture.groups * (1 + mixture.d + mixture.square) + 2 * mixture.d
    return np.empty((n_threads, vectors * VEC + 2 * LINE))


cdef inline Row view_row(const Mixture* mixture, double* scratch) noexcept nogil:
    cdef Row row
    row.work = <vec*> line_start(scratch)
    row.missing = <Py_ssize_t*> (row.work + mixture.d)
    row.shares = row.work + 2 * mixture.d
    row.gaps = row.shares + mixture.groups
    row.covariances = row.gaps + mixture.groups * mixture.d
    row.n_missing = 0
    return row


cdef inline vec invert(vec* a, Py_ssize_t m) noexcept nogil:
    """Invert positive m x m matrices in place, by Gauss-Jordan. Returns their log determinants."""
    cdef Py_ssize_t p, i, j
    cdef vec scale, factor, log_determinant = splat(0)
    for p in range(m):
        log_determinant += log_positive(a[p * m + p])
        scale = 1 / a[p * m + p]
        a[p * m + p] = splat(1)
        for j in range(m):
            a[p * m + j] *= scale
        for i in range(m):
            if i != p:
                factor = a[i * m + p]
                a[i * m + p] = splat(0)
                for j in range(m):
                    a[i * m + j] -= factor * a[p * m + j]
    return log_determinant


cdef inline vec complete(const Mixture* mixture, Row row, Py_ssize_t group) noexcept nogil:
    """Fill in the gaps at the missing cells, which hold 0. Returns log det P[M, M]."""
    cdef Py_ssize_t a, b, d = mixture.d, m = row.n_missing
    cdef const vec* precision = mixture.precisions + group * mixture.square
    cdef vec* covariance = row.covariances + group * mixture.square
    cdef vec* gaps = row.gaps + group * d
    cdef vec pull, log_determinant = splat(0)
    if mixture.diagonal:
        for a in range(m):
            covariance[a] = 1 / precision[row.missing[a]]
            log_determinant += log_positive(precision[row.missing[a]])
        return log_determinant
    for a in range(m):
        pull = splat(0)
        for b in range(d):
            pull += precision[row.missing[a] * d + b] * gaps[b]
        row.work[a] = pull
        for b in range(m):
            covariance[a * m + b] = precision[row.missing[a] * d + row.missing[b]]
    log_determinant = invert(covariance, m)
    for a in range(m):
        for b in range(m):
            gaps[row.missing[a]] -= covariance[a * m + b] * row.work[b]
    return log_determinant


cdef double expect(
    const Rows* rows, Py_ssize_t number, const Mixture* mixture, Row* row
) noexcept nogil:
    """Complete one row and find its responsibilities. Returns its log density."""
    cdef Py_ssize_t group, i, j, d = mixture.d
    cdef const vec* factor
    cdef vec* gaps
    cdef vec z, squares, peaks = splat(-1e308), normaliser = splat(0)
    cdef double value, peak = -1e308
    row.n_missing = 0
    for j in range(d):
        value = cell(rows, number, j)
        row.missing[row.n_missing] = j
        row.n_missing += isnan(value) != 0
        for group in range(mixture.groups):
            row.gaps[group * d + j] = value - mixture.means[group * d + j]

    for group in range(mixture.groups):
        gaps, factor = row.gaps + group * d, mixture.factors + group * mixture.square
        for j in range(row.n_missing):
            gaps[row.missing[j]] = splat(0)
        squares = complete(mixture, row[0], group)
        for j in range(d):
            if mixture.diagonal:
                z = gaps[j] * factor[j]
            else:
                z = splat(0)
                for i in range(j + 1):
                    z += gaps[i] * factor[i * d + j]
            squares += z * z
        row.shares[group] = vmax(-0.5 * squares, splat(-1e307)) + mixture.offsets[group]
        peaks = vmax(row.shares[group], peaks)

    for j in range(VEC):
        peak = max(peak, (<double*> &peaks)[j])
    for group in range(mixture.groups):
        row.shares[group] -= peak
        exp_nonpositive(row.shares + group, 1)
        normaliser += row.shares[group]
    value = total(normaliser)
    for group in range(mixture.groups):
        row.shares[group] *= 1 / value
    return peak + log(value) + 0.5 * row.n_missing * log(2 * M_PI)


cdef inline void add_row(
    const Mixture* mixture, Row row, Py_ssize_t group, double weight, vec* sums
) noexcept nogil:
    cdef Py_ssize_t i, j, d = mixture.d, m = row.n_missing
    cdef const vec* covariance = row.covariances + group * mixture.square
    cdef vec* second = sums + 1 + d
    cdef vec weighted, share = row.shares[group] * weight
    sums[0] += share
    for j in range(d):
        i = group * d + j
        row.work[j] = row.gaps[i] + (mixture.means[i] - mixture.centres[i])
    for i in range(d):
        weighted = share * row.work[i]
        sums[1 + i] += weighted
        if mixture.diagonal:
            second[i] += weighted * row.work[i]
        else:
            for j in range(i, d):
                second[i * d + j] += weighted * row.work[j]
    for i in range(m):
        if mixture.diagonal:
            second[row.missing[i]] += share * covariance[i]
        else:
            for j in range(i, m):
                second[row.missing[i] * d + row.missing[j]] += share * covariance[i * m + j]


cdef void sum_block(
    const Rows* rows, const Mixture* mixture, Py_ssize_t block, double* scratch, double* out
) noexcept nogil:
    cdef Row row = view_row(mixture, scratch)
    cdef Py_ssize_t i, number, group, size = 1 + mixture.d + mixture.square
    cdef double weight
    memset(out, 0, (1 + mixture.groups * size * VEC) * sizeof(double))
    for i in range(block * rows.block, block_end(rows, block)):
        number = row_number(rows, i)
        weight = rows.weights[number] if rows.weights else 1
        out[0] += weight * expect(rows, number, mixture, &row)
        for group in range(mixture.groups):
            add_row(mixture, row, group, weight, <vec*> (out + 1) + group * size)


def block_moments(source, by_lane, Py_ssize_t start, Py_ssize_t stop, int n_threads):
    """Each block's log-likelihood, then (group, count and first and second moments, lane)."""
    cdef Rows rows = view_rows(source)
    cdef Mixture mixture = view_mixture(by_lane)
    cdef Py_ssize_t block, size = 1 + mixture.groups * (1 + mixture.d + mixture.square) * VEC
    cdef double[:, ::1] scratch = row_scratch(mixture, n_threads)
    result = np.empty((stop - start, size + LINE))
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(&rows, &mixture, block, &scratch[threadid(), 0], &out[block - start, 0])
    return result[:, :size]


cdef void describe_block(
    const Rows* rows, const Mixture* mixture, Py_ssize_t block, double* scratch, double* out,
    Py_ssize_t width,
) noexcept nogil:
    cdef Row row = view_row(mixture, scratch)
    cdef Py_ssize_t i, j, a, group, number, d = mixture.d
    cdef vec expected
    for i in range(block * rows.block, block_end(rows, block)):
        number = row_number(rows, i)
        out[0] = expect(rows, number, mixture, &row)
        for j in range(d):
            out[1 + j] = cell(rows, number, j)
        for a in range(row.n_missing):
            expected = splat(0)
            for group in range(mixture.groups):
                j = group * d + row.missing[a]
                expected += row.shares[group] * (mixture.means[j] + row.gaps[j])
            out[1 + row.missing[a]] = total(expected)
        for group in range(mixture.groups):
            (<vec*> (out + 1 + d))[group] = row.shares[group]
        out += width


def describe(source, by_lane, Py_ssize_t start, Py_ssize_t stop, int n_threads):
    """For each row of these blocks: its log density, its cells completed, its responsibilities."""
    cdef Rows rows = view_rows(source)
    cdef Mixture mixture = view_mixture(by_lane)
    cdef Py_ssize_t block, width = 1 + mixture.d + mixture.groups * VEC
    cdef double[:, ::1] scratch = row_scratch(mixture, n_threads)
    result = np.empty((block_end(&rows, stop - 1) - start * rows.block, width))
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        describe_block(
            &rows, &mixture, block, &scratch[threadid(), 0],
            &out[(block - start) * rows.block, 0], width,
        )
    return result
