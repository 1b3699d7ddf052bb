"""Where EM starts: each `init_params`, drawing what scikit-learn draws."""

from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._execution import products
from bootmix.mixture._e_step import Moments, Responsibilities
from bootmix.mixture._em import MaximumLikelihood, MStep, em_step
from bootmix.mixture._observations import TOO_LARGE, Observations
from bootmix.mixture._parameters import Parameters, check_start, covariance_shape
from bootmix.mixture._starts.kmeans import KMeans

PARTS = "weights", "means", "factors"


def blank(kind: str, centres: Array, may_be_single: bool = False) -> Parameters:
    """Components that only mark the centres about which an M-step is to take its moments."""
    k, d = centres.shape
    factors = np.eye(d) if kind in ("full", "tied") else 1.0
    start = Parameters(
        kind, np.ones(k), centres, np.broadcast_to(factors, covariance_shape(kind, k, d))
    )
    start.may_be_single = may_be_single  # which that M-step decides, from sums in float64
    return start


class Initializer:
    """Draws starting parameters for a `model` that has the settings of both mixtures."""

    def __init__(self, model: Any, data: Observations, m_step: MStep) -> None:
        self.kind, self.k, self.m_step = model.covariance_type, model.n_components, m_step
        self.method, self.given = model.init_params, check_start(model, data.X.shape[1])
        self.data, self.need_factors = data.filled(), "factors" not in self.given
        self.kmeans = KMeans(self.data, self.k)
        self.rows, self.shards, self.total_weight = self.kmeans.rows, data.shards, data.total_weight
        self.single = data.single

    @np.errstate(over="ignore", invalid="ignore")  # an overflow is raised as TOO_LARGE
    def start(self, random_state: np.random.RandomState) -> Parameters:
        """Draw a start, and replace whatever the user has `given`."""
        if self.method == "kmeans":
            drawn = self._maximize(*self.kmeans.clusters(random_state))
        elif self.method == "k-means++":
            drawn = self._from_points(self.kmeans.seeds(random_state))
        elif self.method == "random":
            drawn = self._from_random_responsibilities(random_state)
        else:
            drawn = self._from_points(self._random_rows(random_state))
        if not self.given:
            return drawn
        weights, means, factors = (self.given.get(name, getattr(drawn, name)) for name in PARTS)
        start = Parameters(self.kind, weights, means, factors, may_be_single=self.single)
        if self.need_factors:
            start.covariances[:] = drawn.covariances
        return start

    def skip(self, random_state: np.random.RandomState) -> None:
        """Use up the random numbers that `start` would, without its work."""
        if self.method == "random_from_data":
            self._random_rows(random_state)
        elif self.method == "random":
            for block in range(self.rows.n_blocks):
                rows = self.rows.span(block, block + 1)
                random_state.uniform(size=(rows.stop - rows.start, self.k))
        else:
            random_state.uniform(size=1 + (self.k - 1) * self.kmeans.n_trials)

    def _random_rows(self, random_state: np.random.RandomState) -> Array:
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

        def draw(rows: slice) -> Array:
            if rows.start == 0:  # a second pass must see the same draws
                random_state.set_state(state)
            drawn = random_state.uniform(size=(rows.stop - rows.start, self.k))
            return drawn / drawn.sum(axis=1, keepdims=True)

        return self._maximize(np.tile(self.kmeans.mean, (self.k, 1)), draw)

    def _maximize(self, centres: Array, given: Responsibilities) -> Parameters:
        """The M-step for the `given` responsibilities, with moments first taken about `centres`."""
        m_step = self.m_step
        if not self.need_factors:  # a large reg_covar keeps an unused covariance from failing
            m_step = MaximumLikelihood(1 + self.kmeans.variance.sum() * self.kmeans.n)
        return em_step(self.data, blank(self.kind, centres, self.single), m_step, given)[0]

    def _from_points(self, points: Array) -> Parameters:
        """Each component owns one row and no other, so it has no scatter of its own."""
        start = blank(self.kind, points, self.single)
        if self.need_factors:
            start.anchored, start.centres[:] = False, points
            moments = Moments.of(np.zeros(start.view().n_moments), start, 1)
            moments.counts[:] = 1
            if self.kind == "tied":
                moments.second[: start.d**2] = self._tied_scatter(start.means).ravel()
            start = self.m_step(start, moments, False)[0]
        if start.posterior:
            return start
        # As in scikit-learn, these weights do not sum to 1.
        weights = np.full(self.k, 1 / self.total_weight)
        drawn = Parameters(self.kind, weights, points, start.factors, may_be_single=self.single)
        drawn.covariances[:] = start.covariances
        return drawn

    def _tied_scatter(self, points: Array) -> Array:
        """As in scikit-learn, the scatter of the other rows about zero.

        Data far from zero would make that singular, so there it is taken about the mean.
        """
        mean, variance = self.kmeans.mean, self.kmeans.variance
        if not np.isfinite(variance).all():
            raise ValueError(TOO_LARGE)
        origin = mean * (np.abs(mean) > 1e4 * np.sqrt(variance))
        scatter = self.kmeans.scatter(origin)
        masses = self.kmeans.masses()
        if np.ptp(self.shards.sum([masses.min(), masses.max()] if len(masses) else [])) == 0:
            scatter -= products.gram(points - origin)
        return scatter
