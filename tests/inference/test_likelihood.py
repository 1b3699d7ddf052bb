"""`maximum_likelihood`, `laplace_approximation` and `beta_binomial`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bootmix.inference import beta_binomial, laplace_approximation, maximum_likelihood

X = np.random.default_rng(0).gamma(3, 2, 200)
POSITIVE = [(None, None), (0, None)]


def normal(theta, x):
    return -np.log(theta[1]) - 0.5 * ((x - theta[0]) / theta[1]) ** 2 - 0.5 * np.log(2 * np.pi)


def normal_score(theta, x):
    z = (x - theta[0]) / theta[1]
    return np.c_[z, z**2 - 1] / theta[1]


def normal_hessian(theta, x):
    z = (x - theta[0]) / theta[1]
    return -np.array([[len(x), 2 * z.sum()], [2 * z.sum(), np.sum(3 * z**2 - 1)]]) / theta[1] ** 2


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bounds": POSITIVE},
        {"score": normal_score},
        {"score": normal_score, "hessian": normal_hessian},
    ],
)
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e4, 1), (0, 1e-6), (0, 1e6)])
def test_normal_model_has_its_closed_forms(options, shift, scale):
    x, n = shift + scale * X, len(X)
    fit = maximum_likelihood(normal, [0, 1], x, **options)
    sd = x.std()
    assert fit.converged
    assert_allclose(fit.estimate, [x.mean(), sd], rtol=1e-8)
    assert_allclose(fit.observed_information * sd**2 / n, np.diag([1, 2]), atol=1e-6)
    scores = normal_score([x.mean(), sd], x)
    assert_allclose(fit.fisher_information, scores.T @ scores, rtol=1e-6)
    assert_allclose(fit.score * fit.standard_error, 0, atol=1e-6)
    assert_allclose(fit.standard_error, sd / np.sqrt([n, 2 * n]), rtol=1e-6)
    robust = [sd / np.sqrt(n), sd * np.sqrt((stats.kurtosis(x) + 2) / (4 * n))]
    assert_allclose(fit.sandwich_standard_error, robust, rtol=1e-6)
    assert_allclose(
        [fit.aic, fit.bic], np.array([4, 2 * np.log(n)]) - 2 * normal(fit.estimate, x).sum()
    )


def test_intervals():
    x = X[:12]
    fit, limit = maximum_likelihood(normal, [1, 1], x, bounds=POSITIVE), stats.chi2(1).ppf(0.9)
    assert_allclose(
        fit.confidence_interval(0.9), stats.norm.interval(0.9, fit.estimate, fit.standard_error)
    )
    sandwich = stats.norm.interval(0.9, fit.estimate, fit.sandwich_standard_error)
    assert_allclose(fit.confidence_interval(0.9, "sandwich"), sandwich)
    mean, sd = np.transpose(fit.confidence_interval(0.9, method="profile"))
    assert_allclose(
        mean, x.mean() + x.std() * np.sqrt(np.expm1(limit / 12)) * np.array([-1, 1]), rtol=1e-6
    )
    ratio = (x.std() / sd) ** 2
    assert_allclose(12 * (ratio - 1 - np.log(ratio)), limit, rtol=1e-6)
    assert sd[0] < x.std() < sd[1]


def test_gamma_equals_scipys_fit():
    fit = maximum_likelihood(lambda t, x: stats.gamma.logpdf(x, t[0], scale=t[1]), [1, 1], list(X))
    shape, _, scale = stats.gamma.fit(X, floc=0)
    assert_allclose(fit.estimate, [shape, scale], rtol=1e-7)
    information = 200 * np.array(
        [[special.polygamma(1, shape), 1 / scale], [1 / scale, shape / scale**2]]
    )
    assert_allclose(fit.observed_information, information, rtol=1e-6)


def test_strongly_correlated_parameters():
    year = 2000 + np.arange(200) / 40
    design = np.c_[np.ones(200), year]
    fit = maximum_likelihood(lambda t, y: -0.5 * (y - design @ t) ** 2, [0, 0], X)
    assert_allclose(fit.estimate, np.linalg.lstsq(design, X)[0], rtol=1e-6)
    assert_allclose(fit.covariance, np.linalg.inv(design.T @ design), rtol=1e-5)


@pytest.mark.parametrize("bounds", [[(0, 1)], optimize.Bounds(0, 1), None])
def test_a_boundary_warns_and_the_profile_still_works(bounds):
    with pytest.warns(RuntimeWarning, match=r"boundary of parameters \[0\]"):
        fit = maximum_likelihood(
            lambda p, k: stats.bernoulli.logpmf(k, p), 0.5, [0] * 20, bounds=bounds
        )
    assert fit.estimate == pytest.approx(0, abs=1e-7)
    assert np.isnan(fit.standard_error).all()
    high = -np.expm1(-stats.chi2(1).ppf(0.95) / 40)
    assert_allclose(fit.confidence_interval(method="profile"), [[0], [high]], atol=1e-6)


@pytest.mark.parametrize(
    "mean",
    [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a],
    ids=["sum", "product", "unused"],
)
def test_singular_information_warns(mean):
    with pytest.warns(RuntimeWarning, match=r"singular: parameters \[(0, )?1\]"):
        fit = maximum_likelihood(lambda t, x: normal([mean(*t[:2]), t[2]], x), [1, 2, 1], X)
    assert np.isnan(fit.standard_error[1])
    assert_allclose(fit.standard_error[2], X.std() / 20, rtol=1e-5)


def test_a_likelihood_without_a_maximum_warns():
    x = np.linspace(-1, 1, 10)
    with pytest.warns(RuntimeWarning, match="singular|converge|boundary"):
        maximum_likelihood(lambda t, x: special.log_expit(t * abs(x)), 0, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_likelihood": lambda t, x: normal(t, x[:0])}, "is empty"),
        ({"log_likelihood": lambda t, x: normal(-t, x).sum()}, "not finite at `theta0`. Check"),
        ({"theta0": [0, -1]}, "not finite at `theta0`"),
        ({"data": np.r_[X, np.nan]}, "for 1 of 201"),
        ({"theta0": [np.nan, 1]}, "`theta0`"),
        ({"bounds": [(0, 1)]}, "`bounds`"),
        ({"bounds": [(1, 2), (0, 9)]}, "within `bounds`"),
        ({"score": lambda t, x: np.zeros(2)}, "`score` must return"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        maximum_likelihood(**{"log_likelihood": normal, "theta0": [0, 1], "data": X, **options})


def test_laplace_is_exact_for_a_gaussian():
    scales = np.array([1e-4, 1, 1e3])
    cov, mean = (np.eye(3) + 5) * np.outer(scales, scales), np.array([1.0, -2, 3])
    precision = np.linalg.inv(cov)
    result = laplace_approximation(
        lambda x: 7 - (x - mean) @ precision @ (x - mean) / 2, np.zeros(3)
    )
    assert_allclose((result.mode - mean) / scales, 0, atol=1e-6)
    assert_allclose(result.covariance, cov, rtol=1e-6)
    assert_allclose(result.log_normalizer, 7 + np.linalg.slogdet(2 * np.pi * cov)[1] / 2, atol=1e-6)


def test_laplace_of_a_beta():
    result = laplace_approximation(stats.beta(8, 4).logpdf, 0.01)
    assert_allclose([result.mode[0], result.covariance[0, 0]], [0.7, 0.7 * 0.3 / 10], rtol=1e-6)


def test_laplace_without_a_mode_warns():
    with pytest.warns(RuntimeWarning):
        assert np.isnan(laplace_approximation(lambda x: -x, 1, bounds=[(0, None)]).log_normalizer)


def test_seven_of_ten():
    result = beta_binomial(7, 10)
    assert result.posterior.sf(0.5) == pytest.approx(227 / 256)
    assert result.predictive(2).pmf(2) == pytest.approx(8 / 12 * 9 / 13)
    assert_allclose(beta_binomial([0, 7], 10, prior=(0.5, 2)).posterior.mean(), [0.04, 0.6])


@pytest.mark.parametrize(
    "arguments",
    [(11, 10), (-1, 10), (0.7, 10), (np.nan, 1), (1, 2, (1, -1)), (1, 2, 1), (0, 2, (0, 0))],
)
def test_bad_counts(arguments):
    with pytest.raises(ValueError, match=r"`successes`|`prior`"):
        beta_binomial(*arguments)


@pytest.mark.parametrize("start", [[0.1, 0.1], [0.3, 0.6], [0.8, 0.1], [0.05, 0.9]])
def test_the_search_leaves_a_slanted_edge_that_no_bound_declares(start):
    draws = np.repeat([0, 1, 2], [300, 690, 10])
    fit = maximum_likelihood(lambda p, k: np.log([*p, 1 - p.sum()])[k], start, draws)
    assert_allclose(fit.estimate, [0.3, 0.69], rtol=1e-6)
    assert fit.converged is True


def test_a_maximum_on_a_slanted_edge_is_not_called_converged():
    def inside(theta, x):
        return -((x - theta[0]) ** 2) - (x - theta[1]) ** 2 + (0 if theta.sum() < 1 else np.nan)

    with pytest.warns(RuntimeWarning) as caught:
        fit = maximum_likelihood(inside, [0, -1], X)
    assert not fit.converged and any("set `bounds`" in str(w.message) for w in caught)


def test_a_kink_is_reported_and_the_profile_interval_still_holds():
    x = np.random.default_rng(0).laplace(size=201)
    with pytest.warns(RuntimeWarning) as caught:
        fit = maximum_likelihood(lambda m, x: -np.abs(x - m), 1, x)
    assert any("far from quadratic" in str(w.message) for w in caught)
    assert_allclose(fit.estimate, np.median(x), atol=1e-5)
    for end in fit.confidence_interval(method="profile"):
        assert_allclose(np.abs(x - end).sum() + fit.log_likelihood, 1.9207, rtol=1e-3)


@pytest.mark.parametrize(("mean", "rtol"), [(1e5, 1e-3), (1e7, 3e-3), (1e8, 3e-2)])
def test_rounding_noise_is_not_taken_for_curvature(mean, rtol):
    k = np.random.default_rng(0).poisson(mean, 2000)
    fit = maximum_likelihood(lambda rate, k: stats.poisson.logpmf(k, rate), mean / 2, k)
    assert_allclose(fit.standard_error, np.sqrt(k.mean() / 2000), rtol=rtol)


def test_wrong_derivatives_are_noticed():
    options = {"theta0": [1, 1], "data": X, "bounds": POSITIVE}
    with pytest.raises(ValueError, match="a row for each of 200"):
        maximum_likelihood(normal, score=lambda t, x: normal_score(t, x).sum(0)[None], **options)
    with pytest.raises(ValueError, match="not the gradient"):
        maximum_likelihood(normal, score=lambda t, x: normal_score(t, x) * [1, 2], **options)
    with pytest.warns(RuntimeWarning, match="`hessian` does not match"):
        maximum_likelihood(normal, hessian=lambda t, x: 1.3 * normal_hessian(t, x), **options)


def test_a_fixed_parameter_is_not_counted():
    with pytest.warns(RuntimeWarning, match="boundary"):
        fit = maximum_likelihood(normal, [0, 2], X, bounds=[(None, None), (2, 2)])
    assert_allclose(fit.aic, 2 - 2 * fit.log_likelihood)


def test_shapes_that_broadcast_by_mistake():
    with pytest.raises(ValueError, match="broadcasting"):
        maximum_likelihood(lambda m, x: -((x - m * x[:, None]) ** 2), 1, X)
    with pytest.raises(ValueError, match="must match"):
        beta_binomial([1, 2], [3, 4, 5])
