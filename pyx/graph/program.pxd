# A lowered graph, as other kernels see it. They fill its inputs, call `run`, and read its outputs.
#
# Every value is a double. A number fills a whole vector register, so that one instruction serves
# for numbers and for columns.

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

from core.vector cimport splat, vec


cdef enum:
    TILE = 256  # the rows that a loop's instructions take at a time, so that they stay in L1


cdef struct Instruction:
    # An operand is the offset of a double, in bytes, plus the Space in which it lies.
    int64_t opcode, out, a, b, c, d
    int64_t length  # the operand that holds the length of a loop or of a whole column
    int64_t size  # the most that `length` may be
    int64_t setting  # a loop's instructions, a function's number, or a flag


cdef struct Borrowed:
    void* function
    void* data
    int n_inputs  # of a ufunc
    int item_size  # of the type that a sort takes
    bint is_float


cdef struct Code:
    const Instruction* instructions
    const Borrowed* borrowed
    const double* constants
    const int64_t* outputs  # offsets in the scratch
    Py_ssize_t n_instructions, n_outputs, scratch_size
    int (*run)(const Code*, double* scratch) noexcept nogil  # it returns a Verdict


cdef inline const Code* code_of(program) except NULL:
    return <const Code*> PyCapsule_GetPointer(program.capsule, "bootmix program")


cdef inline void set_number(double* scratch, Py_ssize_t offset, double value) noexcept nogil:
    (<vec*> (scratch + offset))[0] = splat(value)


cdef inline int run_point(const Code* code, double* scratch, double* out) noexcept nogil:
    cdef int verdict = code.run(code, scratch)
    cdef Py_ssize_t k
    for k in range(code.n_outputs):
        out[k] = scratch[code.outputs[k]]
    return verdict
