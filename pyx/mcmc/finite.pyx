"""Simulate a Markov chain on finitely many states."""

from libc.stdint cimport int64_t

from core.streams cimport Seed, Stream, open_stream
from core.variates cimport uniform


def simulate_path(
    const double[:, ::1] cumulative, Seed seed, int64_t[::1] path, Py_ssize_t start, Py_ssize_t stop
):
    """Fill path[start:stop]. Each row of `cumulative` is exactly 1 from its last possible state."""
    cdef Stream stream
    cdef Py_ssize_t step, low, span, half
    cdef double u
    with nogil:
        for step in range(start, stop):
            open_stream(&stream, seed, 0, step)
            u, low, span = uniform(&stream), 0, cumulative.shape[1]
            while span > 1:  # bisect for the first entry above u
                half = span // 2
                low += half * (cumulative[path[step - 1], low + half - 1] <= u)
                span -= half
            path[step] = low
