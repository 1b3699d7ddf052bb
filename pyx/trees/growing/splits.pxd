# The best split by each of VEC features. Each lane runs along the sorted rows of one feature.

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t

from core.enums cimport GINI, SQUARES, Criterion
from core.vector cimport (
    VEC, any_bit, bits_of, ceil_div, from_bits, lanes_of, splat, usplat, uvec, vec, vmax, vmin,
    where_less,
)
from trees.growing.criteria cimport Row, Sample, Sides, find_gain, move_left, start_right
from trees.growing.lanes cimport (
    GROUP, greatest, inlined, lane_of, unzip, where_below, where_equal, widen,
)
from trees.growing.lists cimport MISSING


cdef enum:
    BLOCK = 16  # rows whose gains share one upper bound
    FEWEST_BOUNDED = 192  # in a smaller node, the bounds rule out too few blocks


cdef struct Order:
    # The sorted rows are either lists, or keys: a rank above the bits of a place in `rows`.
    const Row* rows
    const uint64_t* lists[8]
    const uint32_t* keys  # (position, GROUP), or NULL
    const uint32_t* offsets  # the keys' places, in bytes
    uint32_t place_mask


cdef struct Split:
    double gain
    Py_ssize_t turn  # how many features were drawn before its own
    Py_ssize_t place  # the number of sorted rows below the threshold
    bint missing_left


cdef struct Best:
    vec gain, place


cdef struct Block:
    vec taken, left  # at its start
    vec least, most  # of `left` within it


cdef inline vec as_number(uvec rank) noexcept nogil:
    return from_bits(rank | 0x4330000000000000ULL)  # 2^52 plus the rank


cdef inline inlined read_rank(
    vec* rank, const Order* order, bint keyed, Py_ssize_t i
) noexcept nogil:
    """Numbers that are equal where the values are."""
    cdef const void* entries[8]
    cdef vec following
    cdef int lane
    if keyed:
        rank[0] = as_number(widen(order.keys + i * GROUP) | usplat(order.place_mask))
        return
    for lane in range(VEC):
        entries[lane] = order.lists[lane] + i
    unzip(entries, rank, &following)
    rank[0] = as_number(bits_of(rank[0]) >> 32)


cdef inline inlined move_row(
    Sides* sides, const Sample* sample, Criterion criterion, const Order* order, bint keyed,
    Py_ssize_t i, vec mean, uvec moving,
) noexcept nogil:
    """Move the row at position i to the left, in the lanes where `moving` is set."""
    cdef const Row* rows[8]
    cdef const void* addresses[8]
    cdef vec weight, target
    cdef int lane
    for lane in range(VEC):
        if keyed:
            rows[lane] = <Row*> (<char*> order.rows + order.offsets[i * GROUP + lane])
        else:
            rows[lane] = order.rows + <uint32_t> order.lists[lane][i]
        addresses[lane] = rows[lane]
    unzip(addresses, &weight, &target)
    weight = from_bits(bits_of(weight) & moving)
    move_left(sides, sample, criterion, rows, weight, target - mean, False)


cdef inline vec if_allowed(vec gain, const Sample* sample, vec n_left, vec taken) noexcept nogil:
    """NaN where a side has too few rows or too little weight."""
    cdef uvec few = where_below(vmin(n_left, <double> sample.n - n_left), splat(sample.min_leaf))
    cdef uvec light = where_below(vmin(taken, sample.weight - taken), splat(sample.min_weight))
    return from_bits(bits_of(gain) | few | light)


cdef inline inlined scan(
    Best* best, Sides sides, const Sample* sample, Criterion criterion, const Order* order,
    bint keyed, Py_ssize_t start, Py_ssize_t stop, bint checked, vec n_moved,
) noexcept nogil:
    """Try the splits before the positions from `start` to `stop`. Of equal ones, the first stays.

    `sides` has the earlier rows on its left, and `n_moved` missing ones. Unless `checked`, none are
    moved and any weight is enough for a leaf.
    """
    cdef Py_ssize_t i, first = max(start, 1 if checked else sample.min_leaf)
    cdef vec rank, last_rank, gain, position = splat(first), mean = splat(sample.values[0])
    cdef uvec every = usplat(~0ULL)
    stop = min(stop, sample.n - sample.min_leaf + 1)
    if first >= stop:
        return
    for i in range(start, first):
        move_row(&sides, sample, criterion, order, keyed, i, mean, every)
    read_rank(&last_rank, order, keyed, first - 1)
    for i in range(first, stop):
        read_rank(&rank, order, keyed, i)
        find_gain(&gain, &sides, sample, criterion)
        gain = from_bits(bits_of(gain) | where_equal(last_rank, rank))  # NaN between equal values
        if checked:
            gain = if_allowed(gain, sample, position + n_moved, sides.taken)
        best.place = vmax(where_less(best.gain, gain, position, splat(0)), best.place)
        best.gain, last_rank, position = vmax(gain, best.gain), rank, position + 1
        move_row(&sides, sample, criterion, order, keyed, i, mean, every)


cdef inline inlined sum_blocks(
    Block* blocks, const Sample* sample, const Order* order, bint keyed
) noexcept nogil:
    """The sums that a scan for SQUARES passes through, without its gains."""
    cdef Py_ssize_t b, i, n_blocks = ceil_div(sample.n, BLOCK)
    cdef vec least, most, mean = splat(sample.values[0])
    cdef Sides sides
    start_right(&sides, sample, SQUARES, NULL)
    for b in range(n_blocks):
        blocks[b].taken, blocks[b].left = sides.taken, sides.left
        least = most = sides.left
        for i in range(b * BLOCK, min((b + 1) * BLOCK, sample.n)):
            move_row(&sides, sample, SQUARES, order, keyed, i, mean, usplat(~0ULL))
            least, most = vmin(least, sides.left), vmax(most, sides.left)
        blocks[b].least, blocks[b].most = least, most
    blocks[n_blocks].taken = sides.taken


