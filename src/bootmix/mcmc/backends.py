"""Where an `EnsembleSampler` keeps its steps, as in emcee."""

from bootmix._core.storage import publish as _publish
from bootmix.mcmc._emcee import layout as _layout
from bootmix.mcmc._emcee.backends.hdf import HDFBackend, TempHDFBackend, get_test_backends
from bootmix.mcmc._emcee.backends.memory import Backend

__all__ = ["Backend", "HDFBackend", "TempHDFBackend", "get_test_backends"]
_publish(globals())


def __getattr__(name: str) -> object:
    return _layout.submodule(__name__, name)
