"""The tables of rules, and the one place where a call of a library's function goes through them."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from functools import lru_cache, partial
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np

from bootmix._graph.recorder.recording import current, refuse

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

RULES: dict[Any, Rule] = {}  # by the function itself
NAMED_RULES: defaultdict[str, dict[str, Rule]] = defaultdict(dict)  # by its name and its module
METHODS: dict[str, Rule] = {}  # of arrays
PROPERTIES: dict[str, Rule] = {}
WRAPPERS: dict[str, Rule] = {}  # how to wrap a known object, by its library and its class
SLOW_LIBRARIES = "scipy.", "sklearn.", "pandas.", "Series.", "DataFrame."
_PLAIN = {bool, int, float, str, np.float64, np.int64, type(None)}
_SEQUENCES = list, tuple


class Wrapper:
    """The base of everything that stands in for another object while a function is recorded."""

    __slots__ = ()
    _outranks_arrays = False  # whether it handles its own arithmetic with them, as a Series does

    def _is_computed(self) -> bool:
        """Whether it depends on the function's inputs."""
        return False

    def _original(self) -> Any:
        """What it stands for, unless that is computed."""
        raise NotImplementedError

    def _example(self) -> Any:
        """An object of the same type, to answer `isinstance` and `hasattr`."""
        return self._original()

    def _held(self) -> list[Any]:
        """What the function has stored in it."""
        return []

    def _as_array(self) -> Any:
        """A stand-in for what `np.asarray` would make of it."""
        return wrap(np.asarray(self._original()))

    def _adapted(self, function: Any, recorder: Any) -> Any:
        """The rule for a function that is given this object, if it outranks arrays."""
        return recorder


def _enter(table: dict[Any, Rule], key: Any, recorder: Rule, function: Any) -> None:
    if table.setdefault(key, recorder) is not recorder:
        raise RuntimeError(f"There are two rules for {function}.")


def rule(*functions: Any, method: str = "") -> Callable[[R], R]:
    """Say that the decorated function records these, and perhaps the array `method` too.

    Give a function of a library other than NumPy by its full name, so that nothing is imported.
    That may name a method of an object, as "scipy.stats.norm.cdf" does, or of a class, whose rule
    then takes the instance first. Calling an object is its method `__call__`.
    A rule takes the arguments of its original. An argument that it lacks ends the recording.
    """

    def register(recorder: R) -> R:
        for function in functions:
            if isinstance(function, str):
                module, _, name = function.rpartition(".")
                _enter(NAMED_RULES[name], module, recorder, function)
            else:
                _enter(RULES, function, recorder, function)
        if method:
            _enter(METHODS, method, recorder, method)
        return recorder

    return register


def rule_for(function: Any) -> Rule | None:
    if isinstance(function, Hashable) and (found := RULES.get(function)):
        return found
    if not hasattr(function, "__name__") and callable(function):
        function = function.__call__
    name, instance = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    for path, recorder in NAMED_RULES.get(name, {}).items():
        if (owner := sys.modules.get(path)) is not None:
            if getattr(owner, name, None) is function:
                return recorder
        elif instance is not None:
            module, _, attribute = path.rpartition(".")
            owner = getattr(sys.modules.get(module), attribute, None)
            if owner is instance:
                return recorder
            if isinstance(owner, type) and isinstance(instance, owner):
                return partial(recorder, instance)
    return None


def is_wrapper(thing: Any) -> bool:
    return issubclass(type(thing), Wrapper)  # a proxy's `__class__` is that of its original


def _is_flat(items: Any) -> bool:
    """Whether it is a long list of Python's numbers or text, which is quick to rule out."""
    return len(items) > 16 and set(map(type, items)) <= _PLAIN


def is_computed(thing: Any) -> bool:
    """Whether it depends on the function's inputs, or holds something that does."""
    if (kind := type(thing)) in _PLAIN:
        return False
    if issubclass(kind, Wrapper):
        return kind._is_computed(thing)
    if isinstance(thing, _SEQUENCES):
        return not _is_flat(thing) and any(map(is_computed, thing))
    if isinstance(thing, dict):
        return any(map(is_computed, thing.values()))
    return kind is slice and any(map(is_computed, (thing.start, thing.stop, thing.step)))


def captures(thing: Any, depth: int = 8) -> bool:
    """Whether it is a function or an object that holds values which depend on parameters."""
    kind = type(thing)
    if kind is FunctionType:
        cells = [cell for cell in thing.__closure__ or () if cell != CellType()]
        held = [*(cell.cell_contents for cell in cells), *(thing.__defaults__ or ())]
    elif kind is partial:
        held = [thing.func, *thing.args, *thing.keywords.values()]
    elif kind is MethodType:
        held = [thing.__func__, thing.__self__]
    elif kind is dict or (kind in _SEQUENCES and not _is_flat(thing)):
        held = thing.values() if kind is dict else thing
    elif is_wrapper(thing):
        held = kind._held(thing)
    elif is_dataclass(kind):
        held = [object.__getstate__(thing)]
    else:
        return False
    return depth > 0 and any(is_computed(one) or captures(one, depth - 1) for one in held)


