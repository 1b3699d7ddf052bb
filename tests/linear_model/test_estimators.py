"""What all the linear estimators promise: scikit-learn's checks, any input, any threads."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as theirs
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from bootmix import linear_model as ours
from regression_cases import class_data, count_data, linear_data

DROP_INS = ["LinearRegression", "Ridge", "BayesianRidge", "LogisticRegression", "PoissonRegressor"]
ESTIMATORS = [
    getattr(ours, name)()
    for name in [*DROP_INS, "BayesianLinearRegression", "BayesianLogisticRegression"]
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def data_for(estimator, n, d):
    if isinstance(estimator, ours.PoissonRegressor):
        return count_data(n, d)
    return (class_data if is_classifier(estimator) else linear_data)(n, d)


def excused(estimator):
    is_ridge = isinstance(estimator, ours.Ridge)
    reason = "n_iter_ is None for a direct solver; scikit-learn excuses its own Ridge"
    return {"check_non_transformer_estimators_n_iter": reason} if is_ridge else {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", DROP_INS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_attributes_have_scikit_learns_shapes_and_types(name, dtype, fit_intercept):
    mine, peer = (getattr(module, name)(fit_intercept=fit_intercept) for module in (ours, theirs))
    if name in ("LogisticRegression", "PoissonRegressor"):
        peer.solver = "newton-cholesky"  # in scikit-learn 1.8, lbfgs gives float64
    X, y = data_for(mine, 100, 3)
    mine.fit(X.astype(dtype), y)
    # That solver of 1.8 fails on a float32 X with integer counts.
    peer.fit(X.astype(dtype), y.astype(dtype) if name == "PoissonRegressor" else y)
    for attribute in (name for name in vars(peer) if name.endswith("_")):
        found, expected = (np.asarray(getattr(model, attribute)) for model in (mine, peer))
        assert (found.shape, found.dtype.type) == (expected.shape, expected.dtype.type), attribute


@each_estimator
def test_data_as_users_hold_it(estimator):
    X, y = data_for(estimator, 300, 3)
    X = np.round(X * 20)
    clean = clone(estimator).fit(X, y)
    frozen = np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    forms = [
        X.tolist(),
        X.astype(np.int8),
        pd.DataFrame(X),
        X[::-1].copy()[::-1],
        X.astype(">f8"),
        frozen,
    ]
    for form in forms:
        assert_array_equal(clone(estimator).fit(form, pd.Series(y)).coef_, clean.coef_)
    assert_allclose(
        clone(estimator).fit(X.astype(np.float32), list(y)).coef_, clean.coef_, rtol=1e-6
    )
    assert_array_equal(pickle.loads(pickle.dumps(clean)).predict(X), clean.predict(X))


@each_estimator
@pytest.mark.parametrize("n", [3, 30_000])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "Scale")]
)
def test_values_that_are_not_finite(estimator, n, value, message):
    X, y = np.random.default_rng(0).normal(size=(n, 4)), np.arange(n) % 2
    X[-1, 1] = value
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(X, y)


@each_estimator
def test_masks_and_negative_weights_are_refused(estimator):
    X, y = data_for(estimator, 30, 2)
    with pytest.raises(ValueError, match="masked"):
        clone(estimator).fit(np.ma.masked_greater(X, X.mean()), y)
    with pytest.raises(ValueError, match="non-negative"):
        clone(estimator).fit(X, y, sample_weight=np.arange(30) - 1)


@each_estimator
@pytest.mark.parametrize("nearly_collinear", [False, True])
def test_any_thread_count_gives_the_same_bits(variant, use_threads, estimator, nearly_collinear):
    X, y = data_for(estimator, 30_000, 9)
    X[:, 0] = X[:, 1] + X[:, 0] * (1e-4 if nearly_collinear else 1)
    fits = []
    for count in (1, 2, 3):
        with use_threads(count), threadpool_limits(count, "blas"):
            fits.append(clone(estimator).fit(X, y).coef_)
    assert_array_equal(fits[1:], fits[:1] * 2)


def test_fits_in_several_python_threads_leave_blas_as_it_was():
    def fit(estimator):
        return clone(estimator).fit(*data_for(estimator, 3000, 5)).coef_

    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(fit, ESTIMATORS * 4))
    assert threadpool_info() == before
    np.testing.assert_equal(fits, [fit(estimator) for estimator in ESTIMATORS] * 4)


@each_estimator
@pytest.mark.parametrize("order", "CF")
def test_x_is_not_copied(use_threads, estimator, order):
    X, y = data_for(estimator, 40_000, 30)
    X = X.astype(np.float32, order=order)
    with use_threads(2):
        tracemalloc.start()
        clone(estimator).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 3
