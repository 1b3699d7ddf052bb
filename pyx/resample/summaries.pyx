"""Passes over a sample, a bootstrap distribution or a jackknife's values, slice by slice.

On small samples, these steps would cost more in NumPy than the resampling does.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, M_SQRT1_2, NAN, erfc, fabs, frexp, isfinite, isnan, ldexp, sqrt
from libc.stdint cimport int64_t

from core.vector cimport VEC, splat, total, vec
from resample.selection cimport copy_numbers, extremes, has_nan, neighbours


cdef enum:
    FEW = 256  # values that stand for all of them, where any typical ones will do


def typical_values(const double[:, :] columns):
    """The upper median of each of these columns of up to 256 values, or 0 if that is not finite."""
    cdef Py_ssize_t c, count, n = columns.shape[1]
    cdef double[FEW] some
    if not 0 < n <= FEW:
        raise ValueError(f"Each column must have 1 to {FEW} values, not {n}.")
    result = np.empty(columns.shape[0])
    cdef double[::1] out = result
    for c in range(columns.shape[0]):
        count = copy_numbers(<const char*> &columns[c, 0], columns.strides[1], n, some)
        out[c] = neighbours(some, count, n // 2, some)[0] if n // 2 < count else 0
        out[c] = out[c] if isfinite(out[c]) else 0
    return result


def drop_large_centres(const double[:, ::1] columns, double[::1] centres):
    """Set to 0 each centre that is over twice the size of a value. Returns whether any is left."""
    cdef Py_ssize_t c, i
    cdef bint small, any_left = False
    for c in range(columns.shape[0]):
        small = True
        for i in range(columns.shape[1]):
            small &= 2 * fabs(columns[c, i]) >= fabs(centres[c])
        centres[c] *= small
        any_left |= centres[c] != 0
    return any_left


cdef inline void multiply_by(
    const double* x, Py_ssize_t stride, double centre, Py_ssize_t n, bint is_first, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    if is_first:
        for i in range(n):
            out[i] = x[i * stride] - centre
    else:
        for i in range(n):
            out[i] *= x[i * stride] - centre


def terms(const double[:, :] columns, const double[:] centres, const int64_t[:, :] factors):
    """(term, row): the products of the centred columns that `factors` lists, padded with -1."""
    cdef Py_ssize_t t, k, factor, n = columns.shape[1]
    result = np.empty((factors.shape[0], columns.shape[1]))
    cdef double[:, ::1] out = result
    with nogil:
        for t in range(factors.shape[0] if n else 0):
            for k in range(factors.shape[1]):
                factor = factors[t, k]
                if factor < 0:
                    break
                if columns.strides[1] == sizeof(double):  # a constant stride gives vectors
                    multiply_by(&columns[factor, 0], 1, centres[factor], n, k == 0, &out[t, 0])
                else:
                    multiply_by(
                        &columns[factor, 0], columns.strides[1] // <Py_ssize_t> sizeof(double),
                        centres[factor], n, k == 0, &out[t, 0],
                    )
    return result


cdef inline void restore_slice(double* x, Py_ssize_t n, double estimate, double eps) noexcept nogil:
    cdef double[FEW] some, scratch
    cdef Py_ssize_t i, n_some = min(n, <Py_ssize_t> FEW), tenth = n_some // 10, count
    cdef Py_ssize_t[4] ranks = [0, tenth, n_some - 1 - tenth, n_some - 1]
    cdef double rounding = 8 * eps * fabs(estimate), share = max(1e-9, 256 * eps)
    cdef double least, greatest, value, distance, tolerance, spread = INFINITY
    # The widest spread gives a bound on the tolerance, within which there is seldom anything.
    least, greatest = extremes(x, n_some)
    if not any_near(x, n, estimate, rounding + share * max(greatest - estimate, estimate - least)):
        return
    count = copy_numbers(<char*> x, sizeof(double), n_some, some)
    for i in ranks:
        if i < count:
            value = (
                least if i == 0 else greatest if i == count - 1
                else neighbours(some, count, i, scratch)[0]
            )
            distance = fabs(value - estimate)
            if rounding < distance < spread:
                spread = distance
    if spread == INFINITY:  # the ends may be infinite, and then the farthest finite value serves
        for i in range(n_some):
            distance = fabs(x[i] - estimate)
            if rounding < distance < INFINITY and (distance > spread or spread == INFINITY):
                spread = distance
    if spread < INFINITY:
        tolerance = min(rounding + share * spread, 0.01 * spread)
        for i in range(n):
            x[i] = estimate if fabs(x[i] - estimate) <= tolerance else x[i]


cdef inline bint any_near(const double* x, Py_ssize_t n, double to, double within) noexcept nogil:
    """Whether any may differ from `to`, by no more than `within`. Zeros may differ in sign."""
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        count += ((x[i] != to) | (to == 0)) & (fabs(x[i] - to) <= within)
    return count > 0


def restore_ties(double[:, :] distribution, const double[::1] estimates, double eps):
    """Set what differs from the estimate by rounding alone to it."""
    cdef Py_ssize_t s, n = distribution.shape[1]
    if n > 1 and distribution.strides[1] != sizeof(double):
        raise ValueError("Each slice's replicates must lie side by side.")
    for s in range(distribution.shape[0]):
        restore_slice(&distribution[s, 0], n, estimates[s], eps)


cdef inline void add_powers(
    const double* x, Py_ssize_t n, double origin, double unit, double* sums
) noexcept nogil:
    """The first three powers of (x - origin) * unit."""
    cdef vec d, first = splat(0), second = splat(0), third = splat(0)
    cdef double e
    cdef Py_ssize_t i
    for i in range(n // VEC):
        d = ((<const vec*> x)[i] - origin) * unit
        first, second, third = first + d, second + d * d, third + d * d * d
    sums[0], sums[1], sums[2] = (
        sums[0] + total(first), sums[1] + total(second), sums[2] + total(third)
    )
    for i in range(n - n % VEC, n):
        e = (x[i] - origin) * unit
        sums[0], sums[1], sums[2] = sums[0] + e, sums[1] + e * e, sums[2] + e * e * e


cdef inline double farthest(const double* x, Py_ssize_t n) noexcept nogil:
    """The greatest distance from the first value."""
    cdef double distance = 0
    cdef Py_ssize_t i
    for i in range(n):
        distance = max(distance, fabs(x[i] - x[0]))
    return distance


cdef inline double power_of_two_near(double size) noexcept nogil:
    cdef int exponent = 0
    if isfinite(size):
        frexp(size, &exponent)
    return ldexp(1, min(max(exponent, -1000), 1000))


cdef void describe_slice(
    const double* x, Py_ssize_t n, double estimate, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef double[3] sums = [0, 0, 0]
    cdef double[3] again = [0, 0, 0]
    cdef Py_ssize_t i, below = 0, tied = 0
    cdef double unit = 1
    # Measured from a member, a constant distribution has a spread of exactly zero.
    add_powers(x, n, x[0], unit, sums)
    if not 1e-200 < sums[1] < 1e200:  # measure again, in units that keep the squares in range
        unit, sums[0] = 1 / power_of_two_near(farthest(x, n)), 0
        add_powers(x, n, x[0], unit, sums)
    add_powers(x, n, x[0] + sums[0] / n / unit, unit, again)
    out[0] = NAN if isnan(estimate) else sqrt(max(0, again[1] - again[0] ** 2 / n) / (n - 1)) / unit
    out[0] += 0 * again[0]  # NaN, if any replicate is not finite
    out[stride] = (x[0] - estimate) + sums[0] / n / unit
    for i in range(n):
        below, tied = below + (x[i] < estimate), tied + (x[i] == estimate)
    out[2 * stride] = NAN if isnan(estimate) or tied == n else (below + 0.5 * tied) / n
    out[3 * stride], out[4 * stride] = extremes(x, n)
    if has_nan(x, n):
        out[3 * stride] = out[4 * stride] = NAN


def describe(const double[:, ::1] distribution, const double[::1] estimates, int n_threads):
    """The standard error, the bias, the share below the estimate, the least and the greatest.

    In that share a tie counts as a half. It is NaN for a distribution that is all ties.
    """
    cdef Py_ssize_t s, n_slices = distribution.shape[0]
    result = np.empty((5, n_slices))
    cdef double[:, ::1] out = result
    for s in prange(n_slices, nogil=True, num_threads=n_threads):
        describe_slice(
            &distribution[s, 0], distribution.shape[1], estimates[s], &out[0, s], n_slices
        )
    return result


cdef inline double quantile(
    const double* x, Py_ssize_t n, double level, double* scratch
) noexcept nogil:
    if not 0 <= level <= 1:
        return NAN
    cdef Py_ssize_t below = <Py_ssize_t> ((n - 1) * level)
    cdef double low, high, weight = (n - 1) * level - below
    low, high = neighbours(x, n, below, scratch)
    return low if low == high or weight == 0 else (1 - weight) * low + weight * high


def quantiles(const double[:, ::1] distribution, const double[:, ::1] levels, int n_threads):
    """Linear quantiles, at each slice's own (end, slice) levels."""
    cdef Py_ssize_t end, s, n = distribution.shape[1]
    cdef bint undefined
    result = np.empty((levels.shape[0], distribution.shape[0]))
    cdef double[:, ::1] out = result, scratch = np.empty((n_threads, n))
    for s in prange(distribution.shape[0], nogil=True, num_threads=n_threads):
        undefined = has_nan(&distribution[s, 0], n)
        for end in range(levels.shape[0]):
            out[end, s] = NAN if undefined else quantile(
                &distribution[s, 0], n, levels[end, s], &scratch[threadid(), 0]
            )
    return result


