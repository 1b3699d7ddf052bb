"""`LinearRegression` and `Ridge`."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import linear_model as theirs

import classic_data as classic
from bootmix.linear_model import BayesianLinearRegression, LinearRegression, Ridge
from reference.linear import with_ones
from reference.linear.scatter import least_squares
from regression_cases import linear_data

X, Y = linear_data(60, 3)


@given(
    n=st.sampled_from([1, 2, 9, 128, 129, 1500]),
    d=st.integers(1, 14),
    targets=st.sampled_from([(), (2,), (5,)]),
    weighted=st.booleans(),
    intercept=st.booleans(),
    ridge=st.sampled_from([0, 0, 0.5]),
    copy_noise=st.sampled_from([1, 1e-3, 0]),
)
def test_against_the_reference(variant, n, d, targets, weighted, intercept, ridge, copy_noise):
    rng = np.random.default_rng(n + d)
    x, y = rng.normal(2, 1, (n, d)), rng.normal(size=(n, *targets))
    x[:, -1] = x[:, 0] + copy_noise * x[:, -1]
    weights = np.r_[1, rng.integers(0, 4, n - 1)] if weighted else None
    model = (
        Ridge(ridge, fit_intercept=intercept)
        if ridge
        else LinearRegression(fit_intercept=intercept)
    )
    model.fit(x, y, weights)
    coef, constant = least_squares(x, y, weights if weighted else np.ones(n), intercept, ridge)
    assert_allclose(model.coef_, coef, rtol=1e-7, atol=1e-9, strict=True)
    assert_allclose(model.intercept_, constant, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("y", [Y, Y[:, None], np.c_[Y, -Y]], ids=["vector", "column", "matrix"])
@pytest.mark.parametrize("n", [2, 60])
def test_equals_scikit_learn(name, y, n):
    ours, peer = (kind().fit(X[:n], y[:n]) for kind in (globals()[name], getattr(theirs, name)))
    for attribute in {"coef_", "intercept_", "rank_", "singular_"} & vars(peer).keys():
        assert_allclose(getattr(ours, attribute), getattr(peer, attribute), atol=1e-12, strict=True)
    mean, std = ours.predict(X, return_std=True)
    assert_allclose(mean, peer.predict(X), strict=True)
    assert std.shape == mean.shape
    assert ours.coef_stderr_.shape == ours.coef_.shape
    assert np.shape(ours.intercept_stderr_) == np.shape(ours.intercept_)


@pytest.mark.parametrize("kind", [LinearRegression, lambda: Ridge(0)])
@pytest.mark.parametrize(
    ("name", "degree", "householder_digits"),
    [("LONGLEY", None, 10.9), ("FILIP", 10, 8.0), ("WAMPLER5", 5, 5.8)],
)
def test_nist(variant, kind, name, degree, householder_digits):
    x, y, coef, stderr = (
        getattr(classic, f"{name}_{part}") for part in ("X", "Y", "COEF", "STDERR")
    )
    model = kind().fit(x[:, None] ** np.arange(1.0, degree + 1) if degree else x, y)
    close = {"rtol": 10 ** (2 - householder_digits)}
    assert_allclose(np.r_[model.intercept_, model.coef_], coef, **close)
    assert_allclose(np.r_[model.intercept_stderr_, model.coef_stderr_], stderr, **close)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [50, 100_000])
def test_collinear_columns_give_the_least_norm(dtype, n):
    x, y = linear_data(n, 2)
    a, b = LinearRegression().fit(x, y).coef_
    x += 100
    jitter = np.nextafter(dtype(0.3), np.arange(n, dtype=dtype) % 2)  # constant but for a last bit
    model = LinearRegression().fit(np.c_[x, x.sum(axis=1), jitter].astype(dtype), y)
    assert model.rank_ == 2
    assert_allclose(
        model.coef_, np.array([2 * a - b, 2 * b - a, a + b, 0]) / 3, atol=1e4 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("gap", [1, 1e-2, 1e-6, 0], ids=lambda gap: f"two rows {gap} apart")
def test_wide_data_gives_the_pseudo_inverse(intercept, gap):
    x, y = linear_data(12, 30)
    x[1] = x[0] + gap * x[1]
    model = LinearRegression(fit_intercept=intercept).fit(x, y)
    centred = x - intercept * x.mean(axis=0)
    expected = np.linalg.pinv(centred, 1e-12) @ (y - intercept * y.mean())
    assert model.rank_ == 12 - intercept - (gap == 0)
    assert_allclose(model.coef_, expected, atol=1e-8 * np.abs(expected).max())


def test_a_column_of_last_bits_is_constant():
    jitter = np.where(np.arange(60) % 2, 0.3, 0.1 + 0.2)
    assert_allclose(LinearRegression().fit(np.c_[X, jitter], Y).coef_[-1], 0, atol=1e-12)


def test_scales_and_shifts_cost_no_digits():
    scales = np.array([1e-9, 1, 1e9])
    far = (X + 1e8) * scales
    assert_allclose(
        LinearRegression().fit(far, Y).coef_ * scales, LinearRegression().fit(X, Y).coef_, rtol=1e-6
    )


def test_simple_regression_equals_scipys():
    model, line = LinearRegression().fit(X[:, :1], Y), stats.linregress(X[:, 0], Y)
    table = model.summary().columns
    assert_allclose(table["std. error"], [line.intercept_stderr, line.stderr])
    assert_allclose(table["p"][1], line.pvalue)
    assert_allclose(table["95% high"][1], line.slope + stats.t(58).isf(0.025) * line.stderr)


@pytest.mark.parametrize(("n", "alpha"), [(60, 0), (60, 7), (3, 2)])
def test_uncertainty_follows_from_the_hat_matrix(n, alpha):
    x, y, design = X[:n], Y[:n], with_ones(X[:n])
    model = Ridge(alpha).fit(x, y)
    estimator = np.linalg.solve(design.T @ design + alpha * np.diag([1, 1, 1, 0]), design.T)
    hat = design @ estimator
    residuals = y - hat @ y
    noise = residuals @ residuals / (n - hat.trace())
    assert_allclose(
        np.r_[model.coef_stderr_, model.intercept_stderr_] ** 2, noise * (estimator**2).sum(1)
    )
    assert_allclose(model.predict(x, True, include_noise=False)[1] ** 2, noise * (hat**2).sum(1))
    assert_allclose(model.predict(x, return_std=True)[1] ** 2, noise * (1 + (hat**2).sum(1)))
    log_likelihood = stats.norm.logpdf(residuals, 0, residuals.std()).sum()
    assert_allclose(model.log_likelihood_, log_likelihood)
    assert_allclose(model.aic(x, y), 2 * (hat.trace() + 1) - 2 * log_likelihood)
    assert_allclose(model.bic(x, y), np.log(n) * (hat.trace() + 1) - 2 * log_likelihood)


def test_weights_count_as_rows():
    counts = np.arange(60) % 4
    weighted = LinearRegression().fit(X, Y, counts)
    repeated = LinearRegression().fit(np.repeat(X, counts, axis=0), np.repeat(Y, counts))
    assert_allclose(weighted.coef_stderr_, repeated.coef_stderr_)
    assert_allclose(weighted.log_likelihood_, repeated.log_likelihood_)


@pytest.mark.parametrize("kind", [LinearRegression, Ridge])
@pytest.mark.parametrize(
    "y", [0 * Y, 0 * Y + 0.1, X @ [1, 2, 3]], ids=["zero", "constant", "noise-free"]
)
@pytest.mark.parametrize("n", [3, 4, 60])
def test_no_nan_without_noise(kind, y, n):
    model = kind().fit(X[:n], y[:n])
    columns = list(model.summary().columns.values())
    testable = kind is LinearRegression and n > 3
    values = [
        model.coef_stderr_,
        model.predict(X, return_std=True),
        *(columns if testable else columns[:2]),
    ]
    assert not np.isnan(np.concatenate(values, axis=None)).any()
    assert np.isfinite([model.log_likelihood_, model.bic(X[:n], y[:n])]).all()


def test_summary_uses_column_names():
    model = LinearRegression().fit(pd.DataFrame(X, columns=["age", "dose", "weight"]), Y)
    lines = str(model.summary()).splitlines()
    assert [line.split()[0] for line in lines[2:6]] == ["intercept", "age", "dose", "weight"]
    assert lines[3].split()[1] == f"{model.coef_[0]:.4g}"


@pytest.mark.parametrize(
    ("name", "settings", "x"),
    [
        ("LinearRegression", {"positive": True}, X),
        ("LinearRegression", {"tol": 0.9}, X),
        ("LinearRegression", {}, sparse.csr_array(X)),
        ("Ridge", {"solver": "lsqr"}, X),
        ("Ridge", {"alpha": np.array([2.0])}, X),
    ],
)
def test_rare_options_run_on_scikit_learn(name, settings, x):
    ours = globals()[name]().fit(X, -Y).set_params(**settings).fit(x, Y)
    assert_allclose(ours.coef_, getattr(theirs, name)(**settings).fit(x, Y).coef_)
    with pytest.raises(AttributeError, match="ran on scikit-learn's"):
        ours.summary()


def test_bad_settings_get_scikit_learns_error():
    with pytest.raises(ValueError, match="'alpha' parameter of Ridge"):
        Ridge(-1).fit(X, Y)


def exact_ridge(X, y, alpha):
    """Coefficients, and their variances over the noise's, in rational arithmetic."""
    X, y = (np.vectorize(Fraction)(a).astype(object) for a in (X, y))
    X, d = X - X.sum(axis=0) / len(X), X.shape[1]
    table = np.c_[X.T @ X + np.diag([Fraction(alpha)] * d), X.T]
    for j in range(d):
        table[j] = table[j] / table[j, j]
        others = np.arange(d) != j
        table[others] = table[others] - np.outer(table[others, j], table[j])
    return (table[:, d:] @ y).astype(float), np.square(table[:, d:].astype(float)).sum(axis=1)


