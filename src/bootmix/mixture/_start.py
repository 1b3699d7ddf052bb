"""Where EM starts: each `init_params`, drawing what scikit-learn draws."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._execution.batches import KernelPace, Pace
from bootmix.mixture._em import NOT_POSITIVE, TOO_LARGE, Rules, Run, run_all
from bootmix.mixture._incomplete import Data
from bootmix.mixture._kmeans import KMeans
from bootmix.mixture._parameters import Parameters, covariance_shape


class Starter:
    def __init__(
        self, data: Data, kind: str, k: int, rules: Rules, method: str, given: dict[str, Array]
    ) -> None:
        self.rows, self.shards, self.kind, self.k = data.filled(), data.shards, kind, k
        self.rules, self.method, self.given = rules, method, given
        self.kmeans = KMeans(self.rows, k, self.shards)

    @np.errstate(over="ignore", invalid="ignore")  # an overflow is raised as TOO_LARGE
    def start(self, random_state: np.random.RandomState) -> Parameters:
        """Draw a start, and replace whatever the user has `given`."""
        need_factors = "factors" not in self.given
        if self.method == "kmeans":
            drawn = self.from_labels(*self.kmeans.clusters(random_state), need_factors)
        elif self.method == "random":
            drawn = self._from_random_shares(random_state, need_factors)
        else:
            drawn = self._from_points(self._points(random_state), need_factors)
        parts = {"weights": drawn.weights, "means": drawn.means, "factors": drawn.factors}
        start = Parameters(self.kind, **(parts | self.given))
        if need_factors:
            start.covariances = drawn.covariances
        return start

    def from_labels(self, centres: Array, labels: Array, need_factors: bool = True) -> Parameters:
        """A component for each cluster. Its moments are first taken about its centre."""
        return self._m_step(centres, lambda rows: {"labels": labels[rows]}, need_factors)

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

    def _from_random_shares(
        self, random_state: np.random.RandomState, need_factors: bool
    ) -> Parameters:
        state = random_state.get_state()

        def shares(rows: slice) -> dict[str, Array]:
            if rows.start == 0:  # a second pass must see the same draws
                random_state.set_state(state)
            drawn = random_state.uniform(size=(rows.stop - rows.start, self.k))
            return {"shares": drawn / drawn.sum(axis=1, keepdims=True)}

        return self._m_step(np.tile(self.kmeans.mean, (self.k, 1)), shares, need_factors)

    def _blank(self, weights: Array, means: Array) -> Parameters:
        return Parameters(
            self.kind, weights, means, np.ones(covariance_shape(self.kind, *means.shape))
        )

    def _m_step(
        self, centres: Array, given: Callable[[slice], dict[str, Array]], need_factors: bool
    ) -> Parameters:
        """The M-step for responsibilities that `given` supplies, batch by batch."""

        def moments(parameters: Parameters) -> Array:
            def kernel(start: int, stop: int, threads: int) -> Array:
                shares = given(self.rows.span(start, stop))
                return kernels.em.block_moments(
                    self.rows, parameters, start, stop, threads, **shares
                )

            size, seconds = parameters.moments_size, parameters.seconds_per_row
            return self.shards.sum(self.rows.sum(kernel, size, seconds, 4 * self.k))

        rules = self.rules.copy()
        if not need_factors:  # then a singular covariance does not matter
            rules["reg_covar"] = 1 + self.kmeans.variance.sum() * self.kmeans.n
        run = Run(self._blank(np.ones(self.k), centres))
        run.step(moments, rules)
        return run.parameters

    @serial_blas()
    def _from_points(self, points: Array, need_factors: bool) -> Parameters:
        """Each component owns one row and no other, so its variance is `reg_covar`."""
        start = self._blank(np.full(self.k, 1 / self.rules["total_weight"]), points)
        if not need_factors:
            return start
        start.covariances[:] = self.rules["reg_covar"] * (np.eye(start.d) if start.matrices else 1)
        if self.kind == "tied":
            start.covariances += self._tied_scatter(start.means)
        try:
            if start.matrices:
                start.factors = np.triu(np.linalg.inv(np.linalg.cholesky(start.covariances).mT))
            elif start.covariances.min() > 0:
                start.factors = start.covariances**-0.5
            else:
                raise ValueError(NOT_POSITIVE)
        except np.linalg.LinAlgError:
            raise ValueError(NOT_POSITIVE) from None
        return start

    def _tied_scatter(self, points: Array) -> Array:
        """scikit-learn's: the scatter of the other rows about zero, over k.

        Data far from zero would make that singular, so there it is taken about the mean.
        """
        mean, variance = self.kmeans.mean, self.kmeans.variance
        if not np.isfinite(variance).all():
            raise ValueError(TOO_LARGE)
        origin = mean * (np.abs(mean) > 1e4 * np.sqrt(variance))
        upper = self.kmeans.second_moments("full", origin).reshape(len(mean), -1)
        scatter = (upper + np.triu(upper, 1).T) * self.rules["total_weight"]
        masses = self.kmeans.masses()
        if np.ptp(self.shards.sum([masses.min(), masses.max()] if len(masses) else [])) == 0:
            scatter -= (points - origin).T @ (points - origin)
        return scatter / self.k


class Restarts:
    """The job of taking each start to its end."""

    def __init__(
        self, data: Data, starter: Starter, random_state: np.random.RandomState, n_init: int
    ) -> None:
        self.data, self.starter, self.states = data, starter, []
        for _ in range(n_init):
            self.states.append(deepcopy(random_state))
            starter.skip(random_state)
        _ = starter.kmeans.variance  # here, since the mean's last bits follow the layout of X
        self.seconds = 1e-3 + 1e-7 * data.X.size * starter.k

    def pace(self) -> Pace:
        return KernelPace(self.seconds)

    def compute(self, start: int, stop: int) -> list[Run]:
        runs = [Run(self.starter.start(deepcopy(state))) for state in self.states[start:stop]]
        run_all(self.data, runs, self.starter.rules)
        return runs
