"""Copies of a function and of all that it reaches, whose names lead to stand-ins and to rules.

Nothing that the caller owns is changed. Arrays are wrapped read-only, and containers are copied.
"""

import builtins
import inspect
import operator
import sys
from enum import Enum
from functools import cached_property, lru_cache, partial
from numbers import Number
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bootmix._graph.recorder.calls import RULES, Wrapper, call, is_wrapper, unwrap, wrapper_for
from bootmix._graph.recorder.recording import current, refuse

# The code of these is not followed: their functions have rules, or else do not compile.
LIBRARIES = {"numpy", "scipy", "sklearn", "pandas", "polars", "bootmix", "math", "statistics"}
PLAIN_VALUES = Number, str, bytes, type(None), np.generic, np.dtype, range, slice, Enum
BUILTINS = "len float int bool isinstance hasattr getattr sum min max any all sorted set".split()  # noqa: SIM905


def library_of(thing: Any) -> str:
    """The top package that defines it."""
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    if isinstance(thing, np.ufunc):
        return "numpy"
    if isinstance(thing, FunctionType) and thing.__module__ is None:  # as `eval` can make one
        return "__main__"
    own = isinstance(thing, type) or inspect.isroutine(thing)
    owner = getattr(thing, "__self__", None) if own else None
    module = getattr(thing, "__module__", None) if own else None
    return (module or type(thing if owner is None else owner).__module__).partition(".")[0]


@lru_cache(maxsize=1024)
def global_names(code: CodeType) -> frozenset[str]:
    """They include its attributes' names, which does no harm."""
    inner = [global_names(one) for one in code.co_consts if isinstance(one, CodeType)]
    return frozenset(code.co_names).union(*inner)


class Proxy(Wrapper):
    """For a module, an instance or a library's function, whose attributes are rebound when read."""

    __slots__ = ("_reach", "_target")

    def __init__(self, target: Any, reach: "Reach") -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_reach", reach)

    def _original(self) -> Any:
        return object.__getattribute__(self, "_target")

    def __getattribute__(self, name: str) -> Any:
        if name in ("_original", "_example", "_as_array", "_is_computed", "_outranks_arrays"):
            return object.__getattribute__(self, name)
        target, reach = self._original(), object.__getattribute__(self, "_reach")
        if name == "__class__":  # so that `isinstance` and `super` take it for the target
            return type(target)
        if (recording := current.get(None)) and id(target) in recording.fitted:
            return getattr(recording.fitted[id(target)], name)
        if name == "dtype" and isinstance(target, type):  # so that NumPy takes it for the type
            return np.dtype(target)
        if not isinstance(target, ModuleType | type) and library_of(target) not in LIBRARIES:
            found = inspect.getattr_static(type(target), name, None)
            if isinstance(found, property):
                return reach.rebound(found.fget)(self)
            if isinstance(found, cached_property) and name not in vars(target):
                return reach.rebound(found.func)(self)
        return reach.rebound(getattr(target, name))

    def __setattr__(self, name: str, value: Any) -> None:
        refuse(f"it sets `.{name}` of an object that is not its own")

    def __call__(self, *args: Any, **options: Any) -> Any:
        target, reach = self._original(), object.__getattribute__(self, "_reach")
        if library_of(target) not in LIBRARIES | {"builtins", "collections"}:
            return reach.rebound(target.__call__)(*args, **options)
        if library_of(target) not in LIBRARIES:  # these take generators, which may hide stand-ins
            return reach.rebound(RULES[target](*args, **options), is_result=True)
        return reach.rebound(call(target, args, options), is_result=True)

    def __getitem__(self, key: Any) -> Any:
        if library_of(self._original()) in LIBRARIES:  # as for `np.r_`
            recorder = RULES.get(type(self._original()), False)
            return call(operator.getitem, (self, key), {}, recorder, "[]")
        return self.__getattribute__("__getitem__")(key)

    def __len__(self) -> int:
        return self.__getattribute__("__len__")()

    def __iter__(self) -> Any:
        return map(object.__getattribute__(self, "_reach").rebound, self._original())

    def __bool__(self) -> bool:
        return bool(self._original())

    def __eq__(self, other: object) -> Any:
        return self._original() == unwrap(other)

    def __hash__(self) -> int:
        return hash(self._original())

    def __or__(self, other: Any) -> Any:
        return self._original() | unwrap(other)

    def __ror__(self, other: Any) -> Any:
        return unwrap(other) | self._original()

    def __instancecheck__(self, thing: Any) -> bool:
        return RULES[isinstance](thing, self)


