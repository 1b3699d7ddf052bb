"""Record a statistic on stand-ins for one sample of the data's rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph.graph import Graph
from bootmix._graph.nodes import (
    MOST_KEPT,
    Node,
    Untraceable,
    evaluate,
    evaluate_sparingly,
    in_order,
)
from bootmix._graph.paths import Path, record
from bootmix._graph.recorder.calls import call
from bootmix._graph.recorder.node_arrays import picked
from bootmix._graph.recorder.recording import Recording
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules import polars
from bootmix._graph.rules.arrays.creation import stack
from bootmix._graph.rules.pandas.objects import computed, resampled
from bootmix.stats._engines.python import PythonEngine
from bootmix.stats._frames import is_pandas, rows_of
from bootmix.stats._planning.budget import FEWEST_NODES, Budget
from bootmix.stats._planning.cells import Cells
from bootmix.stats._planning.counting import Counting, counts_of
from bootmix.stats._planning.parts import Part
from bootmix.stats._planning.plan import Plan
from bootmix.stats._planning.strategy import Allowed, refuse_single_rows
from bootmix.stats._planning.ties import NEAR_TIE, Ties
from bootmix.stats._resampling.base import WeightingResampler
from bootmix.stats._resampling.bayesian import DirichletWeights
from bootmix.stats._resampling.counted import CountResampler
from bootmix.stats._resampling.samples import Samples

Value = Callable[[Node], Any]


@dataclass
class Recorded:
    path: Path
    parts: list[Part]
    on_data: Value
    has_python_truths: bool
    unweighted: "Recorded | None" = None  # if this one is for weighted rows, and may differ
    at_sample: Any = None  # as `on_data`, for the sample that it was recorded on

    def plan(self, allowed: Allowed) -> Plan:
        path = self.path
        if isinstance(self.parts[0].resampler, DirichletWeights):
            # The function cannot take these samples, and ties among them have no probability.
            conditions = [one for one in path.conditions if one.reason is None]
        elif isinstance(self.parts[0].resampler, WeightingResampler):
            conditions = path.conditions  # rows can be absent, so the rules' checks can fail
        else:
            conditions = Ties(path.graph, self.on_data).checked(path.outputs, path.conditions)
        return self._planned(replace(path, conditions=conditions), allowed)

    def _planned(self, path: Path, allowed: Allowed) -> Plan:
        return Plan(path, self.parts, allowed)

    def plan_to_defer(self) -> Plan:
        """For a path that cannot be compiled to its end. It tells which samples take it."""
        *narrow, widest = self.path.deferring()
        for path in narrow:
            with suppress(Untraceable, Exception):
                return self._planned(path, Allowed())
        return self._planned(widest, Allowed())

    def estimate(self, plan: Plan) -> Array:
        """Its value on the data, as (output, 1). The data must pass the rules' own checks."""
        if self.unweighted is None and (outcome := plan.on_data())[1] is None:
            return outcome[0]
        own = self.unweighted or self
        for node, reason in own.path.conditions:
            if reason and not own.on_data(node):
                raise Untraceable(f"on the data {reason}")
        if own is self and not any(one.reason == NEAR_TIE for one in plan.path.conditions):
            raise Untraceable("its integers are too large for their type, or for float64")
        return np.array([[own.on_data(node)] for node in own.path.outputs])


def record_statistic(
    python: PythonEngine,
    sample: list[Array] | None = None,
    whole_rows: bool = False,
    budget: Budget | None = None,
) -> Recorded:
    """`sample` has each part's rows, or their weights if the scheme draws those.

    By default it is the data. With `whole_rows`, the rows have no weights whatever the scheme.
    """
    graph = Graph()
    parts = [Part(graph, resampler) for resampler in python.resamplers]
    is_weighted = isinstance(python.resamplers[0], WeightingResampler) and not whole_rows
    is_counted = isinstance(python.resamplers[0], CountResampler)
    if is_counted and sample is None:
        sample = [one.data_weights() for one in python.weighting]
    on_data = at_sample = on_rows(parts, None)
    if is_weighted or sample:
        at_sample = _with_weights(graph, parts, sample) if is_weighted else on_rows(parts, sample)
    recording = Recording(graph, at_sample, is_counted or not is_weighted)
    recording.typical_value = on_data
    path = record_path(recording, python, parts, budget)
    recorded = Recorded(path, parts, on_data, recording.has_python_truths, at_sample=at_sample)
    if is_weighted and sample is None and (recording.counts_matter or path.conditions):
        recorded.unweighted = record_statistic(python, whole_rows=True)
        path.refusal = path.refusal or recorded.unweighted.path.refusal
    return recorded