@pytest.mark.parametrize("n", [6, 30])
@pytest.mark.parametrize("scale", [1e-9, 1e4, 1e9, 1e16])
def test_ridge_with_a_column_in_other_units(n, scale):
    X, y = linear_data(n, 9)
    X[:, 4] *= scale
    model, (coef, variances) = Ridge(0.5).fit(X, y), exact_ridge(X, y, 0.5)
    assert_allclose(model.coef_, coef, rtol=1e-6)
    assert np.ptp(np.log(model.coef_stderr_**2 / variances)) < 1e-6
    assert_allclose(BayesianLinearRegression(0.5, 1).fit(X, y).coef_, coef, rtol=1e-6)


def test_criteria_count_weights_as_rows():
    counts = np.arange(60) % 3
    weighted = LinearRegression().fit(X, Y, counts)
    rows = X.repeat(counts, axis=0), Y.repeat(counts)
    repeated = LinearRegression().fit(*rows)
    assert_allclose(weighted.bic(X, Y, counts), repeated.bic(*rows))
    assert_allclose(weighted.aic(X, Y, counts), repeated.aic(*rows))


def test_the_summary_states_a_deficient_rank():
    assert "rank 3 of 4" in repr(LinearRegression().fit(np.c_[X, X[:, 0]], Y).summary())
    assert "rank" not in repr(LinearRegression().fit(X, Y).summary())
