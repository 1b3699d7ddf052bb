"""Sums over resamples, drawn block by block so that every row is read from cache.

Of n uniform draws, the number that land in a block is binomial, and given that number they are
uniform within the block. So each replicate keeps count of the draws it has left, and a group of
replicates visits the blocks together. Data of one block gets the resamples of gather.pyx.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from core.streams cimport (
    CHUNK, LANES, Bound, Indices, Lanes, Seed, Stream,
    bound_of, draw_across_units, draw_indices, draw_words, open_lanes, open_stream,
)
from core.variates cimport binomial
from core.vector cimport (
    LINE, VEC, ceil_div, index16, index32, line_start, look_up, splat, uvec, vec as doubles,
)


cdef extern from "vector.h":
    # Both hold doubles. A fused type tells its members apart by what they are declared as.
    ctypedef float pair
    ctypedef long double vec


cdef enum:
    BLOCK = 2048  # a power of two, so that an index into a full block is 11 random bits
    PANEL = 16  # terms that share one drawing of the indices
    GROUP = 64  # replicates that share one copy of a block
    FEW_ROWS = 64  # that `look_up` can take

BLOCK_ROWS = BLOCK


cdef struct Panel:
    # A term is the product, over its factors f, of columns[f] - centres[f]. -1 pads the factors.
    const double* columns
    const double* centres
    const int64_t* factors
    Py_ssize_t n_rows, n_terms, degree


cdef struct Replicate:
    Lanes lanes
    Stream stream
    Py_ssize_t draws_left
    double sums[PANEL]


ctypedef fused index:
    index16
    index32

ctypedef fused cell:
    double
    pair
    vec


cdef inline Py_ssize_t plane_width(Py_ssize_t terms_left) noexcept nogil:
    """Terms lie side by side in planes, so that one load fetches several for a row."""
    return terms_left if terms_left <= 2 else VEC


cdef void tabulate(Panel* panel, Py_ssize_t start, Py_ssize_t size, double* table) noexcept nogil:
    """Evaluate the terms on the rows of one block."""
    cdef Py_ssize_t term, lane, width, k, row, factor
    cdef const double* column
    cdef double* out
    cdef double centre
    for term in range(panel.n_terms):
        lane = term % VEC
        width = plane_width(panel.n_terms - (term - lane))
        out = table + (term - lane) * BLOCK + lane
        for k in range(panel.degree):
            factor = panel.factors[term * panel.degree + k]
            if factor < 0:
                break
            column, centre = panel.columns + factor * panel.n_rows + start, panel.centres[factor]
            if k == 0:
                for row in range(size):
                    out[row * width] = column[row] - centre
            else:
                for row in range(size):
                    out[row * width] *= column[row] - centre


cdef inline void add_rows(
    const cell* plane, const index* rows, Py_ssize_t count, cell* total
) noexcept nogil:
    cdef cell partial[8]  # independent sums hide the latency of an addition
    cdef Py_ssize_t i, k
    memset(partial, 0, sizeof(partial))
    for i in range(count >> 3):
        for k in range(8):
            partial[k] += plane[rows[8 * i + k]]
    for i in range(count & ~7, count):
        partial[0] += plane[rows[i]]
    total[0] += (
        ((partial[0] + partial[1]) + (partial[2] + partial[3]))
        + ((partial[4] + partial[5]) + (partial[6] + partial[7]))
    )


cdef inline void add_planes(
    const double* table, Py_ssize_t n_terms, const index* rows, Py_ssize_t count, double* sums
) noexcept nogil:
    cdef Py_ssize_t first = 0, width
    while first < n_terms:
        width = plane_width(n_terms - first)
        if width == 1:
            add_rows[double, index](table + first * BLOCK, rows, count, sums + first)
        elif width == 2:
            add_rows[pair, index](
                <pair*> (table + first * BLOCK), rows, count, <pair*> (sums + first)
            )
        else:
            add_rows[vec, index](
                <vec*> (table + first * BLOCK), rows, count, <vec*> (sums + first)
            )
        first += width


cdef inline void visit_full_block(
    Replicate* replicate, const double* table, Py_ssize_t n_terms, Py_ssize_t rows_left
) noexcept nogil:
    cdef uint64_t words[CHUNK >> 2]
    cdef uint64_t mask = (BLOCK - 1) * 0x0001000100010001ULL
    cdef Py_ssize_t count
    cdef Py_ssize_t draws = binomial(
        &replicate.stream, replicate.draws_left, BLOCK / <double> rows_left
    )
    replicate.draws_left -= draws
    while draws > 0:
        count = min(draws, <Py_ssize_t> CHUNK)
        draw_words(&replicate.lanes, mask, words, ceil_div(count, 4 * LANES))
        add_planes[index16](table, n_terms, <index16*> words, count, replicate.sums)
        draws -= count


cdef inline void visit_last_block(
    Replicate* replicate, const double* table, Py_ssize_t n_terms, Bound bound
) noexcept nogil:
    cdef Indices chunk
    cdef Py_ssize_t count
    while replicate.draws_left > 0:
        count = draw_indices(&replicate.lanes, bound, &chunk, replicate.draws_left)
        add_planes[index32](table, n_terms, <index32*> chunk.packed, count, replicate.sums)
        replicate.draws_left -= count


cdef inline void add_across_units(
    const double* values, int size, const uvec* rows, Py_ssize_t count, double* out
) noexcept nogil:
    """As `add_rows`, and in its order, with a lane for each unit."""
    cdef doubles partial[8]
    cdef double table[FEW_ROWS]  # a copy of its own, which can stay in registers
    cdef Py_ssize_t i, k
    memcpy(table, values, size * sizeof(double))
    for k in range(8):
        partial[k] = splat(0)
    for i in range(count >> 3):
        for k in range(8):
            partial[k] += look_up(table, size, rows[8 * i + k])
    for i in range(count & ~7, count):
        partial[0] += look_up(table, size, rows[i])
    (<doubles*> out)[0] = (
        ((partial[0] + partial[1]) + (partial[2] + partial[3]))
        + ((partial[4] + partial[5]) + (partial[6] + partial[7]))
    )


cdef Py_ssize_t sum_few_rows(
    Panel panel, Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part,
    double* table, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """With a lane for each unit, as starting one costs more than its rows. Returns how many."""
    cdef uvec rows[FEW_ROWS]
    cdef Py_ssize_t term, done = 0, n = panel.n_rows
    cdef Panel one = panel
    cdef Bound bound = bound_of(n)
    one.n_terms = 1
    for term in range(panel.n_terms):
        one.factors = panel.factors + term * panel.degree
        tabulate(&one, 0, n, table + term * FEW_ROWS)
    while done + VEC <= n_units and draw_across_units(seed, first_unit + done, part, bound, rows):
        for term in range(panel.n_terms):
            if n <= 16:
                add_across_units(table + term * FEW_ROWS, 16, rows, n, out + term * out_stride)
            elif n <= 32:
                add_across_units(table + term * FEW_ROWS, 32, rows, n, out + term * out_stride)
            else:
                add_across_units(table + term * FEW_ROWS, 64, rows, n, out + term * out_stride)
        done, out = done + VEC, out + VEC
    return done


cdef void sum_group(
    Panel panel, Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part,
    double* table, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    cdef Replicate group[GROUP]
    cdef vec zero
    memset(&zero, 0, sizeof(zero))
    cdef Py_ssize_t r, term, start = 0, n = panel.n_rows
    if VEC == 8 and n <= FEW_ROWS and n * panel.n_terms <= 2 * FEW_ROWS:
        r = sum_few_rows(panel, seed, first_unit, n_units, part, table, out, out_stride)
        first_unit, n_units, out = first_unit + r, n_units - r, out + r
        if not n_units:
            return
    for r in range(n_units):
        open_lanes(&group[r].lanes, seed, first_unit + r, part)
        if n > BLOCK:
            open_stream(&group[r].stream, seed, first_unit + r, part)
        group[r].draws_left = n
        for term in range(PANEL // VEC):
            (<vec*> group[r].sums)[term] = zero

    while n - start > BLOCK:
        tabulate(&panel, start, BLOCK, table)
        for r in range(n_units):
            visit_full_block(&group[r], table, panel.n_terms, n - start)
        start += BLOCK

    cdef Bound bound = bound_of(n - start)
    tabulate(&panel, start, n - start, table)
    for r in range(n_units):
        visit_last_block(&group[r], table, panel.n_terms, bound)
        for term in range(panel.n_terms):
            out[term * out_stride + r] = group[r].sums[term]


def resampled_sums(
    const double[:, ::1] columns, const double[::1] centres, const int64_t[:, ::1] factors,
    Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part, int n_threads,
):
    """Sum each term over each unit's resample of the rows. Returns (term, unit)."""
    cdef Py_ssize_t n_terms = factors.shape[0], task, term, start, stop
    # How units are grouped changes no bit, so the groups can share out evenly among the threads.
    cdef Py_ssize_t step = VEC if columns.shape[1] <= FEW_ROWS else 1
    cdef Py_ssize_t n_steps = ceil_div(n_units, step)
    cdef Py_ssize_t n_groups = min(n_steps, n_threads * ceil_div(n_units, GROUP * n_threads))
    cdef Py_ssize_t table_width = min(ceil_div(n_terms, VEC) * VEC, <Py_ssize_t> PANEL)
    cdef double[:, ::1] tables = np.zeros((n_threads, table_width * BLOCK + LINE))
    result = np.empty((n_terms, n_units))
    cdef double[:, ::1] out = result

    for task in prange(
        ceil_div(n_terms, PANEL) * n_groups, nogil=True, num_threads=n_threads, schedule="dynamic"
    ):
        term = task // n_groups * PANEL
        start = task % n_groups * n_steps // n_groups * step
        stop = min((task % n_groups + 1) * n_steps // n_groups * step, n_units)
        sum_group(
            Panel(
                &columns[0, 0], &centres[0], &factors[term, 0], columns.shape[1],
                min(n_terms - term, <Py_ssize_t> PANEL), factors.shape[1],
            ),
            seed, first_unit + start, stop - start, part,
            line_start(&tables[threadid(), 0]), &out[term, start], n_units,
        )
    return result


def sums_of_data_sets(
    const double[:, ::1] columns, const double[::1] centres, const int64_t[:, :, ::1] factors,
    const uint64_t[:, ::1] seeds, uint64_t first_unit, Py_ssize_t n_units, uint64_t part,
    int n_threads,
):
    """As `resampled_sums`, for data sets that each have their own terms and their own seed.

    `factors` is (data set, term, factor), and `seeds` has the low and the high half of each seed.
    Returns (term, data set, unit).
    """
    cdef Py_ssize_t n_sets = factors.shape[0], n_terms = factors.shape[1], task, own, term, start
    cdef Py_ssize_t n_groups = ceil_div(n_units, GROUP), panel
    cdef Py_ssize_t table_width = min(ceil_div(n_terms, VEC) * VEC, <Py_ssize_t> PANEL)
    cdef double[:, ::1] tables = np.zeros((n_threads, table_width * BLOCK + LINE))
    result = np.empty((n_terms, n_sets, n_units))
    cdef double[:, :, ::1] out = result

    for task in prange(
        n_sets * n_groups, nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=8
    ):
        own, start = task // n_groups, task % n_groups * GROUP
        for panel in range(ceil_div(n_terms, PANEL)):
            term = panel * PANEL
            sum_group(
                Panel(
                    &columns[0, 0], &centres[0], &factors[own, term, 0], columns.shape[1],
                    min(n_terms - term, <Py_ssize_t> PANEL), factors.shape[2],
                ),
                Seed(seeds[own, 0], seeds[own, 1]), first_unit + start,
                min(n_units - start, <Py_ssize_t> GROUP), part,
                line_start(&tables[threadid(), 0]), &out[term, own, start], n_sets * n_units,
            )
    return result


def summed_rows(Py_ssize_t n, Seed seed, uint64_t unit, uint64_t part):
    """The rows that `resampled_sums` adds up for this unit, block by block."""
    result = np.empty(n, np.uint32)
    cdef uint32_t[::1] out = result
    cdef Lanes lanes
    cdef Stream stream
    cdef Indices chunk
    cdef uint64_t mask = (BLOCK - 1) * 0x0001000100010001ULL
    cdef Py_ssize_t i, count, stop, start = 0, done = 0
    with nogil:
        open_lanes(&lanes, seed, unit, part)
        open_stream(&stream, seed, unit, part)
        while n - start > BLOCK:
            stop = done + binomial(&stream, n - done, BLOCK / <double> (n - start))
            while done < stop:
                count = min(stop - done, <Py_ssize_t> CHUNK)
                draw_words(&lanes, mask, chunk.packed, ceil_div(count, 4 * LANES))
                for i in range(count):
                    out[done + i] = start + (<index16*> chunk.packed)[i]
                done += count
            start += BLOCK
        while done < n:
            count = draw_indices(&lanes, bound_of(n - start), &chunk, n - done)
            for i in range(count):
                out[done + i] = start + (<index32*> chunk.packed)[i]
            done += count
    return result
