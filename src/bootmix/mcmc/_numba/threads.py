"""Keep a function that runs Numba's threads from being called by two of ours at once.

Numba's workqueue layer aborts the process if that happens. Its other layers survive, but may add
up a parallel sum in another order.
"""

import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_lock = threading.RLock()


def _renew_lock() -> None:
    """The thread that held it does not exist in a forked child."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


def runs_alone(parallel: bool | None) -> bool:
    """`parallel` says whether the function starts Numba's threads, or is None if unknown."""
    if parallel is not None:
        return parallel
    try:
        return sys.modules["numba"].threading_layer() == "workqueue"
    except (KeyError, AttributeError, ValueError):  # Numba is not loaded, or has no threads yet
        return False


def turn(parallel: bool | None) -> AbstractContextManager[Any]:
    """Hold this while calling the function."""
    return _lock if runs_alone(parallel) else nullcontext()


def usable_threads(parallel: bool | None, threads: int) -> int:
    return 1 if runs_alone(parallel) else threads
