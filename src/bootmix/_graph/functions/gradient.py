"""A compiled function of a vector that gives one number, together with its gradient."""

from dataclasses import replace

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.derivatives.reverse import gradient
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction
from bootmix._graph.functions.recording import Call
from bootmix._graph.lowering import Program
from bootmix._graph.paths import Path


class CompiledGradient(CompiledFunction):
    """Each of its programs gives the value and then the slopes."""

    def __init__(self, call: Call, start: Array, budget: Budget) -> None:
        self.n_slopes, self.is_wary = len(start), False
        super().__init__(call, start, budget)

    def _add_root(self, path: Path, start: Array) -> None:
        """If the quick gradient has a NaN at the start, as a dose of zero can give, take care."""
        super()._add_root(path, start)
        outputs, stops = kernels.function.follow_paths(self.paths, start[None].astype(float), 1)
        if stops[0, 0] < 0 and np.isfinite(outputs[0, 0]) and np.isnan(outputs).any():
            self.is_wary, self.guards = True, []
            super()._add_root(path, start)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        """The gradient is NaN at a point that is left to the function, which may raise."""
        with self.lock:
            if (outputs := self.context.copy().run(self._outputs, x)) is None:
                return float(self.call.on(x.copy())), np.full(len(x), np.nan)
        return float(outputs[0]), outputs[1:]

    def _lowered(self, path: Path) -> Program:
        slopes = gradient(path.graph, path.outputs[0], self.recorder.inputs, self.is_wary)
        if slopes[0].op is ops.CONCATENATE:  # the outputs are joined in any case
            slopes = list(slopes[0].inputs[:-1])
        return super()._lowered(replace(path, outputs=path.outputs + slopes))
