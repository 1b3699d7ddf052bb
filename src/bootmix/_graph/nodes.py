"""The nodes of an expression graph, the order to visit them in, and their values by NumPy."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from bootmix._graph.operations import Operation

MOST_KEPT = 2**16  # the longest column that is kept when it was only a step toward another


class Untraceable(BaseException):
    """The function cannot be compiled. It is no Exception, so that `except` does not take it."""


class Node:
    """A number, if `length` is None, or else a column. Only a Graph makes one, and none changes.

    A node is `constant` if it depends on no input. Then `value` holds its value once that has been
    worked out.
    """

    __slots__ = ("constant", "dtype", "inputs", "length", "op", "parameter", "value")

    def __init__(
        self,
        op: Operation,
        inputs: tuple["Node", ...],
        dtype: np.dtype[Any],
        length: "Node | None",
        parameter: Any,
        constant: bool,
    ) -> None:
        self.op, self.inputs, self.dtype = op, inputs, dtype
        self.length: Any = length
        self.parameter, self.constant = parameter, constant
        self.value: Any = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{'' if self.length is None else ' column'}>"


class _Numbers:
    def __contains__(self, node: Any) -> bool:
        return node.length is None


NUMBERS = _Numbers()  # as what is `known`, it keeps a walk among the columns


def in_order(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """Every node that the roots need, each after its inputs, but none behind a constant.

    It goes depth first, so that a column is used soon after it is made.
    """
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(None, iter(roots))]
    while stack:
        node: Any
        for node in stack[-1][1]:
            if node not in seen:
                seen.add(node)
                if node.constant or not node.inputs or node in known:
                    order.append(node)
                else:
                    stack.append((node, iter(node.inputs)))
                    break
        else:
            order.append(stack.pop()[0])  # type: ignore[arg-type]
    order.pop()
    return order


def _apply(node: Node, inputs: list[Any]) -> Any:
    if node.parameter is None:
        return node.op.meaning(*inputs)
    return node.op.meaning(*inputs, node.parameter)


def value_of(node: Node, keep: bool = True) -> Any:
    """Of a constant node. This is how all the work that depends on the data alone is folded."""
    if node.value is not None:
        return node.value
    order, stack = dict[Node, None](), [node]
    while stack:
        missing = [one for one in stack[-1].inputs if one.value is None and one not in order]
        stack += missing
        if not missing:
            order[stack.pop()] = None
    for step, done in _with_last_uses(list(order), [node]):
        value = step.value = _apply(step, [one.value for one in step.inputs])
        for one in done:
            if one in order and one.length and len(one.value) > MOST_KEPT:
                one.value = None
    if not keep and node.length and len(value) > MOST_KEPT:
        node.value = None
    return value


def evaluate(roots: list[Node], values: dict[Node, Any]) -> list[Any]:
    """The reference, in NumPy. `values` has those of the inputs, and gains what is worked out.

    If no column depends on an input, each input may be an array that holds many points.
    """
    for node in in_order(roots, values):
        if node not in values:
            inputs = None if node.constant else [values[one] for one in node.inputs]
            values[node] = value_of(node) if inputs is None else _apply(node, inputs)
    return [values[root] for root in roots]


class Evaluation:
    """As `evaluate`, many times from the same `known` nodes. It drops each value once used."""

    def __init__(self, roots: list[Node], known: Container[Node]) -> None:
        self.roots, self.order = roots, in_order(roots, known)
        self.steps = _with_last_uses(
            [node for node in self.order if not (node.constant or node in known)], roots
        )
        self.constants = {node: value_of(node) for node in self.order if node.constant}
        alive = self.most_alive = len(self.order) - len(self.steps) - len(self.constants)
        for _, done in self.steps:
            self.most_alive = max(self.most_alive, alive + 1)
            alive += 1 - sum(not one.constant for one in done)

    def __call__(self, given: dict[Node, Any]) -> list[Any]:
        values = self.constants | given
        for node, done in self.steps:
            values[node] = _apply(node, [values[one] for one in node.inputs])
            for one in done:
                del values[one]
        return [values[root] for root in self.roots]


def evaluate_sparingly(roots: list[Node], given: dict[Node, Any]) -> list[Any]:
    return Evaluation(roots, given)(given)


def _with_last_uses(order: list[Node], roots: list[Node]) -> list[tuple[Node, list[Node]]]:
    """Each node, and those of its inputs that nothing after it needs."""
    needed, steps = set(roots), []
    for node in reversed(order):
        done = []
        for one in node.inputs:
            if one not in needed:
                needed.add(one)
                done.append(one)
        steps.append((node, done))
    return steps[::-1]
