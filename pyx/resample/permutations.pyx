"""Draw or enumerate the permutations of a test, and interpret a recorded statistic on each.

A position stands for a row or a cluster, and moves only within its block. A split first gives each
position the label of a sample, which is all that a statistic needs if it ignores the rows' order.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from core.streams cimport Seed, Stream, next_word, open_stream
from core.variates cimport index_below
from core.vector cimport LINE, ceil_div, line_start
from graph.program cimport Code, code_of, run_point, set_number


cdef extern from * nogil:
    int popcount "__builtin_popcountll"(uint64_t word)


cdef enum:
    WORD = 64  # positions that one random word labels


cdef uint32_t[32] BITS = [1 << place for place in np.arange(32).tolist()]


cdef struct Layout:
    Py_ssize_t n_samples, n_labels, n_blocks, n_positions, n_rows, still
    bint reorders, ragged, in_pairs, direct
    uint64_t total
    const int32_t* cuts
    const int32_t* homes
    const int32_t* position_of
    const int32_t* offset_of
    const int32_t* members
    const int32_t* starts
    const int32_t* bounds


cdef struct Targets:  # where a draw goes, as offsets for each sample, or -1
    const int64_t* rows
    const int64_t* counts
    const int64_t* sizes
    const int32_t* position_of_cell  # unless each cell is the position of its own number
    bint any_rows


cdef class Design:
    """The kernel's view of a `Permutations`, whose attributes these are."""

    cdef Layout layout
    cdef tuple arrays  # which keeps them alive

    def __init__(
        self, Py_ssize_t n_samples, Py_ssize_t n_labels, bint reorders, bint ragged,
        Py_ssize_t still, uint64_t total, const int32_t[::1] cuts, const int32_t[::1] homes,
        const int32_t[::1] position_of, const int32_t[::1] offset_of, const int32_t[::1] members,
        const int32_t[::1] starts, const int32_t[::1] bounds,
    ):
        cdef Py_ssize_t n_positions = homes.shape[0], n_rows = members.shape[0]
        cdef bint in_pairs = n_labels == 2 and np.array_equal(cuts, np.arange(n_positions + 1))
        cdef bint direct = n_positions == n_rows and np.array_equal(members, np.arange(n_rows))
        self.arrays = cuts, homes, position_of, offset_of, members, starts, bounds
        self.layout = Layout(
            n_samples, n_labels, (cuts.shape[0] - 1) // n_labels, n_positions, n_rows, still,
            reorders, ragged, in_pairs, direct, total, &cuts[0], &homes[0], &position_of[0],
            &offset_of[0], &members[0], &starts[0], &bounds[0],
        )


cdef struct Draw:
    Stream stream
    bint is_data
    uint64_t rank, ways  # of an enumerated one, among the ways that its choices so far leave


cdef inline uint64_t next_choice(Draw* draw, uint64_t n_choices) noexcept nogil:
    """The leading digit of the rank."""
    draw.ways //= n_choices
    cdef uint64_t digit = draw.rank // draw.ways
    draw.rank -= digit * draw.ways
    return digit


cdef inline void swap_back(
    Stream* stream, uint64_t half, int32_t* items, Py_ssize_t i
) noexcept nogil:
    """With a random item up to i. If half a word would bias the choice, the stream makes it."""
    cdef uint64_t n = i + 1, product = half * n, j = product >> 32
    if <uint32_t> product < n and <uint32_t> product < (1ULL << 32) % n:
        j = index_below(stream, n)
    items[i], items[j] = items[j], items[i]


cdef inline void shuffle(Stream* stream, int32_t* items, Py_ssize_t n) noexcept nogil:
    cdef Stream own = stream[0]  # which can stay in registers
    cdef Py_ssize_t i
    cdef uint64_t word
    for i in range(1, n, 2):
        word = next_word(&own)
        swap_back(&own, word >> 32, items, i)
        if i + 1 < n:
            swap_back(&own, <uint32_t> word, items, i + 1)
    stream[0] = own


