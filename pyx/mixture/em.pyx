"""EM for a Gaussian mixture: one fused pass for the E-step and the moments, and prediction."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from bootmix._core.kernels.matrix cimport MatrixView
from core.enums cimport CONVERGED, FULL, RUNNING, TIED, CovarianceType, Status
from core.panels cimport Span
from core.tiles cimport TILE, Rows
from core.vector cimport LINE, ceil_div
from mixture cimport model as models, single_tile, tile
from mixture.arguments cimport Output, Responsibilities
from mixture.m_step cimport (
    Step, begin_step, end_step, find_covariance, goes_on, judge_covariances, maximize,
    maximize_doubles, n_covariances, set_factor, step_doubles,
)
from mixture.model cimport Fit, Model, is_wide, moments_size, prepare
from mixture.triangles cimport triangle_doubles
from mixture.variational cimport Posterior, Prior

FEWEST_WIDE = models.WIDE


cdef double* address(const double[::1] values) except NULL:
    """Only an M-step writes to the arrays that a user may hold, and those are copies then."""
    return <double*> &values[0]


cdef class Mixture:
    """A typed view of a mixture's flat arrays, which the kernels update in place. See `Fit`."""

    cdef Fit fit
    cdef readonly Py_ssize_t n_moments  # in a block's sums, until the next M-step
    cdef list arrays  # this keeps them alive

    def __init__(
        self, int kind, bint anchored, bint may_be_single, bint single, bint thorough, weights,
        means, covariances, factors, centres, derived,
    ):
        cdef Model* model = &self.fit.model
        cdef const float[::1] single_factors
        self.arrays = [weights, means, covariances, factors, centres, derived]
        self.fit.may_be_single, self.fit.single, self.fit.thorough = may_be_single, single, thorough
        model.kind, model.anchored = <CovarianceType> kind, anchored
        model.k, model.d = len(weights), len(means) // len(weights)
        model.weights, model.means = address(weights), address(means)
        model.covariances, model.centres = address(covariances), address(centres)
        model.offsets = address(derived)
        model.coefficients = model.offsets + model.k
        if factors.itemsize == 4 and kind == FULL and is_wide(model):
            single_factors = factors
            self.fit.single_factors = &single_factors[0]
        else:
            model.factors = address(factors)
        self.n_moments = moments_size(model)

    def set_posterior(self, bint process, double[:, ::1] table):
        """Make it variational. The rows of `table` are the arrays of a `Posterior`."""
        self.arrays.append(table)
        self.fit.variational = True
        self.fit.posterior = Posterior(
            process, &table[0, 0], &table[1, 0], &table[2, 0], &table[3, 0]
        )

    def set_prior(
        self, double concentration, double mean_precision, double degrees_of_freedom, mean,
        covariance,
    ):
        self.arrays += [mean, covariance]
        self.fit.prior = Prior(
            concentration, mean_precision, degrees_of_freedom, address(mean), address(covariance)
        )

    @property
    def anchored(self):
        return self.fit.model.anchored

    @property
    def single(self):
        return self.fit.single

    @property
    def thorough(self):
        return self.fit.thorough


cdef inline bint in_single(const Rows* rows, const Fit* fit) noexcept nogil:
    return fit.single and rows.single


cdef Py_ssize_t pass_doubles(const Rows* rows, const Fit* fit) noexcept:
    return max(tile.pass_doubles(&fit.model), rows.single * single_tile.pass_doubles(&fit.model))


cdef void sum_block(
    const Rows* rows, const Fit* fit, Responsibilities given, Py_ssize_t block, double* scratch,
    double* out,
) noexcept nogil:
    if in_single(rows, fit):
        single_tile.sum_block(rows, fit, given, block, scratch, out)
    else:
        tile.sum_block(rows, fit, given, block, scratch, out)


def prepare_e_step(Mixture mixture not None):
    """Work out the offsets, centres and coefficients from the weights, means and factors."""
    prepare(&mixture.fit, True)


