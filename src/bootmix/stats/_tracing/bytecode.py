"""Read a statistic's code, and all that it can reach, for what a trace cannot show.

A trace records one run on stand-ins. A type test can send that run down a branch that arrays never
take, and an `except` clause may catch an error on a rare resample only. Agreement on a few
resamples reveals neither, so such functions are found by reading them.
"""

import builtins
import dis
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import chain
from numbers import Number
from operator import attrgetter, methodcaller
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from bootmix.stats._tracing.rebind import BUILTINS, rule_for
from bootmix.stats._tracing.tracer import RULES

RANDOM = "it refers to a random generator"
# This is harmless unless the trace makes a stand-in for one of Python's own truth values.
IS_TRUE = "it compares with `is True` or `is False`"
GENERATORS = np.random.Generator, np.random.RandomState, random.Random

# These can tell a stand-in from an array, or run code that cannot be read beforehand.
PROBES = [isinstance, hasattr, getattr, type, id, dir, vars, repr, ascii, eval, exec, __import__]
PROBES += [attrgetter, methodcaller]
PROBING_ATTRIBUTES = {"__class__", "__dict__", "__getattribute__", "__instancecheck__", "dtype"}
TRUSTED_LIBRARIES = sys.stdlib_module_names - {"contextlib", "importlib", "inspect", "random"}

# NumPy holds several stand-ins in an array of objects. These functions treat that as they would an
# array of numbers. Others, such as `nan_to_num`, look at its dtype and quietly skip their work.
PLAIN_NUMPY = """
    append arange array asanyarray asarray atleast_1d column_stack concatenate diag diff empty eye
    full hstack inner linspace norm ones outer polyval tile vstack zeros
""".split()  # noqa: SIM905
LOADS_OF_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
LOADS_OF_NAMES = "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL"
IMPLICIT_METHODS = {"__call__", "__init__", "__post_init__", "__getitem__", "__wrapped__"}


class CodeFacts(NamedTuple):
    """What one function's bytecode refers to and does, with the functions nested in it."""

    global_names: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    obstacle: str


def hidden_behaviour(statistic: Callable[..., Any]) -> str:
    """Why a trace of the statistic cannot be trusted, or the empty string if it can."""
    return _Reader(statistic).first_obstacle()


