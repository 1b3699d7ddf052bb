"""Sample subsets of the predictors: a Gibbs step for each in turn, then Metropolis swaps.

Index 0 is y. A chain keeps the regression of every column on the k that are in, so that a proposal
costs O(1) and an accepted one O(k p). enumeration.pyx describes the score.

Those updates square the condition number. So with nearly collinear predictors, a chain keeps a QR
factorisation instead, and works the regressions out afresh after each move.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, copysign, exp, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from core.streams cimport Seed, Stream, open_stream
from core.variates cimport index_below, uniform


cdef enum:
    SEGMENT = 32  # the regressions are computed afresh this often, to shed rounding error

SEGMENT_SWEEPS = SEGMENT


cdef struct Model:
    const double* gram
    const double* by_size
    const double* scales
    Py_ssize_t q, most  # q = p + 1 columns, of which at most `most` are in
    double power, offset, least_rss, least_pivot
    const double* root  # this and the rest are those of a `TriangularFactor`, or NULL
    const double* tolerances
    const double* from_coefficients  # transposed
    Py_ssize_t n_rows  # of the root


cdef struct Fit:
    Py_ssize_t k
    Py_ssize_t* members
    Py_ssize_t* places  # of each column among the members, or -1
    double* coefficients  # (member, column)
    double* inverse  # of the members' X'X, with rows `most` apart
    double* squares  # of each column's residuals
    double* crosses  # of those with the residuals of y
    double* spare
    double* root  # reflected so that the members' columns form an upper triangle
    double* inverse_root  # of that triangle, with rows `most` apart


cdef inline void subtract(
    double* row, double factor, const double* other, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        row[i] -= factor * other[i]


cdef void reflect(const Model* model, Fit* fit, Py_ssize_t a, Py_ssize_t stop) noexcept nogil:
    """Clear member a's column in the rows from a + 1 to `stop`, by Householder's reflection."""
    cdef Py_ssize_t i, q = model.q, j = fit.members[a]
    cdef double* root = fit.root
    cdef double length = 0, weight
    for i in range(a, stop):
        length += root[i * q + j] * root[i * q + j]
    length = copysign(sqrt(length), root[a * q + j])
    root[a * q + j] += length
    weight = 1 / (length * root[a * q + j])
    memset(fit.spare, 0, q * sizeof(double))
    for i in range(a, stop):
        subtract(fit.spare, -weight * root[i * q + j], root + i * q, q)
    for i in range(a, stop):
        subtract(root + i * q, root[i * q + j], fit.spare, q)
        root[i * q + j] = 0
    root[a * q + j] = -length


cdef void solve(const Model* model, Fit* fit) noexcept nogil:
    """Work out all the regressions from the reflected root."""
    cdef Py_ssize_t a, b, i, q = model.q, k = fit.k, most = model.most
    cdef double* row
    cdef double* own
    cdef double entry
    memset(fit.squares, 0, q * sizeof(double))
    memset(fit.crosses, 0, q * sizeof(double))
    for a in range(k, model.n_rows):
        row = fit.root + a * q
        subtract(fit.crosses, -row[0], row, q)
        for i in range(q):
            fit.squares[i] += row[i] * row[i]
    for a in range(k - 1, -1, -1):
        row, own = fit.coefficients + a * q, fit.inverse_root + a * most
        memcpy(row, fit.root + a * q, q * sizeof(double))
        memset(own, 0, k * sizeof(double))
        own[a] = 1
        for b in range(a + 1, k):
            entry = fit.root[a * q + fit.members[b]]
            subtract(row, entry, fit.coefficients + b * q, q)
            subtract(own + b, entry, fit.inverse_root + b * most + b, k - b)
        entry = 1 / fit.root[a * q + fit.members[a]]
        for i in range(q):
            row[i] *= entry
        for i in range(k):
            own[i] *= entry
        for b in range(a, k):
            entry = 0
            for i in range(b, k):
                entry += own[i] * fit.inverse_root[b * most + i]
            fit.inverse[a * most + b] = fit.inverse[b * most + a] = entry


cdef void add(const Model* model, Fit* fit, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t a, i, q = model.q, k = fit.k, most = model.most
    cdef double* row = fit.coefficients + k * q
    cdef double pivot, with_y
    fit.members[k], fit.places[j], fit.k = j, k, k + 1
    if model.root:
        reflect(model, fit, k, model.n_rows)
        solve(model, fit)
        return
    memcpy(row, model.gram + j * q, q * sizeof(double))
    for a in range(k):
        subtract(row, model.gram[j * q + fit.members[a]], fit.coefficients + a * q, q)
        fit.spare[a] = fit.coefficients[a * q + j]
    pivot, with_y = 1 / fit.squares[j], row[0]
    for i in range(q):
        fit.squares[i] -= row[i] * row[i] * pivot
        fit.crosses[i] -= row[i] * with_y * pivot
        row[i] *= pivot
    for a in range(k):
        subtract(fit.coefficients + a * q, fit.spare[a], row, q)
        subtract(fit.inverse + a * most, -fit.spare[a] * pivot, fit.spare, k)
        fit.inverse[a * most + k] = fit.inverse[k * most + a] = -fit.spare[a] * pivot
    fit.inverse[k * most + k] = pivot


cdef void drop(const Model* model, Fit* fit, Py_ssize_t j) noexcept nogil:
    cdef Py_ssize_t b, i, q = model.q, most = model.most, a = fit.places[j], last = fit.k - 1
    cdef double* row = fit.coefficients + a * q
    cdef double* own = fit.inverse + a * most
    cdef double pivot = 1 / own[a], with_y = row[0]
    fit.members[a], fit.places[fit.members[last]] = fit.members[last], a
    fit.places[j], fit.k = -1, last
    if model.root:
        for b in range(a, last):
            reflect(model, fit, b, last + 1)
        solve(model, fit)
        return
    for i in range(q):
        fit.squares[i] += row[i] * row[i] * pivot
        fit.crosses[i] += row[i] * with_y * pivot
    for b in range(last + 1):
        if b != a:
            subtract(fit.coefficients + b * q, own[b] * pivot, row, q)
            subtract(fit.inverse + b * most, own[b] * pivot, own, last + 1)
    if a != last:  # the last member takes its place
        memcpy(row, fit.coefficients + last * q, q * sizeof(double))
        memcpy(own, fit.inverse + last * most, (last + 1) * sizeof(double))
        for b in range(last):
            fit.inverse[b * most + a] = fit.inverse[b * most + last]


cdef bint collinear(
    const Model* model, const Fit* fit, Py_ssize_t leaving, Py_ssize_t joining, double squares
) noexcept nogil:
    """Whether the sum of tolerance^2 diag(inverse(X'X)) would reach 1. `leaving` may be 0."""
    cdef Py_ssize_t b, a = fit.places[leaving], q = model.q, most = model.most
    cdef double kept = 0, error = model.tolerances[joining] * model.tolerances[joining]
    cdef double inflation, coefficient, share, weight
    for b in range(fit.k):
        if b != a:
            inflation, coefficient = fit.inverse[b * most + b], fit.coefficients[b * q + joining]
            if leaving:
                share = fit.inverse[a * most + b] / fit.inverse[a * most + a]
                inflation -= share * fit.inverse[a * most + b]
                coefficient -= share * fit.coefficients[a * q + joining]
            weight = model.tolerances[fit.members[b]] * model.tolerances[fit.members[b]]
            kept += weight * inflation
            error += weight * coefficient * coefficient
    return error >= (1 - kept) * squares


cdef inline double score(const Model* model, Py_ssize_t k, double rss) noexcept nogil:
    return model.by_size[k] - model.power * log(max(rss, model.least_rss) + model.offset)


cdef inline double score_after(
    const Model* model, const Fit* fit, Py_ssize_t leaving, Py_ssize_t joining
) noexcept nogil:
    """The score after one column leaves and another joins. Either may be 0, for none."""
    cdef double rss = fit.squares[0], squares = fit.squares[joining], cross = fit.crosses[joining]
    cdef Py_ssize_t a = fit.places[leaving], k = fit.k - (leaving > 0) + (joining > 0)
    cdef const double* row
    cdef double pivot
    if leaving:
        row, pivot = fit.coefficients + a * model.q, 1 / fit.inverse[a * model.most + a]
        rss += row[0] * row[0] * pivot
        squares += row[joining] * row[joining] * pivot
        cross += row[joining] * row[0] * pivot
    if joining and (k > model.most or (
        collinear(model, fit, leaving, joining, squares) if model.root
        else squares < model.least_pivot
    )):
        return -INFINITY
    return score(model, k, rss - cross * cross / squares if joining else rss)


cdef double sweep(const Model* model, Fit* fit, Stream* stream, double* inclusions) noexcept nogil:
    """Returns the new score. `inclusions` gains each predictor's conditional probability."""
    cdef double there, chance, here = score(model, fit.k, fit.squares[0])
    cdef Py_ssize_t j, leaving, _
    cdef bint inside
    for j in range(1, model.q):
        inside = fit.places[j] >= 0
        there = score_after(model, fit, j * inside, j * (not inside))
        chance = 1 / (1 + exp(here - there))
        if inclusions:
            inclusions[j - 1] += 1 - chance if inside else chance
        if uniform(stream) < chance:
            here = there
            if inside:
                drop(model, fit, j)
            else:
                add(model, fit, j)
    for _ in range(model.q if fit.k else 0):  # these let one of two near copies replace the other
        leaving = fit.members[index_below(stream, fit.k)]
        j = 1 + index_below(stream, model.q - 1)
        if fit.places[j] < 0:
            there = score_after(model, fit, leaving, j)
            if there > here - 37 and log(uniform(stream)) < there - here:  # no uniform is smaller
                here = there
                drop(model, fit, leaving)
                add(model, fit, j)
    return here


cdef void restart(const Model* model, Fit* fit, const unsigned char* subset) noexcept nogil:
    cdef Py_ssize_t j
    fit.k = 0
    for j in range(model.q):
        fit.places[j] = -1
        fit.squares[j], fit.crosses[j] = model.gram[j * model.q + j], model.gram[j]
    if model.root:
        memcpy(fit.root, model.root, model.n_rows * model.q * sizeof(double))
        solve(model, fit)
    for j in range(1, model.q):
        if subset[(j - 1) // 8] >> (j - 1) % 8 & 1 and fit.squares[j] > 0:
            if not (model.root and collinear(model, fit, 0, j, fit.squares[j])):
                add(model, fit, j)


cdef void add_square(
    const Model* model, const Fit* fit, const double* v, Py_ssize_t stride, Py_ssize_t n,
    double weight, double* moments,
) noexcept nogil:
    """Add weight z z' to the lower triangle, for the z of the first n members' coefficients v."""
    cdef Py_ssize_t a, i, q = model.q
    cdef double* z = fit.spare
    for a in range(n):
        subtract(z, -v[a * stride], model.from_coefficients + fit.members[a] * q, q)
    for i in range(q):
        subtract(moments + i * q, -weight * z[i], z, i + 1)


cdef void add_moments(
    const Model* model, const Fit* fit, double* moments, double* noise
) noexcept nogil:
    """Add the second moments of (-1, coefficients), or of z, and the variance of the noise."""
    cdef Py_ssize_t a, b, q = model.q
    cdef double spread = max(fit.squares[0], model.least_rss) + model.offset
    cdef double variance = model.scales[fit.k] * spread
    cdef double* row
    noise[0] += variance
    if model.root:
        memset(fit.spare, 0, q * sizeof(double))
        fit.spare[0] = -1
        add_square(model, fit, fit.coefficients, q, fit.k, 1, moments)
        for a in range(fit.k):
            memset(fit.spare, 0, q * sizeof(double))
            add_square(model, fit, fit.inverse_root + a, model.most, a + 1, variance, moments)
        return
    moments[0] += 1
    for a in range(fit.k):
        row = moments + fit.members[a] * q
        row[0] -= fit.coefficients[a * q]
        for b in range(fit.k):
            row[fit.members[b]] += fit.coefficients[a * q] * fit.coefficients[b * q]
            row[fit.members[b]] += variance * fit.inverse[a * model.most + b]


cdef void run_chain(
    const Model* model, Seed seed, uint64_t unit, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t n_warmup, unsigned char* subsets, double* scores, double* moments,
    double* inclusions, double* variance, double* scratch,
) noexcept nogil:
    cdef Py_ssize_t step, a, j, q = model.q, most = model.most, size = (q + 6) // 8
    cdef Fit fit = Fit(
        0, <Py_ssize_t*> scratch, <Py_ssize_t*> scratch + q, scratch + 5 * q + most * most,
        scratch + 5 * q, scratch + 2 * q, scratch + 3 * q, scratch + 4 * q,
        scratch + q * (5 + 3 * most), scratch + q * (5 + 2 * most),
    )
    cdef Stream stream
    cdef unsigned char* subset
    cdef double noise = variance[0]  # a local copy, since the chains' sums share a cache line
    for step in range(start, stop):
        if step % SEGMENT == 0:
            restart(model, &fit, subsets + step * size)
        open_stream(&stream, seed, unit, step)
        scores[step + 1] = sweep(model, &fit, &stream, inclusions if step >= n_warmup else NULL)
        subset = subsets + (step + 1) * size
        memset(subset, 0, size)
        for a in range(fit.k):
            j = fit.members[a] - 1
            subset[j // 8] |= 1 << j % 8
        if step >= n_warmup:
            add_moments(model, &fit, moments, &noise)
    variance[0] = noise


def run_sweeps(
    uint64_t first_chain, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t n_warmup,
    unsigned char[:, :, ::1] subsets, double[:, ::1] scores, double[:, :, ::1] moments,
    double[:, ::1] inclusions, double[::1] variances, int n_threads, Seed seed,
    const double[:, ::1] gram, const double[::1] by_size, const double[::1] scales, double power,
    double offset, double least_rss, double least_pivot, const double[:, ::1] root,
    const double[::1] tolerances, const double[:, ::1] from_coefficients, Py_ssize_t max_size,
):
    """Sweep s of each chain takes its packed subset s to s + 1. `start` begins a segment.

    Each sweep after the warm-up adds to the chain's `moments`, `inclusions` and `variances`.
    `root`, `tolerances` and `from_coefficients` (transposed) are None without a factor.
    """
    cdef Model model = Model(
        &gram[0, 0], &by_size[0], &scales[0], gram.shape[0], max_size, power, offset, least_rss,
        least_pivot, NULL, NULL, NULL, 0,
    )
    cdef Py_ssize_t c, n_rows = 5 + 2 * max_size
    if root is not None:
        model.root, model.n_rows = &root[0, 0], root.shape[0]
        model.tolerances, model.from_coefficients = &tolerances[0], &from_coefficients[0, 0]
        n_rows += max_size + model.n_rows
    cdef double[:, ::1] scratch = np.empty((n_threads, model.q * n_rows + 512))
    for c in prange(scores.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        run_chain(
            &model, seed, first_chain + c, start, stop, n_warmup, &subsets[c, 0, 0], &scores[c, 0],
            &moments[c, 0, 0], &inclusions[c, 0], &variances[c], &scratch[threadid(), 0],
        )
