# Find a node's best split among the features that it draws.
#
# Every method adds up the same rows in the same order: by value, and then by number. So the choice
# of method changes no bit of a tree.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from core.enums cimport GINI, POISSON_DEVIANCE, SQUARES, Criterion
from core.streams cimport Stream
from core.variates cimport index_below
from core.vector cimport (
    VEC, any_bit, bits_of, ceil_div, from_bits, lanes_of, splat, uvec, vec, vmax,
)
from trees.growing.criteria cimport Row, Sample, Sides, find_gain, move_left, start_right
from trees.growing.lanes cimport (
    GROUP, first_lanes, gather_group, half_as_numbers, inlined, lanes_of_group, load_group,
    sort_lanes, uvec32, where_zero, widen_mask,
)
from trees.growing.lists cimport bit_length, list_varies
from trees.growing.splits cimport Best, Order, Split, if_allowed, keep_best, try_by_criterion
from trees.growing.training cimport (
    Features, Scratch, Training, add_feature, is_higher, rank_of, sort_by_radix,
)


cdef struct Search:
    const Training* data
    Scratch* work
    Py_ssize_t start  # of the node in each list
    Split split
    # The sorted rows of the best feature. A binary feature has neither.
    const uint64_t* list
    const uint32_t* keys


cdef struct Group:
    Py_ssize_t columns[16]
    uvec32 used  # set in the lanes that hold a feature
    bint adjacent


