# The passes over the rows in float64. The files of typed/ serve this and single_tile.pxd.

from core.elementary cimport exp_nonpositive
from core.tiles cimport load_tile
from core.vector cimport vec, where_less

ctypedef double real
ctypedef vec lanes


cdef extern from "../mixture/typed/lanes.h" nogil:
    enum: LANES "VEC"
    enum: ROWS "TILE"  # in a tile, whose strips have as many bytes in either type
    const real LOWEST "(-1e307)"  # the floor of a log density, which keeps responsibilities finite
    const real UNDERFLOW "(-707.0)"  # the exponential of anything lower is taken for zero
    const real NEGLIGIBLE "(-60.0)"  # a responsibility with a lower log changes no moment

    lanes broadcast "splat"(real x)
    double lanes_total "total"(lanes x)
    bint exponentials_by_table(lanes* x, real cutoff)


include "typed/passes.pxi"


cdef inline void exponentials(lanes* x, real cutoff) noexcept nogil:
    cdef int u
    if not exponentials_by_table(x, cutoff):
        for u in range(4):
            x[u] = where_less(x[u], broadcast(cutoff), broadcast(-1000), x[u])
        exp_nonpositive(x, 4)


cdef inline Py_ssize_t load_strips(const Rows* rows, Py_ssize_t start, Tile tile) noexcept nogil:
    return load_tile(rows, start, tile.x, tile.weights)
