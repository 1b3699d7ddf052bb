"""Whole chains of the No-U-Turn sampler, which tune their step sizes and scales in warm-up."""

import numpy as np

from cython.parallel cimport parallel, threadid
from libc.math cimport INFINITY, exp, log, pow, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from posix.unistd cimport usleep

from core.streams cimport Stream
from core.vector cimport LINE, VEC, ceil_div, line_start, vec
from graph.function cimport Function, Workspace, close_workspace
from mcmc.chains cimport ByChain, Schedule, kept_as, open_step
from mcmc.hamiltonian cimport (
    Density, Metric, Point, System, call_python, copy_point, evaluate, leapfrog,
)
from mcmc.trajectory cimport DEEPEST, DIVERGENT_ENERGY, Trajectory, draw_momentum, transition

MOST_DEPTH = DEEPEST


cdef extern from *:
    """
    #define count_up(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_ACQ_REL)
    """
    Py_ssize_t count_up(Py_ssize_t* counter, Py_ssize_t amount) nogil


cdef struct Tuning:
    double target_acceptance
    int max_depth
    Py_ssize_t n_tuned  # the steps that tune the step size
    const int64_t* window_ends  # the steps before each set the scales
    Py_ssize_t n_windows


cdef struct StepSize:
    # Dual averaging (Hoffman and Gelman 2014), which starts again whenever the metric changes.
    double size, age, log_anchor, shortfall, mean_log


cdef struct Statistics:
    # Of one kept draw. `diverging` counts the steps that were thinned out before it too.
    double log_density, energy, tree_depth, n_steps, acceptance_rate, diverging, step_size


cdef struct Chain:
    double* log_density
    double* accepted
    double* diverged  # since the last draw that was kept
    double* x
    double* scales
    StepSize* step_size
    double* moments  # the means and sums of squares of x, the same of the gradient, and their count
    double* draws
    Statistics* statistics
    Py_ssize_t width  # of a row of the draws


cdef inline void find_step_size(
    System* system, Trajectory* path, StepSize* step, Stream* stream
) noexcept nogil:
    """Double it or halve it, until one leapfrog step is accepted about half of the time."""
    cdef Point* trial = &path.ends[0]
    cdef double floor, size = step.size
    cdef bint is_short, was_short = False
    cdef int attempt
    draw_momentum(system, &path.chosen, stream)
    floor = -path.chosen.energy - <double> DIVERGENT_ENERGY
    for attempt in range(400):
        copy_point(trial, &path.chosen, 3 * system.n_vectors)
        leapfrog(system, trial, size, floor)
        is_short = path.chosen.energy - trial.energy > log(0.5)
        if attempt and is_short != was_short:
            break
        size, was_short = size * (2 if is_short else 0.5), is_short
    size *= 1 if is_short else 0.5
    step[0] = StepSize(size, 0, log(10 * size), 0, log(size))


cdef inline void tune_step_size(StepSize* step, double shortfall) noexcept nogil:
    step.shortfall += (shortfall - step.shortfall) / (step.age + 10)
    cdef double log_size = step.log_anchor - sqrt(step.age) / 0.05 * step.shortfall
    step.mean_log += (log_size - step.mean_log) * pow(step.age, -0.75)
    step.size = exp(min(max(log_size, -300), 300))


cdef inline void add_to_moments(Chain chain, const System* system, Point point) noexcept nogil:
    cdef Py_ssize_t j, k, d = system.d
    cdef double* means
    cdef double value, gap
    chain.moments[4 * d] += 1
    cdef double share = 1 / chain.moments[4 * d]
    for k in range(2):
        means = chain.moments + 2 * k * d
        for j in range(d):
            value = (<double*> point.force)[j] if k else (<double*> point.x)[j] / chain.scales[j]
            gap = value - means[j]
            means[j] += gap * share
            means[d + j] += gap * (value - means[j])


