"""Fits over a simplex or an ordered vector."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bootmix.inference import laplace_approximation, maximum_likelihood
from bootmix.inference._coordinates import Coordinates
from bootmix.inference._layout import check_start

CUT = stats.chi2.ppf(0.95, 1)
COUNTS = np.array([12, 50, 30, 8])
DRAWS, EVEN = np.repeat(np.arange(4), COUNTS), np.full(4, 0.25)
each_engine = pytest.mark.parametrize("engine", ["compiled", "python"])


def categorical(p, draws):
    return np.log(p[draws])


def binomial_deviance(k, n, p):
    return 2 * (stats.binom.logpmf(k, n, k / n) - stats.binom.logpmf(k, n, p))


@each_engine
@pytest.mark.parametrize("start", [EVEN, [0.01, 0.01, 0.01, 0.97]])
def test_a_multinomial_has_its_closed_forms(start, engine):
    fit = maximum_likelihood(categorical, start, DRAWS, bounds="simplex", engine=engine)
    p = COUNTS / 100
    assert_allclose(fit.estimate, p, 1e-7)
    for covariance in (fit.covariance, fit.sandwich_covariance):
        assert_allclose(covariance, (np.diag(p) - np.outer(p, p)) / 100, 1e-5)
    assert_allclose(fit.score, 0, atol=1e-4)
    for information in (fit.observed_information, fit.fisher_information):
        assert_allclose(information, 100 * (np.diag(1 / p) - 1), 1e-5, 1e-3)
    assert_allclose([fit.aic, fit.bic], 3 * np.array([2, np.log(100)]) - 2 * COUNTS @ np.log(p))
    ends = pickle.loads(pickle.dumps(fit)).confidence_interval(method="profile")
    assert_allclose(binomial_deviance(COUNTS, 100, np.array(ends)), CUT, 1e-4)


def test_the_users_derivatives_are_for_all_the_items():
    fit = maximum_likelihood(
        categorical,
        EVEN,
        DRAWS,
        bounds="simplex",
        score=lambda p, draws: np.eye(4)[draws] / p,
        hessian=lambda p, draws: -np.diag(COUNTS / p**2),
        engine="python",
    )
    for error in (fit.standard_error, fit.sandwich_standard_error):
        assert_allclose(error, np.sqrt(COUNTS * (100 - COUNTS)) / 1000, 1e-6)


@each_engine
@pytest.mark.parametrize("counts", [[0, 6, 4], [6, 4, 0], [0, 10, 0], [10, 0]])
def test_empty_cells_are_at_a_boundary(counts, engine):
    k = np.array(counts)
    start = {"p": np.full(len(k), 1 / len(k))}
    with pytest.warns(RuntimeWarning, match=r"boundary of parameters \['p\["):
        fit = maximum_likelihood(
            lambda p: special.xlogy(k, p).sum(), start, bounds={"p": "simplex"}, engine=engine
        )
    assert_allclose(fit["p"], k / 10, atol=1e-7)
    inside = (k > 0) & (k < 10)
    assert_allclose(
        fit.standard_error, np.where(inside, np.sqrt(k * (10 - k) / 1000), np.nan), 1e-5
    )
    ends = np.array(fit.confidence_interval(method="profile"))
    at_bound = np.array([k == 0, k == 10])
    assert_allclose(binomial_deviance(k, 10, ends), np.where(at_bound, 0, CUT), atol=1e-3)


def test_each_row_of_a_matrix_is_a_simplex():
    moves = np.array([[20, 5, 5], [3, 9, 28]])
    start = {"chances": np.full((2, 3), 1 / 3), "mean": 0}
    fit = maximum_likelihood(
        lambda chances, mean: (moves * np.log(chances)).sum() - (mean - 1) ** 2 / 2,
        start,
        bounds={"chances": "simplex"},
    )
    assert_allclose(fit["chances"], moves / [[30], [40]], 1e-7)
    assert_allclose(fit.aic, 10 - 2 * fit.log_likelihood)
    low, high = fit.confidence_interval(method="profile", parameters=["chances[1, 2]", "mean"])
    assert_allclose(binomial_deviance(28, 40, [low[0], high[0]]), CUT, 1e-4)
    assert_allclose([low[1], high[1]], [1 - CUT**0.5, 1 + CUT**0.5], 1e-5)


def test_only_the_items_on_a_ridge_are_unidentified():
    with pytest.warns(RuntimeWarning, match=r"parameters \[0, 1\] are not identified"):
        fit = maximum_likelihood(
            lambda p: 60 * np.log(p[0] + p[1]) + 40 * np.log(p[2]),
            [0.3, 0.3, 0.4],
            bounds="simplex",
        )
    assert_allclose(fit.standard_error[2], np.sqrt(0.24 / 100), 1e-5)


@each_engine
def test_laplace_integrates_over_all_items_but_the_last(engine):
    k = 10 * COUNTS
    fit = laplace_approximation(lambda p: k @ np.log(p), EVEN, bounds="simplex", engine=engine)
    p = COUNTS / 100
    formula = k @ np.log(p) + 1.5 * np.log(2 * np.pi / 1000) + np.log(p).sum() / 2
    assert_allclose(fit.mode, p, 1e-7)
    assert fit.log_normalizer == pytest.approx(formula, abs=1e-5)
    exact = special.gammaln(k + 1).sum() - special.gammaln(1004)
    assert fit.log_normalizer == pytest.approx(exact, abs=0.01)


def test_laplace_leaves_out_what_is_beyond_a_simplex_or_out_of_order():
    fit = laplace_approximation(
        lambda p: stats.norm.logpdf(p[0], 0.05, 0.1), [0.9, 0.1], bounds="simplex"
    )
    assert fit.log_normalizer == pytest.approx(special.log_ndtr(0.5), abs=1e-4)
    fit = laplace_approximation(
        lambda x: stats.norm.logpdf(x, [0, 1]).sum(), [0, 3], bounds="ordered"
    )
    assert_allclose(fit.covariance, np.eye(2), atol=1e-6)
    assert fit.log_normalizer == pytest.approx(special.log_ndtr(0.5**0.5), abs=1e-4)


@each_engine
def test_ordered_cut_points_equal_the_unconstrained_fit(engine):
    def terms(cuts, draws):
        return np.log(np.diff(np.concatenate([[0], special.expit(cuts), [1]])))[draws]

    fit, free = (
        maximum_likelihood(terms, [-1, 0, 1], DRAWS, bounds=bounds, engine=engine)
        for bounds in ("ordered", None)
    )
    below = np.cumsum(COUNTS)[:-1]
    assert_allclose(fit.estimate, special.logit(below / 100), 1e-6)
    for name in ("covariance", "sandwich_covariance", "observed_information", "bic"):
        assert_allclose(getattr(fit, name), getattr(free, name), 1e-5, 1e-5)
    ends = special.expit(fit.confidence_interval(method="profile"))
    assert_allclose(binomial_deviance(below, 100, ends), CUT, 1e-4)


@each_engine
def test_ties_are_a_boundary_and_a_profile_pushes_its_neighbours(engine):
    y = np.array([0, 5, 4, 9.0])
    with pytest.warns(RuntimeWarning, match=r"boundary of parameters \[1, 2\]"):
        fit = maximum_likelihood(
            lambda m: -((y - m) ** 2) / 2, np.arange(4), bounds="ordered", engine=engine
        )
    assert_allclose(fit.estimate, optimize.isotonic_regression(y).x, atol=1e-6)
    assert_allclose(fit.standard_error, [1, np.nan, np.nan, 1], 1e-5)
    ends = fit.confidence_interval(method="profile", parameters=1)
    assert_allclose(ends, [[5 - (CUT + 0.5) ** 0.5], [4.5 + (CUT / 2) ** 0.5]], 1e-5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.booleans(), st.integers(-1, 12))
def test_coordinates_map_back_and_carry_the_gradient(seed, ratios, lead):
    rng = np.random.default_rng(seed)
    start = {"p": rng.dirichlet([3] * 3, 2), "a": 1, "c": np.sort(rng.normal(size=(2, 3)))}
    layout, x, _, _ = check_start(start, "x0", {"p": "simplex", "c": "ordered"})
    coordinates = Coordinates(layout, x, ratios, lead if ratios else -1)
    u, slopes = coordinates.of(x), rng.normal(size=13)
    assert_allclose(coordinates.point(u), x, atol=1e-12)
    if coordinates.lead >= 0:
        assert u[coordinates.lead_position] == x[lead]
    up, down = (coordinates.point(u + step * np.eye(11)) @ slopes for step in (1e-6, -1e-6))
    assert_allclose(coordinates.pulled(u, slopes), (up - down) / 2e-6, atol=1e-7)