def block_moments(
    MatrixView source not None, Mixture mixture not None, Py_ssize_t start, Py_ssize_t stop,
    int n_threads, const int32_t[::1] labels=None, const double[:, ::1] responsibilities=None,
    double[:, ::1] kept=None,
):
    """The E-step's moments for each block, or those of the given labels or responsibilities.

    A wide model with matrices may have its weighted responsibilities `kept`, as (component, row),
    for `add_scatters`. The second moments are then left out.
    """
    cdef Rows rows = source.rows
    cdef Fit fit = mixture.fit
    cdef Responsibilities given = Responsibilities(NULL, NULL, start * rows.block, NULL)
    cdef Py_ssize_t block, size = moments_size(&fit.model)
    if labels is not None:
        given.labels = &labels[0]
    if responsibilities is not None:
        given.shares = &responsibilities[0, 0]
    if kept is not None:
        if not is_wide(&fit.model) or fit.model.kind > TIED or kept.shape[1] != rows.n:
            raise ValueError("`kept` does not suit the mixture or the rows.")
        given.kept, size = &kept[0, 0], 1 + fit.model.k * (1 + fit.model.d)
    cdef double[:, ::1] scratch = np.empty((n_threads, pass_doubles(&rows, &fit)))
    cdef double[:, ::1] out = np.empty((stop - start, size + LINE))  # no cache line is shared
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        sum_block(&rows, &fit, given, block, &scratch[threadid(), 0], &out[block - start, 0])
    return out.base[:, :size]


cdef inline Py_ssize_t triangle_edge(
    Py_ssize_t part, Py_ssize_t parts, Py_ssize_t d
) noexcept nogil:
    """The first column of a part, if all have about the same area and begin panels of any type."""
    cdef Py_ssize_t unit = single_tile.PANEL
    cdef Py_ssize_t edge = unit * <Py_ssize_t> (sqrt(part / <double> parts) * d / unit + 0.4)
    return d if part == parts else min(edge, d)


