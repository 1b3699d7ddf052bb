# The operations that need a whole column at once. Every column has 16 doubles to spare at its end.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t
from libc.string cimport memset

from core.vector cimport VEC, ceil_div, splat, total, vec, vmin
from graph.lanes cimport (
    any_lane, blend, is_equal, is_less, is_less_equal, is_not_equal, lane_at, lane_numbers,
    lanes_before, last_lane, mask, no_lane, only, store_chosen,
)


cdef inline mask within(Py_ssize_t vector, Py_ssize_t n) noexcept nogil:
    """Which lanes of this vector are among the first n items."""
    return is_less(lane_numbers(), splat(n - vector * VEC))


cdef inline double least_lane(vec x) noexcept nogil:
    cdef double least = lane_at(x, 0)
    cdef int lane
    for lane in range(1, VEC):
        least = min(least, lane_at(x, lane))
    return least


cdef inline void compress(const vec* x, const vec* kept, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i, whole = n // VEC
    for i in range(whole):
        out += store_chosen(out, is_not_equal(kept[i], splat(0)), x[i])
    store_chosen(out, is_not_equal(kept[whole], splat(0)) & within(whole, n), x[whole])


cdef inline bint repeat(
    const double* x, const double* counts, Py_ssize_t n, double* out, Py_ssize_t room
) noexcept nogil:
    """Counts are mostly small, so eight copies are written whatever the count."""
    cdef Py_ssize_t i, k, count, done = 0
    for i in range(n):
        count = <Py_ssize_t> counts[i]
        if <size_t> count > <size_t> (room - done):
            return False
        for k in range(8 // VEC):
            (<vec*> (out + done))[k] = splat(x[i])
        if count > 8:
            for k in range(ceil_div(count, VEC)):
                (<vec*> (out + done))[k] = splat(x[i])
        done += count
    return True


cdef inline bint spread(
    const double* x, Py_ssize_t size, Py_ssize_t width, bint by_row, Py_ssize_t start,
    Py_ssize_t n, double* out,
) noexcept nogil:
    """n items from `start` of a table that is filled with x[row], or else with x[column]."""
    if not n or width < 1:
        return not n
    cdef Py_ssize_t i, count, row = start // width, column = start % width
    while n:
        count = min(n, width - column)
        if (row + 1 if by_row else width) > size:
            return False
        for i in range(ceil_div(count, VEC)):
            (<vec*> out)[i] = splat(x[row]) if by_row else (<const vec*> (x + column))[i]
        out, n, row, column = out + count, n - count, row + 1, 0
    return True


cdef inline bint collect(
    const double* x, Py_ssize_t size, Py_ssize_t width, bint by_row, Py_ssize_t start,
    Py_ssize_t n, double* sums,
) noexcept nogil:
    """The reverse of `spread`. It adds each of the n items to the sum of its row or its column."""
    if not n or width < 1:
        return not n
    cdef Py_ssize_t i, whole, count, row = start // width, column = start % width
    cdef vec rest
    while n:
        count = min(n, width - column)
        if (row + 1 if by_row else width) > size:
            return False
        whole = count // VEC
        rest = only(within(whole, count), (<const vec*> x)[whole])
        if by_row:
            for i in range(whole):
                rest += (<const vec*> x)[i]
            sums[row] += total(rest)
        else:
            for i in range(whole):
                (<vec*> (sums + column))[i] += (<const vec*> x)[i]
            (<vec*> (sums + column))[whole] += rest
        x, n, row, column = x + count, n - count, row + 1, 0
    return True


cdef inline void sums_before(const vec* x, Py_ssize_t n, double* out) noexcept nogil:
    """n + 1 sums, of which the first is 0."""
    cdef vec so_far = splat(0), before
    cdef Py_ssize_t i
    for i in range(n // VEC + 1):
        before = lanes_before(x[i])
        (<vec*> out)[i] = so_far + before
        so_far += last_lane(before + x[i])


cdef inline void bincount(
    const double* codes, const double* weights, Py_ssize_t n, double* out, Py_ssize_t n_bins
) noexcept nogil:
    cdef Py_ssize_t i
    memset(out, 0, n_bins * sizeof(double))
    for i in range(n):
        if 0 <= codes[i] < n_bins:
            out[<Py_ssize_t> codes[i]] += weights[i]


cdef inline Py_ssize_t search(
    const double* table, Py_ssize_t n, double value, bint right
) noexcept nogil:
    """As `np.searchsorted`, for which NaN is the greatest value."""
    cdef Py_ssize_t half, low = 0
    cdef bint before
    if value != value:
        if right:
            return n
        value, right = INFINITY, True
    n += 1
    while n > 1:
        half = n >> 1
        before = table[low + half - 1] <= value if right else table[low + half - 1] < value
        low += half * before
        n -= half
    return low


cdef inline double weighted_select(
    const vec* keys, const vec* weights, Py_ssize_t n, double rank, double* work
) noexcept nogil:
    """The least key with over `rank` of weight at or below it, by quickselect. Else NaN.

    `work` has room for 2 (n + 16).
    """
    cdef double* x = work
    cdef double* w = work + ceil_div(n + 8, 8) * 8
    cdef Py_ssize_t i, kept = 0
    cdef uint64_t state = 1
    cdef mask keep
    cdef vec pivot, below, up_to, key
    cdef double three[3]
    cdef double weight_up_to
    cdef bint lower
    for i in range(ceil_div(n, VEC)):
        keep = is_less(splat(0), weights[i]) & is_equal(keys[i], keys[i]) & within(i, n)
        store_chosen(w + kept, keep, weights[i])
        kept += store_chosen(x + kept, keep, keys[i])
    while kept:
        (<vec*> (x + kept))[0] = splat(NAN)  # which fails every comparison
        for i in range(3):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            three[i] = x[(state >> 32) * min(kept, <Py_ssize_t> 0xffffffff) >> 32]
        pivot = splat(max(min(three[0], three[1]), min(max(three[0], three[1]), three[2])))
        n, kept, below, up_to = ceil_div(kept, VEC), 0, splat(0), splat(0)
        for i in range(n):
            below += only(is_less((<vec*> x)[i], pivot), (<vec*> w)[i])
            up_to += only(is_less_equal((<vec*> x)[i], pivot), (<vec*> w)[i])
        lower, weight_up_to = rank < total(below), total(up_to)
        if not lower:
            if rank < weight_up_to:
                return lane_at(pivot, 0)
            rank -= weight_up_to
        for i in range(n):
            key = (<vec*> x)[i]
            keep = is_less(key, pivot) if lower else is_less(pivot, key)
            store_chosen(w + kept, keep, (<vec*> w)[i])
            kept += store_chosen(x + kept, keep, key)
    return NAN


cdef inline double successor(
    const vec* keys, const vec* weights, Py_ssize_t n, double rank, double low
) noexcept nogil:
    """As `weighted_select` for whole weights, given its result `low` for the rank before."""
    cdef vec up_to = splat(0), least = splat(INFINITY)
    cdef mask present, above, any_above = no_lane()
    cdef Py_ssize_t i
    for i in range(ceil_div(n, VEC)):
        present = is_less(splat(0), weights[i]) & within(i, n)
        above = present & is_less(splat(low), keys[i])
        up_to += only(present & is_less_equal(keys[i], splat(low)), weights[i])
        least = vmin(blend(above, keys[i], splat(INFINITY)), least)
        any_above |= above
    if rank < total(up_to):
        return low
    return least_lane(least) if any_lane(any_above) else NAN


cdef inline double inversions(
    const double* codes, const double* weights, Py_ssize_t n, double* work
) noexcept nogil:
    """The sum of w[i] w[j] over i < j with codes[i] > codes[j], for whole codes below n.

    A tree with eight branches to a node holds the weight seen so far. A node has, for each branch,
    the weight in the branches above it, so a look-up is one load at each level. `work` has room
    for 2 (n + 64).
    """
    cdef double* levels[12]
    cdef Py_ssize_t i, k, level, code, depth = 0, width = n
    cdef double greater, found = 0
    cdef vec* node
    while True:
        width = ceil_div(width, 8)
        levels[depth], depth = work, depth + 1
        memset(work, 0, 8 * width * sizeof(double))
        work += 8 * width
        if width <= 1:
            break
    for i in range(n):
        code, greater = <Py_ssize_t> min(max(codes[i], 0), n - 1.0), 0
        for level in range(depth):
            greater += levels[level][code]
            node = <vec*> (levels[level] + (code & ~7))
            for k in range(8 // VEC):
                node[k] += only(within(k, code & 7), splat(weights[i]))
            code >>= 3
        found += weights[i] * greater
    return found
