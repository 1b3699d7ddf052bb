"""Copies of a function and of all that it reaches, whose names lead to stand-ins and to rules.

Nothing that the caller owns is changed. Arrays are wrapped read-only, and containers are copied.
"""

import builtins
import copy
import inspect
import math
import operator
import sys
from abc import ABC, ABCMeta
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cached_property, partial
from itertools import chain
from numbers import Number
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bootmix._graph.nodes import Untraceable
from bootmix._graph.recorder.bytecode import read, without_handlers
from bootmix._graph.recorder.calls import (
    RULES,
    WRAPPERS,
    Wrapper,
    call,
    is_wrapper,
    unwrap,
    wrapper_for,
)
from bootmix._graph.recorder.recording import current, refuse
from bootmix._graph.recorder.shortcuts import of_numbers

# The code of these is not followed: their functions have rules, or else do not compile.
LIBRARIES = {"numpy", "scipy", "sklearn", "pandas", "polars", "bootmix", "math", "statistics"}
PLAIN_VALUES = Number, str, bytes, type(None), np.generic, np.dtype, range, slice, Enum
CONTAINERS = list, tuple, dict, set, deque
NOT_USERS = LIBRARIES | sys.stdlib_module_names
IDLE_METHODS = {"__repr__", "__str__", "__init_subclass__", "__annotate_func__", "__replace__"}
IDLE_METHODS |= {"__getstate__", "__setstate__", "__reduce__", "__getnewargs__"}
ERRSTATE_WRAPPER = np.errstate()(lambda: None).__code__
BUILTINS = "len float int bool isinstance hasattr getattr sum min max any all sorted set".split()  # noqa: SIM905


def library_of(thing: Any) -> str:
    """The top package that defines it."""
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    if isinstance(thing, np.ufunc):
        return "numpy"
    if isinstance(thing, FunctionType) and thing.__module__ is None:  # as `eval` can make one
        return "__main__"
    if isinstance(thing, FunctionType) and hasattr(thing, "__wrapped__"):
        # `functools.wraps` gives the user's own wrapper the module of the function that it wraps.
        home = str(thing.__globals__.get("__name__", thing.__module__)).partition(".")[0]
        if home not in NOT_USERS:
            return home
    own = isinstance(thing, type) or inspect.isroutine(thing)
    owner = getattr(thing, "__self__", None) if own else None
    module = getattr(thing, "__module__", None) if own else None
    return (module or type(thing if owner is None else owner).__module__).partition(".")[0]


def is_quietened(thing: Any) -> bool:
    """Whether `np.errstate` decorates it, and at most warns. Its `__wrapped__` is then as good."""
    if not (isinstance(thing, FunctionType) and thing.__code__ is ERRSTATE_WRAPPER):
        return False
    held = [cell.cell_contents for cell in thing.__closure__ or ()]
    state = next(one for one in held if isinstance(one, np.errstate))
    return {*state(np.geterr)().values()} <= {"ignore", "warn"}


def is_users(thing: Any) -> bool:
    return library_of(thing) not in NOT_USERS


def is_followed(kind: type) -> bool:
    """Whether it is a class of the user's whose methods are rebound when it makes an instance."""
    if is_record(kind):
        return True
    classes = [one for one in kind.__mro__ if one not in (object, ABC)]
    if type(kind) not in (type, ABCMeta) or not classes or not all(map(is_users, classes)):
        return False
    special = {name for one in classes for name, _ in special_methods(one)}
    return special <= {"__init__", "__call__"} and not hasattr(kind, "__dataclass_fields__")


def is_record(kind: type) -> bool:
    """Whether it is a dataclass or a named tuple of the user's, of which a subclass is harmless."""
    classes = [one for one in kind.__mro__ if one not in (object, tuple)]
    has_fields = hasattr(kind, "_make" if issubclass(kind, tuple) else "__dataclass_fields__")
    if type(kind) is not type or not has_fields or not all(map(is_users, classes)):
        return False
    return not any("__init_subclass__" in vars(one) for one in classes)


def special_methods(kind: type) -> list[tuple[str, Any]]:
    """Those of the class's own that Python may call in a computation, without their being named."""
    return [
        (name, member)
        for name, member in vars(kind).items()
        if name.startswith("__") and name not in IDLE_METHODS and inspect.isroutine(member)
    ]


