"""A recorded statistic on resamples and on jackknife samples: draw each, then interpret it."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from core.enums cimport (
    BY_BLOCKS, DIRICHLET, LEAVE_OUT, MULTINOMIAL, REPLACE_ONE, STRATA, THE_DATA,
)
from core.streams cimport CHUNK, Lanes, Seed, Stream, bound_of, open_lanes, open_stream
from core.variates cimport binomial
from core.vector cimport LINE, VEC, ceil_div, index32, line_start, vec
from graph.lanes cimport lane_numbers
from graph.program cimport Code, code_of, run_point, set_number
from resample.draws cimport Scheme, draw_counts, draw_positions, gives_weights, scheme_of
from resample.tallies cimport counter, tally, tally_draws


cdef enum:
    BLOCK = 4096  # rows whose tallies stay in L1
    SMALL_CELL = 64  # rows, of which a resample of single rows all but never draws 256


cdef extern from "vector.h" nogil:
    """
    /* It may read and write up to a vector past the end. */
    static inline void bytes_as_doubles(const uint8_t* x, long n, double* out) {
        for (long i = 0; i < n; i += VEC) {
        #if VEC == 8
            __m512i wide = _mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i*) (x + i)));
            *(vec*) (out + i) = _mm512_cvtepi64_pd(wide);
        #elif VEC == 4
            int four;
            __builtin_memcpy(&four, x + i, 4);
            *(vec*) (out + i) = _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(four)));
        #else
            *(vec*) (out + i) = (vec){x[i], x[i + 1]};
        #endif
        }
    }
    """
    void bytes_as_doubles(const uint8_t* x, long n, double* out)


cdef struct Part:
    Scheme scheme
    Py_ssize_t n_rows, n_cells
    bint grouped  # whether a position stands for several rows
    # The rows in order of their positions, where each position's rows start, and the inverse.
    const int64_t* members
    const int64_t* starts
    const int64_t* position_of
    const uint32_t* cell_of  # of each position, or of each row if they are `grouped`
    const uint32_t* position_of_cell  # if it is given, each cell is one row
    const double* cell_sizes
    Py_ssize_t rows_at, room, counts_at, size_at  # in the program's scratch; -1 if it is not used
    bint has_small_cells


cdef class Draws:
    """How to draw one part of the data, and where the program wants it.

    It can take the drawn rows in order, how many of them fall in each cell, and how many there are.
    Where an array is None, every row is its own position or cell.
    """

    cdef Part part
    cdef tuple arrays  # which keeps them alive

    def __init__(
        self, design, Py_ssize_t n_rows, const int64_t[::1] members, const int64_t[::1] starts,
        const int64_t[::1] position_of, const uint32_t[::1] cell_of,
        const uint32_t[::1] position_of_cell, const double[::1] cell_sizes,
        Py_ssize_t rows_at, Py_ssize_t room, Py_ssize_t counts_at, Py_ssize_t size_at,
    ):
        self.arrays = design, members, starts, position_of, cell_of, position_of_cell, cell_sizes
        self.part = Part(
            scheme_of(design)[0], n_rows, cell_sizes.shape[0], starts is not None, NULL, NULL,
            NULL, NULL, NULL, &cell_sizes[0], rows_at, room, counts_at, size_at, True,
        )
        cdef Py_ssize_t k
        for k in range(cell_sizes.shape[0]):
            self.part.has_small_cells &= cell_sizes[k] <= SMALL_CELL
        if members is not None:
            self.part.members, self.part.position_of = &members[0], &position_of[0]
        if starts is not None:
            self.part.starts = &starts[0]
        if cell_of is not None:
            self.part.cell_of = &cell_of[0]
        if position_of_cell is not None:
            self.part.position_of_cell = &position_of_cell[0]


cdef inline Py_ssize_t cell(const Part* part, Py_ssize_t index) noexcept nogil:
    return part.cell_of[index] if part.cell_of else index


cdef void draw_multinomial(const Part* part, uint64_t unit, double* counts) noexcept nogil:
    """Of the draws that are left in a stratum, the number that land in a cell is binomial."""
    cdef Stream stream
    cdef Py_ssize_t s, k, draws
    cdef double rows
    open_stream(&stream, part.scheme.seed, unit, part.scheme.part)
    for s in range(part.scheme.n_strata):
        rows = 0
        for k in range(part.scheme.edges[s], part.scheme.edges[s + 1]):
            rows += part.cell_sizes[k]
        draws = <Py_ssize_t> rows
        for k in range(part.scheme.edges[s], part.scheme.edges[s + 1]):
            counts[k] = binomial(&stream, draws, part.cell_sizes[k] / rows)
            draws, rows = draws - <Py_ssize_t> counts[k], rows - part.cell_sizes[k]


cdef inline void as_doubles(const uint32_t* values, Py_ssize_t n, double* out) noexcept nogil:
    """By way of signed integers, which convert in one instruction."""
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = <int32_t> (values[i] ^ 0x80000000U) + 2147483648.0


cdef void tally_rows(
    const Part* part, uint64_t unit, uint32_t* positions, counter* tallies
) noexcept nogil:
    """For a scheme that draws single rows."""
    cdef const Scheme* scheme = &part.scheme
    cdef Lanes lanes
    cdef Py_ssize_t s, start, size
    memset(tallies, 0, part.n_cells * sizeof(counter))
    if scheme.kind != STRATA:
        draw_positions(scheme, unit, positions)
        tally(part.cell_of, <index32*> positions, scheme.size, tallies)
        return
    open_lanes(&lanes, scheme.seed, unit, scheme.part)
    for s in range(scheme.n_strata):
        start, size = scheme.edges[s], scheme.edges[s + 1] - scheme.edges[s]
        if size and part.cell_of:
            tally_draws(&lanes, bound_of(size), size, part.cell_of + start, tallies)
        elif size:
            tally_draws(&lanes, bound_of(size), size, NULL, tallies + start)


cdef void count_rows(
    const Part* part, uint64_t unit, uint32_t* positions, uint32_t* tallies, double* counts
) noexcept nogil:
    """Many small cells are counted in bytes, to stay in the cache. The total shows any overflow."""
    cdef const uint8_t* bytes_ = <uint8_t*> tallies
    cdef uint32_t total = 0
    cdef Py_ssize_t i, n_cells = part.n_cells
    if part.has_small_cells and n_cells > BLOCK:
        tally_rows(part, unit, positions, <uint8_t*> tallies)
        for i in range(n_cells):
            total += bytes_[i]
        if total == part.scheme.size:
            bytes_as_doubles(bytes_, n_cells, counts)
            return
    tally_rows(part, unit, positions, tallies)
    as_doubles(tallies, n_cells, counts)


cdef void count_by_blocks(const Scheme* scheme, uint64_t unit, double* counts) noexcept nogil:
    """The number of draws that land in a block is binomial, and within it they are uniform."""
    cdef uint32_t tallies[BLOCK]
    cdef Lanes lanes
    cdef Stream stream
    cdef Py_ssize_t draws, size, start = 0, left = scheme.size
    open_lanes(&lanes, scheme.seed, unit, scheme.part)
    open_stream(&stream, scheme.seed, unit, scheme.part)
    while start < scheme.size:
        size = min(scheme.size - start, <Py_ssize_t> BLOCK)
        draws = binomial(&stream, left, size / <double> (scheme.size - start))
        left -= draws
        memset(tallies, 0, sizeof(tallies))
        tally_draws[uint32_t](&lanes, bound_of(size), draws, NULL, tallies)
        as_doubles(tallies, size, counts + start)
        start += size


cdef inline Py_ssize_t first_of_stratum(const Scheme* scheme, Py_ssize_t position) noexcept nogil:
    cdef Py_ssize_t s = 0
    while scheme.edges[s + 1] <= position:
        s += 1
    return scheme.edges[s]


cdef inline void gather(
    const double* values, const uint32_t* places, Py_ssize_t n, double* out
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] = values[places[k]]


cdef void fill_counts(const Part* part, uint64_t unit, double* work, double* counts) noexcept nogil:
    cdef const Scheme* scheme = &part.scheme
    cdef Py_ssize_t k
    cdef uint32_t* positions = <uint32_t*> (work + scheme.size + CHUNK)
    if scheme.kind == MULTINOMIAL:
        draw_multinomial(part, unit, counts)
    elif scheme.kind == BY_BLOCKS:
        count_by_blocks(scheme, unit, counts)
    elif scheme.kind == THE_DATA or scheme.kind == LEAVE_OUT or scheme.kind == REPLACE_ONE:
        memcpy(counts, part.cell_sizes, part.n_cells * sizeof(double))
        if scheme.kind == REPLACE_ONE:
            counts[cell(part, first_of_stratum(scheme, unit))] += 1
        if scheme.kind != THE_DATA and part.grouped:
            for k in range(part.starts[unit], part.starts[unit + 1]):
                counts[cell(part, part.members[k])] -= 1
        elif scheme.kind != THE_DATA:
            counts[cell(part, unit)] -= 1
    elif part.grouped or gives_weights(scheme):
        draw_counts(scheme, unit, positions, work)
        if part.position_of_cell:
            gather(work, part.position_of_cell, part.n_cells, counts)
            return
        memset(counts, 0, part.n_cells * sizeof(double))
        for k in range(part.n_rows):
            counts[cell(part, k)] += work[part.position_of[k] if part.grouped else k]
    else:
        count_rows(part, unit, positions, <uint32_t*> work, counts)


cdef inline void count_up(double first, Py_ssize_t n, double* out) noexcept nogil:
    """It may write up to a vector past the end."""
    cdef Py_ssize_t i
    for i in range(ceil_div(n, VEC)):
        (<vec*> out)[i] = lane_numbers() + (first + i * VEC)


cdef Py_ssize_t fill_rows(
    const Part* part, uint64_t unit, uint32_t* positions, double* rows
) noexcept nogil:
    """Returns how many rows the sample has. Without `rows`, or room for them, it only counts."""
    cdef const Scheme* scheme = &part.scheme
    cdef Py_ssize_t i, k, first, size, n = part.n_rows
    if scheme.kind == LEAVE_OUT:
        size = part.starts[unit + 1] - part.starts[unit] if part.grouped else 1
        if rows and part.grouped:
            k = 0
            for i in range(n):
                rows[k] = i
                k += <uint64_t> part.position_of[i] != unit
        elif rows:
            count_up(0, unit, rows)
            count_up(unit + 1, n - 1 - unit, rows + unit)
        return n - size
    if scheme.kind == THE_DATA or scheme.kind == REPLACE_ONE:
        count_up(0, n if rows else 0, rows)
        if rows and scheme.kind == REPLACE_ONE:
            rows[part.members[unit]] = part.members[first_of_stratum(scheme, unit)]
    elif part.grouped and not gives_weights(scheme):
        draw_positions(scheme, unit, positions)
        n = 0
        for i in range(scheme.size):
            first = part.starts[positions[i]]
            size = part.starts[positions[i] + 1] - first
            for k in range(size if rows and n + size <= part.room else 0):
                rows[n + k] = part.members[first + k]
            n += size
    elif rows:
        draw_positions(scheme, unit, positions)
        if part.members:  # each stratum keeps its places among the rows
            for i in range(n):
                rows[i] = part.members[positions[part.position_of[i]]]
        else:
            as_doubles(positions, n, rows)
    return n


cdef inline Py_ssize_t work_size(const Part* part) noexcept nogil:
    """Room for a weight and a drawn position for each position, if rows or groups are drawn."""
    cdef bint draws_positions = part.scheme.kind <= DIRICHLET or gives_weights(&part.scheme)
    return draws_positions * (part.scheme.size * 3 // 2 + 2 * CHUNK)


cdef double weight_of_groups(const Part* part, const double* weights) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(part.scheme.size):
        total += weights[i] * (part.starts[i + 1] - part.starts[i])
    return total


cdef void fill_part(const Part* part, uint64_t unit, double* work, double* scratch) noexcept nogil:
    cdef double* rows = scratch + part.rows_at if part.rows_at >= 0 else NULL
    cdef double size = fill_rows(part, unit, <uint32_t*> work, rows)
    if part.counts_at >= 0:
        fill_counts(part, unit, work, scratch + part.counts_at)
    if part.size_at < 0:
        return
    if part.scheme.running:  # each row stands for its count
        size += part.scheme.running[part.n_rows] - part.n_rows
    elif part.grouped and gives_weights(&part.scheme):
        if part.counts_at < 0:
            draw_counts(&part.scheme, unit, NULL, work)
        size = weight_of_groups(part, work)
    set_number(scratch, part.size_at, size)


cdef int interpret_unit(
    const Code* code, const Part* parts, Py_ssize_t n_parts, const int64_t* offsets,
    const double* known, Py_ssize_t n_known, uint64_t unit, double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_parts):
        fill_part(parts + k, unit, scratch + code.scratch_size, scratch)
    for k in range(n_known):
        set_number(scratch, offsets[k], known[k])
    return run_point(code, scratch, out)


def interpret(
    program, list draws, const int64_t[::1] offsets, const double[:, ::1] known, Seed seed,
    const int64_t[::1] units, int n_threads,
):
    """The program's outputs, as (unit, output), and each unit's Verdict.

    `known` has, for each unit, the further numbers that the program takes at these `offsets`.
    """
    cdef const Code* code = code_of(program)
    cdef Py_ssize_t r, n_parts = len(draws), n_known = offsets.shape[0], work = 0
    cdef unsigned char[::1] memory = np.empty((n_parts + 1) * sizeof(Part), np.uint8)
    cdef Part* parts = <Part*> &memory[0]
    cdef Draws one
    for r, one in enumerate(draws):
        parts[r] = one.part
        parts[r].scheme.seed = seed
        work = max(work, work_size(&one.part))
    cdef const int64_t* places = &offsets[0] if n_known else NULL
    cdef const double* numbers = &known[0, 0] if n_known else NULL
    cdef double[:, ::1] scratch = np.zeros((n_threads, code.scratch_size + work + LINE))
    values, verdicts = np.empty((units.shape[0], code.width)), np.empty(len(units), np.uint8)
    cdef double[:, ::1] out = values
    cdef unsigned char[::1] found = verdicts
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        found[r] = interpret_unit(
            code, parts, n_parts, places, numbers + r * n_known, n_known, units[r],
            line_start(&scratch[threadid(), 0]), &out[r, 0],
        )
    return values, verdicts


def cell_counts(Draws draws not None, Seed seed, uint64_t unit):
    """How many of the unit's rows fall in each cell."""
    cdef Part part = draws.part
    part.scheme.seed = seed
    cdef double[::1] work = np.empty(work_size(&part) + 1)
    result = np.empty(part.n_cells + VEC)
    cdef double[::1] counts = result
    fill_counts(&part, unit, &work[0], &counts[0])
    return result[: part.n_cells]
