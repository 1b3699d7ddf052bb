"""Count the workers behind a Dask executor, and notice when it has none.

The executor does not say which client made it. So a first task reports the identity of its
scheduler, and from then on the current client is asked, if it is connected to that scheduler.
"""

import math
import warnings
from collections import Counter
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from time import monotonic
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4
from weakref import WeakKeyDictionary

PATIENCE_SECONDS = 20  # Dask would wait for ever for a worker to join
STILL_WAITING = "The Dask executor has not started a task yet. Check that its cluster has workers."

_scheduler_ids: WeakKeyDictionary[Executor, str] = WeakKeyDictionary()


def is_dask(executor: Executor) -> bool:
    return type(executor).__module__.startswith("distributed.")


def slots_by_host(executor: Executor) -> Counter[str | None]:
    """How many tasks each host can run at once."""
    if client := _own_client(executor):
        threads = client.nthreads()
    else:
        probe = executor.submit(_describe_cluster, uuid4().hex)
        _scheduler_ids[executor], threads = wait_for_any([probe], executor).pop().result()
    return Counter(urlsplit(address).hostname for address in Counter(threads).elements())


def wait_for_any(futures: Collection[Future[Any]], executor: Executor) -> set[Future[Any]]:
    """The futures that are done, once there is one. The executor may be of any kind."""
    seen_at, warn_at = monotonic(), monotonic() + PATIENCE_SECONDS
    while not (done := wait(futures, min(PATIENCE_SECONDS / 6, 0.5), FIRST_COMPLETED).done):
        if not is_dask(executor) or _may_have_workers(executor):
            seen_at = monotonic()
            if not (is_dask(executor) and _is_unseen(executor)):  # other work may be about to end
                warn_at = max(warn_at, seen_at + PATIENCE_SECONDS)
            elif seen_at > warn_at:
                warn_at = math.inf
                warnings.warn(STILL_WAITING, RuntimeWarning, stacklevel=2)
        elif monotonic() - seen_at > PATIENCE_SECONDS:
            for future in futures:
                future.cancel()
            raise BrokenExecutor(
                f"The executor has had no workers for {PATIENCE_SECONDS} s. If they are queued, "
                "call `client.wait_for_workers(n)` first."
            )
    return done


def _describe_cluster(unique: str) -> tuple[str, dict[str, int]]:
    """Runs on a worker. Without a `unique` argument, Dask could reuse an earlier answer."""
    from distributed import get_client

    client: Any = get_client()
    return client.scheduler_info()["id"], client.nthreads()


def _may_have_workers(executor: Executor) -> bool:
    """Until the first task has run, the current client is the best guess at the executor's."""
    client = _own_client(executor) if executor in _scheduler_ids else _current_client()
    return not client or bool(client.nthreads())


def _is_unseen(executor: Executor) -> bool:
    """Whether it has run nothing, and the current client shows no work that could hold it up."""
    client = _current_client()
    return executor not in _scheduler_ids and not (client and any(client.processing().values()))


def _own_client(executor: Executor) -> Any:
    """The current client, if it is known to be connected to the executor's scheduler."""
    client = _current_client() if executor in _scheduler_ids else None
    return client if client and client.scheduler_info()["id"] == _scheduler_ids[executor] else None


def _current_client() -> Any:
    from distributed import Client

    try:
        return Client.current()  # type: ignore[no-untyped-call]
    except ValueError:
        return None
