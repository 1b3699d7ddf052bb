"""Fit members side by side, and leave the warning filters of the process as they were."""

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import joblib
from numpy.exceptions import ComplexWarning, VisibleDeprecationWarning
from sklearn import config_context, get_config
from sklearn.utils import parallel

from bootmix._core.muting import muted
from bootmix._execution.batches import KernelPace, Pace


class _ActiveCalls:
    """The calls that are under way, and the filters from before the first of them."""

    lock = threading.Lock()
    n_calls = 0
    filters: list[Any]


# Another thread may hold the lock at the moment of a fork.
os.register_at_fork(after_in_child=lambda: setattr(_ActiveCalls, "lock", threading.Lock()))


@contextmanager
def filters_kept() -> Iterator[None]:
    """Remove the filters that scikit-learn's checks of input leave when threads overlap in them.

    Those checks use `catch_warnings`, which may also keep a copy of the filter of `muted`. Any
    other new filter is the user's or a library's, and stays.
    """
    with _ActiveCalls.lock:
        if not _ActiveCalls.n_calls:
            _ActiveCalls.filters = list(warnings.filters)
        _ActiveCalls.n_calls += 1
    try:
        yield
    finally:
        with _ActiveCalls.lock:
            _ActiveCalls.n_calls -= 1
            filters: Any = warnings.filters
            if not _ActiveCalls.n_calls and filters != _ActiveCalls.filters:
                filters[:] = [f for f in filters if f in _ActiveCalls.filters or not _is_stray(f)]


def _is_stray(entry: Any) -> bool:
    action, _, category, _, _ = entry
    if action == "error":
        return category in (ComplexWarning, VisibleDeprecationWarning)
    return getattr(category, "__module__", None) == muted.__module__


def processes_for(n_jobs: int | None, threads: bool) -> int:
    """How many other processes joblib would use, if asked to prefer `threads` or not."""
    backend = joblib.parallel.get_active_backend(prefer="threads" if threads else None)[0]
    if getattr(backend, "uses_threads", False) or (count := joblib.effective_n_jobs(n_jobs)) < 2:
        return 0
    return count


def call_each(
    calls: Iterable[Callable[[], Any]], n_jobs: int | None, threads: bool = False, verbose: int = 0
) -> list[Any]:
    """The results of the calls, on joblib's backend, under the caller's settings of scikit-learn.

    scikit-learn's `Parallel` empties and refills the warning filters in each task. That takes the
    caller's filters to another process, but in this one it would wreck those of other threads.
    """
    prefer = "threads" if threads else None
    if processes_for(n_jobs, threads):
        run = parallel.Parallel(n_jobs, prefer=prefer, verbose=verbose)
        return run(parallel.delayed(call)() for call in calls)
    context, configured = copy_context(), config_context(**get_config())
    tasks = (joblib.delayed(context.copy().run)(configured(call)) for call in calls)
    return joblib.Parallel(n_jobs, prefer=prefer, verbose=verbose)(tasks)


class FittingJob:
    """Calls `fit(member)` for each member, under the caller's settings of scikit-learn."""

    seconds = math.inf

    def __init__(self, fit: Callable[[int], Any]) -> None:
        self.fit, self.config = fit, get_config()

    def pace(self) -> Pace:
        return KernelPace(1, 1)

    def compute(self, start: int, stop: int) -> list[Any]:
        with config_context(**self.config):
            return [self.fit(member) for member in range(start, stop)]
