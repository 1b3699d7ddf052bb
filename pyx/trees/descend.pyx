"""Send rows down grown trees, in groups, so that the processor overlaps their loads."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from trees.nodes cimport Node


cdef enum:
    GROUP = 16


cdef struct Tree:
    const Node* nodes
    const double* values  # (leaf, width)
    const int32_t* columns  # of X, for each of the tree's features


cdef struct Data:
    const float* x
    Py_ssize_t n, d, width
    bint plain  # X has no NaN, and its columns are the features of every tree


cdef class TreeView:
    """A tree's arrays, checked for their types and kept alive while a kernel reads them."""

    cdef const Node[::1] nodes
    cdef const double[:, ::1] values
    cdef const int32_t[::1] columns

    def __init__(self, nodes, values, columns):
        self.nodes, self.values, self.columns = nodes, values, columns


cdef view_trees(list[TreeView] trees):
    """An array of `Tree`."""
    cdef unsigned char[::1] memory = np.empty(len(trees) * sizeof(Tree), np.uint8)
    cdef TreeView tree
    cdef Py_ssize_t t
    for t, tree in enumerate(trees):
        (<Tree*> &memory[0])[t] = Tree(&tree.nodes[0], &tree.values[0, 0], &tree.columns[0])
    return memory


cdef inline void descend(
    Tree tree, const float** rows, bint plain, int32_t* places
) noexcept nogil:
    cdef const Node* node
    cdef int32_t i, _, place, goes_left, moved = 1
    cdef float x
    for i in range(GROUP):
        places[i] = 0
    while moved:
        for _ in range(2):
            moved = 0
            for i in range(GROUP):
                place = places[i]
                node = tree.nodes + place
                x = rows[i][node.feature if plain else tree.columns[node.feature]]
                goes_left = x <= node.threshold
                if not plain:
                    goes_left |= (x != x) & (node.leaf == -1)
                places[i] = node.right + ((place + 1 - node.right) & -goes_left)
        for i in range(GROUP):
            moved |= tree.nodes[places[i]].leaf < 0


cdef inline Py_ssize_t find_leaves(
    Tree tree, Data data, Py_ssize_t start, Py_ssize_t stop, const double** leaves
) noexcept nogil:
    """The values for a group of rows from `start` on; returns how many."""
    cdef const float* rows[GROUP]
    cdef int32_t places[GROUP]
    cdef Py_ssize_t i
    for i in range(GROUP):
        rows[i] = data.x + min(start + i, stop - 1) * data.d
    if data.plain:
        descend(tree, rows, True, places)
    else:
        descend(tree, rows, False, places)
    for i in range(GROUP):
        leaves[i] = tree.values + tree.nodes[places[i]].leaf * data.width
    return min(stop - start, <Py_ssize_t> GROUP)


cdef inline Py_ssize_t likeliest(const double* shares, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, best = 0
    for k in range(1, width):
        best = k if shares[k] > shares[best] else best
    return best


cdef void add_tree(
    Tree tree, Data data, Py_ssize_t start, Py_ssize_t stop, bint votes,
    const unsigned char* skipped, double* out,
) noexcept nogil:
    cdef const double* leaves[GROUP]
    cdef Py_ssize_t i, k, width = data.width
    while start < stop:
        for i in range(find_leaves(tree, data, start, stop, leaves)):
            if skipped and skipped[start + i]:
                continue
            if votes:
                out[(start + i) * width + likeliest(leaves[i], width)] += 1
            elif width == 1:
                out[start + i] += leaves[i][0]
            else:
                for k in range(width):
                    out[(start + i) * width + k] += leaves[i][k]
        start += GROUP


def add_predictions(
    list[TreeView] trees, const float[:, ::1] X, Py_ssize_t first_row, bint plain, bint votes,
    const unsigned char[:, ::1] skipped, double[:, :, ::1] out, int n_threads,
):
    """Add each tree's values or votes to `out[tree]`, or in order to `out[0]` if that is all.

    X holds the rows from `first_row` on. Nothing is added where `skipped[tree, row]`.
    """
    cdef unsigned char[::1] memory = view_trees(trees)
    cdef Data data = Data(&X[0, 0], X.shape[0], X.shape[1], out.shape[2], plain)
    cdef Py_ssize_t part, t, n_trees = len(trees), n = out.shape[1], apart = out.shape[0] > 1
    cdef const unsigned char* skips = NULL
    if skipped is not None:
        skips = &skipped[0, first_row]
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        for t in range(n_trees):  # a tree at a time, which then stays in cache
            add_tree(
                (<Tree*> &memory[0])[t], data, data.n * part // n_threads,
                data.n * (part + 1) // n_threads, votes, skips + t * n if skips else NULL,
                &out[t * apart, first_row, 0],
            )


cdef void add_losses(
    Tree tree, Data data, const double* targets, const double* weights, bint classes, double* out
) noexcept nogil:
    cdef const double* leaves[GROUP]
    cdef Py_ssize_t i, k, start = 0, width = data.width
    cdef double gap, weight, first = 0
    while start < data.n:
        for i in range(find_leaves(tree, data, start, data.n, leaves)):
            weight = weights[start + i] if weights else 1
            if classes:
                first += weight * (likeliest(leaves[i], width) != targets[start + i])
                continue
            gap = targets[(start + i) * width] - leaves[i][0]
            first += weight * gap * gap
            for k in range(1, width):
                gap = targets[(start + i) * width + k] - leaves[i][k]
                out[k] += weight * gap * gap
        start += GROUP
    out[0] = first


def losses(
    list[TreeView] trees, const float[:, ::1] X, const double[:, ::1] y,
    const double[::1] weights, bint classes, int n_threads,
):
    """For each tree, the weight of the rows that it misclassifies, or its squared errors."""
    cdef unsigned char[::1] memory = view_trees(trees)
    cdef TreeView first = trees[0]
    cdef Data data = Data(&X[0, 0], X.shape[0], X.shape[1], first.values.shape[1], True)
    cdef const double* w = NULL
    if weights is not None:
        w = &weights[0]
    result = np.zeros((len(trees), data.width + 8))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t t
    for t in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        add_losses((<Tree*> &memory[0])[t], data, &y[0, 0], w, classes, &out[t, 0])
    return result[:, : 1 if classes else data.width]


def pool_leaves(
    const Node[::1] nodes, double[:, ::1] values, double[::1] weights, int32_t[::1] counts,
    double[::1] squares,
):
    """Set each inner node's entries from those of its children, and return the tree's depth."""
    cdef int32_t[::1] heights = np.zeros(nodes.shape[0], np.int32)
    cdef Py_ssize_t node, left, right, k
    cdef double share, gap
    for node in range(nodes.shape[0] - 1, -1, -1):
        if nodes[node].leaf >= 0:
            continue
        left, right = node + 1, nodes[node].right
        weights[node], counts[node] = weights[left] + weights[right], counts[left] + counts[right]
        squares[node] = squares[left] + squares[right]
        heights[node] = 1 + max(heights[left], heights[right])
        share = weights[right] / weights[node]
        for k in range(values.shape[1]):
            gap = values[right, k] - values[left, k]
            values[node, k] = values[left, k] + share * gap
            squares[node] += weights[left] * share * gap * gap
    return heights[0]
