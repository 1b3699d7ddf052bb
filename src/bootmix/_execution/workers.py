"""Give each of an executor's workers a copy of one job, once, and make calls on the copies."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np
from threadpoolctl import ThreadpoolController

from bootmix._core.muting import muted
from bootmix._core.threads import limit_threads, thread_count
from bootmix._execution.dask_cluster import wait_for_any
from bootmix._execution.executors import Pool, use_executor
from bootmix._execution.failures import Failure

Call = Callable[[Any], Any]  # takes the job


class Workers:
    """Workers in other processes. Each keeps its copy until its last call, or its next job."""

    def __init__(self, pool: Pool, job: Any) -> None:
        self.pool, self.job = pool, job
        self.forget_job()

    def forget_job(self) -> None:
        """The next calls send the job as it then is."""
        self.key, self.packed = uuid4().hex, b""

    def map(self, calls: Sequence[Call], last: bool) -> list[Any]:
        """The results in order. The first exception cancels the calls that have not begun."""
        results: list[Any] = [None] * len(calls)
        waiting: dict[Future[Any], int] = {}
        calls = [partial(_with_error_state, np.geterr(), call) for call in calls]
        first = not self.packed
        try:
            for number, call in enumerate(calls):
                waiting[self._submit(call, last, with_job=first)] = number
            while waiting:
                for future in wait_for_any(waiting, self.pool.executor):
                    number = waiting.pop(future)
                    if (answer := future.result()) is None:  # that worker lacks the job
                        waiting[self._submit(calls[number], last, with_job=True)] = number
                    else:
                        results[number] = self._unpack(answer)
        finally:
            for future in waiting:
                future.cancel()
        return results

    def _submit(self, call: Call, last: bool, with_job: bool) -> Future[Any]:
        try:
            self.packed = self.packed or cloudpickle.dumps(self.job)
        except Exception as error:
            error.add_note(
                "Work for another process must pickle, with all that its functions refer to. "
                "A LowLevelCallable does not; use a Numba function, or a pool of threads."
            )
            raise
        job = self.packed if with_job else None
        task = self.key, job, cloudpickle.dumps(call), self.pool.workers_per_node, last
        with muted("Sending large graph"):  # Dask's warning about the data
            return self.pool.executor.submit(_run_on_worker, *task)

    def _unpack(self, answer: Any) -> Any:
        if isinstance(answer, Failure):
            raise answer.original()
        return cloudpickle.loads(answer)


def _with_error_state(errors: Any, call: Call, job: Any) -> Any:
    with np.errstate(**errors):
        return call(job)


_worker_cache = threading.local()
_loading = threading.Lock()  # listing the loaded libraries while a thread loads one can deadlock


def _run_on_worker(
    key: str, packed: bytes | None, call: bytes, per_node: int, last: bool
) -> bytes | Failure | None:
    """The pickled result of the call, or None if this worker does not have the job."""
    try:
        with use_executor(None):  # a forked worker inherits the caller's
            with _loading:
                if getattr(_worker_cache, "key", None) != key:
                    if packed is None:
                        return None
                    _worker_cache.job, _worker_cache.key = cloudpickle.loads(packed), key
                libraries = ThreadpoolController()
            share = max(1, thread_count() // per_node)
            # `serial_blas` can act only in a main thread, so any other gets a serial BLAS.
            blas = share if threading.current_thread() is threading.main_thread() else 1
            with limit_threads(libraries, "openmp", share), limit_threads(libraries, "blas", blas):
                return cloudpickle.dumps(cloudpickle.loads(call)(_worker_cache.job))
    except Exception as error:
        last = True
        return Failure.of(error, "on a worker")
    finally:
        if last:
            vars(_worker_cache).clear()


class ThreadWorkers(Workers):
    """Workers in this process, where a shallow copy of the job will do and nothing is pickled."""

    def __init__(self, pool: Pool, job: Any) -> None:
        super().__init__(pool, job)
        self.libraries = ThreadpoolController()
        self.share = max(1, thread_count() // pool.workers_per_node)

    def map(self, calls: Sequence[Call], last: bool) -> list[Any]:
        # scikit-learn swaps the process's warning filters, and workers that overlap in that leave
        # the wrong ones behind. Only one thread can put them back without the same risk.
        in_main = threading.current_thread() is threading.main_thread()
        restoring = warnings.catch_warnings() if in_main else nullcontext()
        with restoring, limit_threads(self.libraries, "blas", 1):
            return super().map(calls, last)

    def _submit(self, call: Call, last: bool, with_job: bool) -> Future[Any]:
        def serve() -> tuple[Any]:
            with use_executor(None), limit_threads(self.libraries, "openmp", self.share):
                return (call(copy(self.job)),)

        return self.pool.executor.submit(serve)

    def _unpack(self, answer: Any) -> Any:
        return answer[0]


def workers_for(pool: Pool, job: Any) -> Workers:
    return (ThreadWorkers if isinstance(pool.executor, ThreadPoolExecutor) else Workers)(pool, job)
