"""Gibbs sampling from a user's conditionals, with Metropolis steps for blocks that have none."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, fabs, log
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcpy

from core.enums cimport RECORDED
from core.streams cimport Stream, next_word
from core.variates cimport index_below, normal, uniform
from graph.function cimport Workspace, close_workspace
from mcmc.adaptation cimport rescale_one
from mcmc.chains cimport (
    ByChain, Compiled, Schedule, Writing, all_finite, evaluate, is_faulty, kept_as, open_step,
)


ctypedef void (*Seeding)(uint32_t seed) noexcept nogil


cdef struct Block:
    # Its coordinates are members[start:stop]. A compiled conditional has an address and data.
    int64_t start, stop, has_conditional
    size_t address, data


cdef struct Model:
    Py_ssize_t d, n_blocks
    const Block* blocks
    const int64_t* members
    bint random_scan
    Compiled density
    size_t seeding
    Py_ssize_t seeding_interval
    void* call  # or NULL if all functions are compiled
    void* errors  # a list for what `call` raises


cdef struct Chain:
    Py_ssize_t number
    double* tried
    double* accepted
    double* x
    double* scales
    double* proposed
    double* argument
    Workspace* workspace


cdef double call_python(const Model* model, Chain chain, Py_ssize_t block) noexcept with gil:
    try:
        return (<object> model.call)(chain.number, block)
    except BaseException as error:
        (<list> model.errors).append(error)
        return NAN


cdef inline double log_density(const Model* model, Chain chain) noexcept nogil:
    if model.call and model.density.kind != RECORDED:
        return call_python(model, chain, -1)
    return evaluate(model.density, chain.workspace, chain.x, model.d, chain.argument)


cdef bint draw_block(const Model* model, Chain chain, Py_ssize_t b) noexcept nogil:
    cdef Block block = model.blocks[b]
    cdef Py_ssize_t i, size = block.stop - block.start
    for i in range(size):
        chain.proposed[i] = NAN  # which is what an exception leaves
    if model.call:
        call_python(model, chain, b)
    else:
        memcpy(chain.argument, chain.x, model.d * sizeof(double))
        (<Writing> block.address)(chain.argument, model.d, chain.proposed, <void*> block.data)
    if not all_finite(chain.proposed, size):
        return False
    for i in range(size):
        chain.x[model.members[block.start + i]] = chain.proposed[i]
    return True


cdef bint walk_block(
    const Model* model, Chain chain, Py_ssize_t b, Stream* stream, Py_ssize_t step, bint warm
) noexcept nogil:
    """A random-walk step for each member in turn, with a scale that warm-up tunes."""
    cdef double before, there, here = log_density(model, chain)
    cdef Py_ssize_t i, j
    if not fabs(here) < INFINITY:
        return False
    for i in range(model.blocks[b].start, model.blocks[b].stop):
        j = model.members[i]
        before = chain.x[j]
        chain.x[j] += chain.scales[j] * normal(stream)
        there = log_density(model, chain)
        if is_faulty(there):
            return False
        if not warm:
            chain.scales[j] *= rescale_one(there - here, step)
        chain.tried[0] += warm
        if log(uniform(stream)) < there - here:
            if not all_finite(chain.x + j, 1):
                return False
            here = there
            chain.accepted[0] += warm
        else:
            chain.x[j] = before
    return True


cdef Py_ssize_t sweep(
    const Model* model, Chain chain, Schedule schedule, double* draws
) noexcept nogil:
    """Returns the block that failed, or -1."""
    cdef Py_ssize_t step, turn, b, d = model.d
    cdef Stream stream
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, chain.number, step)
        if model.seeding and step % model.seeding_interval == 0:
            (<Seeding> model.seeding)(next_word(&stream) >> 32)
        for turn in range(model.n_blocks):
            b = index_below(&stream, model.n_blocks) if model.random_scan else turn
            if not model.blocks[b].has_conditional:
                if not walk_block(model, chain, b, &stream, step, step >= schedule.n_warmup):
                    return b
            elif not draw_block(model, chain, b):
                return b
        if kept_as(schedule, step) >= 0:
            memcpy(draws + kept_as(schedule, step) * d, chain.x, d * sizeof(double))
    return -1


cdef Py_ssize_t run_chain(
    const Model* model, Chain chain, Schedule schedule, double* draws
) noexcept nogil:
    cdef Workspace workspace = Workspace(NULL, 0)
    chain.workspace = &workspace
    cdef Py_ssize_t failed = sweep(model, chain, schedule, draws)
    close_workspace(&workspace)
    return failed


def gibbs_sweeps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, const Block[::1] blocks,
    const int64_t[::1] members, bint random_scan, Compiled density, size_t seeding,
    Py_ssize_t seeding_interval, call, double[:] tried, double[:] accepted, ByChain x,
    ByChain scales, ByChain proposed, ByChain argument,
):
    """Returns the first chain that failed and its block, or None.

    Unless it is None, `call(chain, block)` stands in for the compiled functions: it draws the block
    into `proposed`, or gives the log density if `block` is -1. The function at the address
    `seeding`, if any, seeds Numba's generator every `seeding_interval` sweeps.
    """
    errors = []
    cdef Model model = Model(
        x.shape[1], blocks.shape[0], &blocks[0], &members[0], random_scan, density, seeding,
        seeding_interval, NULL, NULL,
    )
    cdef Py_ssize_t c, n_chains = x.shape[0]
    cdef unsigned char[::1] memory = np.empty(n_chains * sizeof(Chain), np.uint8)
    cdef Chain* chains = <Chain*> &memory[0]
    cdef int64_t[::1] failed = np.empty(n_chains, np.int64)
    for c in range(n_chains):
        chains[c] = Chain(
            c, &tried[c], &accepted[c], &x[c, 0], &scales[c, 0], &proposed[c, 0], &argument[c, 0],
            NULL,
        )
    if call is not None:
        model.call, model.errors = <void*> call, <void*> errors
    else:
        for c in prange(n_chains, nogil=True, num_threads=n_threads, schedule="dynamic"):
            failed[c] = run_chain(&model, chains[c], schedule, &draws[c, 0, 0])
    for c in range(n_chains):
        if call is not None:
            failed[c] = run_chain(&model, chains[c], schedule, &draws[c, 0, 0])
        if errors:
            raise errors[0]
        if failed[c] >= 0:
            return c, failed[c]
