"""`use_executor`: which executor gets independent work, and how many workers it has."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from bootmix._execution.dask_cluster import is_dask, slots_by_host
from bootmix._validation.settings import whole_number


class Pool(NamedTuple):
    executor: Executor
    n_workers: int
    workers_per_node: int  # they divide the node's threads among them


_chosen: ContextVar[tuple[Executor, int | None] | None] = ContextVar("executor", default=None)


@contextmanager
def use_executor(executor: Executor | None, n_workers: int | None = None) -> Iterator[None]:
    """Send independent work to an executor, for the length of a ``with`` block.

    Resamples, chains, trees, restarts and subsets are shared among the executor's workers. The
    results are bit-identical to those of a local run on the same CPU variant.

    Parameters
    ----------
    executor : concurrent.futures.Executor or None
        Where to send the work: one of the standard library's pools, one from `mpi4py.futures`, or
        Dask's ``client.get_executor()``. None keeps the work in this process. The executor is left
        running when the block ends.
    n_workers : int, optional
        How many tasks to send at once. For the executors above, the default is their number of
        workers. For any other, it is the number of CPUs on this machine.

    Yields
    ------
    None
        The block needs no ``as`` clause.

    Examples
    --------
    >>> from concurrent.futures import ThreadPoolExecutor
    >>> import bootmix
    >>> from bootmix.stats import bootstrap
    >>> with ThreadPoolExecutor(2) as pool, bootmix.use_executor(pool):
    ...     result = bootstrap((range(100),), lambda x: x.max() - x.mean(), rng=0)
    >>> print(result.standard_error.round(1))
    2.9
    """
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"`executor` must be a concurrent.futures.Executor, not {executor!r:.60}.")
    if hasattr(executor, "get_executor"):
        raise TypeError("`executor` is a Dask client. Pass `client.get_executor()`.")
    if n_workers is not None:
        n_workers = whole_number(n_workers, 1, "`n_workers` must be a positive integer or None.")
    token = _chosen.set(None if executor is None else (executor, n_workers))
    try:
        yield
    finally:
        _chosen.reset(token)


def current_pool() -> Pool | None:
    if (chosen := _chosen.get()) is None:
        return None
    executor, given = chosen
    n_workers, per_node = _count_workers(executor)
    return Pool(executor, given or n_workers or 1, min(per_node, given or per_node))


def _count_workers(executor: Any) -> tuple[int, int]:
    """The workers, and the most that share a node. `Executor` has no common way to say."""
    if hasattr(executor, "num_workers"):  # mpi4py, whose ranks already know their share
        return executor.num_workers, 1
    if is_dask(executor):
        slots = slots_by_host(executor)
        return slots.total(), max(slots.values(), default=1)
    n_workers = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
    return n_workers, n_workers
