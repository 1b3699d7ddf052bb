# The instructions that work row by row. A loop runs each of them on one tile of one point's rows.

cimport numpy as cnp
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from core cimport enums as op
from core.vector cimport VEC, ceil_div, lanes_of, splat, total, uvec, vec, vmin
from graph.borrowed cimport call_ufunc
from graph.columns cimport collect, least_lane, search, spread, within
from graph.elementary cimport elementary_tile, logs_of_exps
from graph.lanes cimport (
    any_lane, blend, clamped_indices, is_less_equal, is_not_equal, lane_numbers, mask, no_lane,
    take_nearby,
)
from graph.logarithms cimport add_log1ps, add_logs
from graph.program cimport TILE, Code, Instruction, address


cdef extern from "chains.h" nogil:
    ctypedef struct ChainLink:
        pass
    void run_chain(const ChainLink* links, const size_t* spaces, long n, bint is_first)


cdef inline Py_ssize_t stride(int64_t operand) noexcept nogil:
    """0 for a number, and 1 for rows."""
    return operand & 6 != 0


cdef inline Py_ssize_t whole_number(const size_t* spaces, int64_t operand) noexcept nogil:
    cdef double value = address(spaces, operand)[0]
    return <Py_ssize_t> value if -1e18 < value < 1e18 else -1


cdef inline Py_ssize_t table_size(const size_t* spaces, const Instruction* step) noexcept nogil:
    """The rows of the whole column that a look-up reads."""
    return max(min(whole_number(spaces, step.length), step.size), 0)


cdef inline mask is_within(vec x, vec low, vec high) noexcept nogil:
    return is_less_equal(low, x) & is_less_equal(x, high)


cdef inline double tile_min(const vec* x, double sign, Py_ssize_t n, double so_far) noexcept nogil:
    """Of `sign` times x. It is NaN if any is."""
    cdef vec least = splat(so_far), other = least, value
    cdef mask has_nan = is_not_equal(least, least)
    cdef Py_ssize_t i, whole = n // VEC
    for i in range(whole):
        least, other = other, vmin(sign * x[i], least)
        has_nan |= is_not_equal(x[i], x[i])
    if n % VEC:
        value = blend(within(whole, n), sign * x[whole], splat(INFINITY))
        least, has_nan = vmin(value, least), has_nan | is_not_equal(value, value)
    return NAN if any_lane(has_nan) else least_lane(vmin(least, other))


cdef inline void call(
    const Code* code, const Instruction* step, const size_t* spaces, Py_ssize_t n
) noexcept nogil:
    cdef char* arguments[5]
    cdef cnp.npy_intp steps[5]
    cdef int k
    for k in range(4):
        arguments[k] = <char*> address(spaces, (&step.a)[k])
        steps[k] = sizeof(double) * stride((&step.a)[k])
    call_ufunc(code.borrowed + step.setting, arguments, steps, <char*> address(spaces, step.out), n)


