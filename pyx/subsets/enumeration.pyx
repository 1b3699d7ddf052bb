"""Visit every subset of the predictors, at a constant cost for each on average.

Index 0 is y, and matrices are packed lower triangles. Deciding on the last predictor m leaves a
problem with one fewer: the leading triangle if it is out, and its Schur complement if it is in.
On the way back, v = (-1, coefficients) gains b[m] = -a[m, :m] . v / a[m, m] plus independent noise,
which extends the moments of v by a row. Each lane of a vector has its own choice of the last few.

Cross-products square the condition number, so nearly collinear predictors take the same path on a
triangular factor instead. `TriangularFactor` describes it, and the rule for collinear subsets.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from core.elementary cimport exp_nonpositive, logs_of_positive
from core.vector cimport VEC, ceil_div, line_start, splat, total, vec, vmax, vmin, where_less
from graph.lanes cimport any_lane, blend, is_less, mask, only


cdef extern from *:
    int bit_count "__builtin_popcountll"(unsigned long long bits) nogil


cdef enum:
    DEPTH = 4  # the subsets of this many predictors are taken side by side
    LEAVES = 16
    SLOT = 15  # the size of their matrices


cdef struct Model:
    # With k predictors, the log posterior is by_size[k] - power log(offset + rss), and the
    # coefficients' covariance is scales[k] (offset + rss) inverse(X'X).
    const double* matrix  # the cross-products, or their factor
    const double* by_size
    const double* scales
    Py_ssize_t p, n_free  # a unit is a choice of the last p - n_free
    double power, offset, least_rss, least_pivot
    const double* tolerances  # this and the next are NULL, except with a factor
    const double* from_coefficients


cdef struct Leaves:
    # Each subset of predictors 1..DEPTH has a place. Leaving a predictor out keeps that place.
    vec matrices[LEAVES][SLOT]
    vec moments[LEAVES][SLOT]
    vec inverses[LEAVES]
    vec barred[LEAVES]
    vec variances[LEAVES]


cdef struct Tally:
    # What is gathered over the subsets of one vector of units.
    Model model
    int64_t first_unit
    vec* by_size  # for each number of free predictors that are in
    vec* scales
    vec* inclusions
    Leaves* leaves
    double peak
    double* best_scores  # in falling order
    int64_t* best_subsets
    Py_ssize_t n_best


cdef inline Py_ssize_t triangle(Py_ssize_t m) noexcept nogil:
    return m * (m + 1) // 2


cdef void rank(Tally* tally, vec scores, int64_t subset) noexcept nogil:
    cdef Py_ssize_t lane, place
    cdef double score
    for lane in range(VEC):
        score, place = (<double*> &scores)[lane], tally.n_best
        while place and score > tally.best_scores[place - 1]:
            place -= 1
            if place + 1 < tally.n_best:
                tally.best_scores[place + 1] = tally.best_scores[place]
                tally.best_subsets[place + 1] = tally.best_subsets[place]
        if place < tally.n_best:
            tally.best_scores[place] = score
            tally.best_subsets[place] = subset | (tally.first_unit + lane) << tally.model.n_free


cdef inline void weigh(
    Tally* tally, int count, const vec* rss, const vec* barred, Py_ssize_t size, int64_t subset,
    vec* weights, vec* variances, Py_ssize_t stride,
) noexcept nogil:
    """Rank and weigh `subset` and the next few, up to 4 in all. `rss` and `weights` are strided."""
    cdef vec spreads[4]
    cdef vec scores[4]
    cdef vec highest = splat(-INFINITY)
    cdef int u
    for u in range(count):
        spreads[u] = vmax(rss[u * stride], splat(tally.model.least_rss)) + tally.model.offset
        scores[u] = spreads[u]
    logs_of_positive(scores, count)
    for u in range(count):
        scores[u] = barred[u] + tally.by_size[size + (u + 1) // 2] - tally.model.power * scores[u]
        highest = vmax(scores[u], highest)
        weights[u * stride] = scores[u]
    if any_lane(is_less(splat(tally.best_scores[tally.n_best - 1]), highest)):
        for u in range(count):
            rank(tally, weights[u * stride], subset + u)
    for u in range(count):
        scores[u] = vmin(weights[u * stride] - tally.peak, splat(0))
    exp_nonpositive(scores, count)
    for u in range(count):
        weights[u * stride] = scores[u]
        variances[u] = scores[u] * tally.scales[size + (u + 1) // 2] * spreads[u]


cdef inline vec taken_by_lanes(const Tally* tally, Py_ssize_t m) noexcept nogil:
    """1 in the lanes whose unit has predictor m, and 0 in the others."""
    cdef vec taken = splat(0)
    cdef Py_ssize_t lane
    for lane in range(VEC):
        (<double*> &taken)[lane] = (tally.first_unit + lane) >> (m - 1 - tally.model.n_free) & 1
    return taken


cdef inline vec take_in(
    const Tally* tally, Py_ssize_t m, const vec* a, vec taken, vec* reduced, vec* barred
) noexcept nogil:
    """Write the Schur complement of predictor m where it is `taken`, and return 1 / its pivot."""
    cdef const vec* row = a + triangle(m)
    # A subset in which the others explain a predictor has no weight.
    cdef mask explained = is_less(row[m], splat(tally.model.least_pivot))
    cdef vec entry, inverse = only(~explained, taken / row[m])
    cdef Py_ssize_t i, j
    barred[0] = blend(explained & is_less(splat(0), taken), splat(-INFINITY), barred[0])
    for i in range(m):
        entry = row[i] * inverse
        for j in range(i + 1):
            reduced[triangle(i) + j] = a[triangle(i) + j] - entry * row[j]
    return inverse


cdef inline void extend(
    Py_ssize_t m, const vec* row, vec inverse, const vec* inner, vec variance, vec* moments
) noexcept nogil:
    """Add `inner`, the moments of the subsets that have predictor m, and write row m."""
    cdef Py_ssize_t i, j, n = triangle(m)
    cdef vec entry, corner = variance
    for i in range(m):
        entry = splat(0)
        for j in range(i + 1):
            entry -= inner[triangle(i) + j] * row[j]
            moments[triangle(i) + j] += inner[triangle(i) + j]
        for j in range(i + 1, m):
            entry -= inner[triangle(j) + i] * row[j]
        entry *= inverse
        moments[n + i] = entry
        corner -= entry * row[i]
    moments[n + m] = corner * inverse


cdef inline void branch_level(const Tally* tally, Leaves* leaves, int m) noexcept nogil:
    cdef int k, parent, child
    for k in range(LEAVES >> m):
        parent, child = k << m, (2 * k + 1) << (m - 1)
        leaves.barred[child] = leaves.barred[parent]
        leaves.inverses[child] = take_in(
            tally, m, leaves.matrices[parent], splat(1), leaves.matrices[child],
            leaves.barred + child,
        )


cdef inline void merge_level(Tally* tally, Leaves* leaves, int m) noexcept nogil:
    cdef int k, parent, child
    cdef vec included = splat(0)
    for k in range(LEAVES >> m):
        parent, child = k << m, (2 * k + 1) << (m - 1)
        included += leaves.moments[child][0]
        extend(
            m, leaves.matrices[parent] + triangle(m), leaves.inverses[child], leaves.moments[child],
            leaves.variances[child], leaves.moments[parent],
        )
        leaves.variances[parent] += leaves.variances[child]
    tally.inclusions[m - 1] += included


cdef vec visit_leaves(
    Tally* tally, const vec* a, vec barred, Py_ssize_t size, int64_t subset, vec* moments
) noexcept nogil:
    """As `visit` for m = DEPTH, but a level at a time, so that no subset waits on another."""
    cdef Leaves* leaves = tally.leaves
    cdef int k
    for k in range(SLOT):
        leaves.matrices[0][k] = a[k]
    leaves.barred[0] = barred
    branch_level(tally, leaves, 4)
    branch_level(tally, leaves, 3)
    branch_level(tally, leaves, 2)
    branch_level(tally, leaves, 1)
    for k in range(LEAVES // 4):
        weigh(
            tally, 4, leaves.matrices[4 * k], leaves.barred + 4 * k, size + (k + 1) // 2,
            subset + 4 * k, leaves.moments[4 * k], leaves.variances + 4 * k, SLOT,
        )
    merge_level(tally, leaves, 1)
    merge_level(tally, leaves, 2)
    merge_level(tally, leaves, 3)
    merge_level(tally, leaves, 4)
    for k in range(SLOT):
        moments[k] = leaves.moments[0][k]
    return leaves.variances[0]


cdef vec visit(
    Tally* tally, Py_ssize_t m, const vec* a, vec barred, Py_ssize_t size, int64_t subset,
    vec* moments, vec* scratch,
) noexcept nogil:
    """Write the weighted v v' of the subsets of predictors 1..m; return their weighted variance."""
    cdef Py_ssize_t n = triangle(m)
    cdef vec* reduced = scratch
    cdef vec* inner = scratch + n
    cdef vec taken = splat(1), variance, other = splat(0), inverse
    if m == 0:
        weigh(tally, 1, a, &barred, size, subset, moments, &variance, 1)
        return variance
    if m > tally.model.n_free:
        taken = taken_by_lanes(tally, m)
        memset(moments, 0, n * sizeof(vec))
    elif m == DEPTH:
        return visit_leaves(tally, a, barred, size, subset, moments)
    else:
        other = visit(tally, m - 1, a, barred, size, subset, moments, scratch)
        size, subset = size + 1, subset | <int64_t> 1 << (m - 1)
    inverse = take_in(tally, m, a, taken, reduced, &barred)
    variance = visit(tally, m - 1, reduced, barred, size, subset, inner, inner + n)
    tally.inclusions[m - 1] += taken * inner[0]
    extend(m, a + n, inverse, inner, variance, moments)
    return variance + other


