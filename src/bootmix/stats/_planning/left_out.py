"""The jackknife of a counted statistic in closed form, for all the cells at once.

Each reduction is found from its value on the data. One that is nested in another mostly takes only
a few values over the jackknife, as a quantile does, so the outer one is found for each in turn.
"""

from typing import Any

import numpy as np

from bootmix._core import kernels
from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.graph import Graph
from bootmix._graph.nodes import NUMBERS, Node, evaluate, in_order, value_of

MOST_GROUPS = 12


class NoClosedForm(Exception):
    pass


def is_reduction(node: Node) -> bool:
    """Whether it is a number that is made from a column which depends on the resample."""
    return not node.length and any(one.length and not one.constant for one in node.inputs)


def reductions_without_each(
    graph: Graph, roots: list[Node], counts: Node, values: dict[Node, Any]
) -> dict[Node, Any]:
    """Each reduction's value with one row of each cell left out of `counts`.

    `values` has every part's counts on the data, and the numbers that are already known.
    """
    numbers = {node: value for node, value in values.items() if not node.length}
    columns = {node: value for node, value in values.items() if node.length}
    for node in in_order(roots, values):
        if is_reduction(node) and node not in numbers:
            own = node
            if (
                node.op is ops.TAKE
                and node.inputs[0].op is ops.BINCOUNT
                and node.inputs[1].constant
            ):
                codes, weights, _ = node.inputs[0].inputs
                own = graph.dot(graph.apply(np.equal, codes, node.inputs[1]), weights)
            numbers[node] = _Reduction(own, counts, columns, numbers).without_each()
    return numbers


