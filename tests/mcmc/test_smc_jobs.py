"""Sequential Monte Carlo on threads and executors, with checkpoints, and when compiling fails."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bootmix import read_checkpoint, use_executor
from bootmix._graph.functions.compiled import CompiledFunction
from bootmix.mcmc import sequential_monte_carlo
from bootmix.mcmc._smc import model
from evidence_cases import CASES
from workloads import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not have converged")
NORMAL = {"x": stats.norm()}


def numbers(log_likelihood=lambda x: -9 * x * x, prior=NORMAL, n_particles=100, **options):
    trace = sequential_monte_carlo(log_likelihood, prior, n_particles, **{"rng": 0} | options)
    return trace.draws, trace.log_density, trace.log_evidence, trace.log_evidence_error


@pytest.mark.parametrize("name", ["regression 5", "two modes", "ordered"])
def test_the_same_bits_on_any_threads(name, use_threads):
    found = []
    for count in 1, 3, 4:
        with use_threads(count):
            found.append(numbers(*CASES[name][:2], 5003, n_runs=2))
    assert_same(*found[:2])
    assert_same(*found[1:])


def test_a_costly_likelihood_leaves_the_kernel_and_gives_the_same_answer(monkeypatch):
    expected = numbers(*CASES["regression 5"][:2])
    monkeypatch.setattr(model, "LONGEST_SWEEP", 0)
    for ours, other in zip(numbers(*CASES["regression 5"][:2]), expected, strict=True):
        assert_allclose(ours, other, 1e-6, 1e-6)


def test_more_workers_than_runs_share_a_likelihood_in_python():
    seen, together = set(), threading.Barrier(5)

    def log_likelihood(x):
        if threading.current_thread() not in (threading.main_thread(), *seen):
            seen.add(threading.current_thread())
            together.wait(30)
        return -9 * x * x

    with ThreadPoolExecutor(5) as pool, use_executor(pool):
        found = numbers(log_likelihood, n_runs=2)
    assert len(seen) == 5
    assert_same(found, numbers(log_likelihood, n_runs=2))


def test_a_resume_does_only_the_missing_runs(tmp_path):
    calls, limit, path = [0], np.inf, tmp_path / "saved"

    def counted(x):
        calls[0] += 1
        if calls[0] > limit:
            raise KeyboardInterrupt
        return -9 * x * x

    expected = numbers(counted, n_runs=20)
    whole, limit, calls[0] = calls[0], 0.5 * calls[0], 0
    with pytest.raises(KeyboardInterrupt):
        numbers(counted, n_runs=20, checkpoint=path)
    n_saved, *shape = read_checkpoint(path).draws.shape
    assert 5 < n_saved < 20
    assert shape == [100, 1]
    limit, calls[0] = np.inf, 0
    assert_same(numbers(counted, n_runs=20, checkpoint=path, rng=None), expected)
    assert calls[0] < 0.6 * whole


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"log_likelihood": lambda x: -9 * x * x + 0.01}, "another function"),
        ({"log_likelihood": lambda x: -9 * x * x if x < 0.3 else -np.inf}, "another function"),
        ({"prior": {"x": stats.norm(0, 1.01)}}, "another function"),
        ({"prior": {"x": stats.expon()}}, "another function"),
        ({"prior": {"y": stats.norm()}}, "`prior` differs"),
        ({"log_likelihood": lambda c, x: -9 * c * x * x, "args": (1,)}, "`args` differs"),
        ({"n_particles": 101}, "n_particles=100"),
        ({"rng": 1}, "another seed"),
    ],
)
def test_a_checkpoint_of_another_model_is_refused(change, words, tmp_path):
    numbers(checkpoint=tmp_path / "saved")
    with pytest.raises(ValueError, match=words):
        numbers(checkpoint=tmp_path / "saved", **change)


def test_a_likelihood_with_too_many_paths_goes_on_in_python():
    edges = np.linspace(-1, 1, 12)

    def log_likelihood(x):
        found = 0.0
        for one, edge in zip(x, edges, strict=True):
            found -= 0.3 * one * one if one > edge else 0.1 * one * one
        return found

    options = {"prior": {"x": stats.norm(np.zeros(12))}, "n_runs": 2}
    trace = sequential_monte_carlo(log_likelihood, n_particles=100, rng=0, **options)
    assert "branches in so many ways" in trace.engine_reason
    assert_same([trace.draws], numbers(log_likelihood, engine="python", **options)[:1])


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_mismatch_sends_the_runs_to_python(is_saved, monkeypatch, tmp_path):
    expected, values = numbers(engine="python"), CompiledFunction.values
    monkeypatch.setattr(CompiledFunction, "values", lambda self, x: values(self, x) + 1e-3)
    with pytest.warns(RuntimeWarning, match="log-likelihood goes on in Python"):
        assert_same(numbers(checkpoint=tmp_path / "saved" if is_saved else None), expected)


def ctrl_c_soon():
    timer = threading.Timer(1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    timer.start()
    return timer


def test_ctrl_c_ends_a_sweep_that_would_take_many_minutes():
    t = np.linspace(0, 1, 2_000_000)
    timer = ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt):
        numbers(lambda x: np.sin(x * t).sum(), n_particles=10**6, engine="compiled")
    timer.join()


def test_ctrl_c_stops_the_runs_on_other_threads(use_threads):
    before, prior = threading.active_count(), {"x": stats.norm(np.zeros(60))}
    timer = ctrl_c_soon()
    with use_threads(2), pytest.raises(KeyboardInterrupt):
        numbers(lambda x: 1e30 * np.cos(x).sum(), prior, 5000, n_runs=40, engine="compiled")
    timer.join()
    assert threading.active_count() == before
