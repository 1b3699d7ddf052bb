"""SciPy's distributions of one variable inside a density, against SciPy itself."""

import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from bootmix._graph.nodes import in_order
from bootmix._graph.rules.scipy.distributions.formulas import has_formula
from bootmix._graph.rules.scipy.distributions.methods import FAMILIES
from density_harness import around, assert_density_compiles, assert_gradient, density_refusal

inf, nan = np.inf, np.nan
# Shapes to try, if they are not any positive numbers. Some are at the edge, and some are invalid.
SHAPES = {
    "skewnorm": [[0.4], [-0.3], [0], [inf]],
    "pearson3": [[0.4], [-0.3]],
    "genextreme": [[0.2], [-0.5], [0], [1], [2], [inf]],
    "genpareto": [[0.2], [-0.5], [0], [-1], [-2], [inf]],
    "loguniform": [[0.5, 3], [1e-3, 1e3], [2, 1], [0, 1]],
    "reciprocal": [[0.5, 3]],
    "truncnorm": [[-1, 2], [0, inf], [-inf, 0.5], [30, 45], [-45, -30], [-inf, inf], [1, 1]],
    "truncexpon": [[2], [inf], [0]],
    "triang": [[0.3], [0], [1], [1.1]],
    "bernoulli": [[0.3], [0], [1], [1.1], [-0.1]],
    "binom": [[7, 0.3], [7, 0], [7, 1], [0, 0.5], [900, 0.01], [7.5, 0.3], [7, 1.1], [-1, 0.5]],
    "nbinom": [[2.5, 0.3], [1e-3, 0.9], [3, 1], [3, 0], [0, 0.5], [3, 1.1]],
    "geom": [[0.3], [1], [0], [1.1]],
    "logser": [[0.3], [1], [0]],
    "betabinom": [[7, 0.5, 2], [0, 1, 1], [7.5, 1, 1], [7, 0, 1]],
    "randint": [[-2, 7], [1, 2], [2, 2], [0.5, 3]],
    "hypergeom": [[20, 7, 12], [20, 15, 12], [7, 7, 7], [9, 3, 0], [5, 7, 2], [9.5, 3, 2]],
}
POINTS = np.array([-inf, -800, -40, -3, -1, -0.3, 0, 1e-9, 0.3, 0.5, 1, 1.5, 2, 3, 7, 12, 40, 800])
POINTS = np.append(POINTS, [inf, nan])
MILD = np.array([-3, -1, -0.3, 0, *np.linspace(0.05, 0.95, 8), 1, 1.5, 2, 3, 7, nan])
LEVELS = np.array([-0.1, 0, 1e-4, *np.linspace(0.05, 0.95, 13), 1 - 1e-4, 1, 1.1, nan])
rng = np.random.default_rng(0)
X, Y, COUNTS = rng.normal(size=40), rng.gamma(2, size=40), rng.poisson(2, 40)


def is_discrete(name):
    return isinstance(getattr(stats, name), stats.rv_discrete)


def cases(name):
    """Rows of the shapes, the location and the scale."""
    n = getattr(stats, name).numargs
    usual = [[2.5, 4], [1, 1], [0.5, 2], [2, 0.7], [0, 1], [-1, 2], [nan, 1]]
    shapes = SHAPES.get(name, [row[:n] for row in usual] if n else [[]])
    places = [[0], [1], [0.5], [nan]]
    if not is_discrete(name):
        places = [[0, 1], [0.5, 2], [0, 0.5], [0, -1], [0.1, 0], [nan, 1], [0, nan]]
    return np.array([[*row, *places[0]] for row in shapes] + [[*shapes[0], *x] for x in places[1:]])


def methods(name, *wanted):
    found = [one for one in wanted if has_formula(FAMILIES[name], one)]
    return [one.replace("pdf", "pmf") if is_discrete(name) else one for one in found]


def points_for(name, method):
    if (name, method) == ("truncnorm", "logcdf"):
        # At 1e-9 from an end, the last bit of `ndtr` moves it by 1e-7. The cdf is tested there.
        return np.where(POINTS == 1e-9, 1e-6, POINTS)
    # These leave their far tails to SciPy.
    is_checked = name in ("cauchy", "laplace", "pareto") and method == "logpdf"
    is_checked |= name == "skellam" or (name == "skewnorm" and "pdf" not in method)
    return MILD if is_checked else POINTS


@pytest.mark.parametrize("name", FAMILIES)
def test_values_match_everywhere(name):
    for method in methods(name, "logpdf", "pdf", "cdf", "sf", "logcdf", "logsf"):
        function, x = getattr(getattr(stats, name), method), points_for(name, method)
        if is_discrete(name) and "pmf" in method:
            x = x[x != inf]  # at which SciPy gives 0 or NaN, by accident
        share = 1 if len(x) > len(MILD) else 0.2
        atol = 2e-14 if "log" in method or method == "sf" or name == "truncnorm" else 1e-300
        assert_density_compiles(
            lambda t, f, x: f(x, *t), cases(name), (function, x), {}, 1e-9, atol, share
        )


