"""Send rows down grown trees, many at a time, so that none waits on its last load or a branch."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from core.tiles cimport doubles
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


cdef view_trees(trees):
    """An array of `Tree`."""
    cdef unsigned char[::1] memory = np.empty(len(trees) * sizeof(Tree), np.uint8)
    cdef const Node[::1] nodes
    cdef const int32_t[::1] columns
    cdef Py_ssize_t t
    for t, tree in enumerate(trees):
        nodes, columns = tree.nodes, tree.columns
        (<Tree*> &memory[0])[t] = Tree(&nodes[0], doubles(tree.values), &columns[0])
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
    trees, const float[:, ::1] X, bint plain, bint votes, const unsigned char[:, ::1] skipped,
    double[:, ::1] out, int n_threads,
):
    """Add each tree's values or votes to `out`, in order, except where `skipped[tree, row]`."""
    cdef unsigned char[::1] memory = view_trees(trees)
    cdef Data data = Data(&X[0, 0], X.shape[0], X.shape[1], out.shape[1], plain)
    cdef const unsigned char* skips = NULL
    if skipped is not None:
        skips = &skipped[0, 0]
    cdef Py_ssize_t part, t, n_trees = len(trees)
    for part in prange(n_threads, nogil=True, num_threads=n_threads):
        for t in range(n_trees):  # a tree at a time, which then stays in cache
            add_tree(
                (<Tree*> &memory[0])[t], data, data.n * part // n_threads,
                data.n * (part + 1) // n_threads, votes, skips + t * data.n if skips else NULL,
                &out[0, 0],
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


def losses(trees, const float[:, ::1] X, targets, weights, bint classes, int n_threads):
    """For each tree, the weight of the rows that it misclassifies, or its squared errors."""
    cdef unsigned char[::1] memory = view_trees(trees)
    cdef Data data = Data(&X[0, 0], X.shape[0], X.shape[1], trees[0].values.shape[1], True)
    cdef const double* y = doubles(targets)
    cdef const double* w = doubles(weights)
    result = np.zeros((len(trees), data.width + 8))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t t
    for t in prange(out.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        add_losses((<Tree*> &memory[0])[t], data, y, w, classes, &out[t, 0])
    return result[:, : 1 if classes else data.width]


def pool_leaves(const Node[::1] nodes, double[:, ::1] table):
    """Fill each inner node's row from its children's: means, weight, rows, squares, height."""
    cdef Py_ssize_t node, left, right, k, width = table.shape[1] - 4
    cdef double share, gap
    for node in range(nodes.shape[0] - 1, -1, -1):
        if nodes[node].leaf >= 0:
            continue
        left, right = node + 1, nodes[node].right
        for k in range(width, width + 3):
            table[node, k] = table[left, k] + table[right, k]
        table[node, width + 3] = 1 + max(table[left, width + 3], table[right, width + 3])
        share = table[right, width] / table[node, width]
        for k in range(width):
            gap = table[right, k] - table[left, k]
            table[node, k] = table[left, k] + share * gap
            table[node, width + 2] += table[left, width] * share * gap * gap