def add_scatters(
    MatrixView source not None, Mixture mixture not None, const double[:, ::1] shares,
    double[:, ::1] second, Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """Add to these components' flat scatter matrices, from `shares` as (component, row).

    Each entry has one thread and one order, so no thread needs sums of its own.
    """
    cdef Rows rows = source.rows
    cdef const Fit* fit = &mixture.fit
    cdef Py_ssize_t task, c, d = rows.d
    cdef Py_ssize_t parts = 1 if n_threads == 1 else ceil_div(3 * n_threads, stop - start)
    cdef Span columns
    cdef double[:, ::1] scratch = np.empty((n_threads, TILE * (d + single_tile.PANEL) + LINE))
    for task in prange(
        (stop - start) * parts, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        c = start + task // parts
        columns = Span(
            triangle_edge(task % parts, parts, d), triangle_edge(task % parts + 1, parts, d)
        )
        if columns.start < columns.stop and in_single(&rows, fit):
            single_tile.add_shared_scatter(
                &rows, &shares[c, 0], fit.model.centres + c * d, columns, &scratch[threadid(), 0],
                &second[c, 0],
            )
        elif columns.start < columns.stop:
            tile.add_shared_scatter(
                &rows, &shares[c, 0], fit.model.centres + c * d, columns, &scratch[threadid(), 0],
                &second[c, 0],
            )


cdef int for_each_covariance(const Step* step, bint inverting, int n_threads) except -1:
    """Take a stage of the M-step, in batches between which Ctrl-C takes effect."""
    cdef Py_ssize_t c, stop, start = 0
    cdef Py_ssize_t d = step.fit.model.d, count = n_covariances(&step.fit.model)
    cdef Py_ssize_t batch = n_threads * (1 + <Py_ssize_t> (1e10 / d / d / d))
    cdef double[:, ::1] scratch = np.empty((n_threads, triangle_doubles(d)))
    while start < count:
        stop = min(start + batch, count)
        for c in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
            if inverting:
                set_factor(step, c, &scratch[threadid(), 0])
            else:
                find_covariance(step, c, &scratch[threadid(), 0])
        start = stop
        PyErr_CheckSignals()
    return 0


def m_step(
    Mixture mixture not None, double[::1] moments, double reg_covar, bint may_repeat, int n_threads
):
    """Update the mixture from the moments, which are overwritten. See `Step`.

    Returns a Status, whether the moments are wanted again, and the bound.
    """
    cdef double[::1] scratch = np.empty(step_doubles(&mixture.fit.model))
    cdef Step step = begin_step(&mixture.fit, &moments[0], reg_covar, may_repeat, &scratch[0])
    if goes_on(&step):
        for_each_covariance(&step, False, n_threads)
        judge_covariances(&step)
    if goes_on(&step):
        for_each_covariance(&step, True, n_threads)
        with nogil:
            end_step(&step)
    return <int> step.status, step.repeat, step.bound


cdef struct Path:
    Rows rows
    Fit* fit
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
    cdef Py_ssize_t block, j, size, repeats = 0
    cdef Responsibilities unknown = Responsibilities(NULL, NULL, 0, NULL)
    cdef Step step
    while path.status == RUNNING and path.n_iter < settings.n_iter:
        size = moments_size(&path.fit.model)
        memset(totals, 0, size * sizeof(double))
        for block in range(ceil_div(path.rows.n, path.rows.block)):
            sum_block(&path.rows, path.fit, unknown, block, scratch, sums)
            for j in range(size):
                totals[j] += sums[j]
        step = maximize(
            path.fit, totals, settings.reg_covar, repeats < settings.max_repeats, scratch
        )
        path.status, repeats = step.status, repeats + 1 if step.repeat else 0
        if goes_on(&step):
            step.bound /= 1 if path.fit.variational else path.total_weight
            if fabs(step.bound - path.lower_bound) < settings.tol:
                path.status = CONVERGED
            path.lower_bound = lower_bounds[path.n_iter] = step.bound
            path.n_iter += 1


def run_em(list starts, Settings settings, int n_threads):
    """Take each mixture up to `n_iter` iterations further, on its own rows and on one thread.

    Each start is (rows, their total weight, mixture, its last lower bound). Returns each one's
    Status and new lower bounds, in the bits of `block_moments` and `m_step`.
    """
    cdef Py_ssize_t r, work = 0, n_paths = len(starts)
    cdef unsigned char[::1] memory = np.empty(n_paths * sizeof(Path), np.uint8)
    cdef Path* paths = <Path*> &memory[0]
    for r, (source, total_weight, mixture, bound) in enumerate(starts):
        paths[r].rows, paths[r].fit = (<MatrixView?> source).rows, &(<Mixture?> mixture).fit
        paths[r].total_weight, paths[r].lower_bound = total_weight, bound
        paths[r].status, paths[r].n_iter = RUNNING, 0
        work = max(work, pass_doubles(&paths[r].rows, paths[r].fit))
    cdef Model largest = paths[0].fit.model
    largest.anchored = False
    cdef Py_ssize_t room = moments_size(&largest)
    work = max(work, maximize_doubles(&largest))
    cdef double[:, ::1] scratch = np.empty((n_threads, 2 * room + work + LINE))
    cdef double[:, ::1] out = np.empty((n_paths, settings.n_iter))
    for r in prange(n_paths, nogil=True, num_threads=n_threads, schedule="dynamic"):
        iterate(&paths[r], settings, room, &scratch[threadid(), 0], &out[r, 0])
    return [(<int> paths[r].status, out.base[r, : paths[r].n_iter]) for r in range(n_paths)]


def predict(
    MatrixView source not None, Mixture mixture not None, out, bint by_component, double floor,
    Py_ssize_t start, Py_ssize_t stop, int n_threads,
):
    """Fill the flat `out` with labels if it holds integers, or else log densities or shares.

    A row is far if its log weight + log density is below `floor` in every component, or is NaN. Its
    label is then -1, or its first value NaN. Returns the number of such rows.
    """
    cdef Rows rows = source.rows
    cdef const Fit* fit = &mixture.fit
    cdef Output output = Output(NULL, NULL, NULL, by_component, floor)
    cdef int64_t[::1] labels
    cdef float[::1] floats
    if out.dtype.kind == "i":
        labels = out
        output.labels = &labels[0]
    elif out.itemsize == 4:
        floats = out
        output.floats = &floats[0]
    else:
        output.doubles = address(out)
    cdef double[:, ::1] scratch = np.empty((n_threads, pass_doubles(&rows, fit)))
    cdef Py_ssize_t block, n_far = 0
    for block in prange(start, stop, nogil=True, num_threads=n_threads, schedule="dynamic"):
        n_far += (
            single_tile.predict_block(&rows, fit, block, &scratch[threadid(), 0], output)
            if in_single(&rows, fit)
            else tile.predict_block(&rows, fit, block, &scratch[threadid(), 0], output)
        )
    return n_far
