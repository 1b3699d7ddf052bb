"""Record a function of a vector at one point after another, all on one graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import Graph
from bootmix._graph.nodes import Node, evaluate
from bootmix._graph.paths import Path, record
from bootmix._graph.recorder.node_arrays import SHORT, of_node, of_nodes
from bootmix._graph.recorder.recording import Recording
from bootmix._graph.recorder.stand_in import StandIn

MOST_GUARDS = 5000  # a model that steps through time may test a value at every step


def _plainly(function: Any, x: Any) -> Any:
    return function(x)


@dataclass
class Call:
    """`function(x, *args, **kwargs)`.

    `form(function, x)` makes that call, with the arguments already bound. It may arrange the vector
    before the call, and pick from the result after it. It is given both arrays and stand-ins.
    """

    function: Any
    args: Sequence[Any] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    form: Callable[[Any, Any], Any] = _plainly

    @property
    def parts(self) -> tuple[Any, Sequence[Any], dict[str, Any]]:
        """All that belongs to the user."""
        return self.function, self.args, self.kwargs

    def on(self, x: Any, parts: Any = None) -> Any:
        function, args, kwargs = parts or self.parts
        return self.form(lambda point: function(point, *args, **kwargs), x)


class PointRecorder:
    """Whatever a rule chooses from real values, it chooses at the `typical` point."""

    def __init__(self, call: Call, typical: Array) -> None:
        self.call, self.graph, self.typical = call, Graph(), typical.copy()
        if len(typical) > SHORT:
            self.inputs = [self.graph.input("parameters", self.graph.constant(len(typical)))]
        else:
            self.inputs = [self.graph.input(j) for j in range(len(typical))]
        self.has_python_truths = False

    def path_at(self, x: Array) -> Path:
        recording = Recording(self.graph, partial(_value, self._values(x)))
        recording.typical_value = partial(_value, self._values(self.typical))
        recording.most_guards, recording.of_parameters = MOST_GUARDS, True
        path = record(recording, self.call.parts, lambda copy: self.call.on(self._vector(), copy))
        self.has_python_truths |= recording.has_python_truths
        return path

    def _values(self, x: Array) -> dict[Node, Any]:
        x = np.array(x, np.float64)
        return dict(zip(self.inputs, [x] if self.inputs[0].length else x, strict=True))

    def _vector(self) -> StandIn:
        if self.inputs[0].length:
            return StandIn(of_node(self.inputs[0]))
        return StandIn(of_nodes(self.inputs, [len(self.inputs)], [None]))


def _value(values: dict[Node, Any], node: Node) -> Any:
    return evaluate([node], values)[0]
