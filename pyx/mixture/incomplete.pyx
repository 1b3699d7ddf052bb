"""The E-step for rows with missing cells. Rows differ in pattern, so vectors span components.

With precision U U', the conditional mean of the missing cells M is where |U'(x - mu)| is least, and
their conditional covariance is C = inverse(U[M] U[M]'). Gram-Schmidt on the rows U[M] gives both
without squaring their condition number. The density of the cells that were seen is that of the
completed row, times sqrt(det(2 pi C)).
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport M_PI, isnan, log

from bootmix._core.kernels.matrix cimport MatrixView
from core.elementary cimport exp_nonpositive, log_positive
from core.tiles cimport Rows, block_end, cell, row_number
from core.vector cimport LINE, VEC, line_start, splat, total, vec, vmax

LANES = VEC


cdef struct Mixture:
    # Each array has the shape (group of VEC components, entries..., component in the group).
    Py_ssize_t groups, d, square  # square is d * d, or d if the matrices are diagonal
    bint diagonal
    bint entropic  # the sums begin with the entropy of what is hidden, not with the log-likelihood
    const vec* offsets
    const vec* means
    const vec* centres
    const vec* factors


cdef struct Row:
    Py_ssize_t n_missing
    Py_ssize_t* missing
    vec* shares  # by group, as is the next
    vec* sharpness  # -log det C
    double entropy  # of the component and the missing cells together
    vec* gaps  # (group, d): the completed row less the mean
    vec* covariances  # (group, square): the upper triangle of C, or its diagonal
    vec* work  # d
    vec* bases  # (missing cell, d + missing cell): a row of U, and the mix of rows that it is


cdef class Groups:
    """A typed view of the arrays of a `Mixture`, whose components are grouped to fill vectors."""

    cdef Mixture mixture
    cdef tuple arrays  # this keeps them alive
    cdef readonly Py_ssize_t n_moments

    def __init__(
        self, bint diagonal, bint entropic, const double[:, ::1] offsets,
        const double[:, :, ::1] means, const double[:, :, ::1] centres,
        const double[:, :, ::1] factors,
    ):
        self.arrays = offsets, means, centres, factors
        self.mixture = Mixture(
            means.shape[0], means.shape[1], factors.shape[1], diagonal, entropic,
            <vec*> &offsets[0, 0], <vec*> &means[0, 0, 0], <vec*> &centres[0, 0, 0],
            <vec*> &factors[0, 0, 0],
        )
        self.n_moments = 1 + means.shape[0] * (1 + means.shape[1] + factors.shape[1]) * VEC


cdef row_scratch(Groups groups, int n_threads):
    cdef Py_ssize_t work = 2 * (groups.mixture.d + groups.mixture.square) * VEC
    work += groups.mixture.groups * VEC
    return np.empty((n_threads, groups.n_moments - 1 + work + 2 * LINE))


cdef inline Row view_row(const Mixture* mixture, double* scratch) noexcept nogil:
    cdef Row row
    row.work = <vec*> line_start(scratch)
    row.missing = <Py_ssize_t*> (row.work + mixture.d)
    row.bases = row.work + 2 * mixture.d
    row.shares = row.bases + 2 * mixture.square
    row.sharpness = row.shares + mixture.groups
    row.gaps = row.sharpness + mixture.groups
    row.covariances = row.gaps + mixture.groups * mixture.d
    row.n_missing, row.entropy = 0, 0
    return row


cdef inline vec inner(const vec* a, const vec* b, Py_ssize_t d) noexcept nogil:
    cdef vec product = splat(0)
    cdef Py_ssize_t j
    for j in range(d):
        product += a[j] * b[j]
    return product


cdef inline vec complete_diagonal(const Mixture* mixture, Row row, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t a, j, d = mixture.d
    cdef const vec* factor = mixture.factors + group * d
    cdef vec precision, log_determinant = splat(0)
    for j in range(d):
        row.work[j] = row.gaps[group * d + j] * factor[j]
    for a in range(row.n_missing):
        precision = factor[row.missing[a]] * factor[row.missing[a]]
        row.covariances[group * d + a] = 1 / precision
        log_determinant += log_positive(precision)
    row.sharpness[group] = log_determinant
    return inner(row.work, row.work, d) + log_determinant


cdef inline vec complete(const Mixture* mixture, Row row, Py_ssize_t group) noexcept nogil:
    """Fill in the gaps at the missing cells, which hold 0. Returns |U' gaps|^2 - log det C."""
    cdef Py_ssize_t a, b, i, j, d = mixture.d, m = row.n_missing, width = d + m
    cdef const vec* factor = mixture.factors + group * mixture.square
    cdef vec* covariance = row.covariances + group * mixture.square
    cdef vec* gaps = row.gaps + group * d
    cdef vec* basis
    cdef vec scale, step, log_determinant = splat(0)
    for j in range(d):
        step = splat(0)
        for i in range(j + 1):
            step += gaps[i] * factor[i * d + j]
        row.work[j] = step
    for a in range(m):
        for j in range(d):
            row.bases[a * width + j] = factor[row.missing[a] * d + j]
        for b in range(m):
            row.bases[a * width + d + b] = splat(a == b)
            covariance[a * m + b] = splat(0)

    for a in range(m):
        basis = row.bases + a * width
        scale = inner(basis, basis, d)
        log_determinant += log_positive(scale)
        scale = 1 / scale
        for b in range(a + 1, m):
            step = inner(basis, row.bases + b * width, d) * scale
            for j in range(d + a + 1):
                row.bases[b * width + j] -= step * basis[j]
        step = inner(basis, row.work, d) * scale
        for j in range(d):
            row.work[j] -= step * basis[j]
        for b in range(a + 1):
            gaps[row.missing[b]] -= step * basis[d + b]
            for j in range(b, a + 1):
                covariance[b * m + j] += scale * basis[d + b] * basis[d + j]
    row.sharpness[group] = log_determinant
    return inner(row.work, row.work, d) + log_determinant


