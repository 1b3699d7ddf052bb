"""Record a statistic on stand-ins for one sample of the data's rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import BOOL, Graph
from bootmix._graph.lowering import Condition
from bootmix._graph.nodes import Node, Untraceable, evaluate
from bootmix._graph.paths import Path, record
from bootmix._graph.recorder.node_arrays import picked
from bootmix._graph.recorder.recording import Recording, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.creation import stack
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.parts import Part
from bootmix.stats._planning.plan import Plan
from bootmix.stats._planning.ties import NEAR_TIE, Ties
from bootmix.stats._resampling.bayesian import DirichletWeights


class _Values(dict[Node, Any]):
    """The real values at a sample. The data's rows are not spelled out until they are needed."""

    def __init__(self, parts: list[Part], sample: list[Array] | None) -> None:
        self.parts, self.sample = parts, sample

    def filled(self) -> "_Values":
        for part in self.parts if not self else ():
            rows = np.arange(part.n) if self.sample is None else self.sample[part.number]
            self[part.rows], self[part.size] = rows, np.float64(len(rows))
        return self


@dataclass
class Recorded:
    path: Path
    parts: list[Part]
    values: _Values
    has_python_truths: bool
    unweighted: "Recorded | None" = None  # if this one is for weighted rows, and differs

    def plan(self, shortcuts: tuple[str, ...], expands: bool = True) -> Plan:
        path = self.path
        if isinstance(self.parts[0].resampler, DirichletWeights):
            # The function cannot take these samples, and ties among them have no probability.
            conditions = [one for one in path.conditions if one.reason is None]
        else:
            conditions = Ties(path.graph, self.values.filled).checked(path.outputs, path.conditions)
        return Plan(replace(path, conditions=conditions), self.parts, shortcuts, expands)

    def plan_to_defer(self) -> Plan:
        """For a path that cannot be compiled to its end. It tells which samples take it."""
        conditions = list(self.path.conditions)
        while True:
            never = Condition(self.path.graph.constant(False, BOOL), "it does not compile")
            try:
                return Plan(Path(self.path.graph, [*conditions, never]), self.parts, ())
            except Untraceable:
                conditions.pop()

    def on_data(self, plan: Plan) -> Array:
        """The outputs on the data, where it must pass its own checks."""
        if self.unweighted is None and (outcome := plan.on_data())[1] is None:
            return outcome[0][:, 0]
        own = self.unweighted or self
        for node, reason in own.path.conditions:
            if reason not in (None, NEAR_TIE) and not evaluate([node], own.values.filled())[0]:
                raise Untraceable(f"on the data {reason}")
        if own is self and not any(one.reason == NEAR_TIE for one in plan.conditions):
            raise Untraceable(
                "on the data its integers are too large for their type or for float64"
            )
        return np.array(evaluate(own.path.outputs, own.values.filled()))


def record_statistic(
    python: PythonEngine, sample: list[Array] | None = None, whole_rows: bool = False
) -> Recorded:
    """`sample` has each part's rows, or under the Bayesian bootstrap their weights.

    By default it is the data. With `whole_rows`, the rows have no weights whatever the scheme.
    """
    graph = Graph()
    parts = [Part(graph, resampler) for resampler in python.resamplers]
    is_weighted = isinstance(python.resamplers[0], DirichletWeights) and not whole_rows
    values = _Values(parts, None if is_weighted else sample)

    def value(node: Node) -> Any:
        return evaluate([node], values.filled())[0]

    recording = Recording(
        graph, _weighted(graph, parts, sample) if is_weighted else value, not is_weighted
    )
    path = record(recording, python.statistic, lambda copy: _call(copy, python, parts))
    recorded = Recorded(path, parts, values, recording.has_python_truths)
    if is_weighted and sample is None and (recording.counts_matter or path.conditions):
        recorded.unweighted = record_statistic(python, whole_rows=True)
        path.refusal = path.refusal or recorded.unweighted.path.refusal
    return recorded


def _weighted(graph: Graph, parts: list[Part], weights: list[Array] | None) -> Any:
    """The function that gives a node's real value when the rows have these weights."""
    counting, values = Counting(graph), dict[Node, Any]()
    for part in parts:
        counting.add_part(part, cells := Cells.of_rows(part.n), [])
        own = cells.sizes if weights is None else weights[part.number]
        values |= {counts_of(graph, part, cells): own, part.size: np.float64(part.n)}

    def value(node: Node) -> Any:
        if not node.length:
            try:
                return evaluate(counting.rewrite([node]), values)[0]
            except KeyError:  # only the rows have no value
                refuse("it needs the rows one by one, and cannot weight them")
        # Rules ask for a column only to choose a pivot or the like, for which the data will do.
        return evaluate([node], _Values(parts, None).filled())[0]

    return value


def _call(statistic: Any, python: PythonEngine, parts: list[Part]) -> Any:
    """As `PythonEngine.call` does."""
    samples, axis = python.samples, python.samples.whole_axis
    arrays = [array.view() for array in samples.arrays]
    rows = [parts[samples.part_of(index)].rows for index in range(len(arrays))]
    for array in arrays:
        array.flags.writeable = False

    def stand_ins(arrays: list[Array], axis: int) -> list[StandIn]:
        return [
            StandIn(
                picked(np.moveaxis(a, -1, axis), axis % a.ndim, own)
                if a.ndim > 1
                else picked(a, 0, own)
            )
            for a, own in zip(arrays, rows, strict=True)
        ]

    if python.vectorized:
        return statistic(
            *stand_ins(arrays, -1 if axis is None else axis), axis=-1 if axis is None else axis
        )
    if axis is not None or arrays[0].ndim == 1:
        return statistic(*stand_ins(arrays, axis or 0))
    shape = arrays[0].shape[:-1]
    found = [statistic(*stand_ins([a[at] for a in arrays], 0)) for at in np.ndindex(shape)]
    stacked = stack(found, axis=-1)
    return stacked.reshape(*stacked.shape[:-1], *shape)
