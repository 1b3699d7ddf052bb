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

from core.vector cimport LINE, VEC, ceil_div, line_start, splat, vec
from graph.function cimport Function, Points, Workspace, close_workspace
from graph.lanes cimport lowest_lane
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
    const int64_t* offsets  # of each parameter in the scratch, or -1; or else that of their column
    bint takes_column
    size_t* others  # for each guard, the address of the Path on its other side, or 0
    int64_t number


cdef struct Stop:
    # Where a point ended. The path is -1 if it has its value, and the guard if it is deferred.
    int64_t path, guard


cdef inline double* scratch_for(const Code* code, Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t size = code.most_lanes * code.scratch_size + 2 * LINE
    if workspace.size < size:
        close_workspace(workspace)
        workspace.memory = <double*> calloc(size, sizeof(double))
        workspace.size = size if workspace.memory else 0
    return line_start(workspace.memory)


cdef inline void fill_inputs(
    const Path* path, Points points, const int* which, int count, Py_ssize_t d, double* scratch
) noexcept nogil:
    cdef Py_ssize_t j
    cdef int lane
    cdef const double* given
    cdef double* place
    if path.takes_column:
        for lane in range(count * (path.offsets[0] >= 0)):
            given = points.start + which[lane] * points.point_stride
            place = scratch + lane * path.code.scratch_size + path.offsets[0]
            for j in range(d):
                place[j] = given[j * points.item_stride]
        return
    for j in range(d):
        if path.offsets[j] < 0:
            continue
        given, place = points.start + j * points.item_stride, scratch + path.offsets[j]
        if count == VEC and points.point_stride == 1:
            (<vec*> place)[0] = (<const vec*> given)[0]
        else:
            (<vec*> place)[0] = splat(given[which[0] * points.point_stride])
            for lane in range(1, count):
                place[lane] = given[which[lane] * points.point_stride]


cdef void follow(
    const Function* function, const Path* path, Workspace* workspace, Points points,
    const int* which, int count, double* out, Stop* stops,
) noexcept nogil:
    """Take the points of these numbers, at most one for each lane, down a path and beyond."""
    cdef const Code* code = path.code
    cdef int failed[VEC]
    cdef int others[VEC]
    cdef int lane, guard, n_others
    cdef unsigned int left
    cdef size_t other
    cdef double* scratch
    while count > code.most_lanes:
        follow(function, path, workspace, points, which, code.most_lanes, out, stops)
        which, count = which + code.most_lanes, count - code.most_lanes
    scratch, left = scratch_for(code, workspace), (1 << count) - 1
    for lane in range(count):
        failed[lane] = -1
    if scratch:  # without memory, the points are left to Python
        fill_inputs(path, points, which, count, function.d, scratch)
        left &= ~code.run(code, scratch, left, failed)
    for lane in range(count):
        if left & (1 << lane):
            stops[which[lane]] = Stop(path.number, failed[lane])
        else:
            stops[which[lane]].path = -1
            read_outputs(code, scratch, lane, out + which[lane] * function.width)
    while left:
        guard, n_others = failed[lowest_lane(left)], 0
        for lane in range(count):
            if left & (1 << lane) and failed[lane] == guard:
                others[n_others], n_others, left = which[lane], n_others + 1, left & ~(1 << lane)
        other = published(path.others + guard) if guard >= 0 else 0
        if other:
            follow(function, <const Path*> other, workspace, points, others, n_others, out, stops)


cdef inline void follow_from_root(
    const Function* function, Workspace* workspace, Points points, Py_ssize_t first, double* out,
    Stop* stops,
) noexcept nogil:
    """The points from `first`, as many as there are lanes. `out` and `stops` start with theirs."""
    cdef int which[VEC]
    cdef int lane
    for lane in range(VEC):
        which[lane] = lane
    points.start += first * points.point_stride
    follow(
        function, <const Path*> function.root, workspace, points, which,
        min(points.count - first, <Py_ssize_t> VEC), out, stops,
    )


cdef double ask(const Function* function, const double* x, Py_ssize_t stride) noexcept with gil:
    cdef Py_ssize_t j
    return (<object> function.resolve)([x[j * stride] for j in range(function.d)])


cdef void evaluate_numbers(
    const Function* function, Workspace* workspace, Points points, bint may_ask, double* out
) noexcept nogil:
    cdef Stop stops[VEC]
    cdef Py_ssize_t p
    for p in range(points.count):
        if p % VEC == 0:
            follow_from_root(function, workspace, points, p, out + p, stops)
        if stops[p % VEC].path >= 0:
            out[p] = NAN
        if out[p] != out[p] and may_ask:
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
    const Function* function, Points points, Py_ssize_t first, Py_ssize_t count, double* out,
    Stop* stops,
) noexcept nogil:
    cdef Workspace workspace = Workspace(NULL, 0)
    points.count = min(points.count, first + count)
    while first < points.count:
        follow_from_root(
            function, &workspace, points, first, out + first * function.width, stops + first
        )
        first += VEC
    close_workspace(&workspace)


def follow_paths(Paths paths not None, const double[:, ::1] points, int n_threads):
    """The values, as (point, output), and the number of the path and guard that stopped each.

    The path is -1 where there is a value. The guard is -1 where the point is deferred.
    """
    cdef Py_ssize_t k, n = points.shape[0], share = ceil_div(n, n_threads)
    values, stopped = np.empty((n, paths.function.width)), np.empty((n, 2), np.int64)
    cdef double[:, ::1] out = values
    cdef int64_t[:, ::1] stops = stopped
    cdef Points given = Points(&points[0, 0], n, points.shape[1], 1)
    for k in prange(n_threads, nogil=True, num_threads=n_threads):
        evaluate_share(&paths.function, given, k * share, share, &out[0, 0], <Stop*> &stops[0, 0])
    return values, stopped
