"""Laplace's evidence near the edges of the support."""

import math
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import special, stats

from bootmix.inference import laplace_approximation

POSITIVE = [(0, None)]


def gaussian(x):
    return -(x @ x + len(x) * np.log(2 * np.pi)) / 2


def boundary_warning(expected):
    return pytest.warns(RuntimeWarning, match="at a boundary") if expected else nullcontext()


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("mean", [7, 3, 1, 0.01, 1e-4, 0, -3, -30])
def test_a_gaussian_cut_at_zero(mean, declared):
    def density(x):
        return gaussian(x - mean) if declared or x[0] > 0 else np.nan

    with boundary_warning(mean <= 0):
        fit = laplace_approximation(density, 1, bounds=POSITIVE if declared else None)
    assert fit.log_normalizer == pytest.approx(special.log_ndtr(mean), abs=1e-4)


@pytest.mark.parametrize("width", [1, 0.1, 1e-3])
def test_bounds_narrower_than_the_gaussian(width):
    fit = laplace_approximation(gaussian, 0, bounds=[(-width, width / 2)])
    expected = np.log(special.ndtr(width / 2) - special.ndtr(-width))
    assert fit.log_normalizer == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("mean", "declared"), [(0.3, True), (0.3, False), (-1, True)])
@pytest.mark.parametrize("correlation", [0.9, -0.3])
def test_correlated_coordinates_in_a_box(correlation, mean, declared):
    law = stats.multivariate_normal(
        mean + np.arange(3) / 10, correlation + (1 - correlation) * np.eye(3)
    )

    def density(x):
        return law.logpdf(x) if declared or abs(x - 1).max() < 1 else -np.inf

    # The box's mass by Gauss-Legendre quadrature.
    nodes, weights = np.polynomial.legendre.leggauss(30)
    grid = np.stack(np.meshgrid(*[nodes + 1] * 3), axis=-1)
    expected = np.log(law.pdf(grid) @ weights @ weights @ weights)
    bounds = [(0, 2)] * 3 if declared else None
    with boundary_warning(mean < 0):
        found = [laplace_approximation(density, np.ones(3), bounds=bounds) for _ in range(2)]
    assert found[0].log_normalizer == found[1].log_normalizer
    assert found[0].log_normalizer == pytest.approx(expected, abs=1e-4 if declared else 0.01)


def test_slanted_and_curved_edges():
    slanted = laplace_approximation(lambda x: gaussian(x) if x.sum() < 0.2 else np.nan, [-1, -1])
    assert slanted.log_normalizer == pytest.approx(special.log_ndtr(0.2 / 2**0.5), abs=1e-4)
    disc = laplace_approximation(lambda x: gaussian(x) if x @ x < 2 else np.nan, [0.1, 0.1])
    assert disc.log_normalizer == pytest.approx(np.log1p(-np.exp(-1)), abs=0.02)


@pytest.mark.parametrize("bounds", [POSITIVE, [(1e-9, None)], None])
@pytest.mark.parametrize("k", [0.5, 1, 2, 10])
def test_a_density_that_falls_to_zero_keeps_stirlings_formula(k, bounds):
    fit = laplace_approximation(lambda x: k * np.log(x) - x, 1, bounds=bounds)
    assert fit.log_normalizer == pytest.approx(
        k * np.log(k) - k + np.log(2 * np.pi * k) / 2, abs=1e-6
    )


@pytest.mark.parametrize(("shape", "low"), [(3, 0.5), (3, 1), (11, 8), (11, 9.9)])
def test_a_skewed_density_that_is_cut(shape, low):
    fit = laplace_approximation(stats.gamma(shape).logpdf, 13, bounds=[(low, None)])
    assert fit.log_normalizer == pytest.approx(stats.gamma(shape).logsf(low), abs=0.01)


def test_no_successes_in_twenty_trials():
    with boundary_warning(True):
        fit = laplace_approximation(lambda p: 20 * np.log1p(-p), 0.5, bounds=[(0, 1)])
    assert fit.log_normalizer == pytest.approx(-np.log(21), abs=1e-3)


def test_a_density_far_from_gaussian_at_its_edge_warns():
    with pytest.warns(RuntimeWarning, match="`log_normalizer` cannot be trusted"):
        laplace_approximation(stats.gamma(1.05).logpdf, 1, bounds=POSITIVE)


def test_a_density_may_raise_outside_its_support():
    fit = laplace_approximation(lambda x: 10 * math.log(x[0]) - x[0], 10)
    assert fit.log_normalizer == pytest.approx(math.lgamma(11), abs=0.01)
