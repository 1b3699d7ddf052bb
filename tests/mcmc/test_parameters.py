"""Named and bounded parameters, and traces that continue, in the samplers that take them."""

import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from bootmix import read_checkpoint
from bootmix._graph.functions.parameters import Parameters
from bootmix.mcmc import Trace, gibbs, metropolis_hastings, nuts
from sampling_harness import assert_follows, assert_mean, short_run

either = pytest.mark.parametrize("sampler", [nuts, metropolis_hastings])
KINDS = [(0, None), (None, 2), (-1, 3), "simplex", "ordered"]
KINDS += [([0, -np.inf, 1], [np.inf, np.inf, 1])]


@given(
    bounds=st.sampled_from(KINDS),
    rows=st.sampled_from([(), (1,), (2,), (2, 3)]),
    seed=st.integers(0),
)
def test_the_map_has_its_inverse_and_its_jacobian(bounds, rows, seed):
    parameters = Parameters({"a": (), "b": (*rows, 3)}, True, {"b": bounds})
    free = np.random.default_rng(seed).normal(size=parameters.n_free)
    x, log_jacobian = parameters.constrained(free)
    parameters.require_valid(x, "x0", may_touch=False)
    assert_allclose(parameters.freed(x), free, atol=1e-9)
    steps = 1e-6 * np.eye(len(free))
    slopes = (
        parameters.constrained(free + steps)[0] - parameters.constrained(free - steps)[0]
    ) / 2e-6
    # The last item of a simplex follows from the others.
    counted = ~parameters.is_fixed & ((np.arange(len(x)) % 3 > 0) | (bounds != "simplex"))
    counted[0] = True
    assert_allclose(np.linalg.slogdet(slopes[:, counted])[1], log_jacobian, atol=1e-6)


@either
def test_each_kind_of_bound_has_its_known_distribution(sampler):
    def log_density(alpha, *, rate, debt, share, weights, cuts, power):
        found = stats.gamma.logpdf(rate - 1, power) + debt + stats.beta.logpdf(share, 0.5, 0.5)
        return found + stats.dirichlet.logpdf(weights, alpha) - cuts @ cuts / 2

    start = {"rate": 2, "debt": -1, "share": 0.5, "weights": [0.2, 0.3, 0.5], "cuts": [0, 1]}
    bounds = {"rate": (1, None), "debt": (None, 0), "share": (0, 1)}
    bounds |= {"weights": "simplex", "cuts": "ordered"}
    options = {"bounds": bounds, "args": (np.array([1, 2, 3]),), "kwargs": {"power": 3}, "rng": 0}
    options |= {"target_acceptance": 0.95} if sampler is nuts else {"thin": 20}
    trace = sampler(log_density, start, 5000, **options)
    assert trace.engine == "compiled"
    assert trace.names[2:5] == ["share", "weights[0]", "weights[1]"]
    assert_follows(trace["rate"], stats.gamma(3, 1))
    assert_follows(-trace["debt"], stats.expon)
    assert_follows(trace["share"], stats.beta(0.5, 0.5))
    assert_follows(trace["weights"][..., 1], stats.beta(2, 4))
    assert_mean(trace["cuts"], np.array([-1, 1]) / np.sqrt(np.pi))
    last = {name: trace[name][1, -1] for name in start}
    assert_allclose(trace.log_density[1, -1], log_density([1, 2, 3], **last, power=3))


@either
@pytest.mark.parametrize(
    "bounds",
    [
        [(0, 1), (2, 2), (0, 1)],
        optimize.Bounds([0, 2, 0], [1, 2, 1]),
        {"x": ([0, 2, 0], [1, 2, 1])},
    ],
)
def test_a_vector_with_a_fixed_item(sampler, bounds):
    trace = sampler(lambda x: x[1] * np.log(x[0]), [0.5, 2, 0.5], 20_000, bounds=bounds, rng=0)
    assert_follows(trace["x"][..., 0], stats.beta(3, 1))
    assert_follows(trace["x"][..., 2], stats.uniform)
    assert (trace["x"][..., 1] == 2).all()


@short_run
@either
@pytest.mark.parametrize("shape", [(3,), (30,), (2, 3), (20, 3), (20, 20), (2, 3, 4)])
@pytest.mark.parametrize("bounds", [None, (0, 1), "simplex", "ordered"])
def test_blocks_of_any_shape_compile(sampler, shape, bounds):
    start = np.arange(1.0, shape[-1] + 1) * np.ones(shape)
    start /= start.sum(axis=-1, keepdims=True)

    def log_density(scale, table):
        return -np.sum((table - start) ** 2) * 100 - scale**2

    options = {"bounds": {"table": bounds}, "n_warmup": 20, "engine": "compiled", "rng": 0}
    trace = sampler(log_density, {"scale": 0, "table": start}, 3, **options)
    expected = log_density(trace["scale"][0, -1], trace["table"][0, -1])
    assert_allclose(trace.log_density[0, -1], expected, 1e-8)


