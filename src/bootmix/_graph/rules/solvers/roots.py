"""SciPy's `newton` and `brentq`, which find a root."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, rule, unwrap
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.terms import Term, where
from bootmix._graph.rules.solvers.callbacks import Callback, number, of_number, real, scope
from bootmix._graph.rules.solvers.searches import Search

LEAST_RTOL = 4 * float(np.finfo(float).eps)
MOST_STEPS = 100
NO_ROOT = "the search for a root fails, or takes unusually long"


def _settings(tolerance: Any, rtol: Any, maxiter: Any, full_output: Any) -> tuple[Any, Any, range]:
    scope()
    if is_computed(settings := (tolerance, rtol, maxiter, full_output)):
        refuse("its settings are computed")
    tolerance, rtol, maxiter, full_output = unwrap(settings)
    if full_output:
        refuse("it asks for `full_output`")
    if tolerance <= 0 or maxiter < 1:
        refuse("its settings cannot be met")
    return float(tolerance), float(rtol), range(min(maxiter, MOST_STEPS))


def _at(search: Search, f: Callback, x: Any) -> Any:
    return f(x, unless=search.done)[0]


def _spare(step: int) -> int:
    return 2 + step // 4


def _tangents(
    search: Search, functions: list[Callback], x: Any, is_close: Any, steps: range
) -> Iterator[int]:
    """Newton's method, or Halley's if there is a second derivative."""
    for count in steps:
        value = _at(search, functions[0], x)
        search.finish(value.equals(0), x)
        slope = _at(search, functions[1], x)
        step = value / slope
        if functions[2:]:
            bend = step * _at(search, functions[2], x) / slope / 2
            step = where(abs(bend) < 1, step / (1 - bend), step)
        x, last = x - step, x
        search.expect(np.isfinite(x))
        search.finish(is_close(x, last), x)
        yield _spare(count)


def _secants(
    search: Search, f: Callback, a: Any, b: Any, is_close: Any, steps: range
) -> Iterator[int]:
    (at_a,), (at_b,) = f(a), f(b)
    a, b, at_a, at_b = _either(abs(at_b) < abs(at_a), (b, a, at_b, at_a), (a, b, at_a, at_b))
    for count in steps:
        is_worse = abs(at_b) > abs(at_a)
        ratio, far, near = _either(is_worse, (at_a / at_b, b, a), (at_b / at_a, a, b))
        x = (near - ratio * far) / (1 - ratio)
        search.expect(np.isfinite(x))
        search.finish(is_close(x, b), x)
        yield _spare(count)
        a, at_a, b, at_b = b, at_b, x, _at(search, f, x)


def _all_tangents(
    search: Search, functions: list[Callback], x: Any, tolerance: float, steps: range
) -> Iterator[int]:
    """For an array, all of whose items go on until the last has converged."""
    for count in steps:
        value, slope, *bend = (_at(search, f, x) for f in functions)
        step = value / slope
        step = step / (1 - 0.5 * step * bend[0] / slope) if bend else step
        x, longest = x - step, abs(step).max()
        search.expect(longest < np.inf)
        search.finish(longest < tolerance, x)
        yield _spare(count) - 1


def _of_array(function: Any, args: Any, x: Node) -> list[Node]:
    given = StandIn(x)
    found = real(function(given, *args), "its function's value")
    if found.fixed_shape != given.shape or found.dtype != FLOAT or given.node is not x:
        refuse("its function does not give a float64 for each item, or changes its argument")
    return [found.node]


@rule("scipy.optimize.newton")
def _newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: Any = 1.48e-8,
    maxiter: Any = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: Any = 0.0,
    full_output: Any = False,
    disp: Any = True,
) -> StandIn:
    tol, rtol, steps = _settings(tol, rtol, maxiter, full_output)
    search, start, args = Search(), real(x0, "its start"), tuple(args)
    given = [func] if fprime is None else [f for f in (func, fprime, fprime2) if f is not None]
    if start.dtype.kind == "f" and start.dtype != FLOAT:
        refuse(f"it starts from a {start.dtype}")

    def is_close(x: Any, last: Any) -> Any:
        return abs(x - last) <= (tol + rtol * abs(last) if rtol else tol)

    if start.ndim:
        if fprime is None or start.dtype != FLOAT:
            refuse("it solves for an array without `fprime`, or from whole numbers")
        if start.ndim > 1 or (start.fixed_shape or (0,))[0] < 2:
            refuse("its start is neither a number nor a list of a fixed length")
        x = Term(start.node)
        functions = [Callback(partial(_of_array, f, args), [x], (f, args)) for f in given]
        return StandIn(search.run(_all_tangents(search, functions, x, tol, steps), NO_ROOT).node)
    x = number(start, "its start")
    functions = [of_number(f, args, x, np.generic) for f in given]
    if fprime is not None:
        iteration = _tangents(search, functions, x, is_close, steps)
    else:
        if x1 is None:
            other = x * (1 + 1e-4)
            other = other + where(other >= 0, 1e-4, -1e-4)
        else:  # which may be one of Python's floats, and so raise an error
            of_number(func, args, x)(other := number(x1, "`x1`"))
        iteration = _secants(search, functions[0], x, other, is_close, steps)
    return StandIn(search.run(iteration, NO_ROOT).node)


def _either(truth: Any, these: tuple[Any, ...], those: tuple[Any, ...]) -> list[Any]:
    return [where(truth, a, b) for a, b in zip(these, those, strict=True)]


def _brent(
    search: Search, f: Callback, a: Any, x: Any, xtol: float, rtol: float, steps: range
) -> Iterator[int]:
    """`x` is the best so far, `a` is the one before, and the root is between `x` and `b`."""
    (at_a,), (at_x,) = f(a), f(x)
    search.expect(~np.isnan(at_a) & ~np.isnan(at_x))
    search.finish(at_a.equals(0), a)
    search.finish(at_x.equals(0), x)
    search.expect(~(at_a < 0).equals(at_x < 0))
    b, at_b, step, last_step = a, at_a, x - a, x - a
    for count in steps:
        b, at_b, step, last_step = _either(
            (at_a < 0).equals(at_x < 0), (b, at_b, step, last_step), (a, at_a, x - a, x - a)
        )
        a, x, b, at_a, at_x, at_b = _either(
            abs(at_b) < abs(at_x), (x, b, x, at_x, at_b, at_x), (a, x, b, at_a, at_x, at_b)
        )
        least, half = (xtol + rtol * abs(x)) / 2, (b - x) / 2
        search.finish(at_x.equals(0) | (abs(half) < least), x)
        yield _spare(count) + 2
        to_a, to_b = (at_a - at_x) / (a - x), (at_b - at_x) / (b - x)
        curved = -at_x * (at_b * to_b - at_a * to_a) / (to_b * to_a * (at_b - at_a))
        guess = where(a.equals(b), -at_x * (x - a) / (at_x - at_a), curved)
        is_short = 2 * abs(guess) < np.minimum(abs(last_step), 3 * abs(half) - least)
        is_trusted = (abs(last_step) > least) & (abs(at_x) < abs(at_a)) & is_short
        last_step, step = _either(is_trusted, (step, guess), (half, half))
        a, at_a = x, at_x
        x = x + where(abs(step) > least, step, where(half > 0, least, -least))
        at_x = _at(search, f, x)
        search.expect(~np.isnan(at_x))


@rule("scipy.optimize.brentq")
def _brentq(
    f: Any,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: Any = 2e-12,
    rtol: Any = LEAST_RTOL,
    maxiter: Any = 100,
    full_output: Any = False,
    disp: Any = True,
) -> StandIn:
    xtol, rtol, steps = _settings(xtol, rtol, maxiter, full_output)
    if rtol < LEAST_RTOL:
        refuse("its settings cannot be met")
    search, a, b = Search(), number(a, "a limit"), number(b, "a limit")
    callback = of_number(f, args if isinstance(args, tuple) else (args,), 0.5 * (a + b))
    root = search.run(_brent(search, callback, a, b, xtol, rtol, steps), NO_ROOT)
    return StandIn(root.node, float)
