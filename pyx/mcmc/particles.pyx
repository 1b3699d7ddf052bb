"""The steps of sequential Monte Carlo: temper, propose, accept, and tell how far that has gone.

A proposal is reversible for a mixture q of t distributions, so it is accepted by the ratio of the
target to q. It is either a fresh draw from q, or a Crank-Nicolson step within one component.
"""

import numpy as np

from cython.parallel cimport parallel, prange, threadid
from libc.math cimport INFINITY, M_PI, exp, fabs, lgamma, log, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from core.elementary cimport exp_nonpositive, log_positive
from core.streams cimport Seed, Stream, open_stream
from core.variates cimport gamma, normal, uniform
from core.vector cimport LINE, VEC, ceil_div, line_start, splat, total, vec, vmax
from graph.function cimport Function, Points, Workspace, close_workspace
from graph.lanes cimport any_lane, blend, is_equal, lane_at, mask
from mcmc.whitening cimport squared_distances, to_shares


cdef enum:
    SAMPLE = 33  # values of a column, from which its quartiles are judged


cdef struct Mixture:
    const double* weights
    const double* log_heights
    const double* means
    const double* whitenings
    Py_ssize_t count, d
    double dof


cdef struct Sweep:
    const double* points
    double* proposed
    double* log_mixtures
    double* thresholds
    double* log_priors
    double* log_likelihoods
    const Function* prior
    const Function* likelihood
    Seed seed
    uint64_t number
    double step_size


cdef struct Tile:
    # The scratch of one thread. The first four have a vector for each coordinate.
    vec* x
    vec* y
    vec* noise
    vec* work
    vec* shares  # for each component, as are the squared distances
    vec* distances


cdef inline vec log_mixture(Mixture q, const vec* x, Tile tile) noexcept nogil:
    """It leaves each component's share and squared distance in the tile."""
    cdef Py_ssize_t k, d = q.d
    for k in range(q.count):
        tile.distances[k] = squared_distances(
            x, 1, q.means + k * d, q.whitenings + k * d * d, d, tile.work
        )
        tile.shares[k] = log_positive(q.dof + tile.distances[k])
        tile.shares[k] = q.log_heights[k] - (q.dof + d) / 2 * tile.shares[k]
    return to_shares(tile.shares, 1, q.count)


cdef inline Py_ssize_t draw_lane(
    Mixture q, Stream* stream, double step_size, Tile tile, int lane, double* kept
) noexcept nogil:
    """Returns the component, and writes the noise and how much of the old point is `kept`."""
    cdef Py_ssize_t j, k = 0
    cdef double size, u = uniform(stream)
    while k < q.count - 1:
        u -= lane_at(tile.shares[k], lane) if step_size else q.weights[k]
        if u < 0:
            break
        k += 1
    if step_size:  # half of the steps are shorter, for particles in a place that q does not fit
        size = step_size * min(1.0, 2 * uniform(stream)) ** 2
        kept[0] = sqrt(1 - size * size)
        u = (q.dof + lane_at(tile.distances[k], lane)) / (2 * gamma(stream, (q.dof + q.d) / 2))
        size *= sqrt(u)
    else:
        kept[0], size = 0, sqrt(q.dof / (2 * gamma(stream, q.dof / 2)))
    for j in range(q.d):
        (<double*> tile.noise)[j * VEC + lane] = size * normal(stream)
    return k


cdef inline void move_lanes(Mixture q, Tile tile, vec components, vec kept) noexcept nogil:
    cdef Py_ssize_t k, i, j, d = q.d
    cdef const double* row
    cdef vec one
    cdef mask chosen
    for k in range(q.count):
        chosen = is_equal(components, splat(k))
        for i in range(d * any_lane(chosen)):
            row, one = q.whitenings + (k * d + i) * d, tile.noise[i]
            for j in range(i):
                one -= row[j] * tile.work[j]
            tile.work[i] = one * (1 / row[i])
            one = q.means[k * d + i] + (kept * (tile.x[i] - q.means[k * d + i]) + tile.work[i])
            tile.y[i] = blend(chosen, one, tile.y[i])


