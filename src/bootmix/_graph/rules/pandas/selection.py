"""Picking, ordering and setting the rows and columns of a computed Series or frame."""

import ast
import operator
import re
from functools import partial, reduce
from typing import Any

import numpy as np

from bootmix._graph.graph import BOOL
from bootmix._graph.recorder.calls import is_computed, is_wrapper, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray, columns, concatenate, stack
from bootmix._graph.rules.arrays.values import possible_values
from bootmix._graph.rules.pandas.columns import (
    Coded,
    Labels,
    as_column,
    by_pandas,
    counts_rows,
    default_labels,
    has_nan,
    is_column,
    is_default,
    is_present,
    numeric,
    pandas,
    row_numbers,
    taken,
    without_nan,
)
from bootmix._graph.rules.pandas.known import INDEXERS, Indexer, known
from bootmix._graph.rules.pandas.objects import (
    DataFrame,
    Items,
    Series,
    computed,
    copied,
    labelled,
    method,
)

ALL = slice(None)
MISSING = "a label is missing"


def n_rows(x: Any) -> Any:
    return len(x._labels.source) if x._labels.at is None else x._labels.at.shape[0]


def column_for(x: Any, value: Any) -> Any:
    """An operand of a Series or a frame, as a column of its rows or else a scalar."""
    value = computed(value)
    if type(value) is Series:
        if value._labels.same_as(x._labels):
            return value._column
        if value._labels.at is None is x._labels.at:
            return value.reindex(x._labels.source)._column
        refuse("it aligns rows whose labels may differ")
    if type(value) is Items:
        return value._column
    if not is_wrapper(value) and not isinstance(value, list | tuple | np.ndarray | range):
        return value
    if type(value) is StandIn and not value.ndim:
        return value
    if not is_computed(value) and pandas().api.types.is_scalar(unwrap(value)):
        return unwrap(value)
    column = as_column(value)
    if type(column) is Coded or not is_computed(n_rows(x)):
        require_all(lift(value).shape[0] == n_rows(x), "a column has the wrong length")
        return column
    return StandIn(columns(x._labels.at, column)[1]).as_view_of(column)


def _mask(x: Any, key: Any) -> Any:
    """The key as an array of truth values, or None if it is something else."""
    key = computed(key)
    if type(key) is Series and str(key.dtype) == "boolean":
        key = key._with(by_pandas(lambda s: s.fillna(False).astype(bool), key._column))
    is_mask = type(key) in (Series, StandIn) and key.dtype == BOOL and key.ndim == 1
    return column_for(x, key) if is_mask else None


def _positions(index: Any, key: Any) -> Any:
    """Of computed labels in a known Index."""
    column = key._column if type(key) in (Series, Items) else lift(key)
    if is_default(index) and type(column) is StandIn and column.dtype.kind in "iu":
        found = column
    else:
        found = by_pandas(lambda s: pandas().Series(index.get_indexer(s)), column)
    if (values := possible_values(found.node)) is None or values.min() < 0:
        require_all((found >= 0).all(), MISSING)
    return found


def rearranged(x: Any, function: Any) -> Any:
    """Where all labels are known, pandas shows on a table of positions where each value goes."""
    pd, index = pandas(), x._labels.known()
    if type(x) is Series:
        parts, table = [x._column], pd.Series(np.arange(len(index)), index, name=x._name)
    else:
        parts = [x._get(name)._column for name in x._names]
        places = np.arange(len(index) * len(parts)).reshape(len(parts), -1)
        table = pd.DataFrame(places.T, index, x._names)

    def item(place: Any) -> Any:
        part, row = divmod(int(place), len(index)) if place == place else (None, None)
        return np.nan if part is None else numeric(parts[part])[row]

    found = function(table)
    if isinstance(found, pd.DataFrame):
        own = [stack(list(map(item, places))) for places in found.to_numpy().T]
        own_by_name = dict(zip(found.columns, own, strict=True))
        return DataFrame(found.columns, Labels(found.index), own_by_name)
    if isinstance(found, pd.Series):
        return labelled(list(map(item, found.to_numpy())), found.index, found.name)
    return item(found)