def bca_levels(const double[::1] bias_corrections, const double[:] accelerations, double z_alpha):
    """Where BCa reads the distribution, as (end, slice). NaN where its formula wraps round."""
    cdef Py_ssize_t end, s
    cdef double z, stretch
    result = np.empty((2, accelerations.shape[0]))
    cdef double[:, ::1] out = result
    for end in range(2):
        for s in range(out.shape[1]):
            z = bias_corrections[s] + (-z_alpha if end else z_alpha)
            stretch = 1 if isnan(accelerations[s]) else 1 - accelerations[s] * z
            z = bias_corrections[s] + z / stretch
            out[end, s] = 0.5 * erfc(-z * M_SQRT1_2) if stretch > 0 and isfinite(z) else NAN
    return result


cdef struct Moments:
    double unit, origin
    double powers[3]  # the sums of the first three, over the current part
    double squares, cubes  # of the influence values, over the finished parts


cdef class Influence:
    """Gathers the moments of the jackknife's values, one independent part after another.

    They are measured in the `widths` of the distribution, which keeps their cubes in range.
    """

    cdef double[:, ::1] memory
    cdef Moments* slices
    cdef double n

    def __init__(self, const double[::1] widths):
        cdef Py_ssize_t s
        cdef double unit
        self.memory = np.zeros((widths.shape[0], sizeof(Moments) // sizeof(double)))
        self.slices = <Moments*> &self.memory[0, 0]
        for s in range(widths.shape[0]):
            unit = 1 / widths[s]
            self.slices[s].unit = unit if 0 < unit < INFINITY else 1

    def add(self, const double[:, ::1] values):
        cdef Py_ssize_t s
        cdef Moments* own
        for s in range(self.memory.shape[0]):
            own = self.slices + s
            if not self.n:
                own.origin, own.powers = values[s, 0], [0, 0, 0]
            add_powers(&values[s, 0], values.shape[1], own.origin, own.unit, own.powers)
        self.n += values.shape[1]

    def add_repeated(self, const double[:, ::1] values, const int64_t[::1] counts):
        """A whole part, in which each value stands for its count of equal ones."""
        cdef Py_ssize_t s, i, commonest = np.argmax(counts)
        cdef double gap
        cdef Moments* own
        for s in range(self.memory.shape[0]):
            own = self.slices + s
            own.origin, own.powers = values[s, commonest], [0, 0, 0]
            for i in range(values.shape[1]):
                gap = (values[s, i] - own.origin) * own.unit
                own.powers[0] += counts[i] * gap
                own.powers[1] += counts[i] * gap * gap
                own.powers[2] += counts[i] * gap * gap * gap
        self.n = np.sum(counts)

    def end_part(self, double eps):
        cdef double mean, second, third, n = self.n
        cdef Py_ssize_t s
        cdef Moments* own
        for s in range(self.memory.shape[0]):
            own = self.slices + s
            mean = own.powers[0] / n
            second = own.powers[1] - n * mean * mean
            third = own.powers[2] - 3 * mean * own.powers[1] + 2 * n * mean * mean * mean
            # Values that differ by rounding alone would give a skewness at random.
            if not second <= n * (eps * own.origin * own.unit) ** 2:
                own.cubes -= ((n - 1) / n) ** 3 * third
                own.squares += ((n - 1) / n) ** 2 * second
        self.n = 0


def acceleration(Influence influence not None):
    """A sixth of the skewness of each slice's influence values; NaN if it has none."""
    result = np.empty(influence.memory.shape[0])
    cdef double[::1] out = result
    cdef Py_ssize_t s
    cdef double squares
    for s in range(out.shape[0]):
        squares = influence.slices[s].squares
        out[s] = influence.slices[s].cubes / (6 * squares * sqrt(squares))
        out[s] = out[s] if isfinite(out[s]) else NAN
    return result


cdef inline void others_in_turn(
    const double* x, Py_ssize_t n, double elsewhere, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double running = elsewhere
    for i in range(n):
        out[i], running = running, running + x[i]
    running = 0
    for i in range(n - 1, -1, -1):
        out[i], running = out[i] + running, running + x[i]


cdef inline void others_in_lanes(
    const double* x, Py_ssize_t n, double elsewhere, double* out
) noexcept nogil:
    """Each lane is a column of its own, and the rows that fill no vector are one each."""
    cdef double[16] totals, others
    cdef Py_ssize_t i, whole = n // VEC, rest = n % VEC
    cdef vec running = splat(0)
    for i in range(whole):
        (<vec*> out)[i], running = running, running + (<const vec*> x)[i]
    (<vec*> totals)[0] = running
    for i in range(rest):
        totals[VEC + i] = x[whole * VEC + i]
    others_in_turn(totals, VEC + rest, elsewhere, others)
    for i in range(rest):
        out[whole * VEC + i] = others[VEC + i]
    running = (<vec*> others)[0]
    for i in range(whole - 1, -1, -1):
        (<vec*> out)[i], running = (<vec*> out)[i] + running, running + (<const vec*> x)[i]


def sum_of_others(terms, const double[:] elsewhere=None):
    """What comes before plus what comes after. `total - terms` would cancel at an outlier.

    `elsewhere` has each term's sum over any further rows.
    """
    cdef const double[:, ::1] x = np.ascontiguousarray(terms)
    cdef Py_ssize_t t, n = x.shape[1]
    result = np.empty((x.shape[0], n))
    cdef double[:, ::1] out = result
    for t in range(x.shape[0] if n else 0):
        if n > FEW:
            others_in_lanes(&x[t, 0], n, 0 if elsewhere is None else elsewhere[t], &out[t, 0])
        else:
            others_in_turn(&x[t, 0], n, 0 if elsewhere is None else elsewhere[t], &out[t, 0])
    return result
