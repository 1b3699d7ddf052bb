"""The samplers on densities in plain NumPy: where they run, and that the draws are Python's."""

import ctypes
import math
import pickle
import signal
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import bootmix
from bootmix._graph.functions import compiled as compiled_module
from bootmix.mcmc import EnsembleSampler, gibbs, metropolis_hastings, moves
from bootmix.mcmc._samplers.metropolis import MetropolisSampler
from sampling_harness import assert_mean, short_run

pytestmark = [short_run, pytest.mark.filterwarnings("ignore:Walkers")]
RNG = np.random.default_rng(0)
TIMES = RNG.uniform(0, 30, 50)
FLUX = RNG.normal(2 * np.sin(2 * np.pi * TIMES / 7), 1)
START = np.array([2, 7, 0]) + 0.05 * RNG.normal(size=(16, 3))


def log_prior(theta):
    amplitude, period, log_noise = theta
    if 1.8 < amplitude < 10 and 1 < period < 50 and -8 < log_noise < 0.2:
        return -np.log(period)
    return -np.inf


def log_posterior(theta, t=TIMES, flux=FLUX):
    prior = log_prior(theta)
    if not np.isfinite(prior):
        return -np.inf
    model = theta[0] * np.sin(2 * np.pi * t / theta[1])
    return prior + stats.norm.logpdf(flux, model, np.exp(theta[2])).sum()


def by_ensemble(density, n=60, start=START, **options):
    sampler = EnsembleSampler(*start.shape, density, rng=0, **options)
    sampler.run_mcmc(start, n)
    return sampler, np.dstack([sampler.get_chain(), sampler.get_log_prob()])


def by_metropolis(density, n=60, start=START, n_warmup=60, **options):
    trace = metropolis_hastings(density, start[:4], n, n_warmup=n_warmup, rng=0, **options)
    return trace, trace.draws


def by_gibbs(density, n=60, start=START, **options):
    options |= {"log_density": density, "n_warmup": 20, "rng": 0}
    trace = gibbs([None] * start.shape[1], start[:4], n, **options)
    return trace, trace.draws


each_sampler = pytest.mark.parametrize("run", [by_ensemble, by_metropolis, by_gibbs])


def assert_as_in_python(run, density, engine="compiled", **options):
    ours, draws = run(density, **options)
    theirs, expected = run(density, engine="python", **options)
    assert (ours.engine, theirs.engine) == (engine, "python"), ours.engine_reason
    assert (ours.engine_reason is None) == (engine == "compiled")
    assert_allclose(draws, expected, 1e-6)
    return ours, theirs


@each_sampler
@pytest.mark.usefixtures("variant")
def test_the_draws_are_those_of_python(run):
    assert_as_in_python(run, log_posterior, args=(TIMES, FLUX))


@each_sampler
def test_the_function_itself_is_seldom_called(run, monkeypatch):
    calls, real = [], compiled_module.Call.on
    monkeypatch.setattr(compiled_module.Call, "on", lambda *a: calls.append(1) or real(*a))
    run(log_posterior, 3000)
    assert len(calls) < 80


@each_sampler
def test_the_same_bits_on_any_threads(run, use_threads):
    t, flux, found = (
        np.tile(TIMES, 60),
        np.tile(FLUX, 60) + np.random.default_rng(1).normal(size=3000) / 9,
        [],
    )
    for count in (1, 2, 5):
        with use_threads(count):
            found.append(run(log_posterior, args=(t, flux))[1])
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


@pytest.mark.usefixtures("variant")
@pytest.mark.parametrize("proposal", [None, 0.05, np.diag([0.02, 0.001, 0.01]) + 1e-4])
def test_trying_proposals_ahead_changes_no_bit(proposal, monkeypatch):
    found = []
    for count in (1, 2, bootmix._core.kernels.metropolis.LANES):
        ahead = lambda self, count=count: 1 if self.tuning["mode"] else count  # noqa: E731
        monkeypatch.setattr(MetropolisSampler, "_n_ahead", ahead)
        trace, draws = by_metropolis(log_posterior, 300, proposal=proposal, thin=2)
        found.append(np.r_[draws.ravel(), trace.acceptance_rate])
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


