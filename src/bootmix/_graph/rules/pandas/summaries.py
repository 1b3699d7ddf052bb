"""Reductions with pandas' defaults, which skip NaN, and correlations."""

import importlib
import operator
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import call, unwrap
from bootmix._graph.recorder.recording import graph, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import stack
from bootmix._graph.rules.pandas.columns import (
    Coded,
    Labels,
    by_pandas,
    has_nan,
    is_present,
    numeric,
    pandas,
    without_nan,
)
from bootmix._graph.rules.pandas.objects import DataFrame, Series, labelled, method
from bootmix._graph.rules.pandas.selection import column_for

CONSTANT = "a column is constant, or too short"


def _var(x: Any, ddof: Any = 1) -> Any:
    return choose(lift(x.shape[0]) > ddof, np.var(x, ddof=ddof), np.nan)


def _centred(x: Any) -> tuple[Any, Any]:
    """The deviations and the sum of their squares, which must be more than rounding."""
    g = graph()
    column = g.cast(x.node, FLOAT)
    mean = g.divide(total := g.sum(column), column.length)
    deviations = g.subtract(column, mean)
    squares = g.sum(g.multiply(deviations, deviations))
    require(g.apply(np.less, g.multiply(g.multiply(mean, total), 1e-24), squares), CONSTANT)
    return StandIn(deviations), StandIn(squares)


def _skew(x: Any) -> Any:
    """In pandas 2, a sum of powers below 1e-14 counts as zero."""
    n, (deviations, squares) = x.shape[0] * np.float64(1), _centred(x)
    cubes = (deviations**3).sum()
    require_all((n > 2) & (squares > 1e-13) & ((abs(cubes) > 1e-13) | (squares > 1e-2)), CONSTANT)
    return n * np.sqrt(n - 1) / (n - 2) * cubes / (squares * np.sqrt(squares))


def _kurt(x: Any) -> Any:
    n, (deviations, squares) = x.shape[0] * np.float64(1), _centred(x)
    require_all((n > 3) & (squares > 1e-6), CONSTANT)
    ratio = (deviations**4).sum() / (squares * squares)
    return (n - 1) * (n * (n + 1) * ratio - 3 * (n - 1)) / ((n - 2) * (n - 3))


# Each takes an array with no NaN.
REDUCTIONS: dict[str, Any] = {
    name: partial(lambda function, x: function(x), getattr(np, name))
    for name in ("sum", "mean", "median", "min", "max", "prod", "any", "all")
}
REDUCTIONS |= {"var": _var, "skew": _skew, "kurt": _kurt, "kurtosis": _kurt}
REDUCTIONS["std"] = lambda x, ddof=1: np.sqrt(_var(x, ddof))
REDUCTIONS["sem"] = lambda x, ddof=1: np.sqrt(_var(x, ddof) / x.shape[0])
ACROSS = {name: getattr(np, f"nan{name}") for name in ("sum", "mean", "min", "max", "var", "std")}
ACROSS |= {"any": np.any, "all": np.all}


def _reduce(name: str, x: Series, axis: Any = 0, skipna: bool = True, **options: Any) -> Any:
    if axis not in (0, None, "index"):
        refuse("a Series has one axis")
    column = numeric(x._column)
    found = REDUCTIONS[name](kept := without_nan(column), **options)
    if not skipna and kept is not column:
        if name in ("any", "all"):
            return REDUCTIONS[name](column)
        return choose(is_present(column).all(), found, np.nan)
    return found


def _numeric_part(x: DataFrame, numeric_only: bool) -> DataFrame:
    if not numeric_only:
        return x
    return x[[name for name in x._names if pandas().api.types.is_numeric_dtype(x[name].dtype)]]


def _reduce_frame(
    name: str, x: DataFrame, axis: Any = 0, *, numeric_only: bool = False, **options: Any
) -> Any:
    x = _numeric_part(x, numeric_only)
    if axis in (0, "index"):
        return labelled([getattr(x._get(one), name)(**options) for one in x._names], x._names)
    if axis is None and name in ("mean", "min", "max", "median", "any", "all"):
        pooled = np.concatenate([numeric(x._get(one)._column) for one in x._names])
        return _reduce(name, Series(pooled, x._labels), **options)
    if axis not in (1, "columns"):
        refuse("it reduces a frame over both axes")
    parts = [x._get(one)._column for one in x._names]
    if name in ACROSS and set(options) <= {"ddof"} and Coded not in map(type, parts):
        if name in ("var", "std"):
            options = {"ddof": 1} | options
        if name not in ("any", "all") or not any(map(has_nan, parts)):
            return Series(ACROSS[name](x._as_array(), axis=1, **options), x._labels)

    def real(*data: Any) -> Any:
        return getattr(pandas().concat(data, axis=1), name)(axis=1, **options)

    return Series(by_pandas(real, *parts), x._labels)


for _name in REDUCTIONS:
    method(Series, name=_name)(partial(_reduce, _name))
for _name in (*REDUCTIONS, "count", "nunique"):
    method(DataFrame, name=_name)(partial(_reduce_frame, _name))


@method(Series)
def _count(x: Series) -> Any:
    return is_present(x._column).sum()


