"""Grow exact CART trees. Each feature's rows stay sorted, by a stable partition at every split."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, nextafterf
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from core.enums cimport GINI, SEVERAL_SQUARES, Criterion
from core.streams cimport Seed, Stream, open_stream
from core.tiles cimport doubles
from core.variates cimport index_below
from core.vector cimport VEC, vec
from trees.nodes cimport Node
from trees.splits cimport Row, Sample, Split, improve


cdef struct Problem:
    const uint64_t* sorted  # (feature, row)
    const double* targets
    const double* weights  # or NULL
    Py_ssize_t n, n_draws, d, width, max_depth, min_split, min_leaf, max_features
    Criterion criterion


cdef struct Task:
    # A node that waits its turn. Its rows are [start, stop) in the list of the feature `by`.
    int32_t start, stop, by, depth, parent  # the parent is -1 for a left child


cdef struct Work:
    uint64_t* lists  # (feature, stride), and one more list to spare
    Py_ssize_t stride
    Row* rows
    unsigned char* sides
    Py_ssize_t* features
    Task* stack
    double* values
    vec* sums


cdef struct Grown:
    Node* nodes
    double* leaves  # for each: its values, weight, number of rows and sum of squared deviations
    Py_ssize_t n_nodes, n_leaves, room


cdef Py_ssize_t select_rows(
    const Problem* problem, Work* work, const int32_t* draws, const int32_t* columns
) noexcept nogil:
    """Weigh each row by its count, and list those with weight."""
    cdef Py_ssize_t i, j, kept = 0, step = problem.width if problem.criterion < GINI else 1
    cdef const uint64_t* source
    cdef uint64_t* out
    cdef unsigned char* sides = work.sides
    cdef uint64_t entry
    for i in range(problem.n):
        work.rows[i] = Row(0, problem.targets[i * step])
    for i in range(problem.n_draws):
        work.rows[draws[i]].weight += 1
    for i in range(problem.n):
        if problem.weights:
            work.rows[i].weight *= problem.weights[i]
        sides[i] = work.rows[i].weight > 0
        kept += sides[i]
    work.stride = kept + 1
    for j in range(problem.d):
        source, out = problem.sorted + columns[j] * problem.n, work.lists + j * work.stride
        for i in range(problem.n):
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


cdef inline void describe_leaf(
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
    out[width], out[width + 1], out[width + 2] = sample.weight, n, squares


cdef inline bint varies(const uint64_t* entries, Py_ssize_t n) noexcept nogil:
    return entries[0] >> 32 != entries[n - 1] >> 32


cdef inline Split best_split(
    const Problem* problem, Work* work, const Sample* sample, Task task, Stream* stream
) noexcept nogil:
    """Among `max_features` features in random order, or more until one of them varies."""
    cdef Split split = Split(-INFINITY, -1, 0)
    cdef Py_ssize_t waiting[8]
    cdef Py_ssize_t i, j, feature, count = 0, n = task.stop - task.start
    cdef const uint64_t* lists = work.lists + task.start
    cdef bint found = False
    for i in range(problem.d):
        if i >= problem.max_features and found:
            break
        j = i + index_below(stream, problem.d - i)
        feature = work.features[j]
        work.features[j], work.features[i] = work.features[i], feature
        if not varies(lists + feature * work.stride, n):
            continue
        if n == 2:  # every split is perfect
            return Split(0, feature, 1)
        waiting[count], found = feature, True
        count += 1
        if count == VEC:
            improve(&split, sample, problem.criterion, lists, work.stride, waiting, count, n)
            count = 0
    if count:
        improve(&split, sample, problem.criterion, lists, work.stride, waiting, count, n)
    return split


cdef inline void partition(Work* work, Py_ssize_t d, Task task, Split split) noexcept nogil:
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


cdef bint make_room(Grown* tree, Py_ssize_t width) noexcept nogil:
    tree.room = 4 * tree.room + 64
    cdef void* nodes = realloc(tree.nodes, tree.room * sizeof(Node))
    if not nodes:
        return False
    tree.nodes = <Node*> nodes
    cdef void* leaves = realloc(tree.leaves, (tree.room // 2 + 1) * (width + 3) * sizeof(double))
    if leaves:
        tree.leaves = <double*> leaves
    return leaves != NULL


cdef inline bint may_split(const Problem* problem, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
    return n >= problem.min_split and depth < problem.max_depth


cdef bint grow_tree(
    const Problem* problem, Work work, const int32_t* draws, const int32_t* columns, Seed seed,
    uint64_t unit, Grown* tree,
) noexcept nogil:
    """False if memory ran out. A sample without weight leaves the tree empty."""
    cdef Py_ssize_t n = select_rows(problem, &work, draws, columns), waiting = n > 0, node
    cdef Sample sample = Sample(
        work.rows, problem.targets, problem.width, problem.min_leaf, 0, work.values, work.sums
    )
    cdef Stream stream
    cdef Task task
    cdef Split split
    cdef const uint64_t* entries
    cdef bint mixed
    open_stream(&stream, seed, unit, 1)
    work.stack[0] = Task(0, n, 0, 0, -1)
    while waiting:
        if tree.n_nodes == tree.room and not make_room(tree, problem.width):
            return False
        waiting, node = waiting - 1, tree.n_nodes
        task, tree.n_nodes = work.stack[waiting], node + 1
        if task.parent >= 0:
            tree.nodes[task.parent].right = node
        entries, n = work.lists + task.by * work.stride + task.start, task.stop - task.start
        mixed, split.feature = summarise(&sample, problem.criterion, entries, n), -1
        if mixed and may_split(problem, n, task.depth):
            split = best_split(problem, &work, &sample, task, &stream)
        if split.feature < 0:
            tree.nodes[node] = Node(0, NAN, node, tree.n_leaves)
            describe_leaf(
                &sample, problem.criterion, entries, n, mixed,
                tree.leaves + tree.n_leaves * (problem.width + 3),
            )
            tree.n_leaves += 1
            continue

        entries = work.lists + split.feature * work.stride + task.start + split.n_left
        tree.nodes[node] = Node(
            split.feature, threshold_before(entries), 0, -1 if 2 * split.n_left > n else -2
        )
        if may_split(problem, max(split.n_left, n - split.n_left), task.depth + 1):
            partition(&work, problem.d, task, split)
        n = task.start + split.n_left
        work.stack[waiting] = Task(n, task.stop, split.feature, task.depth + 1, node)
        work.stack[waiting + 1] = Task(task.start, n, split.feature, task.depth + 1, -1)
        waiting += 2
    return True


cdef Work view_work(const Problem* problem, uint64_t* scratch) noexcept nogil:
    cdef Work work
    work.rows = <Row*> scratch
    work.features = <Py_ssize_t*> (work.rows + problem.n)
    work.values = <double*> (work.features + problem.d)
    work.sums = <vec*> (work.values + problem.width)
    work.sides = <unsigned char*> (work.sums + problem.width)
    work.stack = <Task*> (work.sides + 8 * (problem.n // 8 + 1))
    work.lists = <uint64_t*> work.stack + 3 * (min(problem.n, problem.max_depth) + 2)
    return work


def scratch_words(grower, Py_ssize_t n_draws):
    """For one thread. Most of the stack and a third of the lists are usually never touched."""
    n, d = grower.sorted.shape[1], grower.d
    stack = 3 * (min(n, grower.max_depth) + 2)
    return 2 * n + n // 8 + d + 9 * grower.width + stack + (d + 1) * (min(n, n_draws) + 1) + 512


def grow(
    grower, const int32_t[:, ::1] draws, const int32_t[:, ::1] columns, Seed seed,
    uint64_t first_unit, uint64_t[:, ::1] scratch,
):
    """For each row of `draws` and of `columns`, the bytes of a tree's nodes and of its leaves."""
    cdef const uint64_t[:, ::1] entries = grower.sorted
    cdef Problem problem = Problem(
        &entries[0, 0], doubles(grower.targets), doubles(grower.weights), entries.shape[1],
        draws.shape[1], grower.d, grower.width, grower.max_depth, grower.min_split,
        grower.min_leaf, grower.max_features, <Criterion> <int> grower.criterion,
    )
    cdef Py_ssize_t t, failures = 0, n_trees = draws.shape[0], n_threads = scratch.shape[0]
    cdef unsigned char[::1] memory = np.zeros(n_trees * sizeof(Grown), np.uint8)
    cdef Grown* trees = <Grown*> &memory[0]
    cdef Grown tree
    for t in prange(n_trees, nogil=True, num_threads=n_threads, schedule="dynamic"):
        tree = trees[t]  # the thread's own copy, since neighbours share a cache line
        failures += not grow_tree(
            &problem, view_work(&problem, &scratch[threadid(), 0]), &draws[t, 0], &columns[t, 0],
            seed, first_unit + t, &tree,
        )
        trees[t] = tree
    try:
        if failures:
            raise MemoryError("There is no memory left for the trees.")
        return [
            (
                (<char*> trees[t].nodes)[: trees[t].n_nodes * sizeof(Node)],
                (<char*> trees[t].leaves)[: trees[t].n_leaves * (problem.width + 3) * 8],
            )
            for t in range(n_trees)
        ]
    finally:
        for t in range(n_trees):
            free(trees[t].nodes)
            free(trees[t].leaves)
