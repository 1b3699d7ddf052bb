"""The matrix operations against NumPy and their definitions, at sizes around every block's edge."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bootmix._graph.graph import Graph
from bootmix._graph.lowering import Program
from bootmix._graph.matrices import Flat
from bootmix._graph.nodes import evaluate
from reference.graph import interpreter

SIZES = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 23, 24, 25, 33, 41])
SEEDS = st.integers(0, 2**32)


def assert_agrees(variants, make, *arrays):
    """`make` takes a Flat for each array, and returns the node of an operation."""
    g = Graph()
    given = {g.input(k, g.constant(x.size)): x.ravel() for k, x in enumerate(arrays)}
    node = make(*(Flat(g, one, *x.shape) for one, x in zip(given, arrays, strict=True)))
    *inputs, expected = evaluate([*node.inputs, node], dict(given))
    assert_allclose(interpreter.evaluate(node.op.name, *inputs, node.parameter), expected, 0, 1e-9)
    places = np.unique(np.linspace(0, len(expected) - 1, 400).astype(int))
    weights = np.random.default_rng(0).uniform(1, 2, len(expected))
    outputs = [*(g.take(node, k) for k in places), g.dot(g.column(weights), node)]
    for _ in variants():
        point = np.hstack(list(given.values()))[None]
        values, verdicts = Program(g, outputs, [], {}).evaluate(list(given), point)
        assert not verdicts.any()
        assert_allclose(values[0], [*expected[places], weights @ expected], 1e-10, 1e-9)


def check_product(variants, rng, m, k, n, flips):
    a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
    a, b = a.T if flips[0] else a, b.T if flips[1] else b
    make = lambda a, b: ((a.T if flips[0] else a) @ (b.T if flips[1] else b)).node  # noqa: E731
    assert_agrees(variants, make, a, b)


def check_solve(variants, rng, n, n_sides, flips, is_lower, is_unit):
    """What it must not read is NaN."""
    t = rng.normal(size=(n, n)) / n + 2 * np.eye(n)
    t[np.tri(n, k=is_unit - 1, dtype=bool).T if is_lower else np.tri(n, k=is_unit - 1) > 0] = np.nan

    def make(t, b):
        return (t.T if flips else t).solve_triangular(b, is_lower, is_unit).node

    assert_agrees(variants, make, t.T if flips else t, rng.normal(size=(n, n_sides)))


def check_factors(variants, rng, n, is_clean):
    a = rng.normal(size=(n, n))
    assert_agrees(variants, lambda a: a.lu()[0].node.inputs[0], a)
    a = np.triu(a @ a.T + np.eye(n)) + np.tril(a * (np.nan if is_clean else 1), -1)
    assert_agrees(variants, lambda a: a.cholesky(is_clean).node, a)


@given(SEEDS, SIZES | st.just(1), SIZES, SIZES | st.just(1), st.tuples(*[st.booleans()] * 2))
def test_products(variants, seed, m, k, n, flips):
    check_product(variants, np.random.default_rng(seed), m, k, n, flips)


@given(SEEDS, SIZES, SIZES | st.just(1), st.booleans(), st.booleans(), st.booleans())
def test_triangular_solves(variants, seed, n, n_sides, flips, is_lower, is_unit):
    check_solve(variants, np.random.default_rng(seed), n, n_sides, flips, is_lower, is_unit)


@settings(max_examples=25)
@given(SEEDS, SIZES, st.booleans())
def test_factors(variants, seed, n, is_clean):
    check_factors(variants, np.random.default_rng(seed), n, is_clean)


@settings(max_examples=15)
@given(SIZES, SIZES)
def test_transposes(variants, m, n):
    assert_agrees(variants, lambda a: a.T.node, np.arange((m + 1.0) * (n + 1)).reshape(m + 1, -1))


@pytest.mark.parametrize("flips", [False, True])
def test_matrices_that_are_deeper_than_a_panel(variants, flips):
    rng = np.random.default_rng(0)
    for m, n in [(37, 53), (1, 53), (37, 1)]:
        check_product(variants, rng, m, 261, n, (flips, flips))
    check_solve(variants, rng, 277, 11, flips, flips, False)
    check_factors(variants, rng, 277, flips)


def test_an_infinite_item_reaches_only_its_own_row(variants):
    a = np.ones((6, 5))
    a[3, 0] = np.inf
    assert_agrees(variants, lambda a, b: (a @ b).node, a, np.ones((5, 1)))


def test_matrices_that_have_no_factors(variants):
    assert_agrees(variants, lambda a: a.cholesky().node, np.diag(10.5 - np.arange(12)))
    assert_agrees(variants, lambda a: a.lu()[0].node.inputs[0], np.diag(10.0 - np.arange(12)))
