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
from bootmix._graph.nodes import NUMBERS, Node, evaluate_sparingly, in_order, value_of

MOST_GROUPS = 12

Values = dict[Node, Any]


class NoClosedForm(Exception):
    pass


def is_reduction(node: Node) -> bool:
    """Whether it is a number that is made from a column which depends on the resample."""
    return not node.length and any(one.length and not one.constant for one in node.inputs)


def reductions_without_each(
    graph: Graph, roots: list[Node], counts: Node, values: Values
) -> Values:
    """Each reduction's value with one row of each cell left out of `counts`.

    `values` has every part's counts on the data, and the numbers that are already known.
    """
    numbers = {node: value for node, value in values.items() if not node.length}
    columns = {node: value for node, value in values.items() if node.length}
    for node in in_order(roots, values):
        if is_reduction(node) and node not in numbers:
            reduction = _Reduction(_as_a_sum(graph, node), counts, columns, numbers)
            numbers[node] = reduction.without_each()
    return numbers


def _as_a_sum(graph: Graph, node: Node) -> Node:
    """One bin of a `bincount` is the sum of the weights that have its code."""
    if node.op is ops.TAKE and node.inputs[0].op is ops.BINCOUNT and node.inputs[1].constant:
        codes, weights, _ = node.inputs[0].inputs
        return graph.dot(graph.apply(np.equal, codes, node.inputs[1]), weights)
    return node


