"""Plots of bootmix's results. They need Matplotlib, which ``bootmix[plot]`` installs.

Each function draws one plot, on new axes or on those passed as `ax`, and returns the axes.
"""

from bootmix._core.storage import publish as _publish
from bootmix.plot._chains import autocorrelation, trace
from bootmix.plot._corner import corner
from bootmix.plot._distributions import bootstrap_distribution
from bootmix.plot._intervals import intervals
from bootmix.plot._mixtures import em_log_likelihood, mixture_density, mixture_ellipses
from bootmix.plot._models import bias_variance, inclusion_probabilities, model_comparison
from bootmix.plot._predictions import predictive_band
from bootmix.plot._regressions import posterior_curves, regression_band

__all__ = [
    "autocorrelation",
    "bias_variance",
    "bootstrap_distribution",
    "corner",
    "em_log_likelihood",
    "inclusion_probabilities",
    "intervals",
    "mixture_density",
    "mixture_ellipses",
    "model_comparison",
    "posterior_curves",
    "predictive_band",
    "regression_band",
    "trace",
]
_publish(globals())
