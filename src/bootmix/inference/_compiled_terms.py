"""Compile a log-likelihood's total with its gradient, and its terms from the same recording."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._core.threads import thread_count
from bootmix._graph import operations as ops
from bootmix._graph.functions.compiled import CompiledFunction
from bootmix._graph.functions.gradient import CompiledGradient
from bootmix._graph.functions.recording import Call, as_array
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import Untraceable
from bootmix._graph.paths import Path
from bootmix.inference._objective import OnRows


def as_total(function: Any, theta: Any) -> Any:
    return as_array(function(theta)).astype(float).sum()


@dataclass
class TotalCall(Call):
    """`known` has totals that the function gave a moment ago, by the bytes of their points."""

    known: dict[bytes, float] = field(default_factory=dict)

    def checked_on(self, x: Array, start: Array) -> Any:
        return self.known.pop(x.tobytes()) if x.tobytes() in self.known else self.on(x)


class CompiledTotal(CompiledGradient):
    def _lowered(self, path: Path) -> Program:
        self.last_path = path
        return super()._lowered(path)

    def terms_near(self, x: Array, expected: Array, in_python: OnRows) -> OnRows:
        """A function of points near x, at which the terms are `expected`.

        It runs the column that the total sums. Points on another path than x's are left to Python,
        and so are all if the terms are too few to have been recorded as a column.
        """
        path = self.last_path if len(self.guards) == 1 else self.recorder.path_at(x)
        if path.refusal or path.outputs[0].op is not ops.SUM:
            return in_python
        (column,), inputs = path.outputs[0].inputs, self.recorder.inputs
        if not (column.length and column.length.constant and column.length.value == len(expected)):
            return in_python
        paths = kernels.function.Paths(len(x), len(expected))

        def terms(points: Array) -> Array:
            threads = min(len(points), thread_count(program.seconds * len(points)))
            found, _ = kernels.function.follow_paths(paths, np.ascontiguousarray(points), threads)
            if (is_left := np.isnan(found[:, 0])).any():
                found[is_left] = in_python(points[is_left])
            return found

        with suppress(Untraceable):
            program = CompiledFunction._lowered(self, replace(path, outputs=[column]))
            offsets = np.array([program.offsets.get(one, 0) for one in inputs], np.int64)
            paths.add(program.kernel, offsets, bool(inputs[0].length), len(path.guards), 0, 0)
            errors = np.abs(terms(x[None])[0] - expected)
            if errors.max() <= 1000 * self.tolerance * (1 + np.abs(expected).max()):
                return terms
        return in_python
