"""Fits by the exact gradient: hundreds of parameters, and points where it fails."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from threadpoolctl import threadpool_limits

from bootmix.inference import _compiled, laplace_approximation, maximum_likelihood


def poisson(b, X, y):
    eta = X @ b
    return y * eta - np.exp(eta)


def counts(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, rng.poisson(np.exp(X @ rng.normal(size=d) / np.sqrt(d)))


@pytest.fixture
def evaluations(monkeypatch):
    """The size of each batch of points."""
    sizes, outputs = [], _compiled._CompiledRun.outputs
    monkeypatch.setattr(
        _compiled._CompiledRun, "outputs", lambda run, x: sizes.append(len(x)) or outputs(run, x)
    )
    return sizes


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize(("n", "d"), [(10_000, 10), (1500, 150)])
def test_poisson_regression_takes_a_few_gradients_for_each_parameter(n, d, correlated, evaluations):
    X, y = counts(n, d)
    X = (np.cumsum(X, axis=1) + 3) * np.geomspace(1e-3, 1e2, d) if correlated else X
    fit = maximum_likelihood(poisson, np.zeros(d), args=(X, y))
    assert sum(evaluations) < 100 + 25 * d
    mean = np.exp(X @ fit.estimate)
    covariance, scores = np.linalg.inv(X.T * mean @ X), X * (y - mean)[:, None]
    assert_allclose(covariance @ scores.sum(axis=0) / fit.standard_error, 0, atol=1e-6)
    assert_allclose(fit.standard_error, np.sqrt(covariance.diagonal()), 1e-6)
    assert_allclose(fit.sandwich_standard_error, np.linalg.norm(scores @ covariance, axis=0), 1e-6)


def test_one_profile_among_many_parameters(evaluations):
    X, y = counts(1000, 100)
    fit = maximum_likelihood(poisson, np.zeros(100), args=(X, y))
    evaluations.clear()
    ends = np.ravel(fit.confidence_interval(method="profile", parameters=0))
    assert sum(evaluations) < 400
    for end in ends:
        rest = maximum_likelihood(lambda b, end: poisson(np.r_[end, b], X, y), np.zeros(99), end)
        assert 2 * (fit.log_likelihood - rest.log_likelihood) == pytest.approx(3.84146, abs=1e-4)


def test_many_parameters_on_their_bounds():
    X, y = counts(400, 60)
    with pytest.warns(RuntimeWarning, match="at a boundary"):
        fit = maximum_likelihood(lambda b: -((y - X @ b) ** 2) / 2, np.ones(60), bounds=(0, None))
    expected, least = optimize.nnls(X, y)
    assert_allclose(fit.estimate, expected, atol=1e-7)
    assert_array_equal(np.isnan(fit.standard_error), expected == 0)
    assert_allclose(fit.score, (y - X @ fit.estimate) @ X, atol=1e-10)  # exact on the bounds too
    for i in (expected.argmin(), expected.argmax()):
        (high,) = fit.confidence_interval(method="profile", parameters=i).high
        rest = optimize.nnls(np.delete(X, i, axis=1), y - high * X[:, i])[1]
        assert rest**2 - least**2 == pytest.approx(3.84146, abs=1e-4)


def test_a_redundant_column_among_many():
    X, y = counts(600, 60)
    with pytest.warns(RuntimeWarning, match=r"parameters \[0, 1, 60\] are not identified"):
        fit = maximum_likelihood(poisson, np.zeros(61), args=(np.c_[X, X[:, 0] + X[:, 1]], y))
    plain = maximum_likelihood(poisson, np.zeros(60), args=(X, y))
    assert_allclose(fit.standard_error[2:60], plain.standard_error[2:], 1e-6)


def test_a_kink_among_many_parameters_warns():
    X, y = counts(200, 35)
    with pytest.warns(RuntimeWarning) as caught:
        maximum_likelihood(lambda b: -np.abs(y - X @ b), np.zeros(35))
    assert any("far from quadratic" in str(one.message) for one in caught)


@pytest.mark.parametrize("declared", [True, False])
def test_laplace_with_many_edges(declared):
    mean = np.linspace(1, 4, 40)

    def density(x):
        return stats.norm.logpdf(x, mean).sum() if declared or x.min() > 0 else -np.inf

    fit = laplace_approximation(density, np.ones(40), bounds=(0, None) if declared else None)
    assert fit.engine == "compiled"
    assert fit.log_normalizer == pytest.approx(special.log_ndtr(mean).sum(), abs=1e-5)


@pytest.mark.parametrize("d", [2, 40])
def test_differences_stand_in_where_the_gradient_is_not_finite(d):
    def density(x):  # the slope of the root is infinite at the start, which is the mode
        return -(np.sqrt(x @ x) ** 2) / 2 - np.sqrt(x[0] ** 2) ** 2 / 2

    fit = laplace_approximation(density, np.zeros(d), engine="compiled")
    assert_allclose(fit.covariance, np.diag([0.5] + [1] * (d - 1)), atol=1e-6)


def test_a_function_in_small_stairs_is_climbed_by_its_values():
    fit = laplace_approximation(lambda x: -((np.floor(1e12 * x) / 1e12 - 3) ** 2) / 2, 1)
    assert fit.engine == "compiled"
    assert_allclose([fit.mode[0], fit.covariance[0, 0]], [3, 1], 1e-4)


def test_terms_of_a_function_with_several_paths():
    X, y = counts(300, 3)

    def terms(b):
        return poisson(b, X, y) if b[0] < 5 else poisson(b, X, y) - (b[0] - 5) ** 2

    fit, plain = (maximum_likelihood(terms, [6, 0, 0], engine=e) for e in ("compiled", "python"))
    assert_allclose(fit.fisher_information, plain.fisher_information, 1e-5)


def test_threads_do_not_change_a_bit():
    data = counts(20_000, 8)
    with threadpool_limits(1):
        alone = maximum_likelihood(poisson, np.zeros(8), args=data)
    shared = maximum_likelihood(poisson, np.zeros(8), args=data)
    for name in ("estimate", "covariance", "sandwich_covariance"):
        assert_array_equal(getattr(alone, name), getattr(shared, name))
