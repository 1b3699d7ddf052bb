"""Find what could make a function differ from its recording, in all the code that it can reach.

A recording shows one run on stand-ins. A type test can send that run down a branch that arrays
never take, and an `except` clause or a side effect may act at a rare point only. Agreement at a few
points reveals none of these, so they are found by reading.
"""

import builtins
import importlib
import inspect
import linecache
import os
import random
import sys
import warnings
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, lru_cache, partial
from itertools import chain
from operator import attrgetter, methodcaller
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from bootmix._graph.recorder.bytecode import CHANGING_METHODS, HAS_TRY, IS_TRUE, read
from bootmix._graph.recorder.calls import RULES, name_of, rule_for
from bootmix._graph.recorder.reach import (
    BUILTINS,
    LIBRARIES,
    NOT_USERS,
    PLAIN_VALUES,
    is_followed,
    is_quietened,
    is_users,
    library_of,
    special_methods,
)
from bootmix._graph.recorder.snapshot import Snapshot, objects_in

RANDOM = "it refers to a random generator"
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
# These can tell a stand-in from an array, or run code that cannot be read beforehand.
PROBES = [isinstance, hasattr, getattr, type, id, dir, vars, repr, ascii, eval, exec, __import__]
PROBES += [attrgetter, methodcaller, callable]
EFFECTS = [print, open, input, setattr, delattr, globals, breakpoint, warnings.warn]
EFFECTS += [np.save, np.savez, np.savetxt, np.load, np.loadtxt, np.seterr]
# The parts of the standard library that have no effects and keep no state.
PURE_MODULES = set(
    """_bisect _collections _functools _heapq _operator _py_warnings abc bisect builtins collections
    copy dataclasses enum functools heapq itertools math numbers operator types typing
    warnings""".split()  # noqa: SIM905
)
CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
# The special methods that a proxy follows.
REBOUND_METHODS = {"__init__", "__post_init__", "__call__", "__getitem__", "__len__"}
OWN_CLASS = "cls", "__class__"  # how the methods of a frozen dataclass name it
CONTAINERS = list, tuple, set, frozenset, dict, deque
MOST_OBJECTS = 20_000
SOLVERS = "scipy.integrate", "scipy.optimize"  # whose functions run a model of the user's
ADVICE = {"odeint": ", though `solve_ivp` with its default method does"}


