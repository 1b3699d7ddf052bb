"""Sums over resamples, drawn block by block so that every row is read from cache.

Of n uniform draws, the number that land in a block is binomial, and given that number they are
uniform within the block. So each replicate keeps count of the draws it has left, and a group of
replicates visits the blocks together. Data of one block gets the resamples of gather.pyx.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from core.streams cimport (
    CHUNK, LANES, ROUND, Bound, Indices, Lanes, Seed, Stream, bound_of, copy_state,
    draw_across_units, draw_indices, draw_round, draw_words, is_unbiased, open_lanes, open_stream,
)
from core.variates cimport binomial
from core.vector cimport (
    LINE, VEC, ceil_div, index16, index32, line_start, look_up, splat, usplat, uvec, vec as doubles,
)
from resample.tallies cimport AHEAD


cdef extern from "vector.h":
    """
    /* Or the compiler may split a pointer into a base and an offset, and add both each time. */
    #define keep_whole(pointer) __asm__("" : "+r"(pointer))
    typedef double quad VECTOR_OF(4);
    """
    void keep_whole(const void* pointer) nogil
    # All hold doubles. A fused type tells its members apart by what they are declared as.
    ctypedef float pair
    ctypedef long long quad
    ctypedef long double vec
    void prefetch_to_l2 "__builtin_prefetch"(const void* address, int write, int locality) nogil


cdef enum:
    BLOCK = 2048  # a power of two, so that an index into a full block is 11 random bits
    PANEL = 16  # terms that share one drawing of the indices
    GROUP = 64  # replicates that share one copy of a block
    FEW_ROWS = 64  # that `look_up` can take
    SPAN = 1 << 19  # rows that a group visits between two looks for Ctrl-C; a multiple of BLOCK

BLOCK_ROWS, GROUP_UNITS = BLOCK, GROUP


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
    double spare[3]  # so that the vectors start on cache lines
    double sums[PANEL]


ctypedef fused index:
    index16
    index32

ctypedef fused cell:
    double
    pair
    quad
    vec


cdef inline Py_ssize_t plane_width(Py_ssize_t terms_left) noexcept nogil:
    """Terms lie side by side in planes, so that one load fetches several for a row."""
    return terms_left if terms_left <= 2 else 4 if terms_left <= 4 < VEC else VEC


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
            if k == 0 and width == 1:
                for row in range(size):
                    out[row] = column[row] - centre
            elif k == 0:
                for row in range(size):
                    out[row * width] = column[row] - centre
            else:
                for row in range(size):
                    out[row * width] *= column[row] - centre


cdef inline void add_eight(const cell* plane, const index* rows, cell* partial) noexcept nogil:
    """Two short indices come from one load, since loads are what limits the speed."""
    cdef Py_ssize_t k
    cdef uint32_t two
    for k in range(0, 8, 2):
        if index is index16:
            two = (<const index32*> rows)[k >> 1]
            partial[k] += plane[two & 0xffffU]
            partial[k + 1] += plane[two >> 16]
        else:
            partial[k] += plane[rows[k]]
            partial[k + 1] += plane[rows[k + 1]]


cdef inline void add_rest(
    const cell* plane, const index* rows, Py_ssize_t done, Py_ssize_t count, cell* partial,
    cell* total,
) noexcept nogil:
    """Eight `partial` sums, which hide the latency of an addition, have the rows that are done."""
    cdef Py_ssize_t i
    for i in range(done >> 3, count >> 3):
        add_eight[cell, index](plane, rows + 8 * i, partial)
    for i in range(count & ~7, count):
        partial[0] += plane[rows[i]]
    total[0] += (
        ((partial[0] + partial[1]) + (partial[2] + partial[3]))
        + ((partial[4] + partial[5]) + (partial[6] + partial[7]))
    )


cdef inline void add_rows(
    const cell* plane, const index* rows, Py_ssize_t count, cell* total
) noexcept nogil:
    cdef cell partial[8]
    memset(partial, 0, sizeof(partial))
    keep_whole(plane)
    add_rest[cell, index](plane, rows, 0, count, partial, total)


cdef inline bint draw_and_add(
    Lanes* lanes, Bound bound, Indices* chunk, Py_ssize_t count, const cell* plane, cell* total
) noexcept nogil:
    """`draw_indices` and `add_rows` in one loop, as they keep different parts of a core busy.

    It changes nothing, and returns False, if a word must be skipped.
    """
    cdef cell partial[8]
    cdef uvec state[2 * LANES]
    cdef uvec least = usplat(~0ULL), n = usplat(bound.n)
    cdef const index32* rows = <index32*> chunk.packed
    cdef Py_ssize_t i, rounds = ceil_div(count, ROUND), ahead = min(rounds, <Py_ssize_t> AHEAD)
    memset(partial, 0, sizeof(partial))
    copy_state(lanes.state, state)
    for i in range(ahead):
        draw_round(state, n, chunk.packed + i * LANES, &least)
    for i in range(rounds - ahead):
        draw_round(state, n, chunk.packed + (i + ahead) * LANES, &least)
        add_eight[cell, index32](plane, rows + i * ROUND, partial)
        add_eight[cell, index32](plane, rows + i * ROUND + 8, partial)
    if not is_unbiased(least, bound):
        return False
    copy_state(state, lanes.state)
    add_rest[cell, index32](plane, rows, (rounds - ahead) * ROUND, count, partial, total)
    return True


cdef inline void add_planes(
    const double* table, Py_ssize_t first, Py_ssize_t n_terms, const index* rows, Py_ssize_t count,
    double* sums,
) noexcept nogil:
    cdef Py_ssize_t width
    while first < n_terms:
        width = plane_width(n_terms - first)
        if width == 1:
            add_rows[double, index](table + first * BLOCK, rows, count, sums + first)
        elif width == 2:
            add_rows[pair, index](
                <pair*> (table + first * BLOCK), rows, count, <pair*> (sums + first)
            )
        elif width < VEC:
            add_rows[quad, index](
                <quad*> (table + first * BLOCK), rows, count, <quad*> (sums + first)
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
        add_planes[index16](table, 0, n_terms, <index16*> words, count, replicate.sums)
        draws -= count


cdef inline void visit_last_block(
    Replicate* replicate, const double* table, Py_ssize_t n_terms, Bound bound
) noexcept nogil:
    cdef Indices chunk
    cdef Lanes* lanes = &replicate.lanes
    cdef double* sums = replicate.sums
    cdef Py_ssize_t count, done, width = plane_width(n_terms)
    while replicate.draws_left > 0:
        count = min(replicate.draws_left, <Py_ssize_t> CHUNK)
        if width == 1:
            done = draw_and_add[double](lanes, bound, &chunk, count, table, sums)
        elif width == 2:
            done = 2 * draw_and_add[pair](lanes, bound, &chunk, count, <pair*> table, <pair*> sums)
        elif width < VEC:
            done = 4 * draw_and_add[quad](lanes, bound, &chunk, count, <quad*> table, <quad*> sums)
        else:
            done = VEC * draw_and_add[vec](lanes, bound, &chunk, count, <vec*> table, <vec*> sums)
        if not done:
            count = draw_indices(lanes, bound, &chunk, replicate.draws_left)
        add_planes[index32](table, done, n_terms, <index32*> chunk.packed, count, sums)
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


cdef inline void fetch_ahead(const Panel* panel, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Ask memory for these rows of each term's first factor, while other rows are being drawn."""
    cdef Py_ssize_t term, line
    cdef const double* column
    for term in range(panel.n_terms):
        column = panel.columns + panel.factors[term * panel.degree] * panel.n_rows
        for line in range(start // LINE, min(stop, panel.n_rows) // LINE):
            prefetch_to_l2(column + line * LINE, 0, 2)


cdef void sum_group(
    Panel panel, Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part,
    Replicate* group, Py_ssize_t start, double* table, double* out, Py_ssize_t out_stride,
) noexcept nogil:
    """Visit the SPAN rows from `start`. The `group` carries the replicates on to the next span."""
    cdef vec zero
    memset(&zero, 0, sizeof(zero))
    cdef Py_ssize_t r, term, n = panel.n_rows, stop = start + SPAN, share = BLOCK // n_units
    if VEC == 8 and n <= FEW_ROWS and n * panel.n_terms <= 2 * FEW_ROWS:
        r = sum_few_rows(panel, seed, first_unit, n_units, part, table, out, out_stride)
        first_unit, n_units, out = first_unit + r, n_units - r, out + r
        if not n_units:
            return
    for r in range(0 if start else n_units):
        open_lanes(&group[r].lanes, seed, first_unit + r, part)
        if n > BLOCK:
            open_stream(&group[r].stream, seed, first_unit + r, part)
        group[r].draws_left = n
        for term in range(PANEL // VEC):
            (<vec*> group[r].sums)[term] = zero

    while n - start > BLOCK:
        tabulate(&panel, start, BLOCK, table)
        for r in range(n_units):
            if n > SPAN:
                fetch_ahead(&panel, start + BLOCK + r * share, start + BLOCK + (r + 1) * share)
            visit_full_block(&group[r], table, panel.n_terms, n - start)
        start += BLOCK
        if start == stop:
            return

    cdef Bound bound = bound_of(n - start)
    tabulate(&panel, start, n - start, table)
    for r in range(n_units):
        visit_last_block(&group[r], table, panel.n_terms, bound)
        for term in range(panel.n_terms):
            out[term * out_stride + r] = group[r].sums[term]


cdef inline Py_ssize_t table_size(Py_ssize_t n_terms, Py_ssize_t n_rows) noexcept:
    """Up to the last row of the last plane."""
    cdef Py_ssize_t n_planes = min(ceil_div(n_terms, VEC), <Py_ssize_t> (PANEL // VEC))
    return ((n_planes - 1) * BLOCK + min(max(n_rows, 2 * FEW_ROWS), <Py_ssize_t> BLOCK)) * VEC


def resampled_sums(
    const double[:, ::1] columns, const double[::1] centres, const int64_t[:, ::1] factors,
    Seed seed, uint64_t first_unit, Py_ssize_t n_units, uint64_t part, int n_threads,
):
    """Sum each term over each unit's resample of the rows. Returns (term, unit).

    It looks for Ctrl-C itself, so a call may take enough units to repay reading very many rows.
    """
    cdef Py_ssize_t n_terms = factors.shape[0], n = columns.shape[1], task, term, start, stop
    # How units are grouped changes no bit, so the groups can share out evenly among the threads.
    cdef Py_ssize_t step = VEC if n <= FEW_ROWS else 1
    cdef Py_ssize_t n_steps = ceil_div(n_units, step)
    cdef Py_ssize_t n_groups = min(n_steps, n_threads * ceil_div(n_units, GROUP * n_threads))
    cdef Py_ssize_t n_tasks = ceil_div(n_terms, PANEL) * n_groups, first = 0, last, row = 0
    cdef Py_ssize_t at_once = n_threads * ceil_div(SPAN, n)
    cdef double[:, ::1] tables = np.zeros((n_threads, table_size(n_terms, n) + LINE))
    cdef double[:, ::1] groups = np.empty((n_threads, GROUP * sizeof(Replicate) // 8 + LINE))
    result = np.empty((n_terms, n_units))
    cdef double[:, ::1] out = result

    while first < n_tasks:
        last = min(first + at_once, n_tasks)
        for task in prange(first, last, nogil=True, num_threads=n_threads, schedule="dynamic"):
            term = task // n_groups * PANEL
            start = task % n_groups * n_steps // n_groups * step
            stop = min((task % n_groups + 1) * n_steps // n_groups * step, n_units)
            sum_group(
                Panel(
                    &columns[0, 0], &centres[0], &factors[term, 0], n,
                    min(n_terms - term, <Py_ssize_t> PANEL), factors.shape[1],
                ),
                seed, first_unit + start, stop - start, part,
                <Replicate*> line_start(&groups[task - first if n > SPAN else threadid(), 0]), row,
                line_start(&tables[threadid(), 0]), &out[term, start], n_units,
            )
        row += SPAN
        if row >= n:
            first, row = last, 0
        PyErr_CheckSignals()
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
    if columns.shape[1] > SPAN:
        raise ValueError(f"A data set may have up to {SPAN} rows, not {columns.shape[1]}.")
    cdef double[:, ::1] tables = np.zeros((n_threads, table_size(n_terms, columns.shape[1]) + LINE))
    cdef double[:, ::1] groups = np.empty((n_threads, GROUP * sizeof(Replicate) // 8 + LINE))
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
                <Replicate*> line_start(&groups[threadid(), 0]), 0,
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
