"""Fit a mixture of Gaussians to weighted particles, by splitting components while that pays."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memset

from core.vector cimport LINE, VEC, ceil_div, line_start, splat, total, vec, where_less
from mcmc.components cimport (
    Cloud, Gaussian, Scratch, copy_gaussian, estimate, expect, maximise,
)
from mcmc.whitening cimport squared_distances


cdef enum:
    MOST = 32  # components
    MOST_ROUNDS = 8
    ITERATIONS = 3  # of EM for a split. Twice as many follow each round of splits
    NEIGHBOURS = 16  # among which a particle's copies are sought

MOST_COMPONENTS = MOST


cdef struct Search:
    Cloud whole, part  # the part has the points of the component that is being split
    Scratch scratch
    vec* cuts  # three rows: for each way to begin a split, 1 for the points on one side of it
    double* centre
    double* unit
    double* direction
    Gaussian mixture[MOST]
    Gaussian pair[2]
    Gaussian best_pair[2]


cdef inline double* take(size_t* address, Py_ssize_t size) noexcept nogil:
    cdef size_t start = address[0]
    address[0] += ceil_div(size, LINE) * LINE * sizeof(double)
    return <double*> start


cdef size_t lay_out(
    Search* search, size_t memory, Py_ssize_t n, Py_ssize_t d, Py_ssize_t most
) noexcept nogil:
    """Takes memory from this address on, and returns where that ends."""
    cdef Py_ssize_t k, stride = ceil_div(n, VEC), row = stride * VEC
    cdef Cloud* cloud
    cdef Gaussian* one
    for k in range(2):
        cloud = &search.part if k else &search.whole
        cloud.x, cloud.weights = <vec*> take(&memory, d * row), <vec*> take(&memory, row)
        cloud.squares = <vec*> take(&memory, row)
        cloud.shares = <vec*> take(&memory, (2 if k else most) * row)
        cloud.stride, cloud.d = stride, d
    search.scratch.gaps = <vec*> take(&memory, d * VEC)
    search.scratch.products = <vec*> take(&memory, d * (d + 1) // 2 * VEC)
    search.scratch.root, search.scratch.inverse = take(&memory, d * d), take(&memory, d * d)
    search.scratch.variances, search.cuts = take(&memory, d), <vec*> take(&memory, 3 * row)
    search.centre, search.unit = take(&memory, d), take(&memory, d)
    search.direction = take(&memory, d)
    for k in range(most + 4):
        one = &search.pair[k] if k < 2 else &search.best_pair[k - 2] if k < 4 else NULL
        one = one if one else &search.mixture[k - 4]
        one.mean, one.whitening = take(&memory, d), take(&memory, d * d)
    return memory


cdef void pad(Cloud* cloud, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j, row = cloud.stride * VEC
    cloud.n = ceil_div(count, VEC)
    for i in range(count, cloud.n * VEC):
        (<double*> cloud.weights)[i] = (<double*> cloud.squares)[i] = 0
        for j in range(cloud.d):
            (<double*> cloud.x)[j * row + i] = (<double*> cloud.x)[j * row]


cdef void load(
    Search* search, const double* points, const double* log_weights, Py_ssize_t n
) noexcept nogil:
    """Merge copies, make the weights add up to their effective number, and standardise."""
    cdef Cloud* cloud = &search.whole
    cdef Py_ssize_t i, j, k, count = 0, d = cloud.d
    cdef double* weights = <double*> cloud.weights
    cdef int64_t* sources = <int64_t*> search.cuts
    cdef double* row
    cdef double weight, centre, unit, top = -INFINITY, mass = 0, squares = 0
    for i in range(n):
        top = max(top, log_weights[i])
    for i in range(n):
        if log_weights[i] - top > -14:
            weight = exp(log_weights[i] - top)
            for k in range(max(0, count - NEIGHBOURS), count):
                if points[sources[k]] == points[i * d]:
                    if not memcmp(points + sources[k], points + i * d, d * sizeof(double)):
                        weights[k] += weight
                        break
            else:
                sources[count], weights[count] = i * d, weight
                count += 1
    for i in range(count):
        mass, squares = mass + weights[i], squares + weights[i] * weights[i]
    for i in range(count):
        weights[i] *= mass / squares
        (<double*> cloud.squares)[i] = weights[i] * weights[i]
    mass *= mass / squares
    for j in range(d):
        row, centre, unit = <double*> (cloud.x + j * cloud.stride), 0, 0
        for i in range(count):
            row[i] = points[sources[i] + j]
            centre += weights[i] * (row[i] - row[0])
        centre = row[0] + centre / mass
        for i in range(count):
            unit += weights[i] * fabs(row[i] - centre)
        unit = unit / mass if unit > 0 else 1e-3 * fabs(centre) + (centre == 0)
        for i in range(count):
            row[i] = (row[i] - centre) / unit
        search.centre[j], search.unit[j] = centre, unit
    pad(cloud, count)


cdef void select(Cloud whole, Py_ssize_t k, Cloud* part) noexcept nogil:
    """The points in which component k has any share to speak of."""
    cdef const double* shares = <double*> (whole.shares + k * whole.stride)
    cdef Py_ssize_t i, j, count = 0, row = whole.stride * VEC
    for i in range(whole.n * VEC):
        if shares[i] > 0.02 and (<double*> whole.weights)[i] > 0:
            (<double*> part.weights)[count] = (<double*> whole.weights)[i] * shares[i]
            (<double*> part.squares)[count] = (<double*> whole.squares)[i] * shares[i]
            for j in range(whole.d):
                (<double*> part.x)[j * row + count] = (<double*> whole.x)[j * row + i]
            count += 1
    pad(part, count)


cdef void cut_two_humps(Cloud part, const Gaussian* parent, vec* cut) noexcept nogil:
    """Across the coordinate that is most like two points, whose kurtosis is 1 + skewness^2."""
    cdef Py_ssize_t j, v, chosen = 0
    cdef vec gap, term, second, third, fourth
    cdef double variance, lean, excess, least = INFINITY, middle = 0
    for j in range(part.d):
        second = third = fourth = splat(0)
        for v in range(part.n):
            gap = part.x[j * part.stride + v] - parent.mean[j]
            term = part.weights[v] * gap * gap
            second, third, fourth = second + term, third + term * gap, fourth + term * gap * gap
        variance, lean = total(second) / parent.mass, total(third) / total(second)
        excess = (total(fourth) / total(second) - lean * lean) / variance
        if excess < least:
            least, chosen, middle = excess, j, parent.mean[j] + lean / 2
    for v in range(part.n):
        cut[v] = where_less(part.x[chosen * part.stride + v], splat(middle), splat(1), splat(0))


cdef void cut_by_distance(Search* search, const Gaussian* parent, vec* cuts) noexcept nogil:
    """Two cuts: the core from the tails, and across the direction in which the far points lie."""
    cdef Cloud part = search.part
    cdef Py_ssize_t i, j, v, d = part.d
    cdef vec* whitened = search.scratch.gaps
    cdef vec* leaning = search.scratch.products
    cdef vec distance, along, edge = splat(d + sqrt(2.0 * d))
    memset(leaning, 0, d * sizeof(vec))
    for v in range(part.n):
        distance = squared_distances(
            part.x + v, part.stride, parent.mean, parent.whitening, d, whitened
        )
        cuts[v] = where_less(distance, edge, splat(1), splat(0))
        for j in range(d):
            leaning[j] += part.weights[v] * distance * whitened[j]
    memset(search.direction, 0, d * sizeof(double))
    for i in range(d):
        for j in range(i + 1):
            search.direction[j] += total(leaning[i]) * parent.whitening[i * d + j]
    for v in range(part.n):
        along = splat(0)
        for j in range(d):
            along += search.direction[j] * (part.x[j * part.stride + v] - parent.mean[j])
        cuts[part.stride + v] = where_less(along, splat(0), splat(1), splat(0))


cdef double try_split(Search* search, Py_ssize_t k) noexcept nogil:
    """Leave the best split of component k in `best_pair`, and return its gain or -inf.

    Less than 0.02 for each point does not repay the work of another component.
    """
    select(search.whole, k, &search.part)
    cdef Cloud part = search.part
    cdef Py_ssize_t v, way, _
    cdef double score, unsplit, best = -INFINITY
    for v in range(part.n):
        part.shares[v] = splat(1)
    if not estimate(part, part.shares, search.scratch, search.pair):
        return -INFINITY
    unsplit = expect(part, 1, search.scratch, search.pair) + 0.02 * search.pair[0].mass
    cut_two_humps(part, search.pair, search.cuts)
    cut_by_distance(search, search.pair, search.cuts + part.stride)
    for way in range(3):
        for v in range(part.n):
            part.shares[v] = search.cuts[way * part.stride + v]
            part.shares[part.stride + v] = 1 - part.shares[v]
        for _ in range(ITERATIONS):
            if maximise(part, 2, search.scratch, search.pair) < 2:
                break
            score = expect(part, 2, search.scratch, search.pair)
            if score > best:
                best = score
                for v in range(2):
                    copy_gaussian(search.best_pair + v, search.pair + v, part.d)
    return best - unsplit


cdef void report(
    const Search* search, Py_ssize_t count, Py_ssize_t most, double* weights, double* means,
    double* whitenings,
) noexcept nogil:
    """In the points' own units."""
    cdef Py_ssize_t k, i, j, d = search.whole.d
    cdef const Gaussian* one
    cdef double mass = 0
    for k in range(count):
        mass += search.mixture[k].mass
    memset(weights, 0, most * sizeof(double))
    for k in range(count):
        one = search.mixture + k
        weights[k] = one.mass / mass
        for i in range(d):
            means[k * d + i] = search.centre[i] + search.unit[i] * one.mean[i]
            for j in range(d):
                whitenings[(k * d + i) * d + j] = one.whitening[i * d + j] / search.unit[j]


