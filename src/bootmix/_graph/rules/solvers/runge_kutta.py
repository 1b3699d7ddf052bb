"""The steps of SciPy's explicit Runge-Kutta methods, one attempt after another.

A state is a list of parts: a number for each unknown, or one column if they are many. An attempt
that is rejected changes nothing but the step, and one that comes after the end has no length.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bootmix._graph.rules.arrays.terms import Term, node_of, where
from bootmix._graph.rules.solvers.callbacks import Callback

State = list[Any]
SAFETY, LEAST_FACTOR, MOST_FACTOR = 0.9, 0.2, 10


def combination(weights: Any, terms: Sequence[Any], with_zeros: bool = False) -> Any:
    pairs = zip(weights.tolist(), terms, strict=False)
    return reduce(operator.add, [x * weight for weight, x in pairs if weight or with_zeros])


def _squares(parts: State, scales: State) -> Any:
    ratios = [x / scale for x, scale in zip(parts, scales, strict=True)]
    total = reduce(operator.add, [x * x for x in ratios])
    return total.sum() if total.node.length else total


class Attempt(NamedTuple):
    t: Any
    h: Any
    y: State
    slopes: list[State]  # of each stage
    is_accepted: Any


@dataclass
class Problem:
    """`method` is SciPy's class, which has the tableau."""

    method: Any
    f: Callback
    size: int
    start: Any
    end: Any
    is_forward: bool
    rtol: State
    atol: State
    max_step: Any

    def scales(self, sizes: State) -> State:
        return [a + x * r for a, x, r in zip(self.atol, sizes, self.rtol, strict=True)]

    def first_step(self, y: State, slope: State) -> Any:
        """By the rule of Hairer, Norsett and Wanner."""
        scales, span = self.scales(list(map(abs, y))), abs(self.end - self.start)
        d0, d1 = (np.sqrt(_squares(x, scales) / self.size) for x in (y, slope))
        trial = np.minimum(where((d0 < 1e-5) | (d1 < 1e-5), 1e-6, 0.01 * d0 / d1), span)
        h = trial if self.is_forward else -trial
        ahead = self.f(self.start + h, *(x + h * k for x, k in zip(y, slope, strict=True)))
        changes = list(map(operator.sub, ahead, slope))
        d2 = np.sqrt(_squares(changes, scales) / self.size) / trial
        greater = where(d2 > d1, d2, d1)
        step = np.power(0.01 / greater, 1 / (self.method.error_estimator_order + 1))
        step = where((d1 <= 1e-15) & (d2 <= 1e-15), np.maximum(1e-6, trial * 1e-3), step)
        return np.minimum(np.minimum(100 * trial, step), span)

    def squared_error(self, h: Any, slopes: list[State], scales: State) -> Any:
        """A slope that has no weight counts too, since one that is not finite rejects the step."""

        def squares(weights: Any, with_zeros: bool = True) -> Any:
            parts = [combination(weights, own, with_zeros) for own in zip(*slopes, strict=True)]
            return _squares(parts, scales)

        if not hasattr(self.method, "E5"):
            return squares(self.method.E) * (h * h / self.size)
        fifth, third = squares(self.method.E5), squares(self.method.E3, False)
        both = fifth + 0.01 * third
        return where(both.equals(0), 0, h * h * fifth * (fifth / both) / self.size)


class Stepper:
    """`is_sound` is false once a step has been so short that SciPy might lengthen it or fail."""

    def __init__(self, problem: Problem, y: State, slope: State, step: Any) -> None:
        self.problem, self.t, self.y, self.slope, self.step = problem, problem.start, y, slope, step
        self.most_factor: Any = Term(node_of(MOST_FACTOR))
        self.is_sound, self.is_finished = step > 0, self.t.equals(problem.end)
        self.attempts: list[Attempt] = []

    def attempt(self) -> None:
        problem, method, t, y, step = self.problem, self.problem.method, self.t, self.y, self.step
        if problem.max_step is not None:
            step = np.minimum(step, problem.max_step)
        self.is_sound = self.is_sound & (self.is_finished | (step > 2.3e-15 * abs(t)))
        if problem.is_forward:
            end = np.minimum(t + step, problem.end)
        else:
            end = np.maximum(t - step, problem.end)
        h, slopes = end - t, [self.slope]
        for a, c in [*zip(method.A[1:], method.C[1:].tolist(), strict=True), (method.B, 1)]:
            reached = advanced(y, h, a, slopes)
            slopes.append(problem.f(t + c * h, *reached))
        sizes = [np.maximum(abs(a), abs(b)) for a, b in zip(y, reached, strict=True)]
        error = problem.squared_error(h, slopes, problem.scales(sizes))
        is_accepted = error < 1
        factor = SAFETY * np.exp(-0.5 / (method.error_estimator_order + 1) * np.log(error))
        factor = np.minimum(where(factor > LEAST_FACTOR, factor, LEAST_FACTOR), self.most_factor)
        self.attempts.append(Attempt(t, h, y, slopes, is_accepted))
        self.step, self.most_factor = abs(h) * factor, where(is_accepted, MOST_FACTOR, 1)
        self.t = where(is_accepted, end, t)
        self.y = [where(is_accepted, a, b) for a, b in zip(reached, y, strict=True)]
        self.slope = [where(is_accepted, a, b) for a, b in zip(slopes[-1], slopes[0], strict=True)]
        self.is_finished = self.t.equals(problem.end)


def advanced(y: State, h: Any, weights: Any, slopes: list[State]) -> State:
    by_part = zip(y, zip(*slopes, strict=True), strict=True)
    return [x + combination(weights, own) * h for x, own in by_part]
