"""A compiled function of a vector: its paths, its lanes, and the accuracy of its shortcuts."""

import math
import warnings
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from bootmix._core import kernels
from bootmix._graph import operations as ops
from bootmix._graph.functions.shortcuts import with_shortcuts
from bootmix._graph.nodes import in_order
from density_harness import assert_density_compiles, by_program, compiled, density_refusal
from reference.graph import function as twins

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
T, Y = RNG.uniform(0.5, 3, 300), RNG.normal(size=300)
ODD = [0.0, -0.0, 1, -1, 2, 5e-324, 1e-310, 1e-300, 1e308, 709.7, 710, -708, -730, -745, -800, 1e9]
ODD += [-1e22, np.inf, -np.inf, np.nan]


def branching(x):
    if x[0] < 0:
        return -np.inf
    if x[1] < 0:
        return x[0] * x[1] if x[0] > 1 else np.sum(np.exp(x[1] * T))
    return np.log(T[x[0] < T].sum() + 1)


@pytest.mark.usefixtures("variant")
def test_points_follow_the_known_paths_as_the_twin_does():
    function, points = compiled(branching, [2, 1]), np.random.default_rng(1).normal(1, 2, (61, 2))
    function.value(np.array([2.0, -1]))
    inside, above = (lambda x: x[0] >= 0), (lambda x: x[1] >= 0)
    paths = [
        ([inside, above], branching, {1: 1}),
        ([inside, lambda x: not above(x), lambda x: x[0] > 1], branching, {}),
    ]
    expected, their_stops = twins.follow_paths(paths, points)
    assert len(np.unique(their_stops, axis=0)) == 3
    for threads in (1, 3):
        values, stops = kernels.function.follow_paths(function.paths, points, threads)
        done = stops[:, 0] < 0
        assert_array_equal(np.where(done[:, None], -1, stops), their_stops)
        assert_allclose(values[done, 0], expected[done], 1e-14)


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("d", [2, 40])
def test_a_value_does_not_depend_on_its_lane_or_on_the_order_of_paths(d):
    points = np.random.default_rng(1).normal(1, 2, (45, d))
    starts = np.array([[2, 1], [2, -1], [0.5, -1]]) @ np.eye(2, d)
    alone = [compiled(branching, starts[0]).value(x) for x in points[:9]]
    for first, *others in permutations(starts):
        function = compiled(branching, first)
        function.values(np.array(others))
        assert_array_equal(function.values(points)[:9], alone)
        assert_array_equal(function.values(points[::-1])[::-1], function.values(points))
    assert_allclose(function.values(points), list(map(branching, points)), 1e-13)


def test_a_guard_that_rounding_turns_follows_the_interpreter():
    """NumPy's sum is exactly 0 here, and a sum in lanes is not."""
    terms = np.tile([1e16, 1, -1e16, 1, 0, 0, 0], 40)

    def density(x):
        return x[0] if np.sum(terms * x[0]) + x[1] > 0 else x[0] + 1e-12

    points = np.c_[np.ones(200), np.linspace(-100, 100, 200)]
    found = [compiled(density, start).values(points) for start in ([1, 1e3], [1, -1e3])]
    assert_array_equal(*found)
    assert len(set(found[0])) == 2


def in_ulps(found, expected):
    return np.nanmax(np.abs(found - expected) / np.spacing(np.abs(expected)), initial=0)


def signed(low, high):
    rng = np.random.default_rng(int(np.log(high) ** 2))
    return np.exp(rng.uniform(np.log(low), np.log(high), 4000)) * rng.choice([-1, 1], 4000)


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize(
    ("ufunc", "x", "ulps"),
    [
        (np.exp, signed(1e-9, 760), 2),
        (np.expm1, signed(1e-300, 720), 6),
        (np.expm1, RNG.uniform(-1, 1, 4000), 6),
        (np.log, np.abs(signed(1e-320, 1e308)), 2),
        (np.log, 1 + signed(1e-16, 0.9), 2),
        (np.log1p, signed(1e-300, 1e300), 3),
        (np.log1p, RNG.uniform(-1, 2, 4000), 3),
        (np.sin, signed(1e-5, 1e10), 3),
        (np.cos, signed(1e-5, 1e10), 3),
        (np.sin, np.pi * np.arange(4000), 3),
        (special.expit, signed(1e-3, 700), 4),
        (special.log_expit, signed(1e-3, 700), 4),
        (special.gammaln, np.abs(signed(12, 1e300)), 4),
    ],
)
def test_elementary_functions_are_within_a_few_ulp(ufunc, x, ulps):
    x = np.r_[x, ODD]
    found, expected = by_program(compiled(lambda p: ufunc(p * x), 1), np.ones(1)), ufunc(x)
    assert_allclose(found, expected, 1e-14, 1e-14)
    assert in_ulps(found[:4000], expected[:4000]) <= ulps
    of_number = compiled(lambda p: np.array([1, ufunc(p[0])]), 1).values(x[-60:, None])[:, 1]
    assert_allclose(of_number, found[-60:], 1e-15)