def record_path(
    recording: Recording, python: PythonEngine, parts: list[Part], budget: Budget | None
) -> Path:
    graph = recording.graph
    if budget:
        graph.most_nodes, graph.more_nodes = FEWEST_NODES, partial(budget.more_nodes, recording)
    path = record(recording, python.statistic, lambda copy: _call(copy, python, parts))
    graph.most_nodes, graph.more_nodes = np.inf, None  # the passes add a few nodes for each
    if budget and not path.refusal:
        budget.check_memory(path, parts)
    if not path.refusal and path.shape != python.estimate.shape:
        path.refusal = "the shape of its result changes"
    return path


def on_rows(parts: list[Part], sample: list[Array] | None) -> Value:
    """The data's own rows are not spelled out until a value is needed."""
    values: dict[Node, Any] = {}

    def value(node: Node) -> Any:
        for part in parts if not values else ():
            rows = np.arange(part.n) if sample is None else sample[part.number]
            values[part.rows], values[part.size] = rows, np.float64(len(rows))
        if node.length and parts[0].n > MOST_KEPT:
            return evaluate_sparingly([node], values)[0]
        return evaluate([node], values)[0]

    return value


def _with_weights(graph: Graph, parts: list[Part], weights: list[Array] | None) -> Value:
    counting, values = Counting(graph), dict[Node, Any]()

    def value(node: Node) -> Any:
        for part in parts if not values else ():
            counting.add_part(part, cells := Cells.of_rows(part.n), [])
            own = cells.sizes if weights is None else weights[part.number].astype(np.float64)
            size = part.n if isinstance(part.resampler, DirichletWeights) else own.sum()
            values.update({counts_of(graph, part, cells): own, part.size: np.float64(size)})
        roots = counting.rewrite([node])
        refuse_single_rows(parts, set(in_order(roots)))
        return evaluate(roots, values)[0]

    return value


def _as_array(value: Any) -> StandIn:
    return lift(call(np.asarray, (value,), {}))


def _by_labels(series: Any, index: Any) -> Any:
    labels = computed(series)._labels
    if labels.at is None and labels.source.equals(index):
        return series
    return stack([series.loc[label] for label in index])


def _observed(python: PythonEngine) -> Samples:
    """The samples, without the values of rows whose count is 0, which may be NaN or a new class."""
    samples, resamplers = python.samples, python.weighting
    if not any(isinstance(one, CountResampler) and not one.counts.all() for one in resamplers):
        return samples
    if samples.frame is not None:
        return replace(samples, frame=rows_of(samples.frame, resamplers[0].proxies))
    arrays = enumerate(samples.arrays)
    taken = [a.take(resamplers[samples.part_of(i)].proxies, axis=-1) for i, a in arrays]
    return replace(samples, arrays=taken)


def _call(function: Any, python: PythonEngine, parts: list[Part]) -> Any:
    """As `PythonEngine.call` does."""
    samples, axis = _observed(python), python.samples.whole_axis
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

    def statistic(*given: Any, **options: Any) -> Any:
        batch = arrays[0].shape[:-1] if python.vectorized and axis is None else ()
        return python.naming.joined(function(*given, **options), batch, _as_array, _by_labels)

    if samples.frame is not None:
        stand_in = resampled if is_pandas(samples.frame) else polars.DataFrame
        return statistic(stand_in(samples.frame, rows[0]))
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
