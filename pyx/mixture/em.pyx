"""EM for a Gaussian mixture: one fused pass for the E-step and the moments, and prediction."""

import numpy as np

from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from core.elementary cimport log_positive
from core.enums cimport CONVERGED, EXHAUSTED, NOT_FINITE, NOT_POSITIVE, RUNNING
from core.tiles cimport STRIP, STRIP_USED, TILE, Rows, block_end, load_tile, row_number, view_rows
from core.vector cimport VEC, ceil_div, splat, total, vec, where_less
from mixture.model cimport (
    AGAIN, OVERFLOWED, SINGULAR, UPDATED, Model, Moments, Outcome,
    derive, maximize, moments_size, view_model, view_moments,
)
from mixture.tile cimport (
    Tile, add_moments, exponentiate, log_densities, log_likelihood, make_features, normalise,
    tile_doubles, view_tile,
)


cdef struct Rules:
    double reg_covar, tol, total_weight
    Py_ssize_t max_iter


cdef struct Progress:
    int status  # a Status
    Py_ssize_t n_iter, retries
    double lower_bound


cdef struct Given:
    # Responsibilities that stand in for the E-step, for the rows from `start` on.
    const int32_t* labels
    const double* shares
    Py_ssize_t start


cdef inline void load_given(
    const Model* model, Tile tile, Given given, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, c, row
    cdef double* shares = <double*> tile.shares
    cdef const double* weights = <double*> tile.weights
    memset(shares, 0, model.k * STRIP * sizeof(vec))
    for i in range(count):
        row = start - given.start + i
        if given.labels:
            shares[given.labels[row] * STRIP * VEC + i] = weights[i]
        else:
            for c in range(model.k):
                shares[c * STRIP * VEC + i] = weights[i] * given.shares[row * model.k + c]


cdef void sum_block(
    const Rows* rows, const Model* model, Given given, Py_ssize_t block,
    double* scratch, double* out,
) noexcept nogil:
    cdef Tile tile = view_tile(model, scratch)
    cdef Moments sums = view_moments(model, out)
    cdef Py_ssize_t count, start = block * rows.block
    memset(out, 0, moments_size(model) * sizeof(double))
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile.x, tile.weights)
        if given.labels or given.shares:
            load_given(model, tile, given, start, count)
            if model.anchored:
                make_features(model, tile)
        else:
            log_densities(model, tile)
            exponentiate(model, tile)
            sums.log_likelihood[0] += log_likelihood(tile, rows.weights != NULL or count < TILE)
            normalise(model, tile)
        add_moments(model, tile, sums)
        start += count


cdef void advance(
    Model* model, double* totals, Rules rules, Progress* progress, double* scratch
) noexcept nogil:
    """Finish an iteration, unless the M-step asks for the pass again."""
    cdef double lower_bound = totals[0] / rules.total_weight
    cdef Outcome outcome = maximize(model, totals, rules.reg_covar, progress.retries >= 3, scratch)
    progress.retries = progress.retries + 1 if outcome == AGAIN else 0
    if outcome == SINGULAR:
        progress.status = NOT_POSITIVE
    elif outcome == OVERFLOWED:
        progress.status = NOT_FINITE
    elif outcome == UPDATED:
        progress.n_iter += 1
        if fabs(lower_bound - progress.lower_bound) < rules.tol:
            progress.status = CONVERGED
        elif progress.n_iter >= rules.max_iter:
            progress.status = EXHAUSTED
        progress.lower_bound = lower_bound


def prepare(parameters):
    """Fill in `centres`, `derived` and `anchored`."""
    cdef Model model = view_model(parameters)
    derive(&model)
    parameters.anchored = model.anchored


def block_moments(
    source, parameters, Py_ssize_t start, Py_ssize_t stop, int n_threads,
    const int32_t[::1] labels=None, const double[:, ::1] shares=None,
):
    """The moments of each block. `labels` or `shares`, for these blocks, replace the E-step."""
    cdef Rows rows = view_rows(source)
    cdef Model model = view_model(parameters)
    cdef Given given = Given(NULL, NULL, start * rows.block)
    cdef Py_ssize_t block
    if labels is not None:
        given.labels = &labels[0]
    if shares is not None:
        given.shares = &shares[0, 0]
    cdef double[:, ::1] scratch = np.empty((n_threads, tile_doubles(&model)))
    result = np.empty((stop - start, moments_size(&model) + 8))  # no cache line is shared
    cdef double[:, ::1] out = result
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(&rows, &model, given, block, &scratch[threadid(), 0], &out[block - start, 0])
    return result[:, : moments_size(&model)]


def finish_iteration(parameters, double[::1] totals, Rules rules, Progress progress):
    """Update `parameters` from the summed moments, and return the new progress."""
    cdef Model model = view_model(parameters)
    cdef double[::1] scratch = np.empty(2 * model.k * model.d)
    with nogil:
        advance(&model, &totals[0], rules, &progress, &scratch[0])
    parameters.anchored = model.anchored
    return progress


cdef struct Run:
    Rows rows
    Model model
    Progress progress