cdef inline void rotate_in(
    vec* out, const vec* factor, vec* row, Py_ssize_t first, Py_ssize_t m, vec* rotations
) noexcept nogil:
    """Absorb `row` into the factor's rows from `first`, by Givens rotations, which are recorded."""
    cdef Py_ssize_t i, j, lane
    cdef vec diagonal, inverse, cosine, sine
    out[0] = factor[0]
    for i in range(m - 1, first - 1, -1):
        diagonal = factor[triangle(i) + i] + 1e-100  # so that two zeros need no rotation
        inverse = diagonal * diagonal + row[i] * row[i]
        for lane in range(VEC):
            (<double*> &inverse)[lane] = 1 / sqrt((<double*> &inverse)[lane])
        cosine, sine = diagonal * inverse, row[i] * inverse
        rotations[2 * i], rotations[2 * i + 1] = cosine, sine
        for j in range(i + 1):
            out[triangle(i) + j] = cosine * factor[triangle(i) + j] + sine * row[j]
            row[j] = cosine * row[j] - sine * factor[triangle(i) + j]


cdef inline void turn(vec* x, vec* y, const vec* rotation) noexcept nogil:
    x[0], y[0] = rotation[0] * x[0] - rotation[1] * y[0], rotation[1] * x[0] + rotation[0] * y[0]


