# Divide a node's rows between its children, by its best split.

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from trees.criteria cimport decrease_of
from trees.lanes cimport GROUP
from trees.lists cimport list_varies, partition
from trees.nodes cimport Node
from trees.search cimport Search, best_split
from trees.training cimport Pending, Scratch, Training


cdef struct Division:
    Node node
    int32_t n_left  # 0 if the node is a leaf
    double decrease  # in the weight times the impurity


cdef inline bint may_split(const Training* data, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
    return (n >= data.limits.min_split) & (depth < data.limits.max_depth)


cdef inline float threshold_between(double below, double above) noexcept nogil:
    """The greatest float32 that is not above the midpoint."""
    cdef double middle = below / 2 + above / 2
    cdef float threshold = <float> middle
    cdef int32_t bits
    memcpy(&bits, &threshold, 4)
    bits -= (threshold > middle) * (bits >> 31 | 1)
    memcpy(&threshold, &bits, 4)
    return threshold


cdef inline void order_rows(const Search* search, Py_ssize_t column) noexcept nogil:
    """Write the node's rows in the order of its best feature."""
    cdef const Training* data = search.data
    cdef const uint32_t* members = search.work.members + search.start
    cdef uint32_t* ordered = search.work.ordered + search.start
    cdef uint32_t place_mask = data.methods.most_by_network - 1
    cdef Py_ssize_t i, n = search.work.sample.n, left = 0, right = search.split.place
    cdef bint higher
    if search.list:
        for i in range(n):
            ordered[i] = <uint32_t> search.list[i]
    elif search.keys:
        for i in range(n):
            ordered[i] = members[search.keys[i * GROUP] & place_mask]
    else:
        for i in range(n):
            higher = data.ranks[members[i] * data.n_columns + column] != 0
            ordered[right if higher else left] = members[i]
            left, right = left + (not higher), right + higher


cdef inline void partition_members(
    uint32_t* members, Py_ssize_t n, Py_ssize_t n_left, const unsigned char* goes_right,
    uint32_t* spare,
) noexcept nogil:
    cdef Py_ssize_t i, side, left = 0, right = n_left
    for i in range(n):
        side = goes_right[members[i]]
        spare[left + ((right - left) & -side)] = members[i]
        left, right = left + 1 - side, right + side
    memcpy(members, spare, n * sizeof(uint32_t))


cdef inline void share_rows(
    const Training* data, Scratch* work, Pending task, Py_ssize_t n_left, Py_ssize_t in_place
) noexcept nogil:
    """Partition what the children will read. The list of the feature `in_place` needs nothing.

    A constant feature's list is left out of step, and still shows the children a constant.
    """
    cdef Py_ssize_t i, j, n = task.stop - task.start, larger = max(n_left, n - n_left)
    cdef const uint32_t* ordered = work.ordered + task.start
    cdef unsigned char* goes_right = work.goes_right
    cdef uint64_t* entries
    if larger <= 2 or not may_split(data, larger, task.depth + 1):
        return
    for i in range(n):
        goes_right[ordered[i]] = i >= n_left
    if data.methods.fewest_listed > 3 or work.every.n_binary:
        partition_members(work.members + task.start, n, n_left, goes_right, <uint32_t*> work.spare)
    for i in range(work.every.n_sortable if larger >= data.methods.fewest_listed else 0):
        j = work.every.sortable[i]
        entries = work.lists[j] + task.start
        if j != in_place and list_varies(entries, n):
            partition(entries, n, goes_right, work.spare)


cdef inline Division divide(
    const Training* data, Scratch* work, Pending task, double min_decrease
) noexcept nogil:
    """`work.sample` is the node's summary."""
    cdef Division division = Division(Node(0, 0, 0, 0), 0, 0)
    cdef Py_ssize_t n = task.stop - task.start, n_missing = 0, stride = data.n_columns
    if not may_split(data, n, task.depth) or work.sample.weight < 2 * work.sample.min_weight:
        return division
    cdef Search search = best_split(data, work, task.start)
    if search.split.turn < 0:
        return division
    if min_decrease > 0 or data.limits.max_leaves:
        division.decrease = decrease_of(&work.sample, search.split.gain)
        if min_decrease > 0 and division.decrease < min_decrease:
            return division

    cdef int32_t feature = work.shuffled[search.split.turn], n_left = search.split.place
    cdef const float* x = data.X + work.columns[feature]
    cdef uint32_t* ordered = work.ordered + task.start
    order_rows(&search, work.columns[feature])
    cdef float below = x[ordered[n_left - 1] * stride], above = x[ordered[n_left] * stride]
    while data.any_missing and isnan(x[ordered[n - 1 - n_missing] * stride]):
        n_missing += 1
    if search.split.missing_left:
        memcpy(work.spare, ordered + n - n_missing, n_missing * sizeof(uint32_t))
        memmove(ordered + n_missing, ordered, (n - n_missing) * sizeof(uint32_t))
        memcpy(ordered, work.spare, n_missing * sizeof(uint32_t))
        n_left += n_missing
    share_rows(data, work, task, n_left, -1 if search.split.missing_left else feature)

    # If no row here is missing, one that is missing later goes with the greater number of rows.
    cdef bint missing_left = search.split.missing_left if n_missing else 2 * n_left > n
    cdef float threshold = INFINITY if isnan(above) else threshold_between(below, above)
    division.node, division.n_left = Node(feature, threshold, 0, -2 + missing_left), n_left
    return division