def test_python_conditionals_and_proposals_leave_the_density_compiled():
    def with_a_conditional(density, **options):
        blocks = [None, None, lambda x, rng: rng.uniform(-0.1, 0.1)]
        trace = gibbs(blocks, START[0], 50, log_density=density, n_warmup=9, rng=0, **options)
        return trace, trace.draws

    assert_as_in_python(with_a_conditional, log_posterior)
    assert_as_in_python(by_metropolis, log_posterior, proposal=stats.norm(START[0], 0.05))
    jitter = moves.MHMove(lambda x, random: (x + random.randn(*x.shape) / 30, np.zeros(len(x))))
    assert_as_in_python(by_ensemble, log_posterior, moves=[jitter, moves.WalkMove()])
    assert gibbs([lambda x, rng: rng.normal()], 0, 9, rng=0).engine == "python"


SCHOOLS = np.array([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])  # Rubin 1981


def eight_schools(x, y=SCHOOLS[0], sigma=SCHOOLS[1]):
    mu, tau, z = x[0], x[1], x[2:]
    if tau <= 0:
        return -np.inf
    prior = stats.norm.logpdf(z).sum() + stats.norm.logpdf(mu, 0, 5)
    fit = stats.norm.logpdf(y, mu + tau * z, sigma).sum()
    return prior + stats.halfcauchy.logpdf(tau, scale=5) + fit


@each_sampler
def test_a_posterior_that_quadrature_knows(run):
    """With mu and the effects integrated out, the data are jointly normal given tau."""

    def marginal(tau):
        covariance = np.diag(SCHOOLS[1] ** 2 + tau**2) + 25
        return stats.multivariate_normal.pdf(SCHOOLS[0], cov=covariance) / (25 + tau**2) * 1e15

    mean = (
        integrate.quad(lambda t: t * marginal(t), 0, 300)[0] / integrate.quad(marginal, 0, 300)[0]
    )
    options = {"n_warmup": 9000} if run is by_metropolis else {}
    n = {by_ensemble: 20_000, by_metropolis: 100_000, by_gibbs: 10_000}[run]
    result, draws = run(
        eight_schools, n, np.random.default_rng(1).uniform(0.5, 1.5, (32, 10)), **options
    )
    tau = draws[..., 1].mean(axis=1)[None] if run is by_ensemble else draws[..., 1]
    assert result.engine == "compiled"
    assert_mean(tau[:, 2000:], mean)


COUNTS = {"calls": 0}
IN_C = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs)
IN_NUMBA = numba.njit(lambda x: abs(x))


def counts(x):
    COUNTS["calls"] += x[0] > 99
    return log_posterior(x)


def appends(x, seen):
    if x[0] > 99:
        seen.append(x)
    return log_posterior(x)


def prints(x):
    if x[0] > 99:
        print(x)
    return log_posterior(x)


@each_sampler
@pytest.mark.parametrize(
    ("density", "args", "words"),
    [
        (counts, (), "stores values in `COUNTS`"),
        (appends, ([],), "stores values in `seen`"),
        (prints, (), "`print`.*line.*print\\(x\\)"),
        (lambda x: np.random.normal() if x[0] > 99 else log_posterior(x), (), "random"),
        (lambda x: IN_C(x[0]) if x[0] > 99 else log_posterior(x), (), "cannot be checked"),
        (lambda x: IN_NUMBA(x[0]) if x[0] > 99 else log_posterior(x), (), ""),
        (lambda x: integrate.odeint(max, 1, x) if x[0] > 99 else log_posterior(x), (), "odeint"),
    ],
)
def test_an_effect_in_a_branch_that_is_never_taken_means_python(run, density, args, words):
    result, draws = run(density, 3, args=args)
    assert result.engine == "python"
    assert_array_equal(draws, run(log_posterior, 3, engine="python")[1])
    with pytest.raises(ValueError, match=f"`engine` is 'compiled', but.*{words}"):
        run(density, 3, args=args, engine="compiled")


@each_sampler
def test_a_store_that_only_a_run_shows_happens_once_for_each_call(run):
    def note(target, x):
        target.append(x[0])

    def density(x, seen):
        if x[0] > 2.3:
            note(seen, x)
        return log_posterior(x)

    ours, theirs = [], []
    assert run(density, args=(ours,))[0].engine == "python"
    run(density, args=(theirs,), engine="python")
    assert theirs
    assert_allclose(sorted(ours), sorted(theirs))


@each_sampler
def test_a_branch_that_does_not_compile_is_left_to_the_function(run):
    def density(x):
        return log_posterior(x) + (np.linalg.matrix_rank(np.outer(x, x)) if x[0] > 2.2 else 0)

    assert_as_in_python(run, density)


