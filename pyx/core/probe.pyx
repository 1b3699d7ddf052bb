"""The inline building blocks as Python functions, so that tests can check each variant's copy."""

import numpy as np

from libc.stdint cimport uint64_t

from core cimport variates
from core.elementary cimport exp_nonpositive, log_positive
from core.streams cimport (
    Indices, Lanes, Seed, Stream, bound_of, draw_indices, next_word, open_lanes, open_stream,
)
from core.vector cimport index32, splat, vec
from mcmc.devroye cimport SHARES, polya_gamma, tabulate_shares
from mcmc.polya_gamma cimport MOST_ROWS, ROOM, polya_gammas as draw_polya_gammas


def xoshiro(const uint64_t[::1] state, Py_ssize_t count):
    """The words that follow four given words of state."""
    cdef Stream stream
    stream.state = [state[0], state[1], state[2], state[3]]
    return [next_word(&stream) for _ in range(count)]


def stream_words(Seed seed, uint64_t unit, uint64_t part, Py_ssize_t count):
    cdef Stream stream
    open_stream(&stream, seed, unit, part)
    return [next_word(&stream) for _ in range(count)]


def indices(Seed seed, uint64_t n, Py_ssize_t count):
    cdef Lanes lanes
    cdef Indices chunk
    cdef Py_ssize_t i
    drawn = []
    open_lanes(&lanes, seed, 0, 0)
    while len(drawn) < count:
        for i in range(draw_indices(&lanes, bound_of(n), &chunk, count - len(drawn))):
            drawn.append((<index32*> chunk.packed)[i])
    return np.array(drawn)


def normals(Seed seed, Py_ssize_t count):
    cdef Stream stream
    open_stream(&stream, seed, 0, 0)
    return np.array([variates.normal(&stream) for _ in range(count)])


def devroye_draws(Seed seed, double tilt, Py_ssize_t count):
    cdef Stream stream
    cdef double shares[SHARES]
    tabulate_shares(shares)
    open_stream(&stream, seed, 0, 0)
    return np.array([polya_gamma(&stream, tilt, shares) for _ in range(count)])


def polya_gammas(Seed seed, tilts):
    cdef Lanes lanes
    cdef double[::1] room
    open_lanes(&lanes, seed, 0, 0)
    drawn = []
    for part in np.split(tilts, range(MOST_ROWS, len(tilts), MOST_ROWS)):
        room = np.append(part, np.zeros(ROOM))
        draw_polya_gammas(&lanes, &room[0], len(part))
        drawn.append(room.base[:len(part)])
    return np.concatenate(drawn)


def gammas(Seed seed, double shape, Py_ssize_t count):
    cdef Stream stream
    open_stream(&stream, seed, 0, 0)
    return np.array([variates.gamma(&stream, shape) for _ in range(count)])


def binomials(Seed seed, Py_ssize_t n, double p, Py_ssize_t count):
    cdef Stream stream
    open_stream(&stream, seed, 0, 0)
    return np.array([variates.binomial(&stream, n, p) for _ in range(count)])


def exp_and_log(double x):
    """exp(-x) and log(x)."""
    cdef vec power = splat(-x), logarithm = log_positive(splat(x))
    exp_nonpositive(&power, 1)
    return (<double*> &power)[0], (<double*> &logarithm)[0]
