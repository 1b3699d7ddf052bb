# NumPy's own compiled loops, which need no GIL: those of any ufunc, SciPy's too, and its sorts.
#
# Borrowing them gives NumPy's last digits, and the order in which its `argsort` leaves ties.

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from graph.program cimport Borrowed


cdef extern from *:
    """
    #define SORT_OF(type, kind) ((void*) PyDataType_GetArrFuncs(type)->sort[kind])
    #define ARGSORT_OF(type, kind) ((void*) PyDataType_GetArrFuncs(type)->argsort[kind])
    """
    void* SORT_OF(cnp.dtype, int kind)
    void* ARGSORT_OF(cnp.dtype, int kind)


ctypedef void (*UfuncLoop)(char**, cnp.npy_intp*, cnp.npy_intp*, void*) noexcept nogil
ctypedef int (*Sort)(void*, cnp.npy_intp, void*) noexcept nogil
ctypedef int (*Argsort)(void*, cnp.npy_intp*, cnp.npy_intp, void*) noexcept nogil


cdef inline Borrowed borrow(function) except *:
    """A ufunc's loop for doubles, or else the sort given as (name, dtype, whether it is stable)."""
    cdef Borrowed found = Borrowed(NULL, NULL, 0, 0, False)
    cdef cnp.ufunc ufunc
    cdef cnp.dtype dtype
    cdef int index
    if isinstance(function, tuple):
        name, dtype, stable = function
        index = cnp.NPY_MERGESORT if stable else cnp.NPY_QUICKSORT
        found.function = SORT_OF(dtype, index) if name == "sort" else ARGSORT_OF(dtype, index)
        found.item_size, found.is_float = dtype.itemsize, dtype.kind == ord("f")
    else:
        ufunc, index = function, function.types.index("d" * function.nin + "->d")
        found.function, found.n_inputs = <void*> ufunc.functions[index], ufunc.nin
        found.data = ufunc.data[index] if ufunc.data else NULL
    if not found.function:
        raise NotImplementedError(f"NumPy has no compiled loop for {function}.")
    return found


cdef inline void call_ufunc(
    const Borrowed* ufunc, char** arguments, cnp.npy_intp* steps, char* out, cnp.npy_intp n
) noexcept nogil:
    """`arguments` and `steps` have room for the output after the inputs."""
    arguments[ufunc.n_inputs], steps[ufunc.n_inputs] = out, sizeof(double)
    (<UfuncLoop> ufunc.function)(arguments, &n, steps, ufunc.data)


cdef inline bint sort(
    const Borrowed* sorter, const double* values, Py_ssize_t n, double* out
) noexcept nogil:
    """Returns whether it succeeded."""
    memcpy(out, values, n * sizeof(double))
    return n < 2 or (<Sort> sorter.function)(out, n, NULL) == 0


cdef inline bint argsort(
    const Borrowed* sorter, const double* values, Py_ssize_t n, double* work, double* out
) noexcept nogil:
    """The order of ties depends on the type, so the values are sorted as the type they stand for.

    `work` has room for 2 n.
    """
    cdef cnp.npy_intp* order = <cnp.npy_intp*> (work + n)
    cdef Py_ssize_t i
    for i in range(n):
        order[i] = i
    if sorter.is_float and sorter.item_size == 8:
        memcpy(work, values, n * sizeof(double))
    elif sorter.is_float:
        for i in range(n):
            (<float*> work)[i] = <float> values[i]
    elif sorter.item_size == 8:
        for i in range(n):
            (<int64_t*> work)[i] = <int64_t> values[i]
    else:
        for i in range(n):
            (<int32_t*> work)[i] = <int32_t> values[i]
    if n > 1 and (<Argsort> sorter.function)(work, order, n, NULL):
        return False
    for i in range(n):
        out[i] = order[i]
    return True