cdef void propose_group(
    const Sweep* sweep, Mixture q, Py_ssize_t first, Py_ssize_t count, double* memory,
    Workspace* workspaces,
) noexcept nogil:
    """Spare lanes repeat the last particle."""
    cdef Py_ssize_t i, j, d = q.d
    cdef vec* start = <vec*> memory
    cdef Tile tile = Tile(
        start, start + d, start + 2 * d, start + 3 * d, start + 4 * d, start + 4 * d + q.count
    )
    cdef Points points = Points(<double*> tile.y, count, 1, VEC)
    cdef double components[VEC]
    cdef double kept[VEC]
    cdef double uniforms[VEC]
    cdef Stream stream
    cdef vec before, after, threshold
    cdef int lane
    for lane in range(VEC):
        i = first + min(lane, count - 1)
        for j in range(d):
            (<double*> tile.x)[j * VEC + lane] = sweep.points[i * d + j]
    before = log_mixture(q, tile.x, tile)
    for lane in range(VEC):
        open_stream(&stream, sweep.seed, first + min(lane, count - 1), sweep.number)
        components[lane] = draw_lane(q, &stream, sweep.step_size, tile, lane, kept + lane)
        uniforms[lane] = uniform(&stream)
    move_lanes(q, tile, (<vec*> components)[0], (<vec*> kept)[0])
    after = log_mixture(q, tile.y, tile)
    threshold = after - before + log_positive((<vec*> uniforms)[0])
    for lane in range(count):
        sweep.log_mixtures[2 * (first + lane)] = lane_at(before, lane)
        sweep.log_mixtures[2 * (first + lane) + 1] = lane_at(after, lane)
        sweep.thresholds[first + lane] = lane_at(threshold, lane)
        for j in range(d):
            sweep.proposed[(first + lane) * d + j] = (<double*> tile.y)[j * VEC + lane]
    if not sweep.prior:
        return
    sweep.prior.evaluate(sweep.prior, workspaces, &points, True, sweep.log_priors + first)
    for lane in range(count):  # the likelihood is never asked about a point outside the prior
        if not fabs(sweep.log_priors[first + lane]) < INFINITY:
            for j in range(d):
                (<double*> tile.y)[j * VEC + lane] = (<double*> tile.x)[j * VEC + lane]
    sweep.likelihood.evaluate(
        sweep.likelihood, workspaces + 1, &points, True, sweep.log_likelihoods + first
    )


def propose(
    const double[:, ::1] points, Py_ssize_t boundary, const double[:, ::1] weights,
    const double[:, :, ::1] means, const double[:, :, :, ::1] whitenings, double dof,
    double step_size, Seed seed, uint64_t number, size_t prior, size_t likelihood,
    double[:, ::1] proposed, double[::1] log_priors, double[::1] log_likelihoods,
    double[:, ::1] log_mixtures, double[::1] thresholds, int n_threads,
):
    """Write a proposal for each particle, and the rise in the log target that would accept it.

    The particles before `boundary` use the last mixture, and the others the first. A `step_size`
    of 0 asks for fresh draws. Particle i draws from the stream (seed, i, `number`). If `prior` and
    `likelihood` are the addresses of Functions and not 0, their values are written too.
    `log_mixtures` gets log q at each particle and at its proposal.
    """
    cdef Py_ssize_t n = points.shape[0], d = points.shape[1], most = weights.shape[1]
    cdef Py_ssize_t side, p, k, j, g, first, n_before = ceil_div(boundary, VEC)
    cdef double[:, ::1] log_heights = np.empty((2, most))
    cdef double[:, ::1] scratch = np.empty((n_threads, (4 * d + 2 * most) * VEC + 2 * LINE))
    cdef int64_t[:, ::1] workspaces = np.zeros((n_threads, 2 * LINE), np.int64)  # two for each
    cdef Mixture mixtures[2]
    cdef Sweep sweep = Sweep(
        &points[0, 0], &proposed[0, 0], &log_mixtures[0, 0], &thresholds[0], &log_priors[0],
        &log_likelihoods[0], <const Function*> prior, <const Function*> likelihood, seed, number,
        step_size,
    )
    cdef double height = lgamma((dof + d) / 2) - lgamma(dof / 2)
    height += (dof * log(dof) - d * log(M_PI)) / 2
    for side in range(2):
        p, k = 0 if side else weights.shape[0] - 1, 0
        while k < most and weights[p, k] > 0:
            log_heights[side, k] = height + log(weights[p, k])
            for j in range(d):
                log_heights[side, k] += log(whitenings[p, k, j, j])
            k += 1
        mixtures[side] = Mixture(
            &weights[p, 0], &log_heights[side, 0], &means[p, 0, 0], &whitenings[p, 0, 0, 0], k, d,
            dof,
        )
    with nogil, parallel(num_threads=n_threads):
        for g in prange(n_before + ceil_div(n - boundary, VEC), schedule="guided"):
            side = g >= n_before
            first = boundary + (g - n_before) * VEC if side else g * VEC
            propose_group(
                &sweep, mixtures[side], first,
                min(<Py_ssize_t> VEC, (n if side else boundary) - first),
                line_start(&scratch[threadid(), 0]), <Workspace*> &workspaces[threadid(), 0],
            )
        close_workspace(<Workspace*> &workspaces[threadid(), 0])
        close_workspace(<Workspace*> &workspaces[threadid(), 0] + 1)