class Proxy(Wrapper):
    """For a module, a class, an instance or a library's function. What it gives out is rebound."""

    __slots__ = ("_reach", "_target")

    def __init__(self, target: Any, reach: "Reach") -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_reach", reach)

    def _original(self) -> Any:
        return object.__getattribute__(self, "_target")

    def _as_array(self) -> Any:
        if is_users(kind := type(self._original())):  # whose operators need not be an array's
            refuse(f"it computes with a `{kind.__name__}`")
        return Wrapper._as_array(self)

    def __getattribute__(self, name: str) -> Any:
        if name in ("_original", "_example", "_as_array", "_is_computed", "_outranks_arrays"):
            return object.__getattribute__(self, name)
        target = object.__getattribute__(self, "_target")
        reach = object.__getattribute__(self, "_reach")
        if name == "__class__":  # so that `isinstance` and `super` take it for the target
            return type(target)
        if type(target) is ModuleType and name != "dtype":
            found = getattr(target, name)
            return held[1] if (held := reach.copies.get(id(found))) else reach.rebound(found)
        if (recording := current.get(None)) and id(target) in recording.fitted:
            return getattr(recording.fitted[id(target)], name)
        if name == "dtype" and isinstance(target, type) and not is_users(target):
            return np.dtype(target)  # so that NumPy takes it for the type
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
        target = object.__getattribute__(self, "_target")
        is_plain_ufunc = type(target) is np.ufunc and not options
        if is_plain_ufunc and (found := of_numbers(target, args)) is not None:
            return found
        reach, library = object.__getattribute__(self, "_reach"), library_of(target)
        if library in ("builtins", "collections"):  # whose generators may hide stand-ins
            return reach.rebound(RULES[target](*args, **options), is_result=True)
        if library not in LIBRARIES and isinstance(target, type):
            return reach.instance(target, *args, **options)
        if library not in LIBRARIES:
            return reach.rebound(target.__call__)(*args, **options)
        if (target is math.fsum or target is math.prod) and args and isinstance(args[0], Iterator):
            args = list(args[0]), *args[1:]  # which shows whether its items are computed
        if target is np.errstate and not {*options.values()} <= {"ignore", "warn", None}:
            refuse("it turns warnings into errors with `numpy.errstate`")
        return reach.rebound(call(target, args, options), is_result=True)

    def __getitem__(self, key: Any) -> Any:
        if library_of(self._original()) in LIBRARIES:  # as for `np.r_`
            recorder = RULES.get(type(self._original()), False)
            return call(operator.getitem, (self, key), {}, recorder, "[]")
        if isinstance(self._original(), type):  # as in the annotation `set[int]`
            return self._original()[unwrap(key)]
        return self.__getattribute__("__getitem__")(key)

    def __contains__(self, item: Any) -> bool:
        return unwrap(item) in self._original()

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


