"""The standard error of a bagged prediction, from its members' predictions and resamples.

The ensemble's variance is that of an endless one, plus the members' variance over their number.
Two estimates of the first part are averaged: the infinitesimal jackknife and the
jackknife-after-bootstrap (Wager, Hastie and Efron 2014). Both are right for a smooth member. For a
tree the first is about half too low and the second half too high. Each sums, over the training
rows, a squared covariance with the prediction: of the row's count, or of its being left out.

With few members those sums are noisy. So each is taken as a ratio to the members' variance, and is
shrunk towards the usual ratio. For trees that is measured, at points spread over their splits.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import issparse
from sklearn.utils import gen_batches

from bootmix._core.arrays import Array
from bootmix._validation.limits import require_memory
from bootmix.ensemble._bagged.members import Members
from bootmix.ensemble._members.draws import MemberDraws

FEWEST_MEMBERS = 30  # for their own variance to be known to a quarter
N_PROBES = 200


class Jackknife:
    """The jackknife of `size` members. Those that are not trees are taken to be smooth."""

    def __init__(self, draws: MemberDraws, size: int, trees: bool) -> None:
        self.draws, self.size, self.trees = draws, size, trees
        n, m = draws.n_rows, draws.n_draws
        chances = np.full(n, 1 / n) if draws.chances is None else draws.chances
        jackknife = 1 - chances @ chances  # (n - 1) / n, for equal chances
        if draws.replace_rows:
            left_out, count_variances = (1 - chances) ** m, m * chances * (1 - chances)
            # A row that is seldom left out would swamp the rest with noise, so the infinitesimal
            # jackknife takes over its share.
            divisor = np.maximum(left_out, min(0.25, size**-0.5))
            self.absence_weights = jackknife / 2 / divisor**2
            self.count_weights = 1 - (left_out / divisor) ** 2 / 2
            covariances = m * chances * left_out
            for_mean = m * (chances @ chances)
        else:  # a count is then 1 less its absence, and the two jackknives are one
            left_out = _chances_of_being_left_out(chances, m)
            self.absence_weights = jackknife / np.maximum(left_out, min(1 - m / n, 0.1)) ** 2
            self.count_weights = count_variances = covariances = np.zeros(n)
            for_mean = np.sum((1 - left_out) ** 2) / np.sum(left_out * (1 - left_out))
        # An estimate's Monte Carlo variance is 2 `noise` / size^2, in units of the members' own.
        self.noise = np.sum(
            (self.count_weights * count_variances) ** 2
            + (self.absence_weights * left_out * (1 - left_out)) ** 2
            + 2 * self.count_weights * self.absence_weights * covariances**2
        )
        self.ratio_variance = 2 * self.noise / (size - 1) ** 2
        # The mean and shape of the ratio's gamma prior. `for_mean` is the ratio of a bagged mean,
        # and near that of any smooth member. In simulations a tree's was 0.1 to 0.8 of it. Members
        # that get different columns also differ for reasons that have nothing to do with the rows.
        columns_differ = draws.replace_columns or draws.n_features < draws.n_columns
        share, self.shape = (0.3, 2.0) if trees else (0.15, 1.5) if columns_differ else (1, 4.0)
        self.usual, self.for_mean = share * for_mean, for_mean

    def members_needed(self) -> int:
        """With fewer, the standard errors owe more to the prior than to the jackknife."""
        return max(FEWEST_MEMBERS, math.ceil(math.sqrt(2 * self.noise * self.shape) / self.usual))

    def standard_errors(
        self, members: Members, X: Any, width: int, votes: bool, params: dict[str, Any]
    ) -> Array:
        """(row of X, target or class). `params` go to the members' predictions for X."""
        size, usual, shape, discount = self.size, self.usual, self.shape, 1.0
        probes = _probes(members, X.shape[1], self.draws) if self.trees else None
        sums = _SquaredCovariances(self, (X.shape[0] + N_PROBES * self.trees) * width)

        def predictions(X: Any, params: dict[str, Any]) -> tuple[Array, Array]:
            each = np.zeros((size, X.shape[0], width))
            members.add_predictions(range(size), X, each, votes, **params)
            return _standardised(each.reshape(size, -1))

        if probes is not None:
            usual = self._pooled(sums, *predictions(probes, {}))
            shape, discount = 2 * shape, self._discount(usual)  # a measured ratio is the surer
        errors = np.empty((X.shape[0], width))
        X = X.tocsr() if issparse(X) else X
        # Metadata for the members' predictions goes with all of X.
        step = len(errors) if params else max(1, 2**22 // (size * width))
        for rows in gen_batches(len(errors), step):
            each, spread = predictions(X[rows], params)
            ratio = _shrunk(sums.ratios(each), self.ratio_variance, usual, shape)
            errors[rows] = (spread * np.sqrt(discount * ratio + 1 / size)).reshape(-1, width)
        return errors

    def _pooled(self, sums: "_SquaredCovariances", each: Array, spread: Array) -> float:
        """The usual ratio, from many points, whose noise cancels as far as they are unrelated."""
        if not spread.any():
            return self.usual
        shares = spread / spread.sum()
        weighted = each * np.sqrt(shares)
        products = weighted @ weighted.T if len(each) < len(shares) else weighted.T @ weighted
        related = np.square(products).sum() - 1 / (self.size - 1)
        # Two members have one contrast, which says nothing of the ratio.
        variance = self.ratio_variance * (max(related, 1e-6) if self.size > 2 else 1)
        return float(_shrunk(sums.ratios(each) @ shares, variance, self.usual, self.shape))

    def _discount(self, usual: float) -> float:
        """The estimate runs high for trees, the more so the lower their ratio is.

        The two exponents here are fitted to simulations.
        """
        if self.draws.replace_rows:  # it is right for the nearest neighbour, whose ratio is 0.8
            return min(1, usual / (0.8 * self.for_mean)) ** 0.07
        # The share of the members' variance that is linear in the counts is 1 for a mean, whose
        # jackknife is right. For the nearest neighbour it is 1 / (1 + left_out), and the jackknife
        # is 2 / (1 + left_out) times the truth. Between those, interpolate.
        left_out, linear = 1 - self.draws.n_draws / self.draws.n_rows, usual / self.for_mean
        roughness = min(max((1 - linear) * (1 + left_out) / left_out, 0), 1)
        # Deep trees on nearly all the rows run higher still.
        further = min(1, linear * (1 + left_out)) ** (2.5 * max(0, 0.3 - left_out))
        return (1 - roughness * (1 - left_out) / 2) * further


class _SquaredCovariances:
    """Holds each member's count of each training row, to answer for `n_columns` predictions."""

    def __init__(self, jackknife: Jackknife, n_columns: int) -> None:
        self.jackknife, draws = jackknife, jackknife.draws
        size, n, dtype = jackknife.size, draws.n_rows, np.min_scalar_type(draws.n_draws)
        self.use_gram = size < min(n, n_columns)
        require_memory(
            size * n * dtype.itemsize + 16 * size**2 * self.use_gram,
            f"`return_std`, with `n_estimators={size}` and {n} training rows,",
        )
        self.counts = np.empty((size, n), dtype)
        for batch in gen_batches(size, max(1, 2**20 // draws.n_draws)):
            for member, rows in enumerate(draws.rows(range(size)[batch]), batch.start):
                self.counts[member] = np.bincount(rows, minlength=n)
        self.gram, self.trace = np.zeros((size, size) if self.use_gram else 0), 0.0
        for part in self._covariates():
            self.trace += np.square(part).sum()
            if self.use_gram:
                self.gram += part @ part.T

    def ratios(self, each: Array) -> Array:
        """For each standardised column of predictions, less what unrelated ones would give."""
        if self.use_gram:
            raw = np.sum(each * (self.gram @ each), axis=0)
        else:
            raw = sum(np.square(part.T @ each).sum(axis=0) for part in self._covariates())
        return (raw - self.trace / (len(each) - 1)) / len(each)

    def _covariates(self) -> Iterator[Array]:
        """The weighted and centred absences and counts, for a block of training rows at a time."""
        size, n = self.counts.shape
        for rows in gen_batches(n, max(1, 2**20 // size)):
            counts = self.counts[:, rows]
            part = (counts == 0) * np.sqrt(self.jackknife.absence_weights[rows])
            yield part - part.mean(axis=0)
            if self.jackknife.draws.replace_rows:
                part = counts * np.sqrt(self.jackknife.count_weights[rows])
                yield part - part.mean(axis=0)


def _shrunk(ratio: Array, variance: float, usual: float, shape: float) -> Array:
    """The posterior mode of a ratio's logarithm, so the result is positive however noisy it is."""
    pull = shape * variance
    middle = (ratio - pull / usual) / 2
    larger = np.sqrt(middle**2 + pull) + np.abs(middle)
    return np.where(middle > 0, larger, pull / larger)


def _probes(members: Members, d: int, draws: MemberDraws) -> Array | None:
    """Points on either side of thresholds, which are spread much as the training rows were.

    The rows to be predicted would serve too, but then each one's result would depend on the others.
    """
    features, thresholds = members.splits(FEWEST_MEMBERS)
    if not len(features):
        return None
    count = min(N_PROBES, max(1, 2**22 // d))
    sizes = np.bincount(features, minlength=d)
    words = draws.integers(count * d).reshape(count, d)
    places = np.minimum(np.cumsum(sizes) - sizes + words // 2 % sizes.clip(1), len(features) - 1)
    points = thresholds[np.lexsort((thresholds, features))].astype(np.float32)[places]
    return np.nextafter(points, np.where(words % 2, np.inf, -np.inf).astype(np.float32))


def _chances_of_being_left_out(chances: Array, n_draws: int) -> Array:
    """Without replacement. Exact for equal chances, and close for others (Rosén 1972)."""

    def left_out(log_rate: float) -> Array:
        return np.exp(-np.exp(log_rate) * chances)

    return left_out(brentq(lambda r: len(chances) - n_draws - left_out(r).sum(), -1, 700))


def _standardised(predictions: Array) -> tuple[Array, Array]:
    """Centred columns of length 1, or else 0, and their standard deviations, in any units."""
    gaps = predictions - predictions[0]
    largest = np.abs(gaps).max(axis=0)
    gaps /= np.where(largest > 0, largest, 1)
    gaps -= gaps.mean(axis=0)
    lengths = np.linalg.norm(gaps, axis=0)
    return gaps / np.where(largest > 0, lengths, 1), largest * lengths / math.sqrt(len(gaps) - 1)
