"""Keep a second job from writing the same checkpoint, on this node or any other."""

import fcntl
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Linux's F_OFD_SETLK takes a POSIX record lock that belongs to the open file, not to the process.
# So it keeps out other threads too, and survives when `read_checkpoint` closes the same file.
SET_RECORD_LOCK = 37
WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)

_descriptors: set[int] = set()


def _drop_locks() -> None:
    """A forked worker would otherwise hold the lock for as long as it lived."""
    while _descriptors:
        os.close(_descriptors.pop())


os.register_at_fork(after_in_child=_drop_locks)


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """A descriptor of the file, which is created if need be, for as long as the lock is held."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    _descriptors.add(descriptor)
    try:
        try:
            _lock(descriptor)
        except (BlockingIOError, PermissionError):
            raise RuntimeError(
                f"Another job is writing the checkpoint {path}. Give each job a path of its own."
            ) from None
        except OSError as error:
            error.add_note(
                f"A checkpoint needs a file system with locks, unlike that of {path}. Choose a "
                "`checkpoint` path on another file system, such as a local disk."
            )
            raise
        yield descriptor
    finally:
        _descriptors.discard(descriptor)
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    """Release 0.1.0 takes only `flock`, which GPFS keeps to one node. Record locks reach all."""
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if sys.platform != "linux":
        return
    try:
        fcntl.fcntl(descriptor, SET_RECORD_LOCK, WHOLE_FILE)
    except (BlockingIOError, PermissionError):
        # NFS makes `flock` a record lock, so the lock in the way may be the one just taken.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        fcntl.fcntl(descriptor, SET_RECORD_LOCK, WHOLE_FILE)