def huber(x):
    total = 0.0
    for t, flux in zip(TIMES[:25], FLUX, strict=False):
        gap = abs(flux - x[0] * math.sin(2 * math.pi * t / x[1]) - x[2])
        total += gap * gap / 2 if gap < 0.7 else 0.7 * (gap - 0.35)
    return -total


@each_sampler
def test_paths_that_keep_multiplying_go_to_python_by_the_points_alone(run, use_threads):
    assert "many ways" in assert_as_in_python(run, huber, "python")[0].engine_reason
    with use_threads(1):
        alone = run(huber)[1]
    with use_threads(3):
        assert_array_equal(run(huber)[1], alone)


def test_a_worker_that_meets_too_many_paths_sends_the_run_to_python():
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        trace, draws = by_metropolis(huber)
    assert trace.engine == "python"
    assert_array_equal(draws, by_metropolis(huber)[1])


@each_sampler
def test_a_mismatch_is_warned_of_and_the_batch_is_done_again(run, monkeypatch):
    real = compiled_module.with_shortcuts

    def wrong_far_from_the_start(g, roots):
        gap = g.subtract(g.input(1), START[:, 1].mean())
        far = g.cast(g.apply(np.greater, g.apply(np.absolute, gap), 0.3), np.dtype(float))
        return real(g, [*roots[:-1], g.add(roots[-1], far)])

    monkeypatch.setattr(compiled_module, "with_shortcuts", wrong_far_from_the_start)
    with pytest.warns(RuntimeWarning, match="goes on in Python.*another answer") as caught:
        result, draws = run(lambda x: -np.sum((x - START[0]) ** 2), 200)
    assert result.engine == "python"
    assert caught[0].filename == __file__
    expected = run(lambda x: -np.sum((x - START[0]) ** 2), 200, engine="python")[1]
    assert run is by_metropolis or np.allclose(draws, expected)


def test_the_rounding_of_large_terms_is_no_mismatch():
    counts = np.random.default_rng(1).poisson(20, 200)

    def density(x):
        size = np.exp(x[1] + 18)
        return stats.nbinom.logpmf(counts, size, size / (size + 10 * x[0])).sum() - x @ x

    assert by_ensemble(density, 50)[0].engine == "compiled"


@each_sampler
@pytest.mark.parametrize(
    ("beyond", "error", "words"),
    [
        (lambda x: np.nan * x[0], ValueError, "NaN"),
        (lambda x: np.inf * x[0], ValueError, r"\+inf"),
        (lambda x: math.log(-x[0]), ValueError, "domain|positive"),
        (lambda x: x[3], IndexError, "out of bounds"),
        (lambda x: 1 / int(x[0] > 99), ZeroDivisionError, "zero"),
        (lambda x: None, TypeError, "None"),
    ],
)
def test_faults_reach_the_user_as_they_do_from_python(run, beyond, error, words):
    with pytest.raises(error, match=words):
        run(lambda x: beyond(x) if x[0] > 2.3 else log_posterior(x), 500, engine="compiled")


@each_sampler
def test_numpy_set_to_raise_does_raise(run):
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        run(lambda x: log_posterior(x) + 1 / np.exp(300 * x[0]), 500)


def with_blobs(theta):
    model = theta[0] * np.sin(TIMES)
    return log_posterior(theta), log_prior(theta), model


@pytest.mark.parametrize(
    ("density", "options", "are_compiled"),
    [
        (lambda x: (log_posterior(x), x[0] * x[1]), {}, True),
        (lambda x: (log_posterior(x), 0.0, math.exp(x[0])), {}, True),
        (lambda x: (log_posterior(x), (x[0] * TIMES)[::7]), {}, True),
        (lambda x: (log_posterior(x), np.outer(x, TIMES)), {}, True),
        (lambda x: [log_posterior(x), x[0], log_prior(x)], {"blobs_dtype": "f4"}, True),
        (with_blobs, {"blobs_dtype": [("prior", float), ("model", float, 50)]}, True),
        (lambda x: (log_posterior(x), x[0] > 2, 3), {"blobs_dtype": "?, i4"}, True),
        (lambda x: (log_posterior(x), "high" if x[0] > 2 else "low"), {}, False),
        (lambda x: (log_posterior(x), int(10 * x[0])), {}, False),
    ],
)
def test_blobs(density, options, are_compiled):
    ours, theirs = assert_as_in_python(by_ensemble, density, **options)
    found, expected = ours.get_blobs(), theirs.get_blobs()
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert bool(ours._blobs.compiled) == are_compiled
    for name in found.dtype.names or [...]:
        same = assert_array_equal if found.dtype == object else partial(assert_allclose, rtol=1e-6)
        same(found[name], expected[name])


