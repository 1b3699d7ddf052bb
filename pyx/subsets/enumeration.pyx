"""Visit every subset of the predictors, at a constant cost for each on average.

Index 0 is y, and matrices are packed lower triangles. Deciding on the last predictor m leaves a
problem with one fewer: the leading triangle if it is out, and its Schur complement if it is in.
On the way back, v = (-1, coefficients) gains b[m] = -a[m, :m] . v / a[m, m] plus independent noise,
which extends the moments of v by a row. Each lane of a vector has its own choice of the last few.

Cross-products square the condition number, so nearly collinear predictors take the same path on a
triangular factor instead. ensemble/_design.py describes it, and the rule for collinear subsets.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from core.elementary cimport exp_nonpositive, log_positive
from core.tiles cimport doubles
from core.vector cimport VEC, ceil_div, line_start, splat, total, vec, vmax, where_less


cdef extern from *:
    int bit_count "__builtin_popcountll"(unsigned long long bits) nogil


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


cdef struct Search:
    Model model
    int64_t first_unit
    vec* by_size  # for each number of free predictors that are in
    vec* scales
    vec* inclusions
    double peak
    double* best_scores  # in falling order
    int64_t* best_subsets
    Py_ssize_t n_best  # 0 when summing


cdef inline Py_ssize_t triangle(Py_ssize_t m) noexcept nogil:
    return m * (m + 1) // 2


cdef void rank(Search* search, vec scores, int64_t subset) noexcept nogil:
    cdef Py_ssize_t lane, place
    cdef double score
    for lane in range(VEC):
        score, place = (<double*> &scores)[lane], search.n_best
        while place and score > search.best_scores[place - 1]:
            place -= 1
            if place + 1 < search.n_best:
                search.best_scores[place + 1] = search.best_scores[place]
                search.best_subsets[place + 1] = search.best_subsets[place]
        if place < search.n_best:
            search.best_scores[place] = score
            search.best_subsets[place] = subset | (search.first_unit + lane) << search.model.n_free


cdef inline vec weigh(
    Search* search, vec rss, vec barred, Py_ssize_t size, int64_t subset, vec* moments
) noexcept nogil:
    cdef vec spread = vmax(rss, splat(search.model.least_rss)) + search.model.offset
    cdef vec score = barred + search.by_size[size] - search.model.power * log_positive(spread)
    if search.n_best:
        if total(vmax(score - search.best_scores[search.n_best - 1], splat(0))):
            rank(search, score, subset)
        return splat(0)
    score = vmax(score - search.peak, splat(-1000))
    exp_nonpositive(&score, 1)
    moments[0] += score
    return score * search.scales[size] * spread


cdef inline vec taken_by_lanes(const Search* search, Py_ssize_t m) noexcept nogil:
    """1 in the lanes whose unit has predictor m, and 0 in the others."""
    cdef vec taken = splat(0)
    cdef Py_ssize_t lane
    for lane in range(VEC):
        (<double*> &taken)[lane] = (search.first_unit + lane) >> (m - 1 - search.model.n_free) & 1
    return taken


cdef vec visit(
    Search* search, Py_ssize_t m, const vec* a, vec barred, Py_ssize_t size, int64_t subset,
    vec* moments, vec* scratch,
) noexcept nogil:
    """Add the weighted v v' over the subsets of predictors 1..m; return their weighted variance."""
    cdef Py_ssize_t i, j, n = triangle(m)
    cdef const vec* row = a + n
    cdef vec* reduced = scratch
    cdef vec* inner = scratch + n
    cdef vec taken = splat(1), variance, other = splat(0), inverse, entry, corner
    cdef bint free = m <= search.model.n_free
    if not free:
        taken = taken_by_lanes(search, m)
    elif m == 1:
        other = weigh(search, a[0], barred, size, subset, moments)
    else:
        other = visit(search, m - 1, a, barred, size, subset, moments, scratch)

    # A subset in which the others explain a predictor has no weight.
    inverse = where_less(row[m], splat(search.model.least_pivot), splat(0), taken / row[m])
    barred = where_less(inverse, 1e-300 * taken, splat(-INFINITY), barred)
    if free:
        size, subset = size + 1, subset | <int64_t> 1 << (m - 1)
    for i in range(m):
        entry = row[i] * inverse
        for j in range(i + 1):
            reduced[triangle(i) + j] = a[triangle(i) + j] - entry * row[j]
            inner[triangle(i) + j] = splat(0)
    if m == 1:
        variance = weigh(search, reduced[0], barred, size, subset, inner)
    else:
        variance = visit(search, m - 1, reduced, barred, size, subset, inner, inner + n)
    if search.n_best:
        return variance

    search.inclusions[m - 1] += taken * inner[0]
    corner = variance
    for i in range(m):
        entry = splat(0)
        for j in range(i + 1):
            entry -= inner[triangle(i) + j] * row[j]
            moments[triangle(i) + j] += inner[triangle(i) + j]
        for j in range(i + 1, m):
            entry -= inner[triangle(j) + i] * row[j]
        moments[n + i] += entry * inverse
        corner -= entry * inverse * row[i]
    moments[n + m] += corner * inverse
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
    Search* search, Py_ssize_t m, const vec* factor, const vec* to_z, const vec* errors,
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
    cdef bint free = m <= search.model.n_free
    if m == 0:
        entry = where_less(collinearity, splat(1), splat(0), splat(-INFINITY))
        return weigh(search, factor[0] * factor[0], entry, size, subset, moments)
    for inside in range(1 + free):
        taken = splat(inside) if free else taken_by_lanes(search, m)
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
        if not search.n_best:
            # v[m] is -row . v plus noise. Apart from that, z[m] rotates to a multiple of z[0].
            for i in range(m):
                row[i] = to_z[n + i] - to_z[n + m] * row[i]
            rotate_in(new_to_z, to_z, row, 1, m, rotations)
        variance = visit_factor(
            search, m - 1, factor if inside else reduced, new_to_z, new_errors, after,
            size + inside, subset | <int64_t> inside << (m - 1), inner, rotations + 2 * m,
        )
        both += variance
        if search.n_best:
            continue
        search.inclusions[m - 1] += taken * inner[0]
        for i in range(m):
            inner[n + i] = row[0] * inner[triangle(i)]
        inner[n + m] = row[0] * inner[n]
        rotate_back(inner, m, rotations)
        entry = inverse * to_z[n + m]
        inner[n + m] += variance * entry * entry  # the noise
        for i in range(n + m + 1):
            moments[i] += inner[i]
    return both


