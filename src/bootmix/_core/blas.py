"""Hold BLAS to one thread for the small algebra between kernels.

Its threads would spin on the cores that the next kernel needs, and its rounding can depend on
their number.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import current_thread, main_thread

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from bootmix._core.threads import limit_threads

_blas = ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    # The limit is the whole process's, so threads that set it in turn would leave it set.
    with limit_threads(_blas, "blas", 1) if current_thread() is main_thread() else nullcontext():
        yield
