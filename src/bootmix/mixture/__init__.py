"""Gaussian mixtures by EM. `GaussianMixture` is a drop-in for scikit-learn's."""

from bootmix._core.storage import publish as _publish
from bootmix.mixture._gaussian_mixture import GaussianMixture

__all__ = ["GaussianMixture"]
_publish(globals())
