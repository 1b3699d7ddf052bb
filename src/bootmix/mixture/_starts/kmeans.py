"""k-means, which uses the random numbers and stopping rule of scikit-learn's to get its labels."""

from functools import cached_property, partial

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix.mixture._e_step import e_step
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters

MAX_ITER = 300
RELATIVE_TOL = 1e-4


class KMeans:
    def __init__(self, data: Observations, k: int) -> None:
        self.data, self.rows, self.shards, self.k = data, data.complete, data.shards, k
        self.n, self.n_trials = self.shards.sum(self.rows.n), 2 + int(np.log(k))
        self.seconds_per_row = 1e-9 * (2 + self.rows.d) * (1 + k / 10)

    @cached_property
    def mean(self) -> Array:
        return self.shards.sum(np.einsum("ij->j", self.rows.X, dtype=np.float64)) / self.n

    @cached_property
    def variance(self) -> Array:
        return self.second_moments("diag", self.mean)

    def second_moments(self, kind: str, origin: Array) -> Array:
        """The rows' second moments about `origin`, per unit of weight."""
        d = self.rows.d
        parameters = Parameters(kind, [1], [origin], [np.eye(d) if kind == "full" else np.ones(d)])
        moments = e_step(self.data, parameters)
        return moments.second / moments.counts

    def masses(self) -> Array:
        return np.ones(self.rows.n) if self.rows.weights is None else self.rows.weights.copy()

    def pick(self, masses: Array, uniforms: Array) -> tuple[Array, Array]:
        """Draw rows in proportion to their masses. Also gives the numbers of this rank's."""
        cumulative, rank = np.cumsum(masses), self.shards.rank
        totals = self.shards.gather(cumulative[-1:])
        holders = np.flatnonzero([len(total) for total in totals])
        edges = np.cumsum(np.concatenate([[0], *totals]))
        if not edges[-1] < np.inf:
            raise ValueError(TOO_LARGE)
        places = np.searchsorted(edges[1:], targets := uniforms * edges[-1])
        here = holders[places] == rank
        numbers = np.searchsorted(cumulative[:-1], (targets - edges[places])[here])
        points = np.zeros((len(uniforms), self.rows.d))
        points[here] = self.rows.X[numbers]
        return self.shards.sum(points), numbers

    def seeds(self, random_state: np.random.RandomState) -> Array:
        """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few draws each time."""
        rows = self.rows
        nearest = np.full(rows.n_blocks * rows.block, np.inf)

        def potentials(points: Array, keep: bool) -> Array:
            kernel = partial(kernels.kmeans.block_potentials, rows, points, nearest, keep)
            return rows.sum(kernel, len(points), self.seconds_per_row)

        chosen, _ = self.pick(self.masses(), random_state.uniform(size=1))
        while len(chosen) < self.k:
            potentials(chosen[-1:], keep=True)
            trials, _ = self.pick(nearest[: rows.n], random_state.uniform(size=self.n_trials))
            best = self.shards.sum(potentials(trials, keep=False)).argmin()
            chosen = np.concatenate([chosen, trials[best : best + 1]])
        return chosen

    def clusters(self, random_state: np.random.RandomState) -> tuple[Array, Array]:
        """Lloyd's algorithm. Returns the centres and each row's label."""
        centres = self.seeds(random_state) - self.mean
        labels = np.empty(self.rows.n, np.int32)
        tolerance = RELATIVE_TOL * self.variance.mean()
        sums, counts = self._assign(centres, labels)
        for _ in range(MAX_ITER):
            if not counts.all():
                self._refill(sums, counts, centres, labels)
            moved = sums * (1 / counts[:, None])
            shift, centres = np.square(moved - centres).sum(), moved
            if shift > 0:
                sums, counts = self._assign(centres, labels)
            if not shift > tolerance:
                break
        return centres + self.mean, labels

    def _assign(self, centres: Array, labels: Array) -> tuple[Array, Array]:
        """Label the rows, and give each cluster's sum of rows and of weights."""
        rows, norms = self.rows, np.einsum("ij,ij->i", centres, centres)
        kernel = partial(kernels.kmeans.block_clusters, rows, self.mean, centres, norms, labels)
        sums = rows.sum(kernel, centres.size + self.k, self.seconds_per_row)
        sums = self.shards.sum(sums).reshape(self.k, -1)
        return sums[:, :-1], sums[:, -1]

    def _refill(self, sums: Array, counts: Array, centres: Array, labels: Array) -> None:
        """Move each empty cluster to a row far from its centre, or else onto the largest."""
        X, masses = self.rows.X, self.masses()
        gaps = (X[:, j] - self.mean[j] - centres[labels, j] for j in range(X.shape[1]))
        distances = sum((gap**2 for gap in gaps), np.zeros(len(X)))
        empty = np.flatnonzero(counts == 0)
        farthest = [
            (distances[row], labels[row], (X[row] - self.mean) * masses[row], masses[row])
            for row in np.argsort(distances)[::-1][: len(empty)]
        ]
        farthest = sorted(self.shards.sum(farthest), key=lambda row: -row[0])
        for cluster, (distance, label, row, mass) in zip(empty, farthest, strict=False):
            if distance > 1e-24 * self.variance.sum():
                sums[cluster], counts[cluster] = row, mass
                sums[label] -= row
                counts[label] -= mass
        unfilled, largest = counts <= 0, counts.argmax()
        sums[unfilled], counts[unfilled] = sums[largest], counts[largest]