@short_run
@pytest.mark.parametrize(
    ("density", "options"),
    [
        (lambda a, b: -a - b @ b, {"engine": "python"}),
        (numba.njit(lambda a, b: -a - b @ b), {}),
        (lambda a, b: -a - (b * b).sum(axis=1), {"vectorized": True}),
        (lambda a, b: -a - (b * b).sum(axis=1), {"vectorized": True, "engine": "python"}),
    ],
)
def test_every_kind_of_density_takes_names_and_bounds(density, options):
    start = {"a": np.float32(1), "b": pd.Series([1, 2])}
    shared = {"bounds": {"a": (0, None)}, "n_warmup": 0, "proposal": 0.5, "rng": 0}
    expected = metropolis_hastings(lambda a, b: -a - b @ b, start, 60, **shared)
    found = metropolis_hastings(density, start, 60, **shared, **options)
    assert_allclose(found.draws, expected.draws)
    assert_allclose(found.log_density, expected.log_density)
    assert found.engine == options.get("engine", "compiled")


def test_each_chain_may_have_a_dict_of_its_own():
    starts = [{"a": 1.0, "b": [5, 6]}, {"b": [7, 8], "a": 2.0}]
    options = {"n_chains": 2, "n_warmup": 0, "proposal": 1e-9, "bounds": {"a": (0, 3)}}
    trace = metropolis_hastings(lambda a, b: -a - b @ b, starts, 1, **options)
    assert_allclose(trace.draws[:, 0], [[1, 5, 6], [2, 7, 8]])


@either
@pytest.mark.parametrize(
    ("x0", "options", "error", "words"),
    [
        ({"a": 0}, {"bounds": {"a": (0, None)}}, ValueError, r"`x0\['a'\]` must lie strictly"),
        ({"a": -1}, {"bounds": {"a": (0, None)}}, ValueError, "must lie within `bounds`"),
        ({"a": 1}, {"bounds": {"b": (0, None)}}, ValueError, r"`bounds` names \['b'\]"),
        ({"a": 1}, {"bounds": [(0, None)]}, TypeError, "`bounds` must be a dict"),
        ({"a": 1}, {"bounds": {"a": (2, 0)}}, ValueError, "low end above its high"),
        ({"a": 1}, {"bounds": {"a": (1, 1)}}, ValueError, "nothing to sample"),
        ({"a": 1}, {"bounds": {"a": "positive"}}, ValueError, "must be 'simplex', 'ordered', or"),
        ({"a": 1}, {"bounds": {"a": "simplex"}}, ValueError, "two or more values"),
        ({"a": [1, 1]}, {"bounds": {"a": "simplex"}}, ValueError, "sum to 1"),
        ({"a": [1, 1]}, {"bounds": {"a": "ordered"}}, ValueError, "must increase"),
        ({"a": [1, 1]}, {"bounds": {"a": ([0, 0, 0], 2)}}, ValueError, r"array of shape \(2,\)"),
        ([1, 1, 1], {"bounds": [(0, 2), (0, 2)]}, ValueError, "for each of 3 parameters"),
        ({"a": np.nan}, {}, ValueError, r"`x0\['a'\]` contains NaN"),
        ({"a": []}, {}, ValueError, "are empty"),
        ({0: 1}, {}, ValueError, "keys must be strings"),
        ({"a": 1}, {"kwargs": {"a": 1}}, ValueError, "also the names of parameters"),
        ([{"a": 1}], {}, ValueError, "a dict for each of 4 chains"),
        ([{"a": 1}, {"b": 1}] * 2, {}, ValueError, "the same names and shapes"),
        ({"a": 3}, {}, ValueError, "a=3.0, is outside the support"),
    ],
)
def test_bad_starts_and_bounds(sampler, x0, options, error, words):
    with pytest.raises(error, match=words):
        sampler(lambda a: -np.inf, x0, 10, **options)


def skewed(a, w):
    return 2 * np.log(a) - a * (1 + w[0]) + np.log(w).sum()


START, BOUNDS = {"a": 1.0, "w": np.full(3, 1 / 3)}, {"a": (0, None), "w": "simplex"}