def _by_label(x: Any) -> Any:
    """Counts of values, with all their possible labels required."""
    if type(x) is not Series or x._counts is None:
        return x
    require_all((x._counts[1] > 0).all(), MISSING)
    return x._counts[0]


def _rearranging(name: str, x: Any, *args: Any, **options: Any) -> Any:
    if is_computed((args, options)) or {"fill_value", "inplace"} & set(options):
        refuse(f"`{name}` does not compile with these arguments")
    x = _by_label(x) if name in ("sort_index", "reindex") else x
    return rearranged(x, lambda table: getattr(table, name)(*unwrap(args), **unwrap(options)))


for _name in ("unstack", "xs", "sort_index", "reindex", "transpose", "droplevel", "swaplevel"):
    method(Series, DataFrame, name=_name)(partial(_rearranging, _name))


@method(Series, name="_iloc")
def _rows(x: Any, key: Any) -> Any:
    if type(key) is slice:
        return x._taken(key)
    if (key := lift(key)).ndim:
        return x._taken(key)
    if type(x) is Series:
        return x._as_array()[key]
    return Series(x._as_array()[key], Labels(x._names))


@method(Series, name="_loc")
def _labelled_rows(x: Any, key: Any) -> Any:
    if type(key) is slice and key.start is key.stop is key.step is None:
        return x._taken(key)
    if (mask := _mask(x, key)) is not None:
        return x._taken(mask)
    if is_computed(key):
        return _rows(x, _positions(x._labels.known(), key))
    key = unwrap(key)
    if type(x) is Series and x._counts:
        require_all(x._counts[1][x._counts[0]._labels.source.get_loc(key)] > 0, MISSING)
        x = x._counts[0]
    if counts_rows(x._labels) and type(key) is int and key >= 0:
        return _rows(x, key)
    index = x._labels.known()
    parts = key if type(key) is tuple else (key,)
    is_label = len(parts) == index.nlevels and all(map(np.isscalar, parts))
    if is_label and isinstance(at := index.get_loc(key), int | np.integer):
        return _rows(x, at)
    return rearranged(x, lambda table: table.loc[key])


@method(Series, name="__getitem__")
def _item(x: Series, key: Any) -> Any:
    kind = "i" if x._labels.source is None else x._labels.source.dtype.kind
    if type(key) is slice:
        ends = [lift(end) for end in (key.start, key.stop) if end is not None]
        if kind == "f" or not all(end.kind is int or end.dtype.kind in "iu" for end in ends):
            refuse("it slices a Series by label")
        return _rows(x, key)
    if is_computed(key) and kind not in "iu" and getattr(key.dtype, "kind", "") in "iu":
        refuse("it indexes by integers a Series whose labels are not integers")
    return _labelled_rows(x, key)


@method(Series)
def _get(x: Series, key: Any, default: Any = None) -> Any:
    whole = x._counts[0] if x._counts else x
    if type(key) is int and whole._labels.known().dtype.kind not in "iuf":
        refuse("it indexes by integers a Series whose labels are not integers")
    if key not in whole:
        return default
    if x._counts and default is not None:
        return choose(x._counts[1][whole._labels.source.get_loc(key)] > 0, whole[key], default)
    return x[key]


def _subset(x: DataFrame, names: Any) -> Any:
    if not isinstance(names := unwrap(names), list | np.ndarray | pandas().Index):
        return x._get(names)
    return x._with(x._names[[x._names.get_loc(name) for name in names]])


@method(DataFrame, name="__getitem__")
def _frame_item(x: DataFrame, key: Any) -> Any:
    if type(key) is str:
        return x._get(key)
    if type(key) is slice:
        return _item(x, key)
    return _subset(x, key) if (mask := _mask(x, key)) is None else x._taken(mask)


def _two_axes(by_position: bool, x: DataFrame, key: Any) -> Any:
    if type(key) is tuple and not by_position and x._labels.at is None and not is_computed(key):
        if x._labels.source.nlevels > 1 or not all(map(np.isscalar, key)):
            return rearranged(x, lambda table: table.loc[unwrap(key)])
        return _labelled_rows(x._get(key[1]), key[0])
    rows, names = key if type(key) is tuple else (key, ALL)
    if is_computed(names):
        refuse("it picks columns by computed values")
    if by_position:
        names = x._names[unwrap(names)]
    elif type(names) is slice:
        names = x._names[x._names.slice_indexer(names.start, names.stop, names.step)]
    part = x._with() if names is x._names or type(key) is not tuple else _subset(x, names)
    return (_rows if by_position else _labelled_rows)(part, rows)