def _mapped(function: Rule, thing: Any) -> Any:
    if type(thing) in (list, tuple):
        return thing if _is_flat(thing) else type(thing)(map(function, thing))
    if type(thing) is dict:
        return {key: function(item) for key, item in thing.items()}
    if isinstance(thing, tuple) and hasattr(thing, "_make") and not hasattr(thing, "__dict__"):
        return thing._make(map(function, thing))
    return thing


def unwrap(thing: Any) -> Any:
    """The original of everything in it that is not computed."""
    if type(thing) in _PLAIN or type(thing) is slice:
        return thing
    if is_wrapper(thing):
        return thing if is_computed(thing) else type(thing)._original(thing)
    return _mapped(unwrap, thing)


def wrapper_for(thing: Any) -> Rule | None:
    return WRAPPERS.get(f"{type(thing).__module__.partition('.')[0]}.{type(thing).__name__}")


def wrap(thing: Any) -> Any:
    """Stand-ins for a known result's arrays, so that computed values can index or fill them."""
    return wrapper(thing) if (wrapper := wrapper_for(thing)) else _mapped(wrap, thing)


@lru_cache(maxsize=1024)
def _public_path(module: str, name: str) -> str:
    """Of a function or a class that is defined in that module."""
    package = module.partition("._")[0]
    thing = getattr(sys.modules.get(module), name, None)
    if thing is not None and getattr(sys.modules.get(package), name, None) is not thing:
        inner = [x for x in list(sys.modules) if x.startswith(f"{package}.") and "._" not in x]
        homes = [x for x in inner if getattr(sys.modules[x], "__dict__", {}).get(name) is thing]
        package = min(homes, key=len, default=package)
    return f"{package}.{name}".lstrip(".").removeprefix("builtins.")


def name_of(function: Any) -> str:
    if inspect.ismethod(function):
        return f"{name_of(function.__self__)}.{function.__name__}"
    name = getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", None) or ""
    module = "operator" if module == "_operator" else module
    if module.startswith("scipy.stats"):  # its distributions are instances of such as `t_gen`
        name = name.removesuffix("_gen")
    return _public_path(module, name)


def _in_any_spelling(function: Any, recorder: Rule, args: Any, options: Any) -> Any:
    """If the rule lacks an argument, try again without those that only repeat their defaults."""
    try:
        return recorder(*args, **options)
    except TypeError as error:
        if "argument" not in str(error):
            raise
        try:
            bound = inspect.signature(function).bind(*args, **options)
        except (TypeError, ValueError):
            raise error from None
    for name, parameter in bound.signature.parameters.items():
        if name in bound.arguments and bound.arguments[name] is parameter.default:
            del bound.arguments[name]
    return recorder(*bound.args, **bound.kwargs)


def _arguments(error: Exception) -> str:
    """Those that a rule failed on. Its own signature means nothing to the user."""
    text = str(error)
    if keyword := re.search(r"unexpected keyword argument '(\w+)'", text):
        return f"the argument `{keyword[1]}`"
    return "these arguments" + f" ({text:.100})" * ("argument" not in text)


def _is_read_only(thing: Any) -> bool:
    return isinstance(thing, np.ndarray) and not thing.flags.writeable


def call(
    function: Any,
    args: tuple[Any, ...],
    options: dict[str, Any],
    recorder: Any = None,
    name: str = "",
) -> Any:
    """Call the function itself if nothing depends on the inputs, and otherwise its rule."""
    is_known = not (is_computed(args) or (options and is_computed(options)))
    has_rule = is_known and current.get().of_parameters and rule_for(function)
    if is_known and not (has_rule and captures([args, options])):
        if getattr(function, "__name__", "") == "at" and _is_read_only(unwrap(args[0])):
            refuse("it changes an array that is not its own")  # which `ufunc.at` would not notice
        found = function(*unwrap(args), **unwrap(options))
        if type(found) is np.ndarray:  # it may be an argument, which must keep its one stand-in
            out = options.get("out")
            for given in (*args, *(out if type(out) is tuple else [out])):
                if is_wrapper(given) and unwrap(given) is found:
                    return given
        return wrap(found)
    if "out" in options and options["out"] is None:
        options = {name: value for name, value in options.items() if name != "out"}
    if recorder is None:
        recorder = rule_for(function)
        if recorder is None and type(function) is np.ufunc:
            recorder = partial(RULES[np.ufunc], function)
        elif recorder is None and type(owner := getattr(function, "__self__", None)) is np.ufunc:
            recorder = RULES.get(getattr(np.ufunc, function.__name__))
            recorder = recorder and partial(recorder, owner)
            name = f"{owner.__name__}.{function.__name__}"
        for given in (*args, *options.values()):
            if is_wrapper(given) and given._outranks_arrays:
                recorder = given._adapted(function, recorder)
                break
    recording = current.get()
    if not recorder:
        refuse(f"it calls `{name or name_of(function)}`, which does not compile")
    if recording.rule_name:
        return recorder(*args, **options)
    recording.rule_name = name or name_of(function)
    recording.has_slow_calls |= recording.rule_name.startswith(SLOW_LIBRARIES)
    recording.n_nodes_before_rule = len(recording.graph.nodes)
    try:
        return _in_any_spelling(function, recorder, args, options)
    except Exception as error:
        refuse(f"`{recording.rule_name}` does not compile with {_arguments(error)}")
    finally:
        recording.rule_name = ""
        recording.n_nodes_of_rules += len(recording.graph.nodes) - recording.n_nodes_before_rule
