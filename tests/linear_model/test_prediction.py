"""The fused prediction, and the quick checks of clean arrays."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as theirs
from sklearn.utils.validation import validate_data

from bootmix import linear_model as ours
from bootmix._core import kernels
from bootmix._execution import products
from bootmix._execution.rows import Rows
from bootmix._validation.estimators import validated
from bootmix.linear_model._output import prediction
from reference.linear import predict
from regression_cases import linear_data

X, Y = linear_data(40, 3)
TYPES = [(np.float32, np.float32), (np.float32, np.float64), (np.float64, np.float64)]


@given(
    n=st.sampled_from([1, 7, 300, 2500]),
    d=st.sampled_from([1, 2, 5, 8, 9, 16, 31, 270]),
    k=st.sampled_from([1, 2, 4, 5, 50]),
    types=st.sampled_from(TYPES),
    layout=st.sampled_from("CFS"),
    bad=st.sampled_from([0, 0, np.nan, np.inf]),
)
def test_the_kernel_agrees_with_its_twin(variant, n, d, k, types, layout, bad):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 10, (n, 2 * d)).astype(types[0])
    x = x[::-1, ::2] if layout == "S" else np.array(x[:, :d], order=layout)
    coef, levels = (rng.integers(-9, 10, shape).astype(types[1]) for shape in [(k, d), k])
    x[-1, -1], coef[:, -1] = bad, coef[:, -1] * (not bad)  # a coefficient of 0 must not hide it
    out = np.empty((n, k), types[1])
    inside = kernels.predict.linear_predictor(Rows(x), coef, levels, out, 1e30, 3)
    expected, expected_inside = predict.linear_predictor(x, coef, levels, 1e30)
    assert inside == expected_inside == (not bad)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("k", [1, 9])
def test_threads_and_batches_keep_the_bits(use_threads, monkeypatch, order, k):
    x = np.array(linear_data(20_001, 21)[0], np.float32, order=order)
    with use_threads(1):
        expected = prediction.fused_predictor(x, x[:k], 1.0)
    monkeypatch.setattr(products, "BATCH_TERMS", 2**22)
    with use_threads(3):
        assert_array_equal(prediction.fused_predictor(x, x[:k], 1.0), expected)


def outcome(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(*arguments, **options)
        except (ValueError, TypeError) as error:
            result = repr(error)
    return result, {str(warning.message) for warning in caught}


INPUTS = {
    "clean": X,
    "float32": X.astype(np.float32),
    "bytes": X.astype(np.int8),
    "integers": X.astype(int),
    "swapped": X.astype(">f8"),
    "list": X.tolist(),
    "frame": pd.DataFrame(X, columns=list("abc")),
    "narrow": X[:, :2],
    "vector": X[0],
    "empty": X[:0],
    "NaN": np.where(X > 1, np.nan, X),
    "infinite": np.where(X > 1, np.inf, X),
    "complex": X + 0j,
}


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("trained_on", ["float32", "clean", "frame"])
@pytest.mark.parametrize("y", [Y, Y[:, None], np.c_[Y, -Y]], ids=["vector", "column", "matrix"])
def test_predictions_errors_and_warnings_are_scikit_learns(name, trained_on, y):
    models = (side.LinearRegression().fit(INPUTS[trained_on], y) for side in (ours, theirs))
    (found, warned), (expected, they_warned) = (outcome(m.predict, INPUTS[name]) for m in models)
    assert warned == they_warned
    if isinstance(expected, str):
        assert found == expected
    else:
        assert_allclose(found, expected, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("options", [{}, {"dtype": np.float32, "ensure_min_samples": 2}])
def test_the_quick_checks_are_scikit_learns(name, options):
    for y in Y, Y > 0, Y[:, None], Y[1:], Y * np.nan, None:
        models = [theirs.Ridge(), theirs.Ridge()]
        found = outcome(validated, models[0], INPUTS[name], y, **options)
        assert repr(found) == repr(outcome(validate_data, models[1], INPUTS[name], y, **options))
        assert repr(vars(models[0])) == repr(vars(models[1]))
