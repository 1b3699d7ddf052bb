"""`use_executor` with the standard pools, Dask and MPI, all real."""

import multiprocessing
import os
import time
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from bootmix import use_executor
from bootmix._core.threads import thread_count
from bootmix._execution import batches
from bootmix._execution.executors import current_pool
from bootmix.ensemble import BaggingRegressor
from bootmix.linear_model import BayesianLinearRegression
from bootmix.mcmc import gibbs, metropolis_hastings
from bootmix.mixture import GaussianMixture
from bootmix.stats import Parametric, Stratified, bootstrap
from workloads import LONG, WORKLOADS, X, assert_same

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
SPAWN = multiprocessing.get_context("spawn")


class Counting(Executor):
    """Passes tasks on, and notes their sizes."""

    def __init__(self, inner):
        self.inner, self.sizes = inner, []

    def submit(self, function, *args):
        self.sizes.append(sum(len(arg) for arg in args if isinstance(arg, bytes)))
        return self.inner.submit(function, *args)


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, SPAWN) as pool:
        yield pool


@pytest.fixture(scope="module")
def dask():
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


@cache
def local(name):
    return WORKLOADS[name](rng=1)


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_bits_of_a_local_run(name, executor, monkeypatch):
    expected, sent, submit = local(name), [], executor.submit
    monkeypatch.setattr(executor, "submit", lambda *args: sent.append(1) or submit(*args))
    with use_executor(executor):
        assert_same(WORKLOADS[name](rng=1), expected)
    assert sent


@pytest.mark.parametrize("name", ["python", "asymmetric", "independence", "gibbs", "bumped trees"])
def test_many_short_rounds(name, processes, monkeypatch):
    monkeypatch.setattr(batches.RoundPace, "__init__", lambda pace, *_: setattr(pace, "size", 7))
    monkeypatch.setattr(batches.RoundPace, "record", lambda *_: None)
    with use_executor(processes):
        assert_same(WORKLOADS[name](rng=1), local(name))


def test_mpi_pool(mpiexec, tmp_path):
    (script := tmp_path / "pool.py").write_text("""if __name__ == "__main__":
        from mpi4py.futures import MPIPoolExecutor
        from bootmix import use_executor
        from workloads import WORKLOADS, assert_same
        with MPIPoolExecutor() as pool:
            for name, run in WORKLOADS.items():
                if "numba" not in name:
                    with use_executor(pool):
                        result = run(rng=1)
                    assert_same(result, run(rng=1))
            print("checked on", pool.num_workers)
    """)
    assert mpiexec(3, "-m", "mpi4py.futures", script).strip() == "checked on 2"


