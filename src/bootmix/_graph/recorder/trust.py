"""Find what could make a function differ from its recording, in all the code that it can reach.

A recording shows one run on stand-ins. A type test can send that run down a branch that arrays
never take, and an `except` clause or a side effect may act at a rare point only. Agreement at a few
points reveals none of these, so they are found by reading.
"""

import builtins
import inspect
import linecache
import os
import random
import sys
import warnings
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter, methodcaller
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bootmix._graph.recorder.bytecode import IS_TRUE, read
from bootmix._graph.recorder.calls import RULES
from bootmix._graph.recorder.reach import BUILTINS, LIBRARIES, PLAIN_VALUES, library_of

RANDOM = "it refers to a random generator"
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
# These can tell a stand-in from an array, or run code that cannot be read beforehand.
PROBES = [isinstance, hasattr, getattr, type, id, dir, vars, repr, ascii, eval, exec, __import__]
PROBES += [attrgetter, methodcaller, callable]
EFFECTS = [print, open, input, setattr, delattr, globals, breakpoint, warnings.warn]
EFFECTS += [np.save, np.savez, np.savetxt, np.load, np.loadtxt, np.seterr]
# The parts of the standard library that have no effects and keep no state.
PURE_MODULES = set(
    """_operator _functools _collections abc bisect builtins collections copy dataclasses enum
    functools heapq itertools math numbers operator types typing warnings""".split()  # noqa: SIM905
)
IMPLICIT_METHODS = {"__call__", "__init__", "__post_init__", "__getitem__", "__len__"}
MOST_OBJECTS = 20_000


