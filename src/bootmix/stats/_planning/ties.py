"""Leave to the function the resamples on which the last digits of a sum would decide the result.

The kernels add in another order than NumPy does. That changes a smooth statistic by rounding alone,
but `x > x.mean()` can change a great deal if the mean falls on a value that many rows share.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import BOOL, FLOAT, Graph, is_picked
from bootmix._graph.nodes import Node, evaluate, in_order, value_of
from bootmix._graph.scheduling import Condition

NEAR_TIE = "rounding could decide a comparison"
COMPARISONS = {np.less, np.less_equal, np.equal, np.not_equal, np.greater, np.greater_equal}
ROUNDINGS = {np.floor: 0, np.ceil: 0, np.trunc: 0, np.rint: 0.5}  # the fraction at which each jumps
DIVISIONS = {np.floor_divide, np.remainder, np.fmod}
JUMPS = {*COMPARISONS, *ROUNDINGS, *DIVISIONS, np.sign}
EPS = 2.0**-52


class Ties:
    """`on_data` gives a node's value on the data."""

    def __init__(self, graph: Graph, on_data: Callable[[Node], Any]) -> None:
        self.graph, self.on_data = graph, on_data
        self.sums: dict[Node, frozenset[Node]] = {}  # the rounded ones that each node depends on
        self.nudged: dict[Node, Any] = {}
        self.are_rounded: dict[Node, bool] = {}

    def checked(self, outputs: list[Node], conditions: list[Condition]) -> list[Condition]:
        """The conditions, with the checks that each guard needs before it."""
        found = []
        for condition in conditions:
            found += [*([] if condition.reason else self._checks([condition.node])), condition]
        return found + self._checks(outputs)

    def _checks(self, roots: list[Node]) -> list[Condition]:
        sums, found, none = self.sums, [], frozenset[Node]()
        for node in in_order(roots, sums):
            if node in sums:
                continue
            own = none if node.constant else none.union(*[sums[one] for one in node.inputs])
            is_cast = node.op is ops.CAST and node.dtype.kind != "f"
            if own and (node.op.meaning in JUMPS or is_cast):
                own = frozenset(filter(self._is_rounded, own))
                if own and any(x.dtype.kind == "f" for x in node.inputs):
                    found.append(self._clear_of_jump(node))
                own = own if node.op.meaning in (np.remainder, np.fmod) else none
            elif node.op is ops.DOT or (node.op is ops.SUM and node.parameter):
                found.append(self._above_noise(node) if own else None)
                own = own | {node}
            sums[node] = own
        return [Condition(node, NEAR_TIE) for node in found if node and not node.constant]

    def _is_rounded(self, total: Node) -> bool:
        """A sum of moderate whole numbers is exact in any order."""
        if total not in self.are_rounded:
            x, exact = total.inputs[-1], False
            if total.op is ops.SUM and is_picked(x):
                values = value_of(x.inputs[0])
                exact = (np.rint(values[:8]) == values[:8]).all() and (
                    np.rint(values) == values
                ).all()
                exact = exact and np.abs(values).max() * len(values) * total.parameter < 0.5
            self.are_rounded[total] = not exact
        return self.are_rounded[total]

    def _above_noise(self, total: Node) -> Node | None:
        """The squared deviations of equal rows are nothing but the rounding of their mean."""
        g, x = self.graph, total.inputs[-1]
        if x.op is not ops.MULTIPLY or x.inputs[0] is not x.inputs[1]:
            return None
        if x.inputs[0].op is not ops.SUBTRACT or (mean := x.inputs[0].inputs[1]).length:
            return None
        if not any(map(self._is_rounded, self.sums[mean])):
            return None
        noise = g.multiply(g.multiply(mean, mean), g.multiply(x.length, (64 * EPS) ** 2))
        return g.apply(np.logical_not, g.apply(np.less, total, noise))

    def _clear_of_jump(self, node: Node) -> Node | None:
        g, ufunc, x = self.graph, node.op.meaning, self.graph.cast(node.inputs[0], FLOAT)
        may_be_equal = False
        if ufunc in COMPARISONS:
            if node.inputs[0] is node.inputs[1]:
                return None
            x = gap = g.subtract(x, g.cast(node.inputs[1], FLOAT))
            # Two values that come from the same sums, as in `z == z.max()`, are rounded alike.
            may_be_equal = self.sums[node.inputs[0]] == self.sums[node.inputs[1]]
        elif ufunc is np.sign or node.dtype == BOOL:
            gap = x
        else:
            x = g.divide(x, node.inputs[1]) if ufunc in DIVISIONS else x
            shifted = g.subtract(x, ROUNDINGS.get(ufunc, 0))
            gap = g.subtract(shifted, g.apply(np.rint, shifted))
        is_near = g.apply(np.less_equal, g.apply(np.absolute, gap), self._uncertainty(x))
        if may_be_equal:
            is_near = g.multiply(is_near, g.apply(np.not_equal, gap, 0))
        return g.apply(np.equal, g.sum(is_near) if is_near.length else is_near, 0)

    def _uncertainty(self, x: Node) -> float:
        """How far it moves on the data when each sum is off by far more than it can be."""
        exact, nudged = self.on_data(x), self.nudged
        for node in in_order([x], nudged):
            if node in nudged:
                continue
            if node.constant or not self.sums.get(node, True):
                nudged[node] = self.on_data(node)
                continue
            (value,) = evaluate([node], nudged)
            # Signs and sizes vary, so that the errors of two sums do not cancel.
            share = (1 + len(nudged) * 0.618 % 1) * (-1) ** len(nudged)
            if node in self.sums.get(node, ()) and self._is_rounded(node):
                terms = np.abs(np.prod([nudged[one] for one in node.inputs], axis=0, dtype=FLOAT))
                size = terms[np.isfinite(terms)].sum()
                nudged[node] = value + share * max(256 * EPS, 4 * (node.parameter or 0)) * size
            elif node.op is ops.CAST and node.dtype == np.float32:
                nudged[node] = value * (1 + share * 2.0**-21)
        moves = np.abs(np.ravel(nudged[x] - exact))
        return float(moves[np.isfinite(moves)].max(initial=0))
