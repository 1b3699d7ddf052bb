# The instructions that work row by row. A loop runs each of them on one tile of one point's rows.

cimport numpy as cnp
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from core cimport enums as op
from core.vector cimport VEC, ceil_div, splat, total, uvec, vec, vmin
from graph.borrowed cimport call_ufunc
from graph.columns cimport collect, least_lane, search, spread, within
from graph.elementary cimport elementary_tile, sum_of_log1ps, sum_of_logs
from graph.lanes cimport (
    any_lane, blend, clamped_indices, is_equal, is_less, is_less_equal, is_not_equal, lane_numbers,
    mask, no_lane, only, quotient, reciprocal, rounded_product, to_single, truth, vabs, vfloor,
    vrint, vsqrt,
)
from graph.program cimport TILE, Code, Instruction, address


cdef struct Operand:
    const vec* rows
    Py_ssize_t stride  # 0 for a number, and 1 for rows


cdef inline Py_ssize_t stride(int64_t operand) noexcept nogil:
    return operand & 6 != 0


cdef inline Operand in_tile(const size_t* spaces, int64_t operand, vec* spare) noexcept nogil:
    """A point's number is spread over the `spare` vector."""
    cdef const double* start = address(spaces, operand)
    spare[0] = splat(start[0])
    return Operand(<const vec*> start, 1) if stride(operand) else Operand(spare, 0)


cdef inline vec at(Operand x, Py_ssize_t i) noexcept nogil:
    return x.rows[i * x.stride]


cdef inline Py_ssize_t whole_number(const size_t* spaces, int64_t operand) noexcept nogil:
    cdef double value = address(spaces, operand)[0]
    return <Py_ssize_t> value if -1e18 < value < 1e18 else -1


cdef inline Py_ssize_t table_size(const size_t* spaces, const Instruction* step) noexcept nogil:
    """The rows of the whole column that a look-up reads."""
    return max(min(whole_number(spaces, step.length), step.size), 0)


cdef inline mask is_within(vec x, vec low, vec high) noexcept nogil:
    return is_less_equal(low, x) & is_less_equal(x, high)


cdef inline bint arithmetic(
    int64_t opcode, Operand a, Operand b, Operand c, Py_ssize_t count, vec* out
) noexcept nogil:
    """Works lane by lane, whether the lanes are rows or points. Returns False for other opcodes."""
    cdef Py_ssize_t i
    cdef vec x, y
    if opcode == op.ADD:
        for i in range(count):
            out[i] = at(a, i) + at(b, i)
    elif opcode == op.SUBTRACT:
        for i in range(count):
            out[i] = at(a, i) - at(b, i)
    elif opcode == op.MULTIPLY:
        for i in range(count):
            out[i] = at(a, i) * at(b, i)
    elif opcode == op.DIVIDE:
        for i in range(count):
            out[i] = at(a, i) / at(b, i)
    elif opcode == op.MULTIPLY_ADD:
        for i in range(count):
            out[i] = rounded_product(at(a, i), at(b, i)) + at(c, i)
    elif opcode == op.MULTIPLY_SUBTRACT:
        for i in range(count):
            out[i] = rounded_product(at(a, i), at(b, i)) - at(c, i)
    elif opcode == op.SUBTRACT_PRODUCT:
        for i in range(count):
            out[i] = at(c, i) - rounded_product(at(a, i), at(b, i))
    elif opcode == op.COPY:
        for i in range(count):
            out[i] = at(a, i)
    elif opcode == op.NEGATIVE:
        for i in range(count):
            out[i] = -a.rows[i]
    elif opcode == op.ABSOLUTE:
        for i in range(count):
            out[i] = vabs(a.rows[i])
    elif opcode == op.SQRT:
        for i in range(count):
            out[i] = vsqrt(a.rows[i])
    elif opcode == op.FLOOR:
        for i in range(count):
            out[i] = vfloor(a.rows[i])
    elif opcode == op.RINT:
        for i in range(count):
            out[i] = vrint(a.rows[i])
    elif opcode == op.SINGLE:
        for i in range(count):
            out[i] = to_single(a.rows[i])
    elif opcode == op.MINIMUM:
        for i in range(count):
            x, y = at(a, i), at(b, i)
            out[i] = blend(is_less(x, y) | is_not_equal(x, x), x, y)
    elif opcode == op.MAXIMUM:
        for i in range(count):
            x, y = at(a, i), at(b, i)
            out[i] = blend(is_less(y, x) | is_not_equal(x, x), x, y)
    elif opcode == op.LESS:
        for i in range(count):
            out[i] = truth(is_less(at(a, i), at(b, i)))
    elif opcode == op.LESS_EQUAL:
        for i in range(count):
            out[i] = truth(is_less_equal(at(a, i), at(b, i)))
    elif opcode == op.EQUAL:
        for i in range(count):
            out[i] = truth(is_equal(at(a, i), at(b, i)))
    elif opcode == op.NOT_EQUAL:
        for i in range(count):
            out[i] = truth(is_not_equal(at(a, i), at(b, i)))
    elif opcode == op.WHERE:
        for i in range(count):
            out[i] = blend(is_not_equal(at(a, i), splat(0)), at(b, i), at(c, i))
    else:
        return False
    return True


