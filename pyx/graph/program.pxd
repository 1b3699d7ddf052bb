# A lowered graph, as other kernels see it. They fill its inputs, call `run`, and read its outputs.
#
# Every value is a double. One run takes several points, each in a lane. A number is a vector with
# a lane for each point, so one instruction serves them all. A column's vectors run along its rows,
# and the points take turns. The scratch has a part of `scratch_size` doubles for each lane's whole
# columns, and the first part also holds the numbers and the tiles.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from core.enums cimport (
    BUFFER, CONSTANT_BUFFER, CONSTANT_NUMBER, DEFERRED, IN_TILE, NUMBER, OTHER_PATH, PASSED,
    Verdict,
)
from core.vector cimport splat, vec


cdef enum:
    TILE = 256  # the rows that a loop's instructions take at a time, so that they stay in L1


cdef struct Instruction:
    # An operand is the offset of a double, in bytes, plus the Space in which it lies. The offset
    # of a constant column is its address, so that programs can share it.
    int64_t opcode, out, a, b, c, d
    int64_t length  # the operand that holds the length of a loop or of a whole column
    int64_t size  # the most that `length` may be
    int64_t setting  # a loop's instructions, a function's or a guard's number, or a flag


cdef struct Borrowed:
    void* function
    void* data
    int n_inputs  # of a ufunc
    int item_size  # of the type that a sort takes
    bint is_float


cdef struct Output:
    int64_t operand, width


cdef struct Code:
    const Instruction* instructions
    const Borrowed* borrowed
    const double* numbers  # those that are constant
    const Output* outputs
    Py_ssize_t n_instructions, n_outputs, width, scratch_size
    int most_lanes
    # It takes the scratch and a bit for each lane, and returns those that passed. For each other,
    # `failed` has the number of the guard that it failed, or -1 if it is deferred.
    unsigned int (*run)(const Code*, double*, unsigned int lanes, int* failed) noexcept nogil


cdef inline const Code* code_of(program) except NULL:
    return <const Code*> PyCapsule_GetPointer(program.capsule, "bootmix program")


cdef inline void set_number(double* scratch, Py_ssize_t offset, double value) noexcept nogil:
    (<vec*> (scratch + offset))[0] = splat(value)


cdef inline void find_spaces(
    const Code* code, const double* scratch, int lane, size_t* spaces
) noexcept nogil:
    spaces[<int> NUMBER] = <size_t> (scratch + lane)
    spaces[<int> CONSTANT_NUMBER] = <size_t> code.numbers
    spaces[<int> BUFFER] = <size_t> (scratch + lane * code.scratch_size)
    spaces[<int> CONSTANT_BUFFER] = 0
    spaces[<int> IN_TILE] = <size_t> scratch


cdef inline double* address(const size_t* spaces, int64_t operand) noexcept nogil:
    return <double*> (spaces[operand & 7] + (operand & ~7))


cdef inline void read_outputs(
    const Code* code, const double* scratch, int lane, double* out
) noexcept nogil:
    cdef size_t spaces[8]
    cdef Output output
    cdef Py_ssize_t k
    find_spaces(code, scratch, lane, spaces)
    for k in range(code.n_outputs):
        output = code.outputs[k]
        if output.width == 1:
            out[0] = address(spaces, output.operand)[0]
        else:
            memcpy(out, address(spaces, output.operand), output.width * sizeof(double))
        out += output.width


cdef inline Verdict run_point(const Code* code, double* scratch, double* out) noexcept nogil:
    cdef int failed
    cdef bint passed = code.run(code, scratch, 1, &failed)
    read_outputs(code, scratch, 0, out)
    return PASSED if passed else DEFERRED if failed < 0 else OTHER_PATH
