"""Minimise a logistic or Poisson loss under a ridge penalty, by preconditioned L-BFGS.

The data and the coefficients are given as in logistic.pyx. With three or more classes, the penalty
is on each class's coefficients less their mean over all the classes.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from bootmix._core.kernels.matrix cimport MatrixView
from linear.likelihood.passes cimport MOMENTS, NOTHING, Model, Plan, model_of, plan_pass, run_pass
from linear.likelihood.preconditioner cimport Preconditioner, add_multiple, dot, precondition


cdef struct Point:
    double loss, objective
    bint single  # whether it was evaluated in float32
    double* coef
    double* gradient  # of the objective
    double* variances  # m + 1, of which one class or counts use the first


cdef struct History:
    # The latest `count` steps and changes of the gradient, in a ring of `capacity`.
    Py_ssize_t size, capacity, count, latest
    double* steps
    double* changes
    double* curvatures  # step . change
    double* weights  # scratch


cdef void add_penalty(const Preconditioner* by, Py_ssize_t m, Point* at) noexcept nogil:
    """Turn the loss's gradient into the objective's."""
    cdef Py_ssize_t c, j, d = by.d, p = d + 1
    cdef double* centre = by.scratch
    cdef double* pull = by.scratch + p
    at.objective = at.loss
    for j in range(d):
        centre[j] = 0
    for c in range(m if m > 1 else 0):
        add_multiple(centre, 1.0 / (m + 1), at.coef + c * p, d)
    for c in range(m):
        for j in range(d):
            pull[j] = by.strengths[j] * (at.coef[c * p + j] - centre[j])
        add_multiple(at.gradient + c * p, 1, pull, d)
        at.objective += dot(pull, at.coef + c * p, d) / 2
        if not by.intercept:
            at.gradient[c * p + d] = 0


cdef void evaluate(
    const Model* model, const Preconditioner* by, const double* least_variances, bint single,
    object thread_count, double* sums, Point* at,
) except *:
    cdef Plan plan = plan_pass(model, single, NOTHING)
    cdef Py_ssize_t c, p = by.d + 1
    run_pass(model, &plan, at.coef, thread_count, sums)
    at.loss, at.single = sums[0], single
    for c in range(model.m + 1):
        at.variances[c] = max(sums[1 + c], least_variances[c])
    for c in range(model.m):
        memcpy(at.gradient + c * p, sums + plan.gradient_at + c * plan.width, 8 * p)
    add_penalty(by, model.m, at)


cdef double largest_slope(const Model* model, const double* gradient, double* first) noexcept nogil:
    """The gradient's largest entry, for X in its own origin and for every class."""
    cdef Py_ssize_t c, j, d = model.rows.d, p = d + 1
    cdef const double* row
    cdef double largest = 0
    for j in range(p):
        first[j] = 0
    for c in range(model.m + 1):
        row = <const double*> first if c == model.m else gradient + c * p
        largest = max(largest, fabs(row[d]))
        for j in range(d):
            largest = max(largest, fabs(row[j] + model.origin[j] * row[d]))
        if c < model.m:
            add_multiple(first, 1, row, p)
    return largest


cdef void find_ascent(
    const History* past, const Preconditioner* by, Py_ssize_t m, const Point* at, double* out,
    double* scratch,
) noexcept nogil:
    """The approximate inverse Hessian times the gradient, by the two loops of L-BFGS."""
    cdef Py_ssize_t age, i, j, size = past.size
    cdef double factor
    memcpy(out, at.gradient, 8 * size)
    for age in range(past.count):
        i = (past.latest + past.capacity - age) % past.capacity
        past.weights[i] = dot(past.steps + i * size, out, size) / past.curvatures[i]
        add_multiple(out, -past.weights[i], past.changes + i * size, size)
    precondition(by, at.variances, m, out)
    if past.count:  # match the preconditioner's scale to the latest curvature
        memcpy(scratch, past.changes + past.latest * size, 8 * size)
        precondition(by, at.variances, m, scratch)
        factor = dot(scratch, past.changes + past.latest * size, size)
        factor = past.curvatures[past.latest] / factor
        for j in range(size):
            out[j] *= factor
    for age in range(past.count - 1, -1, -1):
        i = (past.latest + past.capacity - age) % past.capacity
        factor = past.weights[i] - dot(past.changes + i * size, out, size) / past.curvatures[i]
        add_multiple(out, factor, past.steps + i * size, size)


