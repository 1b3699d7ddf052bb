"""Runs a lowered expression graph, a tile of rows at a time, in vector registers."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from core.vector cimport (
    LINE, VEC, ceil_div, line_start, splat, total, uvec, vec, vmin,
)
from graph.borrowed cimport argsort, borrow, call_ufunc, sort
from graph.columns cimport (
    bincount, compress, inversions, least_lane, repeat, search, spread, successor,
    sums_before, weighted_select, within,
)
from graph.lanes cimport (
    any_lane, blend, clamped_indices, first_lane, is_equal, is_less, is_less_equal, is_not_equal,
    lane_numbers, mask, no_lane, only, to_single, truth, vabs, vfloor, vrint, vsqrt,
)
from graph.matrices cimport run_on_matrices
from graph.program cimport TILE, Borrowed, Code, Instruction, run_point, set_number

cnp.import_array()
TILE_ROWS = TILE


cpdef enum Verdict:
    PASSED
    OTHER_PATH  # a guard failed, so the function would have taken another branch
    DEFERRED  # a check failed, so only the function itself can give the value


cpdef enum Space:
    NUMBER, CONSTANT_NUMBER  # the same for every row
    BUFFER, CONSTANT_BUFFER  # read from its start: a tile, or a whole column
    COLUMN, CONSTANT_COLUMN  # read from the row at which the tile starts


cpdef enum Opcode:
    # These work on a number, or on a tile inside a loop.
    COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, ABSOLUTE, SQRT, FLOOR, RINT, MINIMUM, MAXIMUM
    LESS, LESS_EQUAL, EQUAL, NOT_EQUAL, WHERE, SINGLE, WHOLE, CALL, ARANGE, TAKE, SLICE
    EACH, TILED, SEARCHSORTED, SUM, DOT, MIN, MAX
    # These stand outside loops.
    LOOP, GUARD, CHECK, COMPRESS, REPEAT, PLACE, PUT, BINCOUNT, SUMS_BEFORE, CUMSUM, CUMPROD
    CUMMIN, CUMMAX, SORT, ARGSORT, SELECT, SUCCESSOR, INVERSIONS, MATRIX


cdef inline vec* address(double** spaces, int64_t operand) noexcept nogil:
    return <vec*> (<char*> spaces[operand & 7] + (operand & ~7))


cdef inline Py_ssize_t stride(int64_t operand) noexcept nogil:
    """0 for a number, and 1 for rows."""
    return operand & 6 != 0


cdef inline Py_ssize_t whole_number(double** spaces, int64_t operand) noexcept nogil:
    cdef double value = first_lane(address(spaces, operand)[0])
    return <Py_ssize_t> value if -1e18 < value < 1e18 else -1


cdef inline vec weighted(vec weights, vec x) noexcept nogil:
    """A row of no weight counts for nothing, even if its value is NaN or infinite."""
    return only(is_not_equal(weights, splat(0)), x) * weights


cdef inline vec tile_sum(const vec* weights, const vec* x, Py_ssize_t n) noexcept nogil:
    """Without `weights`, each row has a weight of 1."""
    cdef vec sums[4]
    cdef Py_ssize_t i, u, whole = n // VEC
    for u in range(4):
        sums[u] = splat(0)
    for i in range(0, whole - 3, 4):
        for u in range(4):
            sums[u] += weighted(weights[i + u], x[i + u]) if weights else x[i + u]
    for i in range(whole & ~3, ceil_div(n, VEC)):
        sums[0] += only(within(i, n), weighted(weights[i], x[i]) if weights else x[i])
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline vec tile_min(const vec* x, double sign, Py_ssize_t n, vec least) noexcept nogil:
    """Of `sign` times x. A lane that is NaN stays so."""
    cdef vec other = splat(INFINITY), value
    cdef mask has_nan = is_not_equal(least, least)
    cdef Py_ssize_t i, whole = n // VEC
    for i in range(whole):
        least, other = other, vmin(sign * x[i], least)
        has_nan |= is_not_equal(x[i], x[i])
    if n % VEC:
        value = blend(within(whole, n), sign * x[whole], splat(INFINITY))
        least, has_nan = vmin(value, least), has_nan | is_not_equal(value, value)
    return splat(NAN) if any_lane(has_nan) else vmin(least, other)


cdef inline bint run_tile(
    const Code* code, const Instruction* step, double** spaces, Py_ssize_t start, Py_ssize_t n,
    bint is_last,
) noexcept nogil:
    """Does one instruction for n rows. Returns False if the point must be deferred."""
    cdef vec* out = address(spaces, step.out)
    cdef const vec* a = address(spaces, step.a)
    cdef const vec* b = address(spaces, step.b)
    cdef const vec* c
    cdef Py_ssize_t sa = stride(step.a), sb = stride(step.b), sc
    cdef Py_ssize_t i, first, size, count = (n + VEC - 1) // VEC
    cdef Opcode opcode = <Opcode> step.opcode
    cdef vec x, y
    cdef mask wrong
    cdef uint64_t indices[TILE]
    cdef char* arguments[5]
    cdef cnp.npy_intp steps[5]
    if opcode == ADD:
        for i in range(count):
            out[i] = a[i * sa] + b[i * sb]
    elif opcode == SUBTRACT:
        for i in range(count):
            out[i] = a[i * sa] - b[i * sb]
    elif opcode == MULTIPLY:
        for i in range(count):
            out[i] = a[i * sa] * b[i * sb]
    elif opcode == DIVIDE:
        for i in range(count):
            out[i] = a[i * sa] / b[i * sb]
    elif opcode == COPY:
        for i in range(count):
            out[i] = a[i * sa]
    elif opcode == NEGATIVE:
        for i in range(count):
            out[i] = -a[i]
    elif opcode == ABSOLUTE:
        for i in range(count):
            out[i] = vabs(a[i])
    elif opcode == SQRT:
        for i in range(count):
            out[i] = vsqrt(a[i])
    elif opcode == FLOOR:
        for i in range(count):
            out[i] = vfloor(a[i])
    elif opcode == RINT:
        for i in range(count):
            out[i] = vrint(a[i])
    elif opcode == SINGLE:
        for i in range(count):
            out[i] = to_single(a[i])
    elif opcode == MINIMUM:
        for i in range(count):
            x, y = a[i * sa], b[i * sb]
            out[i] = blend(is_less(x, y) | is_not_equal(x, x), x, y)
    elif opcode == MAXIMUM:
        for i in range(count):
            x, y = a[i * sa], b[i * sb]
            out[i] = blend(is_less(y, x) | is_not_equal(x, x), x, y)
    elif opcode == LESS:
        for i in range(count):
            out[i] = truth(is_less(a[i * sa], b[i * sb]))
    elif opcode == LESS_EQUAL:
        for i in range(count):
            out[i] = truth(is_less_equal(a[i * sa], b[i * sb]))
    elif opcode == EQUAL:
        for i in range(count):
            out[i] = truth(is_equal(a[i * sa], b[i * sb]))
    elif opcode == NOT_EQUAL:
        for i in range(count):
            out[i] = truth(is_not_equal(a[i * sa], b[i * sb]))
    elif opcode == WHERE:
        c, sc = address(spaces, step.c), stride(step.c)
        for i in range(count):
            out[i] = blend(is_not_equal(a[i * sa], splat(0)), b[i * sb], c[i * sc])
    elif opcode == WHOLE:  # an integer, which must lie from b to c; adding 0 turns -0 into 0
        c, wrong = address(spaces, step.c), no_lane()
        for i in range(count):
            wrong |= within(i, n) & ~(is_less_equal(b[0], a[i]) & is_less_equal(a[i], c[0]))
            out[i] = a[i] + splat(0)
        return not any_lane(wrong)
    elif opcode == CALL:
        for i in range(4):
            arguments[i] = <char*> address(spaces, (&step.a)[i])
            steps[i] = sizeof(double) * stride((&step.a)[i])
        call_ufunc(code.borrowed + step.setting, arguments, steps, <char*> out, n)
        if n == 1:
            out[0] = splat(first_lane(out[0]))
    elif opcode == ARANGE:
        for i in range(count):
            out[i] = lane_numbers() + <double> (start + i * VEC)
    elif opcode == TAKE:
        size = max(min(whole_number(spaces, step.length), step.size), 1)
        for i in range(count):
            (<uvec*> indices)[i] = clamped_indices(b[i], splat(size - 1))
        for i in range(count * VEC):
            (<double*> out)[i] = (<const double*> a)[indices[i]]
    elif opcode == SLICE:  # from b, in steps of `setting`
        first = whole_number(spaces, step.b) + start * step.setting
        size = min(whole_number(spaces, step.length), step.size)
        if n and not (0 <= first < size and 0 <= first + (n - 1) * step.setting < size):
            return False
        if step.setting == 1:
            for i in range(count):
                out[i] = (<const vec*> (<const double*> a + first))[i]
        else:
            for i in range(n):
                (<double*> out)[i] = (<const double*> a)[first + i * step.setting]
    elif opcode == EACH or opcode == TILED:
        size = min(whole_number(spaces, step.length), step.size)
        return spread(
            <const double*> a, size, whole_number(spaces, step.b), opcode == EACH, start, n,
            <double*> out,
        )
    elif opcode == SEARCHSORTED:
        size = max(min(whole_number(spaces, step.length), step.size), 0)
        for i in range(n):
            (<double*> out)[i] = search(
                <const double*> a, size, (<const double*> b)[i], step.setting
            )
        if n == 1:
            out[0] = splat(first_lane(out[0]))
    elif opcode == SUM or opcode == DOT:
        x = tile_sum(NULL, a, n) if opcode == SUM else tile_sum(a, b, n)
        if start:
            x += out[0]
        out[0] = splat(total(x)) if is_last else x
    elif opcode == MIN:
        x = tile_min(a, 1, n, out[0] if start else splat(INFINITY))
        out[0] = splat(least_lane(x)) if is_last else x
    elif opcode == MAX:
        x = tile_min(a, -1, n, out[0] if start else splat(INFINITY))
        out[0] = splat(-least_lane(x)) if is_last else x
    return True


cdef inline void accumulate(
    Opcode opcode, const double* x, Py_ssize_t n, double* out
) noexcept nogil:
    """Row by row, as NumPy does, so that the rounding is the same."""
    cdef Py_ssize_t i, nan_from = n
    cdef double so_far = x[0]
    out[0] = so_far
    if opcode == CUMSUM:
        for i in range(1, n):
            so_far += x[i]
            out[i] = so_far
    elif opcode == CUMPROD:
        for i in range(1, n):
            so_far *= x[i]
            out[i] = so_far
    else:
        for i in range(n):
            if x[i] != x[i]:
                nan_from = i
                break
            so_far = min(so_far, x[i]) if opcode == CUMMIN else max(so_far, x[i])
            out[i] = so_far
        for i in range(nan_from, n):
            out[i] = NAN


cdef bint run_on_column(
    const Code* code, const Instruction* step, double** spaces, Py_ssize_t n
) noexcept nogil:
    """Does an instruction that needs all n rows at once. Returns False to defer the point."""
    cdef double* out = <double*> address(spaces, step.out)
    cdef const double* a = <double*> address(spaces, step.a)
    cdef const double* b = <double*> address(spaces, step.b)
    cdef const double* c = <double*> address(spaces, step.c)
    cdef double* work = <double*> address(spaces, step.d)
    cdef Opcode opcode = <Opcode> step.opcode
    cdef Py_ssize_t i, size
    if opcode == COMPRESS:
        compress(<const vec*> a, <const vec*> b, n, out)
    elif opcode == REPEAT:  # here and below, `setting` is the room in `out`
        return repeat(a, b, n, out, step.setting)
    elif opcode == PLACE:  # copy a, which is a column or a number, to row b of the result
        size = whole_number(spaces, step.b)
        if not 0 <= size <= step.setting - n:
            return False
        memcpy(out + size, a, n * sizeof(double))
    elif opcode == PUT:  # store the values b at the rows a
        for i in range(n):
            if 0 <= a[i] < step.setting:
                out[<Py_ssize_t> a[i]] = b[i]
    elif opcode == BINCOUNT:
        size = whole_number(spaces, step.c)
        if not 0 <= size <= step.setting:
            return False
        bincount(a, b, n, out, size)
    elif opcode == SUMS_BEFORE:
        if n >= step.setting:
            return False
        sums_before(<const vec*> a, n, out)
    elif opcode == SORT:
        return sort(code.borrowed + step.setting, a, n, out)
    elif opcode == ARGSORT:
        return argsort(code.borrowed + step.setting, a, n, work, out)
    elif opcode == SELECT:
        set_number(out, 0, weighted_select(<const vec*> a, <const vec*> b, n, c[0], work))
    elif opcode == SUCCESSOR:
        set_number(out, 0, successor(<const vec*> a, <const vec*> b, n, c[0], work[0]))
    elif opcode == INVERSIONS:
        set_number(out, 0, inversions(a, b, n, work))
    elif opcode == MATRIX:
        run_on_matrices(a, b, c, out)
    else:
        accumulate(opcode, a, n, out)
    return True


cdef int run(const Code* code, double* scratch) noexcept nogil:
    cdef double* spaces[8]
    cdef const Instruction* step = code.instructions
    cdef const Instruction* end = step + code.n_instructions
    cdef Py_ssize_t k, n, tile, start
    for k in range(4):
        spaces[2 * k], spaces[2 * k + 1] = scratch, <double*> code.constants
    while step < end:
        if step.opcode < LOOP:
            if not run_tile(code, step, spaces, 0, 1, True):
                return DEFERRED
        elif step.opcode == GUARD or step.opcode == CHECK:
            if first_lane(address(spaces, step.a)[0]) == 0:
                return OTHER_PATH if step.opcode == GUARD else DEFERRED
        else:
            n = whole_number(spaces, step.length)
            if not 0 <= n <= step.size:
                return DEFERRED
            if step.opcode == LOOP:
                for tile in range(max(ceil_div(n, TILE), 1)):
                    start = tile * TILE
                    spaces[<int> COLUMN] = scratch + start
                    spaces[<int> CONSTANT_COLUMN] = <double*> code.constants + start
                    for k in range(1, step.setting + 1):
                        if not run_tile(
                            code, step + k, spaces, start, min(n - start, <Py_ssize_t> TILE),
                            start + TILE >= n,
                        ):
                            return DEFERRED
                step += step.setting
            elif not run_on_column(code, step, spaces, n):
                return DEFERRED
        step += 1
    return PASSED


@cython.final
cdef class Program:
    """Each row of `instructions` is an Instruction. `constants` starts on a cache line."""

    cdef Code code
    cdef tuple arrays  # which keeps them alive

    def __init__(
        self, const int64_t[:, ::1] instructions, const double[::1] constants, list functions,
        const int64_t[::1] outputs, Py_ssize_t scratch_size,
    ):
        cdef unsigned char[::1] memory = np.empty((len(functions) + 1) * sizeof(Borrowed), np.uint8)
        cdef Borrowed* borrowed = <Borrowed*> &memory[0]
        cdef Py_ssize_t k
        for k, function in enumerate(functions):
            borrowed[k] = borrow(function)
        self.arrays = instructions, constants, functions, outputs, memory
        self.code = Code(
            <const Instruction*> &instructions[0, 0], borrowed, &constants[0], &outputs[0],
            instructions.shape[0], outputs.shape[0], scratch_size, run,
        )

    @property
    def capsule(self):
        """What `code_of` in program.pxd reads. It is valid while the program lives."""
        return PyCapsule_New(&self.code, "bootmix program", NULL)


cdef int evaluate_point(
    const Code* code, const int64_t* offsets, const int64_t* widths, Py_ssize_t n_inputs,
    const double* point, double* scratch, double* out,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n_inputs):
        set_number(scratch, offsets[k], point[0])
        memcpy(scratch + offsets[k], point, widths[k] * sizeof(double))
        point += widths[k]
    return run_point(code, scratch, out)


def evaluate(
    Program program not None, const int64_t[::1] offsets, const int64_t[::1] widths,
    const double[:, ::1] points, int n_threads,
):
    """The outputs, as (point, output), and each point's Verdict.

    A point holds its inputs one after another. Each has its width and its offset in the scratch.
    """
    cdef const Code* code = &program.code
    cdef double[:, ::1] scratch = np.zeros((n_threads, code.scratch_size + LINE))
    values, verdicts = np.empty((points.shape[0], code.n_outputs)), np.empty(len(points), np.uint8)
    cdef double[:, ::1] out = values
    cdef unsigned char[::1] found = verdicts
    cdef Py_ssize_t p
    for p in prange(points.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        found[p] = evaluate_point(
            code, &offsets[0], &widths[0], offsets.shape[0], &points[p, 0],
            line_start(&scratch[threadid(), 0]), &out[p, 0],
        )
    return values, verdicts
