# Find the leaves of a block of rows. A walker is a row of X at a node of a tree.

from libc.stdint cimport int32_t, uint32_t

from trees.crown cimport Crown
from trees.nodes cimport Node


cdef extern from "trees/walkers.h" nogil:
    enum: GROUP  # walkers that step together

    void advance(
        const void** trees, const float** rows, uint32_t* places, Py_ssize_t count, int n_steps,
        bint one_tree, bint has_nan,
    )


cdef enum:
    BLOCK = 256  # the most walkers under way
    ROOM = BLOCK + 8  # for them and the rest of a group
    MOST_STEPS = 9  # that a group takes in a row; the processor overlaps the ends of two groups
    LATER_STEPS = 4  # between looks for leaves


cdef struct Tree:
    const Node* nodes
    const double* values  # (leaf, width)
    int balanced_depth  # of a balanced tree with as many leaves; few rows stop much sooner
    Py_ssize_t n_nodes
    Crown crown


cdef struct Tile:
    const float* x  # (row, column)
    Py_ssize_t n, d
    bint has_nan


cdef struct Walkers:
    const void* trees[ROOM]
    const float* rows[ROOM]
    uint32_t places[ROOM]
    uint32_t slots[ROOM]  # where each one's leaf is to be noted


cdef inline Py_ssize_t retire(
    Walkers* walkers, Py_ssize_t count, bint one_tree, int32_t* found
) noexcept nogil:
    """Note every walker's place, keep those that are not at a leaf, and return their number."""
    cdef const Node* nodes = <const Node*> walkers.trees[0]
    cdef Py_ssize_t i, kept = 0
    cdef uint32_t place, slot
    for i in range(count):
        place, slot = walkers.places[i], walkers.slots[i]
        if not one_tree:
            nodes = <const Node*> walkers.trees[i]
            walkers.trees[kept] = nodes
        found[slot] = walkers.places[kept] = place
        walkers.slots[kept], walkers.rows[kept] = slot, walkers.rows[i]
        kept += nodes[place].leaf < 0
    return kept


cdef inline Py_ssize_t start_walkers(
    Walkers* walkers, const Tree* trees, Py_ssize_t n_trees, Tile block,
    const unsigned char* skipped, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t t, i, count = 0
    if n_trees == 1 and not skipped:
        walkers.trees[0] = trees[0].nodes
        for i in range(block.n):
            walkers.rows[i], walkers.places[i], walkers.slots[i] = block.x + i * block.d, 0, i
        return block.n
    for t in range(n_trees):
        for i in range(block.n):
            walkers.trees[count], walkers.rows[count] = trees[t].nodes, block.x + i * block.d
            walkers.places[count], walkers.slots[count] = 0, t * block.n + i
            count += skipped == NULL or not skipped[t * stride + i]
    return count


cdef inline void find_leaves(
    const Tree* trees, Py_ssize_t n_trees, Tile block, const unsigned char* skipped,
    Py_ssize_t stride, int* extra_depth, int32_t* found,
) noexcept nogil:
    """Set `found[tree, row]` to the leaf's node, except where `skipped[tree * stride + row]`.

    There may be up to BLOCK such pairs. Looking for leaves costs more than a step, so the first
    look is put off by `extra_depth`, which is tuned until that look finds about half of them.
    """
    cdef Walkers walkers
    cdef Py_ssize_t i, count = start_walkers(&walkers, trees, n_trees, block, skipped, stride)
    cdef Py_ssize_t at_first = count
    cdef bint one_tree = n_trees == 1
    cdef int n_steps = trees[0].balanced_depth + extra_depth[0]
    while count:
        for i in range(count, count + GROUP):
            walkers.trees[i], walkers.rows[i] = walkers.trees[0], walkers.rows[0]
            walkers.places[i] = walkers.places[0]
        while n_steps > 0:
            advance(
                walkers.trees, walkers.rows, walkers.places, count,
                min(n_steps, <int> MOST_STEPS), one_tree, block.has_nan,
            )
            n_steps -= MOST_STEPS
        if one_tree:
            count = retire(&walkers, count, True, found)
        else:
            count = retire(&walkers, count, False, found)
        if at_first and 3 * count > 2 * at_first:
            extra_depth[0] += 1
        elif 3 * count < at_first and (count > 0 or extra_depth[0] > 0):
            extra_depth[0] -= 1
        n_steps, at_first = LATER_STEPS, 0