@pytest.mark.usefixtures("variant")
def test_psi():
    x = np.r_[np.random.default_rng(1).uniform(0, 12, 4000), np.abs(signed(1e-305, 1e300)), ODD]
    found = by_program(compiled(lambda p: special.psi(p * x), 1), np.ones(1))
    assert_allclose(found, special.psi(x), 1e-14, 1e-14)
    negative = np.r_[np.random.default_rng(1).uniform(-30, 0, 400), -1, -7]
    found = by_program(compiled(lambda p: special.psi(p * negative), 1), np.ones(1))
    assert_allclose(found, special.psi(negative), 1e-11, 1e-13)


@pytest.mark.usefixtures("variant")
def test_gammaln_of_small_numbers():
    x = np.r_[np.random.default_rng(1).uniform(0, 12, 4000), signed(1e-305, 3)]
    found = by_program(compiled(lambda p: special.gammaln(p * x), 1), np.ones(1))
    assert_allclose(found, special.gammaln(x), 1e-14, 1e-14)


@pytest.mark.usefixtures("variant")
def test_quotients_are_those_of_true_division():
    a, b = (np.r_[signed(1e-200, 1e200), np.arange(4000) * 7, x] for x in odd_pairs())
    b[:4000] = b[3999::-1]
    b[4000:8000] = np.tile([7, 49, 3, 0.1], 1000)
    found = by_program(compiled(lambda p: p * a / (p * b), 1), np.ones(1))
    assert_array_equal(found[4000:8000], (a / b)[4000:8000])
    assert_allclose(found, a / b, 3e-16, 1e-323)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit((a / b)[found == 0]))


def odd_pairs():
    return np.repeat(ODD, len(ODD)), np.tile(ODD, len(ODD))


@pytest.mark.parametrize("ufunc", [np.logaddexp, special.xlogy, special.xlog1py, np.power])
@pytest.mark.parametrize("is_known", [False, True])
def test_functions_of_two_values_at_their_edges(ufunc, is_known):
    a, b = (np.r_[1, x] for x in odd_pairs())
    a = np.where((a > 0) & (a < np.inf), a, 1) if is_known and ufunc is np.power else a
    function = compiled(lambda p: ufunc(a if is_known else p * a, p * b), 1)
    assert_allclose(by_program(function, np.ones(1)), ufunc(a, b), 1e-12, 1e-300)


def test_logs_and_known_terms_leave_a_sum():
    def density(x):
        variance = T + x[1] ** 2
        return np.sum(-0.5 * ((Y - x[0]) ** 2 / variance + np.log(variance)) - np.log(T) - 0.9)

    path = assert_density_compiles(density, [[0, 1], [3, 1e-3], [-9, 1e80]], rtol=1e-14)
    quick = [node.op for node in in_order(with_shortcuts(path.graph, path.outputs)) if node.length]
    assert ops.in_vectors(np.log) not in quick
    assert len([op for op in quick if op is not ops.CONSTANT]) == 4


@pytest.mark.parametrize(
    "density",
    [
        lambda x: np.sum(1e12 + Y - (1e12 + x[0]) + np.log(T * x[1])),
        lambda x: np.sum(np.log1p(1e-20 * x[1] * T)) * 1e20,
        lambda x: np.sum(np.log(x[1] * T[x[0] + 9 < T]) + np.log(x[0] - 1)),
        lambda x: np.sum(np.where(x[0] > Y, np.sqrt(x[0] - Y) * T, 0)),
        lambda x: np.sum(T * np.log(np.exp(x[0] + x[1] * Y))),
        lambda x: np.sum(T * np.log(np.exp(x[0] - 730 - x[1] * T / T.max()))),
    ],
    ids=["large terms cancel", "tiny terms", "no rows", "masked NaN", "log of exp", "subnormal"],
)
def test_a_sum_keeps_its_digits(density):
    assert_density_compiles(density, [[0, 1], [0.3, 2]], rtol=1e-13)


