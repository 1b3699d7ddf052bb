"""The stand-ins for computed Series and frames. All that they can do, they look up in tables."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bootmix._graph.recorder.calls import Rule, Wrapper, call, is_wrapper, unwrap
from bootmix._graph.recorder.recording import graph, refuse
from bootmix._graph.recorder.stand_in import StandIn
from bootmix._graph.rules.arrays.arithmetic import IN_PLACE, UFUNCS
from bootmix._graph.rules.arrays.creation import stack
from bootmix._graph.rules.pandas.columns import (
    Coded,
    Labels,
    as_array,
    column_of,
    is_default,
    numeric,
    pandas,
    row_numbers,
    taken,
)

OPERATORS = {ufunc: function for function, ufunc in UFUNCS.items()}


class PandasObject(Wrapper):
    """`HOOKS` has the rules for operators and for other libraries' functions."""

    HOOKS: ClassVar[dict[str, Rule]] = {}
    _outranks_arrays = True
    __hash__ = None  # type: ignore[assignment]

    def _adapted(self, function: Any, recorder: Any) -> Any:
        return self.HOOKS["function"](function, recorder)

    def _operate(self, function: Any, *operands: Any) -> Any:
        return call(function, operands, {}, partial(self.HOOKS["operator"], function))

    def _update(self, function: Any, other: Any) -> Any:
        refuse("it changes in place a pandas object that may not be its own")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if (
            method != "__call__"
            or ufunc.nout > 1
            or any(value is not None for value in options.values())
        ):
            refuse(f"it gives a pandas object to `{ufunc.__name__}` with options")
        return self._operate(OPERATORS.get(ufunc, ufunc), *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, args, options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._as_array(), dtype)

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)  # type: ignore[attr-defined]

    def __str__(self) -> str:
        refuse("it turns a pandas object into text")


def _add_operator(function: Any) -> None:
    name = function.__name__.strip("_")
    setattr(PandasObject, f"__{name}__", lambda *x: x[0]._operate(function, *x))
    if function in IN_PLACE.values():
        setattr(PandasObject, f"__r{name}__", lambda x, y: x._operate(function, y, x))
        setattr(PandasObject, f"__i{name}__", lambda x, y: x._update(function, y))


for _function in UFUNCS:
    _add_operator(_function)


class Computed(PandasObject):
    METHODS: ClassVar[dict[str, Rule]]
    PROPERTIES: ClassVar[dict[str, Rule]]

    def __init_subclass__(cls) -> None:
        cls.METHODS, cls.PROPERTIES = {}, {}

    def _is_computed(self) -> bool:
        return True

    def _example(self) -> Any:
        refuse(f"it asks for the type of a computed `{type(self).__name__}`")

    def _as_array(self) -> Any:
        refuse(f"it uses a `{type(self).__name__}` as an array")

    def _call(self, name: str, /, *args: Any, **options: Any) -> Any:
        shown = "[]" if name.startswith("_") else f"{type(self).__name__}.{name}"
        recorder = self.METHODS.get(name) or self.PROPERTIES.get(name) or False
        return call(None, (self, *args), options, recorder, shown)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self.METHODS:
            return partial(self._call, name)
        if name not in self.PROPERTIES and self._has_item(name):
            return self[name]
        return self._call(name)

    def _has_item(self, name: str) -> bool:
        """Whether an attribute of this name is an item."""
        return False

    def __getitem__(self, key: Any) -> Any:
        return self._call("__getitem__", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._call("__setitem__", key, value)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._call("__iter__"))

    def __contains__(self, label: Any) -> bool:
        return unwrap(label) in unwrap(self.keys())

    def __bool__(self) -> bool:
        refuse("it takes the truth of a pandas object")


def method(*kinds: Any, name: str = "") -> Callable[[Rule], Rule]:
    """Say that the decorated function records the methods of its name, or of these names."""

    def register(recorder: Rule) -> Rule:
        for kind in kinds:
            kind.METHODS.update(dict.fromkeys(name.split() or [recorder.__name__[1:]], recorder))
        return recorder

    return register