cdef inline vec summand(int64_t opcode, const vec* a, const vec* b, Py_ssize_t i) noexcept nogil:
    """In a `DOT`, a row of no weight counts for nothing, even if its value is NaN or infinite."""
    if opcode == op.DOT:
        return only(is_not_equal(a[i], splat(0)), b[i]) * a[i]
    return a[i] if opcode == op.SUM else rounded_product(a[i], b[i])


cdef inline double tile_sum(
    int64_t opcode, const vec* a, const vec* b, Py_ssize_t n
) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, u, whole = n // VEC
    for u in range(4):
        sums[u] = splat(0)
    for i in range(0, whole - 3, 4):
        for u in range(4):
            sums[u] += summand(opcode, a, b, i + u)
    for i in range(whole & ~3, ceil_div(n, VEC)):
        sums[0] += only(within(i, n), summand(opcode, a, b, i))
    return total((sums[0] + sums[1]) + (sums[2] + sums[3]))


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
    cdef Py_ssize_t i, first, size = table_size(spaces, step), count = ceil_div(n, VEC)
    cdef uint64_t indices[TILE]
    if step.opcode == op.TAKE:
        for i in range(count):
            (<uvec*> indices)[i] = clamped_indices((<const vec*> b)[i], splat(max(size - 1, 0)))
        for i in range(count * VEC):
            out[i] = table[indices[i]]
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
    cdef vec spare[3]
    cdef Operand a = in_tile(spaces, step.a, spare), b = in_tile(spaces, step.b, spare + 1)
    cdef Operand c = in_tile(spaces, step.c, spare + 2)
    cdef double* number = address(spaces, step.out)
    cdef vec* out = <vec*> number
    cdef Py_ssize_t i, count = ceil_div(n, VEC)
    cdef int64_t opcode = step.opcode
    cdef vec inverse
    cdef mask wrong = no_lane()
    if arithmetic(opcode, a, b, c, count, out):
        return True
    elif opcode == op.QUOTIENT and b.stride:
        for i in range(count):
            out[i] = quotient(at(a, i), b.rows[i], reciprocal(b.rows[i]))
    elif opcode == op.QUOTIENT:
        inverse = reciprocal(b.rows[0])
        for i in range(count):
            out[i] = quotient(a.rows[i], b.rows[0], inverse)
    elif opcode == op.SUM:
        number[0] = (number[0] if start else 0) + tile_sum(op.SUM, a.rows, NULL, n)
    elif opcode == op.SUM_PRODUCTS:
        number[0] = (number[0] if start else 0) + tile_sum(op.SUM_PRODUCTS, a.rows, b.rows, n)
    elif opcode == op.DOT:
        number[0] = (number[0] if start else 0) + tile_sum(op.DOT, a.rows, b.rows, n)
    elif opcode == op.SUM_LOGS:
        number[0] = (number[0] if start else 0) + sum_of_logs(a.rows, n)
    elif opcode == op.SUM_LOG1PS:
        number[0] = (number[0] if start else 0) + sum_of_log1ps(a.rows, n)
    elif opcode == op.MIN:
        number[0] = tile_min(a.rows, 1, n, number[0] if start else INFINITY)
    elif opcode == op.MAX:
        number[0] = -tile_min(a.rows, -1, n, -number[0] if start else INFINITY)
    elif op.EXP <= opcode <= op.GAMMALN:
        elementary_tile(opcode, a.rows, n, out)
    elif opcode == op.WHOLE:  # an integer, which must lie from b to c; adding 0 turns -0 into 0
        for i in range(count):
            wrong |= within(i, n) & ~is_within(a.rows[i], b.rows[0], c.rows[0])
            out[i] = a.rows[i] + splat(0)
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
