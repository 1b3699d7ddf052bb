"""Minimise a penalised loss by preconditioned L-BFGS, at the cost of one pass over X a step."""

from typing import NamedTuple

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix.linear_model._fitting import scaling
from bootmix.linear_model._fitting.data import raise_not_finite
from bootmix.linear_model._fitting.likelihood.families import Likelihood
from bootmix.linear_model._fitting.likelihood.preconditioner import build_preconditioner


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
            self.start = null if start is None else start
            first = kernels.gradient.moments(*likelihood.data, self.start, thread_count)
            if start is not None and not first[0] + self.penalty(start) < null_loss:
                self.start = null
                first = kernels.gradient.moments(*likelihood.data, null, thread_count)
            self.first, (_, variances, _, sums, squares) = first[:3], first
            self.mean = sums * (likelihood.intercept / likelihood.count)
            self.squares = squares / likelihood.count
        least, most = self.squares.min(), self.squares.max()
        if not most < np.inf:
            raise_not_finite(likelihood.rows.X, likelihood.labels)
        m, each = likelihood.shape[0], likelihood.count / likelihood.rows.n
        self.curvature = max(float(variances.sum()) / m, 1e-12 * likelihood.information)
        self.variances = np.maximum(self.squares - self.mean**2, 1e-12 * self.squares)
        self.ordinary = bool(least > 1e-100 and most < 1e100)
        least = least or self.squares[self.squares > 0].min(initial=1)
        # Whether float32 holds the weights, the responses and the columns, with their products.
        sizes = least**0.5, most**0.5, each, self.curvature / likelihood.count
        self.single = bool(min(sizes) > 1e-7 and max(sizes) < 1e7)

    def penalty(self, table: Array) -> float:
        squares = np.square(table[:, :-1]).sum(axis=0)
        if len(table) > 1:
            squares -= np.square(table[:, :-1].sum(axis=0)) / (len(table) + 1)
        return float(self.strengths @ squares) / 2

    def is_extreme(self) -> bool:
        """Whether a column needs other units."""
        if self.ordinary:
            return False
        sizes = np.sqrt(self.squares) + np.abs(self.likelihood.origin)
        return scaling.is_extreme(sizes, self.likelihood.rows.X)

    def run(self, goals: Goals, max_steps: int) -> DescentResult:
        likelihood, strengths = self.likelihood, self.strengths
        rows, (m, p) = likelihood.rows, likelihood.shape
        columns = likelihood.origin, self.mean, self.variances, strengths
        preconditioner = build_preconditioner(rows, *columns, self.curvature, m, self.single)
        # A longer memory saves steps, and is kept for as long as it costs much less than a pass.
        memory = min(max(rows.n // 64, 2**13 // (m * p), 7), 30)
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
