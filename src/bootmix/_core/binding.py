"""Load OpenMP so that binding its threads leaves every library all of the process's cores.

When asked to bind threads, GNU OpenMP lists the cores that the loading thread may use, and then
binds that thread to the first. A second copy, and scikit-learn ships one, would find only that core
and put all its threads there.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


@contextmanager
def unbound() -> Iterator[None]:
    """Let the block see the cores that an earlier OpenMP saw, and undo any binding afterwards."""
    if sys.platform != "linux" or not any(map(os.environ.get, BINDING_VARIABLES)):
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before | _cores_hidden_by_binding(before))
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _cores_hidden_by_binding(allowed: set[int]) -> set[int]:
    """The places of each loaded OpenMP that has bound this thread to its first place."""
    from threadpoolctl import ThreadpoolController

    cores: set[int] = set()
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        openmp, places = ctypes.CDLL(library.filepath), []
        for place in range(openmp.omp_get_num_places()):
            numbers = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, numbers)
            places.append(set(numbers))
        if places[:1] == [allowed]:
            cores.update(*places)
    return cores