def test_ranks_divide_their_node(mpiexec):
    code = "from bootmix._core.threads import thread_count; print(thread_count(), end=';')"
    printed = mpiexec(2, "-c", code, OMP_NUM_THREADS="", SLURM_CPUS_PER_TASK="")
    assert set(map(int, printed.split(";")[:2])) <= set(range(1, max(1, os.cpu_count() // 2) + 1))


def test_workers_divide_their_node(executor):
    with use_executor(executor):
        options = {"n_resamples": 9, "method": "basic", "engine": "python"}
        result = bootstrap((X[:9, 0],), lambda x: thread_count() + 0 * x[0], **options)
    assert result.bootstrap_distribution.max() <= max(1, thread_count() // 2)


def test_the_data_travels_about_once_for_each_worker(processes, monkeypatch):
    monkeypatch.setattr(batches, "ROUND_SECONDS", 0)
    list(processes.map(time.sleep, [0.2, 0.2]))  # both are up
    with use_executor(counting := Counting(processes), 2):
        bootstrap((LONG,), lambda x: time.sleep(0.01) or x[0], n_resamples=200, method="basic")
    assert len(counting.sizes) >= 8
    assert 2 * LONG.nbytes < sum(counting.sizes) < 5 * LONG.nbytes


def test_a_short_job_is_one_task_for_each_worker(processes):
    with use_executor(counting := Counting(processes), 2):
        bootstrap((LONG,), np.mean)
    assert len(counting.sizes) == 2


def test_restarts_leave_a_random_state_as_they_would_here(threads):
    states = np.random.RandomState(0), np.random.RandomState(0)
    for state, pool in zip(states, (None, threads), strict=True):
        with use_executor(pool):
            GaussianMixture(2, n_init=3, random_state=state).fit(X)
    assert states[0].uniform() == states[1].uniform()


def test_an_exception_reaches_the_caller(executor):
    class Unheard(Exception):
        pass

    def density(x):
        if x[0] > 1:
            raise Unheard("too far")
        return -x @ x

    with use_executor(executor), pytest.raises(Unheard, match="too far"):
        metropolis_hastings(density, 0, 1000)


def test_an_exception_that_cannot_be_copied_arrives_as_text(processes):
    class Picky(Exception):
        def __init__(self, one, other):
            super().__init__(f"{one} and {other}")

    def statistic(x, home=os.getpid()):  # noqa: B008
        if os.getpid() != home:
            raise Picky("this", "that")
        return x[0]

    with use_executor(processes), pytest.raises(RuntimeError, match="Picky: this and that"):
        bootstrap((LONG,), statistic)


def test_an_exception_cancels_the_rest():
    calls = []

    def statistic(x):
        calls.append(x[0])
        time.sleep(0.02)
        return 1 // int(x[0] == LONG[0])

    with ThreadPoolExecutor(1) as pool, use_executor(pool, 50), pytest.raises(ZeroDivisionError):
        bootstrap((LONG,), statistic, engine="python")
    assert len(calls) < 20


def test_a_dead_worker_is_an_error():
    home = os.getpid()
    with ProcessPoolExecutor(1, SPAWN) as pool, use_executor(pool), pytest.raises(BrokenExecutor):
        bootstrap((LONG,), lambda x: x[0] if os.getpid() == home else os._exit(1))


def test_a_forked_pool_neither_hangs_nor_holds_the_checkpoint(run_python, tmp_path):
    code = f"""
        import multiprocessing, sys, numpy as np, bootmix
        from concurrent.futures import ProcessPoolExecutor
        from bootmix.stats import bootstrap
        data, path = (np.arange(9999.0) ** 2,), {str(tmp_path / "saved")!r}
        here = bootstrap(data, np.mean, rng=0)
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            with bootmix.use_executor(pool):
                bootstrap(data, np.mean, n_resamples=99, rng=0, checkpoint=path)
                there = bootstrap(data, np.mean, rng=0, checkpoint=path)
        print(here.standard_error == there.standard_error, {{"mpi4py", "dask"}} & set(sys.modules))
    """
    assert run_python(code).stdout.strip() == "True set()"


@pytest.mark.parametrize(("arguments", "error"), [((4,), TypeError), ((None, 0), ValueError)])
def test_bad_arguments(arguments, error):
    with pytest.raises(error, match="must be"), use_executor(*arguments):
        pass


def part(rng, data=LONG, statistic=np.mean, **options):
    return bootstrap((data,), statistic, **{"n_resamples": 200, "rng": rng, **options})


def test_a_list_of_results_is_merged():
    parts = [part(seed) for seed in range(3)]
    merged = part(None, list(LONG), n_resamples=0, bootstrap_result=parts)
    joined = np.concatenate([one.bootstrap_distribution for one in parts])
    assert_same([merged.bootstrap_distribution], [joined])
    theirs = stats.bootstrap((LONG,), np.mean, n_resamples=0, bootstrap_result=merged, batch=100)
    np.testing.assert_allclose(merged.confidence_interval, theirs.confidence_interval)
    assert len(part(0, bootstrap_result=[merged, part(3)]).bootstrap_distribution) == 1000
    with pytest.raises(ValueError, match=r"Results 0 and 1 .* same seed"):
        part(0, bootstrap_result=[merged, parts[2]])


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: part(0, n_resamples=50), "same seed"),
        (lambda: part(1, np.r_[LONG[1:], 1]), "different data"),
        (lambda: part(1, scheme=Stratified(LONG > 1)), "another scheme"),
        (lambda: part(1, statistic=np.median), "another statistic"),
        (lambda: stats.bootstrap((LONG,), np.mean, n_resamples=9, method="basic"), "no record"),
    ],
)
def test_results_that_do_not_belong_together_are_refused(other, reason):
    with pytest.raises(ValueError, match=reason):
        part(None, n_resamples=0, bootstrap_result=[part(0), other()])


def test_results_from_different_models_are_refused():
    options = [{"scheme": Parametric(stats.norm(0, sd)), "method": "basic"} for sd in (1, 2)]
    with pytest.raises(ValueError, match="another scheme"):
        part(None, bootstrap_result=[part(1, **options[1])], **options[0])


@pytest.mark.parametrize(("is_current", "kind"), [(True, BrokenExecutor), (False, RuntimeWarning)])
def test_a_cluster_without_workers_is_reported(is_current, kind, monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setattr("bootmix._execution.dask_cluster.PATIENCE_SECONDS", 0.5)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=is_current) as client,
        use_executor(client.get_executor()),
        pytest.raises(kind, match="workers"),
    ):
        part(0)


@pytest.mark.parametrize("is_current", [True, False])
def test_dask_gets_a_task_for_each_slot_of_its_own_cluster(dask, is_current, monkeypatch):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=1, threads_per_worker=3, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=is_current) as client,
    ):
        for executor, slots in [(client.get_executor(), 3), (dask, 2)] * 2:
            with use_executor(executor):
                assert current_pool() == (executor, slots, slots)


def test_a_busy_cluster_is_waited_for_and_one_that_lost_its_workers_is_not(monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setattr("bootmix._execution.dask_cluster.PATIENCE_SECONDS", 0.5)
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
        use_executor(client.get_executor()),
    ):
        other_work = client.submit(time.sleep, 1.5, priority=1)
        part(0)
        assert other_work.done()
        cluster.scale(0)
        while client.nthreads():
            time.sleep(0.05)
        with pytest.raises(BrokenExecutor, match="no workers"):
            part(0)


def test_workers_treat_arithmetic_errors_as_the_caller_does(executor):
    with use_executor(executor), np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        part(0, statistic=lambda x: np.log(1.0 * (x[0] == LONG[0])))


def test_chains_that_got_copies_of_one_generator_warn(processes):
    own = np.random.default_rng(0)
    list(processes.map(time.sleep, [0.2, 0.2]))
    with use_executor(processes, 4), pytest.warns(RuntimeWarning, match="identical"):
        gibbs([lambda x, rng: own.normal()], 0, 50, n_warmup=0)


def test_a_pool_of_threads_keeps_the_bits_of_a_wide_fit():
    wide = np.random.default_rng(0).normal(size=(600, 200))
    model = BaggingRegressor(BayesianLinearRegression(), 2, random_state=0)
    with threadpool_limits(2, "blas"):
        here = model.fit(wide[:, 1:], wide[:, 0]).estimators_[0].coef_
        with ThreadPoolExecutor(1) as pool, use_executor(pool):
            assert_same([model.fit(wide[:, 1:], wide[:, 0]).estimators_[0].coef_], [here])
