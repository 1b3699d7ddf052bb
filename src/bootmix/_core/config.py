"""A report of the build and the machine, for bug reports and benchmarks."""

import platform
from importlib.metadata import version
from typing import Any

from bootmix._core import kernels
from bootmix._core.kernels.machine import BOUNDSCHECK, COMPILER, OPENMP, VARIANTS
from bootmix._core.threads import thread_count


def configuration() -> dict[str, Any]:
    return {
        "bootmix": version("bootmix"),
        "CPU variant": kernels.variant,
        "supported variants": ", ".join(VARIANTS),
        "threads": thread_count(),
        "OpenMP": OPENMP,
        "bounds checks": BOUNDSCHECK,
        "compiler": COMPILER,
        "platform": platform.platform(),
        "Python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }


def show_config() -> None:
    """Print the CPU variant, thread count, build options and versions in use.

    Examples
    --------
    >>> import bootmix
    >>> bootmix.show_config()
    bootmix ...
    CPU variant ...
    threads ...
    """
    for name, value in configuration().items():
        print(f"{name:<20}{value}")
