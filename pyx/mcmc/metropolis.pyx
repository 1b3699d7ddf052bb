"""Metropolis-Hastings. A step is `propose`, one evaluation of the density, and `settle`."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport exp, log, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from core.enums cimport BY_COORDINATE, FROZEN, Adaptation
from core.streams cimport Seed, Stream, open_stream
from core.variates cimport normal, uniform
from mcmc.chains cimport Compiled, Schedule, all_finite, as_number, evaluate, is_faulty, kept_as


cdef struct Walk:
    # A move is the chain's scales times standard normals, times `factor` if there is one.
    Py_ssize_t d
    const double* factor  # upper-triangular, or NULL
    Adaptation mode
    Py_ssize_t first_step  # of this mode
    double target  # acceptance rate


cdef struct Chain:
    # One row of the state: log density, acceptances, then x, scales, the proposal, and a copy.
    double* log_density
    double* accepted
    double* x
    double* scales
    double* proposed
    double* spare


cdef inline Chain view_chain(double* row, Py_ssize_t d) noexcept nogil:
    return Chain(row, row + 1, row + 2, row + 2 + d, row + 2 + 2 * d, row + 2 + 3 * d)


cdef inline void propose(Walk walk, Chain chain, Stream* stream, Py_ssize_t step) noexcept nogil:
    cdef Py_ssize_t i, j, d = walk.d
    cdef double move
    if walk.mode == BY_COORDINATE:
        memcpy(chain.proposed, chain.x, d * sizeof(double))
        chain.proposed[step % d] += chain.scales[step % d] * normal(stream)
    elif walk.factor:
        memcpy(chain.proposed, chain.x, d * sizeof(double))
        for i in range(d):
            move = chain.scales[i] * normal(stream)
            for j in range(i, d):
                chain.proposed[j] += move * walk.factor[i * d + j]
    else:
        for j in range(d):
            chain.proposed[j] = chain.x[j] + chain.scales[j] * normal(stream)


cdef inline void adapt(Walk walk, Chain chain, Py_ssize_t step, double log_ratio) noexcept nogil:
    """Robbins-Monro on the log of the scales."""
    cdef double chance = exp(log_ratio) if log_ratio < 0 else 1, change
    cdef Py_ssize_t j, steps = step - walk.first_step
    if walk.mode == BY_COORDINATE:
        chain.scales[step % walk.d] *= exp(3 * (chance - 0.44) / sqrt(1 + 0.2 * (steps // walk.d)))
        return
    change = exp((chance - walk.target) / sqrt(10.0 + steps))
    for j in range(walk.d):
        chain.scales[j] *= change


cdef inline bint settle(
    Walk walk, Chain chain, Stream* stream, Schedule schedule, Py_ssize_t step,
    double log_density, double log_hastings, double* draws,
) noexcept nogil:
    """Accept or reject. Returns False if the chain would move to a point that is not finite."""
    cdef double log_ratio = log_density - chain.log_density[0] + log_hastings
    cdef Py_ssize_t j, draw = kept_as(schedule, step)
    if log_ratio >= 0 or log(uniform(stream)) < log_ratio:
        if not all_finite(chain.proposed, walk.d):
            return False
        for j in range(walk.d):
            chain.x[j] = chain.proposed[j]
        chain.log_density[0] = log_density
        chain.accepted[0] += step >= schedule.n_warmup
    if walk.mode != FROZEN:
        adapt(walk, chain, step, log_ratio)
    if draw >= 0:
        for j in range(walk.d):
            draws[draw * walk.d + j] = chain.x[j]
    return True


cdef bint run_chain(
    Walk walk, Chain chain, Compiled density, Seed seed, uint64_t unit, Schedule schedule,
    double* draws,
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t step, j
    cdef double log_density
    for step in range(schedule.start, schedule.stop):
        open_stream(&stream, seed, schedule.first_chain + unit, step)
        propose(walk, chain, &stream, step)
        for j in range(walk.d):  # a density may write to its argument
            chain.spare[j] = chain.proposed[j]
        log_density = evaluate(density, chain.spare, walk.d)
        if is_faulty(log_density):
            return False
        if not settle(walk, chain, &stream, schedule, step, log_density, 0, draws):
            return False
    return True


cdef Walk view_walk(sampler) except *:
    cdef const double[:, ::1] factor = sampler.factor
    cdef Walk walk = Walk(
        sampler.d, NULL, <Adaptation> <int> sampler.mode, sampler.first_step, sampler.target
    )
    if factor is not None:
        walk.factor = &factor[0, 0]
    return walk


def advance(sampler, Schedule schedule, double[:, :, ::1] draws, int n_threads):
    """Run the chains on a compiled density."""
    cdef Walk walk = view_walk(sampler)
    cdef Compiled density = sampler.density.compiled
    cdef Seed seed = sampler.seed
    cdef double[:, ::1] state = sampler.state
    cdef unsigned char[::1] sound = np.empty(state.shape[0], np.uint8)
    cdef Py_ssize_t c
    for c in prange(state.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic"):
        sound[c] = run_chain(
            walk, view_chain(&state[c, 0], walk.d), density, seed, c, schedule, &draws[c, 0, 0]
        )
    for c in range(state.shape[0]):
        if not sound[c]:
            sampler.density.refuse(f"chain {schedule.first_chain + c}", sampler.proposed[c])


def advance_in_step(sampler, Schedule schedule, double[:, :, ::1] draws):
    """Run the chains side by side, for a density or a proposal that is in Python."""
    cdef Walk walk = view_walk(sampler)
    cdef Seed seed = sampler.seed
    cdef double[:, ::1] state = sampler.state
    cdef Py_ssize_t c, step, n_chains = state.shape[0], first = schedule.first_chain
    cdef unsigned char[::1] memory = np.empty(n_chains * sizeof(Stream), np.uint8)
    cdef Stream* streams = <Stream*> &memory[0]
    cdef double log_density, log_hastings = 0
    density, proposer, proposed = sampler.density, sampler.proposer, sampler.proposed
    call_on_rows = density.on_rows
    if proposer is not None:
        proposer.first_chain = first
    for step in range(schedule.start, schedule.stop):
        for c in range(n_chains):
            open_stream(streams + c, seed, first + c, step)
            if proposer is None:
                propose(walk, view_chain(&state[c, 0], walk.d), streams + c, step)
            else:
                proposed[c] = proposer.draw(c, sampler.x[c], step)
        values = call_on_rows(proposed.copy())
        for c in range(n_chains):
            log_density = as_number(values[c])
            if is_faulty(log_density):
                density.refuse(f"chain {first + c}", proposed[c], log_density)
            if proposer is not None and log_density > -np.inf:
                log_hastings = proposer.log_hastings(c, sampler.x[c], proposed[c])
            if not settle(
                walk, view_chain(&state[c, 0], walk.d), streams + c, schedule, step, log_density,
                log_hastings, &draws[c, 0, 0],
            ):
                density.refuse(f"chain {first + c}", proposed[c])
            if proposer is not None:
                log_hastings = 0


def call_compiled(Compiled density, double[::1] x):
    return evaluate(density, &x[0], x.shape[0])