@lru_cache(maxsize=256)
def _read(code: CodeType) -> CodeFacts:
    instructions = list(_instructions(code))

    def named_by(*operations: str) -> frozenset[str]:
        return frozenset(one.argval for one in instructions if one.opname in operations)

    attributes = named_by(*LOADS_OF_ATTRIBUTES, "IMPORT_FROM")
    obstacles = []
    for before, last, one in zip(
        instructions[:1] + instructions, instructions, instructions[1:], strict=False
    ):
        if last.opname == "PUSH_EXC_INFO" and one.opname != "WITH_EXCEPT_START":
            obstacles.append("has a `try` statement")
        elif one.opname in ("MATCH_CLASS", "MATCH_SEQUENCE"):
            obstacles.append("tests a type with `match`")
        elif one.opname == "IS_OP":
            operands = [last, before] if last.opname.startswith(LOADS_OF_NAMES) else [last]
            constants = {repr(load.argval) for load in operands if load.opname == "LOAD_CONST"}
            if "None" not in constants:
                obstacles.append(IS_TRUE if constants & {"True", "False"} else "compares with `is`")
        elif one.opname.startswith(LOADS_OF_ATTRIBUTES) and one.argval in PROBING_ATTRIBUTES:
            is_free = last.opname == "LOAD_DEREF" and last.argval in code.co_freevars
            if one.argval != "dtype" or not (is_free or last.opname == "LOAD_GLOBAL"):
                obstacles.append(f"looks at `.{one.argval}`")
    obstacles.sort(key=IS_TRUE.__eq__)
    global_names, imports = named_by("LOAD_GLOBAL", "LOAD_NAME"), named_by("IMPORT_NAME")
    return CodeFacts(global_names, attributes, imports, next(iter(obstacles), ""))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _Reader:
    """Visits every object that the statistic can get at through the names in its code."""

    def __init__(self, statistic: Callable[..., Any]) -> None:
        self.waiting: list[Any] = [statistic]
        self.attributes, self.mild_obstacle = set(IMPLICIT_METHODS), ""
        self.namespaces: list[Any] = []  # the modules, classes and instances met so far
        while type(statistic) is partial:
            statistic = statistic.func
        self.outermost = statistic  # only its copy gets the built-ins that understand stand-ins

    def first_obstacle(self) -> str:
        seen: dict[int, Any] = {}
        while self.waiting:
            thing = self.waiting.pop()
            if id(thing) not in seen and (obstacle := self._visit(thing)):
                return obstacle
            seen[id(thing)] = thing
        return self.mild_obstacle

    def _visit(self, thing: Any) -> str:
        if isinstance(thing, GENERATORS) or thing is np.random or thing is random:
            return RANDOM
        if _is_data(thing):
            return ""
        if isinstance(thing, list | tuple | set | frozenset | dict):
            self.waiting += _contents(thing)
        elif isinstance(thing, partial):
            self.waiting += [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, MethodType):
            self.waiting += [thing.__func__, thing.__self__]
        elif isinstance(thing, staticmethod | classmethod):
            self.waiting.append(thing.__func__)
        elif isinstance(thing, property | cached_property):
            self.waiting.append(thing.fget if isinstance(thing, property) else thing.func)
        elif isinstance(thing, attrgetter | methodcaller):
            self.waiting.append(type(thing))
        elif any(thing is probe for probe in PROBES):
            return f"it calls `{thing.__name__}`, which can tell a trace from a real sample"
        elif callable(thing) and _is_trusted(thing):
            return ""
        elif isinstance(thing, FunctionType) and _library(thing) != "numpy":
            return self._follow(thing)
        elif _is_opaque(thing):
            name = getattr(thing, "__name__", type(thing).__name__)
            return f"it uses `{name}`, whose effect on a trace cannot be checked"
        else:
            self.namespaces.append(thing)
            self._look_up([thing], self.attributes)
        return ""

    def _follow(self, function: FunctionType) -> str:
        facts = _read(function.__code__)
        if facts.obstacle == IS_TRUE:
            self.mild_obstacle = IS_TRUE
        elif facts.obstacle:
            return f"`{function.__name__}` {facts.obstacle}"
        for name in sorted(facts.global_names):
            if name in function.__globals__:
                self.waiting.append(function.__globals__[name])
            elif not (function is self.outermost and name in BUILTINS):
                self.waiting.append(getattr(builtins, name, None))
        for name in sorted(facts.imports):
            self.waiting += [sys.modules.get(name), sys.modules.get(name.split(".")[0])]
        self.waiting += [*(function.__defaults__ or ()), function.__kwdefaults__]
        self.waiting += [cell.cell_contents for cell in function.__closure__ or ()]
        self._look_up(self.namespaces, facts.attributes - self.attributes)
        self.attributes |= facts.attributes
        return ""

    def _look_up(self, namespaces: list[Any], names: set[str] | frozenset[str]) -> None:
        for namespace in namespaces:
            for name in sorted(names):
                if isinstance(namespace, ModuleType):
                    self.waiting.append(vars(namespace).get(name))
                    continue
                found = inspect.getattr_static(namespace, name, None)
                is_slot = inspect.ismemberdescriptor(found) and not isinstance(namespace, type)
                self.waiting.append(getattr(namespace, name, None) if is_slot else found)


def _contents(container: Any) -> list[Any]:
    """What a container holds besides data. Tables of data are passed over a level at a time."""
    items = [container]
    for _ in range(4):
        kinds = set(map(type, items))
        if all(issubclass(kind, Number | str | bytes | np.ndarray | None) for kind in kinds):
            return []
        if all(issubclass(kind, dict) for kind in kinds):
            items = list(chain.from_iterable(map(dict.values, items)))
        elif all(issubclass(kind, list | tuple | set | frozenset) for kind in kinds):
            items = list(chain.from_iterable(items))
        else:
            break
    return items


def _is_data(thing: Any) -> bool:
    holds_arrays = hasattr(type(thing), "__array__") and not callable(thing)
    return thing is None or holds_arrays or isinstance(thing, Number | str | bytes)


def _library(thing: Any) -> str:
    module = getattr(thing, "__module__", None) or type(thing).__module__
    return "scipy.stats" if module.startswith("scipy.stats") else module.split(".")[0]


def _is_trusted(function: Any) -> bool:
    """Whether it records its work on stand-ins, or else ends the trace."""
    library, name = _library(function), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) or rule_for(function):
        return True
    if library == "numpy":
        plain = name in PLAIN_NUMPY or hasattr(np.ndarray, name) or function in RULES
        return plain or (isinstance(function, type) and function is not np.vectorize)
    # A compiled extension's callable has no module of its own, and its type may claim `builtins`.
    has_module = getattr(function, "__module__", None) or hasattr(function, "__objclass__")
    return library == "scipy.stats" or bool(has_module and library in TRUSTED_LIBRARIES)


def _is_opaque(thing: Any) -> bool:
    """Whether it runs code that cannot be read, or can swallow an exception."""
    kind = thing if isinstance(thing, type) else type(thing)
    if hasattr(kind, "__exit__") and _library(kind) != "numpy":
        return _library(kind) not in TRUSTED_LIBRARIES
    if isinstance(thing, type) or not callable(thing) or hasattr(thing, "cache_info"):
        return False
    return _library(thing) == "numpy" or not isinstance(kind.__call__, FunctionType)
