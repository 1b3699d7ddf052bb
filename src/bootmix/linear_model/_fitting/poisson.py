"""The Poisson family for Newton's method."""

from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting.data import weighted_rows
from bootmix.linear_model._fitting.logistic import PenalisedLogistic
from bootmix.linear_model._fitting.newton import Likelihood, Newton, NewtonResult
from bootmix.linear_model._fitting.scaling import raise_out_of_range


class PoissonLikelihood(Likelihood):
    """The loss is the sum of mean - y log(mean / y). `labels` has y, and then any offset."""

    resolution = 1e-26  # the objective is the total count, and its rounding is squared

    def __init__(self, rows: Rows, labels: Array, intercept: bool) -> None:
        super().__init__(rows, labels, 1, intercept)
        weights, labels = weighted_rows(rows.weights, labels)
        y, offset = labels[:, 0], labels[:, 1] if labels.shape[1] > 1 else None

        def total(values: Array) -> float:
            return float(values.sum() if weights is None else weights @ values)

        with np.errstate(all="ignore"):
            values, times = _tallied(y, weights)
            self.mean, own = total(y) / self.count, float(times @ xlogy(values, values))
            self.constant = float(times @ gammaln(values + 1)) - own
            log_exposure, gain = 0.0, 0.0  # the log of the mean exposure, and y . offset
            if offset is not None:
                log_exposure = offset.max() + np.log(
                    total(np.exp(offset - offset.max())) / self.count
                )
                gain = total(y * offset)
            self.level = np.log(self.mean or 1) - log_exposure if intercept else 0.0
            fitted = np.exp(self.level + log_exposure) - self.mean * self.level
            self.null_loss = float(fitted + (own - gain) / self.count)  # for each row
        if not np.isfinite(self.constant + self.null_loss):
            raise_out_of_range("the likelihood of y, with any `offset`,")

    def __call__(self, theta: Array) -> tuple[float, Array, Array]:
        p = self.shape[1]
        arguments = self.rows, self.labels, self.origin, self.table(theta)
        kernel = partial(kernels.logistic.block_poisson_derivatives, *arguments)
        sums = self.rows.sum(kernel, 1 + p + p * p, 1e-9 * (10 + p + 0.04 * p * p))
        upper = sums[1 + p :].reshape(p, p)
        hessian = upper + upper.T
        hessian.flat[:: p + 1] /= 2
        return sums[0], sums[1 : 1 + p][self.free], hessian[self.free][:, self.free]

    def null(self) -> tuple[Array, float]:
        return np.append(np.zeros(self.rows.d), self.level)[self.free], self.null_loss * self.count

    @property
    def information(self) -> float:
        """Large counts do not loosen the test, since small ones may decide some coefficient."""
        return self.count * min(self.mean or 1, 1)


def _tallied(y: Array, weights: Array | None) -> tuple[Array, Array]:
    """Values of y with their weights. Small counts are merged, as their logs are slow to take."""
    if y.max() < len(y) and ((whole := y.astype(np.intp)) == y).all():
        times = np.bincount(whole, weights)
        return np.arange(len(times), dtype=float), times
    return y, np.ones(len(y)) if weights is None else weights


class PenalisedPoisson(PenalisedLogistic):
    """Like two classes, counts have one linear predictor, so `n_classes` is 2."""

    keeps_root = True

    def _likelihood(self, rows: Rows) -> Likelihood:
        return PoissonLikelihood(rows, self.labels, self.intercept)

    def _solve(
        self, rows: Rows, penalty: Array, start: Array | None
    ) -> tuple[Newton, NewtonResult]:
        newton, optimum = super()._solve(rows, penalty, start)
        if optimum.last.inverse.near_singular and not penalty.any():
            # Beside large counts, a mean that falls to zero is lost in the rounding of the Hessian
            # before its slow descent can show.
            at_null = newton.at(newton.likelihood.null()[0])
            optimum.separated |= not at_null.inverse.near_singular
        return newton, optimum
