"""Sequential Monte Carlo: known evidences and posteriors, priors, warnings and bad input."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from bootmix.mcmc import nuts, sequential_monte_carlo
from bootmix.mcmc._smc import pooling
from evidence_cases import CASES, funnel, two_modes
from sampling_harness import assert_calibrated

NORMAL = {"x": stats.norm()}
small_run = pytest.mark.filterwarnings("ignore:The chains may not have converged")


def assert_evidence(trace, exact, most_error=0.1):
    assert abs(trace.log_evidence - exact) < 4.5 * trace.log_evidence_error < 4.5 * most_error


@pytest.mark.parametrize("name", CASES)
def test_known_evidences(name):
    log_likelihood, prior, exact = CASES[name]
    assert_evidence(sequential_monte_carlo(log_likelihood, prior, rng=0, engine="compiled"), exact)


def test_tempering_alone_gives_the_evidence(monkeypatch):
    monkeypatch.setattr(pooling, "LEAST_OVERLAP", np.inf)
    trace = sequential_monte_carlo(*CASES["regression 5"][:2], rng=0)
    assert trace.log_evidence_error > 0.02
    assert_evidence(trace, CASES["regression 5"][2])


def test_the_error_is_the_spread():
    log_likelihood, prior, exact = CASES["regression 5"]
    traces = [sequential_monte_carlo(log_likelihood, prior, 200, rng=k) for k in range(60)]
    scores = np.array([(one.log_evidence - exact) / one.log_evidence_error for one in traces])
    assert abs(scores.mean()) < 4 / np.sqrt(60)
    assert abs(scores.std() - 1) < 4 / np.sqrt(120)


@pytest.mark.parametrize(("d", "narrow", "wide"), [(1, 0.02, 1), (2, 0.2, 1), (6, 0.4, 0.6)])
def test_modes_get_their_weights_in_every_chain(d, narrow, wide):
    log_likelihood, prior, exact = two_modes(d, narrow, wide)
    trace = sequential_monte_carlo(log_likelihood, prior, rng=0)
    assert_evidence(trace, exact, 0.2)
    is_left = trace["x"][..., 0] < 0
    assert_allclose(is_left.mean(axis=1), 0.3, atol=5 * np.sqrt(0.21 / 1500))
    assert trace["x"][is_left].std() == pytest.approx(narrow, 5 / np.sqrt(2 * is_left.sum()))
    assert trace.summary().columns["bulk ess"].min() > 3000


@small_run
@pytest.mark.parametrize("power", [1, 4], ids=["right", "negative control"])
def test_calibration(power):
    rng, ranks = np.random.default_rng(0), []
    prior = {"mean": stats.t(4), "sd": stats.lognorm(0.5)}

    def log_likelihood(y, mean, sd):
        return power * stats.norm.logpdf(y, mean, sd).sum()

    for _ in range(150):
        truth = [law.rvs(random_state=rng) for law in prior.values()]
        data = rng.normal(*truth, 5)
        trace = sequential_monte_carlo(log_likelihood, prior, 100, n_runs=2, args=(data,), rng=rng)
        ranks.append((trace.draws.reshape(-1, 2)[:190:10] < truth).sum(axis=0))
    if power == 1:
        assert_calibrated(ranks, 19)
    else:
        with pytest.raises(AssertionError, match="the ranks fall"):
            assert_calibrated(ranks, 19)


@pytest.mark.parametrize(
    ("law", "ends"),
    [
        (stats.halfcauchy(scale=5), (0, np.inf)),
        (stats.beta(0.5, 2, -1, scale=3), (-1, 2)),
        (stats.weibull_max(2), (-np.inf, 0)),
        (stats.johnsonsb(1, 2), (0, 1)),
        (stats.vonmises(0.5, loc=3), (3 - np.pi, 3 + np.pi)),
        (stats.rv_histogram(([1, 0, 2], [0, 1, 2, 3]))(), (0, 3)),
        (stats.Normal(mu=1, sigma=2), (-np.inf, np.inf)),
        (stats.norm(np.float32(1), np.int32(2)), (-np.inf, np.inf)),
    ],
)
def test_families_with_and_without_a_compiled_rule(law, ends):
    exact = integrate.quad(lambda x: law.pdf(x) / (1 + x * x), *ends, limit=200)[0]
    trace = sequential_monte_carlo(lambda x: -np.log1p(x * x), {"x": law}, rng=0, engine="compiled")
    assert_evidence(trace, np.log(exact))
    x = trace["x"]
    assert ends[0] < x.min() < x.max() < ends[1]
    assert_allclose(trace.log_density, law.logpdf(x) - np.log1p(x * x), 1e-6, 1e-6)


def test_blocks_keep_their_prior_under_a_constant_likelihood():
    prior = {
        "table": stats.gamma([[1, 2, 3], [4, 5, 6]]),
        "pair": stats.multivariate_normal([1, -1], [[2, 1], [1, 2]]),
        "one": stats.multivariate_normal(3),
        "tails": stats.multivariate_t([5, 6], df=7),
        "shares": stats.dirichlet([1, 2, 5]),
    }
    trace = sequential_monte_carlo(lambda **_: 2.5, prior, rng=0)
    assert trace.blocks == {
        "table": (2, 3),
        "pair": (2,),
        "one": (1,),
        "tails": (2,),
        "shares": (3,),
    }
    assert trace.log_evidence == pytest.approx(2.5)
    found = trace.summary().columns
    means = [1, 2, 3, 4, 5, 6, 1, -1, 3, 5, 6, 1 / 8, 2 / 8, 5 / 8]
    assert (abs(found["mean"] - means) < 4.5 * found["mcse"]).all()


def test_every_way_of_calling_gives_the_same_answer():
    def plain(y, mean, sd, scale):
        return stats.norm.logpdf(y, mean[0] + mean[1], sd * scale).sum()

    def on_rows(y, mean, sd, scale):
        return stats.norm.logpdf(y, mean.sum(axis=1)[:, None], sd[:, None] * scale).sum(axis=1)

    prior = {"mean": stats.norm([0, 1]), "sd": stats.expon()}
    options = {"args": (np.array([1, 2, 4]),), "kwargs": {"scale": 2}, "n_runs": 2, "rng": 0}
    first = sequential_monte_carlo(plain, prior, 150, **options)
    for function, engine in (plain, "python"), (on_rows, "python"), (on_rows, "compiled"):
        more = {"engine": engine, "vectorized": function is on_rows}
        trace = sequential_monte_carlo(function, prior, 150, **options, **more)
        assert (first.engine, trace.engine) == ("compiled", engine)
        assert_allclose(trace.draws, first.draws, 1e-6, 1e-6)
        assert trace.log_evidence == pytest.approx(first.log_evidence, 1e-6)


def test_a_numba_likelihood():
    numba = pytest.importorskip("numba")
    trace = sequential_monte_carlo(numba.njit(lambda x: -x * x / 2), NORMAL, rng=0)
    assert trace.engine == "compiled"
    assert_evidence(trace, -np.log(2) / 2)


@pytest.mark.parametrize("floor", [-np.inf, -1e300])
def test_a_likelihood_that_allows_little_of_the_prior(floor):
    trace = sequential_monte_carlo(lambda x: 0 if x > 2.5 else floor, NORMAL, rng=0)
    assert_evidence(trace, stats.norm.logsf(2.5))
    assert trace["x"].min() > 2.5


@pytest.mark.parametrize("engine", ["compiled", "python"])
def test_arithmetic_may_fail_far_beyond_the_particles(engine):
    def log_likelihood(x):
        return 0 * math.sqrt(36 - x * x) - x * x / 200

    trace = sequential_monte_carlo(log_likelihood, NORMAL, 3000, rng=0, engine=engine)
    assert_evidence(trace, -np.log(1.01) / 2)


def test_nuts_goes_on_from_the_draws_within_the_priors_bounds():
    trace = sequential_monte_carlo(lambda x: -x, {"x": stats.expon()}, rng=0)
    assert nuts(lambda x: -2 * x, trace, 20, rng=0)["x"].min() > 0


def test_a_funnel_that_is_too_narrow_warns():
    with pytest.warns(RuntimeWarning, match="may not have converged.*non-centred"):
        sequential_monte_carlo(*funnel(9, 3)[:2], 500, rng=0)


def test_mass_beyond_floating_point_warns():
    with pytest.warns(RuntimeWarning, match="Draws of p reach the limits"):
        sequential_monte_carlo(lambda p: 5 * np.log(p), {"p": stats.beta(0.02, 0.02)}, rng=0)


def test_too_few_particles_warn():
    with pytest.warns(RuntimeWarning, match="Raise `n_particles`"):
        sequential_monte_carlo(*CASES["vague and collinear"][:2], 12, rng=0)


@pytest.mark.parametrize("engine", ["compiled", "python"])
@pytest.mark.parametrize(
    ("log_likelihood", "error", "words"),
    [
        (lambda x: np.log(x + 2), ValueError, "NaN at x=-.*Return -inf"),
        (lambda x: np.inf if x > 2 else 0, ValueError, r"\+inf at x="),
        (lambda x: -1e4 * (x - 1) ** 2 + np.log(abs(x - 1) - 1e-5), ValueError, "NaN at x=[01]"),
        (lambda x: math.log(x + 2), ValueError, "math domain|positive"),
        (lambda x: 0 if x > 9 else -np.inf, ValueError, "-inf at all of 150,000 draws"),
        (lambda x: x * np.ones(3), TypeError, "one number.*Sum it"),
        (lambda x: None, TypeError, "one number"),
        (lambda y: 0, TypeError, "unexpected keyword argument 'x'"),
    ],
)
def test_a_faulty_likelihood(log_likelihood, error, words, engine):
    with pytest.raises(error, match=words):
        sequential_monte_carlo(log_likelihood, NORMAL, rng=0, engine=engine)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"prior": [stats.norm()]}, TypeError, "`prior` must be a dict"),
        ({"prior": {}}, ValueError, "at least one entry"),
        ({"prior": {"x": stats.poisson(3)}}, TypeError, r"prior\['x'\]` is discrete"),
        ({"prior": {"x": stats.norm}}, TypeError, "not frozen"),
        ({"prior": {"x": stats.dirichlet}}, TypeError, "not frozen"),
        ({"prior": {"x": 3.0}}, TypeError, "fixed value in `kwargs`"),
        ({"prior": {"x": stats.wishart(3, np.eye(2))}}, TypeError, "or a frozen `multivariate"),
        ({"prior": {"x": stats.norm(0, -1)}}, ValueError, "out of range"),
        ({"prior": {"x": stats.norm(0, np.inf)}}, ValueError, "infinite"),
        (
            {"prior": {"x": stats.multivariate_normal(None, np.ones((2, 2)), True)}},
            ValueError,
            "singular",
        ),
        ({"log_likelihood": 3}, TypeError, "must be callable"),
        ({"log_likelihood": lambda x: 0.0, "vectorized": True}, ValueError, "one value for each"),
        (
            {"log_likelihood": lambda x: print(end="") or 0, "engine": "compiled"},
            ValueError,
            "`print`",
        ),
        ({"n_particles": 3}, ValueError, "`n_particles` must be"),
        ({"n_particles": 1e13}, ValueError, "GiB"),
        ({"n_runs": 1}, ValueError, "`n_runs` must be"),
        ({"kwargs": {"x": 1}}, ValueError, "also the names of parameters"),
    ],
)
def test_bad_arguments(change, error, words):
    with pytest.raises(error, match=words):
        sequential_monte_carlo(**{"log_likelihood": lambda x: -x * x, "prior": NORMAL} | change)


def test_a_progress_bar_changes_nothing(capsys):
    traces = [sequential_monte_carlo(lambda x: -x * x, NORMAL, rng=0, progress=p) for p in (0, 1)]
    assert_array_equal(traces[0].draws, traces[1].draws)
    assert "4/4" in capsys.readouterr().err