cdef void search_units(
    Model model, int64_t first_unit, double peak, Py_ssize_t n_best, double* scores,
    int64_t* subsets, vec* scratch, double* sums,
) noexcept nogil:
    cdef Search search = Search(model, first_unit, NULL, NULL, NULL, peak, scores, subsets, n_best)
    cdef Py_ssize_t i, lane, size, p = model.p, n = triangle(p + 1)
    cdef vec* moments = scratch + n
    cdef vec* rest
    cdef vec variance
    search.inclusions = moments + n
    search.by_size = search.inclusions + p
    search.scales = search.by_size + p + 1
    memset(moments, 0, (n + p) * sizeof(vec))
    for i in range(n):
        scratch[i] = splat(model.matrix[i])
    for lane in range(VEC):
        for i in range(model.n_free + 1):
            (<double*> (search.by_size + i))[lane] = -INFINITY
            (<double*> (search.scales + i))[lane] = 0
            if search.first_unit + lane < <int64_t> 1 << (p - model.n_free):
                size = i + bit_count(search.first_unit + lane)
                (<double*> (search.by_size + i))[lane] = model.by_size[size]
                (<double*> (search.scales + i))[lane] = model.scales[size]
    rest = search.scales + p + 1
    if model.tolerances:
        memset(rest, 0, n * sizeof(vec))
        for i in range(p + 1):
            rest[triangle(i) + i] = splat(model.tolerances[i] * model.tolerances[i])
        for i in range(n):
            rest[n + i] = splat(model.from_coefficients[i])
        variance = visit_factor(
            &search, p, scratch, rest + n, rest, splat(0), 0, 0, moments, rest + 2 * n
        )
    else:
        variance = visit(&search, p, scratch, splat(0), 0, 0, moments, rest)
    if not n_best:
        for i in range(n + p):
            sums[i] = total(moments[i])
        sums[n + p] = total(variance)


def search(space, int64_t start, int64_t stop, int n_threads, Py_ssize_t n_best=0, double peak=0):
    """For each block of 8 units: its `n_best` scores and subsets or, if that is 0, its sums.

    The sums, weighted by exp(score - peak), are the moments, the inclusions and the variance.
    """
    factor, lower = space.factor, np.tril_indices(space.p + 1)
    packed = (space.gram if factor is None else factor.triangle())[lower]
    cdef Model model = Model(
        doubles(packed), doubles(space.by_size), doubles(space.scales), space.p, space.n_free,
        space.power, space.offset, space.least_rss, space.least_pivot, NULL, NULL,
    )
    if factor is not None:
        from_coefficients = factor.from_coefficients[lower]
        model.tolerances = doubles(factor.tolerances)
        model.from_coefficients = doubles(from_coefficients)
    cdef Py_ssize_t task, p = model.p, n_tasks = ceil_div(8 * (stop - start), VEC)
    cdef Py_ssize_t n = triangle(p + 1)
    scores, subsets = np.full((n_tasks, n_best + 8), -np.inf), np.zeros((n_tasks, n_best + 8), int)
    sums = np.empty((n_tasks, n + p + 1))
    cdef double[:, ::1] scores_out = scores, sums_out = sums
    cdef int64_t[:, ::1] subsets_out = subsets
    cdef double[:, ::1] scratch = np.empty((n_threads, VEC * n * (2 * p + 16) + 512))
    for task in prange(n_tasks, nogil=True, num_threads=n_threads, schedule="dynamic"):
        search_units(
            model, 8 * start + task * VEC, peak, n_best, &scores_out[task, 0],
            &subsets_out[task, 0], <vec*> line_start(&scratch[threadid(), 0]), &sums_out[task, 0],
        )
    return (scores[:, :n_best].ravel(), subsets[:, :n_best].ravel()) if n_best else sums