cdef void fit(
    double* memory, const double* points, const double* log_weights, Py_ssize_t n, Py_ssize_t d,
    Py_ssize_t most, int n_forced, double* weights, double* means, double* whitenings,
) noexcept nogil:
    cdef Search search
    cdef Py_ssize_t k, before, turn, _, count = 1
    cdef double score, best
    cdef Gaussian* mixture = search.mixture
    lay_out(&search, <size_t> line_start(memory), n, d, most)
    load(&search, points, log_weights, n)
    for k in range(search.whole.n):
        search.whole.shares[k] = splat(1)
    if not estimate(search.whole, search.whole.shares, search.scratch, mixture):
        memset(mixture.whitening, 0, d * d * sizeof(double))
        for k in range(d):
            mixture.mass, mixture.mean[k], mixture.whitening[k * d + k] = 1, 0, 0.5
        report(&search, 1, most, weights, means, whitenings)
        return
    best = expect(search.whole, 1, search.scratch, mixture)
    report(&search, 1, most, weights, means, whitenings)
    for turn in range(MOST_ROUNDS):
        before = count
        for k in range(before):
            if count < most and try_split(&search, k) > (-INFINITY if turn < n_forced else 0):
                copy_gaussian(mixture + k, search.best_pair, d)
                copy_gaussian(mixture + count, search.best_pair + 1, d)
                count += 1
        if count == before:
            return
        score = expect(search.whole, count, search.scratch, mixture)
        for _ in range(2 * ITERATIONS):
            count = maximise(search.whole, count, search.scratch, mixture)
            if not count:
                return
            score = expect(search.whole, count, search.scratch, mixture)
        if score > best:
            best = score
            report(&search, count, most, weights, means, whitenings)
        elif turn > n_forced:
            return


