"""Negative weights in the fits that are left to scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.base import clone

from bootmix.linear_model import LogisticRegression, PoissonRegressor, Ridge

X = np.random.default_rng(0).normal(size=(60, 2))
Y = np.arange(60) % 2
# The last row repeats the first, and its weight cancels that row's.
ROWS, WEIGHTS = np.r_[:60, 0], np.r_[np.ones(60), -1]
PRECISE = {"tol": 1e-8, "max_iter": 10_000}


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (Ridge(), csr_array),
        (Ridge(solver="sag"), csr_array),
        (Ridge(solver="lsqr"), np.array),
        (Ridge(positive=True), np.array),
        (LogisticRegression(solver="liblinear"), np.array),
    ],
)
def test_solvers_that_would_go_wrong_refuse_them(model, form):
    with pytest.raises(ValueError, match="non-negative"):
        model.fit(form(X[ROWS]), Y[ROWS], WEIGHTS)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (Ridge(solver="sag", random_state=0, **PRECISE), np.array),
        (Ridge(solver="saga", fit_intercept=False, random_state=0, **PRECISE), csr_array),
        (LogisticRegression(solver="saga", random_state=0, **PRECISE), np.array),
        (PoissonRegressor(**PRECISE), csr_array),
    ],
)
def test_other_solvers_subtract_the_row(model, form):
    expected = clone(model).fit(form(X[1:]), Y[1:]).coef_
    assert_allclose(model.fit(form(X[ROWS]), Y[ROWS], WEIGHTS).coef_, expected, atol=1e-5)
    with pytest.raises(ValueError, match="positive sum"):
        model.fit(form(X[ROWS]), Y[ROWS], -WEIGHTS)
