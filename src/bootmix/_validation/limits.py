"""Refuse a size that cannot fit, before any work is done."""

import os
import resource

ALWAYS_FITS = 2**20  # bytes; the interpreter itself takes more


def require_memory(n_bytes: int, cause: str) -> None:
    """Refuse at once a result that this process could never hold."""
    if n_bytes < ALWAYS_FITS:
        return
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]  # `ulimit -v`, or -1
    if n_bytes > (most := allowed if 0 < allowed < installed else installed):
        raise ValueError(
            f"{cause} needs {n_bytes / 2**30:.3g} GiB of memory, and this process can have "
            f"{most / 2**30:.3g} GiB. Reduce that size, or allow the process more memory."
        )
