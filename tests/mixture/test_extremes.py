"""Data in extreme units, rows far from the mixture, and sizes past the limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from bootmix.mixture import GaussianMixture
from bootmix.mixture._far_rows import predict_far
from mixture_cases import assert_same_fit, blobs, each_kind

X = blobs(400, 3, 3, separation=2)
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)


def fit(rows, kind="full", **settings):
    settings = {"covariance_type": kind, "missing": "marginalize", "random_state": 0, **settings}
    return GaussianMixture(3, **settings).fit(rows)


@each_kind
@pytest.mark.parametrize("rows", [X, HOLES], ids=["complete", "holes"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 1.7e9), (1e-150, 0), (1e150, 0)])
def test_other_units_give_the_same_answers(kind, rows, scale, shift):
    moved = rows * scale + shift
    plain, model = fit(rows, kind, reg_covar=0), fit(moved, kind, reg_covar=0)
    assert_allclose(model.predict_proba(moved), plain.predict_proba(rows), atol=1e-4)
    assert_allclose((model.impute(moved) - shift) / scale, plain.impute(rows), atol=1e-4)
    jacobian = np.log(scale) * np.isfinite(rows).sum(axis=1)
    assert_allclose(model.score_samples(moved) + jacobian, plain.score_samples(rows), atol=1e-4)


@each_kind
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("rows", [X, HOLES], ids=["complete", "holes"])
def test_units_that_float64_cannot_square_are_named(kind, init, rows):
    for scale in (1e170, 1e307):
        with pytest.raises(ValueError, match="overflow"):
            fit(rows * scale, kind, init_params=init)
    with pytest.raises(ValueError, match="underflow"):
        fit(rows * 1e-170, kind, init_params=init, reg_covar=0)
    with pytest.warns(ConvergenceWarning) as caught:
        fit(rows * 1e-170, kind, init_params=init)
    assert any("scale up" in str(warning.message) for warning in caught)


@each_kind
def test_variances_near_the_default_reg_covar_warn(kind):
    with pytest.warns(ConvergenceWarning, match=r"Columns \[0, 1, 2\].*lower reg_covar"):
        fit(X * 3e-4, kind)
    fit(X, kind, reg_covar=10)  # a chosen one does not


def test_variances_too_small_for_float32_are_kept_in_float64():
    tiny = (X * 1e-25).astype(np.float32)
    assert_same_fit(fit(tiny, reg_covar=0), fit(tiny.astype(float), reg_covar=0), 0)


@each_kind
@pytest.mark.parametrize("distance", [1e9, 1e30, 1e170, 1e307])
def test_a_far_row_goes_to_the_component_that_reaches_farthest(kind, distance):
    model, rays = fit(X, kind), np.r_[X[:30], HOLES[:30]] / 10
    rays = rays[np.isfinite(rays).any(axis=1)]
    near, far = rays * 1e5, rays * distance
    assert len(set(model.predict(near))) > 1 or kind == "spherical"
    assert_array_equal(model.predict(far), model.predict(near))
    assert_allclose(model.predict_proba(far), model.predict_proba(near), atol=1e-9)
    assert_allclose(model.impute(far) / distance, model.impute(near) / 1e5, atol=1e-3)
    expected = model.score_samples(near) * (distance / 1e5) ** 2 if distance < 1e99 else -np.inf
    assert_allclose(model.score_samples(far), expected, rtol=1e-2)


@each_kind
def test_the_formulas_for_far_rows_hold_for_any(kind):
    model, rows = fit(X, kind), HOLES[np.isfinite(HOLES).any(axis=1)]
    expected = model.score_samples(rows), model.impute(rows), model.predict_proba(rows)
    for found, right in zip(predict_far(rows, model._fitted()), expected, strict=True):
        assert_allclose(found, right, atol=1e-10)


def test_an_imputed_cell_that_overflows_is_refused():
    model = GaussianMixture().fit(X[:, :2] @ [[1, 1e3], [0, 1]])
    with pytest.raises(ValueError, match=r"Row 1 .* overflow float32"):
        model.impute(np.array([[0, np.nan], [1e38, np.nan]], np.float32))


def test_rows_of_no_weight_are_absent_whatever_they_hold():
    rows, weights = np.r_[X, [[1e300] * 3, [np.nan] * 3]], np.r_[np.ones(400), 0, 0]
    plain = fit(X / 500, "tied")
    assert_same_fit(fit(X, "tied").fit(rows / 500, sample_weight=weights), plain)
    assert plain.score(rows / 500, sample_weight=weights * 1e305) == plain.score(X / 500)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_samples_keep_a_column_in_far_smaller_units(kind):
    units = np.array([1e12, 1e-12, 1])
    model = GaussianMixture(covariance_type=kind, reg_covar=0, random_state=0).fit(X * units)
    root = np.linalg.cholesky(np.cov(X.T, bias=True))
    whitened = np.linalg.solve(root, (model.sample(10_000)[0] / units).T)
    assert_allclose(np.cov(whitened), np.eye(3), atol=4 * np.sqrt(2 / 10_000))


@pytest.mark.parametrize("n_samples", [10**12, 0, -7])
def test_an_impossible_sample_is_refused_by_name(n_samples):
    with pytest.raises(ValueError, match=f"n_samples.*{n_samples}"):
        fit(X).sample(n_samples)


@pytest.mark.parametrize("method", ["fit", "predict", "bic", "aic", "impute"])
def test_a_list_of_masked_rows_is_refused(method):
    with pytest.raises(ValueError, match="masked"):
        getattr(fit(X), method)(list(np.ma.masked_greater(X, 3)))
