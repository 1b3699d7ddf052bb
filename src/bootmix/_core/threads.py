"""How many threads a kernel may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from bootmix._core.contention import Contention
from bootmix._core.kernels.machine import max_threads

# Less work than this does not repay waking a thread.
SECONDS_PER_THREAD = 20e-6
# On a busy machine, less than this does not repay waiting for the thread to be given a core.
SECONDS_PER_THREAD_IF_BUSY = 20e-3

_contention = Contention()


def _began_as_a_fork() -> bool:
    """Linux marks a process that has not run `exec` since its fork with the flag 0x40."""
    status = Path("/proc/self/stat")
    return status.exists() and bool(int(status.read_bytes().rpartition(b")")[2].split()[6]) & 0x40)


# GNU OpenMP's workers do not survive a fork, and a child that calls on them waits for ever. Another
# library may have started them, before bootmix was imported.
_forked = _began_as_a_fork()


def _note_fork() -> None:
    global _forked
    _forked = True


os.register_at_fork(after_in_child=_note_fork)


# What OpenMP offered before a limit on BLAS lowered it; see `limit_threads`.
_offered: ContextVar[int] = ContextVar("offered", default=0)


def thread_count(seconds: float = math.inf) -> int:
    """Threads for work that would take one thread about `seconds`."""
    if _forked:
        return 1
    offered = _offered.get() or max_threads()
    count = int(min(offered, cgroup_cpus(), _rank_share, seconds / SECONDS_PER_THREAD)) or 1
    if count > max(seconds / SECONDS_PER_THREAD_IF_BUSY, 1) and _contention.is_high(count):
        return int(seconds / SECONDS_PER_THREAD_IF_BUSY) or 1
    return count


@contextmanager
def limit_threads(libraries: Any, user_api: str, most: int) -> Iterator[None]:
    """Lower the limits of a ThreadpoolController's "blas" or "openmp" libraries, and raise none.

    An OpenBLAS that is built on OpenMP shares OpenMP's limit, so lowering its limit would take the
    kernels' threads too. They are told their number, so they can keep it.
    """
    before = max_threads()
    with ExitStack() as stack:
        for library in libraries.lib_controllers:
            if library.user_api == user_api and (library.num_threads or 0) > most:
                stack.enter_context(libraries.select(filepath=library.filepath).limit(limits=most))
        if user_api == "blas" and max_threads() < before:
            stack.callback(_offered.reset, _offered.set(_offered.get() or before))
        yield


@cache
def cgroup_cpus(root: Path = Path("/")) -> float:
    """The tightest CPU quota, rounded up, on this process's control group or one above it."""
    memberships = root / "proc/self/cgroup"
    cpus = math.inf
    for line in memberships.read_text().splitlines() if memberships.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError):  # a container sees only some of the levels
                text = " ".join((root / mount / level / name).read_text() for name in files)
                quota, period = text.split()
                if quota.isdecimal():  # "max" and -1 mean no quota
                    cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


def _share_of_node() -> float:
    """The ranks that `mpiexec` starts on a node divide its CPUs, unless they are given a number."""
    ranks = os.environ.get("MPI_LOCALNRANKS") or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    if not ranks or os.environ.get("OMP_NUM_THREADS") or os.environ.get("SLURM_CPUS_PER_TASK"):
        return math.inf
    # A rank that the launcher has bound sees only its own share, so count the launcher's CPUs.
    cpus = len(os.sched_getaffinity(os.getppid())) if sys.platform == "linux" else max_threads()
    return min(max(cpus, max_threads()), cgroup_cpus()) // int(ranks)


_rank_share = _share_of_node()
