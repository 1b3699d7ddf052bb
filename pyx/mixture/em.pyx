"""EM for a Gaussian mixture: one fused pass for the E-step and the moments, and prediction."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from bootmix._core.kernels.matrix cimport MatrixView
from core.elementary cimport log_positive
from core.enums cimport CONVERGED, RUNNING, CovarianceType, Status
from core.tiles cimport STRIP, STRIP_USED, TILE, Rows, block_end, load_tile, row_number
from core.vector cimport VEC, ceil_div, splat, total, vec, where_less
from mixture.model cimport Model, Moments, derive, maximize, moments_size, view_moments
from mixture.tile cimport (
    Tile, add_moments, exponentiate, log_densities, log_likelihood, make_features, normalise,
    tile_doubles, view_tile,
)


cdef class Mixture:
    """A typed view of a mixture's arrays, which the kernels update in place. See `Model`."""

    cdef Model model
    cdef readonly Py_ssize_t n_moments  # in a block's sums, until the next M-step
    cdef double[::1] weights, covariances, factors, derived  # these keep the arrays alive
    cdef double[:, ::1] means, centres

    def __init__(
        self, int kind, bint anchored, double[::1] weights, double[:, ::1] means,
        double[::1] covariances, double[::1] factors, double[:, ::1] centres, double[::1] derived,
    ):
        self.weights, self.means, self.covariances = weights, means, covariances
        self.factors, self.centres, self.derived = factors, centres, derived
        cdef Model* model = &self.model
        model.kind, model.anchored = <CovarianceType> kind, anchored
        model.k, model.d = means.shape[0], means.shape[1]
        model.weights, model.means, model.centres = &weights[0], &means[0, 0], &centres[0, 0]
        model.covariances, model.factors = &covariances[0], &factors[0]
        model.offsets, model.coefficients = &derived[0], &derived[model.k]
        self.n_moments = moments_size(model)

    @property
    def anchored(self):
        return self.model.anchored


cdef struct Responsibilities:
    # These stand in for the E-step, for the rows from `start` on.
    const int32_t* labels
    const double* shares
    Py_ssize_t start


