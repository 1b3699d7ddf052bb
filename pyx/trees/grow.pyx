"""Grow exact CART trees, depth first or best first."""

import numpy as np

from cpython.buffer cimport PyBuffer_FillInfo
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc

from core.enums cimport Criterion
from core.streams cimport Seed, open_stream
from trees.growing.criteria cimport summarise
from trees.growing.division cimport Division, divide
from trees.growing.output cimport (
    GrowingTree, PackedTree, add_leaf, make_room, pack_tree, set_thresholds,
)
from trees.growing.training cimport (
    Cut, Limits, Methods, Pending, Scratch, Training, lay_out, prepare_root,
)
from trees.nodes cimport Node


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()  # an exception stays set, to be raised later


cdef enum:
    EFFORT_BETWEEN_SIGNALS = 40_000_000  # rows times features, which take about 0.1 s


cdef struct Planned:
    Pending task
    Division division
    int32_t left  # the number of its left child, which its right one follows, or 0 for a leaf


cdef inline bint open_node(Scratch* work, Pending task) noexcept nogil:
    """Summarise a node, and return whether its targets differ."""
    work.sample.n = task.stop - task.start
    return summarise(&work.sample, work.ordered + task.start)


cdef void divide_node(
    const Training* data, Scratch* work, Pending task, double min_decrease, Division* division
) noexcept nogil:
    """After a signal has raised an exception, every node is a leaf."""
    division.n_left = 0
    work.effort += (task.stop - task.start + 8) * (data.limits.max_features + 8)
    if work.effort > EFFORT_BETWEEN_SIGNALS:
        if work.on_calling_thread and not data.interrupted[0]:
            with gil:
                data.interrupted[0] = check_signals() < 0
        if data.interrupted[0]:
            return
        work.effort = 0
    divide(data, work, task, min_decrease, division)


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
                divide_node(data, work, plan[node].task, min_decrease, &plan[node].division)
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


cdef bint write_nodes(
    const Training* data, Scratch* work, Pending task, double min_decrease, const Planned* plan,
    GrowingTree* tree,
) noexcept nogil:
    """In preorder, as the `plan` says or else as far as they split. False if memory ran out."""
    cdef Py_ssize_t n_waiting = 0
    cdef int32_t node, middle, left
    cdef Division division = Division(0, 0, False, 0, 0, 0)
    cdef bint mixed = False
    tree.n_nodes = tree.n_leaves = 0
    while True:
        node = tree.n_nodes
        if node == tree.room and not make_room(tree, data.width):
            return False
        if task.parent >= 0:
            tree.nodes[task.parent].right = node
        left, division.n_left = plan[task.planned].left if plan else 0, 0
        if left:
            division = plan[task.planned].division
        else:
            mixed = open_node(work, task)
            if mixed and not plan:
                divide_node(data, work, task, min_decrease, &division)
        if division.n_left:
            middle = task.start + division.n_left
            tree.nodes[node] = Node(division.feature, 0, 0, -1 if division.missing_left else -2)
            work.cuts[node - tree.n_leaves] = Cut(division.below, division.above, node)
            work.stack[n_waiting] = Pending(middle, task.stop, task.depth + 1, node, left + 1)
            task = Pending(task.start, middle, task.depth + 1, -1, left)
            tree.n_nodes, n_waiting = node + 1, n_waiting + 1
            continue
        add_leaf(tree, &work.sample, work.ordered + task.start, mixed)
        if not n_waiting:
            set_thresholds(data, work, tree.nodes, tree.n_leaves - 1)
            return True
        n_waiting -= 1
        task = work.stack[n_waiting]


cdef bint grow_tree(
    const Training* data, Scratch* work, const int32_t* draws, const int32_t* columns,
    bint two_classes, GrowingTree* memory, PackedTree* packed,
) noexcept nogil:
    """False if memory ran out. A sample without weight leaves the tree empty."""
    cdef Pending root = Pending(0, prepare_root(data, work, draws, columns), 0, -1, 0)
    if not root.stop:
        return True
    open_node(work, root)
    cdef double fraction = data.limits.min_weight_fraction
    cdef double min_decrease = data.limits.min_decrease * work.sample.weight
    work.sample.min_weight = fraction * work.sample.weight if fraction else -INFINITY
    cdef Planned* plan = NULL
    if data.limits.max_leaves:
        plan = plan_best_first(data, work, root, min_decrease)
        if not plan:
            return False
    cdef bint complete = write_nodes(data, work, root, min_decrease, plan, memory)
    free(plan)
    return complete and pack_tree(memory, data.width, two_classes, packed)