@short_run
@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        (nuts, {}),
        (nuts, {"mass_matrix": "dense", "target_acceptance": 0.9, "max_depth": 2}),
        (metropolis_hastings, {}),
        (metropolis_hastings, {"proposal": 0.3}),
    ],
)
def test_a_trace_continues_as_one_longer_run_would(sampler, options, tmp_path):
    whole = sampler(skewed, START, 90, bounds=BOUNDS, **options, rng=0)
    first = pickle.loads(pickle.dumps(sampler(skewed, START, 30, bounds=BOUNDS, **options, rng=0)))
    sampler(skewed, first, 10, rng=0, checkpoint=tmp_path / "run")
    second = sampler(skewed, first, 30, rng=0, checkpoint=tmp_path / "run")
    third = sampler(skewed, second, 30, bounds=BOUNDS, rng=0)
    assert_array_equal(np.hstack([first.draws, second.draws, third.draws]), whole.draws)
    assert_array_equal(third.log_density, whole.log_density[:, 60:])
    assert_array_equal(read_checkpoint(tmp_path / "run").draws, second.draws)
    again = sampler(skewed, read_checkpoint(tmp_path / "run").to_trace(), 30, rng=0)
    assert_allclose(again["w"].sum(axis=-1), 1)
    assert not np.array_equal(sampler(skewed, first, 30, rng=1).draws, second.draws)


@short_run
def test_a_trace_is_tuned_afresh_where_its_tuning_does_not_suit():
    first = nuts(skewed, START, 30, bounds=BOUNDS, n_chains=3, rng=0)
    assert nuts(skewed, first, 500, target_acceptance=0.99, rng=0).acceptance_rate.min() > 0.97
    careful = nuts(skewed, first, 30, target_acceptance=0.99, rng=0)
    assert nuts(skewed, careful, 500, target_acceptance=0.8, rng=0).acceptance_rate.mean() < 0.95
    walk = metropolis_hastings(skewed, first, 3000, rng=0)
    assert len(walk.draws) == 3
    assert_allclose(walk.acceptance_rate, 0.3, atol=0.1)
    assert_allclose(walk["w"].sum(axis=-1), 1)
    bare = Trace(first.draws, first.acceptance_rate, first.blocks)  # as from an old file
    assert nuts(skewed, bare, 500, bounds=BOUNDS, rng=0).acceptance_rate.min() > 0.7
    with pytest.raises(ValueError, match="a trace of 3 chains, but `n_chains=2`"):
        nuts(skewed, first, 10, n_chains=2)


@short_run
def test_gibbs_continues_with_its_steps_and_new_random_numbers():
    def run(x0):
        conditionals = [lambda x, rng: rng.normal(), None]
        return gibbs(conditionals, x0, 2000, log_density=lambda x: -((x[1] / 1e3) ** 2), rng=0)

    second = run(first := run([0, 0]))
    assert_allclose(second.acceptance_rate, first.acceptance_rate, atol=0.06)
    assert not np.isin(second.draws[..., 0], first.draws[..., 0]).any()
    assert first.log_density is None


@either
def test_a_checkpoint_is_refused_for_other_bounds_or_keywords(sampler, tmp_path):
    def run(high=9, shift=0):
        options = {"bounds": {"a": (-high, high)}, "kwargs": {"shift": shift}, "rng": 0}
        sampler(
            lambda a, shift: -((a - shift) ** 2),
            {"a": 0},
            5,
            **options,
            checkpoint=tmp_path / "run",
        )

    run()
    with pytest.raises(ValueError, match="`bounds` differs"):
        run(high=8)
    with pytest.raises(ValueError, match="`kwargs` differs"):
        run(shift=1)


@pytest.mark.parametrize("bounds", [[[0, 1], [2, 3]], ((0, 1), (2, 3)), np.array([[0, 1], [2, 3]])])
def test_bounds_that_could_be_read_in_two_ways_are_refused(bounds):
    with pytest.raises(ValueError, match="two ways"):
        Parameters({"a": (2,)}, True, {"a": bounds})


@pytest.mark.parametrize(
    "bounds", [[[0, 1]] * 3, np.array([[0, 1]] * 3), [0, 1], (0, [1] * 3), optimize.Bounds(0, 1)]
)
def test_every_spelling_of_the_same_bounds(bounds):
    assert_array_equal(
        Parameters({"a": (3,)}, True, {"a": bounds}).declared["a"], [[0] * 3, [1] * 3]
    )


@either
def test_args_that_take_the_place_of_a_parameter(sampler):
    with pytest.raises(TypeError, match=r"come first, and so they take the place of \['mean'\]"):
        sampler(lambda mean, y: -((y - mean) ** 2), {"mean": 0}, 10, args=(1.0,))


@pytest.mark.parametrize(
    ("density", "bounds"),
    [(stats.beta(0.05, 0.05).logpdf, (0, 1)), (stats.norm(0.3, 0.5).logpdf, (-1e15, 1e15))],
)
def test_rounding_at_the_bounds_warns(density, bounds):
    with pytest.warns(RuntimeWarning, match="Rounding at the bounds of x"):
        metropolis_hastings(density, 0.5, 2000, bounds=bounds, rng=0)


def test_a_parameter_may_be_called_as_a_dimension_of_arviz_is():
    trace = nuts(lambda home, draw: -(home**2) - draw**2, {"home": 0, "draw": 0}, 10, rng=0)
    assert_array_equal(trace.to_arviz()["posterior"]["draw_"], trace["draw"])
