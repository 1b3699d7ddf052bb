"""A user's log-likelihood and its derivatives, with their results checked."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction, NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.recording import Call, as_array
from bootmix._validation.arrays import numeric_array
from bootmix.inference._compiled import T, run_search
from bootmix.inference._fit import Fit
from bootmix.inference._layout import Layout, vector_layout
from bootmix.inference._objective import Objective, OnRows, exact_steps, on_rows

TERMS_AT_ONCE = 2**20  # in a batch of differences, unless those of a few parameters are more


def _as_terms(function: Any, theta: Any) -> Any:
    return as_array(function(theta)).astype(float).reshape(-1)


def _as_total(function: Any, theta: Any) -> Any:
    return as_array(function(theta)).astype(float).sum()


class LogLikelihood(StoredPart, kind="likelihood"):
    """`args` begins with the data. Pickles of 0.1.0 name `total`, `gradient` and `hessian`."""

    _stored = "args kwargs layout functions is_summed"
    is_summed = False  # whether the function returns one number

    def __init__(
        self, layout: Layout, args: Any, kwargs: Any, **functions: Callable[..., Any] | None
    ) -> None:
        self.layout, self.args, self.kwargs, self.functions = layout, args, kwargs, functions

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "data" in state:  # as 0.1.0 stored it
            old, state = state, {"functions": state["functions"], "kwargs": {}}
            state |= {"layout": vector_layout("theta", old["d"]), "args": (old["data"],)}
        super().__setstate__(state)

    @property
    def d(self) -> int:
        return self.layout.parameters.size

    def within(self, low: Array, high: Array) -> Objective:
        gradient = self.gradient if self.functions["score"] else None
        hessian = self.hessian if self.functions["hessian"] else None
        return Objective(self.total, low, high, gradient, hessian)

    def search(
        self, search: Callable[[Objective], T], engine: Engine, start: Array, *bounds: Array
    ) -> T:
        """Give `search` the total log-likelihood, compiled if it can be."""
        return run_search(search, engine, self._as_call(_as_total), self.within(*bounds), start)

    def _as_call(self, form: Callable[[Any, Any], Any]) -> Call:
        return self.layout.call(self.functions["log_likelihood"], self.args, self.kwargs, form=form)

    def _call(self, name: str, theta: Array) -> Array:
        function = self.functions[name]
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {function!r:.60}.")
        result = self.layout.parameters.call(function, theta.copy(), self.args, self.kwargs)
        if name == "score" and self.layout.is_named and isinstance(result, Mapping):
            result = self._joined(result)
        return numeric_array(result, f"The result of `{name}`").astype(float)

    def _joined(self, scores: Mapping[str, Any]) -> Array:
        blocks = self.layout.blocks
        if set(scores) != set(blocks):
            raise ValueError(f"`score` must return {list(blocks)}, not {list(scores)}.")
        with suppress(ValueError):
            return np.hstack([np.reshape(scores[k], (-1, math.prod(blocks[k]))) for k in blocks])
        shapes = {name: np.shape(scores[name]) for name in blocks}
        raise ValueError(
            f"`score` must return each of the blocks {blocks} with a first axis for the "
            f"observations, not the shapes {shapes}."
        )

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
        is_vector = scores.ndim < 2 and (self.d == 1 or (self.is_summed and scores.size == self.d))
        if scores.shape[1:] != (self.d,) and not is_vector:
            wanted = f"({self.d},)" if self.is_summed else f"(n, {self.d})"
            raise ValueError(f"`score` must return shape {wanted}, not {scores.shape}.")
        return scores.reshape(-1, self.d)

    def check_score(self, objective: Objective, theta: Array, labels: list[Any]) -> None:
        """`objective` and `theta` are in the coordinates that have these labels."""
        assert objective.gradient
        steps, height = objective.coordinate_steps(theta, objective.drop), objective(theta)
        up, down = objective.around(theta, np.diag(steps))
        for i, given in enumerate(objective.gradient(theta)):
            # The true slope lies between those of the chords on either side.
            chords = np.array([up[i] - height, height - down[i]])
            slack = 0.02 * np.abs(chords).max() + np.ptp(chords) + 1e-12 * abs(height)
            is_fixed = objective.low[i] == objective.high[i]
            if slack < np.inf and not (is_fixed or abs(given * steps[i] - chords.mean()) <= slack):
                raise ValueError(
                    f"`score` is not the gradient of `log_likelihood`: at `theta0` it sums to "
                    f"{given:.4g} for parameter {labels[i]!r}, where the slope is "
                    f"{chords.mean() / steps[i]:.4g}."
                )

    def gradient(self, theta: Array) -> Array:
        return self.scores(theta).sum(axis=0)

    def hessian(self, theta: Array) -> Array:
        hessian = self._call("hessian", theta)
        if hessian.size != self.d**2:
            raise ValueError(f"`hessian` must return shape {(self.d,) * 2}, not {hessian.shape}.")
        return hessian.reshape(self.d, self.d)

    def scores_at(self, fit: Fit, n: int, engine: Engine) -> Array:
        """The slopes of the n terms along the fit's coordinates, as (term, coordinate)."""
        maximum = fit.maximum
        if self.functions["score"]:
            return fit.coordinates.pulled(maximum.x, self.scores(fit.x))
        if self.is_summed:
            return _differences(maximum.objective.values, fit, n)
        budget, n_calls = engine.budget, 4 * len(maximum.x)
        if engine.compiled and n_calls * budget.python_seconds > budget.first_seconds:
            with suppress(NotCompiled):
                terms = CompiledFunction(self._as_call(_as_terms), fit.x, Budget(n_calls))
                return _differences(lambda u: terms.values(fit.coordinates.point(u)), fit, n)
        return _differences(lambda u: on_rows(self.terms)(fit.coordinates.point(u)), fit, n)


def _differences(terms: OnRows, fit: Fit, n: int) -> Array:
    maximum, x = fit.maximum, fit.maximum.x
    f = maximum.objective
    # Strong correlations magnify the errors of the scores, and then they are extrapolated.
    is_easy = f.is_exact and maximum.stretch < 10
    steps = maximum.steps * np.where(maximum.free, 0.02 if is_easy else 0.1, 1e-3)
    steps = exact_steps(x, np.diag(np.maximum(steps, 12 * np.spacing(np.abs(x))))).diagonal()
    found, rows, size = np.empty((len(x), n)), np.diag(steps), max(TERMS_AT_ONCE // (2 * n), 8)
    for first in range(0, len(x), size):
        some = slice(first, first + size)
        changes = (f.slopes if is_easy else f.precise_slopes)(terms, x, rows[some])
        np.divide(changes.reshape(-1, n), steps[some, None], out=found[some])
    return found.T