cdef inline bint look_up(
    const Instruction* step, const size_t* spaces, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Fills a tile from anywhere in a whole column. Returns False to defer the point."""
    cdef double* out = address(spaces, step.out)
    cdef const double* table = address(spaces, step.a)
    cdef const double* b = address(spaces, step.b)
    cdef double found[VEC]
    cdef Py_ssize_t i, lane, first, size = table_size(spaces, step), count = ceil_div(n, VEC)
    cdef uint64_t clamped[TILE]
    cdef const uint64_t* indices = <const uint64_t*> b
    if step.opcode == op.TAKE:
        if not step.setting:  # or else b is a constant column of integers, all within the table
            for i in range(count):
                (<uvec*> clamped)[i] = clamped_indices((<const vec*> b)[i], splat(max(size - 1, 0)))
            indices = clamped
        first = take_nearby(table, size, <const uvec*> indices, count, <vec*> out)
        for i in range(first, count):
            for lane in range(VEC):
                found[lane] = table[indices[i * VEC + lane]]
            (<vec*> out)[i] = lanes_of(found)
    elif step.opcode == op.SLICE:  # from b, in steps of `setting`
        first = whole_number(spaces, step.b) + start * step.setting
        if n and not (0 <= first < size and 0 <= first + (n - 1) * step.setting < size):
            return False
        if step.setting == 1:
            for i in range(count):
                (<vec*> out)[i] = (<const vec*> (table + first))[i]
        else:
            for i in range(n):
                out[i] = table[first + i * step.setting]
    elif step.opcode == op.SEARCHSORTED:
        for i in range(n):
            out[i] = search(table, size, b[i], step.setting)
    else:
        first = whole_number(spaces, step.b)
        return spread(table, size, first, step.opcode == op.EACH, start, n, out)
    return True


cdef inline bint scatter(
    const Instruction* step, const size_t* spaces, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Adds a tile's rows to sums anywhere in a whole column. Returns False to defer the point."""
    cdef double* sums = address(spaces, step.out)
    cdef const double* x = address(spaces, step.a)
    cdef const vec* places = <const vec*> address(spaces, step.b)
    cdef Py_ssize_t i, k, size = table_size(spaces, step)
    cdef uint64_t indices[TILE]
    if not start:
        memset(sums, 0, (size + VEC) * sizeof(double))
    if step.opcode != op.SUM_BY:
        k = whole_number(spaces, step.b)
        return collect(x, size, k, step.opcode == op.SUM_EACH, start, n, sums)
    for i in range(ceil_div(n, VEC)):
        (<uvec*> indices)[i] = clamped_indices(places[i], splat(max(size - 1, 0)))
    for i in range(n // VEC):
        # Rows that are sorted by group would each wait for the sum before.
        if any_lane(is_not_equal(places[i], splat((<const double*> places)[i * VEC]))):
            for k in range(VEC):
                sums[indices[i * VEC + k]] += x[i * VEC + k]
        else:
            sums[indices[i * VEC]] += total((<const vec*> x)[i])
    for i in range(n - n % VEC, n):
        sums[indices[i]] += x[i]
    return True


cdef inline bint run_tile(
    const Code* code, const Instruction* step, const size_t* spaces, Py_ssize_t start, Py_ssize_t n
) noexcept nogil:
    """Does one instruction for the n rows from `start`. Returns False to defer the point."""
    if step.opcode == op.LOOP:  # an inner loop over strips, which `a` has the chain for
        run_chain(<const ChainLink*> step.a, spaces, n, not start)
        return True
    cdef const vec* x = <const vec*> address(spaces, step.a)
    cdef double* number = address(spaces, step.out)
    cdef vec* out = <vec*> number
    cdef Py_ssize_t i, count = ceil_div(n, VEC)
    cdef int64_t opcode = step.opcode
    cdef vec low, high
    cdef mask wrong = no_lane()
    if opcode == op.SUM_LOGS or opcode == op.SUM_LOG1PS:  # which leave a product in b
        if not start:
            number[0], address(spaces, step.b)[0] = 0, opcode == op.SUM_LOGS
        if opcode == op.SUM_LOGS:
            add_logs(x, n, number, address(spaces, step.b))
        else:
            add_log1ps(x, n, number, address(spaces, step.b))
    elif opcode == op.MIN:
        number[0] = tile_min(x, 1, n, number[0] if start else INFINITY)
    elif opcode == op.MAX:
        number[0] = -tile_min(x, -1, n, -number[0] if start else INFINITY)
    elif opcode == op.LOG and stride(step.b):  # a is the exponential of b
        logs_of_exps(x, <const vec*> address(spaces, step.b), n, out)
    elif op.EXP <= opcode <= op.GAMMALN:
        elementary_tile(opcode, x, n, out)
    elif opcode == op.WHOLE:  # an integer, which must lie from b to c; adding 0 turns -0 into 0
        low, high = splat(address(spaces, step.b)[0]), splat(address(spaces, step.c)[0])
        for i in range(count):
            wrong |= within(i, n) & ~is_within(x[i], low, high)
            out[i] = x[i] + splat(0)
        return not any_lane(wrong)
    elif opcode == op.CALL:
        call(code, step, spaces, n)
    elif opcode == op.ARANGE:
        for i in range(count):
            out[i] = lane_numbers() + <double> (start + i * VEC)
    elif opcode >= op.SUM_BY:
        return scatter(step, spaces, start, n)
    else:
        return look_up(step, spaces, start, n)
    return True
