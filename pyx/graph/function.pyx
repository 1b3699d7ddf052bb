"""A function of a vector, as a tree of programs: one for each path through it that is known.

A point starts at the root. If it fails a guard, it goes to the program that was recorded for the
other side of that guard.
"""

import numpy as np

cimport cython
from cython.parallel cimport prange
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc

from core.enums cimport NUMBER
from core.vector cimport LINE, VEC, ceil_div, lanes_of, line_start, vec
from graph.function cimport Function, Points, Workspace, close_workspace
from graph.lanes cimport lowest_lane, store_lanes
from graph.program cimport Code, code_of, read_outputs


cdef extern from *:
    """
    /* One thread may add a path while others follow the tree. */
    #define publish(slot, path) __atomic_store_n(slot, path, __ATOMIC_RELEASE)
    #define published(slot) __atomic_load_n(slot, __ATOMIC_ACQUIRE)
    """
    void publish(size_t* slot, size_t path) nogil
    size_t published(const size_t* slot) nogil


cdef struct Path:
    const Code* code
    const int64_t* offsets  # of each parameter in the scratch, or 0; or else that of their column
    bint takes_column
    size_t* others  # for each guard, the address of the Path on its other side, or 0
    int64_t number


cdef struct Stop:
    # Where a point ended without a value. The guard is -1 if it is deferred.
    int64_t path, guard


