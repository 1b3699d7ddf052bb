"""`bootstrap_regression` warns of intervals that cannot cover, and only of those."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bootmix.linear_model import bootstrap_regression
from bootmix.linear_model._fitting.refits import WhitenedDesign
from reference.linear.refit import effective_clusters
from regression_cases import clustered_data, linear_data

each_method = pytest.mark.parametrize("method", ["pairs", "bayesian", "wild"])
QUICK = {"n_resamples": 50, "rng": 0}


def warning_of(x, y, **options):
    with pytest.warns(RuntimeWarning) as caught:
        result = bootstrap_regression(x, y, **QUICK, **options)
    assert [warning.filename for warning in caught] == [__file__]
    return str(caught[0].message), result


@pytest.mark.parametrize(("method", "alpha"), [("pairs", 0), ("bayesian", 0), ("wild", 1)])
@pytest.mark.parametrize("count", [4, 12, 29])
def test_few_clusters(method, alpha, count):
    x, y, groups = clustered_data(np.random.default_rng(0), [10] * count)
    message, _ = warning_of(x, y, method=method, alpha=alpha, groups=groups)
    assert f"only {count} clusters" in message
    assert "method='wild' gives" in message


@pytest.mark.parametrize("count", [6, 12, 29])
def test_the_restricted_test_of_few_clusters_warns_only_of_its_band(count):
    x, y, groups = clustered_data(np.random.default_rng(0), [10] * count)
    result = bootstrap_regression(x, y, method="wild", groups=groups, **QUICK)
    assert "standard errors are too small" in str(result)
    with pytest.warns(RuntimeWarning, match=f"only {count} clusters. The band") as caught:
        result.band(x)
    assert caught[0].filename == __file__


def test_the_restricted_test_warns_of_five_clusters():
    x, y, groups = clustered_data(np.random.default_rng(0), [10] * 5)
    assert "only 5 clusters" in warning_of(x, y, method="wild", groups=groups)[0]


@each_method
def test_fifty_ordinary_clusters_raise_no_alarm(method):
    for rng in np.random.default_rng(0).spawn(20):
        x, y, groups = clustered_data(rng, rng.integers(2, 30, 50))
        low, high = bootstrap_regression(x, y, method=method, groups=groups, **QUICK).band(x)
        assert (low < high).all()


@each_method
@pytest.mark.parametrize("treated", [1, 2])
@pytest.mark.parametrize("clustered", [True, False])
def test_a_rare_treatment_is_named(method, treated, clustered):
    x, y, groups = clustered_data(np.random.default_rng(0), [5 if clustered else 1] * 100)
    frame = pd.DataFrame({"size": x[:, 0], "age": x[:, 1], "treated": 1.0 * (groups < treated)})
    message, _ = warning_of(frame, y, method=method, groups=groups if clustered else None)
    if (method, treated, clustered) == ("wild", 1, True):
        assert "No test is possible for treated:" in message
    else:
        assert f"{'clusters' if clustered else 'rows'} in effect decide treated, so" in message


def test_fixed_effects_are_named_but_not_the_slope_beside_them():
    x, y, groups = clustered_data(np.random.default_rng(0), [6] * 50)
    x = np.c_[x[:, 1] + x[:, 0], np.eye(50)[groups, 1:]]
    message, result = warning_of(x, y, method="wild", groups=groups)
    assert "possible for coef[1], coef[2]" in message
    assert "coef[12] and 37 more" in message
    with pytest.warns(RuntimeWarning, match="At 7 of the 7 rows of `X_new`"):
        result.band(x[:7])


@each_method
def test_a_dominant_cluster(method):
    x, y, groups = clustered_data(np.random.default_rng(0), [600] + [5] * 59)
    assert "decide coef[0]" in warning_of(x[:, 1:], y, method=method, groups=groups)[0]


def test_a_band_warns_only_where_few_rows_decide_it():
    x, y = linear_data(200, 1)
    _, result = warning_of(np.c_[x, np.arange(200) < 2], y, method="wild")
    result.band([[0, 0], [1, 0]])
    with pytest.warns(RuntimeWarning, match=r"At 1 of the 2 rows of `X_new` \(1\)") as caught:
        result.band([[0, 0], [0, 1]])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("method", "n", "d", "cause"),
    [
        ("wild", 200, 60, "61 coefficients for 200 rows"),
        ("bayesian", 25, 1, "for 25 rows"),
        ("parametric", 6, 2, "Only 3 degrees"),
    ],
)
def test_too_few_rows(method, n, d, cause):
    assert cause in warning_of(*linear_data(n, d), method=method)[0]


@pytest.mark.parametrize("alpha", [0, 20])
def test_the_effective_number_against_its_definition(alpha):
    x, y, groups = clustered_data(np.random.default_rng(0), np.arange(8, 20))
    influence = WhitenedDesign(x, y, True, alpha, "wild", groups).influence
    counts = effective_clusters(x, groups, alpha)
    for j, count in enumerate(counts):
        direction = influence.unwhiten[[j]]
        found = [influence.decided_by_few(direction, count * f)[0] for f in (0.99, 1.01)]
        assert_array_equal(found, [False, True])


def test_the_table_notes_a_penalty_and_coefficients_that_are_not_identified():
    x, y = linear_data(100, 2)
    assert "penalty" in str(bootstrap_regression(x, y, alpha=5, **QUICK))
    assert "norm: coef[0], coef[2]" in str(bootstrap_regression(np.c_[x, x[:, 0]], y, **QUICK))


def test_pairs_need_fewer_deciding_clusters_than_bayesian():
    rng, groups = np.random.default_rng(0), np.arange(150) // 5
    levels = np.r_[[3, -3] * 3, np.linspace(-0.5, 0.5, 24)]  # about 6.5 clusters decide the slope
    x, y = levels[groups, None], rng.normal(size=150)
    assert "Fewer than 8 clusters" in warning_of(x, y, method="bayesian", groups=groups)[0]
    assert bootstrap_regression(x, y, groups=groups, **QUICK).standard_error > 0
