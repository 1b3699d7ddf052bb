"""`robust_summary` against the textbook formulas, refits, and its own promises."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from bootmix.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from regression_cases import class_data, clustered_data, count_data, linear_data

KINDS = ["HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "CR3"]
LOGIT = LogisticRegression(C=np.inf)
CASES = {
    "linear": (LinearRegression(), linear_data),
    "binary": (LOGIT, class_data),
    "counts": (PoissonRegressor(alpha=0), count_data),
    "three classes": (LOGIT, lambda n, d, seed=0: class_data(n, d, 3, seed)),
}


def errors(model, X, y, groups=None, kind=None, weights=None):
    fit = clone(model).fit(X, y, weights)
    groups = None if kind and kind.startswith("HC") else groups
    return fit.robust_summary(X, y, groups, kind, weights).columns["std. error"]


def labels(n, seed=0):
    """Clusters from one row to many more than there are columns."""
    return np.random.default_rng(seed).geometric(0.2, n)


def textbook(X, residuals, variances, groups, kind):
    """With the whole hat matrix."""
    (n, k), clustered = X.shape, kind.startswith("CR")
    groups = groups if clustered else np.arange(n)
    X, residuals = X * np.sqrt(variances)[:, None], residuals / np.sqrt(variances)
    solver, moves = np.linalg.pinv(X), []
    for rows in (groups == g for g in np.unique(groups)):
        values, axes = np.linalg.eigh(np.eye(rows.sum()) - X[rows] @ solver[:, rows])
        power = {"2": -0.5, "3": -1}.get(kind[2], 0)
        values = np.where(values > 1e-9, np.maximum(values, 1e-9) ** power, 0)
        moves.append(solver[:, rows] @ (axes * values) @ axes.T @ residuals[rows])
    G = len(moves)
    factors = {"HC1": n / (n - k), "CR1": G / (G - 1) * (n - 1) / (n - k), "CR3": (G - 1) / G}
    return np.sqrt(factors.get(kind, 1) * np.square(moves).sum(axis=0))


@pytest.mark.parametrize("case", [case for case in CASES if case != "three classes"])
@given(
    kind=st.sampled_from(KINDS),
    d=st.integers(1, 5),
    intercept=st.booleans(),
    seed=st.integers(0, 9),
)
def test_the_textbook_formulas(case, kind, d, intercept, seed):
    model, data = CASES[case]
    model = clone(model).set_params(fit_intercept=intercept)
    (X, y), groups = data(90, d, seed=seed), labels(90, seed)
    fit = clone(model).fit(X, y)
    mean = fit.predict_proba(X)[:, 1] if case == "binary" else fit.predict(X)
    variances = {"linear": np.ones(90), "binary": mean * (1 - mean)}.get(case, mean)
    design = np.c_[np.ones(90), X][:, int(not intercept) :]
    expected = textbook(design, y - mean, variances, groups, kind)
    assert_allclose(errors(model, X, y, groups, kind), expected, rtol=1e-7)


@pytest.mark.parametrize("kind", ["HC0", "HC3", "CR3"])
def test_three_classes_against_newton_steps(kind):
    (X, y), groups = class_data(150, 2, 3), labels(150) if kind == "CR3" else np.arange(150)
    chances, Z = clone(LOGIT).fit(X, y).predict_proba(X), np.c_[np.ones(150), X]
    scores = np.einsum("nc,nj->ncj", np.eye(3)[y] - chances, Z).reshape(150, 9)
    curvature = chances[:, :, None] * (np.eye(3) - chances[:, None])
    hessians = np.einsum("nab,ni,nj->naibj", curvature, Z, Z).reshape(150, 9, 9)
    moves = [
        np.linalg.pinv(hessians[~rows | (kind == "HC0")].sum(0), 1e-10) @ scores[rows].sum(0)
        for rows in (groups == g for g in np.unique(groups))
    ]
    expected = np.square(moves).sum(axis=0) * (1 - (kind == "CR3") / len(moves))
    assert_allclose(errors(LOGIT, X, y, groups, kind), np.sqrt(expected), rtol=1e-7)


@pytest.mark.parametrize("n_dummies", [7, 8])
def test_cluster_fixed_effects(n_dummies):
    X, y, groups = clustered_data(np.random.default_rng(0), [1, 3, 5, 5, 9, 20, 30, 40])
    X = np.c_[X[:, 1], np.eye(8)[groups, :n_dummies]]
    fit = LinearRegression().fit(X, y)
    moves = [LinearRegression().fit(X[groups != g], y[groups != g]).coef_[0] for g in range(8)]
    table = fit.robust_summary(X, y, groups)
    expected = np.sqrt(7 / 8 * np.square(moves - fit.coef_[0]).sum())
    assert_allclose(table.columns["std. error"][1], expected)
    assert list(np.flatnonzero(np.isfinite(table.columns["p"]))) == [1]
    assert "without one cluster" in table.footer
    design = np.c_[np.ones(len(X)), X[:, :8]]
    for kind in ("CR1", "CR2"):
        expected = textbook(design, y - fit.predict(X), np.ones(len(X)), groups, kind)
        found = fit.robust_summary(X, y, groups, kind).columns
        assert_allclose(found["std. error"][1], expected[1])
        assert np.isnan(found["p"][2:]).all()


def test_a_row_of_leverage_one_spoils_only_its_own_term():
    X, y = linear_data(40, 2)
    marked = np.c_[X, np.arange(40) == 0]
    table = LinearRegression().fit(marked, y).robust_summary(marked, y).columns
    assert_allclose(table["std. error"][:3], errors(LinearRegression(), X[1:], y[1:]))
    assert_array_equal(np.isnan(table["p"]), [False, False, False, True])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_count_as_rows(case, kind):
    model, data = CASES[case]
    (X, y), groups, counts = data(120, 2), labels(120), np.arange(120) % 4
    repeated = (a.repeat(counts, axis=0) for a in (X, y, groups))
    expected = errors(model, *repeated, kind)
    assert_allclose(errors(model, X, y, groups, kind, counts), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-9, 7])
def test_other_weights_are_sampling_weights(kind, scale):
    (X, y), groups, weights = linear_data(60, 2), labels(60), np.linspace(0.1, 2, 60)
    residuals = y - LinearRegression().fit(X, y, weights).predict(X)
    expected = textbook(np.c_[np.ones(60), X], weights * residuals, weights, groups, kind)
    assert_allclose(errors(LinearRegression(), X, y, groups, kind, weights * scale), expected)


def test_class_weights_are_sampling_weights():
    X, y = class_data(100, 2)
    weighted = clone(LOGIT).set_params(class_weight={0: 1, 1: 3})
    expected = errors(LOGIT, X, y, weights=np.where(y, 1.5, 0.5))
    assert_allclose(errors(weighted, X, y), expected, rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_defaults_and_degrees_of_freedom(case):
    model, data = CASES[case]
    (X, y), groups = data(100, 2), np.arange(100) % 9
    fit = clone(model).fit(X, y)
    plain = stats.t(97) if case == "linear" else stats.norm()
    for clusters, kind, law in [(None, "HC3", plain), (groups, "CR3", stats.t(8))]:
        table = fit.robust_summary(X, y, clusters, confidence_level=0.9).to_frame()
        estimate, error = table["estimate"], table["std. error"]
        assert list(table.index) == fit.summary().terms
        assert_array_equal(error, errors(model, X, y, groups, kind))
        assert_allclose(table["p"], 2 * law.sf(abs(estimate / error)))
        assert_allclose(table["90% high"], estimate + law.ppf(0.95) * error)


@pytest.mark.parametrize("case", CASES)
def test_any_form_and_units_of_data(case):
    model, data = CASES[case]
    (X, y), groups = data(200, 2), labels(200)
    clean = errors(model, X, y, groups)
    frame, names = pd.DataFrame(X, columns=["a", "b"]), pd.Series(groups).astype(str)
    assert_allclose(errors(model, frame, list(y), names), clean, rtol=1e-9)
    assert_allclose(errors(model, X.astype(np.float32), y, groups), clean, rtol=1e-4)
    slopes = clean.reshape(-1, 3)[:, 1:]
    for unit in (1e-200, 1e200):
        found = errors(model, (X + 1e5) * unit, y, groups).reshape(-1, 3)[:, 1:]
        assert_allclose(found * unit, slopes, rtol=1e-6)


def test_several_targets_and_an_exact_fit():
    (X, y), groups = linear_data(50, 2), labels(50)
    Y = np.c_[y, 1e-180 * y**2, X @ [1, 2]]
    found = errors(LinearRegression(), X, Y, groups).reshape(3, 3)
    assert_allclose(found[0], errors(LinearRegression(), X, y, groups))
    assert_allclose(found[1], 1e-180 * errors(LinearRegression(), X, y**2, groups))
    assert found[2].max() < 1e-12


def test_large_clusters_need_no_square_matrix():
    X, y, groups = clustered_data(np.random.default_rng(0), [100_000] * 4)
    fit = LinearRegression().fit(X, y)
    refits = [LinearRegression().fit(X[groups != g], y[groups != g]).coef_ for g in range(4)]
    expected = np.sqrt(0.75 * np.square(refits - fit.coef_).sum(axis=0))
    assert_allclose(fit.robust_summary(X, y, groups).columns["std. error"][1:], expected)


def test_separated_terms_have_no_test():
    X, y = class_data(200, 1)
    X = np.c_[X, (y == 1) & (np.arange(200) < 30)]
    with pytest.warns(ConvergenceWarning, match="separation"):
        fit = clone(LOGIT).fit(X, y)
    assert_array_equal(np.isnan(fit.robust_summary(X, y).columns["p"]), [False, False, True])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": [0, 1]}, "one label for each"),
        ({"groups": [None, *range(39)]}, "missing"),
        ({"groups": np.zeros(40)}, "two or more clusters"),
        ({"cov_type": "CR2"}, "needs `groups`"),
        ({"cov_type": "HC1", "groups": np.arange(40)}, "would ignore `groups`"),
        ({"cov_type": "HC4"}, "must be one of"),
        ({"sample_weight": np.full(40, 2)}, "total weight"),
        ({"sample_weight": np.full(40, -1)}, "non-negative"),
        ({"y": np.arange(40) % 2}, "not the unpenalised fit"),
        ({"y": np.zeros(39)}, "y must"),
        ({"X": np.full((40, 2), np.nan)}, "NaN"),
        ({"confidence_level": 95}, "confidence_level"),
    ],
)
@pytest.mark.parametrize("case", CASES)
def test_bad_input(case, change, message):
    model, data = CASES[case]
    X, y = data(40, 2)
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, y).robust_summary(**{"X": X, "y": y} | change)


@pytest.mark.parametrize(
    "model", [Ridge(), Ridge(solver="lsqr"), LogisticRegression(), PoissonRegressor()], ids=repr
)
def test_a_penalty_is_refused(model):
    X, y = class_data(50, 2)
    with pytest.raises(NotFittedError):
        clone(model).robust_summary(X, y)
    with pytest.raises(ValueError, match="unpenalised model"):
        clone(model).fit(X, y).robust_summary(X, y)


def test_a_penalty_too_small_to_matter_is_accepted():
    X, y = class_data(50, 2)
    assert_allclose(errors(Ridge(0), X, y), errors(LinearRegression(), X, y))
    assert_allclose(errors(LogisticRegression(C=1e12), X, y), errors(LOGIT, X, y), rtol=1e-6)


def test_no_spare_rows():
    with pytest.raises(ValueError, match="more rows than"):
        errors(LinearRegression(), *linear_data(3, 2))
