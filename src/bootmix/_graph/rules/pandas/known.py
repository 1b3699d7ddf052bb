"""The stand-in for a pandas object that depends on no input. It calls the real one."""

import inspect
import operator
from collections.abc import Iterator
from functools import partial, wraps
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import WRAPPERS, captures, is_computed, unwrap, wrap
from bootmix._graph.recorder.recording import current, refuse
from bootmix._graph.recorder.stand_in import StandIn, lift
from bootmix._graph.rules.pandas.columns import Labels, column_of, pandas, read_only
from bootmix._graph.rules.pandas.objects import Items, PandasObject, Series, computed

INDEXERS = "loc", "iloc", "at", "iat"
HAVE_EFFECTS = {"insert", "pop", "update", "isetitem", "sort", "plot", "hist", "boxplot", "info"}
HAVE_EFFECTS |= {"attrs", "flags", "style"}
CONVERSIONS = {"to_numpy", "to_list", "to_dict", "to_frame", "to_series", "to_period"}


class Known(PandasObject):
    """It `_is_own` if the function made it. Only then may a column be set, and that on a copy."""

    def __init__(self, real: Any, is_own: bool = False) -> None:
        self._real, self._is_own, self._is_copy = real, is_own, False

    def _original(self) -> Any:
        """Other libraries get a copy, since they could write to it or hand out its memory."""
        if not self._is_copy and hasattr(type(self._real), "iloc"):
            self._real = self._real.copy(deep=pandas().__version__.startswith("2."))
        self._is_copy = True
        return self._real

    def _example(self) -> Any:
        return self._real

    def _as_array(self) -> Any:
        return wrap(read_only(np.asarray(self._real)))

    def _computed(self) -> Any:
        real, pd = self._real, pandas()
        if isinstance(real, pd.Index | pd.api.extensions.ExtensionArray):
            convert = pd.Index if isinstance(real, pd.Index) else operator.attrgetter("array")
            return Items(column_of(pd.Series(real)), convert)
        if (found := computed(self)) is self:
            refuse(f"it passes computed values to a `{type(real).__name__}`")
        return found

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in INDEXERS:
            return Indexer(self, name)
        found = getattr(self._real, name)
        writes = name.startswith("to_") and name not in CONVERSIONS
        if (writes or name in HAVE_EFFECTS) and hasattr(type(self._real), name):
            refuse(f"it uses `.{name}` of a pandas object, which may have effects")
        return partial(self._call, name) if inspect.isroutine(found) else known(found)

    def _call(self, name: str, /, *args: Any, **options: Any) -> Any:
        if options.get("inplace") or "out" in options:
            refuse(f"it calls `.{name}` to change a pandas object in place")
        if name == "pipe":
            return args[0](self, *args[1:], **options)
        is_mapped = name in ("map", "apply") and len(args) == 1 and current.get().of_parameters
        if is_mapped and (found := _item_by_item(self._real, name, *args, **options)) is not None:
            return found
        if is_computed((args, options)):
            return getattr(self._computed(), name)(*args, **options)
        if name in ("query", "eval") and "@" in str((args, options)):
            refuse(f"it names a variable in the text of `.{name}`")
        found = getattr(self._real, name)(*real_arguments(args), **real_arguments(options))
        return (
            self
            if found is self._real
            else known(found, name == "copy" or options.get("copy") is True)
        )

    def __getitem__(self, key: Any) -> Any:
        if is_computed(key):
            return self._computed()[key]
        return known(self._real[real_arguments(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self._is_own or getattr(self._real, "ndim", 0) != 2 or type(key) is not str:
            refuse("it changes a pandas object that may not be its own")
        if is_computed(value):
            if not current.get().of_parameters:
                refuse("it stores computed values in a frame of the data's own rows")
            frame = self._computed()
            frame[key] = value
            self.__class__, self.__dict__ = type(frame), vars(frame)
            return
        self._real = self._real.copy(deep=False)
        self._real[key] = unwrap(value)

    def __len__(self) -> int:
        return len(self._real)

    def __iter__(self) -> Iterator[Any]:
        return map(known, self._real)

    def __contains__(self, item: Any) -> bool:
        return unwrap(item) in self._real

    def __bool__(self) -> bool:
        return bool(self._real)


class Indexer:
    """`.loc` and its like."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name

    def __getitem__(self, key: Any) -> Any:
        owner = self._owner
        if type(owner) is Known and not is_computed(key):
            return known(getattr(owner._real, self._name)[real_arguments(key)])
        return computed(owner)._call("_iloc" if self._name[0] == "i" else "_loc", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(self._owner) is Known or self._name != "loc":
            refuse(f"it changes a pandas object through `.{self._name}`")
        self._owner._call("_set_loc", key, value)


def _item_by_item(real: Any, name: str, how: Any, /, **options: Any) -> Series | None:
    """`map` or `apply`, by a dict or a function that holds parameters. None for any other."""
    if name == "apply" and callable(how) and "args" in options:
        function, args = how, options.pop("args")
        how = lambda item: function(item, *args)  # noqa: E731
    is_series = isinstance(real, pandas().Series) and not options
    is_table = isinstance(real, pandas().DataFrame) and name == "apply" and options == {"axis": 1}
    if is_series and isinstance(real.dtype, pandas().CategoricalDtype):
        return None
    if is_series and name == "map" and type(how) is dict and is_computed(how):
        places = real.map({key: place for place, key in enumerate(how)}).fillna(len(how))
        items, rows = [*how.values(), np.nan], places.to_numpy(int)
    elif (is_series or is_table) and captures(how):
        given = real.astype(object) if is_series else (known(row) for _, row in real.iterrows())
        items, rows = list(map(how, given)), np.arange(len(real))
    else:
        return None
    if any(
        type(x) not in (StandIn, float, np.float64) or lift(x).ndim or lift(x).dtype != float
        for x in items
    ):
        refuse(f"it gives `.{name}` computed values that are not all floats")
    return Series(
        StandIn(lift(items)[rows].node), Labels(real.index), real.name if is_series else None
    )


def known(found: Any, is_fresh: bool = False) -> Any:
    """Wrap a result of pandas. An array may be a view of the data, unless it `is_fresh`."""
    if isinstance(found, np.ndarray):
        return wrap(found.copy() if is_fresh else read_only(found))
    if type(found) in (tuple, list):
        return type(found)(map(known, found))
    if isinstance(found, Iterator):
        return map(known, found)
    pd = pandas()
    is_plain = pd.api.types.is_scalar(found) or isinstance(
        found, tuple | list | dict | pd.api.extensions.ExtensionDtype
    )
    if is_plain or not type(found).__module__.startswith("pandas"):
        return wrap(found)
    return Known(found, is_own=True)


def real_arguments(thing: Any) -> Any:
    """As `unwrap`, and a function of the user's is made to take and give real objects."""
    if type(thing) in (list, tuple):
        return type(thing)(map(real_arguments, thing))
    if type(thing) is dict:
        return {key: real_arguments(item) for key, item in thing.items()}
    if type(thing) not in (FunctionType, MethodType, partial):
        return unwrap(thing)

    @wraps(thing)
    def function(*args: Any, **options: Any) -> Any:
        found = thing(*[x if np.isscalar(x) else known(x) for x in args], **wrap(options))
        if is_computed(found):
            refuse("it gives pandas a function that uses computed values")
        return unwrap(found)

    return function


_CLASSES = """Series DataFrame Index RangeIndex MultiIndex DatetimeIndex TimedeltaIndex PeriodIndex
    CategoricalIndex IntervalIndex Categorical StringArray ArrowStringArray IntegerArray
    FloatingArray BooleanArray DatetimeArray NumpyExtensionArray SeriesGroupBy DataFrameGroupBy"""
WRAPPERS.update({f"pandas.{name}": Known for name in _CLASSES.split()})
