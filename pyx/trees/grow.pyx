"""Grow exact CART trees. Each feature's rows stay sorted, by a stable partition at every split."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, nextafterf
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from core.enums cimport GINI, SEVERAL_SQUARES, Criterion
from core.streams cimport Seed, Stream, open_stream
from core.variates cimport index_below
from core.vector cimport VEC, vec
from trees.nodes cimport Node
from trees.splits cimport Row, Sample, Split, improve


cdef struct Limits:
    Py_ssize_t max_depth, min_split, min_leaf, max_features


cdef struct Training:
    const uint64_t* sorted  # (feature, row)
    const double* targets
    const double* weights  # or NULL
    Py_ssize_t n, n_draws, d, width
    Limits limits
    Criterion criterion


cdef struct Pending:
    # A node that waits its turn. Its rows are [start, stop) in the list of the feature `by`.
    int32_t start, stop, by, depth, parent  # the parent is -1 for a left child


cdef struct Scratch:
    uint64_t* lists  # (feature, stride), and one more list to spare
    Py_ssize_t stride
    Row* rows
    unsigned char* sides
    Py_ssize_t* features
    Pending* stack
    double* values
    vec* sums


cdef struct Leaf:
    double weight, n_rows, squares  # the last sums the squared deviations


cdef struct GrownTree:
    Node* nodes
    Leaf* leaves
    double* values  # (leaf, width)
    Py_ssize_t n_nodes, n_leaves, room


cdef Py_ssize_t select_rows(
    const Training* data, Scratch* work, const int32_t* draws, const int32_t* columns
) noexcept nogil:
    """Weigh each row by its count, and list those with weight."""
    cdef Py_ssize_t i, j, kept = 0, step = data.width if data.criterion < GINI else 1
    cdef const uint64_t* source
    cdef uint64_t* out
    cdef unsigned char* sides = work.sides
    cdef uint64_t entry
    for i in range(data.n):
        work.rows[i] = Row(0, data.targets[i * step])
    for i in range(data.n_draws):
        work.rows[draws[i]].weight += 1
    for i in range(data.n):
        if data.weights:
            work.rows[i].weight *= data.weights[i]
        sides[i] = work.rows[i].weight > 0
        kept += sides[i]
    work.stride = kept + 1
    for j in range(data.d):
        source, out = data.sorted + columns[j] * data.n, work.lists + j * work.stride
        for i in range(data.n):
            entry = out[0] = source[i]
            out += sides[<uint32_t> entry]
        work.features[j] = j
    return kept


cdef inline bint summarise(
    Sample* sample, Criterion criterion, const uint64_t* entries, Py_ssize_t n
) noexcept nogil:
    """Set the node's weight and values, and return whether its targets differ."""
    cdef Py_ssize_t i, k, width = sample.width
    cdef double first = sample.rows[<uint32_t> entries[0]].target, weight = 0, total, target
    cdef Row row
    cdef bint mixed = False
    if criterion >= GINI:
        memset(sample.values, 0, width * sizeof(double))
        for i in range(n):
            row = sample.rows[<uint32_t> entries[i]]
            sample.values[<Py_ssize_t> row.target] += row.weight
            weight += row.weight
            mixed |= row.target != first
        width = 0
    for k in range(width):  # about the first target, so that equal ones are their own mean
        weight = total = 0
        if k:
            first = sample.targets[<uint32_t> entries[0] * width + k]
        for i in range(n):
            row = sample.rows[<uint32_t> entries[i]]
            target = sample.targets[<uint32_t> entries[i] * width + k] if k else row.target
            weight += row.weight
            total += row.weight * (target - first)
            mixed |= target != first
        sample.values[k] = first + total / weight if mixed else first
    sample.weight = weight
    return mixed