cdef inline void rotate_back(vec* moments, Py_ssize_t m, const vec* rotations) noexcept nogil:
    """Undo the rotations of entries 1..m - 1 with entry m, on both sides of their moments."""
    cdef Py_ssize_t i, j
    cdef vec* last = moments + triangle(m)
    cdef vec mirror
    for i in range(1, m):
        mirror = last[i]
        for j in range(m):
            turn(moments + triangle(max(i, j)) + min(i, j), last + j, rotations + 2 * i)
        turn(&mirror, last + m, rotations + 2 * i)
        turn(moments + triangle(i) + i, &mirror, rotations + 2 * i)
        turn(last + i, last + m, rotations + 2 * i)


cdef vec visit_factor(
    Tally* tally, Py_ssize_t m, const vec* factor, const vec* to_z, const vec* errors,
    vec collinearity, Py_ssize_t size, int64_t subset, vec* moments, vec* scratch,
) noexcept nogil:
    """As `visit`, for a = factor' factor, and for the moments of z = to_z v.

    A predictor that is in leaves the leading triangle, and one that is out adds its row to that.
    `errors` is the covariance of the rounding errors in the columns' residuals.
    """
    cdef Py_ssize_t i, j, inside, n = triangle(m)
    cdef vec* reduced = scratch
    cdef vec* new_to_z = reduced + n
    cdef vec* new_errors = new_to_z + n
    cdef vec* inner = new_errors + n
    cdef vec* row = inner + n + m + 1
    cdef vec* rotations = row + m
    cdef vec taken, inverse, after, variance, entry, both = splat(0)
    cdef bint free = m <= tally.model.n_free
    if m == 0:
        entry = where_less(collinearity, splat(1), splat(0), splat(-INFINITY))
        after = factor[0] * factor[0]
        weigh(tally, 1, &after, &entry, size, subset, moments, &variance, 1)
        return variance
    for inside in range(1 + free):
        taken = splat(inside) if free else taken_by_lanes(tally, m)
        if not inside:
            for i in range(m):
                row[i] = (1 - taken) * factor[n + i]
            rotate_in(reduced, factor, row, 0, m, rotations)
        inverse = taken / (factor[n + m] + 1e-100)
        after = collinearity + vmax(errors[n + m], splat(1e-30)) * inverse * inverse
        inverse = where_less(after, splat(1), inverse, splat(0))
        for i in range(m):
            row[i] = factor[n + i] * inverse
            entry = row[i] * errors[n + m] - errors[n + i]
            for j in range(i + 1):
                new_errors[triangle(i) + j] = (
                    errors[triangle(i) + j] + entry * row[j] - row[i] * errors[n + j]
                )
                inner[triangle(i) + j] = splat(0)
        # v[m] is -row . v plus noise. Apart from that, z[m] rotates to a multiple of z[0].
        for i in range(m):
            row[i] = to_z[n + i] - to_z[n + m] * row[i]
        rotate_in(new_to_z, to_z, row, 1, m, rotations)
        variance = visit_factor(
            tally, m - 1, factor if inside else reduced, new_to_z, new_errors, after,
            size + inside, subset | <int64_t> inside << (m - 1), inner, rotations + 2 * m,
        )
        both += variance
        tally.inclusions[m - 1] += taken * inner[0]
        for i in range(m):
            inner[n + i] = row[0] * inner[triangle(i)]
        inner[n + m] = row[0] * inner[n]
        rotate_back(inner, m, rotations)
        entry = inverse * to_z[n + m]
        inner[n + m] += variance * entry * entry  # the noise
        for i in range(n + m + 1):
            moments[i] += inner[i]
    return both


