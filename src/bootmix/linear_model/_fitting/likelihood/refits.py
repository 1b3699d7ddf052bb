"""The logistic or Poisson problem that `bootstrap_regression` resamples, and its job."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.rows import pack_tiles
from bootmix.linear_model._fitting.refits import Whitening
from bootmix.linear_model._fitting.scaling import Units, divided

SEPARATION = {
    "logistic": "the columns separate the classes, at least in part",
    "poisson": "the columns separate some counts of zero from the rest",
}


class LikelihoodDesign(Whitening):
    """Whitened so that the Hessian at the fit is the identity. `start` is that fit."""

    def __init__(
        self,
        X: Array,
        y: Array,
        intercept: bool,
        alpha: float,
        family: str,
        groups: Array | None,
        weights: Array | None,
    ) -> None:
        super().__init__(X, np.zeros(len(X)), intercept, alpha, weights)
        self.n, self.poisson, self.units = len(X), family == "poisson", Units(self.units.x)
        weights = np.ones(self.n) if self.weights is None else self.weights
        # Dividing the loss by the mean count makes the kernel's tolerances suit counts of any size.
        level = float(np.average(y, weights=weights)) if self.poisson else 1
        centred = divided(X, self.units.x) - self.solution.scatter.x_mean
        p, columns = self.p, self._columns(centred, y, weights / level)
        del centred
        self.penalty = self.solution.ridge / level * self.unwhiten[:-1].T @ self.unwhiten[:-1]
        self.tiles, self.start = pack_tiles(columns), np.zeros(p)
        if intercept:
            self.start[-1] = np.log(level) * np.sqrt(self.n)
        job = LikelihoodJob(self, None, RegressionScheme.PAIRS, Seed(low=0, high=0), False)
        fit = job.compute(0, 1)[:, 0]
        if not np.isfinite(fit).all():
            raise ValueError(
                f"The coefficients have no finite estimate, because {SEPARATION[family]}. Drop or "
                "pool such columns, or raise `alpha`."
            )
        self.estimate, predictor = self.unwhiten @ fit, fit @ columns[:p]

        variance = np.exp(predictor) if self.poisson else expit(predictor) * expit(-predictor)
        scale = np.sqrt(variance * columns[p + 1])
        scaled = columns[:p] * scale
        root = np.linalg.cholesky(scaled @ scaled.T + self.penalty, upper=True)
        inverse = solve_triangular(root, np.eye(p))
        columns[:p] = inverse.T @ columns[:p]
        self.unwhiten, self.penalty = self.unwhiten @ inverse, inverse.T @ self.penalty @ inverse
        self.tiles, self.start = pack_tiles(columns), root @ fit
        self._measure_influence(np.multiply(columns[:p], scale, out=scaled), groups)


class LikelihoodJob:
    """Each resample's whitened coefficients: NaN if it is rank-deficient, infinite if separated."""

    def __init__(
        self,
        design: LikelihoodDesign,
        groups: Array | None,
        scheme: RegressionScheme,
        seed: Seed,
        resampled: bool = True,
    ) -> None:
        n_groups = design.n if groups is None else int(groups.max()) + 1
        self.problem = design.tiles, design.n, groups, n_groups, design.penalty, design.poisson
        self.settings = design.start, resampled, scheme, seed
        self.largest_batch = max(64, 2**18 // design.p)
        self.seconds = 1e-9 * design.n * (30 + 0.2 * design.p**2)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, self.largest_batch)

    def compute(self, start: int, stop: int) -> Array:
        threads = thread_count(self.seconds * (stop - start))
        return kernels.refit.likelihood_refits(
            *self.problem, *self.settings, start, stop - start, threads
        )
