"""SciPy's adaptive solvers inside a density give SciPy's own answers."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import odeint, quad, solve_ivp
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, newton

from bootmix._graph.nodes import in_order
from bootmix.mcmc import EnsembleSampler
from bootmix.stats import bootstrap
from density_harness import (
    around,
    assert_density_compiles,
    by_program,
    compiled,
    density_refusal,
)

START = np.array([0.8, 1.3])
POINTS = around(START, 0.1, 4)
GRID = np.linspace(0, 4, 30)
TIMES = np.linspace(0, 4, 21)
MIXING = np.random.default_rng(0).uniform(0, 0.1, (20, 20))


def expansion(z, a, b):
    return 1 / math.sqrt(a * (1 + z) ** 3 + (1 + z) ** b)


def kinked(x, a):
    if x < 0:
        return math.log(1 - x) * 0 + a * x**6
    if x > 100:
        raise ValueError
    return math.sqrt(x) ** 12


def changing_closure(p):
    found, scale, table = [], p[0], np.zeros(2)

    def f(x):
        return np.exp(scale * x) + table[0]

    for _ in range(2):
        found.append(quad(f, 0, 1)[0])
        scale = scale * p[1]
        found.append(quad(f, 0, 1)[0])
        table[0] += 1
    return found


class Model:
    power = 1.5

    def density(self, x, a):
        return (1 + a * x) ** self.power


MODEL = Model()
INTEGRALS = {
    "known limits": lambda p: quad(expansion, 0, 1.2, args=(p[0], p[1]))[0],
    "computed limits": lambda p: quad(np.cos, p[0], 2 * p[1])[0],
    "reversed": lambda p: quad(lambda x: x ** p[0], 3, p[1])[0],
    "equal": lambda p: [quad(np.exp, p[0], p[0])[0], quad(lambda x: p[0], 1, 1)[0]],
    "constant": lambda p: quad(lambda x: p[0], 0, 2)[0],
    "one argument": lambda p: quad(MODEL.density, 0, 1, p[0])[0],
    "partial": lambda p: quad(partial(expansion, a=p[0], b=p[1]), 0, 1)[0],
    "bisected": lambda p: quad(expansion, 0, 12, args=tuple(p))[0],
    "peak": lambda p: quad(lambda x: np.exp(-(((x - p[0]) / p[1]) ** 2)), -9, 10)[0],
    "tolerances": lambda p: quad(expansion, 0, 30, tuple(p), epsabs=0, epsrel=1e-3, limit=20)[0],
    "branches": lambda p: quad(kinked, -1, 1, args=(p[0],))[0],
    "branch on a parameter": lambda p: quad(lambda x: x if p[0] > 0.8 else x * x, 0, 1)[0],
    "interpolation": lambda p: quad(lambda x: np.interp(x, GRID, p[0] * GRID) ** 2, 0, 3)[0],
    "spline": lambda p: quad(CubicSpline(GRID, p[0] * GRID**3), 0, 3)[0],
    "sum over data": lambda p: quad(lambda x: np.exp(-p[0] * x * GRID).sum(), 0, 1)[0],
    "nested": lambda p: quad(lambda x: quad(lambda y: np.cos(p[0] * x * y), 0, x)[0], 0, 1)[0],
    "loop": lambda p: [quad(expansion, 0, z, args=(p[0], p[1]))[0] for z in GRID],
    "vectorized": lambda p: np.vectorize(lambda z: quad(expansion, 0, z, (p[0], p[1]))[0])(GRID),
    "changing closure": changing_closure,
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_quad(name):
    assert_density_compiles(INTEGRALS[name], POINTS, rtol=1e-13, atol=1e-15)


def bump(p):
    return quad(lambda x: 1 / (1 + ((x - p[0]) / p[1]) ** 2), -1, 1, epsabs=1e-3, epsrel=1e-3)[0]


@pytest.fixture(scope="module")
def compiled_bump():
    return compiled(bump, [0.0, 2.0])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(centre=st.floats(-1, 1), log_width=st.floats(-6, 0))
def test_quad_bisects_the_intervals_that_scipy_does(compiled_bump, centre, log_width):
    """The tolerance is so loose that any other intervals would give another answer."""
    x = np.array([centre, math.exp(log_width)])
    found = by_program(compiled_bump, x)
    assert found is not None or log_width < -2
    if found is not None:
        assert_allclose(found, bump(x), rtol=1e-13)


def test_a_loop_of_integrals_takes_few_nodes_for_each():
    path = assert_density_compiles(
        lambda p: [quad(expansion, 0, z, (p[0], p[1]))[0] for z in GRID / 4], [START]
    )
    assert len(in_order(path.roots)) < 70 * len(GRID)


def test_a_callbacks_error_is_left_to_the_function():
    function = compiled(lambda p: quad(lambda x: math.log(x + p[0]), 0, 1)[0], [2.0])
    assert by_program(function, np.array([1.5])) is not None
    assert by_program(function, np.array([-0.5])) is None
    function = compiled(lambda p: quad(kinked, p[0], p[0] + 1, (1,))[0], [2.0])
    assert by_program(function, np.array([-5.0])) is not None
    assert by_program(function, np.array([99.5])) is None


def cycles(t, y, a, b):
    prey, predators = y
    return [a * prey - prey * predators, prey * predators - b * predators]


def lockdown(t, y, a, b):
    rate = 3 * a if t < b else a * math.exp(b - t)
    new = rate * max(y[0], 0) * y[1] * np.interp(t, GRID, 1 + GRID / 9)
    slopes = np.zeros(2)
    slopes[0], slopes[1] = -new, new - y[1] / 2
    return slopes


def solved(p, f=cycles, span=(0, 4), **options):
    return solve_ivp(f, span, [p[0], 0.5], args=tuple(p), **options)


def own_steps(p):
    solution = solved(p)
    if not solution.success:
        return 0
    return [*solution["y"][:, -1], solution.t.sum(), solution.y[0].max(), solution.status]


def many(p, **options):
    start = np.linspace(p[1], 2, 20)
    return solve_ivp(lambda t, y: MIXING @ y - p[0] * y**2, (0, 4), start, **options).y


EQUATIONS = {
    "default": lambda p: solved(p, t_eval=TIMES).y,
    "RK23": lambda p: solved(p, t_eval=TIMES, method="RK23").y,
    "DOP853": lambda p: solved(p, t_eval=TIMES, method="DOP853").y,
    "tolerances": lambda p: solved(p, t_eval=[1, 2], rtol=1e-5, atol=[1e-7, 1e-3]).y,
    "steps": lambda p: solved(p, t_eval=TIMES, first_step=0.01, max_step=0.5).y,
    "first is rejected": lambda p: solved(p, t_eval=TIMES, first_step=4).y,
    "backward": lambda p: solved(p, span=(4, 0), t_eval=TIMES[::-1]).y,
    "computed span": lambda p: solved(p, span=(0, 4 * p[0]), t_eval=TIMES * p[0]).y,
    "dense": lambda p: solved(p, dense_output=True).sol(np.array([5, -0.1, p[1], 4])),
    "dense at one time": lambda p: solved(p, dense_output=True).sol(p[0]),
    "own steps": own_steps,
    "branches": lambda p: solved(p, lockdown, t_eval=TIMES).y,
    "vectorized": lambda p: solved(p, t_eval=TIMES, vectorized=True).y,
    "one unknown": lambda p: solve_ivp(lambda t, y: -p[0] * t, [0, 2], [1]).y[0, -1],
    "many unknowns": partial(many, t_eval=TIMES),
    "many at the end": lambda p: many(p)[:, -1],
    "NaN rejects": lambda p: (
        solve_ivp(lambda t, y: -p[0] * np.sqrt(y) ** 2, (0, 9), [1], first_step=9, t_eval=[9]).y
    ),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_solve_ivp(name):
    # SciPy's own DOP853 moves by 3e-10 here when the last digit of a parameter changes.
    assert_density_compiles(EQUATIONS[name], POINTS[:3], rtol=2e-9 if name == "DOP853" else 1e-10)


def test_a_solver_that_fails_is_left_to_the_function():
    def explosion(p):
        return solve_ivp(lambda t, y: y * y, (0, 1), p, method="RK23").status * p[0]

    function = compiled(explosion, [0.5])
    assert by_program(function, np.array([2.0])) is None
    assert function.value(np.array([2.0])) == -2


def kepler(x, e, mean):
    return x - e * np.sin(x) - mean


def kepler_slope(x, e, mean):
    return 1 - e * np.cos(x)


def kepler_bend(x, e, mean):
    return e * np.sin(x)


ROOTS = {
    "newton": lambda p: newton(kepler, p[1], kepler_slope, tuple(p), tol=1e-2),
    "halley": lambda p: newton(kepler, 1, kepler_slope, tuple(p), 0.1, fprime2=kepler_bend),
    "secant": lambda p: newton(kepler, p[1], args=tuple(p), tol=1e-9, rtol=1e-2),
    "two starts": lambda p: newton(kepler, 1.0, x1=2.0, args=tuple(p)),
    "array": lambda p: newton(kepler, GRID, kepler_slope, (p[0] / 2, GRID), tol=1e-2),
    "short array": lambda p: newton(kepler, p, kepler_slope, (0.5, p), fprime2=kepler_bend),
    "brent": lambda p: brentq(kepler, 0, 7, tuple(p)),
    "loose brent": lambda p: [brentq(kepler, -1, 7, (p[0], m), xtol=1e-2) for m in GRID[::4]],
    "root at a limit": lambda p: brentq(lambda x: x - p[0], p[0], 3),
    "of an integral": lambda p: brentq(lambda z: quad(expansion, 0, z, tuple(p))[0] - 0.3, 0, 1),
}


@pytest.mark.parametrize("name", ROOTS)
def test_roots(name):
    assert_density_compiles(ROOTS[name], POINTS, rtol=1e-12, atol=1e-13)


def test_a_bracket_without_a_root_is_left_to_the_function():
    function = compiled(lambda p: brentq(lambda x: x * x - p[0], 0, 2), [1.5])
    assert by_program(function, np.array([5.0])) is None


def counting(p):
    calls = []
    return quad(lambda x: calls.append(x) or p[0], 0, 1)[0] + len(calls)


def clamping(t, y, a, b):
    y[y < 0] = 0
    return -a * y


def halving(x, a):
    while x > a:
        x = x / 2
    return x


REFUSALS = {
    "infinite range": lambda p: quad(lambda x: np.exp(-p[0] * x), 0, np.inf)[0],
    "too rough": lambda p: quad(lambda x: x ** -(p[0] / 2), 0, 1)[0],
    "error estimate": lambda p: quad(np.exp, 0, p[0])[1],
    "`points`": lambda p: quad(np.exp, 0, p[0], points=[0.5])[0],
    "changes something outside": counting,
    "branches in over": lambda p: quad(halving, 0, 1, (p[0],))[0],
    "changes the state": lambda p: solved(p, clamping).y[0, -1],
    "`events`": lambda p: solved(p, events=lambda t, y, a, b: y[0]).y[0, -1],
    "not RK45": lambda p: solved(p, method="LSODA").y[0, -1],
    "too many steps": lambda p: solved(p, span=(0, 1e5)).y[0, -1],
    "out of range": lambda p: solved(p, t_eval=[5]).y[0, -1],
    "`solve_ivp` with its default": lambda p: odeint(cycles, p, TIMES, (1, 1), tfirst=True)[-1, 0],
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusals(reason):
    assert reason in density_refusal(REFUSALS[reason], START)


def test_a_statistic_that_calls_a_solver_runs_in_python():
    result = bootstrap((GRID,), lambda x: quad(np.exp, 0, x.mean())[0], n_resamples=99, rng=0)
    assert result.engine == "python"


def test_chains_are_those_of_python():
    def density(p):
        if not (0.5 < p[0] < 1.5 and 0.5 < p[1] < 2):
            return -np.inf
        return -np.sum((solved(p, t_eval=TIMES).y - 1) ** 2) - quad(expansion, 0, 3, tuple(p))[0]

    start, chains = around(START, 0.02, 7), []
    for engine in ("compiled", "python"):
        sampler = EnsembleSampler(8, 2, density, rng=0, engine=engine)
        sampler.run_mcmc(start, 30)
        assert sampler.engine == engine
        chains.append(sampler.get_chain())
    assert_allclose(*chains, rtol=1e-9)


class Universe:
    def __init__(self, matter):
        self.matter = matter

    def slowness(self, z):
        return (self.matter * (1 + z) ** 3 + 1 - self.matter) ** -0.5


@dataclass
class Decay:
    rate: float

    def __call__(self, t, y):
        return -self.rate * y


@pytest.mark.parametrize(
    "density",
    [
        lambda p: quad(Universe(p[0]).slowness, 0, 1)[0],
        lambda p: solve_ivp(Decay(p[0]), (0, 1), [1.0]).y[0, -1],
        lambda p: solve_ivp(fun=lambda t, y: -p[0] * y, t_span=(0, 1), y0=[1.0]).y[0, -1],
    ],
)
def test_parameters_that_only_the_callback_holds(density):
    assert_density_compiles(density, [[0.3], [0.35]])
