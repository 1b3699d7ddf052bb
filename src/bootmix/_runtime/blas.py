"""Hold BLAS to one thread for the small algebra between kernels.

Its threads would spin on the cores that the next kernel needs, and its rounding can depend on
their number.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_blas = ThreadpoolController().select(user_api="blas")
# The limit is the whole process's, so it lasts until the last Python thread has left.
_limit, _lock, _users = ExitStack(), Lock(), 0
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@contextmanager
def serial_blas() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_blas.limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
