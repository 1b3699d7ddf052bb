"""R-hat and effective sample sizes (Vehtari et al. 2021), with the mean, sd and quantiles.

Each chain is split in two. A series has a row for each half chain, which is followed by zeros.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, fabs, fmax, frexp, ldexp, log10, sqrt
from libc.string cimport memset

from core.vector cimport VEC, splat, total, vec
from mcmc.ranking cimport Run, length_of, place_of, sort_runs


cdef enum:
    LAGS = 8  # autocovariances from one pass over a series
    MOST_LAGS = 256  # beyond these, a Fourier transform is quicker
    ZEROS = 16  # LAGS and the widest vector


cdef enum:  # the series
    SCORES, BELOW_LOW, BELOW_HIGH, VALUES


PADDING = ZEROS


cdef struct Result:
    # As bootmix.mcmc._chain_statistics.RESULT.
    double mean, sd, rhat
    double quantiles[4]
    double ess[4]  # -1 where it needs more than MOST_LAGS
    double between[4]  # the variance of the half chains' means


cdef struct Split:
    Py_ssize_t halves, n, stride


cdef struct Wanted:
    bint moments, bulk, tail, rhat


cdef inline double row_sum(const double* row, Py_ssize_t n) noexcept nogil:
    cdef vec sums = splat(0)
    cdef Py_ssize_t i
    for i in range((n + VEC - 1) // VEC):
        sums += (<const vec*> row)[i]
    return total(sums)


cdef double centre(Split split, double* series, double* grand_mean) noexcept nogil:
    """Take its mean from each half chain, and return the variance of those means."""
    cdef Py_ssize_t c, i
    cdef double first, mean, gap, squares = 0, running = 0
    cdef double* row
    for c in range(split.halves):
        row = series + c * split.stride
        memset(row + split.n, 0, ZEROS * sizeof(double))
        first = row[0]  # which leaves a constant row exactly zero
        for i in range(split.n):
            row[i] -= first
        mean = row_sum(row, split.n) / split.n
        for i in range(split.n):
            row[i] -= mean
        gap = first + mean - running
        running += gap / (c + 1)
        squares += gap * gap * c / (c + 1)
    if grand_mean:
        grand_mean[0] = running
    return squares / (split.halves - 1)


cdef double variance_within(Split split, const double* series) noexcept nogil:
    """Of a centred series, with the divisor n."""
    cdef vec sums = splat(0)
    cdef const vec* row
    cdef Py_ssize_t c, i
    for c in range(split.halves):
        row = <const vec*> (series + c * split.stride)
        for i in range((split.n + VEC - 1) // VEC):
            sums += row[i] * row[i]
    return total(sums) / (split.halves * split.n)


cdef void autocovariances(
    Split split, const double* series, Py_ssize_t lag, double* out
) noexcept nogil:
    """LAGS of them from `lag` on, averaged over the half chains."""
    cdef vec sums[LAGS]
    cdef vec here
    cdef const double* row
    cdef Py_ssize_t c, i, k
    for k in range(LAGS):
        sums[k] = splat(0)
    for c in range(split.halves):
        row = series + c * split.stride
        for i in range((split.n - lag + VEC - 1) // VEC):
            here = (<const vec*> row)[i]
            for k in range(LAGS):
                sums[k] += here * (<const vec*> (row + lag + k))[i]
    for k in range(LAGS):
        out[k] = total(sums[k]) / (split.halves * split.n)


cdef double geyer(
    Split split, const double* covariances, Py_ssize_t known, double between
) noexcept nogil:
    """Add the autocorrelations in pairs while those are positive, never rising.

    Returns the effective sample size, or -1 if the `known` lags are too few.
    """
    cdef double size = split.halves * split.n, variance = covariances[0] + between
    cdef double within = covariances[0] * split.n / (split.n - 1)
    cdef double even, pair, least = INFINITY, time = -1
    cdef Py_ssize_t k, last = max(1, (split.n - 1) // 2) - 1
    if variance == 0:
        return size
    for k in range(known // 2):
        even = 1 - (within - covariances[2 * k]) / variance if k else 1
        pair = even + (1 - (within - covariances[2 * k + 1]) / variance)
        if pair <= 0 or k == last:
            time += even if pair >= 0 else max(even, 0)
            return size / max(time, 1 / log10(size))
        least = min(least, pair)
        time += 2 * least
    return -1


cdef double effective_size(Split split, const double* series, double between) noexcept nogil:
    cdef double covariances[MOST_LAGS]
    cdef double size = -1
    cdef Py_ssize_t known = 0
    while size < 0 and known < MOST_LAGS:
        autocovariances(split, series, known, covariances + known)
        known += LAGS
        size = geyer(split, covariances, known, between)
    return size


cdef inline double split_rhat(Split split, const double* series, double between) noexcept nogil:
    return sqrt((between / variance_within(split, series) + 1) * (split.n - 1) / split.n)


cdef Py_ssize_t find_runs(
    Split split, const double* values, bint odd, Run* runs
) noexcept nogil:
    """The middle draw of an odd chain is in neither half, so its run has the length 0."""
    cdef Py_ssize_t c, i, length, count = 0
    cdef const double* row
    cdef bint goes_on
    for c in range(split.halves):
        row, length = values + c * split.stride, 0
        for i in range(split.n):
            goes_on = (row[i] == row[i - (i > 0)]) & (i & 0x7fff != 0)
            count, length = count + (not goes_on), length * goes_on + 1
            runs[count - 1] = Run(row[i], (c * split.stride + i + 1 - length) << 16 | length)
        if odd and c % 2 == 0:
            runs[count] = Run(row[split.n], 0)
            count += 1
    return count


cdef double order_statistic(
    const Run* runs, Py_ssize_t count, Py_ssize_t size, Py_ssize_t rank, Py_ssize_t least
) noexcept nogil:
    """Of `size` draws, where a run counts as at `least` so many. It starts from the nearer end."""
    cdef Py_ssize_t step = 1
    if 2 * rank > size:
        runs, step, rank = runs + count - 1, -1, size - 1 - rank
    while True:
        rank -= max(length_of(runs[0]), least)
        if rank < 0:
            return runs.value
        runs += step


cdef double quantile(
    const Run* runs, Py_ssize_t count, Py_ssize_t size, double level
) noexcept nogil:
    cdef volatile double position = (size - 1) * level  # rounded, as NumPy's is
    cdef Py_ssize_t rank = <Py_ssize_t> position
    cdef double share = position - rank, low = order_statistic(runs, count, size, rank, 1)
    cdef double high = order_statistic(runs, count, size, min(rank + 1, size - 1), 1)
    if high - low == INFINITY:
        return low * (1 - share) + high * share
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


cdef void write_scores(
    const Run* runs, Py_ssize_t count, const double* scores, Py_ssize_t size, double* series
) noexcept nogil:
    """Give each draw the normal score of its rank, which ties share."""
    cdef Py_ssize_t i, r, tied, twice, stop, first = 0, below = 0
    cdef double score
    while first < count:
        tied, stop = length_of(runs[first]), first + 1
        while stop < count and runs[stop].value == runs[first].value:
            tied += length_of(runs[stop])
            stop += 1
        if tied:
            twice = 2 * below + tied - 1  # the first rank plus the last, from 0
            score = scores[twice] if twice < size else -scores[2 * size - 2 - twice]
            if tied == 1 and stop == first + 1:
                series[place_of(runs[first])] = score
            else:
                for r in range(first, stop):
                    for i in range(length_of(runs[r])):
                        series[place_of(runs[r]) + i] = score
        first, below = stop, below + tied


cdef void fold(const Run* runs, Py_ssize_t count, Py_ssize_t size, Run* folded) noexcept nogil:
    """The runs in order of their distance from the median, merged from both ends inwards."""
    cdef double median = 0.5 * order_statistic(runs, count, size, size // 2 - 1, 0)
    median += 0.5 * order_statistic(runs, count, size, size // 2, 0)
    cdef Py_ssize_t i, taken, left = 0, right = count - 1
    cdef bint from_left
    for i in range(count - 1, -1, -1):
        from_left = fabs(runs[left].value - median) > fabs(runs[right].value - median)
        taken = right + from_left * (left - right)
        folded[i] = Run(fabs(runs[taken].value - median), runs[taken].span)
        left, right = left + from_left, right - 1 + from_left


cdef void describe_values(
    Split split, double* values, bint odd, double largest, Result* result
) noexcept nogil:
    """The mean and sd, from values scaled by a power of 2 and less the first of them."""
    cdef int exponent
    frexp(largest, &exponent)
    cdef double unit = ldexp(1, min(max(exponent, -1000), 1000)), inverse = 1 / unit
    cdef double origin = values[0] * inverse, size = split.halves * split.n
    cdef double mean, gap, squares, middle = 0, middle_squares = 0
    cdef Py_ssize_t c, i
    cdef double* row
    for c in range(split.halves):
        row = values + c * split.stride
        for i in range(split.n):
            row[i] = row[i] * inverse - origin
        if odd and c % 2 == 0:
            gap = row[split.n] * inverse - origin
            middle, middle_squares = middle + gap, middle_squares + gap * gap
    result.between[VALUES] = centre(split, values, &mean)
    squares = variance_within(split, values) * size
    squares += result.between[VALUES] * (split.halves - 1) * split.n
    if odd:
        squares += middle_squares - 2 * mean * middle + split.halves // 2 * mean * mean
        size += split.halves // 2
        gap = (middle - split.halves // 2 * mean) / size
        mean, squares = mean + gap, squares - size * gap * gap
    result.mean, result.sd = (origin + mean) * unit, sqrt(squares / (size - 1)) * unit
    result.ess[VALUES] = effective_size(split, values, result.between[VALUES])


cdef void diagnose_one(
    const char* draws, Py_ssize_t chain_bytes, Py_ssize_t draw_bytes, Split split, bint odd,
    Wanted wanted, const double* levels, const double* scores, double* series, Run* runs,
    Result* result,
) noexcept nogil:
    cdef Py_ssize_t c, i, k, count, area = split.halves * split.stride
    cdef Py_ssize_t size = split.halves * split.n
    cdef double* values = series + VALUES * area
    cdef double* below
    cdef const char* source
    cdef double value, largest = 0
    cdef bint finite = True
    for c in range(split.halves):
        source = draws + c // 2 * chain_bytes + c % 2 * (split.n + odd) * draw_bytes
        for i in range(split.n + (odd and c % 2 == 0)):
            value = (<const double*> (source + i * draw_bytes))[0] + 0.0  # minus zero becomes zero
            values[c * split.stride + i] = value
            largest = max(largest, fabs(value))
            finite &= fabs(value) < INFINITY
    for i in range(<Py_ssize_t> (sizeof(Result) // sizeof(double))):
        (<double*> result)[i] = NAN
    if not finite:
        return

    # Until they are written, the first two series are room for the sort and the folded runs.
    if wanted.bulk or wanted.tail or wanted.rhat:
        count = find_runs(split, values, odd, runs)
        sort_runs(runs, <Run*> series, count)
    if wanted.rhat:
        below = series + BELOW_HIGH * area
        fold(runs, count, size, <Run*> series)
        write_scores(<Run*> series, count, scores, size, below)
        result.rhat = split_rhat(split, below, centre(split, below, NULL))
    if wanted.bulk or wanted.rhat:
        write_scores(runs, count, scores, size, series)
        result.between[SCORES] = centre(split, series, NULL)
    if wanted.rhat:
        result.rhat = fmax(result.rhat, split_rhat(split, series, result.between[SCORES]))
    if wanted.bulk:
        result.ess[SCORES] = effective_size(split, series, result.between[SCORES])
    if wanted.tail:
        for k in range(4):
            result.quantiles[k] = quantile(runs, count, size + odd * split.halves // 2, levels[k])
        for k in range(<Py_ssize_t> BELOW_LOW, <Py_ssize_t> VALUES):
            below, value = series + k * area, result.quantiles[k - BELOW_LOW]
            for i in range(area):
                below[i] = 1.0 if values[i] <= value else 0.0
            result.between[k] = centre(split, below, NULL)
            result.ess[k] = effective_size(split, below, result.between[k])
    if wanted.moments:
        describe_values(split, values, odd, largest, result)


def diagnose(
    const double[:, :, :] draws, Wanted wanted, const double[::1] levels, const double[::1] scores,
    double[:, :, :, ::1] series, double[:, :, ::1] runs, Result[::1] results, int n_threads,
):
    """Fill one of the `results` for each quantity of the (chain, draw, quantity) `draws`.

    `levels` are those of four quantiles, of which the first two are the tails'. `scores` are the
    normal scores of the ranks 1, 1.5, 2, ... up to the middle one. A quantity's `series` are left
    centred, and its `runs` are scratch.
    """
    cdef Split split = Split(series.shape[2], draws.shape[1] // 2, series.shape[3])
    cdef Py_ssize_t q
    for q in prange(draws.shape[2], nogil=True, num_threads=n_threads, schedule="dynamic"):
        diagnose_one(
            <const char*> &draws[0, 0, q], draws.strides[0], draws.strides[1], split,
            draws.shape[1] % 2, wanted, &levels[0], &scores[0], &series[q, 0, 0, 0],
            <Run*> &runs[q, 0, 0], &results[q],
        )


def ess_from_autocovariances(const double[::1] covariances, Py_ssize_t halves, double between):
    """The effective sample size, from the mean autocovariances of half chains at every lag."""
    cdef Py_ssize_t n = covariances.shape[0]
    return geyer(Split(halves, n, n), &covariances[0], n, between)