cdef inline void tune_scales(Chain chain, Py_ssize_t d) noexcept nogil:
    """A scale is the root of sd(x) / sd(gradient), which for a Gaussian is right from any draws.

    The moments are in units of the old scales. Where the density is nearly straight, that ratio is
    huge or unknown, and the `reach` over which the log density changes by 1 is the better guide.
    """
    cdef Py_ssize_t j
    cdef double of_x, of_gradient, reach, change, count = chain.moments[4 * d]
    for j in range(d):
        of_x, of_gradient = chain.moments[d + j], chain.moments[3 * d + j]
        reach = 1 / sqrt(chain.moments[2 * d + j] ** 2 + of_gradient / count)
        if of_x > 0 and of_gradient > 0:
            change = min(sqrt(sqrt(of_x / of_gradient)), max(reach, 100))
        elif reach == INFINITY:
            change = sqrt(of_x / count)
        else:
            change = reach if of_x > 0 or reach > 100 else 1
        if 1e-300 < chain.scales[j] * change < 1e300:
            chain.scales[j] *= change
    memset(chain.moments, 0, (4 * d + 1) * sizeof(double))


cdef inline void begin(Chain chain, System* system, Trajectory* path) noexcept nogil:
    """The force is not in the chain's state, since it comes out the same again."""
    memcpy(system.scales, chain.scales, system.d * sizeof(double))
    evaluate(system, &path.chosen, -INFINITY)


cdef inline void tune(
    Chain chain, System* system, Trajectory* path, Tuning tuning, Py_ssize_t step
) noexcept nogil:
    cdef StepSize* step_size = chain.step_size
    cdef Py_ssize_t k
    tune_step_size(step_size, tuning.target_acceptance - path.sum_of_acceptances / path.n_steps)
    if step + 1 == tuning.n_tuned:
        step_size.size = exp(step_size.mean_log)
    if tuning.n_windows and step < tuning.window_ends[tuning.n_windows - 1]:
        add_to_moments(chain, system, path.chosen)
    for k in range(tuning.n_windows):
        if step + 1 == tuning.window_ends[k]:
            tune_scales(chain, system.d)
            step_size.size, step_size.age = exp(step_size.mean_log), 0
            begin(chain, system, path)


cdef inline void keep(
    Chain chain, Py_ssize_t d, const Trajectory* path, double size, Py_ssize_t draw
) noexcept nogil:
    memcpy(chain.draws + draw * chain.width, path.chosen.x, d * sizeof(double))
    chain.statistics[draw] = Statistics(
        path.chosen.log_density, path.chosen.energy, path.depth, path.n_steps,
        path.sum_of_acceptances / path.n_steps, chain.diverged[0], size,
    )
    chain.diverged[0] = 0


cdef inline Point point_at(vec* memory, Py_ssize_t n) noexcept nogil:
    return Point(memory, memory + n, memory + 2 * n, 0, 0)


cdef inline Py_ssize_t scratch_size(Py_ssize_t padded, int max_depth) noexcept nogil:
    return (15 + 3 * (max_depth + 1)) * padded + 2 * LINE


cdef void run_chain(
    Chain chain, System system, Tuning tuning, Schedule schedule, Py_ssize_t c, double* scratch
) noexcept nogil:
    cdef Py_ssize_t step, n = system.n_vectors
    cdef vec* memory = <vec*> (scratch + LINE)
    cdef Trajectory path
    cdef Stream stream
    memset(scratch, 0, (LINE + 15 * n * VEC) * sizeof(double))
    system.gradient, system.scales, system.spare = memory, memory + n, memory + 2 * n
    path.chosen, path.candidate = point_at(memory + 3 * n, n), point_at(memory + 6 * n, n)
    path.ends[0], path.ends[1] = point_at(memory + 9 * n, n), point_at(memory + 12 * n, n)
    path.memory = memory + 15 * n
    memcpy(path.chosen.x, chain.x, system.d * sizeof(double))
    begin(chain, &system, &path)
    for step in range(schedule.start, schedule.stop):
        open_step(&stream, schedule, c, step)
        if not chain.step_size.age:
            find_step_size(&system, &path, chain.step_size, &stream)
        chain.step_size.age += 1
        transition(&system, &path, chain.step_size.size, tuning.max_depth, &stream)
        if system.density.has_failed[0]:
            break
        if step >= max(schedule.n_warmup, tuning.n_tuned):
            chain.accepted[0] += path.sum_of_acceptances / path.n_steps
            chain.diverged[0] += path.has_diverged
        if kept_as(schedule, step) >= 0:
            keep(chain, system.d, &path, chain.step_size.size, kept_as(schedule, step))
        if step < tuning.n_tuned:
            tune(chain, &system, &path, tuning, step)
    memcpy(chain.x, path.chosen.x, system.d * sizeof(double))
    chain.log_density[0] = path.chosen.log_density
    close_workspace(&system.workspace)


