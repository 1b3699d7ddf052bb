# The gain of a split, kept up to date as rows move from its right side to its left.
#
# Each lane of a vector holds a split by another feature. A gain rises with the decrease in
# impurity, and compares only the splits of one node.

from libc.math cimport M_LN2, log
from libc.stdint cimport uint32_t
from libc.string cimport memset

from core.elementary cimport log_positive
from core.enums cimport GINI, POISSON_DEVIANCE, SEVERAL_SQUARES, SQUARES, Criterion
from core.vector cimport VEC, bits_of, from_bits, lanes_of, splat, vec, vmax, vmin, where_less
from trees.growing.lanes cimport inlined, lane_of, where_equal


cdef extern from *:
    """
    typedef struct { double weight; union { double target; Py_ssize_t index; }; } Row;
    """
    ctypedef struct Row:
        double weight
        double target  # where there is one
        Py_ssize_t index  # in its place: the class, or where the row's several targets start


cdef struct Sample:
    # The rows of one node.
    Criterion criterion
    const Row* rows
    const double* targets  # (row, target)
    Py_ssize_t n, width  # the numbers of rows, and of targets or classes
    bint any_missing  # in the whole of X
    Py_ssize_t min_leaf
    double min_weight  # of a leaf
    double weight
    double* values  # the means, or the weight of each class
    double class_squares  # the sum of the squares of those weights
    double n_positive  # for POISSON_DEVIANCE, the number of targets above 0
    const double* x_log_x  # a table of it up to `n_draws` if the weights are counts, or NULL
    double n_draws


cdef struct Sides:
    vec taken  # the weight on the left
    vec left, right  # sums that depend on the criterion
    vec* sums  # on the left, for each target or class


cdef inline bint summarise(Sample* sample, const uint32_t* members) noexcept nogil:
    """Set the node's weight and values, and return whether its targets differ."""
    cdef Py_ssize_t i, k, width = sample.width, n = sample.n
    cdef const Row* rows = sample.rows
    cdef Row row, head = rows[members[0]]
    cdef double first, target, total, weight = 0
    cdef bint mixed = False, several = sample.criterion == SEVERAL_SQUARES
    if sample.criterion >= GINI:
        memset(sample.values, 0, width * sizeof(double))
        for i in range(n):
            row = rows[members[i]]
            sample.values[row.index] += row.weight
            weight += row.weight
            mixed |= row.index != head.index
        total = 0
        for k in range(width if mixed else 0):
            total += sample.values[k] * sample.values[k]
        sample.class_squares, width = total, 0
    for k in range(width):  # about the first target, so that equal ones are their own mean
        weight = total = 0
        first = sample.targets[head.index + k] if several else head.target
        for i in range(n):
            row = rows[members[i]]
            target = sample.targets[row.index + k] if several else row.target
            weight += row.weight
            total += row.weight * (target - first)
            mixed |= target != first
        sample.values[k] = first + total / weight
    sample.weight, sample.n_positive = weight, 0
    for i in range(n if sample.criterion == POISSON_DEVIANCE else 0):
        sample.n_positive += rows[members[i]].weight * rows[members[i]].target > 0
    return mixed


cdef inline double squared_deviations(const Sample* sample, const uint32_t* members) noexcept nogil:
    """For POISSON_DEVIANCE, half the deviance takes their place."""
    cdef Py_ssize_t i, k
    cdef double gap, squares = 0
    cdef bint several = sample.criterion == SEVERAL_SQUARES
    cdef Row row
    for i in range(sample.n):
        row = sample.rows[members[i]]
        if sample.criterion == POISSON_DEVIANCE:
            if row.target > 0:
                squares += row.weight * row.target * log(row.target / sample.values[0])
            continue
        for k in range(sample.width):
            gap = (sample.targets[row.index + k] if several else row.target) - sample.values[k]
            squares += row.weight * gap * gap
    return squares


cdef inline vec computed_x_log_x(vec x) noexcept nogil:
    return x * log_positive(vmax(x, splat(1e-300)))


cdef inline vec x_log_x(const double* table, double last, vec x) noexcept nogil:
    cdef double found[8]
    cdef int lane
    if not table:
        return computed_x_log_x(x)
    x = vmin(vmax(x, splat(0)), splat(last))
    for lane in range(VEC):
        found[lane] = table[<Py_ssize_t> lane_of(x, lane)]
    return lanes_of(found)