cdef inline inlined scan_blocks(
    Best* best, Sides moved, const Sample* sample, const Order* order, bint keyed,
    const Block* blocks, double to_beat, bint checked, vec n_moved,
) noexcept nogil:
    """As `scan` for SQUARES, but only in the blocks where a gain can reach the best one."""
    cdef Py_ssize_t b, n_blocks = ceil_div(sample.n, BLOCK)
    cdef vec gain, before, after, farthest, product, taken, reached = splat(to_beat)
    cdef Sides sides = moved
    cdef uvec in_reach
    for b in range(1, n_blocks):
        sides.taken, sides.left = moved.taken + blocks[b].taken, moved.left + blocks[b].left
        find_gain(&gain, &sides, sample, SQUARES)
        if any_bit(where_below(reached, gain)):
            read_rank(&before, order, keyed, b * BLOCK - 1)
            read_rank(&after, order, keyed, b * BLOCK)
            gain = from_bits(bits_of(gain) | where_equal(before, after))
            gain = if_allowed(gain, sample, n_moved + <double> (b * BLOCK), sides.taken)
            reached = splat(greatest(vmax(gain, reached)))
    reached = vmax(reached * (1 - 1e-9), splat(0))  # a margin for rounding

    for b in range(n_blocks):
        # The product of the two sides' weights is concave, so it is least at an end of the block.
        sides.taken, taken = moved.taken + blocks[b].taken, moved.taken + blocks[b + 1].taken
        product = vmin(sides.taken * (sample.weight - sides.taken), taken * (sample.weight - taken))
        farthest = vmax(moved.left + blocks[b].most, -(moved.left + blocks[b].least))
        in_reach = ~where_below(farthest * farthest, reached * product)
        if not any_bit(in_reach):
            continue
        read_rank(&before, order, keyed, max(b * BLOCK - 1, 0))
        read_rank(&after, order, keyed, min((b + 1) * BLOCK, sample.n) - 1)
        if any_bit(in_reach & ~where_equal(before, after)):
            sides.left = moved.left + blocks[b].left
            scan(
                best, sides, sample, SQUARES, order, keyed, b * BLOCK, (b + 1) * BLOCK, checked,
                n_moved,
            )


cdef inline int keep_best(Split* split, Best best, vec turns, bint missing_left) noexcept nogil:
    """The lane that improves on `split`, or -1. Of equal splits, the feature drawn first wins."""
    cdef double[8] numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef double top = greatest(best.gain)
    if top < split.gain:
        return -1
    cdef vec codes = turns * 8 + lanes_of(numbers)
    cdef Py_ssize_t code = <Py_ssize_t> -greatest(
        where_less(best.gain, splat(top), splat(-INFINITY), -codes)
    )
    if not ((top > split.gain) | (code >> 3 < split.turn)):
        return -1
    split[0] = Split(top, code >> 3, <Py_ssize_t> lane_of(best.place, code & 7), missing_left)
    return code & 7


cdef inline inlined try_order(
    int* winner, Split* split, Sample sample, Criterion criterion, Order order, bint keyed,
    vec turns, vec* sums, Block* blocks,
) noexcept nogil:
    """Try the missing rows, which sort last, on the right and then on the left."""
    cdef bint missing_left, bounded = criterion == SQUARES and sample.n >= FEWEST_BOUNDED
    cdef bint checked = sample.min_weight > 0
    cdef vec rank, n_moved = splat(0), mean = splat(sample.values[0])
    cdef Py_ssize_t i
    cdef uvec moving
    cdef Sides sides
    cdef Best best
    cdef int lane
    if bounded:
        sum_blocks(blocks, &sample, &order, keyed)
    for missing_left in range(1 + sample.any_missing):
        if missing_left:
            read_rank(&rank, &order, keyed, sample.n - 1)
            moving, checked = where_equal(rank, as_number(usplat(MISSING))), True
            if not any_bit(moving):
                return
        start_right(&sides, &sample, criterion, sums)
        for i in range(sample.n - 1 if missing_left else 0, 0, -1):
            move_row(&sides, &sample, criterion, &order, keyed, i, mean, moving)
            n_moved += from_bits(bits_of(splat(1)) & moving)
            read_rank(&rank, &order, keyed, i - 1)
            moving = where_equal(rank, as_number(usplat(MISSING)))
            if not any_bit(moving):
                break
        best = Best(splat(-INFINITY), splat(0))
        if bounded:
            scan_blocks(&best, sides, &sample, &order, keyed, blocks, split.gain, checked, n_moved)
        elif checked or criterion != SQUARES:
            scan(&best, sides, &sample, criterion, &order, keyed, 0, sample.n, checked, n_moved)
        else:
            scan(&best, sides, &sample, SQUARES, &order, keyed, 0, sample.n, False, n_moved)
        lane = keep_best(split, best, turns, missing_left)
        winner[0] = lane if lane >= 0 else winner[0]


cdef inline inlined try_by_criterion(
    int* winner, Split* split, const Sample* sample, const Order* order, bint keyed, vec turns,
    vec* sums, Block* blocks,
) noexcept nogil:
    """Set `winner` to the lane that improves on `split`, or to -1."""
    winner[0] = -1
    if sample.criterion == SQUARES:
        try_order(winner, split, sample[0], SQUARES, order[0], keyed, turns, sums, blocks)
    elif sample.criterion == GINI:
        try_order(winner, split, sample[0], GINI, order[0], keyed, turns, sums, blocks)
    else:
        try_order(winner, split, sample[0], sample.criterion, order[0], keyed, turns, sums, blocks)
