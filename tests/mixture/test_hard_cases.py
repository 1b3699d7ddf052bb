"""Known answers, weights, missing cells, and data that is hard on arithmetic or on the model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import classic_data as classic
from bootmix.mixture import GaussianMixture
from mixture_cases import assert_same_fit, blobs, each_kind, given_start, unconverged

X = blobs(400, 3, 3, separation=2)
each_init = pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])


def test_twenty_points_of_esl():
    # The book's own estimates stop short of this maximum.
    y = classic.ESL_MIXTURE[:, None]
    start = {
        "weights_init": [0.5, 0.5],
        "means_init": [[4.12], [0.94]],
        "precisions_init": [[[1 / y.var()]]] * 2,
    }
    model = GaussianMixture(2, reg_covar=0, tol=1e-15, max_iter=1000, **start).fit(y)
    assert_allclose(model.means_.ravel(), [4.6559128, 1.0831618], atol=1e-6)
    assert_allclose(model.covariances_.ravel(), [0.8187936, 0.8113706], atol=1e-6)
    assert model.weights_[1] == pytest.approx(0.5545902, abs=1e-6)
    assert 20 * model.score(y) == pytest.approx(-38.913371507437, abs=1e-10)


@unconverged
@each_kind
@pytest.mark.parametrize("missing", [0, 0.3])
def test_the_likelihood_never_falls(kind, missing):
    data = np.where(np.random.default_rng(0).random(X.shape) < missing, np.nan, X)
    settings = {"covariance_type": kind, "reg_covar": 0, "tol": 0, "missing": "marginalize"}
    model = GaussianMixture(3, init_params="random", random_state=0, **settings).fit(data)
    assert np.diff(model.lower_bounds_).min() > -1e-13
    assert model.lower_bounds_[-1] > model.lower_bounds_[0] + 1e-5


@each_kind
def test_integer_weights_equal_repeated_rows(kind):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    start = given_start(X, 3, kind)
    repeated = GaussianMixture(**start).fit(np.repeat(X, counts, axis=0))
    for scale in (1, 1e-30, 1e200):
        weighted = GaussianMixture(**start).fit(X, sample_weight=counts * scale)
        assert_same_fit(weighted, repeated, tolerance=1e-10)
    assert weighted.score(X, sample_weight=counts) == pytest.approx(
        repeated.score(np.repeat(X, counts, axis=0))
    )


@each_kind
@each_init
def test_rows_of_weight_zero_have_no_say(kind, init):
    data, weights = np.vstack([X, X + 1e200]), np.repeat([1, 0], len(X))
    padded, plain = (
        GaussianMixture(3, covariance_type=kind, init_params=init, random_state=0) for _ in "ab"
    )
    assert_array_equal(
        padded.fit_predict(data, sample_weight=weights)[: len(X)], plain.fit_predict(X)
    )
    assert_same_fit(padded, plain, tolerance=1e-10)


def test_a_component_of_light_rows_is_not_empty():
    data, weights = np.r_[X, X[:20] + 99], np.repeat([1e6, 1], [400, 20])
    model = GaussianMixture(2, means_init=[[0] * 3, [99] * 3], random_state=0)
    assert model.fit(data, sample_weight=weights).weights_[1] == pytest.approx(20 / weights.sum())


@pytest.mark.parametrize(
    "weights", [[1, 2], -np.ones(400), np.zeros(400), np.full(400, np.nan), np.arange(400) < 2]
)
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        GaussianMixture(3).fit(X, sample_weight=weights)


def test_monotone_missing_data_has_andersons_closed_form():
    data = blobs(500, 2, 1)
    lost = data[:, 0] > np.median(data[:, 0])  # at random, but not completely
    slope, intercept = np.polyfit(*data[~lost].T, 1)
    data[lost, 1] = np.nan
    model = GaussianMixture(missing="marginalize", reg_covar=0, tol=1e-15, max_iter=5000).fit(data)
    x = data[:, 0]
    assert_allclose(model.means_[0], [x.mean(), intercept + slope * x.mean()], atol=1e-5)
    assert_allclose(model.covariances_[0, 0], [x.var(), slope * x.var()], atol=1e-5)
    imputed = model.impute(data)
    assert_allclose(imputed[lost, 1], intercept + slope * x[lost], atol=1e-5)
    assert_array_equal(imputed[~np.isnan(data)], data[~np.isnan(data)])


def test_an_empty_row_says_nothing():
    model = GaussianMixture(3, missing="marginalize", random_state=0).fit(X)
    empty = np.full((1, 3), np.nan)
    assert_allclose(model.predict_proba(empty)[0], model.weights_)
    assert_allclose(model.score_samples(empty), 0, atol=1e-13)
    assert_allclose(model.impute(empty)[0], X.mean(axis=0))


@pytest.mark.parametrize(
    ("data", "missing", "message"),
    [
        (np.where(X > 4, np.nan, X), "raise", "NaN.*marginalize"),
        ((X * 1e21).astype(np.float32), "raise", "Scale the input"),
        (np.where(X > 4, np.inf, X), "marginalize", "infinity"),
        (X * [1, np.nan, 1], "marginalize", r"Columns \[1\]"),
        (np.ma.masked_greater(X, 4), "raise", "masked"),
        (X * 1e200, "raise", "Scale the input"),
        (X, "drop", "'missing' parameter"),
    ],
)
def test_bad_data(data, missing, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, missing=missing).fit(data)


@each_kind
@each_init
@pytest.mark.parametrize("dtype", [float, int])
def test_variance_far_from_the_origin(kind, init, dtype):
    data = (np.arange(4)[:, None] + 10**8).astype(dtype)
    model = GaussianMixture(covariance_type=kind, init_params=init, reg_covar=1e-12).fit(data)
    assert_allclose(model.covariances_, 1.25, rtol=1e-11)


@each_kind
def test_a_shift_changes_only_the_means(kind):
    far = X + 1e9
    shifted, near = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(x) for x in (far, far - 1e9)
    )
    assert_allclose(shifted.covariances_, near.covariances_, rtol=1e-6, atol=1e-6)


@each_kind
@pytest.mark.parametrize("missing", [False, True])
def test_a_start_far_from_the_data(kind, missing):
    data = np.vstack([X + 1e9, np.full((int(missing), 3), np.nan)])[:, :1]
    start = given_start(np.zeros((1, 1)), 1, kind, reg_covar=0, missing="marginalize", tol=1e-12)
    assert_allclose(GaussianMixture(**start).fit(data).covariances_, np.nanvar(data), rtol=1e-9)


@each_kind
def test_float32_with_a_wide_range(kind):
    noise = np.random.default_rng(0).normal(size=(2, 500, 1))
    groups = (noise + np.reshape([0, 1e6], (2, 1, 1))).astype(np.float32)
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(groups.reshape(-1, 1))
    variances = groups.astype(float).var(axis=(1, 2))
    expected = variances.mean() if kind == "tied" else np.sort(variances)
    assert_allclose(np.sort(model.covariances_.ravel()), expected, rtol=1e-5)


@each_kind
@pytest.mark.parametrize("distance", [1e4, 1e100, 1e300])
def test_a_far_outlier_has_finite_responsibilities(kind, distance):
    model = GaussianMixture(3, covariance_type=kind, random_state=0, missing="marginalize").fit(X)
    outliers = np.array([[1, -1, 1], [1, np.nan, 0]]) * distance
    assert_allclose(model.predict_proba(outliers).sum(axis=1), 1)
    assert (model.score_samples(outliers) < -1e6).all()


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_names_a_component_that_collapsed(kind):
    data = np.vstack([X, [[1e3] * 3]])
    with pytest.warns(ConvergenceWarning, match="collapsed onto a point") as caught:
        model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(data)
    assert str(caught[0].message).startswith(f"Component {model.predict(data)[-1]} ")


@each_kind
def test_names_a_component_that_emptied(kind):
    start = given_start(X + 50, 3, kind)
    start["means_init"][1] = 1e4
    with pytest.warns(ConvergenceWarning, match="Component 1 emptied"):
        model = GaussianMixture(**start).fit(X + 50)
    assert np.isfinite(model.score(X + 50))


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize(
    "extra", [np.full(400, 7.1), X[:, 0], X[:, 0] - X[:, 1]], ids=["constant", "copy", "sum"]
)
def test_redundant_columns(kind, extra):
    data = np.c_[X, extra]
    with pytest.warns(ConvergenceWarning, match="Drop constant or duplicate columns"):
        model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(data)
    assert np.isfinite(model.score(data))


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_collapse_with_missing_cells(kind):
    data = np.vstack([X, np.full((30, 3), 50.0)])
    data[400:410, 0] = data[410:415, 1] = np.nan
    start = {"means_init": [[0] * 3, [50] * 3], "missing": "marginalize"}
    with pytest.warns(ConvergenceWarning, match="Component 1 collapsed onto a point"):
        GaussianMixture(2, covariance_type=kind, random_state=0, **start).fit(data)


@unconverged
@pytest.mark.parametrize("scale", [1, 100, 1000])
def test_redundant_columns_with_missing_cells(scale):
    data = np.c_[X, X[:, 0] + X[:, 1]] * scale
    data[np.random.default_rng(0).random(data.shape) < 0.15] = np.nan
    with pytest.warns(ConvergenceWarning, match="Drop constant or duplicate columns"):
        GaussianMixture(missing="marginalize").fit(data)


@each_kind
def test_a_singular_covariance_names_the_remedy(kind):
    with pytest.raises(ValueError, match="increase reg_covar"):
        GaussianMixture(covariance_type=kind, reg_covar=0).fit(np.ones((9, 2)))


@each_kind
def test_more_components_than_distinct_rows(kind):
    data = np.repeat([[1.0, 2.0], [3.0, 5.0]], 10, axis=0)
    with pytest.warns(ConvergenceWarning, match="Lower n_components"):
        model = GaussianMixture(4, covariance_type=kind, random_state=0).fit(data)
    assert_allclose(model.means_[model.predict(data)], data)


def test_without_reg_covar_a_variance_may_rest_on_the_least_shares():
    rows = np.array([[0.0], [20], [21], [22]])
    start = {"weights_init": [0.5, 0.5], "means_init": [[0], [21]], "precisions_init": [[[1]]] * 2}
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = GaussianMixture(2, reg_covar=0, max_iter=1, **start).fit(rows)
    assert_allclose(model.covariances_[0], 400 * np.exp(-199.5), rtol=1e-6)


@pytest.mark.parametrize("kind", ["diag", "spherical"])
@pytest.mark.parametrize("d", [2, 50])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_without_reg_covar_a_singleton_is_fitted_with_a_warning(kind, d, dtype):
    rows = blobs(50, d, 1).astype(dtype)
    rows[0] += 1000
    with pytest.warns(ConvergenceWarning, match="collapsed onto a point"):
        model = GaussianMixture(2, covariance_type=kind, reg_covar=0, random_state=0).fit(rows)
    assert sorted(np.bincount(model.predict(rows))) == [1, 49]
    assert_allclose(model.means_[model.weights_.argmin()], rows[0])