@method(Series, DataFrame)
def _quantile(x: Any, q: Any = 0.5, *, interpolation: str = "linear") -> Any:
    if type(x) is DataFrame:
        found = [_quantile(x._get(one), q, interpolation=interpolation) for one in x._names]
        return _table(found, x._names)
    column = without_nan(x._column)
    column = column.astype(FLOAT) if column.dtype.kind == "f" else column
    found = np.quantile(column, q, method=interpolation)  # type: ignore[call-overload]
    if not lift(q).ndim:
        return found
    return Series(found, Labels(pandas().Index(np.asarray(unwrap(q), float))), x._name)


@method(Series)
def _describe(x: Series) -> Series:
    if numeric(x._column).dtype == bool:
        refuse("it describes truth values")
    quartiles = {f"{q}%": x.quantile(q / 100) for q in (25, 50, 75)}
    found = {name: getattr(x, name)() for name in ("count", "mean", "std", "min")}
    found |= quartiles | {"max": x.max()}
    return labelled(list(found.values()), pandas().Index(list(found)), x._name).astype(float)


def _table(found: list[Any], names: Any) -> Any:
    """Of a result for each column, which are all numbers or all Series."""
    if type(found[0]) is not Series:
        return labelled(found, names)
    own = {name: column_for(found[0], x) for name, x in zip(names, found, strict=True)}
    return DataFrame(names, found[0]._labels, own)


def summary(x: Series, how: Any) -> Any:
    """By a method's name or by a function."""
    if type(how) is str:
        return x.size if how == "size" else getattr(x, how)()
    if unwrap(how) in (np.std, np.var, np.median, sum, min, max):
        refuse("it aggregates by a function that some versions of pandas swap for their own")
    return how(x)


@method(Series, DataFrame, name="agg aggregate")
def _agg(x: Any, func: Any) -> Any:
    if type(x) is DataFrame:
        return _table([_agg(x._get(name), func) for name in x._names], x._names)
    if type(func) is list:
        return labelled([getattr(x, name)() for name in func], pandas().Index(func), x._name)
    return getattr(x, func)()


@method(DataFrame)
def _apply(x: DataFrame, func: Any) -> Any:
    return _table([func(x._get(name)) for name in x._names], x._names)


def _place(function: Any, x: Series) -> Any:
    require_all(is_present(x._column).all(), "a value is missing")
    return function(numeric(x._column))


def _label(function: Any, x: Series) -> Any:
    return x._labels.known()[operator.index(_place(function, x))]


for _end, _function in {"max": np.argmax, "min": np.argmin}.items():
    method(Series, name=f"arg{_end}")(partial(_place, _function))
    method(Series, name=f"idx{_end}")(partial(_label, _function))


def _pairs(x: Series, other: Any) -> list[Any]:
    """The rows in which both have a value."""
    pair = [numeric(x._column), numeric(column_for(x, other))]
    masks = [one == one for one in pair if has_nan(one)]
    return [one[masks[0] & masks[-1]] for one in pair] if masks else pair


@method(Series)
def _cov(x: Series, other: Any, *, ddof: int = 1) -> Any:
    a, b = (one.astype(FLOAT) for one in _pairs(x, other))
    require_all(a.shape[0] > max(ddof, 1), "there are too few rows")
    return ((a - a.mean()) * (b - b.mean())).sum() / (a.shape[0] - ddof)


@method(Series)
def _corr(x: Series, other: Any, method: str = "pearson") -> Any:
    pair = _pairs(x, other)
    if method == "kendall":  # pandas, too, imports SciPy for this
        return call(importlib.import_module("scipy.stats").kendalltau, tuple(pair), {})[0]
    if method not in ("pearson", "spearman"):
        refuse("it asks for an unknown correlation")
    if method == "spearman":
        pair = [Series(one, x._labels).rank()._column for one in pair]
    g, (a, a_squares, b, b_squares) = graph(), (x.node for one in pair for x in _centred(one))
    scale = g.apply(np.sqrt, g.multiply(a_squares, b_squares))
    found = g.divide(g.sum(g.multiply(a, b)), scale)
    return StandIn(g.apply(np.minimum, g.apply(np.maximum, found, -1), 1))


method(Series, name="autocorr")(lambda x, lag=1: x.corr(x.shift(lag)))


def _matrix(name: str, x: DataFrame, *args: Any, numeric_only: bool = False, **more: Any) -> Any:
    """A point with an infinity, which pandas may take for a missing value here, is left over."""
    x = _numeric_part(x, numeric_only)
    parts, found = [x._get(one) for one in x._names], {}
    for row, a in enumerate(parts):
        if "ddof" in more and has_nan(a._column):
            refuse("it gives `ddof` with missing values, where pandas ignores it")
        require_all(np.isfinite(a.sum()), "a value is infinite")
        for column, b in enumerate(parts[: row + 1]):
            found[row, column] = found[column, row] = getattr(a, name)(b, *args, **more)
    places = range(len(parts))
    own = {one: stack([found[at, row] for row in places]) for at, one in enumerate(x._names)}
    return DataFrame(x._names, Labels(x._names), own)


method(DataFrame, name="corr")(partial(_matrix, "corr"))
method(DataFrame, name="cov")(partial(_matrix, "cov"))
