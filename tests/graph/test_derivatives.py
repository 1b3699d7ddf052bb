"""The derivative of every operation, and of whole densities, against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

from bootmix._graph import matrices
from bootmix._graph import operations as ops
from bootmix._graph.derivatives import columns, partials
from bootmix._graph.derivatives.reverse import RULES, gradient
from bootmix._graph.functions.shortcuts import with_shortcuts
from bootmix._graph.graph import FLOAT, Graph
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import evaluate, in_order
from bootmix._graph.scheduling import SCATTERS
from density_harness import assert_gradient, numerical_gradient, with_gradient

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
N = 289  # more than a tile, and a square
RNG = np.random.default_rng(0)

g = Graph()
n, side = g.constant(N), 17
x, y, number = g.input("x", n), g.input("y", n), g.input("number")
INPUTS = [x, y, number]
mask, codes = g.apply(np.less, x, y), g.column(RNG.integers(20, size=N))
computed_codes = g.apply(np.floor, g.multiply(y, 30))
square = matrices.Flat(g, g.add(x, g.column(9 * np.eye(side).ravel())), side, side)
tall = matrices.Flat(g, g.slice(y, 0, g.constant(side * 5)), side, 5)
kept = g.compress(x, mask)

CASES = {
    "where": g.where(mask, x, number),
    "cast": g.cast(g.cast(x, np.dtype(np.float32)), FLOAT),
    "single": g.node(ops.SINGLE, (x,), FLOAT),
    "approximate": g.node(ops.APPROXIMATE, (x,), FLOAT),
    "full": g.full(number, n),
    "take": g.take(x, codes),
    "take in order": g.take(x, g.column(np.arange(700) // 30)),
    "take computed rows": g.take(x, computed_codes),
    "take one": g.add(g.take(x, 3), g.take(x, g.take(computed_codes, 0))),
    "slices that overlap": g.multiply(*(g.slice(x, at, g.constant(200)) for at in (5, 60))),
    "slice in steps": g.slice(x, 200, g.constant(50), -3),
    "slice of varying length": g.slice(kept, 1, g.plus(kept.length, -2)),
    "compress": kept,
    "compress by the data": g.compress(x, g.apply(np.less, codes, 7)),
    "repeat": g.repeat(x, g.column(RNG.integers(3, size=N))),
    "each": g.each_repeated(x, n, g.constant(11)),
    "tiled": g.tiled(x, g.constant(3), n),
    "concatenate": g.concatenate([number, kept, y, number]),
    "put": g.put(x, codes, y),
    "sum": g.sum(g.multiply(x, number)),
    "dot": g.dot(x, y),
    "min": g.min(x),
    "max": g.max(g.take(x, codes)),
    "bincount": g.bincount(codes, x, 15),
    "sums before": g.sums_before(x),
    "sort": g.sort(x),
    "order statistic": g.order_statistic(x, 1, 100),
    "matmul": (square @ tall).node,
    "matmul of transposes": (tall.T @ square.T).node,
    "transpose": tall.T.node,
    "lu": square.lu()[0].node,
    "lu with exchanges": matrices.Flat(g, g.slice(x, 0, g.constant(25)), 5, 5).lu()[0].node,
}
for how in ["left", "right"]:
    CASES[f"weight {how}"] = g.weight_below(codes, x, g.column(np.arange(20.0)), how)
    CASES[f"weight {how} of one"] = g.weight_below(codes, x, g.constant(7), how)
for ufunc in [np.add, np.multiply, np.minimum, np.maximum]:
    CASES[f"running {ufunc.__name__}"] = g.accumulate(ufunc, g.add(x, 0.5))
for flag in [False, True]:
    CASES[f"cholesky, {flag}"] = square.cholesky(is_clean=flag).node
    for name, a in {"a matrix": square, "a transpose": square.T}.items():
        CASES[f"solve with {name}, {flag}"] = a.solve_triangular(tall, flag).node
        CASES[f"solve with {name} of unit diagonal, {flag}"] = (
            a.like(g.multiply(a.node, 0.1)).solve_triangular(tall, flag, is_unit=True).node
        )
UFUNCS = {*partials.TABLE, special.psi, special.zeta, special.voigt_profile, special.ellipk}
for ufunc in (one for one in UFUNCS if isinstance(one, np.ufunc)):
    arguments = [g.add(x, 1.0 * (ufunc is np.arccosh)), y, number, g.multiply(x, y)][: ufunc.nin]
    CASES[f"{ufunc.__name__} of {getattr(ufunc, '__module__', 'scipy')}"] = g.apply(
        ufunc, *arguments
    )


@pytest.mark.parametrize("name", sorted(CASES))
def test_each_operation(name, variants):
    """A weighted sum of its rows is differentiated along random directions."""
    node, rng = CASES[name], np.random.default_rng(1)
    if node.length:
        node = g.sum(g.multiply(node, g.apply(np.cos, g.arange(node.length))))
    slopes, point = gradient(g, node, INPUTS), rng.uniform(0.15, 0.85, 2 * N + 1)

    def at(point, roots):
        return np.hstack(evaluate(roots, {x: point[:N], y: point[N:-1], number: point[-1]}))

    found, directions = at(point, slopes), rng.normal(size=(3, len(point)))
    is_single = name in ("cast", "single")
    step, tolerance = (1e-2, 1e-4) if is_single else (2e-7, 1e-6)
    ends = [[at(point + sign * step * way, [node])[0] for way in directions] for sign in (1, -1)]
    size = np.linalg.norm(found) + 1e-1 * abs(ends[0][0])
    assert_allclose(directions @ found, np.subtract(*ends) / (2 * step), atol=tolerance * size)
    if name == "single":  # which only lowering makes
        return
    for _ in variants():
        roots = with_shortcuts(g, [g.add(g.sum(g.add(x, y)), number), *slopes])
        values, verdicts = Program(g, roots, [], {}, in_stages=True).evaluate(INPUTS, point[None])
        assert not verdicts.any()
        assert_allclose(values[0, 1:], found, 1e-8, 1e-10 * size)


def test_every_operation_has_a_derivative_that_is_tested():
    named = [*vars(ops).values(), *vars(matrices).values()]
    table = {one for one in named if isinstance(one, ops.Operation)}
    sources = {ops.CONSTANT, ops.INPUT, ops.INPUT_COLUMN}
    # Lowering, the shortcuts and the derivatives make these, so none is ever differentiated.
    later = {ops.WHOLE, ops.SUCCESSOR, ops.INVERSIONS, ops.QUOTIENT, ops.SUM_PRODUCTS, *SCATTERS}
    later |= {ops.MULTIPLY_ADD, ops.MULTIPLY_SUBTRACT, ops.SUBTRACT_PRODUCT}
    later |= {ops.LOG_OF_EXP, ops.SUM_LOGS, ops.SUM_LOG1PS, matrices.CHOLESKY_ADJOINT}
    smooth = table - sources - later - columns.FLAT
    assert {
        one for one in smooth if one not in RULES and one.meaning not in partials.TABLE
    } == set()
    assert smooth - {node.op for node in in_order(CASES.values())} == set()
    of_doubles = {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
    assert {f for f in of_doubles if f"{'d' * f.nin}->d" in f.types} <= set(partials.TABLE)


T = np.linspace(0, 3, 40)
GAPS = np.where(np.arange(40) % 7 == 0, np.nan, np.sin(T))
DESIGN = np.column_stack([np.ones(40), GAPS, *np.vander(T / 3, 18).T])
UNUSED = {
    "a logarithm": lambda p: np.where(p[0] - T > 0, np.log(p[0] - T), 0).sum(),
    "a root": lambda p: np.where(p[0] < T, np.sqrt(T - p[0]), p[1]).sum(),
    "a quotient": lambda p: np.where(T == 0, 1, np.sin(p[0] * T) / (p[0] * T)).sum(),
    "an overflow": lambda p: np.where(T < 1, np.exp(600 * p[0] * T) * 1e-300, T * p[1]).sum(),
    "a number": lambda p: np.where(p[0] > 5, np.log(p[0] - 5) * T / np.sqrt(-p[1]), p[0]).sum(),
    "a number in every row": lambda p: np.where(T > 9, T * np.log(-p[1]), p[0] * T).sum(),
    "one inside another": lambda p: np.where(
        T > 1, np.where(T > 2, np.log(p[0] * (T - 2)), np.log(p[1] * (T - 1))), 0
    ).sum(),
    "a branch": lambda p: np.log(p[0] - 5) if p[0] > 5 else -(p[0] ** 2),
    "missing values": lambda p: np.nansum((GAPS - p[0] * T) ** 2 / p[1]),
    "a mask": lambda p: np.log(p[0] - T)[T < 1].sum(),
    "a computed mask": lambda p: np.log(p[0] - T)[p[0] > T].sum(),
    "a slice": lambda p: np.sqrt(p[0] - T)[:10].sum(),
    "some rows": lambda p: np.log(p[0] - T)[[0, 3, 3, 5] * 9].sum(),
    "a maximum": lambda p: np.maximum(np.log(p[0] * T), -3).sum(),
    "a maximum that skips NaN": lambda p: np.fmax(np.sqrt(p[0] - T), 0.5).sum(),
    "rows written over": lambda p: np.nan_to_num(np.log(p[0] - T)).sum(),
    "missing rows of a matrix": lambda p: np.nansum((DESIGN @ (p[0] * T[:20]) - T) ** 2),
    "a distance of zero": lambda p: np.exp(-np.sqrt(((T[:, None] - T) / p[0]) ** 2)).sum(),
    "a power of zero": lambda p: ((T / p[0]) ** (p[1] / 2)).sum(),
    "a norm of zero": lambda p: np.linalg.norm(p * 0) + np.hypot(T * p[0], T * p[1]).sum(),
    "an infinite limit": lambda p: np.log(
        np.diff(stats.norm.cdf(np.r_[-np.inf, T, np.inf], p[0], p[1]))
    ).sum(),
    "infinite cut points": lambda p: np.log(
        np.diff(special.expit(np.concatenate([[-np.inf], p[::-1], [np.inf]]) / p[0]))
    ).sum(),
    "a sigmoid that overflows": lambda p: (1 / (1 + np.exp(-900 * p[0] * (T - 2)))).sum(),
    "an impossible component": lambda p: special.logsumexp(
        stats.expon.logpdf(T[:, None], [0, 1.01], p), axis=1
    ).sum(),
    "an impossible row": lambda p: special.logsumexp(
        stats.expon.logpdf(T[:, None], [0.5, 1.01], p), axis=1
    )[T > 0.5].sum(),
    "a dose of zero": lambda p: (1 / (1 + (p[0] / T) ** p[1]) + np.arctan(p[1] / (p[0] * T))).sum(),
    "the logarithm of that": lambda p: stats.norm.cdf(p[0] + p[1] * np.log(T)).sum(),
    "a count of zero": lambda p: stats.poisson.logpmf(np.floor(T), p[0] * T).sum(),
}


@pytest.mark.parametrize("name", UNUSED)
def test_what_is_not_used_puts_no_nan_in_the_gradient(name):
    assert_gradient(UNUSED[name], [1.1, 0.7])


GROUPS, COUNTS = RNG.integers(20, size=600), RNG.poisson(3, 600)
X = RNG.normal(size=(600, 20))


def autoregression(p):
    level, total = p[0], 0
    for value in T:
        level = p[1] * np.tanh(level) + p[2] * value
        total += stats.t.logpdf(value, 3 + p[3] ** 2, level)
    return total


def gaussian_process(p):
    covariance = p[0] ** 2 * np.exp(-((T[:, None] - T) ** 2) / p[1] ** 2) + p[2] ** 2 * np.eye(40)
    factor = linalg.cho_factor(covariance)
    return -T @ linalg.cho_solve(factor, T) / 2 - np.log(np.diag(factor[0])).sum()


DENSITIES = {
    "varying intercepts": lambda p: special.log_expit(p[GROUPS] + X @ p).sum(),
    "negative binomial": lambda p: stats.nbinom.logpmf(
        COUNTS, np.exp(p[GROUPS]), special.expit(X[:, :3] @ p[:3])
    ).sum(),
    "a mixture": lambda p: special.logsumexp(
        stats.norm.logpdf(X[:, :1], p[:3], np.exp(p[3:6])) + special.log_softmax(p[6:9]), axis=1
    ).sum(),
    "censoring": lambda p: stats.gamma.logsf(COUNTS + 0.5, 1 + p[0], scale=p[1] + 1).sum(),
    "a random walk": lambda p: -(np.diff(p) ** 2).sum() - abs(np.cumsum(p) - T[:20]).sum(),
    "a mixture of many": lambda p: special.logsumexp(-((X - p) ** 2) * T[:20], axis=1).sum(),
    "a table": lambda p: -((X - np.outer(X[:, 0] * p[0], p) - p) ** 2).sum(),
    "interpolation": lambda p: np.interp(T * p[0], np.linspace(0, 3, 20), p).sum(),
    "a median": lambda p: np.median(X @ p) + np.prod(1 + p),
    "a determinant": lambda p: np.linalg.slogdet(X[:20] + np.outer(p, p))[1],
    "a loop through time": autoregression,
    "a Gaussian process": gaussian_process,
}


@pytest.mark.parametrize("name", DENSITIES)
def test_whole_densities(name, variant):
    assert_gradient(DENSITIES[name], np.random.default_rng(2).uniform(0.2, 0.9, 20))


@pytest.mark.parametrize("n", [9, 16, 17, 33, 75, 210])
def test_a_cholesky_factor_of_any_size(n, variant):
    rng = np.random.default_rng(n)
    root, weights = rng.normal(size=(2, n, n))
    parts = root @ root.T / n, np.eye(n)
    assert_gradient(
        lambda p: np.sum(np.linalg.cholesky(p[0] * parts[0] + p[1] * parts[1]) * weights), [1, 0.5]
    )


def test_known_gradients():
    y, start = COUNTS % 2, np.linspace(-0.3, 0.3, 20)

    def logistic(coef):
        return np.sum(y * (X @ coef) - np.logaddexp(0, X @ coef))

    found = with_gradient(logistic, start).value_and_gradient(start)[1]
    assert_allclose(found, X.T @ (y - special.expit(X @ start)), 1e-12)
    ends = np.array([-800.0, 800, 0])
    found = with_gradient(lambda p: special.log_ndtr(p).sum(), ends).value_and_gradient(ends)[1]
    assert_allclose(found, [800.00125, 0, np.sqrt(2 / np.pi)], 1e-8)


@pytest.mark.parametrize(
    "softplus",
    [
        lambda p: np.maximum(p, 0) + np.log1p(np.exp(-abs(p))),
        lambda p: np.maximum(0, p) + np.log1p(np.exp(-abs(p))),
        lambda p: p - np.minimum(p, 0) + np.log1p(np.exp(-abs(p))),
    ],
)
def test_a_smooth_function_with_two_sides_has_its_slope_where_they_meet(softplus):
    zero = np.zeros(1)
    assert with_gradient(lambda p: softplus(p).sum(), zero).value_and_gradient(zero)[1] == 0.5


@given(st.lists(st.sampled_from([0.0, 0.5, -2.0, 3.0]), min_size=20, max_size=20))
def test_a_running_product_may_hold_zeros(values):
    def function(p):
        return np.cumprod(p) @ T[1:21]

    point = np.array(values)
    found = with_gradient(function, np.ones(20)).value_and_gradient(point)[1]
    assert_allclose(
        found, numerical_gradient(function, point), 1e-6, 1e-9 * abs(found).max() + 1e-6
    )


def test_a_point_that_is_left_to_the_function_has_a_value_and_no_gradient():
    def function(p):
        return float(f"{p[0]:.3f}") if p[0] > 1 else -(p[0] ** 2)

    compiled = with_gradient(function, np.zeros(1))
    assert_array_equal(np.hstack(compiled.value_and_gradient(np.array([2.0]))), [2, np.nan])
    assert_array_equal(np.hstack(compiled.value_and_gradient(np.array([0.5]))), [-0.25, -1])