cdef void visit_units(
    Model model, int64_t first_unit, double peak, Py_ssize_t n_best, double* scores,
    int64_t* subsets, vec* scratch, double* moments_out, double* inclusions_out,
    double* variance_out,
) noexcept nogil:
    cdef Tally tally = Tally(
        model, first_unit, NULL, NULL, NULL, <Leaves*> scratch, peak, scores, subsets, n_best
    )
    scratch += sizeof(Leaves) // sizeof(vec)
    cdef Py_ssize_t i, lane, size, p = model.p, n = triangle(p + 1)
    cdef vec* moments = scratch + n
    cdef vec* rest
    cdef vec variance
    tally.inclusions = moments + n
    tally.by_size = tally.inclusions + p
    tally.scales = tally.by_size + p + 1
    memset(moments, 0, (n + p) * sizeof(vec))
    for i in range(n):
        scratch[i] = splat(model.matrix[i])
    for lane in range(VEC):
        for i in range(model.n_free + 1):
            (<double*> (tally.by_size + i))[lane] = -INFINITY
            (<double*> (tally.scales + i))[lane] = 0
            if tally.first_unit + lane < <int64_t> 1 << (p - model.n_free):
                size = i + bit_count(tally.first_unit + lane)
                (<double*> (tally.by_size + i))[lane] = model.by_size[size]
                (<double*> (tally.scales + i))[lane] = model.scales[size]
    rest = tally.scales + p + 1
    if model.tolerances:
        memset(rest, 0, n * sizeof(vec))
        for i in range(p + 1):
            rest[triangle(i) + i] = splat(model.tolerances[i] * model.tolerances[i])
        for i in range(n):
            rest[n + i] = splat(model.from_coefficients[i])
        variance = visit_factor(
            &tally, p, scratch, rest + n, rest, splat(0), 0, 0, moments, rest + 2 * n
        )
    else:
        variance = visit(&tally, p, scratch, splat(0), 0, 0, moments, rest)
    for i in range(n):
        moments_out[i] = total(moments[i])
    for i in range(p):
        inclusions_out[i] = total(tally.inclusions[i])
    variance_out[0] = total(variance)


def visit_subsets(
    const double[::1] matrix, const double[::1] by_size, const double[::1] scales, double power,
    double offset, double least_rss, double least_pivot, const double[::1] tolerances,
    const double[::1] from_coefficients, Py_ssize_t n_free, int64_t start, int64_t stop,
    Py_ssize_t n_best, double peak, int n_threads,
):
    """Visit blocks of 8 units, and return a row of each result for each vector of units.

    The results are the `n_best` highest scores and their subsets, and the sums of the moments, of
    the inclusions and of the variance, weighted by exp(min(score - peak, 0)).
    """
    cdef Py_ssize_t task, p = by_size.shape[0] - 1, n = matrix.shape[0]
    cdef Py_ssize_t n_tasks = ceil_div(8 * (stop - start), VEC)
    cdef Model model = Model(
        &matrix[0], &by_size[0], &scales[0], p, n_free, power, offset, least_rss, least_pivot,
        NULL, NULL,
    )
    if tolerances is not None:
        model.tolerances, model.from_coefficients = &tolerances[0], &from_coefficients[0]
    cdef double[:, ::1] scores = np.full((n_tasks, n_best + 8), -np.inf)
    cdef int64_t[:, ::1] subsets = np.zeros((n_tasks, n_best + 8), np.int64)
    cdef double[:, ::1] moments = np.empty((n_tasks, n)), inclusions = np.empty((n_tasks, p))
    cdef double[:, ::1] variances = np.empty((n_tasks, 1))
    cdef Py_ssize_t size = sizeof(Leaves) // sizeof(double) + VEC * n * (2 * p + 16)
    cdef double[:, ::1] scratch = np.empty((n_threads, size + 512))
    for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
        visit_units(
            model, 8 * start + task * VEC, peak, n_best, &scores[task, 0], &subsets[task, 0],
            <vec*> line_start(&scratch[threadid(), 0]), &moments[task, 0], &inclusions[task, 0],
            &variances[task, 0],
        )
    best = scores.base[:, :n_best], subsets.base[:, :n_best]
    return *best, moments.base, inclusions.base, variances.base
