"""Record a solver's callback once, on placeholders, and use it by putting nodes in their place."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL
from bootmix._graph.nodes import Node, in_order
from bootmix._graph.recorder.recording import (
    Recording,
    current,
    graph,
    guard,
    real_value,
    refuse,
    require,
)
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.terms import Term, expect, node_of
from bootmix._graph.rules.solvers.captured import Captured
from bootmix._graph.scheduling import Condition

MOST_BRANCHES = 32
RAISES = "the function that it passes raises an error"


@dataclass
class Scope:
    """What the solvers share in one run of a density, or of a callback at some `depth` in it."""

    depth: int = 0
    callbacks: dict[Any, tuple["Callback", Captured]] = field(default_factory=dict)
    n_searches: int = 0
    n_nodes: int = 0  # that differential equations have taken


_SCOPES: WeakKeyDictionary[Recording, Scope] = WeakKeyDictionary()


def scope() -> Scope:
    if not (recording := current.get()).of_parameters:
        refuse("it runs a solver on the data")
    return _SCOPES.get(recording) or _SCOPES.setdefault(recording, Scope())


def real(x: Any, what: str) -> StandIn:
    """`what` names it in a refusal."""
    if (x := lift(x)).dtype.kind not in "biuf":
        refuse(f"{what} is not real")
    return x


def number(x: Any, what: str) -> Any:
    if type(x) in (float, int, np.float64):
        return Term(graph().constant(x))
    if (x := real(x, what)).ndim:
        refuse(f"{what} is not one number")
    return Term(x.node).astype()


class Callback:
    """`run` takes nodes like the `examples`, calls the user's function, and returns nodes.

    `holds` has the function and its other arguments, which the call must leave as they are. Where
    the function branches on what it is given, both sides are recorded and joined by `where`.
    """

    def __init__(self, run: Callable[..., list[Node]], examples: Sequence[Any], holds: Any) -> None:
        g, depth = graph(), scope().depth
        nodes = list(map(node_of, examples))
        self.inputs = [g.input(("callback", depth, j), x.length) for j, x in enumerate(nodes)]
        self._examples = dict(zip(self.inputs, nodes, strict=True))
        self._varies = dict.fromkeys(self.inputs, True)
        self._checks: dict[Node, str] = {}
        self._n_branches, self._errors, before = 1, list[Exception](), Captured(holds)

        def unchanged() -> list[Node]:
            try:
                return run(*self.inputs)
            finally:
                if Captured(holds).marks != before.marks:
                    refuse("the function that it passes changes something outside itself")

        if (outputs := self._both_sides(unchanged, {})) is None:
            raise self._errors[0]
        self.outputs = outputs
        self.steps = [
            node
            for node in in_order([*outputs, *self._checks])
            if self._depends(node) and node not in self._examples
        ]
        self.is_row_by_row = all(map(self._is_row_by_row, self.steps))

    def __call__(self, *given: Any, unless: Any = None) -> list[Any]:
        """Its checks do not apply where the truth `unless` holds.

        If it `is_row_by_row`, a column may be given for a number.
        """
        g, found = graph(), dict(zip(self.inputs, map(node_of, given), strict=True))
        for node in self.steps:
            inputs = tuple([found.get(x, x) for x in node.inputs])
            found[node] = g.make(node.op, inputs, node.dtype, node.parameter)
        for node, reason in self._checks.items():
            truth = Term(found.get(node, node))
            if truth.node.length:
                truth = (~truth).sum().equals(0)
            expect(truth if unless is None else truth | unless, reason)
        return [Term(found.get(node, node)) for node in self.outputs]

    def _depends(self, node: Node) -> bool:
        """On the placeholders."""
        varies = self._varies
        if node not in varies:
            for one in in_order([node], varies):
                if one not in varies:
                    varies[one] = not one.constant and any(varies[x] for x in one.inputs)
        return varies[node]

    def _is_row_by_row(self, node: Node) -> bool:
        is_look_up = node.op in (ops.TAKE, ops.SEARCHSORTED) and not self._depends(node.inputs[0])
        return not node.length and (node.op.length == "rows" or is_look_up)

    def _both_sides(self, run: Any, decided: dict[Node, bool]) -> list[Node] | None:
        """The outputs wherever those truths are as decided. None if it raises an error there."""
        g, sides = graph(), dict(decided)
        outputs = self._one_side(run, sides)
        while len(sides) > len(decided):
            truth, _ = sides.popitem()
            others = self._both_sides(run, sides | {truth: False})
            if outputs and others:
                pairs = zip(outputs, others, strict=True)
                outputs = [a if a is b else g.where(truth, a, b) for a, b in pairs]
            outputs = outputs or others
        return outputs

    def _one_side(self, run: Any, sides: dict[Node, bool]) -> list[Node] | None:
        """Any other truth that it asks for is taken to hold, and is added to the `sides`."""
        g, outputs = graph(), None
        with self._apart(sides) as conditions:
            try:
                outputs = run()
            except Exception as error:
                self._errors.append(error)
        elsewhere = None  # the truth that this side is not the one taken, so far
        for node, reason in conditions.values():
            if not self._depends(node):
                require(node, reason) if reason else guard(node)
            elif reason:
                node = g.apply(np.logical_or, elsewhere, node) if elsewhere else node
                self._checks.setdefault(node, reason)
            else:
                node = g.apply(np.logical_not, node)
                elsewhere = g.apply(np.logical_or, elsewhere, node) if elsewhere else node
        if outputs is None and elsewhere:
            self._checks.setdefault(elsewhere, RAISES)
        return outputs

    @contextmanager
    def _apart(self, sides: dict[Node, bool]) -> Iterator[dict[Node, Condition]]:
        """Record as in the user's own code, but keep the conditions apart."""
        recording, outer = current.get(), scope()
        inner: dict[str, Any] = {
            "conditions": {},
            "least": dict(recording.least),
            "value": partial(self._decide, recording.value, sides),
            "typical_value": partial(self._at_examples, recording.typical_value),
            "rule_name": "",
        }
        names = *inner, "n_guards", "n_nodes_before_rule", "n_nodes_of_rules"
        kept = {name: getattr(recording, name) for name in names}
        vars(recording).update(inner)
        _SCOPES[recording] = Scope(outer.depth + 1)
        try:
            yield inner["conditions"]
        finally:
            vars(recording).update(kept)
            _SCOPES[recording] = outer

    def _decide(self, value: Callable[[Node], Any], sides: dict[Node, bool], node: Node) -> Any:
        if not self._depends(node):
            return value(node)
        if node.dtype != BOOL:
            refuse("the function that it passes to a solver computes a size or a position")
        self._n_branches += node not in sides
        if self._n_branches > MOST_BRANCHES:
            refuse(f"the function that it passes to a solver branches in over {MOST_BRANCHES} ways")
        return sides.setdefault(node, True)

    def _at_examples(self, value: Callable[[Node], Any], node: Node) -> Any:
        if self._depends(node):
            (node,) = graph().substituted([node], self._examples)
        return value(node)


def of_number(function: Any, args: Sequence[Any], example: Any, kind: type = float) -> Callback:
    """For a function from one number of that `kind` to another. A loop records it only once."""

    def run(x: Node) -> list[Node]:
        return [number(function(StandIn(x, kind), *args), "its function's value").node]

    holds, known = (function, args, kind), scope().callbacks
    if (captured := Captured(holds)).marks not in known or not captured.is_complete:
        known[captured.marks] = Callback(run, [example], holds), captured
    return known[captured.marks][0]


def on_column(callback: Callback, x: Any, unless: Any = None) -> Any:
    """A function of a number, at each row of a column whose length is known."""
    g, length = graph(), x.node.length
    if callback.is_row_by_row:
        return Term(g.full(callback(x, unless=unless)[0].node, length))
    items = [Term(g.take(x.node, row)) for row in range(int(length.value))]
    return Term(g.concatenate([callback(item, unless=unless)[0].node for item in items]))


def typical(x: Any) -> Any:
    return real_value(x.node)
