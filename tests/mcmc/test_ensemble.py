"""`EnsembleSampler` as a drop-in for emcee's."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import arviz
import corner
import emcee
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from bootmix import mcmc
from bootmix._core.seeds import draw_seed
from bootmix._execution import batches
from reference.mcmc import ensemble as reference

START = np.random.default_rng(0).normal(size=(8, 2))


def normal(x):
    return -np.sum(x * x) / 2


def with_blobs(x):
    return normal(x), x[0], x.sum()


compiled = numba.njit(normal)
slow = numba.njit(lambda x: -np.sum(x * x) / 2 + 1e-9 * np.sin(x[0] + np.arange(2000)).sum())


def run(density=normal, n_steps=30, library=mcmc, **options):
    np.random.seed(0)
    sampler = library.EnsembleSampler(8, 2, density, **options)
    sampler.run_mcmc(START, n_steps)
    return sampler


def stretch_and_twin(a, weight, *splitting):
    twin = reference.Move(partial(reference.stretch, a=a), weight, *splitting)
    return (mcmc.moves.StretchMove(a, *splitting), weight), twin


def evolution_and_twin(sigma, gamma0, weight, *splitting):
    propose = partial(reference.differential_evolution, gamma0=gamma0, sigma=sigma)
    twin = reference.Move(propose, weight, *splitting)
    return (mcmc.moves.DEMove(sigma, gamma0, *splitting), weight), twin


def snooker_and_twin(gamma, weight, randomize):
    twin = reference.Move(partial(reference.snooker, gamma=gamma), weight, 4, randomize)
    return (mcmc.moves.DESnookerMove(gamma, randomize_split=randomize), weight), twin


def walk_and_twin(s, weight, *splitting):
    twin = reference.Move(partial(reference.walk, s=s), weight, *splitting)
    return (mcmc.moves.WalkMove(s, *splitting), weight), twin


def kernel_density_and_twin(method, weight, *splitting):
    twin = reference.Move(partial(reference.kernel_density, bw_method=method), weight, *splitting)
    return (mcmc.moves.KDEMove(method, *splitting), weight), twin


def gaussian_and_twin(d, form, factor, weight):
    variances = np.arange(1, d + 1) / 2
    cov, matrix, mode = {
        "number": (0.3, 0.3 * np.eye(d), "vector"),
        "matrix": (np.diag(variances) + 0.4, np.diag(variances) + 0.4, "vector"),
    }.get(form, (variances, np.diag(variances), form))
    propose = partial(reference.gaussian, cov=matrix, mode=mode)
    twin = reference.Move(propose, weight, 1, False, factor or 1)
    return (mcmc.moves.GaussianMove(cov, mode, factor), weight), twin


def assert_equals_the_reference(density, n, d, moves_and_twins, seed):
    start, (moves, twins) = (
        np.random.default_rng(seed).normal(size=(n, d)),
        zip(*moves_and_twins, strict=True),
    )
    sampler = mcmc.EnsembleSampler(n, d, density, moves=moves, rng=seed)
    sampler.run_mcmc(start, 10)
    steps = reference.move_walkers(density, start, twins, 10, draw_seed(seed))
    chain, accepted = map(np.array, zip(*steps, strict=True))
    assert_allclose(sampler.get_chain(), chain, atol=1e-9)
    assert_allclose(sampler.get_log_prob(), np.apply_along_axis(density, 2, chain), atol=1e-9)
    assert_array_equal(sampler.acceptance_fraction, accepted.mean(axis=0))


SHARED_SETTINGS = st.floats(0.1, 3), st.integers(2, 4), st.booleans()
BANDWIDTHS = st.sampled_from([None, "scott", "silverman", 0.7])
FORMS = st.sampled_from(["number", "matrix", "vector", "random", "sequential"])
ENSEMBLE_MOVES = st.one_of(
    st.builds(snooker_and_twin, st.floats(0.1, 2), st.floats(0.1, 3), st.booleans()),
    st.builds(walk_and_twin, st.sampled_from([None, 2, 3, 5]), *SHARED_SETTINGS),
    st.builds(kernel_density_and_twin, BANDWIDTHS, *SHARED_SETTINGS),
    st.builds(stretch_and_twin, st.floats(1.1, 4), *SHARED_SETTINGS),
    st.builds(evolution_and_twin, st.floats(0, 1), st.floats(0.1, 2), *SHARED_SETTINGS),
)


@given(st.integers(11, 15), st.integers(1, 3), st.integers(0), st.data())
def test_the_kernel_equals_the_reference(n, d, seed, data):
    factors = st.sampled_from([None, 1, 3])
    gaussians = st.builds(gaussian_and_twin, st.just(d), FORMS, factors, st.floats(0.1, 3))
    moves_and_twins = data.draw(st.lists(ENSEMBLE_MOVES | gaussians, min_size=1, max_size=3))
    assert_equals_the_reference(compiled, n, d, moves_and_twins, seed)


def test_the_kernel_equals_the_reference_on_threads(use_threads):
    moves_and_twins = [stretch_and_twin(2.0, 1), evolution_and_twin(0.1, 0.5, 1)]
    with use_threads(3):
        assert_equals_the_reference(slow, 41, 5, moves_and_twins, 0)


def test_the_default_step_of_differential_evolution():
    given = run(moves=mcmc.moves.DEMove(gamma0=2.38 / np.sqrt(2 * 2)))
    assert_array_equal(run(moves=mcmc.moves.DEMove()).get_chain(), given.get_chain())


@pytest.mark.parametrize("move", ["StretchMove", "DEMove"])
def test_it_mixes_as_emcee_does(move):
    ours, theirs = (
        run(n_steps=3000, library=library, moves=getattr(library.moves, move)())
        for library in (mcmc, emcee)
    )
    assert abs(ours.acceptance_fraction.mean() - theirs.acceptance_fraction.mean()) < 0.025
    options = {"discard": 100, "thin": 2, "quiet": True}
    expected = 2 * emcee.autocorr.integrated_time(ours.get_chain(discard=100, thin=2), quiet=True)
    assert_allclose(ours.get_autocorr_time(**options), expected)
    assert_allclose(expected.mean(), theirs.get_autocorr_time(**options).mean(), rtol=0.4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("density", "dtype"),
    [
        (normal, None),
        (with_blobs, None),
        (with_blobs, [("first", float), ("sum", np.float32)]),
        (lambda x: (normal(x), 3), None),
        (lambda x: (normal(x), x), None),
        (lambda x: (normal(x), "text"), None),
        (lambda x: (normal(x), x, 1.0), None),
        (lambda x: (normal(x), {"a": 1}), None),
        (lambda x: (normal(x), None if x[0] < 0 else 1.0), None),
        (lambda x: (normal(x), np.ones((1, 3, 1, 2), np.float32)), None),
        (lambda x: (normal(x), x, "text"), [("x", float, 2), ("label", "S9")]),
    ],
)
def test_shapes_and_types_are_emcees(density, dtype):
    ours, theirs = (run(density, library=m, blobs_dtype=dtype) for m in (mcmc, emcee))

    def kind(value):
        return None if value is None else (value.shape, value.dtype)

    for name in ["chain", "flatchain", "lnprobability", "blobs", "acceptance_fraction"]:
        assert kind(getattr(ours, name)) == kind(getattr(theirs, name))
    for name in ["chain", "log_prob", "blobs"]:
        options = {"discard": 4, "thin": 3, "flat": True}
        assert kind(ours.get_value(name, **options)) == kind(theirs.get_value(name, **options))
    assert len(ours.get_last_sample()) == len(theirs.get_last_sample())


@pytest.mark.parametrize("thin_by", [1, 3])
def test_blobs_belong_to_their_positions(thin_by):
    sampler = mcmc.EnsembleSampler(8, 2, with_blobs, rng=0)
    coords, _, _, blobs = sampler.run_mcmc(START, 20, thin_by=thin_by)
    assert_array_equal(blobs[:, 0], coords[:, 0])
    assert_array_equal(sampler.get_blobs()[..., 1], sampler.get_chain().sum(axis=2))


def test_every_way_to_give_the_density_gives_the_same_chain(tmp_path):
    def scaled(x, a, b=0):
        return normal(x) * (a + b)

    with ThreadPoolExecutor(2) as pool:
        for density, options in [
            (compiled, {}),
            (with_blobs, {}),
            (numba.njit(lambda x: (-np.sum(x * x) / 2, x[0])), {}),
            (normal, {"engine": "python"}),
            (normal, {"pool": pool, "engine": "python"}),
            (lambda x: -np.sum(x * x, axis=1) / 2, {"vectorize": True}),
            (lambda rows: [with_blobs(x) for x in rows], {"vectorize": True}),
            (scaled, {"args": [0.25], "kwargs": {"b": 0.75}}),
            (
                numba.njit(lambda x, a, b=0: -np.sum(x * x) / (a + b)),
                {"args": [1], "kwargs": {"b": 1}},
            ),
            (lambda p: -(p["a"] ** 2 + p["b"] ** 2) / 2, {"parameter_names": ["a", "b"]}),
            (lambda p: normal(p["all"]), {"parameter_names": {"all": [0, 1]}}),
            (
                lambda p: normal(p["all"]),
                {"parameter_names": {"all": [0, 1]}, "pool": pool, "engine": "python"},
            ),
            (lambda p: normal(p["all"]), {"parameter_names": {"all": slice(2)}}),
            (lambda x: np.array(with_blobs(x)), {}),
            (lambda x: np.c_[-np.sum(x * x, axis=1) / 2, x], {"vectorize": True}),
            (lambda x: -np.sum(x * x, axis=1)[:, None] / 2, {"vectorize": True}),
            (normal, {"backend": emcee.backends.Backend()}),
            (with_blobs, {"backend": emcee.backends.HDFBackend(tmp_path / "chain.h5")}),
        ]:
            sampler = run(density, **options)
            assert_allclose(sampler.get_chain(), run().get_chain())
            assert_array_equal(sampler.acceptance_fraction, run().acceptance_fraction)


def test_every_way_to_go_on_gives_the_same_chain(tmp_path):
    expected = run(n_steps=40).get_chain()
    sampler = pickle.loads(pickle.dumps(run(n_steps=10)))
    state = sampler.run_mcmc(None, 10)
    assert sum(1 for _ in sampler.sample(state, iterations=10)) == 10
    sampler.run_mcmc(sampler.get_last_sample().coords, 10)
    assert_array_equal(sampler.get_chain(), expected)

    sampler = run(n_steps=10)
    sampler.reset()
    sampler.run_mcmc(None, 10, thin_by=3)
    assert_array_equal(sampler.get_chain(), expected[12::3])

    run(backend=emcee.backends.HDFBackend(tmp_path / "chain.h5"))
    sampler = mcmc.EnsembleSampler(
        8, 2, normal, backend=emcee.backends.HDFBackend(tmp_path / "chain.h5")
    )
    sampler.run_mcmc(None, 10)
    assert_array_equal(sampler.get_chain(), expected)


def test_one_seed_gives_one_answer(use_threads, monkeypatch):
    with use_threads(1):
        expected = run(slow).get_chain()
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-3)
    with use_threads(3):
        assert_array_equal(run(slow).get_chain(), expected)


@pytest.mark.parametrize("density", [normal, with_blobs])
@pytest.mark.parametrize("backend", [lambda: None, emcee.backends.Backend])
def test_after_ctrl_c_it_keeps_its_draws_and_goes_on(density, backend):
    calls = iter(range(10**6))

    def interrupted(x):
        if next(calls) == 150:
            raise KeyboardInterrupt
        return density(x)

    np.random.seed(0)
    sampler = mcmc.EnsembleSampler(8, 2, interrupted, backend=backend())
    with pytest.raises(KeyboardInterrupt):
        sampler.run_mcmc(START, 1000)
    assert sampler.iteration == 17
    sampler.run_mcmc(None, 13)
    assert_array_equal(sampler.get_chain(), run().get_chain())


def test_a_real_ctrl_c_stops_a_compiled_run(run_python):
    run_python("""
        import os, signal, threading, time, numba, numpy as np
        from bootmix.mcmc import EnsembleSampler
        sampler = EnsembleSampler(8, 2, numba.njit(lambda x: -np.sum(x * x)))
        sampler.run_mcmc(np.random.rand(8, 2), 1)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        def interrupt():
            while sampler.iteration < 2:
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        began = time.time()
        try:
            sampler.run_mcmc(None, 100_000, thin_by=10_000)
        except KeyboardInterrupt:
            kept = sampler.iteration
        assert 1 < kept < 100_000 and time.time() - began < 20
        sampler.run_mcmc(None, 2)
        heights = -np.square(sampler.get_chain()).sum(axis=2)
        assert len(heights) == kept + 2 and np.allclose(sampler.get_log_prob(), heights)
    """)


def test_corner_and_arviz_accept_it():
    sampler = run(with_blobs, 200)
    data = arviz.from_emcee(sampler, var_names=["a", "b"], blob_names=["first", "sum"])
    assert_array_equal(data.posterior["b"].transpose("draw", "chain"), sampler.get_chain()[..., 1])
    takes_samplers = arviz.__version__.startswith("0.")  # corner leaves them to ArviZ
    for drawn in [sampler.get_chain(flat=True)] + [sampler] * takes_samplers:
        assert len(corner.corner(drawn, fig=Figure()).axes) == 4


@pytest.mark.parametrize("kind", [lambda f: f, numba.njit], ids=["python", "numba"])
def test_faulty_densities(kind):
    def raising(x):
        if x[0] > 2:
            raise KeyError("too far")
        return -np.sum(x * x) / 2

    with pytest.raises(KeyError, match="too far"):
        run(kind(raising), 1000)
    with pytest.raises(ValueError, match=r"NaN for walker \d at \["):
        run(kind(lambda x: np.nan if x[0] > 2 else -np.sum(x * x) / 2), 1000)
    with pytest.raises(ValueError, match="outside the support"):
        run(kind(lambda x: -np.inf))


def test_stuck_walkers_warn():
    with pytest.warns(RuntimeWarning, match=r"Walkers \[0\] are stuck"):
        run(lambda x: normal(x) + 1e3 * (x[0] == START[0, 0]), 100)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mcmc.PTSampler, AttributeError, "no attribute"),
        (lambda: mcmc.ptsampler.PTSampler(), ImportError, "ptemcee"),
        (lambda: run(parameter_names=["a", "a"]), AssertionError, "each of 2"),
        (lambda: run(parameter_names=["a"]), ValueError, "each of 2"),
        (lambda: run().run_mcmc(START, 1, thin_by=0.1), ValueError, "thinning"),
        (lambda: next(run().sample(START, iterations=None)), ValueError, "'store'"),
        (lambda: run().compute_log_prob(START * np.inf), ValueError, "infinite"),
        (lambda: run(lambda x: 0.0, vectorize=True), ValueError, "each of 8 rows"),
        (lambda: run().run_mcmc(START[:, :1], 1), ValueError, "dimensions"),
        (lambda: run().run_mcmc(START * [1, 0], 1), ValueError, "linearly independent"),
        (lambda: run().run_mcmc(START, 10**13), ValueError, "GiB"),
        (lambda: run().get_autocorr_time(), mcmc.autocorr.AutocorrError, "shorter than 50"),
        (lambda: mcmc.EnsembleSampler(8, 2, normal).get_chain(), AttributeError, "must run"),
        (lambda: mcmc.EnsembleSampler(3, 2, normal).run_mcmc(START[:3], 1), RuntimeError, "twice"),
    ],
)
def test_what_it_cannot_do_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("by_loop", [False, True])
def test_walkers_in_different_modes_warn(by_loop):
    sampler = mcmc.EnsembleSampler(8, 2, lambda x: normal(abs(x) - 500), rng=0)
    start = START + 500 * np.c_[[1, -1] * 4, [1] * 8]
    with pytest.warns(RuntimeWarning, match=r"disagree about parameters \[0\]"):
        if by_loop:
            list(sampler.sample(start, iterations=1000))
        else:
            sampler.run_mcmc(start, 1000)


def test_emcees_own_moves_and_habits():
    sampler = run(moves=[emcee.moves.StretchMove(3), emcee.moves.DEMove(0.1)])
    expected = run(moves=[mcmc.moves.StretchMove(3), mcmc.moves.DEMove(0.1)]).get_chain()
    assert_array_equal(sampler.backend.get_chain(), expected)
    sampler.log_prob_fn = lambda x: 7.0
    assert (sampler.run_mcmc(START, 1).log_prob == 7).all()
    with pytest.warns(RuntimeWarning, match="pass `.get_chain"):
        mcmc.ess(run(n_steps=90).get_chain())
