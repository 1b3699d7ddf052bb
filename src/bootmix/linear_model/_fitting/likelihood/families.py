"""The losses of logistic and Poisson regression on a set of rows.

Coefficients are (class after the first, feature then intercept), with X measured from `origin`.
"""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import gammaln, softmax, xlogy

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution import products
from bootmix._execution.mpi import UNSHARDED, Shards
from bootmix._execution.rows import Rows
from bootmix._validation.limits import require_memory
from bootmix.linear_model._fitting.data import weighted_rows
from bootmix.linear_model._fitting.scaling import raise_out_of_range


class Likelihood:
    """A loss over rows, in `m` linear predictors."""

    # Below this share of the objective, a decrement that has stopped falling is rounding error.
    resolution = 1e-17
    constant = 0.0  # which the loss lacks of minus the log-likelihood

    def __init__(
        self, rows: Rows, labels: Array, m: int, intercept: bool, shards: Shards = UNSHARDED
    ) -> None:
        self.rows, self.labels, self.intercept, self.shards = rows, labels, intercept, shards
        self.shape = (m, rows.d + 1)
        self.free = np.ones(m * (rows.d + 1), bool)
        self.free[rows.d :: rows.d + 1] = intercept
        weights = rows.weights
        if weights is not None and rows.subset is not None:
            weights = weights[rows.subset]
        count = rows.n if weights is None else float(weights.sum())
        typical = rows.typical() if count else np.zeros(rows.d)
        heaviest = shards.combine((count, typical), lambda a, b: a if a[0] >= b[0] else b)
        self.count, self.origin = shards.sum(count), heaviest[1] * intercept

    @property
    def data(self) -> tuple[Rows, Any, Any, Array]:
        """The rows, the labels, the counts and the origin, as the kernels take them."""
        raise NotImplementedError

    def null(self) -> tuple[Array, float]:
        """Coefficients that ignore X, and their loss."""
        raise NotImplementedError

    def best_null(self) -> tuple[Array, float]:
        """The same as a table, with the best intercepts."""
        theta, loss = self.null()
        return self.table(theta), loss

    @property
    def information(self) -> float:
        """The scale of the loss's curvature, against which a step counts as small."""
        return self.count

    @property
    def is_degenerate(self) -> bool:
        """Whether the responses alone send an intercept to infinity."""
        raise NotImplementedError

    def __call__(self, theta: Array, single: bool = False) -> tuple[float, Array, Array]:
        """The loss, with its gradient and Hessian, in the free coefficients."""
        self.require_hessian()
        found = kernels.logistic.derivatives(*self.data, self.table(theta), single, thread_count)
        loss, gradient, hessian = found
        if not self.intercept:
            gradient, hessian = gradient[self.free], hessian[np.ix_(self.free, self.free)]
        if self.shards.sharded:
            sums, size = self.shards.sum(np.r_[loss, gradient, hessian.ravel()]), len(gradient)
            return sums[0], sums[1 : 1 + size], sums[1 + size :].reshape(size, size)
        return loss, gradient, hessian

    def row_variances(self, table: Array) -> Array:
        """Each row's weight times the variance of its response, summed over the classes."""
        X, weights = self.rows.X, self.rows.weights
        variances, step = np.empty(len(X)), max(2**18 // len(table), 1)
        for start in range(0, len(X), step):
            some = slice(start, start + step)
            scores = products.matmul(X[some], table[:, :-1].T, centre=self.origin)
            variances[some] = self._variances(scores + table[:, -1], self.labels[some])
        return variances if weights is None else variances * weights

    def _variances(self, predictors: Array, labels: Array) -> Array:
        raise NotImplementedError

    def require_hessian(self) -> None:
        require_memory(64 * len(self.free) ** 2, f"The Hessian of {len(self.free)} coefficients")

    def on(self, subset: Array) -> Self:
        """The same loss, over only these rows."""
        part, weights = copy(self), self.rows.weights
        part.rows = Rows(self.rows.X, weights, subset)
        part.count = len(subset) if weights is None else float(weights[subset].sum())
        return part

    def with_columns(self, X: Array) -> Self:
        """The same responses and weights, with another X."""
        other = copy(self)
        rows = Rows(X, self.rows.weights)
        Likelihood.__init__(other, rows, self.labels, self.shape[0], self.intercept)
        return other

    def table(self, theta: Array) -> Array:
        table = np.zeros(self.free.shape)
        table[self.free] = theta
        return table.reshape(self.shape)


class LogisticLikelihood(Likelihood):
    def __init__(
        self, rows: Rows, labels: Array, n_classes: int, intercept: bool, shards: Shards = UNSHARDED
    ) -> None:
        super().__init__(rows, labels, n_classes - 1, intercept, shards)

    @property
    def data(self) -> tuple[Rows, Any, Any, Array]:
        return self.rows, self.labels, None, self.origin

    def null(self) -> tuple[Array, float]:
        return np.zeros(self.free.sum()), self.count * np.log(self.shape[0] + 1)

    def best_null(self) -> tuple[Array, float]:
        if not self.intercept:
            return super().best_null()
        table, logs = np.zeros(self.shape), np.log(np.maximum(self._totals / self.count, 1e-15))
        table[:, -1] = logs[1:] - logs[0]
        return table, -float(self._totals @ logs)

    @property
    def is_degenerate(self) -> bool:
        return not self._totals.all()

    def _variances(self, predictors: Array, labels: Array) -> Array:
        chances = softmax(np.pad(predictors, ((0, 0), (1, 0))), axis=1)
        return (chances * (1 - chances)).sum(axis=1)

    @cached_property
    def _totals(self) -> Array:
        if self.shape[0] == 1 and self.rows.weights is None:
            second = np.count_nonzero(self.labels)
            return np.array([len(self.labels) - second, second])
        return np.bincount(self.labels, self.rows.weights, self.shape[0] + 1)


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
            self.mean, own = (
                float(times @ values) / self.count,
                float(times @ xlogy(values, values)),
            )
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

    @property
    def data(self) -> tuple[Rows, Any, Any, Array]:
        return self.rows, None, self.labels, self.origin

    def null(self) -> tuple[Array, float]:
        return np.append(np.zeros(self.rows.d), self.level)[self.free], self.null_loss * self.count

    @property
    def information(self) -> float:
        """Large counts do not loosen the test, since small ones may decide some coefficient."""
        return self.count * min(self.mean or 1, 1)

    @property
    def is_degenerate(self) -> bool:
        return not self.mean

    def _variances(self, predictors: Array, labels: Array) -> Array:
        return np.exp(np.minimum(predictors[:, 0] + labels[:, 1:].sum(axis=1), 700))


def _tallied(y: Array, weights: Array | None) -> tuple[Array, Array]:
    """Values of y with their weights. Small counts are merged, as their logs are slow to take."""
    if y.max() < len(y) and ((whole := y.astype(np.intp)) == y).all():
        times = np.bincount(whole, weights)
        return np.arange(len(times), dtype=float), times
    return y, np.ones(len(y)) if weights is None else weights
