"""The lists and sets that `sorted` and `set` make of a column, and the `statistics` module."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bootmix._graph.graph import FLOAT
from bootmix._graph.recorder.calls import Wrapper, is_computed, rule
from bootmix._graph.recorder.recording import refuse, require_rows
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.arrays.arithmetic import python_number
from bootmix._graph.rules.arrays.axes import require_all
from bootmix._graph.rules.arrays.creation import asarray, whole
from bootmix._graph.rules.arrays.reductions import numbers
from bootmix._graph.rules.arrays.values import may_be_nan
from bootmix._graph.rules.numpy.counting import unique
from bootmix._graph.rules.numpy.sorting import sort
from bootmix._graph.rules.numpy.unordered import in_any_order


class _Items(Wrapper):
    """A container whose length varies. All that it does not define ends the recording."""

    __slots__ = ("_items",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, items: StandIn) -> None:
        self._items = items

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._items.shape

    def _is_computed(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self._items)

    def __bool__(self) -> bool:
        return bool(self.shape[0] > 0)

    def __contains__(self, item: Any) -> bool:
        return item in self._items

    def __eq__(self, other: object) -> NoReturn:
        refuse("it compares a list or a set of computed values")


class SortedList(_Items):
    __slots__ = ()

    def _example(self) -> list[Any]:
        return []

    def _as_array(self) -> StandIn:
        return StandIn(self._items.value)

    def __getitem__(self, key: Any) -> Any:
        return SortedList(self._items[key]) if isinstance(key, slice) else self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


class DistinctSet(_Items):
    __slots__ = ()

    def _example(self) -> set[Any]:
        return set()

    def _as_array(self) -> NoReturn:
        refuse("it takes the items of a set, whose order is not known")

    def __iter__(self) -> NoReturn:
        self._as_array()

    def __and__(self, other: "DistinctSet") -> "DistinctSet":
        return DistinctSet(np.intersect1d(self._items, other._items))  # type: ignore[arg-type]

    def __or__(self, other: "DistinctSet") -> "DistinctSet":
        return DistinctSet(np.union1d(self._items, other._items))  # type: ignore[arg-type]

    def __sub__(self, other: "DistinctSet") -> "DistinctSet":
        return DistinctSet(np.setdiff1d(self._items, other._items))  # type: ignore[arg-type]


def _column(x: Any) -> StandIn | None:
    """If it is a long column. Python neither orders nor matches NaN as NumPy does."""
    if not (isinstance(x, StandIn | SortedList) and is_computed(x)):
        return None
    if (x := lift(x)).ndim != 1 or not x.node_array.long_axes:
        return None
    if may_be_nan(x.node):
        require_all(x == x, "Python compares NaN")
    return x


@rule(sorted)
def _sorted(x: Any, **options: Any) -> Any:
    if isinstance(x := x if options.get("key") else in_any_order(x), DistinctSet):
        if not is_computed(x._items):
            return sorted(x._items, **options)
        ordered = x._items
    elif (column := _column(x)) is not None:
        ordered = sort(column)
    else:
        return sorted(x, **options)
    if options.get("key") is not None:
        refuse("it sorts a sample by a key")
    return SortedList(ordered[::-1] if options.get("reverse") else ordered)


@rule(set)
def _set(items: Any = ()) -> Any:
    return set(items) if (column := _column(items)) is None else DistinctSet(unique(column))


def _statistic(function: Any, least: int, is_python: bool, data: Any) -> Any:
    """On integers, `statistics` converts its results back to their type, so those are refused."""
    x = numbers(data)
    if x.ndim != 1 or not (x.dtype == FLOAT or function in (_float_mean, _geometric_mean)):
        refuse("it passes `statistics` something other than a row of float64")
    require_rows(whole(x.size), least)
    require_all(np.isfinite(x), "`statistics` meets a value that is not finite")
    found = function(x)
    return python_number(found.node, float) if is_python else found


def _float_mean(x: StandIn) -> Any:
    return asarray(x, FLOAT).mean()


def _geometric_mean(x: Any) -> Any:
    require_all(x > 0, "a value is not positive")
    return np.exp(np.log(asarray(x, FLOAT)).mean())


for _name, _how in {
    "geometric_mean": (_geometric_mean, 1, True),
    "mean": (np.mean, 1, False),
    "fmean": (_float_mean, 1, True),
    "median": (np.median, 1, False),
    "variance": (partial(np.var, ddof=1), 2, False),
    "pvariance": (np.var, 1, False),
    "stdev": (partial(np.std, ddof=1), 2, True),
    "pstdev": (np.std, 1, True),
}.items():
    rule(f"statistics.{_name}")(partial(_statistic, *_how))
