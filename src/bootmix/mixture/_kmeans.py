"""k-means, which uses the random numbers and stopping rule of scikit-learn's to get its labels."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array
from bootmix._runtime.rows import Rows
from bootmix.mixture._em import TOO_LARGE
from bootmix.mixture._parameters import Parameters

MAX_ITER = 300
RELATIVE_TOL = 1e-4


def one_component(rows: Rows, kind: str, origin: Array) -> Array:
    """The second moments of the rows about `origin`, per unit of weight."""
    d = rows.d
    parameters = Parameters(kind, [1], [origin], [np.eye(d) if kind == "full" else np.ones(d)])
    kernel = partial(kernels.em.block_moments, rows, parameters)
    totals = rows.sum(kernel, parameters.moments_size, parameters.seconds_per_row)
    return totals[2 + d :] / totals[1]


class KMeans:
    def __init__(self, rows: Rows, k: int) -> None:
        self.rows, self.k = rows, k
        self.seconds_per_row = 1e-9 * (2 + rows.d) * (1 + k / 10)

    @cached_property
    def mean(self) -> Array:
        return np.einsum("ij->j", self.rows.X, dtype=np.float64) / self.rows.n

    @cached_property
    def variance(self) -> Array:
        return one_component(self.rows, "diag", self.mean)

    def seeds(self, random_state: np.random.RandomState) -> Array:
        """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few draws each time."""
        rows = self.rows
        nearest = np.full(rows.n_blocks * rows.block, np.inf)

        def potentials(candidates: Array, keep: bool) -> Array:
            points = rows.X[candidates].astype(np.float64, order="C")
            kernel = partial(kernels.kmeans.block_potentials, rows, points, nearest, keep)
            return rows.sum(kernel, len(points), self.seconds_per_row)

        def draw(masses: Array, size: int) -> Array:
            cumulative = np.cumsum(masses)
            if not cumulative[-1] < np.inf:
                raise ValueError(TOO_LARGE)
            return np.searchsorted(cumulative, random_state.uniform(size=size) * cumulative[-1])

        chosen = draw(np.ones(rows.n) if rows.weights is None else rows.weights, 1)
        while len(chosen) < self.k:
            potentials(chosen[-1:], keep=True)
            candidates = draw(nearest[: rows.n], 2 + int(np.log(self.k)))
            chosen = np.append(chosen, candidates[potentials(candidates, keep=False).argmin()])
        return rows.X[chosen].astype(np.float64, order="C")

    def clusters(self, random_state: np.random.RandomState) -> tuple[Array, Array]:
        """Lloyd's algorithm. Returns the centres and each row's label."""
        centres = self.seeds(random_state) - self.mean
        labels = np.empty(self.rows.n, np.int32)
        tolerance = RELATIVE_TOL * self.variance.mean()
        sums = self._assign(centres, labels)
        for _ in range(MAX_ITER):
            if not sums[:, -1].all():
                self._refill(sums, centres, labels)
            moved = sums[:, :-1] * (1 / sums[:, -1:])
            shift, centres = np.square(moved - centres).sum(), moved
            if shift > 0:
                sums = self._assign(centres, labels)
            if not shift > tolerance:
                break
        return centres + self.mean, labels

    def _assign(self, centres: Array, labels: Array) -> Array:
        norms = np.einsum("ij,ij->i", centres, centres)
        kernel = partial(
            kernels.kmeans.block_clusters, self.rows, self.mean, centres, norms, labels
        )
        return self.rows.sum(kernel, centres.size + self.k, self.seconds_per_row).reshape(
            self.k, -1
        )

    def _refill(self, sums: Array, centres: Array, labels: Array) -> None:
        """Give each empty cluster a row far from its centre, or else the largest's place."""
        X, weights = self.rows.X, self.rows.weights
        distances: Any = sum(
            (X[:, j] - self.mean[j] - centres[labels, j]) ** 2 for j in range(X.shape[1])
        )
        empty = np.flatnonzero(sums[:, -1] == 0)
        for cluster, row in zip(empty, np.argsort(distances)[::-1], strict=False):
            if distances[row] > 1e-24 * self.variance.sum():
                sums[cluster] = np.append(X[row] - self.mean, 1) * (
                    1 if weights is None else weights[row]
                )
                sums[labels[row]] -= sums[cluster]
        sums[sums[:, -1] <= 0] = sums[sums[:, -1].argmax()]
