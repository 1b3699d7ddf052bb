# Choose a tree's crown: the splits that so many rows reach that it pays to try them on all rows.

from libc.stdint cimport int32_t, uint32_t

from trees.nodes cimport Node


cdef extern from "trees/crown.h" nogil:
    enum:
        PANEL
        PANEL_STRIDE
        AT_LEAF
        CROWN_RARITY

    ctypedef struct CrownSplit:
        uint32_t feature
        float threshold
        int32_t left, right, missing_left

    void find_panel_leaves(
        const void* nodes, const CrownSplit* splits, Py_ssize_t n_splits, int n_steps,
        const float* panel, int n, bint has_nan, int32_t* found,
    )


cdef struct Crown:
    const CrownSplit* splits  # each after those of its right and then its left subtree
    Py_ssize_t n_splits
    double depth_within, depth_below  # the splits that a row meets, on average


cdef inline Crown measure_crown(
    const Node* nodes, Py_ssize_t n_nodes, const double* counts, double* reach
) noexcept nogil:
    """All but its `splits`. Sets `reach` to each node's rows, from the leaves' `counts`."""
    cdef Crown crown = Crown(NULL, 0, 0, 0)
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n_nodes - 1, -1, -1):
        if nodes[i].leaf < 0:
            reach[i] = reach[i + 1] + reach[nodes[i].right]
            total += reach[i]
        else:
            reach[i] = counts[nodes[i].leaf] if counts[nodes[i].leaf] > 1 else 1
    for i in range(n_nodes):
        if is_in_crown(nodes, reach, i):
            crown.n_splits += 1
            crown.depth_within += reach[i] / reach[0]
    crown.depth_below = total / reach[0] - crown.depth_within
    return crown


cdef inline bint is_in_crown(const Node* nodes, const double* reach, Py_ssize_t i) noexcept nogil:
    return reach[i] * <int> CROWN_RARITY > reach[0] and nodes[i].leaf < 0


cdef inline int32_t exit_to(const Node* nodes, const double* reach, int32_t child) noexcept nogil:
    if nodes[child].leaf >= 0:
        return child | <int32_t> AT_LEAF
    return 0 if is_in_crown(nodes, reach, child) else child


cdef inline bint list_crown(
    const Node* nodes, Py_ssize_t n_nodes, const double* reach, CrownSplit* splits
) noexcept nogil:
    """Returns whether each split finds its own children on the stack of `cross_crown`.

    That holds in a true tree. It may not where a user has made branches meet, or cut some off.
    """
    cdef Py_ssize_t i, height = 0
    cdef Py_ssize_t stack[CROWN_RARITY]
    cdef int32_t left, right
    for i in range(n_nodes - 1, -1, -1):
        if not is_in_crown(nodes, reach, i):
            continue
        left, right = exit_to(nodes, reach, i + 1), exit_to(nodes, reach, nodes[i].right)
        splits[0] = CrownSplit(
            nodes[i].feature, nodes[i].threshold, left, right, nodes[i].leaf == -1
        )
        splits += 1
        if not left:
            height -= 1
            if height < 0 or stack[height] != i + 1:
                return False
        if not right:
            height -= 1
            if height < 0 or stack[height] != nodes[i].right:
                return False
        if height == <int> CROWN_RARITY:
            return False
        stack[height] = i
        height += 1
    return height == 1 and stack[0] == 0