cdef inline Leaf describe_leaf(
    const Sample* sample, Criterion criterion, const uint64_t* entries, Py_ssize_t n, bint mixed,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t i, k, row, width = sample.width
    cdef double gap, squares = 0
    for k in range(width):
        out[k] = sample.values[k] / sample.weight if criterion >= GINI else sample.values[k]
    for i in range(n if mixed and criterion <= SEVERAL_SQUARES else 0):
        row = <uint32_t> entries[i]
        for k in range(width):
            gap = sample.targets[row * width + k] - out[k]
            squares += sample.rows[row].weight * gap * gap
    return Leaf(sample.weight, n, squares)


cdef inline bint varies(const uint64_t* entries, Py_ssize_t n) noexcept nogil:
    return entries[0] >> 32 != entries[n - 1] >> 32


cdef inline Split best_split(
    const Training* data, Scratch* work, const Sample* sample, Pending task, Stream* stream
) noexcept nogil:
    """Among `max_features` features in random order, or more until one of them varies."""
    cdef Split split = Split(-INFINITY, -1, 0)
    cdef Py_ssize_t waiting[8]
    cdef Py_ssize_t i, j, feature, count = 0, n = task.stop - task.start
    cdef const uint64_t* lists = work.lists + task.start
    cdef bint found = False
    for i in range(data.d):
        if i >= data.limits.max_features and found:
            break
        j = i + index_below(stream, data.d - i)
        feature = work.features[j]
        work.features[j], work.features[i] = work.features[i], feature
        if not varies(lists + feature * work.stride, n):
            continue
        if n == 2:  # every split is perfect
            return Split(0, feature, 1)
        waiting[count], found = feature, True
        count += 1
        if count == VEC:
            improve(&split, sample, data.criterion, lists, work.stride, waiting, count, n)
            count = 0
    if count:
        improve(&split, sample, data.criterion, lists, work.stride, waiting, count, n)
    return split


cdef inline void partition(Scratch* work, Py_ssize_t d, Pending task, Split split) noexcept nogil:
    """A constant feature's list is left out of step, and still shows the children a constant."""
    cdef Py_ssize_t i, j, u, n_right, n = task.stop - task.start
    cdef uint64_t ahead[4]
    cdef Py_ssize_t side[4]
    cdef uint64_t* entries = work.lists + split.feature * work.stride + task.start
    cdef uint64_t* spare = work.lists + d * work.stride
    cdef unsigned char* sides = work.sides
    cdef uint64_t entry
    for i in range(n):
        sides[<uint32_t> entries[i]] = i >= split.n_left
    for j in range(d):
        entries, n_right = work.lists + j * work.stride + task.start, 0
        if j == split.feature or not varies(entries, n):
            continue
        for i in range(0, n - 3, 4):  # loading ahead keeps the loads from waiting on the stores
            for u in range(4):
                ahead[u] = entries[i + u]
                side[u] = sides[<uint32_t> ahead[u]]
            for u in range(4):
                entries[i + u - n_right] = spare[n_right] = ahead[u]
                n_right += side[u]
        for i in range(n & ~3, n):
            entry = entries[i]
            entries[i - n_right] = spare[n_right] = entry
            n_right += sides[<uint32_t> entry]
        memcpy(entries + split.n_left, spare, n_right * sizeof(uint64_t))


cdef inline double value_of(uint64_t entry) noexcept nogil:
    cdef uint32_t bits = entry >> 32
    cdef float value
    bits = bits ^ 0x80000000U if bits >> 31 else ~bits
    memcpy(&value, &bits, 4)
    return value


cdef inline float threshold_before(const uint64_t* entry) noexcept nogil:
    """The greatest float32 that is not above the midpoint."""
    cdef double middle = value_of((entry - 1)[0]) / 2 + value_of(entry[0]) / 2
    return <float> middle if <float> middle <= middle else nextafterf(middle, -INFINITY)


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


cdef inline bint may_split(const Training* data, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
    return n >= data.limits.min_split and depth < data.limits.max_depth


cdef bint grow_tree(
    const Training* data, Scratch work, const int32_t* draws, const int32_t* columns, Seed seed,
    uint64_t unit, GrownTree* tree,
) noexcept nogil:
    """False if memory ran out. A sample without weight leaves the tree empty."""
    cdef Py_ssize_t n = select_rows(data, &work, draws, columns), waiting = n > 0, node
    cdef Sample sample = Sample(
        work.rows, data.targets, data.width, data.limits.min_leaf, 0, work.values, work.sums
    )
    cdef Stream stream
    cdef Pending task
    cdef Split split
    cdef const uint64_t* entries
    cdef bint mixed
    open_stream(&stream, seed, unit, 1)
    work.stack[0] = Pending(0, n, 0, 0, -1)
    while waiting:
        if tree.n_nodes == tree.room and not make_room(tree, data.width):
            return False
        waiting, node = waiting - 1, tree.n_nodes
        task, tree.n_nodes = work.stack[waiting], node + 1
        if task.parent >= 0:
            tree.nodes[task.parent].right = node
        entries, n = work.lists + task.by * work.stride + task.start, task.stop - task.start
        mixed, split.feature = summarise(&sample, data.criterion, entries, n), -1
        if mixed and may_split(data, n, task.depth):
            split = best_split(data, &work, &sample, task, &stream)
        if split.feature < 0:
            tree.nodes[node] = Node(0, NAN, node, tree.n_leaves)
            tree.leaves[tree.n_leaves] = describe_leaf(
                &sample, data.criterion, entries, n, mixed,
                tree.values + tree.n_leaves * data.width,
            )
            tree.n_leaves += 1
            continue

        entries = work.lists + split.feature * work.stride + task.start + split.n_left
        tree.nodes[node] = Node(
            split.feature, threshold_before(entries), 0, -1 if 2 * split.n_left > n else -2
        )
        if may_split(data, max(split.n_left, n - split.n_left), task.depth + 1):
            partition(&work, data.d, task, split)
        n = task.start + split.n_left
        work.stack[waiting] = Pending(n, task.stop, split.feature, task.depth + 1, node)
        work.stack[waiting + 1] = Pending(task.start, n, split.feature, task.depth + 1, -1)
        waiting += 2
    return True


cdef Scratch view_scratch(const Training* data, uint64_t* scratch) noexcept nogil:
    cdef Scratch work
    work.rows = <Row*> scratch
    work.features = <Py_ssize_t*> (work.rows + data.n)
    work.values = <double*> (work.features + data.d)
    work.sums = <vec*> (work.values + data.width)
    work.sides = <unsigned char*> (work.sums + data.width)
    work.stack = <Pending*> (work.sides + 8 * (data.n // 8 + 1))
    work.lists = <uint64_t*> work.stack + 3 * (min(data.n, data.limits.max_depth) + 2)
    return work


def _scratch_words(n, n_draws, d, width, max_depth):
    """For one thread. Most of the stack and a third of the lists are usually never touched."""
    stack = 3 * (min(n, max_depth) + 2)
    return 2 * n + n // 8 + d + 9 * width + stack + (d + 1) * (min(n, n_draws) + 1) + 512


def grow_trees(
    const uint64_t[:, ::1] sorted_entries, const double[:, ::1] targets, const double[::1] weights,
    Py_ssize_t width, Limits limits, Criterion criterion, const int32_t[:, ::1] draws,
    const int32_t[:, ::1] columns, Seed seed, uint64_t first_unit, uint64_t[:, ::1] scratch,
):
    """For each row of `draws` and of `columns`, the bytes of a tree's nodes, leaves and values."""
    cdef Training data
    data.sorted, data.targets, data.weights = &sorted_entries[0, 0], &targets[0, 0], NULL
    data.n, data.n_draws, data.d = targets.shape[0], draws.shape[1], columns.shape[1]
    data.width, data.limits, data.criterion = width, limits, criterion
    if weights is not None:
        data.weights = &weights[0]
    cdef Py_ssize_t t, failures = 0, n_trees = draws.shape[0], n_threads = scratch.shape[0]
    cdef unsigned char[::1] memory = np.zeros(n_trees * sizeof(GrownTree), np.uint8)
    cdef GrownTree* trees = <GrownTree*> &memory[0]
    cdef GrownTree tree
    for t in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        tree = trees[t]  # the thread's own copy, since neighbours share a cache line
        failures += not grow_tree(
            &data, view_scratch(&data, &scratch[threadid(), 0]), &draws[t, 0], &columns[t, 0],
            seed, first_unit + t, &tree,
        )
        trees[t] = tree
    try:
        if failures:
            raise MemoryError("There is no memory left for the trees.")
        return [
            (
                (<char*> trees[t].nodes)[: trees[t].n_nodes * sizeof(Node)],
                (<char*> trees[t].leaves)[: trees[t].n_leaves * sizeof(Leaf)],
                (<char*> trees[t].values)[: trees[t].n_leaves * width * sizeof(double)],
            )
            for t in range(n_trees)
        ]
    finally:
        for t in range(n_trees):
            free(trees[t].nodes)
            free(trees[t].leaves)
            free(trees[t].values)
