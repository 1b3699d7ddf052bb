"""Metropolis-Hastings. A step is `propose`, one call of the density, and `accept_or_reject`."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, log
from libc.string cimport memcpy

from core.enums cimport BY_COORDINATE, FROZEN, Adaptation
from core.streams cimport Stream
from core.variates cimport normal, uniform
from mcmc.adaptation cimport rescale_all, rescale_one
from mcmc.chains cimport (
    ByChain, Compiled, Schedule, all_finite, as_number, evaluate, is_faulty, kept_as, open_step,
)


cdef struct RandomWalk:
    # A move is the chain's scales times standard normals, times `factor` if there is one.
    Py_ssize_t d
    const double* factor  # upper-triangular, or NULL
    Adaptation mode
    Py_ssize_t first_step  # of this mode


cdef struct Chain:
    double* log_density
    double* accepted
    double* x
    double* scales
    double* proposed
    double* draws


cdef enum Outcome:
    REJECTED, ACCEPTED, FAILED


cdef inline void propose(
    RandomWalk walk, Chain chain, Stream* stream, Py_ssize_t step
) noexcept nogil:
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


cdef inline void adapt(
    RandomWalk walk, Chain chain, Py_ssize_t step, double log_ratio
) noexcept nogil:
    cdef Py_ssize_t j, age = step - walk.first_step
    cdef double change
    if walk.mode == BY_COORDINATE:
        chain.scales[step % walk.d] *= rescale_one(log_ratio, 0.2 * (age // walk.d))
        return
    change = rescale_all(log_ratio, age, walk.d)
    for j in range(walk.d):
        chain.scales[j] *= change


cdef inline Outcome accept_or_reject(
    RandomWalk walk, Chain chain, Stream* stream, Schedule schedule, Py_ssize_t step,
    double log_density, double log_hastings,
) noexcept nogil:
    """It fails if the chain would move to a point that is not finite."""
    cdef double log_ratio = log_density - chain.log_density[0] + log_hastings
    cdef Py_ssize_t j, draw = kept_as(schedule, step)
    cdef bint moves = log_ratio >= 0 or log(uniform(stream)) < log_ratio
    if moves:
        if not all_finite(chain.proposed, walk.d):
            return FAILED
        for j in range(walk.d):
            chain.x[j] = chain.proposed[j]
        chain.log_density[0] = log_density
        chain.accepted[0] += step >= schedule.n_warmup
    if walk.mode != FROZEN:
        adapt(walk, chain, step, log_ratio)
    if draw >= 0:
        for j in range(walk.d):
            chain.draws[draw * walk.d + j] = chain.x[j]
    return ACCEPTED if moves else REJECTED


cdef bint run_chain(
    RandomWalk walk, Chain chain, Compiled density, Schedule schedule, Py_ssize_t c,
    double* argument,
) noexcept nogil:
    cdef Stream stream
    cdef Py_ssize_t step, j
    cdef double value
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, c, step)
        propose(walk, chain, &stream, step)
        for j in range(walk.d):  # a density may write to its argument
            argument[j] = chain.proposed[j]
        value = evaluate(density, argument, walk.d)
        if is_faulty(value):
            return False
        if accept_or_reject(walk, chain, &stream, schedule, step, value, 0) == FAILED:
            return False
    return True


def metropolis_steps(
    Schedule schedule, double[:, :, ::1] draws, int n_threads, Compiled density, on_rows, refuse,
    draw_proposals, log_proposals, const double[:, ::1] factor, int mode,
    Py_ssize_t first_step, double[:] log_density, double[:] accepted, ByChain x, ByChain scales,
    ByChain proposed, ByChain argument, double[:] log_q=None,
):
    """Run a random walk on a compiled density in threads, or else run the chains side by side.

    Side by side, `on_rows(points)` gives the log densities. For a proposal other than the random
    walk, `draw_proposals(step)` fills `proposed`, and `log_proposals(chain, step)` gives the log
    densities of the moves back and forth. `log_q` keeps the latter for the last accepted move.
    """
    cdef Py_ssize_t c, step, n_chains = x.shape[0], first = schedule.first_chain
    cdef RandomWalk walk = RandomWalk(x.shape[1], NULL, <Adaptation> mode, first_step)
    cdef unsigned char[::1] sound = np.empty(n_chains, np.uint8)
    cdef unsigned char[::1] memory = np.empty(n_chains * (sizeof(Chain) + sizeof(Stream)), np.uint8)
    cdef Chain* chains = <Chain*> &memory[0]
    cdef Stream* streams = <Stream*> (chains + n_chains)
    cdef double value, back, forth
    cdef Outcome outcome
    if factor is not None:
        walk.factor = &factor[0, 0]
    for c in range(n_chains):
        chains[c] = Chain(
            &log_density[c], &accepted[c], &x[c, 0], &scales[c, 0], &proposed[c, 0], &draws[c, 0, 0]
        )
    points = np.asarray(proposed)

    if density.address and draw_proposals is None:
        for c in prange(n_chains, nogil=True, num_threads=n_threads, schedule="dynamic"):
            sound[c] = run_chain(walk, chains[c], density, schedule, c, &argument[c, 0])
        for c in range(n_chains):
            if not sound[c]:
                refuse(f"chain {first + c}", points[c])
        return

    for step in range(schedule.start, schedule.stop):
        for c in range(n_chains):
            open_step(streams + c, schedule, c, step)
            if draw_proposals is None:
                propose(walk, chains[c], streams + c, step)
        if draw_proposals is not None:
            draw_proposals(step)
        values = on_rows(points.copy())
        for c in range(n_chains):
            value, back, forth = as_number(values[c]), 0, 0
            if is_faulty(value):
                refuse(f"chain {first + c}", points[c], value)
            if draw_proposals is not None and value > -INFINITY:
                back, forth = log_proposals(c, step)
            if is_faulty(back - forth):
                raise ValueError(
                    f"The density of `proposal` is faulty for chain {first + c}, from "
                    f"{np.asarray(x)[c]} to {points[c]}."
                )
            outcome = accept_or_reject(
                walk, chains[c], streams + c, schedule, step, value, back - forth
            )
            if outcome == FAILED:
                refuse(f"chain {first + c}", points[c])
            if outcome == ACCEPTED and log_q is not None:
                log_q[c] = forth


def _call_compiled(Compiled density, double[::1] x):
    return evaluate(density, &x[0], x.shape[0])
