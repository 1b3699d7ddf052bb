"""The p-values, tables and weights of `bootstrap_regression`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix.linear_model import LinearRegression, Ridge, bootstrap_regression
from reference.linear import with_ones
from regression_cases import linear_data

X, Y = linear_data(400, 3)
COUNTS = np.random.default_rng(0).integers(0, 4, 400)
FRACTIONS = np.random.default_rng(0).uniform(0.5, 7, 400)
QUICK = {"n_resamples": 499, "rng": 0}
each_method = pytest.mark.parametrize(
    "method", ["pairs", "bayesian", "residual", "wild", "parametric"]
)


@each_method
@pytest.mark.parametrize("level", [0.5, 0.95])
def test_the_p_value_at_an_end_of_the_interval_is_its_level(method, level):
    result = bootstrap_regression(X, Y, method=method, **QUICK)
    low, high = result.confidence_interval(level)
    assert_allclose([result.pvalue(low), result.pvalue(high)], 1 - level)
    assert_allclose([result.pvalue(low, "greater"), result.pvalue(high, "less")], (1 - level) / 2)
    assert_array_equal(result.pvalue(100, "less"), 1 / 500)
    assert_array_equal(result.pvalue(100, "greater"), 1)


@pytest.mark.parametrize(
    "options", [{"null": [0, 0]}, {"null": np.nan}, {"null": "zero"}, {"alternative": "both"}]
)
def test_bad_tests(options):
    with pytest.raises((ValueError, TypeError), match=f"`{next(iter(options))}`"):
        bootstrap_regression(X, Y, **QUICK).pvalue(**options)


@pytest.mark.parametrize("options", [{}, {"method": "wild", "groups": np.arange(400) % 10}])
def test_tables(options):
    result = bootstrap_regression(pd.DataFrame(X, columns=list("abc")), Y, **options, **QUICK)
    low, high = result.confidence_interval(0.9)
    frame, table = result.to_frame(0.9), result.summary(0.9).to_frame()
    assert list(frame.index) == list(table.index) == list("abc")
    assert list(frame) == ["estimate", "standard_error", "low", "high"]
    assert list(table) == ["estimate", "std. error", "p", "90% low", "90% high"]
    assert_array_equal(frame.T, [result.coef, result.standard_error, low, high])
    assert_array_equal(table.T, [result.coef, result.standard_error, result.pvalue(), low, high])


@pytest.mark.parametrize("alpha", [0, 30])
@pytest.mark.parametrize(
    ("method", "clustered"),
    [("pairs", False), ("residual", False), ("pairs", True), ("bayesian", True), ("wild", True)],
)
def test_whole_weights_count_as_rows(method, clustered, alpha):
    labels = np.arange(400) // 2  # some clusters have no weight

    def run(rows, **options):
        options |= {"method": method, "alpha": alpha, "groups": labels[rows] if clustered else None}
        return bootstrap_regression(X[rows], Y[rows], **options, **QUICK)

    weighted, repeated = run(slice(None), sample_weight=COUNTS), run(np.arange(400).repeat(COUNTS))
    assert_allclose(weighted.coef, Ridge(alpha).fit(X, Y, COUNTS).coef_)
    assert_allclose(weighted.coef_distribution, repeated.coef_distribution)
    assert_allclose(weighted.confidence_interval(), repeated.confidence_interval())


@each_method
def test_fractional_weights_stay_with_their_rows(method):
    result = bootstrap_regression(X, Y, method=method, sample_weight=FRACTIONS, rng=0)
    model = LinearRegression().fit(X, Y, FRACTIONS / FRACTIONS.mean())
    assert_allclose(result.coef, model.coef_)
    root = np.sqrt(FRACTIONS)
    scores = np.linalg.pinv(with_ones(X) * root[:, None]) * root * (Y - model.predict(X))
    classical = method in ("residual", "parametric")
    expected = model.coef_stderr_ if classical else np.linalg.norm(scores[:3], axis=1)
    # Four Monte Carlo standard errors, and 2% since some match the sandwich only as n grows.
    assert_allclose(result.standard_error, expected, rtol=4 / np.sqrt(2 * 9999) + 0.02)
    assert "fractional" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": -COUNTS}, "non-negative"),
        ({"sample_weight": [1, 2]}, "sample_weight.shape"),
        ({"sample_weight": 0}, "non-zero"),
        ({"sample_weight": 1e12}, "`sample_weight`.*GiB"),
        ({"sample_weight": np.arange(400) < 200, "groups": np.arange(400) // 200}, "two or more"),
    ],
)
def test_bad_weights(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap_regression(X, Y, **options)