method(DataFrame, name="_iloc")(partial(_two_axes, True))
method(DataFrame, name="_loc")(partial(_two_axes, False))
method(Series, DataFrame, name="take")(lambda x, indices: _rows(x, lift(indices)))
method(Series, DataFrame, name="head")(lambda x, n=5: x._taken(slice(n)))
method(Series, DataFrame, name="tail")(lambda x, n=5: x._taken(slice(-n, None) if n else slice(0)))
method(Items, name="__getitem__ take")(
    lambda x, key: (
        Items(taken(x._column, key), x._convert)
        if type(key) is slice or (key := lift(key)).ndim
        else x._as_array()[key]
    )
)


@method(DataFrame, name="__setitem__")
def _set_column(x: DataFrame, name: Any, value: Any) -> None:
    column = column_for(x, value)
    if not is_column(column):
        length = row_numbers(n_rows(x)).node.length
        column = as_column(StandIn(graph().full(asarray(column).node, length)))
    if name not in x._names:
        x._names = x._names.insert(len(x._names), name)
    x._own[name] = copied(column)


@method(Series, name="__setitem__ _set_loc")
def _set_rows(x: Series, key: Any, value: Any) -> None:
    if (mask := _mask(x, key)) is None or (type(value) is not Series and lift(value).ndim):
        refuse("it sets rows of a Series other than by a mask")
    x._become(x.mask(mask, value))


@method(DataFrame, name="_set_loc")
def _set_cells(x: DataFrame, key: Any, value: Any) -> None:
    rows, name = key
    column = x._get(name)
    _set_rows(column, rows, value)
    x._own[name] = column._column


@method(DataFrame)
def _assign(x: DataFrame, **values: Any) -> DataFrame:
    x = x._with()
    for name, value in values.items():
        x[name] = value(x) if callable(value) else value
    return x


@method(Series, DataFrame)
def _copy(x: Any) -> Any:
    return x._with(copied(x._column)) if type(x) is Series else x._with()


@method(Series, DataFrame)
def _reset_index(x: Any, *, drop: bool = False) -> Any:
    if not drop:
        refuse("it calls `reset_index` without `drop=True`")
    labels = default_labels(n_rows(x))
    return (
        Series(copied(x._column), labels, x._name) if type(x) is Series else x._with(None, labels)
    )


