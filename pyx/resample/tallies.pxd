# Count how many draws fall in each cell.

from libc.stdint cimport uint8_t, uint32_t

from core.streams cimport (
    CHUNK, LANES, ROUND, Bound, Indices, Lanes, copy_state, draw_indices, draw_round, is_unbiased,
)
from core.vector cimport ceil_div, index32, usplat, uvec


cdef enum:
    AHEAD = 4  # rounds by which the drawing of indices leads their use, in a loop that does both


cdef inline bint seldom_skips(Bound bound) noexcept nogil:
    """Whether it pays to use a chunk of indices before knowing that no word must be skipped."""
    return bound.reject_below < 1 << 19


ctypedef fused counter:
    uint8_t
    uint32_t


cdef inline void tally_eight(
    const uint32_t* cell_of, const index32* positions, counter* tallies
) noexcept nogil:
    """All the cells are found first, since for all the compiler knows a count may change them."""
    cdef uint32_t cells[8]
    cdef Py_ssize_t k
    for k in range(8):
        cells[k] = cell_of[positions[k]] if cell_of else positions[k]
    for k in range(8):
        tallies[cells[k]] += 1


cdef inline void tally(
    const uint32_t* cell_of, const index32* positions, Py_ssize_t n, counter* tallies
) noexcept nogil:
    """Without `cell_of`, each position is its own cell."""
    cdef Py_ssize_t i
    for i in range(n >> 3):
        tally_eight(cell_of, positions + 8 * i, tallies)
    for i in range(n & ~7, n):
        tallies[cell_of[positions[i]] if cell_of else positions[i]] += 1


cdef inline void tally_draws(
    Lanes* lanes, Bound bound, Py_ssize_t n_draws, const uint32_t* cell_of, counter* tallies
) noexcept nogil:
    """Those of `draw_indices`. Drawing and counting share a loop, so that they overlap.

    If a word of a chunk turns out to need skipping, its counts are taken back.
    """
    cdef Indices chunk
    cdef const index32* positions = <index32*> chunk.packed
    cdef uvec state[2 * LANES]
    cdef uvec least, n = usplat(bound.n)
    cdef Py_ssize_t i, count, done
    while n_draws:
        count = min(n_draws, <Py_ssize_t> CHUNK)
        done = (ceil_div(count, ROUND) - AHEAD) * ROUND if seldom_skips(bound) else 0
        if done > 0:
            least = usplat(~0ULL)
            copy_state(lanes.state, state)
            for i in range(AHEAD):
                draw_round(state, n, chunk.packed + i * LANES, &least)
            for i in range(done // ROUND):
                draw_round(state, n, chunk.packed + (i + AHEAD) * LANES, &least)
                tally_eight(cell_of, positions + i * ROUND, tallies)
                tally_eight(cell_of, positions + i * ROUND + 8, tallies)
            if is_unbiased(least, bound):
                copy_state(state, lanes.state)
            else:
                for i in range(done):
                    tallies[cell_of[positions[i]] if cell_of else positions[i]] -= 1
                done = 0
        if done <= 0:
            count, done = draw_indices(lanes, bound, &chunk, n_draws), 0
        tally(cell_of, positions + done, count - done, tallies)
        n_draws -= count
