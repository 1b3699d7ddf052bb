"""`metropolis_hastings`, `gibbs`, and the kinds of density that they take."""

import ctypes
import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import LowLevelCallable, stats

from bootmix._execution import batches
from bootmix.mcmc import ess, gibbs, metropolis_hastings
from bootmix.mcmc._driver.target import Target
from sampling_harness import assert_mean, short_run


def normal(x):
    return -np.sum(x * x) / 2


def redraw(x, rng):
    return rng.normal(0.0, 1.0)


compiled, compiled_redraw = numba.njit(normal), numba.njit(redraw)
each_kind = pytest.mark.parametrize("kind", [lambda f: f, numba.njit], ids=["python", "numba"])


@short_run
def test_every_kind_of_density_gives_the_same_draws():
    @numba.cfunc("float64(intc, CPointer(float64), voidptr)")
    def low_level(d, x, data):
        return -((x[0] - numba.carray(data, 1, np.float64)[0]) ** 2) / 2

    def shifted(x, centre):
        return -((x[0] - centre) ** 2) / 2

    centre = ctypes.c_double(3)
    data = ctypes.cast(ctypes.pointer(centre), ctypes.c_void_p)
    expected = metropolis_hastings(shifted, 0, 300, args=(3,), rng=0).draws
    for density, options in [
        (numba.njit(shifted), {"args": (3,)}),
        (lambda x: shifted(x.T, 3), {"vectorized": True}),
        (lambda x: -((x - 3) ** 2) / 2, {}),
        (LowLevelCallable(low_level.ctypes, data), {}),
    ]:
        assert_allclose(metropolis_hastings(density, 0, 300, rng=0, **options).draws, expected)


@pytest.mark.parametrize(
    "args",
    [(np.arange(6.0).reshape(2, 3).T, 2), (np.arange(6).reshape(3, 2), np.float32(2.5))],
)
@short_run
def test_numba_arguments_run_compiled_whatever_their_layout(args, monkeypatch):
    def density(x, table, scale):
        return -np.sum((table[:, 1] - x[0]) ** 2) / scale

    expected = metropolis_hastings(density, 0, 100, args=args, rng=0).draws
    check_starts = Target.check_starts

    def last_call_from_python(target, points):
        values = check_starts(target, points)
        target.on_rows = None
        return values

    monkeypatch.setattr(Target, "check_starts", last_call_from_python)
    assert_allclose(
        metropolis_hastings(numba.njit(density), 0, 100, args=args, rng=0).draws, expected
    )


@pytest.mark.parametrize(
    "sample",
    [
        lambda: metropolis_hastings(compiled, np.zeros(3), 20_000, n_chains=5, rng=1),
        lambda: metropolis_hastings(normal, [0], 300, proposal=stats.t(4), rng=1),
        lambda: gibbs([compiled_redraw, None], [0, 0], 20_000, log_density=compiled, rng=1),
        lambda: gibbs([redraw, None], [0, 0], 300, log_density=normal, scan="random", rng=1),
    ],
)
@short_run
def test_one_seed_gives_one_answer(sample, use_threads, monkeypatch):
    with use_threads(1):
        expected = sample().draws
    assert not np.array_equal(expected[0], expected[1])
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(sample().draws, expected)


@pytest.mark.parametrize("scales", [[1, 1, 1], [1e-6, 1, 1e6], [1e5, 1e5, 1e5]])
def test_warm_up_learns_scales_and_correlation(scales):
    covariance = (0.99 + 0.01 * np.eye(3)) * np.outer(scales, scales)
    root = np.linalg.inv(np.linalg.cholesky(covariance))
    trace = metropolis_hastings(lambda x: normal(root @ x), 3.0 * np.array(scales), 5000, rng=0)
    assert ess(trace.draws).min() > 1200  # of about 1,900 for the best fixed walk
    assert_mean((trace.draws @ root.T) ** 2, 1)


@each_kind
def test_blocks_of_conditionals(kind):
    def pair(x, rng, shift):
        return x[1] / 2 + shift + rng.normal(0.0, 1.0, 2)

    def middle(x, rng, shift):
        return rng.normal((x[0] + x[2] - 2 * shift) / 3, np.sqrt(2 / 3))

    blocks = [([0, 2], kind(pair)), (1, kind(middle))]
    draws = gibbs(blocks, np.zeros(3), 5000, args=(4.0,), rng=0).draws - [4, 0, 4]
    assert_mean(draws * draws[..., :1], [1.25, 0.5, 0.25])


@each_kind
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_faulty_density_shows_the_chain_and_the_point(kind, value):
    density = kind(lambda x: value if x[0] > 2 else -(x[0] ** 2) / 2)
    message = r"returned (NaN|\+inf) for chain \d at \[\d"
    with pytest.raises(ValueError, match=message):
        metropolis_hastings(density, 0, 1000, rng=0)
    with pytest.raises(ValueError, match=message):
        gibbs([None], 0, 1000, log_density=density, rng=0)


@each_kind
def test_an_exception_is_never_taken_for_a_value(kind):
    def density(x):
        if x[0] > 2:
            raise KeyError("too far")
        return -(x[0] ** 2) / 2

    def conditional(x, rng):
        if x[0] > 2:
            raise KeyError("too far")
        return rng.normal(0.0, 1.0)

    for sample in (
        lambda: metropolis_hastings(kind(density), 0, 1000, rng=0),
        lambda: gibbs([None], 0, 1000, log_density=kind(density), rng=0),
        lambda: gibbs([kind(conditional)], 0, 1000, rng=0),
    ):
        with pytest.raises(KeyError, match="too far"):
            sample()


