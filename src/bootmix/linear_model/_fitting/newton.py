"""Newton's method for logistic and Poisson regression under a quadratic penalty.

Coefficients are (class after the first, feature then intercept), with X measured from `origin`.
"""

import warnings
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from bootmix._core import kernels
from bootmix._core.arrays import Array, scattered
from bootmix._execution.mpi import UNSHARDED, Shards
from bootmix._execution.rows import Rows
from bootmix._validation.limits import require_memory
from bootmix.linear_model._fitting.data import raise_not_finite

# Beyond this many coefficients a Hessian costs more than the iterations that it saves.
MOST_COEFFICIENTS = 512

SEPARATED = (
    "The classes show perfect or quasi-complete separation, so the likelihood has no maximum and "
    "some coefficients and standard errors mean nothing. Add a penalty that suits the scale of X."
)


class Likelihood:
    """A loss over rows, in `m` linear predictors. Each family supplies its kernel and its start."""

    # Below this share of the objective, a decrement that has stopped falling is rounding error.
    resolution = 1e-17
    constant = 0.0  # which the loss lacks of minus the log-likelihood

    def __init__(
        self, rows: Rows, labels: Array, m: int, intercept: bool, shards: Shards = UNSHARDED
    ) -> None:
        self.rows, self.labels, self.intercept, self.shards = rows, labels, intercept, shards
        self.shape = (m, rows.d + 1)
        size = self.shape[0] * self.shape[1]
        require_memory(64 * size**2, f"The Hessian of {size} coefficients")
        self.free = np.tile([True] * rows.d + [intercept], m)
        weights = rows.weights
        if weights is not None and rows.subset is not None:
            weights = weights[rows.subset]
        count = rows.n if weights is None else float(weights.sum())
        typical = rows.typical() if count else np.zeros(rows.d)
        heaviest = shards.combine((count, typical), lambda a, b: a if a[0] >= b[0] else b)
        self.count, self.origin = shards.sum(count), heaviest[1] * intercept

    def __call__(self, theta: Array) -> tuple[float, Array, Array]:
        """The loss, with its gradient and Hessian, in the free coefficients."""
        raise NotImplementedError

    def null(self) -> tuple[Array, float]:
        """Coefficients that ignore X, and their loss."""
        raise NotImplementedError

    @property
    def information(self) -> float:
        """The scale of the loss's curvature, against which a step counts as small."""
        return self.count

    def on(self, subset: Array) -> Self:
        """The same loss, over only these rows."""
        part, weights = copy(self), self.rows.weights
        part.rows = Rows(self.rows.X, weights, subset)
        part.count = len(subset) if weights is None else float(weights[subset].sum())
        return part

    def table(self, theta: Array) -> Array:
        table = np.zeros(self.free.shape)
        table[self.free] = theta
        return table.reshape(self.shape)


class LogisticLikelihood(Likelihood):
    def __init__(
        self, rows: Rows, labels: Array, n_classes: int, intercept: bool, shards: Shards = UNSHARDED
    ) -> None:
        super().__init__(rows, labels, n_classes - 1, intercept, shards)

    def null(self) -> tuple[Array, float]:
        return np.zeros(self.free.sum()), self.count * np.log(self.shape[0] + 1)

    def __call__(self, theta: Array) -> tuple[float, Array, Array]:
        """Minus the log-likelihood, with its gradient and Hessian, in the free coefficients."""
        m, p = self.shape
        pairs = list(combinations(range(m + 1), 2))
        arguments = self.rows, self.labels, self.origin, self.table(theta)
        kernel = partial(kernels.logistic.block_derivatives, *arguments)
        seconds = 1e-9 * (10 * m + p + 0.04 * len(pairs) * p * p)
        sums = self.shards.sum(self.rows.sum(kernel, 1 + m * p + len(pairs) * p * p, seconds))
        # diag(p) - p p' is the sum over pairs of p[a] p[b] (e[a] - e[b])(e[a] - e[b])'.
        hessian = np.zeros((m + 1, p, m + 1, p))
        for (a, b), upper in zip(pairs, sums[1 + m * p :].reshape(-1, p, p), strict=True):
            block = upper + upper.T
            block.flat[:: p + 1] /= 2
            hessian[a, :, a] += block
            hessian[b, :, b] += block
            hessian[a, :, b] = hessian[b, :, a] = -block
        hessian = hessian[1:, :, 1:].reshape(m * p, m * p)
        return sums[0], sums[1 : 1 + m * p][self.free], hessian[self.free][:, self.free]


class InverseHessian(NamedTuple):
    root: Array  # root root' is a generalised inverse
    near_singular: bool


