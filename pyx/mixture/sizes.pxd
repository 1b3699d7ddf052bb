# Small sizes as types. A function that takes a `Size` is compiled once for each, and so can keep a
# block of `sizeof(Size)` sums in registers, whether or not the C compiler chooses to inline it.

cdef struct One:
    char items[1]


cdef struct Two:
    char items[2]


cdef struct Three:
    char items[3]


cdef struct Four:
    char items[4]


ctypedef fused Size:
    One
    Two
    Three
    Four


cdef extern from *:
    One* ONE "NULL"
    Two* TWO "NULL"
    Three* THREE "NULL"
    Four* FOUR "NULL"
