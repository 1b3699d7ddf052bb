"""The ensemble sampler: each set of walkers in turn moves by the positions of the others."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport log
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from core.enums cimport DIFFERENTIAL_EVOLUTION, STRETCH
from core.streams cimport Seed, Stream, open_stream
from core.variates cimport index_below, normal, uniform
from mcmc.chains cimport Compiled, all_finite, as_number, evaluate, is_faulty


cdef struct Move:
    int kind  # a MoveKind
    double cumulative_weight
    Py_ssize_t nsplits
    bint randomize_split
    double a  # of the stretch move
    double gamma0, sigma  # of differential evolution


cdef Move example
MOVE_DTYPE = np.asarray(<Move[:1]> &example).dtype


cdef struct Ensemble:
    Py_ssize_t n, d
    double* coords
    double* log_prob
    int64_t* order  # the walkers, set by set
    Py_ssize_t first, size  # the set that is moving is order[first : first + size]
    double* proposed  # for each walker of that set, as are the next two
    double* log_factors
    double* values
    unsigned char* accepted


cdef inline const double* partner(Ensemble ensemble, Py_ssize_t k) noexcept nogil:
    """The position of the k-th walker outside the set that is moving."""
    return ensemble.coords + ensemble.order[k + ensemble.size * (k >= ensemble.first)] * ensemble.d


# A move writes a proposal for the walker at x, and returns the log of its Hastings factor.

cdef inline double stretch(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Goodman and Weare (2010). z has a density proportional to z^(-1/2) on [1 / a, a]."""
    cdef const double* other = partner(ensemble, index_below(stream, ensemble.n - ensemble.size))
    cdef double z = (move.a - 1) * uniform(stream) + 1
    cdef Py_ssize_t j
    z = z * z / move.a
    for j in range(ensemble.d):
        proposal[j] = other[j] + z * (x[j] - other[j])
    return (ensemble.d - 1) * log(z)


cdef inline double differential_evolution(
    Ensemble ensemble, const Move* move, Stream* stream, const double* x, double* proposal
) noexcept nogil:
    """Ter Braak (2006): add a multiple of the gap between two different partners."""
    cdef Py_ssize_t j, k = index_below(stream, ensemble.n - ensemble.size)
    cdef Py_ssize_t m = index_below(stream, ensemble.n - ensemble.size - 1)
    cdef const double* one = partner(ensemble, k)
    cdef const double* two = partner(ensemble, m + (m >= k))
    cdef double gamma = move.gamma0 * (1 + move.sigma * normal(stream))
    for j in range(ensemble.d):
        proposal[j] = x[j] + gamma * (one[j] - two[j])
    return 0


cdef inline void propose(Ensemble ensemble, const Move* move, Stream* stream) noexcept nogil:
    cdef Py_ssize_t i
    cdef double* x
    cdef double* proposal
    for i in range(ensemble.size):
        x = ensemble.coords + ensemble.order[ensemble.first + i] * ensemble.d
        proposal = ensemble.proposed + i * ensemble.d
        if move.kind == STRETCH:
            ensemble.log_factors[i] = stretch(ensemble, move, stream, x, proposal)
        elif move.kind == DIFFERENTIAL_EVOLUTION:
            ensemble.log_factors[i] = differential_evolution(ensemble, move, stream, x, proposal)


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
    Ensemble ensemble, Compiled density, double* copies, int n_threads
) noexcept nogil:
    cdef Py_ssize_t i, size = ensemble.size, d = ensemble.d
    memcpy(copies, ensemble.proposed, size * d * sizeof(double))  # a density may write to them
    if n_threads == 1:
        for i in range(size):
            ensemble.values[i] = evaluate(density, NULL, copies + i * d, d, copies + i * d)
        return
    for i in prange(size, num_threads=n_threads, schedule="dynamic"):
        ensemble.values[i] = evaluate(density, NULL, copies + i * d, d, copies + i * d)


def move_walkers(
    double[:, ::1] coords, double[::1] log_prob, const Move[::1] moves, Seed seed,
    uint64_t first_step, Py_ssize_t thin, Compiled density, on_point, on_set, refuse,
    double[:, :, ::1] chain, double[:, ::1] log_probs, unsigned char[:, ::1] accepted,
    int64_t[::1] done, int n_threads,
):
    """Fill the outputs with every `thin`-th step, counting the finished rows in `done`.

    Without a compiled density, `on_point(x)` gives one log density or, if that is None,
    `on_set(points, walkers)` those of a set. `refuse(where, x, value)` raises for a faulty one.
    """
    cdef Py_ssize_t n = coords.shape[0], d = coords.shape[1]
    order, proposed = np.empty(n, np.int64), np.empty((n, d))
    cdef int64_t[::1] order_view = order
    cdef double[:, ::1] proposed_view = proposed, copies = np.empty((n, d))
    cdef double[::1] log_factors = np.empty(n), log_densities = np.empty(n)
    cdef Ensemble ensemble = Ensemble(
        n=n, d=d, coords=&coords[0, 0], log_prob=&log_prob[0], order=&order_view[0], first=0,
        size=0, proposed=&proposed_view[0, 0], log_factors=&log_factors[0],
        values=&log_densities[0], accepted=NULL,
    )
    cdef Stream stream
    cdef const Move* move
    cdef Py_ssize_t step, split, i, row
    with nogil:
        for step in range(chain.shape[0] * thin):
            row = step // thin
            ensemble.accepted = &accepted[row, 0]
            open_stream(&stream, seed, 0, first_step + step)
            move, ensemble.first = choose_move(ensemble, &moves[0], &stream), 0
            for split in range(move.nsplits):
                ensemble.size = (n - split - 1) // move.nsplits + 1
                propose(ensemble, move, &stream)
                if density.address:
                    evaluate_set(ensemble, density, &copies[0, 0], n_threads)
                elif on_point is not None:
                    with gil:
                        points = proposed.copy()
                        for i in range(ensemble.size):
                            ensemble.values[i] = as_number(on_point(points[i]))
                else:
                    with gil:
                        walkers = order[ensemble.first : ensemble.first + ensemble.size]
                        values = on_set(proposed[: ensemble.size].copy(), walkers)
                        for i in range(ensemble.size):
                            ensemble.values[i] = as_number(values[i])
                i = accept_or_reject(ensemble, &stream)
                if i >= 0:
                    with gil:
                        refuse(f"walker {order[ensemble.first + i]}", proposed[i], log_densities[i])
                ensemble.first += ensemble.size
            if (step + 1) % thin == 0:
                memcpy(&chain[row, 0, 0], ensemble.coords, n * d * sizeof(double))
                memcpy(&log_probs[row, 0], ensemble.log_prob, n * sizeof(double))
                done[0] = row + 1
