"""Put a graph's work in order, with all that it can do row by row fused into loops."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bootmix._graph import operations as ops
from bootmix._graph.nodes import Node, in_order

INPUTS = ops.INPUT, ops.INPUT_COLUMN
SCATTERS = ops.SUM_BY, ops.SUM_EACH, ops.SUM_TILED  # which reduce to a whole column
REDUCTIONS = ops.SUM, ops.SUM_PRODUCTS, ops.SUM_LOGS, ops.SUM_LOG1PS, ops.DOT, ops.MIN, ops.MAX
REDUCTIONS += SCATTERS  # type: ignore[assignment]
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


def _stages(
    outputs: list[Node], checks: list[Condition], done: set[Node]
) -> list[Condition | list[Node]]:
    """The checks, and the results of each loop, with every one as early as its inputs allow."""
    roots = [check.node for check in checks] + outputs
    stage: dict[Node, int] = {}  # of the loop that makes a node, or that it comes just before
    needed_whole = dict.fromkeys(roots)

    def after(node: Node) -> int:
        return stage[node] + bool(_loop_length(node)) if node in stage else 0

    for node in in_order(roots, done):
        if not (node.constant or node in done):
            earliest, length = 0, _loop_length(node)
            for place, x in enumerate(node.inputs):
                is_table = x.op in REDUCTIONS or (node.op in LOOK_UPS and not place)
                if length and x.length and not is_table:
                    earliest = max(earliest, stage.get(x, 0))
                else:
                    earliest, needed_whole[x] = max(earliest, after(x)), None
            stage[node] = earliest
    loops: dict[tuple[int, Node], list[Node]] = {}
    for node in needed_whole:
        if node in stage and (length := _loop_length(node)):
            loops.setdefault((stage[node], length), []).append(node)
    work: list[tuple[int, Any]] = [(after(check.node), check) for check in checks]
    work += [(number, results) for (number, _), results in loops.items()]
    return [item for _, item in sorted(work, key=lambda pair: pair[0])]


def schedule(outputs: list[Node], conditions: list[Condition], in_stages: bool) -> list[Step]:
    """One loop is kept open. Work that needs its results waits until something must close it.

    That holds few columns at a time. A gradient returns to every loop, so it goes `in_stages`,
    which after the last guard make the fewest passes over the rows.
    """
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

    def test(condition: Condition) -> None:
        add([condition.node])
        (waiting if condition.node in pending else steps).append(condition)
        if condition.reason is None:  # nothing after a guard may run, or defer a point, before it
            close()

    guarded = max((k + 1 for k, one in enumerate(conditions) if one.reason is None), default=0)
    for condition in conditions[: guarded if in_stages else None]:
        test(condition)
    for work in _stages(outputs, conditions[guarded:], done) if in_stages else ():
        if isinstance(work, Condition):
            test(work)
        else:
            add(work)
            close()
    add(outputs)
    close()
    return steps