def fit_mixtures(
    const double[:, ::1] points, const double[::1] log_weights, const int64_t[::1] edges,
    Py_ssize_t most, int n_forced, int n_threads,
):
    """The weights, means and whitenings of a mixture for the points between each pair of edges.

    Of the `most` components, those that are not used come last and have no weight. The first
    `n_forced` rounds split every component, since a row of modes gains little from one split.
    """
    cdef Py_ssize_t p, n_parts = edges.shape[0] - 1, d = points.shape[1], longest = 0
    cdef Search search
    if not 1 <= most <= MOST:
        raise ValueError(f"A mixture must have from 1 to {MOST} components.")
    for p in range(n_parts):
        if not 0 <= edges[p] < edges[p + 1] <= min(points.shape[0], log_weights.shape[0]):
            raise ValueError("The edges must increase, and lie among the points.")
        longest = max(longest, edges[p + 1] - edges[p])
    cdef Py_ssize_t size = lay_out(&search, 0, longest, d, most) // sizeof(double)
    cdef double[:, ::1] memory = np.empty((n_parts, size + LINE))
    found = np.empty((n_parts, most)), np.empty((n_parts, most, d)), np.empty((n_parts, most, d, d))
    cdef double[:, ::1] weights = found[0]
    cdef double[:, :, ::1] means = found[1]
    cdef double[:, :, :, ::1] whitenings = found[2]
    for p in prange(n_parts, nogil=True, num_threads=n_threads):
        fit(
            &memory[p, 0], &points[edges[p], 0], &log_weights[edges[p]], edges[p + 1] - edges[p], d,
            most, n_forced, &weights[p, 0], &means[p, 0, 0], &whitenings[p, 0, 0, 0],
        )
    return found
