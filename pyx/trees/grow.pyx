"""Grow exact CART trees, depth first or best first."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy

from core.enums cimport GINI, Criterion
from core.streams cimport Seed, open_stream
from trees.criteria cimport Sample, squared_deviations, summarise
from trees.division cimport Division, divide
from trees.nodes cimport Node
from trees.training cimport Limits, Methods, Pending, Scratch, Training, lay_out, prepare_root


cdef struct Leaf:
    double weight, squares  # the second sums the squared deviations
    int32_t n_rows


cdef struct GrownTree:
    Node* nodes
    Leaf* leaves
    double* values  # (leaf, width)
    Py_ssize_t n_nodes, n_leaves, room


cdef struct Planned:
    Pending task
    Division division
    int32_t left  # the number of its left child, which its right one follows, or 0 for a leaf


cdef inline bint open_node(Scratch* work, Pending task) noexcept nogil:
    """Summarise a node, and return whether its targets differ."""
    work.sample.n = task.stop - task.start
    return summarise(&work.sample, work.ordered + task.start)


cdef Division divide_node(
    const Training* data, Scratch* work, Pending task, double min_decrease
) noexcept nogil:
    return divide(data, work, task, min_decrease)


cdef inline bint comes_first(const Planned* plan, int32_t a, int32_t b) noexcept nogil:
    cdef double first = plan[a].division.decrease, second = plan[b].division.decrease
    return first > second or (first == second and a < b)


cdef void push(const Planned* plan, int32_t* heap, Py_ssize_t size, int32_t node) noexcept nogil:
    while size and comes_first(plan, node, heap[(size - 1) // 2]):
        heap[size], size = heap[(size - 1) // 2], (size - 1) // 2
    heap[size] = node


cdef int32_t pop(const Planned* plan, int32_t* heap, Py_ssize_t size) noexcept nogil:
    """Take the first of `size` nodes. Its place sinks to the bottom, and the last node fills it."""
    cdef int32_t first = heap[0]
    cdef Py_ssize_t hole = 0, child = 1
    while child < size - 1:
        child += child + 1 < size - 1 and comes_first(plan, heap[child + 1], heap[child])
        heap[hole], hole, child = heap[child], child, 2 * child + 1
    push(plan, heap, hole, heap[size - 1])
    return first


cdef Planned* plan_best_first(
    const Training* data, Scratch* work, Pending root, double min_decrease
) noexcept nogil:
    """Split the leaf that gains most until there are `max_leaves`. NULL if memory ran out."""
    cdef Py_ssize_t most = 2 * min(data.limits.max_leaves, <Py_ssize_t> root.stop) - 1
    cdef Planned* plan = <Planned*> malloc(most * (sizeof(Planned) + sizeof(int32_t)))
    if not plan:
        return NULL
    cdef int32_t* heap = <int32_t*> (plan + most)
    cdef int32_t node, middle, n_examined = 0, n_nodes = 1, n_waiting = 0
    cdef Pending task
    plan[0].task, plan[0].left = root, 0
    while n_nodes < most:
        for node in range(n_examined, n_nodes):
            if open_node(work, plan[node].task):
                plan[node].division = divide_node(data, work, plan[node].task, min_decrease)
                if plan[node].division.n_left:
                    push(plan, heap, n_waiting, node)
                    n_waiting += 1
        if not n_waiting:
            break
        node = pop(plan, heap, n_waiting)
        task, plan[node].left = plan[node].task, n_nodes
        middle = task.start + plan[node].division.n_left
        plan[n_nodes].task = Pending(task.start, middle, task.depth + 1, -1, 0)
        plan[n_nodes + 1].task = Pending(middle, task.stop, task.depth + 1, -1, 0)
        plan[n_nodes].left = plan[n_nodes + 1].left = 0
        n_examined, n_nodes, n_waiting = n_nodes, n_nodes + 2, n_waiting - 1
    return plan


cdef bint make_room(GrownTree* tree, Py_ssize_t width) noexcept nogil:
    """False if memory ran out. A block that could not grow is kept, to be freed."""
    tree.room = 4 * tree.room + 64
    cdef Py_ssize_t n_leaves = tree.room // 2 + 1
    cdef Node* nodes = <Node*> realloc(tree.nodes, tree.room * sizeof(Node))
    cdef Leaf* leaves = <Leaf*> realloc(tree.leaves, n_leaves * sizeof(Leaf))
    cdef double* values = <double*> realloc(tree.values, n_leaves * width * sizeof(double))
    tree.nodes = nodes if nodes else tree.nodes
    tree.leaves = leaves if leaves else tree.leaves
    tree.values = values if values else tree.values
    return nodes != NULL and leaves != NULL and values != NULL


cdef inline void add_leaf(
    GrownTree* tree, const Sample* sample, const uint32_t* members, bint mixed
) noexcept nogil:
    cdef Py_ssize_t k, leaf = tree.n_leaves
    cdef double* values = tree.values + leaf * sample.width
    cdef bint classes = sample.criterion >= GINI
    cdef double squares = squared_deviations(sample, members) if mixed and not classes else 0
    for k in range(sample.width):
        values[k] = sample.values[k] / sample.weight if classes else sample.values[k]
    tree.nodes[tree.n_nodes] = Node(0, NAN, tree.n_nodes, leaf)
    tree.leaves[leaf], tree.n_leaves = Leaf(sample.weight, squares, sample.n), leaf + 1


cdef bint write_nodes(
    const Training* data, Scratch* work, Pending task, double min_decrease, const Planned* plan,
    GrownTree* tree,
) noexcept nogil:
    """In preorder, as the `plan` says or else as far as they split. False if memory ran out."""
    cdef Py_ssize_t n_waiting = 0
    cdef int32_t middle, left = 0
    cdef Division division
    cdef bint mixed = False
    while True:
        if tree.n_nodes == tree.room and not make_room(tree, data.width):
            return False
        if task.parent >= 0:
            tree.nodes[task.parent].right = tree.n_nodes
        left, division.n_left = plan[task.planned].left if plan else 0, 0
        if left:
            division = plan[task.planned].division
        else:
            mixed = open_node(work, task)
            if mixed and not plan:
                division = divide_node(data, work, task, min_decrease)
        if division.n_left:
            tree.nodes[tree.n_nodes], middle = division.node, task.start + division.n_left
            work.stack[n_waiting] = Pending(middle, task.stop, task.depth + 1, tree.n_nodes, left + 1)
            task = Pending(task.start, middle, task.depth + 1, -1, left)
            tree.n_nodes, n_waiting = tree.n_nodes + 1, n_waiting + 1
            continue
        add_leaf(tree, &work.sample, work.ordered + task.start, mixed)
        tree.n_nodes += 1
        if not n_waiting:
            return True
        n_waiting -= 1
        task = work.stack[n_waiting]


cdef bint grow_tree(
    const Training* data, uint64_t* scratch, const int32_t* draws, const int32_t* columns, Seed seed,
    uint64_t unit, GrownTree* tree,
) noexcept nogil:
    """False if memory ran out. A sample without weight leaves the tree empty."""
    cdef Scratch work
    lay_out(data, &work, <size_t> scratch)
    open_stream(&work.stream, seed, unit, 1)
    cdef Pending root = Pending(0, prepare_root(data, &work, draws, columns), 0, -1, 0)
    if not root.stop:
        return True
    open_node(&work, root)
    cdef double fraction = data.limits.min_weight_fraction
    cdef double min_decrease = data.limits.min_decrease * work.sample.weight
    work.sample.min_weight = fraction * work.sample.weight if fraction else -INFINITY
    cdef Planned* plan = NULL
    if data.limits.max_leaves:
        plan = plan_best_first(data, &work, root, min_decrease)
        if not plan:
            return False
    cdef bint complete = write_nodes(data, &work, root, min_decrease, plan, tree)
    free(plan)
    return complete


cdef tuple arrays_of(const GrownTree* tree, Py_ssize_t width, bint two_classes):
    """A tree's nodes as bytes, and its leaves' values, weights, counts and squares."""
    cdef Py_ssize_t i, n = tree.n_leaves
    arrays = np.empty((n, width + two_classes)), np.empty(n), np.empty(n, np.int32), np.empty(n)
    cdef double[:, ::1] values = arrays[0]
    cdef double[::1] weights = arrays[1], squares = arrays[3]
    cdef int32_t[::1] counts = arrays[2]
    if not two_classes:
        memcpy(&values[0, 0], tree.values, n * width * sizeof(double))
    for i in range(n):
        weights[i], squares[i] = tree.leaves[i].weight, tree.leaves[i].squares
        counts[i] = tree.leaves[i].n_rows
        if two_classes:
            values[i, 0], values[i, 1] = 1 - tree.values[i], tree.values[i]
    return (<char*> tree.nodes)[: tree.n_nodes * sizeof(Node)], *arrays


def grow_trees(
    const float[:, ::1] X, const uint32_t[::1] ranks, const uint64_t[:, ::1] sorted_lists,
    const int32_t[::1] levels, bint any_missing, Methods methods, const double[:, ::1] targets,
    const double[::1] weights, Py_ssize_t width, bint two_classes, bint balanced,
    Criterion criterion, Limits limits, const int32_t[:, ::1] draws, const int32_t[:, ::1] columns,
    Seed seed, uint64_t first_unit, scratch_of, int n_threads,
):
    """For each row of `draws` and of `columns`, a tree's arrays, or None if it has no rows.

    `scratch_of(n_threads, n_words)` gives the scratch.
    """
    cdef Training data
    data.X, data.ranks, data.levels, data.targets = &X[0, 0], &ranks[0], &levels[0], &targets[0, 0]
    data.n, data.n_columns, data.width = X.shape[0], X.shape[1], width
    data.n_draws, data.d, data.sorted, data.weights = draws.shape[1], columns.shape[1], NULL, NULL
    data.any_missing, data.balanced, data.criterion = any_missing, balanced, criterion
    data.limits, data.methods = limits, methods
    if sorted_lists is not None:
        data.sorted = &sorted_lists[0, 0]
    if weights is not None:
        data.weights = &weights[0]
    cdef Scratch sizes
    cdef uint64_t[:, ::1] scratch = scratch_of(n_threads, lay_out(&data, &sizes, 0) // 8 + 16)
    cdef Py_ssize_t t, failures = 0, n_trees = draws.shape[0]
    cdef unsigned char[::1] memory = np.zeros(n_trees * sizeof(GrownTree), np.uint8)
    cdef GrownTree* trees = <GrownTree*> &memory[0]
    cdef GrownTree tree
    for t in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        tree = trees[t]  # the thread's own copy, since neighbours share a cache line
        failures += not grow_tree(
            &data, &scratch[threadid(), 0], &draws[t, 0], &columns[t, 0], seed, first_unit + t, &tree
        )
        trees[t] = tree
    try:
        if failures:
            raise MemoryError("There is no memory left for the trees.")
        return [
            arrays_of(trees + t, width, two_classes) if trees[t].n_nodes else None
            for t in range(n_trees)
        ]
    finally:
        for t in range(n_trees):
            free(trees[t].nodes)
            free(trees[t].leaves)
            free(trees[t].values)
