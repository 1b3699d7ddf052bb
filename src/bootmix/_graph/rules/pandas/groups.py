"""Groups of rows, and counts of values. A resample whose groups differ is left to the function."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bootmix._graph.graph import INTEGER
from bootmix._graph.recorder.calls import unwrap
from bootmix._graph.recorder.node_arrays import SHORT
from bootmix._graph.recorder.recording import graph, real_value, refuse, require
from bootmix._graph.recorder.stand_in import StandIn, count, lift
from bootmix._graph.rules.arrays.arithmetic import choose
from bootmix._graph.rules.arrays.creation import stack
from bootmix._graph.rules.arrays.reductions import as_count
from bootmix._graph.rules.arrays.values import possible_values
from bootmix._graph.rules.pandas.columns import (
    Labels,
    factorized,
    numeric,
    pandas,
    row_numbers,
)
from bootmix._graph.rules.pandas.objects import Computed, DataFrame, Series, labelled, method
from bootmix._graph.rules.pandas.selection import column_for
from bootmix._graph.rules.pandas.summaries import REDUCTIONS, summary

MOST_GROUPS = 200


def _tally(codes: Any, n_codes: int) -> Any:
    return StandIn(graph().bincount(codes.node, 1, n_codes))


class GroupBy(Computed):
    """`_masks` has the rows of each group, by its code, and `_keys` the columns that made them."""

    _in_tuples = False  # whether a loop gets each label in a tuple, as for a list of one key

    def __init__(self, x: Any, codes: Any, masks: dict[int, Any], index: Any, keys: list[Any]):
        self._x, self._codes, self._masks, self._index, self._keys = x, codes, masks, index, keys

    def _of(self, x: Any) -> "GroupBy":
        found = copy.copy(self)
        found._x, found._keys = x, []
        return found

    def _example(self) -> Any:
        return self._x._example().iloc[:0].groupby(level=0)

    def _parts(self) -> Iterator[Any]:
        return map(self._x._taken, self._masks.values())

    def _has_item(self, name: str) -> bool:
        is_free = not hasattr(pandas().api.typing.DataFrameGroupBy, name)
        return is_free and type(self._x) is DataFrame and name in self._x._names

    def _each(self, function: Any) -> Any:
        """Apply a function of a grouped Series to each column that is not a key."""
        if type(self._x) is Series:
            return function(self)
        return self._x.drop(columns=self._keys)._map(lambda x: function(self._of(x)))

    def _summary(self, function: Any) -> Any:
        return self._each(
            lambda one: labelled(list(map(function, one._parts())), self._index, one._x._name)
        )


@method(Series, DataFrame)
def _groupby(x: Any, by: Any, *, observed: Any = None, dropna: bool = True) -> GroupBy:
    g, pd, codes, levels, keys = graph(), pandas(), None, [], []
    for key in by if type(by) is list else [by]:
        if type(x) is DataFrame and type(key) in (str, int):
            keys.append(key)
            key = x._get(key)
        elif type(x) is DataFrame and getattr(key, "_name", None) in x._names:
            keys.append(...)  # whether pandas leaves that column out depends on its memory
        own, labels = factorized(column_for(x, key))
        if codes is not None:
            own = choose((codes < 0) | (own < 0), -1, codes * len(labels) + own)
        codes = own
        levels.append(labels.rename(getattr(key, "_name", None)))
    assert codes is not None
    if not dropna:
        require((codes >= 0).all().node, "a group's label is missing")
    n_codes = math.prod(map(len, levels))
    present = np.flatnonzero(real_value(_tally(codes, n_codes).node))
    if len(present) > MOST_GROUPS:
        refuse(f"it has over {MOST_GROUPS} groups")
    masks = {code: codes == code for code in present.tolist()}
    for mask in masks.values():
        require(g.apply(np.less, 0, g.sum(mask.node)), "a group is missing")
    if len(present) < n_codes:
        is_other = np.append(~np.isin(np.arange(n_codes), present), False)
        others = g.sum(lift(is_other)[codes].node)
        require(g.apply(np.equal, others, 0), "a rare group is present")
    keeps_empty = pd.__version__.startswith("2.") if observed is None else not observed
    n_possible = math.prod(len(getattr(one, "categories", one)) for one in levels)
    if keeps_empty and len(present) < n_possible and any(x.dtype == "category" for x in levels):
        refuse("it keeps groups that have no rows")
    index = pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]
    found = GroupBy(x, codes, masks, index if len(present) == n_codes else index[present], keys)
    found._in_tuples = type(by) is list and len(by) == 1
    return found


def _wide(x: GroupBy) -> Any:
    if x._x.dtype.kind in "iu" and x._x.dtype.itemsize < 8:
        refuse("it sums groups of small integers, whose type then depends on the sums")
    return x._x


def _reduce(name: str, x: GroupBy, *args: Any, **options: Any) -> Any:
    if args and name != "quantile":
        refuse(f"it passes `{name}` of groups an argument without its name")
    if name in ("sum", "prod"):
        x._each(_wide)
    if name == "quantile" and lift((*args, options.get("q", 0))[0]).ndim:
        refuse("it takes several quantiles of groups")
    return x._summary(lambda part: getattr(part, name)(*args, **options))


for _name in (*REDUCTIONS, "count", "nunique", "quantile"):
    method(GroupBy, name=_name)(partial(_reduce, _name))
method(GroupBy, name="__getitem__")(lambda x, key: x._of(x._x[key]))
method(GroupBy, name="size")(lambda x: labelled([m.sum() for m in x._masks.values()], x._index))
GroupBy.PROPERTIES["ngroups"] = lambda x: len(x._masks)


@method(GroupBy)
def _get_group(x: GroupBy, name: Any) -> Any:
    return x._x._taken(list(x._masks.values())[x._index.get_loc(name)])


@method(GroupBy, name="__iter__")
def _groups(x: GroupBy) -> Any:
    return zip([(one,) for one in x._index] if x._in_tuples else x._index, x._parts(), strict=True)


@method(GroupBy, name="agg aggregate")
def _agg(x: GroupBy, func: Any = None, **named: Any) -> Any:
    if func is not None and named:
        refuse("it passes options through `agg`")
    if type(func) is list and type(x._x) is Series:
        named = {how if type(how) is str else how.__name__: how for how in func}
        if len(named) < len(func):
            refuse("it aggregates by functions of one name")
    elif type(func) is dict:
        named = {name: (name, how) for name, how in func.items()}
    elif func is not None:
        return x.size() if func == "size" else x._summary(lambda part: summary(part, func))
    if type(x._x) is Series:
        own = {name: _agg(x, how)._column for name, how in named.items()}
    else:
        own = {name: _agg(x[one], how)._column for name, (one, how) in unwrap(named).items()}
    return DataFrame(pandas().Index(list(own)), Labels(x._index), own)


@method(GroupBy)
def _apply(x: GroupBy, func: Any, *, include_groups: Any = None) -> Any:
    """The function must give a number. Only pandas 2 shows it the keys."""
    whole = x._x.drop(columns=x._keys) if x._keys else x._x
    if x._keys and include_groups is not False and pandas().__version__.startswith("2."):
        whole = x._x
    found = [func(part) for part in x._of(whole)._parts()]
    if any(lift(one).ndim for one in found):
        refuse("it applies to groups a function that does not give a number")
    return labelled(found, x._index)


@method(GroupBy)
def _transform(x: GroupBy, func: Any) -> Any:
    def spread(one: GroupBy) -> Series:
        found: Any = None if _covers(x) else np.nan
        for mask, part in zip(x._masks.values(), one._parts(), strict=True):
            value = summary(part, func)
            if type(value) is Series:
                rows = lift(np.nan) * mask
                rows[mask] = numeric(column_for(part, value))
                value = rows
            elif lift(value).ndim:
                refuse("it transforms groups into arrays")
            found = choose(mask, value, value if found is None else found)
        return one._x._with(found)

    return x._each(spread)


def _covers(x: GroupBy) -> bool:
    """Whether every row is in a group."""
    values = possible_values(x._codes.node)
    return values is not None and values.min() >= 0


@method(Series)
def _nunique(x: Series) -> Any:
    codes, labels = factorized(x._column)
    return count(graph().sum((_tally(codes, len(labels)) > 0).node))


@method(Series)
def _value_counts(x: Series, normalize: bool = False) -> Series:
    """Ties leave the order of the labels open, so they can be looked up but not listed."""
    codes, labels = factorized(x._column)
    if x.dtype == "category" and len(labels) < len(x.dtype.categories):
        refuse("it counts categories that have no rows")
    g, n = graph(), len(labels)
    if n <= SHORT:
        counts = stack([StandIn(g.sum((codes == code).node)) for code in range(n)])
    else:
        counts = _tally(codes, n)
    values = counts / counts.sum() if normalize else as_count(counts, INTEGER)
    occurs = counts + 1 if x.dtype == "category" else counts
    ordered = np.sort(values[occurs > 0])[::-1]
    # The labels are unlike those of any other Series, so that none is aligned with it.
    unknown = Labels(pandas().Index([object()]), row_numbers(ordered.shape[0]))
    found = Series(ordered, unknown, "proportion" if normalize else "count")
    found._counts = Series(values, Labels(labels), found._name), occurs
    return found
