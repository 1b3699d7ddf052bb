"""The whitened problem that `bootstrap_regression` resamples, and the job that refits it."""

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.kernels.enums import RegressionScheme
from bootmix._core.seeds import Seed
from bootmix._core.threads import thread_count
from bootmix._execution.batches import KernelPace, Pace
from bootmix._execution.rows import pack_tiles
from bootmix.linear_model._fitting.cluster_totals import ClusterTotals
from bootmix.linear_model._fitting.influence import Influence
from bootmix.linear_model._fitting.scaling import divided
from bootmix.linear_model._fitting.solution import least_squares


class Whitening:
    """Coordinates in which X's cross-products, with the penalty, are the identity.

    `unwhiten` takes coefficients in them to those of X, which end with the intercept.
    """

    estimate: Array
    influence: Influence | None = None
    totals: ClusterTotals | None = None  # for the restricted test, where it applies
    n_alone = 0  # rows that the fit passes through, whatever their y

    def __init__(
        self, X: Array, y: Array, intercept: bool, alpha: float, weights: Array | None
    ) -> None:
        n, d = X.shape
        if weights is not None:  # with a mean of 1, so that the degrees of freedom count rows
            weights, alpha = weights / weights.mean(), alpha / weights.mean()
        solution = least_squares(X, y, weights, intercept, alpha, dual=False)
        if solution.residual_dof < 1e-9:
            raise ValueError(
                f"X must have more rows than coefficients; it has {n} and "
                f"{min(solution.n_parameters, d + intercept):.0f}. Add rows or raise `alpha`."
            )
        if solution.n_parameters == 0:
            raise ValueError(
                "X is zero on the scale of this fit, and there is no intercept. "
                "Rescale X, lower `alpha`, or set fit_intercept=True."
            )
        self.solution, self.units, self.weights = solution, solution.units, weights
        mean, root = solution.scatter.x_mean, solution.inverse_root
        self.p = root.shape[1] + intercept
        self.unwhiten = np.block([[root, np.zeros((d, 1))], [-mean @ root, n**-0.5]])[:, : self.p]

    def _columns(self, centred: Array, *extra: Array) -> Array:
        """The whitened design and then `extra`, as (column, row)."""
        root, n = self.solution.inverse_root, len(centred)
        columns = np.empty((self.p + len(extra), n))
        np.matmul(root.T, centred.T, out=columns[: root.shape[1]])
        columns[root.shape[1] : self.p], columns[self.p :] = n**-0.5, extra
        return columns

    def _measure_influence(self, columns: Array, groups: Array | None) -> None:
        leverage = np.einsum("ij,ij->j", columns, columns)
        self.influence = Influence(columns, leverage, groups, self.unwhiten)
        self.n_alone = int(np.sum(leverage > 1 - 1e-8))


class WhitenedDesign(Whitening):
    """A least-squares problem as linear/refit.pyx takes it."""

    def __init__(
        self,
        X: Array,
        y: Array,
        intercept: bool,
        alpha: float,
        method: str,
        groups: Array | None,
        weights: Array | None = None,
    ) -> None:
        (n, d), y = X.shape, y.astype(np.float64)
        super().__init__(X, y, intercept, alpha, weights)
        solution, p, alpha = self.solution, self.p, self.solution.ridge
        X, y = divided(X, self.units.x), divided(y, self.units.y)
        mean, coef = solution.scatter.x_mean, solution.coef[:, 0]
        self.estimate = np.append(coef, solution.intercept)
        shrunk = np.c_[self.unwhiten[:d], -coef]
        self.penalty = alpha * shrunk.T @ shrunk

        if method == "parametric":
            # Z' noise is Gaussian, so p rows with the cross-products of Z can stand for all n.
            values, axes = np.linalg.eigh(np.eye(p) - self.penalty[:p, :p])
            noise = np.full(p, np.sqrt(solution.noise_variance[0]))
            columns = np.vstack([axes * np.sqrt(np.maximum(values, 0)), noise])
        else:
            centred = X - mean
            residuals = y - solution.scatter.y_mean - centred @ coef
            columns = self._columns(centred, residuals)
            del centred
            if self.weights is not None:
                columns *= np.sqrt(self.weights)
            if method == "residual":
                columns[p] = (columns[p] - columns[p].mean()) * np.sqrt(n / solution.residual_dof)
            if method == "wild" and groups is not None and not alpha:
                self.totals = ClusterTotals(columns, groups, self.unwhiten[:d])
            if method != "residual":
                self._measure_influence(columns[:p], groups)
        if method == "wild" and groups is not None:
            # A sign multiplies a whole cluster's score, so one row of totals can stand for it.
            scores = [np.bincount(groups, column * columns[p]) for column in columns[:p]]
            columns, groups = np.vstack([*scores, np.ones(len(scores[0]))]), None
        self.groups = groups  # of the rows in `tiles`
        self.n, self.tiles = columns.shape[1], pack_tiles(columns)


class RefitJob:
    """Holds only what the kernel reads, since an executor sends it to every worker."""

    def __init__(self, design: WhitenedDesign, scheme: RegressionScheme, seed: Seed) -> None:
        groups = design.groups
        n_groups = design.n if groups is None else int(groups.max()) + 1
        self.arguments = design.tiles, design.n, groups, n_groups, design.penalty, scheme, seed
        self.largest_batch = max(64, 2**18 // len(design.penalty))
        self.seconds = 1e-9 * design.n * (4 + 0.04 * len(design.penalty) ** 2)

    def pace(self) -> Pace:
        return KernelPace(self.seconds, self.largest_batch)

    def compute(self, start: int, stop: int) -> Array:
        threads = thread_count(self.seconds * (stop - start))
        return kernels.refit.refits(*self.arguments, start, stop - start, threads)
