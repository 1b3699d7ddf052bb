# A few order statistics of an array, without sorting it.

from libc.math cimport INFINITY, isnan

from core.vector cimport VEC, splat, total, vec, vmax, vmin, where_less


cdef enum:
    CANDIDATES = 16  # for a pivot; a multiple of VEC
    HANDFUL = 32  # values that are ranked outright; a multiple of VEC


cdef inline (double, double) by_counting(
    const double* padded, Py_ssize_t width, Py_ssize_t n, Py_ssize_t rank
) noexcept nogil:
    """The values at `rank` and, if there is one, the next, among n that infinity pads to `width`.

    Comparing every pair leaves no branch to mispredict.
    """
    cdef vec[HANDFUL >> 1] below
    cdef vec own, low = splat(-INFINITY), high = low
    cdef Py_ssize_t i, j
    for i in range(width // VEC):
        below[i] = splat(0)
    for j in range(n):
        for i in range(width // VEC):
            own = (<const vec*> padded)[i]
            below[i] += where_less(splat(padded[j]), own, splat(1), splat(0))
    for i in range(width // VEC):
        own = (<const vec*> padded)[i]
        low = where_less(below[i], splat(rank + 1), vmax(own, low), low)
        high = where_less(below[i], splat(rank + 2), vmax(own, high), high)
    return greatest_lane(low), greatest_lane(high)


cdef inline double greatest_lane(vec x) noexcept nogil:
    cdef double greatest = -INFINITY
    cdef Py_ssize_t i
    for i in range(VEC):
        greatest = max(greatest, (<double*> &x)[i])
    return greatest


cdef inline Py_ssize_t count_below(
    const double* x, Py_ssize_t n, double limit, double sign
) noexcept nogil:
    """How many are below `limit`, or above it if `sign` is -1."""
    cdef vec counts = splat(0), bound = splat(sign * limit)
    cdef Py_ssize_t i, count = 0
    for i in range(n // VEC):
        counts += where_less((<const vec*> x)[i] * sign, bound, splat(1), splat(0))
    for i in range(n - n % VEC, n):
        count += x[i] * sign < sign * limit
    return count + <Py_ssize_t> total(counts)


cdef inline (double, double) neighbours(
    const double* x, Py_ssize_t n, Py_ssize_t rank, double* kept
) noexcept nogil:
    """The values at `rank` and `rank + 1` in sorted order, by quickselect. None may be NaN.

    Each round copies to `kept`, which has room for n and may be `x`, the side of a pivot that holds
    the rank. The pivot lies just past the rank, so that little is kept when that is in a tail.
    """
    cdef double[HANDFUL] some
    cdef double pivot, value, low, high, following = INFINITY
    cdef Py_ssize_t i, below, above, place, count
    while n > HANDFUL:
        for i in range(CANDIDATES):
            some[i] = x[i * (n // CANDIDATES)]
        place = rank * CANDIDATES // n
        place += 1 if 2 * rank < n else -1
        pivot = by_counting(some, CANDIDATES, CANDIDATES, place)[0]
        below, count = count_below(x, n, pivot, 1), 0
        if rank < below:
            for i in range(n):
                value = x[i]
                kept[count] = value
                count += value < pivot
            following = pivot
        else:
            above = count_below(x, n, pivot, -1)
            if rank + 1 < n - above:
                return pivot, pivot
            for i in range(n):
                value = x[i]
                kept[count] = value
                count += value > pivot
            if rank < n - above:
                return pivot, extremes(kept, count)[0] if count else following
            rank -= n - above
        x, n = kept, count
    for i in range(HANDFUL):
        some[i] = x[i] if i < n else INFINITY
    low, high = by_counting(some, HANDFUL, n, rank)
    return low, high if rank + 1 < n else following


cdef inline (double, double) extremes(const double* x, Py_ssize_t n) noexcept nogil:
    """The least and the greatest, passing over NaN."""
    cdef vec low = splat(INFINITY), high = splat(-INFINITY)
    cdef double least, greatest
    cdef Py_ssize_t i
    for i in range(n // VEC):
        low, high = vmin((<const vec*> x)[i], low), vmax((<const vec*> x)[i], high)
    least, greatest = -greatest_lane(-low), greatest_lane(high)
    for i in range(n - n % VEC, n):
        least, greatest = x[i] if x[i] < least else least, x[i] if x[i] > greatest else greatest
    return least, greatest


cdef inline bint has_nan(const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    if count_below(x, n, INFINITY, 1) < n:
        for i in range(n):
            if isnan(x[i]):
                return True
    return False


cdef inline Py_ssize_t copy_numbers(
    const char* first, Py_ssize_t stride, Py_ssize_t n, double* out
) noexcept nogil:
    """Copy the values that are not NaN, which would sort last, and return how many there are."""
    cdef Py_ssize_t i, count = 0
    cdef double value
    for i in range(n):
        value = (<const double*> (first + i * stride))[0]
        out[count] = value
        count += value == value
    return count