class _Reduction:
    def __init__(self, node: Node, counts: Node, columns: Values, numbers: Values) -> None:
        self.node, self.counts, self.columns = node, counts, columns
        self.inputs = [one for one in node.inputs if one.length]
        self.order = in_order(self.inputs, NUMBERS)
        needed = [one for one in (*self.order, *node.inputs) if not (one.length or one.constant)]
        self.numbers = dict(zip(needed, evaluate_sparingly(needed, numbers), strict=True))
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
        self.changed, sizes = changed, columns[counts]
        self.are_single = sizes.max() == 1  # whether each cell is one row
        self.sizes_after = np.broadcast_to(0.0, sizes.shape) if self.are_single else sizes - 1

    def without_each(self) -> Array:
        found = np.empty(len(self.columns[self.counts]))
        varying = [one for one in self.order if np.ndim(self.numbers.get(one, 0))]
        for cells in _groups([self.numbers[one] for one in varying], len(found)):
            given = (
                self.columns | self.numbers | {one: self.numbers[one][cells][0] for one in varying}
            )
            found[cells] = self._given(given, cells)
        return found.astype(self.node.dtype, copy=False)

    def _given(self, given: Values, cells: Any) -> Any:
        """For these cells, over which the numbers that its columns need are as given."""
        node, op = self.node, self.node.op
        before, after = given, given | {self.counts: self.sizes_after}
        if self.ranks:
            return self._ranked_sum(before, after, cells)
        if op is ops.ORDER_STATISTIC and node.inputs[0] not in self.changed:
            keys, weights = evaluate_sparingly(self.inputs, before)
            (rank,) = evaluate_sparingly([node.inputs[2]], self.numbers)
            rank = rank[cells] if np.ndim(rank) else rank
            if self.changed.isdisjoint(self.inputs):
                return _order_statistic(keys, weights, 0, 0, rank)
            lost = self._lost(node.inputs[1], before, after, cells)
            return _order_statistic(keys, weights, keys[cells], lost, rank)
        if self.changed.isdisjoint(self.inputs):
            if any(np.ndim(given.get(one, 0)) for one in node.inputs if not one.length):
                raise NoClosedForm
            return evaluate_sparingly([node], before)[0]
        if op is ops.DOT:
            others = kernels.summaries.sum_of_others(self._terms(before)[None])[0]
            return (others if self.are_single else others + self._terms(after))[cells]
        if op is ops.MIN or op is ops.MAX:
            sign = 1 if op is ops.MIN else -1
            old, new = (
                sign * evaluate_sparingly(self.inputs, values)[0] for values in (before, after)
            )
            others = np.full(len(old), old.min())
            others[old.argmin()] = np.delete(old, old.argmin()).min(initial=np.inf)
            return sign * np.minimum(others, new)[cells]
        raise NoClosedForm

    def _terms(self, values: Values) -> Array:
        weights, x = evaluate_sparingly(self.inputs, values)
        terms = weights * x
        return np.where(weights != 0, terms, 0) if np.isnan(terms.sum()) else terms

    def _lost(self, weights: Node, before: Values, after: Values, cells: Any) -> Any:
        """How much less of these weights each cell has without one of its rows."""
        if weights is self.counts:
            return np.float64(1)
        old, new = (evaluate_sparingly([weights], values)[0][cells] for values in (before, after))
        return old - new

    def _ranked_sum(self, before: Values, after: Values, cells: Any) -> Array:
        """A row that goes takes its weight from the ranks of the queries at and above its key."""
        (keys, _, queries), is_own = self.ranks[0].inputs, not self.local.isdisjoint(self.inputs)
        self._check_ranks(keys, queries, is_own)
        levels, level_of = _levels(value_of(queries))
        ranks = dict(zip(self.ranks, evaluate_sparingly(self.ranks, before), strict=True))
        weights = dict.fromkeys(rank.inputs[1] for rank in self.ranks)
        lost = {one: self._lost(one, before, after, cells) for one in weights}
        # Each key lies at this level, or else just below it.
        place = level_of[cells] if keys is queries else levels.searchsorted(value_of(keys)[cells])
        is_tied = levels.take(place, mode="clip") == value_of(keys)[cells]

        def by_level(terms: Array) -> Array:
            return np.bincount(level_of, terms, len(levels) + 2)

        found = np.append(0, by_level(self._terms(before | ranks)).cumsum())[place]
        for some in _groups([one for one in lost.values() if one.ndim], len(place)):
            gone = {one: amount[some][0] if amount.ndim else amount for one, amount in lost.items()}
            own, tie = place[some], is_tied[some]
            moved = {rank: value - gone[rank.inputs[1]] for rank, value in ranks.items()}
            found[some] += by_level(self._terms(before | moved))[::-1].cumsum()[::-1][own + tie]
            moved = {x: (moved if x.parameter == "right" else ranks)[x] for x in ranks}
            terms = self._terms(before | moved)
            equal = np.where(tie, by_level(terms)[own], 0)
            equal -= terms[cells][some] if is_own else 0
            equal += (
                self._terms(after | moved)[cells][some] if is_own and not self.are_single else 0
            )
            found[some] += equal
        if np.isnan(found).any():  # a term that is not finite cannot be taken from its sum
            raise NoClosedForm
        return found

    def _check_ranks(self, keys: Node, queries: Node, is_own: bool) -> None:
        """There is a closed form for a sum in which all ranks are of one column among another."""
        if not (self.node.op is ops.DOT and keys.constant and queries.constant):
            raise NoClosedForm
        if is_own and keys is not queries:
            raise NoClosedForm
        for rank in self.ranks:
            if rank.inputs[::2] != (keys, queries) or rank.inputs[1] not in self.local:
                raise NoClosedForm
            if any(one in self.ranks for one in in_order([rank.inputs[1]], NUMBERS)):
                raise NoClosedForm


def _levels(values: Array) -> tuple[Array, Array]:
    """The distinct values, and which one each row has."""
    if (values[1:] >= values[:-1]).all():
        is_new = np.append(True, values[1:] > values[:-1])
        return values if is_new.all() else values[is_new], is_new.cumsum() - 1
    return np.unique(values, return_inverse=True)


def _groups(columns: list[Array], n: int) -> list[Any]:
    """The sets of rows that are equal in all the columns, as masks or as a slice of all."""
    if all((column == column[0]).all() for column in columns):
        return [slice(None)]
    groups, left = list[Array](), np.ones(n, bool)
    while left[first := left.argmax()]:
        if len(groups) == MOST_GROUPS:
            raise NoClosedForm
        same = left.copy()
        for column in columns:
            same &= column != column if np.isnan(column[first]) else column == column[first]
        groups.append(same)
        left ^= same
    return groups


def _order_statistic(keys: Array, weights: Array, gone: Any, lost: Any, rank: Any) -> Array:
    """When the weight `lost` goes from the key `gone`, what is above moves down by that much."""
    keys, weights = ops.in_order_of_keys(keys, weights)
    keys, up_to = np.append(keys, np.nan), weights.cumsum()
    at, moved = (keys[up_to.searchsorted(one, "right")] for one in (rank, rank + lost))
    return np.where(gone <= at, moved, at)
