# A tree's nodes and leaves, as they are written and as they are handed over.

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport malloc, realloc
from libc.string cimport memcpy

from core.enums cimport GINI
from core.vector cimport prefetch
from trees.growing.criteria cimport Sample, squared_deviations
from trees.growing.training cimport Scratch, Training
from trees.nodes cimport Node


cdef struct Leaf:
    double weight, squares  # the second sums the squared deviations, or is half a deviance
    int32_t n_rows


cdef struct GrowingTree:
    # A thread uses this memory again for each of its trees.
    Node* nodes
    Leaf* leaves
    double* values  # (leaf, width)
    Py_ssize_t n_nodes, n_leaves, room


cdef struct PackedTree:
    char* memory  # the nodes, and then the leaves' values, weights, squares and counts
    Py_ssize_t n_bytes, n_leaves


cdef inline bint make_room(GrowingTree* tree, Py_ssize_t width) noexcept nogil:
    """False if memory ran out. A block that could not grow is kept, to be freed."""
    cdef Py_ssize_t room = 4 * tree.room + 64, n_leaves = room // 2 + 1
    cdef Node* nodes = <Node*> realloc(tree.nodes, room * sizeof(Node))
    cdef Leaf* leaves = <Leaf*> realloc(tree.leaves, n_leaves * sizeof(Leaf))
    cdef double* values = <double*> realloc(tree.values, n_leaves * width * sizeof(double))
    tree.nodes = nodes if nodes else tree.nodes
    tree.leaves = leaves if leaves else tree.leaves
    tree.values = values if values else tree.values
    tree.room = room if nodes and leaves and values else tree.room
    return tree.room == room


cdef inline void add_leaf(
    GrowingTree* tree, const Sample* sample, const uint32_t* members, bint mixed
) noexcept nogil:
    cdef Py_ssize_t k, leaf = tree.n_leaves
    cdef double* values = tree.values + leaf * sample.width
    cdef bint classes = sample.criterion >= GINI
    cdef double weight = sample.weight
    cdef double squares = squared_deviations(sample, members) if mixed and not classes else 0
    for k in range(sample.width):
        values[k] = sample.values[k] / weight if classes else sample.values[k]
    tree.nodes[tree.n_nodes] = Node(0, NAN, tree.n_nodes, leaf)
    tree.leaves[leaf] = Leaf(weight, squares, sample.n)
    tree.n_nodes, tree.n_leaves = tree.n_nodes + 1, leaf + 1


cdef inline float threshold_between(double below, double above) noexcept nogil:
    """The greatest float32 that is not above the midpoint, or infinity before a missing value."""
    cdef double middle = below / 2 + above / 2
    cdef float threshold = <float> middle
    cdef int32_t bits
    memcpy(&bits, &threshold, 4)
    bits -= (threshold > middle) * (bits >> 31 | 1)
    memcpy(&threshold, &bits, 4)
    return INFINITY if isnan(above) else threshold


cdef inline void set_thresholds(
    const Training* data, const Scratch* work, Node* nodes, Py_ssize_t n_splits
) noexcept nogil:
    """These are the only reads of X. Made together, their cache misses overlap."""
    cdef Py_ssize_t i, ahead, step = data.n_columns
    cdef const float* x
    for i in range(n_splits):
        ahead = min(i + 8, n_splits - 1)
        x = data.X + work.columns[nodes[work.cuts[ahead].node].feature]
        prefetch(x + work.cuts[ahead].below * step)
        prefetch(x + work.cuts[ahead].above * step)
        x = data.X + work.columns[nodes[work.cuts[i].node].feature]
        nodes[work.cuts[i].node].threshold = threshold_between(
            x[work.cuts[i].below * step], x[work.cuts[i].above * step]
        )


cdef inline bint pack_tree(
    const GrowingTree* tree, Py_ssize_t width, bint two_classes, PackedTree* packed
) noexcept nogil:
    """False if memory ran out. For `two_classes`, the value is the share of the second."""
    cdef Py_ssize_t i, n = tree.n_leaves, n_values = n * (width + two_classes)
    packed.n_leaves, packed.n_bytes = n, tree.n_nodes * sizeof(Node) + 8 * n_values + 20 * n
    packed.memory = <char*> malloc(packed.n_bytes)
    if not packed.memory:
        return False
    cdef double* values = <double*> (<Node*> packed.memory + tree.n_nodes)
    cdef double* weights = values + n_values
    cdef double* squares = weights + n
    cdef int32_t* counts = <int32_t*> (squares + n)
    memcpy(packed.memory, tree.nodes, tree.n_nodes * sizeof(Node))
    if not two_classes:
        memcpy(values, tree.values, n_values * sizeof(double))
    for i in range(n):
        weights[i], squares[i] = tree.leaves[i].weight, tree.leaves[i].squares
        counts[i] = tree.leaves[i].n_rows
        if two_classes:
            values[2 * i], values[2 * i + 1] = 1 - tree.values[i], tree.values[i]
    return True
