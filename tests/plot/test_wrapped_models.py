"""Pictures of models inside others, of names that look like mathtext, and of extreme data."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from bootmix import plot
from bootmix.ensemble import AveragingRegressor, Bumping, LinearBMA
from bootmix.linear_model import BayesianLinearRegression, LinearRegression
from bootmix.mixture import GaussianMixture

IRIS = load_iris(as_frame=True).data
X, Y = IRIS.iloc[:, [2]], IRIS.iloc[:, 3]
WRAPPERS = {
    "pipeline": lambda model: make_pipeline(StandardScaler(), model),
    "nested": lambda model: make_pipeline(
        make_pipeline(StandardScaler()), make_pipeline("passthrough", model)
    ),
    "bumping": lambda model: make_pipeline(StandardScaler(), Bumping(model, 0)),
    "search": lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def draw(picture, *arguments, **options):
    return picture(*arguments, **options, ax=Figure().subplots())


def heights(ax):
    return [line.get_ydata() for line in ax.lines]


def texts(labels):
    return [label.get_text() for label in labels]


def stack(**settings):
    members = [("line", LinearRegression()), ("tree", DecisionTreeRegressor(max_depth=2))]
    return AveragingRegressor(members, **settings)


@each_wrapper
def test_a_mixture_and_its_data_share_their_coordinates(wrap):
    model, scaled = wrap(GaussianMixture(2, random_state=0)), StandardScaler().fit_transform(IRIS)
    model, bare = model.fit(IRIS), GaussianMixture(2, random_state=0).fit(scaled)
    ax = draw(plot.mixture_ellipses, model, IRIS, features=(Y.name, 0))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (Y.name, IRIS.columns[0])
    assert_allclose(ax.collections[0].get_offsets(), scaled[:, [3, 0]])
    assert_allclose(heights(ax), heights(draw(plot.mixture_ellipses, bare, features=(3, 0))))
    for picture in (plot.mixture_density, plot.em_log_likelihood):
        assert_allclose(heights(draw(picture, model)), heights(draw(picture, bare)))
    assert_allclose(heights(draw(plot.model_comparison, [model], IRIS)), bare.bic(scaled))


def test_names_follow_the_transformers():
    for steps, name in [
        ([StandardScaler(), PCA(2)], "pca0"),
        ([FunctionTransformer(np.log)], None),
    ]:
        model = make_pipeline(*steps, GaussianMixture()).fit(IRIS.to_numpy())
        assert draw(plot.mixture_density, FrozenEstimator(model)).get_xlabel() == (name or "x0")
    model = make_pipeline(StandardScaler(), GaussianMixture()).fit(X)
    bars = draw(plot.mixture_density, model, X.iloc[:, 0]).patches
    assert bars[0].get_x() == pytest.approx(model[0].transform(X).min())


@each_wrapper
def test_regressions_are_drawn_against_the_users_x(wrap):
    model = wrap(BayesianLinearRegression()).fit(X, Y)
    ends = model.predict(X.agg(["min", "max"]))
    assert_allclose(heights(draw(plot.regression_band, model, X.iloc[:, 0]))[0][[0, -1]], ends)
    curves = np.array(heights(draw(plot.posterior_curves, model, X, rng=0)))[:, [0, -1]]
    assert (abs(curves.mean(axis=0) - ends) < 4 * curves.std(axis=0) / np.sqrt(30)).all()
    subsets = wrap(make_pipeline(PolynomialFeatures(include_bias=False), LinearBMA())).fit(X, Y)
    names = texts(draw(plot.inclusion_probabilities, subsets).get_yticklabels())
    assert set(names) == {X.columns[0], f"{X.columns[0]}^2"}


@each_wrapper
def test_a_stack(wrap):
    model, bare = wrap(stack()).fit(X, Y), stack().fit(X, Y)
    for data in [(), (X, Y)]:
        ax = draw(plot.model_comparison, model, *data)
        assert_allclose([bar.get_height() for bar in ax.patches], bare.weights_)
        assert texts(ax.get_xticklabels()) == ["line", "tree"]
        assert texts(ax.texts) == [f"CV loss\n{loss:.4g}" for loss in bare.cv_losses_]
    mean, std = bare.predict(X.agg(["max"]), return_std=True)
    band = draw(plot.regression_band, model, X).collections[0].get_paths()[0].vertices
    assert_allclose(band[:, 1].max(), mean + 1.959964 * std)


def test_an_unfitted_model_is_named_so():
    with pytest.raises(NotFittedError):
        plot.model_comparison(stack())
    for wrap in WRAPPERS.values():
        with pytest.raises(NotFittedError):
            plot.regression_band(wrap(LinearRegression()), X)


def test_dollar_signs_stay_text():
    name = r"cost in $ per \unit_ of $"  # which mathtext cannot parse
    rows = IRIS.iloc[:, :2].set_axis([name, "b"], axis=1)
    line = LinearRegression().fit(rows[[name]], Y)
    for ax in [
        draw(plot.mixture_ellipses, GaussianMixture().fit(rows)),
        draw(plot.regression_band, line, rows[name], Y.rename(name)),
        draw(plot.inclusion_probabilities, LinearBMA().fit(rows, Y)),
        draw(plot.model_comparison, {name: line}, rows[[name]], Y),
    ]:
        ax.figure.draw_without_rendering()
        assert name in texts([ax.xaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()])


@pytest.mark.parametrize(("scale", "shift"), [(1e-170, 0), (1e170, 0), (2.0**-12, 1.7e9)])
def test_draws_in_extreme_units(scale, shift):
    values = np.random.default_rng(0).integers(6, size=(1, 400, 1)) * 1.0

    def pictures(draws):
        chains = SimpleNamespace(blocks={}, draws=draws, names=["x"])
        ends = draws.min(), draws.max()
        result = SimpleNamespace(bootstrap_distribution=draws.ravel(), confidence_interval=ends)
        bars = draw(plot.bootstrap_distribution, result).patches[:-1]
        counts = [bar.get_height() for bar in bars if bar.get_height()]
        return heights(draw(plot.autocorrelation, chains))[0], counts

    (lags, counts), (plain_lags, plain_counts) = pictures(values * scale + shift), pictures(values)
    assert_allclose(lags, plain_lags, atol=1e-12)
    assert_array_equal(counts, plain_counts)


def test_the_band_of_a_stacking_regressor_is_that_of_its_predictions():
    model = StackingRegressor(stack().estimators, BayesianRidge()).fit(X, Y)
    ax = draw(plot.regression_band, model, X)
    grid = type(X)({X.columns[0]: ax.lines[0].get_xdata()})
    mean, std = model.predict(grid, return_std=True)
    assert_allclose(heights(ax)[0], mean)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx((mean + 1.959964 * std).max())