def at_line(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f" ({os.path.basename(file)}, line {line}{f': `{text:.100}`' if text else ''})"


def hidden_behaviour(function: Any) -> str:
    """Why a recording of the function cannot be trusted, or the empty string if it can."""
    return _Reader(function).first_obstacle()


def is_mild(obstacle: str) -> bool:
    """Whether it matters only if the recording makes one of Python's own truth values."""
    return IS_TRUE in obstacle


class _Reader:
    """Visits every object that the function can get at through the names in its code.

    With each go whether it will be rebound, which code that is reached through a class is not, and
    the place in the user's code that named it.
    """

    def __init__(self, function: Any) -> None:
        self.waiting: list[tuple[Any, bool, Any]] = [(function, True, None)]
        self.attributes, self.mild_obstacle = set(IMPLICIT_METHODS), ""
        self.namespaces: list[tuple[Any, bool, Any]] = []  # the modules, classes and instances

    def first_obstacle(self) -> str:
        seen: dict[tuple[int, bool], Any] = {}
        while self.waiting:
            thing, rebound, place = self.waiting.pop()
            if (id(thing), rebound) not in seen:
                seen[id(thing), rebound] = thing
                if obstacle := self._visit(thing, rebound, place):
                    is_placed = obstacle.endswith(")") or place is None
                    return obstacle if is_placed else obstacle + at_line(*place)
            if len(seen) > MOST_OBJECTS:
                return "it reaches too much code to be read"
        return self.mild_obstacle

    def _visit(self, thing: Any, rebound: bool, place: Any) -> str:
        if _is_data(thing):
            return ""
        inner: Any = ()
        name, library = getattr(thing, "__name__", type(thing).__name__), library_of(thing)
        if _is_random(thing):
            return RANDOM
        if isinstance(thing, list | tuple | set | frozenset | dict):
            inner = _contents(thing)
        elif isinstance(thing, partial):
            inner = [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, MethodType) and library not in LIBRARIES:
            inner = [thing.__func__, thing.__self__]
        elif isinstance(thing, staticmethod | classmethod):
            inner = [thing.__func__]
        elif isinstance(thing, property | cached_property):
            inner = [thing.fget if isinstance(thing, property) else thing.func]
        elif isinstance(thing, attrgetter | methodcaller):
            inner = [type(thing)]
        elif isinstance(thing, Iterator):
            return "it takes items from an iterator, which is hidden state"
        elif any(thing is probe for probe in PROBES):
            return f"it calls `{name}`, which can tell a stand-in from an array"
        elif any(thing is effect for effect in EFFECTS):
            return f"it calls `{name}`, which has effects outside it"
        elif library in LIBRARIES and not isinstance(thing, ModuleType):
            # Where it is not rebound, only NumPy's own dispatch can bring it to a rule.
            dispatches = (
                isinstance(thing, np.ufunc)
                or library == "math"
                or (
                    library == "numpy"
                    and (not isinstance(thing, FunctionType) or thing not in RULES)
                )
            )
            if callable(thing) and not (rebound or dispatches):
                return f"it calls `{name}` from a class's own code, which is not followed"
        elif isinstance(thing, FunctionType) and library not in sys.stdlib_module_names:
            return self._follow(thing, rebound)
        elif hasattr(thing, "cache_info") or hasattr(thing, "registry"):
            return f"it calls `{name}` through a wrapper that is not followed"
        elif _is_opaque(thing, library):
            return f"it uses `{name}`, whose effects cannot be checked"
        elif not (callable(thing) and library in PURE_MODULES):
            self.namespaces.append((thing, rebound and not isinstance(thing, type), place))
            self._look_up(self.namespaces[-1:], self.attributes)
        self.waiting += [(one, rebound, place) for one in inner]
        return ""

    def _follow(self, function: FunctionType, rebound: bool) -> str:
        code, namespace = function.__code__, function.__globals__
        facts, file = read(code), code.co_filename
        if facts.obstacle:
            found = (
                f"`{function.__name__}` {facts.obstacle.what}{at_line(file, facts.obstacle.line)}"
            )
            if not is_mild(found):
                return found
            self.mild_obstacle = found
        outside = _captured(function)
        for name, line in facts.changed_names.items():
            held = outside.get(name, namespace.get(name) if name in facts.global_names else None)
            if name == "self" or not isinstance(held, ModuleType | None):
                what = f"stores values in `{name}`, which is not its own"
                return f"`{function.__name__}` {what}{at_line(file, line)}"
        for name, line in facts.global_names.items():
            if name in namespace:
                self.waiting.append((namespace[name], rebound, (file, line)))
            elif name == "super":
                return f"`{function.__name__}` calls `super`, which is not followed"
            elif not (rebound and name in BUILTINS):
                self.waiting.append((getattr(builtins, name, None), rebound, (file, line)))
        modules = [sys.modules.get(n) for name in facts.imports for n in (name, name.split(".")[0])]
        place = file, code.co_firstlineno
        self.waiting += [(one, rebound, place) for one in (*modules, *outside.values())]
        self._look_up(self.namespaces, facts.attributes - self.attributes)
        self.attributes |= facts.attributes
        return ""

    def _look_up(self, namespaces: list[tuple[Any, bool, Any]], names: Any) -> None:
        for namespace, rebound, place in namespaces:
            for name in sorted(names):
                if isinstance(namespace, ModuleType):
                    found = vars(namespace).get(name)
                    if name == "random" and namespace is np:  # which NumPy imports when it is named
                        found = np.random
                else:
                    found = inspect.getattr_static(namespace, name, None)
                    if inspect.ismemberdescriptor(found) and not isinstance(namespace, type):
                        found = getattr(namespace, name, None)
                # An object that already exists has been through its constructor.
                if found is not None and not (name.endswith("init__") and rebound):
                    self.waiting.append((found, rebound, place))


def _captured(function: FunctionType) -> dict[str, Any]:
    """Its defaults and the variables of its closure, by name."""
    code, defaults = function.__code__, function.__defaults__ or ()
    found = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # the name was never bound
            continue
    return found | (function.__kwdefaults__ or {})


def _contents(container: Any) -> list[Any]:
    """What a container holds besides data. Tables of data are passed over a level at a time."""
    items = [container]
    for _ in range(4):
        kinds = set(map(type, items))
        if all(issubclass(kind, (*PLAIN_VALUES, np.ndarray)) for kind in kinds):
            return []
        if all(issubclass(kind, dict) for kind in kinds):
            items = list(chain.from_iterable(map(dict.values, items)))
        elif all(issubclass(kind, list | tuple | set | frozenset) for kind in kinds):
            items = list(chain.from_iterable(items))
        else:
            break
    return items


def _is_data(thing: Any) -> bool:
    holds_arrays = hasattr(type(thing), "__array__") and library_of(thing) in LIBRARIES
    return holds_arrays or isinstance(thing, PLAIN_VALUES)


def _is_random(thing: Any) -> bool:
    owner = getattr(thing, "__self__", thing) if inspect.isroutine(thing) else thing
    in_module = str(getattr(thing, "__module__", "")).startswith("numpy.random")
    return in_module or isinstance(owner, GENERATORS) or thing is np.random or thing is random


def _is_opaque(thing: Any, library: str) -> bool:
    """Whether it may have effects, runs code that cannot be read, or can swallow an exception."""
    if library in PURE_MODULES or library in LIBRARIES:
        return False
    if library in sys.stdlib_module_names:
        return library != "argparse"
    kind = thing if isinstance(thing, type) else type(thing)
    is_compiled = callable(thing) and not isinstance(kind.__call__, FunctionType)
    return hasattr(kind, "__exit__") or (is_compiled and kind is not thing)