cdef inline vec turns_of(
    const Scratch* work, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef double turns[8]
    cdef Py_ssize_t lane
    for lane in range(VEC):
        turns[lane] = work.turns[features[min(lane, count - 1)]]
    return lanes_of(turns)


cdef inline inlined open_group(
    Group* group, const Scratch* work, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t lane, last = min(count, <Py_ssize_t> GROUP) - 1
    group.used = first_lanes(last + 1)
    group.adjacent = work.tries_in_order and features[last] - features[0] == last
    group.columns[0] = work.columns[features[0]]
    for lane in range(1, GROUP):
        group.columns[lane] = 0 if group.adjacent else work.columns[features[min(lane, last)]]


cdef inline uvec32 ranks_of(const Group* group, const uint32_t* ranks) noexcept nogil:
    """Those of one row. A spare lane holds a constant."""
    if group.adjacent:
        return load_group(ranks + group.columns[0]) & group.used
    return gather_group(ranks, group.columns) & group.used


cdef inline void try_lists(
    Search* search, Order* order, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """Try up to VEC features, whose lists are in `order`."""
    cdef Scratch* work = search.work
    cdef vec turns = turns_of(work, features, count)
    cdef int lane
    order.rows = work.rows
    for lane in range(count, VEC):
        order.lists[lane] = order.lists[count - 1]
    try_by_criterion(
        &lane, &search.split, &work.sample, order, False, turns, work.sums, work.blocks
    )
    if lane >= 0:
        search.list, search.keys = order.lists[lane], NULL


cdef inline void try_keys(Search* search, const Order* order, vec turns) noexcept nogil:
    cdef Scratch* work = search.work
    cdef int lane
    try_by_criterion(&lane, &search.split, &work.sample, order, True, turns, work.sums, work.blocks)
    if lane >= 0:
        search.list, search.keys = NULL, order.keys + lane


cdef inline void try_listed(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef Scratch* work = search.work
    cdef Py_ssize_t batch, j, lane, n_varying = 0
    cdef Order order
    for j in range(count):
        work.varying[n_varying] = features[j]
        n_varying += list_varies(work.lists[features[j]] + search.start, work.sample.n)
    for batch in range(ceil_div(n_varying, VEC)):
        j = batch * VEC
        count = min(n_varying - j, <Py_ssize_t> VEC)
        for lane in range(count):
            order.lists[lane] = work.lists[work.varying[j + lane]] + search.start
        try_lists(search, &order, work.varying + j, count)


cdef inline void try_by_radix(
    Search* search, const int32_t* features, Py_ssize_t n_features
) noexcept nogil:
    cdef Scratch* work = search.work
    cdef Py_ssize_t batch, j, lane, count, n = work.sample.n
    cdef const uint64_t* members = work.members + search.start
    cdef Order order
    for batch in range(ceil_div(n_features, VEC)):
        j = batch * VEC
        if search.list and search.list != work.best_list:
            search.list = <uint64_t*> memcpy(work.best_list, search.list, n * sizeof(uint64_t))
        count = min(n_features - j, <Py_ssize_t> VEC)
        sort_by_radix(search.data, work, members, n, features + j, count, work.radix_lists)
        for lane in range(count):
            order.lists[lane] = work.radix_lists + lane * n
        try_lists(search, &order, features + j, count)


cdef inline void try_by_network(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef Scratch* work = search.work
    cdef Py_ssize_t batch, i, j, half, turn, n = work.sample.n, n_columns = search.data.n_columns
    cdef const uint64_t* members = work.members + search.start
    cdef const uint32_t* ranks = search.data.ranks
    cdef uvec32* offsets = work.offsets
    cdef uvec32* keys
    cdef uvec32 first, found, changed
    cdef Group group
    cdef Order order
    order.rows, order.place_mask = work.keyed_rows, search.data.methods.most_by_network - 1
    cdef int place_bits = bit_length(order.place_mask)
    for i in range(n):
        work.keyed_rows[i] = work.rows[members[i]]
    for batch in range(ceil_div(count, GROUP)):
        j = batch * GROUP
        open_group(&group, work, features + j, count - j)
        keys, turn = work.keys, search.split.turn
        first = ranks_of(&group, ranks + members[0] * n_columns)
        keys[0] = first << place_bits
        changed = first ^ first
        for i in range(1, n):
            found = ranks_of(&group, ranks + members[i] * n_columns)
            keys[i] = found << place_bits | <uint32_t> i
            changed |= found ^ first
        if not any_bit(<uvec> changed):
            continue
        sort_lanes(keys, n)
        for i in range(n):
            offsets[i] = (keys[i] & order.place_mask) << 4  # a Row has 16 bytes
        for half in range(2 if count - j > VEC else 1):
            order.keys = <uint32_t*> keys + half * VEC
            order.offsets = <uint32_t*> offsets + half * VEC
            try_keys(search, &order, turns_of(work, features + j, count - j))
            j += VEC
        if search.split.turn != turn:
            work.keys, work.best_keys = work.best_keys, keys


cdef inline inlined try_binary_group(
    Search* search, Sample sample, Criterion criterion, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """Each has one split, so its rows of rank 0 move left as they come."""
    cdef Scratch* work = search.work
    cdef Py_ssize_t i, lane, half, column, n_words = search.data.n_words
    cdef const uint64_t* members = work.members + search.start
    cdef const uint32_t* higher = search.data.higher
    cdef const uint32_t* words
    cdef Py_ssize_t places[16]
    cdef uint32_t bits[16]
    cdef bint one_word = True
    cdef double mean = sample.values[0]
    cdef const Row* row
    cdef Sides sides[2]
    cdef uvec moving[2]
    cdef uvec32 lowest, counted
    cdef vec weight, deviation
    cdef Best best
    for lane in range(GROUP):
        column = work.columns[features[min(lane, count - 1)]]
        places[lane], bits[lane] = column >> 5, 1U << (column & 31)
        one_word &= places[lane] == places[0]
    cdef uvec32 own_bits = lanes_of_group(bits)
    counted = own_bits ^ own_bits
    start_right(&sides[0], &sample, criterion, work.sums)
    start_right(&sides[1], &sample, criterion, work.sums + sample.width)
    for i in range(sample.n):
        words = higher + members[i] * n_words
        if one_word:
            lowest = where_zero(own_bits & words[places[0]])
        else:
            lowest = where_zero(own_bits & gather_group(words, places))
        row = sample.rows + members[i]
        counted -= lowest
        widen_mask(lowest, moving)
        deviation = splat(row.target - mean if criterion == SQUARES else 0)
        weight = from_bits(bits_of(splat(row.weight)) & moving[0])
        move_left(&sides[0], &sample, criterion, &row, weight, deviation, True)
        weight = from_bits(bits_of(splat(row.weight)) & moving[1])
        move_left(&sides[1], &sample, criterion, &row, weight, deviation, True)
    for half in range(2 if count > VEC else 1):
        best.place = half_as_numbers(counted, half)
        find_gain(&best.gain, &sides[1] if half else &sides[0], &sample, criterion)
        weight = sides[1].taken if half else sides[0].taken
        best.gain = vmax(if_allowed(best.gain, &sample, best.place, weight), splat(-INFINITY))
        weight = turns_of(work, features + half * VEC, count - half * VEC)
        if keep_best(&search.split, best, weight, False) >= 0:
            search.list, search.keys = NULL, NULL


cdef inline void try_binary(
    Search* search, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    cdef const Sample* sample = &search.work.sample
    cdef Py_ssize_t batch, j
    for batch in range(ceil_div(count, GROUP)):
        j = batch * GROUP
        if sample.criterion == SQUARES:
            try_binary_group(search, sample[0], SQUARES, features + j, count - j)
        elif sample.criterion == GINI:
            try_binary_group(search, sample[0], GINI, features + j, count - j)
        else:
            try_binary_group(search, sample[0], sample.criterion, features + j, count - j)


cdef inline void try_features(Search* search, const Features* features) noexcept nogil:
    cdef Py_ssize_t n = search.work.sample.n
    if features.n_sortable:
        if n >= search.data.methods.fewest_listed:
            try_listed(search, features.sortable, features.n_sortable)
        elif n <= search.data.methods.most_by_network:
            try_by_network(search, features.sortable, features.n_sortable)
        else:
            try_by_radix(search, features.sortable, features.n_sortable)
    if features.n_binary:
        try_binary(search, features.binary, features.n_binary)


cdef inline int32_t draw_feature(
    Scratch* work, Stream* stream, Py_ssize_t d, Py_ssize_t turn
) noexcept nogil:
    """One step of a shuffle."""
    cdef Py_ssize_t j = turn + index_below(stream, d - turn)
    cdef int32_t feature = work.shuffled[j]
    work.shuffled[j], work.shuffled[turn] = work.shuffled[turn], feature
    work.turns[feature] = turn
    return feature


cdef inline bint varies(const Search* search, int32_t feature) noexcept nogil:
    cdef const Training* data = search.data
    cdef Py_ssize_t i, column = search.work.columns[feature]
    cdef const uint32_t* rows = search.work.ordered + search.start
    for i in range(1, search.work.sample.n):
        if data.levels[column] <= 2:
            if is_higher(data, rows[i], column) != is_higher(data, rows[0], column):
                return True
        elif rank_of(data, rows[i], column) != rank_of(data, rows[0], column):
            return True
    return False


cdef inline void split_pair(Search* search) noexcept nogil:
    """Any split of two rows is perfect, so the first feature that varies wins."""
    cdef const Training* data = search.data
    cdef Scratch* work = search.work
    cdef const uint32_t* rows = work.ordered + search.start
    cdef Py_ssize_t turn
    cdef int32_t feature
    cdef uint64_t a, b
    cdef bint needs_gain = data.limits.max_leaves or data.limits.min_decrease > 0
    cdef Order order
    for turn in range(data.d):
        feature = draw_feature(work, &work.stream, data.d, turn)
        if varies(search, feature):
            a = rank_of(data, rows[0], work.columns[feature]) << 32 | rows[0]
            b = rank_of(data, rows[1], work.columns[feature]) << 32 | rows[1]
            work.best_list[0], work.best_list[1] = min(a, b), max(a, b)
            if needs_gain or work.sample.min_weight > 0 or data.criterion == POISSON_DEVIANCE:
                order.lists[0] = work.best_list
                try_lists(search, &order, &feature, 1)
            else:
                search.split, search.list = Split(0, turn, 1, False), work.best_list
            return


cdef inline Search best_split(const Training* data, Scratch* work, Py_ssize_t start) noexcept nogil:
    """Among `max_features` features in random order, or more until one of them varies."""
    cdef Search search = Search(data, work, start, Split(-INFINITY, -1, 0, False), NULL, NULL)
    cdef Py_ssize_t turn, d = data.d, n_drawn = min(data.limits.max_features, d)
    cdef Features tried = Features(work.tried.sortable, work.tried.binary, 0, 0)
    if work.sample.n == 2:
        split_pair(&search)
        return search
    cdef Stream stream = work.stream  # a copy stays in registers
    for turn in range(n_drawn):
        draw_feature(work, &stream, d, turn)
    work.stream = stream
    if n_drawn == d:  # in the order of the columns, whose ranks then load together
        try_features(&search, &work.every)
        return search

    for turn in range(n_drawn):
        add_feature(&tried, data, work, work.shuffled[turn])
    try_features(&search, &tried)
    for turn in range(d if search.split.turn < 0 else 0):
        if turn >= n_drawn:
            draw_feature(work, &work.stream, d, turn)
        if varies(&search, work.shuffled[turn]):
            if turn >= n_drawn:
                tried.n_sortable = tried.n_binary = 0
                add_feature(&tried, data, work, work.shuffled[turn])
                try_features(&search, &tried)
            break
    return search
