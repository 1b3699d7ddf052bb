"""Metropolis-Hastings. A step is `propose`, one call of the density, and `accept_or_reject`."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from core.enums cimport BY_COORDINATE, FROZEN, Adaptation
from core.vector cimport LINE, VEC, lanes_of, line_start, splat, usplat, uvec, vec
from graph.function cimport Function, Points, Workspace, close_workspace
from graph.lanes cimport is_less_equal, lane_bits, lowest_lane, store_lanes
from mcmc.adaptation cimport rescale_all, rescale_one
from mcmc.chains cimport (
    ByChain, Compiled, Schedule, all_finite, as_number, evaluate, is_faulty, kept_as,
)
from mcmc.noise cimport draw_noise

LANES = VEC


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
    double* log_densities  # of the draws, or NULL
    Py_ssize_t width  # of a row of the draws


cdef enum Outcome:
    REJECTED, ACCEPTED, FAILED


cdef struct Noise:
    # The random numbers of a block of steps, which do not depend on where the chain is.
    double* normals  # as (parameter, step)
    double* log_uniforms
    Py_ssize_t n_normals, block


cdef inline void propose(
    RandomWalk walk, Chain chain, const double* normals, Py_ssize_t stride, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i, j, d = walk.d
    cdef double move
    cdef double gathered[VEC]
    if walk.mode == BY_COORDINATE:
        memcpy(chain.proposed, chain.x, d * sizeof(double))
        chain.proposed[step % d] += chain.scales[step % d] * normals[0]
    elif walk.factor:
        memcpy(chain.proposed, chain.x, d * sizeof(double))
        for i in range(d):
            move = chain.scales[i] * normals[i * stride]
            for j in range(i, d):
                chain.proposed[j] += move * walk.factor[i * d + j]
    else:  # in whole vectors, because a wide load of narrow stores would stall
        for j in range(d // VEC):
            for i in range(VEC):
                gathered[i] = normals[(j * VEC + i) * stride]
            (<vec*> chain.proposed)[j] = (
                (<vec*> chain.x)[j] + (<vec*> chain.scales)[j] * lanes_of(gathered)
            )
        for j in range(d - d % VEC, d):
            chain.proposed[j] = chain.x[j] + chain.scales[j] * normals[j * stride]


cdef inline void propose_ahead(
    RandomWalk walk, Chain chain, const double* normals, Py_ssize_t stride, vec* proposed
) noexcept nogil:
    """As `propose`, with a lane for each of the next steps, in case the chain stays where it is."""
    cdef Py_ssize_t i, j, d = walk.d
    cdef vec total, move
    for j in range(d):
        total = splat(chain.x[j])
        if walk.factor:
            for i in range(j + 1):
                move = chain.scales[i] * (<vec*> (normals + i * stride))[0]
                total += move * walk.factor[i * d + j]
        else:
            total += chain.scales[j] * (<vec*> (normals + j * stride))[0]
        proposed[j] = total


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
    RandomWalk walk, Chain chain, double log_uniform, Schedule schedule, Py_ssize_t step,
    double log_density, double log_hastings,
) noexcept nogil:
    """It fails if the density is faulty, or the chain would move to a point that is not finite."""
    cdef double log_ratio = log_density - chain.log_density[0] + log_hastings
    cdef Py_ssize_t j, draw = kept_as(schedule, step)
    cdef bint moves = log_uniform < log_ratio
    if is_faulty(log_density) or (moves and not all_finite(chain.proposed, walk.d)):
        return FAILED
    if moves:
        for j in range(walk.d):
            chain.x[j] = chain.proposed[j]
        chain.log_density[0] = log_density
        chain.accepted[0] += step >= schedule.n_warmup
    if walk.mode != FROZEN:
        adapt(walk, chain, step, log_ratio)
    if draw >= 0:
        for j in range(walk.d):
            chain.draws[draw * chain.width + j] = chain.x[j]
        if chain.log_densities:
            chain.log_densities[draw] = chain.log_density[0]
    return ACCEPTED if moves else REJECTED


cdef inline bint take_steps(
    RandomWalk walk, Chain chain, Compiled density, Workspace* workspace, Noise noise,
    Schedule schedule, Py_ssize_t first, Py_ssize_t count, double* argument,
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double value
    for k in range(count):
        propose(walk, chain, noise.normals + k, noise.block, first + k)
        value = evaluate(density, workspace, chain.proposed, walk.d, argument)
        if accept_or_reject(
            walk, chain, noise.log_uniforms[k], schedule, first + k, value, 0
        ) == FAILED:
            return False
    return True


cdef inline void keep_block(
    Chain chain, Py_ssize_t d, Schedule schedule, Py_ssize_t first, Py_ssize_t count,
    const double* visited, const uint64_t* places,
) noexcept nogil:
    """After step `first` + k the chain was at `visited[places[k]]`: a point, then its value."""
    cdef Py_ssize_t j, k, draw, whole = d - d % VEC
    cdef const double* x
    cdef double* kept
    for k in range(count):
        draw = kept_as(schedule, first + k)
        if draw >= 0:
            x, kept = visited + places[k], chain.draws + draw * chain.width
            for j in range(whole // VEC):
                (<vec*> kept)[j] = (<const vec*> x)[j]
            store_lanes(kept + whole, (1 << d % VEC) - 1, (<const vec*> (x + whole))[0])
            if chain.log_densities:
                chain.log_densities[draw] = x[d]


cdef inline bint take_steps_ahead(
    RandomWalk walk, Chain chain, Compiled density, Workspace* workspace, Noise noise,
    Schedule schedule, Py_ssize_t first, Py_ssize_t count, Py_ssize_t n_ahead, double* scratch,
) noexcept nogil:
    """Most steps are rejected, so a recorded density is given the next few proposals at once.

    Those after the first that is accepted are dropped, so the draws are those of `take_steps`.
    Acceptance cannot be predicted, and so it only moves pointers, and no branch depends on it.
    """
    cdef const Function* recorded = <const Function*> density.address
    cdef Py_ssize_t j, lane, moves, n_moves = 0, place = 0, k = 0, d = walk.d
    cdef uint64_t* places = <uint64_t*> (scratch + d * VEC)
    cdef double* visited = scratch + d * VEC + noise.block + VEC
    cdef double* x = chain.x
    cdef double* after
    cdef double heights[2]
    cdef double zero
    cdef vec values
    cdef Points points = Points(scratch, 0, 1, VEC)
    memcpy(visited, x, d * sizeof(double))
    visited[d] = heights[0] = chain.log_density[0]
    while k < count:
        points.count, chain.x, values = min(n_ahead, count - k), visited + place, splat(0)
        propose_ahead(walk, chain, noise.normals + k, noise.block, <vec*> scratch)
        recorded.evaluate(recorded, workspace, &points, False, <double*> &values)
        lane = lowest_lane(
            ~lane_bits(is_less_equal(values - heights[0], (<vec*> (noise.log_uniforms + k))[0]))
            | 1 << points.count
        )
        moves = lane < points.count
        lane, zero, after = lane - 1 + moves, 0, chain.x + d + 1
        heights[1] = (<double*> &values)[lane]
        for j in range(d):
            after[j] = scratch[j * VEC + lane]
            zero += 0 * after[j]  # which is NaN unless the point is finite
        if is_faulty(heights[1] + zero) and moves:
            memcpy(chain.proposed, after, d * sizeof(double))
            # The chain has reached this point, so Python may be asked for it.
            heights[1] = evaluate(density, workspace, chain.proposed, d, NULL)
            moves = noise.log_uniforms[k + lane] < heights[1] - heights[0]
            if is_faulty(heights[1] + (zero if moves else 0)):
                return False
        (<uvec*> (places + k))[0] = usplat(place)
        after[d] = heights[1]
        place, heights[0], k = place + moves * (d + 1), heights[moves], k + lane + 1
        places[k - 1] = place
        n_moves += moves & (first + k > schedule.n_warmup)
    keep_block(chain, d, schedule, first, count, visited, places)
    memcpy(x, visited + place, d * sizeof(double))
    chain.log_density[0], chain.accepted[0] = heights[0], chain.accepted[0] + n_moves
    return True


cdef inline Py_ssize_t n_normals(RandomWalk walk) noexcept nogil:
    return 1 if walk.mode == BY_COORDINATE else walk.d


cdef inline Py_ssize_t block_length(Py_ssize_t d) noexcept nogil:
    """The steps whose noise is drawn at once, so that it stays in L1."""
    return LINE * max(1, min(16, 192 // d))


cdef bint run_chain(
    RandomWalk walk, Chain chain, Compiled density, Schedule schedule, Py_ssize_t c,
    Py_ssize_t n_ahead, double* scratch,
) noexcept nogil:
    cdef Py_ssize_t k, count, first = schedule.start, d = walk.d, block = block_length(d)
    cdef Noise noise = Noise(scratch + block, scratch, n_normals(walk), block)
    cdef double* spare = scratch + (d + 1) * block
    cdef Workspace workspace = Workspace(NULL, 0)
    cdef bint is_sound = True
    while is_sound and first < schedule.stop:
        count = min(block, schedule.stop - first)
        k = 0
        while k < count:
            draw_noise(
                schedule, c, first + k, False, noise.n_normals, noise.normals + k, block,
                noise.log_uniforms + k,
            )
            k += VEC
        if n_ahead > 1:
            is_sound = take_steps_ahead(
                walk, chain, density, &workspace, noise, schedule, first, count, n_ahead,
                spare + LINE,
            )
        else:
            is_sound = take_steps(
                walk, chain, density, &workspace, noise, schedule, first, count, spare
            )
        first += count
    close_workspace(&workspace)
    return is_sound


def metropolis_steps(
    Schedule schedule, double[:, :, ::1] draws, double[:, :, ::1] statistics, int n_threads,
    Compiled density, int n_ahead, on_rows, refuse, draw_proposals, log_proposals,
    const double[:, ::1] factor, int mode, Py_ssize_t first_step, double[:] log_density,
    double[:] accepted, ByChain x, ByChain scales, ByChain proposed, double[:] log_q=None,
):
    """Run a random walk on a compiled density in threads, or else run the chains side by side.

    `statistics` has one column, for the log densities of the draws, or none.
    A frozen walk on a recorded density may try `n_ahead` proposals at once, up to LANES.
    Side by side, `on_rows(points)` gives the log densities. For a proposal other than the random
    walk, `draw_proposals(step)` fills `proposed`, and `log_proposals(chain, step)` gives the log
    densities of the moves back and forth. `log_q` keeps the latter for the last accepted move.
    """
    cdef Py_ssize_t c, step, n_chains = x.shape[0], d = x.shape[1], first = schedule.first_chain
    cdef RandomWalk walk = RandomWalk(d, NULL, <Adaptation> mode, first_step)
    cdef unsigned char[::1] sound = np.empty(n_chains, np.uint8)
    cdef unsigned char[::1] memory = np.empty(n_chains * sizeof(Chain), np.uint8)
    cdef Chain* chains = <Chain*> &memory[0]
    cdef double[:, ::1] scratch = np.zeros((n_threads, (2 * d + 8) * (block_length(d) + LINE)))
    cdef double[::1] log_uniforms = np.ones(n_chains + LINE)
    cdef double* normals = &scratch[0, 0]
    cdef Py_ssize_t count = n_normals(walk) * (draw_proposals is None)
    cdef double value, back, forth
    cdef Outcome outcome
    if factor is not None:
        walk.factor = &factor[0, 0]
    for c in range(n_chains):
        chains[c] = Chain(
            &log_density[c], &accepted[c], &x[c, 0], &scales[c, 0], &proposed[c, 0],
            &draws[c, 0, 0], NULL, draws.shape[2],
        )
        if statistics.shape[2]:
            chains[c].log_densities = &statistics[c, 0, 0]
    points = np.asarray(proposed)

    if density.address and draw_proposals is None:
        for c in prange(n_chains, nogil=True, num_threads=n_threads, schedule="dynamic"):
            sound[c] = run_chain(
                walk, chains[c], density, schedule, c, n_ahead, line_start(&scratch[threadid(), 0])
            )
        for c in range(n_chains):
            if not sound[c]:
                refuse(f"chain {first + c}", points[c])
        return

    for step in range(schedule.start, schedule.stop):
        for c in range(n_chains):
            if c % VEC == 0:
                draw_noise(schedule, c, step, True, count, normals, VEC, &log_uniforms[c])
            if draw_proposals is None:
                propose(walk, chains[c], normals + c % VEC, VEC, step)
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
                walk, chains[c], log_uniforms[c], schedule, step, value, back - forth
            )
            if outcome == FAILED:
                refuse(f"chain {first + c}", points[c])
            if outcome == ACCEPTED and log_q is not None:
                log_q[c] = forth


def _call_compiled(Compiled density, double[::1] x):
    """For a density that is not recorded. It may write to x."""
    return evaluate(density, NULL, &x[0], x.shape[0], &x[0])
