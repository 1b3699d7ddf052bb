"""A user's log-likelihood and its derivatives, with their results checked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.recording import Call, as_array
from bootmix._validation.arrays import numeric_array
from bootmix.inference._compiled import Height, T, run_search
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import Objective, exact_steps


def _as_total(function: Any, theta: Any) -> Any:
    return as_array(function(theta)).astype(float).sum()


class LogLikelihood(StoredPart, kind="likelihood"):
    """The pickles of 0.1.0 name the methods `total`, `gradient` and `hessian`."""

    _stored = "data d functions"

    def __init__(self, data: Any, d: int, **functions: Callable[..., Any] | None) -> None:
        self.data, self.d, self.functions = data, d, functions

    def within(self, low: Array, high: Array, total: Height | None = None) -> Objective:
        gradient = self.gradient if self.functions["score"] else None
        hessian = self.hessian if self.functions["hessian"] else None
        return Objective(total or self.total, low, high, gradient, hessian)

    def search(self, search: Callable[[Height], T], engine: Engine, start: Array) -> T:
        """Give `search` the total log-likelihood, compiled if it can be."""
        call = Call(self.functions["log_likelihood"], (self.data,), form=_as_total)
        return run_search(search, engine, call, self.total, start)

    def _call(self, name: str, theta: Array) -> Array:
        function = self.functions[name]
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {function!r:.60}.")
        result = function(theta.copy(), self.data)
        return numeric_array(result, f"The result of `{name}`").astype(float)

    def terms(self, theta: Array) -> Array:
        terms = self._call("log_likelihood", theta)
        if terms.squeeze().ndim > 1:
            raise ValueError(
                f"`log_likelihood` must return one term for each observation, not shape "
                f"{terms.shape}. Check its broadcasting, or sum over each observation's columns."
            )
        return terms.ravel()

    def total(self, theta: Array) -> float:
        return self.terms(theta).sum()

    def scores(self, theta: Array) -> Array:
        scores = self._call("score", theta)
        if scores.shape[1:] != (self.d,) and (scores.ndim, self.d) != (1, 1):
            raise ValueError(f"`score` must return shape (n, {self.d}), not {scores.shape}.")
        return scores.reshape(-1, self.d)

    def check_score(self, objective: Objective, theta: Array, n: int) -> None:
        if len(self.scores(theta)) != n:
            raise ValueError(
                f"`score` must return a row for each of {n} observations, not "
                f"{len(self.scores(theta))}."
            )
        steps, height = objective.coordinate_steps(theta, objective.drop), objective(theta)
        for i, (step, given) in enumerate(zip(np.diag(steps), self.gradient(theta), strict=True)):
            # The true slope lies between those of the chords on either side.
            chords = np.array([objective(theta + step) - height, height - objective(theta - step)])
            slack = 0.02 * np.abs(chords).max() + np.ptp(chords) + 1e-12 * abs(height)
            if slack < np.inf and not abs(given * steps[i] - chords.mean()) <= slack:
                raise ValueError(
                    f"`score` is not the gradient of `log_likelihood`: at `theta0` it sums to "
                    f"{given:.4g} for parameter {i}, where the slope is "
                    f"{chords.mean() / steps[i]:.4g}."
                )

    def gradient(self, theta: Array) -> Array:
        return self.scores(theta).sum(axis=0)

    def hessian(self, theta: Array) -> Array:
        hessian = self._call("hessian", theta)
        if hessian.size != self.d**2:
            raise ValueError(f"`hessian` must return shape {(self.d,) * 2}, not {hessian.shape}.")
        return hessian.reshape(self.d, self.d)

    def numerical_scores(self, objective: Objective, maximum: Maximum) -> Array:
        x = maximum.x
        steps = objective.coordinate_steps(x, objective.drop) * np.where(maximum.free, 0.1, 1e-3)
        steps = exact_steps(x, np.diag(np.maximum(steps, 12 * np.spacing(np.abs(x))))).diagonal()
        return objective.precise_slopes(self.terms, x, np.diag(steps)).T / steps