cdef struct Worker:
    Scratch work
    GrowingTree memory
    char padding[64]  # so that neighbours share no cache line


cdef class TreeMemory:
    """The bytes of a packed tree, which this owns."""

    cdef PackedTree tree

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.tree.memory, self.tree.n_bytes, False, flags)

    def __dealloc__(self):
        free(self.tree.memory)


cdef tuple hand_over(PackedTree* tree, Py_ssize_t width):
    """The bytes of the nodes, and the leaves' values, weights, counts and squares."""
    cdef TreeMemory owner = TreeMemory()
    owner.tree, tree.memory = tree[0], NULL
    cdef Py_ssize_t n = tree.n_leaves, end = tree.n_bytes - 4 * n, start = end - 8 * n * (width + 2)
    numbers = np.frombuffer(owner, np.float64, n * (width + 2), start)
    nodes, counts = np.frombuffer(owner, np.uint8, start), np.frombuffer(owner, np.int32, n, end)
    weights, squares = numbers[n * width : n * (width + 1)], numbers[n * (width + 1) :]
    return nodes, numbers[: n * width].reshape(n, width), weights, counts, squares


cdef int raise_pending() except -1:
    return -1


def grow_trees(
    const float[:, ::1] X, const uint32_t[::1] ranks, const uint32_t[:, ::1] higher,
    const uint64_t[:, ::1] sorted_lists, const int32_t[::1] levels, bint any_missing,
    Methods methods, const double[:, ::1] targets, const double[::1] weights, Py_ssize_t width,
    bint two_classes, bint balanced, Criterion criterion, Limits limits,
    const int32_t[:, ::1] draws, const int32_t[:, ::1] columns, Seed seed, uint64_t first_unit,
    scratch_of, int n_threads,
):
    """For each row of `draws` and of `columns`, a tree's arrays, or None if it has no rows.

    `scratch_of(n_threads, n_words)` gives the scratch.
    """
    cdef Training data
    data.ranks, data.higher, data.n_words = NULL, NULL, 0
    data.X, data.levels, data.targets = &X[0, 0], &levels[0], &targets[0, 0]
    data.n, data.n_columns, data.width = X.shape[0], X.shape[1], width
    data.n_draws, data.d, data.sorted, data.weights = draws.shape[1], columns.shape[1], NULL, NULL
    data.any_missing, data.balanced, data.criterion = any_missing, balanced, criterion
    data.limits, data.methods = limits, methods
    if ranks is not None:
        data.ranks = &ranks[0]
    if higher is not None:
        data.higher, data.n_words = &higher[0, 0], higher.shape[1]
    if sorted_lists is not None:
        data.sorted = &sorted_lists[0, 0]
    if weights is not None:
        data.weights = &weights[0]
    cdef bint interrupted = False
    data.interrupted = &interrupted

    cdef Scratch sizes
    cdef uint64_t[:, ::1] scratch = scratch_of(n_threads, lay_out(&data, &sizes, 0) // 8 + 16)
    cdef Py_ssize_t t, failures = 0, n_trees = draws.shape[0]
    cdef Py_ssize_t n_bytes = n_threads * sizeof(Worker) + n_trees * sizeof(PackedTree)
    cdef unsigned char[::1] memory = np.zeros(n_bytes, np.uint8)
    cdef Worker* workers = <Worker*> &memory[0]
    cdef PackedTree* trees = <PackedTree*> (workers + n_threads)
    cdef Worker* own
    for t in range(n_threads):
        lay_out(&data, &workers[t].work, <size_t> &scratch[t, 0])
    workers[0].work.on_calling_thread = True
    for t in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        own = workers + threadid()
        open_stream(&own.work.stream, seed, first_unit + t, 1)
        if not data.interrupted[0]:
            failures += not grow_tree(
                &data, &own.work, &draws[t, 0], &columns[t, 0], two_classes, &own.memory, trees + t
            )
    try:
        if interrupted:
            raise_pending()
        if failures:
            raise MemoryError("There is no memory left for the trees.")
        return [
            hand_over(trees + t, width + two_classes) if trees[t].memory else None
            for t in range(n_trees)
        ]
    finally:
        for t in range(n_trees):
            free(trees[t].memory)
        for t in range(n_threads):
            free(workers[t].memory.nodes)
            free(workers[t].memory.leaves)
            free(workers[t].memory.values)
