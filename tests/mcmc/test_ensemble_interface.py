"""The rest of emcee's interface: backends, modules, helpers and older arguments."""

import pickle
from itertools import islice, product

import emcee
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bootmix import mcmc

START = np.random.default_rng(0).normal(size=(8, 2))
FIELDS = [("first", float), ("count", int)]


def normal(x):
    return -np.sum(x * x) / 2


def with_blobs(x):
    return normal(x), x[0], 3


def run(density=normal, n_steps=20, library=mcmc, options=None, **settings):
    np.random.seed(0)
    sampler = library.EnsembleSampler(8, 2, density, **settings)
    sampler.run_mcmc(START, n_steps, **options or {})
    return sampler


@pytest.mark.parametrize("dtype", [None, FIELDS])
@pytest.mark.parametrize(("first", "second"), list(product([mcmc, emcee], repeat=2))[:3])
def test_files_pass_both_ways(first, second, dtype, tmp_path):
    def opened(library, **options):
        return library.backends.HDFBackend(tmp_path / "chain.h5", "run", **options)

    backend = opened(first, compression="gzip")
    before = run(with_blobs, 6, first, backend=backend, blobs_dtype=dtype).get_chain()
    sampler = second.EnsembleSampler(8, 2, with_blobs, backend=opened(second), blobs_dtype=dtype)
    sampler.run_mcmc(None, 4)
    ours, theirs = opened(mcmc, read_only=True), opened(emcee, read_only=True)
    assert_array_equal(ours.get_chain()[:6], before)
    selections = [{}, {"discard": 2, "thin": 3, "flat": True}, {"discard": 10}]
    for name, selection in product(["chain", "log_prob", "blobs"], selections):
        found, expected = (reader.get_value(name, **selection) for reader in (ours, theirs))
        assert_array_equal(found, expected, strict=True)
    firsts = ours.get_blobs()["first"] if dtype else ours.get_blobs()[..., 0]
    assert_array_equal(firsts, ours.get_chain()[..., 0])
    moved = np.diff(ours.get_chain()[..., 0], axis=0, prepend=START[None, :, 0]) != 0
    assert_array_equal(ours.accepted, moved.sum(axis=0))
    if first is second:
        assert_array_equal(ours.get_chain(), run(n_steps=10).get_chain())
    with pytest.raises(RuntimeError, match="read-only"):
        ours.reset(8, 2)


def test_emcee_takes_our_backend_and_state():
    ours = run()
    theirs = emcee.EnsembleSampler(8, 2, normal, backend=ours.backend)
    theirs.run_mcmc(ours.get_last_sample(), 5)
    assert ours.get_chain().shape == (25, 8, 2)
    np.random.RandomState().set_state(ours.random_state)


@pytest.mark.parametrize("library", [mcmc, emcee])
def test_a_subclass_of_a_backend_sees_each_step_and_may_stop_the_run(library):
    class Stopping(library.backends.Backend):
        def save_step(self, state, accepted):
            if self.iteration == self.limit:
                raise InterruptedError
            super().save_step(state, accepted)

    backend, expected = Stopping(), run(with_blobs)
    backend.limit = 7
    np.random.seed(0)
    sampler = mcmc.EnsembleSampler(8, 2, with_blobs, backend=backend)
    with pytest.raises(InterruptedError):
        sampler.run_mcmc(START, 20)
    backend.limit = None
    sampler.run_mcmc(None, 13)
    assert_array_equal(backend.get_blobs(), expected.get_blobs())
    assert_array_equal(backend.accepted, expected.backend.accepted)


@pytest.mark.parametrize("kind", mcmc.backends.get_test_backends())
def test_a_backend_can_be_reset_inside_a_loop_and_refuses_other_blobs(kind):
    with kind() as backend:
        with pytest.raises(AttributeError, match="must run"):
            backend.get_last_sample()
        np.random.seed(0)
        sampler = mcmc.EnsembleSampler(8, 2, with_blobs, backend=backend)
        for i, _ in enumerate(sampler.sample(START, iterations=8)):
            if i == 4:
                sampler.reset()
        assert_array_equal(sampler.get_blobs(), run(with_blobs, 8).get_blobs(discard=-3))
        with pytest.raises(ValueError, match="inconsistent use of blobs"):
            run(backend=backend)
        with pytest.raises(ValueError, match="stored blobs have shape"):
            run(lambda x: (normal(x), 1.0), backend=backend)


def test_a_backends_arrays_have_no_spare_rows():
    sampler = run()
    for _ in range(3):
        sampler.run_mcmc(None, 2)
    assert_array_equal(sampler.backend.chain, run(n_steps=26).get_chain())


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="long doubles are doubles")
@pytest.mark.parametrize("kind", mcmc.backends.get_test_backends())
def test_long_doubles_keep_their_digits(kind):
    unit = np.longdouble(1e-17)
    with kind(np.longdouble) as backend:
        sampler = mcmc.EnsembleSampler(
            8, 2, lambda x: normal((x - 1) / unit), backend=backend, rng=0
        )
        sampler.run_mcmc(1 + unit * START, 400)
        assert 0.7 < ((sampler.get_chain() - 1) / unit).std() < 1.3


def test_a_last_state_that_was_changed_is_checked_again():
    sampler = run()
    state = sampler.run_mcmc(None, 1)
    state.coords[:] = 0
    with pytest.raises(ValueError, match="linearly independent"):
        sampler.run_mcmc(state, 1)


def test_blobs_that_stop_being_integers_warn():
    with pytest.warns(RuntimeWarning, match="blobs_dtype"):
        run(lambda x: (normal(x), 0 if x[0] in START else 0.5))


