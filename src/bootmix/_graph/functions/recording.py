"""Record a function of a vector at one point after another, all on one graph."""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import BOOL, Graph
from bootmix._graph.nodes import MOST_KEPT, Node, evaluate
from bootmix._graph.paths import Path, record
from bootmix._graph.recorder.calls import is_computed, is_wrapper
from bootmix._graph.recorder.node_arrays import SHORT, of_node, of_nodes
from bootmix._graph.recorder.recording import Recording
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.creation import asarray

MOST_GUARDS = 5000  # a model that steps through time may test a value at every step


def as_array(result: Any) -> Any:
    """`np.asarray`, for what a function returns when it is run or when it is recorded."""
    return (
        asarray(lift(result)) if is_wrapper(result) or is_computed(result) else np.asarray(result)
    )


def one_number(result: Any) -> Any:
    array = as_array(result) if not isinstance(result, tuple) or len(result) == 1 else None
    if array is not None and array.size > 1:
        raise TypeError(
            f"A log density must be one number, not shape {array.shape}. Sum it over the data."
        )
    if array is None or array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f"A log density must be one number, not {result!r:.80}.")
    return array.reshape(())


def as_number(function: Any, x: Any) -> Any:
    return one_number(function(x))


def with_vector(function: Any, x: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return function(x, *args, **kwargs)


@dataclass
class Call:
    """`function(x, *args, **kwargs)`, unless `passing` gives it x as these `keywords`, or bounded.

    `form(function, x)` makes that call, with the arguments already bound. It may arrange the vector
    before the call, and pick from the result after it. It is given both arrays and stand-ins.
    """

    function: Any
    args: Sequence[Any] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    form: Callable[[Any, Any], Any] = as_number
    passing: Callable[..., Any] = with_vector
    keywords: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[Any, Sequence[Any], dict[str, Any]]:
        """All that belongs to the user."""
        return self.function, self.args, self.kwargs

    def is_like(self, other: "Call") -> bool:
        """Whether it gives the very same objects to the same function, in the same way."""
        ours, theirs = ([x.function, *x.args, *x.kwargs.values()] for x in (self, other))
        shapes = [(type(x), x.form, len(x.args), list(x.kwargs)) for x in (self, other)]
        return shapes[0] == shapes[1] and all(map(operator.is_, ours, theirs))

    @property
    def shared(self) -> set[tuple[Any, str]]:
        """The code and the name of each of the function's parameters besides the vector."""
        function = self.function
        function = function if inspect.isroutine(function) else type(function).__call__
        code = getattr(function, "__code__", None)
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if code else ()
        names = names[(not self.keywords) + (not inspect.isfunction(self.function)) :]
        return {(code, name) for name in names if name not in self.keywords}

    def on(self, x: Any, parts: Any = None) -> Any:
        function, args, kwargs = parts or self.parts
        return self.form(lambda point: self.passing(function, point, args, kwargs), x)

    def checked_on(self, x: Array, start: Array) -> Any:
        """What a compiled value is compared with."""
        return self.on(x)


@dataclass
class CallOnRows(Call):
    """For a function of many points at once, such as these `rows`. It is recorded on one."""

    rows: Any = None

    def on(self, x: Any, parts: Any = None) -> Any:
        return super().on(x[None], parts)

    def on_rows(self, points: Array) -> Array:
        found = self.passing(self.function, points, self.args, self.kwargs)
        values = [self.form(lambda row: found[row : row + 1], row) for row in range(len(points))]
        return np.array(values, np.float64)

    def checked_on(self, x: Array, start: Array) -> Any:
        """Its value beside another row. It is NaN if that row's own value changes."""
        own, other = self.on_rows(np.array([x, start]))
        return own if np.allclose(other, self.on(start.copy()), 1e-6, equal_nan=True) else np.nan


class PointRecorder:
    """Whatever a rule chooses from real values, it chooses at the `typical` point."""

    def __init__(self, call: Call, typical: Array) -> None:
        self.call, self.graph, self.typical = call, Graph(), typical.copy()
        if len(typical) > SHORT:
            self.inputs = [self.graph.input("parameters", self.graph.constant(len(typical)))]
        else:
            self.inputs = [self.graph.input(j) for j in range(len(typical))]
        self.has_python_truths = self.has_slow_calls = False

    def path_at(self, x: Array, decided: dict[Node, bool] | None = None) -> Path:
        """`decided` has the truth of some guards, which rounding might otherwise turn."""
        values = self.values_at(x)
        for node, truth in (decided or {}).items():
            values[node] = np.bool_(truth)
            if node.op.meaning is np.logical_not and node.inputs[0].dtype == BOOL:
                values[node.inputs[0]] = np.bool_(not truth)
        recording = Recording(self.graph, partial(_value, values))
        recording.typical_value = partial(_value, self.values_at(self.typical))
        recording.most_guards, recording.of_parameters = MOST_GUARDS, True
        path = record(recording, self.call.parts, lambda copy: self.call.on(self._vector(), copy))
        self.has_python_truths |= recording.has_python_truths
        self.has_slow_calls |= recording.has_slow_calls
        return path

    def values_at(self, x: Array) -> dict[Node, Any]:
        x = np.array(x, np.float64)
        return dict(zip(self.inputs, [x] if self.inputs[0].length else x, strict=True))

    def _vector(self) -> StandIn:
        if self.inputs[0].length:
            return StandIn(of_node(self.inputs[0]))
        return StandIn(of_nodes(self.inputs, [len(self.inputs)], [None]))


def _value(values: dict[Node, Any], node: Node) -> Any:
    """Values are kept for the next guard, but long columns are let go."""
    known = len(values)
    (found,) = evaluate([node], values)
    for one in list(islice(reversed(values), len(values) - known)):
        if one.length and len(values[one]) > MOST_KEPT:
            del values[one]
    return found