class Reach:
    def __init__(self) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}  # by id; the original is kept alive too
        self.containers: list[tuple[Any, Any]] = []  # each copy, and what it held at first
        self.builtins = dict(vars(builtins))
        self.builtins.update({name: Proxy(self.builtins[name], self) for name in BUILTINS})
        self.builtins["__import__"] = lambda *args: self.rebound(__import__(*args))

    def rebound(self, thing: Any, is_result: bool = False) -> Any:
        """`is_result` says that a library has just made it, so that it is the function's own."""
        if is_wrapper(thing) or isinstance(thing, (*PLAIN_VALUES, np.errstate)):
            return thing
        if is_result and (isinstance(thing, tuple | list | dict) or not callable(thing)):
            is_own = isinstance(thing, tuple | list | dict) or library_of(thing) not in LIBRARIES
            return thing if is_own or hasattr(thing, "__exit__") else Proxy(thing, self)
        if id(thing) not in self.copies:
            self.copies[id(thing)] = thing, thing  # in case it holds itself
            self.copies[id(thing)] = thing, self._copy(thing)
        return self.copies[id(thing)][1]

    def has_stored(self) -> bool:
        """Whether the function changed a list, dict or set that is not its own."""
        return any(list(map(id, _items(copy))) != held for copy, held in self.containers)

    def _copy(self, thing: Any) -> Any:
        library = library_of(thing)
        if wrapper := wrapper_for(thing):
            if isinstance(thing, np.ndarray):
                thing = thing.view()
                thing.flags.writeable = False
            return wrapper(thing)
        if isinstance(thing, list | tuple | dict | set):
            return self._container(thing)
        if type(thing) is partial:
            options = {name: self.rebound(value) for name, value in thing.keywords.items()}
            return partial(self.rebound(thing.func), *map(self.rebound, thing.args), **options)
        if library in LIBRARIES or isinstance(thing, ModuleType):
            return thing if isinstance(thing, np.ndarray) else Proxy(thing, self)
        if isinstance(thing, MethodType):
            return MethodType(self.rebound(thing.__func__), self.rebound(thing.__self__))
        if library in sys.stdlib_module_names - {"types", "argparse"}:
            return Proxy(thing, self) if callable(thing) and _has_rule(thing) else thing
        if isinstance(thing, FunctionType):
            return self._function(thing)
        return thing if isinstance(thing, type) else Proxy(thing, self)

    def _container(self, thing: Any) -> Any:
        values = thing.values() if isinstance(thing, dict) else thing
        if isinstance(thing, set) or all(
            issubclass(t, PLAIN_VALUES) for t in set(map(type, values))
        ):
            copy = thing if isinstance(thing, tuple) else thing.copy()
        elif isinstance(thing, dict):
            copy = thing.copy()
            copy.update({key: self.rebound(value) for key, value in thing.items()})
        else:
            copy = getattr(thing, "_make", type(thing))(map(self.rebound, thing))
        if not isinstance(thing, tuple):
            self.containers.append((copy, list(map(id, _items(copy)))))
        return copy

    def _function(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, function.__globals__
        current.get().users_code.add(code)
        names = {"__builtins__": self.builtins, "__name__": namespace.get("__name__")}
        names["__package__"] = namespace.get("__package__")
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(code, names, function.__name__, None, cells)
        self.copies[id(function)] = function, copy  # in case it calls itself
        for name in global_names(code):
            if name in namespace:
                names[name] = self.rebound(namespace[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != CellType():  # a name that was never bound has an empty cell
                cell.cell_contents = self.rebound(original.cell_contents)
        copy.__defaults__ = self.rebound(function.__defaults__)
        copy.__kwdefaults__ = self.rebound(function.__kwdefaults__)
        return copy


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _has_rule(function: Any) -> bool:
    return bool(type(function).__hash__) and function in RULES
