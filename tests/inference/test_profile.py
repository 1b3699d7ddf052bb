"""Profile intervals against brute force, and other intervals that reach a bound."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bootmix.inference import maximum_likelihood

CUT = stats.chi2.ppf(0.95, 1)
FREE, POSITIVE = (None, None), (0, None)
DOSE = np.linspace(0.2, 2, 8)


def pareto(t, x):
    return -np.log(t[1]) - (1 + 1 / t[0]) * np.log1p(t[0] * x / t[1])


def extreme_value(t, x):
    u = np.log1p(t[2] * (x - t[0]) / t[1])
    return -np.log(t[1]) - (1 + 1 / t[2]) * u - np.exp(-u / t[2])


def shifted_lognormal(t, x):
    return -np.log((x - t[0]) * t[2]) - 0.5 * ((np.log(x - t[0]) - t[1]) / t[2]) ** 2


def shifted_weibull(t, x):
    z = (x - t[0]) / t[1]
    return np.log(t[2] / t[1]) + (t[2] - 1) * np.log(z) - z ** t[2]


def saturating(t, y):
    return -0.5 * ((y - t[0] * DOSE / (t[1] + DOSE)) / 0.05) ** 2


FAMILIES = {
    pareto: (
        lambda rng: stats.genpareto.rvs(-0.2, size=30, random_state=rng),
        [0.1, 1],
        [(-1, None), POSITIVE],
    ),
    extreme_value: (
        lambda rng: stats.genextreme.rvs(0.2, size=30, random_state=rng),
        [0, 1, 0.05],
        [FREE, POSITIVE, (-1, None)],
    ),
    shifted_lognormal: (
        lambda rng: 5 + rng.lognormal(0, 0.5, 40),
        [4, 0, 1],
        [FREE, FREE, POSITIVE],
    ),
    shifted_weibull: (
        lambda rng: 5 + rng.weibull(2.2, 40),
        [4.5, 1, 2],
        [FREE, POSITIVE, (1, None)],
    ),
    saturating: (
        lambda rng: 2 * DOSE / (2 + DOSE) + rng.normal(0, 0.05, 8),
        [2, 2],
        [POSITIVE] * 2,
    ),
}


def deviance(fit, i, value):
    """By the simplex method, from the best of many scattered starts."""
    rest = np.delete(fit.estimate, i)
    spreads = np.geomspace(0.01, 10, 200)[:, None] * (abs(rest) + 0.3)
    starts = rest + spreads * np.random.default_rng(0).normal(size=spreads.shape)
    log_likelihood = fit._model.within(*fit._bounds)

    def depth(rest):
        return min(-log_likelihood(np.insert(rest, i, value)), 1e300)

    with np.errstate(all="ignore"):
        best = min(starts, key=depth)
        for _ in range(2):
            best = optimize.minimize(depth, best, method="Nelder-Mead", tol=1e-7).x
    return 2 * (fit.log_likelihood + depth(best))


@pytest.mark.filterwarnings("ignore:The function is far from quadratic")
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_deviance_at_each_end_is_the_cut(family, seed):
    draw, start, bounds = FAMILIES[family]
    fit = maximum_likelihood(family, start, draw(np.random.default_rng(seed)), bounds=bounds)
    for (row, i), end in np.ndenumerate(fit.confidence_interval(method="profile")):
        assert end == bounds[i][row] or deviance(fit, i, end) == pytest.approx(CUT, abs=1e-3)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0, 1e-100), (1e6, 1)])
def test_uniform_ends_are_the_edge_of_the_support_and_the_cut(shift, scale):
    x = np.random.default_rng(0).random(15)
    extra = np.ptp(x) * np.expm1(CUT / 30)
    with pytest.warns(RuntimeWarning):
        fit = maximum_likelihood(
            lambda t, x: np.where((t[0] <= x) & (x <= t[1]), -np.log(t[1] - t[0]), -np.inf),
            shift + scale * np.array([-1, 2]),
            shift + scale * x,
        )
    expected = [[x.min() - extra, x.max()], [x.min(), x.max() + extra]]
    found = np.array(fit.confidence_interval(method="profile"))
    assert_allclose((found - shift) / scale, expected, atol=1e-4)


def test_a_profile_follows_a_slanted_edge():
    x = np.random.default_rng(0).random(15)
    centre, extra = (x.min() + x.max()) / 2, np.ptp(x) / 2 * np.expm1(CUT / 30)
    with pytest.warns(RuntimeWarning):
        fit = maximum_likelihood(
            lambda t, x: np.where(abs(x - t[0]) <= t[1], -np.log(t[1]), -np.inf), [0.3, 2], x
        )
    low, high = fit.confidence_interval(method="profile")
    assert_allclose([low[0], high[0]], [centre - extra, centre + extra], atol=1e-4)


def test_an_open_profile_is_infinite_and_its_noise_is_not_climbed():
    def student(t, x):
        constant = special.gammaln((t[2] + 1) / 2) - special.gammaln(t[2] / 2) - np.log(t[2]) / 2
        return constant - np.log(t[1]) - (t[2] + 1) / 2 * np.log1p(((x - t[0]) / t[1]) ** 2 / t[2])

    x = np.random.default_rng(3).standard_t(4, 30)
    fit = maximum_likelihood(student, [0, 1, 4], x, bounds=[FREE, POSITIVE, POSITIVE])
    high = fit.confidence_interval(method="profile").high
    assert high[2] == np.inf
    normal = stats.norm.logpdf(x, x.mean(), high[1]).sum()  # the limit that fits best there
    normal += 15 * np.log(np.pi)  # which `student` leaves out
    assert 2 * (fit.log_likelihood - normal) == pytest.approx(CUT, abs=0.01)


@pytest.mark.filterwarnings("ignore:The function is far from quadratic")
def test_a_threshold_that_can_run_away_along_a_curved_ridge():
    x = 5 + np.random.default_rng(6).lognormal(0, 0.5, 40)
    fit = maximum_likelihood(shifted_lognormal, [4, 0, 1], x, bounds=[FREE, FREE, POSITIVE])
    # The normal law, which is the limit, passes the test.
    assert 2 * (fit.log_likelihood + 40 * np.log(x.std()) + 20) < CUT
    low, high = fit.confidence_interval(method="profile")
    assert [low[0], high[1], low[2]] == [-np.inf, np.inf, 0]


def test_a_slow_profile_is_followed_over_many_powers_of_ten():
    with pytest.warns(RuntimeWarning, match="far from quadratic"):
        fit = maximum_likelihood(lambda t, x: -x * np.log1p(t**2), 1, [0.02, 0.02])
    end = np.sqrt(np.expm1(CUT / 0.08))
    assert_allclose(fit.confidence_interval(method="profile"), [[-end], [end]], rtol=1e-4)


def test_a_function_may_raise_where_the_profile_strays():
    fit = maximum_likelihood(lambda t, k: k * math.log(t[0]) - t[0], 1, [1, 1])
    low = fit.confidence_interval(method="profile").low[0]
    assert 4 * (low - 1 - np.log(low)) == pytest.approx(CUT)


def test_a_higher_point_than_the_fit_is_reported():
    def two_hills(t, x):
        return x * np.logaddexp(-(t**2) / 2, 1 - (t - 3.5) ** 2 / 2)

    fit = maximum_likelihood(two_hills, 0, [0.5, 0.5])
    with pytest.warns(RuntimeWarning, match="above the fit's") as caught:
        assert fit.confidence_interval(method="profile").high > 3.5
    assert caught[0].filename == __file__


def test_a_jump_across_the_cut_is_reported():
    fit = maximum_likelihood(lambda t, x: -x * (t @ t / 2 + 9 * (t[0] > 1.5)), [0, 1], [0.5, 0.5])
    with pytest.warns(RuntimeWarning, match=r"parameters \[0\] could not be followed"):
        assert_allclose(fit.confidence_interval(method="profile").high, [1.5, CUT**0.5], rtol=1e-6)


@pytest.mark.parametrize("method", ["wald", "sandwich"])
def test_a_symmetric_interval_stops_at_a_bound_and_warns_if_skewed(method):
    rare = maximum_likelihood(
        lambda p, k: stats.bernoulli.logpmf(k, p), 0.5, [1] + [0] * 19, bounds=[(0, 1)]
    )
    with pytest.warns(RuntimeWarning, match="method='profile'"):
        assert rare.confidence_interval(method=method).low == 0
    assert "-0.0" not in str(rare)
    mean = maximum_likelihood(lambda m, x: -((x - m) ** 2) / 2, 1, [-0.5, 1.5], bounds=[POSITIVE])
    assert_allclose(mean.confidence_interval(method=method), [[0], [0.5 + (CUT / 2) ** 0.5]], 1e-6)
