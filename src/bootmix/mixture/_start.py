"""Where EM starts: each `init_params`, drawing what scikit-learn draws."""

from collections.abc import Callable

import numpy as np

from bootmix._runtime import kernels
from bootmix._runtime.arrays import Array
from bootmix._runtime.rows import Rows
from bootmix.mixture._em import NOT_POSITIVE, Rules, Run
from bootmix.mixture._kmeans import KMeans, one_component
from bootmix.mixture._parameters import Parameters, covariance_shape


class Starter:
    def __init__(self, rows: Rows, kind: str, k: int, rules: Rules) -> None:
        self.rows, self.kind, self.k, self.rules = rows, kind, k, rules
        self.kmeans = KMeans(rows, k)

    def start(
        self, method: str, random_state: np.random.RandomState, given: dict[str, Array]
    ) -> Parameters:
        """Draw a start, and replace whatever the user has `given`."""
        need_factors = "factors" not in given
        if method == "kmeans":
            centres, labels = self.kmeans.clusters(random_state)
            drawn = self._m_step(centres, lambda rows: {"labels": labels[rows]}, need_factors)
        elif method == "random":
            drawn = self._from_random_shares(random_state, need_factors)
        else:
            drawn = self._from_points(self._points(method, random_state), need_factors)
        parts = {"weights": drawn.weights, "means": drawn.means, "factors": drawn.factors}
        start = Parameters(self.kind, **(parts | given))
        if need_factors:
            start.covariances = drawn.covariances
        return start

    def _points(self, method: str, random_state: np.random.RandomState) -> Array:
        if method == "k-means++":
            return self.kmeans.seeds(random_state)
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

            return self.rows.sum(
                kernel, parameters.moments_size, parameters.seconds_per_row, 4 * self.k
            )

        rules = self.rules.copy()
        if not need_factors:  # then a singular covariance does not matter
            rules["reg_covar"] = 1 + self.kmeans.variance.sum() * self.rows.n
        run = Run(self._blank(np.ones(self.k), centres))
        run.step(moments, rules)
        return run.parameters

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
        mean = self.kmeans.mean
        origin = mean * (mean**2 > 1e8 * self.kmeans.variance)
        upper = one_component(self.rows, "full", origin).reshape(len(mean), -1)
        scatter = (upper + np.triu(upper, 1).T) * self.rules["total_weight"]
        if self.rows.weights is None or np.ptp(self.rows.weights) == 0:
            scatter -= (points - origin).T @ (points - origin)
        return scatter / self.k
