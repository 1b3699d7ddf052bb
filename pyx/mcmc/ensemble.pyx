"""The ensemble sampler: each set of walkers in turn moves by the positions of the others."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.math cimport log
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from core.enums cimport KERNEL_DENSITY, PYTHON_MOVE, RECORDED
from core.streams cimport Seed, Stream, open_stream
from core.variates cimport index_below, uniform
from core.vector cimport LINE, ceil_div
from graph.function cimport Workspace as Scratch, close_workspace
from mcmc.chains cimport Compiled, all_finite, as_number, evaluate_rows, is_faulty
from mcmc.moves cimport Ensemble, Move, propose

cdef Move example
MOVE_DTYPE = np.asarray(<Move[:1]> &example).dtype

SINGULAR = (
    "KDEMove found the other walkers in a subspace, where they have no density. Use more walkers, "
    "and start them from a ball that has some width in every direction."
)


cdef class Workspace:
    """The moves and the scratch of a run, so that a call for a single step sets up nothing."""

    cdef Ensemble ensemble
    cdef const Move[::1] moves
    cdef double* copies
    cdef Scratch* scratches  # of a recorded density, for each thread, which are at most n
    cdef list arrays
    cdef object order, proposed
    cdef public Py_ssize_t n_done  # the rows that the last call finished, even if it raised

    def __init__(self, const Move[::1] moves, roots, Py_ssize_t n, Py_ssize_t d):
        cdef Ensemble* ensemble = &self.ensemble
        cdef int64_t[:, ::1] indices = np.empty((2, n), np.int64)
        cdef Py_ssize_t i
        self.moves, self.arrays, self.order = moves, [], indices.base[0]
        ensemble.n, ensemble.d = n, d
        ensemble.order, ensemble.helpers = &indices[0, 0], &indices[1, 0]
        self.proposed = np.empty((n, d))
        ensemble.proposed = self.hold(self.proposed.ravel())
        ensemble.roots = self.hold(np.array(roots, float))
        ensemble.log_factors, ensemble.values = self.hold(np.empty(n)), self.hold(np.empty(n))
        ensemble.weights, self.copies = self.hold(np.empty(n)), self.hold(np.empty(n * d))
        self.scratches = <Scratch*> calloc(n, sizeof(Scratch))
        if not self.scratches:
            raise MemoryError
        for i in range(moves.shape[0]):
            if moves[i].kind == KERNEL_DENSITY:
                ensemble.vector, ensemble.units = self.hold(np.empty(d)), self.hold(np.empty(d))
                ensemble.triangle = self.hold(np.empty(d * d))
                ensemble.whitened = self.hold(np.empty(n * d))
                break

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.ensemble.n if self.scratches else 0):
            close_workspace(self.scratches + i)
        free(self.scratches)

    cdef double* hold(self, array) except? NULL:
        cdef double[::1] view = array
        self.arrays.append(array)
        return &view[0] if view.shape[0] else NULL


cdef inline const Move* choose_move(
    Ensemble ensemble, const Move* move, Stream* stream
) noexcept nogil:
    """Pick this step's move, and deal the walkers into its sets."""
    cdef double u = uniform(stream)
    cdef Py_ssize_t i, j, first, filled = 0
    while move.cumulative_weight < u:
        move += 1
    for first in range(move.nsplits):
        i = first
        while i < ensemble.n:
            ensemble.order[filled] = i
            filled += 1
            i += move.nsplits
    if move.randomize_split:
        for i in range(1, ensemble.n):
            j = index_below(stream, i + 1)
            ensemble.order[i], ensemble.order[j] = ensemble.order[j], ensemble.order[i]
    return move


cdef inline Py_ssize_t accept_or_reject(Ensemble ensemble, Stream* stream) noexcept nogil:
    """Returns the member of the set whose density or proposal is faulty, or -1."""
    cdef Py_ssize_t i, walker, d = ensemble.d
    cdef double log_ratio
    for i in range(ensemble.size):
        if is_faulty(ensemble.values[i]):
            return i
        walker = ensemble.order[ensemble.first + i]
        log_ratio = ensemble.log_factors[i] + ensemble.values[i] - ensemble.log_prob[walker]
        ensemble.accepted[walker] = log_ratio >= 0 or log(uniform(stream)) < log_ratio
        if ensemble.accepted[walker]:
            if not all_finite(ensemble.proposed + i * d, d):
                return i
            memcpy(ensemble.coords + walker * d, ensemble.proposed + i * d, d * sizeof(double))
            ensemble.log_prob[walker] = ensemble.values[i]
    return -1


