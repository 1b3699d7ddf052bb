"""The methods that give a value for each row."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.primitives import fits_double
from bootmix._graph.recorder.calls import Rule, is_computed, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import array
from bootmix._graph.rules.pandas.columns import (
    Coded,
    as_array,
    by_pandas,
    has_nan,
    is_present,
    numeric,
    pandas,
    row_numbers,
    source_of,
    without_nan,
)
from bootmix._graph.rules.pandas.known import known, real_arguments
from bootmix._graph.rules.pandas.objects import (
    Computed,
    DataFrame,
    Items,
    PandasObject,
    Series,
    computed,
    copied,
    method,
)
from bootmix._graph.rules.pandas.operators import is_numeric, on_columns, on_items, operate, weak
from bootmix._graph.rules.pandas.selection import column_for


def _each(recorder: Any, x: Any, *args: Any, **options: Any) -> Any:
    if type(x) is DataFrame:
        if any(isinstance(one, PandasObject | dict | list) for one in (*args, *options.values())):
            refuse("it gives a method of a frame a value for each column")
        return x._map(lambda one: _each(recorder, one, *args, **options))
    return x._with(recorder(x, *args, **options))


def rowwise(name: str = "") -> Callable[[Rule], Rule]:
    """For a rule that takes a Series and gives a column. A frame applies it to each of its own."""

    def register(recorder: Any) -> Any:
        method(Series, DataFrame, name=name or recorder.__name__[1:])(partial(_each, recorder))
        return recorder

    return register


def _on_data(name: str, x: Series, *args: Any, **options: Any) -> Any:
    if is_computed((args, options)) or "inplace" in options:
        refuse(f"`{name}` does not compile with these arguments")
    args, options = real_arguments((args, options))
    return by_pandas(lambda s: getattr(s, name)(*args, **options), x._column)


rowwise("isna isnull")(lambda x: ~is_present(x._column))
rowwise("notna notnull")(lambda x: is_present(x._column))
rowwise("abs")(lambda x: on_columns(operator.abs, x._column))
rowwise("round")(lambda x, decimals=0: copied(np.round(numeric(x._column), decimals)))
rowwise("replace")(lambda x, *pair: _on_data("replace", x, *_replacements(*pair)))


def _replacements(old: Any, *new: Any) -> tuple[Any, ...]:
    if not (new or type(old) is dict):
        refuse("it replaces values by their neighbours")
    return old, *new


@method(Series)
def _map(x: Series, arg: Any) -> Any:
    if type(unwrap(arg)) is np.ufunc:
        return operate(unwrap(arg), x)
    if type(arg) is Series:
        return x._with(arg.loc[x]._column)
    if type(x._column) is StandIn and x.dtype == bool:  # which may be computed
        table = pandas().Series([False, True]).map(real_arguments(arg))
        return x._with(computed(table)._taken(x._column.astype(int))._column)
    return x._with(_on_data("map", x, arg))


@method(Series)
def _apply(x: Series, func: Any) -> Any:
    return _map(x, func) if callable(func) else refuse("it applies something other than a function")


@rowwise()
def _isin(x: Series, values: Any) -> Any:
    if source_of(x._column) and not is_computed(values):
        return _on_data("isin", x, values)
    values = lift(list(values) if type(values) is set else values)
    require_all((values == values).all(), "it looks for NaN")
    return np.isin(numeric(x._column), values)


@method(Series)
def _between(x: Series, left: Any, right: Any, inclusive: str = "both") -> Any:
    low, high = {"both": "ge le", "left": "ge lt", "right": "gt le", "neither": "gt lt"}[
        inclusive
    ].split()
    return getattr(x, low)(left) & getattr(x, high)(right)


def _replaced(column: Any, kept: Any, other: Any) -> Any:
    if type(column) is Coded or not is_numeric(other):
        return by_pandas(lambda s, kept, other: s.where(kept, other), column, kept, other)
    if (column.dtype == bool) != (lift(other).dtype == bool) or numeric(kept).dtype != bool:
        refuse("it mixes truth values and numbers in a column")
    if column.dtype.itemsize < 8 and column.dtype != bool:
        return by_pandas(lambda s, kept, other: s.where(kept, other), column, kept, other)
    return choose(kept, column, other)


@method(Series)
def _where(x: Series, cond: Any, other: Any = np.nan) -> Any:
    cond = cond(x) if callable(cond) else cond
    return x._with(_replaced(x._column, column_for(x, cond), column_for(x, other)))


@method(Series)
def _mask(x: Series, cond: Any, other: Any = np.nan) -> Any:
    return _where(x, ~(cond(x) if callable(cond) else cond), other)


@rowwise()
def _fillna(x: Series, value: Any) -> Any:
    if type(x._column) is StandIn and not has_nan(x._column):
        return copied(x._column)
    if type(value) is dict:
        refuse("it fills values by label")
    return _replaced(x._column, is_present(x._column), column_for(x, value))


@rowwise()
def _clip(x: Series, lower: Any = None, upper: Any = None) -> Any:
    """A bound that is NaN is no bound."""
    column, bounds = numeric(x._column), [column_for(x, one) for one in (lower, upper)]
    if lower is not None and upper is not None:
        require_all(~np.any(lift(bounds[0]) > bounds[1]), "the bounds are in the wrong order")
    for bound, is_beyond in zip(bounds, (operator.lt, operator.gt), strict=True):
        if bound is not None:
            column = choose(is_beyond(column, weak(bound)), weak(bound), column)
    return copied(column)


@rowwise()
def _astype(x: Series, dtype: Any) -> Any:
    dtype = pandas().api.types.pandas_dtype(unwrap(given := dtype))
    if dtype == "category" and dtype.categories is None:
        refuse("it makes categories of the values in a resample")
    if type(x._column) is Coded or not (isinstance(dtype, np.dtype) and fits_double(dtype)):
        return _on_data("astype", x, given)
    if dtype.kind in "iu" and x.dtype.kind == "f":
        fits = np.isfinite(x._column) & (x._column >= (0 if dtype.kind == "u" else -np.inf))
        require_all(fits.all(), "a value does not fit an integer")
    return x._column.astype(dtype)


def _accumulated(ufunc: np.ufunc, neutral: float, x: Series) -> Any:
    column = numeric(x._column)
    if not has_nan(column):
        wide = column.astype(ufunc.accumulate(np.ones(1, column.dtype)).dtype)
        return StandIn(graph().accumulate(ufunc, wide.node))
    found = graph().accumulate(ufunc, choose(column == column, column, neutral).node)
    return choose(column == column, StandIn(found), np.nan)


rowwise("cumsum")(partial(_accumulated, np.add, 0.0))
rowwise("cumprod")(partial(_accumulated, np.multiply, 1.0))
rowwise("cummax")(partial(_accumulated, np.maximum, -np.inf))
rowwise("cummin")(partial(_accumulated, np.minimum, np.inf))


@rowwise()
def _shift(x: Series, periods: int = 1) -> Any:
    column = numeric(x._column)
    if column.dtype == bool or periods == 0:
        refuse("it shifts truth values, or by no rows")
    column = column if column.dtype.kind == "f" else column.astype(FLOAT)
    rows = row_numbers(n := column.shape[0]) - operator.index(periods)
    inside = (rows >= 0) & (rows < n)
    return choose(inside, StandIn(graph().take(column.node, choose(inside, rows, 0).node)), np.nan)


@rowwise()
def _diff(x: Series, periods: int = 1) -> Any:
    if x.dtype.kind != "f" and x.dtype != np.int64:
        refuse(f"it takes differences of type {x.dtype}")
    return x._column - _shift(x, periods)


@rowwise()
def _pct_change(x: Series, periods: int = 1, **options: Any) -> Any:
    if options != {"fill_method": None}:  # pandas 2 fills gaps first
        require_all(lift(not options) & is_present(x._column).all(), "a value is missing")
    return x._column / _shift(x, periods) - 1


@rowwise()
def _rank(x: Series, *, method: str = "average", ascending: bool = True, pct: bool = False) -> Any:
    g, column = graph(), numeric(x._column)
    keys = without_nan(column)
    n, sides = keys.shape[0], ("left", "right")
    below, up_to = (StandIn(g.weight_below(keys.node, 1, column.node, side)) for side in sides)
    if not ascending:
        below, up_to = n - up_to, n - below
    found = {"average": (below + up_to + 1) / 2, "min": below + 1, "max": up_to}[method]
    found = found / n if pct else found
    return found if keys is column else choose(column == column, found, np.nan)


class Accessor:
    """`.str`, `.dt` or `.cat` of a column of data."""

    NOT_BY_ROW = frozenset({"cat", "repeat", "remove_unused_categories"})

    def __init__(self, x: Series, name: str) -> None:
        self._x, self._name = x, name

    def __getattr__(self, name: str) -> Any:
        if name in self.NOT_BY_ROW or type(self._x._column) is not Coded:
            refuse(f"it uses `.{self._name}.{name}`, which does not compile")
        found = getattr(getattr(self._x._column.source, self._name), name)
        if name == "categories":
            return known(found)

        def apply(*args: Any, **options: Any) -> Series:
            if is_computed((args, options)):
                refuse(f"it passes computed values to `.{self._name}.{name}`")

            def real(s: Any) -> Any:
                own = getattr(getattr(s, self._name), name)
                return own(*real_arguments(args), **unwrap(options)) if callable(own) else own

            return self._x._with(by_pandas(real, self._x._column))

        return apply if callable(found) else apply()

    def __getitem__(self, key: Any) -> Any:
        return self.__getattr__("__getitem__")(key)


@method(Series, DataFrame, Items)
def _to_numpy(x: Computed, dtype: Any = None, copy: bool = False) -> Any:
    found = x._as_array()
    return array(found, dtype, copy=copy) if copy or dtype is not None else found


def _values(x: Series) -> Any:
    if isinstance(x.dtype, np.dtype):
        return as_array(x._column)
    if not hasattr(x._column.source.values, "isna"):  # as for times with a zone
        numeric(x._column)
    return Items(x._column, operator.attrgetter("array"))


def _dtype(x: Any) -> Any:
    return (x._column.source if type(x._column) is Coded else x._column).dtype


method(Series, Items, name="tolist to_list")(lambda x: x._as_array().tolist())
method(Series, DataFrame, name="pipe")(lambda x, func, *args, **more: func(x, *args, **more))
method(Series, name="rename")(lambda x, name: Series(x._column, x._labels, str.__str__(name)))
method(Items, name="isin")(lambda x, values: on_items(lambda a: a.isin(unwrap(values)), x))
Series.PROPERTIES.update({name: partial(Accessor, name=name) for name in ("str", "dt", "cat")})
Series.PROPERTIES.update(values=_values, dtype=_dtype)
DataFrame.PROPERTIES.update(values=_to_numpy)
Items.PROPERTIES.update(dtype=_dtype, shape=lambda x: x._as_array().shape, ndim=lambda x: 1)
