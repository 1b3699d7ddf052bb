"""All that a function can reach, as it was at one time, so that a change in it can be noticed."""

import copy
import math
import operator
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from inspect import isbuiltin, ismemberdescriptor, ismethod, isroutine
from itertools import chain
from types import CellType, ModuleType
from typing import Any

import numpy as np

from bootmix._graph.recorder.reach import LIBRARIES, PLAIN_VALUES, is_users, library_of

DEEPEST = 4  # that data are sought among the attributes of a library's object
SECONDS_PER_BYTE, SECONDS_PER_ITEM, SECONDS_PER_FRAME = 1e-10, 3e-8, 5e-5  # to compare them
MOST_SECONDS = 2**28 * SECONDS_PER_BYTE  # so that no more than 256 MiB are copied


class Snapshot:
    """`describe` tells it what to watch. Nothing is looked at until it is taken."""

    def __init__(self) -> None:
        self.describe: Callable[[Snapshot], None] | None = None
        self.readers: list[Callable[[], Any]] = []  # each gives the objects that one place holds
        self.arrays: list[Any] = []
        self.frames: list[Any] = []
        self.seen: set[int] = set()
        self.seconds, self.most_seconds = 0.0, 0.0  # of one comparison
        self.copies: tuple[list[Any], ...] | None = None

    def watch_names(self, namespace: Any, names: Collection[str]) -> None:
        """What these names of a mapping are bound to."""
        self._watch(partial(map, namespace.get, tuple(names)), len(names))

    def watch_attributes(self, thing: Any, names: Collection[str]) -> None:
        """They may be its own, its classes', or in slots."""
        kind = thing if isinstance(thing, type) else type(thing)
        for one in filter(is_users, kind.__mro__):
            self.watch_names(vars(one), names)
        if thing is not kind:
            self.watch_names(getattr(thing, "__dict__", {}), names)
            slots = [name for name in names if ismemberdescriptor(getattr(kind, name, None))]
            self._watch(lambda: [type(thing), *(getattr(thing, x, None) for x in slots)], 1)

    def watch_function(self, function: Any) -> None:
        cells = [cell for cell in function.__closure__ or () if cell != CellType()]
        self._watch(partial(map, operator.attrgetter("cell_contents"), cells), len(cells))
        self._watch(lambda: (function.__code__, function.__defaults__), 2)
        self.watch_data(function.__kwdefaults__)
        self.watch_data(vars(function))

    def watch_data(self, thing: Any, depth: int = DEEPEST) -> None:
        """An array, a frame, a container or a library's object, with the data that it holds."""
        is_fixed = isinstance(thing, ModuleType | type | np.ufunc)
        if is_fixed or id(thing) in self.seen or self.seconds > self.most_seconds:
            return
        self.seen.add(id(thing))
        inner: Any = ()
        if isinstance(thing, np.ndarray | np.void):
            self.arrays.append(thing)
            self.seconds += 3e-7 + SECONDS_PER_BYTE * thing.nbytes
            inner = [np.ma.getmask(thing), *objects_in(thing)]
        elif isinstance(thing, list | tuple | set | dict | deque):
            reader = partial(_items, thing)
            inner = list(reader())
            if not isinstance(thing, tuple):
                self._watch(reader, 1 + len(inner))
        elif library_of(thing) in ("pandas", "polars") and hasattr(thing, "equals"):
            self.frames.append(thing)
            self.seconds += SECONDS_PER_FRAME + 80 * SECONDS_PER_BYTE * math.prod(thing.shape)
            inner = objects_in(thing)
        elif ismethod(thing) or isbuiltin(thing):
            inner = [thing.__self__]
        elif depth and library_of(thing) in LIBRARIES and not isroutine(thing):
            slots = [x for kind in type(thing).__mro__ for x in vars(kind).get("__slots__", ())]
            reader = partial(_attributes, thing, [*slots, "obj"])  # as of pandas' `loc`
            inner, depth = reader(), depth - 1
            self._watch(reader, len(inner))
        if not all(issubclass(kind, PLAIN_VALUES) for kind in set(map(type, inner))):
            for one in inner:
                self.watch_data(one, depth)

    def _watch(self, reader: Callable[[], Any], size: int) -> None:
        if size:
            self.readers.append(reader)
            self.seconds += 2e-7 + SECONDS_PER_ITEM * size

    def _objects(self) -> list[Any]:
        return [*chain.from_iterable(map(operator.call, self.readers))]

    @property
    def is_taken(self) -> bool:
        return self.copies is not None

    def take(self, most_seconds: float) -> None:
        """Unless a comparison would take longer than that. Only the first call does anything."""
        if describe := self.describe:
            self.describe, self.most_seconds = None, min(most_seconds, MOST_SECONDS)
            describe(self)
            if self.seconds <= self.most_seconds:
                arrays = [(x.shape, x.dtype, x.tobytes()) for x in self.arrays]
                self.copies = self._objects(), arrays, list(map(copy.deepcopy, self.frames))

    def holds(self) -> bool:
        """Whether nothing has changed. Unless it was taken, anything may have."""
        if self.copies is None:
            return False
        (objects, arrays, frames), present = self.copies, self._objects()
        if len(objects) != len(present) or not all(map(operator.is_, objects, present)):
            return False
        for x, (shape, dtype, saved) in zip(self.arrays, arrays, strict=True):
            if x.shape != shape or x.dtype != dtype or x.tobytes() != saved:
                return False
        return all(x.equals(saved) for x, saved in zip(self.frames, frames, strict=True))


def objects_in(data: Any) -> list[Any]:
    """The Python objects that an array, a Series or a frame holds."""
    if isinstance(data, np.ndarray):
        return data.ravel().tolist() if data.dtype.hasobject else []
    if library_of(data) != "pandas":
        return []
    if getattr(data, "ndim", 0) < 2:
        return data.tolist() if getattr(data, "dtype", None) == np.dtype(object) else []
    places = [j for j, dtype in enumerate(data.dtypes) if dtype == np.dtype(object)]
    return data.iloc[:, places].to_numpy().ravel().tolist() if places else []


def _items(container: Any) -> Any:
    return chain(container, container.values()) if isinstance(container, dict) else container


def _attributes(thing: Any, slots: list[str]) -> list[Any]:
    return [*getattr(thing, "__dict__", {}).values(), *(getattr(thing, x, None) for x in slots)]