cdef void remember(History* past, const Point* old, const Point* new) noexcept nogil:
    cdef Py_ssize_t j, size = past.size, i = (past.latest + 1) % past.capacity
    for j in range(size):
        past.steps[i * size + j] = new.coef[j] - old.coef[j]
        past.changes[i * size + j] = new.gradient[j] - old.gradient[j]
    past.curvatures[i] = dot(past.steps + i * size, past.changes + i * size, size)
    if past.curvatures[i] > 0:  # as it is for a convex loss, but for rounding
        past.latest, past.count = i, min(past.count + 1, past.capacity)
    else:
        past.count = min(past.count, past.capacity - 1)


def moments(
    MatrixView X not None, const int32_t[::1] labels, const double[:, ::1] counts,
    const double[::1] origin, const double[:, ::1] coef, bint single, thread_count,
):
    """The loss, the total variance of each class or of the counts, the gradient, and each column's
    weighted sum and sum of squares."""
    cdef Py_ssize_t m = coef.shape[0], p = coef.shape[1]
    cdef Model model = model_of(X.rows, labels, counts, origin, m)
    cdef Plan plan = plan_pass(&model, single, MOMENTS)
    sums = np.empty(plan.size)
    cdef double[::1] totals = sums
    run_pass(&model, &plan, &coef[0, 0], thread_count, &totals[0])
    table = sums[plan.gradient_at :].reshape(m + 2, -1)
    variances = sums[1 : 2 + m if m > 1 else 2]
    return totals[0], variances, table[:m, :p], table[m, : p - 1], table[m + 1, : p - 1]


