"""The ensemble sampler: each set of walkers in turn moves by the positions of the others.

The stretch move is Goodman and Weare's (2010), and differential evolution ter Braak's (2006).
"""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from core.streams cimport Seed, Stream, open_stream
from core.variates cimport index_below, normal, uniform
from mcmc.chains cimport Compiled, all_finite, as_number, evaluate, is_faulty


cdef struct Move:
    # One row of the table that bootmix.mcmc._emcee.sampler makes.
    double cumulative_weight, is_stretch, size, jitter, n_splits, shuffled


cdef struct Ensemble:
    Py_ssize_t n, d
    double* coords
    double* log_prob
    int64_t* order  # the walkers, set by set
    double* proposed  # for the set that is moving, as are the next two
    double* log_factors
    double* values
    unsigned char* accepted


cdef inline const Move* choose_move(
    Ensemble ensemble, const Move* move, Stream* stream
) noexcept nogil:
    """Pick this step's move, and deal the walkers into its sets."""
    cdef double u = uniform(stream)
    cdef Py_ssize_t i, j, first, filled = 0
    while move.cumulative_weight < u:
        move += 1
    for first in range(<Py_ssize_t> move.n_splits):
        i = first
        while i < ensemble.n:
            ensemble.order[filled] = i
            filled += 1
            i += <Py_ssize_t> move.n_splits
    if move.shuffled:
        for i in range(1, ensemble.n):
            j = index_below(stream, i + 1)
            ensemble.order[i], ensemble.order[j] = ensemble.order[j], ensemble.order[i]
    return move


cdef inline void propose(
    Ensemble ensemble, const Move* move, Stream* stream, Py_ssize_t first, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t i, j, a, b, d = ensemble.d, others = ensemble.n - size
    cdef const double* own
    cdef const double* one
    cdef const double* two
    cdef double z
    for i in range(size):
        own = ensemble.coords + ensemble.order[first + i] * d
        a = index_below(stream, others)
        one = ensemble.coords + ensemble.order[a + size * (a >= first)] * d
        if move.is_stretch:  # z has a density proportional to z^(-1/2) on [1 / a, a]
            z = (move.size - 1) * uniform(stream) + 1
            z = z * z / move.size
            ensemble.log_factors[i] = (d - 1) * log(z)
            for j in range(d):
                ensemble.proposed[i * d + j] = one[j] + z * (own[j] - one[j])
        else:
            b = index_below(stream, others - 1)
            b += b >= a
            two = ensemble.coords + ensemble.order[b + size * (b >= first)] * d
            z = move.size * (1 + move.jitter * normal(stream))
            ensemble.log_factors[i] = 0
            for j in range(d):
                ensemble.proposed[i * d + j] = own[j] + z * (one[j] - two[j])


cdef inline Py_ssize_t settle(
    Ensemble ensemble, Stream* stream, Py_ssize_t first, Py_ssize_t size
) noexcept nogil:
    """Accept or reject. Returns the member of the set whose density or move is faulty, or -1."""
    cdef Py_ssize_t i, walker, d = ensemble.d
    cdef double log_ratio
    for i in range(size):
        if is_faulty(ensemble.values[i]):
            return i
        walker = ensemble.order[first + i]
        log_ratio = ensemble.log_factors[i] + ensemble.values[i] - ensemble.log_prob[walker]
        ensemble.accepted[walker] = log_ratio >= 0 or log(uniform(stream)) < log_ratio
        if ensemble.accepted[walker]:
            if not all_finite(ensemble.proposed + i * d, d):
                return i
            memcpy(ensemble.coords + walker * d, ensemble.proposed + i * d, d * sizeof(double))
            ensemble.log_prob[walker] = ensemble.values[i]
    return -1


cdef inline void evaluate_set(
    Ensemble ensemble, Compiled density, double* copies, Py_ssize_t size, int n_threads
) noexcept nogil:
    cdef Py_ssize_t i, d = ensemble.d
    memcpy(copies, ensemble.proposed, size * d * sizeof(double))  # a density may write to them
    if n_threads == 1:
        for i in range(size):
            ensemble.values[i] = evaluate(density, copies + i * d, d)
        return
    for i in prange(size, num_threads=n_threads, schedule="dynamic"):
        ensemble.values[i] = evaluate(density, copies + i * d, d)


def advance(
    double[:, ::1] coords, double[::1] log_prob, const double[:, ::1] moves, Seed seed,
    uint64_t first_step, Py_ssize_t thin, Compiled density, on_point, on_set, refuse,
    double[:, :, ::1] chain, double[:, ::1] log_probs, unsigned char[:, ::1] accepted,
    int64_t[::1] done, int n_threads,
):
    """Fill the outputs with every `thin`-th step, counting the finished rows in `done`.

    Without a compiled density, `on_point(x)` gives one log density or, if that is None,
    `on_set(points, walkers)` those of a set.
    """
    cdef Py_ssize_t n = coords.shape[0], d = coords.shape[1]
    order, proposed = np.empty(n, np.int64), np.empty((n, d))
    cdef int64_t[::1] order_view = order
    cdef double[:, ::1] proposed_view = proposed, copies = np.empty((n, d))
    cdef double[:, ::1] numbers = np.empty((2, n))
    cdef Ensemble ensemble = Ensemble(
        n, d, &coords[0, 0], &log_prob[0], &order_view[0], &proposed_view[0, 0], &numbers[0, 0],
        &numbers[1, 0], NULL,
    )
    cdef Stream stream
    cdef const Move* move
    cdef Py_ssize_t step, split, first, size, i, row
    with nogil:
        for step in range(chain.shape[0] * thin):
            row = step // thin
            ensemble.accepted = &accepted[row, 0]
            open_stream(&stream, seed, 0, first_step + step)
            move, first = choose_move(ensemble, <const Move*> &moves[0, 0], &stream), 0
            for split in range(<Py_ssize_t> move.n_splits):
                size = (n - split - 1) // <Py_ssize_t> move.n_splits + 1
                propose(ensemble, move, &stream, first, size)
                if density.address:
                    evaluate_set(ensemble, density, &copies[0, 0], size, n_threads)
                elif on_point is not None:
                    with gil:
                        points = proposed.copy()
                        for i in range(size):
                            ensemble.values[i] = as_number(on_point(points[i]))
                else:
                    with gil:
                        values = on_set(proposed[:size].copy(), order[first : first + size])
                        for i in range(size):
                            ensemble.values[i] = as_number(values[i])
                i = settle(ensemble, &stream, first, size)
                if i >= 0:
                    with gil:
                        refuse(f"walker {order[first + i]}", proposed[i], ensemble.values[i])
                first += size
            if (step + 1) % thin == 0:
                memcpy(&chain[row, 0, 0], ensemble.coords, n * d * sizeof(double))
                memcpy(&log_probs[row, 0], ensemble.log_prob, n * sizeof(double))
                done[0] = row + 1