cdef inline void spell_out(uint64_t word, int32_t* labels) noexcept nogil:
    """A label for each bit."""
    cdef uint32_t low = <uint32_t> word, high = word >> 32
    cdef Py_ssize_t j
    for j in range(32):
        labels[j] = (low & BITS[j]) != 0
    for j in range(32):
        labels[32 + j] = (high & BITS[j]) != 0


cdef void split_in_two(
    Stream* stream, int32_t* labels, Py_ssize_t n, Py_ssize_t wanted
) noexcept nogil:
    """Toss a coin for each position, and turn random ones until `wanted` have the label 1.

    No step tells one position from another, so every subset is equally likely. The coin's chance is
    a multiple of 1/256, each of whose binary digits takes a word. Up to a word past n is written.
    """
    cdef Py_ssize_t chance = (512 * wanted + n) // (2 * n), start = 0, ones = 0, lowest = 0, i
    cdef uint64_t word
    cdef int32_t surplus
    while lowest < 8 and not (chance >> lowest) & 1:
        lowest += 1
    while start < n:
        word = ~0ULL if chance == 256 else 0
        for i in range(lowest, 8):
            word = word | next_word(stream) if (chance >> i) & 1 else word & next_word(stream)
        ones += popcount(word << max(start + WORD - n, 0))
        spell_out(word, labels + start)
        start += WORD
    surplus = ones > wanted
    ones = ones - wanted if surplus else wanted - ones
    while ones:
        i = index_below(stream, n)
        ones -= labels[i] == surplus
        labels[i] = 1 - surplus


cdef void enumerate_split(
    Draw* draw, const int32_t* cuts, Py_ssize_t n_labels, int32_t* labels
) noexcept nogil:
    """Each sample in turn takes a subset of the positions that are left, in lexical order."""
    cdef Py_ssize_t s, p, last = n_labels - 1
    cdef uint64_t left, wanted, ways, digit, taking, i
    for p in range(cuts[0], cuts[n_labels]):
        labels[p] = last
    for s in range(last):
        left, wanted, ways = cuts[n_labels] - cuts[s], cuts[s + 1] - cuts[s], 1
        for i in range(min(wanted, left - wanted)):
            ways = ways * (left - i) // (i + 1)
        digit, p = next_choice(draw, ways), cuts[0]
        while wanted:
            if labels[p] == last:
                taking = ways * wanted // left
                if digit < taking:
                    labels[p], ways, wanted = s, taking, wanted - 1
                else:
                    digit, ways = digit - taking, ways - taking
                left -= 1
            p += 1


cdef void draw_labels(const Layout* layout, Draw* draw, int32_t* labels) noexcept nogil:
    cdef const int32_t* cuts
    cdef Py_ssize_t b, n, k = layout.n_labels
    cdef uint64_t word
    if draw.is_data:
        memcpy(labels, layout.homes, layout.n_positions * sizeof(int32_t))
    elif layout.in_pairs and not layout.total:
        for b in range(ceil_div(layout.n_positions, WORD)):
            word = next_word(&draw.stream) & 0x5555555555555555ULL
            spell_out(word | (~word & 0x5555555555555555ULL) << 1, labels + b * WORD)
    else:
        for b in range(layout.n_blocks):
            cuts = layout.cuts + b * k
            n = cuts[k] - cuts[0]
            if layout.total:
                enumerate_split(draw, cuts, k, labels)
            elif k == 2 and n >= WORD:
                split_in_two(&draw.stream, labels + cuts[0], n, cuts[2] - cuts[1])
            else:
                memcpy(labels + cuts[0], layout.homes + cuts[0], n * sizeof(int32_t))
                shuffle(&draw.stream, labels + cuts[0], n)


