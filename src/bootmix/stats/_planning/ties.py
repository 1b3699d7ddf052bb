"""Leave to the function the resamples on which the last digits of a sum would decide the result.

The kernels add in another order than NumPy does. That changes a smooth statistic by rounding alone,
but `x > x.mean()` can change a great deal if the mean falls on a value that many rows share. So
each operation that jumps is done twice more, with the sums nudged one way and then the other, and
a check requires the two results to be the same.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT, Graph, is_picked
from bootmix._graph.nodes import Node, in_order, value_of
from bootmix._graph.scheduling import Condition

NEAR_TIE = "rounding could decide a comparison"
REMAINDERS = np.remainder, np.fmod
JUMPING_UFUNCS: list[Any] = [
    np.less,
    np.less_equal,
    np.equal,
    np.not_equal,
    np.greater,
    np.greater_equal,
]
JUMPING_UFUNCS += [np.floor, np.ceil, np.trunc, np.rint, np.sign, np.floor_divide, *REMAINDERS]
JUMPS = {*map(ops.of_ufunc, JUMPING_UFUNCS), ops.SEARCHSORTED, ops.ARGSORT}
JUMPS |= {ops.WEIGHT_BELOW, ops.DISCORDANT}
WEIGHTS_AT = {ops.WEIGHT_BELOW: 1, ops.DISCORDANT: 2}  # an input in which it does not jump
EPS = 2.0**-52
NONE = frozenset[Node]()


def jumps(node: Node) -> bool:
    return node.op in JUMPS or (node.op is ops.CAST and node.dtype.kind != "f")


class Ties:
    """`on_data` gives a node's value on the data."""

    def __init__(self, graph: Graph, on_data: Callable[[Node], Any]) -> None:
        self.graph, self.on_data = graph, on_data
        # The sums that each node depends on, with no other sum or jump between.
        self.sums: dict[Node, frozenset[Node]] = {}
        self.errors: dict[Node, float] = {}
        self.are_rounded: dict[Node, bool] = {}
        self.nudged: dict[int, dict[Node, Node]] = {1: {}, -1: {}}

    def checked(self, outputs: list[Node], conditions: list[Condition]) -> list[Condition]:
        """The conditions, with the checks that each guard needs before it."""
        found = []
        for condition in conditions:
            found += [*([] if condition.reason else self._checks([condition.node])), condition]
        return found + self._checks(outputs)

    def _checks(self, roots: list[Node]) -> list[Condition]:
        sums, found = self.sums, list[Node | None]()
        for node in in_order(roots, sums):
            if node in sums:
                continue
            op, own = node.op, NONE
            for one in () if node.constant else node.inputs:
                own = own | sums[one] if own else sums[one]
            if op is ops.DOT or op is ops.APPROXIMATE or (op is ops.SUM and node.parameter):
                found.append(self._above_noise(node) if own else None)
                own = NONE if node.constant else frozenset([node])
            elif own and jumps(node):
                found.append(self._is_steady(node))
                if op in WEIGHTS_AT:
                    own = sums[node.inputs[WEIGHTS_AT[op]]]
                elif op.meaning not in REMAINDERS:
                    own = NONE
            elif own and op is ops.DIVIDE and self._may_cancel(node.inputs[1]):
                sums[sign := self.graph.apply(np.sign, node.inputs[1])] = NONE
                found.append(self._is_steady(sign))
            sums[node] = own
        return [Condition(node, NEAR_TIE) for node in found if node and not node.constant]

    def _is_rounded(self, total: Node) -> bool:
        """A sum of moderate whole numbers is exact in any order."""
        if total not in self.are_rounded:
            x, is_exact = total.inputs[-1], False
            if total.op is ops.SUM and is_picked(x):
                values = value_of(x.inputs[0])
                is_whole = all((np.rint(some) == some).all() for some in (values[:8], values))
                is_exact = is_whole and np.abs(values).max() * len(values) * total.parameter < 0.5
            self.are_rounded[total] = not is_exact
        return self.are_rounded[total]

    def _may_cancel(self, divisor: Node) -> bool:
        """Whether it is made from a sum of both signs, which may be zero but for rounding."""
        for total in () if divisor.length else self.sums[divisor]:
            if total.op is ops.SUM and is_picked(total.inputs[0]):
                values = value_of(total.inputs[0].inputs[0])
                if values.min() < 0 < values.max():
                    return True
        return False

    def _above_noise(self, total: Node) -> Node | None:
        """The squared deviations of equal rows are nothing but the rounding of their mean."""
        g, x = self.graph, total.inputs[-1]
        if not x.length or x.op is not ops.MULTIPLY or x.inputs[0] is not x.inputs[1]:
            return None
        if x.inputs[0].op is not ops.SUBTRACT or (mean := x.inputs[0].inputs[1]).length:
            return None
        if not any(map(self._is_rounded, self.sums[mean])):
            return None
        noise = g.multiply(g.multiply(mean, mean), g.multiply(x.length, (64 * EPS) ** 2))
        return g.apply(np.logical_not, g.apply(np.less, total, noise))

    def _is_steady(self, jump: Node) -> Node | None:
        g, inputs, op = self.graph, list(jump.inputs), jump.op
        if op in WEIGHTS_AT:
            inputs[WEIGHTS_AT[op]] = g.full(1, inputs[0].length)
        is_nan_test = len(inputs) == 2 and inputs[0] is inputs[1]
        totals = NONE.union(*(self.sums.get(one, NONE) for one in inputs))
        if is_nan_test or not any(map(self._is_rounded, totals)):
            return None
        op = ops.of_ufunc(np.floor_divide) if op.meaning in REMAINDERS else op
        up, down = (
            g.make(op, tuple(self._nudged(inputs, sign)), jump.dtype, jump.parameter)
            for sign in (1, -1)
        )
        differ = (
            g.apply(np.less, down, up) if op is ops.ARGSORT else g.apply(np.not_equal, up, down)
        )
        if jump.dtype.kind == "f":  # NaN is no change
            differ = g.multiply(differ, g.apply(np.equal, up, up))
        return g.apply(np.equal, g.sum(differ) if differ.length else differ, 0)

    def _nudged(self, roots: list[Node], sign: int) -> list[Node]:
        g, nudged = self.graph, self.nudged[sign]
        for node in in_order(roots, _Unmoved(self.sums, nudged)):
            if node in nudged:
                continue
            if not (own := self.sums.get(node)):
                nudged[node] = node
            elif node not in own:
                nudged[node] = g.rebuilt(node, tuple([nudged[one] for one in node.inputs]))
            else:
                nudged[node] = (
                    g.add(node, sign * self._error(node)) if self._is_rounded(node) else node
                )
        return [nudged[root] for root in roots]

    @cached_property
    def _relative_error(self) -> float:
        return 2.0**-21 if self.graph.has_type(np.dtype(np.float32)) else 256 * EPS

    def _error(self, total: Node) -> float:
        """Far more than it can be off by on the data, which is about the same on a resample."""
        if total not in self.errors:
            terms = np.abs(
                np.prod([self.on_data(one) for one in total.inputs], axis=0, dtype=FLOAT)
            )
            error = self._relative_error * terms[np.isfinite(terms)].sum()
            if any(self.sums[one] for one in total.inputs):  # the sums inside it are off too
                moved = self.graph.rebuilt(total, tuple(self._nudged(list(total.inputs), 1)))
                error += np.nan_to_num(abs(self.on_data(moved) - self.on_data(total)), posinf=0)
            # Signs and sizes vary, so that the nudges of two sums do not cancel.
            count = len(self.errors)
            self.errors[total] = float(error) * (1 + count * 0.618 % 1) * (-1) ** count
        return self.errors[total]


class _Unmoved:
    """The nodes behind which a nudge need not be followed."""

    def __init__(self, sums: dict[Node, frozenset[Node]], nudged: dict[Node, Node]) -> None:
        self.sums, self.nudged = sums, nudged

    def __contains__(self, node: Any) -> bool:
        own = self.sums.get(node)
        return not own or node in own or node in self.nudged