def minimise(
    MatrixView X not None, const int32_t[::1] labels, const double[:, ::1] counts,
    const double[::1] origin, const double[:, ::1] coef,
    double loss, const double[::1] variances, const double[:, :] gradient, bint began_single,
    const double[::1] strengths, bint intercept,
    const double[::1] mean, const double[::1] scales, const double[::1] rest,
    const double[:, ::1] axes, const double[::1] axis_variances, const double[::1] axis_strengths,
    double decrement_goal, double relative_goal, double slope_goal, double rounding,
    Py_ssize_t max_iter, Py_ssize_t memory, bint single, thread_count,
):
    """Descend from `coef`, where `moments` gave the loss, the variances and the gradient.

    The decrement is the gradient times the step. It stops when that, its ratio to the objective
    and the gradient's largest entry all meet their goals, or when it is below `rounding`.
    With `single`, passes are in float32 until that limits them. For float64 X, the last never is.

    Returns the coefficients, the loss, the objective's gradient, the decrement, the largest entry,
    and the number of steps.
    """
    cdef Py_ssize_t m = coef.shape[0], p = coef.shape[1], d = p - 1, size = m * p, rank = len(axes)
    cdef Py_ssize_t c, j, _, n_iter = 0, since_best = 0
    cdef Model model = model_of(X.rows, labels, counts, origin, m)
    work = np.empty((6 + 2 * memory) * size + 2 * memory + m * (p + 9) + 8 + rank + 2 * p)
    cdef double[::1] view = work
    cdef double* vectors = &view[0]
    cdef double* ascent = vectors + 4 * size
    cdef double* small = vectors + (6 + 2 * memory) * size
    cdef double* least = small + 2 * (m + 1)
    cdef double* sums = small + 3 * (m + 1) + 2 * memory + rank + 2 * p
    cdef Point here = Point(loss, 0, began_single, vectors, vectors + size, small)
    cdef Point trial = Point(0, 0, False, vectors + 2 * size, vectors + 3 * size, small + m + 1)
    cdef History past = History(
        size, memory, 0, 0, vectors + 6 * size, vectors + (6 + memory) * size,
        least + m + 1, least + m + 1 + memory,
    )
    cdef Preconditioner by = Preconditioner(
        d, rank, intercept, &mean[0], &scales[0], &strengths[0], &rest[0], NULL, NULL, NULL,
        least + m + 1 + 2 * memory,
    )
    if rank:
        by.axes = &axes[0, 0]
        by.axis_variances, by.axis_strengths = &axis_variances[0], &axis_strengths[0]
    cdef double decrement, goal, slope, steepest, length, gain, rate, total_variance = 0
    cdef double before = INFINITY, best = INFINITY
    cdef bint done, accepted

    memcpy(here.coef, &coef[0, 0], 8 * size)
    for c in range(m):
        for j in range(p):
            here.gradient[c * p + j] = gradient[c, j]
    for c in range(m + 1):
        here.variances[c] = variances[c] if c < len(variances) else 0
        total_variance += here.variances[c]
    for c in range(m + 1):
        least[c] = max(1e-8 * here.variances[c], 1e-18 * total_variance)
        here.variances[c] = max(here.variances[c], least[c])
    add_penalty(&by, m, &here)

    while True:
        with nogil:
            find_ascent(&past, &by, m, &here, ascent, ascent + size)
            decrement = dot(ascent, here.gradient, size)
            slope = largest_slope(&model, here.gradient, by.scratch)
        goal = min(decrement_goal, relative_goal * here.objective)
        rate = min(decrement / before, 1) if n_iter else 1
        # Where each step gains much, any method ends well beyond its goal. So does this one.
        steepest = slope_goal * min(max(2 * sqrt(rate), 0.25), 1)
        done = decrement <= rounding or (decrement <= goal and slope <= steepest)
        if done or n_iter == max_iter:
            if not here.single or (model.rows.single and decrement > rounding):
                break
            single = False
            evaluate(&model, &by, least, False, thread_count, sums, &here)
            continue

        before = decrement
        since_best, best = 0 if decrement < best else since_best + 1, min(best, decrement)
        if decrement < 3e-13 * total_variance or since_best > 15:
            single = False  # float32 can tell no more
        elif not model.rows.single:
            if decrement * rate <= goal and slope * sqrt(rate) <= steepest:
                single = False  # the next point may be the last

        # The objective is positive, so a step that promises to gain much more than all of it is too
        # long. It could land where every row is fitted, and no curvature is left to guide the next.
        length, accepted = min(1, 1.5 * here.objective / decrement), False
        for _ in range(6 if single else 40):
            memcpy(trial.coef, here.coef, 8 * size)
            add_multiple(trial.coef, -length, ascent, size)
            evaluate(&model, &by, least, single, thread_count, sums, &trial)
            gain = here.objective - trial.objective
            # Where the gain is lost in rounding, the slope shows whether the step went too far.
            accepted = gain >= 1e-4 * length * decrement or (
                gain >= -(2e-6 if single or here.single else 1e-12) * here.objective
                and dot(ascent, trial.gradient, size) >= -0.9 * decrement
            )
            if accepted:
                break
            gain = length * decrement / (2 * (length * decrement - gain))  # a parabola's minimum
            length *= min(gain, 0.5) if gain > 0.1 else 0.1
        if accepted:
            remember(&past, &here, &trial)
            here, trial = trial, here
            n_iter += 1
        elif single or here.single:
            single = False
            evaluate(&model, &by, least, False, thread_count, sums, &here)
        else:
            break

    found = work[here.coef - vectors : here.coef - vectors + 2 * size].reshape(2, m, p).copy()
    return found[0], here.loss, found[1], decrement, slope, n_iter
