"""Inference for a user's own model: maximum likelihood, Laplace's method, EM, and proportions."""

from bootmix.inference._beta_binomial import beta_binomial
from bootmix.inference._em import expectation_maximization
from bootmix.inference._laplace import laplace_approximation
from bootmix.inference._likelihood import maximum_likelihood

__all__ = [
    "beta_binomial",
    "expectation_maximization",
    "laplace_approximation",
    "maximum_likelihood",
]
