"""Another start for EM, where k-means has cut across the clusters.

k-means measures distance in the columns' own units, so it divides the widest direction even if that
is only noise, and EM seldom recovers. Any other fit stays as it is, since it is scikit-learn's.
The search reads a bounded sample of the rows, and takes nothing from the user's `random_state`.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.special import ndtr

from bootmix._core.arrays import Array, scattered
from bootmix._core.blas import serial_blas
from bootmix.mixture._diagnosis import degenerate_components
from bootmix.mixture._e_step import e_step
from bootmix.mixture._em import EM, FAILURES, EMPath, MaximumLikelihood, em_step
from bootmix.mixture._observations import Observations
from bootmix.mixture._parameters import Parameters
from bootmix.mixture._starts.initialization import blank
from bootmix.mixture._starts.kmeans import KMeans

SAMPLE_ROWS = 1000
FEWEST_ROWS = 50
# These four are thresholds for a gain or a shortfall in the log-likelihood per row.
NOTICEABLE = 0.06
CLEAR = 0.1
LARGE = 0.25
IMPLAUSIBLE = 3
STRETCH = 10  # how much more a direction with missed clusters counts than the others
# The halves of a Gaussian cloud are 2.7 of their standard deviations apart; of a uniform one, 3.5.
APART = 4


@np.errstate(all="ignore")  # a search that overflows only finds nothing
def better_path(first: EMPath, data: Observations, em: EM) -> EMPath | None:
    """A fit that is decisively better than `first`, which began from k-means, if one is found."""
    fit, reg_covar = first.parameters, em.m_step.reg_covar
    cut_short = not first.converged and em.max_iter < 100
    # k-means suits a single column and spherical components, whatever their units.
    if cut_short or fit.d == 1 or fit.kind == "spherical":
        return None
    # Kish's effective sample size, which does not depend on the scale of the weights.
    squares = len(data.X) if data.weights is None else float(np.square(data.weights).sum())
    n = data.total_weight**2 / data.shards.sum(squares)
    # What BIC charges for one component, so that a smaller gain could not change its choice.
    size = 1 + fit.d + {"full": fit.d * (fit.d + 1) / 2, "diag": fit.d, "tied": 0}[fit.kind]
    min_gain = max(NOTICEABLE, (size * np.log(n) / 2 + 10) / n)
    if n < FEWEST_ROWS or min_gain > IMPLAUSIBLE or not _components_overlap(fit):
        return None
    # Unless each component has a matrix, more columns do not call for more rows in each.
    columns = fit.d if fit.kind == "full" else min(fit.d, max(8, fit.d // fit.k * fit.matrices))
    sample = _sample(data, max(SAMPLE_ROWS, 5 * fit.k * (columns + 1)))
    with serial_blas():
        start = data.shards.first(_best_start(fit, sample, reg_covar, min_gain))
    if start is None:
        return None
    parts = start.weights, start.means, start.factors
    second = EMPath(Parameters(fit.kind, *parts, may_be_single=data.single))
    try:
        em.run(data, [second])
    except ValueError:  # a component has collapsed
        return None
    gain = second.lower_bound - first.lower_bound
    return second if gain > min_gain and _is_sound(second, data, n, reg_covar) else None


def _sample(data: Observations, most: int) -> Array:
    """Rows in proportion to their weights, from all ranks; complete ones if there are enough."""
    data = data if data.shards.sum(data.complete.n) >= FEWEST_ROWS else data.filled()
    rows = data.complete
    if rows.weights is None and rows.subset is None and not data.shards.sharded:
        return rows.X[scattered(rows.n, most)].astype(np.float64, order="C")
    kmeans = KMeans(data, 1)
    # An irrational offset never falls on the edge between two rows of whole weights.
    places = (scattered(kmeans.n, most) + np.sqrt(0.3)) / kmeans.n
    masses = np.ones(len(rows.X)) if rows.weights is None else rows.weights
    if rows.subset is not None:
        masses = np.bincount(rows.subset, masses[rows.subset], len(masses))
    return kmeans.pick(masses, places)[0]


def _best_start(
    fit: Parameters, sample: Array, reg_covar: float, min_gain: float
) -> Parameters | None:
    """The best of a few fits to the sample, if it shows that k-means was at fault."""
    if not (projections := list(_projections(fit, sample, min_gain))):
        return None
    data, m_step = Observations(sample, None, False), MaximumLikelihood(reg_covar)
    random_state, centres, paths = np.random.RandomState(0), np.tile(sample[0], (fit.k, 1)), []
    for projection in projections:
        with suppress(ValueError):  # a cluster is too small for a covariance
            labels = KMeans(Observations(projection, None, False), fit.k).clusters(random_state)[1]
            paths.append(EMPath(em_step(data, blank(fit.kind, centres), m_step, labels)[0]))
    EM(m_step, tol=1e-3, max_iter=30).run_compiled(dict.fromkeys(paths, data))
    if not (paths := [path for path in paths if _is_sound(path, data, len(sample), reg_covar)]):
        return None
    best = max(paths, key=lambda path: path.lower_bound)
    found, before = best.parameters, e_step(data, fit).log_likelihood
    gain = best.lower_bound - before
    gained_little = gain > before - _single_gaussian(sample, fit.matrices, reg_covar)
    # If k-means itself prefers the new clusters, the first fit was an ordinary local optimum.
    misled = _within_variance(found) > _within_variance(fit)
    misled = misled and gain > (LARGE if _components_overlap(found) else CLEAR)
    if gain > min_gain and (gained_little or misled):
        return found
    return None


def _projections(fit: Parameters, sample: Array, min_gain: float) -> Iterator[Array]:
    """The sample in coordinates where k-means may see what `fit` has missed, if it missed any."""
    centre = sample[0] + (sample - sample[0]).mean(axis=0)
    centred = sample - centre
    scales = np.sqrt(np.vecdot(centred.T, centred.T) / len(sample))
    if not 0 < scales.max() < np.inf:
        return
    scales[scales == 0] = 1
    standard = centred / scales
    if fit.matrices:
        axes = _revealing_directions(standard)
        along, axes = axes.T @ standard.T, axes / scales[:, None]
        means, variances = (fit.means - centre) @ axes, np.vecdot(axes.T @ fit.covariances, axes.T)
    else:
        along = np.ascontiguousarray(standard.T)
        means, variances = (fit.means - centre) / scales, fit.covariances / scales**2
    missed = np.nan_to_num(_marginal_divergences(fit.weights, means, variances, along))
    if missed.max() < max(NOTICEABLE, min_gain / 2):
        return
    worst = along[[missed.argmax()]].T
    yield worst
    yield along.T * np.sqrt(np.maximum(missed, 0))
    # This one keeps apart the clusters that `fit` has found.
    yield np.hstack([fit.whiten(centred, int(fit.weights.argmax())), STRETCH * worst])


def _is_sound(path: EMPath, data: Observations, n: float, reg_covar: float) -> bool:
    """Whether every component has rows enough, and a variance of its own."""
    fit = path.parameters
    fewest = 5 + fit.d * (fit.kind == "full")
    populated = fit.weights.min() >= max(fewest / n, 0.05 / fit.k)  # and not just a few outliers
    failed = path.status in FAILURES
    return populated and not failed and not degenerate_components(fit, data, reg_covar)


def _single_gaussian(sample: Array, matrices: bool, reg_covar: float) -> float:
    """The mean log density of the sample under one Gaussian fitted to it."""
    d = sample.shape[1]
    if matrices:
        volume = np.linalg.slogdet(np.cov(sample.T, bias=True) + reg_covar * np.eye(d))[1]
    else:
        volume = np.log(sample.var(axis=0) + reg_covar).sum()
    return float(-0.5 * (volume + d * np.log(2 * np.pi * math.e)))


def _within_variance(fit: Parameters) -> float:
    """The total variance within the components, which is what k-means minimises."""
    return float(np.sum(fit.weights * fit.variances().sum(axis=-1)))


def _components_overlap(fit: Parameters) -> bool:
    """Whether two components are so close that they may be pieces of one cloud."""
    gaps = (fit.whiten(fit.means - mean, c) for c, mean in enumerate(fit.means))
    return any(np.count_nonzero(np.vecdot(gap, gap) < APART**2) > 1 for gap in gaps)


def _revealing_directions(standard: Array) -> Array:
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


def _marginal_divergences(weights: Array, means: Array, variances: Array, along: Array) -> Array:
    """For each axis, the log-likelihood per row that the mixture's marginal leaves unexplained.

    `along` is (axis, row), and the components' moments are (component, axis). The rows are cut into
    bins of equal counts, and the result is the Kullback-Leibler divergence of the bins'
    probabilities, less its usual bias.
    """
    ordered, n = np.sort(along), along.shape[1]
    n_bins = int(np.sqrt(n))
    cuts = np.arange(n_bins + 1) * n // n_bins
    edges = (ordered[:, cuts[1:-1] - 1] + ordered[:, cuts[1:-1]]) / 2
    scores = (edges - means[..., None]) / np.sqrt(variances)[..., None]
    below = np.zeros((len(along), n_bins + 1))
    below[:, 1:-1], below[:, -1] = np.einsum("c,cab->ab", weights, ndtr(scores)), 1
    expected, seen = below[:, 1:] - below[:, :-1], (cuts[1:] - cuts[:-1]) / n
    # A bin that holds one repeated value has no width. It shows rounding, and not a cluster.
    ratios = np.divide(seen, expected, out=np.ones_like(expected), where=expected > 1e-9)
    return np.log(ratios) @ seen - n_bins / (2 * n)
