"""Gaussian mixtures by EM. `GaussianMixture` is a drop-in for scikit-learn's."""

from bootmix.mixture._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]