cdef struct Queue:
    const Chain* chains
    Py_ssize_t n_chains, n_begun, n_ended


cdef void serve(
    Queue* queue, System system, Tuning tuning, Schedule schedule, double* scratch, bint is_caller
) noexcept nogil:
    """Run chains while there are any. Only the caller's thread can see Ctrl-C, so it then waits."""
    cdef Py_ssize_t waits = 0, c = count_up(&queue.n_begun, 1)
    while c < queue.n_chains:
        run_chain(queue.chains[c], system, tuning, schedule, c, scratch)
        count_up(&queue.n_ended, 1)
        c = count_up(&queue.n_begun, 1)
    while is_caller and count_up(&queue.n_ended, 0) < queue.n_chains:
        usleep(min(20 + waits, 1000))
        waits += 1
        if waits % 128 == 0:
            call_python(&system, NULL, 0)


def nuts_steps(
    Schedule schedule, double[:, :, ::1] draws, double[:, :, ::1] statistics, int n_threads,
    size_t recorded, in_python, Py_ssize_t between_signals, double target_acceptance,
    int max_depth, Py_ssize_t n_tuned, const int64_t[::1] window_ends, const double[:, ::1] axes,
    const double[::1] stretches, double[:] log_density, double[:] accepted, double[:] diverged,
    ByChain x, ByChain scales, ByChain step_size, ByChain moments,
):
    """`recorded` is the address of a Function that gives the gradient too, or else 0.

    `in_python(x, floor)` takes a list, and returns the log density and its gradient, which may be
    anything if the former is below `floor`. The rows of `axes` are padded as in hamiltonian.pxd.
    """
    cdef Py_ssize_t c, n_chains = x.shape[0], d = x.shape[1], padded = ceil_div(d, LINE) * LINE
    cdef double[:, ::1] scratch = np.empty((n_threads, scratch_size(padded, max_depth) + LINE))
    cdef Tuning tuning = Tuning(target_acceptance, max_depth, n_tuned, NULL, len(window_ends))
    cdef Metric metric = Metric(len(stretches), NULL, NULL)
    cdef bint has_failed = False
    cdef list failures = []
    cdef unsigned char[::1] memory = np.empty(n_chains * sizeof(Chain), np.uint8)
    cdef Chain* chains = <Chain*> &memory[0]
    cdef Queue queue = Queue(chains, n_chains, 0, 0)
    cdef System system
    if tuning.n_windows:
        tuning.window_ends = &window_ends[0]
    if metric.rank:
        metric.axes, metric.stretches = <const vec*> &axes[0, 0], &stretches[0]
    system.d, system.n_vectors, system.n_gradients = d, padded // VEC, 0
    system.metric, system.workspace = metric, Workspace(NULL, 0)
    system.density = Density(
        <const Function*> recorded, <void*> in_python, <void*> failures, &has_failed,
        between_signals,
    )
    for c in range(n_chains):
        chains[c] = Chain(
            &log_density[c], &accepted[c], &diverged[c], &x[c, 0], &scales[c, 0],
            <StepSize*> &step_size[c, 0], &moments[c, 0], &draws[c, 0, 0],
            <Statistics*> &statistics[c, 0, 0], draws.shape[2],
        )
    with nogil, parallel(num_threads=n_threads):
        serve(&queue, system, tuning, schedule, line_start(&scratch[threadid(), 0]), not threadid())
    if failures:
        raise failures[0]
