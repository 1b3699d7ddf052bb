"""What scikit-learn's metrics ask of their arguments, and weighted sums over their rows."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL, FLOAT
from bootmix._graph.nodes import Node
from bootmix._graph.primitives import fits_double
from bootmix._graph.recorder.calls import R, is_computed, rule, unwrap
from bootmix._graph.recorder.node_arrays import lengthened, of_nodes, resized
from bootmix._graph.recorder.recording import graph, refuse, require, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.values import possible_values

LARGEST = np.finfo(np.float64).max


def metric(*names: str) -> Callable[[R], R]:
    return rule(*[f"sklearn.metrics.{name}" for name in names])


def known(option: Any) -> Any:
    return refuse("an option is computed") if is_computed(option) else unwrap(option)


def one_of(option: Any, *allowed: Any) -> Any:
    option = known(option)
    if not any(isinstance(option, type(one)) and option == one for one in allowed):
        refuse(f"it passes the option {option!r:.40}")
    return option


def flag(option: Any) -> bool:
    return bool(one_of(option, True, False, np.True_, np.False_))


def real(option: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    option = known(option)
    if not (isinstance(option, int | float | np.integer | np.floating) and low <= option <= high):
        refuse(f"it passes the option {option!r:.40}")
    return float(option)


def require_none(mask: Node, reason: str) -> None:
    g, values = graph(), possible_values(mask)
    if values.any():
        require(g.apply(np.equal, g.sum(mask), 0), reason)


def require_positive(number: Node, reason: str) -> None:
    require(graph().apply(np.less, 0, number), reason)


def is_within(x: Node, low: float, high: float) -> bool:
    """Whether that is sure to hold of all its values, ends included."""
    values = possible_values(x)
    return values is not None and low <= float(values.min()) and float(values.max()) <= high


def within(x: Node, low: float = -LARGEST, high: float = LARGEST) -> Node:
    """The same column, which is required to hold numbers in that range, and so no NaN."""
    g = graph()
    if not fits_double(x.dtype):
        refuse(f"it takes values of type {x.dtype} as numbers")
    if (x.dtype.kind == "f" or low > -LARGEST) and not is_within(x, low, high):
        inside = g.multiply(g.apply(np.less_equal, low, x), g.apply(np.less_equal, x, high))
        require_none(g.apply(np.logical_not, inside), "a value is not finite or is out of range")
    return x


def is_whole(x: Node) -> bool:
    """Whether all its values are sure to be whole numbers."""
    if x.dtype.kind != "f":
        return True
    values = possible_values(x)
    return values is not None and bool((values == np.rint(values)).all())


def total(nodes: Iterable[Node]) -> Node:
    """Of numbers, and of all the rows of columns."""
    g = graph()
    return reduce(g.add, [g.sum(x) if x.length else g.cast(x, FLOAT) for x in nodes])


def row_sums(columns: Iterable[Node]) -> Node:
    g = graph()
    return reduce(g.add, [g.cast(x, FLOAT) for x in columns])


def ratio(numerator: Node, denominator: Node, otherwise: Any) -> Node:
    """For a denominator that is never negative."""
    g = graph()
    return g.where(g.apply(np.less, 0, denominator), g.divide(numerator, denominator), otherwise)


def vector(nodes: list[Node]) -> StandIn:
    """Of some numbers, or of one column."""
    return StandIn(nodes[0] if nodes[0].length else of_nodes(nodes, [len(nodes)], [None]))


def _columns(array: StandIn) -> list[Node]:
    if array.ndim not in (1, 2):
        refuse(f"it passes an array of {array.ndim} dimensions")
    return list(lengthened(array.value, 0).nodes.flat)


def only(columns: list[Node]) -> Node:
    return columns[0] if len(columns) == 1 else refuse("it passes a table where a column is needed")


class Rows:
    """A metric's two arguments, each as a list of columns, and the weights of their rows."""

    def __init__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        arrays = [lift(x) for x in (y_true, y_pred, sample_weight) if x is not None]
        tables = list(map(_columns, arrays))
        lengths: list[Any] = [table[0].length for table in tables]
        self.length: Node = next((n for n in lengths if not n.constant), lengths[0])
        require_rows(self.length)
        self.true, self.pred, *weights = [[resized(x, self.length) for x in t] for t in tables]
        self.weights: Node | None = None
        self.weight_type, self.total = np.dtype(np.int64), self.length
        if weights:
            if arrays[2].ndim != 1:
                refuse("its weights are a table")
            self.weights = graph().cast(within(weights[0][0], 0), FLOAT)
            self.weight_type, self.total = weights[0][0].dtype, graph().sum(self.weights)
            if self.may_weigh_nothing():
                require_positive(self.total, "all the weights are zero")

    def may_weigh_nothing(self) -> bool:
        return self.weights is not None and not is_within(self.weights, 1e-300, np.inf)

    def weighted(self, x: Node) -> Node:
        return x if self.weights is None else graph().multiply(self.weights, x)

    def sum(self, x: Node) -> Node:
        return graph().sum(self.weighted(x))

    def mean(self, x: Node) -> Node:
        return graph().divide(self.sum(x), self.total)

    def mean_or_sum(self, x: Node, normalize: Any) -> Node:
        if flag(normalize):
            return self.mean(x)
        if self.weight_type.kind != "f" and self.weight_type.itemsize < 8:
            refuse("scikit-learn would add up its weights in their own narrow type")
        return self.sum(x)


def indicators(columns: list[Node]) -> list[Node]:
    """The columns of a multilabel matrix, as truth values."""
    g = graph()
    for x in columns:
        if x.dtype != BOOL and not is_whole(within(x, 0, 1)):
            require_none(g.apply(np.not_equal, x, g.apply(np.rint, x)), "a label is not whole")
    return [g.cast(x, BOOL) for x in columns]
