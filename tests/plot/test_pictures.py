"""Each picture shows its result's numbers on labelled axes, and each result prints as a table."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats as scipy_stats
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from bootmix import ensemble, inference, linear_model, mcmc, mixture, plot, stats

IRIS = load_iris(as_frame=True).data
X, Y = IRIS.iloc[:, [2]], IRIS.iloc[:, 3]


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    assert axes.get_xlabel() and axes.get_ylabel()


def test_a_bootstrap_distribution(ax):
    result = stats.bootstrap((IRIS,), np.mean, rng=0)
    assert plot.bootstrap_distribution(result, 2, ax=ax) is ax
    *bars, interval = ax.patches
    assert sum(bar.get_height() for bar in bars) == 9999
    assert_allclose(interval.get_bbox().intervalx, np.array(result.confidence_interval)[:, 2])
    assert ax.lines[0].get_xdata()[0] == result.estimate[2]


def test_one_sided_scipys_and_regression_results(ax):
    theirs = scipy_stats.bootstrap((Y,), np.mean, alternative="less", n_resamples=99)
    assert np.isfinite(plot.bootstrap_distribution(theirs, ax=ax).get_xlim()).all()
    result = linear_model.bootstrap_regression(IRIS.iloc[:, :3], Y, n_resamples=99)
    assert plot.bootstrap_distribution(result, X.columns[0], ax=ax).get_xlabel() == X.columns[0]


def test_bands_are_the_models_own(ax):
    model = make_pipeline(PolynomialFeatures(2), linear_model.BayesianLinearRegression()).fit(X, Y)
    plot.regression_band(model, X, Y, confidence_level=0.9, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (X.columns[0], Y.name)
    for band, noise in zip(ax.collections[1:], [True, False], strict=True):
        mean, std = model.predict(pd.DataFrame(X.max()).T, return_std=True, include_noise=noise)
        x, y = band.get_paths()[0].vertices.T
        assert_allclose(
            np.unique(y[x == x.max()]), np.ravel(scipy_stats.norm.interval(0.9, mean, std))
        )


def test_a_bootstrap_band_on_a_basis(ax):
    basis = PolynomialFeatures(2, include_bias=False).fit(X).transform
    result = linear_model.bootstrap_regression(basis(X), Y, n_resamples=99)
    grid, curve = plot.regression_band(result, X, basis=basis, ax=ax).lines[0].get_data()
    assert_allclose(curve, np.polyval(np.polyfit(X.iloc[:, 0], Y, 2), grid))


def test_posterior_curves_of_an_estimator_and_a_trace_agree(ax):
    for model in (
        linear_model.BayesianLinearRegression().fit(X, Y),
        mcmc.sample_linear_regression(X, Y, 500, rng=0),
    ):
        plot.posterior_curves(model, X, n_curves=200, rng=0, ax=ax)
    exact, sampled = np.reshape([line.get_ydata()[-1] for line in ax.lines], (2, 200))
    assert scipy_stats.ks_2samp(exact, sampled).pvalue > 0.01


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_mixtures(kind, ax):
    model = mixture.GaussianMixture(2, covariance_type=kind, random_state=0).fit(IRIS)
    drawn, labels = model.sample(100_000)
    grid, density = plot.mixture_density(model, IRIS, feature=2, ax=ax).lines[0].get_data()
    assert np.trapezoid(density * grid**2, grid) == pytest.approx(np.mean(drawn[:, 2] ** 2), 0.02)
    ax.clear()
    outline = plot.mixture_ellipses(model, features=(3, 0), confidence_level=0.8, ax=ax).lines[1]
    inside = outline.get_path().contains_points(drawn[labels == 1][:, [3, 0]])
    assert inside.mean() == pytest.approx(0.8, abs=0.01)
    assert_array_equal(
        plot.em_log_likelihood(model, ax=ax).lines[-1].get_ydata(), model.lower_bounds_
    )


def test_chains(ax):
    chains = mcmc.gibbs([lambda x, rng: rng.normal(0.7 * x[0])], 0, 5000, n_chains=2, rng=0)
    assert_array_equal(
        plot.trace(chains, "x[0]", ax=ax).lines[1].get_ydata(), chains.draws[1, :, 0]
    )
    lags = plot.autocorrelation(chains, max_lag=4, ax=ax).lines[2].get_ydata()
    assert_allclose(lags, 0.7 ** np.arange(5), atol=0.06)
    sampler = mcmc.EnsembleSampler(10, 2, lambda x: -x @ x, rng=0)
    sampler.run_mcmc(IRIS.iloc[:10, :2], 20)
    assert_array_equal(
        plot.trace(sampler, 1, ax=ax).lines[-1].get_ydata(), sampler.get_chain()[:, -1, 1]
    )


def test_models(ax):
    members = [
        (f"d{k}", make_pipeline(PolynomialFeatures(k), linear_model.BayesianLinearRegression()))
        for k in (1, 4)
    ]
    average = ensemble.AveragingRegressor(members, "evidence").fit(X, Y)
    evidences = plot.model_comparison(average, ax=ax).lines[0].get_ydata()
    assert np.ptp(evidences) == pytest.approx(np.ptp(np.log(average.weights_)))
    line = linear_model.LinearRegression().fit(X, Y)
    assert plot.model_comparison([line], X, Y, ax=ax).lines[1].get_ydata()[0] == line.bic(X, Y)
    ax.clear()
    subsets = ensemble.LinearBMA().fit(IRIS.iloc[:, [0, 1, 3]], IRIS.iloc[:, 0] * Y)
    widths = [bar.get_width() for bar in plot.inclusion_probabilities(subsets, ax=ax).patches]
    assert widths == sorted(subsets.inclusion_probabilities_, reverse=True)


@pytest.mark.parametrize("truth", [None, Y + 0.1])
def test_bias_and_variance(truth, ax):
    result = ensemble.bias_variance(
        linear_model.Ridge(), X, Y, X, Y, true_function=truth, n_resamples=5
    )
    parts = [result.noise] * (truth is not None) + [result.squared_bias, result.variance]
    tops = [bar.get_y() + bar.get_height() for bar in plot.bias_variance(result, ax=ax).patches]
    assert_allclose(tops, np.cumsum(parts))
    assert f"variance     {result.variance:11.4g}" in str(result)


@pytest.mark.parametrize("name", plot.__all__)
def test_the_wrong_kind_of_result_is_named(name):
    data = [[1, 2]] * (name in ("regression_band", "posterior_curves"))
    with pytest.raises(TypeError, match=r"needs .* not a str|must be a dict"):
        getattr(plot, name)("result", *data)


def test_other_mistakes_are_named():
    with pytest.raises(NotFittedError):
        plot.mixture_density(mixture.GaussianMixture())
    with pytest.raises(ValueError, match="`features` must be below 1"):
        plot.mixture_ellipses(mixture.GaussianMixture().fit(X))
    with pytest.raises(ValueError, match="one variable"):
        plot.regression_band(linear_model.Ridge().fit(IRIS, Y), IRIS)


def test_results_print_as_tables():
    wide = np.random.default_rng(0).normal(size=(20, 50))
    results = {
        "statistic[39]": stats.bootstrap((wide,), np.mean, n_resamples=99),
        "statistic": stats.jackknife((Y,), np.mean),
        X.columns[0]: linear_model.bootstrap_regression(X, Y, n_resamples=99),
        "theta[0]": inference.maximum_likelihood(lambda m, y: -((y - m) ** 2), 0, Y.to_numpy()),
        "x[1]": inference.laplace_approximation(lambda x: -x @ x, [1, 1]),
        "proportion[1]": inference.beta_binomial([1, 2], 5),
    }
    for term, result in results.items():
        _, headings, *rows = str(result).splitlines()
        (row,) = [row for row in rows if row.startswith(term)]
        assert (
            len(row) == len(headings)
            and np.isfinite(np.array(row[len(term) :].split(), float)).all()
        )
    assert "and 10 more" in str(results["statistic[39]"])


@pytest.mark.parametrize("centre", [0, 1013.2, -1e9])
def test_tables_and_legends_have_digits_enough_for_the_interval(centre, ax):
    result = stats.bootstrap((Y + centre,), np.mean, confidence_level=0.8, method="basic", rng=0)
    title, headings, row = str(result).splitlines()
    assert title.endswith("80% basic interval") and headings.split()[-2:] == ["low", "high"]
    expected = [result.estimate, result.bias, result.standard_error, *result.confidence_interval]
    assert_allclose(np.array(row.split()[1:], float), expected, 0, result.standard_error / 20)
    legend = plot.bootstrap_distribution(result, ax=ax).get_legend_handles_labels()[1]
    assert legend[0] == "80% basic interval ({}, {})".format(*row.split()[-2:])


def test_a_distribution_that_is_constant_but_for_rounding(ax):
    result = stats.bootstrap((Y, 2 * Y + 1), stats.correlation, paired=True, method="percentile")
    assert plot.bootstrap_distribution(result, ax=ax).patches[0].get_height() == 9999


def test_the_band_of_least_squares_is_students(ax):
    x, y = X.iloc[::30], Y.iloc[::30].to_frame()
    model = linear_model.LinearRegression().fit(x, y)
    plot.regression_band(model, x.iloc[:, 0], y, ax=ax)
    mean, std = model.predict(pd.DataFrame(x.max()).T, return_std=True)
    across, up = ax.collections[1].get_paths()[0].vertices.T
    expected = np.ravel(scipy_stats.t.interval(0.95, 3, mean, std))
    assert_allclose(np.unique(up[across == across.max()]), expected)


def test_a_mixture_draws_the_data_that_it_names(ax):
    model = mixture.GaussianMixture(2).fit(IRIS)
    plot.mixture_ellipses(model, IRIS, features=(Y.name, 0), ax=ax)
    assert_array_equal(ax.collections[0].get_offsets(), IRIS.iloc[:, [3, 0]])
    with pytest.raises(ValueError, match="has the columns"):
        plot.mixture_density(model, IRIS.iloc[:, ::-1])
    with pytest.raises(ValueError, match="masked"):
        plot.mixture_density(model, np.ma.masked_greater(IRIS, 7))
    bars = plot.mixture_density(mixture.GaussianMixture(2).fit(X), X.iloc[:, 0], ax=ax).patches
    assert bars[0].get_x() == pytest.approx(X.iloc[:, 0].min())


def test_names_and_burn_in_of_an_ensemble(ax):
    sampler = mcmc.EnsembleSampler(
        10, 2, lambda p: -(p["a"] ** 2) - p["b"] ** 2, parameter_names=["a", "b"], rng=0
    )
    sampler.run_mcmc(IRIS.iloc[:10, :2], 20)
    line = plot.trace(sampler, "b", discard=5, ax=ax).lines[0]
    assert_array_equal(line.get_ydata(), sampler.get_chain()[5:, 0, 1])
    with pytest.raises(ValueError, match="leaves none"):
        plot.autocorrelation(sampler, discard=20)


def test_a_path_of_penalties(ax):
    path = {alpha: linear_model.Ridge(alpha).fit(X, Y) for alpha in np.logspace(0, 1, 3)}
    labels = plot.model_comparison(path, X, Y, ax=ax).get_xticklabels()
    assert [label.get_text() for label in labels] == ["1", "3.16", "10"]
    with pytest.raises(TypeError, match="needs `y`"):
        plot.model_comparison(path, X)
