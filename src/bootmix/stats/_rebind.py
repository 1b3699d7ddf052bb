"""Point a statistic at our formulas for the functions that NumPy's protocols cannot reach.

Only a copy of the statistic changes, in the names that its own code refers to.
"""

import sys
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

from bootmix.stats import _formulas
from bootmix.stats._tracer import Column, Value

# By (module, name), so that no module is imported for this.
TWINS = {
    ("scipy.stats", "skew"): _formulas.skew,
    ("scipy.stats", "kurtosis"): _formulas.kurtosis,
    ("scipy.stats", "trim_mean"): _formulas.trim_mean,
    ("sklearn.metrics", "roc_auc_score"): _formulas.auc,
    ("bootmix.stats", "auc"): _formulas.auc,
    ("bootmix.stats", "correlation"): _formulas.correlation,
}
PACKAGES = {name for module, _ in TWINS for name in (module, module.split(".")[0])}
BUILTINS = {
    "len": lambda x: x.size if isinstance(x, Column) else len(x),
    "float": lambda x: x * 1.0 if isinstance(x, Value) else float(x),
}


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


def rebound(statistic: Any) -> Any:
    if type(statistic) is partial:
        return partial(rebound(statistic.func), *statistic.args, **statistic.keywords)
    if (known := twin(statistic)) is not statistic or not isinstance(statistic, FunctionType):
        return known
    code, names = statistic.__code__, statistic.__globals__
    changes = {name: twin(names[name]) for name in code.co_names if name in names}
    # `float` is also a dtype, and then must stay as it is.
    builtins = (
        BUILTINS if not {"astype", "isinstance"} & set(code.co_names) else {"len": BUILTINS["len"]}
    )
    cells = tuple(
        cell if (new := twin(cell.cell_contents)) is cell.cell_contents else CellType(new)
        for cell in statistic.__closure__ or ()
    )
    copy = FunctionType(code, builtins | names | changes, None, statistic.__defaults__, cells)
    copy.__kwdefaults__ = statistic.__kwdefaults__
    return copy
