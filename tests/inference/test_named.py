"""Named parameters, further arguments, likelihoods that are one number, and chosen intervals."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix.inference import laplace_approximation, maximum_likelihood
from bootmix.inference._profile import Profile

RNG = np.random.default_rng(0)
X = np.c_[np.ones(60), RNG.normal(size=(60, 2))]
Y = X @ [1, 2, -1] + RNG.normal(size=60)
START, BOUNDS = {"beta": np.zeros(3), "sigma": 1}, {"sigma": (0, None)}
COEF = np.linalg.lstsq(X, Y)[0]
SD = np.std(Y - X @ COEF)
ERRORS = SD * np.sqrt(np.r_[np.linalg.inv(X.T @ X).diagonal(), 1 / 120])
each_engine = pytest.mark.parametrize("engine", ["compiled", "python"])


def regression(X, y, beta, sigma):
    return stats.norm.logpdf(y, X @ beta, sigma)


def of_a_pair(data, beta, sigma):
    return regression(*data, beta, sigma)


def by_keywords(beta, sigma, X, y):
    return regression(X, y, beta, sigma)


def summed(X, y, beta, sigma):
    return regression(X, y, beta, sigma).sum()


@pytest.fixture(scope="module")
def fit():
    return maximum_likelihood(regression, START, args=(X, Y), bounds=BOUNDS)


@each_engine
@pytest.mark.parametrize(
    ("function", "given"),
    [
        (regression, {"args": (X, Y)}),
        (regression, {"data": (X, Y)}),
        (regression, {"data": X, "args": [Y]}),
        (regression, {"data": X, "kwargs": {"y": Y}}),
        (of_a_pair, {"data": (X, Y)}),
        (by_keywords, {"kwargs": {"X": X, "y": Y}}),
        (by_keywords, {"data": None, "kwargs": {"X": X, "y": Y}}),
    ],
)
def test_every_way_to_pass_the_data(function, given, engine):
    found = maximum_likelihood(function, START, bounds=BOUNDS, engine=engine, **given)
    assert_allclose(found.estimate, [*COEF, SD], 1e-7)
    assert_allclose(found.standard_error, ERRORS, 1e-6)


def test_a_vector_comes_before_the_data():
    def terms(theta, X, y, *, sigma):
        return regression(X, y, theta, sigma)

    found = maximum_likelihood(terms, np.zeros(3), X, args=(Y,), kwargs={"sigma": SD})
    assert_allclose(found["theta"], COEF, 1e-7)
    assert found.names == ["theta[0]", "theta[1]", "theta[2]"]
    unused = maximum_likelihood(lambda mean, nothing: -((Y - mean) ** 2), 0, None)
    assert_allclose(unused.estimate, Y.mean())


def test_names_reach_the_result(fit):
    assert fit.names == ["beta[0]", "beta[1]", "beta[2]", "sigma"]
    assert fit["beta"].shape == (3,) and fit["sigma"] == fit.estimate[3] and "beta" in fit
    assert [line.split()[0] for line in str(fit).splitlines()[2:-1]] == fit.names
    frame = fit.to_frame()
    assert list(frame.index) == fit.names
    assert_array_equal(frame["std. error"], fit.standard_error)
    assert_allclose(frame[["95% low", "95% high"]].T, fit.confidence_interval())
    with pytest.raises(KeyError, match=r"\['beta', 'sigma'\], not 'tau'"):
        fit["tau"]


@each_engine
def test_laplace_with_names_and_a_matrix(engine):
    def density(centre, grid, rate, *, shape):
        return -((grid - centre) ** 2).sum() / 2 + shape * np.log(rate) - rate

    centre, start = np.arange(6.0).reshape(2, 3), {"grid": np.zeros((2, 3)), "rate": 1}
    options = {"args": (centre,), "kwargs": {"shape": 9}, "bounds": {"rate": (0, None)}}
    found = pickle.loads(
        pickle.dumps(laplace_approximation(density, start, engine=engine, **options))
    )
    assert_allclose(found["grid"], centre, atol=1e-7)
    assert_allclose(found.to_frame().loc[["grid[1, 2]", "rate"]], [[5, 1], [9, 3]], 1e-6)
    assert_allclose(found.log_normalizer, 3.5 * np.log(2 * np.pi) + np.log(3 * 9.0**9) - 9, 1e-7)


def test_warnings_name_the_parameters():
    with pytest.warns(RuntimeWarning, match=r"boundary of parameters \['beta\[2\]'\]"):
        maximum_likelihood(regression, START, (X, Y), bounds=BOUNDS | {"beta": (0, None)})
    with pytest.warns(RuntimeWarning, match=r"parameters \['a', 'b'\] are not identified"):
        laplace_approximation(lambda a, b, c: -((a + b) ** 2) - c**2, {"a": 1, "b": 1, "c": 1})


def test_a_named_score_may_be_a_dict(fit):
    def score(X, y, beta, sigma):
        z = (y - X @ beta) / sigma
        return {"sigma": (z**2 - 1) / sigma, "beta": X * z[:, None] / sigma}

    found = maximum_likelihood(regression, START, (X, Y), bounds=BOUNDS, score=score)
    assert_allclose(found.sandwich_standard_error, fit.sandwich_standard_error, 1e-6)
    with pytest.raises(ValueError, match=r"`score` must return \['beta', 'sigma'\], not \['b'\]"):
        maximum_likelihood(regression, START, (X, Y), score=lambda *_, **__: {"b": 0})


def test_a_named_fit_pickles_and_still_profiles(fit):
    again = pickle.loads(pickle.dumps(fit))
    assert again.names == fit.names
    assert_array_equal(*(one.confidence_interval(method="profile") for one in (fit, again)))


@pytest.mark.parametrize("method", ["wald", "sandwich", "profile"])
@pytest.mark.parametrize(
    ("chosen", "positions"),
    [
        ("sigma", [3]),
        (1, [1]),
        ("beta", [0, 1, 2]),
        ([-1, "beta[1]"], [3, 1]),
        (np.arange(2), [0, 1]),
    ],
)
def test_chosen_intervals(fit, method, chosen, positions):
    expected = np.array(fit.confidence_interval(method=method))[:, positions]
    assert_allclose(fit.confidence_interval(method=method, parameters=chosen), expected, 1e-9)


def test_only_the_chosen_parameters_are_profiled(fit, monkeypatch):
    profiled, end = [], Profile.end
    monkeypatch.setattr(Profile, "end", lambda self, z: profiled.append(self.i) or end(self, z))
    fit.confidence_interval(method="profile", parameters="sigma")
    assert profiled == [3, 3]


@pytest.mark.parametrize("chosen", ["tau", 4, -5, "beta[3]", 1.0, [True, False]])
def test_an_unknown_choice(fit, chosen):
    with pytest.raises((ValueError, TypeError), match="`parameters`"):
        fit.confidence_interval(parameters=chosen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"tau": (0, 1)}}, r"`bounds` names \['tau'\]"),
        ({"bounds": [(0, 1)] * 4}, "must be a dict"),
        ({"bounds": {"sigma": (2, 3)}}, r"`theta0\['sigma'\]` must lie within"),
        ({"bounds": {"beta": "simplex"}}, "sum to 1"),
        ({"kwargs": {"sigma": 1}}, "also the names of parameters"),
        ({"kwargs": [1]}, "`kwargs` must be a dict"),
        ({"theta0": {"beta": [], "sigma": 1}}, "empty"),
        ({"theta0": np.zeros(10**6)}, "1000000 parameters in `theta0` needs"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        maximum_likelihood(regression, **{"theta0": START, "args": (X, Y), **options})


@each_engine
def test_a_likelihood_that_is_one_number(fit, engine):
    found = maximum_likelihood(summed, START, (X, Y), bounds=BOUNDS, engine=engine)
    for name in ("estimate", "standard_error", "aic"):
        assert_allclose(getattr(found, name), getattr(fit, name), 1e-6)
    assert_allclose(found.score, 0, atol=1e-5)
    for name in ("bic", "n_observations", "fisher_information", "sandwich_covariance"):
        assert np.isnan(getattr(found, name)).all()
    assert np.isnan(found.confidence_interval(method="sandwich")).all()
    assert_allclose(*(one.confidence_interval(method="profile") for one in (found, fit)), 1e-5)
    assert "nan" not in str(found) and "AIC" in str(found)


def test_the_score_of_one_number_is_a_vector():
    found = maximum_likelihood(
        lambda b: -((Y - X @ b) ** 2).sum() / 2, np.zeros(3), score=lambda b: (Y - X @ b) @ X
    )
    assert_allclose(found.covariance, np.linalg.inv(X.T @ X), 1e-6)


def test_correlated_noise_gives_generalised_least_squares():
    cov = 0.7 ** np.abs(np.subtract.outer(np.arange(60), np.arange(60)))

    def total(y, beta, variance):
        return stats.multivariate_normal.logpdf(y, X @ beta, variance * cov)

    start = {"beta": np.zeros(3), "variance": 1}
    found = maximum_likelihood(
        total, start, Y, bounds={"variance": (1e-3, None)}, engine="compiled"
    )
    weighted = np.linalg.solve(cov, X).T
    assert_allclose(found["beta"], np.linalg.solve(weighted @ X, weighted @ Y), 1e-7)
    assert_allclose(found.covariance[:3, :3], found["variance"] * np.linalg.inv(weighted @ X), 1e-5)