cdef inline double* scratch_for(const Code* code, Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t size = code.most_lanes * code.scratch_size + 2 * LINE
    if workspace.size < size:
        close_workspace(workspace)
        workspace.memory = <double*> calloc(size, sizeof(double))
        workspace.size = size if workspace.memory else 0
    return line_start(workspace.memory)


cdef inline void fill_inputs(
    const Path* path, const Points* points, unsigned int lanes, int shift, Py_ssize_t d,
    double* scratch,
) noexcept nogil:
    """Lane k takes the point k + `shift`. Idle lanes copy a busy one, and so hold nothing slow."""
    cdef Py_ssize_t j, point_stride = points.point_stride, item_stride = points.item_stride
    cdef const double* start = points.start + shift * point_stride
    cdef const int64_t* offsets = path.offsets
    cdef double items[VEC]
    cdef Py_ssize_t places[VEC]
    cdef double* column
    cdef int lane
    if path.takes_column:
        while lanes and offsets[0]:
            lane, lanes = lowest_lane(lanes), lanes & (lanes - 1)
            column = scratch + lane * path.code.scratch_size + offsets[0]
            for j in range(d):
                column[j] = start[lane * point_stride + j * item_stride]
    elif point_stride == 1 and item_stride == VEC and not shift:  # they are vectors already
        for j in range(d):
            (<vec*> (scratch + offsets[j]))[0] = (<const vec*> start)[j]
    else:
        for lane in range(VEC):
            places[lane] = point_stride * (lane if lanes & (1 << lane) else lowest_lane(lanes))
        for j in range(d):
            for lane in range(VEC):
                items[lane] = start[places[lane] + j * item_stride]
            (<vec*> (scratch + offsets[j]))[0] = lanes_of(items)


cdef inline unsigned int run_path(
    const Function* function, const Path* path, Workspace* workspace, const Points* points,
    unsigned int lanes, int* failed, double* out,
) noexcept nogil:
    """Writes the values of the points that pass, and returns the others."""
    cdef const Code* code = path.code
    cdef double* scratch = scratch_for(code, workspace)
    cdef unsigned int some, passed, left = 0
    cdef int64_t operand = code.outputs[0].operand
    cdef int lane, shift = 0
    if not scratch:  # without memory, the points are left to Python
        for lane in range(VEC):
            failed[lane] = -1
        return lanes
    while lanes >> shift:
        some = lanes >> shift & ((1 << code.most_lanes) - 1)
        if some:
            fill_inputs(path, points, some, shift, function.d, scratch)
            passed = code.run(code, scratch, some, failed + shift)
            left |= (some & ~passed) << shift
            if operand & 7 == NUMBER and function.width == 1:
                store_lanes(out + shift, passed, (<vec*> (scratch + operand // 8))[0])
            else:
                while passed:
                    lane, passed = lowest_lane(passed), passed & (passed - 1)
                    read_outputs(code, scratch, lane, out + (shift + lane) * function.width)
        shift += code.most_lanes
    return left


cdef void follow(
    const Function* function, const Path* path, Workspace* workspace, const Points* points,
    unsigned int lanes, double* out, Stop* stops,
) noexcept nogil:
    """Take these lanes' points down a path and beyond. Each gets a value, or NaN and a Stop."""
    cdef int failed[VEC]
    cdef unsigned int alike, left = run_path(function, path, workspace, points, lanes, failed, out)
    cdef int lane, guard
    cdef size_t other
    while left:
        guard, alike = failed[lowest_lane(left)], 0
        other = published(path.others + guard) if guard >= 0 else 0
        for lane in range(VEC):
            if left & (1 << lane) and failed[lane] == guard:
                alike |= 1 << lane
                if not other:
                    stops[lane], out[lane * function.width] = Stop(path.number, guard), NAN
        left &= ~alike
        if other:
            follow(function, <const Path*> other, workspace, points, alike, out, stops)


cdef inline void follow_from_root(
    const Function* function, Workspace* workspace, const Points* points, Py_ssize_t first,
    double* out, Stop* stops,
) noexcept nogil:
    """The points from `first`, as many as there are lanes. `out` and `stops` start with theirs."""
    cdef unsigned int lanes = (1 << min(points.count - first, <Py_ssize_t> VEC)) - 1
    cdef Points own = Points(
        points.start + first * points.point_stride, VEC, points.point_stride, points.item_stride
    )
    follow(function, <const Path*> function.root, workspace, &own, lanes, out, stops)


cdef double ask(const Function* function, const double* x, Py_ssize_t stride) noexcept with gil:
    cdef Py_ssize_t j
    return (<object> function.resolve)([x[j * stride] for j in range(function.d)])


cdef void evaluate_numbers(
    const Function* function, Workspace* workspace, const Points* points, bint may_ask,
    double* out,
) noexcept nogil:
    cdef Stop stops[VEC]
    cdef Py_ssize_t p, first = 0
    while first < points.count:
        follow_from_root(function, workspace, points, first, out + first, stops)
        first += VEC
    for p in range(points.count * may_ask):
        if out[p] != out[p]:
            out[p] = ask(function, points.start + p * points.point_stride, points.item_stride)


@cython.final
cdef class Paths:
    """The paths of a function from `d` numbers to `width` numbers."""

    cdef Function function
    cdef list kept  # for each path, its memory and all that it points to

    def __init__(self, Py_ssize_t d, Py_ssize_t width):
        self.function, self.kept = Function(evaluate_numbers, NULL, NULL, d, width), []

    def add(
        self, program, const int64_t[::1] offsets, bint takes_column, Py_ssize_t n_guards,
        Py_ssize_t parent, Py_ssize_t guard,
    ):
        """Add the path on the other side of that guard of the `parent`, or else the root."""
        cdef size_t[::1] memory = np.zeros(sizeof(Path) // sizeof(size_t) + n_guards + 1, np.uintp)
        cdef Path* path = <Path*> &memory[0]
        path[0] = Path(
            code_of(program), &offsets[0], takes_column, <size_t*> (path + 1), len(self.kept)
        )
        if path.code.width > self.function.width:
            raise ValueError("The program has more outputs than the function.")
        self.kept.append((memory, program, offsets))
        if not self.function.root:
            self.function.root = path
        else:
            memory = self.kept[parent][0]
            publish((<Path*> &memory[0]).others + guard, <size_t> path)

    def address(self, resolve):
        """Of the Function, if its width is 1. The caller keeps this object and `resolve` alive.

        `resolve(x)` takes a list, returns a float, and raises nothing.
        """
        self.function.resolve = <void*> resolve
        return <size_t> &self.function


cdef void evaluate_share(
    const Function* function, Points points, Py_ssize_t first, Py_ssize_t count, int n_lanes,
    double* out, Stop* stops,
) noexcept nogil:
    cdef Workspace workspace = Workspace(NULL, 0)
    cdef Py_ssize_t stop = min(points.count, first + count)
    while first < stop:
        points.count = min(stop, first + n_lanes)
        follow_from_root(
            function, &workspace, &points, first, out + first * function.width, stops + first
        )
        first += n_lanes
    close_workspace(&workspace)


def follow_paths(Paths paths not None, const double[:, ::1] points, int n_threads, int n_lanes=VEC):
    """The values, as (point, output), and the number of the path and guard that stopped each.

    The path is -1 where there is a value. The guard is -1 where the point is deferred. With
    fewer than all `n_lanes`, it shows what a point costs a sampler that has only so many at a time.
    """
    cdef Py_ssize_t k, n = points.shape[0], share = ceil_div(n, n_threads)
    values, stopped = np.empty((n, paths.function.width)), np.full((n, 2), -1, np.int64)
    cdef double[:, ::1] out = values
    cdef int64_t[:, ::1] stops = stopped
    cdef Points given = Points(&points[0, 0], n, points.shape[1], 1)
    for k in prange(n_threads, nogil=True, num_threads=n_threads):
        evaluate_share(
            &paths.function, given, k * share, share, n_lanes, &out[0, 0], <Stop*> &stops[0, 0]
        )
    return values, stopped