@method(DataFrame)
def _drop(x: DataFrame, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> Any:
    if labels is not None and axis not in (1, "columns"):
        return _rearranging("drop", x, labels, columns=columns)
    return x._with(x._names.drop(unwrap(columns if labels is None else labels)))


@method(Series, DataFrame)
def _dropna(x: Any, *, subset: Any = None, how: str = "any") -> Any:
    part = x if subset is None else x[subset]
    parts = [part] if type(part) is Series else map(part._get, part._names)
    masks = [
        is_present(one._column)
        for one in parts
        if how == "all" or type(one._column) is Coded or has_nan(one._column)
    ]
    combine = {"any": operator.and_, "all": operator.or_}[how]
    return x._taken(reduce(combine, masks)) if masks else x.copy()


def _order(keys: Any, ascending: bool, kind: Any) -> Any:
    """NaN comes last. To descend, pandas sorts the reversed keys and reverses the result."""
    rows, step = row_numbers(keys.shape[0]), {True: 1, False: -1}[ascending]
    if has_nan(keys):
        kept = keys == keys
        order = np.argsort(keys[kept][::step], kind=kind)
        return concatenate([rows[kept][::step][order][::step], rows[~kept]])
    order = np.argsort(keys[::step], kind=kind)
    return order if ascending else rows[::-1][order][::-1]


@method(Series, DataFrame)
def _sort_values(x: Any, by: Any = None, *, ascending: Any = True, kind: str = "quicksort") -> Any:
    (by,) = by if type(by) is list else (by,)
    keys = numeric((x if type(x) is Series else x._get(by))._column)
    found = x._taken(_order(keys, ascending, kind))
    if not has_nan(keys):  # the keys themselves need no order of rows
        ordered = copied(np.sort(keys)[:: 1 if ascending else -1])
        if type(x) is Series:
            return found._with(ordered)
        found._own[by] = ordered
    return found


def _extremes(ascending: bool, x: Any, n: int = 5, columns: Any = None) -> Any:
    (by,) = columns if type(columns) is list else (columns,)
    keys = numeric((x if type(x) is Series else x._get(by))._column)
    require_all(lift(without_nan(keys).shape[0] > n) & (n > 0), "there are too few rows")
    found = x.dropna(subset=by).sort_values(by, ascending=ascending, kind="stable")
    return found.head(n)


method(Series, DataFrame, name="nlargest")(partial(_extremes, False))
method(Series, DataFrame, name="nsmallest")(partial(_extremes, True))

_SYNTAX: dict[type, Any] = {ast.And: operator.and_, ast.Or: operator.or_, ast.USub: operator.neg}
_SYNTAX |= {ast.Not: operator.invert, ast.Invert: operator.invert, ast.Div: operator.truediv}
_SYNTAX |= {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_SYNTAX |= {ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.Gt: operator.gt}
_SYNTAX |= {ast.LtE: operator.le, ast.GtE: operator.ge}
_SYNTAX |= {ast.In: lambda x, y: x.isin(y), ast.NotIn: lambda x, y: ~x.isin(y)}


def _evaluated(x: DataFrame, tree: Any) -> Any:
    inner = partial(_evaluated, x)
    match tree:
        case ast.Name(name):
            return x._get(name)
        case ast.BoolOp(op, values):
            return reduce(_SYNTAX[type(op)], map(inner, values))
        case ast.BinOp(left, op, right):
            return _SYNTAX[type(op)](inner(left), inner(right))
        case ast.UnaryOp(op, operand):
            return _SYNTAX[type(op)](inner(operand))
        case ast.Compare(left, signs, others):
            terms = [inner(one) for one in (left, *others)]
            if any(type(term) is list for term in terms) and type(signs[0]) in (ast.Eq, ast.NotEq):
                refuse("it compares a column with a list")
            steps = zip(signs, terms, terms[1:], strict=False)
            return reduce(operator.and_, [_SYNTAX[type(op)](a, b) for op, a, b in steps])
    return ast.literal_eval(tree)


@method(DataFrame)
def _query(x: DataFrame, expr: str) -> Any:
    """In a query, `&` and `|` bind as `and` and `or` do."""
    words = {"&": " and ", "|": " or "}
    text = re.sub(r"""'[^']*'|"[^"]*"|[&|]""", lambda hit: words.get(hit[0], hit[0]), expr)
    return x[_evaluated(x, ast.parse(text.strip(), mode="eval").body)]


def _index(x: Any) -> Any:
    source, at = x._labels
    if at is None:
        return known(source)
    if source is not None and len(source) == 1:  # as for counts, whose order ties leave open
        refuse("it uses the order of counted values")
    return Items(at if source is None else known(source)._computed()[at]._column, pandas().Index)


for _kind in (Series, DataFrame):
    _kind.PROPERTIES.update({name: partial(Indexer, name=name) for name in INDEXERS})
    _kind.PROPERTIES.update(index=_index, empty=lambda x: x.size == 0)
Series.PROPERTIES.update(shape=lambda x: (n_rows(x),), size=n_rows, ndim=lambda x: 1)
Series.PROPERTIES.update(name=lambda x: x._name, T=lambda x: x)
DataFrame.PROPERTIES.update(shape=lambda x: (n_rows(x), len(x._names)), ndim=lambda x: 2)
DataFrame.PROPERTIES.update(size=lambda x: n_rows(x) * len(x._names), T=lambda x: x.transpose())
DataFrame.PROPERTIES.update(columns=lambda x: known(x._names))
DataFrame.METHODS.update(keys=lambda x: x.columns, __iter__=lambda x: x._names)
DataFrame.METHODS.update(items=lambda x: [(name, x._get(name)) for name in x._names])
Series.METHODS.update(keys=lambda x: known(x._labels.known()), __iter__=lambda x: x.tolist())
Series.METHODS.update(
    items=lambda x: zip(x.keys(), x, strict=True), to_dict=lambda x: dict(x.items())
)
