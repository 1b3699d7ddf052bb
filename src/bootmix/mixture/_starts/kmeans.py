"""k-means, which uses the random numbers and stopping rule of scikit-learn's to get its labels."""

from copy import copy
from functools import cached_property, partial

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution import products
from bootmix.mixture._e_step import e_step
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters, is_wide

MAX_ITER = 300
RELATIVE_TOL = 1e-4
SHORT_PASS = 1.5e-4  # seconds; a shorter pass is not worth leaving the kernel for, or sharing


class KMeans:
    def __init__(self, data: Observations, k: int) -> None:
        self.data = copy(data)
        self.data.shorten_blocks()
        self.rows, self.shards, self.k = self.data.complete, data.shards, k
        self.n, self.n_trials = self.shards.sum(self.rows.n), 2 + int(np.log(k))
        self.seconds_per_row = 1e-9 * (2 + self.rows.d) * (0.7 + k / 20)
        self.compiled = not self.shards.sharded and self.seconds_per_row * self.n < SHORT_PASS

    @cached_property
    def mean(self) -> Array:
        return self.shards.sum(np.einsum("ij->j", self.rows.X, dtype=np.float64)) / self.n

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The rows' first and second moments about `mean`, per unit of weight."""
        parameters = Parameters("diag", [1], [self.mean], [np.ones(self.rows.d)])
        moments = e_step(self.data, parameters, np.zeros(self.rows.n, np.int32))
        return moments.first / moments.counts, moments.second / moments.counts

    @property
    def variance(self) -> Array:
        return self.moments[1]

    @cached_property
    def single(self) -> bool:
        """Whether the distances are computed in float32, whose range they must suit."""
        if self.shards.sharded or not (self.rows.X.itemsize == 4 and is_wide(self.rows.d)):
            return False
        return bool(1e-20 < self.variance.max() < 1e20)

    @cached_property
    def origin(self) -> Array:
        """The mean, as the arithmetic holds it."""
        return self.mean.astype(np.float32).astype(np.float64) if self.single else self.mean

    def scatter(self, origin: Array) -> Array:
        """The rows' weighted scatter matrix about `origin`."""
        return self.shards.sum(products.gram(self.rows.X, self.rows.weights, origin, single=False))

    def masses(self) -> Array:
        return np.ones(self.rows.n) if self.rows.weights is None else self.rows.weights.copy()

    def pick(self, masses: Array, uniforms: Array) -> tuple[Array, Array]:
        """Draw rows in proportion to their masses. Also gives the numbers of this rank's."""
        # A few draws need running sums only of the runs of rows, and of the runs that they fall in.
        run = 256 if 4096 * len(uniforms) < len(masses) else 1
        sums = np.add.reduceat(masses, np.arange(0, len(masses), run)) if run > 1 else masses
        cumulative, rank = np.cumsum(sums), self.shards.rank
        totals = self.shards.gather(cumulative[-1:])
        holders = np.flatnonzero([len(total) for total in totals])
        edges = np.cumsum(np.concatenate([[0], *totals]))
        if not edges[-1] < np.inf:
            raise ValueError(TOO_LARGE)
        places = np.searchsorted(edges[1:], targets := uniforms * edges[-1])
        here = holders[places] == rank
        numbers = np.searchsorted(cumulative[:-1], targets := (targets - edges[places])[here])
        for i, found in enumerate(numbers.tolist() if run > 1 else []):
            within = np.cumsum(masses[found * run : (found + 1) * run])[:-1]
            left = targets[i] - (cumulative[found - 1] if found else 0)
            numbers[i] = found * run + np.searchsorted(within, left)
        points = np.zeros((len(uniforms), self.rows.d))
        points[here] = self.rows.X[numbers]
        return self.shards.sum(points), numbers

    def seeds(self, random_state: np.random.RandomState) -> Array:
        """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few draws each time."""
        rows, n_trials = self.rows, self.n_trials
        uniforms = random_state.uniform(size=1 + (self.k - 1) * n_trials)
        if self.compiled:
            drawn = kernels.kmeans.draw_seeds(
                rows, self.masses(), uniforms, self.k, n_trials, self.single
            )
            if drawn is None:
                raise ValueError(TOO_LARGE)
            return drawn
        nearest = np.full(rows.n_blocks * rows.block, np.inf)
        # Keeping what each trial would leave saves a pass, if it takes far less room than the rows.
        kept = np.empty((n_trials, len(nearest))) if rows.d >= 4 * n_trials else None

        def potentials(points: Array, out: Array | None) -> Array:
            kernel = partial(
                kernels.kmeans.block_potentials, rows, points, nearest, out, self.single
            )
            return rows.sum(kernel, len(points), self.seconds_per_row)

        chosen = [self.pick(self.masses(), uniforms[:1])[0]]
        for draws in uniforms[1:].reshape(-1, n_trials):
            if kept is None or len(chosen) == 1:
                potentials(chosen[-1], nearest[None])
            trials, _ = self.pick(nearest[: rows.n], draws)
            best = self.shards.sum(potentials(trials, kept)).argmin()
            chosen.append(trials[best : best + 1])
            if kept is not None:
                nearest[: rows.n] = kept[best, : rows.n]
        return np.concatenate(chosen)

    def clusters(self, random_state: np.random.RandomState) -> tuple[Array, Array]:
        """Lloyd's algorithm. Returns the centres and each row's label."""
        centres = self.seeds(random_state) - self.origin
        labels, n_left = np.empty(self.rows.n, np.int32), MAX_ITER
        tolerance = RELATIVE_TOL * self.variance.mean()
        totals = self._assign(centres, labels)
        if self.compiled:  # it stops if a cluster empties
            state = self.origin, centres, totals, labels
            n_left = kernels.kmeans.run_lloyd(self.rows, *state, self.single, tolerance, n_left)
        for _ in range(n_left):
            sums, counts = totals[:, :-1], totals[:, -1]
            if not counts.all():
                sums, counts = sums.copy(), counts.copy()
                self._refill(sums, counts, centres, labels)
            moved = sums * (1 / counts[:, None])
            shift, centres = np.square(moved - centres).sum(), moved
            if shift > 0:
                totals = self._assign(centres, labels, totals if is_wide(self.rows.d) else None)
            if not shift > tolerance:
                break
        return centres + self.origin, labels

    def _assign(self, centres: Array, labels: Array, last: Array | None = None) -> Array:
        """Label the rows, and give each cluster's sum of rows, followed by that of weights.

        Given the `last` such totals, only the rows that change cluster are summed.
        """
        rows, norms = self.rows, np.einsum("ij,ij->i", centres, centres)
        given = rows, self.origin, centres, norms, labels, self.single, last is not None
        kernel = partial(kernels.kmeans.block_clusters, *given)
        totals = rows.sum(kernel, centres.size + self.k, self.seconds_per_row)
        totals = self.shards.sum(totals).reshape(self.k, -1)
        if last is not None:
            totals[:, :-1] += last[:, :-1]
        return totals

    def _refill(self, sums: Array, counts: Array, centres: Array, labels: Array) -> None:
        """Move each empty cluster to a row far from its centre, or else onto the largest."""
        X, masses = self.rows.X, self.masses()
        gaps = (X[:, j] - self.origin[j] - centres[labels, j] for j in range(X.shape[1]))
        distances = sum((gap**2 for gap in gaps), np.zeros(len(X)))
        empty = np.flatnonzero(counts == 0)
        farthest = [
            (distances[row], labels[row], (X[row] - self.origin) * masses[row], masses[row])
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
