"""Fits whose search meets a bound, or a ridge that rounding hides."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix.inference import laplace_approximation, maximum_likelihood

engines = pytest.mark.parametrize("engine", ["compiled", "python"])


@engines
@pytest.mark.parametrize("low", [0, 1e-6])
def test_a_gaussian_process_whose_search_reaches_its_bounds(engine, low):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 5, 25))
    y = np.sin(2 * x) + 0.2 * rng.normal(size=25)

    def log_likelihood(length, height, noise):
        kernel = height**2 * np.exp(-0.5 * (x[:, None] - x) ** 2 / length**2)
        return stats.multivariate_normal.logpdf(y, 0 * y, kernel + noise**2 * np.eye(25))

    start = {"length": 1, "height": 1, "noise": 1}
    options = {"bounds": dict.fromkeys(start, (low, None)), "engine": engine}
    expected = maximum_likelihood(log_likelihood, start | {"noise": 0.2}).estimate
    fit = maximum_likelihood(log_likelihood, start, **options)
    assert_allclose(fit.estimate, abs(expected), 1e-4)
    assert_allclose(
        laplace_approximation(log_likelihood, start, **options).mode, fit.estimate, 1e-4
    )


@engines
def test_only_an_error_on_a_bound_is_taken_for_an_impossible_point(engine):
    def terms(y, sd):
        return -math.log(sd) - (y / sd) ** 2 / 2

    y = np.array([0.01, -0.01])
    fit = maximum_likelihood(terms, {"sd": 10}, y, bounds={"sd": (0, None)}, engine=engine)
    assert_allclose(fit["sd"], 0.01, 1e-5)
    with pytest.raises(ValueError, match=r"domain|positive"):
        maximum_likelihood(
            lambda a: -math.log(a), {"a": 1}, bounds={"a": (-1e9, None)}, engine=engine
        )


@engines
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spacing", [1, 10])
def test_a_predictor_with_a_huge_offset_warns(engine, seed, spacing):
    seconds = 1.7e9 + spacing * np.arange(100)
    y = 0.02 * np.arange(100) + np.random.default_rng(seed).normal(size=100)
    with pytest.warns(RuntimeWarning) as caught:
        fit = maximum_likelihood(
            lambda m, y: stats.norm.logpdf(y, m[0] + m[1] * seconds, m[2]),
            [0, 0, 1],
            y,
            engine=engine,
        )
    assert any("singular" in str(one.message) for one in caught)
    assert np.isnan(fit.standard_error[1])
