"""Inference for a user's own model: maximum likelihood, Laplace's method, EM, and proportions."""

from bootmix._core.storage import publish as _publish
from bootmix.inference._beta_binomial import BetaBinomialResult, beta_binomial
from bootmix.inference._em import EMResult, expectation_maximization
from bootmix.inference._laplace import LaplaceResult, laplace_approximation
from bootmix.inference._maximum_likelihood import LikelihoodResult, maximum_likelihood
from bootmix.inference._model_probabilities import model_probabilities

__all__ = [
    "BetaBinomialResult",
    "EMResult",
    "LaplaceResult",
    "LikelihoodResult",
    "beta_binomial",
    "expectation_maximization",
    "laplace_approximation",
    "maximum_likelihood",
    "model_probabilities",
]
_publish(globals())
