# Find a node's best split. Each lane of a vector runs along the sorted rows of one feature.

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t

from core.elementary cimport log_positive
from core.enums cimport GINI, SEVERAL_SQUARES, SQUARES, Criterion
from core.vector cimport VEC, from_bits, lanes_of, splat, ulanes_of, vec, vmax, where_less


cdef struct Row:
    double weight
    double target  # or the class


cdef struct Sample:
    # An entry of a sorted list is a feature's value, as an ordered integer, above a row's number.
    const Row* rows
    const double* targets  # (row, target), for SEVERAL_SQUARES
    Py_ssize_t width  # the number of targets or classes
    Py_ssize_t min_leaf
    double weight  # of the node
    double* values  # its means, or its weight in each class
    vec* sums  # scratch: `width` vectors


cdef struct Split:
    double gain
    Py_ssize_t feature, n_left


cdef inline vec x_log_x(vec x) noexcept nogil:
    return x * log_positive(vmax(x, splat(1e-300)))


cdef inline void scan(
    const Sample* sample, Criterion criterion, const uint64_t** lists, Py_ssize_t n,
    vec* best_gain, vec* best_place,
) noexcept nogil:
    """Move the rows to the left one by one. A gain is minus the impurity, plus a constant."""
    cdef uint64_t entries[8]
    cdef double[8] weights, targets, lefts, totals
    cdef double* count
    cdef const Row* rows = sample.rows
    cdef Py_ssize_t i, k, lane
    cdef vec key, weight, rest, gain, old_left, old_right
    cdef vec whole = splat(sample.weight), mean = splat(sample.values[0])
    cdef vec taken = splat(0), left = splat(0), right = splat(0), last_key = splat(0)
    cdef vec best = splat(-INFINITY), place = splat(0), position = splat(0)
    if criterion != SQUARES:
        for k in range(sample.width):
            sample.sums[k] = splat(0)
            if criterion == GINI:
                right += sample.values[k] * sample.values[k]

    for i in range(n - sample.min_leaf + 1):
        for lane in range(VEC):
            entries[lane] = lists[lane][i]
            weights[lane] = rows[<uint32_t> entries[lane]].weight
            targets[lane] = rows[<uint32_t> entries[lane]].target
        key = from_bits(ulanes_of(entries) >> 32 | 0x4330000000000000ULL)  # 2^52 plus the value
        if i >= sample.min_leaf:
            rest = vmax(whole - taken, whole * 1e-16)
            if criterion == SQUARES:  # `left` sums the deviations from the node's mean
                gain = left * left / (taken * rest)
            elif criterion == SEVERAL_SQUARES:
                gain = left / (taken * rest)
            elif criterion == GINI:  # each side sums the squares of its classes' weights
                gain = (left * rest + right * taken) / (taken * rest)
            else:
                gain = left - x_log_x(taken) - x_log_x(rest)
            gain = where_less(last_key, key, gain, splat(-INFINITY))
            place = vmax(where_less(best, gain, position, splat(0)), place)
            best = vmax(gain, best)

        weight = lanes_of(weights)
        taken, last_key, position = taken + weight, key, position + 1
        if criterion == SQUARES:
            left += weight * (lanes_of(targets) - mean)
        elif criterion == SEVERAL_SQUARES:
            left = splat(0)
            for k in range(sample.width):
                for lane in range(VEC):
                    targets[lane] = sample.targets[<uint32_t> entries[lane] * sample.width + k]
                sample.sums[k] += weight * (lanes_of(targets) - sample.values[k])
                left += sample.sums[k] * sample.sums[k]
        else:
            for lane in range(VEC):
                k = <Py_ssize_t> targets[lane]
                count = <double*> (sample.sums + k) + lane
                lefts[lane], totals[lane] = count[0], sample.values[k]
                count[0] += weights[lane]
            old_left = lanes_of(lefts)
            old_right = lanes_of(totals) - old_left
            if criterion == GINI:
                left += weight * (2 * old_left + weight)
                right -= weight * (2 * old_right - weight)
            else:
                left += x_log_x(old_left + weight) - x_log_x(old_left)
                left += x_log_x(old_right - weight) - x_log_x(old_right)
    best_gain[0], best_place[0] = best, place


cdef inline void improve(
    Split* split, const Sample* sample, Criterion criterion, const uint64_t* lists,
    Py_ssize_t stride, const Py_ssize_t* features, Py_ssize_t count, Py_ssize_t n,
) noexcept nogil:
    """Try up to VEC features. Of equal splits, the first stays."""
    cdef const uint64_t* chosen[8]
    cdef vec gains, places
    cdef Py_ssize_t lane
    for lane in range(VEC):
        chosen[lane] = lists + features[min(lane, count - 1)] * stride
    if criterion == SQUARES:  # a constant criterion gives each its own loop
        scan(sample, SQUARES, chosen, n, &gains, &places)
    elif criterion == GINI:
        scan(sample, GINI, chosen, n, &gains, &places)
    else:
        scan(sample, criterion, chosen, n, &gains, &places)
    for lane in range(count):
        if (<double*> &gains)[lane] > split.gain:
            split.gain, split.feature = (<double*> &gains)[lane], features[lane]
            split.n_left = <Py_ssize_t> (<double*> &places)[lane]
