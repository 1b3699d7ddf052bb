"""Run a search on the compiled form of a user's function, or else on the function itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.blas import serial_blas
from bootmix._core.threads import thread_count
from bootmix._graph.functions.compiled import NotCompiled
from bootmix._graph.functions.engine import Engine
from bootmix._graph.functions.gradient import CompiledGradient
from bootmix._graph.functions.recording import Call
from bootmix.inference._objective import Objective

T = TypeVar("T")


def search_engine(
    noun: str, wanted: str, d: int, kind: type[CompiledGradient] = CompiledGradient
) -> Engine:
    n_calls = 200 + 50 * d * d  # a rough guess at a search in Python
    return Engine(noun, wanted, n_calls, kind)


def run_search(
    search: Callable[[Objective], T], engine: Engine, call: Call, in_python: Objective, start: Array
) -> T:
    """The highest point and the last are checked, and after a mismatch it is all done again."""
    engine.compile(call, start)
    if isinstance(engine.compiled, CompiledGradient):
        run = _CompiledRun(engine.compiled, start)
        objective = replace(in_python, function=run.value, compiled=run.outputs, is_exact=True)
        try:
            with serial_blas():
                found = search(objective)
                run.confirm()
        except NotCompiled as refusal:
            engine.fall_back(refusal)
        else:
            return found
    return search(in_python)


class _CompiledRun:
    """Evaluates the function, and remembers the points to check."""

    def __init__(self, compiled: CompiledGradient, start: Array) -> None:
        self.compiled, self.best, self.highest, self.last = compiled, start, -np.inf, start

    def value(self, x: Array) -> float:
        self._note(x, value := float(self.compiled.value(x)))
        return value

    def outputs(self, points: Array) -> Array:
        """The value and then the gradient, at each row."""
        compiled, points = self.compiled, np.ascontiguousarray(points)
        threads = min(len(points), thread_count(compiled.seconds * len(points)))
        found, _ = kernels.function.follow_paths(compiled.paths, points, threads)
        for row in np.flatnonzero(np.isnan(found[:, 0])).tolist():  # also where a path is missing
            found[row, 0], found[row, 1:] = compiled.value_and_gradient(points[row])
        row = int(np.fmax(found[:, 0], -np.inf).argmax())
        self._note(points[row], found[row, 0])
        return found

    def _note(self, x: Array, value: float) -> None:
        if value > -np.inf:
            self.last = x.copy()
            if value >= self.highest - 1e-13 * abs(value):
                self.best, self.highest = self.last, value

    def confirm(self) -> None:
        points = np.array([self.best] if self.best is self.last else [self.best, self.last])
        self.compiled.confirm(points, self.compiled.values(points))
