"""Put a graph's work in order, with all that it can do row by row fused into loops."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bootmix._graph import operations as ops
from bootmix._graph.nodes import Node, in_order

INPUTS = ops.INPUT, ops.INPUT_COLUMN
REDUCTIONS = ops.SUM, ops.SUM_PRODUCTS, ops.SUM_LOGS, ops.SUM_LOG1PS, ops.DOT, ops.MIN, ops.MAX
# These need their first input whole.
LOOK_UPS = ops.TAKE, ops.SLICE, ops.SEARCHSORTED, ops.EACH, ops.TILED
IN_LOOPS = {*REDUCTIONS, *LOOK_UPS, ops.FULL, ops.ARANGE}  # with all that work row by row


class Condition(NamedTuple):
    """What must be true at a point for a program to hold there.

    A point that fails a guard is on another path. One that fails a check, which has a `reason`,
    is left to the function itself.
    """

    node: Node
    reason: str | None


@dataclass
class Loop:
    length: Node
    body: list[Node] = field(default_factory=list)


Step = Node | Loop | Condition


def _loop_length(node: Node) -> Node | None:
    if node.op in REDUCTIONS:
        return node.inputs[0].length
    return node.length if node.op.length == "rows" or node.op in IN_LOOPS else None


def schedule(outputs: list[Node], conditions: list[Condition]) -> list[Step]:
    """One loop is kept open. Work that needs its results waits until something must close it."""
    steps: list[Step] = []
    waiting: list[Step] = []  # the open loop, and then what comes after it
    in_loop: set[Node] = set()
    pending: set[Node] = set()
    done: set[Node] = set()

    def close() -> None:
        steps.extend(waiting)
        for held in (waiting, in_loop, pending):
            held.clear()

    def add(roots: list[Node]) -> None:
        for node in in_order(roots, done):
            if node.constant or node in done:
                continue
            done.add(node)
            if node.op in INPUTS:
                steps.insert(0, node)
            elif length := _loop_length(node):
                loop: Any = waiting[0] if waiting else None
                fits = loop and loop.length is length and pending.isdisjoint(node.inputs)
                if not fits or (node.op in LOOK_UPS and node.inputs[0] in in_loop):
                    close()
                    waiting.append(loop := Loop(length))
                loop.body.append(node)
                (pending if node.op in REDUCTIONS else in_loop).add(node)
            elif pending.isdisjoint(node.inputs) and in_loop.isdisjoint(node.inputs):
                steps.append(node)
            else:
                waiting.append(node)
                pending.add(node)

    for condition in conditions:
        add([condition.node])
        (waiting if condition.node in pending else steps).append(condition)
        if condition.reason is None:  # nothing after a guard may run, or defer a point, before it
            close()
    add(outputs)
    close()
    return steps
