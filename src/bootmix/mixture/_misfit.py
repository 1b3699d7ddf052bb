"""Signs that a mixture has missed the clusters in its data."""

import numpy as np
from scipy.special import ndtr

from bootmix._core.arrays import Array
from bootmix.mixture._parameters import Parameters

# The halves of a Gaussian cloud are 2.7 of their standard deviations apart; of a uniform one, 3.5.
APART = 4


def has_neighbours(fit: Parameters) -> bool:
    """Whether two components are so close that they may be pieces of one cloud."""
    for c, mean in enumerate(fit.means):
        gaps, factor = fit.means - mean, fit.factors if fit.kind == "tied" else fit.factors[c]
        whitened = gaps @ factor if fit.matrices else gaps * factor
        if np.count_nonzero(np.vecdot(whitened, whitened) < APART**2) > 1:
            return True
    return False


def directions(standard: Array) -> Array:
    """Where clusters may show in standardised rows, as columns that give unit variance.

    They are the features, the principal axes, and the two directions of least kurtosis (Pena and
    Prieto 2001). Those do not depend on how the features were mixed or scaled.
    """
    n, d = standard.shape
    variances, axes = np.linalg.eigh(standard.T @ standard / n)
    kept = variances > 1e-12 * variances[-1]
    axes = axes[:, kept] / np.sqrt(variances[kept])
    whitened = standard @ axes
    # The fourth moments give a first guess, and FastICA's fixed-point steps sharpen it.
    flattest = np.linalg.eigh(whitened.T * np.vecdot(whitened, whitened) @ whitened)[1][:, :2]
    for _ in range(4):
        along = whitened @ flattest
        flattest = whitened.T @ (along * along * along) / n - 3 * flattest
        flattest /= np.sqrt(np.vecdot(flattest.T, flattest.T))
    return np.hstack([np.eye(d), axes, axes @ flattest])


def misfits(fit: Parameters, centre: Array, axes: Array, along: Array) -> Array:
    """For each axis, the log-likelihood per row that the mixture's marginal leaves unexplained.

    `along` is (axis, row), for the rows less `centre`. They are cut into bins of equal counts, and
    the result is the Kullback-Leibler divergence of the bins' probabilities, less its usual bias.
    """
    ordered, n = np.sort(along), along.shape[1]
    n_bins = int(np.sqrt(n))
    cuts = np.arange(n_bins + 1) * n // n_bins
    edges = (ordered[:, cuts[1:-1] - 1] + ordered[:, cuts[1:-1]]) / 2
    if fit.matrices:
        variances = np.vecdot(axes.T @ fit.covariances, axes.T)
    else:
        variances = fit.covariances @ axes**2
    scores = (edges - ((fit.means - centre) @ axes)[..., None]) / np.sqrt(variances)[..., None]
    below = np.zeros((len(along), n_bins + 1))
    below[:, 1:-1], below[:, -1] = np.einsum("c,cab->ab", fit.weights, ndtr(scores)), 1
    expected, seen = below[:, 1:] - below[:, :-1], (cuts[1:] - cuts[:-1]) / n
    # A bin that holds one repeated value has no width. It shows rounding, and not a cluster.
    ratios = np.divide(seen, expected, out=np.ones_like(expected), where=expected > 1e-9)
    return np.log(ratios) @ seen - n_bins / (2 * n)