cdef inline void evaluate_set(
    Ensemble ensemble, Compiled density, Scratch* scratches, double* copies, int n_threads
) noexcept nogil:
    """A recorded density takes several points at once, and any other takes one."""
    cdef Py_ssize_t k, first, size = ensemble.size, d = ensemble.d
    cdef Py_ssize_t share = min(ceil_div(size, n_threads), LINE if density.kind == RECORDED else 1)
    if n_threads == 1:
        evaluate_rows(density, scratches, ensemble.proposed, size, d, copies, ensemble.values)
        return
    for k in prange(ceil_div(size, share), num_threads=n_threads, schedule="dynamic"):
        first = k * share
        evaluate_rows(
            density, scratches + threadid(), ensemble.proposed + first * d,
            min(share, size - first), d, copies + first * d, ensemble.values + first,
        )


cdef int evaluate_set_in_python(Workspace work, Ensemble ensemble, on_point, on_set) except -1:
    cdef Py_ssize_t i
    points = work.proposed[: ensemble.size].copy()
    if on_point is not None:
        for i in range(ensemble.size):
            ensemble.values[i] = as_number(on_point(points[i]))
        return 0
    walkers = work.order[ensemble.first : ensemble.first + ensemble.size]
    cdef const double[:] values = on_set(points, walkers)
    if values.shape[0] != ensemble.size:
        raise ValueError(f"log_prob_fn must return a value for each of {ensemble.size} rows.")
    for i in range(ensemble.size):
        ensemble.values[i] = values[i]
    return 0


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


def move_walkers(
    Workspace work, double[:, ::1] coords, double[::1] log_prob, Seed seed, uint64_t first_step,
    Py_ssize_t thin, Compiled density, on_point, on_set, on_move, after_step, refuse,
    double[:, :, ::1] chain, double[:, ::1] log_probs, unsigned char[:, ::1] accepted,
    int n_threads,
):
    """Fill the outputs with every `thin`-th step, counting the finished rows in `work.n_done`.

    Without a compiled density, `on_point(x)` gives one log density or, if that is None,
    `on_set(points, walkers)` those of a set. `refuse(where, x, value)` raises for a faulty one.
    `on_move(number, step, row)` takes a step with a move that is written in Python, and
    `after_step(row)`, unless it is None, follows every step.
    """
    cdef Ensemble ensemble = work.ensemble
    cdef Py_ssize_t n = ensemble.n, d = ensemble.d, split, i, row, _
    cdef uint64_t step = first_step
    cdef Stream stream
    cdef const Move* move
    cdef double next_look = now() + 0.2
    if coords.shape[0] != n or coords.shape[1] != d or log_prob.shape[0] != n:
        raise ValueError("incompatible input dimensions")
    n_threads = min(n_threads, n)
    ensemble.coords, ensemble.log_prob = &coords[0, 0], &log_prob[0]
    with nogil:
        for row in range(chain.shape[0]):
            ensemble.accepted = &accepted[row, 0]
            for _ in range(thin):
                open_stream(&stream, seed, 0, step)
                move, ensemble.first = choose_move(ensemble, &work.moves[0], &stream), 0
                if move.kind == PYTHON_MOVE:  # it has no sets
                    with gil:
                        on_move(move - &work.moves[0], step, row)
                for split in range(move.nsplits):
                    ensemble.size = (n - split - 1) // move.nsplits + 1
                    if not propose(ensemble, move, &stream, step):
                        with gil:
                            raise np.linalg.LinAlgError(SINGULAR)
                    if density.address:
                        evaluate_set(ensemble, density, work.scratches, work.copies, n_threads)
                    else:
                        with gil:
                            evaluate_set_in_python(work, ensemble, on_point, on_set)
                    i = accept_or_reject(ensemble, &stream)
                    if i >= 0:
                        with gil:
                            where = f"walker {ensemble.order[ensemble.first + i]}"
                            refuse(where, work.proposed[i], ensemble.values[i])
                    ensemble.first += ensemble.size
                if after_step is not None:
                    with gil:
                        after_step(row)
                step += 1
                if thin > 1 and now() > next_look:  # one kept step may outlast a whole batch
                    next_look = now() + 0.2
                    with gil:
                        PyErr_CheckSignals()
            memcpy(&chain[row, 0, 0], ensemble.coords, n * d * sizeof(double))
            memcpy(&log_probs[row, 0], ensemble.log_prob, n * sizeof(double))
            work.n_done = row + 1
