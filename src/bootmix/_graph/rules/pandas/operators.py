"""Operators and ufuncs, on operands whose labels are aligned as pandas aligns them."""

import operator
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.primitives import fits_double
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import PYTHON_NUMBERS, StandIn, lift
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.pandas.columns import (
    by_pandas,
    is_column,
    pandas,
)
from bootmix._graph.rules.pandas.known import Known
from bootmix._graph.rules.pandas.objects import (
    DataFrame,
    Items,
    PandasObject,
    Series,
    computed,
    copied,
    method,
)
from bootmix._graph.rules.pandas.selection import column_for


def is_numeric(x: Any) -> bool:
    if type(x) is StandIn or isinstance(x, np.generic):
        return fits_double(x.dtype)
    return type(x) in PYTHON_NUMBERS


def weak(x: Any) -> Any:
    """A NumPy number as Python's, since pandas does not let it widen a column's type."""
    is_number = isinstance(x, np.generic) or (type(x) is StandIn and x.kind is np.generic)
    return x.item() if is_number and x.dtype.kind != "b" else x


def on_columns(function: Any, *operands: Any) -> Any:
    if not all(map(is_numeric, operands)):
        return by_pandas(function, *operands)
    kinds = ["i" if lift(x).kind is int else lift(x).dtype.kind for x in operands]
    if function in (operator.and_, operator.or_, operator.xor) and len(set(kinds)) > 1:
        refuse("it combines truth values with numbers by a logical operator")
    if function in (operator.floordiv, operator.mod):
        require_all(np.all(lift(operands[1]) != 0), "it divides by zero")
    is_narrow = any(is_column(x) and x.dtype.itemsize < 8 and x.dtype != bool for x in operands)
    if is_narrow and type(function) is not np.ufunc:
        operands = tuple(map(weak, operands))
    return function(*operands)


def _joined(operands: list[Any]) -> list[Any]:
    """Two Series with known labels, on the union of those."""
    if [type(x) for x in operands] == [Series, Series]:
        a, b = (x._labels for x in operands)
        if a.at is None is b.at and not a.same_as(b):
            index = pandas().Series(0, a.source).align(pandas().Series(0, b.source))[0].index
            return [x.reindex(index) for x in operands]
    return operands


def operate(function: Any, *given: Any, by_row: bool = False) -> Any:
    """An operator or a ufunc. `by_row` matches a Series with a frame's rows, not its columns."""
    operands = [x._computed() if type(x) is Known else computed(x) for x in given]
    if function is operator.matmul:
        return _dot(*operands)
    if frames := [x for x in operands if type(x) is DataFrame]:
        parts = [_by_column(frames[0], x, by_row) for x in operands]
        return frames[0]._map(lambda x: operate(function, *(part(x._name) for part in parts)))
    operands = _joined(operands)
    if not (series := [x for x in operands if type(x) is Series]):
        return on_items(function, *operands)
    found = on_columns(function, *(column_for(series[0], x) for x in operands))
    name = series[0]._name if all(x._name == series[0]._name for x in series) else None
    return Series(found, series[0]._labels, name)


def _by_column(frame: DataFrame, x: Any, by_row: bool) -> Any:
    """A function from the name of a column to the part of the operand that meets it."""
    if type(x) is DataFrame or (type(x) is Series and not by_row):
        if not frame._names.equals(x._names if type(x) is DataFrame else x._labels.known()):
            refuse("it aligns columns that differ")
        return lambda name: x[name]
    if type(x) is Series or type(x) is str or not (x := lift(x)).ndim or (by_row and x.ndim == 1):
        return lambda name: x
    require_all(x.shape[-1] == len(frame._names), "an array does not fit a frame")
    return lambda name: x[..., frame._names.get_loc(name)]


def on_items(function: Any, *operands: Any) -> Any:
    """An Index or an extension array has no labels, and its results count only if NumPy's."""

    def real(*data: Any) -> Any:
        pairs = zip(operands, data, strict=True)
        found = function(*(x._convert(s) if type(x) is Items else s for x, s in pairs))
        return pandas().Series(found) if type(found) is np.ndarray else None

    return copied(by_pandas(real, *(x._column if type(x) is Items else x for x in operands)))


@method(Series, DataFrame)
def _dot(x: Any, other: Any) -> Any:
    """Of a Series, a frame or an array, with a Series or a vector."""
    other = computed(other)
    if type(other) is Series and type(x) is Series:
        other = column_for(x, other)
    elif type(other) is Series and type(x) is DataFrame:
        require_all(len(other) == len(x._names), "labels differ")
        other = other.loc[x._names]
    a, b = lift(x), lift(other)
    if b.ndim != 1 or np.result_type(a.dtype, b.dtype).itemsize < 8:
        refuse("it multiplies a pandas object by a matrix, or in a narrow type")
    require_all(a.shape[-1] == b.shape[0], "the sizes of a product do not fit")
    found = (a * b).sum(axis=-1)
    return Series(found, x._labels) if type(x) is DataFrame else found


def _named_operator(function: Any, step: int, x: Any, other: Any, *, axis: Any = None) -> Any:
    return operate(function, *(x, other)[::step], by_row=axis in (0, "index"))


PandasObject.HOOKS["operator"] = operate
_ALIASES = {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}
for _name in [*"add sub mul truediv floordiv mod pow lt le eq ne gt ge".split(), *_ALIASES]:  # noqa: SIM905
    _function = getattr(operator, _ALIASES.get(_name, _name))
    method(Series, DataFrame, name=_name)(partial(_named_operator, _function, 1))
    if len(_name) > 2:
        method(Series, DataFrame, name=f"r{_name}")(partial(_named_operator, _function, -1))
