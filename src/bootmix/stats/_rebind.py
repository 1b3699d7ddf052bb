"""Point a statistic at our formulas for the functions that NumPy's protocols cannot reach.

Only a copy of the statistic changes, in the names that its own code refers to.
"""

import sys
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bootmix.stats import _formulas
from bootmix.stats._tracer import Column, Value

# By (module, name), so that no module is imported for this.
TWINS = {
    ("scipy.stats", "skew"): _formulas.skew,
    ("scipy.stats", "kurtosis"): _formulas.kurtosis,
    ("scipy.stats", "trim_mean"): _formulas.trim_mean,
    ("scipy.stats", "sem"): _formulas.sem,
    ("scipy.stats", "pearsonr"): _formulas.pearsonr,
    ("sklearn.metrics", "roc_auc_score"): _formulas.auc,
    ("bootmix.stats", "auc"): _formulas.auc,
    ("bootmix.stats", "correlation"): _formulas.correlation,
}
PACKAGES = {name for module, _ in TWINS for name in (module, module.split(".")[0])}
CONVERSIONS = {"array", "asarray", "asanyarray"}


class _Float:
    dtype = np.dtype(float)  # so that NumPy still takes it for a type

    def __call__(self, x: Any) -> Any:
        return x * 1.0 if isinstance(x, Value) else float(x)


BUILTINS = {"len": lambda x: x.size if isinstance(x, Column) else len(x), "float": _Float()}


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return partial(_converted, getattr(np, name)) if name in CONVERSIONS else getattr(np, name)


def _converted(convert: Any, values: Any, dtype: Any = None, **options: Any) -> Any:
    if isinstance(values, Column) and not options:
        return values if dtype is None else values.astype(dtype)
    if isinstance(values, list | tuple) and dtype is not None and np.dtype(dtype) == float:
        boxed = np.array(values, object, **options)
        if any(isinstance(item, Value) for item in boxed.flat):
            return boxed * 1.0
    return convert(values, dtype, **options)


class _Package:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return twin(getattr(self._module, name))


def twin(thing: Any) -> Any:
    if isinstance(thing, ModuleType):
        return _Package(thing) if thing.__name__ in PACKAGES else thing
    for (module, name), formula in TWINS.items() if isinstance(thing, FunctionType) else []:
        if getattr(sys.modules.get(module), name, None) is thing:
            return formula
    return thing


def draws_at_random(statistic: Any) -> bool:
    """Whether its own code names a generator. A few checks could miss a branch taken by chance."""
    held = [*statistic.args, *statistic.keywords.values()] if type(statistic) is partial else []
    function = statistic.func if type(statistic) is partial else statistic
    if isinstance(function, FunctionType):
        names = function.__code__.co_names
        if "random" in names:
            return True
        held += [*map(function.__globals__.get, names), *(function.__defaults__ or ())]
        held += [cell.cell_contents for cell in function.__closure__ or ()]
    return any(isinstance(item, np.random.Generator | np.random.RandomState) for item in held)


def rebound(statistic: Any) -> Any:
    if type(statistic) is partial:
        return partial(rebound(statistic.func), *statistic.args, **statistic.keywords)
    if (known := twin(statistic)) is not statistic or not isinstance(statistic, FunctionType):
        return known
    code, names = statistic.__code__, statistic.__globals__
    changes = {name: twin(names[name]) for name in code.co_names if name in names}
    if CONVERSIONS.intersection(code.co_names):
        changes |= {name: _NumPy() for name, value in changes.items() if value is np}
    builtins = {"len": BUILTINS["len"]} if "isinstance" in code.co_names else BUILTINS
    cells = tuple(
        cell if (new := twin(cell.cell_contents)) is cell.cell_contents else CellType(new)
        for cell in statistic.__closure__ or ()
    )
    copy = FunctionType(code, builtins | names | changes, None, statistic.__defaults__, cells)
    copy.__kwdefaults__ = statistic.__kwdefaults__
    return copy
