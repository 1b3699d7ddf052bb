"""Give each of an executor's workers a copy of one job, once, and make calls on the copies."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import copy
from typing import Any
from uuid import uuid4

import cloudpickle
from threadpoolctl import ThreadpoolController

from bootmix._runtime.executors import Pool, use_executor
from bootmix._runtime.failures import Failure
from bootmix._runtime.threads import thread_count

Call = Callable[[Any], Any]  # takes the job


class Workers:
    """Workers in other processes. Each keeps its copy until its last call, or its next job."""

    def __init__(self, pool: Pool, job: Any) -> None:
        self.pool, self.job, self.key = pool, job, uuid4().hex
        self.packed = b""

    def map(self, calls: Sequence[Call], last: bool) -> list[Any]:
        """The results in order. The first exception cancels the calls that have not begun."""
        results: list[Any] = [None] * len(calls)
        waiting: dict[Future[Any], int] = {}
        with self._dispatching():
            try:
                first = not self.packed
                for number, call in enumerate(calls):
                    waiting[self._submit(call, last, with_job=first)] = number
                while waiting:
                    for future in wait(waiting, return_when=FIRST_COMPLETED).done:
                        number = waiting.pop(future)
                        if (answer := future.result()) is None:  # that worker lacks the job
                            waiting[self._submit(calls[number], last, with_job=True)] = number
                        else:
                            results[number] = self._unpack(answer)
            finally:
                for future in waiting:
                    future.cancel()
        return results

    @contextmanager
    def _dispatching(self) -> Iterator[None]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Dask's, about the data
            yield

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
        return self.pool.executor.submit(
            _serve, self.key, job, cloudpickle.dumps(call), self.pool.sharers, last
        )

    def _unpack(self, answer: Any) -> Any:
        if isinstance(answer, Failure):
            raise answer.original()
        return cloudpickle.loads(answer)


_held = threading.local()
_loading = threading.Lock()  # listing the loaded libraries while a thread loads one can deadlock


def _serve(
    key: str, packed: bytes | None, call: bytes, sharers: int, last: bool
) -> bytes | Failure | None:
    try:
        with use_executor(None):  # a forked worker inherits the caller's
            with _loading:
                if getattr(_held, "key", None) != key:
                    if packed is None:
                        return None
                    _held.job, _held.key = cloudpickle.loads(packed), key
                libraries = ThreadpoolController()
            with libraries.limit(limits=max(1, thread_count() // sharers)):
                return cloudpickle.dumps(cloudpickle.loads(call)(_held.job))
    except Exception as error:
        last = True
        return Failure.of(error, "on a worker")
    finally:
        if last:
            vars(_held).clear()


class Threads(Workers):
    """Workers in this process, where a shallow copy of the job will do and nothing is pickled."""

    def __init__(self, pool: Pool, job: Any) -> None:
        super().__init__(pool, job)
        self.libraries, self.share = ThreadpoolController(), max(1, thread_count() // pool.sharers)

    @contextmanager
    def _dispatching(self) -> Iterator[None]:
        # Threads that overlap in `catch_warnings` leave its filters behind.
        with warnings.catch_warnings(), self.libraries.limit(limits=self.share, user_api="blas"):
            yield

    def _submit(self, call: Call, last: bool, with_job: bool) -> Future[Any]:
        def serve() -> tuple[Any]:
            with (
                use_executor(None),
                self.libraries.select(user_api="openmp").limit(limits=self.share),
            ):
                return (call(copy(self.job)),)

        return self.pool.executor.submit(serve)

    def _unpack(self, answer: Any) -> Any:
        return answer[0]


def workers_for(pool: Pool, job: Any) -> Workers:
    return (Threads if isinstance(pool.executor, ThreadPoolExecutor) else Workers)(pool, job)
