"""SciPy's `solve_ivp`, with its explicit methods."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node, evaluate
from bootmix._graph.recorder.calls import is_computed, rule
from bootmix._graph.recorder.node_arrays import SHORT, of_nodes, shortened
from bootmix._graph.recorder.recording import graph, guard, real_value, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.results import Result
from bootmix._graph.rules.arrays.terms import Term, expect
from bootmix._graph.rules.solvers.callbacks import Callback, number, real, scope, typical
from bootmix._graph.rules.solvers.runge_kutta import Problem, State, Stepper
from bootmix._graph.rules.solvers.trajectories import Trajectory

METHODS = "RK45", "RK23", "DOP853"
MOST_NODES = 150_000  # for all the equations of a density
FEW_NODES = 10_000  # beyond these, it pays to find out first whether the rest will fit
FIRST_ATTEMPTS, GROWTH = 6, 1.35  # of the counts at which it asks whether it has finished
TOO_LONG = "its differential equations take too many steps to be written out"
SUCCESS = "The solver successfully reached the end of the integration interval."


def _parts(x: Any, size: int, what: str) -> State:
    """Of a state, or of one number that stands for all the unknowns."""
    g, x = graph(), real(x, what)
    if x.fixed_shape not in ((), (1,), (size,)):
        refuse(f"{what} has the wrong shape")
    if size <= SHORT:
        nodes = list(shortened(x.node_array).nodes.flat) * (size // x.size)
    else:
        nodes = [g.full((x[0] if x.shape == (1,) else x).node, g.constant(size))]
    return [Term(node).astype() for node in nodes]


def _slopes(function: Any, size: int, kind: type, t: Node, *parts: Node) -> list[Node]:
    y = StandIn(parts[0] if size > SHORT else of_nodes(list(parts), [size], [None]))
    found = _parts(function(StandIn(t, kind), y), size, "a derivative")
    if [x.node for x in _parts(y, size, "a state")] != list(parts):
        refuse("its derivative changes the state that it is given")
    return [x.node for x in found]


def _fits(problem: Problem, stepper: Stepper, most: float) -> bool:
    """Whether SciPy finishes in so many more attempts at a typical point."""
    f, varying = problem.f, {*problem.f.steps, *problem.f.inputs}
    fixed = {*f.outputs, *(x for node in f.steps for x in node.inputs)} - varying
    values = {node: real_value(node) for node in fixed}

    def slopes(t: float, y: Any) -> Any:
        given = zip(f.inputs, [t, y] if problem.size > SHORT else [t, *y], strict=True)
        return np.hstack(evaluate(f.outputs, values | dict(given)))

    if typical(stepper.is_finished | ~stepper.is_sound):
        return True
    y, rtol, atol = (np.hstack([*map(typical, x)]) for x in (stepper.y, problem.rtol, problem.atol))
    longest = np.inf if problem.max_step is None else typical(problem.max_step)
    solver = problem.method(
        slopes, typical(stepper.t), y, typical(problem.end), longest, rtol, atol
    )
    while solver.status == "running" and solver.nfev <= most * solver.n_stages:
        solver.step()
    return bool(solver.status != "running")


def _solve(problem: Problem, stepper: Stepper) -> None:
    """The counts at which it may stop are the same at all points, so that the paths are few."""
    method, shared = problem.method, scope()
    weights = np.count_nonzero(method.A) + 3 * method.n_stages
    cost = method.n_stages * len(problem.f.steps) + (2 * weights + 8) * len(stepper.y) + 35
    most, count, is_known = (MOST_NODES - shared.n_nodes) // cost, FIRST_ATTEMPTS, False
    while True:
        if count * cost > FEW_NODES and not is_known:
            is_known = _fits(problem, stepper, most - len(stepper.attempts))
            most *= is_known
        if len(stepper.attempts) >= most:
            refuse(TOO_LONG)
        while len(stepper.attempts) < min(count, most):
            stepper.attempt()
        if guard((stepper.is_finished | ~stepper.is_sound).node):
            break
        count = int(count * GROWTH)
    shared.n_nodes += cost * len(stepper.attempts)
    expect(stepper.is_sound, "the solver's step becomes too short")


def _checked_times(t_eval: Any, problem: Problem) -> StandIn:
    t_eval = real(t_eval, "a time")
    if t_eval.ndim != 1:
        refuse("its `t_eval` is not a list of times")
    times = np.asarray(t_eval, FLOAT) if not is_computed(t_eval) else t_eval.astype(FLOAT)
    low, high = StandIn(problem.start.node), StandIn(problem.end.node)
    if not problem.is_forward:
        times, low, high = times[::-1], high, low
    for truth in (times[:-1] < times[1:], low <= times[0], times[-1] <= high):
        require_all(truth, "its times are out of order or out of range")
    return t_eval


class Solution(Result):
    """SciPy's is a dict, whose items are attributes too."""

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key)

    def __iter__(self) -> Any:
        refuse("it loops over the result of `solve_ivp`")