@pytest.mark.parametrize("name", FAMILIES)
def test_any_argument_may_be_known_or_a_column(name):
    dist, first = getattr(stats, name), cases(name)[0]
    n, data = dist.numargs, COUNTS if is_discrete(name) else Y / 8
    ones = np.ones(len(data))

    def density(t, f):
        found = [f(data, *t[:n]), f(data, *(one * ones for one in t)), f(t[n] + data, *first)]
        if len(t) > n + 1:
            found += [f(x, *t[:n], scale=t[-1]) for x in (data, np.append(data[2:], [0, -1]))]
        return np.array(found)

    points = [row for row in cases(name) if name != "laplace" or row[-1]]
    for method in methods(name, "logpdf", "logsf"):
        assert_density_compiles(density, points, (getattr(dist, method),), least_share=0.7)


@pytest.mark.parametrize("name", [one for one in FAMILIES if FAMILIES[one].ppf])
def test_quantiles_match(name):
    dist = getattr(stats, name)
    assert_density_compiles(
        lambda t: np.array([dist.ppf(LEVELS, *t), dist.isf(LEVELS, *t)]), cases(name), rtol=1e-9
    )
    first = cases(name)[0]
    assert_density_compiles(lambda t: dist.ppf(t[0], *first), LEVELS[:, None], rtol=1e-9)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(FAMILIES)), st.lists(st.floats(-2, 20), min_size=5, max_size=5))
def test_log_densities_match_at_any_parameters(name, values):
    dist = getattr(stats, name)
    point = np.round(values[: dist.numargs + 3 - is_discrete(name)], 1)
    for method in methods(name, "logpdf"):
        f = getattr(dist, method)
        assert_density_compiles(lambda t, f: f(*t), [point], (f,), least_share=0)


@pytest.mark.parametrize("n", [1e3, 1e6, 5e7])
def test_masses_keep_their_digits_at_large_counts(n):
    k = np.round(0.3 * n + np.linspace(-8, 8, 20) * (0.21 * n) ** 0.5)

    def masses(t):
        return np.array(
            [
                stats.binom.pmf(k, t[0], t[1]),
                stats.binom.cdf(k, t[0], t[1]),
                stats.binom.sf(k, t[0], t[1]),
                stats.nbinom.pmf(k, 0.7 * t[0], 1 - t[1]),
                stats.nbinom.cdf(k, 0.7 * t[0], 1 - t[1]),
                stats.beta.pdf(k / n, t[0] * t[1], t[0] * (1 - t[1])),
            ]
        )

    rtol = 1e-13 * n**0.5
    if np.lib.NumpyVersion(scipy.__version__) < "1.17.0":  # 1.15 is itself off by 2e-9 at 5e7
        rtol = max(rtol, 1e-16 * n)
    assert_density_compiles(masses, [[n, 0.3]], rtol=rtol, atol=0)


def test_log_tails_keep_their_digits_near_zero():
    def tails(t):
        return np.array([stats.gamma.logcdf(60, t[0]), stats.gamma.logsf(1e-9, t[0])])

    is_exact = stats.gamma.logcdf(60, 2.5) < 0  # as it is not in older versions of SciPy
    assert_density_compiles(tails, [[2.5]], atol=0 if is_exact else 1e-15)
    assert_density_compiles(lambda t: stats.norm.logsf([-30, 300], t[0]), [[0.5]], atol=0)