cdef void order_by_labels(
    const Layout* layout, Draw* draw, const int32_t* labels, int32_t* order, int32_t* ends
) noexcept nogil:
    """The position that takes the place of each. `ends` is scratch, with an item for each label."""
    cdef const int32_t* cuts
    cdef Py_ssize_t b, s, p, k = layout.n_labels
    if layout.in_pairs:
        for p in range(layout.n_positions):
            order[p] = (p & ~1) + labels[p]
        return
    for b in range(layout.n_blocks):
        cuts = layout.cuts + b * k
        for s in range(k):
            ends[s] = cuts[s]
        for p in range(cuts[0], cuts[k]):
            order[ends[labels[p]]] = p
            ends[labels[p]] += 1
        for s in range(0 if draw.is_data or layout.total else k):
            shuffle(&draw.stream, order + cuts[s], cuts[s + 1] - cuts[s])


cdef void reorder(const Layout* layout, Draw* draw, bint moves, int32_t* order) noexcept nogil:
    cdef Py_ssize_t b, p, i, start, stop
    for p in range(layout.n_positions):
        order[p] = p
    for b in range(layout.n_blocks if moves else 0):
        start, stop = layout.cuts[b], layout.cuts[b + 1]
        if not layout.total:
            shuffle(&draw.stream, order + start, stop - start)
            continue
        for p in range(start, stop):
            for i in range(p + <Py_ssize_t> next_choice(draw, stop - p), p, -1):
                order[i], order[i - 1] = order[i - 1], order[i]


cdef void fill_rows(
    const Layout* layout, const int32_t* order, Py_ssize_t first, Py_ssize_t stop, double* out
) noexcept nogil:
    """The rows that take the places of those from `first` to `stop`."""
    cdef Py_ssize_t r
    if layout.direct:
        for r in range(first, stop):
            out[r - first] = order[r]
    elif layout.n_positions == layout.n_rows:
        for r in range(first, stop):
            out[r - first] = layout.members[order[layout.position_of[r]]]
    else:
        for r in range(first, stop):
            out[r - first] = layout.members[
                layout.starts[order[layout.position_of[r]]] + layout.offset_of[r]
            ]


cdef void fill_clusters(
    const Layout* layout, const int32_t* order, Py_ssize_t sample, double* out
) noexcept nogil:
    """Clusters of unequal size cannot take each other's places, so they follow one another."""
    cdef const int32_t* cuts
    cdef Py_ssize_t b, p, r
    for b in range(layout.n_blocks):
        cuts = layout.cuts + b * layout.n_labels
        for p in range(cuts[sample], cuts[sample + 1]):
            for r in range(layout.starts[order[p]], layout.starts[order[p] + 1]):
                out[0] = layout.members[r]
                out += 1


cdef Py_ssize_t size_of(const Layout* layout, const int32_t* labels, int32_t s) noexcept nogil:
    cdef Py_ssize_t p, size = 0
    if not layout.ragged:
        return layout.bounds[s + 1] - layout.bounds[s]
    for p in range(layout.n_positions):
        size += (labels[p] == s) * (layout.starts[p + 1] - layout.starts[p])
    return size


cdef inline Py_ssize_t work_size(const Layout* layout) noexcept nogil:
    return layout.n_positions + WORD + layout.n_rows + layout.n_labels


