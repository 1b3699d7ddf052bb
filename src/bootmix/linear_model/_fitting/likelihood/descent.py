"""Minimise a penalised loss by preconditioned L-BFGS, at the cost of one pass over X a step."""

from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._execution import products, triangles
from bootmix._execution.rows import Rows
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.data import raise_not_finite
from bootmix.linear_model._fitting.likelihood.families import Likelihood
from bootmix.linear_model._fitting.likelihood.preconditioner import build_preconditioner

FIRST_STAGE = 40  # steps, within which most descents end


class Goals(NamedTuple):
    """The decrement is the gradient times the step, which is twice the gain that remains."""

    decrement: float
    relative: float = np.inf  # the decrement over the objective
    slope: float = np.inf  # the gradient's largest entry


class DescentResult(NamedTuple):
    table: Array
    loss: float
    gradient: Array  # of the objective
    decrement: float
    slope: float
    n_steps: int


class Descent:
    """Its first pass measures the columns, at `start` or, if that is no better, at the null fit."""

    def __init__(self, likelihood: Likelihood, strengths: Array, start: Array | None) -> None:
        self.likelihood, self.strengths = likelihood, strengths
        null, null_loss = likelihood.best_null()
        # A decrement below this is rounding error.
        self.rounding = 1e-26 * max(likelihood.information, null_loss)
        with np.errstate(all="ignore"):
            if start is not None:
                self._measure(start, single=False)
            if start is None or not self.first[0] + self.penalty(start) < null_loss:
                self._measure(null, single=True)
                # A column of zeros in float32 may have underflowed.
                if not (self.single and self.squares.all()):
                    self._measure(null, single=False)
        if not self.squares.max() < np.inf:
            raise_not_finite(likelihood.rows.X, likelihood.labels)

    def _measure(self, start: Array, single: bool) -> None:
        likelihood, count = self.likelihood, self.likelihood.count
        found = kernels.gradient.moments(*likelihood.data, start, single, thread_count)
        loss, variances, gradient, sums, squares = found
        self.start, self.first = start, (loss, variances, gradient, single)
        self.mean, self.squares = sums * (likelihood.intercept / count), squares / count
        least_share = 1e-6 if single else 1e-12
        self.variances = np.maximum(self.squares - self.mean**2, least_share * self.squares)
        self.curvature = max(float(variances.sum()) / len(start), 1e-12 * likelihood.information)
        # Whether float32 holds the weights, the responses and the columns, with their products.
        least = self.squares.min() or self.squares[self.squares > 0].min(initial=1)
        sizes = least**0.5, self.squares.max() ** 0.5, count / likelihood.rows.n
        self.single = all(1e-7 < size < 1e7 for size in (*sizes, self.curvature / count))

    def penalty(self, table: Array) -> float:
        squares = np.square(table[:, :-1]).sum(axis=0)
        if len(table) > 1:
            squares -= np.square(table[:, :-1].sum(axis=0)) / (len(table) + 1)
        return float(self.strengths @ squares) / 2

    def is_extreme(self) -> bool:
        """Whether a column needs other units."""
        if self.single and self.squares.all():
            return False
        sizes = np.sqrt(self.squares) + np.abs(self.likelihood.origin)
        return scaling.is_extreme(sizes, self.likelihood.rows.X)

    def run(self, goals: Goals, max_steps: int) -> DescentResult:
        narrow = self._start_in_row_space(goals, max_steps) if self._is_wide() else None
        if narrow is None:
            return self._run(goals, max_steps)
        # The gradient in X's own columns shows whether anything was lost on the way.
        found = self._run(goals, 0)._replace(decrement=narrow.decrement)
        if not (found.slope <= goals.slope < np.inf and found.decrement <= goals.decrement):
            found = self._run(goals, max_steps - narrow.n_steps)
        return found._replace(n_steps=found.n_steps + narrow.n_steps)

    def _is_wide(self) -> bool:
        """Whether X X' costs less than the steps would save by working on n columns."""
        n, d, m = self.likelihood.rows.n, self.likelihood.rows.d, self.likelihood.shape[0]
        if m * d < 1500 or self.start[:, :-1].any() or not self.single:
            return False
        equal = self.strengths.min() == self.strengths.max() > 0
        return bool(equal and n < min(0.7 * d, (250 + 40 * m) * (1 - n / d)))

    def _start_in_row_space(self, goals: Goals, max_steps: int) -> DescentResult | None:
        """Move the start to the optimum, and return the descent that found it.

        Under a ridge penalty the coefficients are a combination of the rows. So any n columns
        whose rows have the same inner products pose the same problem.
        """
        likelihood, rows = self.likelihood, self.likelihood.rows
        root = products.row_gram(rows.X, likelihood.origin, single=False, mirror=False)
        root.flat[:: rows.n + 1] *= 1 + 1e-11
        root.flat[:: rows.n + 1] += 1e-13 * np.median(root.diagonal())
        if not triangles.cholesky(root):
            return None
        narrow = Descent(likelihood.with_columns(root.T), self.strengths[: rows.n], None)
        # A gradient of the same length has larger entries if it has fewer.
        slope = goals.slope * (rows.d / rows.n) ** 0.5 / 2
        found = narrow._run(Goals(goals.decrement / 4, goals.relative / 4, slope), max_steps)
        shares = triangles.solve_upper(root, found.table[:, :-1].T)
        start = np.empty(likelihood.shape)
        start[:, :-1] = products.cross(shares, rows.X, centre=likelihood.origin)
        start[:, -1] = found.table[:, -1] - found.table[:, :-1] @ narrow.likelihood.origin
        self._measure(start, single=False)
        return found

    def _run(self, goals: Goals, max_steps: int) -> DescentResult:
        """Descend in stages of doubling length, each with a preconditioner made where it starts."""
        length = min(FIRST_STAGE, max_steps)
        found = self._stage(goals, length, is_first=True)
        n_steps = found.n_steps
        while found.n_steps == length and n_steps < max_steps:
            length = min(2 * length, max_steps - n_steps)
            self._measure(found.table, single=False)
            found = self._stage(goals, length, is_first=False)
            n_steps += found.n_steps
        return found._replace(n_steps=n_steps)

    def _stage(self, goals: Goals, max_steps: int, is_first: bool) -> DescentResult:
        likelihood, strengths = self.likelihood, self.strengths
        rows, (m, p) = likelihood.rows, likelihood.shape
        mean, variances = self.mean, self.variances
        if not is_first:
            rows, mean, variances = self._weighted_by_curvature()
        columns = likelihood.origin, mean, variances, strengths, self.curvature
        preconditioner = build_preconditioner(
            rows, *columns, m, self.single, correlations=max_steps > 0, thorough=not is_first
        )
        # A longer memory saves steps, and is kept for as long as it costs much less than a pass.
        memory = min(max(rows.n // (300 if is_first else 30), 2**13 // (m * p), 5), 30)
        found = kernels.gradient.minimise(
            *likelihood.data,
            self.start,
            *self.first,
            strengths,
            likelihood.intercept,
            *preconditioner,
            *goals,
            self.rounding,
            max_steps,
            memory,
            self.single,
            thread_count,
        )
        return DescentResult(*found)

    def _weighted_by_curvature(self) -> tuple[Rows, Array, Array]:
        """The rows, weighted as the Hessian weights them, with the columns' means and variances.

        Outliers dominate a column's plain variance, but once they are fitted they add no curvature.
        """
        likelihood = self.likelihood
        with np.errstate(all="ignore"):
            weights = likelihood.row_variances(self.start)
            total = weights.sum()
        if not 0 < total < np.inf:
            return likelihood.rows, self.mean, self.variances
        rows = Rows(likelihood.rows.X, weights / total)
        found = kernels.gradient.moments(
            rows, *likelihood.data[1:], self.start, False, thread_count
        )
        mean, squares = found[3] * likelihood.intercept, found[4]
        return rows, mean, np.maximum(squares - mean**2, 1e-12 * np.maximum(squares, self.squares))
