"""The p-values, tables and weights of `bootstrap_regression`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix.linear_model import LinearRegression, PoissonRegressor, Ridge, bootstrap_regression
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


def test_labelled_nulls_are_matched_by_name():
    result = bootstrap_regression(pd.DataFrame(X, columns=list("abc")), Y, **QUICK)
    nulls = result.coef + [0, 1, 2] * result.standard_error
    backwards = pd.Series(nulls, list("abc"))[::-1]
    for null in (backwards, backwards.to_dict(), pd.Series(nulls)):
        assert_array_equal(result.pvalue(null), result.pvalue(nulls))
    with pytest.raises(ValueError, match="`null` has the labels"):
        result.pvalue(backwards.rename({"a": "z"}))


@pytest.mark.parametrize("options", [{}, {"method": "wild", "groups": np.arange(400) % 10}])
def test_collinear_and_constant_columns_have_no_p_value(options):
    wide = np.c_[X, X[:, 0], np.ones(400)]
    result = pickle.loads(pickle.dumps(bootstrap_regression(wide, Y, **options, **QUICK)))
    assert np.isnan(result.pvalue()).tolist() == [True, False, False, True, True]


def test_the_footer_names_the_class_that_is_modelled():
    y = np.where(COUNTS > 1, "high", "low")
    result = bootstrap_regression(X, y, family="logistic", **QUICK)
    assert "log-odds of y = low" in result.summary().footer


@pytest.mark.parametrize("weights", [None, COUNTS, FRACTIONS])
def test_a_poisson_offset_gives_the_fit_and_errors_of_the_estimator(weights):
    rng = np.random.default_rng(1)
    offset = np.log(rng.integers(1, 20, 400))
    y, data = rng.poisson(np.exp(offset)), {"sample_weight": weights, "offset": offset}
    result = bootstrap_regression(X, y, family="poisson", **data, **QUICK)
    model = PoissonRegressor(alpha=0, tol=1e-10).fit(X, y, **data)
    assert_allclose(result.coef, model.coef_, atol=1e-7)
    assert_allclose(result.intercept, model.intercept_, atol=1e-6)
    errors = model.robust_summary(X, y, **data).columns["std. error"][1:]
    assert_allclose(result.standard_error, errors, rtol=5 / np.sqrt(2 * 499))


def test_bad_offsets_are_refused():
    with pytest.raises(ValueError, match="`offset` is for family='poisson'"):
        bootstrap_regression(X, Y, offset=1)
    for offset in ([1, 2], np.nan, 1000):
        with pytest.raises(ValueError, match=r"`offset` (must|contains)"):
            bootstrap_regression(X, COUNTS, family="poisson", offset=offset)
