# One transition of the multinomial No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017).
#
# The trajectory doubles, forward or backward, until it or any of its subtrees turns back on itself.
# Subtrees are joined as the digits of a binary counter carry, so there is no recursion.

from libc.math cimport exp
from libc.string cimport memcpy

from core.streams cimport Stream
from core.variates cimport normal, uniform
from core.vector cimport splat, total, vec
from mcmc.hamiltonian cimport Point, System, copy_point, leapfrog, set_energy


cdef enum:
    DIVERGENT_ENERGY = 1000  # a rise of more than this ends the trajectory
    DEEPEST = 30


cdef struct Span:
    # The momenta of consecutive points: the first, the last, and the sum of them all.
    vec* first
    vec* last
    vec* sum


cdef struct Trajectory:
    Point chosen, candidate  # from the whole trajectory, and from the subtree that is growing
    Point ends[2]
    vec* memory  # for a Span of the whole, and one for each depth
    double start_energy
    double log_unit, weight, new_weight  # those of the whole and of the subtree, in that unit
    double sum_of_acceptances
    int depth, n_steps
    bint has_diverged


cdef inline Span span_at(Trajectory* path, int slot, Py_ssize_t n) noexcept nogil:
    cdef vec* memory = path.memory + 3 * n * slot
    return Span(memory, memory + n, memory + 2 * n)


cdef inline bint join(Span* left, Span right, Span room, Py_ssize_t n) noexcept nogil:
    """Extend `left` into its `room`, and tell whether it has turned.

    Each half is also tested with one point of the other, as the whole may have come full circle.
    """
    cdef vec products[6]
    cdef vec first, last, before, after, both, early, late
    cdef Py_ssize_t i
    for i in range(6):
        products[i] = splat(0)
    for i in range(n):
        first, before, after, last = left.first[i], left.last[i], right.first[i], right.last[i]
        both, early, late = left.sum[i] + right.sum[i], left.sum[i] + after, before + right.sum[i]
        products[0] += both * first
        products[1] += both * last
        products[2] += early * first
        products[3] += early * after
        products[4] += late * before
        products[5] += late * last
        room.sum[i], room.last[i] = both, last
    left.sum, left.last = room.sum, room.last
    for i in range(6):
        if not total(products[i]) > 0:
            return True
    return False


cdef inline bint weigh(
    Trajectory* path, const Point* point, Py_ssize_t n, Stream* stream
) noexcept nogil:
    """It becomes the candidate with its share of the subtree's weight. False if it diverged."""
    cdef double weight, change, log_weight = path.start_energy - point.energy
    path.n_steps += 1
    if not log_weight > -<double> DIVERGENT_ENERGY:
        path.has_diverged = True
        return False
    if log_weight > path.log_unit + 300:  # as it can be on the way in from a distant start
        change, path.log_unit = exp(path.log_unit - log_weight), log_weight
        path.weight, path.new_weight = path.weight * change, path.new_weight * change
    weight = exp(log_weight - path.log_unit)
    path.sum_of_acceptances += min(exp(log_weight) if path.log_unit else weight, 1)
    path.new_weight += weight
    if uniform(stream) * path.new_weight < weight:
        copy_point(&path.candidate, point, 2 * n)
    return True


cdef inline bint grow(
    System* system, Trajectory* path, Point* end, double step, Stream* stream, Span* stack
) noexcept nogil:
    """Take 2^depth steps from the `end`, whose Span is then the stack's first. False to stop."""
    cdef Py_ssize_t n = system.n_vectors
    cdef int leaf, carries, height = 0
    cdef Span right
    cdef vec* own
    path.new_weight = 0
    for leaf in range(1 << path.depth):
        leapfrog(system, end, step, -path.start_energy - <double> DIVERGENT_ENERGY)
        if not weigh(path, end, n, stream):
            return False
        if leaf % 2 == 0:
            own = span_at(path, height + 1, n).first
            memcpy(own, end.momentum, n * sizeof(vec))
            stack[height] = Span(own, own, own)
        right, carries = Span(end.momentum, end.momentum, end.momentum), leaf
        while carries % 2:
            height, carries = height - 1, carries >> 1
            if join(&stack[height], right, span_at(path, height + 1, n), n):
                return False
            right = stack[height]
        height += 1
    return True


cdef inline void draw_momentum(System* system, Point* point, Stream* stream) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(system.n_vectors):
        point.momentum[j] = splat(0)
    for j in range(system.d):
        (<double*> point.momentum)[j] = normal(stream)
    set_energy(point, system.n_vectors)


cdef inline void transition(
    System* system, Trajectory* path, double step, int max_depth, Stream* stream
) noexcept nogil:
    """From the chosen point to the next."""
    cdef Py_ssize_t n = system.n_vectors
    cdef Span stack[DEEPEST + 1]
    cdef Span whole, room = span_at(path, 0, n)
    cdef int forward
    draw_momentum(system, &path.chosen, stream)
    for forward in range(2):
        copy_point(&path.ends[forward], &path.chosen, 3 * n)
    memcpy(room.sum, path.chosen.momentum, n * sizeof(vec))
    path.start_energy, path.log_unit, path.weight = path.chosen.energy, 0, 1
    path.sum_of_acceptances, path.depth, path.n_steps, path.has_diverged = 0, 0, 0, False
    while path.depth < max_depth:
        forward = uniform(stream) < 0.5
        memcpy(room.last, path.ends[forward].momentum, n * sizeof(vec))
        if not grow(system, path, &path.ends[forward], step if forward else -step, stream, stack):
            return
        path.depth += 1
        if uniform(stream) * path.weight < path.new_weight:  # which favours the distant half
            path.chosen, path.candidate = path.candidate, path.chosen
        path.weight += path.new_weight
        whole = Span(path.ends[1 - forward].momentum, room.last, room.sum)
        if join(&whole, stack[0], room, n):
            return
