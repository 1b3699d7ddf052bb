"""Record a function of samples, and compare its graph and its program with it on explicit rows."""

import warnings

import numpy as np
from numpy.testing import assert_allclose

from bootmix._graph.graph import Graph
from bootmix._graph.lowering import Program
from bootmix._graph.nodes import evaluate
from bootmix._graph.paths import record
from bootmix._graph.recorder.node_arrays import picked
from bootmix._graph.recorder.recording import Recording
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.recorder.trust import hidden_behaviour


class Recorded:
    """The samples have their rows first. Unless they are `paired`, each has its own rows."""

    def __init__(self, function, samples, paired=True, rows=None):
        self.function, self.samples, graph = function, list(map(np.asarray, samples)), Graph()
        self.parts = [0 if paired else index for index in range(len(samples))]
        self.n = [len(sample) for sample in self.samples[: max(self.parts) + 1]]
        self.sizes = [graph.input(f"size {part}") for part in range(len(self.n))]
        self.rows = [graph.input(f"rows {part}", size) for part, size in enumerate(self.sizes)]
        values = self._inputs(rows or [np.arange(n) for n in self.n])

        def run(copy):
            pairs = zip(self.samples, self.parts, strict=True)
            return copy(*(StandIn(picked(sample, 0, self.rows[part])) for sample, part in pairs))

        recording = Recording(graph, lambda node: evaluate([node], values)[0])
        self.path = record(recording, function, run)
        self.refusal = hidden_behaviour(function) or self.path.refusal
        if not self.refusal:
            bounds = {size: n + 8 for size, n in zip(self.sizes, self.n, strict=True)}
            self.program = Program(graph, self.path.outputs, self.path.conditions, bounds)

    def _inputs(self, rows):
        sizes = {size: np.float64(len(own)) for size, own in zip(self.sizes, rows, strict=True)}
        return sizes | dict(zip(self.rows, rows, strict=True))

    def by_function(self, rows):
        with warnings.catch_warnings(action="ignore"):
            pairs = zip(self.samples, self.parts, strict=True)
            return np.ma.filled(
                np.ma.asarray(self.function(*(x[rows[p]] for x, p in pairs)), float), np.nan
            )

    def by_reference(self, rows):
        """None if the rows fail a condition."""
        values = self._inputs(rows)
        with np.errstate(all="ignore"):
            if all(evaluate([one.node], values)[0] for one in self.path.conditions):
                return np.reshape(evaluate(self.path.outputs, values), self.path.shape)
        return None

    def by_program(self, rows):
        """None if the interpreter gives the point up."""
        inputs = {node: x for node, x in self._inputs(rows).items() if node in self.program.offsets}
        rooms = [self.program.rooms.get(node, 1) for node in inputs]
        point = [np.resize(x, room) for x, room in zip(inputs.values(), rooms, strict=True)]
        values, verdicts = self.program.evaluate(list(inputs), np.hstack([*point, [0.0]])[None])
        return None if verdicts[0] else values.reshape(self.path.shape)


def resamples(sizes, count):
    """The data's own rows, and then resamples whose lengths vary a little."""
    yield [np.arange(n) for n in sizes]
    rng = np.random.default_rng(0)
    for trial in range(count):
        yield [rng.integers(n, size=max(n + (0, -1, 3)[trial % 3], 1)) for n in sizes]


def assert_compiles(
    function, *samples, paired=True, rtol=1e-9, atol=1e-12, least_share=0.9, count=12
):
    """On resamples, the graph and the program give what the function gives.

    Either may instead leave a resample to the function, and must do so where that raises an error,
    but they must answer for `least_share` of them.
    """
    recorded = Recorded(function, samples, paired)
    assert not recorded.refusal, recorded.refusal
    answered = 0
    for rows in resamples(recorded.n, count):
        own = recorded
        if own.path.has_guards and own.by_reference(rows) is None:
            own = Recorded(function, samples, paired, rows)
        found = [] if own.refusal else [own.by_reference(rows), own.by_program(rows)]
        for value in (value for value in found if value is not None):
            assert_allclose(value, own.by_function(rows), rtol, atol, strict=True)
            answered += 1
    assert answered >= least_share * 2 * (count + 1), f"only {answered // 2} were answered"
    return recorded


def refusal(function, *samples, paired=True):
    return Recorded(function, samples, paired).refusal
