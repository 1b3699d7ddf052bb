"""Gaussian mixtures by EM and by variational inference. Both are drop-ins for scikit-learn's."""

from bootmix._core.storage import publish as _publish
from bootmix.mixture._bayesian_mixture import BayesianGaussianMixture
from bootmix.mixture._gaussian_mixture import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture"]
_publish(globals())
