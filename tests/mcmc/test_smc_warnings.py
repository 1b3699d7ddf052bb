"""What sequential Monte Carlo must not hide, in its own results and in those that use them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix import plot
from bootmix.linear_model import BayesianLinearRegression
from bootmix.mcmc import nuts, sequential_monte_carlo


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("raises", [True, False])
def test_a_posterior_that_presses_on_a_failure(engine, raises):
    def log_likelihood(a):
        if a > 4.5 and raises:
            raise ValueError("The solver failed.")
        return np.nan if a > 4.5 else -50 * (a - 5) ** 2

    with pytest.warns(RuntimeWarning, match="fails next to the posterior, as at a="):
        sequential_monte_carlo(log_likelihood, {"a": stats.norm()}, 200, engine=engine, rng=0)


def test_a_large_number_in_place_of_minus_infinity():
    def log_likelihood(a):
        return np.where(np.all(np.abs(a - 1) < 0.01), 0, -1e10)

    with pytest.warns(RuntimeWarning, match="-1e\\+10 at every particle"):
        sequential_monte_carlo(log_likelihood, {"a": stats.uniform(-5 * np.ones(3), 10)}, rng=0)


@pytest.mark.parametrize("seed", range(6))
def test_chains_that_start_from_particles_in_two_modes_disagree(seed):
    def density(x):
        return np.logaddexp(stats.norm.logpdf(x, 5, 0.2) + 2, stats.norm.logpdf(x, -5, 0.2))

    particles = sequential_monte_carlo(density, {"x": stats.uniform(-10, 20)}, 500, rng=seed)
    with pytest.warns(RuntimeWarning, match="R-hat"):
        nuts(density, particles, 300, rng=0)


def test_a_histogram_as_the_prior():
    prior = {"a": stats.rv_histogram(([1, 1], [0, 1, 2]))}
    trace = sequential_monte_carlo(lambda a: np.log(a), prior, rng=0)
    assert abs(trace.log_evidence) < 5 * trace.log_evidence_error


def test_the_plot_warns_of_evidences_that_cannot_be_compared():
    X, y = np.arange(9.0)[:, None], np.sin(np.arange(9))
    fits = {
        str(flat): BayesianLinearRegression(1, 1, fit_intercept=flat).fit(X, y)
        for flat in (True, False)
    }
    with pytest.warns(RuntimeWarning, match="improper prior"):
        plot.model_comparison(fits)


def test_the_plot_draws_some_of_the_probabilities_as_they_are():
    bars = plot.model_comparison({"a": 0.8, "b": 0.05}).patches
    assert_allclose([bar.get_height() for bar in bars], [0.8, 0.05])
