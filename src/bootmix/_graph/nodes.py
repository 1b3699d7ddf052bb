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
    made, stack = [], [node]
    while stack:
        top = stack[-1]
        if missing := [one for one in top.inputs if one.value is None]:
            stack += missing
            continue
        if stack.pop().value is None:
            top.value = _apply(top, [one.value for one in top.inputs])
            made.append(top)
    value = node.value
    for step in made[: len(made) - keep]:
        if step.length is not None and len(step.value) > MOST_KEPT:
            step.value = None
    return value


def evaluate(roots: list[Node], values: dict[Node, Any]) -> list[Any]:
    """The reference, in NumPy. `values` has those of the inputs, and gains what is worked out.

    If no column depends on an input, each input may be an array that holds many points.
    """
    return evaluate_in_order(in_order(roots, values), roots, values)


def evaluate_in_order(order: list[Node], roots: list[Node], values: dict[Node, Any]) -> list[Any]:
    """As `evaluate`, for a caller that keeps the order of the nodes."""
    for node in order:
        if node.constant:
            values.setdefault(node, value_of(node))
        elif node not in values:
            values[node] = _apply(node, [values[one] for one in node.inputs])
    return [values[root] for root in roots]


def evaluate_sparingly(roots: list[Node], given: dict[Node, Any]) -> list[Any]:
    """As `evaluate`, but it keeps no value for longer than it is needed, and adds none."""
    order, values = in_order(roots, given), dict(given)
    last_user: dict[Node, Any] = {
        one: node for node in order if node not in given for one in node.inputs
    }
    last_user |= dict.fromkeys(roots)
    for node in order:
        if node not in values:
            inputs = () if node.constant else node.inputs
            found = value_of(node) if node.constant else _apply(node, [values[x] for x in inputs])
            values[node] = found
            for one in inputs:
                if last_user[one] is node:
                    values.pop(one, None)
    return [values[root] for root in roots]
