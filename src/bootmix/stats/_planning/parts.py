"""A part of the data as inputs of a graph, and what a recorded statistic does with its rows."""

from dataclasses import dataclass, field

from bootmix._graph import operations as ops
from bootmix._graph.graph import Graph, is_picked
from bootmix._graph.nodes import Node, in_order
from bootmix.stats._resampling.base import Resampler

SORTING = ops.SORT, ops.ARGSORT, ops.ORDER_STATISTIC, ops.WEIGHT_BELOW, ops.DISCORDANT
SELECTIONS = ops.TAKE, ops.COMPRESS, ops.SLICE


class Part:
    """A statistic is recorded on the `rows` of a resample, of which there are `size`."""

    def __init__(self, graph: Graph, resampler: Resampler) -> None:
        self.resampler, self.n, self.number = resampler, resampler.n, resampler.part
        self.size = graph.input(("size", self.number))
        self.rows = graph.input(("rows", self.number), self.size)


@dataclass
class Usage:
    """What a statistic does with one part."""

    columns: dict[Node, None] = field(default_factory=dict)  # the constants that it picks rows of
    key: Node | None = None  # the first of those that it sorts
    consumers: list[Node] = field(default_factory=list)  # all else that is done with its rows

    @property
    def only_sums(self) -> bool:
        summing = ops.SUM, ops.DOT, ops.COMPRESS
        return all(node.op.length == "rows" or node.op in summing for node in self.consumers)


def usages(parts: list[Part], roots: list[Node]) -> list[Usage]:
    found = [Usage() for _ in parts]
    holds_rows = {part.rows: usage for part, usage in zip(parts, found, strict=True)}
    comes_from = dict(holds_rows)
    for node in in_order(roots):
        if node.constant:
            continue
        inputs = node.inputs
        if is_picked(node) and inputs[1] in holds_rows:
            usage = comes_from[node] = holds_rows[inputs[1]]
            usage.columns[inputs[0]] = None
            continue
        if node.op in SELECTIONS and inputs[0] in holds_rows:
            holds_rows[node] = holds_rows[inputs[0]]
        for one in inputs:
            if one.length and (owner := comes_from.get(one)):
                owner.consumers.append(node)
                comes_from.setdefault(node, owner)
                if node.op in SORTING and is_picked(one) and one.inputs[0] in owner.columns:
                    owner.key = owner.key or one.inputs[0]
    return found
