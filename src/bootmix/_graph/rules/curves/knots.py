"""Knots in rising order. A known grid that is shifted or stretched is never spelled out."""

from typing import Any

import numpy as np

from bootmix._graph import operations as ops
from bootmix._graph.graph import FLOAT
from bootmix._graph.nodes import Node, value_of
from bootmix._graph.recorder.calls import is_computed
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.curves.tables import Table, position, read_only, require_finite
from bootmix._graph.rules.numpy.sorting import require_sorted

Move = tuple[Any, StandIn]  # a ufunc, and the number that is its second operand
INVERSES: dict[Any, Any] = {np.add: np.subtract, np.multiply: np.divide}
INVERSES |= {inverse: ufunc for ufunc, inverse in INVERSES.items()}
UNSORTED = "it searches values that are not in order"


def _moves(node: Node) -> tuple[Node, list[Move]]:
    """A column, and the shifts and stretches that turn it into this one."""
    if node.constant or node.op.meaning not in INVERSES:
        return node, []
    column, number = node.inputs
    if number.length and node.op in (ops.ADD, ops.MULTIPLY):
        column, number = number, column
    if number.length or not column.dtype == node.dtype == FLOAT:
        return node, []
    origin, moves = _moves(column)
    return origin, [*moves, (node.op.meaning, StandIn(number))]


class Knots:
    """Indexing gives their values, and `find` the last that is not above each point, or else 0."""

    def __init__(self, values: Any) -> None:
        self.values, self._grid, self._moves = values, values, list[Move]()
        if is_computed(values) and values.node_array.long_axes:
            origin, moves = _moves(values.node)
            if origin.constant and moves and (np.diff(value_of(origin)) > 0).all():
                self._grid, self._moves = read_only(value_of(origin)), moves
        self._table = Table(self._grid)
        self.first, self.final = self._moved(self._grid[0]), self._moved(self._grid[-1])
        require_finite(self.first, self.final)
        if self._moves:
            # Rounding must leave the nearest two knots well apart.
            share = np.diff(self._grid).min() / (self._grid[-1] - self._grid[0])
            size = abs(self.first) + abs(self.final)
            require_all((self.final - self.first) * share > 1e-13 * size, UNSORTED)
        elif is_computed(values):
            require_sorted(values)
        else:
            require_all(values[:-1] <= values[1:], UNSORTED)

    def _moved(self, x: Any) -> Any:
        for ufunc, number in self._moves:
            x = ufunc(x, number)
        return x

    def __getitem__(self, index: Any) -> Any:
        return self._moved(self._table[index])

    def find(self, x: Any) -> Any:
        """On a grid that has moved, a point within rounding of a knot may fall on either side."""
        for ufunc, number in reversed(self._moves):
            x = INVERSES[ufunc](x, number)
        return position(self._grid[1:], x)