@pytest.mark.parametrize(
    ("density", "n_quotients"),
    [
        (lambda x: np.sum(((Y - x[0]) / x[1]) ** 2 + np.abs(Y - x[0]) / T), 0),
        (lambda x: np.sum(np.log1p(((Y - x[0]) / x[1]) ** 2 / 4)), 0),
        (lambda x: np.sum(1 / (1 + np.exp((Y - x[0]) / x[1]))), 1),
        (lambda x: np.sum(np.floor((49 + x[0] * T) / x[1])), 1),
        (lambda x: np.sum(np.sqrt(1 - (49 + x[0] * T) / x[1])), 1),
        (lambda x: np.sum((1e-300 * T + x[0]) / (1e-310 * T)), 1),
    ],
    ids=["squares", "log1p", "logistic", "a jump", "an edge", "a reciprocal overflows"],
)
def test_a_sum_multiplies_by_reciprocals_only_where_that_is_harmless(density, n_quotients):
    """49 times its reciprocal is less than 1."""
    path = assert_density_compiles(density, [[0, 49], [0, 98]], rtol=1e-13)
    quick = [node.op for node in in_order(with_shortcuts(path.graph, path.outputs))]
    assert quick.count(ops.QUOTIENT) == n_quotients


@pytest.mark.parametrize(
    "density",
    [
        lambda x: np.sum((Y * x[0] / x[1]) ** 2),
        lambda x: np.sum(np.exp(-np.abs(Y * x[0] / x[1]))),
        lambda x: np.where(np.sum(np.abs(Y * x[0] / x[1])) < 1e6, 1.0, 2.0),
        lambda x: 1.0 if np.sum(np.abs(Y * x[0] / x[1])) < 1e6 else 2.0,
    ],
    ids=["squares", "tails", "a choice", "a branch"],
)
@np.errstate(all="ignore")
def test_a_divisor_may_be_too_small_to_have_a_reciprocal(density):
    points = np.array([[1, 2], [1e-310, 1e-310], [0, -3e-309], [1, 0], [1, np.inf], [1e306, 1e308]])
    assert_allclose(compiled(density, points[0]).values(points), list(map(density, points)), 1e-13)


UNARY = [np.sin, np.cos, np.tanh, np.abs, np.negative, np.square, special.expit, special.log_expit]
UNARY += [lambda a: np.log(a * a + 0.1), lambda a: np.log1p(a * a), lambda a: np.exp(-a * a)]
UNARY += [lambda a: special.gammaln(1 + np.abs(a)), lambda a: 2 ** np.sin(a), lambda a: a / 3]
UNARY += [np.sum, np.mean, np.max, lambda a: (1 + a * a) ** -2.0, lambda a: -0.5 * a]
BINARY = [np.add, np.subtract, np.multiply, np.maximum, np.logaddexp, lambda a, b: a / (1 + b * b)]
BINARY += [lambda a, b: a if np.sum(a) > 0.123 else b, lambda a, b: np.where(b > 0.377, a, b)]
LEAVES = st.sampled_from([0, 1, 2, T, Y, np.round(Y).astype(int), 1.5])
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(st.sampled_from(UNARY), inner) | st.tuples(st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=9,
)


def value_of_tree(tree, x):
    if isinstance(tree, tuple):
        return tree[0](*[value_of_tree(part, x) for part in tree[1:]])
    return x[tree] if isinstance(tree, int) else tree


@settings(max_examples=150)
@given(st.lists(TREES, min_size=1, max_size=3), st.integers(0, 2**32))
def test_generated_densities(trees, seed):
    def density(x):
        return np.sum(sum(value_of_tree(tree, x) for tree in trees) + x[0] * Y)

    points = np.random.default_rng(seed).normal(size=(11, 3))
    assert_density_compiles(density, points[:3], atol=1e-9)
    values = compiled(density, points[0]).values(points)
    assert_allclose(values, list(map(density, points)), 1e-10, 1e-9)


def guarded_by_try(x):
    try:
        return math.log(x[0]) + np.linalg.cholesky([[1, x[1]], [x[1], 1]])[1, 1]
    except (ValueError, np.linalg.LinAlgError):
        return -np.inf


def test_a_point_that_would_reach_an_except_clause_is_left_to_the_function():
    points = np.random.default_rng(1).normal(0.5, 1, (40, 2))
    function = compiled(guarded_by_try, [1, 0])
    assert_allclose(function.values(points), list(map(guarded_by_try, points)))
    assert by_program(function, np.array([2, 0.5])) is not None
    assert by_program(function, np.array([-2, 0.5])) is None
    assert "math.log" in density_refusal(guarded_by_try, [-1, 0])


def test_an_except_clause_never_sees_an_error_of_a_stand_in():
    def density(x):
        try:
            return {x[0]: 1.0}[x[0]]
        except TypeError:
            return 1.0

    assert "key of a dict" in density_refusal(density, [1])


def test_an_except_clause_could_take_a_warning_that_is_an_error():
    with warnings.catch_warnings(action="error"):
        assert "`try`" in density_refusal(guarded_by_try, [1, 0])


@pytest.mark.parametrize("key", [slice(None, None, 7), slice(5, 200), slice(None, None, -1)])
def test_a_result_that_is_part_of_a_column_has_its_own_length(key):
    assert_density_compiles(lambda x: (T * x[0])[key], [[1], [2]])
