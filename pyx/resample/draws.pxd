# How a scheme draws one resample. It draws positions, which stand for rows or for clusters.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport log
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from core.elementary cimport log_positive
from core.enums cimport (
    COUNTED, DIRICHLET, MOVING, RAO_WU, RAO_WU_LEAVE_OUT, STATIONARY, STRATA, DrawKind,
)
from core.streams cimport (
    CHUNK, LANES, Indices, Lanes, Seed, Stream, bound_of, draw_indices, draw_words, open_lanes,
    open_stream,
)
from core.variates cimport binomial, index_below, uniform
from core.vector cimport VEC, from_bits, index32, uvec, vec


cdef struct Scheme:
    DrawKind kind
    Seed seed
    uint64_t part
    Py_ssize_t size, n_strata
    const int64_t* edges  # of the strata, among the positions
    double length, per_log  # of a block, and 1 / log(the chance that it goes on)
    const int64_t* running  # if rows are counted, how many come before each position, and in all


cdef inline const Scheme* scheme_of(design) except NULL:
    """Of a `Design`, which schemes.pyx defines."""
    return <const Scheme*> PyCapsule_GetPointer(design.capsule, "bootmix scheme")


cdef inline bint gives_weights(const Scheme* scheme) noexcept nogil:
    """Whether `draw_counts` alone describes a sample, which then has no list of positions."""
    return scheme.kind in (DIRICHLET, COUNTED, RAO_WU, RAO_WU_LEAVE_OUT)


cdef inline Py_ssize_t next_block(
    const Scheme* scheme, Stream* stream, Py_ssize_t left, Py_ssize_t* start
) noexcept nogil:
    """Returns its length, cut to `left`. It may run past the end, and then wraps round."""
    cdef double length = scheme.length
    if scheme.kind == STATIONARY:
        length = 1 + log(uniform(stream)) * scheme.per_log
    cdef Py_ssize_t barred = (<Py_ssize_t> length - 1) * (scheme.kind == MOVING)
    start[0] = index_below(stream, scheme.size - barred)
    return <Py_ssize_t> min(length, <double> left)


cdef inline void draw_positions(const Scheme* scheme, uint64_t unit, uint32_t* out) noexcept nogil:
    """With one stratum, these are the resamples of gather.pyx."""
    cdef Lanes lanes
    cdef Stream stream
    cdef Indices chunk
    cdef Py_ssize_t s, i, count, start = 0, stop, done = 0
    if scheme.kind != STRATA:
        open_stream(&stream, scheme.seed, unit, scheme.part)
        while done < scheme.size:
            count = next_block(scheme, &stream, scheme.size - done, &start)
            for i in range(count):
                out[done + i] = start + i - scheme.size * (start + i >= scheme.size)
            done += count
        return
    open_lanes(&lanes, scheme.seed, unit, scheme.part)
    for s in range(scheme.n_strata):
        start, stop = scheme.edges[s], scheme.edges[s + 1]
        while done < stop:
            count = draw_indices(&lanes, bound_of(stop - start), &chunk, stop - done)
            for i in range(count):
                out[done + i] = start + (<index32*> chunk.packed)[i]
            done += count


cdef inline void draw_dirichlet(const Scheme* scheme, uint64_t unit, double* out) noexcept nogil:
    """Weights with a mean of 1. `out` has CHUNK doubles to spare."""
    cdef Lanes lanes
    cdef Py_ssize_t i, start = 0, rounds
    cdef vec* logs
    cdef double total = 0
    open_lanes(&lanes, scheme.seed, unit, scheme.part)
    while start < scheme.size:
        logs = <vec*> (out + start)
        rounds = (min(scheme.size - start, <Py_ssize_t> CHUNK) - 1) // LANES + 1
        draw_words(&lanes, 0x000fffffffffffffULL, <uint64_t*> logs, rounds)
        for i in range(rounds * (LANES // VEC)):  # 1 - 2^-53 puts each uniform mid-cell, in (0, 1)
            logs[i] = log_positive(
                from_bits((<uvec*> logs)[i] | 0x3ff0000000000000ULL) - 0.9999999999999999
            )
        start += CHUNK
    for i in range(scheme.size):
        total += out[i]
    total = scheme.size / total
    for i in range(scheme.size):
        out[i] *= total


cdef inline void draw_counted(const Scheme* scheme, uint64_t unit, double* counts) noexcept nogil:
    """Of the draws that are left, the number that land on a position is binomial."""
    cdef Stream stream
    cdef const int64_t* running = scheme.running
    cdef Py_ssize_t i, own, drawn, total = running[scheme.size], left = total
    open_stream(&stream, scheme.seed, unit, scheme.part)
    for i in range(scheme.size):
        own, drawn = running[i + 1] - running[i], 0
        if own:
            drawn = binomial(&stream, left, own / <double> (total - running[i]))
        counts[i], left = drawn, left - drawn


cdef inline void draw_rao_wu(const Scheme* scheme, uint64_t unit, double* counts) noexcept nogil:
    """A stratum of n positions has n - 1 draws, each of weight n / (n - 1)."""
    cdef Stream stream
    cdef Py_ssize_t s, start, n
    open_stream(&stream, scheme.seed, unit, scheme.part)
    memset(counts, 0, scheme.size * sizeof(double))
    for s in range(scheme.n_strata):
        start, n = scheme.edges[s], scheme.edges[s + 1] - scheme.edges[s]
        for _ in range(n - 1):
            counts[start + index_below(&stream, n)] += n / (n - 1.0)


cdef inline void rescale_without(
    const Scheme* scheme, Py_ssize_t position, double* counts
) noexcept nogil:
    """The other positions of its stratum make up for the one that is left out."""
    cdef Py_ssize_t s, i, start, stop
    cdef double weight
    for s in range(scheme.n_strata):
        start, stop = scheme.edges[s], scheme.edges[s + 1]
        weight = (stop - start) / (stop - start - 1.0) if start <= position < stop else 1
        for i in range(start, stop):
            counts[i] = weight
    counts[position] = 0


cdef inline void draw_counts(
    const Scheme* scheme, uint64_t unit, uint32_t* positions, double* counts
) noexcept nogil:
    """How often the resample holds each position. `positions` is scratch."""
    cdef Py_ssize_t i
    if scheme.kind == DIRICHLET:
        draw_dirichlet(scheme, unit, counts)
    elif scheme.kind == COUNTED:
        draw_counted(scheme, unit, counts)
    elif scheme.kind == RAO_WU:
        draw_rao_wu(scheme, unit, counts)
    elif scheme.kind == RAO_WU_LEAVE_OUT:
        rescale_without(scheme, unit, counts)
    else:
        draw_positions(scheme, unit, positions)
        memset(counts, 0, scheme.size * sizeof(double))
        for i in range(scheme.size):
            counts[positions[i]] += 1