cdef void iterate_run(
    Run* run, Rules rules, Py_ssize_t n_passes, Py_ssize_t room,
    double* scratch, double* lower_bounds,
) noexcept nogil:
    cdef const Rows* rows = &run.rows
    cdef double* totals = scratch
    cdef double* sums = scratch + room
    cdef double* rest = scratch + 2 * room
    cdef Py_ssize_t _, block, j, before = run.progress.n_iter
    for _ in range(n_passes):
        if run.progress.status != RUNNING:
            return
        memset(totals, 0, room * sizeof(double))
        for block in range(ceil_div(rows.n, rows.block)):
            sum_block(rows, &run.model, Given(NULL, NULL, 0), block, rest, sums)
            for j in range(moments_size(&run.model)):
                totals[j] += sums[j]
        advance(&run.model, totals, rules, &run.progress, rest)
        if run.progress.n_iter > before:
            lower_bounds[run.progress.n_iter - before - 1] = run.progress.lower_bound


def iterate(sources, runs, Rules rules, Py_ssize_t n_passes, int n_threads):
    """Take each run, on one thread, up to `n_passes` further. The bits are `block_moments`'s."""
    cdef Py_ssize_t r, n_runs = len(runs)
    cdef unsigned char[::1] memory = np.empty(n_runs * sizeof(Run), np.uint8)
    cdef Run* views = <Run*> &memory[0]
    for r in range(n_runs):
        views[r].rows = view_rows(sources[r])
        views[r].model = view_model(runs[r].parameters)
        views[r].progress = runs[r].progress
    cdef Model largest = views[0].model
    largest.anchored = False
    cdef Py_ssize_t room = moments_size(&largest)
    cdef double[:, ::1] scratch = np.empty((n_threads, 4 * room + tile_doubles(&largest)))
    lower_bounds = np.empty((n_runs, n_passes))
    cdef double[:, ::1] out = lower_bounds

    for r in prange(n_runs, nogil=True, num_threads=n_threads, schedule="dynamic"):
        iterate_run(&views[r], rules, n_passes, room, &scratch[threadid(), 0], &out[r, 0])

    for r in range(n_runs):
        run = runs[r]
        done = views[r].progress.n_iter - run.progress["n_iter"]
        run.lower_bounds.extend(lower_bounds[r, :done])
        run.progress, run.parameters.anchored = views[r].progress, views[r].model.anchored


cdef inline void best_components(const Model* model, Tile tile, vec* out) noexcept nogil:
    cdef Py_ssize_t c, t
    for t in range(STRIP_USED):
        out[t] = splat(0)
        for c in range(model.k - 1, -1, -1):  # downwards, so that the first of a tie wins
            out[t] = where_less(tile.shares[c * STRIP + t], tile.peak[t], out[t], splat(c))


cdef inline bint any_peak_below(Tile tile, Py_ssize_t count, double floor) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec below = splat(0)
    for i in range(count // VEC):
        below = where_less(tile.peak[i], splat(floor), splat(1), below)
    for i in range(count - count % VEC, count):
        if (<double*> tile.peak)[i] < floor:
            return True
    return total(below) > 0


cdef int predict_block(
    const Rows* rows, const Model* model, Py_ssize_t block, double floor, double* scratch,
    int64_t* labels, floating* log_density, floating* shares,
) noexcept nogil:
    cdef Tile tile = view_tile(model, scratch)
    cdef Py_ssize_t count, i, c, row, start = block * rows.block
    cdef bint below = False
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile.x, tile.weights)
        log_densities(model, tile)
        below |= any_peak_below(tile, count, floor)
        if labels:
            best_components(model, tile, tile.normaliser)
            for i in range(count):
                labels[row_number(rows, start + i)] = <int64_t> (<double*> tile.normaliser)[i]
        elif log_density:
            exponentiate(model, tile)
            for i in range(STRIP_USED):
                tile.peak[i] += log_positive(tile.normaliser[i])
            for i in range(count):
                log_density[row_number(rows, start + i)] = (<double*> tile.peak)[i]
        else:
            exponentiate(model, tile)
            normalise(model, tile)
            for i in range(count):
                row = row_number(rows, start + i)
                for c in range(model.k):
                    shares[row * model.k + c] = (<double*> (tile.shares + c * STRIP))[i]
        start += count
    return below


def predict(
    source, parameters, Py_ssize_t start, Py_ssize_t stop, int n_threads,
    int64_t[::1] labels, floating[::1] log_density, floating[:, ::1] shares, double floor,
):
    """Fill, for these blocks, the one output that is not empty.

    Returns whether some row has a log weight + log density below `floor` in every component.
    """
    cdef Rows rows = view_rows(source)
    cdef Model model = view_model(parameters)
    cdef double[:, ::1] scratch = np.empty((n_threads, tile_doubles(&model)))
    cdef int64_t* labels_out = &labels[0] if labels.shape[0] else NULL
    cdef floating* density_out = &log_density[0] if log_density.shape[0] else NULL
    cdef floating* shares_out = &shares[0, 0] if shares.shape[0] else NULL
    cdef Py_ssize_t block, n_below = 0
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        n_below += predict_block(
            &rows, &model, block, floor, &scratch[threadid(), 0],
            labels_out, density_out, shares_out,
        )
    return n_below > 0
