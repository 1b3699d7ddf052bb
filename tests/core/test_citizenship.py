"""The process is left as it was: its warning filters, its threads' places, and their limits."""

import fcntl
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

from bootmix._core import threads
from bootmix._core.kernels.machine import OPENMP
from bootmix._core.muting import muted
from bootmix._execution import locks
from bootmix._graph import paths
from bootmix.stats import bootstrap

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
two_cpus = pytest.mark.skipif(
    sys.platform != "linux" or not OPENMP or len(os.sched_getaffinity(0)) < 2,
    reason="needs Linux, OpenMP and two CPUs",
)


def test_muting_one_thread_leaves_the_others_audible():
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with muted() as silenced:
            warnings.warn("mine", FutureWarning, stacklevel=1)
            other = threading.Thread(target=warnings.warn, args=["theirs"])
            other.start(), other.join()
        with muted("Large"):
            warnings.warn("Large graph", stacklevel=1), warnings.warn("small", stacklevel=1)
        assert warnings.filters == before
    assert silenced == [FutureWarning]
    assert [str(one.message) for one in caught] == ["theirs", "small"]


def test_calls_that_overlap_in_threads_leave_the_filters_alone(monkeypatch):
    x, before = np.arange(50.0), list(warnings.filters)
    first_is_tracing, second_is_tracing, first_is_done = (threading.Event() for _ in range(3))
    own, lift = threading.local(), paths.lift

    def pause(result):  # a statistic that waited by itself would not be recorded
        own.announce.set()
        assert own.wait_for.wait(30)
        return lift(result)

    def call(announce, wait_for):
        own.announce, own.wait_for = announce, wait_for
        assert bootstrap((x,), lambda x: x.mean(), n_resamples=50, rng=0).engine == "compiled"

    monkeypatch.setattr(paths, "lift", pause)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(call, first_is_tracing, second_is_tracing)
        assert first_is_tracing.wait(30)
        second = pool.submit(call, second_is_tracing, first_is_done)
        first.result(), first_is_done.set(), second.result()
    assert warnings.filters == before


@two_cpus
@pytest.mark.parametrize("imports", ["sklearn.cluster, bootmix", "bootmix, sklearn.cluster"])
def test_every_openmp_sees_all_the_cores_under_binding(run_python, imports):
    code = f"""
        import ctypes, threadpoolctl, {imports}
        for library in threadpoolctl.threadpool_info():
            if library["prefix"] == "libgomp":
                print(ctypes.CDLL(library["filepath"]).omp_get_num_places())
    """
    places = run_python(code, OMP_PLACES="threads", OMP_PROC_BIND="close").stdout.split()
    assert set(map(int, places)) == {len(os.sched_getaffinity(0))}


@two_cpus
def test_importing_under_binding_leaves_the_affinity_alone(run_python):
    code = "import os, bootmix; print(len(os.sched_getaffinity(0)))"
    assert int(run_python(code, OMP_PROC_BIND="true").stdout) == len(os.sched_getaffinity(0))


@two_cpus
@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("2", 2)])
def test_a_worker_keeps_the_users_limit_on_blas(run_python, limit, expected):
    code = """
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        import bootmix.stats, threadpoolctl

        def blas_threads(x):
            blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
            return max(library["num_threads"] for library in blas.info())

        with ProcessPoolExecutor(1, get_context("spawn")) as pool, bootmix.use_executor(pool):
            result = bootmix.stats.bootstrap(([1, 2],), blas_threads, n_resamples=2, method="basic")
        print(int(result.bootstrap_distribution.max()))
    """
    done = run_python(code, OPENBLAS_NUM_THREADS=limit, OMP_NUM_THREADS="2")
    assert int(done.stdout) == min(expected, threads.cgroup_cpus())


def test_a_blas_that_shares_openmps_limit_leaves_the_kernels_their_threads(use_threads):
    libraries = ThreadpoolController().select(user_api="openmp")
    with use_threads(4):
        for library in libraries.lib_controllers:
            library.user_api = "blas"  # as an OpenMP build of OpenBLAS behaves
        try:
            with threads.limit_threads(libraries, "blas", 1):
                assert (threads.max_threads(), threads.thread_count()) == (1, 4)
        finally:
            for library in libraries.lib_controllers:
                del library.user_api
        assert threads.max_threads() == threads.thread_count() == 4


@linux
@pytest.mark.parametrize(("own_cpus", "expected"), [(64, 8), (32, 8), (8, 8), (2, 2)])
def test_ranks_share_the_node_once_however_they_are_bound(monkeypatch, own_cpus, expected):
    for name, value in {
        "MPI_LOCALNRANKS": "8",
        "OMP_NUM_THREADS": "",
        "SLURM_CPUS_PER_TASK": "",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64 if process else own_cpus))
    monkeypatch.setattr(threads, "max_threads", lambda: own_cpus)
    monkeypatch.setattr(threads, "cgroup_cpus", lambda: 1024)
    monkeypatch.setattr(threads, "_rank_share", threads._share_of_node())
    assert threads.thread_count() == expected


@linux
def test_a_checkpoint_is_locked_even_where_flock_does_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # as between two nodes on GPFS
    with locks.locked(path := tmp_path / "saved"):
        path.read_bytes()  # closing the file would release a lock that belongs to the process
        with pytest.raises(RuntimeError, match="Another job"), locks.locked(path):
            pass
    with locks.locked(path):
        pass


def test_a_job_of_the_first_release_is_kept_out_too(tmp_path):
    with locks.locked(path := tmp_path / "saved"), path.open() as file:  # noqa: SIM117
        with pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