class OwnInstance(Proxy):
    """For an instance that the function has made, and may therefore change."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        target = object.__getattribute__(self, "_target")
        member = inspect.getattr_static(type(target), name, None)
        held = getattr(target, "__dict__", {})
        if inspect.ismemberdescriptor(member) or name in held:
            return getattr(target, name)
        found = Proxy.__getattribute__(self, name)
        if isinstance(member, cached_property):
            held[name] = found
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._original(), name, value)

    def _held(self) -> list[Any]:
        return [object.__getstate__(self._original())]


class Record(type):
    """The type of a subclass that stands in for a class that `is_record`."""

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, cls.__mro__[1])


def _equal_records(record: Any, other: Any) -> Any:
    kind: Any = type(record).__mro__[1]
    if type(other) is not type(record) and isinstance(other, kind):
        refuse(f"it compares a `{kind.__name__}` of its own with another")
    return kind.__eq__(record, other)


class Reach:
    """The copies that are made for one recording."""

    def __init__(self) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}  # by id; the original is kept alive too
        self.data: list[tuple[Any, Any]] = []  # each copy of plain values, and its original
        self.containers: list[tuple[Any, list[Any]]] = []  # each other, and what it held at first
        self.functions: list[FunctionType] = []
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

    def instance(self, kind: type, /, *args: Any, **options: Any) -> OwnInstance:
        """Call a class that `is_followed`."""
        target: Any = object.__new__(kind)
        proxy = OwnInstance(target, self)
        self.copies[id(target)] = target, proxy
        proxy.__init__(*args, **options)  # type: ignore[misc]
        return proxy

    def has_stored(self) -> bool:
        """Whether the function changed a container or a function that is not its own."""
        for container, held in self.containers:
            items = _items(container)
            if len(items) != len(held) or not all(map(operator.is_, items, held)):
                return True
        try:
            return any(duplicate != original for duplicate, original in self.data)
        except (Exception, Untraceable):  # an item has been replaced by an array or a stand-in
            return True

    def release(self) -> None:
        """Break the cycles among the copies, which would keep the user's arrays alive."""
        for function in self.functions:
            function.__globals__.clear()
            for cell in function.__closure__ or ():
                cell.cell_contents = None
        for held in (self.copies, self.data, self.containers, self.functions, self.builtins):
            held.clear()

    def _copy(self, thing: Any) -> Any:
        library = library_of(thing)
        if type(thing) is np.vectorize:
            return WRAPPERS["numpy.vectorize"](thing, self.rebound(thing.pyfunc))
        if is_quietened(thing):
            return self.rebound(thing.__wrapped__)
        if wrapper := wrapper_for(thing):
            if isinstance(thing, np.ndarray):
                thing = thing.view()
                thing.flags.writeable = False
            return wrapper(thing)
        if isinstance(thing, CONTAINERS):
            return self._container(thing)
        if isinstance(thing, BuiltinMethodType) and isinstance(thing.__self__, CONTAINERS):
            return getattr(self.rebound(thing.__self__), thing.__name__)
        if type(thing) is partial:
            options = {name: self.rebound(value) for name, value in thing.keywords.items()}
            return partial(self.rebound(thing.func), *map(self.rebound, thing.args), **options)
        if library in LIBRARIES or isinstance(thing, ModuleType):
            return thing if isinstance(thing, np.ndarray) else Proxy(thing, self)
        if isinstance(thing, MethodType):
            return MethodType(self.rebound(thing.__func__), self.rebound(thing.__self__))
        if library in sys.stdlib_module_names and library not in ("types", "argparse"):
            return Proxy(thing, self) if callable(thing) and _has_rule(thing) else thing
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if isinstance(thing, type) and is_record(thing):
            return self._record(thing)
        return thing if isinstance(thing, type) and not is_followed(thing) else Proxy(thing, self)

    def _record(self, kind: type) -> type:
        """Libraries look at the type of a record, so its instances are real, and not proxies."""
        members: dict[str, Any] = {"__slots__": (), "__module__": kind.__module__}
        if not issubclass(kind, tuple):
            members |= {"__eq__": _equal_records, "__hash__": kind.__hash__}
        subclass = Record(kind.__name__, (kind,), members)
        self.copies[id(kind)] = kind, subclass  # for the methods that name their own class
        inherited = {
            name: x for one in kind.__mro__[::-1] if is_users(one) for name, x in vars(one).items()
        }
        for name, member in inherited.items():
            if isinstance(member, FunctionType):
                is_generated = member.__code__.co_qualname.startswith("__create_fn__")
                if not (is_generated or name in IDLE_METHODS or name in members):
                    setattr(subclass, name, self.rebound(member))
            elif name.startswith("__"):
                continue
            elif isinstance(member, classmethod | staticmethod):
                setattr(subclass, name, type(member)(self.rebound(member.__func__)))
            elif isinstance(member, property):
                setattr(subclass, name, member.getter(self.rebound(member.fget)))
            elif isinstance(member, cached_property):
                setattr(subclass, name, cached := cached_property(self.rebound(member.func)))
                cached.__set_name__(subclass, name)
            elif not hasattr(type(member), "__get__"):
                setattr(subclass, name, self.rebound(member))
        return subclass

    def _container(self, thing: Any) -> Any:
        if _is_plain(_items(thing)):
            if isinstance(thing, tuple):
                return thing
            self.data.append((copy.copy(thing), thing))
            return self.data[-1][0]
        if type(thing) is list and _is_table(thing):
            self.data.append(([row.copy() for row in thing], thing))
            return self.data[-1][0]
        if isinstance(thing, tuple):
            return getattr(thing, "_make", type(thing))(map(self.rebound, thing))
        duplicate = copy.copy(thing)
        duplicate.clear()
        if isinstance(thing, dict):
            for key, value in thing.items():
                duplicate[self.rebound(key)] = self.rebound(value)
        else:
            fill = duplicate.update if isinstance(thing, set) else duplicate.extend
            fill(map(self.rebound, thing))
        self.containers.append((duplicate, list(_items(duplicate))))
        return duplicate

    def _function(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, function.__globals__
        current.get().users_code.append(code)
        names = {"__builtins__": self.builtins, "__name__": namespace.get("__name__")}
        names["__package__"] = namespace.get("__package__")
        cells = tuple(CellType() for _ in function.__closure__ or ())
        # An exception ends a density's recording, and leaves that point to the function itself.
        own = without_handlers(code) if current.get().of_parameters else code
        duplicate = FunctionType(own, names, function.__name__, None, cells)
        self.functions.append(duplicate)
        self.copies[id(function)] = function, duplicate  # in case it calls itself
        for name in read(code).global_names:
            if name in namespace:
                names[name] = self.rebound(namespace[name])
        originals = function.__closure__ or ()
        for name, cell, original in zip(code.co_freevars, cells, originals, strict=True):
            if name == "__class__":  # `super` needs the class itself
                cell.cell_contents = original.cell_contents
            elif original != CellType():  # a name that was never bound has an empty cell
                cell.cell_contents = self.rebound(original.cell_contents)
        duplicate.__defaults__ = self.rebound(function.__defaults__)
        duplicate.__kwdefaults__ = self.rebound(function.__kwdefaults__)
        duplicate.__dict__ = self.rebound(vars(function))
        return duplicate


def _items(container: Any) -> Any:
    return [*container, *container.values()] if isinstance(container, dict) else container


def _is_plain(items: Any) -> bool:
    """Whether they are only plain values and tuples of them, so that none needs a copy."""
    kinds = set(map(type, items))
    tuples = {kind for kind in kinds if issubclass(kind, tuple)}
    if not all(issubclass(kind, PLAIN_VALUES) for kind in kinds - tuples):
        return False
    return not tuples or _is_plain([*chain.from_iterable(x for x in items if type(x) in tuples)])


def _is_table(rows: list[Any]) -> bool:
    """Whether they are all lists, or all dicts, of plain values."""
    kinds = set(map(type, rows))
    values = map(dict.values, rows) if kinds == {dict} else ()
    return kinds in ({list}, {dict}) and _is_plain([*chain(*rows, *values)])


def _has_rule(function: Any) -> bool:
    return bool(type(function).__hash__) and function in RULES