@dataclass
class NewtonIterate:
    """The loss at `theta`, and the objective, which adds the penalty, with its derivatives."""

    theta: Array
    loss: float
    objective: float
    gradient: Array
    hessian: Array
    curvature: Array  # the Hessian of the loss alone

    @cached_property
    def inverse(self) -> InverseHessian:
        scale = np.sqrt(self.hessian.diagonal())
        scale[scale == 0] = 1
        scaled = self.hessian / np.outer(scale, scale)
        factor, failed = lapack.dpotrf(scaled)
        if not failed and lapack.dpocon(factor, 1.0)[0] > 1e-12:
            return InverseHessian(lapack.dtrtri(factor)[0] / scale[:, None], False)
        values, axes = np.linalg.eigh(scaled)
        kept, axes = values > 1e-14 * values[-1], axes / scale[:, None]
        return InverseHessian(axes[:, kept] / np.sqrt(values[kept]), True)


@dataclass
class NewtonResult:
    theta: Array
    last: NewtonIterate  # one short step before theta
    n_iter: int
    converged: bool
    separated: bool

    def warn_if_unsound(self, stacklevel: int, separated: str = SEPARATED) -> None:
        unconverged = (
            f"Newton's method failed to converge in {self.n_iter} iterations. Increase "
            "max_iter or the penalty."
        )
        if self.separated or not self.converged:
            message = separated if self.separated else unconverged
            warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)


class Newton:
    """Minimises the loss plus (theta - centre)' penalty (theta - centre) / 2."""

    def __init__(self, likelihood: Likelihood, penalty: Array, centre: Array | float = 0) -> None:
        self.likelihood, self.penalty, self.centre = likelihood, penalty, centre

    def at(self, theta: Array) -> NewtonIterate:
        loss, gradient, hessian = self.likelihood(theta)
        shrinkage = self.penalty @ (theta - self.centre)
        objective = loss + float(shrinkage @ (theta - self.centre)) / 2
        gradient = gradient + shrinkage
        return NewtonIterate(theta, loss, objective, gradient, hessian + self.penalty, hessian)

    def solve(self, start: Array | None, tol: float, max_iter: int) -> NewtonResult:
        """Stop when a step would move the logits by under `tol`, in weighted root mean square."""
        likelihood, unpenalised = self.likelihood, not self.penalty.any()
        with np.errstate(all="ignore"):
            point = self.first_iterate(start, max_iter)
            size = likelihood.information
            goal = size * max(min(tol, 1e-6) if unpenalised else tol, 1e-13) ** 2
            before = np.inf
            for n_iter in range(1, max_iter + 1):
                root = point.inverse.root
                whitened = point.gradient @ root
                step, decrement = -root @ whitened, whitened @ whitened
                # Near a minimum the decrement is squared at each step. If the classes are
                # separated there is no minimum, and it only shrinks by a factor of e.
                slow, before = decrement > 0.05 * before, decrement
                if unpenalised and slow and 1e-13 < decrement / size < 1e-11:
                    return NewtonResult(point.theta, point, n_iter, True, True)
                # A slow descent under a weak penalty has far to go, though it gains little.
                scale = min(1, 10 * point.objective / size)
                stalled = slow and decrement < likelihood.resolution * point.objective
                if decrement <= goal * scale or stalled:
                    return NewtonResult(point.theta + step, point, n_iter, True, False)
                if not (following := self._backtrack(point, step, decrement)):
                    return NewtonResult(point.theta, point, n_iter, False, False)
                point = following
        return NewtonResult(point.theta, point, max_iter, False, False)

    def _backtrack(self, at: NewtonIterate, step: Array, decrement: float) -> NewtonIterate | None:
        for length in 0.25 ** np.arange(25):
            trial = self.at(at.theta + length * step)
            # The objective is known only to rounding, and the last steps gain less than that.
            if trial.objective <= at.objective * (1 + 1e-12) - 1e-4 * length * decrement:
                return trial
        return None

    def first_iterate(self, start: Array | None, max_iter: int) -> NewtonIterate:
        likelihood, rows = self.likelihood, self.likelihood.rows
        null, null_loss = likelihood.null()
        has_all_rows = rows.subset is None and not likelihood.shards.sharded
        if start is None and max_iter and has_all_rows and rows.n > max(20_000, 400 * len(null)):
            # A fit to a tenth of the rows gives a close start, and costs about one full pass.
            pilot = likelihood.on(scattered(rows.n, rows.n // 10))
            if pilot.count:
                share = pilot.count / likelihood.count
                start = Newton(pilot, self.penalty * share, self.centre).solve(None, 0.01, 5).theta
        if start is not None:
            point = self.at(start)
            if point.objective < null_loss:
                return point
        point = self.at(null)
        if not np.isfinite(point.hessian).all():
            raise_not_finite(rows.X, likelihood.labels)
        return point
