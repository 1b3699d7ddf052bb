# A few order statistics of an array, without sorting it.

from libc.math cimport INFINITY, NAN, isnan

from core.vector cimport VEC, splat, total, vec, vmax, vmin, where_less


cdef enum:
    FEW = 256  # values that stand for all of them, where any typical ones will do
    CANDIDATES = 15  # for a pivot


cdef inline double value_of_rank(const double* x, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """For a handful of values. Comparing every pair leaves no branch to mispredict."""
    cdef Py_ssize_t i, j, below
    cdef double found = -INFINITY
    for i in range(n):
        below = 0
        for j in range(n):
            below += x[j] < x[i]
        found = max(found, x[i] if below <= rank else -INFINITY)
    return found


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
    cdef double[CANDIDATES] some
    cdef double pivot, value, following = INFINITY
    cdef Py_ssize_t i, below, above, place, count
    while n > CANDIDATES:
        for i in range(CANDIDATES):
            some[i] = x[i * (n // CANDIDATES)]
        place = rank * CANDIDATES // n
        pivot = value_of_rank(some, CANDIDATES, place + 1 if 2 * rank < n else place - 1)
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
    return value_of_rank(x, n, rank), value_of_rank(x, n, rank + 1) if rank + 1 < n else following


cdef inline (double, double) extremes(const double* x, Py_ssize_t n) noexcept nogil:
    """The least and the greatest, passing over NaN."""
    cdef vec low = splat(INFINITY), high = splat(-INFINITY)
    cdef double least = INFINITY, greatest = -INFINITY
    cdef Py_ssize_t i
    for i in range(n // VEC):
        low, high = vmin((<const vec*> x)[i], low), vmax((<const vec*> x)[i], high)
    for i in range(VEC):
        least, greatest = min(least, (<double*> &low)[i]), max(greatest, (<double*> &high)[i])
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


cdef inline double sorted_at(
    const char* first, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t rank
) noexcept nogil:
    """What sorting up to FEW values would put at `rank`. NaN sorts last."""
    cdef double[FEW] numbers
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        numbers[count] = (<const double*> (first + i * stride))[0]
        count += not isnan(numbers[count])
    return neighbours(numbers, count, rank, numbers)[0] if rank < count else NAN
