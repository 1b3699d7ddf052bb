"""A user's log-likelihood and its derivatives, with their results checked."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._core.storage import StoredPart
from bootmix._core.threads import thread_count
from bootmix._graph.functions.engine import Engine
from bootmix._validation.arrays import numeric_array
from bootmix.inference._compiled_terms import CompiledTotal, TotalCall, as_total
from bootmix.inference._fit import Fit
from bootmix.inference._layout import Layout, vector_layout
from bootmix.inference._maximum import Maximum
from bootmix.inference._objective import Objective, OnRows, exact_steps, on_rows

TERMS_AT_ONCE = 2**15  # in a batch of differences, unless two points for each thread have more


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

    def as_call(self) -> TotalCall:
        """The total log-likelihood, to be compiled."""
        function, parameters = self.functions["log_likelihood"], self.layout.parameters
        return TotalCall(
            function, self.args, self.kwargs, as_total, parameters.call, parameters.keywords
        )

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
            raise ValueError(
                f"`score` must return {list(blocks)}, not {list(scores)}. Its dict needs the same "
                "keys as `theta0`."
            )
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
                    "`score` is not the gradient of `log_likelihood`: at `theta0` it sums to "
                    f"{given:.4g} for parameter {labels[i]!r}, where the slope is "
                    f"{chords.mean() / steps[i]:.4g}. Correct `score`, or leave it out."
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
            return _differences(maximum.objective.values, maximum, n)
        terms, compiled = on_rows(self.terms), engine.compiled
        if isinstance(compiled, CompiledTotal) and isinstance(compiled.call, TotalCall):
            expected = self.terms(fit.x)
            compiled.call.known[fit.x.tobytes()] = expected.sum()
            terms = compiled.terms_near(fit.x, expected, terms)
        return _differences(lambda u: terms(fit.coordinates.point(u)), maximum, n)


def _differences(terms: OnRows, maximum: Maximum, n: int) -> Array:
    """Short forward steps do if they add up to the exact gradient, and correlations are weak."""
    f, x, found = maximum.objective, maximum.x, np.empty((len(maximum.x), n))
    size = max(TERMS_AT_ONCE // n, 2 * thread_count())
    batches = [slice(first, first + size) for first in range(0, len(x), size)]
    if f.is_exact and maximum.stretch < 10:
        errors = maximum.steps / np.sqrt(f.drop)  # roughly, if the other parameters were known
        steps = 1e-6 * np.where(x + maximum.steps <= f.high, errors, -errors) * (f.low < f.high)
        ends, here = np.clip(x + np.diag(steps), f.low, f.high), terms(x[None])
        for some in batches:
            np.subtract(terms(ends[some]), here, out=found[some].reshape(-1, *here.shape[1:]))
        steps = ends.diagonal() - x
        found /= np.where(steps, steps, 1)[:, None]
        gaps = (found.sum(axis=1) - f.outputs(x[None])[0, 1:]) * errors
        if (np.abs(gaps[f.low < f.high]) < 1e-5).all():
            return found.T
    steps = maximum.steps * np.where(maximum.free, 0.1, 1e-3)
    rows = exact_steps(x, np.diag(np.maximum(steps, 12 * np.spacing(np.abs(x)))))
    for some in batches:
        changes = f.precise_slopes(terms, x, rows[some]).reshape(-1, n)
        found[some] = changes / rows.diagonal()[some, None]
    return found.T
