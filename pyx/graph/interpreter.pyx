"""Runs a lowered expression graph: numbers for several points at once, and rows in tiles."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cython.parallel cimport prange, threadid
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from core cimport enums as op
from core.vector cimport LINE, VEC, line_start, splat, vec
from graph.borrowed cimport argsort, borrow, sort
from graph.columns cimport (
    bincount, compress, inversions, repeat, search, successor, sums_before, weighted_select,
)
from graph.elementary cimport elementary
from graph.lanes cimport (
    blend, is_equal, is_less, is_less_equal, is_not_equal, lane_bits, lowest_lane, rounded_product,
    to_single, truth, vabs, vfloor, vrint, vsqrt,
)
from graph.matrices cimport run_on_matrices
from graph.program cimport (
    TILE, Borrowed, Code, Instruction, Output, address, find_spaces, run_point, set_number,
)
from graph.tiles cimport call, is_within, run_tile, table_size, whole_number

cnp.import_array()
TILE_ROWS, LANES = TILE, VEC


cdef extern from "chains.h":
    cpdef enum Link:
        LINK_END, LINK_LOAD, LINK_STORE, LINK_ADD, LINK_SUBTRACT, LINK_MULTIPLY, LINK_DIVIDE
        LINK_QUOTIENT, LINK_MINIMUM, LINK_MAXIMUM, LINK_LESS, LINK_LESS_EQUAL, LINK_EQUAL
        LINK_NOT_EQUAL, LINK_MULTIPLY_ADD, LINK_MULTIPLY_SUBTRACT, LINK_SUBTRACT_PRODUCT, LINK_WHERE
        LINK_SQUARE, LINK_NEGATIVE, LINK_ABSOLUTE, LINK_SQRT, LINK_FLOOR, LINK_RINT, LINK_SINGLE
        LINK_SUM, LINK_SUM_SQUARES, LINK_SUM_PRODUCTS, LINK_DOT


cdef inline void accumulate(
    int64_t opcode, const double* x, Py_ssize_t n, double* out
) noexcept nogil:
    """Row by row, as NumPy does, so that the rounding is the same."""
    cdef Py_ssize_t i, nan_from = n
    cdef double so_far = x[0]
    out[0] = so_far
    if opcode == op.CUMSUM:
        for i in range(1, n):
            so_far += x[i]
            out[i] = so_far
    elif opcode == op.CUMPROD:
        for i in range(1, n):
            so_far *= x[i]
            out[i] = so_far
    else:
        for i in range(n):
            if x[i] != x[i]:
                nan_from = i
                break
            so_far = min(so_far, x[i]) if opcode == op.CUMMIN else max(so_far, x[i])
            out[i] = so_far
        for i in range(nan_from, n):
            out[i] = NAN


cdef bint run_on_column(
    const Code* code, const Instruction* step, const size_t* spaces, Py_ssize_t n
) noexcept nogil:
    """Does an instruction that needs all n rows at once. Returns False to defer the point."""
    cdef double* out = address(spaces, step.out)
    cdef const double* a = address(spaces, step.a)
    cdef const double* b = address(spaces, step.b)
    cdef const double* c = address(spaces, step.c)
    cdef double* work = address(spaces, step.d)
    cdef int64_t opcode = step.opcode
    cdef Py_ssize_t i, size
    if opcode == op.COMPRESS:
        compress(<const vec*> a, <const vec*> b, n, out)
    elif opcode == op.REPEAT:  # here and below, `setting` is the room in `out`
        return repeat(a, b, n, out, step.setting)
    elif opcode == op.PLACE:  # copy a, which is a column or a number, to row b of the result
        size = whole_number(spaces, step.b)
        if not 0 <= size <= step.setting - n:
            return False
        memcpy(out + size, a, n * sizeof(double))
    elif opcode == op.PUT:  # store the values b at the rows a
        for i in range(n):
            if 0 <= a[i] < step.setting:
                out[<Py_ssize_t> a[i]] = b[i]
    elif opcode == op.BINCOUNT:
        size = whole_number(spaces, step.c)
        if not 0 <= size <= step.setting:
            return False
        bincount(a, b, n, out, size)
    elif opcode == op.SUMS_BEFORE:
        if n >= step.setting:
            return False
        sums_before(<const vec*> a, n, out)
    elif opcode == op.SORT:
        return sort(code.borrowed + step.setting, a, n, out)
    elif opcode == op.ARGSORT:
        return argsort(code.borrowed + step.setting, a, n, work, out)
    elif opcode == op.SELECT:
        out[0] = weighted_select(<const vec*> a, <const vec*> b, n, c[0], work)
    elif opcode == op.SUCCESSOR:
        out[0] = successor(<const vec*> a, <const vec*> b, n, c[0], work[0])
    elif opcode == op.INVERSIONS:
        out[0] = inversions(a, b, n, work)
    elif opcode == op.MATRIX:
        run_on_matrices(a, b, c, out)
    else:
        accumulate(opcode, a, n, out)
    return True


cdef unsigned int run_loop(
    const Code* code, const Instruction* loop, double* scratch, unsigned int lanes
) noexcept nogil:
    """The points take turns at each tile, so the data are read once. Returns those deferred."""
    cdef size_t spaces[8]
    cdef Py_ssize_t k, n, start = 0
    cdef unsigned int waiting, deferred = 0
    cdef int lane
    while lanes:
        waiting = lanes
        while waiting:
            lane, waiting = lowest_lane(waiting), waiting & (waiting - 1)
            find_spaces(code, scratch, lane, spaces)
            spaces[<int> op.COLUMN] = spaces[<int> op.BUFFER] + start * sizeof(double)
            spaces[<int> op.CONSTANT_COLUMN] = start * sizeof(double)
            n = whole_number(spaces, loop.length)
            if not 0 <= n <= loop.size:
                deferred |= 1 << lane
            else:
                for k in range(1, loop.setting + 1):
                    if not run_tile(code, loop + k, spaces, start, min(n - start, <int64_t> TILE)):
                        deferred |= 1 << lane
                        break
            if start + TILE >= n or deferred & (1 << lane):
                lanes &= ~(1 << lane)
        start += TILE
    return deferred


cdef unsigned int run_by_lane(
    const Code* code, const Instruction* step, double* scratch, unsigned int lanes
) noexcept nogil:
    """Does an instruction for one point after another. Returns those that are deferred."""
    cdef size_t spaces[8]
    cdef unsigned int deferred = 0
    cdef Py_ssize_t n
    cdef double position
    cdef int lane
    while lanes:
        lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
        find_spaces(code, scratch, lane, spaces)
        if step.opcode == op.STORE:
            address(spaces, step.out)[0] = address(spaces, step.a)[0]
        elif step.opcode == op.CALL:
            call(code, step, spaces, 1)
        elif step.opcode == op.TAKE:
            position = min(address(spaces, step.b)[0], table_size(spaces, step) - 1)
            n = <Py_ssize_t> position if position > 0 else 0
            address(spaces, step.out)[0] = address(spaces, step.a)[n]
        elif step.opcode == op.SEARCHSORTED:
            address(spaces, step.out)[0] = search(
                address(spaces, step.a), table_size(spaces, step), address(spaces, step.b)[0],
                step.setting,
            )
        else:
            n = whole_number(spaces, step.length)
            if not (0 <= n <= step.size and run_on_column(code, step, spaces, n)):
                deferred |= 1 << lane
    return deferred


cdef inline vec in_lanes(const size_t* spaces, int64_t operand) noexcept nogil:
    return (<const vec*> address(spaces, operand))[0]


cdef inline vec on_numbers(int64_t opcode, vec a, vec b, vec c) noexcept nogil:
    """The rest of the arithmetic, up to `SINGLE`."""
    if opcode == op.NEGATIVE:
        return -a
    elif opcode == op.ABSOLUTE:
        return vabs(a)
    elif opcode == op.SQRT:
        return vsqrt(a)
    elif opcode == op.FLOOR:
        return vfloor(a)
    elif opcode == op.RINT:
        return vrint(a)
    elif opcode == op.SINGLE:
        return to_single(a)
    elif opcode == op.MINIMUM:
        return blend(is_less(a, b) | is_not_equal(a, a), a, b)
    elif opcode == op.MAXIMUM:
        return blend(is_less(b, a) | is_not_equal(a, a), a, b)
    elif opcode == op.LESS:
        return truth(is_less(a, b))
    elif opcode == op.LESS_EQUAL:
        return truth(is_less_equal(a, b))
    elif opcode == op.EQUAL:
        return truth(is_equal(a, b))
    elif opcode == op.NOT_EQUAL:
        return truth(is_not_equal(a, b))
    elif opcode == op.WHERE:
        return blend(is_not_equal(a, splat(0)), b, c)
    return a


cdef inline const Instruction* run_arithmetic(
    const Instruction* step, const Instruction* end, const size_t* spaces
) noexcept nogil:
    """Does the commonest instructions on numbers, and returns the first that is another.

    Most take the result of the one before. Their `setting` then has a bit for each such operand,
    which comes from a register, as reading it back from memory would take three times as long.
    """
    cdef vec a, b, c, last = splat(0)
    cdef int64_t opcode
    while step < end and op.ADD <= step.opcode <= op.SUBTRACT_PRODUCT:
        opcode = step.opcode
        a = last if step.setting & 1 else (<const vec*> address(spaces, step.a))[0]
        b = last if step.setting & 2 else (<const vec*> address(spaces, step.b))[0]
        if opcode >= op.MULTIPLY_ADD:
            c = last if step.setting & 4 else (<const vec*> address(spaces, step.c))[0]
            a = rounded_product(a, b)
            last = a + c if opcode == op.MULTIPLY_ADD else (
                a - c if opcode == op.MULTIPLY_SUBTRACT else c - a
            )
        elif opcode == op.MULTIPLY:
            last = a * b
        elif opcode == op.DIVIDE:
            last = a / b
        else:
            last = a + b if opcode == op.ADD else a - b
        (<vec*> address(spaces, step.out))[0] = last
        step += 1
    return step


cdef unsigned int run(
    const Code* code, double* scratch, unsigned int lanes, int* failed
) noexcept nogil:
    cdef size_t spaces[8]
    cdef const Instruction* step = code.instructions
    cdef const Instruction* end = step + code.n_instructions
    cdef vec a, b, c
    cdef vec* out
    cdef unsigned int lost
    find_spaces(code, scratch, 0, spaces)
    while True:
        step = run_arithmetic(step, end, spaces)
        if step == end:
            break
        out, lost = <vec*> address(spaces, step.out), 0
        if step.opcode <= op.WHOLE:
            a, b, c = in_lanes(spaces, step.a), in_lanes(spaces, step.b), in_lanes(spaces, step.c)
            if step.opcode <= op.SINGLE:
                out[0] = on_numbers(step.opcode, a, b, c)
            elif step.opcode == op.WHOLE:
                out[0], lost = a + splat(0), lanes & ~lane_bits(is_within(a, b, c))
            else:
                out[0] = elementary(step.opcode, a, lanes)
        elif step.opcode == op.GUARD or step.opcode == op.CHECK:
            lost = lanes & lane_bits(is_equal(in_lanes(spaces, step.a), splat(0)))
        elif step.opcode == op.LOOP:
            lost = run_loop(code, step, scratch, lanes)
        else:
            lost = run_by_lane(code, step, scratch, lanes)
        lanes &= ~lost
        while lost:
            failed[lowest_lane(lost)] = step.setting if step.opcode == op.GUARD else -1
            lost &= lost - 1
        if not lanes:
            break
        step += 1 + (step.setting if step.opcode == op.LOOP else 0)
    return lanes


@cython.final
cdef class Program:
    """Each row of `instructions` is an Instruction, and each of `outputs` an Output.

    `numbers` has a cache line for each constant number. `columns` are the arrays whose addresses
    the instructions hold. A run takes at most `most_lanes` points.
    """

    cdef Code code
    cdef tuple arrays  # which keeps them alive

    def __init__(
        self, const int64_t[:, ::1] instructions, const double[::1] numbers, list columns,
        list functions, const int64_t[:, ::1] outputs, Py_ssize_t scratch_size, int most_lanes,
    ):
        cdef unsigned char[::1] memory = np.empty((len(functions) + 1) * sizeof(Borrowed), np.uint8)
        cdef Borrowed* borrowed = <Borrowed*> &memory[0]
        cdef Py_ssize_t k, width = 0
        for k, function in enumerate(functions):
            borrowed[k] = borrow(function)
        for k in range(outputs.shape[0]):
            width += outputs[k, 1]
        self.arrays = instructions, numbers, columns, functions, outputs, memory
        self.code = Code(
            <const Instruction*> &instructions[0, 0], borrowed, &numbers[0],
            <const Output*> &outputs[0, 0], instructions.shape[0], outputs.shape[0], width,
            scratch_size, min(most_lanes, <int> VEC), run,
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
    values, verdicts = np.empty((points.shape[0], code.width)), np.empty(len(points), np.uint8)
    cdef double[:, ::1] out = values
    cdef unsigned char[::1] found = verdicts
    cdef Py_ssize_t p
    for p in prange(points.shape[0], nogil=True, num_threads=n_threads, schedule="guided"):
        found[p] = evaluate_point(
            code, &offsets[0], &widths[0], offsets.shape[0], &points[p, 0],
            line_start(&scratch[threadid(), 0]), &out[p, 0],
        )
    return values, verdicts
