"""`Trace.map` and `Trace.expectation` give what a loop over the draws would."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from bootmix._graph.functions.compiled import CompiledFunction
from bootmix.mcmc import Trace, gibbs, metropolis_hastings, nuts, sample_linear_regression
from bootmix.mcmc._traces import mapping

RNG = np.random.default_rng(0)
BLOCKS = {"mu": (), "z": (40,), "m": (2, 3)}
TRACE = Trace(RNG.normal(size=(3, 70, 47)), np.ones(3), BLOCKS)
X, Y = RNG.normal(size=(60, 40)), RNG.normal(size=60)


def looped(trace, f):
    """`f` takes every block."""
    found = [
        f(**{name: trace[name][place] for name in trace.blocks})
        for place in np.ndindex(trace.draws.shape[:2])
    ]
    return np.array(found).reshape(trace.draws.shape[:2] + np.shape(found[0]))


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, 1e3 * np.finfo(found.dtype).eps, 1e-13)
    else:
        assert_array_equal(found, expected)


@pytest.fixture(params=[mapping.BATCH_ITEMS, 1], ids=["one batch", "many batches"])
def batches(request, monkeypatch):
    monkeypatch.setattr(mapping, "BATCH_ITEMS", request.param)


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize(
    "f",
    [
        lambda mu, z, m: norm.logpdf(Y, X @ z, np.exp(mu)),
        lambda mu, z, m: np.outer(z, m[0]),
        lambda mu, z, m: (mu, m[1, 2]),
        lambda mu, z, m: z > mu,
        lambda mu, z, m: z.argmax(),
        lambda mu, z, m: z.astype(np.float32),
        lambda mu, z, m: 0 if mu < 1.5 else mu,
        lambda mu, z, m: True if mu < 1.5 else 2,
        lambda mu, z, m: np.nan if mu < 0 else math.log(mu),
        lambda **p: p["m"].T * p["mu"],
    ],
)
def test_values_and_dtypes_are_those_of_a_loop(f, engine, batches):
    assert_same(TRACE.map(f, engine=engine), looped(TRACE, f))


@pytest.mark.parametrize(
    "f",
    [
        lambda mu, z, m: "low" if mu < 1.5 else "very high",
        lambda mu, z, m: mu if mu < 1.5 else mu * 1j,
        lambda mu, z, m: 0 if mu < 1.5 else 2**60 + 1,
        lambda mu, z, m: z[:0],
    ],
)
def test_what_floats_cannot_hold_comes_from_python(f, batches):
    assert_same(TRACE.map(f), looped(TRACE, f))


@pytest.mark.parametrize(
    "options", [{"engine": "compiled"}, {"engine": "python"}, {"vectorized": 1}]
)
def test_a_dict_gives_a_dict(options):
    found = TRACE.map(lambda m, mu: {"up": mu > 0, "twice": 2 * m}, **options)
    assert list(found) == ["up", "twice"]
    assert_same(found["up"], TRACE["mu"] > 0)
    assert_same(found["twice"], 2 * TRACE["m"])
    means = TRACE.expectation(lambda *, mu: {"mu": mu}, **options)
    assert_allclose(means["mu"].estimate, TRACE["mu"].mean())


@given(
    shapes=st.lists(st.lists(st.integers(1, 6), max_size=3), min_size=1, max_size=4),
    k=st.integers(),
)
def test_a_function_gets_the_block_that_it_names(shapes, k):
    blocks = {f"b{j}": tuple(shape) for j, shape in enumerate(shapes)}
    size = sum(map(math.prod, shapes))
    trace = Trace(np.arange(6.0 * size).reshape(2, 3, size), np.ones(2), blocks)
    name = f"b{k % len(shapes)}"
    f = [lambda b0: -b0, lambda b1: -b1, lambda b2: -b2, lambda b3: -b3][k % len(shapes)]
    assert_same(trace.map(f, engine="compiled"), -trace[name])


def test_random_predictions_take_one_call_for_each_draw_in_order(batches):
    def predict(rng, mu, **others):
        return rng.poisson(np.exp(mu), 2)

    found = TRACE.map(predict, args=(np.random.default_rng(1),))
    assert_same(found, looped(TRACE, partial(predict, np.random.default_rng(1))))
    with pytest.raises(ValueError, match="the function cannot be: it refers to a random generator"):
        TRACE.map(predict, args=(np.random.default_rng(1),), engine="compiled")


def test_a_function_may_change_its_arguments_and_reuse_its_result():
    before, buffer = TRACE.draws.copy(), np.empty(40)

    def double(z):
        z *= 2
        buffer[:] = z
        return buffer

    assert_same(TRACE.map(double), 2 * before[..., 1:41])
    TRACE.map(lambda z: np.negative(z, out=z), vectorized=True)
    assert_array_equal(TRACE.draws, before)


def test_a_wrong_compiled_value_is_noticed(monkeypatch):
    values = CompiledFunction.values

    def wrong_at_the_top(self, points):
        return values(self, points) + (points == TRACE["mu"].max())

    monkeypatch.setattr(CompiledFunction, "values", wrong_at_the_top)
    with pytest.warns(RuntimeWarning, match="The function goes on in Python"):
        assert_same(TRACE.map(lambda mu: 2 * mu), 2 * TRACE["mu"])


def test_the_bits_do_not_depend_on_threads_or_batches(use_threads, monkeypatch):
    trace = Trace(np.random.default_rng(2).normal(size=(2, 3000, 47)), np.ones(2), BLOCKS)

    def f(mu, z):
        return np.exp(X @ z) if mu > 0 else np.sin(X @ z)

    with use_threads(3):
        first = trace.map(f, engine="compiled")
    monkeypatch.setattr(mapping, "BATCH_ITEMS", 5000)
    with use_threads(1):
        assert_array_equal(trace.map(f, engine="compiled"), first)


@pytest.mark.parametrize("sampler", [nuts, metropolis_hastings])
def test_it_is_called_as_the_density_is(sampler):
    def density(centre, x, scale):
        return -np.sum((x - centre) ** 2) / scale

    data = {"args": (3,), "kwargs": {"scale": 2}}
    named = sampler(density, {"x": np.zeros(2)}, 20, n_warmup=20, rng=0, **data)
    assert_allclose(named.map(density, **data), named.log_density)
    assert_same(named.map(lambda a, x: a - x, args=(1,)), 1 - named.draws)
    vector = sampler(density, [0, 0], 20, n_warmup=20, rng=0, **data)
    assert_same(vector.map(lambda a, x: a - x, args=(1,)), vector.draws - 1)
    with pytest.raises(TypeError, match=r"`f` takes \(y\), .* parameters \['x'\]"):
        named.map(lambda y: y)
    assert_allclose(named.expectation(lambda y: y[1]).estimate, named["x[1]"].mean())
    assert named.map(lambda: 1).shape == (4, 20)


def test_a_trace_without_a_density_takes_either_form():
    trace = sample_linear_regression(X[:, :2], Y, 20, rng=0)
    for f in [lambda intercept: intercept, lambda theta: theta[2], lambda **p: p["intercept"]]:
        assert_same(trace.map(f), trace["intercept"])
    assert_same(trace.map(lambda v, coef=2, **options: v[coef]), trace["intercept"])
    assert_same(trace.map(lambda *v, **options: v[0][2]), trace["intercept"])
    for f in (np.square, abs, np.vectorize(math.erf)):
        assert_allclose(trace.expectation(f).estimate, f(trace.draws).mean(axis=(0, 1)))
    with pytest.warns(UserWarning, match="vector of all the parameters"):
        assert_allclose(trace.expectation(lambda coef: coef[2]).estimate, trace["intercept"].mean())
    assert_allclose(trace.expectation(lambda *, coef: coef[-1]).estimate, trace["coef[1]"].mean())
    chains = gibbs([lambda x, rng: rng.normal()], 0, 20, rng=0)
    assert_same(chains.map(lambda v, a: a * v[0], args=3), 3 * chains["x[0]"])


def test_any_form_of_the_draws_and_the_data_gives_the_same():
    draws = TRACE.draws.astype(np.float32)
    clean = replace(TRACE, draws=draws.astype(float)).map(lambda z: X @ z)
    frozen = np.asfortranarray(draws)
    frozen.flags.writeable = False
    for other in (draws.tolist(), frozen):
        found = replace(TRACE, draws=other).map(lambda X, z: X @ z, args=(pd.DataFrame(X),))
        assert_same(found, clean)
    states = Trace(np.arange(8).reshape(2, 4, 1), np.ones(2), {"x": (1,)})
    assert_allclose(states.expectation(lambda x: Y[x[0]]).estimate, Y[:8].mean())


@pytest.mark.parametrize("engine", ["auto", "python"])
@pytest.mark.parametrize(
    ("f", "options", "error", "message"),
    [
        (3, {}, TypeError, "`f` must be callable"),
        (lambda mu: mu, {"kwargs": [1]}, TypeError, "`kwargs` must be a dict"),
        (lambda mu: mu, {"kwargs": {"mu": 1}}, ValueError, "also the names of parameters"),
        (lambda mu, sd: mu, {}, TypeError, "does not suit the trace's parameters"),
        (lambda mu: None, {}, TypeError, "`f`'s result must be numeric"),
        (lambda mu, z: (mu, z), {}, ValueError, "`f`'s result is ragged"),
        (
            lambda mu, z: z if mu < 2 else mu,
            {},
            ValueError,
            r"same shapes .* \(40,\) and then \(\)",
        ),
        (lambda mu: {"a" if mu < 2 else "b": mu}, {}, ValueError, "same shapes"),
        (lambda mu: math.sqrt(2 - mu), {}, ValueError, "math domain error|nonnegative"),
        (lambda mu: mu.mean(), {"vectorized": True}, ValueError, "a row for each draw"),
    ],
)
def test_errors(f, options, error, message, engine):
    with pytest.raises(error, match=message):
        TRACE.map(f, engine=engine, **options)


def test_a_result_that_cannot_fit_is_refused_after_one_call():
    trace, calls = Trace(np.broadcast_to(0.0, (4, 10**8, 1)), np.ones(4), {"x": (1,)}), []
    with pytest.raises(ValueError, match=r"`f`, with 100000 values for each .* GiB"):
        trace.map(lambda x: calls.append(x) or np.zeros(10**5))
    assert len(calls) == 1
