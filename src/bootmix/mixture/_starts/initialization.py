"""Where EM starts: each `init_params`, drawing what scikit-learn draws."""

from functools import partial

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix.mixture._e_step import Responsibilities, given_moments
from bootmix.mixture._em import NOT_POSITIVE, MaximumLikelihood, MStep, em_step
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters, covariance_shape
from bootmix.mixture._starts.kmeans import KMeans


class Initializer:
    """Draws starting parameters by the `method` that `init_params` names."""

    def __init__(
        self,
        data: Observations,
        kind: str,
        k: int,
        m_step: MStep,
        method: str,
        given: dict[str, Array],
    ) -> None:
        self.rows, self.shards, self.total_weight = data.filled(), data.shards, data.total_weight
        self.kind, self.k, self.m_step, self.method, self.given = kind, k, m_step, method, given
        self.kmeans, self.need_factors = KMeans(self.rows, k, self.shards), "factors" not in given

    @np.errstate(over="ignore", invalid="ignore")  # an overflow is raised as TOO_LARGE
    def start(self, random_state: np.random.RandomState) -> Parameters:
        """Draw a start, and replace whatever the user has `given`."""
        if self.method == "kmeans":
            drawn = self.from_labels(*self.kmeans.clusters(random_state))
        elif self.method == "random":
            drawn = self._from_random_responsibilities(random_state)
        else:
            drawn = self._from_points(self._points(random_state))
        parts = {"weights": drawn.weights, "means": drawn.means, "factors": drawn.factors}
        start = Parameters(self.kind, **(parts | self.given))
        if self.need_factors:
            start.covariances[:] = drawn.covariances
        return start

    def from_labels(self, centres: Array, labels: Array) -> Parameters:
        """A component for each cluster. Its moments are first taken about its centre."""
        return self._maximize(centres, lambda rows: {"labels": labels[rows]})

    def skip(self, random_state: np.random.RandomState) -> None:
        """Use up the random numbers that `start` would, without its work."""
        if self.method == "random_from_data":
            self._points(random_state)
        elif self.method == "random":
            for block in range(self.rows.n_blocks):
                rows = self.rows.span(block, block + 1)
                random_state.uniform(size=(rows.stop - rows.start, self.k))
        else:
            random_state.uniform(size=1 + (self.k - 1) * self.kmeans.n_trials)

    def _points(self, random_state: np.random.RandomState) -> Array:
        if self.method == "k-means++":
            return self.kmeans.seeds(random_state)
        if self.shards.sharded:  # `choice` would shuffle the numbers of all the ranks' rows
            masses, points = self.kmeans.masses(), []
            for _ in range(self.k):
                point, taken = self.kmeans.pick(masses, random_state.uniform(size=1))
                masses[taken] = 0
                points.append(point)
            return np.concatenate(points)
        weights = self.rows.weights
        p = None if weights is None or np.ptp(weights) == 0 else weights / weights.sum()
        return self.rows.X[random_state.choice(self.rows.n, self.k, replace=False, p=p)]

    def _from_random_responsibilities(self, random_state: np.random.RandomState) -> Parameters:
        state = random_state.get_state()

        def draw(rows: slice) -> dict[str, Array]:
            if rows.start == 0:  # a second pass must see the same draws
                random_state.set_state(state)
            drawn = random_state.uniform(size=(rows.stop - rows.start, self.k))
            return {"responsibilities": drawn / drawn.sum(axis=1, keepdims=True)}

        return self._maximize(np.tile(self.kmeans.mean, (self.k, 1)), draw)

    def _blank(self, weights: Array, means: Array) -> Parameters:
        factors = np.ones(covariance_shape(self.kind, *means.shape))
        return Parameters(self.kind, weights, means, factors)

    def _maximize(self, centres: Array, given: Responsibilities) -> Parameters:
        """The M-step for responsibilities that `given` supplies, batch by batch."""
        m_step = self.m_step
        if not self.need_factors:  # a large reg_covar keeps an unused covariance from failing
            large = 1 + self.kmeans.variance.sum() * self.kmeans.n
            m_step = MaximumLikelihood(large, self.total_weight)
        moments = partial(given_moments, self.rows, self.shards, given=given)
        return em_step(self._blank(np.ones(self.k), centres), moments, m_step)[0]

    @serial_blas()
    def _from_points(self, points: Array) -> Parameters:
        """Each component owns one row and no other, so its variance is `reg_covar`."""
        start = self._blank(np.full(self.k, 1 / self.total_weight), points)
        if not self.need_factors:
            return start
        start.covariances[:] = self.m_step.reg_covar * (np.eye(start.d) if start.matrices else 1)
        if self.kind == "tied":
            start.covariances += self._tied_scatter(start.means)
        try:
            if start.matrices:
                start.factors[:] = np.triu(np.linalg.inv(np.linalg.cholesky(start.covariances).mT))
            elif start.covariances.min() > 0:
                start.factors[:] = start.covariances**-0.5
            else:
                raise ValueError(NOT_POSITIVE)
        except np.linalg.LinAlgError:
            raise ValueError(NOT_POSITIVE) from None
        return start

    def _tied_scatter(self, points: Array) -> Array:
        """As in scikit-learn, the scatter of the other rows about zero, divided by k.

        Data far from zero would make that singular, so there it is taken about the mean.
        """
        mean, variance = self.kmeans.mean, self.kmeans.variance
        if not np.isfinite(variance).all():
            raise ValueError(TOO_LARGE)
        origin = mean * (np.abs(mean) > 1e4 * np.sqrt(variance))
        upper = self.kmeans.second_moments("full", origin).reshape(len(mean), -1)
        scatter = (upper + np.triu(upper, 1).T) * self.total_weight
        masses = self.kmeans.masses()
        if np.ptp(self.shards.sum([masses.min(), masses.max()] if len(masses) else [])) == 0:
            scatter -= (points - origin).T @ (points - origin)
        return scatter / self.k
