"""Point a statistic at our rules for the functions that NumPy's protocols cannot reach.

Only a copy of the statistic changes, in the names that its own code refers to.
"""

import sys
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bootmix.stats._tracing.rules import LIBRARY_RULES
from bootmix.stats._tracing.tracer import Column, Value, example_of, typed

PACKAGES = {name for module, _ in LIBRARY_RULES for name in (module, module.split(".")[0])}
CONVERSIONS = {"array", "asarray", "asanyarray"}


class _Float:
    dtype = np.dtype(float)  # so that NumPy still takes it for a type

    def __call__(self, x: Any) -> Any:
        return x.converted(float) if isinstance(x, Value) else float(x)

    def __or__(self, other: Any) -> Any:
        return float | other

    def __ror__(self, other: Any) -> Any:
        return other | float

    def __instancecheck__(self, thing: Any) -> bool:
        return isinstance(thing, float)


def _getattr(thing: Any, name: str, *default: Any) -> Any:
    example = example_of(thing)
    return getattr(thing, name) if hasattr(example, name) else getattr(example, name, *default)


# Each answers for a stand-in as the built-in would for the array or number that it stands for.
BUILTINS = {
    "len": lambda x: x.size if isinstance(x, Column) else len(x),
    "float": _Float(),
    "isinstance": lambda x, kinds: isinstance(example_of(x), kinds),
    "hasattr": lambda x, name: hasattr(example_of(x), name),
    "getattr": _getattr,
}


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return partial(_converted, getattr(np, name)) if name in CONVERSIONS else getattr(np, name)


def _converted(convert: Any, values: Any, dtype: Any = None, **options: Any) -> Any:
    if isinstance(values, Column) and not options:
        return values if dtype is None else values.astype(dtype)
    if isinstance(values, list | tuple) and (dtype is None or np.dtype(dtype) == float):
        boxed = np.array(values, object, **options)
        if any(isinstance(item, Value) for item in boxed.flat):
            kind = np.array([example_of(item) for item in boxed.flat], dtype).dtype.type
            items = [x.converted(kind) if isinstance(x, Value) else kind(x) for x in boxed.flat]
            return np.array(items, object).reshape(boxed.shape)
    return convert(values, dtype, **options)


class _Package:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return with_rules(getattr(self._module, name))


def rule_for(thing: Any) -> Any:
    """The rule that stands for this function of another library's, or None."""
    for (module, name), rule in LIBRARY_RULES.items() if isinstance(thing, FunctionType) else []:
        if getattr(sys.modules.get(module), name, None) is thing:
            return rule
    return None


def with_rules(thing: Any) -> Any:
    if isinstance(thing, ModuleType):
        return _Package(thing) if thing.__name__ in PACKAGES else thing
    return partial(typed, rule, thing) if (rule := rule_for(thing)) else thing


def rebound(statistic: Any) -> Any:
    if type(statistic) is partial:
        return partial(rebound(statistic.func), *statistic.args, **statistic.keywords)
    if (known := with_rules(statistic)) is not statistic or not isinstance(statistic, FunctionType):
        return known
    code, names = statistic.__code__, statistic.__globals__
    changes = {name: with_rules(names[name]) for name in code.co_names if name in names}
    if CONVERSIONS.intersection(code.co_names):
        changes |= {name: _NumPy() for name, value in changes.items() if value is np}
    cells = tuple(
        cell if (new := with_rules(cell.cell_contents)) is cell.cell_contents else CellType(new)
        for cell in statistic.__closure__ or ()
    )
    copy = FunctionType(code, BUILTINS | names | changes, None, statistic.__defaults__, cells)
    copy.__kwdefaults__ = statistic.__kwdefaults__
    return copy
