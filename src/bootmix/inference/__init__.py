"""Inference for a user's own model."""

from bootmix.inference._em import expectation_maximization

__all__ = ["expectation_maximization"]