class Series(Computed):
    """`_counts` is for `value_counts`: the values by label, and how often each label occurs."""

    def __init__(self, column: Any, labels: Labels, name: Any = None) -> None:
        self._column, self._labels, self._name = column, labels, name
        self._counts: Any = None

    def _with(self, column: Any) -> "Series":
        return Series(column, self._labels, self._name)

    def _taken(self, key: Any) -> "Series":
        return Series(taken(self._column, key), self._labels.taken(key), self._name)

    def _example(self) -> Any:
        return pandas().Series(0, self._labels.source if self._labels.at is None else [])

    def _as_array(self) -> Any:
        return as_array(self._column)

    def _has_item(self, name: str) -> bool:
        is_free = not hasattr(pandas().Series, name)
        return is_free and self._labels.at is None and name in self._labels.source

    def _update(self, function: Any, other: Any) -> "Series":
        return self._become(function(self, other))

    def _become(self, result: "Series") -> "Series":
        """What shares its memory depends on pandas' version, so all that might is retired."""
        old = numeric(self._column)
        if old._base is not None or not result._labels.same_as(self._labels):
            refuse("it changes a Series through a view")
        self._column, self._counts = StandIn(numeric(result._column).value), None
        old.as_view_of(changed := StandIn(old.node_array))
        changed.overwrite(changed.value)
        return self


class DataFrame(Computed):
    """A column that is not its `_own` is read, when needed, from rows `_at` of `_base`."""

    def __init__(
        self, names: Any, labels: Labels, own: dict[Any, Any], base: Any = None, at: Any = None
    ) -> None:
        if not names.is_unique or names.nlevels > 1:
            refuse("a frame's columns have repeated names or several levels")
        self._names, self._labels, self._own, self._base, self._at = names, labels, own, base, at

    def _get(self, name: Any) -> Series:
        if name not in self._names:
            refuse(f"a frame has no column {name!r}")
        if name not in self._own:
            self._own[name] = column_of(
                self._base[name], None if self._at is None else self._at.node
            )
        return Series(self._own[name], self._labels, name)

    def _with(self, names: Any = None, labels: Labels | None = None) -> "DataFrame":
        names = self._names if names is None else names
        own = {name: copied(x) for name, x in self._own.items() if name in names}
        return DataFrame(names, labels or self._labels, own, self._base, self._at)

    def _map(self, function: Callable[[Series], Series]) -> "DataFrame":
        found = [function(self._get(name)) for name in self._names]
        own = dict(zip(self._names, [x._column for x in found], strict=True))
        return DataFrame(self._names, found[0]._labels, own)

    def _taken(self, key: Any) -> "DataFrame":
        own, at = {name: taken(x, key) for name, x in self._own.items()}, self._at
        labels = self._labels.taken(key)
        if self._base is not None and at is self._labels.at and labels.at is not None:
            at = labels.at
        elif self._base is not None:
            at = (row_numbers(len(self._base)) if at is None else at)[key]
        return DataFrame(self._names, labels, own, self._base, at)

    def _example(self) -> Any:
        return pandas().DataFrame(columns=self._names)

    def _as_array(self) -> Any:
        arrays = [numeric(self._get(name)._column) for name in self._names]
        if len({x.dtype.kind == "b" for x in arrays}) > 1:
            refuse("it makes one array of numbers and truth values, which would hold objects")
        return as_array(stack(arrays, 1))

    def _has_item(self, name: str) -> bool:
        return not hasattr(pandas().DataFrame, name) and name in self._names


class Items(Computed):
    """An Index or an extension array. `_convert` makes the real one of a real Series."""

    def __init__(self, column: Any, convert: Callable[[Any], Any]) -> None:
        self._column, self._convert = column, convert

    def _as_array(self) -> Any:
        return as_array(self._column)


def copied(column: Any) -> Any:
    return column if type(column) is Coded else StandIn(column.value)


def computed(thing: Any) -> Any:
    """A known Series or frame in the form of a computed one. Anything else is left as it is."""
    real = vars(thing).get("_real", thing) if isinstance(thing, PandasObject) else thing
    if is_wrapper(real):
        return thing
    if isinstance(real, pandas().Series):
        return Series(column_of(real), Labels(real.index), real.name)
    if isinstance(real, pandas().DataFrame):
        return DataFrame(real.columns, Labels(real.index), {}, real)
    return thing


def resampled(real: Any, rows: Any) -> Any:
    """The stand-in for `real.iloc[rows]`, given a Series or a frame and a node of rows in range."""
    at = StandIn(graph().take(row_numbers(len(real)).node, rows))
    labels = Labels(None if is_default(real.index) else real.index, at)
    if real.ndim == 1:
        return Series(column_of(real, rows), labels, real.name)
    return DataFrame(real.columns, labels, {}, real, at)


def labelled(items: list[Any], index: Any, name: Any = None) -> Series:
    """A Series of numbers, with known labels."""
    return Series(stack(items), Labels(index), name)
