"""Where the classes and functions that the pickles of 0.1.0 name are to be found today.

Those pickles name private modules, some of which do not exist. Each of these gets a stand-in that
looks a name up when pickle asks for it, so that nothing is imported before it is needed.
"""

import sys
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

MODULES = """
    _runtime _runtime.config _runtime.executors _runtime.records _runtime.results
    ensemble._draws ensemble._forest
    inference._likelihood inference._surface
    linear_model._evidence linear_model._logistic linear_model._prior linear_model._scatter
    linear_model._solution linear_model._summary
    mcmc._ensemble mcmc._ensemble_model mcmc._gibbs mcmc._linear mcmc._logistic mcmc._metropolis
    mcmc._mixture mcmc._store
    stats._schemes
"""
# What they held that the packages around them export. Python searches all loaded modules for other
# names too, and that must not import anything.
EXPORTED = """
    ConfidenceInterval SavedDraws Summary read_checkpoint show_config use_executor
    LikelihoodResult maximum_likelihood LogisticRegression
    EnsembleSampler State gibbs metropolis_hastings
    sample_linear_regression sample_logistic_regression sample_mixture
    Bayesian Block Clustered Parametric Stratified
"""
PRIVATE_CLASSES = {
    "Readable": "mcmc._emcee.backends.memory:ChainGetters",
    "Reporting": "linear_model._output.summary:SummaryMixin",
    "Committee": "ensemble._bagged.members:EstimatorList",
    "Draws": "ensemble._members.draws:MemberDraws",
    "Forest": "ensemble._trees.forest:Forest",
    "Surface": "inference._objective:Objective",
    "_Model": "inference._log_likelihood:LogLikelihood",
    "Spectrum": "linear_model._fitting.evidence:MarginalLikelihood",
    "Prior": "linear_model._fitting.prior:Prior",
    "Scatter": "linear_model._fitting.scatter:Scatter",
    "Solution": "linear_model._fitting.solution:LeastSquaresFit",
    "WideRidgeSolution": "linear_model._fitting.solution:WideRidgeFit",
    "_Solution": "linear_model._fitting.likelihood.fit:LogisticFit",
    "LogProbability": "mcmc._emcee.arguments:LogProbability",
    "Store": "mcmc._emcee.backends.memory:MemoryBackend",
}


def register_modules() -> None:
    for module in MODULES.split():
        stand_in = sys.modules[f"bootmix.{module}"] = ModuleType(f"bootmix.{module}")
        package = stand_in.__name__.rpartition(".")[0].removesuffix("._runtime")
        vars(stand_in).update(__path__=[], __getattr__=partial(_find, package))


def _find(package: str, name: str) -> Any:
    if name in PRIVATE_CLASSES:
        return resolve_name(f"bootmix.{PRIVATE_CLASSES[name]}")
    if name in EXPORTED.split() and name in import_module(package).__all__:
        return resolve_name(f"{package}:{name}")
    raise AttributeError(name)