cdef inline void load_given(
    const Model* model, Tile tile, Responsibilities given, Py_ssize_t start, Py_ssize_t count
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
    const Rows* rows, const Model* model, Responsibilities given, Py_ssize_t block,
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


def prepare_e_step(Mixture mixture not None):
    """Work out the offsets, centres and coefficients from the weights, means and factors."""
    derive(&mixture.model)


def block_moments(
    MatrixView source not None, Mixture mixture not None, Py_ssize_t start, Py_ssize_t stop,
    int n_threads, const int32_t[::1] labels=None, const double[:, ::1] responsibilities=None,
):
    """The E-step's moments for each block, or those of the given labels or responsibilities."""
    cdef Rows rows = source.rows
    cdef Model model = mixture.model
    cdef Responsibilities given = Responsibilities(NULL, NULL, start * rows.block)
    cdef Py_ssize_t block, size = moments_size(&model)
    if labels is not None:
        given.labels = &labels[0]
    if responsibilities is not None:
        given.shares = &responsibilities[0, 0]
    cdef double[:, ::1] scratch = np.empty((n_threads, tile_doubles(&model)))
    cdef double[:, ::1] out = np.empty((stop - start, size + 8))  # no cache line is shared
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(&rows, &model, given, block, &scratch[threadid(), 0], &out[block - start, 0])
    return out.base[:, :size]


def m_step(Mixture mixture not None, double[::1] moments, double reg_covar, bint repeat):
    """Maximise the likelihood. Returns a Status, and `repeat` as `maximize` leaves it."""
    cdef double[::1] scratch = np.empty(2 * mixture.model.k * mixture.model.d)
    cdef Status status
    with nogil:
        status = maximize(&mixture.model, &moments[0], reg_covar, &repeat, &scratch[0])
    return <int> status, repeat


cdef struct Path:
    Rows rows
    Model* model
    Status status
    Py_ssize_t n_iter
    double total_weight, lower_bound


cdef struct Settings:
    double reg_covar, tol
    Py_ssize_t n_iter, max_repeats


cdef void iterate(
    Path* path, Settings settings, Py_ssize_t room, double* totals, double* lower_bounds
) noexcept nogil:
    """`totals` has `room` for the moments of all rows, then for those of a block, then scratch."""
    cdef double* sums = totals + room
    cdef double* scratch = totals + 2 * room
    cdef Py_ssize_t block, j, repeats = 0
    cdef Responsibilities unknown = Responsibilities(NULL, NULL, 0)
    cdef bint repeat
    while path.status == RUNNING and path.n_iter < settings.n_iter:
        memset(totals, 0, room * sizeof(double))
        for block in range(ceil_div(path.rows.n, path.rows.block)):
            sum_block(&path.rows, path.model, unknown, block, scratch, sums)
            for j in range(moments_size(path.model)):
                totals[j] += sums[j]
        repeat = repeats < settings.max_repeats
        path.status = maximize(path.model, totals, settings.reg_covar, &repeat, scratch)
        repeats = repeats + 1 if repeat else 0
        if path.status == RUNNING and not repeat:
            lower_bounds[path.n_iter] = totals[0] / path.total_weight
            if fabs(lower_bounds[path.n_iter] - path.lower_bound) < settings.tol:
                path.status = CONVERGED
            path.lower_bound = lower_bounds[path.n_iter]
            path.n_iter += 1


def run_em(list starts, Settings settings, int n_threads):
    """Take each mixture up to `n_iter` iterations further, on its own rows and on one thread.

    Each start is (rows, their total weight, mixture, its last lower bound). Returns each one's
    Status and new lower bounds, in the bits of `block_moments` and `m_step`.
    """
    cdef Py_ssize_t r, n_paths = len(starts)
    cdef unsigned char[::1] memory = np.empty(n_paths * sizeof(Path), np.uint8)
    cdef Path* paths = <Path*> &memory[0]
    for r, (source, total_weight, mixture, bound) in enumerate(starts):
        paths[r].rows, paths[r].model = (<MatrixView?> source).rows, &(<Mixture?> mixture).model
        paths[r].total_weight, paths[r].lower_bound = total_weight, bound
        paths[r].status, paths[r].n_iter = RUNNING, 0
    cdef Model largest = paths[0].model[0]
    largest.anchored = False
    cdef Py_ssize_t room = moments_size(&largest)
    cdef double[:, ::1] scratch = np.empty((n_threads, 4 * room + tile_doubles(&largest)))
    cdef double[:, ::1] out = np.empty((n_paths, settings.n_iter))
    for r in prange(n_paths, nogil=True, num_threads=n_threads, schedule="dynamic"):
        iterate(&paths[r], settings, room, &scratch[threadid(), 0], &out[r, 0])
    return [(<int> paths[r].status, out.base[r, : paths[r].n_iter]) for r in range(n_paths)]


cdef inline void best_components(const Model* model, Tile tile, vec* out) noexcept nogil:
    cdef Py_ssize_t c, t
    for t in range(STRIP_USED):
        out[t] = splat(0)
        for c in range(model.k - 1, -1, -1):  # downwards, so that the first of a tie wins
            out[t] = where_less(tile.shares[c * STRIP + t], tile.peak[t], out[t], splat(c))


ctypedef fused output:
    int64_t
    float
    double


cdef int predict_block(
    const Rows* rows, const Model* model, Py_ssize_t block, double floor, double* scratch,
    output* out, bint by_component,
) noexcept nogil:
    cdef Tile tile = view_tile(model, scratch)
    cdef Py_ssize_t count, i, c, row, start = block * rows.block
    cdef vec far = splat(0)
    while start < block_end(rows, block):
        count = load_tile(rows, start, tile.x, tile.weights)
        log_densities(model, tile)
        for i in range(STRIP_USED):  # the padding only repeats the last row
            far = where_less(tile.peak[i], splat(floor), splat(1), far)
        if output is int64_t:
            best_components(model, tile, tile.normaliser)
            for i in range(count):
                out[row_number(rows, start + i)] = <int64_t> (<double*> tile.normaliser)[i]
        elif by_component:
            exponentiate(model, tile)
            normalise(model, tile)
            for i in range(count):
                row = row_number(rows, start + i)
                for c in range(model.k):
                    out[row * model.k + c] = (<double*> (tile.shares + c * STRIP))[i]
        else:
            exponentiate(model, tile)
            for i in range(STRIP_USED):
                tile.peak[i] += log_positive(tile.normaliser[i])
            for i in range(count):
                out[row_number(rows, start + i)] = (<double*> tile.peak)[i]
        start += count
    return total(far) > 0


def predict(
    MatrixView source not None, Mixture mixture not None, output[::1] out, bint by_component,
    double floor, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """Fill `out` with labels if it holds integers, or else log densities or responsibilities.

    Returns whether some row has a log weight + log density below `floor` in every component.
    """
    cdef double[:, ::1] scratch = np.empty((n_threads, tile_doubles(&mixture.model)))
    cdef Py_ssize_t block, n_below = 0
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        n_below += predict_block(
            &source.rows, &mixture.model, block, floor, &scratch[threadid(), 0], &out[0],
            by_component,
        )
    return n_below > 0
