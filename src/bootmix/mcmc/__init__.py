"""Markov chain Monte Carlo, and its diagnostics. It can stand in for `emcee`."""

from bootmix import __version__ as __version__
from bootmix.mcmc import autocorr, moves
from bootmix.mcmc._diagnostics import ess, mcse, rhat
from bootmix.mcmc._ensemble import EnsembleSampler
from bootmix.mcmc._finite import MarkovChain
from bootmix.mcmc._gibbs import gibbs
from bootmix.mcmc._linear import sample_linear_regression
from bootmix.mcmc._logistic import sample_logistic_regression
from bootmix.mcmc._metropolis import metropolis_hastings
from bootmix.mcmc._mixture import sample_mixture
from bootmix.mcmc._store import State
from bootmix.mcmc._trace import Trace

__all__ = [
    "EnsembleSampler",
    "MarkovChain",
    "State",
    "Trace",
    "autocorr",
    "ess",
    "gibbs",
    "mcse",
    "metropolis_hastings",
    "moves",
    "rhat",
    "sample_linear_regression",
    "sample_logistic_regression",
    "sample_mixture",
]


def __getattr__(name: str) -> object:
    advice = "Backends work here: `from emcee import backends`, and pass one as `backend=`."
    if name != "backends":
        advice = "If it is emcee's, import it from emcee, or see `metropolis_hastings`."
    raise AttributeError(f"bootmix.mcmc has no {name!r}. {advice}")
