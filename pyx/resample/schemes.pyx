"""Resamples under any scheme: as positions, as weights, or as sums."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from cython.parallel cimport prange, threadid
from libc.math cimport log1p
from libc.stdint cimport int64_t, uint32_t, uint64_t

from core.enums cimport DIRICHLET, DrawKind
from core.streams cimport CHUNK, Seed, Stream, open_stream
from core.vector cimport VEC, splat, total, vec
from resample.draws cimport Scheme, draw_counts, draw_positions, next_block


cdef class Design:
    """A scheme for one part of the data. `edges` divides its positions into strata.

    For counted rows, `running` has the running sums of their counts, which start at 0.
    """

    cdef Scheme scheme
    cdef const int64_t[::1] edges, running

    def __init__(
        self, int kind, uint64_t part, const int64_t[::1] edges, double length,
        const int64_t[::1] running=None,
    ):
        cdef Py_ssize_t n_strata = edges.shape[0] - 1
        self.edges, self.running = edges, running
        self.scheme = Scheme(
            <DrawKind> kind, Seed(0, 0), part, edges[n_strata], n_strata, &edges[0], length,
            1 / log1p(-1 / length), NULL,
        )
        if running is not None:
            self.scheme.running = &running[0]

    @property
    def capsule(self):
        """What `scheme_of` in draws.pxd reads. It is valid while the design lives."""
        return PyCapsule_New(&self.scheme, "bootmix scheme", NULL)

    cdef Scheme seeded(self, Seed seed) noexcept:
        cdef Scheme scheme = self.scheme
        scheme.seed = seed
        return scheme


def positions(Design design not None, Seed seed, const int64_t[::1] units, int n_threads):
    cdef Scheme scheme = design.seeded(seed)
    result = np.empty((units.shape[0], scheme.size), np.uint32)
    cdef uint32_t[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_positions(&scheme, units[r], &out[r, 0])
    return result


def weights(Design design not None, Seed seed, const int64_t[::1] units, int n_threads):
    """Of each position, for a scheme that `gives_weights`. Dirichlet weights sum to 1."""
    cdef Scheme scheme = design.seeded(seed)
    result = np.empty((units.shape[0], scheme.size + 8))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(units.shape[0], nogil=True, num_threads=n_threads):
        draw_counts(&scheme, units[r], NULL, &out[r, 0])
    return result[:, : scheme.size] / (scheme.size if scheme.kind == DIRICHLET else 1)


cdef void sum_blocks(
    const Scheme* scheme, uint64_t unit, const double* running, Py_ssize_t n_terms, double* out
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t starts[64]
    cdef Py_ssize_t stops[64]
    cdef Py_ssize_t t, b, count, length, n = scheme.size, left = n
    cdef const double* row
    cdef double found
    open_stream(&stream, scheme.seed, unit, scheme.part)
    while left:
        count = 0
        while left and count < 64:
            length = next_block(scheme, &stream, left, starts + count)
            stops[count] = starts[count] + length
            left, count = left - length, count + 1
        for t in range(n_terms):
            row, found = running + t * (n + 1), 0
            for b in range(count):
                found += (row[min(stops[b], n)] - row[starts[b]]) + row[max(stops[b] - n, 0)]
            out[t] += found


def block_sums(
    Design design not None, const double[:, ::1] running, Seed seed, uint64_t first_unit,
    Py_ssize_t n_units, int n_threads,
):
    """From each term's running sums, which start at 0, at a cost that follows the blocks."""
    cdef Scheme scheme = design.seeded(seed)
    result = np.zeros((n_units, running.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        sum_blocks(&scheme, first_unit + r, &running[0, 0], running.shape[0], &out[r, 0])
    return result.T


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, u
    cdef double rest = 0
    for u in range(4):
        sums[u] = splat(0)
    for i in range(n // (4 * VEC)):
        for u in range(4):
            sums[u] += (<const vec*> a)[4 * i + u] * (<const vec*> b)[4 * i + u]
    for i in range(n - n % (4 * VEC), n):
        rest += a[i] * b[i]
    return total((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest


cdef void sum_counted(
    const Scheme* scheme, uint64_t unit, const double* terms, Py_ssize_t n_terms, double* counts,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t t
    draw_counts(scheme, unit, <uint32_t*> (counts + scheme.size + CHUNK), counts)
    for t in range(n_terms):
        out[t] = dot(terms + t * scheme.size, counts, scheme.size)


def counted_sums(
    Design design not None, const double[:, ::1] terms, Seed seed, uint64_t first_unit,
    Py_ssize_t n_units, int n_threads,
):
    """The sum of each row of `terms`, which has a value for each position. Returns (term, unit)."""
    cdef Scheme scheme = design.seeded(seed)
    cdef double[:, ::1] scratch = np.empty((n_threads, 2 * (scheme.size + CHUNK)))
    result = np.empty((n_units, terms.shape[0]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t r
    for r in prange(n_units, nogil=True, num_threads=n_threads, schedule="guided"):
        sum_counted(
            &scheme, first_unit + r, &terms[0, 0], terms.shape[0], &scratch[threadid(), 0],
            &out[r, 0],
        )
    return result.T
