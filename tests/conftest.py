"""Fixtures that run a test on every CPU variant, on a chosen thread count, or in a new process."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import cloudpickle
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from bootmix._core import kernels, threads
from bootmix._core.kernels.machine import OPENMP, VARIANTS

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(params=VARIANTS)
def variant(request, monkeypatch):
    monkeypatch.setattr(kernels, "variant", request.param)
    return request.param


@pytest.fixture
def variants(monkeypatch):
    """`for _ in variants():` takes each in turn, so that they can share a slow reference."""
    return lambda: (monkeypatch.setattr(kernels, "variant", name) for name in VARIANTS)


@pytest.fixture
def use_threads(monkeypatch):
    """`with use_threads(5):` really runs five, whatever this machine's quota."""
    if not OPENMP:
        pytest.skip("built without OpenMP")
    monkeypatch.setattr(threads, "cgroup_cpus", lambda: 1024)
    monkeypatch.setattr(threads._contention, "is_high", lambda n_threads: False)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)

    @contextmanager
    def use(count):
        with threadpool_limits(count, user_api="openmp"):
            assert threads.thread_count() == count
            yield

    return use


@pytest.fixture
def sent_by_value(request):
    """The test's own module goes whole to other processes, which cannot import it."""
    cloudpickle.register_pickle_by_value(request.module)
    yield
    cloudpickle.unregister_pickle_by_value(request.module)


@pytest.fixture
def run_python():
    def run(code, check=True, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def mpiexec():
    """`mpiexec(3, script)` runs Python on three ranks, and gives what they print."""

    def run(n_ranks, *arguments, cwd=None, **environment):
        programs, tests = Path(sys.executable).parent, Path(__file__).parent
        done = subprocess.run(
            [programs / "mpiexec", "-n", str(n_ranks), sys.executable, *arguments],
            env={**os.environ, "PYTHONPATH": str(tests), "MPIEXEC_TIMEOUT": "280", **environment},
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
