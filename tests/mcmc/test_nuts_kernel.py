"""The kernel of the No-U-Turn sampler against its twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bootmix._core import kernels
from bootmix._core.seeds import draw_seed
from bootmix.mcmc import nuts
from bootmix.mcmc._driver.mass_matrix import growing_windows
from bootmix.mcmc._driver.state import new_state, numeric_fields
from bootmix.mcmc._samplers.nuts import STATISTICS
from reference.mcmc.nuts import nuts_steps


def log_density(x):
    """Correlated, and steep enough for long steps to diverge."""
    return -np.sum(x**4) / 4 - (x[0] - 2 * x[-1]) ** 2 / 2


def with_gradient(x):
    pull = np.zeros(len(x))
    pull[0] += 1
    pull[-1] -= 2
    return log_density(x), -(x**3) - (x[0] - 2 * x[-1]) * pull


@given(
    d=st.integers(1, 19),
    rank=st.integers(0, 3),
    step=st.sampled_from([0.02, 0.3, 1.5]),
    max_depth=st.integers(1, 6),
    seed=st.integers(0),
)
def test_transitions(variants, d, rank, step, max_depth, seed):
    rng, seed, rank = np.random.default_rng(seed), draw_seed(seed), min(rank, d)
    x, scales, stretches = rng.normal(size=d), rng.uniform(0.5, 1, d), rng.uniform(-0.5, 1, rank)
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0][:rank]
    options = {"shape": np.eye(d) + axes.T * stretches @ axes, "max_depth": max_depth}
    with np.errstate(all="ignore"):
        steps = nuts_steps(
            with_gradient, x, scales, step, range(4), seed, 2, is_found=True, **options
        )
        points, statistics = zip(*steps, strict=True)
    for _ in variants():
        fields = {"log_density": 0, "accepted": 0, "diverged": 0, "x": [x], "scales": [scales]}
        state = new_state(
            1, **fields, step_size=[[step, 1, 0, 0, 0]], moments=np.zeros((1, 4 * d + 1))
        )
        draws, found = np.empty((1, 4, d)), np.empty((1, 4, len(STATISTICS)))
        schedule = {"seed": seed, "start": 0, "stop": 4, "n_warmup": 0, "thin": 1}
        with np.errstate(all="ignore"):
            kernels.nuts.nuts_steps(
                schedule | {"first_chain": 2, "first_draw": 0}, draws, found, 1, 0,
                lambda x, floor: with_gradient(np.array(x)), 5, 0.8, max_depth, 0,
                np.empty(0, np.int64), np.pad(axes, [(0, 0), (0, -d % 8)]), stretches,
                **numeric_fields(state),
            )  # fmt: skip
        assert_allclose(draws[0], [point.x for point in points], atol=1e-7)
        assert_allclose(found[0, :, 0], [point.log_density for point in points], atol=1e-6)
        for place, name in enumerate(STATISTICS[1:], 1):
            assert_allclose(found[0, :, place], [one[name] for one in statistics], atol=1e-6)


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("d", [1, 3, 20])
def test_warm_up(d, engine, variant):
    starts, options = np.random.default_rng(0).normal(size=(2, d)), {"n_chains": 2, "rng": 1}
    options |= {"gradient": lambda x: with_gradient(x)[1], "engine": engine}
    trace = nuts(log_density, starts, 3, n_warmup=20, **options)
    for chain, x in enumerate(starts):
        scales, tuning = abs(with_gradient(x)[1]) ** -0.5, {"n_tuned": 20, "window_ends": [4, 10]}
        with np.errstate(all="ignore"):
            steps = list(
                nuts_steps(with_gradient, x, scales, 0.25, range(23), draw_seed(1), chain, **tuning)
            )
        assert_allclose(trace.draws[chain], [point.x for point, _ in steps[20:]], atol=1e-4)
        assert_array_equal(
            trace.sample_stats["n_steps"][chain], [x["n_steps"] for _, x in steps[20:]]
        )


@given(st.integers(0, 10**6))
def test_windows_grow_and_fill_their_steps(stop):
    lengths = np.diff([0, *growing_windows(stop)])
    assert lengths.sum() == (stop if stop >= 4 else 0)
    assert (lengths >= 4).all()
    assert (np.diff(lengths) > 0).all()
