"""Another start for EM, where k-means has cut across the clusters.

k-means measures distance in the columns' own units, so it divides the widest direction even if that
is only noise, and EM seldom recovers. Any other fit stays as it is, since it is scikit-learn's.
The search reads a bounded sample of the rows, and takes nothing from the user's `random_state`.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bootmix._core.arrays import Array, scattered
from bootmix._core.blas import serial_blas
from bootmix._core.kernels.enums import Status
from bootmix._execution.rows import Rows
from bootmix.mixture._diagnosis import diagnose
from bootmix.mixture._em import Rules, Run, expected_moments, run_all, run_side_by_side
from bootmix.mixture._incomplete import Data
from bootmix.mixture._kmeans import KMeans
from bootmix.mixture._misfit import directions, has_neighbours, misfits
from bootmix.mixture._parameters import Parameters
from bootmix.mixture._start import Starter

SAMPLE_ROWS = 1000
FEWEST_ROWS = 50
# These four are log-likelihoods per row.
NOTICEABLE = 0.06
CLEAR = 0.1
LARGE = 0.25
IMPLAUSIBLE = 3
STRETCH = 10  # how much more a direction with missed clusters counts than the others


@np.errstate(all="ignore")  # a search that overflows only finds nothing
def second_run(first: Run, data: Data, rules: Rules) -> Run | None:
    """A run that is decisively better than `first`, which began from k-means, if one is found."""
    fit = first.parameters
    cut_short = not first.converged and rules["max_iter"] < 100
    # k-means suits a single column and spherical components, whatever their units.
    if cut_short or fit.d == 1 or fit.kind == "spherical" or not has_neighbours(fit):
        return None
    n = _effective_rows(data)
    # What BIC charges for one component, so that a smaller gain could not change its choice.
    size = 1 + fit.d + {"full": fit.d * (fit.d + 1) / 2, "diag": fit.d, "tied": 0}[fit.kind]
    least = max(NOTICEABLE, (size * np.log(n) / 2 + 10) / n)
    if n < FEWEST_ROWS or least > IMPLAUSIBLE:
        return None
    sample = _sample(data, max(SAMPLE_ROWS, 5 * fit.k * (fit.d + 1)))
    with serial_blas():
        start = data.shards.first(_best_start(fit, sample, rules, least))
    if start is None:
        return None
    second = Run(start)
    try:
        run_all(data, [second], rules)
    except ValueError:  # a component has collapsed
        return None
    gain = second.progress["lower_bound"] - first.progress["lower_bound"]
    return second if gain > least and _sound(second, data, n, rules) else None


def _effective_rows(data: Data) -> float:
    """Kish's effective sample size, which does not depend on the scale of the weights."""
    squares = len(data.X) if data.weights is None else float(np.square(data.weights).sum())
    return data.total_weight**2 / data.shards.sum(squares)


def _sample(data: Data, most: int) -> Array:
    """Rows in proportion to their weights, from all ranks; complete ones if there are enough."""
    rows = data.complete if data.shards.sum(data.complete.n) >= FEWEST_ROWS else data.filled()
    if rows.weights is None and rows.subset is None and not data.shards.sharded:
        return rows.X[scattered(rows.n, most)].astype(np.float64, order="C")
    kmeans = KMeans(rows, 1, data.shards)
    # An irrational offset never falls on the edge between two rows of whole weights.
    places = (scattered(kmeans.n, most) + np.sqrt(0.3)) / kmeans.n
    masses = np.ones(len(rows.X)) if rows.weights is None else rows.weights
    if rows.subset is not None:
        masses = np.bincount(rows.subset, masses[rows.subset], len(masses))
    return kmeans.pick(masses, places)[0]


def _best_start(fit: Parameters, sample: Array, rules: Rules, least: float) -> Parameters | None:
    """The best of a few fits to the sample, if it shows that k-means was at fault."""
    if not (views := list(_views(fit, sample, least))):
        return None
    data = Data(sample, None, allow_missing=False)
    rules = Rules(reg_covar=rules["reg_covar"], tol=1e-3, total_weight=len(sample), max_iter=30)
    starter, runs = Starter(data, fit.kind, fit.k, rules, "kmeans", {}), []
    random_state = np.random.RandomState(0)
    for view in views:
        with suppress(ValueError):  # a cluster is too small for a covariance
            labels = KMeans(Rows(view), fit.k).clusters(random_state)[1]
            runs.append(Run(starter.from_labels(np.tile(sample[0], (fit.k, 1)), labels)))
    run_side_by_side(dict.fromkeys(runs, data.complete), rules)
    if not (runs := [run for run in runs if _sound(run, data, len(sample), rules)]):
        return None
    best = max(runs, key=lambda run: run.progress["lower_bound"])
    found, before = best.parameters, expected_moments(data, fit)[0] / len(sample)
    gain = best.progress["lower_bound"] - before
    gained_little = gain > before - _single_gaussian(sample, fit.matrices, rules["reg_covar"])
    # If k-means itself prefers the new clusters, the first fit was an ordinary local optimum.
    misled = _within(found) > _within(fit) and gain > (LARGE if has_neighbours(found) else CLEAR)
    if gain > least and (gained_little or misled):
        return Parameters(fit.kind, found.weights, found.means, found.factors)
    return None


def _views(fit: Parameters, sample: Array, least: float) -> Iterator[Array]:
    """The sample in coordinates where k-means may see what `fit` has missed, if it missed any."""
    centre = sample[0] + (sample - sample[0]).mean(axis=0)
    centred = sample - centre
    scales = np.sqrt(np.vecdot(centred.T, centred.T) / len(sample))
    if not 0 < scales.max() < np.inf:
        return
    scales[scales == 0] = 1
    standard = centred / scales
    axes = directions(standard) if fit.matrices else np.eye(fit.d)
    along = axes.T @ standard.T
    missed = np.nan_to_num(misfits(fit, centre, axes / scales[:, None], along))
    if missed.max() < max(NOTICEABLE, least / 2):
        return
    worst = along[[missed.argmax()]].T
    yield worst
    yield along.T * np.sqrt(np.maximum(missed, 0))
    # This one keeps apart the clusters that `fit` has found.
    heaviest = fit.factors if fit.kind == "tied" else fit.factors[fit.weights.argmax()]
    yield np.hstack([centred @ heaviest if fit.matrices else centred * heaviest, STRETCH * worst])


def _sound(run: Run, data: Data, n: float, rules: Rules) -> bool:
    """Whether every component has rows enough, and a variance of its own."""
    fit = run.parameters
    fewest = 5 + fit.d * (fit.kind == "full")
    return (
        run.progress["status"] <= Status.EXHAUSTED
        and fit.weights.min() >= max(fewest / n, 0.05 / fit.k)  # and not just a few outliers
        and not diagnose(fit, data, rules["reg_covar"])
    )


def _single_gaussian(sample: Array, matrices: bool, reg_covar: float) -> float:
    """Its mean log density."""
    covariance = np.cov(sample.T, bias=True) + reg_covar * np.eye(sample.shape[1])
    volume = np.linalg.slogdet(covariance)[1] if matrices else np.log(covariance.diagonal()).sum()
    return float(-0.5 * (volume + len(covariance) * np.log(2 * np.pi * np.e)))


def _within(fit: Parameters) -> float:
    """The total variance within the components, which is what k-means minimises."""
    variances = np.einsum("...ii->...i", fit.covariances) if fit.matrices else fit.covariances
    return float(np.sum(fit.weights * variances.sum(axis=-1)))
