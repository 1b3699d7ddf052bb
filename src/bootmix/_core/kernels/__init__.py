"""The compiled kernels. `kernels.sums` is the build of `sums.pyx` for the chosen CPU variant."""

import os
import sys
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from bootmix._core.binding import unbound

# Importing `machine` loads OpenMP, which threadpoolctl can only limit once it is loaded.
with unbound():
    from bootmix._core.kernels.machine import VARIANTS

variant = os.environ.get("BOOTMIX_SIMD") or VARIANTS[-1]
if variant not in VARIANTS:
    raise ImportError(
        f"BOOTMIX_SIMD is {variant!r}, but this CPU runs only {', '.join(VARIANTS)}. Set that "
        "environment variable to one of those, or unset it."
    )


@cache
def _load(name: str, variant: str) -> ModuleType:
    try:
        return import_module(f"{__name__}.{name}_{variant}")
    except ModuleNotFoundError as error:
        raise AttributeError(f"There is no kernel {name!r}.") from error


if TYPE_CHECKING:
    from . import allocations as allocations
    from . import blocks as blocks
    from . import descend as descend
    from . import diagnostics as diagnostics
    from . import em as em
    from . import enumeration as enumeration
    from . import factors as factors
    from . import function as function
    from . import gather as gather
    from . import gradient as gradient
    from . import grow as grow
    from . import incomplete as incomplete
    from . import interpreter as interpreter
    from . import kmeans as kmeans
    from . import logistic as logistic
    from . import metropolis as metropolis
    from . import nuts as nuts
    from . import order as order
    from . import particles as particles
    from . import permutations as permutations
    from . import predict as predict
    from . import refit as refit
    from . import regressions as regressions
    from . import restricted as restricted
    from . import scatter as scatter
    from . import schemes as schemes
    from . import sorting as sorting
    from . import splitting as splitting
    from . import statistic as statistic
    from . import subset_gibbs as subset_gibbs
    from . import summaries as summaries
    from . import sums as sums
else:

    class _Package(ModuleType):
        """Keeps each kernel as an attribute, which is quick to find, until `variant` is set."""

        def __getattr__(self, name):
            kernel = vars(self)[name] = _found[name] = _load(name, variant)
            return kernel

        def __setattr__(self, name, value):
            while name == "variant" and _found:
                vars(self).pop(_found.popitem()[0], None)
            super().__setattr__(name, value)

    _found = {}
    sys.modules[__name__].__class__ = _Package