cdef inline inlined start_right(
    Sides* sides, const Sample* sample, Criterion criterion, vec* sums
) noexcept nogil:
    """Put every row on the right."""
    sides[0] = Sides(splat(0), splat(0), splat(sample.class_squares), sums)
    if criterion != SQUARES:
        memset(sums, 0, sample.width * sizeof(vec))


cdef inline inlined move_left(
    Sides* sides, const Sample* sample, Criterion criterion, const Row** rows, vec weight,
    vec deviation, bint same_row,
) noexcept nogil:
    """Move a row in each lane. A lane whose `weight` is zero stays exactly as it was."""
    cdef double[8] found, totals
    cdef double* count
    cdef const double* table = sample.x_log_x
    cdef double last = sample.n_draws
    cdef Py_ssize_t k, lane
    cdef vec left, right
    sides.taken += weight
    if criterion == SQUARES:  # `left` sums the deviations from the node's mean
        sides.left += weight * deviation
        return
    if criterion == POISSON_DEVIANCE:  # `left` sums the targets, and `right` counts those above 0
        for lane in range(VEC):
            found[lane] = rows[0 if same_row else lane].target
        left = weight * lanes_of(found)
        sides.left += left
        sides.right += where_less(splat(0), left, splat(1), splat(0))
        return
    if criterion == SEVERAL_SQUARES:  # `left` sums the squares of such sums
        sides.left = splat(0)
        for k in range(sample.width):
            for lane in range(VEC):
                found[lane] = sample.targets[rows[0 if same_row else lane].index + k]
            sides.sums[k] += weight * (lanes_of(found) - sample.values[k])
            sides.left += sides.sums[k] * sides.sums[k]
        return

    if same_row:
        k = rows[0].index
        left, right = sides.sums[k], sample.values[k] - sides.sums[k]
        sides.sums[k] = left + weight
    else:
        for lane in range(VEC):
            k = rows[lane].index
            count = <double*> (sides.sums + k) + lane
            found[lane], totals[lane] = count[0], sample.values[k]
            count[0] = found[lane] + lane_of(weight, lane)
        left, right = lanes_of(found), lanes_of(totals) - lanes_of(found)
    if criterion == GINI:  # each side sums the squares of its classes' weights
        sides.left += weight * (2 * left + weight)
        sides.right -= weight * (2 * right - weight)
    else:  # `left` is the change in the sum of x log x over the classes of both sides
        sides.left += x_log_x(table, last, left + weight) - x_log_x(table, last, left)
        sides.left += x_log_x(table, last, right - weight) - x_log_x(table, last, right)


cdef inline vec half_deviance(vec total, vec expected) noexcept nogil:
    return total * log_positive(vmax(total / expected, splat(1e-300)))


cdef inline inlined find_gain(
    vec* gain, const Sides* sides, const Sample* sample, Criterion criterion
) noexcept nogil:
    cdef vec taken = sides.taken, rest = vmax(sample.weight - taken, splat(sample.weight * 1e-16))
    cdef double mean = sample.values[0]
    cdef vec fewer
    if criterion == SQUARES:
        gain[0] = sides.left * sides.left / (taken * rest)
    elif criterion == SEVERAL_SQUARES:
        gain[0] = sides.left / (taken * rest)
    elif criterion == POISSON_DEVIANCE:  # NaN where a side would predict 0
        gain[0] = half_deviance(sides.left, taken * mean)
        gain[0] += half_deviance(sample.weight * mean - sides.left, rest * mean)
        fewer = vmin(sides.right, sample.n_positive - sides.right)
        gain[0] = from_bits(bits_of(gain[0]) | where_equal(fewer, splat(0)))
    elif criterion == GINI:
        gain[0] = (sides.left * rest + sides.right * taken) / (taken * rest)
    else:
        gain[0] = sides.left - x_log_x(sample.x_log_x, sample.n_draws, taken)
        gain[0] -= x_log_x(sample.x_log_x, sample.n_draws, rest)


cdef inline double decrease_of(const Sample* sample, double gain) noexcept nogil:
    """By how much a split lowers the weight times the impurity."""
    if sample.criterion <= SEVERAL_SQUARES:
        return gain * sample.weight / sample.width
    if sample.criterion == POISSON_DEVIANCE:
        return gain
    if sample.criterion == GINI:
        return gain - sample.class_squares / sample.weight
    return (gain + lane_of(computed_x_log_x(splat(sample.weight)), 0)) / M_LN2
