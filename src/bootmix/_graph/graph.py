"""Make nodes. Equal ones are shared, and work on the data alone is moved to where it can be folded.

Rows that are picked from the data always take the form `take(constant, positions)`. Row-by-row work
on such columns is done to the constants, once, in NumPy and in any dtype, text included.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bootmix._core.arrays import Array
from bootmix._graph import operations as ops
from bootmix._graph.nodes import Node, Untraceable, in_order, value_of
from bootmix._graph.operations import Operation

FLOAT, INTEGER, BOOL = np.dtype(np.float64), np.dtype(np.intp), np.dtype(bool)
MOST_NODES = 400_000


@lru_cache(maxsize=1024)
def result_type(ufunc: np.ufunc, *dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return ufunc.resolve_dtypes((*dtypes, None))[-1]


def is_picked(node: Node) -> bool:
    """Whether it is rows of a constant column. Its inputs are then that column and the rows."""
    return node.op is ops.TAKE and node.inputs[0].constant and not node.constant


def is_number(node: Node, number: float) -> bool:
    return node.op is ops.CONSTANT and node.length is None and node.value == number


def without_casts(node: Node) -> Node:
    """Past those that change no value, as they make a position an int64, or anything a float64."""
    while node.op is ops.CAST:
        (inner,) = node.inputs
        if not (inner.op is ops.ARANGE if node.dtype == INTEGER else node.dtype == FLOAT):
            break
        node = inner
    return node


class Graph:
    """Wherever a method takes a node, a Python number stands for a float64 constant."""

    def __init__(self) -> None:
        self.most_nodes: float = MOST_NODES
        self.more_nodes: Callable[[], float] | None = None  # it is asked when those are used up
        self.nodes: dict[Any, Node] = {}
        self.columns: dict[Any, list[Node]] = {}
        self.catalogue: list[Node] = []  # the nodes whose items have `codes`
        self.codes: dict[Node, int] = {}
        self.packed: set[Node] = set()  # the columns that only join numbers

    def node(
        self, op: Operation, inputs: tuple[Node, ...], dtype: np.dtype[Any], parameter: Any = None
    ) -> Node:
        """This very node, with no simplification."""
        key = op, inputs, dtype, parameter
        if (found := self.nodes.get(key)) is not None:
            return found
        constant, length = op is not ops.INPUT and op is not ops.INPUT_COLUMN, None
        for one in inputs:
            constant, length = constant and one.constant, length or one.length
        if op.length != "rows":
            rule: Any = op.length
            length = inputs[-1] if rule == "given" else None
            length = inputs[rule].length if type(rule) is int else length
        found = Node(op, inputs, dtype, length, parameter, constant)
        if op is ops.CONCATENATE and not any(one.length for one in inputs):
            self.packed.add(found)
        if constant and length is None:
            found = self.constant(value_of(found), dtype)
        if len(self.nodes) > self.most_nodes:
            if not self.more_nodes or len(self.nodes) > MOST_NODES:
                raise Untraceable(f"it takes over {MOST_NODES:,} operations")
            self.most_nodes = min(self.more_nodes(), MOST_NODES)
        self.nodes[key] = found
        return found

    def make(
        self, op: Operation, inputs: tuple[Node, ...], dtype: np.dtype[Any], parameter: Any = None
    ) -> Node:
        """As `node`, but simplified."""
        if op.length == "rows":
            return self._row_by_row(op, inputs, dtype, parameter)
        if op is ops.TAKE:
            return self.take(*inputs)
        return self.node(op, inputs, dtype, parameter)

    def rebuilt(self, node: Node, inputs: tuple[Node, ...]) -> Node:
        if inputs == node.inputs:
            return node
        return self.make(node.op, inputs, node.dtype, node.parameter)

    def has_type(self, dtype: np.dtype[Any]) -> bool:
        """Whether any node has it."""
        dtypes = {node.dtype for node in self.nodes.values()} | {key[0] for key in self.columns}
        return dtype in dtypes

    def substituted(self, roots: list[Node], replacements: dict[Node, Node]) -> list[Node]:
        found = {old: new for old, new in replacements.items() if old is not new}
        for node in in_order(roots, found) if found else ():
            if not node.constant and node not in found:
                found[node] = self.rebuilt(node, tuple([found.get(x, x) for x in node.inputs]))
        return [found.get(root, root) for root in roots]

    def input(self, name: Any, length: Node | None = None, dtype: np.dtype[Any] = FLOAT) -> Node:
        if length is None:
            return self.node(ops.INPUT, (), dtype, name)
        return self.node(ops.INPUT_COLUMN, (length,), dtype, name)

    def constant(self, value: Any, dtype: np.dtype[Any] = FLOAT) -> Node:
        """A number, or one item of text."""
        key = (value, dtype) if value else (repr(value), dtype)  # so that -0.0 is not taken for 0.0
        if (found := self.nodes.get(key)) is None:
            found = self.nodes[key] = Node(ops.CONSTANT, (), dtype, None, None, True)
            found.value = np.float64(value) if dtype is FLOAT else np.array(value, dtype)
            found.value = found.value if dtype is FLOAT or dtype.kind == "O" else found.value[()]
        return found

    def column(self, values: Array) -> Node:
        """A constant column. The array must not change afterwards."""
        n, length = len(values), self.constant(len(values))
        if values.dtype.kind == "T":
            values = values.astype(object)
        counts_up = values.dtype == INTEGER and n > 1 and values[0] == 0 and values[-1] == n - 1
        if counts_up and (values[1:] > values[:-1]).all():
            return self.cast(self.arange(length), INTEGER)
        alike = self.columns.setdefault((values.dtype, n, values[:: 1 + n // 32].tobytes()), [])
        for other in alike:
            same = other.value.__array_interface__ == values.__array_interface__
            if same or other.value.tobytes() == values.tobytes():
                return other
        alike.append(Node(ops.CONSTANT, (), values.dtype, length, None, True))
        alike[-1].value = values
        return alike[-1]

    def _given(self, *inputs: Any) -> tuple[Node, ...]:
        return tuple([one if type(one) is Node else self.constant(one) for one in inputs])

    def apply(self, ufunc: np.ufunc, *inputs: Any) -> Node:
        nodes = self._given(*inputs)
        dtype = result_type(ufunc, *[one.dtype for one in nodes])
        return self._row_by_row(ops.of_ufunc(ufunc), nodes, dtype, None)

    def _row_by_row(
        self, op: Operation, inputs: tuple[Node, ...], dtype: np.dtype[Any], parameter: Any
    ) -> Node:
        length, rows, foldable, filled = None, None, True, False
        for one in inputs:
            length = length or one.length
            if one.op is ops.FULL:
                filled = True
            elif one.op is ops.TAKE and one.inputs[0].constant:
                rows = rows or one
                foldable = foldable and one.inputs[1] is rows.inputs[1]
                foldable = foldable and one.inputs[0].length is rows.inputs[0].length
            elif one.length or not one.constant:
                foldable = False
        if filled:
            numbers = tuple([x.inputs[0] if x.op is ops.FULL else x for x in inputs])
            return self.full(self._row_by_row(op, numbers, dtype, parameter), length)
        if rows and foldable and not rows.constant and (length or rows.dtype.kind not in "biuf"):
            sources = tuple([x.inputs[0] if x.op is ops.TAKE else x for x in inputs])
            return self.take(self._row_by_row(op, sources, dtype, parameter), rows.inputs[1])
        if op is ops.MULTIPLY:
            for one, other in (inputs, inputs[::-1]):
                if is_number(one, 1) and other.dtype == dtype:
                    return other
        elif op is ops.WHERE and inputs[0].constant and not inputs[0].length:
            return self.full(self.cast(inputs[1 if inputs[0].value else 2], dtype), length)
        return self.node(op, inputs, dtype, parameter)

    def _arithmetic(self, op: Operation, a: Any, b: Any) -> Node:
        """Most of a graph is arithmetic on float64 numbers, which has little to simplify."""
        a = a if type(a) is Node else self.constant(a)
        b = b if type(b) is Node else self.constant(b)
        if a.length or b.length or not (a.dtype is b.dtype is FLOAT):
            return self._row_by_row(op, (a, b), result_type(op.meaning, a.dtype, b.dtype), None)
        if op is ops.MULTIPLY and (a.value == 1 or b.value == 1):
            return b if a.value == 1 else a
        return self.node(op, (a, b), FLOAT)

    def add(self, a: Any, b: Any) -> Node:
        return self._arithmetic(ops.ADD, a, b)

    def subtract(self, a: Any, b: Any) -> Node:
        return self._arithmetic(ops.SUBTRACT, a, b)

    def multiply(self, a: Any, b: Any) -> Node:
        return self._arithmetic(ops.MULTIPLY, a, b)

    def divide(self, a: Any, b: Any) -> Node:
        return self._arithmetic(ops.DIVIDE, a, b)

    def plus(self, count: Node, offset: Any) -> Node:
        """For whole numbers, so that (n + 1) - 1 is the very node n."""
        if type(offset) is Node:
            if not offset.constant:
                return self.plus(offset, count) if count.constant else self.add(count, offset)
            offset = offset.value
        if count.op is ops.ADD and count.inputs[1].constant and count.inputs[1].value % 1 == 0:
            count, offset = count.inputs[0], offset + count.inputs[1].value
        return self.add(count, offset) if offset else self.cast(count, FLOAT)

    def where(self, condition: Node, a: Any, b: Any) -> Node:
        a, b = self._given(a, b)
        inputs = self.cast(condition, BOOL), a, b
        return self._row_by_row(ops.WHERE, inputs, np.promote_types(a.dtype, b.dtype), None)

    def cast(self, x: Node, dtype: np.dtype[Any]) -> Node:
        if x.dtype == dtype:
            return x
        if dtype == FLOAT and without_casts(x).dtype == FLOAT:
            return without_casts(x)
        return self._row_by_row(ops.CAST, (x,), dtype, dtype)

    def full(self, x: Any, length: Node | None) -> Node:
        """A column of this number. A column is left as it is."""
        (x,) = self._given(x)
        return x if x.length or not length else self.node(ops.FULL, (x, length), x.dtype)

    def arange(self, length: Node) -> Node:
        return self.node(ops.ARANGE, (length,), FLOAT)

    def take(self, source: Node, index: Any) -> Node:
        """`index` is a number or a column, and must be in range."""
        (index,) = self._given(index)
        index, inner = without_casts(index), source.inputs
        if index.op is ops.ARANGE and index.length is source.length:
            return source
        if source.op is ops.FULL:
            return self.full(inner[0], index.length)
        if source.op is ops.CAST and inner[0].op is ops.ARANGE and index.constant:
            return self.cast(index, source.dtype)
        if is_picked(source):
            return self.take(inner[0], self.take(inner[1], index))
        if index.constant and not index.length and source.length.constant:
            row = min(max(int(index.value), 0), int(source.length.value) - 1)
            if source.op is ops.SLICE and inner[1].constant and inner[0].length.constant:
                return self.take(inner[0], inner[1].value + row * source.parameter)
            if source in self.packed:
                return inner[row]
        if source.constant and is_picked(index) and index.length:
            return self.take(self.take(source, index.inputs[0]), index.inputs[1])
        return self.node(ops.TAKE, (source, index), source.dtype)

    def slice(self, source: Node, start: Any, length: Node, step: int = 1) -> Node:
        (start,) = self._given(start)
        if step == 1 and is_number(start, 0):
            if length is source.length:
                return source
            if source.op is ops.ARANGE:
                return self.arange(length)
        if source.op is ops.FULL:
            return self.full(source.inputs[0], length)
        if is_picked(source):
            return self.take(source.inputs[0], self.slice(source.inputs[1], start, length, step))
        return self.node(ops.SLICE, (source, start, length), source.dtype, step)

    def compress(self, source: Node, mask: Node) -> Node:
        if mask.op is ops.FULL and is_number(mask.inputs[0], 1):
            return source
        if source.op is ops.FULL:
            return self.full(source.inputs[0], self.sum(mask))
        if is_picked(source):
            return self.take(source.inputs[0], self.compress(source.inputs[1], mask))
        return self.node(ops.COMPRESS, (source, mask, self.sum(mask)), source.dtype)

    def concatenate(self, parts: list[Node]) -> Node:
        """Of numbers and columns of one dtype."""
        if len(parts) == 1 and parts[0].length:
            return parts[0]
        lengths = [one.length for one in parts if one.length]
        fixed = sum(one.value for one in lengths if one.constant)
        length = self.constant(len(parts) - len(lengths) + fixed)
        for one in lengths:
            length = length if one.constant else self.plus(length, one)
        return self.node(ops.CONCATENATE, (*parts, length), parts[0].dtype)

    def repeat(self, source: Node, counts: Node, length: Node | None = None) -> Node:
        return self.node(ops.REPEAT, (source, counts, length or self.sum(counts)), source.dtype)

    def each_repeated(self, x: Node, rows: Node, columns: Node) -> Node:
        """A table, row after row, in which each row is filled with its item of `x`."""
        return self.node(ops.EACH, (x, columns, self.multiply(rows, columns)), x.dtype)

    def tiled(self, x: Node, rows: Node, columns: Node) -> Node:
        """A table, row after row, in which each row is `x`."""
        return self.node(ops.TILED, (x, columns, self.multiply(rows, columns)), x.dtype)

    def put(self, base: Node, index: Node, values: Node) -> Node:
        """A copy of `base` with the values at those positions, which must be in range."""
        return self.node(ops.PUT, (base, index, self.full(values, index.length)), base.dtype)

    def sum(self, x: Node) -> Node:
        """In float64, whatever the column's type."""
        if x.op is ops.FULL and (x.dtype.kind != "f" or is_number(x.inputs[0], 1)):
            return self.multiply(self.cast(x.inputs[0], FLOAT), x.inputs[1])
        precision = float(np.finfo(x.dtype).eps) if x.dtype.kind == "f" else 0.0
        return self.node(ops.SUM, (x,), FLOAT, precision)

    def dot(self, weights: Node, x: Node) -> Node:
        return self.node(ops.DOT, (weights, x), FLOAT)

    def min(self, x: Node) -> Node:
        return self.node(ops.MIN, (x,), x.dtype)

    def max(self, x: Node) -> Node:
        return self.node(ops.MAX, (x,), x.dtype)

    def bincount(self, codes: Node, weights: Any, length: Any) -> Node:
        """In float64. A code that is not below `length` is left out."""
        inputs = codes, self.full(weights, codes.length), *self._given(length)
        return self.node(ops.BINCOUNT, inputs, FLOAT)

    def accumulate(self, ufunc: np.ufunc, x: Node) -> Node:
        """By `add`, `multiply`, `minimum` or `maximum`."""
        return self.node(ops.ACCUMULATE, (x,), x.dtype, ufunc)

    def sums_before(self, x: Node) -> Node:
        """The sums of its first 0, 1, ..., n rows, in float64."""
        assert x.length
        return self.node(ops.SUMS_BEFORE, (x, self.plus(x.length, 1)), FLOAT)

    def sort(self, x: Node) -> Node:
        return x if x.op is ops.SORT else self.node(ops.SORT, (x,), x.dtype)

    def argsort(self, x: Node, stable: bool = False) -> Node:
        return self.node(ops.ARGSORT, (x,), INTEGER, (x.dtype, "stable" if stable else None))

    def searchsorted(self, table: Node, queries: Node, side: str = "left") -> Node:
        if table.constant and is_picked(queries):
            return self.take(self.searchsorted(table, queries.inputs[0], side), queries.inputs[1])
        if table.op is ops.SORT and not table.constant:
            return self.cast(self.weight_below(table.inputs[0], 1, queries, side), INTEGER)
        return self.node(ops.SEARCHSORTED, (table, queries), INTEGER, side)

    def weight_below(self, keys: Node, weights: Any, queries: Node, side: str = "left") -> Node:
        inputs = keys, self.full(weights, keys.length), queries
        return self.node(ops.WEIGHT_BELOW, inputs, FLOAT, side)

    def order_statistic(self, keys: Node, weights: Any, rank: Any) -> Node:
        if keys.op is ops.SORT and type(weights) is not Node:
            keys = keys.inputs[0]
        inputs = keys, self.full(weights, keys.length), *self._given(rank)
        return self.node(ops.ORDER_STATISTIC, inputs, keys.dtype)

    def discordant(self, x: Node, y: Node, weights: Any = 1) -> Node:
        return self.node(ops.DISCORDANT, (x, y, self.full(weights, x.length)), FLOAT)
