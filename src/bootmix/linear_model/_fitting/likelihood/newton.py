"""Newton's method for logistic and Poisson regression under a quadratic penalty."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from bootmix._core.arrays import Array, scattered
from bootmix._core.warning import warn
from bootmix.linear_model._fitting.data import raise_not_finite
from bootmix.linear_model._fitting.likelihood.families import Likelihood

SEPARATED = (
    "The classes show perfect or quasi-complete separation, so the likelihood has no maximum and "
    "some coefficients and standard errors mean nothing. Add a penalty that suits the scale of X."
)
# Programs that were written for scikit-learn look for these in a warning.
SCIKIT_LEARNS_WORDS = {
    "lbfgs": "lbfgs failed to converge.",
    "newton-cg": "newton-cg failed to converge. Increase the number of iterations.",
    "newton-cholesky": "Newton solver did not converge after {} iterations.",
}


def warn_if_unsound(
    method: str, n_iter: int, converged: bool, separation: str | None, solver: str = ""
) -> None:
    """`separation` is the message for it, if there is any. `solver` is the user's setting."""
    if separation:
        warn(separation, ConvergenceWarning)
    elif not converged:
        message = (
            f"{method} failed to converge in {n_iter} iterations. Increase max_iter or the penalty."
        )
        if method == "lbfgs":
            message += " Or pass solver='newton-cholesky', which needs fewer iterations."
        elif words := SCIKIT_LEARNS_WORDS.get(solver):
            message += f' In scikit-learn\'s words, "{words.format(n_iter)}"'
        warn(message, ConvergenceWarning)


class InverseHessian(NamedTuple):
    root: Array  # root root' is a generalised inverse
    near_singular: bool


def inverse_hessian(hessian: Array) -> InverseHessian:
    scale = np.sqrt(hessian.diagonal())
    scale[scale == 0] = 1
    scaled = hessian / np.outer(scale, scale)
    factor, failed = lapack.dpotrf(scaled)
    if not failed and lapack.dpocon(factor, 1.0)[0] > 1e-12:
        return InverseHessian(lapack.dtrtri(factor)[0] / scale[:, None], False)
    values, axes = np.linalg.eigh(scaled)
    kept, axes = values > 1e-14 * values[-1], axes / scale[:, None]
    return InverseHessian(axes[:, kept] / np.sqrt(values[kept]), True)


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
        return inverse_hessian(self.hessian)


@dataclass
class NewtonResult:
    theta: Array
    last: NewtonIterate  # one short step before theta
    n_iter: int
    converged: bool
    separated: bool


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
