"""An `EnsembleSampler` with a checkpoint, or on an executor."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bootmix
from bootmix import mcmc
from bootmix.mcmc._emcee import evaluation

START = np.random.default_rng(0).normal(size=(8, 2))
MIXTURE = [
    mcmc.moves.DEMove(),
    mcmc.moves.GaussianMove(1.0, "sequential"),
    mcmc.moves.MHMove(lambda x, random: (x + random.randn(*x.shape), np.zeros(len(x)))),
]


def normal(x, centre=0):
    return -np.sum((x - centre) ** 2) / 2


def sampler_of(density=normal, **settings):
    return mcmc.EnsembleSampler(8, 2, density, **{"rng": 0} | settings)


def run(n_steps, path=None, start=START, thin_by=1, **settings):
    sampler = sampler_of(**settings)
    sampler.run_mcmc(start, n_steps, thin_by=thin_by, checkpoint=path)
    return sampler


def assert_same(sampler, other):
    for name in ("chain", "log_prob", "blobs"):
        assert_array_equal(sampler.get_value(name), other.get_value(name), strict=True)
    assert_array_equal(sampler.acceptance_fraction, other.acceptance_fraction)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.mark.parametrize(
    "settings",
    [
        {"density": numba.njit(lambda x: -np.sum(x * x) / 2)},
        {"moves": MIXTURE, "thin_by": 3},
        {"density": lambda x: (normal(x), np.outer(x, x))},
        {"density": lambda x: (normal(x), x, 7), "blobs_dtype": [("x", "f4", 2), ("n", "i1")]},
        {"density": lambda x: (normal(x), f"{x[0]}"), "thin_by": 2},
    ],
)
def test_a_run_is_extended_or_shortened_to_the_same_bits(settings, path):
    run(21, path, **settings)
    assert_same(run(50, path, rng=None, **settings), run(50, **settings))
    assert_same(run(30, path, **settings), run(30, **settings))
    saved = bootmix.read_checkpoint(path)
    assert saved.function == "EnsembleSampler"
    assert_array_equal(saved.draws.swapaxes(0, 1), run(50, **settings).get_chain())


def test_saved_steps_are_not_computed_again(path):
    calls = []
    run(500, path)
    run(501, path, density=lambda x: calls.append(x) or normal(x))
    assert len(calls) < 8 * 21


def test_a_killed_run_resumes(path, run_python):
    run_python(f"""
        import os, signal, numpy as np
        from bootmix.mcmc import EnsembleSampler
        os.environ["BOOTMIX_CHECKPOINT_SECONDS"] = "0"
        def density(x):
            if sampler.iteration:
                os.kill(os.getpid(), signal.SIGKILL)
            return -np.sum(x * x) / 2
        sampler = EnsembleSampler(8, 2, density, rng=0, checkpoint={str(path)!r})
        if not os.fork():
            sampler.run_mcmc(np.random.default_rng(0).normal(size=(8, 2)), 100_000)
        assert os.wait()[1] == signal.SIGKILL
    """)
    n_steps = bootmix.read_checkpoint(path).draws.shape[1] + 10
    assert_same(run(n_steps, path), run(n_steps))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_script_of_several_runs_is_replayed_from_one_file(in_file, path, tmp_path):
    def script(n_steps, **settings):
        sampler = sampler_of(**settings)
        state = sampler.run_mcmc(START, 10)
        sampler.reset()
        for _ in sampler.sample(state, iterations=5):
            pass
        sampler.run_mcmc(None, n_steps)
        return sampler

    backend = mcmc.backends.HDFBackend(tmp_path / "chain.h5") if in_file else None
    for n_steps in (7, 20, 12):
        assert_same(script(n_steps, checkpoint=path, backend=backend), script(n_steps))
    assert bootmix.read_checkpoint(path).draws.shape == (8, 35, 2)


@pytest.mark.parametrize(("in_backend", "in_checkpoint"), [(10, 20), (20, 10)])
def test_a_backend_gets_no_step_twice(in_backend, in_checkpoint, path):
    run(in_checkpoint, path)
    with mcmc.backends.TempHDFBackend() as backend:
        run(in_backend, backend=backend)
        assert_same(run(30, path, backend=backend), run(30))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 1}, "another seed"),
        ({"start": START + 1}, "another start"),
        ({"args": [1]}, "`args` differs"),
        ({"thin_by": 2}, "thin_by"),
        ({"moves": mcmc.moves.StretchMove(3)}, "`moves` differs"),
        ({"density": lambda x: 1.001 * normal(x)}, "another function"),
        ({"density": lambda x: normal(x) if x[0] < 2 else -np.inf}, "another function"),
        ({"density": lambda x: (normal(x), 1)}, "blobs"),
    ],
)
def test_another_jobs_file_is_refused(change, message, path):
    run(300, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        run(400, path, **change)
    assert path.read_bytes() == before


def test_what_could_not_be_resumed_is_refused_at_once(path):
    with pytest.raises(ValueError, match="could not be resumed"):
        run(5, path, density=lambda x: normal(x) + np.random.rand())
    with pytest.raises(ValueError, match="tune=True"):
        sampler_of(moves=MIXTURE).run_mcmc(START, 5, tune=True, checkpoint=path)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        pool.submit(int).result()
        yield pool


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestOnProcesses:
    def test_the_density_runs_there_with_the_same_bits(self, processes):
        settings = {"density": lambda x: (-np.sum(x * x) / 2, os.getpid()), "moves": MIXTURE}
        with bootmix.use_executor(processes):
            sampler = run(6, **settings)
        assert_array_equal(sampler.get_chain(), run(6, **settings).get_chain())
        assert os.getpid() not in sampler.get_blobs()

    def test_the_data_are_sent_once_unless_they_change(self, processes, monkeypatch):
        submit, jobs, centre = processes.submit, [], np.zeros(2)
        monkeypatch.setattr(processes, "submit", lambda *t: jobs.append(t[2]) or submit(*t))
        sampler = sampler_of(lambda x, c: -np.sum((x - c) ** 2) / 2 + c[0] * 1e3, args=[centre])
        sampler.engine = "python"
        with bootmix.use_executor(processes):
            steps = sampler.sample(START, iterations=9)
            for _ in range(8):
                next(steps)
            assert len(jobs) > 30 and sum(job is not None for job in jobs) <= 4
            centre += 1
            assert next(steps).log_prob.min() > 500

    @pytest.mark.parametrize("wrap", [numba.njit, lambda f: f], ids=["numba", "recorded"])
    def test_a_slow_compiled_density_goes_there(self, processes, monkeypatch, wrap):
        density = wrap(lambda x: -np.sum(np.exp(x) - x) if x[0] < 1.5 else -np.inf)
        monkeypatch.setattr(evaluation, "ROUND_TRIP_SECONDS", -np.inf)
        with bootmix.use_executor(processes):
            sampler = run(2, density=density)
        assert_same(sampler, run(2, density=density))


def test_threads_take_a_vectorized_density_whole():
    def density(x):
        sizes.append(len(x))
        return -np.sum(x * x, axis=1) / 2

    sizes = []
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        sampler = run(3, density=density, vectorize=True)
    assert_allclose(sampler.get_chain(), run(3).get_chain())
    assert sizes == [8] + [4] * 6


def test_an_executor_that_is_not_used_is_reported():
    with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
        with pytest.warns(RuntimeWarning, match="compiled") as caught:
            run(3, density=numba.njit(lambda x: -np.sum(x * x)))
        with pytest.warns(RuntimeWarning, match="`pool`"):
            run(3, pool=pool, engine="python")
    assert caught[0].filename == __file__