@each_kind
@short_run
def test_a_density_may_write_to_its_argument(kind):
    def spoiling(x):
        x *= x
        return -x.sum() / 2

    spoiled, clean = (metropolis_hastings(f, [0, 0], 200, rng=0) for f in (kind(spoiling), normal))
    assert_allclose(spoiled.draws, clean.draws)


def test_numba_conditionals_do_not_call_python(monkeypatch):
    monkeypatch.setattr("bootmix.mcmc._samplers.gibbs.GibbsSampler._call", lambda *args: 1 / 0)
    pair = numba.njit(lambda x, rng: rng.standard_normal(2))
    blocks = [compiled_redraw, None, ([2, 3], pair)]
    assert_mean(gibbs(blocks, np.zeros(4), 2000, log_density=compiled, rng=0).draws ** 2, 1)


def test_stuck_and_disagreeing_chains_warn():
    with pytest.warns(RuntimeWarning, match="stuck"):
        metropolis_hastings(compiled, 0, 500, proposal=1e6, rng=0)
    with pytest.warns(RuntimeWarning, match=r"disagree about x\[0\]"):
        starts = [[-30], [-30], [30], [30]]
        metropolis_hastings(lambda x: normal(abs(x) - 30), starts, 500, proposal=2, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log_density": lambda x: -np.inf}, "outside the support"),
        ({"log_density": lambda x: x}, "one number"),
        ({"log_density": lambda x: None}, "must be numeric"),
        ({"log_density": 3}, "callable"),
        ({"vectorized": True}, "one value for each of 4 rows"),
        ({"x0": [0, np.nan]}, "NaN"),
        ({"x0": []}, "`x0`"),
        ({"x0": np.zeros((3, 2))}, "each of 4 chains"),
        ({"n_draws": 0}, "`n_draws`"),
        ({"n_draws": 10**14}, "GiB"),
        ({"thin": 1.5}, "`thin`"),
        ({"proposal": -1}, "`proposal`"),
        ({"proposal": [[1, 2], [2, 1]]}, "`proposal`"),
        ({"proposal": stats.multivariate_normal(np.zeros(3))}, "3 dimensions"),
        ({"proposal": stats.expon(1)}, "never propose"),
        ({"proposal": (lambda x, rng: 0.0, lambda to, start: 0.0)}, "`proposal` gave"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metropolis_hastings(**{"log_density": normal, "x0": [0, 0], "n_draws": 10, **options})


@pytest.mark.parametrize(
    ("conditionals", "message"),
    [
        ([redraw], r"never updates the coordinates \[1\]"),
        ([redraw] * 3, "has 2 values"),
        ([redraw, None], "needs `log_density`"),
        ([([0, 1], redraw)], "must return 2 values"),
        ([([0, 1], compiled_redraw)], "must return 2 values"),
        ([redraw, lambda x, rng: np.nan], "Conditional 1 failed"),
        ([redraw, 3], "callable"),
    ],
)
def test_bad_conditionals_are_named(conditionals, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gibbs(conditionals, [0, 0], 10)


def test_starts_as_users_hold_them_and_the_global_seed():
    def sample(x0):
        np.random.seed(3)
        return metropolis_hastings(normal, x0, 20).draws

    for x0 in ([1, 2], pd.Series([1, 2]), np.float32([1, 2]), np.tile([1, 2], (4, 1))):
        assert_array_equal(sample(x0), sample(np.array([1.0, 2.0])))


def test_a_trace(capsys):
    trace = metropolis_hastings(compiled, [0, 0], 4000, rng=0, progress=True)
    assert "sampling" in capsys.readouterr().err
    table = trace.summary(0.9)
    assert table.terms == ["x[0]", "x[1]"] and "acceptance rate 0.3" in repr(table)
    assert_allclose(table.columns["90% high"], 1.645, atol=0.15)
    plain, vectorized = trace.expectation(np.square), trace.expectation(np.square, vectorized=True)
    assert_allclose(plain, vectorized)
    assert (np.abs(plain.estimate - 1) < 4 * plain.standard_error).all()
    assert_array_equal(pickle.loads(pickle.dumps(trace))["x"], trace.draws)
    assert_array_equal(trace.to_arviz().posterior["x"], trace.draws)
    with pytest.raises(KeyError, match="the blocks"):
        trace["coef"]


@short_run
def test_a_numba_function_that_writes_to_its_arguments_is_not_shared_by_threads(use_threads):
    def density(x, y, work):
        work[:] = y - x[0]
        return -np.sum(work * work) / 2

    options = {"args": (np.linspace(-1, 1, 2000), np.empty(2000)), "proposal": 0.05, "rng": 0}
    with use_threads(3):
        draws = metropolis_hastings(numba.njit(density), 0, 300, **options).draws
    assert_allclose(draws, metropolis_hastings(density, 0, 300, **options).draws, atol=1e-9)


def test_a_numba_conditional_may_use_any_method_of_a_generator():
    die = numba.njit(lambda x, rng: rng.integers(1, 7))
    assert_mean(gibbs([die], 1, 500, n_warmup=0, rng=0).draws, 3.5)


def test_one_stuck_coordinate_warns():
    with pytest.warns(RuntimeWarning, match=r"x\[1\] is stuck"):
        gibbs(
            [None] * 2,
            [0, 1],
            300,
            log_density=lambda x: -np.inf if x[1] != 1 else normal(x),
            rng=0,
        )
