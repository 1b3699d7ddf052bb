"""An ensemble's density on the expression graph: its named parameters, and its blobs.

A density that compiles has no effects. So the kernel computes only the log density, and the blobs
are worked out afterwards, for the points that walkers moved to.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

from bootmix._core.arrays import Array
from bootmix._graph.functions.budget import Budget
from bootmix._graph.functions.compiled import CompiledFunction, NotCompiled
from bootmix._graph.functions.recording import Call, CallOnRows, as_array, one_number
from bootmix.mcmc._emcee.arguments import LogProbability
from bootmix.mcmc._emcee.moves.bases import BLOBS_MISSING


@dataclass(frozen=True, eq=False)
class Form:
    """Calls the density as emcee does, and picks the log density or else all the blobs' numbers."""

    names: dict[str, Any] | None
    vectorized: bool
    has_blobs: bool
    of_blobs: bool = False

    def __eq__(self, other: Any) -> bool:
        return self.names is other.names and self._flags == other._flags

    @property
    def _flags(self) -> tuple[bool, ...]:
        return self.vectorized, self.has_blobs, self.of_blobs

    def __call__(self, function: Any, x: Any) -> Any:
        result = function({name: x[j] for name, j in self.names.items()} if self.names else x)
        if not self.has_blobs:
            return one_number(result)
        result = result[0] if self.vectorized else result
        is_sequence = isinstance(result, tuple | list) or getattr(result, "ndim", 0) > 0
        if not is_sequence or len(result) < 2:
            raise ValueError(BLOBS_MISSING)
        if not self.of_blobs:
            return one_number(result[0])
        parts = [as_array(blob).astype(float).ravel() for blob in result[1:]]
        return np.concatenate(parts) if parts[1:] else parts[0]


def call_of(given: LogProbability, form: Form, walkers: Array) -> Call:
    parts = given.f, given.args, given.kwargs, form
    return CallOnRows(*parts, rows=walkers.copy()) if form.vectorized else Call(*parts)


class RecordedBlobs:
    """Those of a compiled density, if they are numbers. `like` has some, one for each walker."""

    def __init__(self, density: CompiledFunction, like: Array) -> None:
        self.density, self.dtype, self.shape = density, like.dtype, like.shape[1:]
        self.compiled: CompiledFunction | None = None
        fields = [self.dtype[name] for name in self.dtype.names or ()]
        self.has_integers = any(x.base.kind in "iu" for x in fields)
        if not (all(x.base.kind in "biuf" for x in fields) if fields else self.dtype.kind == "f"):
            return
        assert isinstance(density.call.form, Form)
        call = replace(density.call, form=replace(density.call.form, of_blobs=True))
        with suppress(NotCompiled):
            found = CompiledFunction(call, density.recorder.typical, Budget(density.budget.n_calls))
            width = math.prod(self.shape) * (sum(math.prod(x.shape) for x in fields) or 1)
            self.compiled = found if found.width == width else None

    def at(self, points: Array) -> Array | None:
        """None if they are left to Python."""
        if self.compiled:
            try:
                values = self.compiled.values(points)
                self.compiled.confirm(points[-1:], values[-1:])
            except Exception:  # Python then raises it, if it is the function's own
                self.compiled = None
                return None
            if self.has_integers and np.any(
                np.abs(values) >= 2**53
            ):  # doubles may have rounded them
                return None
            if not self.dtype.names:
                return values.reshape(-1, *self.shape).astype(self.dtype, copy=False)
            return unstructured_to_structured(
                values.reshape(len(points), *self.shape, -1), self.dtype
            )
        return None
