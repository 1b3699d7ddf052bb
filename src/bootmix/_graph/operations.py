"""The table of operations: what each means in NumPy, and which instruction does it.

Their derivatives are in the tables of derivatives/.

A node is a number or a column. The recorder holds an array of more dimensions as several columns,
so no operation has an axis. Lengths and positions are float64, in which they are exact.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from bootmix._core.arrays import Array


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    """`meaning` takes the values of the inputs, and then the node's parameter if it has one.

    `length` says how long the result is: as long as its input of that number, as long as any
    column among its inputs ("rows"), as long as its last input says ("given"), or a "number".
    An operation without an `opcode` is said in terms of others in primitives.py.
    """

    name: str
    meaning: Any
    length: int | Literal["rows", "given", "number"]
    opcode: str | None = None

    def __repr__(self) -> str:
        return self.name


def _positions(values: Any) -> Any:
    return np.asarray(values).astype(np.intp, copy=False)


def _where(condition: Array, a: Array, b: Array) -> Any:
    return np.where(condition, a, b)[()]


def _take(source: Array, index: Any) -> Any:
    """A position out of range is moved into it. The recorder checks those that users give."""
    return source.take(_positions(index), mode="clip")


def _slice(source: Array, start: Any, length: Any, step: int) -> Array:
    return source[int(start) :: step][: int(length)]


def _put(base: Array, index: Array, values: Array) -> Array:
    result = base.copy()
    result[_positions(index)] = values
    return result


def _dot(weights: Array, values: Array) -> Any:
    """A row of no weight counts for nothing, even if its value is NaN or infinite."""
    products = weights * values
    total = products.sum(dtype=np.float64)
    return products.sum(where=weights != 0) if np.isnan(total) else total


def _bincount(codes: Array, weights: Array, length: Any) -> Array:
    inside = (codes >= 0) & (codes < length)
    found = np.bincount(_positions(codes[inside]), weights[inside], int(length))
    return found.astype(np.float64, copy=False)


def _sum_by(values: Array, index: Array, length: Any) -> Array:
    return _bincount(index.clip(0, max(length - 1, 0)), values, length)


def _sum_of_table(axis: int, table: Array, width: Any, length: Any) -> Array:
    return table.reshape(-1, int(width)).sum(axis) if len(table) else np.zeros(int(length))


def _sums_before(values: Array, length: Any) -> Array:
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, dtype=np.float64, out=sums[1:])
    return sums


def in_order_of_keys(keys: Array, weights: Array) -> tuple[Array, Array]:
    if (keys[1:] >= keys[:-1]).all():
        return keys, weights
    order = keys.argsort()
    return keys[order], weights[order]


def _weight_below(keys: Array, weights: Array, queries: Any, side: Any) -> Any:
    keys, weights = in_order_of_keys(keys, weights)
    return _sums_before(weights, None)[keys.searchsorted(queries, side)]


def _order_statistic(keys: Array, weights: Array, rank: Any) -> Any:
    keys, weights = in_order_of_keys(keys, weights)
    place = weights.cumsum().searchsorted(rank, "right")
    return keys[place] if place < len(keys) else np.nan


def _discordant(x: Array, y: Array, weights: Array) -> Any:
    order = np.lexsort([y, x])
    return _inversions(y[order], weights[order])


def _inversions(codes: Array, weights: Array) -> Any:
    if len(codes) <= 64:
        return weights @ np.triu(codes[:, None] > codes) @ weights
    left, right = slice(len(codes) // 2), slice(len(codes) // 2, None)
    above = weights[left].sum() - _weight_below(codes[left], weights[left], codes[right], "right")
    within = _inversions(codes[left], weights[left]) + _inversions(codes[right], weights[right])
    return within + above @ weights[right]


def _unknown(*inputs: Any) -> Any:
    raise KeyError("An input of the graph has no value.")


CONSTANT = Operation("constant", _unknown, "number")
INPUT = Operation("input", _unknown, "number")
INPUT_COLUMN = Operation("input", _unknown, "given")

# Row by row, as ufuncs are. `SINGLE` rounds to float32, and `WHOLE` checks an integer's range.
WHERE = Operation("where", _where, "rows", "WHERE")
CAST = Operation("cast", lambda x, dtype: np.asarray(x).astype(dtype, copy=False)[()], "rows")
SINGLE = Operation("single", np.float32, "rows", "SINGLE")
WHOLE = Operation("whole", lambda x, low, high: x, "rows", "WHOLE")
# The same value, where the library that it stands for may round it differently.
APPROXIMATE = Operation("approximate", lambda x: x, "rows", "COPY")
# The same value, where the result would be the same for any other. So it needs no derivative.
SHIFT = Operation("shift", lambda x: x, "rows")

FULL = Operation("full", lambda x, length: np.broadcast_to(x, int(length)), "given", "COPY")
ARANGE = Operation("arange", lambda length: np.arange(float(length)), "given", "ARANGE")
TAKE = Operation("take", _take, 1, "TAKE")
SLICE = Operation("slice", _slice, "given", "SLICE")
COMPRESS = Operation("compress", lambda x, mask, length: x[mask], "given", "COMPRESS")
REPEAT = Operation("repeat", lambda x, counts, _: x.repeat(_positions(counts)), "given", "REPEAT")
# A table, row after row, whose rows each repeat one item of the column, or else are the column.
EACH = Operation("each", lambda x, width, _: x.repeat(int(width)), "given", "EACH")
TILED = Operation("tiled", lambda x, width, length: np.resize(x, int(length)), "given", "TILED")
CONCATENATE = Operation("concatenate", lambda *inputs: np.hstack(inputs[:-1]), "given", "PLACE")
PUT = Operation("put", _put, 0, "PUT")

# The parameter of a sum is the precision in which NumPy would take it, or 0 if that is exact.
SUM = Operation("sum", lambda x, precision: x.sum(dtype=np.float64), "number", "SUM")
DOT = Operation("dot", _dot, "number", "DOT")
MIN = Operation("min", lambda x: x.min() if len(x) else np.inf, "number", "MIN")
MAX = Operation("max", lambda x: x.max() if len(x) else -np.inf, "number", "MAX")
BINCOUNT = Operation("bincount", _bincount, "given", "BINCOUNT")
ACCUMULATE = Operation("accumulate", lambda x, ufunc: ufunc.accumulate(x, dtype=x.dtype), 0, "CUM")
SUMS_BEFORE = Operation("sums_before", _sums_before, "given", "SUMS_BEFORE")
# These add up what `TAKE`, `EACH` and `TILED` would spread out, and are their derivatives.
SUM_BY = Operation("sum_by", _sum_by, "given", "SUM_BY")
SUM_EACH = Operation("sum_each", partial(_sum_of_table, 1), "given", "SUM_EACH")
SUM_TILED = Operation("sum_tiled", partial(_sum_of_table, 0), "given", "SUM_TILED")

# NaN sorts last. The parameter of `ARGSORT` is the keys' own dtype and the kind of sort.
SORT = Operation("sort", np.sort, 0, "SORT")
ARGSORT = Operation("argsort", lambda x, how: x.argsort(kind=how[1]), 0, "ARGSORT")
SEARCHSORTED = Operation("searchsorted", np.searchsorted, 1, "SEARCHSORTED")
# The weight of the keys below each query, or at or below it if the parameter is "right".
WEIGHT_BELOW = Operation("weight_below", _weight_below, 2)
# The least key with more than `rank` of weight at or below it.
ORDER_STATISTIC = Operation("order_statistic", _order_statistic, "number", "SELECT")
SUCCESSOR = Operation("successor", lambda *x: _order_statistic(*x[:3]), "number", "SUCCESSOR")
# The sum of w[i] w[j] over the pairs that x and y put in opposite orders.
DISCORDANT = Operation("discordant", _discordant, "number")
INVERSIONS = Operation("inversions", _inversions, "number", "INVERSIONS")

# Quicker forms of other operations, which functions/shortcuts.py puts in their place.
MULTIPLY_ADD = Operation("multiply_add", lambda a, b, c: a * b + c, "rows", "MULTIPLY_ADD")
MULTIPLY_SUBTRACT = Operation(
    "multiply_subtract", lambda a, b, c: a * b - c, "rows", "MULTIPLY_SUBTRACT"
)
SUBTRACT_PRODUCT = Operation(
    "subtract_product", lambda a, b, c: c - a * b, "rows", "SUBTRACT_PRODUCT"
)
QUOTIENT = Operation("quotient", lambda a, b: a / b, "rows", "QUOTIENT")  # of a column
LOG_OF_EXP = Operation("log_of_exp", lambda y, x: np.log(y), "rows", "LOG")  # y is the column e^x
SUM_PRODUCTS = Operation("sum_products", lambda a, b: (a * b).sum(), "number", "SUM_PRODUCTS")
SUM_LOGS = Operation("sum_logs", lambda x: np.log(x).sum(), "number", "SUM_LOGS")
SUM_LOG1PS = Operation("sum_log1ps", lambda x: np.log1p(x).sum(), "number", "SUM_LOG1PS")


@cache
def in_vectors(ufunc: np.ufunc) -> Operation:
    """An elementary function by the interpreter's own code, whose last digit may not be NumPy's."""
    return Operation(ufunc.__name__, partial(ufunc), "rows", ufunc.__name__.upper())


# Any other ufunc runs in its own compiled loop.
UFUNC_OPCODES = {
    np.add: "ADD",
    np.subtract: "SUBTRACT",
    np.multiply: "MULTIPLY",
    np.divide: "DIVIDE",
    np.negative: "NEGATIVE",
    np.absolute: "ABSOLUTE",
    np.sqrt: "SQRT",
    np.floor: "FLOOR",
    np.rint: "RINT",
    np.minimum: "MINIMUM",
    np.maximum: "MAXIMUM",
    np.less: "LESS",
    np.less_equal: "LESS_EQUAL",
    np.equal: "EQUAL",
    np.not_equal: "NOT_EQUAL",
}


@cache
def of_ufunc(ufunc: np.ufunc) -> Operation:
    return Operation(ufunc.__name__, ufunc, "rows", UFUNC_OPCODES.get(ufunc, "CALL"))


ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATIVE, POWER = map(
    of_ufunc, [np.add, np.subtract, np.multiply, np.divide, np.negative, np.power]
)
