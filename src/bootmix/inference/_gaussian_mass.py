"""The mass that a standard Gaussian has on the near side of some planes."""

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from bootmix._core.arrays import Array


def sobol_points(n_dimensions: int, log2_count: int) -> Array:
    """Sobol's points, each moved to the middle of its cell. They are the same on every call."""
    from scipy.stats import qmc  # slow to import

    half_cell = 0.5 ** (log2_count + 1)
    return qmc.Sobol(n_dimensions, scramble=False).random_base2(log2_count) + half_cell


def log_mass(normals: Array, distances: Array) -> tuple[float, float]:
    """log P(normals z <= distances), for normals of length 1, and a bound on its error.

    This is Genz's (1992) method. In coordinates where each plane involves only the first few, each
    coordinate in turn is drawn within the interval that the earlier ones leave it. The mass is the
    mean product of the intervals' probabilities.
    """
    loadings = _triangular(normals, distances)
    size = loadings.shape[1]
    last = size - 1 - np.argmax(np.abs(loadings[:, ::-1]) > 1e-6, axis=1)
    uniforms = sobol_points(size, 14) if size > 1 else np.full((1, 1), 0.5)
    z, logs = np.zeros_like(uniforms), np.zeros(len(uniforms))
    for k in range(size):
        rows = loadings[last == k]
        ends = (distances[last == k] - z[:, :k] @ rows[:, :k].T) / rows[:, k]
        low = ends.max(axis=1, where=rows[:, k] < 0, initial=-np.inf)
        high = ends.min(axis=1, where=rows[:, k] > 0, initial=np.inf)
        log_chance, z[:, k] = _within(low, high, uniforms[:, k])
        logs += log_chance
    total = logsumexp(logs)
    error = np.sqrt(max(np.exp(2 * (logs - total)).sum() - 1 / len(logs), 0))
    return float(total - np.log(len(logs))), float(error)


def _triangular(normals: Array, distances: Array) -> Array:
    """The normals in new coordinates. The plane that is likeliest to bind gives the next axis."""
    rest, room, columns = normals.copy(), distances.copy(), []
    while ((lengths := np.linalg.norm(rest, axis=1)) > 1e-5).any():
        tightness = np.where(lengths > 1e-5, room / lengths, np.inf)
        first = np.argmin(tightness)
        axis = rest[first] / lengths[first]
        columns.append(rest @ axis)
        rest -= np.outer(columns[-1], axis)
        median = ndtri_exp(log_ndtr(tightness[first]) - np.log(2))
        room -= columns[-1] * median
    return np.transpose(columns)


def _within(low: Array, high: Array, uniforms: Array) -> tuple[Array, Array]:
    """The log of each interval's probability, and a quantile within it."""
    sign = np.where(low + high > 0, -1, 1)  # the lower tail keeps its digits
    bottom, top = np.where(sign > 0, [log_ndtr(low), log_ndtr(high)], log_ndtr([-high, -low]))
    share = np.maximum(-np.expm1(bottom - top), 0)
    uniforms = np.where(sign > 0, 1 - uniforms, uniforms)
    return top + np.log(share), sign * ndtri_exp(top + np.log1p(-share * uniforms))