def at_line(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f" ({os.path.basename(file)}, line {line}{f': `{text:.100}`' if text else ''})"


def hidden_behaviour(
    function: Any,
    snapshot: Snapshot | None = None,
    shared: Container[tuple[Any, str]] = (),
    may_try: bool = False,
) -> str:
    """Why a recording of the function cannot be trusted, or the empty string if it can.

    The `snapshot` is told of all that the function can reach. `shared` has the code and the name
    of each parameter that is given the same object at every call. `may_try` says that the recording
    will run without the handlers of its `try` statements.
    """
    try:
        return _Reader(function, snapshot, shared, may_try).first_obstacle()
    except Exception as error:  # the user's objects can run any code when they are inspected
        return f"reading its code raised {error!r:.120}"


def numpy_raises() -> bool:
    """Whether arithmetic errors are set to do more than warn, which a program would not do."""
    return not {*np.geterr().values()} <= {"ignore", "warn"}


def warnings_raise() -> bool:
    """Whether NumPy's warnings are errors, which an `except` clause could take."""
    for action, message, category, module, _ in warnings.filters:
        if issubclass(RuntimeWarning, category) and (action == "error" or not (message or module)):
            return action == "error"
    return False


def is_mild(obstacle: str) -> bool:
    """Whether it matters only if the recording makes one of Python's own truth values."""
    return IS_TRUE in obstacle


class _Found(NamedTuple):
    thing: Any
    rebound: bool  # whether its names will lead to rules, as those in a class's own code do not
    place: tuple[str, int] | None  # the file and line of the user's code that named it


class _Reader:
    """Visits every object that the function can get at through the names in its code."""

    def __init__(
        self, function: Any, snapshot: Snapshot | None, shared: Container[Any], may_try: bool
    ) -> None:
        self.snapshot, self.shared, self.may_try = snapshot, shared, may_try
        self.waiting = [_Found(function, True, None)]
        self.namespaces: list[_Found] = []  # the modules, classes and instances
        self.attributes: set[str] = set()  # each is looked up in all of the namespaces
        self.calls: set[str] = set()  # which of `getattr` and `super` are called anywhere
        self.mild_obstacle = ""
        # A method may change `self`, unless an instance of its class was there before the call.
        self.changing_classes: dict[str, str] = {}  # the obstacle, by the name of the class
        self.existing_classes: set[str] = set()

    def first_obstacle(self) -> str:
        seen: dict[tuple[int, bool], Any] = {}
        while self.waiting:
            thing, rebound, place = self.waiting.pop()
            if (id(thing), rebound) not in seen:
                seen[id(thing), rebound] = thing
                if obstacle := self._visit(thing, rebound, place):
                    is_placed = obstacle.endswith(")") or place is None
                    return obstacle if is_placed else obstacle + at_line(*place)  # type: ignore[misc]
            if len(seen) > MOST_OBJECTS:
                return "it reaches too much code to be read"
        if self.snapshot:
            names = None if "getattr" in self.calls else [*self.attributes, "__call__"]
            owners = [one.thing for one in self.namespaces]
            self.snapshot.describe = partial(_watch, list(seen.values()), owners, names)
        changed = sorted(self.existing_classes & self.changing_classes.keys())
        return self.changing_classes[changed[0]] if changed else self.mild_obstacle

    def _visit(self, thing: Any, rebound: bool, place: Any) -> str:
        if isinstance(thing, (*CONTAINERS, *PLAIN_VALUES)) and is_users(type(thing)):
            self._add_namespace(_Found(thing, False, place))  # for the methods of a subclass
        if isinstance(thing, Enum):
            self.waiting.append(_Found(thing.value, False, place))
        if _is_data(thing):  # whose objects are handed out as they are, and not as copies
            self.waiting += [_Found(one, False, place) for one in _contents(objects_in(thing))]
            return ""
        if isinstance(thing, CONTAINERS):
            self.waiting += [_Found(one, rebound, place) for one in _contents(thing)]
            return ""
        inner: Any = ()
        is_named = callable(thing) or isinstance(thing, ModuleType)
        name = getattr(thing, "__name__", "") if is_named else ""
        # Polars' `col` answers every attribute with an expression.
        name = name if isinstance(name, str) and name else type(thing).__name__
        library = library_of(thing)
        if _is_random(thing):
            return RANDOM
        if isinstance(thing, partial):
            inner = [thing.func, *thing.args, *thing.keywords.values()]
        elif isinstance(thing, MethodType) and library not in LIBRARIES:
            inner = [thing.__func__, thing.__self__]
        elif isinstance(thing, BuiltinMethodType) and isinstance(thing.__self__, Collection):
            if name in CHANGING_METHODS:
                return f"it calls `.{name}` of an object that is not its own"
            inner = [thing.__self__]
        elif is_quietened(thing):
            inner = [thing.__wrapped__]
        elif type(thing) is np.vectorize:
            inner = [thing.pyfunc]
        elif isinstance(thing, staticmethod | classmethod):
            inner = [thing.__func__]
        elif isinstance(thing, property | cached_property):
            inner = [thing.fget if isinstance(thing, property) else thing.func]
            self.waiting.append(_Found(getattr(thing, "fset", None), False, place))
        elif isinstance(thing, attrgetter | methodcaller):
            inner = [type(thing)]
        elif isinstance(thing, Iterator):
            return "it takes items from an iterator, which is hidden state"
        elif isinstance(thing, ChainMap | UserDict | UserList) or (
            isinstance(thing, Collection) and library in sys.stdlib_module_names
        ):
            return f"it uses a `{name}`, whose contents are not followed"
        elif any(thing is probe for probe in PROBES):
            return f"it calls `{name}`, which can tell a stand-in from an array"
        elif any(thing is effect for effect in EFFECTS):
            return f"it calls `{name}`, which has effects outside it"
        elif library in LIBRARIES and not isinstance(thing, ModuleType):
            if isinstance(thing, FunctionType) and _takes_seed(thing):
                return f"it calls `{name}`, which may draw random numbers"
            if str(getattr(thing, "__module__", "")).startswith(SOLVERS) and not rule_for(thing):
                return f"it calls `{name_of(thing)}`, which does not compile{ADVICE.get(name, '')}"
            if callable(thing) and not (rebound or _dispatches(thing, library)):
                return f"it calls `{name}` from a class's own code, which is not followed"
        elif isinstance(thing, FunctionType) and library not in sys.stdlib_module_names:
            if str(thing.__globals__.get("__name__")).partition(".")[0] in NOT_USERS:
                return f"it calls `{name}` through a wrapper that is not followed"
            return self._follow(thing, rebound)
        elif callable(thing) and (hasattr(thing, "cache_info") or hasattr(thing, "registry")):
            return f"it calls `{name}` through a wrapper that is not followed"
        elif _is_opaque(thing, library):
            return f"it uses `{name}`, whose effects cannot be checked"
        elif not (callable(thing) and library in PURE_MODULES):
            has_proxy = not isinstance(thing, type) or is_followed(thing)
            self._add_namespace(_Found(thing, rebound and has_proxy, place))
        self.waiting += [_Found(one, rebound, place) for one in inner]
        return ""

    def _follow(self, function: FunctionType, rebound: bool) -> str:
        code, namespace = function.__code__, function.__globals__
        facts, file, outside = read(code), code.co_filename, _captured(function)
        if code.co_qualname.startswith("__create_fn__"):  # `dataclasses` wrote it
            outside = {name: one for name, one in outside.items() if name not in OWN_CLASS}
            self.waiting += [_Found(one, False, None) for one in outside.values()]
            return ""

        def reason(what: str, line: int) -> str:
            return f"`{function.__name__}` {what}{at_line(file, line)}"

        for what, line, unless_enum in facts.obstacles:
            if what == IS_TRUE:
                self.mild_obstacle = reason(what, line)
            elif what == HAS_TRY and self.may_try and rebound:
                if "catch_warnings" in code.co_names:  # which an exception would leave in force
                    return reason(what, line)
            elif not isinstance(namespace.get(unless_enum), type(Enum)):
                return reason(what, line)
        for name, is_global, attribute, line in facts.changes:
            what = f"stores values in `{name}`, which is not its own"
            what = f"stores a value in `.{attribute}` of an object" if attribute else what
            held = (namespace if is_global else outside).get(name)
            if (code, name) in self.shared and name not in facts.assigned_names:
                return reason(what, line)
            is_empty = type(held) is tuple and not held
            # Without a proxy, a container in `self` may be one that the whole class shares.
            is_guarded = name == "self" and (rebound or attribute)
            if is_guarded and (owner := code.co_qualname.rpartition(".")[0]):
                if code.co_name not in CONSTRUCTORS:
                    self.changing_classes[owner] = reason(what, line)
            elif name == "self" or not (isinstance(held, (ModuleType, *PLAIN_VALUES)) or is_empty):
                return reason(what, line)
        for name, line in facts.global_names.items():
            if name in namespace:
                self.waiting.append(_Found(namespace[name], rebound, (file, line)))
                continue
            if name in ("getattr", "super") and name not in self.calls:
                self.calls.add(name)
                for one in self.namespaces:
                    self._look_up_unnamed(one)
            is_in_message = name in ("type", "repr") and name in facts.message_names
            if not ((rebound and name in BUILTINS) or is_in_message):
                self.waiting.append(_Found(getattr(builtins, name, None), rebound, (file, line)))
        for name, line in facts.imports.items():
            modules = _imported(name, namespace.get("__package__"))
            self.waiting += [_Found(one, rebound, (file, line)) for one in modules]
        outside.pop("__class__", None)  # which is there for `super`
        own = [value for name, value in vars(function).items() if not name.startswith("__")]
        place = file, code.co_firstlineno
        self.waiting += [_Found(one, rebound, place) for one in (*outside.values(), *own)]
        names = facts.attributes - self.attributes
        self.attributes |= names
        for one in self.namespaces:
            self._look_up(one, names)
        return ""

    def _add_namespace(self, namespace: _Found) -> None:
        self.namespaces.append(namespace)
        self.existing_classes.update(one.__qualname__ for one in type(namespace.thing).__mro__)
        self._look_up(namespace, self.attributes)
        self._look_up_unnamed(namespace)

    def _look_up_unnamed(self, namespace: _Found) -> None:
        """What code can reach without naming it: by an operator, by `getattr` or by `super`."""
        thing, rebound, place = namespace
        kind = thing if isinstance(thing, type) else type(thing)
        classes = list(filter(is_users, kind.__mro__))
        for name, member in chain.from_iterable(map(special_methods, classes)):
            # An object that already exists has been through its constructor.
            if thing is kind or name not in CONSTRUCTORS:
                self.waiting.append(_Found(member, rebound and name in REBOUND_METHODS, place))
        if "getattr" in self.calls and is_users(thing):
            self._look_up(namespace, [name for name in dir(thing) if not name.startswith("__")])
        if "super" in self.calls:
            self.waiting += [_Found(one, False, place) for one in classes[1:]]

    def _look_up(self, namespace: _Found, names: Any) -> None:
        thing, rebound, place = namespace
        for name in sorted(names):
            if isinstance(thing, ModuleType):
                found = vars(thing).get(name)
                if name == "random" and thing is np:  # which NumPy imports when it is named
                    found = np.random
            else:
                found = inspect.getattr_static(thing, name, None)
                if inspect.ismemberdescriptor(found) and not isinstance(thing, type):
                    found = getattr(thing, name, None)
            is_made = name in CONSTRUCTORS and not isinstance(thing, type)
            if found is not None and not is_made:
                self.waiting.append(_Found(found, rebound, place))


def _watch(things: list[Any], owners: list[Any], names: Any, snapshot: Snapshot) -> None:
    """`names` are the attributes of the `owners` that the code uses, or None if it may use any."""
    for thing in things:
        if isinstance(thing, FunctionType) and is_users(thing):
            snapshot.watch_names(thing.__globals__, read(thing.__code__).global_names)
            snapshot.watch_function(thing)
        else:
            snapshot.watch_data(thing.keywords if isinstance(thing, partial) else thing)
    for thing in owners:
        if library_of(thing) not in LIBRARIES:
            snapshot.watch_attributes(thing, dir(thing) if names is None else names)


def _imported(name: str, package: str | None) -> list[Any]:
    """The modules that an `import` statement can bind. Those of the user are loaded to be read."""
    top = name.partition(".")[0]
    if top in LIBRARIES:
        return [sys.modules.get(name), sys.modules.get(top)]
    with suppress(ImportError):  # which the function itself raises, if it gets there
        return [importlib.import_module(name, package), sys.modules.get(top)]
    return []


@lru_cache(maxsize=1024)
def _takes_seed(function: FunctionType) -> bool:
    parameters = inspect.signature(function).parameters
    return not (rule_for(function) or {"rng", "random_state", "seed"}.isdisjoint(parameters))


def _dispatches(function: Any, library: str) -> bool:
    """Whether a library's function reaches a rule or a refusal even where it is not rebound."""
    if library == "numpy" and isinstance(function, FunctionType):
        return function in (np.ones, np.full) or function not in RULES
    return library in ("math", "numpy")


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
    items, keys = [container], []
    for level in range(4):
        kinds = set(map(type, items))
        if level and any(map(is_users, kinds)):  # so they may have methods
            if all(issubclass(kind, tuple) for kind in kinds):
                items = [*kinds, *_contents(list(chain.from_iterable(items)))]
            break
        if all(issubclass(kind, (*PLAIN_VALUES, np.ndarray)) for kind in kinds):
            has_arrays = any(issubclass(kind, np.ndarray) for kind in kinds)
            arrays = [x for x in items if isinstance(x, np.ndarray)] if has_arrays else []
            items = [x for x in arrays if x.dtype.hasobject]
            break
        if all(issubclass(kind, dict) for kind in kinds):
            keys += _contents(list(chain.from_iterable(items)))
            items = list(chain.from_iterable(map(dict.values, items)))
        elif all(issubclass(kind, list | tuple | set | frozenset | deque) for kind in kinds):
            items = list(chain.from_iterable(items))
        else:
            break
    return items + keys


def _is_data(thing: Any) -> bool:
    holds_arrays = hasattr(type(thing), "__array__") and library_of(thing) in LIBRARIES
    return holds_arrays or isinstance(thing, PLAIN_VALUES)


def _is_random(thing: Any) -> bool:
    owner = getattr(thing, "__self__", thing) if inspect.isroutine(thing) else thing
    module = getattr(thing if callable(thing) else type(thing), "__module__", "")
    in_module = str(module).startswith("numpy.random")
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