cdef void fill_samples(
    const Layout* layout, const Targets* to, Seed seed, int64_t unit, int32_t* labels, double* out
) noexcept nogil:
    """A negative unit is the data. `labels` has `work_size` items."""
    cdef int32_t* order = labels + layout.n_positions + WORD
    cdef const int32_t* of_cells = labels
    cdef double* counts
    cdef Py_ssize_t c
    cdef int32_t s
    cdef Draw draw
    open_stream(&draw.stream, seed, unit, 0)
    draw.is_data, draw.ways = unit < 0, layout.total
    draw.rank = <uint64_t> unit % layout.total if layout.total else 0
    if not layout.reorders:
        draw_labels(layout, &draw, labels)
        if to.any_rows:
            order_by_labels(layout, &draw, labels, order, order + layout.n_rows)
        elif to.position_of_cell:
            for c in range(layout.n_rows):
                order[c] = labels[to.position_of_cell[c]]
            of_cells = order
    for s in range(layout.n_samples):
        if layout.reorders:
            reorder(layout, &draw, not draw.is_data and s != layout.still, order)
        if to.sizes[s] >= 0:
            set_number(out, to.sizes[s], size_of(layout, labels, s))
        if to.counts[s] >= 0:
            counts = out + to.counts[s]
            for c in range(layout.n_rows):
                counts[c] = <int32_t> (of_cells[c] == s)
        elif to.rows[s] < 0:
            continue
        elif layout.ragged:
            fill_clusters(layout, order, s, out + to.rows[s])
        elif not layout.reorders:
            fill_rows(layout, order, layout.bounds[s], layout.bounds[s + 1], out + to.rows[s])
        elif s != layout.still:
            fill_rows(layout, order, 0, layout.n_rows, out + to.rows[s])
        else:
            for c in range(layout.n_rows):
                out[to.rows[s] + c] = c


cdef int interpret_unit(
    const Code* code, const Layout* layout, const Targets* to, Seed seed, int64_t unit,
    int32_t* work, double* scratch, double* out,
) noexcept nogil:
    fill_samples(layout, to, seed, unit, work, scratch)
    return run_point(code, scratch, out)


def interpret(
    program, Design design not None, const int64_t[::1] rows_at, const int64_t[::1] counts_at,
    const int64_t[::1] sizes_at, const int32_t[::1] position_of_cell, Seed seed,
    const int64_t[::1] units, int n_threads,
):
    """The program's outputs, as (unit, output), and each unit's Verdict.

    The program takes either the samples' rows or their counts, with a cell for each row.
    """
    cdef const Code* code = code_of(program)
    cdef const Layout* layout = &design.layout
    cdef Targets to = Targets(&rows_at[0], &counts_at[0], &sizes_at[0], NULL, max(rows_at) >= 0)
    cdef Py_ssize_t r
    if position_of_cell is not None:
        to.position_of_cell = &position_of_cell[0]
    cdef double[:, ::1] scratch = np.zeros((n_threads, code.scratch_size + LINE))
    cdef int32_t[:, ::1] work = np.empty((n_threads, work_size(layout) + WORD), np.int32)
    values, verdicts = np.empty((units.shape[0], code.width)), np.empty(len(units), np.uint8)
    cdef double[:, ::1] out = values
    cdef unsigned char[::1] found = verdicts
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        found[r] = interpret_unit(
            code, layout, &to, seed, units[r], &work[threadid(), 0],
            line_start(&scratch[threadid(), 0]), &out[r, 0],
        )
    return values, verdicts


def rows(
    Design design not None, const int64_t[::1] rows_at, Py_ssize_t width, Seed seed,
    const int64_t[::1] units, int n_threads,
):
    """(unit, place), with each sample's rows from its place in `rows_at`, and -1 where none is."""
    cdef const Layout* layout = &design.layout
    cdef const int64_t[::1] unused = np.full(layout.n_samples, -1, np.int64)
    cdef Targets to = Targets(&rows_at[0], &unused[0], &unused[0], NULL, True)
    cdef int32_t[:, ::1] work = np.empty((n_threads, work_size(layout) + WORD), np.int32)
    cdef double[:, ::1] drawn = np.full((n_threads, width + LINE), -1.0)
    result = np.empty((units.shape[0], width), np.int64)
    cdef int64_t[:, ::1] out = result
    cdef Py_ssize_t r, i
    cdef double* own
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads, schedule="static"):
        own = &drawn[threadid(), 0]
        fill_samples(layout, &to, seed, units[r], &work[threadid(), 0], own)
        for i in range(width):
            out[r, i], own[i] = <int32_t> own[i], -1
    return result
