# Divide a node's rows between its children, by its best split.

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from core.vector cimport prefetch
from trees.growing.criteria cimport decrease_of
from trees.growing.lanes cimport GROUP, inlined
from trees.growing.lists cimport MISSING, list_varies, partition
from trees.growing.search cimport Search, best_split
from trees.growing.training cimport Pending, Scratch, Training, is_higher, rank_of


cdef struct Division:
    int32_t n_left  # 0 if the node is a leaf
    int32_t feature
    bint missing_left
    uint32_t below, above  # the rows on either side of the threshold
    double decrease  # in the weight times the impurity


cdef inline bint may_split(const Training* data, Py_ssize_t n, Py_ssize_t depth) noexcept nogil:
    return (n >= data.limits.min_split) & (depth < data.limits.max_depth)


cdef inline void order_rows(const Search* search, Py_ssize_t column) noexcept nogil:
    """Write the node's rows in the order of its best feature."""
    cdef const Training* data = search.data
    cdef const uint64_t* members = search.work.members + search.start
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
            higher = is_higher(data, members[i], column)
            ordered[right if higher else left] = members[i]
            left, right = left + (not higher), right + higher


cdef inline Py_ssize_t count_missing(const Search* search, Py_ssize_t column) noexcept nogil:
    """In the best feature, which is not missing in every row."""
    cdef const uint32_t* ordered = search.work.ordered + search.start
    cdef const Training* data = search.data
    cdef Py_ssize_t n = search.work.sample.n, i = n - 1
    while (search.list[i] >> 32 if search.list else rank_of(data, ordered[i], column)) == MISSING:
        i -= 1
    return n - 1 - i


cdef inline inlined prefetch_ranks(
    const Training* data, const uint32_t* rows, Py_ssize_t n
) noexcept nogil:
    """For a small child without lists, whose ancestors have not read them."""
    cdef Py_ssize_t i
    for i in range(n if 1 < n < min(data.methods.fewest_listed, 128) else 0):
        prefetch(data.ranks + rows[i] * data.n_columns)
        prefetch(data.ranks + rows[i] * data.n_columns + min(data.n_columns, 32) - 1)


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
    if n >= data.methods.fewest_listed:
        prefetch_ranks(data, ordered, n_left)
        prefetch_ranks(data, ordered + n_left, n - n_left)
    if larger <= 2 or not may_split(data, larger, task.depth + 1):
        return
    for i in range(n):
        goes_right[ordered[i]] = i >= n_left
    if data.methods.fewest_listed > 3 or work.every.n_binary:
        partition(work.members + task.start, n, goes_right, work.spare)
    for i in range(work.every.n_sortable if larger >= data.methods.fewest_listed else 0):
        j = work.every.sortable[i]
        entries = work.lists[j] + task.start
        if j != in_place and list_varies(entries, n):
            partition(entries, n, goes_right, work.spare)


cdef inline void divide(
    const Training* data, Scratch* work, Pending task, double min_decrease, Division* division
) noexcept nogil:
    """`work.sample` is the node's summary. For a leaf, `division.n_left` is not set."""
    cdef Py_ssize_t n = task.stop - task.start
    if not may_split(data, n, task.depth) or work.sample.weight < 2 * work.sample.min_weight:
        return
    cdef Search search = best_split(data, work, task.start)
    if search.split.turn < 0:
        return
    if min_decrease > 0 or data.limits.max_leaves:
        division.decrease = decrease_of(&work.sample, search.split.gain)
        if min_decrease > 0 and division.decrease < min_decrease:
            return

    cdef int32_t feature = work.shuffled[search.split.turn], n_left = search.split.place
    cdef Py_ssize_t column = work.columns[feature]
    cdef uint32_t* ordered = work.ordered + task.start
    order_rows(&search, column)
    division.below, division.above = ordered[n_left - 1], ordered[n_left]
    cdef Py_ssize_t n_missing = count_missing(&search, column) if data.any_missing else 0
    if search.split.missing_left:
        memcpy(work.spare, ordered + n - n_missing, n_missing * sizeof(uint32_t))
        memmove(ordered + n_missing, ordered, (n - n_missing) * sizeof(uint32_t))
        memcpy(ordered, work.spare, n_missing * sizeof(uint32_t))
        n_left += n_missing
    share_rows(data, work, task, n_left, -1 if search.split.missing_left else feature)

    # If no row here is missing, one that is missing later goes with the greater number of rows.
    division.missing_left = search.split.missing_left if n_missing else 2 * n_left > n
    division.feature, division.n_left = feature, n_left
