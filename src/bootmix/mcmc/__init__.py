"""Markov chain Monte Carlo, and its diagnostics. It can stand in for `emcee`."""

import typing as _typing
from importlib import import_module as _import_module

from bootmix._core.storage import publish as _publish
from bootmix.mcmc import autocorr, backends, moves, utils
from bootmix.mcmc._diagnostics import ess, mcse, rhat
from bootmix.mcmc._emcee import layout as _layout
from bootmix.mcmc._emcee.backends.hdf import EMCEE_VERSION as _EMCEE_VERSION
from bootmix.mcmc._emcee.sampler import EnsembleSampler
from bootmix.mcmc._emcee.state import State
from bootmix.mcmc._emcee.walkers import walkers_independent
from bootmix.mcmc._finite import MarkovChain
from bootmix.mcmc._samplers.gibbs import gibbs
from bootmix.mcmc._samplers.metropolis import metropolis_hastings
from bootmix.mcmc._samplers.nuts import nuts
from bootmix.mcmc._samplers.sequential import sequential_monte_carlo
from bootmix.mcmc._trace import Expectation, Trace

# These need scikit-learn, which is slow to import, so they load when first asked for.
_MODELS = {
    "sample_linear_regression": "regression",
    "sample_logistic_regression": "regression",
    "sample_mixture": "mixture",
}
if _typing.TYPE_CHECKING:
    from bootmix.mcmc._models.mixture import sample_mixture
    from bootmix.mcmc._models.regression import sample_linear_regression, sample_logistic_regression

__all__ = [
    "EnsembleSampler",
    "Expectation",
    "MarkovChain",
    "State",
    "Trace",
    "autocorr",
    "backends",
    "ess",
    "gibbs",
    "mcse",
    "metropolis_hastings",
    "moves",
    "nuts",
    "rhat",
    "sample_linear_regression",
    "sample_logistic_regression",
    "sample_mixture",
    "sequential_monte_carlo",
    "utils",
    "walkers_independent",
]
__version__ = _EMCEE_VERSION
_publish(globals())
_layout.register_modules()


def __dir__() -> list[str]:
    return [*globals(), *_MODELS]


def __getattr__(name: str) -> object:
    if name in _MODELS:
        globals()[name] = getattr(_import_module(f"{__name__}._models.{_MODELS[name]}"), name)
        _publish(globals())
        return globals()[name]
    return _layout.submodule(__name__, name)
