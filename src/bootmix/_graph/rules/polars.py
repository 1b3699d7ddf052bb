"""Stand-ins for a resampled Polars DataFrame and for its Series.

They cover arithmetic, masks and reductions on columns without nulls, where Polars agrees with
NumPy. Polars orders NaN above every number, so whatever compares values must not meet one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from bootmix._graph.nodes import Node
from bootmix._graph.recorder.calls import is_computed, unwrap
from bootmix._graph.recorder.node_arrays import picked
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.results import Opaque
from bootmix._graph.rules.arrays.values import may_be_nan

TYPES = {"Float64": np.float64, "Int64": np.int64, "Boolean": bool}
TYPES |= dict.fromkeys(["String", "Categorical", "Enum"], str)
# Each operator, and the kinds of NumPy's types on which it means the same in both libraries.
OPERATORS = dict.fromkeys([operator.add, operator.sub, operator.mul, operator.truediv], "if")
OPERATORS |= dict.fromkeys([operator.and_, operator.or_], "b")
COMPARISONS = dict.fromkeys([operator.lt, operator.le, operator.gt, operator.ge], "if")
COMPARISONS |= dict.fromkeys([operator.eq, operator.ne], "ifbU")


class PolarsObject(Opaque):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"it uses Polars' `.{name}`, which does not compile")

    def __bool__(self) -> bool:
        refuse("it takes the truth of a Polars object")


class Series(PolarsObject):
    _outranks_arrays = True
    __array_ufunc__ = None

    def __init__(self, values: Any) -> None:
        self._values = values

    def _of_kind(self, kinds: str, is_compared: bool = False) -> Any:
        return _checked(self._values, kinds, is_compared)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._values.shape

    def len(self) -> Any:
        return self.shape[0]

    def to_numpy(self) -> Any:
        return self._of_kind("ifb").copy()

    def filter(self, predicate: Any) -> "Series":
        return Series(self._values[_mask(predicate)])

    def __invert__(self) -> "Series":
        return Series(~self._of_kind("b"))

    def __neg__(self) -> "Series":
        return Series(-self._of_kind("if"))

    def abs(self) -> "Series":
        return Series(abs(self._of_kind("if")))

    def sqrt(self) -> "Series":
        return Series(np.sqrt(self._of_kind("if")))

    def exp(self) -> "Series":
        return Series(np.exp(self._of_kind("if")))

    def log(self) -> "Series":
        return Series(np.log(self._of_kind("if")))

    def sum(self) -> Any:
        return self._of_kind("ifb").sum()

    def mean(self) -> Any:
        return self._of_kind("ifb").mean()

    def var(self, ddof: int = 1) -> Any:
        return self._of_kind("if").var(ddof=ddof)

    def std(self, ddof: int = 1) -> Any:
        return self._of_kind("if").std(ddof=ddof)

    def min(self) -> Any:
        return self._of_kind("if", True).min()

    def max(self) -> Any:
        return self._of_kind("if", True).max()

    def median(self) -> Any:
        return np.median(self._of_kind("if", True))


def _checked(values: Any, kinds: str, is_compared: bool) -> Any:
    if values.dtype.kind not in kinds:
        refuse(f"it uses a Polars operation that does not compile on {values.dtype} values")
    if is_compared and values.dtype.kind == "f":
        nodes = values.node_array.nodes.flat
        if any(map(may_be_nan, nodes)) if is_computed(values) else np.isnan(unwrap(values)).any():
            refuse("it compares values that may be NaN, which Polars orders above every number")
    return values


def _add_operator(function: Callable[[Any, Any], Any], kinds: str) -> None:
    def operate(*operands: Any) -> Series:
        arrays = [x._values if isinstance(x, Series) else lift(x) for x in operands]
        if any(
            x.ndim for x, given in zip(arrays, operands, strict=True) if type(given) is not Series
        ):
            refuse("it combines a Polars Series with an array")
        return Series(function(*(_checked(x, kinds, function in COMPARISONS) for x in arrays)))

    name = function.__name__.strip("_")
    setattr(Series, f"__{name}__", operate)
    if function in OPERATORS:
        setattr(Series, f"__r{name}__", lambda series, other: operate(other, series))


for _function, _kinds in (OPERATORS | COMPARISONS).items():
    _add_operator(_function, _kinds)


def _mask(predicate: Any) -> Any:
    if not isinstance(predicate, Series):
        refuse('it filters by a Polars expression, though a mask such as `d["x"] > 0` compiles')
    return predicate._of_kind("b")


class DataFrame(PolarsObject):
    """The `rows` of a real frame that pass all the `masks` in turn."""

    def __init__(self, real: Any, rows: Node, masks: tuple[Any, ...] = ()) -> None:
        self._real, self._rows, self._masks = real, rows, masks

    def _taken(self, values: Any) -> Any:
        column = StandIn(picked(values, 0, self._rows))
        for mask in self._masks:
            column = column[mask]
        return column

    def get_column(self, name: Any) -> Series:
        if not isinstance(name, str):
            refuse("it indexes a Polars DataFrame by something other than a column's name")
        column = self._real[name]
        if (kind := column.dtype.base_type().__name__) not in TYPES or column.null_count():
            refuse(f"the Polars column {name!r} has {'nulls' if kind in TYPES else f'type {kind}'}")
        return Series(self._taken(np.asarray(column).astype(TYPES[kind])))

    __getitem__ = get_column

    def filter(self, predicate: Any) -> "DataFrame":
        return DataFrame(self._real, self._rows, (*self._masks, _mask(predicate)))

    @property
    def height(self) -> Any:
        return self._taken(np.arange(len(self._real))).shape[0]

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.height, self._real.width
