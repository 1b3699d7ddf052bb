"""Compiled statistics against the same functions run in Python, and their accuracy."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bootmix._core.seeds import draw_seed
from bootmix.stats import bootstrap, correlation, jackknife
from reference.resample import gather as gather_twins
from reference.resample import summaries as summaries_twins

STATISTICS = {
    "mean": np.mean,
    "sum": np.sum,
    "var": np.var,
    "std": np.std,
    "var, ddof": partial(np.var, ddof=1),
    "std, correction": partial(np.std, correction=1),
    "median": np.median,
    "quantile": partial(np.quantile, q=0.3, method="linear"),
    "quantiles": partial(np.quantile, q=[0.9, 0, 0.5, 0.5, 1]),
    "percentiles": partial(np.percentile, q=[[5, 50], [75, 95]]),
    "correlation": correlation,
}
each_statistic = pytest.mark.parametrize("statistic", STATISTICS.values(), ids=STATISTICS)
quiet = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def data_for(statistic, shape, seed=0):
    return list(
        np.random.default_rng(seed).lognormal(size=(1 + (statistic is correlation), *shape))
    )


def both_engines(data, statistic, **options):
    options = {"paired": True, "n_resamples": 200, "rng": 1, **options}
    compiled, python = (bootstrap(data, statistic, engine=e, **options) for e in ("auto", "python"))
    assert (compiled.engine, python.engine) == ("compiled", "python")
    return compiled, python


@quiet
@each_statistic
@pytest.mark.parametrize(
    "shape", [(2,), (3,), (4,), (25,), (2048,), (30, 2, 3), (300, 40), (9, 5, 4)]
)
def test_a_seed_gives_both_engines_the_same_result(variant, statistic, shape):
    compiled, python = both_engines(data_for(statistic, shape), statistic)
    close = partial(assert_allclose, rtol=1e-9, atol=1e-12, strict=True)
    close(compiled.bootstrap_distribution, python.bootstrap_distribution)
    close(compiled.confidence_interval, python.confidence_interval)
    close(compiled.estimate, python.estimate)


@quiet
@given(
    statistic=st.sampled_from(list(STATISTICS.values())),
    values=st.lists(
        st.sampled_from([0, 1, 0.1, -0.3, 1e-9, 1e9, 1e9 + 1, np.nan, np.inf]),
        min_size=2,
        max_size=9,
    ),
)
def test_engines_agree_on_awkward_values(statistic, values):
    data = [values, np.arange(len(values)) % 3] if statistic is correlation else [values]
    compiled, python = both_engines(data, statistic, method="percentile")
    if np.isnan(compiled.estimate).any():
        assert np.isnan(
            compiled.bootstrap_distribution[np.isnan(python.bootstrap_distribution)]
        ).all()
        return
    # A sum of such values is only known to the precision of the largest.
    cancelling = 1e-6 if statistic in (np.mean, np.sum) and max(map(abs, values)) > 1 else 1e-14
    assert_allclose(
        compiled.bootstrap_distribution, python.bootstrap_distribution, rtol=1e-6, atol=cancelling
    )


@each_statistic
def test_many_rows_give_the_distribution_of_explicit_resamples(statistic):
    data = data_for(statistic, (2500,))
    compiled, python = both_engines(data, statistic, n_resamples=3000, method="percentile")
    test = stats.ks_2samp(
        compiled.bootstrap_distribution, python.bootstrap_distribution, axis=-1, method="asymp"
    )
    assert np.min(test.pvalue) > 1e-3


@pytest.mark.parametrize("statistic", [np.mean, np.median])
def test_slices_share_their_resamples_on_many_rows(statistic):
    x = np.random.default_rng(0).normal(size=5001)
    result = bootstrap((np.outer(x, [1] + [-1] * 20),), statistic, n_resamples=50, rng=0)
    assert_allclose(
        result.bootstrap_distribution[0], -result.bootstrap_distribution[-1], atol=1e-14
    )


@each_statistic
@pytest.mark.parametrize("shape", [(4,), (5,), (40,), (140, 300)])
def test_closed_form_jackknife(statistic, shape):
    data = [np.round(x, 2) for x in data_for(statistic, shape)]  # with ties
    expected = summaries_twins.jackknife_values(data, partial(statistic, axis=0))
    assert_allclose(jackknife(data, statistic, paired=True).values, expected, rtol=1e-9, atol=1e-13)


@each_statistic
def test_closed_form_jackknife_beside_an_outlier(statistic):
    data = data_for(statistic, (30,))
    data[0][7] = 1e17
    expected = summaries_twins.jackknife_values(data, partial(statistic, axis=0))
    assert_allclose(jackknife(data, statistic, paired=True).values, expected, rtol=1e-10)


@pytest.mark.parametrize("statistic", [np.var, np.std, correlation])
@pytest.mark.parametrize("n", [50, 20_000])
def test_accuracy_far_from_the_origin(statistic, n):
    far = [x + 1e9 for x in data_for(statistic, (n,))]
    near = [x - 1e9 for x in far]  # exact
    results = [bootstrap(x, statistic, paired=True, n_resamples=500, rng=0) for x in (far, near)]
    assert_allclose(*(result.bootstrap_distribution for result in results), rtol=1e-11)
    assert_allclose(*(result.confidence_interval for result in results), rtol=1e-9)


@pytest.mark.parametrize("period", [2**12, 2**13])
def test_periodic_outliers(period):
    x = 1e6 + np.random.default_rng(0).normal(size=2**20)
    x[::period] = 0
    result = bootstrap((x,), np.std, n_resamples=50, rng=0)
    assert result.confidence_interval.low < x.std() < result.confidence_interval.high
    assert_allclose(jackknife((x,), np.std).values[0], x[1:].std(), rtol=1e-12)


@pytest.mark.parametrize("values", [[0.7] * 3 + [0] * 3, [1e17] * 3 + [1, 2]])
def test_mean_of_the_small_values_alone(values):
    compiled, python = both_engines([values], np.mean, n_resamples=2000)
    assert_allclose(compiled.bootstrap_distribution, python.bootstrap_distribution, rtol=1e-14)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_correlation_at_any_scale(scale):
    x, y = data_for(correlation, (3000,))
    plain, scaled = (bootstrap((x * s, y), correlation, paired=True, rng=0) for s in (1, scale))
    assert_allclose(scaled.confidence_interval, plain.confidence_interval, rtol=1e-9)


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize("statistic", [np.mean, np.var])
@pytest.mark.parametrize(
    "tenths",
    [
        [0] * 13 + [10] * 7,
        [1] * 9 + [2] * 4 + [7] * 3,
        [-1, 1, -3, 3, 0, 2, -2],
        [10**7 + 1] * 9 + [10**7 + 4] * 5,
    ],
)
def test_rounding_breaks_no_tie(engine, statistic, tenths):
    exact = np.array([Fraction(value, 10) for value in tenths])
    ties = statistic(gather_twins.resamples(exact, draw_seed(0), range(400)), axis=-1) == statistic(
        exact
    )
    result = bootstrap((np.array(tenths) / 10,), statistic, engine=engine, n_resamples=400, rng=0)
    assert ties.sum() > 3
    assert_array_equal(result.bootstrap_distribution == result.estimate, ties)


def test_ties_survive_on_many_rows():
    x = np.where(np.arange(50_000) % 1000 == 0, 0.7, 0.1)
    result = bootstrap((x,), np.mean, n_resamples=2000, rng=0)
    same_count = np.abs(result.bootstrap_distribution - result.estimate) < 0.3 / len(x)
    assert same_count.sum() > 50
    assert_array_equal(result.bootstrap_distribution == result.estimate, same_count)


@pytest.mark.parametrize("values", [2.0**52 + np.arange(9), 10.0 ** np.arange(-200, 201, 50)])
def test_values_close_to_the_estimate_are_not_taken_for_ties(values):
    result = bootstrap((values,), np.median, n_resamples=300, method="percentile", rng=0)
    expected = np.median(gather_twins.resamples(values, draw_seed(0), range(300)), axis=-1)
    assert_array_equal(result.bootstrap_distribution, expected)


@each_statistic
@pytest.mark.parametrize("n", [20, 3000])
@pytest.mark.parametrize("method", ["BCa", "percentile", "basic", "normal"])
def test_nan_gives_no_plausible_number(statistic, n, method):
    data = data_for(statistic, (n,))
    data[0][3] = np.nan
    with pytest.warns(stats.DegenerateDataWarning, match="NaN on the data"):
        result = bootstrap(data, statistic, paired=True, method=method, n_resamples=600, rng=0)
    assert np.isnan([*result.confidence_interval, result.standard_error, result.bias]).all()
    holds_nan = np.isnan(result.bootstrap_distribution).mean()
    assert holds_nan == pytest.approx(1 - (1 - 1 / n) ** n, abs=4 * 0.5 / np.sqrt(600))


def test_nan_spoils_only_its_own_slice():
    (x,) = data_for(np.median, (40, 2))
    x[0, 1] = np.nan
    with pytest.warns(stats.DegenerateDataWarning):
        low, high = bootstrap((x,), np.median, rng=0).confidence_interval
    assert (low[0], high[0]) == bootstrap((x[:, 0],), np.median, rng=0).confidence_interval
    assert np.isnan(low[1])


@pytest.mark.parametrize(
    "statistic",
    [partial(np.quantile, q=0.3, method="lower"), partial(np.mean, dtype=np.float32), np.nanmean],
)
def test_other_options_are_recorded(statistic):
    (x,) = data_for(statistic, (30,))
    result = bootstrap((x,), statistic, rng=0)
    assert (result.engine, result.estimate) == ("compiled", statistic(x))