def accept(
    double[:, ::1] points, double[::1] log_priors, double[::1] log_likelihoods,
    const double[:, ::1] proposed, const double[::1] new_priors, const double[::1] new_likelihoods,
    const double[::1] thresholds, double power, double floor,
):
    """Returns how many moved, and the first proposal whose likelihood is NaN or +inf, or -1.

    Such a proposal is merely rejected if its log prior is below `floor`.
    """
    cdef Py_ssize_t i, count = 0, faulty = -1, d = points.shape[1]
    cdef double rise
    with nogil:
        for i in range(points.shape[0]):
            if not fabs(new_priors[i]) < INFINITY:
                continue
            if not new_likelihoods[i] < INFINITY:
                if faulty < 0 and new_priors[i] >= floor:
                    faulty = i
                continue
            rise = new_priors[i] - log_priors[i] + power * (new_likelihoods[i] - log_likelihoods[i])
            if rise > thresholds[i]:
                memcpy(&points[i, 0], &proposed[i, 0], d * sizeof(double))
                log_priors[i], log_likelihoods[i] = new_priors[i], new_likelihoods[i]
                count += 1
    return count, faulty


cdef double effective_size(const vec* gaps, Py_ssize_t count, double rise) noexcept nogil:
    cdef vec weight, summed = splat(0), squares = splat(0)
    cdef Py_ssize_t v
    for v in range(count):
        weight = vmax(rise * gaps[v], splat(-200))
        exp_nonpositive(&weight, 1)
        summed, squares = summed + weight, squares + weight * weight
    return total(summed) ** 2 / total(squares)


def next_rise(const double[::1] log_likelihoods, double most, double share):
    """The rise in the likelihood's power, up to `most`, that leaves this effective `share`.

    It is found to about 1%, by bisecting its logarithm.
    """
    cdef Py_ssize_t i, _, n = log_likelihoods.shape[0], count = ceil_div(n, VEC)
    cdef double[::1] gaps = np.empty(count * VEC)
    cdef double middle, top = -INFINITY, low = -720, high = log(most)
    for i in range(n):
        top = max(top, log_likelihoods[i])
    for i in range(count * VEC):
        gaps[i] = log_likelihoods[i] - top if i < n else -INFINITY
    if effective_size(<vec*> &gaps[0], count, most) >= share * n:
        return most
    for _ in range(16):
        middle = (low + high) / 2
        if effective_size(<vec*> &gaps[0], count, exp(middle)) >= share * n:
            low = middle
        else:
            high = middle
    return exp(low)


def greatest_correlation(const double[:, ::1] before, const double[:, ::1] after):
    """Among those of each column with its later self, or 0 if that is greater.

    So that a few far values do not decide, all are cut off at twice the interquartile range from
    the median of `after`.
    """
    cdef Py_ssize_t i, j, k, n = before.shape[0]
    cdef double some[SAMPLE]
    cdef double centre, unit, a, b, sum_a, sum_b, aa, ab, bb, greatest = 0
    with nogil:
        for j in range(before.shape[1]):
            for i in range(SAMPLE):
                a, k = after[i * n // SAMPLE, j], i
                while k and some[k - 1] > a:
                    some[k], k = some[k - 1], k - 1
                some[k] = a
            centre, unit = some[SAMPLE // 2], some[3 * SAMPLE // 4] - some[SAMPLE // 4]
            unit = 1 / unit if unit > 1e-300 else 0
            sum_a = sum_b = aa = ab = bb = 0
            for i in range(n):
                a = max(-2.0, min(2.0, (before[i, j] - centre) * unit))
                b = max(-2.0, min(2.0, (after[i, j] - centre) * unit))
                sum_a, sum_b, aa, ab, bb = sum_a + a, sum_b + b, aa + a * a, ab + a * b, bb + b * b
            aa, bb = aa - sum_a * sum_a / n, bb - sum_b * sum_b / n
            if aa > 1e-9 and bb > 1e-9:
                greatest = max(greatest, (ab - sum_a * sum_b / n) / sqrt(aa * bb))
    return greatest