@rule("scipy.integrate.solve_ivp")
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    *,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = None,
    first_step: Any = None,
) -> Solution:
    from scipy import integrate

    if scope().depth:
        refuse("it solves a differential equation inside another solver")
    if events is not None:
        refuse("it watches for `events`")
    if method not in METHODS:
        refuse("its `method` is not RK45, RK23 or DOP853")
    if len(shape := real(y0, "a state").fixed_shape or ()) != 1 or not (size := shape[0]):
        refuse("its first state is not a list of a fixed length")
    start, end = (number(x, "a time") for x in t_span)
    y, extra = _parts(y0, size, "a state"), () if args is None else tuple(args)
    if size > 1 and real(atol, "`atol`").shape == (1,):
        refuse("`atol` has the wrong shape")
    rtol, atol = _parts(rtol, size, "`rtol`"), _parts(atol, size, "`atol`")
    for x, relative, absolute in zip(y, rtol, atol, strict=True):
        expect(np.isfinite(x), "a first state is not finite")
        expect((relative >= 100 * np.finfo(float).eps) & (absolute >= 0), "a tolerance is too low")
    expect(abs(end - start) > 0, "the span of time is empty")

    def function(t: Any, y: Any) -> Any:
        if vectorized:
            return real(fun(t, y[:, None], *extra), "a derivative").ravel()
        return fun(t, y, *extra)

    # The first time is one of Python's floats, which raise errors where NumPy's do not.
    first, f = (
        Callback(partial(_slopes, function, size, kind), [start, *y], (fun, extra))
        for kind in (float, np.generic)
    )
    max_step = None if max_step is None else number(max_step, "`max_step`")
    is_forward = guard((end > start).node)
    problem = Problem(
        getattr(integrate, method), f, size, start, end, is_forward, rtol, atol, max_step
    )
    times = None if t_eval is None else _checked_times(t_eval, problem)
    slope = first(start, *y)
    step = problem.first_step(y, slope) if first_step is None else number(first_step, "a step")
    if first_step is not None:
        expect(step <= abs(end - start), "the first step is too long")
    _solve(problem, stepper := Stepper(problem, y, slope, step))
    return _solution(Trajectory(stepper), times, dense_output)


def _solution(trajectory: Trajectory, times: StandIn | None, is_dense: bool) -> Solution:
    known = {"success": True, "status": 0, "message": SUCCESS, "t_events": None, "y_events": None}
    known |= {"sol": trajectory if is_dense else None, "njev": 0, "nlu": 0}
    if times is not None:
        known |= {"t": times.copy(), "y": trajectory(times)}
    parts: dict[str, Callable[[], Any]] = {"t": trajectory._own_times, "y": trajectory._own_states}
    return Solution("", parts | {name: partial(known.get, name) for name in known})