@pytest.mark.parametrize("name", ["a", "threads", "live_dangerously", "runtime_sortingfn"])
def test_older_arguments_warn_and_change_nothing(name):
    with pytest.warns(DeprecationWarning, match=name) as caught:
        assert_array_equal(run(**{name: 3}).get_chain(), run().get_chain())
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["chain", "flatchain", "lnprobability", "blobs", "flatblobs"])
def test_older_attributes_warn(name):
    with pytest.warns(DeprecationWarning, match=f"'{name}' is deprecated") as caught:
        getattr(run(), name)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("library", [mcmc, emcee])
def test_the_older_thin_stores_some_steps_and_yields_all(library):
    class OneByOne(library.backends.Backend):
        def save_step(self, state, accepted):
            super().save_step(state, accepted)

    expected = run().get_chain()
    for backend in (None, OneByOne()):
        with pytest.warns(DeprecationWarning, match="thin_by"):
            sampler = run(options={"thin": 3}, backend=backend)
        assert_array_equal(sampler.get_chain(), expected[2::3])
    sampler = run(n_steps=0)
    with pytest.warns(DeprecationWarning, match="thin_by"):
        states = list(sampler.sample(START, iterations=20, thin=3))
    assert_array_equal([state.coords for state in states], expected)
    assert_array_equal(sampler.get_chain(), expected[2::3])


def test_the_older_parts_of_a_state_go_by_position():
    coords, log_prob, random_state, blobs = run(with_blobs, 10).get_last_sample()
    sampler = mcmc.EnsembleSampler(8, 2, with_blobs)
    with pytest.warns(DeprecationWarning, match="State") as caught:
        list(sampler.sample(coords, log_prob, random_state, blobs, 10))
    assert len(caught) == 3
    assert_array_equal(sampler.get_blobs(), run(with_blobs).get_blobs(discard=10))


def test_a_loop_without_end_shows_its_progress(capsys):
    options = {"store": False, "progress": True, "progress_kwargs": {"desc": "walking"}}
    *_, last = islice(run(n_steps=0).sample(START, iterations=None, **options), 20)
    assert_array_equal(last.coords, run().get_chain()[-1])
    assert "walking" in capsys.readouterr().err


def test_the_ways_that_scripts_seed_emcee():
    samplers = [mcmc.EnsembleSampler(8, 2, normal) for _ in range(4)]
    samplers[0].random_state = np.random.RandomState(0).get_state()
    samplers[1]._random.seed(0)
    samplers[2]._random = np.random.RandomState(0)
    samplers[3].random_state = np.random.RandomState(0).get_state(legacy=False)
    for sampler in samplers:
        with pytest.warns(RuntimeWarning, match="ignores 42"):
            pickle.loads(pickle.dumps(sampler)).random_state = 42
        assert_array_equal(sampler.run_mcmc(START, 20).coords, run().get_chain()[-1])


def test_a_subclass_of_the_sampler_has_its_methods_called():
    class Own(mcmc.EnsembleSampler):
        def compute_log_prob(self, coords):
            return super().compute_log_prob(coords)[0] / 2, None

        def sample(self, *args, **options):
            return islice(super().sample(*args, **options), 20)

    np.random.seed(0)
    sampler = Own(8, 2, lambda x: 2 * normal(x))
    sampler.run_mcmc(START, 99)
    assert_array_equal(sampler.get_chain(), run().get_chain())


def test_every_public_name_of_emcee_is_in_the_same_place(run_python):
    run_python("""
        import pkgutil, sys
        from importlib import import_module
        from bootmix.mcmc.backends.hdf import HDFBackend
        import bootmix.mcmc as mcmc
        assert not {"emcee", "h5py", "scipy.stats"} & set(sys.modules)
        assert mcmc.state.State is mcmc.State and mcmc.moves.de.DEMove is mcmc.moves.DEMove
        assert mcmc.__version__.startswith("3.1.")
        import emcee
        found = [m.name for m in pkgutil.walk_packages(emcee.__path__, "emcee.")]
        for name in ["emcee"] + [n for n in found if "tests" not in n and "version" not in n]:
            ours = import_module(name.replace("emcee", "bootmix.mcmc"))
            for public in getattr(import_module(name), "__all__", []):
                getattr(ours, public)
    """)


@pytest.mark.parametrize("imports", ["emcee, bootmix.mcmc", "bootmix.mcmc, emcee"])
def test_a_handler_for_emcees_error_catches_ours(imports, run_python):
    run_python(f"""
        import pickle, numpy as np, {imports}
        try:
            bootmix.mcmc.autocorr.integrated_time(np.arange(50.0))
        except emcee.autocorr.AutocorrError as error:
            again = pickle.loads(pickle.dumps(error))
            assert again.tau == error.tau and str(again) == str(error)
        assert isinstance(again, bootmix.mcmc.autocorr.AutocorrError)
    """)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.autocorr.function_1d(np.random.randn(99).cumsum()),
        lambda m: [m.autocorr.next_pow_two(n) for n in range(18)],
        lambda m: m.autocorr.auto_window(np.linspace(1, 3, 50), 5),
        lambda m: m.utils.sample_ball(np.array([1, 2]), np.array([0.1, 3]), 5),
        lambda m: m.utils.sample_ellipsoid([1, 2], [[1, 0.5], [0.5, 2]], 5),
        lambda m: [m.walkers_independent(x) for x in (START, START[:2], START * [1, 0])],
        lambda m: [m.walkers_independent(x) for x in (START * [1e200, 1e-200], START * np.nan)],
        lambda m: m.walkers_independent(START + np.longdouble(1e16)),
    ],
)
def test_the_helpers_give_emcees_answers(call):
    np.random.seed(0)
    ours = call(mcmc)
    np.random.seed(0)
    assert_allclose(ours, call(emcee), atol=1e-12)
