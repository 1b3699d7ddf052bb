"""Describe all that a callback holds, to tell whether any of it has changed."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import is_computed, is_wrapper
from bootmix._graph.recorder.reach import PLAIN_VALUES, OwnInstance, Proxy, is_users
from bootmix._graph.recorder.recording import refuse
from bootmix._graph.recorder.stand_in import StandIn


class Captured:
    """Two things with equal `marks` act alike, provided that the description `is_complete`.

    Global names are left out, because a function that changes them is never recorded.
    """

    def __init__(self, thing: Any) -> None:
        self.is_complete = True
        self._seen: dict[int, tuple[int, Any]] = {}  # it keeps them alive, so that ids stay apart
        self._marks: list[Any] = []
        self._add(thing)
        self.marks = tuple(self._marks)

    def _add(self, thing: Any) -> None:
        kind = type(thing)
        if kind is StandIn and not thing.ndim and is_computed(thing):
            self._marks.append((thing.node, thing.kind))
        elif issubclass(kind, PLAIN_VALUES) and kind is not slice:
            self._marks.append(
                (kind, repr(thing.item() if isinstance(thing, np.generic) else thing))
            )
        elif id(thing) in self._seen:
            self._marks.append(self._seen[id(thing)][0])
        else:
            self._seen[id(thing)] = len(self._seen), thing
            mark, parts = self._opened(thing)
            self._marks.append((kind, mark, len(parts)))
            for part in parts:
                self._add(part)

    def _opened(self, thing: Any) -> tuple[Any, list[Any]]:
        """What tells it from others of its type, and the things that it holds."""
        kind = type(thing)
        if kind is StandIn:
            return (id(thing), thing._stamp()), [] if is_computed(thing) else [thing.value]
        if kind is Proxy or issubclass(kind, type):  # which cannot be changed
            return id(thing), []
        if kind is OwnInstance:
            return None, [thing._original()]
        if issubclass(kind, np.ndarray):
            return (id(thing), hash(thing.tobytes()) if thing.flags.writeable else None), []
        if issubclass(kind, dict):
            return None, [*thing, *thing.values()]
        if issubclass(kind, list | tuple | set | frozenset | deque):
            return (tuple(thing), []) if set(map(type, thing)) == {float} else (None, [*thing])
        if kind is FunctionType:
            parts = [thing.__defaults__, thing.__kwdefaults__, vars(thing)]
            for cell in thing.__closure__ or ():
                with suppress(ValueError):  # the name was never bound
                    parts.append(cell.cell_contents)
            return (id(thing.__code__), id(thing.__globals__)), parts
        if kind is MethodType:
            return None, [thing.__func__, thing.__self__]
        if kind is BuiltinMethodType and isinstance(thing.__self__, list | dict | set | deque):
            return thing.__name__, [thing.__self__]
        if kind is slice:
            return None, [thing.start, thing.stop, thing.step]
        if kind is partial:
            return None, [thing.func, thing.args, thing.keywords]
        if issubclass(kind, Iterator):
            refuse("the function that it passes takes items from an iterator")
        if not is_wrapper(thing) and (is_users(kind) or kind.__name__ == "SimpleNamespace"):
            return None, [object.__getstate__(thing)]
        self.is_complete = False
        return id(thing), []
