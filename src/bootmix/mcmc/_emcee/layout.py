"""emcee's smaller modules, such as `emcee.state`, under the same names in `bootmix.mcmc`.

Each is a stand-in that looks a name up when it is asked for.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

PACKAGE = "bootmix.mcmc"
# For each module, where its names are. A leading dot stands for the package.
MODULES = {
    "ensemble": """.:EnsembleSampler .:walkers_independent
        ._emcee.arguments:ndarray_to_list_of_dicts""",
    "state": ".:State",
    "model": "._emcee.moves.bases:Model",
    "pbar": "._emcee.progress:get_progress_bar",
    "backends.backend": ".backends:Backend",
    "backends.hdf": """.backends:HDFBackend .backends:TempHDFBackend
        ._emcee.backends.hdf:does_hdf5_support_longdouble""",
    "moves.de": ".moves:DEMove",
    "moves.de_snooker": ".moves:DESnookerMove",
    "moves.gaussian": ".moves:GaussianMove",
    "moves.kde": ".moves:KDEMove",
    "moves.mh": ".moves:MHMove",
    "moves.move": ".moves:Move",
    "moves.red_blue": ".moves:RedBlueMove",
    "moves.stretch": ".moves:StretchMove",
    "moves.walk": ".moves:WalkMove",
    # emcee passes these on from other packages too.
    "interruptible_pool": "InterruptiblePool=multiprocessing.pool:Pool",
    "mpi_pool": "schwimmbad:MPIPool",
    "ptsampler": "PTSampler=ptemcee:Sampler",
}


def register_modules() -> None:
    for module, entries in MODULES.items():
        places = {}
        for entry in entries.split():
            alias, _, place = entry.rpartition("=")
            full = PACKAGE + place.replace(".:", ":") if place[0] == "." else place
            places[alias or place.partition(":")[2]] = full
        stand_in = sys.modules[f"{PACKAGE}.{module}"] = ModuleType(f"{PACKAGE}.{module}")
        vars(stand_in).update(__all__=list(places), __getattr__=partial(_find, module, places))


def submodule(package: str, name: str) -> ModuleType:
    """For the `__getattr__` of a module that has some of these below it."""
    if f"{package}.{name}".removeprefix(f"{PACKAGE}.") not in MODULES:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return sys.modules[f"{package}.{name}"]


def _find(module: str, places: dict[str, str], name: str) -> Any:
    if name not in places:
        raise AttributeError(f"module '{PACKAGE}.{module}' has no attribute {name!r}")
    try:
        return resolve_name(places[name])
    except ImportError:  # as in emcee, only its use fails
        return partial(_refuse, name, places[name].partition(":")[0])


def _refuse(name: str, package: str, /, *args: Any, **kwargs: Any) -> None:
    raise ImportError(
        f"{name} comes from the package {package}, which is not installed. Install it with `pip "
        f"install {package}`."
    )