FRAME = pd.DataFrame({"x": X, "y": Y, "k": COUNTS})
PRIORS = [stats.norm(0, 3), stats.uniform(loc=0, scale=5), stats.gamma(a=2, scale=2)]
SINGLES = Y.astype(np.float32)
SPELLINGS = {
    "frozen outside": lambda t: sum(prior.logpdf(x) for prior, x in zip(PRIORS, t, strict=True)),
    "frozen, by keyword": lambda t: PRIORS[0].logpdf(x=t) + stats.poisson(2).logpmf(k=t // 1),
    "frozen inside": lambda t: stats.t(df=t[2], loc=t[0] * X, scale=t[1]).logpdf(Y),
    "frozen counts": lambda t: stats.nbinom(t[2], t[0]).logpmf(COUNTS),
    "keywords": lambda t: stats.poisson.cdf(k=COUNTS, mu=t[1], loc=1) + stats.norm.sf(x=t[0]),
    "lists": lambda t: stats.norm.logpdf([1, 2, 3], [t[0], 0, t[1]], [1, 2, t[2]]),
    "integers": lambda t: stats.binom.logpmf(COUNTS.astype(np.uint8), 9, t[0]),
    "truth values": lambda t: stats.bernoulli.logpmf(X > 0, special.expit(t[0] * Y)),
    "single precision": lambda t: stats.norm.logpdf(SINGLES, t[0], SINGLES),
    "pandas": lambda t: stats.norm.logpdf(FRAME["y"], t[0] * FRAME.x, t[1] + FRAME.y),
    "pandas, frozen": lambda t: stats.poisson(t[0] * Y).logpmf(FRAME.k),
    "pandas, known": lambda t: stats.gamma.logpdf(FRAME.y, t[0]) + PRIORS[0].pdf(t[1] * FRAME.x),
    "rows by components": lambda t: stats.norm.pdf(X[:, None], t, t[::-1]),
    "components by rows": lambda t: stats.gamma.logpdf(Y, t[:, None], scale=t[0]),
    "three axes": lambda t: stats.t.logpdf(X[:, None, None], t[:, None], t),
    "a grid": lambda t: stats.poisson.pmf(COUNTS[:, None], t[1] * np.linspace(1, 2, 25)).sum(1),
    "summaries": lambda t: np.array([*stats.norm(*t[:2]).interval(0.9), stats.gamma(*t).mean()]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    assert_density_compiles(SPELLINGS[name], around([0.5, 1.5, 2.5], count=2))


@pytest.mark.parametrize(
    ("function", "most", "costly"),
    [
        (lambda t: stats.norm.logpdf(Y, t[0], t[1]), 5, []),
        (lambda t: stats.norm.logpdf(X, t[0], Y), 5, []),
        (lambda t: stats.gamma.logpdf(Y, t[0], scale=t[1]), 6, []),
        (lambda t: stats.lognorm.logpdf(Y, t[0], scale=t[1]), 5, []),
        (lambda t: stats.weibull_min.logpdf(Y, t[0], scale=t[1]), 7, ["exp"]),
        (lambda t: stats.beta.logpdf(Y / 20, t[0], t[1]), 4, []),
        (lambda t: stats.binom.logpmf(COUNTS, 20, t[0]), 6, []),
        (lambda t: stats.poisson.logpmf(COUNTS, t[0] * Y), 8, ["log"]),
    ],
)
def test_little_is_left_for_each_row(function, most, costly):
    path = assert_density_compiles(function, [[0.5, 1.5]])
    roots = [*path.outputs, *(one.node for one in path.conditions)]
    columns = [x.op for x in in_order(roots) if x.length and not x.constant]
    assert len(columns) <= most, columns
    assert [op.name for op in columns if op.opcode == "CALL" and "_equal" not in op.name] == costly


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda t: stats.levy_stable.logpdf(1, t[0], 0), "levy_stable.logpdf` does not compile"),
        (lambda t: stats.poisson.logpmf(1, t[0], scale=2), "parameters are not valid"),
        (lambda t: stats.norm(t[0]).logpdf(1, 2), "parameters to a frozen"),
        (lambda t: stats.poisson(t[0]).logpdf(1), "`.logpdf`"),
    ],
)
def test_refusals(function, reason):
    assert reason in density_refusal(function, [1.5])


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients(name):
    """In every parameter that need not be whole."""
    dist, first = getattr(stats, name), cases(name)[0]
    x = dist.ppf(np.linspace(0.04, 0.93, 20), *first)
    is_whole = is_discrete(name) & (first % 1 == 0)
    for method in methods(name, "logpdf", "logcdf", "sf"):

        def density(t, f=getattr(dist, method)):  # noqa: B008
            return f(x, *(a if fixed else b for a, b, fixed in zip(first, t, is_whole))).sum()  # noqa: B905

        assert_gradient(density, first)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [(name, [0]) for name in ("genpareto", "genextreme", "skewnorm")]
    + [(name, [1]) for name in ("gamma", "weibull_min", "powerlaw", "chi", "fisk")]
    + [("beta", [1, 1]), ("chi2", [2]), ("f", [2, 5]), ("betaprime", [1, 2])],
)
def test_gradients_at_shapes_for_which_a_term_vanishes(name, shapes):
    x, dist = np.linspace(0.1, 0.9, 20), getattr(stats, name)
    assert_gradient(lambda t: dist.logpdf(x, *t).sum(), [*shapes, 0, 1.1])


@pytest.mark.parametrize("high", [inf, 9])
def test_the_gradient_of_a_normal_that_is_cut_at_known_values(high):
    def density(t):
        limits = (0 - t[0]) / t[1], (high - t[0]) / t[1]
        return stats.truncnorm.logpdf(Y, *limits, *t).sum() + stats.truncnorm.logcdf(2, *limits, *t)

    for mean in (-30, -1, 1, 30):
        assert_gradient(density, [mean, 2])


@pytest.mark.parametrize("method", ["logpdf", "pdf", "cdf", "sf"])
def test_an_exponnorm_that_is_nearly_normal(method):
    function, x = getattr(stats.exponnorm, method), np.linspace(-3, 3, 13)
    keeps_digits = abs(stats.exponnorm.logpdf(1, 1e-9) - stats.norm.logpdf(1)) < 1e-8  # SciPy 1.18
    shapes = [[0.5], [0.0101], [0.0099], *[[1e-4], [1e-9]] * int(keeps_digits)]
    assert_density_compiles(lambda t, f, x: f(x, t[0]), shapes, (function, x))
    if keeps_digits:  # or else SciPy's values are too rough for differences
        assert_gradient(lambda t: function(x, t[0] / 200, *t[1:]).sum(), [1, 0.2, 1.1])
