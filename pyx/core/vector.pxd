# Vector types. Cython takes them for scalars, so `a * b + c` compiles to vector instructions.

from libc.stdint cimport uint16_t, uint32_t, uint64_t


cdef extern from "vector.h" nogil:
    enum: VEC  # doubles in a `vec`

    ctypedef double vec
    ctypedef uint64_t uvec
    ctypedef uint32_t index32
    ctypedef uint16_t index16

    vec splat(double x)
    vec lanes_of(const double* values)
    uvec ulanes_of(const uint64_t* values)
    uvec bits_of(vec x)
    vec from_bits(uvec x)
    vec where_less(vec a, vec b, vec x, vec y)
    vec vmin(vec a, vec b)
    vec vmax(vec a, vec b)
    double total(vec x)
    void add_totals(double* out, vec a, vec b, vec c, vec d)
    void transpose_pairs(const char** rows, long at, double* first, double* second)
    void prefetch "__builtin_prefetch"(const void* address)

    uvec usplat(uint64_t x)
    uvec multiply_low_halves(uvec a, uvec b)
    uvec high_halves(uvec a, uvec b)
    uvec high_half(uvec a)
    uvec low_halves(uvec a, uvec b)
    uvec lesser_halves(uvec a, uvec b)
    uvec halves_below(uvec halves, uint32_t limit)
    vec look_up(const double* table, int size, uvec index)
    bint any_bit(uvec a)


cdef enum:
    LINE = 8  # doubles in a cache line


cdef inline double* line_start(double* scratch) noexcept nogil:
    """The first cache-line boundary in `scratch`, which has LINE doubles to spare."""
    return <double*> ((<size_t> scratch + 63) & ~(<size_t> 63))


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b