cdef double expect(
    const Rows* rows, Py_ssize_t number, const Mixture* mixture, Row* row
) noexcept nogil:
    """Complete one row and find its responsibilities. Returns its log density."""
    cdef Py_ssize_t group, j, d = mixture.d
    cdef vec squares, peaks = splat(-1e308), normaliser = splat(0), surprises = splat(0), logs
    cdef double value, peak = -1e308
    row.n_missing = 0
    for j in range(d):
        value = cell(rows, number, j)
        row.missing[row.n_missing] = j
        row.n_missing += isnan(value) != 0
        for group in range(mixture.groups):
            row.gaps[group * d + j] = value - mixture.means[group * d + j]

    for group in range(mixture.groups):
        for j in range(row.n_missing):
            row.gaps[group * d + row.missing[j]] = splat(0)
        if mixture.diagonal:
            squares = complete_diagonal(mixture, row[0], group)
        else:
            squares = complete(mixture, row[0], group)
        row.shares[group] = vmax(-0.5 * squares, splat(-1e307)) + mixture.offsets[group]
        peaks = vmax(row.shares[group], peaks)

    for j in range(VEC):
        peak = max(peak, (<double*> &peaks)[j])
    for group in range(mixture.groups):
        row.shares[group] -= peak
        logs = vmax(row.shares[group], splat(-1e307))
        exp_nonpositive(row.shares + group, 1)
        surprises -= row.shares[group] * (logs + 0.5 * row.sharpness[group])
        normaliser += row.shares[group]
    value = total(normaliser)
    for group in range(mixture.groups):
        row.shares[group] *= 1 / value
    cdef double constant = log(value) + 0.5 * row.n_missing * log(2 * M_PI)
    if mixture.entropic:
        row.entropy = constant + total(surprises) / value + 0.5 * row.n_missing
    return peak + constant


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
    cdef double weight, log_density
    for i in range(block * rows.block, block_end(rows, block)):
        number = row_number(rows, i)
        weight = rows.weights[number] if rows.weights else 1
        log_density = expect(rows, number, mixture, &row)
        out[0] += weight * (row.entropy if mixture.entropic else log_density)
        for group in range(mixture.groups):
            add_row(mixture, row, group, weight, <vec*> (out + 1) + group * size)


def block_moments(
    MatrixView source not None, Groups groups not None, Py_ssize_t start, Py_ssize_t stop,
    int n_threads,
):
    """Each block's log-likelihood, then (group, count and first and second moments, lane)."""
    cdef Rows rows = source.rows
    cdef Py_ssize_t block
    cdef double[:, ::1] scratch = row_scratch(groups, n_threads)
    cdef double[:, ::1] out = np.zeros((stop - start, groups.n_moments + LINE))
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(&rows, &groups.mixture, block, &scratch[threadid(), 0], &out[block - start, 0])
    return out.base[:, : groups.n_moments]


cdef void predict_block(
    const Rows* rows, const Mixture* mixture, Py_ssize_t block, double* scratch,
    double* log_density, double* completed, vec* shares,
) noexcept nogil:
    cdef Row row = view_row(mixture, scratch)
    cdef Py_ssize_t i, j, a, group, number, d = mixture.d, start = block * rows.block
    cdef vec expected
    for i in range(block_end(rows, block) - start):
        number = row_number(rows, start + i)
        log_density[i] = expect(rows, number, mixture, &row)
        for j in range(d):
            completed[i * d + j] = cell(rows, number, j)
        for a in range(row.n_missing):
            expected = splat(0)
            for group in range(mixture.groups):
                j = group * d + row.missing[a]
                expected += row.shares[group] * (mixture.means[j] + row.gaps[j])
            completed[i * d + row.missing[a]] = total(expected)
        for group in range(mixture.groups):
            shares[i * mixture.groups + group] = row.shares[group]


def predict(
    MatrixView source not None, Groups groups not None, Py_ssize_t start, Py_ssize_t stop,
    int n_threads,
):
    """The log densities, completed rows and responsibilities of the rows of these blocks."""
    cdef Rows rows = source.rows
    cdef Py_ssize_t block, i, n = block_end(&rows, stop - 1) - start * rows.block
    cdef double[:, ::1] scratch = row_scratch(groups, n_threads)
    cdef double[::1] log_density = np.empty(n)
    cdef double[:, ::1] completed = np.empty((n, rows.d))
    cdef double[:, ::1] shares = np.empty((n, groups.mixture.groups * VEC))
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        i = (block - start) * rows.block
        predict_block(
            &rows, &groups.mixture, block, &scratch[threadid(), 0],
            &log_density[i], &completed[i, 0], <vec*> &shares[i, 0],
        )
    return log_density.base, completed.base, shares.base