class _Reduction:
    def __init__(
        self, node: Node, counts: Node, columns: dict[Node, Any], numbers: dict[Node, Any]
    ) -> None:
        self.node, self.counts, self.columns = node, counts, columns
        self.inputs = [one for one in node.inputs if one.length]
        self.order = in_order(self.inputs, NUMBERS)
        needed = [one for one in (*self.order, *node.inputs) if not (one.length or one.constant)]
        self.numbers = dict(zip(needed, evaluate(needed, dict(numbers)), strict=True))
        # The columns that change in the cell that loses a row, and those that change elsewhere too.
        self.local, self.ranks, changed = {counts}, [], {counts}
        for one in self.order:
            if one.length and not changed.isdisjoint(one.inputs):
                changed.add(one)
                if one.op is ops.WEIGHT_BELOW:
                    self.ranks.append(one)
                elif one.op.length != "rows":
                    raise NoClosedForm
                elif not self.local.isdisjoint(one.inputs):
                    self.local.add(one)
        self.changed = changed

    def without_each(self) -> Array:
        found = np.empty(len(self.columns[self.counts]))
        varying = [one for one in self.order if np.ndim(self.numbers.get(one, 0))]
        for cells in _groups([self.numbers[one] for one in varying], len(found)):
            given = (
                self.columns | self.numbers | {one: self.numbers[one][cells][0] for one in varying}
            )
            found[cells] = self._given(given, cells)
        return found.astype(self.node.dtype, copy=False)

    def _given(self, given: dict[Node, Any], cells: Any) -> Any:
        """For these cells, over which the numbers that its columns need are as given."""
        node, op = self.node, self.node.op
        before, after = dict(given), given | {self.counts: given[self.counts] - 1}
        if self.ranks:
            return self._ranked_sum(before, after, cells)
        if op is ops.ORDER_STATISTIC and node.inputs[0] not in self.changed:
            keys, weights = evaluate(self.inputs, before)
            lost = weights - evaluate(self.inputs[1:], after)[0]
            (rank,) = evaluate([node.inputs[2]], dict(self.numbers))
            if self.changed.isdisjoint(self.inputs):
                return _order_statistic(keys, weights, 0, 0, rank[cells] if np.ndim(rank) else rank)
            return _order_statistic(
                keys, weights, keys[cells], lost[cells], rank[cells] if np.ndim(rank) else rank
            )
        if self.changed.isdisjoint(self.inputs):
            if any(np.ndim(given.get(one, 0)) for one in node.inputs if not one.length):
                raise NoClosedForm
            return evaluate([node], before)[0]
        if op is ops.DOT:
            others = kernels.summaries.sum_of_others(self._terms(before)[None])[0]
            return (others + self._terms(after) if after[self.counts].any() else others)[cells]
        if op is ops.MIN or op is ops.MAX:
            sign = 1 if op is ops.MIN else -1
            old, new = (sign * evaluate(self.inputs, values)[0] for values in (before, after))
            others = np.full(len(old), old.min())
            others[old.argmin()] = np.delete(old, old.argmin()).min(initial=np.inf)
            return sign * np.minimum(others, new)[cells]
        raise NoClosedForm

    def _terms(self, values: dict[Node, Any]) -> Array:
        weights, x = evaluate(self.inputs, values)
        terms = weights * x
        return np.where(weights != 0, terms, 0) if np.isnan(terms.sum()) else terms

    def _ranked_sum(self, before: dict[Node, Any], after: dict[Node, Any], cells: Any) -> Array:
        """A row that goes takes its weight from the ranks of the queries at and above its key."""
        (keys, _, queries), is_own = self.ranks[0].inputs, not self.local.isdisjoint(self.inputs)
        for rank in self.ranks:
            if rank.inputs[::2] != (keys, queries) or rank.inputs[1] not in self.local:
                raise NoClosedForm
            if any(one in self.ranks for one in in_order([rank.inputs[1]], NUMBERS)):
                raise NoClosedForm
        if not (self.node.op is ops.DOT and keys.constant and queries.constant):
            raise NoClosedForm
        if is_own and keys is not queries:
            raise NoClosedForm
        levels, level_of = _levels(value_of(queries))
        own_keys = value_of(keys)[cells]
        if keys is queries:
            below = level_of[cells]
            up_to = below + 1
        else:
            below, up_to = (levels.searchsorted(own_keys, side) for side in ("left", "right"))
        weights = [rank.inputs[1] for rank in self.ranks]
        old, new = evaluate(weights, dict(before)), evaluate(weights, dict(after))
        lost = [(a - b)[cells] for a, b in zip(old, new, strict=True)]
        ranks = dict(zip(self.ranks, evaluate(self.ranks, dict(before)), strict=True))
        lower, found = np.bincount(level_of, self._terms(before | ranks)), np.empty(len(own_keys))
        for some in _groups(lost, len(own_keys)):
            above = {x: ranks[x] - one[some][0] for x, one in zip(ranks, lost, strict=True)}
            tied = {x: (above if x.parameter == "right" else ranks)[x] for x in ranks}
            higher = np.bincount(level_of, self._terms(before | above))
            terms = self._terms(before | tied)
            equal = np.append(np.bincount(level_of, terms), 0)[below[some]]
            equal = np.where(up_to[some] > below[some], equal, 0)
            if is_own:
                equal -= terms[cells][some]
                equal += self._terms(after | tied)[cells][some] if after[self.counts].any() else 0
            outside = np.append(0, lower.cumsum()), np.append(higher[::-1].cumsum()[::-1], 0)
            found[some] = outside[0][below[some]] + equal + outside[1][up_to[some]]
        if np.isnan(found).any():  # a term that is not finite cannot be taken from its sum
            raise NoClosedForm
        return found


def _levels(values: Array) -> tuple[Array, Array]:
    """The distinct values, and which one each row has."""
    if (values[1:] >= values[:-1]).all():
        is_new = np.append(True, values[1:] > values[:-1])
        return values[is_new], is_new.cumsum() - 1
    return np.unique(values, return_inverse=True)


def _groups(columns: list[Array], n: int) -> list[Any]:
    """The sets of rows that are equal in all the columns."""
    groups: list[Any] = []
    left = np.arange(n)
    while len(left):
        if len(groups) == MOST_GROUPS:
            raise NoClosedForm
        same = np.ones(len(left), bool)
        for column in columns:
            own = column if len(left) == n else column[left]
            same &= own == own[0] if own[0] == own[0] else own != own
        if len(left) == n and same.all():
            return [slice(None)]
        groups.append(left[same])
        left = left[~same]
    return groups


def _order_statistic(keys: Array, weights: Array, gone: Any, lost: Any, rank: Any) -> Array:
    """When the weight `lost` goes from the key `gone`, what is above moves down by that much."""
    if not (keys[1:] >= keys[:-1]).all():
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
    keys, up_to = np.append(keys, np.nan), weights.cumsum()
    at, moved = (keys[up_to.searchsorted(one, "right")] for one in (rank, rank + lost))
    return np.where(gone <= at, moved, at)
