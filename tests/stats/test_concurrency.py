"""One seed gives one answer on any threads, and the kernels are good citizens."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from bootmix._core import kernels
from bootmix._core.kernels.machine import OPENMP, VARIANTS
from bootmix._execution import batches
from bootmix.stats import bootstrap, correlation
from bootmix.stats._engines import builtins as _engines
from bootmix.stats._engines import python as _python_engine
from bootmix.stats._reductions.sums import Sums

X, Y = np.random.default_rng(0).lognormal(size=(2, 9000))
CALLS = {
    "one block": partial(bootstrap, (X[:900],), np.std),
    "many blocks": partial(bootstrap, (X, Y), correlation, paired=True),
    "many slices": partial(bootstrap, (X.reshape(-1, 30),), np.var),
    "counted ranks": partial(bootstrap, (X[:900],), np.median),
    "spaced ranks": partial(bootstrap, (X,), partial(np.quantile, q=[0.1, 0.6])),
    "python": partial(bootstrap, (X[:2500],), np.average, engine="python"),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def outcome(call):
    result = call(n_resamples=1501, rng=0)
    return np.append(result.bootstrap_distribution, result.confidence_interval)


@each_call
def test_any_thread_count_gives_the_same_bits(call, variant, use_threads, monkeypatch):
    used = []

    def spy(*seconds, count=_engines.thread_count):
        used.extend([count(*seconds)] * len(seconds))
        return count(*seconds)

    monkeypatch.setattr(_engines, "thread_count", spy)
    monkeypatch.setattr(_python_engine, "thread_count", spy)
    with use_threads(1):
        expected = outcome(call)
    for count in (2, 3):
        with use_threads(count):
            assert_array_equal(outcome(call), expected)
        assert max(used) == count


@each_call
def test_any_batch_size_gives_the_same_bits(call, monkeypatch):
    expected = outcome(call)
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-5)
    monkeypatch.setattr(_python_engine, "CACHE_BYTES", 1)
    assert_array_equal(outcome(call), expected)


@each_call
def test_variants_agree_to_rounding(call, variant, monkeypatch):
    found = outcome(call)
    monkeypatch.setattr(kernels, "variant", VARIANTS[0])
    assert_allclose(found, outcome(call), rtol=1e-11)


def test_calls_from_several_python_threads():
    calls = list(CALLS.values()) * 3
    with ThreadPoolExecutor(4) as pool:
        for call, found in zip(calls, list(pool.map(outcome, calls)), strict=True):
            assert_array_equal(found, outcome(call))


def test_a_forked_child_gets_the_parents_answer(run_python):
    code = """
        import multiprocessing, numpy as np
        from bootmix.stats import bootstrap

        def interval(seed):
            return bootstrap((np.arange(5000.0),), np.mean, rng=seed).confidence_interval

        expected = [interval(0), interval(1)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(interval, [0, 1]).get(timeout=60) == expected)
    """
    assert run_python(code, OMP_NUM_THREADS="2").stdout.strip() == "True"


@pytest.mark.skipif(sys.platform != "linux" or not OPENMP, reason="needs /proc and OpenMP")
def test_a_child_that_imports_after_its_fork_uses_one_thread(run_python):
    code = """
        import os
        child = os.fork()
        if child:
            os.waitpid(child, 0)
        from bootmix._core.threads import cgroup_cpus, thread_count
        print(thread_count() == (min(2, cgroup_cpus()) if child else 1))
    """
    done = run_python(code, OMP_NUM_THREADS="2", SLURM_CPUS_PER_TASK="")
    assert done.stdout.split() == ["True", "True"]


def test_a_kernel_releases_the_gil(run_python):
    code = """
        import sys, threading, time, numpy as np
        from bootmix._core import kernels

        kernel = kernels.sums.resampled_sums
        arguments = np.ones((1, 10**6)), np.zeros(1), np.zeros((1, 1), int), {"low": 0, "high": 0}
        sys.setswitchinterval(100)  # so another thread runs only if the GIL is given up
        ran = []
        threading.Timer(0.02, ran.append, [True]).start()
        while time.thread_time() < 20 and not ran:
            kernel(*arguments, 0, 100, 0, 1)
        print(ran)
    """
    assert run_python(code).stdout.strip() == "[True]"


def test_ctrl_c_stops_one_long_call_for_sums(run_python):
    code = """
        import os, signal, threading, numpy as np
        from bootmix._core import kernels

        signal.signal(signal.SIGINT, signal.default_int_handler)
        arguments = np.ones((1, 10**7)), np.zeros(1), np.zeros((1, 1), int), {"low": 0, "high": 0}
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            kernels.sums.resampled_sums(*arguments, 0, 10**6, 0, 2)  # which would take an hour
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(code).stdout.strip() == "stopped"


@pytest.mark.parametrize("statistic", [np.mean, lambda x: x.std() / x.mean()])
def test_resamples_of_many_rows_share_each_reading_of_them(statistic, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_SECONDS", 1e-7)
    sizes, resampled = [], Sums.resampled

    def counted(self, seed, start, stop, *args, **options):
        sizes.append(stop - start)
        return resampled(self, seed, start, stop, *args, **options)

    monkeypatch.setattr(Sums, "resampled", counted)
    with threadpool_limits(1):
        bootstrap((np.arange(6e5),), statistic, n_resamples=70, rng=0)
    assert sizes == [32, 32, 6]


def test_ctrl_c_stops_a_run_of_hours(run_python):
    code = """
        import os, signal, threading, time, numpy as np
        from bootmix.stats import bootstrap

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = np.arange(4e6)
        sent = []
        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(1, interrupt).start()
        try:
            bootstrap((x,), np.mean, n_resamples=10**7)
        except KeyboardInterrupt:
            print(time.monotonic() - sent[0] < 1, bootstrap((x[:9],), np.mean).estimate)
    """
    assert run_python(code).stdout.strip() == "True 4.0"


@pytest.mark.parametrize("statistic", [np.mean, np.std, np.median])
def test_memory_stays_near_the_input(statistic):
    x = np.random.default_rng(0).normal(size=2_000_000)
    tracemalloc.start()
    bootstrap((x,), statistic, n_resamples=40, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes
