# How a scheme draws one resample. It draws positions, which stand for rows or for clusters.

from libc.math cimport log, log1p
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from core.elementary cimport log_positive
from core.enums cimport DIRICHLET, LEAVE_OUT, MOVING, REPLACE_ONE, STATIONARY, STRATA, Scheme
from core.streams cimport (
    CHUNK, LANES, Indices, Lanes, Seed, Stream, bound_of, draw_indices, draw_words, open_lanes,
    open_stream,
)
from core.variates cimport index_below, uniform
from core.vector cimport VEC, from_bits, index32, uvec, vec


cdef struct Plan:
    Scheme kind
    Seed seed
    uint64_t part
    Py_ssize_t size, n_strata
    const int64_t* edges  # of the strata, among the positions
    double length, per_log  # of a block, and 1 / log(the chance that it goes on)


cdef inline Plan view_plan(plan, Seed seed) except *:
    cdef const int64_t[::1] edges = plan.edges
    cdef double length = plan.length
    return Plan(
        <Scheme> <int> plan.kind, seed, plan.part, plan.size, edges.shape[0] - 1, &edges[0], length,
        1 / log1p(-1 / length),
    )


cdef inline Py_ssize_t next_block(
    const Plan* plan, Stream* stream, Py_ssize_t left, Py_ssize_t* start
) noexcept nogil:
    """Returns its length, cut to `left`. It may run past the end, and then wraps round."""
    cdef double length = plan.length
    if plan.kind == STATIONARY:
        length = 1 + log(uniform(stream)) * plan.per_log
    start[0] = index_below(stream, plan.size - (<Py_ssize_t> length - 1) * (plan.kind == MOVING))
    return <Py_ssize_t> min(length, <double> left)


cdef inline void draw_positions(const Plan* plan, uint64_t unit, uint32_t* out) noexcept nogil:
    """With one stratum, these are the resamples of gather.pyx."""
    cdef Lanes lanes
    cdef Stream stream
    cdef Indices chunk
    cdef Py_ssize_t s, i, count, start = 0, stop, done = 0
    if plan.kind != STRATA:
        open_stream(&stream, plan.seed, unit, plan.part)
        while done < plan.size:
            count = next_block(plan, &stream, plan.size - done, &start)
            for i in range(count):
                out[done + i] = start + i - plan.size * (start + i >= plan.size)
            done += count
        return
    open_lanes(&lanes, plan.seed, unit, plan.part)
    for s in range(plan.n_strata):
        start, stop = plan.edges[s], plan.edges[s + 1]
        while done < stop:
            count = draw_indices(&lanes, bound_of(stop - start), &chunk, stop - done)
            for i in range(count):
                out[done + i] = start + (<index32*> chunk.packed)[i]
            done += count


cdef inline void draw_dirichlet(const Plan* plan, uint64_t unit, double* out) noexcept nogil:
    """Weights with a mean of 1. `out` has CHUNK doubles to spare."""
    cdef Lanes lanes
    cdef Py_ssize_t i, start = 0, rounds
    cdef vec* logs
    cdef double total = 0
    open_lanes(&lanes, plan.seed, unit, plan.part)
    while start < plan.size:
        logs = <vec*> (out + start)
        rounds = (min(plan.size - start, <Py_ssize_t> CHUNK) - 1) // LANES + 1
        draw_words(&lanes, 0x000fffffffffffffULL, <uint64_t*> logs, rounds)
        for i in range(rounds * (LANES // VEC)):  # 1 - 2^-53 puts each uniform mid-cell, in (0, 1)
            logs[i] = log_positive(
                from_bits((<uvec*> logs)[i] | 0x3ff0000000000000ULL) - 0.9999999999999999
            )
        start += CHUNK
    for i in range(plan.size):
        total += out[i]
    total = plan.size / total
    for i in range(plan.size):
        out[i] *= total


cdef inline void draw_counts(
    const Plan* plan, uint64_t unit, uint32_t* positions, double* counts
) noexcept nogil:
    """How often the resample holds each position. `positions` is scratch."""
    cdef Py_ssize_t i
    if plan.kind == DIRICHLET:
        draw_dirichlet(plan, unit, counts)
    elif plan.kind == LEAVE_OUT or plan.kind == REPLACE_ONE:
        for i in range(plan.size):
            counts[i] = <uint64_t> i != unit
        if plan.kind == REPLACE_ONE:  # by the first of its stratum
            i = 0
            while <uint64_t> plan.edges[i + 1] <= unit:
                i += 1
            counts[plan.edges[i]] += 1
    else:
        draw_positions(plan, unit, positions)
        memset(counts, 0, plan.size * sizeof(double))
        for i in range(plan.size):
            counts[positions[i]] += 1
