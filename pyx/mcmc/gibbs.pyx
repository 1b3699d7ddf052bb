"""Gibbs sampling from a user's conditionals, with Metropolis steps for blocks that have none."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, exp, fabs, log, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from core.streams cimport Seed, Stream, next_word, open_stream
from core.variates cimport index_below, normal, uniform
from mcmc.chains cimport Compiled, Schedule, Writing, all_finite, evaluate, is_faulty, kept_as


ctypedef void (*Seeding)(uint32_t seed) noexcept nogil


cdef struct Model:
    Py_ssize_t d, n_blocks
    const int64_t* starts  # block b is members[starts[b]:starts[b + 1]]
    const int64_t* members
    const unsigned char* metropolis
    const Compiled* conditionals
    Compiled density
    size_t seeding
    Py_ssize_t segment  # sweeps between seedings of Numba's generator
    bint random_scan
    void* python  # the sampler, if its functions are to be called through Python


cdef struct Chain:
    # One row of the state: Metropolis steps tried and accepted, then x, scales, and scratch.
    double* counts
    double* x
    double* scales
    double* argument
    double* values
    Py_ssize_t number


cdef double call_python(const Model* model, Chain chain, Py_ssize_t block) noexcept with gil:
    """Block -1 is the density. An exception is left on the sampler, and gives NaN."""
    sampler = <object> model.python
    try:
        return sampler.call(chain.number, block)
    except BaseException as error:
        sampler.error = error
        return NAN


cdef inline double log_density(const Model* model, Chain chain) noexcept nogil:
    memcpy(chain.argument, chain.x, model.d * sizeof(double))
    if model.python:
        return call_python(model, chain, -1)
    return evaluate(model.density, chain.argument, model.d)


cdef bint draw_block(const Model* model, Chain chain, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t i, size = model.starts[b + 1] - model.starts[b]
    cdef Compiled conditional = model.conditionals[b]
    memcpy(chain.argument, chain.x, model.d * sizeof(double))
    for i in range(size):
        chain.values[i] = NAN  # which is what an exception leaves
    if model.python:
        call_python(model, chain, b)
    else:
        (<Writing> conditional.address)(
            chain.argument, model.d, chain.values, <void*> conditional.data
        )
    if not all_finite(chain.values, size):
        return False
    for i in range(size):
        chain.x[model.members[model.starts[b] + i]] = chain.values[i]
    return True


cdef bint walk_block(
    const Model* model, Chain chain, Py_ssize_t b, Stream* stream, Py_ssize_t step, bint warm
) noexcept nogil:
    """A random-walk step for each member in turn, with a scale that warm-up tunes."""
    cdef double before, there, here = log_density(model, chain)
    cdef Py_ssize_t i, j
    if not fabs(here) < INFINITY:
        return False
    for i in range(model.starts[b], model.starts[b + 1]):
        j = model.members[i]
        before = chain.x[j]
        chain.x[j] += chain.scales[j] * normal(stream)
        there = log_density(model, chain)
        if is_faulty(there):
            return False
        if not warm:
            chain.scales[j] *= exp(3 * (exp(min(there - here, 0)) - 0.44) / sqrt(1.0 + step))
        chain.counts[0] += warm
        if log(uniform(stream)) < there - here:
            if not all_finite(chain.x + j, 1):
                return False
            here = there
            chain.counts[1] += warm
        else:
            chain.x[j] = before
    return True


cdef Py_ssize_t run_chain(
    const Model* model, double* row, Seed seed, uint64_t unit, Schedule schedule, double* draws
) noexcept nogil:
    """Returns the block that failed, or -1."""
    cdef Py_ssize_t step, turn, b, d = model.d
    cdef Chain chain = Chain(row, row + 2, row + 2 + d, row + 2 + 2 * d, row + 2 + 3 * d, unit)
    cdef Stream stream
    for step in range(schedule.start, schedule.stop):
        open_stream(&stream, seed, schedule.first_chain + unit, step)
        if model.seeding and step % model.segment == 0:
            (<Seeding> model.seeding)(next_word(&stream) >> 32)
        for turn in range(model.n_blocks):
            b = index_below(&stream, model.n_blocks) if model.random_scan else turn
            if model.metropolis[b]:
                if not walk_block(model, chain, b, &stream, step, step >= schedule.n_warmup):
                    return b
            elif not draw_block(model, chain, b):
                return b
        if kept_as(schedule, step) >= 0:
            memcpy(draws + kept_as(schedule, step) * d, chain.x, d * sizeof(double))
    return -1


def advance(sampler, Schedule schedule, double[:, :, ::1] draws, int n_threads):
    cdef const int64_t[::1] starts = sampler.starts, members = sampler.members
    cdef const unsigned char[::1] metropolis = sampler.metropolis
    cdef Py_ssize_t b, c, n_blocks = metropolis.shape[0]
    cdef unsigned char[::1] memory = np.zeros(n_blocks * sizeof(Compiled), np.uint8)
    cdef Model model = Model(
        draws.shape[2], n_blocks, &starts[0], &members[0], &metropolis[0], <Compiled*> &memory[0],
        Compiled(0, 0, False), 0, sampler.segment, sampler.random_scan, NULL,
    )
    cdef Seed seed = sampler.seed
    cdef double[:, ::1] state = sampler.state
    cdef int64_t[::1] failed = np.full(state.shape[0], -1)
    if sampler.compiled is None:
        model.python = <void*> sampler
        for c in range(state.shape[0]):
            b = run_chain(&model, &state[c, 0], seed, c, schedule, &draws[c, 0, 0])
            if b >= 0:
                sampler.refuse(c, b, schedule.first_chain)
        return

    model.seeding = sampler.seeding
    for b in range(n_blocks):
        if metropolis[b]:
            model.density = sampler.compiled[b]
        else:
            (<Compiled*> &memory[0])[b] = sampler.compiled[b]
    for c in prange(state.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        failed[c] = run_chain(&model, &state[c, 0], seed, c, schedule, &draws[c, 0, 0])
    for c in range(state.shape[0]):
        if failed[c] >= 0:
            sampler.refuse(c, failed[c], schedule.first_chain)
