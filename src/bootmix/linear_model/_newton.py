"""Forwards to `_fitting.newton`."""

from bootmix.linear_model._fitting.newton import LogisticLikelihood as Likelihood

__all__ = ["Likelihood"]