def on_rows(thetas):
    inside = (thetas[:, 0] > 1.8) & (thetas[:, 2] < 0.2)
    values, (amplitude, period, log_noise) = np.full(len(thetas), -np.inf), thetas[inside].T
    model = amplitude[:, None] * np.sin(2 * np.pi * TIMES / period[:, None])
    values[inside] = stats.norm.logpdf(FLUX, model, np.exp(log_noise)[:, None]).sum(axis=1)
    return values


def test_named_parameters_and_vectorized_densities():
    def named(p):
        return log_posterior([p["a"], *p["rest"]])

    assert_as_in_python(by_ensemble, named, parameter_names={"a": 0, "rest": [1, 2]})
    assert_as_in_python(by_ensemble, on_rows, vectorize=True)
    assert_as_in_python(by_ensemble, lambda x: np.c_[on_rows(x), x**2], vectorize=True)
    assert_as_in_python(by_metropolis, on_rows, vectorized=True)


@pytest.mark.parametrize(
    "density",
    [
        lambda x: on_rows(x) - (x - x.mean(axis=0))[:, 0] ** 2,
        lambda x: np.full(len(x), -np.inf) if np.any(x[:, 0] > 2.3) else on_rows(x),
        lambda x: on_rows(x) / len(x),
        lambda x: on_rows(x) - 1e6 - np.sum(x[:, 2] ** 2),
        lambda x: np.c_[on_rows(x), x[:, 0] - x[:, 0].mean()],
    ],
)
def test_rows_that_depend_on_each_other_are_left_to_python(density):
    with warnings.catch_warnings(action="ignore"):
        assert by_ensemble(density, 9, vectorize=True)[0].engine == "python"


def test_a_pool_is_not_needed_and_that_is_said_once():
    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="`pool`") as caught:
        sampler, _ = by_ensemble(log_posterior, 3, pool=pool)
        sampler.run_mcmc(None, 3)
    assert (len(caught), caught[0].filename, sampler.engine) == (1, __file__, "compiled")


def test_a_pickled_sampler_keeps_its_engine_and_goes_on_alike():
    sampler, _ = by_ensemble(log_posterior, 9)
    copy = pickle.loads(pickle.dumps(sampler))
    assert b"_graph" not in pickle.dumps(sampler)
    assert copy.engine == "compiled"
    assert_array_equal(copy.run_mcmc(None, 9).log_prob, sampler.run_mcmc(None, 9).log_prob)


def test_a_checkpoint_that_was_begun_in_python_goes_on_there(tmp_path):
    by_metropolis(log_posterior, 20, engine="python", checkpoint=tmp_path / "saved")
    trace, draws = by_metropolis(log_posterior, 40, checkpoint=tmp_path / "saved")
    assert "was begun there" in trace.engine_reason
    assert_array_equal(draws, by_metropolis(log_posterior, 40, engine="python")[1])


def test_memory_does_not_grow_with_rows_times_walkers():
    t, flux, peaks = np.tile(TIMES, 2000), np.tile(FLUX, 2000), []
    for n_walkers in (8, 128):
        tracemalloc.start()
        by_ensemble(
            log_posterior,
            1,
            np.random.default_rng(1).normal(START[0], 0.01, (n_walkers, 3)),
            args=(t, flux),
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0] < 30 * t.nbytes


@each_sampler
def test_an_unknown_engine_is_refused(run):
    with pytest.raises(ValueError, match="`engine` must be one of"):
        run(log_posterior, engine="fast")


def test_an_integer_blob_keeps_all_its_digits():
    label = 4295806720123456789
    sampler, _ = by_ensemble(lambda x: (log_posterior(x), x[0], label), blobs_dtype="f8, i8")
    assert (sampler.get_blobs()["f1"] == label).all()


@each_sampler
def test_a_count_by_ufunc_at_is_kept(run):
    def density(x, counts):
        if x[0] > 2.3:
            np.add.at(counts, 0, 1)
        return log_posterior(x)

    ours, theirs = np.zeros(1), np.zeros(1)
    run(density, args=(ours,))
    run(density, args=(theirs,), engine="python")
    assert ours == theirs > 0


def test_ctrl_c_does_not_wait_for_a_kept_step():
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        EnsembleSampler(16, 3, log_posterior, rng=0).run_mcmc(START, 1, thin_by=10**9)
