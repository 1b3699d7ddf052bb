"""Where an `EnsembleSampler` keeps its steps, as in emcee."""

from bootmix._core.storage import publish as _publish
from bootmix.mcmc._emcee import layout as _layout
from bootmix.mcmc._emcee.backend import Backend
from bootmix.mcmc._emcee.hdf import HDFBackend, TempHDFBackend, get_test_backends

__all__ = ["Backend", "HDFBackend", "TempHDFBackend", "get_test_backends"]
_publish(globals())


def __getattr__(name: str) -> object:
    return _layout.submodule(__name__, name)
